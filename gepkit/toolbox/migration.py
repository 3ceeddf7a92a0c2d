"""Islands of a toolbox in a ring topology: their epochs, and migration between epochs."""

import copy
import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from deap import tools

from gepkit.parallel.serialization import list_shared_objects
from gepkit.toolbox.evolution import Evolution
from gepkit.toolbox.fitness.hall_of_fame import list_members, rescore_hall_of_fame
from gepkit.toolbox.fitness.parallel_map import open_worker_session
from gepkit.toolbox.selection import select_best
from gepkit.toolbox.size_front import SizeFront
from gepkit.toolbox.state.binding import bind_functions
from gepkit.toolbox.state.interpreter import preserve_random_state
from gepkit.toolbox.toolbox import get_function

_MERGEABLE_TYPES = (tools.HallOfFame, tools.ParetoFront, SizeFront)


class RingContext(NamedTuple):
    """What all epochs share."""

    toolbox: Any
    options: dict[str, Any]
    """Those of `Evolution`, with an empty hall of fame that each epoch copies."""
    shared_objects: list[Any]


class RingRequest(NamedTuple):
    population: list[Any]
    immigrants: list[Any]
    generation: int
    last_generation: int
    seed: int


class RingResult(NamedTuple):
    population: list[Any]
    best: Any
    logbook: Any
    hall_of_fame: Any


class _IslandEvolution(Evolution):
    def run_until(self, last_generation: int, is_cancelled: Callable[[], bool]) -> None:
        with self._isolate_population():
            while self.generation < last_generation:
                _raise_if_cancelled(is_cancelled)
                self.step()

    def _bind_functions(self, individuals: list[Any]) -> None:
        """`Ring` has bound them, once for all epochs."""


def run_epoch(
    context: RingContext, request: RingRequest, is_cancelled: Callable[[], bool]
) -> RingResult:
    """Add the immigrants and evolve. Once cancelled, raise before the next evaluation."""

    def map_until_cancelled(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            _raise_if_cancelled(is_cancelled)
            yield function(item)

    toolbox, options = copy.copy(context.toolbox), dict(context.options)
    if get_function(toolbox.map) is map:
        toolbox.map = map_until_cancelled
    options["hall_of_fame"] = copy.deepcopy(options["hall_of_fame"])
    if request.generation:
        options["rescore"] = False
    with _seed_global_generators(request.seed), open_worker_session():
        island = _IslandEvolution(request.population, toolbox, **options)
        if request.generation:  # The previous epoch has logged this generation.
            island.generation, island.logbook = request.generation, tools.Logbook()
            island.add(request.immigrants)
        island.run_until(request.last_generation, is_cancelled)
    return RingResult(island.population, island.best, island.logbook, island.hall_of_fame)


def _raise_if_cancelled(is_cancelled: Callable[[], bool]) -> None:
    if is_cancelled():
        raise InterruptedError("The epoch was cancelled.")


class Ring:
    """Islands that synchronise after each epoch, and send their best individuals to the next."""

    def __init__(
        self, populations: Sequence[list[Any]], toolbox: Any, options: dict[str, Any]
    ) -> None:
        self.populations = list(populations)
        self.logbooks = [tools.Logbook() for _ in populations]
        self.generation = 0
        """The generation at which the requested epochs end."""
        self.best_individuals: list[Any] = []
        """One for each island that has finished its epoch."""
        self._toolbox, self._options = toolbox, options
        self._hall_of_fame: Any = options.get("hall_of_fame")
        bind_functions(chain(*populations, list_members(self._hall_of_fame)), toolbox)
        if options.get("rescore", True):
            rescore_hall_of_fame(self._hall_of_fame, toolbox)
        self._seed_generator = random.Random(random.getrandbits(128))

    def build_context(self, is_remote: bool) -> RingContext:
        """Build what the epochs share. `is_remote` is whether they may run in other processes."""
        options = self._options | {"hall_of_fame": _create_local_hall_of_fame(self._hall_of_fame)}
        shared_objects = list_shared_objects(self.populations) if is_remote else []
        return RingContext(self._toolbox, options, shared_objects)

    def create_requests(self, last_generation: int, n_migrants: int) -> list[RingRequest]:
        """Create the request for each island's next epoch."""
        generation, self.generation, self.best_individuals = self.generation, last_generation, []
        requests = []
        for index, population in enumerate(self.populations):
            migrants = select_best(self.populations[index - 1], n_migrants) if n_migrants else []
            clones, seed = map(self._toolbox.clone, migrants), self._seed_generator.getrandbits(64)
            requests.append(RingRequest(population, [*clones], generation, last_generation, seed))
        return requests

    def record_result(self, result: RingResult) -> bool:
        """Record the next island's result, and return whether all islands have finished."""
        index = len(self.best_individuals)
        self.best_individuals.append(result.best)
        self.populations[index] = result.population
        _extend_logbook(self.logbooks[index], result.logbook)
        if (local := result.hall_of_fame) is not None:
            for individuals in local.updates if isinstance(local, _UpdateLog) else [list(local)]:
                self._hall_of_fame.update(individuals)
        return len(self.best_individuals) == len(self.populations)


class _UpdateLog:
    """Records every update, to be replayed on a custom hall of fame."""

    def __init__(self) -> None:
        self.updates: list[list[Any]] = []

    def update(self, individuals: list[Any]) -> None:
        self.updates.append(copy.deepcopy(individuals))


def _create_local_hall_of_fame(hall_of_fame: Any) -> Any:
    if type(hall_of_fame) not in _MERGEABLE_TYPES:
        return None if hall_of_fame is None else _UpdateLog()
    empty = copy.deepcopy(hall_of_fame)
    empty.clear()
    return empty


def _extend_logbook(logbook: Any, other: Any) -> None:
    logbook.header = logbook.header or other.header
    logbook.extend(other)
    for name, chapter in other.chapters.items():
        _extend_logbook(logbook.chapters[name], chapter)


_generator_lock = threading.RLock()


def _reset_generator_lock() -> None:
    global _generator_lock
    _generator_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_generator_lock)


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed `random` and `numpy.random` for one epoch at a time, and restore them afterwards."""
    with _generator_lock, preserve_random_state():
        random.seed(seed)
        np.random.seed(random.getrandbits(32))  # noqa: NPY002
        yield
