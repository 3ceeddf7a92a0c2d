"""Constraints that are checked before a gene is evaluated: units and forbidden nestings.

The same functions check whole formulas, packed into tokens.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.karva import decode_tree
from gepkit.engine import tokens
from gepkit.engine.jit import compile_callee, compile_entry_point, compile_inline

WILDCARD, INCONSISTENT = math.nan, math.inf
"""Special exponents of a base dimension: a wildcard, and the result of inconsistent units."""
_EXPONENT_TOLERANCE = 1e-9

RULE_UNITLESS, RULE_SAME_UNIT, RULE_PRODUCT, RULE_POWER = range(4)
FUNCTION_RULE = np.dtype(
    [
        ("extra_cost", np.intp),
        ("forbidden", np.int64),  # A bit mask of the functions that must not occur below this one.
        ("unit_rule", np.intp),  # One of the four rules above.
        ("powers", np.float64, 2),  # Of each argument's unit in the result's.
    ]
)
MAX_FUNCTIONS = 63  # The bits of a non-negative mask.
_ADDED_CONSTANT_ROW, _CONSTANT_ROW = -2, -1


class GeneConstraints(NamedTuple):
    """The rule of each function, and a row for each input, for added constants and for others."""

    functions: Any
    dimensions: NDArray[np.float64]
    """Each terminal's exponent of each base dimension. Without units, it has no columns."""
    contents: NDArray[np.int64]
    """The bit mask of the functions in each terminal, since an input may be a formula."""
    scratch: Any
    is_enabled: bool = True
    """False if no gene can violate the constraints."""


def make_scratch_buffer(length: int) -> Any:
    """Allocate the working memory for checking `length` symbols."""
    return np.zeros(length, [("exponent", np.float64), ("mask", np.int64)])


@compile_callee
def satisfies_constraints(constraints: GeneConstraints, symbols: Any, starts: Any) -> bool:
    """Return whether a gene has consistent units and no forbidden nesting."""
    expressed = symbols[: decode_tree(symbols, starts)]
    for dimension in range(constraints.dimensions.shape[1]):
        if _infer_exponent(constraints, expressed, starts, dimension) == INCONSISTENT:
            return False
    return _compute_function_mask(constraints, expressed, starts) >= 0


@compile_entry_point
def inspect_gene(constraints: GeneConstraints, symbols: Any, starts: Any, exponents: Any) -> int:
    """Store a formula's unit in `exponents`. Return its function mask, or -1 if it is forbidden."""
    for dimension in range(len(exponents)):
        exponents[dimension] = _infer_exponent(constraints, symbols, starts, dimension)
    return _compute_function_mask(constraints, symbols, starts)


@compile_inline
def _get_terminal_row(terminal: int) -> int:
    return _CONSTANT_ROW if tokens.is_constant(terminal) else tokens.get_index(terminal)


@compile_inline
def _compute_function_mask(constraints: GeneConstraints, symbols: Any, starts: Any) -> int:
    nodes = constraints.scratch
    for position in range(len(symbols) - 1, -1, -1):
        token, first, stop = symbols[position], starts[position], starts[position + 1]
        if first == stop:
            nodes[position].mask = constraints.contents[_get_terminal_row(token)]
            continue
        argument_mask = nodes[first].mask | nodes[stop - 1].mask
        if argument_mask & constraints.functions[tokens.get_index(token)].forbidden:
            return -1
        nodes[position].mask = argument_mask | 1 << tokens.get_index(token)
    return int(nodes[0].mask)


@compile_inline
def _infer_exponent(
    constraints: GeneConstraints, symbols: Any, starts: Any, dimension: int
) -> float:
    nodes = constraints.scratch
    for position in range(len(symbols) - 1, -1, -1):
        token, first, stop = symbols[position], starts[position], starts[position + 1]
        if first == stop:
            exponent = constraints.dimensions[_get_terminal_row(token), dimension]
        else:
            rule = constraints.functions[tokens.get_index(token)]
            left, right = nodes[first].exponent, nodes[stop - 1].exponent
            if rule.unit_rule == RULE_SAME_UNIT and stop - first == 2:
                added = constraints.dimensions[_ADDED_CONSTANT_ROW, dimension]
                left = added if tokens.is_constant(symbols[first]) else left
                right = added if tokens.is_constant(symbols[stop - 1]) else right
            exponent = _combine_exponents(rule, left, right, symbols[stop - 1])
        if exponent == INCONSISTENT:
            return INCONSISTENT
        nodes[position].exponent = exponent
    return float(nodes[0].exponent)


@compile_inline
def _combine_exponents(rule: Any, left: float, right: float, last_argument: int) -> float:
    """Apply a unit rule. The wildcard is NaN, so it propagates and exceeds no tolerance."""
    if rule.unit_rule == RULE_PRODUCT:
        return float(rule.powers[0] * left + rule.powers[1] * right)
    if rule.unit_rule == RULE_SAME_UNIT:
        return (
            INCONSISTENT
            if abs(left - right) > _EXPONENT_TOLERANCE
            else right
            if left != left
            else left
        )
    if rule.unit_rule == RULE_POWER and tokens.is_constant(last_argument):
        return left * tokens.get_value(last_argument)
    return (
        INCONSISTENT if abs(left) > _EXPONENT_TOLERANCE or abs(right) > _EXPONENT_TOLERANCE else 0.0
    )
