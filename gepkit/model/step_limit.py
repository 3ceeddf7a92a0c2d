"""Interrupting a user's function, whose loops may not terminate on the values that genes pass.

The limit counts lines and not seconds, so that a seed reproduces a search.
"""

import itertools
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from gepkit.model import foreign

MAX_STEPS = 10_000
_MAX_TRIAL_STEPS = 40
_MAGNITUDES = 0.0, 1e-4, 0.5, 1.0, 7.5, 150.0, 1e4, math.inf, math.nan
_UNTRACED_PACKAGES = "gepkit", "numpy", "scipy"
# Compiling or importing takes many lines, once, and must complete. Their callees are untraced too.
_UNINTERRUPTIBLE_PACKAGES = "importlib", "numba"


class _StepLimitExceeded(BaseException):
    """Not an `Exception`, so that the user's own handlers let it propagate."""


def call_with_step_limit(apply: Callable[..., Any], *arguments: Any) -> Any:
    """Call a wrapped function. If any row takes more than `MAX_STEPS` lines, every row is NaN."""
    try:
        return _trace_call(apply, arguments, MAX_STEPS)
    except _StepLimitExceeded:
        return np.full(np.broadcast(*arguments).shape, np.nan)[()]


@np.errstate(all="ignore")
def needs_step_limit(apply: Callable[..., Any], arity: int) -> bool:
    """Return whether a function iterates on arguments of some magnitude, since tracing is slow."""
    values = [sign * magnitude for magnitude in _MAGNITUDES for sign in (1, -1)]
    try:
        _trace_call(apply, np.array([*itertools.product(values, repeat=arity)]).T, _MAX_TRIAL_STEPS)
    except _StepLimitExceeded, Exception:
        return True
    return False


def _trace_call(apply: Callable[..., Any], arguments: Any, max_steps: int) -> Any:
    step_count, is_suspended = 0, False

    def count_step(*_: Any) -> Any:
        nonlocal step_count
        step_count += 1
        if step_count > max_steps:
            raise _StepLimitExceeded
        return count_step

    def resume_on_return(_: FrameType, event: str, __: Any) -> Any:
        nonlocal is_suspended
        is_suspended = event != "return"
        return resume_on_return

    def trace_frame(frame: FrameType, *_: Any) -> Any:
        nonlocal step_count, is_suspended
        if is_suspended:
            return None
        if frame.f_back and frame.f_back.f_globals is vars(foreign):  # A new row starts.
            step_count = 0
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if is_suspended := package in _UNINTERRUPTIBLE_PACKAGES:
            return resume_on_return
        return None if package in _UNTRACED_PACKAGES else count_step

    previous_trace = sys.gettrace()
    sys.settrace(trace_frame)
    try:
        return apply(*arguments)
    finally:
        sys.settrace(previous_trace)
