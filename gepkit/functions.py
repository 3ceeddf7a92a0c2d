"""The built-in functions: one row of one table each.

The compiled evaluator, the printer, the parser and the exporters are all driven from `BUILTINS`,
so a new function is a new row here and nothing else.
"""

import builtins
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gepkit.utils import spellings
from gepkit.utils.spellings import (
    make_guarded_helper,
    make_min_max_spellings,
    make_real_valued_helper,
)

# Single precision, so that they never widen a float32 computation.
_ZERO, _ONE = np.float32(0), np.float32(1)


def protected_div(dividend: Any, divisor: Any) -> Any:
    """Divide numbers or arrays, returning 1 where the divisor is zero."""
    if isinstance(divisor, float | int):
        if divisor != 0:
            return dividend / divisor
        if isinstance(dividend, float | int):
            return 1.0
    elif np.count_nonzero(divisor) == np.size(divisor):
        return dividend / divisor
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(divisor == 0, 1, np.divide(dividend, divisor))[()]


def protected_sqrt(value: Any) -> Any:
    """Take the square root of the absolute value of a number or an array."""
    return math.sqrt(abs(value)) if isinstance(value, float | int) else np.sqrt(np.abs(value))


def protected_log(value: Any) -> Any:
    """Take the logarithm of the absolute value of a number or an array, returning 0 at zero."""
    if isinstance(value, float | int):
        return math.log(abs(value)) if value != 0 else 0.0
    return np.log(np.abs(value) + (value == 0))


def real_pow(base: Any, exponent: Any) -> Any:
    """Raise to a power, returning NaN, like NumPy, where Python returns a complex number."""
    power = base**exponent
    has_real_operands = not isinstance(base, complex) and not isinstance(exponent, complex)
    return math.nan if isinstance(power, complex) and has_real_operands else power


class Precedence(IntEnum):
    """Operator precedence, in Python's order."""

    SUM = 1
    PRODUCT = 2
    SIGN = 3
    POWER = 4
    ATOM = 5


class UnitRule(Enum):
    """The dimensional rule of a function whose unit is not a product of its arguments' units."""

    NONE = "The arguments and the result are dimensionless."
    ALIKE = "The arguments and the result have the same unit."
    RAISED = "A constant exponent applies to the base's unit. Otherwise both are dimensionless."


class Turns(NamedTuple):
    """The extrema or discontinuities of a function in one argument. Elsewhere it is monotonic."""

    argument: int | None = None
    at: float = 0.0
    period: float = 0.0


@dataclass(frozen=True, eq=False)
class Builtin:
    """One function's definition, for evaluation, differentiation, printing and export."""

    name: str
    arity: int
    apply: Callable[..., Any]
    """The function on NumPy arrays. This is the definition that the other forms must match."""
    scalar: Callable[..., Any] | None = None
    """The form that Numba compiles. Its first parameter, `m`, has fast versions of the common
    functions of `math`. For any other, call `math` directly."""
    sympy: Callable[..., Any] | None = None
    """The symbolic form. It takes the `sympy` module first."""
    slopes: tuple[str, ...] = ()
    """For each argument, `d` times the derivative, given arguments `a` and `b` and result `r`."""
    text: str | None = None
    """The template of an operator. Without one, the function is written as a call."""
    precedence: Precedence = Precedence.ATOM
    aliases: tuple[str, ...] = ()
    twins: tuple[Callable[..., Any], ...] = ()
    """Equivalent callables of the standard library or NumPy."""
    parity: int = 0
    """1 if the function is even, and -1 if it is odd."""
    periodic: bool = False
    """Whether large arguments need the system's exact range reduction."""
    units: UnitRule | tuple[float, ...] = UnitRule.NONE
    """A rule, or the power of each argument's unit in the result's."""
    turns: Turns | None = None
    """The interval rule. Without one, the function's range is unbounded."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Templates for export, such as `{"default": "erf({0})", "numpy": "special.erf({0})"}`.

    A row of the table needs one only where `text`, or a call by its name, would be wrong. A key may
    list several languages. Text without `{0}` is the body of a helper function, whose arguments are
    `a` and `b`. docs/export.md has the details.
    """

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        if self in BUILTINS:
            return builtin_named, (self.name,)
        return partial(Builtin, spellings=self.spellings), (self.name, self.arity, self.apply)


_MONOTONIC, _ALIKE = Turns(), UnitRule.ALIKE
_MIN_MAX_DERIVATIVES = ("d*((r - b)/(a - b))", "d*((r - a)/(b - a))")

