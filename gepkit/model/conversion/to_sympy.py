"""`simplify`: conversion of a genotype to a short, equivalent SymPy expression."""

import math
import operator
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Real
from typing import Any

import numpy as np
import sympy

from gepkit.core.genotype import Genotype, LinkerSymbol, fold_outputs
from gepkit.core.portable import pickle_value
from gepkit.formula.sympy_conversion import SympyBuilder, SympyOperand, call_builtin, convert_float
from gepkit.functions import BY_NAME, find_builtin
from gepkit.model.conversion.opaque_functions import call_opaque, trace_function

SymbolicMap = Mapping[str, Callable[..., Any]]

_EXTRA_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([operator.and_, np.logical_and], sympy.And),
    **dict.fromkeys([operator.or_, np.logical_or], sympy.Or),
    **dict.fromkeys([operator.xor, np.logical_xor], sympy.Xor),
    **dict.fromkeys([operator.not_, np.logical_not], sympy.Not),
    **dict.fromkeys([math.floor, np.floor], partial(sympy.floor, evaluate=False)),
    **dict.fromkeys([math.ceil, np.ceil], partial(sympy.ceiling, evaluate=False)),
    operator.floordiv: lambda a, b: sympy.floor(a / b, evaluate=False),
}
_MAX_EXPANDED_TERMS = 200
_MAX_LOGIC_VARIABLES = 6
_SIMPLIFY_SCRIPT = (
    "import pickle, sys, sympy;"
    "sys.stdout.buffer.write(pickle.dumps(sympy.simplify(pickle.load(sys.stdin.buffer))))"
)


def _wrap_builtin(name: str) -> Callable[..., Any]:
    return lambda *arguments: convert_float(call_builtin(BY_NAME[name], *arguments))


DEFAULT_SYMBOLIC_FUNCTION_MAP: dict[str, Callable[..., Any]] = {
    **{function.__name__: form for function, form in _EXTRA_FUNCTIONS.items()},
    **{name: _wrap_builtin(name) for name in BY_NAME},
    "truediv": _wrap_builtin("div"),
}
"""The SymPy form of each well-known function, by name, as a base for a custom map."""


def simplify(
    genome: Genotype, symbolic_function_map: SymbolicMap | None = None, time_limit: float = 0
) -> Any:
    """Return a genotype as a SymPy expression, or a tuple of them if it has several outputs.

    Known functions keep their protection. Any other stays an opaque function, which is called
    when numbers are substituted, unless `symbolic_function_map` has a SymPy form for its name.

    Only fast rewrites are applied. With a `time_limit` in seconds, `sympy.simplify` is tried too.
    """
    builder = SympyBuilder()
    try:
        roots = fold_outputs(genome, partial(_convert_node, builder, symbolic_function_map or {}))
        outputs = [sympy.sympify(convert_float(root.value), strict=True) for root in roots]
        outputs = [builder.expand_placeholders(_shorten_expression(output)) for output in outputs]
    except RecursionError:
        raise ValueError("The expression is nested too deeply for SymPy.") from None
    if time_limit > 0:
        outputs = [_simplify_in_subprocess(output, time_limit / len(outputs)) for output in outputs]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _convert_node(
    builder: SympyBuilder, function_map: SymbolicMap, symbol: Any, operands: list[SympyOperand]
) -> SympyOperand:
    if not operands:
        return SympyOperand(_convert_terminal(symbol))
    converted = [SympyOperand(convert_float(value), depth) for value, depth in operands]
    if function := function_map.get(symbol.name):
        return builder.apply_function(function, converted, _is_call(function, len(operands)))
    # Unlike Python, SymPy rejects a mix of Booleans and numbers. Such a call stays opaque.
    with suppress(TypeError, AttributeError):
        if builtin := find_builtin(symbol.function, symbol.arity):
            return builder.add_node(builtin, operands)
        if function := _find_symbolic_function(symbol):
            return builder.apply_function(function, converted, _is_call(function, len(operands)))
    function = partial(call_opaque, symbol.name, symbol.function)
    return builder.apply_function(function, converted, is_call=False)


