"""The interface between a search and a guide. `gepkit.neural` implements the guides."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Formula
from gepkit.functions import Builtin
from gepkit.search.analysis.feature_screening import FeatureScreen
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.dataset import Sample

_MIN_SQRT_WEIGHT = 1e-3  # Of the median. A guide may read rows without their weights.


class GuideProblem(NamedTuple):
    """Weighted least squares. The inputs vary, and the most relevant come first."""

    inputs: Vector
    y: Vector
    sqrt_weights: Vector
    names: Sequence[str]

    def draw_sample(self, row_count: int, input_count: int, rng: Any) -> GuideProblem:
        """Draw at most `row_count` rows, of the first `input_count` inputs."""
        rows = rng.choice(len(self.y), min(row_count, len(self.y)), replace=False)
        inputs, names = self.inputs[rows, :input_count], self.names[:input_count]
        return GuideProblem(inputs, self.y[rows], self.sqrt_weights[rows], names)


def make_guide_problem(sample: Sample, screen: FeatureScreen) -> GuideProblem:
    statistics = screen.compute_statistics(sample.y)[sample.varying]
    columns = sample.varying[np.argsort(-statistics, kind="stable")]
    target, sqrt_weights, _ = sample.objective.approximate_initial_loss()
    sqrt_weights = np.broadcast_to(sqrt_weights, target.shape)
    rows = sqrt_weights >= _MIN_SQRT_WEIGHT * np.median(sqrt_weights)
    inputs, names = sample.inputs[np.ix_(rows, columns)], [sample.names[c] for c in columns]
    return GuideProblem(inputs, target[rows], sqrt_weights[rows], names)


class Adviser(Protocol):
    """A guide's state for one problem."""

    def advise(
        self, budget: Budget, population: Callable[[], Iterable[Formula]], /
    ) -> list[Formula]:
        """Return a few new formulas, the best first. `population` lists those that are evolving."""


@runtime_checkable
class Guide(Protocol):
    """Settings, which a fit never changes."""

    @property
    def n_cycles(self) -> int:
        """How many times to take its advice, at equal intervals of the budget."""

    @property
    def share(self) -> float:
        """The largest fraction of the budget that it may spend."""

    def begin(self, rows: GuideProblem, functions: Collection[Builtin], rng: Any) -> Adviser:
        """Load and compile whatever is needed. The clock is not yet running."""
