"""The interface that both kinds of search share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from gepkit.formula.expression import Tree
from gepkit.functions import Builtin
from gepkit.model.front import FittedModel, Front
from gepkit.parallel.islands import Workers
from gepkit.search.guide_protocol import Guide
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Dataset, Sample
from gepkit.search.selection.pareto_archive import ParetoArchive
from gepkit.search.selection.reporting import build_front, build_model

_MAX_CACHED_MODELS = 1000


class SearchOptions(NamedTuple):
    functions: Collection[Builtin]
    constraints: Constraints
    island_count: int
    guesses: Sequence[Tree] = ()
    """Formulas to start from. Their numbers, and any names that are no input's, are fitted."""
    guide: Guide | None = None


class Execution(NamedTuple):
    """Where a search runs, and whom it notifies after each epoch."""

    workers: Workers
    on_progress: Callable[[Search], None]

    def redirect_progress(self, search: Search) -> Execution:
        """Report an auxiliary search's progress as that of `search`."""
        return self._replace(on_progress=lambda _: self.on_progress(search))


class Search(ABC):
    """Fills an `archive` with formulas. `fit.fit_front` drives it."""

    archive: ParetoArchive
    keeps_structure = False
    """Whether formulas must keep the form that the user wrote."""

    def __init__(self, dataset: Dataset, options: SearchOptions, budget: Budget, seed: Any) -> None:
        self.options, self.budget, self.rng = options, budget, np.random.default_rng(seed)
        self.sample = Sample(dataset, self.rng, options.constraints.functions)
        self.unused_guess_count = 0
        self._result_reason = ""
        self._interim_models: dict[Tree, FittedModel] = {}

    @abstractmethod
    def evolve_archive(self, execution: Execution, until: float = 1.0) -> None:
        """Continue until the budget's progress reaches `until`, or there is a `stop_reason`."""

    @abstractmethod
    def refine_archive(self) -> None:
        """Complete the archive, after the last call of `evolve_archive`."""

    @property
    def stop_reason(self) -> str:
        """Why the search must end before its budget does, or else the empty string."""
        return self._result_reason or ("interrupted" if self.budget.stop_event.is_set() else "")

    def list_population(self) -> Iterator[Tree]:
        """Yield the formulas that are evolving."""
        return (candidate.tree for candidate in self.archive.candidates)

    def make_model(self, tree: Tree, sample: Sample, dataset: Dataset) -> FittedModel:
        return build_model(tree, sample, dataset, self.options.constraints, self.keeps_structure)

    def get_interim_front(self, is_best_only: bool = False) -> Front | None:
        """Return the current front, with its errors on the sample."""
        sample, models = self.sample, self._interim_models
        trees = [c.tree for c in self.archive.ranking[: 1 if is_best_only else None]]
        dataset = sample.make_dataset()
        if len(models) > _MAX_CACHED_MODELS:
            models.clear()
        models |= {t: self.make_model(t, sample, dataset) for t in trees if t not in models}
        return build_front(copy(models[tree]) for tree in trees)
