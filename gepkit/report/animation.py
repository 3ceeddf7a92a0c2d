"""`Animation`: the curves of a population over the data, with one frame for each generation."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from numpy.typing import NDArray
from PIL import Image

from gepkit.core.primitive_set import PrimitiveSet
from gepkit.data.tables import Vector, validate_training_data
from gepkit.model.model import Model
from gepkit.report import style
from gepkit.report.movie import check_movie_path, write_movie
from gepkit.toolbox.evolution import Evolution
from gepkit.toolbox.selection import select_best
from gepkit.utils.files import FilePath

_GRID_POINTS, _MAX_POINTS = 200, 2_000
_MAX_STORED_CURVES = 60_000  # 48 MB, and about twenty seconds of drawing.


class _Scene:
    """The data points, and the axis limits that contain them."""

    def __init__(self, x: Any, y: Any) -> None:
        inputs, target, _ = validate_training_data(x, y, ["x"])
        sample = np.random.default_rng(0).permutation(len(target))[:_MAX_POINTS]
        self.points = inputs[sample, 0], target[sample]
        self.grid = np.linspace(*_compute_limits(inputs, 0.04), _GRID_POINTS)
        self.limits = _compute_limits(target, 0.3)


def _compute_limits(values: NDArray[Any], padding_fraction: float) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    padding = padding_fraction * (high - low) or abs(low) or 1.0
    return low - padding, high + padding


class _Frame(NamedTuple):
    scene: _Scene
    title: str
    heights: NDArray[np.float32]
    """A row for each distinct curve, the best first: 0 at the bottom of the scene, 1 at its top."""


class Animation:
    """Collects frames of curves over the points `x`, `y`, and writes a .gif or .mp4 when closed.

    Past `max_frames`, only every second frame is kept, then every fourth, and so on. The last
    always is. As a context manager it closes itself, on Ctrl-C too.
    """

    def __init__(
        self,
        path: FilePath,
        x: Any,
        y: Any,
        *,
        x_label: str = "x",
        y_label: str = "y",
        fps: float = 10,
        max_frames: int = 200,
    ) -> None:
        if not 0 < fps <= 50 or max_frames < 2:
            raise ValueError(f"Expected 0 < fps <= 50 and max_frames >= 2: {fps=}, {max_frames=}.")
        check_movie_path(path)
        self._path, self._fps, self._max_frames = path, fps, max_frames
        self._labels = x_label, y_label
        self._scene = _Scene(x, y)
        self._frames: list[_Frame] = []
        self._added_count, self._stride = 0, 1
        self._make_skipped_frame: Callable[[], _Frame] | None = None

    @property
    def grid(self) -> Vector:
        """The values of `x` at which curves are drawn."""
        return self._scene.grid

    def set_points(self, x: Any, y: Any) -> None:
        """Show other points from the next frame on. The `grid` moves with them."""
        self._scene = _Scene(x, y)

    def add(self, curves: Iterable[Any], title: str | None = None) -> None:
        """Add a frame, with the first curve highlighted as the best.

        A curve is a `Model` of one input, a function of an array, or its values on `grid`.
        """
        snapshot = curves.copy() if isinstance(curves, np.ndarray) else list(curves)
        title = f"Generation {self._added_count}" if title is None else title
        self._add_lazily(lambda: snapshot, title)

    def callback(self, curve: PrimitiveSet | Callable[[Any], Any]) -> Callable[[Evolution], None]:
        """Make a `callback` for `gep_simple` or `Evolution.run` that adds each generation.

        `curve` is the run's primitive set, or a function from an individual to its curve.
        """

        def get_curve(individual: Any) -> Any:
            if isinstance(curve, PrimitiveSet):
                return Model.from_individual(individual, curve)
            return curve(individual)

        def add_generation(evolution: Evolution) -> None:
            members, title = list(evolution.population), f"Generation {evolution.generation}"
            self._add_lazily(lambda: map(get_curve, select_best(members, len(members))), title)

        return add_generation

    def _add_lazily(self, get_curves: Callable[[], Iterable[Any]], title: str) -> None:
        scene = self._scene

        def make_frame() -> _Frame:
            return _Frame(scene, title, _sample_curves(get_curves(), scene))

        # A skipped frame is computed only if it is the last.
        self._make_skipped_frame = make_frame
        if self._added_count % self._stride == 0:
            self._frames.append(make_frame())
            self._decimate_frames(self._frames[-1])
        self._added_count += 1

    def _decimate_frames(self, newest: _Frame) -> None:
        curve_count = sum(len(frame.heights) for frame in self._frames)
        is_over_limit = curve_count > _MAX_STORED_CURVES and len(self._frames) > 2
        if is_over_limit or len(self._frames) > self._max_frames:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._make_skipped_frame = None if self._frames[-1] is newest else lambda: newest

    def close(self) -> None:
        """Draw the frames and write the file."""
        frames = self._frames or [_Frame(self._scene, "", _sample_curves([], self._scene))]
        if self._make_skipped_frame:
            frames = [*frames[: self._max_frames - 1], self._make_skipped_frame()]
        scenes = groupby(frames, key=lambda frame: frame.scene)
        sequences = (_draw_frames(scene, group, self._labels) for scene, group in scenes)
        with style.ignore_missing_glyphs():
            write_movie(self._path, chain.from_iterable(sequences), self._fps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type in (None, KeyboardInterrupt):
            self.close()


@np.errstate(all="ignore")
def _sample_curves(curves: Iterable[Any], scene: _Scene) -> NDArray[np.float32]:
    """Sample the distinct curves, with a gap wherever one is undefined or crosses a pole."""
    sampled = (_sample_curve(curve, scene.grid) for curve in curves)
    distinct = {values.tobytes(): values for values in sampled}
    low, high = scene.limits
    heights = (np.reshape([*distinct.values()], (-1, _GRID_POINTS)) - low) / (high - low)
    heights = np.clip(heights, -10, 11)
    side = (heights > 1).astype(int) - (heights < 0)
    heights[:, 1:][side[:, 1:] * side[:, :-1] < 0] = np.nan
    return heights.astype(np.float32)


def _sample_curve(curve: Any, grid: Vector) -> Vector:
    if isinstance(curve, Model):
        if len(curve.inputs) > 1:
            raise ValueError(f"An animation shows one input, but there are {list(curve.inputs)}.")
        return curve.predict(grid[:, None])
    values = np.asarray(curve(grid.copy()) if callable(curve) else curve, float)
    if values.shape not in ((), grid.shape):
        raise ValueError(
            f"A curve needs a value at each of the grid's {len(grid)} points, "
            f"but its shape is {values.shape}."
        )
    return np.broadcast_to(values, grid.shape)


def _draw_frames(
    scene: _Scene, frames: Iterable[_Frame], labels: tuple[str, str]
) -> Iterator[Image.Image]:
    """Draw the axes once, and blit the animated artists over them for each frame."""
    figure = style.create_figure(7.2, 4.4)
    canvas: Any = FigureCanvasAgg(figure)
    axes = style.style_axes(figure.add_subplot(), *labels)
    axes.set(xlim=scene.grid[[0, -1]], ylim=scene.limits)
    animated: dict[str, Any] = {"animated": True, "transform": axes.get_xaxis_transform()}
    others = LineCollection([], colors=style.BLUE, linewidths=0.8, **animated)
    best = LineCollection([], colors=style.ORANGE, linewidths=2.2, **animated)
    for lines in (others, best):
        axes.add_collection(lines, autolim=False)
    marker_size = np.clip(60 / np.sqrt(len(scene.points[0])), 1.5, 6.5)
    foreground: dict[str, Any] = {"animated": True, "color": style.TEXT_COLOUR}
    (points,) = axes.plot(*scene.points, "o", ms=marker_size, mew=0, **foreground)
    title = axes.set_title("Ag", loc="left", **foreground, **style.LITERAL_TEXT)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    # A few points belong on top, but many would hide the best curve.
    layers = (others, best, points) if marker_size > 5 else (others, points, best)
    for frame in frames:
        curves = list(np.stack(np.broadcast_arrays(scene.grid, frame.heights), axis=-1))
        best.set_segments(curves[:1])
        others.set_segments(curves[1:])
        others.set_alpha(float(np.clip(3 / np.sqrt(len(curves) + 1), 0.1, 0.6)))
        title.set_text(style.shorten_label(frame.title, 75))
        canvas.restore_region(background)
        for artist in (*layers, title):
            axes.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
