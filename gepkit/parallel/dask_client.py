"""The client's side of running epochs on Dask, an optional dependency that is imported lazily."""

import asyncio
import math
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from gepkit.parallel.islands import EpochFunction, SubmitFunction
from gepkit.parallel.serialization import PayloadCodec, is_dask_client, serialize_runner

_POLL_INTERVAL_SECONDS = 0.05
_TIMEOUT_SECONDS = 5.0  # For the warning that there is no worker, and for the cleanup.


class DaskWorkers:
    """The workers of a Dask client, including those that join during a run."""

    def __init__(self, client: Any) -> None:
        if not is_dask_client(client):
            raise ValueError(
                f"client is {client!r}, but must be a dask.distributed.Client. "
                "For an address, pass Client(address)."
            )
        if client.asynchronous:
            raise ValueError("client has asynchronous=True. Create it with asynchronous=False.")
        self._client = client

    def get_capacity(self) -> int:
        """Return how many epochs can run at once, or 1 if there is no worker."""
        return sum(_ClientProxy(self._client).call(self._client.nthreads).values()) or 1

    @contextmanager
    def open_session[Request, Result](
        self,
        epoch: EpochFunction[Request, Result],
        context: Any,
        stop_event: threading.Event,
        warmup_request: Request | None = None,
    ) -> Iterator[SubmitFunction[Request, Result]]:
        runner_payload, codec = serialize_runner(epoch, context)
        warmup_payload = None if warmup_request is None else codec.encode(warmup_request)
        session = _DaskSession(self._client, codec, stop_event)
        try:
            session.register_plugins(runner_payload, warmup_payload)
            session.wait_for_workers()
            yield session.submit_epoch
        finally:
            with suppress(Exception):  # It would replace the run's result or exception.
                session.close()


class _ClientProxy:
    """Calls a client's methods on its event loop, so that the wait can be interrupted.

    Dask's blocking calls would ignore `is_stopped`, and keep retrying a lost scheduler.
    """

    def __init__(self, client: Any, is_stopped: Callable[[], bool] = lambda: False) -> None:
        self._client, self._is_stopped = client, is_stopped
        self._address = getattr(client.scheduler, "address", "an unknown address")

    def call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return self.wait_for_result(self.start_call(partial(method, *arguments, **options)))

    def start_call(self, method: Callable[[], Any]) -> Future[Any]:
        async def await_result() -> Any:
            try:
                return await method()
            except CancelledError as error:  # Dask's, which must not be mistaken for asyncio's.
                raise ConnectionError(f"The Dask scheduler cancelled the run: {error}") from None

        self.check_connection()
        return asyncio.run_coroutine_threadsafe(await_result(), self._client.loop.asyncio_loop)

    def wait_for_result(self, call: Future[Any]) -> Any:
        """Return the result of `call`, or None as soon as `is_stopped()` is true."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        while not call.done() and not self._is_stopped():
            self.check_connection()
            wait([call], _POLL_INTERVAL_SECONDS)
        if self._is_stopped():
            call.cancel()
            return None
        if call.cancelled() or call.exception():
            self.check_connection(call.cancelled() or isinstance(call.exception(), CommClosedError))
        try:
            return call.result()
        except KilledWorker as error:
            raise ConnectionError(
                "Too many Dask workers died while running one task, the last at "
                f"{error.last_worker.address}. See their logs for the cause."
            ) from error

    def check_connection(self, is_closed: bool = False) -> None:
        if is_closed or self._client.status != "running":
            raise ConnectionError(f"Lost the connection to the Dask scheduler at {self._address}.")


class _DaskSession:
    """One run's plugins and tasks on a cluster."""

    def __init__(self, client: Any, codec: PayloadCodec, stop_event: threading.Event) -> None:
        self._client, self._codec, self._stop_event = client, codec, stop_event
        self._proxy = _ClientProxy(client, stop_event.is_set)
        self._plugin_name = f"gepkit-{uuid.uuid4().hex}"
        self._tasks: WeakSet[Any] = WeakSet()
        self._finished_tasks: list[Any] = []

    def register_plugins(self, runner_payload: bytes, warmup_payload: bytes | None) -> None:
        from gepkit.parallel.dask_worker import CleanupPlugin, RunnerPlugin

        # This ignores the stop event, or a plugin could arrive after the call that unregisters it.
        register = partial(_ClientProxy(self._client).call, self._client.register_plugin)
        register(CleanupPlugin(self._plugin_name, self._client.id))
        register(RunnerPlugin(runner_payload, warmup_payload), self._plugin_name)

    def wait_for_workers(self) -> None:
        """Wait until there is a worker and every worker has loaded the runner."""
        name, call = self._plugin_name, self._proxy.call

        async def wait_for_setup(dask_worker: Any) -> Any:
            return await asyncio.to_thread(dask_worker.plugins[name].wait_for_setup)

        # An adaptive cluster starts a worker only for a pending task, and retires an idle one.
        task = self._submit_task("setup", lambda plugin: plugin.wait_for_setup())
        warning_time = time.monotonic() + _TIMEOUT_SECONDS
        while call(self._client.nthreads) == {}:
            if time.monotonic() > warning_time:
                warnings.warn("Waiting for a Dask worker to join the cluster.", stacklevel=2)
                warning_time = math.inf
            self._stop_event.wait(5 * _POLL_INTERVAL_SECONDS)
        call(task.result)
        self._finished_tasks.append(task)
        errors = call(self._client.run, wait_for_setup, on_error="ignore")  # Skips dead workers.
        for error in filter(None, (errors or {}).values()):
            raise error

    def submit_epoch(self, request: Any) -> Callable[[], Any]:
        """Submit a task, whose result is downloaded in the background as soon as it is ready."""
        payload = self._codec.encode(request)
        task = self._submit_task("epoch", lambda plugin: plugin.run_epoch(payload))
        download = self._proxy.start_call(task.result)
        # Releasing them earlier would delay the submission, as Dask batches messages for 10 ms.
        while self._finished_tasks:
            self._finished_tasks.pop().release()

        def get_result() -> Any:
            result_payload = self._proxy.wait_for_result(download)
            self._finished_tasks.append(task)
            return None if result_payload is None else self._codec.decode(result_payload)

        return get_result

    def close(self) -> None:
        """Cancel the pending epochs, stop the running ones, and free the workers' memory."""
        for task in list(self._tasks):
            task.release()
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        proxy = _ClientProxy(self._client, lambda: time.monotonic() > deadline)
        try:
            proxy.call(self._client.unregister_worker_plugin, self._plugin_name)
        finally:
            proxy.call(self._client.unregister_scheduler_plugin, self._plugin_name)

    def _submit_task(self, label: str, function: Callable[[Any], Any]) -> Any:
        """Return the Dask future of `function(plugin)`, with this run's plugin on any worker."""
        from distributed import get_worker

        self._proxy.check_connection()
        name, key = self._plugin_name, f"gepkit-{label}-{uuid.uuid4().hex}"
        # Results are consumed in submission order, so the oldest task must run first.
        task = self._client.submit(
            lambda: function(get_worker().plugins[name]), key=key, fifo_timeout=0
        )
        self._tasks.add(task)
        return task
