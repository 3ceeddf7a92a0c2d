"""Choose the held-out rows of a table. A time column may order them even if it is no input."""

import re
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from gepkit.data.duplicates import find_originals
from gepkit.data.readers.cells import CellType, has_ratios
from gepkit.data.readers.names import format_list
from gepkit.data.readers.preview import find_dominant_type
from gepkit.data.readers.selection import SelectedColumns
from gepkit.data.readers.table import TableReader
from gepkit.data.tables import is_named_as_time
from gepkit.model.splitting import HeldRows, Split, encode_classes, split_rows


def choose_split(table: TableReader, data: SelectedColumns, method: str, fraction: float) -> Split:
    """Hold out a `fraction` of the rows of positive weight."""
    rows = slice(None) if data.weights is None else data.weights.to_numpy() > 0
    X, y, names = data.inputs.to_numpy()[rows], encode_targets(data)[0][rows], [*data.inputs]
    used = [*names, *data.targets, *([] if data.weights is None else [data.weights.name])]
    times, originals = read_time_columns(table, used), find_originals(X, y)
    if times and (originals != np.arange(len(y))).any():
        # Equal readings at different times are separate measurements.
        columns = table.read_columns([*times], as_text=times).values()
        codes = [column.read_labels().cat.codes[data.inputs.index][rows] for column in columns]
        originals = find_originals(np.column_stack([X, *codes]), y)
    split = split_rows(X, y, names, method, fraction, times, data.has_classes, originals)
    held_out = np.zeros(len(data.inputs), bool)
    held_out[rows] = split.held_out
    return Split(split.method, held_out, split.reason and f"{split.reason} (see --hold-out)")


def encode_targets(data: SelectedColumns) -> list[Any]:
    """Return each target as an array of floats, with a code for each class."""
    convert = encode_classes if data.has_classes else np.asarray
    return [convert(values) for _, values in data.targets.items()]


def record_split(split: Split, data: SelectedColumns) -> list[HeldRows]:
    """Return, for each target, the record that a model file stores."""
    X, weight_name = data.inputs.to_numpy(), getattr(data.weights, "name", None)
    return [HeldRows.from_split(split, X, y, weight_name) for y in encode_targets(data)]


def describe_split(record: HeldRows, reason: str, data: SelectedColumns) -> str:
    targets = f"{'the classes of ' * data.has_classes}{format_list([*data.targets])}"
    if record.method == "random":
        rows = f"{record.held_out_count:,} at random"
    else:
        rows = record.describe_range() if record.held_out_count else "none"
    return (
        f"Fitting {targets} to {data.inputs.shape[1]} input(s) on {len(data.inputs):,} rows. "
        f"Holding out {rows}{reason and f', as {reason}'}."
    )


def read_time_columns(table: TableReader, used: Collection[str]) -> dict[str, Any]:
    """Return the first values of each column of dates or times. `used` columns are in the fit."""
    times = {}
    for name, index in table.layout.indices.items():
        cells = table.layout.get_first_cells(index)
        cell_type = CellType.TEXT if has_ratios(cells) else find_dominant_type(cells)
        if name in used:
            # A duration orders the rows only beside another input and the target.
            if cell_type is CellType.DURATION and len(used) > 2:
                times[name] = table.read_columns([name])[name].numbers.dropna()
        elif cell_type in (CellType.DATE, CellType.DURATION):
            times[name] = _parse_timestamps(pd.Series(cells))
        elif is_named_as_time(name):
            numbers = pd.Series(cells, dtype=str).str.replace(",", ".")
            times[name] = pd.to_numeric(numbers, errors="coerce").dropna()
    return {name: values.to_numpy() for name, values in times.items()}


def _parse_timestamps(cells: Any) -> Any:
    """Convert to seconds, with the day or the month first, whichever gives the smaller steps."""
    with warnings.catch_warnings(action="ignore"):
        candidates = [
            pd.to_datetime(cells, format="mixed", dayfirst=flag, errors="coerce", utc=True).dropna()
            for flag in ([False] if re.match(r"\d{4}", cells[0]) else [False, True])
        ]
    seconds = [(times - times.min()).dt.total_seconds() for times in candidates if len(times)]
    return min(seconds, key=lambda s: s.diff().abs().sum(), default=pd.Series(dtype=float))
