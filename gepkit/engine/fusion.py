"""Merging pairs of arithmetic steps, which are otherwise bound by loads and stores.

A fused kernel does the same two operations on each row, so no result changes.
"""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.engine.evaluator import Machine
from gepkit.engine.jit import compile_callee, compile_inline
from gepkit.engine.kernels import compile_fused_kernel
from gepkit.functions import BUILTINS, Builtin

_COMMUTATIVE = {"add", "mul"}
_FUSIBLE = {*_COMMUTATIVE, "sub", "div", "protected_div"}
_MAX_LOOKAHEAD = 32  # In steps, so that the pass takes linear time.


def get_fused_addresses(functions: Collection[Builtin], dtype: np.dtype[Any]) -> NDArray[np.intp]:
    """Return kernel addresses by outer function, inner function and side, with 0 for none."""
    addresses = np.zeros((len(BUILTINS), len(BUILTINS), 2), np.intp)
    fusible = [function for function in functions if function.name in _FUSIBLE]
    for outer, inner, side in itertools.product(fusible, fusible, (0, 1)):
        kernel = compile_fused_kernel(
            outer, inner, side == 1 and outer.name not in _COMMUTATIVE, dtype
        )
        addresses[BUILTINS.index(outer), BUILTINS.index(inner), side] = kernel.address
    return addresses


@compile_callee
def fuse_steps(machine: Machine, addresses: Any) -> None:
    """Merge each step into its consumer, if `addresses` has a kernel for the pair."""
    steps, counts, n_kept = machine.steps, machine.counts[0], 0
    for index in range(counts.steps):
        inner = steps[index]
        consumer = _find_consumer(steps, index, min(counts.steps, index + _MAX_LOOKAHEAD))
        if consumer < 0 or not _merge_steps(steps[consumer], inner, addresses):
            steps[n_kept] = inner
            n_kept += 1
    counts.steps = n_kept


@compile_inline
def _find_consumer(steps: Any, index: int, stop: int) -> int:
    """Return the step that reads step `index`, or -1 if an argument is overwritten before it."""
    inner = steps[index]
    for later in range(index + 1, stop if inner.is_temporary else 0):
        step = steps[later]
        if step.target == inner.left or step.target == inner.right:
            break
        if step.left == inner.target or step.right == inner.target or step.third == inner.target:
            return later
    return -1


@compile_inline
def _merge_steps(outer: Any, inner: Any, addresses: Any) -> bool:
    if outer.function < 0 or inner.function < 0:
        return False
    side = int(outer.right == inner.target)
    kernel = addresses[outer.function, inner.function, side]
    if kernel == 0:
        return False
    outer.third = outer.left if side == 1 else outer.right
    outer.kernel, outer.function, outer.left, outer.right = kernel, -1, inner.left, inner.right
    return True