@lru_cache(maxsize=256)
def _is_call(function: Callable[..., Any], arity: int) -> bool:
    """Distinguish a function such as the sine from arithmetic and logical operators."""
    result = function(*sympy.symbols(f":{arity}", cls=sympy.Dummy))
    return isinstance(result, sympy.Expr) and not result.is_rational_function()


def _find_symbolic_function(symbol: Any) -> Any:
    if symbol.function is None:  # A symbol that was created without a primitive set.
        return DEFAULT_SYMBOLIC_FUNCTION_MAP.get(symbol.name)
    for function, symbolic_function in _EXTRA_FUNCTIONS.items():
        if function is symbol.function:  # Not a dictionary lookup: it may be unhashable.
            return symbolic_function
    is_linker = isinstance(symbol, LinkerSymbol)
    return trace_function(symbol.function, symbol.arity) if is_linker else None


def _convert_terminal(symbol: Any) -> Any:
    if isinstance(symbol.value, bool | np.bool_):
        return sympy.true if symbol.value else sympy.false
    return float(symbol.value) if isinstance(symbol.value, Real) else sympy.Symbol(str(symbol))


def _shorten_expression(expression: Any) -> Any:
    """Try the rewrites whose cost can be bounded beforehand, and keep the shortest."""
    if not isinstance(expression, sympy.Expr):
        is_small = len(expression.free_symbols) <= _MAX_LOGIC_VARIABLES
        is_pure = not expression.atoms(sympy.Expr) - expression.free_symbols
        forms = [sympy.simplify_logic(expression, deep=False)] if is_small and is_pure else []
        return min([*forms, expression], key=sympy.count_ops)
    # Whatever is not a polynomial is replaced, so that SymPy does not expand inside it.
    placeholders: dict[Any, Any] = {}
    polynomial, term_count = _hide_functions(expression, placeholders)
    if term_count > _MAX_EXPANDED_TERMS:
        return expression
    expanded = sympy.expand(polynomial)
    if sympy.count_ops(expanded) > sympy.count_ops(polynomial):
        return expression
    return expanded.xreplace({dummy: part for part, dummy in placeholders.items()})


def _hide_functions(expression: Any, placeholders: dict[Any, Any]) -> tuple[Any, float]:
    """Return a polynomial in symbols and placeholders, and a bound on its expanded term count."""
    if expression.is_Atom:
        return expression, 1
    if expression.is_Add or expression.is_Mul:
        pairs = [_hide_functions(part, placeholders) for part in expression.args]
        parts, counts = zip(*pairs, strict=True)
        return expression.func(*parts), sum(counts) if expression.is_Add else math.prod(counts)
    if expression.is_Pow and expression.exp.is_Integer and 0 < expression.exp <= 8:
        base, count = _hide_functions(expression.base, placeholders)
        return base**expression.exp, min(count, _MAX_EXPANDED_TERMS) ** int(expression.exp)
    return placeholders.setdefault(expression, sympy.Dummy()), 1


def _simplify_in_subprocess(expression: Any, timeout: float) -> Any:
    """Run `sympy.simplify` in a subprocess, which is the only way to enforce `timeout`."""
    command = [sys.executable, "-P", "-c", _SIMPLIFY_SCRIPT]
    calls = {call: sympy.Dummy() for call in expression.atoms(sympy.core.function.AppliedUndef)}
    try:
        payload = pickle_value(expression.xreplace(calls))
        process = subprocess.run(
            command, input=payload, capture_output=True, timeout=timeout, check=True
        )
    except subprocess.TimeoutExpired, subprocess.CalledProcessError:
        return expression
    return pickle.loads(process.stdout).xreplace({dummy: call for call, dummy in calls.items()})
