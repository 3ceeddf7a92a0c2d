"""A real Dask scheduler and workers, each a process that listens on the loopback interface."""

import json
import os
import subprocess
import sys
import time

_LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, timeout=120):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)
    return value


class LoopbackCluster:
    """The scheduler cannot import gepkit, which checks that it does not need to.

    `environment` holds extra environment variables for every process.
    """

    def __init__(self, directory, environment=None):
        self._directory, self._environment, self.processes = directory, environment or {}, {}

    def __enter__(self):
        path = self._directory / "scheduler.json"
        options = ["--port", "0", "--scheduler-file", str(path)]
        self._start_process("scheduler", "scheduler", options, "raise ImportError")
        try:
            wait_until(lambda: path.exists() and path.read_text().rstrip().endswith("}"))
        except BaseException:
            self.__exit__()
            raise
        self.address = json.loads(path.read_text())["address"]
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill_process(name)

    def add_worker(self, name, gepkit_source=None):
        """If `gepkit_source` is given, the worker imports it instead of gepkit."""
        options = [self.address, "--name", name, "--no-nanny", "--nthreads", "1"]
        self._start_process(name, "worker", [*options, "--local-directory", "."], gepkit_source)

    def kill_process(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def _start_process(self, name, role, options, gepkit_source):
        (directory := self._directory / name).mkdir()
        if gepkit_source:
            (directory / "gepkit").mkdir()
            (directory / "gepkit" / "__init__.py").write_text(gepkit_source)
        # The test directories are omitted, so that what they define must be serialized by value.
        test_root = os.path.dirname(os.path.dirname(__file__))
        paths = [str(directory), *(p for p in sys.path if p and not p.startswith(test_root))]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}"]
        with open(directory / "log", "w") as log:
            self.processes[name] = subprocess.Popen(
                [*command, *options, *_LOOPBACK_OPTIONS],
                cwd=directory,
                env=os.environ | self._environment | {"PYTHONPATH": os.pathsep.join(paths)},
                stdout=log,
                stderr=log,
            )
