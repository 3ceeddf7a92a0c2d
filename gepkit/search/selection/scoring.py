"""The selection score: a formula's estimated error on new rows, weighed against its size."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Call, Formula, Tree, count_free, flatten_tree, is_free
from gepkit.formula.simplification import split_terms
from gepkit.functions import Builtin
from gepkit.search import settings
from gepkit.search.kernels.extrapolation import compute_probe_penalty
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.refinement.constant_roles import list_roles


def compute_node_cost(row_count: int) -> float:
    """Return by how much a node must lower the logarithm of the risk."""
    return 2 * (settings.NATS_PER_NODE + settings.SMALL_SAMPLE_NATS / row_count) / row_count


class Scorer:
    """Scores formulas on a sample. Lower is better."""

    def __init__(self, sample: Sample, constraints: Constraints) -> None:
        self._sample, self._constraints, objective = sample, constraints, sample.objective
        self.constant = objective.fit_constant()
        self.exact_risk = sample.rounding_risk + sys.float_info.min
        """The risk at which rounding explains all of the error."""
        self.constant_risk = max(objective.compute_risk(self.constant), self.exact_risk)
        row_count = min(len(sample.y), settings.MAX_EVIDENCE_ROWS)
        self.node_cost = objective.node_weight * compute_node_cost(row_count)
        asymptotic_cost = objective.node_weight * 2 * settings.NATS_PER_NODE / row_count
        self._line_node_cost = min(asymptotic_cost, settings.MAX_NODE_COST)
        self.nats_per_node = self._line_node_cost * len(sample.y) / 2

    def compute_score(self, risk: float, size: int, evidence: float = 1) -> float:
        """`evidence` is the fraction of the rows that no constant has consumed."""
        gain = evidence * math.log(max(risk, self.exact_risk) / self.constant_risk)
        line_size = min(size, settings.LINE_SIZE)
        return gain + self._line_node_cost * line_size + self.node_cost * (size - line_size)

    def score_formula(self, tree: Tree, leverages: Vector) -> tuple[float, float]:
        """Return a formula's penalised risk and its score."""
        formula = flatten_tree(tree)
        evidence = max(1 - max(count_free(tree), float(leverages.sum())) / len(leverages), 0)
        risk = math.inf
        if all(math.isfinite(symbol) for symbol in formula if isinstance(symbol, float)):
            risk = self._estimate_risk(tree, leverages, evidence >= 0.5 or len(formula) == 1)
        if risk > self.exact_risk:
            risk *= float(np.exp(self._compute_surcharge(tree, formula)))
        risk = risk if math.isfinite(risk) else math.inf
        score = self.compute_score(risk, len(formula), evidence)
        if sum(isinstance(symbol, str) for symbol in formula) > 1:  # It is no line.
            score += (self.node_cost - self._line_node_cost) * settings.LINE_SIZE
        return risk, score

    def _compute_surcharge(self, tree: Tree, formula: Formula) -> float:
        """Return the cost of a formula's symbols beyond one node each."""
        functions = [symbol for symbol in formula if isinstance(symbol, Builtin)]
        tie_breaker = (
            settings.FUNCTION_SURCHARGE * sum(function.text is None for function in functions)
            + settings.DIVISION_SURCHARGE * sum(f.name in ("div", "pow") for f in functions)
            + settings.UNITS_SURCHARGE * self._constraints.needs_dimensional_constants(tree)
        )
        roles = zip(formula, list_roles(formula), strict=True)
        has_free_exponent = any(role.kind == "exponent" and is_free(s) for s, role in roles)
        # A free constant costs a second node unless it is a line's, and an exponent one more.
        is_line = len(formula) <= settings.LINE_SIZE and not has_free_exponent
        extra_nodes = count_free(tree) * (not is_line) + has_free_exponent
        extra_nodes += self._constraints.count_extra_cost(formula)
        return self._line_node_cost * tie_breaker + self.node_cost * extra_nodes

    def _estimate_risk(self, tree: Tree, leverages: Vector, can_be_exact: bool) -> float:
        """Return the leave-one-out risk, with penalties for poles and for erratic extrapolation."""
        sample, objective = self._sample, self._sample.objective
        predicted = sample.evaluate_tree(tree)
        risk = objective.compute_risk(predicted) if np.isfinite(predicted).all() else math.inf
        if not math.isfinite(risk):
            return math.inf
        if can_be_exact and risk <= self.exact_risk:
            return self.exact_risk
        target, sqrt_weights, variance = objective.approximate_loss(predicted)
        residuals = sqrt_weights * (target - predicted), sqrt_weights * (target - self.constant)
        optimism = _estimate_optimism(*residuals, leverages, variance)
        # Risk and variance are equal for a squared error. Both vanish if every row is memorised.
        risk = max(risk + optimism * (risk / variance if variance else 1), 2 * self.exact_risk)
        risk *= settings.POLE_PENALTY if self._has_interior_pole(tree) else 1
        typical_weight = np.median(sqrt_weights) ** 2 if np.ndim(sqrt_weights) else 1
        probed = sample.evaluate_tree(tree, on_probes=True)
        return risk * compute_probe_penalty(target, probed, (variance + optimism) / typical_weight)

    def _has_interior_pole(self, tree: Tree) -> bool:
        """Tell whether a constant puts a zero of some divisor between the rows."""
        divisors = (d for d in _list_divisors(tree) if 1.0 in split_terms(d) or count_free(d))
        return any(v.min() < 0 < v.max() for v in map(self._sample.evaluate_tree, divisors))


def _list_divisors(tree: Tree, is_in_denominator: bool = False) -> Iterator[Tree]:
    """Yield the sums and functions that a simplified formula divides by."""
    if not isinstance(tree, Call):
        return
    name = tree.function.name
    is_product = isinstance(tree.function.units, tuple) or name in ("pow", "neg")
    if is_in_denominator and not is_product:
        yield tree
    for index, argument in enumerate(tree.arguments):
        is_inverted = name == "div" and index == 1
        yield from _list_divisors(argument, (is_in_denominator and is_product) != is_inverted)


def _estimate_optimism(
    residuals: Vector, constant_residuals: Vector, leverages: Vector, variance: float
) -> float:
    """Return how far the leave-one-out (PRESS) error exceeds the mean squared residual."""
    freedom, ridge = np.maximum(1 - leverages, 0), settings.PRESS_RIDGE
    press = (residuals * freedom + constant_residuals * ridge) / (freedom**2 + ridge)
    optimisms = np.partition(press**2 - residuals**2, -1) / len(residuals)
    largest, others = max(float(optimisms[-1]), 0), max(float(optimisms[:-1].sum()), 0)
    return others + min(largest, settings.MAX_ROW_INFLUENCE * (variance + others))
