"""Vectorising a function of floats, by passing it proxies that allow only elementwise operations.

A proxy gives no access to its values. So a function that completes on proxies cannot have branched
on them or combined rows, whatever the data, and it has computed what it would row by row.
"""

import operator
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any, NoReturn

import numpy as np

_ELEMENTWISE_FUNCTIONS = {
    *(np.where, np.clip, np.round, np.around, np.nan_to_num, np.isclose, np.real, np.copy),
    *(np.interp, np.polyval, np.sinc, np.ones_like, np.zeros_like, np.full_like, np.empty_like),
}
_SAMPLED_ROW_COUNT = 4
_ELEMENTWISE_METHODS = "astype", "clip", "copy", "round"
# On floats these can raise or return a complex number, where NumPy returns inf or NaN.
_PARTIAL_OPERATORS = operator.truediv, operator.floordiv, operator.mod, operator.pow


@dataclass
class _CallState:
    exceptional_rows: Any
    is_rejected: bool = False
    """Recorded, since the function may catch the exception."""


def call_elementwise(
    function: Callable[..., Any], columns: Sequence[Any]
) -> tuple[Any, Any] | None:
    """Call `function` once for all rows, or return None if it needs more than proxies allow.

    Return its values, and a mask of the rows where an operator on floats might have raised.
    """
    state = _CallState(np.zeros(columns[0].shape, bool))
    try:
        result = function(*(_Proxy(np.array(column), state) for column in columns))
    except Exception as error:  # If it is a real error, the calls for single rows raise it again.
        return _call_and_verify(function, columns) if _is_raised_in_scipy(error) else None
    if state.is_rejected or type(result) is not _Proxy or result._values.shape != columns[0].shape:
        return None
    return result._values, state.exceptional_rows


def _call_and_verify(
    function: Callable[..., Any], columns: Sequence[Any]
) -> tuple[Any, Any] | None:
    """Pass real arrays, as SciPy's splines and distributions need, and check a sample of rows.

    Row by row, those take over a hundred times as long.
    """
    try:
        values = np.array(function(*map(np.array, columns)), float)
        rows = {*np.linspace(0, len(values) - 1, _SAMPLED_ROW_COUNT, dtype=int).tolist()}
        for column in columns:
            rows |= {column.argmin(), column.argmax(), np.abs(column).argmin()}
        for row in rows:
            expected = function(*(float(column[row]) for column in columns))
            if not np.isclose(values[row], expected, rtol=1e-12, atol=0, equal_nan=True):
                return None
    except Exception:
        return None
    return (values, np.zeros(values.shape, bool)) if values.shape == columns[0].shape else None


class _Proxy:
    def __init__(self, values: Any, state: _CallState) -> None:
        self._values, self._state = values, state

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float  # So that `isinstance` and `np.isscalar` select the same branch as for a row.

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> _Proxy:
        if method != "__call__" or ufunc.signature:
            self._reject_operation()
        return self._apply_function(ufunc, *operands, **options)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> _Proxy:
        if function not in _ELEMENTWISE_FUNCTIONS:
            self._reject_operation()
        return self._apply_function(function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        if name not in _ELEMENTWISE_METHODS:
            self._state.is_rejected = True
            raise AttributeError(name)
        return partial(self._apply_function, getattr(self._values, name))

    def __getitem__(self, mask: Any) -> _Proxy:
        return self._apply_function(self._values.__getitem__, self._require_mask(mask))

    def __setitem__(self, mask: Any, value: Any) -> None:
        self._values[self._require_mask(mask)] = _unwrap_proxy(value)

    def _require_mask(self, index: Any) -> Any:
        if type(index) is not _Proxy or index._values.dtype != bool:
            self._reject_operation()
        return index._values

    def _apply_function(self, function: Any, /, *operands: Any, **options: Any) -> _Proxy:
        try:
            keywords = {name: _unwrap_proxy(value) for name, value in options.items()}
            values = function(*map(_unwrap_proxy, operands), **keywords)
        except Exception:
            self._reject_operation()
        # For Python, True + True is 2.
        if type(values) is not np.ndarray or (function is operator.add and values.dtype == bool):
            self._reject_operation()
        return _Proxy(values, self._state)

    def _apply_operator(self, function: Any, is_reflected: bool, *others: Any) -> _Proxy:
        operands = (*others, self) if is_reflected else (self, *others)
        if function not in _PARTIAL_OPERATORS:
            return self._apply_function(function, *operands)
        with np.errstate(all="ignore"):
            result = self._apply_function(function, *operands)
        if result._values.shape == self._state.exceptional_rows.shape:  # Else it is masked.
            self._state.exceptional_rows |= ~np.isfinite(result._values)
        return result

    def _reject_operation(self, *_: Any, **__: Any) -> NoReturn:
        self._state.is_rejected = True
        raise TypeError("The operation is not elementwise.")


def _is_raised_in_scipy(error: Exception) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(str(frame.f_globals.get("__name__")).startswith("scipy.") for frame in frames)


def _unwrap_proxy(value: Any) -> Any:
    if type(value) is tuple:  # As in a ufunc's `out`.
        return tuple(map(_unwrap_proxy, value))
    return value._values if type(value) is _Proxy else value


def _define_operators() -> None:
    conversions = "array", "bool", "float", "int", "index", "hash", "iter", "len", "format", "repr"
    for name in (*conversions, "round", "trunc", "divmod", "rdivmod"):
        setattr(_Proxy, f"__{name}__", _Proxy._reject_operation)
    binary = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"
    for name in (*binary, "lt", "le", "eq", "ne", "ge", "gt", "neg", "pos", "abs", "invert"):
        function = getattr(operator, f"__{name}__")
        setattr(_Proxy, f"__{name}__", partialmethod(_Proxy._apply_operator, function, False))
        if name in binary:
            setattr(_Proxy, f"__r{name}__", partialmethod(_Proxy._apply_operator, function, True))


_define_operators()
