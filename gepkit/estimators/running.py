"""Fitting each target in turn, with progress reports, checkpoints and interruption."""

import os
import tempfile
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import joblib
import numpy as np

from gepkit.data.tables import Mask, compute_input_ranges
from gepkit.engine.compile_listener import notify_on_compilation
from gepkit.estimators import checks, pilot
from gepkit.estimators.interrupts import catch_interrupt
from gepkit.estimators.progress import ProgressDisplay
from gepkit.estimators.rows import measure_on_all_rows, merge_duplicates, take_rows
from gepkit.formula.form import Form
from gepkit.model.front import FittedModel, Front
from gepkit.model.model import Model
from gepkit.parallel.dask_client import DaskWorkers
from gepkit.parallel.islands import Workers
from gepkit.parallel.threads import ThreadWorkers
from gepkit.search.base import Execution, Search, SearchOptions
from gepkit.search.fit import fit_front
from gepkit.search.form_search import FormSearch
from gepkit.search.island_search import IslandSearch
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.dataset import Dataset
from gepkit.search.problem.objectives import Objective
from gepkit.search.selection.reporting import make_plain_formula
from gepkit.utils.files import FilePath

_CHECKPOINT_SECONDS = 2.0


class Target(NamedTuple):
    """One quantity to find a formula for."""

    name: str | None
    objective: Objective
    loss_name: str
    unit: Any = None
    bounds: Any = None
    description: str = ""
    omits_recording_errors: bool = False
    digest: str | None = None
    """Identifies the rows."""


class SearchTask(NamedTuple):
    target: Target
    options: SearchOptions
    form: Form | None
    previous_front: Front | None


class Progress(NamedTuple):
    """What a `callback` is given, after each epoch of an island."""

    seconds: float
    evaluations: int
    model: Callable[[], Any]
    """Returns what `model_` would be now, with errors from a sample of the rows; or None."""
    population: Callable[[], list[Model]]
    """Returns the formulas that are evolving on that island."""


