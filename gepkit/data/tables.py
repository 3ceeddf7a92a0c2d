"""Validation of the arrays and data frames that users pass in, and lookup of their columns."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.data import categories

type Vector = NDArray[np.float64]
type Mask = NDArray[np.bool_]

_TIME_WORDS = re.compile(
    r"t|(date)?time(stamp)?|date|datum|zeit|elapsed|epoch|(sec|second|minute|hour|day|cycle)s?"
)


def make_positional_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def are_positional(names: Sequence[str]) -> bool:
    return all(name == f"x{index}" for index, name in enumerate(names))


def is_named_as_time(name: str) -> bool:
    """Test the words of a column name that precede any unit. A capital T is a temperature."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]{2,}", re.split(r"[(\[/]", name)[0])
    return any(_TIME_WORDS.fullmatch(word.lower()) for word in words)


def wrap_frame(table: Any) -> Any:
    """Wrap a data frame of another library than pandas in Narwhals, for a common interface."""
    if hasattr(table, "iloc") or not hasattr(table, "columns"):
        return table
    import narwhals

    return narwhals.from_native(table, eager_only=True, pass_through=True)


def convert_to_array(values: Any) -> NDArray[Any]:
    """Convert like `np.asarray`, except that masked values become NaN."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        data = values.data if values.dtype.kind in "biuf" else values.data.astype(object)
        return np.where(values.mask, np.nan, data)
    return np.asarray(values)


def get_column_names(table: Any) -> list[str] | None:
    """Return a data frame's column names, or None if its columns are known only by position."""
    if not hasattr(table, "columns"):
        return None
    names: list[str] = np.asarray(wrap_frame(table).columns, object).tolist()
    return names if names and all(issubclass(kind, str) for kind in set(map(type, names))) else None


def get_target_name(y: Any) -> str | None:
    """Return the name of a series, or of a data frame's only column."""
    name, *_ = get_column_names(y) or (getattr(y, "name", None),)
    return name if isinstance(name, str) else None


def compute_input_ranges(names: Sequence[str], X: NDArray[Any]) -> dict[str, tuple[float, float]]:
    """Return the minimum and maximum of each column."""
    bounds = zip(X.min(axis=0).tolist(), X.max(axis=0).tolist(), strict=True)
    return dict(zip(names, bounds, strict=True))


def convert_to_matrix(table: Any, allow_vector: bool = False) -> NDArray[Any]:
    """Convert a table to a two-dimensional array of any dtype."""
    if hasattr(table, "toarray"):
        raise TypeError("X is sparse, but a dense table is needed. Pass X.toarray().")
    try:
        matrix = convert_to_array(table)
    except ValueError:
        raise ValueError("The rows of X are not all of the same length.") from None
    if matrix.ndim == 1 and allow_vector:
        return matrix[:, None]
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have a row for each sample and a column for each input, but its shape is "
            f"{matrix.shape}. Reshape your data with X.reshape(-1, 1) if it has a single input."
        )
    return matrix


def convert_to_floats(column: Any, label: str, finite: bool) -> NDArray[Any]:
    """Convert one column to floats, keeping float32. `label` names it in an error."""
    # A series converts itself faster than NumPy does.
    values = convert_to_array(column.to_numpy() if hasattr(column, "to_numpy") else column)
    if values.dtype == np.float64 and not finite:
        return values
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {label} must hold real numbers.")
    if values.dtype.kind in "mM":
        raise ValueError(f"Dates and durations in {label} must be converted to numbers first.")
    try:
        numbers = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        row = next(row for row, cell in enumerate(values) if not _is_number(cell))
        if isinstance(values[row], dict | list | set):
            raise TypeError(f"Row {row} of {label} holds a collection: {error}") from None
        raise ValueError(
            f"Row {row} of {label} has {values.tolist()[row]!r}, which is not a number. "
            "Correct that cell, or leave the column out. If it is an input that holds labels, "
            "give it the data frame type 'category'."
        ) from None
    if finite and not np.isfinite(numbers).all():
        row = int(np.argmin(np.isfinite(numbers)))
        problem = "a missing value (NaN)" if np.isnan(numbers[row]) else "an infinity (inf)"
        raise ValueError(f"Row {row} of {label} has {problem}. Drop such rows, or fill them in.")
    return numbers


