"""Dropping insignificant digits, so that the short printed formula is the model itself."""

from collections.abc import Callable
from typing import Any

from gepkit.formula.derivatives import compute_derivatives
from gepkit.formula.expression import Tree, build_tree, flatten_tree, inherit_freedom, is_free
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import sum_squares, zero_nonfinite

_MIN_DIGITS, _LONG_DIGITS = 3, 7


def round_constants(tree: Tree, sample: Sample, is_exempt: Callable[[Any], Any]) -> Tree:
    """Round as far as the fit allows: free constants, and long fixed ones unless `is_exempt`."""
    objective, symbols = sample.objective, list(formula := flatten_tree(tree))
    nodes = sample.evaluate_nodes(formula)
    target, sqrt_weights, variance = objective.approximate_loss(nodes[0])
    residual = sqrt_weights * (target - nodes[0])
    tolerance = settings.ROUNDING_TOLERANCE * variance + 1e-28 * sum_squares(sqrt_weights * target)
    max_loss = sum_squares(residual)
    leaves = [i for i, s in enumerate(formula) if is_free(s) or (_is_long(s) and not is_exempt(s))]
    for leaf, derivative in zip(leaves, compute_derivatives(formula, nodes, leaves), strict=True):
        number, derivative = float(nodes[leaf]), sqrt_weights * zero_nonfinite(derivative)
        max_loss += tolerance
        rounded = _round_number(number, derivative, residual, max_loss)
        symbols[leaf] = inherit_freedom(rounded, formula[leaf])
        residual = residual - derivative * (rounded - number)
    # The derivatives hold only for small changes, so the outcome is checked.
    rounded_tree = build_tree(tuple(symbols))
    rounded_loss = objective.compute_loss(sample.evaluate_tree(rounded_tree))
    increase = len(target) * (rounded_loss - objective.compute_loss(nodes[0]))
    return rounded_tree if increase <= (len(leaves) + 10) * tolerance else tree


def _is_long(symbol: object) -> bool:
    return isinstance(symbol, float) and symbol != float(f"{symbol:.{_LONG_DIGITS}g}")


def _round_number(number: float, derivative: Any, residual: Any, max_loss: float) -> float:
    for digits in range(_MIN_DIGITS, 17):
        options = [float(f"{number:.{digits}g}")]
        if digits >= _LONG_DIGITS:  # A much shorter reciprocal shows that the law divides by it.
            options.append(1 / float(f"{1 / number:.{digits - _LONG_DIGITS + _MIN_DIGITS}g}"))
        for rounded in options:
            if sum_squares(residual - derivative * (rounded - number)) <= max_loss:
                return rounded
    return number
