"""Starting values for the named constants of a formula, with no hint of their magnitude.

Many starts are optimised at once, as arrays with a row for each.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gepkit.core.karva import fold_tree
from gepkit.data.tables import Vector
from gepkit.formula.derivatives import compute_derivatives, compute_node_values
from gepkit.formula.expression import (
    Formula,
    Symbol,
    Tree,
    flatten_tree,
    make_free,
    substitute_inputs,
)
from gepkit.functions import Builtin, UnitRule
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import solve_damped, zero_nonfinite
from gepkit.search.refinement.optimizer import Step, minimise_loss

_MIN_DAMPING = 1e-12  # Keeps the normal equations of redundant constants solvable.


def draw_starts(
    log_centres: Any, log_spreads: Any, negative_probabilities: Any, count: int, rng: Any
) -> Vector:
    """Draw `count` rows of constants, with log-normal magnitudes and random signs."""
    starts: Vector = rng.lognormal(log_centres, log_spreads, (count, len(log_centres)))
    starts[rng.random(starts.shape) < negative_probabilities] *= -1
    return starts


@np.errstate(all="ignore")
def fit_named_constants(tree: Tree, sample: Sample, rng: np.random.Generator) -> Tree:
    """Replace each name that is not an input by a free constant."""
    formula = flatten_tree(tree)
    names = [s for s in dict.fromkeys(formula) if isinstance(s, str) and s not in sample.columns]
    if not names:
        return tree
    start_count = settings.MULTISTART_STAGES[0][0]
    centres = _estimate_log_magnitudes(formula, names, sample)
    spreads = rng.uniform(0, settings.MULTISTART_LOG_SPREAD, (start_count, len(names)))
    values = draw_starts(
        centres, spreads, settings.MULTISTART_NEGATIVE_PROBABILITY, start_count, rng
    )
    rows = rng.permutation(len(sample.y))
    for start_count, row_count, step_count in settings.MULTISTART_STAGES:
        problem = _SeparableProblem(formula, names, sample, rows[:row_count])
        values, losses = problem.solve_linear(values[:start_count])
        minimise_loss(values, losses, problem.prepare_step, step_count)
        values = values[np.argsort(losses, kind="stable")]
    return substitute_inputs(tree, dict(zip(names, map(make_free, values[0]), strict=True)))


class _SeparableProblem:
    """Variable projection: the constants that enter linearly are solved for at every step."""

    def __init__(self, formula: Formula, names: list[str], sample: Sample, rows: Any) -> None:
        self._formula, self._names = formula, names
        self._columns = {n: sample.columns[n][rows] for n in sample.names if n in formula}
        self._target, self._sqrt_weights, _ = sample.objective.take(rows).approximate_initial_loss()
        self._linear: list[str] = []
        for name in names:
            self._linear += [name] * (_compute_degree(formula, [*self._linear, name]) == 1)

    def solve_linear(self, values: Any) -> tuple[Any, Any]:
        """Return `values` with the best linear constants, and their losses."""
        if self._linear:
            # From zero, since a step from a start that is far too large would lose its digits.
            values = values * [name not in self._linear for name in self._names]
            values += self._solve_step(self._build_normal_equations(values, self._linear), 0)
        residuals = self._sqrt_weights * (self._target - self._evaluate_nodes(values)[0])
        losses = np.sum(residuals**2, axis=1)
        return values, np.where(np.isfinite(losses), losses, np.inf)

    def prepare_step(self, values: Any) -> Step:
        equations = self._build_normal_equations(values, self._names)
        return lambda starts, damping: self.solve_linear(
            values[starts] + self._solve_step([array[starts] for array in equations], damping)
        )

    def _evaluate_nodes(self, values: Any) -> list[Any]:
        constants = dict(zip(self._names, values.T[:, :, None], strict=True))
        return compute_node_values(self._formula, self._columns | constants)

    def _build_normal_equations(self, values: Any, names: list[str]) -> list[Any]:
        """Return the Gram matrices, gradients and scales. Only the `names` can move."""
        formula, nodes = self._formula, self._evaluate_nodes(values)
        leaves = [position for position, symbol in enumerate(formula) if symbol in names]
        jacobian = np.zeros((*values.shape, len(self._target)))
        derivatives = compute_derivatives(formula, nodes, leaves)
        for leaf, derivative in zip(leaves, derivatives, strict=True):
            jacobian[:, self._names.index(str(formula[leaf]))] += derivative * self._sqrt_weights
        lengths = np.sqrt(np.einsum("scr,scr->sc", jacobian, jacobian))
        jacobian = zero_nonfinite(jacobian / lengths[:, :, None])
        residuals = zero_nonfinite(self._sqrt_weights * (self._target - nodes[0]))
        gram = np.einsum("scr,sdr->scd", jacobian, jacobian)
        return [gram, np.einsum("scr,sr->sc", jacobian, residuals), lengths]

    def _solve_step(self, equations: list[Any], damping: float) -> Any:
        gram, gradient, lengths = equations
        return zero_nonfinite(solve_damped(gram, gradient, damping + _MIN_DAMPING) / lengths)


def _compute_degree(formula: Formula, names: Collection[str]) -> float:
    """Return a formula's degree as a polynomial in `names`, or infinity if it is none."""

    def visit_node(symbol: Symbol, degrees: list[float]) -> float:
        if not isinstance(symbol, Builtin):
            return symbol in names
        if symbol.name in ("add", "sub", "neg"):
            return max(degrees)
        is_product = symbol.name == "mul" or (symbol.name == "div" and not degrees[1])
        return sum(degrees) if is_product or not any(degrees) else math.inf

    return fold_tree(formula, visit_node)


def _estimate_log_magnitudes(formula: Formula, names: Sequence[str], sample: Sample) -> Any:
    """Size constants as their units would: terms of a sum alike, and functions' arguments near 1.

    A node's log-magnitude is linear in those of the constants, with a last entry for the rest.
    """
    axes = np.eye(len(names) + 1)
    equations = []

    def visit_node(symbol: Symbol, arguments: list[Any]) -> Any:
        if symbol in names:
            return axes[names.index(symbol)]
        if not isinstance(symbol, Builtin):
            values = sample.columns[symbol] if isinstance(symbol, str) else symbol
            return axes[-1] * _compute_log_magnitude(values)
        if isinstance(symbol.units, tuple):
            return sum(p * argument for p, argument in zip(symbol.units, arguments, strict=True))
        if symbol.units is UnitRule.ALIKE:
            equations.append(arguments[0] - arguments[-1])
            return min(arguments, key=lambda argument: argument[:-1].any())
        is_power = symbol.units is UnitRule.RAISED
        equations.extend(arguments[is_power:])
        return arguments[0] * is_power

    mismatch = fold_tree(formula, visit_node) - axes[-1] * _compute_log_magnitude(sample.y)
    system = np.array([*equations, 0.1 * mismatch])  # The inner equations take precedence.
    return np.linalg.lstsq(system[:, :-1], -system[:, -1])[0]


def _compute_log_magnitude(values: Any) -> float:
    magnitude = np.median(np.abs(values)) or np.mean(np.abs(values))
    return math.log(magnitude) if 0 < magnitude < math.inf else 0.0
