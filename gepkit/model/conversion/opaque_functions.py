"""Custom functions inside SymPy expressions."""

import math
from collections.abc import Callable
from functools import lru_cache
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import sympy

from gepkit.formula.sympy_conversion import convert_float
from gepkit.model.foreign import make_trial_columns

_TRIAL_COUNT = 40


def call_opaque(name: str, function: Callable[..., Any] | None, *arguments: Any) -> Any:
    """Apply an undefined SymPy function, which calls `function` once its arguments are numbers."""
    return (_make_opaque_function(name, function) if function else sympy.Function(name))(*arguments)


@lru_cache(maxsize=256)
def trace_function(function: Callable[..., Any], arity: int) -> Any:
    """Call `function` on symbols. Return the result as a `sympy.Lambda`, or None if it is wrong.

    It is checked on numbers, because `a or b` and `b == 0` give wrong results for symbols.
    """
    variables = tuple(sympy.Dummy() for _ in range(arity))
    expression = _try_call(function, variables)
    if not isinstance(expression, sympy.Expr):
        return None
    numeric = sympy.lambdify(variables, expression, "math")
    for row in make_trial_columns(arity, _TRIAL_COUNT).T.tolist():
        expected, actual = _try_call(function, row), _try_call(numeric, row)
        actual = actual if isinstance(actual, Real) else math.nan
        if isinstance(expected, Real) and not math.isclose(actual, expected):
            return None
    return sympy.Lambda(variables, expression)


class _SymbolicArgument:
    """A placeholder for a non-numeric argument. Any operation on it raises `TypeError`."""

    def __bool__(self) -> NoReturn:
        raise TypeError

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError


@lru_cache(maxsize=256)
def _make_opaque_function(name: str, function: Callable[..., Any]) -> Any:
    def evaluate_call(_: Any, *arguments: Any) -> Any:
        result = _find_determined_value(function, [*map(_convert_to_python, arguments)])
        if isinstance(result, bool | np.bool_):
            return sympy.true if result else sympy.false
        number = _try_call(float, [result]) if isinstance(result, Real) else None
        return None if number is None else convert_float(number)

    methods = {"eval": classmethod(evaluate_call), "_imp_": staticmethod(function)}
    return sympy.Function(name, __dict__=methods, identity=id(function))


def _find_determined_value(function: Callable[..., Any], values: list[Any]) -> Any:
    """Return the result if the numeric arguments determine it, as a divisor of 0 can."""
    is_symbolic = [isinstance(value, _SymbolicArgument) for value in values]
    result = None if all(is_symbolic) else _try_call(function, values)
    if any(is_symbolic) and isinstance(result, Real):
        # The function may have caught the error, or tested the type, and returned a fallback.
        for row in make_trial_columns(len(values), _TRIAL_COUNT).T.tolist():
            trial = [row[i] if is_symbolic[i] else value for i, value in enumerate(values)]
            if _try_call(function, trial) != result:
                return None
    return result


def _try_call(function: Callable[..., Any], arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except Exception:  # If a custom function raises, the call stays unevaluated.
        return None


def _convert_to_python(argument: Any) -> Any:
    if argument in (sympy.true, sympy.false):
        return bool(argument)
    if getattr(argument, "is_number", False) and argument.is_extended_real:
        return int(argument) if argument.is_Integer else float(argument)
    return _SymbolicArgument()
