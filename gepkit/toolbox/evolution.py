"""`Evolution`: a run that can be stepped, modified, stopped, saved and resumed."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from typing import Any, Self

from deap import tools

from gepkit.core.gene import Gene
from gepkit.core.missing import MissingFunctionError, is_missing
from gepkit.toolbox.breeding.offspring import can_isolate, list_operators, vary_population
from gepkit.toolbox.fitness.evaluation import (
    evaluate_population,
    filter_unevaluated,
    raise_if_always_failing,
    require_same_direction,
)
from gepkit.toolbox.fitness.hall_of_fame import (
    list_members,
    rescore_hall_of_fame,
    update_hall_of_fame,
)
from gepkit.toolbox.fitness.parallel_map import open_worker_session
from gepkit.toolbox.fitness.values import (
    assign_fitnesses,
    filter_viable,
    get_weighted_fitnesses,
    has_reached_target,
)
from gepkit.toolbox.selection import select_best, select_parents
from gepkit.toolbox.state import checkpoints
from gepkit.toolbox.state.binding import bind_functions
from gepkit.toolbox.state.interpreter import (
    RandomState,
    get_random_state,
    preserve_random_state,
    set_random_state,
)

_CHECKPOINT_INTERVAL_SECONDS = 5.0


class Evolution:
    """A population and its history. The constructor evaluates the population, as generation 0.

    Each generation keeps the `n_elites` best, and replaces the others with varied clones of the
    parents that `toolbox.select` returns. `vary_population` describes `deterministic`. An
    individual whose score is NaN ranks last, and is excluded from `stats` and `hall_of_fame`.

    Existing scores in the population and `hall_of_fame` may come from another `evaluate`, so they
    are computed again, unless `rescore` is False.
    """

    _is_isolated = False
    _noisy_batch: tuple[list[Any], RandomState] | None = None
    """If `evaluate` draws random numbers: the individuals evaluated last, and the state before."""
    _unrecorded_count: int | None = None
    """The current generation's number of evaluations, until the logbook has it."""
    _callback_generation = -1
    """The last generation that `run` has reported to its callback."""
    _checkpoint_paths: tuple[str, ...] = ()
    """The files that this run has written or was loaded from, and so may overwrite."""
    _startup_seconds = 0.0

    def __init__(
        self,
        population: Iterable[Any],
        toolbox: Any,
        n_elites: int = 1,
        stats: Any = None,
        hall_of_fame: Any = None,
        deterministic: bool | None = None,
        *,
        rescore: bool = True,
    ) -> None:
        start_time = time.monotonic()
        for alias in ("evaluate", "select"):
            if not hasattr(toolbox, alias):
                raise ValueError(f"toolbox has no {alias!r}. Add it with toolbox.register.")
        list_operators(toolbox)  # Validates them before generation 0, which may be slow.
        self.population = population = list(population)
        """The current generation."""
        if not 0 <= n_elites <= len(population) or not population:
            raise ValueError(
                f"n_elites is {n_elites} and population has {len(population)} individuals, but "
                "population must not be empty, and n_elites must be from 0 to its size."
            )
        self.toolbox, self.stats, self.hall_of_fame = toolbox, stats, hall_of_fame
        self.n_elites, self.deterministic, self.generation = n_elites, deterministic, 0
        self.best: Any = None
        """A copy of the best individual so far."""
        self.improved_at = 0
        """The generation in which `best` last improved."""
        self.logbook = tools.Logbook()
        self.logbook.header = ["gen", "nevals", *(stats.fields if stats else [])]
        self._record_evaluate_function()
        evaluated = [individual for individual in population if individual.fitness.valid]
        assign_fitnesses(evaluated, [item.fitness.values for item in evaluated])  # Replaces NaN.
        self._bind_functions([*population, *list_members(hall_of_fame)])
        if rescore:
            rescore_hall_of_fame(hall_of_fame, toolbox)
        self._record_generation(self._evaluate_population(population, rescore))
        self._startup_seconds = time.monotonic() - start_time

    def step(self, rescore: bool = False) -> None:
        """Run one generation. With `rescore`, for new fitness cases, elites are evaluated too."""
        if not rescore:
            self._rescore_if_evaluate_changed()
        if not self._is_isolated and self._evaluate_population(self.population):
            self._update_best()  # The caller has added individuals or invalidated scores.
        population, toolbox = self.population, self.toolbox

        parents = select_parents(population, toolbox, len(population) - self.n_elites)
        elites = list(map(toolbox.clone, select_best(population, self.n_elites)))
        offspring = vary_population(
            parents, toolbox, self.deterministic, is_isolated=self._is_isolated
        )
        evaluation_count = self._evaluate_population(elites + offspring, rescore)
        self.population, self.generation = elites + offspring, self.generation + 1
        self._record_generation(evaluation_count, rescore)

    def add(self, individuals: Iterable[Any]) -> None:
        """Replace the worst individuals by `individuals`, and evaluate those without a fitness.

        The population grows only if there are more of them than it holds.
        """
        self._rescore_if_evaluate_changed()
        individuals = list(individuals)
        self._bind_functions(individuals)
        survivor_count = max(len(self.population) - len(individuals), 0)
        self.population = select_best(self.population, survivor_count) + individuals
        self._evaluate_population(self.population)
        self._update_best()

    def rescore(self) -> None:
        """Evaluate every individual again, after the data that `toolbox.evaluate` reads changed.

        A newly registered `evaluate` is detected without this.
        """
        self._evaluate_population(self.population, rescore=True)
        self._rescore_history()
        self.improved_at = self.generation
        self._update_best()

    def run(
        self,
        n_generations: int = 100,
        *,
        target: float | None = None,
        max_stall: int | None = None,
        max_time: float | None = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool = False,
        verbose: bool = False,
    ) -> str:
        """Step until generation `n_generations` or an earlier stop, and return the reason.

        The other reasons are `"target"` (the first objective is at least that good), `"stall"`
        (`max_stall` generations without improvement), `"time"` (`max_time` seconds) and
        `"callback"` (which is called with this object at every generation, and returned true).
        `checkpoint` is a file that is saved at the start, every few seconds, and at the end, also
        after Ctrl-C or an error. If it exists, this run must have written it or loaded it.
        """
        if checkpoint and os.path.realpath(checkpoint) not in self._checkpoint_paths:
            checkpoints.require_unused_path(checkpoint)
        start_time = time.monotonic() - (0 if self.generation else self._startup_seconds)
        with (
            _show_progress(n_generations, progress) as update_progress,
            open_worker_session(),
            self._save_periodically(checkpoint) as save_if_due,
            self._isolate_population(callback is None),
        ):
            while True:
                if verbose and self.logbook.buffindex < len(self.logbook):
                    print(self.logbook.stream)
                update_progress(self.generation, self.best.fitness.values[0])
                is_new = self._callback_generation < self.generation
                self._callback_generation = self.generation
                conditions = {
                    "callback": is_new and callback is not None and callback(self),
                    "target": target is not None and self.has_reached(target),
                    "generations": self.generation >= n_generations,
                    "stall": max_stall is not None
                    and self.generation - self.improved_at >= max_stall,
                    "time": max_time is not None and time.monotonic() - start_time >= max_time,
                }
                if reason := next((reason for reason, is_met in conditions.items() if is_met), ""):
                    raise_if_always_failing(self.best, self.toolbox)
                    return reason
                save_if_due()
                self.step()

    def has_reached(self, target: float) -> bool:
        """Return whether the best individual's first objective is at least as good as `target`."""
        self._rescore_if_evaluate_changed()
        return has_reached_target(self.best, target)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint: the random state, and everything but the toolbox and `stats`."""
        if (real_path := os.path.realpath(path)) not in self._checkpoint_paths:
            self._checkpoint_paths += (real_path,)
        checkpoint = checkpoints.RunCheckpoint(
            population=self.population,
            n_elites=self.n_elites,
            deterministic=self.deterministic,
            generation=self.generation,
            callback_generation=self._callback_generation,
            best=self.best,
            improved_at=self.improved_at,
            logbook=self.logbook,
            hall_of_fame=self.hall_of_fame,
            random_state=get_random_state(),
            custom_attributes=checkpoints.filter_custom_attributes(vars(self)),
            noisy_batch=self._noisy_batch,
            unrecorded_count=self._unrecorded_count,
        )
        checkpoints.write_checkpoint(path, checkpoint)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], toolbox: Any, stats: Any = None, *, rescore: bool = True
    ) -> Self:
        """Resume from a checkpoint, which also sets the state of `random` and `numpy.random`.

        Functions without an importable name come from `toolbox`. Unless `rescore` is False, the
        stored scores are checked against its `evaluate`, and all are replaced if any differs.

        A checkpoint is a pickle, which can run code: load only your own.
        """
        saved, self = checkpoints.read_checkpoint(path, toolbox), cls.__new__(cls)
        self.toolbox, self.stats, self._checkpoint_paths = toolbox, stats, (os.path.realpath(path),)
        self.population, self.hall_of_fame = saved.population, saved.hall_of_fame
        self.n_elites, self.deterministic = saved.n_elites, saved.deterministic
        self.generation, self._callback_generation = saved.generation, saved.callback_generation
        self.best, self.improved_at, self.logbook = saved.best, saved.improved_at, saved.logbook
        self._noisy_batch, self._unrecorded_count = saved.noisy_batch, saved.unrecorded_count
        vars(self).update(saved.custom_attributes)
        self._record_evaluate_function()
        _unshare_constants(self.population)
        self._bind_functions(self._list_evaluated_individuals())
        similar: Any = getattr(self.hall_of_fame, "similar", None)
        if is_missing(similar):
            similar.name = "similar"
        with preserve_random_state(), open_worker_session():
            try:
                if rescore and self._has_stale_scores():
                    if is_missing(similar):
                        raise MissingFunctionError  # Rescoring would first empty the hall of fame.
                    self.rescore()
            except MissingFunctionError:
                self._evaluate_function = None  # Rescores after the user's `restore_functions`.
        set_random_state(saved.random_state)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(checkpoints.migrate_attributes(state))

    def _evaluate_population(self, individuals: list[Any], rescore: bool = False) -> int:
        """Call `evaluate_population`, and keep what `load` needs to repeat a noisy evaluation."""
        pending = individuals if rescore else filter_unevaluated(individuals)
        # Reading the random state is slow, so only a full population is tested for noise.
        is_noise_test = pending is self.population
        if not pending or not (is_noise_test or self._noisy_batch):
            return evaluate_population(pending, self.toolbox, rescore=True)
        random_state = get_random_state()
        count = evaluate_population(pending, self.toolbox, rescore=True)
        is_noisy = not is_noise_test or random_state != get_random_state()
        self._noisy_batch = (list(pending), random_state) if is_noisy else None
        return count

    def _record_generation(self, evaluation_count: int, rescore: bool = False) -> None:
        self._unrecorded_count = evaluation_count
        if rescore:
            self._rescore_history()
        viable = self._update_best()
        record = self.stats.compile(viable or self.population) if self.stats else {}
        self.logbook.record(gen=self.generation, nevals=evaluation_count, **record)
        self._unrecorded_count = None

    def _update_best(self) -> list[Any]:
        """Update `best` and the hall of fame, and return the viable individuals."""
        viable = filter_viable(self.population)
        candidate = max(viable or self.population, key=attrgetter("fitness.wvalues"))
        if self.best is None or candidate.fitness.wvalues > self.best.fitness.wvalues:
            self.best, self.improved_at = self.toolbox.clone(candidate), self.generation
        update_hall_of_fame(self.hall_of_fame, viable)
        return viable

    def _record_evaluate_function(self) -> None:
        require_same_direction(self.toolbox.evaluate, self.population[0].fitness)
        self._evaluate_function = self.toolbox.evaluate

    def _rescore_if_evaluate_changed(self) -> None:
        if self.toolbox.evaluate != self._evaluate_function:
            self.rescore()

    def _rescore_history(self) -> None:
        rescore_hall_of_fame(self.hall_of_fame, self.toolbox)
        evaluate_population([self.best], self.toolbox, rescore=True)
        self._record_evaluate_function()

    def _has_stale_scores(self) -> bool:
        """Evaluate clones of all individuals or, if `evaluate` is noisy, repeat its last batch."""
        default_batch = self._list_evaluated_individuals(), get_random_state()
        individuals, random_state = self._noisy_batch or default_batch
        originals = [individual for individual in individuals if individual.fitness.wvalues]
        clones = list(map(self.toolbox.clone, originals))
        set_random_state(random_state)
        evaluate_population(clones, self.toolbox, rescore=True)
        return get_weighted_fitnesses(clones) != get_weighted_fitnesses(originals)

    def _list_evaluated_individuals(self) -> list[Any]:
        return [*self.population, *list_members(self.hall_of_fame), self.best]

    def _bind_functions(self, individuals: list[Any]) -> None:
        bind_functions(individuals, self.toolbox)

    @contextmanager
    def _isolate_population(self, is_allowed: bool = True) -> Iterator[None]:
        """Let clones share ephemeral constants in the block, if no user code can modify one."""
        has_default_step = getattr(self.step, "__func__", None) is Evolution.step
        is_allowed = is_allowed and has_default_step and not filter_unevaluated(self.population)
        self._is_isolated = is_allowed and can_isolate(self.population, self.toolbox)
        try:
            yield
        finally:
            if self._is_isolated:
                _unshare_constants(self.population)
            self._is_isolated = False

    @contextmanager
    def _save_periodically(
        self, path: str | os.PathLike[str] | None
    ) -> Iterator[Callable[[], None]]:
        """Yield a function to call before each step. Save on exit, also after an exception."""
        if not path:
            yield lambda: None
            return
        saved_at, step_generation, step_state = -math.inf, -1, get_random_state()

        def save_if_due() -> None:
            nonlocal saved_at, step_generation, step_state
            if time.monotonic() - saved_at > _CHECKPOINT_INTERVAL_SECONDS:
                self.save(path)
                saved_at = time.monotonic()
            step_generation, step_state = self.generation, get_random_state()

        try:
            yield save_if_due
        finally:
            if self.generation == step_generation:  # The step was interrupted, so undo its draws.
                set_random_state(step_state)
            try:
                if self._unrecorded_count is not None:
                    self._record_generation(self._unrecorded_count)
            finally:  # The user's statistics may be what raised.
                self.save(path)


def _unshare_constants(population: list[Any]) -> None:
    for gene in chain.from_iterable(population):
        if isinstance(gene, Gene):
            gene.unshare_constants()


@contextmanager
def _show_progress(n_generations: int, is_enabled: bool) -> Iterator[Callable[[int, float], None]]:
    """Show a bar on standard error. Yield a function of the generation and the best score."""
    if not is_enabled:
        yield lambda generation, best: None
        return
    with preserve_random_state():  # Importing Rich is slow, and draws a random number.
        from rich import console, progress
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(
        *columns, "{task.description}", console=console.Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=n_generations)
        yield lambda generation, best: bar.update(
            task, completed=generation, description=f"best {best:.6g}"
        )