class FitRun:
    """A search for each task in turn. What one leaves of the budget goes to the others."""

    def __init__(
        self,
        inputs: Any,
        tasks: list[SearchTask],
        budget: Budget,
        display: ProgressDisplay,
        assemble_model: Callable[[list[Front]], Any],
        checkpoint: FilePath | None,
        callback: Callable[[Progress], Any] | None,
    ) -> None:
        self._inputs, self._tasks, self._budget, self._display = inputs, tasks, budget, display
        self._assemble_model, self._checkpoint, self._callback = (
            assemble_model,
            checkpoint,
            callback,
        )
        self._names = list(tasks[0].options.constraints.names)
        self._ranges = compute_input_ranges(self._names, inputs)
        self._saved_at, self._has_result = 0.0, False
        self._search: Search | None = None
        self.fronts: list[Front] = []
        self.outliers: list[Mask] = []
        """The rows that each task so far has left out as recording errors."""

    def fit_all(self, workers: Workers, rng: np.random.Generator) -> str:
        """Fill `fronts`, and return the reason why the fit ended."""
        execution = Execution(workers, self._report_progress)
        with (
            catch_interrupt(self._budget.stop_event, lambda: self._has_result),
            notify_on_compilation(self._display.announce_compilation),
        ):
            try:
                reasons = [self._fit_task(task, execution, rng) for task in self._tasks]
            except ConnectionError as error:
                raise ConnectionError(f"{error} {self._save_after_failure()}") from error
        reason = max(reasons, key=lambda text: (text == "interrupted", text == "budget spent"))
        self._display.print_summary(self._budget, reason)
        if self._checkpoint is not None:
            self._save_model(self._assemble_model(self.fronts), self._checkpoint)
        return reason

    def _fit_task(self, task: SearchTask, execution: Execution, rng: np.random.Generator) -> str:
        target, options = task.target, task.options
        dataset = Dataset(self._inputs, self._names, target.objective)
        self.outliers.append(is_outlier := np.zeros(len(dataset.inputs), bool))
        y = target.objective.y
        if target.omits_recording_errors and pilot.has_suspect_values(self._inputs, y):
            rows, unguided = pilot.make_robust_dataset(dataset), options._replace(guide=None)
            search = self._make_search(rows, unguided, pilot.BUDGET_FRACTION, deepcopy(rng))
            is_error, guesses = pilot.run_pilot(search, execution, dataset)
            is_outlier |= is_error
            options = options._replace(guesses=[*guesses, *options.guesses])
        search = self._make_search(take_rows(dataset, ~is_outlier), options, 1, rng)
        front, reason = fit_front(search, execution)
        self.fronts.append(self._complete_front(front, search))
        cause = "a missing-value code or has a shifted decimal point"
        self._display.report_outliers(target.name or "y", y[is_outlier], cause)
        self._display.report_unused_guesses(search.unused_guess_count)
        return reason

    def _make_search(
        self, dataset: Dataset, options: SearchOptions, fraction: float, rng: Any
    ) -> Search:
        """Give the current task a search, with `fraction` of its part of the budget."""
        waiting = self._tasks[len(self.fronts) :]
        arguments = (
            merge_duplicates(dataset),
            options,
            self._budget.split_remaining(fraction / len(waiting)),
            rng,
        )
        form = waiting[0].form
        self._search = FormSearch(form, *arguments) if form else IslandSearch(*arguments)
        return self._search

    def _report_progress(self, search: Search) -> None:
        self._has_result, budget = True, self._budget
        fraction = (len(self.fronts) + min(search.budget.progress, 1)) / len(self._tasks)
        self._display.update_status(lambda: self._get_front(search, True), budget, fraction)
        if self._checkpoint is not None and budget.elapsed >= self._saved_at + _CHECKPOINT_SECONDS:
            self._saved_at = budget.elapsed
            self._save_model(self._get_model(search), self._checkpoint)

        def list_population() -> list[Model]:
            formulas = map(make_plain_formula, search.list_population())
            return [Model(formula, self._names) for formula in formulas]

        get_model = partial(self._get_model, search)
        progress = Progress(budget.elapsed, budget.evaluations, get_model, list_population)
        if self._callback is not None and self._callback(progress):
            budget.stop_event.set()

    def _get_model(self, search: Search) -> Any:
        """A task that has not begun has its previous front, or else a constant."""
        if (front := self._get_front(search)) is None:
            return None
        fronts = [*self.fronts, front]
        for task in self._tasks[len(fronts) :]:
            constant = FittedModel([task.target.objective.fit_constant()], self._names)
            default = self._label_front(Front([constant], constant), task.target)
            fronts.append(task.previous_front or default)
        return self._assemble_model(fronts)

    def _get_front(self, search: Search, is_best_only: bool = False) -> Front | None:
        front = search.get_interim_front(is_best_only)
        return front and self._complete_front(front, search)

    def _complete_front(self, front: Front, search: Search) -> Front:
        """Label the current task's front, with errors that count the rows which were left out."""
        target, is_outlier = self._tasks[len(self.fronts)].target, self.outliers[-1]
        if is_outlier.any() or type(search.sample.objective) is not type(target.objective):
            dataset = Dataset(self._inputs, self._names, target.objective)
            measure_on_all_rows(front, dataset, is_outlier)
        return self._label_front(front, target)

    def _label_front(self, front: Front, target: Target) -> Front:
        front.set_training_metadata(target.name, self._ranges, target.loss_name)
        for model in front:
            model.training_digest = target.digest
        return front

    def _save_model(self, model: Any, path: FilePath) -> bool:
        """Return whether the model was saved. A full disk must not end the search."""
        try:
            if model is not None:
                model.save(path)
        except OSError as error:
            self._display.warn_once(f"Cannot write the checkpoint: {error}")
            return False
        return model is not None

    def _save_after_failure(self) -> str:
        """Save the result so far, and return a sentence that says where it is."""
        if self._search is None or not (self._budget.evaluations or self.fronts):
            return "The search had not begun."
        path = self._checkpoint or os.path.join(tempfile.mkdtemp(prefix="gepkit-"), "model.json")
        if not self._save_model(self._get_model(self._search), path):
            return "There is no formula to keep."
        return (
            f"The front so far is in {os.fspath(path)}. To resume, pass that as checkpoint with "
            "warm_start=True, or as --output with --resume."
        )


def make_workers(n_jobs: Any, client: Any = None) -> Workers:
    """Use a Dask client's workers, or else count threads as scikit-learn does."""
    if client is not None:
        return DaskWorkers(client)
    if isinstance(n_jobs, Integral) and n_jobs < 0:
        n_jobs = max(joblib.cpu_count() + 1 + int(n_jobs), 1)
    return ThreadWorkers(checks.read_count("n_jobs", n_jobs) or 1)
