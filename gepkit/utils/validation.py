"""Parameter validation, with errors that name the parameter and its value."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any


def require_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an integer of at least `minimum`. A float such as 2e6 is accepted."""
    if not (isinstance(value, Real) and float(value) >= minimum and float(value).is_integer()):
        raise ValueError(f"{name} is {value!r}, but must be an integer of at least {minimum}.")
    return int(float(value))


def require_positive_number(name: str, value: Any, maximum: float = math.inf) -> float:
    """Return `value` as a finite float in (0, `maximum`]."""
    if not (isinstance(value, Real) and 0 < float(value) <= maximum and math.isfinite(value)):
        limit = f" of at most {maximum:g}" * math.isfinite(maximum)
        raise ValueError(f"{name} is {value!r}, but must be a positive number{limit}.")
    return float(value)


@contextmanager
def prefix_errors(subject: str) -> Iterator[None]:
    """Prefix the message of any `ValueError` with `subject`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from None
