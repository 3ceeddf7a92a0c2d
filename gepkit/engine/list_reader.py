"""Packing the toolbox's genes, which are Python lists, into tokens.

A Python loop over the symbols would cost more than evaluating a gene on a thousand rows. So
compiled code reads the lists through Python's C API, and looks up shared symbols by their `id`. It
borrows references, which is safe only under the GIL: without that, the Python loop runs instead.
"""

import math
import sysconfig
from collections.abc import Callable
from functools import partial
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gepkit.core.karva import get_arity
from gepkit.engine import tokens
from gepkit.engine.intrinsics import intrinsic
from gepkit.engine.jit import compile_gil_entry_point, compile_inline

_IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
_VALUE_ATTRIBUTE = "value"


class PackedGenes(NamedTuple):
    """The expressed symbols of many genes, concatenated."""

    tokens: NDArray[np.int64]
    starts: NDArray[np.intp]
    """Gene `i` runs from `starts[i]` up to `starts[i + 1]`."""


class _TokenCache:
    """A hash table from a symbol's `id` to its token. Constants are excluded: they may change."""

    def __init__(self, encode_symbol: Callable[[Any], float], capacity: int) -> None:
        self._encode_symbol, self._capacity = encode_symbol, capacity
        self._symbols: list[Any] = []  # An `id` is unique only while its object is alive.
        self.table = np.zeros((4 << capacity.bit_length(), 2), np.int64)

    def is_full(self) -> bool:
        return len(self._symbols) >= self._capacity

    def add_symbol(self, symbol: Any) -> float:
        """Return the result of `encode_symbol`, and cache it."""
        number = self._encode_symbol(symbol)
        if number == number or self.is_full():
            return number
        if not tokens.is_constant(token := _convert_to_token(number)):
            self._symbols.append(symbol)
            self.table[_find_row(self.table, id(symbol))] = id(symbol), token
        return number


class ListReader:
    """Packs genes, and caches the tokens of `capacity` symbols.

    `encode_symbol` returns a token reinterpreted as a float, so that a constant is its value.
    `encode_dc_constant(gene, k)` does the same for a gene's k-th `RANDOM_CONSTANT`.
    """

    def __init__(
        self,
        encode_symbol: Callable[[Any], float],
        encode_dc_constant: Callable[[Any, int], float],
        capacity: int,
    ) -> None:
        self._encode_symbol, self._encode_dc_constant = encode_symbol, encode_dc_constant
        self._create_cache = partial(_TokenCache, encode_symbol, capacity)
        self._cache, self._tokens_per_gene = self._create_cache(), 8

    def pack_programs(self, programs: list[Any], last_genes: list[Any]) -> tuple[PackedGenes, Any]:
        """Pack the expressed part of each program's genes, and then of its item in `last_genes`.

        Also return the index of each program's first gene, followed by the gene count.
        """
        offsets = np.fromiter(accumulate(map(len, programs), initial=0), np.intp)
        offsets += np.arange(len(offsets))
        if _IS_FREE_THREADED:
            pairs = zip(programs, last_genes, strict=True)
            genes = [self._encode_gene(gene) for items, last in pairs for gene in (*items, last)]
            starts = np.fromiter(accumulate(map(len, genes), initial=0), np.intp)
            return PackedGenes(np.concatenate(genes, dtype=np.int64), starts), offsets
        starts = np.zeros(offsets[-1] + 1, np.intp)
        if self._cache.is_full():  # Every pickle contains new copies of the symbols.
            self._cache = self._create_cache()
        add_symbol, table = (cache := self._cache).add_symbol, cache.table
        ids = id(add_symbol), id(self._encode_dc_constant), id(_VALUE_ATTRIBUTE)
        while True:
            packed = np.empty(len(starts) * self._tokens_per_gene, np.int64)
            if _pack_programs(id(programs), id(last_genes), offsets, packed, starts, table, ids):
                return PackedGenes(packed, starts), offsets
            self._tokens_per_gene *= 2

    def _encode_gene(self, gene: Any) -> list[int]:
        """Do what `_pack_gene` does, in Python."""
        packed: list[int] = []
        length, dc_indices = 1, count()
        while len(packed) < length:
            token = _convert_to_token(self._encode_symbol(symbol := gene[len(packed)]))
            if token == tokens.RANDOM_CONSTANT:
                token = _convert_to_token(self._encode_dc_constant(gene, next(dc_indices)))
            length += symbol.arity if tokens.get_kind(token) == tokens.FUNCTION else 0
            packed.append(token)
        return packed


