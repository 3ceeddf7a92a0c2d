"""Numba's on-disk cache, with any failure to read or write it treated as a cache miss."""

import os
import pickle
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

MAX_FILE_NAME_LENGTH = 100
"""Of a cache file, including the suffix that Numba adds while it writes one."""


def make_cache(function: Callable[..., Any]) -> Any:
    """Return a cache for a function's compiled code, to replace that of `cache=True`."""
    try:
        return _Cache(function)
    except RuntimeError:  # No locator found a writable directory.
        return caching.NullCache()


class _WriteProbe:
    """Makes a locator reject a directory in which the cache files cannot be created.

    Numba's own probe has a short name, so it passes where Windows limits paths to 260 characters.
    It also uses `tempfile`, which can retry for hours in a protected directory (cpython#66305).
    """

    get_cache_path: Callable[[], str]

    def ensure_cache_path(self) -> None:
        os.makedirs(self.get_cache_path(), exist_ok=True)
        probe = Path(self.get_cache_path(), uuid.uuid4().hex.ljust(MAX_FILE_NAME_LENGTH, "0"))
        probe.touch()
        probe.unlink()


class _ChecksummedEntries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores entries in zlib's format for its checksum, since corrupt machine code would crash."""

    _locator_classes = tuple(
        type(locator.__name__, (_WriteProbe, locator), {})
        for locator in caching.CacheImpl._locator_classes
    )

    def reduce(self, result: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)), zlib.Z_NO_COMPRESSION)

    def rebuild(self, context: Any, entry: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(entry)))


class _Cache(caching.Cache):  # type: ignore[misc]
    _impl_class = _ChecksummedEntries

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a corrupt file can raise any exception.
            try:
                self.flush()  # Saving reads the index too.
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
