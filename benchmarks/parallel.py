"""Speed on threads and on Dask workers, and what an epoch on a cluster costs.

Everything listens on 127.0.0.1. The speed-ups need two idle cores; the CPU times do not.
"""

import argparse
import itertools
import logging
import operator
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import psutil
from distributed import SubprocessCluster

import gepkit as gep
from gepkit.cluster import connect
from gepkit.parallel.serialization import serialize_runner

FITNESS_SECONDS = 0.01


def make_table():
    """Return noisy rows, so that no search ends early."""
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (1000, 5))
    y = np.sin(X[:, 0] * X[:, 1]) / X[:, 2] + np.tanh(3 * X[:, 3] - 6) * X[:, 4]
    return X, y + rng.normal(0, 0.05, len(y))


@contextmanager
def start_two_workers():
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options |= {"scheduler_kwargs": dict(no_dashboard), "worker_kwargs": dict(no_dashboard)}
    with (
        SubprocessCluster("127.0.0.1", **options) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        client.wait_for_workers(2)
        yield client


def time_fit(evaluations, read_clocks=list, **options):
    """Return the front, the search's duration, and each clock's advance since the first epoch."""
    elapsed_times, initial_readings = [], []

    def record_progress(progress):
        elapsed_times.append(progress.seconds)
        if not initial_readings:
            initial_readings.append(read_clocks())

    estimator = gep.SymbolicRegressor(
        max_evaluations=evaluations,
        random_state=0,
        verbose=False,
        callback=record_progress,
        **options,
    ).fit(*make_table())
    return str(estimator.front_), elapsed_times[-1], np.subtract(read_clocks(), initial_readings[0])


class ProfilingWorkers:
    """Runs epochs in this thread, and records their CPU time and the size of their messages."""

    def __init__(self):
        self.epoch_seconds, self.message_sizes, self.encoding_seconds = [], [], 0.0

    @contextmanager
    def open_session(self, epoch, context, stop_event, warmup_request=None):
        runner_payload, codec = serialize_runner(epoch, context)
        self.context_size = len(runner_payload)

        def record_size(message):
            start = time.process_time()
            self.message_sizes.append(len(codec.encode(message)))
            self.encoding_seconds += time.process_time() - start

        def run_epoch(request):
            record_size(request)
            start = time.process_time()
            result = epoch(context, request, stop_event.is_set)
            self.epoch_seconds.append(time.process_time() - start)
            record_size(result)
            return result

        start = time.process_time()
        yield lambda request: partial(run_epoch, request)
        total_seconds = time.process_time() - start
        self.refinement_seconds = total_seconds - sum(self.epoch_seconds) - self.encoding_seconds


def read_cpu_times(client):
    """Return the CPU times of the client, the scheduler and all the workers in total."""
    worker_seconds = sum(client.run(time.process_time).values())
    return time.process_time(), client.run_on_scheduler(time.process_time), worker_seconds


def compare_with_serial(name, run_parallel, evaluations, round_count):
    """Alternate serial and parallel fits, since a virtual machine's speed drifts by about 10%."""
    pairs = [(time_fit(evaluations), run_parallel()) for _ in range(round_count)]
    serial_runs, parallel_runs = zip(*pairs, strict=True)
    assert len({front for front, _, _ in serial_runs + parallel_runs}) == 1, "the fronts differ"
    serial = np.array([seconds for _, seconds, _ in serial_runs])
    parallel = np.array([seconds for _, seconds, _ in parallel_runs])
    speed, speedup = evaluations / parallel.mean(), serial.mean() / parallel.mean()
    print(f"{name:<12}{speed:>12,.0f} evaluations/s {speedup:6.2f}x", end="  ")
    print(f"{parallel.round(2)} s, against {serial.round(2)} s on 1 thread", flush=True)
    return np.mean([cpu_times for _, _, cpu_times in parallel_runs], axis=0)


def benchmark_threads(evaluations, round_count):
    time_fit(20_000)  # Loads the compiled code.
    run_parallel = partial(time_fit, evaluations, n_jobs=2)
    compare_with_serial("2 threads", run_parallel, evaluations, round_count)


def benchmark_cluster(client, evaluations, round_count):
    time_fit(20_000, client=client)
    with patch("gepkit.estimators.base.make_workers", return_value=(profile := ProfilingWorkers())):
        _, _, (serial_seconds,) = time_fit(evaluations, lambda: [time.process_time()])
    run_parallel = partial(time_fit, evaluations, lambda: read_cpu_times(client), client=client)
    client_seconds, scheduler_seconds, worker_seconds = compare_with_serial(
        "2 workers", run_parallel, evaluations, round_count
    )
    epoch_count, evolution_seconds = len(profile.epoch_seconds), sum(profile.epoch_seconds)
    serial_client_seconds = serial_seconds - evolution_seconds - profile.encoding_seconds
    costs = {
        "evolution": evolution_seconds,
        "refinement, in the client": profile.refinement_seconds,
        "messages, in the client": client_seconds - serial_client_seconds,
        "the scheduler": scheduler_seconds,
        "messages and decoding, in the workers": worker_seconds - evolution_seconds,
    }
    print(f"\n{epoch_count} epochs. Sent once to each worker: {profile.context_size:,} bytes.")
    print(f"Request and result: {sum(profile.message_sizes) / epoch_count:,.0f} bytes an epoch.")
    print_costs(costs, epoch_count)


def print_costs(costs, epoch_count):
    for name, seconds in costs.items():
        print(f"{1000 * seconds / epoch_count:7.2f} ms of CPU an epoch: {name}")


def evaluate_slowly(individual):
    end = time.thread_time() + FITNESS_SECONDS
    while time.thread_time() < end:
        pass
    return (gep.expressed_size(individual),)


def benchmark_toolboxes(client, n_generations):
    pset = gep.PrimitiveSet("main", ["x", "y"])
    for function in (operator.add, operator.sub, operator.mul):
        pset.add_function(function, 2)

    def time_run(map_function=map, n_islands=1, workers=None, n_generations=n_generations):
        random.seed(0)
        toolbox = gep.classic_toolbox(pset, evaluate_slowly, maximize=True)
        toolbox.register("map", map_function)
        islands = [toolbox.population(100 // n_islands) for _ in range(n_islands)]
        start = time.perf_counter()
        if n_islands == 1:
            gep.gep_simple(islands[0], toolbox, n_generations, verbose=False)
        else:
            gep.gep_islands(islands, toolbox, n_generations, 3, workers=workers)
        return time.perf_counter() - start

    def print_speedup(name, serial, parallel):
        print(f"{name:<26}{serial:6.2f} s on 1, {parallel:6.2f} s on 2 {serial / parallel:6.2f}x")

    print(f"\n100 individuals, {n_generations} generations, {1000 * FITNESS_SECONDS:.0f} ms each")
    serial = time_run()
    with ProcessPoolExecutor(2) as pool:
        time_run(pool.map, n_generations=0)  # Starts the processes.
        print_speedup("gep_simple, executor.map", serial, time_run(pool.map))
    time_run(client.map, n_generations=0)  # Makes the workers import the toolbox.
    print_speedup("gep_simple, client.map", serial, time_run(client.map))
    print_speedup("gep_islands, Dask", time_run(n_islands=4), time_run(n_islands=4, workers=client))


def get_resident_megabytes():
    return psutil.Process().memory_info().rss / 1e6


def monitor_memory(seconds, client=None):
    sample_times = iter(np.linspace(0, 0.99 * seconds, 11)[1:])
    next_sample_time, epochs, readings = [next(sample_times)], itertools.count(1), []

    def print_memory(progress):
        epoch_count = next(epochs)
        if progress.seconds < next_sample_time[0]:
            return
        next_sample_time[0] = next(sample_times, np.inf)
        sizes = [get_resident_megabytes()]
        if client:
            sizes.append(client.run_on_scheduler(get_resident_megabytes))
            sizes += client.run(get_resident_megabytes).values()
            readings.append((epoch_count, time.thread_time(), *read_cpu_times(client)))
        print(f"{progress.seconds:8.0f}" + "".join(f"{s:10.1f}" for s in sizes), flush=True)

    print(" seconds    client" + " scheduler    worker    worker" * bool(client) + "  (MB)")
    options = {"n_jobs": 2, "client": client, "random_state": 0, "verbose": False}
    gep.SymbolicRegressor(max_time=seconds, callback=print_memory, **options).fit(*make_table())
    if len(readings) > 2:
        print_cost_differences(readings[0], readings[-2])  # The last epochs are stopped early.


def print_cost_differences(first, last):
    epoch_count, main_thread_seconds, client_seconds, scheduler_seconds, worker_seconds = (
        np.subtract(last, first)
    )
    costs = {
        "the workers": worker_seconds,
        "refinement and encoding, in the client": main_thread_seconds,
        "messages, in the client": client_seconds - main_thread_seconds,
        "the scheduler": scheduler_seconds,
    }
    print(f"\n{epoch_count:.0f} epochs in the middle of the run.")
    print_costs(costs, epoch_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=3, help="of the regressor's timings")
    parser.add_argument("--generations", type=int, default=8, help="0 skips the toolboxes")
    parser.add_argument("--memory", type=float, metavar="SECONDS", help="monitor one long run")
    parser.add_argument("--threads", action="store_true", help="with --memory: use no cluster")
    options = parser.parse_args()
    if options.memory and options.threads:
        monitor_memory(options.memory)
        return
    if not options.memory:  # Before the cluster starts, since it takes 8% of a core when idle.
        benchmark_threads(options.evaluations, options.rounds)
    with start_two_workers() as client:
        if options.memory:
            monitor_memory(options.memory, client)
            return
        benchmark_cluster(client, options.evaluations, options.rounds)
        if options.generations:
            benchmark_toolboxes(client, options.generations)


if __name__ == "__main__":
    main()
