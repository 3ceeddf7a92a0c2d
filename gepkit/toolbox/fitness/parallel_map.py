"""Applying a function to individuals through a toolbox's `map`, locally or on workers."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from gepkit.parallel.executors import wrap_workers
from gepkit.parallel.serialization import list_shared_objects, serialize_value
from gepkit.toolbox.state.interpreter import preserve_random_state
from gepkit.toolbox.toolbox import get_function

_CHUNK_SECONDS = 0.5  # Shorter chunks would balance the load better, but a task costs milliseconds.
_MAX_CHUNKS_PER_WORKER = 4


class _WorkerSession(ExitStack):
    """Keeps a function and its data on the workers, until either changes."""

    _key: Any = None
    _chunks_per_worker = 2

    def map_chunks(self, owner: Any, workers: Any, function: Any, items: list[Any]) -> list[Any]:
        # The function may change between generations, even through a global that it reads.
        key = owner, hashlib.sha256(serialize_value(function)).digest()
        if key != self._key:
            self._key = None
            self.close()
            shared = function, list_shared_objects(items)
            self._submit = self.enter_context(
                workers.open_session(_map_chunk, shared, threading.Event())
            )
            self._key = key
        start_time = time.perf_counter()
        count = min(self._chunks_per_worker * workers.get_capacity(), len(items))
        results = [None] * len(items)
        for index, get_result in enumerate([self._submit(items[i::count]) for i in range(count)]):
            results[index::count] = get_result() or ()
        ideal_count = round((time.perf_counter() - start_time) / _CHUNK_SECONDS)
        self._chunks_per_worker = min(max(ideal_count, 1), _MAX_CHUNKS_PER_WORKER)
        return results


_current_session: ContextVar[_WorkerSession | None] = ContextVar("session", default=None)


@contextmanager
def open_worker_session() -> Iterator[_WorkerSession]:
    """Keep what is sent to workers there, until the outermost such block exits."""
    if (session := _current_session.get()) is not None:
        yield session
        return
    with _WorkerSession() as session, _current_session.set(session):
        yield session


def call_registered_map(
    mapper: Any, function: Callable[[Any], Any], individuals: list[Any]
) -> list[Any]:
    """Call a registered map. That of Dask or of a process executor receives chunks instead."""
    owner = getattr(get_function(mapper), "__self__", None)
    if isinstance(owner, ThreadPoolExecutor) or (workers := wrap_workers(owner)) is None:
        return list(mapper(function, individuals))
    # Dask's threads draw from `random` while they communicate.
    with preserve_random_state(), open_worker_session() as session:
        return session.map_chunks(owner, workers, function, individuals)


def _map_chunk(shared: Any, chunk: list[Any], is_cancelled: Callable[[], bool]) -> list[Any]:
    function, _ = shared
    return [function(individual) for individual in chunk if not is_cancelled()]
