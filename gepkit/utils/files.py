"""Atomic file writes: a failure leaves the previous file intact."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

type FilePath = str | os.PathLike[str]


def check_writable(path: FilePath, label: str) -> None:
    """Raise `ValueError` if `path` cannot be written. `label` names it in the message."""
    target, name = Path(path), f"{label} {os.fspath(path)}"
    try:
        with suppress(FileNotFoundError):
            target.stat()  # Raises for an invalid name, which the predicates below would ignore.
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise ValueError(f"Cannot write {name}: that is a directory, and a file must be named.")
        if target.exists() and not os.access(target, os.W_OK):
            raise ValueError(f"Cannot write {name}: it is read-only.")
        if target.is_file() or not target.exists():
            # `tempfile` can retry for hours in a protected directory on Windows (cpython#66305).
            probe = _make_temporary_path(target.resolve())
            probe.touch()
            probe.unlink(missing_ok=True)
    except OSError as error:
        raise ValueError(f"Cannot write {name}: {error.strerror}.") from None


def write_atomically(path: FilePath, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block raises no exception.

    Temporary files of earlier writes to `path` are then deleted, as a killed process leaves one.
    """
    target = Path(path).resolve()
    temporary_path = _make_temporary_path(target)
    try:
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # A device or a pipe is written in place.
        else:
            yield temporary_path
            _commit_write(temporary_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        _delete_if_possible(temporary_path)


def _commit_write(temporary_path: Path, target: Path) -> None:
    # Listed before the rename, so that a write which starts after it is never discarded.
    superseded_paths = list(target.parent.glob(f"{_get_temporary_prefix(target)}*.tmp"))
    try:
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except FileNotFoundError:
        if target.exists():  # A concurrent write finished first, and superseded this one.
            return
        raise
    for superseded_path in superseded_paths:
        _delete_if_possible(superseded_path)


def _get_temporary_prefix(target: Path) -> str:
    """Identify the target by a hash, since its name may already have the maximum length."""
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


def _make_temporary_path(target: Path) -> Path:
    return target.with_name(f"{_get_temporary_prefix(target)}{uuid.uuid4().hex[:12]}.tmp")


def _delete_if_possible(path: Path) -> None:
    with suppress(OSError):  # It may be deleted, another user's, or open on Windows.
        path.unlink()
