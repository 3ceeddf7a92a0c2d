"""The plugins that run in Dask's workers and scheduler for the duration of a run.

This module is pickled by value and imports gepkit lazily. So the scheduler needs no gepkit, and a
worker can report a missing or different version.
"""

import hashlib
import sys
import threading
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
from distributed import SchedulerPlugin, WorkerPlugin

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def _describe_installed_version() -> str:
    """Include a digest of the sources, since checkouts can differ under one version number."""
    try:
        package = import_module("gepkit")
    except ImportError:
        return "no gepkit"
    digest = hashlib.sha256()
    for directory in package.__path__:
        for path in sorted(Path(directory).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r", b""))
    return f"gepkit {getattr(package, '__version__', '?')} (sources {digest.hexdigest()[:8]})"


class RunnerPlugin(WorkerPlugin):  # type: ignore[misc]
    """Holds a run's context. Unlike scattered data, it also reaches workers that join later."""

    def __init__(self, runner_payload: bytes, warmup_payload: bytes | None) -> None:
        self._runner_payload, self._warmup_payload = runner_payload, warmup_payload
        self._client_version = _describe_installed_version()

    def setup(self, worker: Any) -> None:
        """Load the runner in the background, so that the worker's event loop stays responsive."""
        self._label = f"{worker.name} at {worker.address}".removeprefix(f"{worker.address} at ")
        self._stop_event = threading.Event()
        self._runner: Future[Any] = Future()
        threading.Thread(target=self._resolve_runner, name="gepkit", daemon=True).start()

    def teardown(self, worker: Any) -> None:
        """Stop the running epochs, since Dask cancels only tasks that have not started."""
        self._stop_event.set()

    def wait_for_setup(self) -> BaseException | None:
        """Block until the runner has loaded, and return the exception if that failed."""
        return self._runner.exception()

    def run_epoch(self, payload: bytes) -> Any:
        return self._runner.result().run_epoch(payload, self._stop_event.is_set)

    def _resolve_runner(self) -> None:
        try:
            self._runner.set_result(self._load_runner())
        except BaseException as error:
            error.add_note(f"Raised during the setup of Dask worker {self._label}.")
            self._runner.set_exception(error)

    def _load_runner(self) -> Any:
        if (version := _describe_installed_version()) != self._client_version:
            raise ConnectionRefusedError(
                f"Dask worker {self._label} has {version}, but the client has "
                f"{self._client_version}. Install that on the worker and restart it, or stop it."
            )
        from gepkit.parallel.serialization import EpochRunner

        runner, self._runner_payload = EpochRunner(self._runner_payload), b""
        if self._warmup_payload is not None:
            runner.run_epoch(self._warmup_payload, self._stop_event.is_set)
        return runner


class CleanupPlugin(SchedulerPlugin):  # type: ignore[misc]
    """Unregisters itself and the `RunnerPlugin` of the same name if the client disconnects."""

    def __init__(self, name: str, client_id: str) -> None:
        self.name, self._client_id = name, client_id

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client_id:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
