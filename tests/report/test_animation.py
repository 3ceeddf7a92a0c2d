import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image, ImageSequence

import gepkit as gep
from gepkit import Animation, Model
from gepkit.report.style import ORANGE

X, Y = [0, 1, 2], [0, 1, 4]


def read_frames(path):
    with Image.open(path) as gif:
        return [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


def measure_best_curve_height(frame):
    rows, _ = np.nonzero(np.abs(frame - 255 * np.array(to_rgb(ORANGE))).sum(axis=2) < 40)
    return len(frame) - rows.mean()


def test_add_accepts_models_functions_and_arrays(tmp_path):
    with Animation(tmp_path / "a.gif", X, Y, x_label="$x_{1$", y_label="温度") as animation:
        animation.add([Model.parse("0*x + 1"), Model.parse("1/(x - 1) + log(x)")])
        animation.add([lambda x: 2 + 0 * x])
        animation.add(np.full((5, len(animation.grid)), 3.0))
    low, middle, high = map(measure_best_curve_height, read_frames(tmp_path / "a.gif"))
    assert middle - low == pytest.approx(high - middle, abs=2)
    assert middle - low > 30
    assert [path.name for path in tmp_path.iterdir()] == ["a.gif"]


def test_every_distinct_curve_is_drawn(tmp_path):
    with Animation(tmp_path / "a.gif", X, Y) as animation:
        animation.add([Model.parse("4")])
        animation.add([Model.parse(str(level)) for level in (4, 0.3, 1.3, 1.3, 2.3)])
    single, multiple = read_frames(tmp_path / "a.gif")
    differs = np.abs(multiple - single)[:, 500].sum(axis=1) > 60
    assert np.count_nonzero(np.diff(differs.astype(int)) == 1) == 3


@pytest.mark.parametrize("generation_count", [9, 1025, 3000])
def test_decimation_retains_first_and_last_frames(tmp_path, generation_count):
    computed = []

    def make_curve(generation):
        return lambda x: computed.append(generation) or 4.0 * (generation == generation_count - 1)

    with Animation(tmp_path / "a.gif", X, Y, max_frames=8) as animation:
        for generation in range(generation_count):
            animation.add([make_curve(generation)])
    heights = list(map(measure_best_curve_height, read_frames(tmp_path / "a.gif")))
    assert 4 < len(heights) <= 8
    assert heights[-1] > heights[-2] + 100
    assert computed[0] == 0
    assert len(computed) < 50


def test_callback_adds_one_frame_per_generation(tmp_path):
    pset = gep.PrimitiveSet("curves", ["x"])
    pset.add_function(np.add, 2)
    pset.add_function(np.multiply, 2)
    toolbox = gep.classic_toolbox(pset, gep.RangeFitness(pset, X, Y), head_length=3)
    with Animation(tmp_path / "a.gif", X, Y) as animation:
        gep.gep_simple(toolbox.population(20), toolbox, 4, callback=animation.callback(pset))
    assert len(read_frames(tmp_path / "a.gif")) == 5


def test_keyboard_interrupt_writes_collected_frames(tmp_path):
    with pytest.raises(KeyboardInterrupt), Animation(tmp_path / "a.gif", X, Y) as animation:
        animation.add([np.sin])
        raise KeyboardInterrupt
    assert len(read_frames(tmp_path / "a.gif")) == 1


@pytest.mark.skipif(shutil.which("ffprobe") is None, reason="ffmpeg is not installed")
def test_mp4_has_expected_frame_count(tmp_path):
    with Animation(tmp_path / "a.mp4", X, Y, fps=1) as animation:
        for curve in (np.sin, np.cos, np.exp):
            animation.add([curve])
    probe = ["ffprobe", "-v", "error", "-show_entries", "stream=nb_frames", "-of", "csv=p=0"]
    assert int(subprocess.check_output([*probe, tmp_path / "a.mp4"])) == 3 + 2


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.avi", "must end in"), ("no/a.gif", "Cannot write"), ("a.mp4", "needs the ffmpeg")],
)
def test_constructor_rejects_invalid_path(tmp_path, monkeypatch, name, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match=message):
        Animation(tmp_path / name, X, Y)


def test_add_rejects_invalid_curve(tmp_path):
    animation = Animation(tmp_path / "a.gif", X, Y)
    with pytest.raises(ValueError, match="one input"):
        animation.add([Model.parse("a*b")])
    with pytest.raises(ValueError, match="200 points"):
        animation.add([Y])


def test_polynomial_example_writes_one_frame_per_generation(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["example", str(tmp_path / "a.gif")])
    example = Path(__file__).parents[2] / "examples" / "polynomial_breeding.py"
    evolution = runpy.run_path(str(example))["evolution"]
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == evolution.generation + 1
