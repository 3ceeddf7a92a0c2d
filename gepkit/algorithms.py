"""Complete runs of gene expression programming, in one call."""

import threading
from collections.abc import Sequence
from typing import Any

from gepkit.parallel.executors import wrap_workers
from gepkit.parallel.islands import run_islands
from gepkit.parallel.threads import ThreadWorkers
from gepkit.toolbox.evolution import Evolution
from gepkit.toolbox.fitness.evaluation import raise_if_always_failing
from gepkit.toolbox.fitness.parallel_map import open_worker_session
from gepkit.toolbox.fitness.values import has_reached_target
from gepkit.toolbox.migration import Ring, RingRequest, RingResult, run_epoch
from gepkit.toolbox.selection import select_best
from gepkit.toolbox.state.checkpoints import require_unused_path
from gepkit.toolbox.state.interpreter import preserve_random_state


def gep_simple(
    population: list[Any],
    toolbox: Any,
    n_generations: int = 100,
    n_elites: int = 1,
    stats: Any = None,
    hall_of_fame: Any = None,
    verbose: bool = __debug__,
    *,
    deterministic: bool | None = None,
    rescore: bool = True,
    **control: Any,
) -> tuple[list[Any], Any]:
    """Evolve a population, and return the last generation and a `deap.tools.Logbook`.

    `Evolution` describes a generation. `control` takes the options of `Evolution.run`: `target`,
    `max_stall`, `max_time`, `callback`, `checkpoint` and `progress`.
    """
    if checkpoint := control.get("checkpoint"):
        require_unused_path(checkpoint)  # Before generation 0, which may be slow.
    with open_worker_session():
        evolution = Evolution(
            population, toolbox, n_elites, stats, hall_of_fame, deterministic, rescore=rescore
        )
        evolution.run(n_generations, verbose=verbose, **control)
    return evolution.population, evolution.logbook


def gep_islands(
    populations: Sequence[list[Any]],
    toolbox: Any,
    n_generations: int = 100,
    migration_interval: int = 10,
    n_migrants: int = 1,
    target: float | None = None,
    *,
    workers: Any = None,
    **options: Any,
) -> tuple[list[list[Any]], list[Any]]:
    """Evolve populations in a ring, and return their last generations and their logbooks.

    Every `migration_interval` generations, copies of each island's `n_migrants` best replace the
    worst of the next. `options` takes those of `Evolution`: `n_elites`, `stats`, `hall_of_fame`
    (one for all the islands), `deterministic` and `rescore`.

    `workers` is a `dask.distributed.Client` or a `concurrent.futures` executor to run the islands
    on. After one `random.seed`, the result is the same with any executor, or none. Dask's workers
    need `DASK_DISTRIBUTED__COMM__OFFLOAD=False` for that.
    """
    min_size = min(map(len, populations), default=-1)
    if migration_interval < 1 or not 0 <= n_migrants <= min_size:
        raise ValueError(
            f"migration_interval is {migration_interval} and n_migrants is {n_migrants}, but they "
            "must be at least 1, and from 0 to the smallest size in populations, "
            f"{[len(population) for population in populations]}."
        )
    if (backend := ThreadWorkers() if workers is None else wrap_workers(workers)) is None:
        raise ValueError(
            f"workers is {workers!r}, but must be a dask.distributed.Client or a "
            "concurrent.futures executor, such as ProcessPoolExecutor()."
        )
    ring = Ring(populations, toolbox, options)

    def request_epochs(migrant_count: int) -> list[RingRequest]:
        return ring.create_requests(
            min(ring.generation + migration_interval, n_generations), migrant_count
        )

    def handle_result(result: RingResult) -> list[RingRequest]:
        if not ring.record_result(result) or ring.generation >= n_generations:
            return []
        if target is not None and has_reached_target(get_best(), target):
            return []
        return request_epochs(n_migrants)

    def get_best() -> Any:
        return select_best(ring.best_individuals, 1)[0]

    context = ring.build_context(is_remote=workers is not None)
    with (
        preserve_random_state(),  # Dask's threads draw from `random` while they communicate.
        open_worker_session(),
        backend.open_session(run_epoch, context, threading.Event()) as submit,
    ):
        run_islands(submit, request_epochs(0), handle_result)
    raise_if_always_failing(get_best(), toolbox)
    return ring.populations, ring.logbooks
