"""Searches on threads, and searches whose epochs are serialized."""

import gc
import multiprocessing
import signal
import sys
import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np
import pytest
from searches import X, Y, make_regressor, summarize_fit

from gepkit import SymbolicClassifier
from gepkit.engine.compile_listener import notify_on_compilation
from gepkit.estimators import base
from gepkit.parallel.serialization import EpochRunner, serialize_runner
from gepkit.parallel.threads import ThreadWorkers
from gepkit.toolbox.fitness import parallel_map


class RetryingWorkers:
    """Serializes every epoch and runs it twice, as a cluster does when a worker dies."""

    @contextmanager
    def open_session(self, epoch, context, stop_event, warmup_request=None):
        runner_payload, codec = serialize_runner(epoch, context)
        runner = EpochRunner(runner_payload)

        def submit_epoch(request):
            payload = codec.encode(request)
            runner.run_epoch(payload, stop_event.is_set)
            return lambda: codec.decode(runner.run_epoch(payload, stop_event.is_set))

        yield submit_epoch


@pytest.fixture(scope="module")
def serial_summary():
    return summarize_fit(make_regressor().fit(X, Y))


def compute_lorentzian(x):
    return 1 / (1 + x * x)


FITS = {
    "default": lambda: make_regressor().fit(X, Y),
    "huber and weights": lambda: make_regressor(loss="huber").fit(X, Y, sample_weight=X[:, 0]),
    "custom loss": lambda: make_regressor(loss=lambda y, p: np.abs(y - p) ** 1.5).fit(X, Y),
    "units": lambda: make_regressor().fit(X, Y, X_units=["m", "1/m", "s"], y_units="1/s"),
    "custom function": lambda: make_regressor(
        functions=["+", "*", "sin", compute_lorentzian],
        forbidden_nestings={"sin": [compute_lorentzian]},
    ).fit(X, Y),
    "guess and shape": lambda: make_regressor(guesses=["a*x0/x2"], monotonic={"x2": -1}).fit(
        X, -1 - Y
    ),
    "form": lambda: make_regressor(form="f(x0, x1)/g(x2)", max_evaluations=4000).fit(X, Y),
    "classes": lambda: SymbolicClassifier(
        max_evaluations=20_000, n_islands=2, random_state=0, verbose=False
    ).fit(X, Y > 0),
}


@pytest.mark.parametrize("name", FITS)
def test_serialized_and_retried_epochs_give_the_same_result(name, monkeypatch):
    expected = summarize_fit(FITS[name]())
    monkeypatch.setattr(base, "make_workers", lambda *_: RetryingWorkers())
    assert summarize_fit(FITS[name]()) == expected


def test_two_threads_find_the_same_model(serial_summary):
    assert summarize_fit(make_regressor(n_jobs=2).fit(X, Y)) == serial_summary


def test_concurrent_fits_match_the_serial_fit(serial_summary):
    barrier, gc_states = threading.Barrier(2), []

    def run_fit(n_jobs):
        barrier_indices = []

        def record_gc_state(_):
            if len(barrier_indices) < 3:
                barrier_indices.append(barrier.wait(60))
            gc_states.append(gc.isenabled())

        return summarize_fit(make_regressor(n_jobs=n_jobs, callback=record_gc_state).fit(X, Y))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_fit, [1, 2])) == [serial_summary, serial_summary]
    assert all(gc_states)


def fit_on_two_threads():
    return summarize_fit(make_regressor(n_jobs=2).fit(X, Y))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_process_forked_during_a_fit_can_run_a_fit(serial_summary):
    child_summaries = []

    def fit_in_child_once(_):
        if not child_summaries:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                child_summaries.append(pool.apply_async(fit_on_two_threads).get(120))

    assert (
        summarize_fit(make_regressor(n_jobs=2, callback=fit_in_child_once).fit(X, Y))
        == serial_summary
    )
    assert child_summaries == [serial_summary]


def test_sigint_stops_every_thread():
    def send_interrupt(progress):
        assert any(thread.name.startswith("gepkit") for thread in threading.enumerate())
        signal.raise_signal(signal.SIGINT)

    fitted = make_regressor(n_jobs=2, max_evaluations=10**12, callback=send_interrupt).fit(X, Y)
    assert fitted.stop_reason_ == "interrupted"
    assert not any(thread.name.startswith("gepkit") for thread in threading.enumerate())


def test_closing_the_session_stops_running_epochs():
    started_event, stopped_requests = threading.Event(), []

    def run_until_stopped(_, request, is_stopped):
        started_event.set()
        while not is_stopped():
            pass
        stopped_requests.append(request)

    with ThreadWorkers(2).open_session(run_until_stopped, None, threading.Event()) as submit:
        for request in range(5):
            submit(request)
        started_event.wait()
    assert 0 in stopped_requests


def test_fit_on_threads_keeps_the_switch_interval_and_cpu_affinity(monkeypatch):
    affinity_calls, intervals, expected = [], set(), sys.getswitchinterval()
    monkeypatch.setattr(
        "os.sched_setaffinity", lambda *call: affinity_calls.append(call), raising=False
    )
    make_regressor(n_jobs=-1, callback=lambda _: intervals.add(sys.getswitchinterval())).fit(X, Y)
    assert (intervals, affinity_calls) == ({expected}, [])


def test_fit_does_not_leak_bit_generators(serial_summary):
    def count_generators():
        gc.collect()
        return sum(type(value) is np.random.PCG64 for value in gc.get_objects())

    before = count_generators()
    make_regressor().fit(X, Y)
    assert count_generators() <= before


class CountingExecutor(Executor):
    """Runs tasks synchronously, but reports three workers."""

    _max_workers, task_count = 3, 0

    def submit(self, function, *arguments):
        self.task_count += 1
        (future := Future()).set_result(function(*arguments))
        return future


@pytest.mark.parametrize(("chunk_seconds", "chunk_count"), [(1e9, 3), (1e-12, 12)])
def test_chunk_count_increases_with_map_duration(monkeypatch, chunk_seconds, chunk_count):
    monkeypatch.setattr(parallel_map, "_CHUNK_SECONDS", chunk_seconds)
    pool, numbers = CountingExecutor(), list(range(20))
    with parallel_map.open_worker_session():
        for _ in range(2):
            assert parallel_map.call_registered_map(pool.map, float, numbers) == numbers
    assert pool.task_count == 6 + chunk_count


def test_gc_is_disabled_only_during_numba_compilation():
    gc_states = []

    def call_probe():
        pass

    @numba.extending.overload(call_probe)
    def implement_probe():
        gc_states.append(gc.isenabled())
        return lambda: None

    with notify_on_compilation(lambda: None):
        numba.njit(lambda: call_probe())()
        assert gc.isenabled()
    assert gc_states == [False]
