"""Interval arithmetic on a formula's values and derivatives, vectorised over boxes of inputs.

The bounds may be too wide but, except for rounding, are never too narrow. They are NaN where a
formula may be undefined, or calls a function that has no interval rule.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gepkit.core.karva import fold_tree
from gepkit.formula.derivatives import RULE_NAMES, get_derivative_rules
from gepkit.formula.expression import Formula, Symbol
from gepkit.functions import Builtin, Turns, UnitRule


class Interval(NamedTuple):
    """The lower and the upper bound in each box."""

    low: Any
    high: Any


@np.errstate(all="ignore")
def bound_formula(formula: Formula, box: Mapping[str, Interval]) -> Interval:
    """Bound a formula's values over `box`."""
    return fold_tree(formula, lambda symbol, arguments: _bound_node(symbol, arguments, box))


@np.errstate(all="ignore")
def bound_derivative(formula: Formula, box: Mapping[str, Interval], name: str) -> Interval:
    """Bound a formula's derivative by `name`, which it must use. At a pole, it is NaN."""

    def visit_node(symbol: Symbol, arguments: list[tuple[Interval, Any]]) -> tuple[Interval, Any]:
        values = [value for value, _ in arguments]
        value = _bound_node(symbol, values, box)
        if not isinstance(symbol, Builtin):
            return value, Interval(1.0, 1.0) if symbol == name else None
        terms = [
            bound_formula(
                rule, dict(zip(RULE_NAMES, (values[0], values[-1], value, tangent), strict=True))
            )
            for rule, (_, tangent) in zip(get_derivative_rules(symbol), arguments, strict=True)
            if tangent is not None
        ]
        if not terms:
            return value, None
        nan_at_pole = 0 * (value.high - value.low)
        return value, Interval(*(sum(ends) + nan_at_pole for ends in zip(*terms, strict=True)))

    derivative: Interval = fold_tree(formula, visit_node)[1]
    return derivative


def _bound_node(symbol: Symbol, arguments: list[Interval], box: Mapping[str, Interval]) -> Interval:
    if not isinstance(symbol, Builtin):
        return box[symbol] if isinstance(symbol, str) else Interval(*[np.float64(symbol)] * 2)
    if symbol.turns is None:
        return Interval(np.float64(np.nan), np.float64(np.nan))
    points = [[low] if low is high else [low, high] for low, high in arguments]
    if (index := symbol.turns.argument) is not None and len(points[index]) > 1:
        points[index] += _list_critical_points(symbol.turns, arguments[index])
    values = [symbol.apply(*corner) for corner in product(*points)]
    if symbol.units is UnitRule.RAISED:  # A negative base needs an integer exponent.
        base, exponent = arguments
        values[0] = np.where((base.low < 0) & (exponent.low < exponent.high), np.nan, values[0])
    return Interval(reduce(np.minimum, values), reduce(np.maximum, values))


def _list_critical_points(turns: Turns, interval: Interval) -> list[Any]:
    """List the first two critical points and their neighbours, clipped to `interval`."""
    points = [turns.at]
    if turns.period:
        first = turns.at + turns.period * np.ceil((interval.low - turns.at) / turns.period)
        points = [first, first + turns.period]
    neighbours = (p + side * (1e-15 * abs(p) + 5e-324) for p in points for side in (-1, 0, 1))
    return [np.minimum(np.maximum(point, interval.low), interval.high) for point in neighbours]
