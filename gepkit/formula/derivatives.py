"""Reverse-mode differentiation of a formula, with the derivative rules of the function table."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gepkit.core.karva import get_argument_starts
from gepkit.formula.expression import Formula, evaluate_formula, evaluate_node
from gepkit.formula.text import parse_formula
from gepkit.functions import Builtin

RULE_NAMES = ("a", "b", "r", "d")
"""A rule's variables: the first argument, the last argument, the result, and the adjoint."""

# By arity, for a function without derivative rules. The step size suits single precision.
_CENTRAL_DIFFERENCES = {
    1: ["d*(f(1.001*a) - f(0.999*a))/(0.002*a)"],
    2: [
        "d*(f(1.001*a, b) - f(0.999*a, b))/(0.002*a)",
        "d*(f(a, 1.001*b) - f(a, 0.999*b))/(0.002*b)",
    ],
}


@lru_cache(maxsize=256)
def get_derivative_rules(function: Builtin) -> tuple[Formula, ...]:
    """Return the chain rule for each of a function's arguments."""
    rules = function.slopes or _CENTRAL_DIFFERENCES[function.arity]
    return tuple(parse_formula(rule, {"f": function})[0] for rule in rules)


@np.errstate(all="ignore")
def compute_node_values(formula: Formula, columns: Mapping[str, Any]) -> list[Any]:
    """Compute the value of every node, in level order."""
    starts = get_argument_starts(formula)
    values: list[Any] = [None] * len(formula)
    for node in reversed(range(len(formula))):
        arguments = values[starts[node] : starts[node + 1]]
        values[node] = evaluate_node(formula[node], arguments, columns)
    return values


def compute_derivatives(formula: Formula, values: list[Any], leaves: Sequence[int]) -> list[Any]:
    """Differentiate by the nodes at the indexes `leaves`, given all the nodes' `values`."""
    starts = get_argument_starts(formula)
    is_needed = [False] * len(formula)
    for node in reversed(range(len(formula))):
        is_needed[node] = node in leaves or any(is_needed[starts[node] : starts[node + 1]])
    adjoints: list[Any] = [np.float64(1)] * len(formula)
    for node, function in enumerate(formula):
        if is_needed[node] and isinstance(function, Builtin):
            first, last = starts[node], starts[node + 1] - 1
            operands = values[first], values[last], values[node], adjoints[node]
            variables = dict(zip(RULE_NAMES, operands, strict=True))
            for argument, rule in enumerate(get_derivative_rules(function), first):
                if is_needed[argument]:
                    adjoints[argument] = evaluate_formula(rule, variables)
    return [adjoints[leaf] for leaf in leaves]
