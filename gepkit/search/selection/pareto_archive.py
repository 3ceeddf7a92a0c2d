"""The best formula found at each size."""

import math
from typing import Any, NamedTuple

import numpy as np

from gepkit.formula.expression import (
    Tree,
    build_tree,
    count_nodes,
    flatten_tree,
    get_inputs,
    make_free,
)
from gepkit.formula.presentation import remove_ones
from gepkit.search import settings
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.refinement.linker_fit import Fit
from gepkit.search.selection.scoring import Scorer
from gepkit.utils.pareto import filter_pareto_front


class Candidate(NamedTuple):
    """A formula with fitted constants."""

    tree: Tree
    size: int
    risk: float
    """An estimate of the mean squared error on new rows, or its equivalent under another loss."""
    score: float
    origin: Any
    """What it was made from: a `Proposal`, or the trees that fill a form."""
    is_refined: bool


def add_to_front(front: list[Candidate], candidate: Candidate) -> list[Candidate]:
    return filter_pareto_front([*front, candidate], lambda member: (member.size, member.risk))


class ParetoArchive:
    """The front of size and risk. It starts with a constant, even where that is infeasible."""

    def __init__(self, sample: Sample, constraints: Constraints, constant_origin: Any) -> None:
        """With a `constant_origin` of None, a constant is infeasible."""
        self.sample, self.constraints, self.scorer = (
            sample,
            constraints,
            Scorer(sample, constraints),
        )
        bounds = constraints.shape.bounds if constraints.shape else (-math.inf, math.inf)
        mean = make_free(float(np.clip(self.scorer.constant, *bounds)))
        fit = Fit(mean, np.full(len(sample.y), 1 / len(sample.y)))
        constant = self.make_candidate(fit, constant_origin, is_refined=True)
        self._has_constant = constant_origin is not None and constraints.is_feasible(constant.tree)
        if not self._has_constant:
            risk = settings.INFEASIBLE_RISK_FACTOR * constant.risk
            constant = constant._replace(risk=risk, score=math.inf)
        self.candidates = [constant]
        """By increasing size and decreasing risk."""

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.score)

    @property
    def ranking(self) -> list[Candidate]:
        """The feasible candidates, the best first."""
        feasible = (c for c in self.candidates if self._has_constant or c.score < math.inf)
        return sorted(feasible, key=lambda candidate: candidate.score)

    @property
    def is_exact(self) -> bool:
        """Whether the best formula leaves only rounding errors."""
        return self.best.risk <= self.scorer.exact_risk

    @property
    def unexplained(self) -> float:
        """The fraction of a constant's risk that the best formula leaves."""
        return self.best.risk / self.scorer.constant_risk

    @property
    def anchor(self) -> Tree | None:
        """A formula that is likely nearer the truth than `y` is, if `y` may be noisy."""
        low, high = settings.DENOISING_RANGE
        is_denoised = low < self.unexplained < high and self.sample.objective.fits_y
        return self.best.tree if is_denoised else None

    @property
    def pivot(self) -> Tree:
        """The formula at which the loss is approximated by a quadratic.

        For log-odds that is the most accurate, as the first IRLS steps gain too little to be best.
        """
        return (self.best if self.sample.objective.fits_y else self.candidates[-1]).tree

    def get_risk_at(self, size: int) -> float:
        """Return the least risk of a candidate that is no larger than `size`."""
        return min((c.risk for c in self.candidates if c.size <= size), default=math.inf)

    @np.errstate(all="ignore")
    def make_candidate(self, fit: Fit, origin: Any, is_refined: bool) -> Candidate:
        tree = self.constraints.insert_unit_factors(fit.tree)
        risk, score = self.scorer.score_formula(tree, fit.leverages)
        return Candidate(tree, count_nodes(tree), risk, score, origin, is_refined)

    def add_candidate(self, candidate: Candidate) -> None:
        """Put a feasible candidate on the front, unless it is dominated."""
        # The front's only constant is the best one, which a quantized one would otherwise replace.
        is_eligible = not self._has_constant or get_inputs(candidate.tree)
        is_better = candidate.risk < self.get_risk_at(candidate.size)
        if is_better and is_eligible and (shaped := self.enforce_shape(candidate)):
            self.candidates = add_to_front(self.candidates, shaped)

    def enforce_shape(self, candidate: Candidate) -> Candidate | None:
        """Clamp a formula to any bounds. Return None unless it is then proved to have its shape."""
        shape, scorer, sample = self.constraints.shape, self.scorer, self.sample
        if shape is None or shape.is_proved(formula := flatten_tree(candidate.tree)):
            return candidate
        tree = build_tree(shape.clamp_formula(formula))
        if not (self.constraints.is_feasible(tree) and self.constraints.has_shape(tree)):
            return None
        before, after = (
            max(sample.objective.compute_risk(sample.evaluate_tree(version)), scorer.exact_risk)
            for version in (candidate.tree, tree)
        )
        risk, size = candidate.risk * after / before, count_nodes(tree)
        old_score = scorer.compute_score(candidate.risk, candidate.size)
        score = candidate.score + (scorer.compute_score(risk, size) - old_score)
        return candidate._replace(tree=tree, size=size, risk=risk, score=score)

    def remove_constraint_nodes(self, tree: Tree) -> Tree:
        """Remove the clamps and unit factors that only the constraints need."""
        tree = remove_ones(tree) if self.constraints.units else tree
        return self.constraints.shape.remove_clamps(tree) if self.constraints.shape else tree