# fmt: off
BUILTINS = (
    Builtin("add", 2, np.add, lambda m, a, b: a + b, lambda s, a, b: a + b, ("d", "d"),
            text="{} + {}", precedence=Precedence.SUM, aliases=("+",), twins=(operator.add,),
            units=_ALIKE, turns=_MONOTONIC),
    Builtin("sub", 2, np.subtract, lambda m, a, b: a - b, lambda s, a, b: a - b, ("d", "-d"),
            text="{} - {}", precedence=Precedence.SUM, aliases=("-",), twins=(operator.sub,),
            units=_ALIKE, turns=_MONOTONIC),
    Builtin("mul", 2, np.multiply, lambda m, a, b: a * b, lambda s, a, b: a * b, ("d*b", "d*a"),
            text="{}*{}", precedence=Precedence.PRODUCT, aliases=("*",), twins=(operator.mul,),
            units=(1, 1), turns=_MONOTONIC, spellings={"matlab": "{0} .* {1}"}),
    Builtin("div", 2, np.divide, lambda m, a, b: a / b, lambda s, a, b: a / b, ("d/b", "-d*(r/b)"),
            text="{}/{}", precedence=Precedence.PRODUCT, aliases=("/",), twins=(operator.truediv,),
            units=(1, -1), turns=Turns(1),
            spellings={"python": make_guarded_helper("a / b", "a * math.copysign(math.inf, b)"),
                       "python:nonzero": "{0} / {1}", "matlab": "{0} ./ {1}",
                       "latex": r"\frac{{0}}{{1}}"}),
    Builtin("pow", 2, np.power, lambda m, a, b: m.pow(a, b), lambda s, a, b: a**b,
            ("d*b*a**(b - 1)", "d*r*log(a)"),
            text="{}**{}", precedence=Precedence.POWER, aliases=("**", "^"),
            twins=(operator.pow, math.pow, builtins.pow, real_pow), spellings=spellings.POW,
            units=UnitRule.RAISED, turns=Turns(0)),
    Builtin("neg", 1, np.negative, lambda m, a: -a, lambda s, a: -a, ("-d",),
            text="-{}", precedence=Precedence.SIGN, twins=(operator.neg,),
            units=_ALIKE, turns=_MONOTONIC),
    Builtin("square", 1, np.square, lambda m, a: a * a, lambda s, a: a**2, ("d*(a + a)",),
            text="{}**2", precedence=Precedence.POWER, units=(2,), turns=Turns(0),
            spellings={"python c javascript st": "{0} * {0}", "matlab": "{0} .^ 2",
                       "r excel": "{0}^2", "latex": "{0}^{2}"}),
    Builtin("sqrt", 1, np.sqrt, lambda m, a: math.sqrt(a), lambda s, a: s.sqrt(a), ("d/(r + r)",),
            twins=(math.sqrt,), units=(0.5,), turns=_MONOTONIC,
            spellings={"matlab": make_real_valued_helper("a < 0", "sqrt"), "latex": r"\sqrt{{0}}"}),
    Builtin("abs", 1, np.abs, lambda m, a: abs(a), lambda s, a: s.Abs(a, evaluate=False),
            ("d*(a/r)",), twins=(builtins.abs, operator.abs, math.fabs, np.fabs), parity=1,
            units=_ALIKE, turns=Turns(0),
            spellings={"python": "abs({0})", "c": "fabs({0})", "latex": r"\left|{0}\right|",
                       "sympy": "sympy.Abs({0}, evaluate=False)"}),
    Builtin("exp", 1, np.exp, lambda m, a: m.exp(a), lambda s, a: s.exp(a), ("d*r",),
            twins=(math.exp,), spellings={"python": make_guarded_helper("math.exp(a)", "math.inf")},
            turns=_MONOTONIC),
    Builtin("log", 1, np.log, lambda m, a: m.log(a), lambda s, a: s.log(a), ("d/a",),
            aliases=("ln",), twins=(math.log,), turns=_MONOTONIC,
            spellings={"python": make_guarded_helper("math.log(a)",
                                                     "-math.inf if a == 0 else math.nan"),
                       "matlab": make_real_valued_helper("a < 0", "log"), "excel st": "LN({0})",
                       "latex": r"\ln({0})"}),
    Builtin("sin", 1, np.sin, lambda m, a: m.sin(a), lambda s, a: s.sin(a), ("d*cos(a)",),
            twins=(math.sin,), parity=-1, periodic=True, turns=Turns(0, math.pi / 2, math.pi)),
    Builtin("cos", 1, np.cos, lambda m, a: m.cos(a), lambda s, a: s.cos(a), ("-d*sin(a)",),
            twins=(math.cos,), parity=1, periodic=True, turns=Turns(0, 0, math.pi)),
    Builtin("tan", 1, np.tan, lambda m, a: m.tan(a), lambda s, a: s.tan(a), ("d + d*r*r",),
            twins=(math.tan,), parity=-1, periodic=True, turns=Turns(0, math.pi / 2, math.pi)),
    Builtin("tanh", 1, np.tanh, lambda m, a: m.tanh(a), lambda s, a: s.tanh(a), ("d - d*r*r",),
            twins=(math.tanh,), parity=-1, turns=_MONOTONIC, spellings=spellings.TANH),
    Builtin("asin", 1, np.arcsin, lambda m, a: m.asin(a), lambda s, a: s.asin(a),
            ("d/sqrt(1 - a*a)",), aliases=("arcsin",), twins=(math.asin,), parity=-1,
            turns=_MONOTONIC,
            spellings={"numpy": "np.arcsin({0})", "latex": r"\arcsin({0})",
                       "matlab": make_real_valued_helper("abs(a) > 1", "asin")}),
    Builtin("acos", 1, np.arccos, lambda m, a: m.acos(a), lambda s, a: s.acos(a),
            ("-d/sqrt(1 - a*a)",), aliases=("arccos",), twins=(math.acos,), turns=_MONOTONIC,
            spellings={"numpy": "np.arccos({0})", "latex": r"\arccos({0})",
                       "matlab": make_real_valued_helper("abs(a) > 1", "acos")}),
    Builtin("atan", 1, np.arctan, lambda m, a: m.atan(a), lambda s, a: s.atan(a),
            ("d/(1 + a*a)",), aliases=("arctan",), twins=(math.atan,), parity=-1, turns=_MONOTONIC,
            spellings={"python": "math.atan({0})", "numpy": "np.arctan({0})",
                       "latex": r"\arctan({0})"}),
    # Unevaluated, like Abs, as SymPy's attempts to compare nested arguments take exponential time.
    Builtin("min", 2, np.minimum, lambda m, a, b: np.minimum(a, b),
            lambda s, a, b: s.Min(a, b, evaluate=False), _MIN_MAX_DERIVATIVES,
            twins=(builtins.min,), units=_ALIKE, turns=_MONOTONIC,
            spellings=make_min_max_spellings("min", "<")),
    Builtin("max", 2, np.maximum, lambda m, a, b: np.maximum(a, b),
            lambda s, a, b: s.Max(a, b, evaluate=False), _MIN_MAX_DERIVATIVES,
            twins=(builtins.max,), units=_ALIKE, turns=_MONOTONIC,
            spellings=make_min_max_spellings("max", ">")),
    Builtin("protected_div", 2, protected_div, lambda m, a, b: a / b if b != 0 else _ONE,
            lambda s, a, b: _make_piecewise(s, b, a / b, 1), ("d/b", "-d*(r/b)"),
            units=(1, -1), turns=Turns(1), spellings=spellings.PROTECTED_DIV),
    Builtin("protected_sqrt", 1, protected_sqrt, lambda m, a: math.sqrt(abs(a)),
            lambda s, a: s.sqrt(s.Abs(a, evaluate=False)), ("d*(r/(a + a))",),
            units=(0.5,), turns=Turns(0),
            spellings={"default": "sqrt(abs({0}))", "latex": r"\sqrt{\left|{0}\right|}"}),
    Builtin("protected_log", 1, protected_log, lambda m, a: m.log(abs(a)) if a != 0 else _ZERO,
            lambda s, a: _make_piecewise(s, a, s.log(s.Abs(a, evaluate=False)), 0), ("d/a",),
            spellings=spellings.PROTECTED_LOG),
)
# fmt: on

BY_NAME = {name: row for row in BUILTINS for name in (row.name, *row.aliases)}
_BY_CALLABLE = {id(function): row for row in BUILTINS for function in (row.apply, *row.twins)}


def _make_piecewise(sympy: Any, operand: Any, default: Any, at_zero: int) -> Any:
    """Build the SymPy form of `at_zero if operand == 0 else default`."""
    if operand.is_zero is not None:
        return sympy.Integer(at_zero) if operand.is_zero else default
    is_zero = sympy.Eq(operand, 0, evaluate=False)
    return sympy.Piecewise((at_zero, is_zero), (default, True), evaluate=False)


def builtin_named(name: str) -> Builtin:
    """Look up a built-in by its name or an alias, such as `"mul"` or `"*"`."""
    if name not in BY_NAME:
        names = ", ".join(row.name for row in BUILTINS)
        raise ValueError(f"There is no built-in function {name!r}. The built-ins are: {names}.")
    return BY_NAME[name]


def find_builtin(function: Callable[..., Any], arity: int | None = None) -> Builtin | None:
    """Find the built-in that is equivalent to `function` with `arity` arguments."""
    row = _BY_CALLABLE.get(id(function))
    return row if row is not None and arity in (None, row.arity) else None