def _convert_to_token(number: float) -> int:
    return int(np.float64(number).view(np.int64))


@compile_inline
def _find_row(table: Any, address: int) -> int:
    """Return the row of an open-addressed table that holds, or would hold, `address`."""
    mask = len(table) - 1
    row = ((address >> 4) ^ (address >> 12)) & mask
    while table[row, 0] != 0 and table[row, 0] != address:
        row = (row + 1) & mask
    return row


@compile_gil_entry_point
def _pack_programs(
    programs: int, last_genes: int, offsets: Any, packed: Any, starts: Any, table: Any, ids: Any
) -> bool:
    """Fill `packed` and `starts`, and return whether `packed` was large enough."""
    for program in range(len(offsets) - 1):
        genes, first, last = (
            _get_item(programs, program),
            offsets[program],
            offsets[program + 1] - 1,
        )
        for index in range(first, last + 1):
            items, item_index = (genes, index - first) if index < last else (last_genes, program)
            gene = _get_item(items, item_index)
            starts[index + 1] = _pack_gene(gene, packed, starts[index], table, ids)
            if starts[index + 1] > len(packed):
                return False
    return True


@compile_inline
def _pack_gene(gene: int, packed: Any, start: int, table: Any, ids: Any) -> int:
    """Pack a gene from `start` on, and return its end index, which may be out of bounds."""
    add_symbol, encode_dc_constant, value_attribute = ids
    index, end, dc_index = start, start + 1, 0
    while index < end <= len(packed):
        symbol = _get_item(gene, index - start)
        row = _find_row(table, symbol)
        if table[row, 0] == symbol:
            token = table[row, 1]
        else:
            value = _get_number(symbol, value_attribute)
            if value != value:
                value = _call_encoder(add_symbol, symbol, None)
            token = tokens.pack_constant(value)
        if token == tokens.RANDOM_CONSTANT:
            token = tokens.pack_constant(_call_encoder(encode_dc_constant, gene, dc_index))
            dc_index += 1
        packed[index] = token
        index, end = index + 1, end + get_arity(token)
    return end


def _propagate_exception(context: Any, builder: Any, has_failed: Any) -> None:
    with cgutils.if_unlikely(builder, has_failed):
        context.call_conv.return_exc(builder)


@intrinsic
def _get_item(_: Any, items: Any, index: Any) -> Any:
    """Return a borrowed reference to `items[index]`. Objects are passed as their `id`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        item = python.list_getitem(builder.inttoptr(args[0], python.pyobj), args[1])
        _propagate_exception(context, builder, cgutils.is_null(builder, item))
        return builder.ptrtoint(item, cgutils.intp_t)

    return types.intp(types.intp, types.intp), generate_code


@intrinsic
def _call_encoder(_: Any, function: Any, argument: Any, index: Any) -> Any:
    """Return the float `function(argument, index)`, or `function(argument)` if `index` is None."""
    has_index = index is not types.none

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        callee, first = (builder.inttoptr(address, python.pyobj) for address in args[:2])
        boxed = [python.long_from_ssize_t(args[2])] if has_index else []
        result = python.call_function_objargs(callee, [first, *boxed])
        for reference in boxed:
            python.decref(reference)
        _propagate_exception(context, builder, cgutils.is_null(builder, result))
        number = python.float_as_double(result)
        python.decref(result)
        return number

    return types.float64(types.intp, types.intp, types.intp if has_index else index), generate_code


@intrinsic
def _get_number(_: Any, owner: Any, name: Any) -> Any:
    """Return an object's attribute if its type is exactly float or int, and otherwise NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        number = cgutils.alloca_once_value(builder, python.double(math.nan))
        value = python.object_getattr(*(builder.inttoptr(arg, python.pyobj) for arg in args))
        with builder.if_then(cgutils.is_not_null(builder, value)):
            value_type = python.get_type(value)
            is_float, is_int = (
                builder.icmp_unsigned("==", value_type, python.get_c_object(type_name))
                for type_name in ("PyFloat_Type", "PyLong_Type")
            )
            with builder.if_then(builder.or_(is_float, is_int)):
                builder.store(python.float_as_double(value), number)
            python.decref(value)
        with cgutils.if_unlikely(builder, python.c_api_error()):
            python.err_clear()
            builder.store(python.double(math.nan), number)
        return builder.load(number)

    return types.float64(types.intp, types.intp), generate_code
