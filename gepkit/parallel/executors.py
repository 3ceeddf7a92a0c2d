"""Running epochs on a `concurrent.futures` executor."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gepkit.parallel.dask_client import DaskWorkers
from gepkit.parallel.islands import EpochFunction, SubmitFunction
from gepkit.parallel.serialization import EpochRunner, is_dask_client, serialize_runner

_POLL_INTERVAL_SECONDS = 0.02  # Checking for a file takes as long as a cheap evaluation.


class ExecutorWorkers(NamedTuple):
    """The threads or processes of a user's executor, which is not shut down after a run."""

    executor: Executor

    def get_capacity(self) -> int:
        """Return how many epochs can run at once. Executors have no public attribute for it."""
        return getattr(self.executor, "_max_workers", None) or os.cpu_count() or 1

    def open_session[Request, Result](
        self,
        epoch: EpochFunction[Request, Result],
        context: Any,
        stop_event: threading.Event,
        warmup_request: Request | None = None,
    ) -> AbstractContextManager[SubmitFunction[Request, Result]]:
        if isinstance(self.executor, ThreadPoolExecutor):
            return open_thread_session(self.executor, epoch, context, stop_event)
        return _open_process_session(self.executor, epoch, context)


def wrap_workers(pool: Any) -> DaskWorkers | ExecutorWorkers | None:
    """Adapt a Dask client or an executor to `Workers`. Return None for any other value."""
    if not isinstance(pool, Executor):
        return DaskWorkers(pool) if is_dask_client(pool) else None
    client = getattr(pool, "_client", None)  # The executor from `Client.get_executor` has one.
    return DaskWorkers(client) if is_dask_client(client) else ExecutorWorkers(pool)


@contextmanager
def open_thread_session[Request, Result](
    executor: Executor,
    epoch: EpochFunction[Request, Result],
    context: Any,
    stop_event: threading.Event,
) -> Iterator[SubmitFunction[Request, Result]]:
    """Run epochs on a thread pool, without copying `context`, requests or results."""
    closed_event = threading.Event()

    def is_stopped() -> bool:
        return stop_event.is_set() or closed_event.is_set()

    with _open_task_group(executor, closed_event.set) as submit_task:
        yield lambda request: submit_task(epoch, context, request, is_stopped)


@contextmanager
def _open_process_session[Request, Result](
    executor: Executor, epoch: EpochFunction[Request, Result], context: Any
) -> Iterator[SubmitFunction[Request, Result]]:
    runner_payload, codec = serialize_runner(epoch, context)
    with ExitStack() as stack:
        source: Path | bytes = runner_payload
        if isinstance(executor, ProcessPoolExecutor):
            # A task cannot target a given process, but every process can read this file.
            source = Path(stack.enter_context(tempfile.TemporaryDirectory()), "runner")
            source.write_bytes(runner_payload)
        submit_task = stack.enter_context(_open_task_group(executor, partial(_signal_stop, source)))

        def submit_epoch(request: Request) -> Callable[[], Result]:
            get_payload = submit_task(_run_epoch, source, codec.encode(request))
            return lambda: codec.decode(get_payload())

        yield submit_epoch


@contextmanager
def _open_task_group(
    executor: Executor, signal_stop: Callable[[], None]
) -> Iterator[Callable[..., Callable[[], Any]]]:
    """Yield a submit function. On exit, call `signal_stop`, and cancel or await every task."""
    pending: set[Future[Any]] = set()

    def get_result(future: Future[Any]) -> Any:
        result = future.result()
        pending.remove(future)
        return result

    def submit_task(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        pending.add(future := executor.submit(function, *arguments))
        return partial(get_result, future)

    try:
        yield submit_task
    finally:
        signal_stop()
        wait([future for future in pending if not future.cancel()])


def _signal_stop(source: Path | bytes) -> None:
    """Delete the runner's file, which running epochs poll."""
    if isinstance(source, Path):
        source.unlink(missing_ok=True)


def _run_epoch(source: Path | bytes, payload: bytes) -> bytes:
    next_poll_time = 0.0

    def is_stopped() -> bool:
        nonlocal next_poll_time
        if isinstance(source, Path) and time.monotonic() >= next_poll_time:
            if not source.exists():
                return True
            next_poll_time = time.monotonic() + _POLL_INTERVAL_SECONDS
        return False

    try:
        return _load_runner(source).run_epoch(payload, is_stopped)
    except KeyboardInterrupt:
        _signal_stop(source)  # Otherwise a queued task may start before the client cancels it.
        raise


@lru_cache(maxsize=2)
def _load_runner(source: Path | bytes) -> EpochRunner:
    return EpochRunner(source.read_bytes() if isinstance(source, Path) else source)
