"""Atomic writes survive a killed process and concurrent writers."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from gepkit.utils.files import check_writable, replace_atomically, write_atomically


def kill_during_write(path):
    program = """if True:
        import sys
        from gepkit.utils.files import replace_atomically
        with replace_atomically(sys.argv[1]) as temporary_path:
            temporary_path.write_bytes(b"partial")
            print(flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, path], **pipes) as process:
        process.stdout.readline()
        process.kill()


def test_next_write_deletes_the_temporary_file_of_a_killed_process(tmp_path):
    path = tmp_path / "model[1].json"
    path.write_bytes(b"old")
    kill_during_write(path)
    assert path.read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


def test_write_to_another_file_preserves_a_pending_write(tmp_path):
    with replace_atomically(tmp_path / "first") as temporary_path:
        temporary_path.write_bytes(b"1")
        write_atomically(tmp_path / "second", b"2")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "first": b"1",
        "second": b"2",
    }


def test_concurrent_writers_never_expose_a_partial_file(tmp_path):
    path = tmp_path / "shared"
    contents = [bytes([index]) * (50_000 + index) for index in range(4)]

    def write_repeatedly(content):
        for _ in range(100):
            write_atomically(path, content)
            assert path.read_bytes() in contents

    with ThreadPoolExecutor(len(contents)) as pool:
        list(pool.map(write_repeatedly, contents))
    assert list(tmp_path.iterdir()) == [path]


def test_write_into_a_missing_directory_names_the_target(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        write_atomically(tmp_path / "absent" / "model.json", b"{}")


def test_writability_check_avoids_tempfile_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    check_writable(tmp_path / "model.json", "--output")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["absent/model.json", "n" * 300])
def test_writability_check_rejects_an_impossible_path(tmp_path, name):
    with pytest.raises(ValueError, match="Cannot write --output"):
        check_writable(tmp_path / name, "--output")
