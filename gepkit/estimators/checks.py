"""Checks of the estimators' parameters, whose errors name the parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.data.tables import convert_to_array, convert_to_floats
from gepkit.utils.suggestions import find_closest_name
from gepkit.utils.validation import require_integer, require_positive_number


def read_count(name: str, value: Any) -> int | None:
    """Return an integer of at least 1, or None for None."""
    return None if value is None else require_integer(name, value)


def read_seconds(name: str, value: Any) -> float | None:
    """Return a positive number, or None for None."""
    return None if value is None else require_positive_number(name, value)


def read_list(name: str, value: Any, example: str) -> list[Any]:
    """Return the items of a list, or none for None. A string is refused."""
    if isinstance(value, str) or not (value is None or np.iterable(value)):
        raise ValueError(f"{name} is {value!r}, but must be a list such as {example}.")
    return [] if value is None else list(value)


def read_mapping(name: str, value: Any, example: str) -> Mapping[Any, Any]:
    """Return a dictionary, which is empty for None."""
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} is {value!r}, but must be a dictionary such as {example}.")
    return value or {}


def find_input(parameter: str, name: Any, names: Sequence[str]) -> str:
    """Find an input by its name, with or without its unit, or by its position."""
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return names[int(name)]
    matches = [column for column in names if column == name]
    matches = matches or [column for column in names if column.rpartition("[")[0].strip() == name]
    if len(matches) == 1:
        return matches[0]
    closest = find_closest_name(str(name), names)
    hint = f"Did you mean {closest!r}?" if closest else f"The inputs are {list(names)}."
    raise ValueError(f"{parameter} names {name!r}, which is not an input. {hint}")


def read_units(parameter: str, units: Any, names: Sequence[str]) -> list[Any]:
    """Return a unit's text, or None, for each name: from a list, a dictionary or a series."""
    if hasattr(units, "items"):
        by_name = {find_input(parameter, key, names): unit for key, unit in units.items()}
        return [by_name.get(name) for name in names]
    texts = read_list(parameter, units, "['m', 'm/s^2']") or [None] * len(names)
    if len(texts) != len(names):
        raise ValueError(f"{parameter} has {len(texts)} unit(s), for the columns {list(names)}.")
    return texts


def read_weights(sample_weight: Any, row_count: int) -> NDArray[np.float64]:
    """Return a weight for each row."""
    weights = 1.0 if sample_weight is None else sample_weight
    weights = np.full(row_count, weights) if np.isscalar(weights) else convert_to_array(weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {row_count} rows.")
    weights = convert_to_floats(weights, "sample_weight", finite=True)
    if weights.min() < 0:
        raise ValueError(f"Row {weights.argmin()} of sample_weight is negative: {weights.min():g}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return weights.astype(np.float64, copy=False)
