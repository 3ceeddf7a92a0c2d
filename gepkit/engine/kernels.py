"""One compiled loop over a block of rows for each built-in function.

The evaluator calls kernels through their addresses. So it compiles once for any set of functions,
and a function compiles only when a run first uses it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from gepkit.engine import vector_math
from gepkit.engine.custom_kernels import SearchFunction
from gepkit.engine.intrinsics import map_rows
from gepkit.engine.jit import compile_c_function, compile_inline
from gepkit.functions import BUILTINS, Builtin

# Threads that miss a cache together each compile a kernel, and every address must remain valid.
_LIVE_KERNELS: list[Any] = []


def get_kernel_addresses(
    functions: Iterable[Builtin], dtype: np.dtype[Any], table: Sequence[Builtin] = BUILTINS
) -> NDArray[np.intp]:
    """Return the kernel address for each function in `table`, or 0 if it is not in `functions`."""
    addresses = np.zeros(len(table), np.intp)
    for function in functions:
        if isinstance(function, SearchFunction):
            kernel = function.load_kernel()
        else:
            kernel = compile_kernel(function, dtype)
        addresses[table.index(function)] = kernel.address
    return addresses


@cache
def compile_kernel(function: Builtin, dtype: np.dtype[Any]) -> Any:
    scalar = _get_scalar_function(function)
    max_angle = vector_math.get_max_angle(dtype)
    is_eligible, fast_path = vector_math.FAST_PATHS.get(function.name, (None, None))

    def map_unary(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        map_rows(scalar, vector_math, target, (left,), count)

    def map_binary(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        map_rows(scalar, vector_math, target, (left, right), count)

    def map_periodic(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        map_rows(scalar, vector_math, target, (left,), count)
        if not vector_math.is_bounded(left, count, max_angle):
            for row in range(count):
                if max_angle < abs(left[row]) < math.inf:
                    target[row] = scalar(math, left[row])

    def map_with_fast_path(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        if is_eligible(left, count):
            map_rows(fast_path, vector_math, target, (left,), count)
        else:
            map_rows(scalar, vector_math, target, (left,), count)

    general_loop = {1: map_unary, 2: map_binary}[function.arity]
    loop = map_periodic if function.periodic else map_with_fast_path if fast_path else general_loop
    return _compile_loop(loop, function.name, dtype)


@cache
def compile_fused_kernel(
    outer: Builtin, inner: Builtin, inner_is_right: bool, dtype: np.dtype[Any]
) -> Any:
    """Compile `outer(inner(left, right), third)`, or the same with `third` as first argument."""
    first, second = _get_scalar_function(inner), _get_scalar_function(outer)

    def nest_left(m: Any, left: Any, right: Any, third: Any) -> Any:
        return second(m, first(m, left, right), third)

    def nest_right(m: Any, left: Any, right: Any, third: Any) -> Any:
        return second(m, third, first(m, left, right))

    fused_function = compile_inline(nest_right if inner_is_right else nest_left)

    def map_fused(target: Any, left: Any, right: Any, third: Any, count: int) -> None:
        map_rows(fused_function, vector_math, target, (left, right, third), count)

    return _compile_loop(map_fused, f"{outer.name}_{fused_function.__name__}_{inner.name}", dtype)


@cache
def _get_scalar_function(function: Builtin) -> Callable[..., Any]:
    assert function.scalar is not None
    return compile_inline(function.scalar)


def _compile_loop(loop: Callable[..., None], name: str, dtype: np.dtype[Any]) -> Any:
    # A cache file for each kernel, since concurrent writers can corrupt a shared index.
    loop.__qualname__ = f"{name}_{dtype}"
    block = numba.types.CPointer(numba.from_dtype(dtype))
    kernel = compile_c_function(loop, numba.void(block, block, block, block, numba.intp))
    _LIVE_KERNELS.append(kernel)
    return kernel
