"""Conversion of formulas to SymPy expressions."""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import sympy
from sympy.core.function import Application
from sympy.functions.elementary.piecewise import ExprCondPair

from gepkit.core.karva import fold_tree
from gepkit.formula.expression import Formula, Symbol, evaluate_formula
from gepkit.formula.text import check_depth
from gepkit.functions import BY_NAME, Builtin

_MAX_EXACT = 1000  # SymPy expands exact powers, which for larger numbers takes unbounded time.
# SymPy's assumption queries take exponential time on nested calls, so it sees only a few levels.
_CALL_DEPTH, _MAX_VISIBLE_DEPTH = 3, 6
_BASE_NODE_LIMIT, _NODES_PER_ARGUMENT = 20_000, 20
_ACCEPTS_EVALUATE = (sympy.Add, sympy.Mul, sympy.Pow, sympy.Rel, Application)


def convert_formula(formula: Formula) -> Any:
    """Convert a formula, keeping every digit and all protection. Custom functions stay opaque."""
    check_depth(formula)
    builder = SympyBuilder()
    return builder.expand_placeholders(convert_float(fold_tree(formula, builder.add_node).value))


class SympyOperand(NamedTuple):
    value: Any  # An expression, or a Python float if it is constant.
    depth: float = 0  # The depth that SymPy can see. Calls and high powers count for more than 1.


class SympyBuilder:
    """Builds an expression from the leaves up, with placeholders for deep arguments of calls."""

    def __init__(self) -> None:
        self._max_nodes = _BASE_NODE_LIMIT
        self._placeholders: dict[Any, Any] = {}
        self._sizes: dict[Any, int] = {}
        # SymPy's 1/0 is an unsigned infinity, for which it cannot generate code.
        self._replacements: dict[Any, Any] = {sympy.zoo: sympy.oo}

    def add_node(self, symbol: Symbol, operands: list[SympyOperand]) -> SympyOperand:
        if not isinstance(symbol, Builtin):
            return SympyOperand(sympy.Symbol(symbol) if isinstance(symbol, str) else symbol)
        function, is_power = partial(call_builtin, symbol), symbol is BY_NAME["pow"]
        if is_power and isinstance(exponent := operands[1].value, float):
            return self.apply_function(function, operands, False, max(1, abs(exponent)))
        return self.apply_function(function, operands, is_power or not symbol.text)

    def apply_function(
        self, function: Any, operands: list[SympyOperand], is_call: bool, depth: float = 1
    ) -> SympyOperand:
        """Apply `function`. `is_call` means that SymPy may expand its arguments to query them."""
        self._max_nodes += _NODES_PER_ARGUMENT * len(operands)
        if is_call:
            operands, depth = [*map(self._hide_deep_operand, operands)], _CALL_DEPTH
        value = function(*(operand.value for operand in operands))
        return SympyOperand(value, depth + max(operand.depth for operand in operands))

    def expand_placeholders(self, expression: Any) -> Any:
        self._check_size(expression)
        return self._replace_placeholders(expression)

    def _hide_deep_operand(self, operand: SympyOperand) -> SympyOperand:
        value = operand.value
        # SymPy expands a Piecewise inside a condition into logic that no printer supports.
        if operand.depth < _MAX_VISIBLE_DEPTH and not _has_piecewise(value):
            return operand
        if not isinstance(value, sympy.Expr) or value.is_Atom:
            return SympyOperand(value)
        if value not in self._placeholders:
            self._placeholders[value] = placeholder = sympy.Dummy()
            self._sizes[placeholder] = self._check_size(value)
            self._replacements[placeholder] = self._replace_placeholders(value)
        return SympyOperand(self._placeholders[value])

    def _check_size(self, expression: Any) -> int:
        """Return the number of nodes after expansion, or raise if it exceeds the limit."""
        size = sum(self._sizes.get(node, 1) for node in sympy.preorder_traversal(expression))
        if size > self._max_nodes:
            raise ValueError(
                "The protected functions are nested too deeply for SymPy, which duplicates each "
                f"tested value: the expression would exceed {self._max_nodes:,} nodes."
            )
        return size

    def _replace_placeholders(self, expression: Any) -> Any:
        """Substitute the hidden operands, without letting SymPy evaluate their parents."""
        arguments = [*map(self._replace_placeholders, expression.args)]
        if all(map(operator.is_, arguments, expression.args, strict=True)):
            return self._replacements.get(expression, expression)
        if expression.func in (sympy.Piecewise, ExprCondPair):  # Their constructors expand cases.
            return sympy.Basic.__new__(expression.func, *arguments)
        if expression.is_Pow and expression.exp.is_Number and expression.exp.is_negative:
            return _make_negative_power(*arguments)
        if isinstance(expression, _ACCEPTS_EVALUATE):
            return expression.func(*arguments, evaluate=False)
        return expression.func(*arguments)


def _has_piecewise(value: Any) -> bool:
    return isinstance(value, sympy.Expr) and value.has(sympy.Piecewise)


def _make_negative_power(base: Any, exponent: Any) -> Any:
    """Distribute the power over the cases. If SymPy's printers did it, 1/0 would be unsigned."""
    if base.is_Mul and exponent.is_Integer and _has_piecewise(base):
        factors = (_make_negative_power(factor, exponent) for factor in base.args)
        return sympy.Mul(*factors, evaluate=False)
    if base.is_Pow and exponent.is_Integer and base.exp.is_Number:
        if (merged := base.exp * exponent).is_negative:
            return _make_negative_power(base.base, merged)
        # Generated code would lose the brackets of a/(1/sqrt(b)).
        return base.base if merged == 1 else sympy.Pow(base.base, merged, evaluate=False)
    if not base.is_Piecewise:
        return sympy.oo if base == 0 else sympy.Pow(base, exponent, evaluate=base.is_Number)
    pairs = ((_make_negative_power(value, exponent), condition) for value, condition in base.args)
    cases = (sympy.Basic.__new__(ExprCondPair, *pair) for pair in pairs)
    return sympy.Basic.__new__(sympy.Piecewise, *cases)


def call_builtin(symbol: Builtin, *arguments: Any) -> Any:
    """Apply a function symbolically. A constant result is a Python float."""
    if symbol.sympy is None:
        return sympy.Function(symbol.name)(*map(convert_float, arguments))
    if all(isinstance(argument, float) for argument in arguments):
        # As `predict` computes it: SymPy would make log(-1) complex, and 1/0 unsigned.
        return float(evaluate_formula((symbol, *arguments), {}))
    if any(isinstance(argument, float) and math.isnan(argument) for argument in arguments):
        return math.nan
    expression = symbol.sympy(sympy, *map(convert_float, arguments))
    if expression.is_number:
        return float(expression) if expression.is_extended_real else math.nan
    if sympy.zoo in expression.args:
        return math.nan
    coefficient, rest = expression.as_coeff_Mul()
    if coefficient.is_Rational and max(abs(coefficient.p), coefficient.q) > 2**53:
        return sympy.Float(coefficient, 17) * rest  # Repeated squaring would not terminate.
    return expression


def convert_float(value: Any) -> Any:
    """Convert a float to SymPy, exactly if it is a small multiple of 1/2. Keep any other value."""
    if not isinstance(value, float):
        return value
    if value == math.pi:
        return sympy.pi
    if (2 * value).is_integer() and abs(value) <= _MAX_EXACT:
        return sympy.Rational(value)
    # From the shortest text, 0.1 prints as 0.1. With 17 digits, no precision is lost.
    return sympy.Float(repr(value), 17) if math.isfinite(value) else sympy.Float(value)
