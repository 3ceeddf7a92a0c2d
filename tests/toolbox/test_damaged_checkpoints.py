"""Loading a file that is not a complete checkpoint raises, and preserves the random state."""

import random
import sys

import pytest

import gepkit as gep


def add_outputs(first, second):
    return first + second


@pytest.fixture
def configured_toolbox(pset):
    return gep.classic_toolbox(
        pset, lambda individual: (len(str(individual)),), 3, 2, add_outputs, maximize=True
    )


@pytest.fixture
def checkpoint_path(configured_toolbox, tmp_path):
    gep.Evolution(configured_toolbox.population(5), configured_toolbox).run(
        2, checkpoint=tmp_path / "run"
    )
    return tmp_path / "run"


def assert_load_raises(path, content, toolbox, message="is damaged|not a gepkit|newer gepkit"):
    path.write_bytes(content)
    before = random.getstate()
    with pytest.raises(ValueError, match=message):
        gep.Evolution.load(path, toolbox)
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a gepkit"),
        (b"a,b\n", "not a gepkit"),
        (b"gepkit checkpoint 1\r\n", "not a gepkit"),
        (b"gepkit checkpoint 3\n", "newer"),
        (b"gepkit checkpoint 1\n", "damaged"),
        (b"gepkit checkpoint 1\n\0\0\0\0", "damaged"),
    ],
)
def test_invalid_header_raises(configured_toolbox, tmp_path, content, message):
    assert_load_raises(tmp_path / "run", content, configured_toolbox, message)


def test_truncated_file_raises(configured_toolbox, checkpoint_path):
    content = checkpoint_path.read_bytes()
    for length in [*range(30), *random.sample(range(len(content)), 70), len(content) - 1]:
        assert_load_raises(checkpoint_path, content[:length], configured_toolbox)


def test_flipped_bit_raises(configured_toolbox, checkpoint_path):
    content = checkpoint_path.read_bytes()
    for position in [*range(30), *random.sample(range(len(content)), 170)]:
        changed = bytearray(content)
        changed[position] ^= 1 << random.randrange(8)
        assert_load_raises(checkpoint_path, changed, configured_toolbox)


def test_error_names_missing_function(configured_toolbox, checkpoint_path, monkeypatch):
    monkeypatch.delattr(sys.modules[__name__], "add_outputs")
    assert_load_raises(
        checkpoint_path,
        checkpoint_path.read_bytes(),
        configured_toolbox,
        "missing here: .*add_outputs",
    )


def test_changed_format_version_raises(configured_toolbox, checkpoint_path):
    content = checkpoint_path.read_bytes().replace(b"checkpoint 2", b"checkpoint 1", 1)
    assert_load_raises(checkpoint_path, content, configured_toolbox, "not in format 1")
