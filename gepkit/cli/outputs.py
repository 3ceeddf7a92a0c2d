"""Print notes, and check output paths."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gepkit.utils.files import check_writable

# For each type of output, a pattern that matches the first bytes of such a file.
_FILE_SIGNATURES = {
    "model": rb'\s*\{.*"format":\s*"gepkit model"',
    "front": rb"(class,|target,)?size,[\w,]*chosen,formula\r?\n",
    "report": rb"<!DOCTYPE html>.*Made by gepkit",
    "animation": rb"GIF8[79]a|.{4}ftyp",
    "transformer": rb'.{8}\{"__metadata__":.*"format":"gepkit transformer',
    "training checkpoint": rb'.{8}\{"__metadata__":.*"course":',
}
_MAX_SIGNATURE_BYTES = 2**24


def print_note(message: str) -> None:
    """Print to standard error, so that standard output holds only the result."""
    print(message, file=sys.stderr)


def check_output_paths(
    outputs: Mapping[str, tuple[str | None, str]], sources: Mapping[str, str | None]
) -> None:
    """Raise before the work starts if an output is unwritable or would overwrite other data.

    `outputs` maps each option to its path and file type. `sources` maps a description of each
    input to its path, which is `-` for standard input. An existing file may be replaced only if it
    is empty or has the output's type.
    """
    used_paths = {name: path for name, path in sources.items() if path}
    for option, (path, file_type) in outputs.items():
        if path is None:
            continue
        check_writable(path, option)
        for name, used_path in used_paths.items():
            if _is_same_file(Path(path), used_path):
                raise ValueError(f"{option} {path} would overwrite {name}. Choose another name.")
        if not _is_replaceable(Path(path), file_type):
            raise ValueError(
                f"{option} {path} would overwrite a file that is not a gepkit {file_type}. "
                "Choose another name, or delete that file."
            )
        used_paths[f"the file of {option}"] = os.path.abspath(path)


def _is_same_file(path: Path, other_path: str) -> bool:
    if other_path == "-":
        with suppress(OSError):  # The path is new, or standard input has no file descriptor.
            return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        return False
    if path.exists() and os.path.exists(other_path):
        return path.samefile(other_path)
    return path.resolve() == Path(other_path).resolve()


def _is_replaceable(path: Path, file_type: str) -> bool:
    if not path.is_file():
        return True
    with path.open("rb") as file:
        content = file.read(_MAX_SIGNATURE_BYTES)
    return not content or bool(re.match(_FILE_SIGNATURES[file_type], content, re.DOTALL))
