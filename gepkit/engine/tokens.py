"""Symbols packed into one 64-bit integer each, so that a gene is an array of integers.

A constant's token is the bit pattern of its float64 value. Every other token is a NaN pattern,
greater as an integer than any constant, whose payload holds a kind, an arity and an index.
"""

from collections.abc import Sequence

import numpy as np

from gepkit.core import karva
from gepkit.engine.intrinsics import cast_from_bits, cast_to_bits
from gepkit.engine.jit import compile_inline, substitute_function
from gepkit.functions import BUILTINS, Builtin

_ARITY_SHIFT = 32
_INDEX_MASK = (1 << _ARITY_SHIFT) - 1
_FIRST_TAG = 0x7FFC << 48

INPUT, GENE_OUTPUT, FUNCTION, RANDOM_CONSTANT, UNSUPPORTED = (
    _FIRST_TAG | kind << 40 for kind in range(5)
)
"""The kinds of token. Add an index to one of the first two to get a token."""
_KIND_MASK = -1 << 40


def pack_function(function: Builtin, table: Sequence[Builtin] = BUILTINS) -> int:
    """Pack a function by its index in `table`, which lists the built-ins and any custom ones."""
    return FUNCTION | function.arity << _ARITY_SHIFT | table.index(function)


def pack_symbol(
    symbol: Builtin | str | float,
    names: Sequence[str],
    table: Sequence[Builtin] = BUILTINS,
    kind: int = INPUT,
) -> int:
    """Pack a symbol of a formula. A variable becomes the `kind` at its index among `names`."""
    if isinstance(symbol, Builtin):
        return pack_function(symbol, table)
    if isinstance(symbol, str):
        return kind + names.index(symbol)
    return int(np.float64(symbol).view(np.int64))


def view_as_float(token: int) -> float:
    """Reinterpret a token as a float, which for a constant is its value."""
    return float(np.int64(token).view(np.float64))


def unpack_symbol(token: int, table: Sequence[Builtin] = BUILTINS) -> Builtin | int | float:
    """Return the built-in, the input's index or the constant that `token` encodes."""
    if is_constant(token):
        return view_as_float(token)
    return table[get_index(token)] if get_kind(token) == FUNCTION else get_index(token)


@compile_inline
def pack_constant(value: float) -> int:
    token: int = cast_to_bits(np.float64(value))
    return token


@compile_inline
def is_constant(token: int) -> bool:
    return token < _FIRST_TAG


@compile_inline
def get_value(token: int) -> float:
    value: float = cast_from_bits(token, 0.0)
    return value


@compile_inline
def get_kind(token: int) -> int:
    return token & _KIND_MASK


@compile_inline
def get_index(token: int) -> int:
    return token & _INDEX_MASK


@substitute_function(karva.get_arity)
def _get_token_arity(token: int) -> int:
    return (token >> _ARITY_SHIFT) & 0xFF if get_kind(token) == FUNCTION else 0