def _is_number(cell: Any) -> bool:
    try:
        np.array([cell], dtype=object).astype(np.float64).item()
    except TypeError, ValueError:
        return False
    return True


def select_input_columns(table: Any, inputs: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    get_column = make_column_getter(table, inputs)
    return {name: get_column(name) for name in names}


def make_column_getter(
    table: Any,
    inputs: Sequence[str],
    ranges: Mapping[str, tuple[float, float]] | None = None,
    allow_extra: bool = False,
) -> Callable[[str], Any]:
    """Return a function that gets a column: by name in a data frame, else by index in `inputs`.

    With `allow_extra`, an array may have more columns than positional `inputs`. `ranges` are those
    of a fitted model.
    """
    names = get_column_names(table)
    if names is not None and not is_matched_by_position(names, inputs, bool(ranges)):
        return partial(_get_named_column, wrap_frame(table), Counter(names), inputs, ranges or {})
    matrix = convert_to_matrix(table, allow_vector=len(inputs) == 1)
    extra_count = matrix.shape[1] - len(inputs)
    allow_extra = allow_extra and names is None
    if extra_count and not (extra_count > 0 and allow_extra and are_positional(inputs)):
        raise ValueError(
            f"X has {matrix.shape[1]} column(s), but the inputs are these {len(inputs)}: "
            f"{list(inputs)}."
        )
    indices = {name: index for index, name in enumerate(inputs)}
    return lambda name: matrix[:, indices[name]]


def is_matched_by_position(names: Sequence[str], inputs: Sequence[str], is_fitted: bool) -> bool:
    """Test whether the columns `names` map by index to the positional `inputs` x0, x1, …"""
    # An array that was fitted as x0, x1, x2 often comes back as a frame of x1, x2, x3.
    counts_from_one = is_fitted and len(names) == len(inputs) and are_positional(["x0", *names])
    return are_positional(inputs) and (counts_from_one or set(names).isdisjoint(inputs))


def _get_named_column(
    table: Any, names: Counter[str], inputs: Sequence[str], ranges: Mapping[str, Any], name: str
) -> Any:
    if names[name] == 1:
        return table[name]
    sources = [source for source in categories.list_source_columns(name) if names[source] == 1]
    if name not in names and sources:
        labels = categories.Categories.from_series(sources[0], table[sources[0]])
        labels.check_known(categories.get_fitted_inputs(inputs, ranges))
        return labels.compute_indicator(name)
    problem = "more than one column" if name in names else "no column"
    raise ValueError(f"X has {problem} named {name!r}. Its columns are {[*names]}.")


def validate_training_data(
    X: Any, y: Any, names: Sequence[str] | None
) -> tuple[Any, Any, list[str]]:
    """Return finite inputs, the target and the inputs' names, or raise an error.

    Without `names`, every column is an input, and one of the `category` type becomes indicators.
    If every input is float32, the matrix is float32.
    """
    uses_all_columns = names is None
    if names is None:
        names = get_column_names(X) or make_positional_names(convert_to_matrix(X).shape[1])
    elif get_column_names(X) is not None and set(names).isdisjoint(wrap_frame(X).columns):
        X = convert_to_matrix(X)
    columns = select_input_columns(X, names, names)
    if not columns:
        raise ValueError(
            f"X has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required."
        )
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    target = convert_to_array(y)
    if target.ndim != 1 and target.shape[1:] != (1,):
        raise ValueError(f"y must be one column of numbers, but its shape is {target.shape}.")
    if (row_count := len(columns[names[0]])) != len(target):
        raise ValueError(
            f"X has {row_count} rows but y has {len(target)}: their lengths are inconsistent."
        )
    if len(target) == 0:
        raise ValueError("X and y have no rows (0 samples), so there is nothing to fit.")
    if uses_all_columns:
        columns = categories.encode_indicators(columns)
        names = list(columns)
    inputs = [convert_to_floats(columns[name], f"column {name!r}", finite=True) for name in names]
    return np.array(inputs).T, convert_to_floats(target.ravel(), "y", finite=True), list(names)
