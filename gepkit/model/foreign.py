"""Running a user's function on columns, whether it was written for arrays or for floats."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.portable import make_portable
from gepkit.functions import Builtin
from gepkit.model.elementwise import call_elementwise

TRIAL_ROW_COUNT = 200
_PURITY_ROW_COUNT = 64
_TRIAL_VALUES = (0.0, 1.0, -1.0, 0.5, 2.5, -3.25, 1e-9, 40.0)
_DOMAIN_ERRORS = ArithmeticError, AssertionError, LookupError, RecursionError, ValueError
_TYPE_ERRORS = AttributeError, TypeError


def wrap_function(name: str, arity: int, function: Callable[..., Any]) -> Builtin:
    """Describe a user's function as a `Builtin` that is not in the function table."""
    return Builtin(name, arity, _OnColumns(name, arity, function))


def make_trial_columns(arity: int, n_rows: int) -> Any:
    """Return test arguments for a function, with the values that guards usually check for."""
    return np.random.default_rng(0).choice(_TRIAL_VALUES, (arity, n_rows))


@np.errstate(all="ignore")
def is_repeatable(apply: Callable[..., Any], columns: Sequence[Any]) -> bool:
    """Return whether two calls agree, which they do not for a random or stateful function."""
    return np.array_equal(apply(*columns), apply(*columns), equal_nan=True)


class _OnColumns:
    """Computes each row independently, in one call if the function is pure and elementwise.

    A row's value is the result on floats or, if that raises, the finite result on arrays of one
    element, as for `x[x < 0] = 0` and `np.where(b == 0, 1, a/b)`. Otherwise it is NaN.
    """

    _is_pure: bool | None = None

    def __init__(self, name: str, arity: int, function: Callable[..., Any]) -> None:
        self._name, self._arity, self._function = name, arity, function

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_function": make_portable(self._function, self._name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = replace_foreign_function(state["_function"], state["_name"])
        vars(self).update(state, _function=function)

    def __call__(self, *arguments: Any) -> Any:
        shapes = {np.shape(argument) for argument in arguments}
        columns = arguments if len(shapes) == 1 else np.broadcast_arrays(*arguments)
        if len(shape := np.shape(columns[0])) != 1:
            return self(*map(np.ravel, columns)).reshape(shape)[()]
        if self._is_pure is None and len(columns[0]) > 1:
            sample = [column[:_PURITY_ROW_COUNT] for column in columns]
            self._is_pure = is_repeatable(self._compute_rows, sample)
        if not self._is_pure or (result := call_elementwise(self._function, columns)) is None:
            return self._compute_rows(*columns)
        values, may_raise = _convert_to_real(result[0]), result[1]
        if may_raise.any():
            values[may_raise] = self._compute_rows(*(column[may_raise] for column in columns))
        return values

    def _compute_rows(self, *columns: Any) -> Any:
        function, values = self._function, []
        for row in zip(*(column.tolist() for column in columns), strict=True):
            try:
                values.append(function(*row))
            except (*_TYPE_ERRORS, *_DOMAIN_ERRORS) as error:
                values.append(self._retry_on_arrays(row, error))
        return _convert_to_real(values)

    def _retry_on_arrays(self, row: Sequence[float], float_error: Exception) -> float:
        is_type_error = isinstance(float_error, _TYPE_ERRORS)
        if not is_type_error and not isinstance(float_error, ArithmeticError):
            return math.nan
        try:
            with np.errstate(all="ignore"):
                value: float = _convert_to_real(self._function(*np.array(row)[:, None])).item()
        except Exception as error:
            if is_type_error and not self._accepts_numbers:
                raise TypeError(
                    f"Function {self._name!r} must take real numbers, but it raised: {error}. "
                    "For a problem in truth values, use BooleanFitness."
                ) from error
            return math.nan
        return value if math.isfinite(value) else math.nan

    @cached_property
    def _accepts_numbers(self) -> bool:
        """Distinguishes a wrong argument type from a complex intermediate value in one row."""
        for row in make_trial_columns(self._arity, TRIAL_ROW_COUNT).T:
            for arguments in row.tolist(), row[:, None]:
                with suppress(*_TYPE_ERRORS, *_DOMAIN_ERRORS):
                    self._function(*arguments)
                    return True
        return False


def _convert_to_real(result: Any) -> Any:
    """Convert to a float array. None, a complex number and an overflowing integer become NaN."""
    values = np.asarray(result)
    if values.dtype == object:
        values = np.vectorize(_convert_to_complex, [complex])(values)
    if values.dtype.kind == "c":
        return np.where(values.imag == 0, values.real, np.nan)
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def _convert_to_complex(value: Any) -> complex:
    with suppress(OverflowError):
        return math.nan if value is None else complex(value)
    return math.nan
