"""Kernels for users' functions. The evaluator calls them by address, so it is not recompiled."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted
from numba.np.ufunc.dufunc import DUFunc

from gepkit.engine.intrinsics import map_rows
from gepkit.engine.jit import compile_c_function, compile_inline
from gepkit.functions import Builtin
from gepkit.model.foreign import TRIAL_ROW_COUNT, is_repeatable, make_trial_columns
from gepkit.model.own_functions import OwnFunction
from gepkit.model.step_limit import call_with_step_limit, needs_step_limit

_KERNEL_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_ssize_t)
_CACHED_BLOCK_COUNT = 2048  # Each takes up to 6 kB.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SearchFunction(Builtin):
    """A user's function with its kernel, for use during a search."""

    original: OwnFunction
    """The function that replaces this one in a fitted model."""
    load_kernel: Callable[[], Any]
    """Returns the float32 kernel, which has an `address`. Each search calls this once."""
    is_compiled: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return make_search_function, (self.original,)


@lru_cache(maxsize=256)  # Also preserves identity across pickling.
def make_search_function(function: OwnFunction) -> SearchFunction:
    """Compile a `numba.njit` function or a ufunc. Call any other back in Python."""
    make = partial(SearchFunction, function.name, function.arity, original=function)
    if is_jitted(function.source) or isinstance(function.source, np.ufunc | DUFunc):
        with suppress(NumbaError):  # Numba does not support every ufunc.
            kernel, double_kernel = _compile_kernels(function.source, function.arity)
            run_kernel = partial(_run_kernel, double_kernel)
            return make(run_kernel, load_kernel=lambda: kernel, is_compiled=True)
    apply = function.apply
    if needs_step_limit(apply, function.arity):
        apply = partial(call_with_step_limit, apply)
    callback = _CallbackKernel(apply, function.arity)
    return make(apply, load_kernel=callback.reset_cache, is_compiled=False)


def _compile_kernels(function: Callable[..., Any], arity: int) -> list[Any]:
    """Return kernels for float32 and float64. Both compute in float64."""
    binary_function: Any = (
        function if arity == 2 else compile_inline(lambda left, _: function(left))
    )

    @compile_inline
    def compute_row(_: Any, left: Any, right: Any) -> Any:
        try:
            return np.float64(1.0 * binary_function(np.float64(left), np.float64(right)))
        except Exception:  # Multiplying a result of None raises too.
            return np.nan

    def compute_block(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        map_rows(compute_row, 0, target, (left, right), count)

    pointers = map(numba.types.CPointer, (numba.float32, numba.float64))
    signatures = (numba.void(*[pointer] * 4, numba.intp) for pointer in pointers)
    return [compile_c_function(compute_block, s, is_cached=False) for s in signatures]


def _run_kernel(kernel: Any, *arguments: Any) -> Any:
    columns = [np.array(column, float, order="C") for column in np.broadcast_arrays(*arguments)]
    values = np.empty_like(columns[0])
    blocks = values, columns[0], columns[-1], columns[0]
    _KERNEL_TYPE(kernel.address)(*(block.ctypes.data for block in blocks), values.size)
    return values[()]


class _CallbackKernel:
    """A kernel that acquires the GIL and calls Python.

    Offspring share most subtrees with their parents, so it memoises the blocks of a pure function.
    """

    def __init__(self, apply: Callable[..., Any], arity: int) -> None:
        self._apply, self._arity = apply, arity
        is_pure = is_repeatable(apply, make_trial_columns(arity, TRIAL_ROW_COUNT))
        cache_size = _CACHED_BLOCK_COUNT if is_pure else 0
        self._get_block = lru_cache(cache_size)(self._compute_block)
        self._pointer = _KERNEL_TYPE(self._write_block)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value

    def reset_cache(self) -> _CallbackKernel:
        """Discard the memoised blocks, since the function's globals may have changed."""
        self._get_block.cache_clear()
        return self

    def _write_block(self, target: int, left: int, right: int, _: int, count: int) -> None:
        size = 4 * count
        blocks = [ctypes.string_at(address, size) for address in (left, right)[: self._arity]]
        ctypes.memmove(target, self._get_block(*blocks), size)

    @np.errstate(all="ignore")
    def _compute_block(self, *blocks: bytes) -> bytes:
        arguments = [np.frombuffer(block, np.float32).astype(float) for block in blocks]
        values = np.full(len(arguments[0]), np.nan, np.float32)
        with suppress(Exception):  # It cannot propagate through compiled code.
            values[:] = self._apply(*arguments)
        return values.tobytes()
