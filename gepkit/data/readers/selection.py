"""Select the targets, the inputs and the usable rows of a table, for a fit."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gepkit.data.categories import MAX_LEVELS, Categories, encode_indicators
from gepkit.data.readers.cells import CellType
from gepkit.data.readers.column import TableColumn, mask_codes
from gepkit.data.readers.names import require_name
from gepkit.data.readers.rows import SUMMARY_LABEL, drop_unusable_rows
from gepkit.data.readers.table import TableReader

# `Cycle No` and `day` do not match: they may count the rows and still be inputs.
_INDEX_NAME = re.compile(
    r"(?i)(?:row|obs|record|sample|specimen|serial|run|test|trial|case)?[\W_]?(?:no|nr|num|number|#)?\.?"
    r"|index|idx|(?:.*[\W_])?id|.*(?-i:[a-z]I[dD])"
)
_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date(time)?|datum)(?![a-z])")
_IDENTIFIER = "may only identify the rows"
_ROW_INDEX, _SERIAL_DATE = "numbers the rows", "holds dates as serial numbers"


class ColumnRoles(NamedTuple):
    targets: Sequence[str] = ()  # By default, the last numeric column.
    inputs: Sequence[str] = ()  # By default, every usable column that has no other role.
    ignored: Sequence[str] = ()
    categories: Sequence[str] = ()  # Their cells are labels, even if they look like numbers.
    weights: Sequence[str] = ()  # At most one.


class SelectedColumns(NamedTuple):
    """The complete rows of a table, indexed by line number."""

    inputs: Any  # A data frame of floats, with an indicator column for each label.
    targets: Any  # A data frame of floats, or of one column of class labels.
    weights: Any  # A series, or None.

    @property
    def has_classes(self) -> bool:
        return bool(self.targets.dtypes.iloc[0].kind != "f")


def select_columns(table: TableReader, roles: ColumnRoles, loss: str = "auto") -> SelectedColumns:
    """Read the columns for a fit, with a warning for each omission.

    Missing-value codes are kept in a target under the default `loss`, whose fit detects them, and
    in all columns under the squared loss.
    """
    roles = _resolve_roles(roles, table.names)
    named = [*roles.targets, *roles.inputs, *roles.weights]
    required = named if roles.inputs and roles.targets else table.names
    columns = table.read_columns([n for n in required if n not in roles.ignored], roles.categories)
    targets = list(roles.targets) or [_find_default_target(table, columns, roles)]
    inputs = list(roles.inputs) or _find_default_inputs(table, columns, roles, targets)
    if not inputs:
        hint = " If that is a title, use --header 0." * (table.has_header and len(table.names) == 1)
        raise ValueError(f"The table has no column of numbers to predict {targets[0]!r}.{hint}")
    values = {name: _read_values(columns[name], roles, name in inputs) for name in inputs + targets}
    values |= {name: columns[name].numbers for name in roles.weights}
    unmasked = {"auto": targets, "squared": inputs + targets}.get(loss, [])
    values |= {n: mask_codes(values[n], table.warn) for n in values if n not in unmasked}
    frame = drop_unusable_rows(pd.DataFrame(values, copy=False), table.summary_labels, table.warn)
    for name, labels in frame[inputs].select_dtypes("category").items():
        indicators = Categories.from_series(name, labels).list_indicator_names()
        table.warn(f"Column {name!r} became indicators of 0 or 1: {', '.join(indicators)}.")
        if len({indicator.casefold() for indicator in indicators}) < len(indicators):
            table.warn("Some differ only in case. If they are one label, spell them identically.")
    X = pd.DataFrame(encode_indicators(dict(frame[inputs].items())), frame.index, copy=False)
    y, weights = convert_targets(frame[targets]), validate_weights(frame, roles.weights)
    return SelectedColumns(X, y, weights)


def convert_targets(targets: Any) -> Any:
    """Convert a categorical target to class labels: integers if all are, and else strings."""
    if (name := next(iter(targets.select_dtypes("category")), None)) is None:
        return targets
    if targets.shape[1] > 1:
        raise ValueError(f"Column {name!r} holds classes, so must be the only --target.")
    _, codes, levels = Categories.from_series(name, targets[name])
    are_integers = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", level) for level in levels)
    labels = np.array([*map(int, levels)]) if are_integers else np.array(levels, object)
    return pd.DataFrame({name: labels[codes]}, targets.index, dtype=labels.dtype)


def validate_weights(frame: Any, names: Sequence[str]) -> Any:
    """Return the column of `frame` that `names` lists, or None if `names` is empty."""
    if not names:
        return None
    if ((weights := frame[names[0]]) < 0).any():
        raise ValueError(f"The weight in {names[0]!r} on line {weights.idxmin()} is negative.")
    if not weights.any():
        raise ValueError(f"Every weight in {names[0]!r} is zero. At least one must be positive.")
    return weights


def _resolve_roles(roles: ColumnRoles, names: Sequence[str]) -> ColumnRoles:
    """Replace each name by the table's spelling, and check that no column has two roles."""
    roles = ColumnRoles(*([*dict.fromkeys(require_name(n, names) for n in role)] for role in roles))
    assigned: dict[str, str] = {}
    titles = ("the target", "an input", "ignored", "", "the weights")
    for title, members in zip(titles, roles, strict=True):
        for name in members if title else ():
            if assigned.setdefault(name, title) != title:
                raise ValueError(f"Column {name!r} cannot be both {assigned[name]} and {title}.")
    if len(roles.ignored) == len(names):
        raise ValueError("--ignore names every column. Keep a target and at least one input.")
    return roles


def _find_default_target(
    table: TableReader, columns: Mapping[str, TableColumn], roles: ColumnRoles
) -> str:
    for name, column in reversed([*columns.items()]):
        is_unassigned = name not in (*roles.inputs, *roles.weights, *roles.categories)
        is_numeric = column.cell_type in (CellType.NUMBER, CellType.DURATION)
        is_usable = is_unassigned and is_numeric and column.filled_fraction >= 0.5
        if is_usable and not _find_exclusion_reason(table, column):
            return name
    raise ValueError("The table has no column of numbers left to be the target. Use --target.")


def _find_default_inputs(
    table: TableReader, columns: Mapping[str, TableColumn], roles: ColumnRoles, targets: list[str]
) -> list[str]:
    target_fraction, reasons = min(columns[name].filled_fraction for name in targets), {}
    for name, column in columns.items():
        if name in (*targets, *roles.weights):
            continue
        if column.filled_fraction == 0 or 2 * column.filled_fraction < target_fraction:
            reasons[name] = "is mostly empty"
        else:
            is_declared = name in roles.categories
            reasons[name] = "" if is_declared else _find_exclusion_reason(table, column)
    inputs = [name for name in reasons if reasons[name] in ("", _IDENTIFIER)]
    # A row index or a serial date that is the only input is the independent variable of a series.
    inputs = inputs or [name for name in reasons if reasons[name] in (_ROW_INDEX, _SERIAL_DATE)][:1]
    for name, reason in reasons.items():
        if reason == _IDENTIFIER:
            table.warn(f"Kept column {name!r}, which {reason}. To drop it, use --ignore {name!r}.")
        elif name not in inputs:
            table.warn(f"Left out column {name!r}, which {reason}.")
    return inputs


def _find_exclusion_reason(table: TableReader, column: TableColumn) -> str:
    """Return why a column is no default target and, unless it is `_IDENTIFIER`, no input; or ""."""
    name, is_unnamed = column.name, table.has_header and column.name in table.unnamed
    if column.cell_type is CellType.DATE or (column.cell_type is CellType.DURATION and is_unnamed):
        return "holds dates or times"
    if column.cell_type is CellType.TEXT:
        labels = {cell for cell in set(column.sample) if not SUMMARY_LABEL.search(cell)}
        if 2 * len(labels) > len(column.sample):
            return "holds text that seldom repeats"
        is_constant = len(labels) < 2 and column.read_labels(["NA"]).nunique() == 1
        return "has the same text throughout" if is_constant else ""
    # pandas saves its index as an unnamed first column, and loads that as `Unnamed: 0`.
    is_pandas_index = name == table.names[0] if is_unnamed else "unnamed: 0" in name.lower()
    with suppress(ValueError):  # An invalid cell is reported when the column is used.
        if is_pandas_index or is_unnamed or _INDEX_NAME.fullmatch(name):
            values = column.numbers.dropna()
            subsets = (values, values.drop([*table.summary_labels], errors="ignore"))
            steps = [np.diff(np.sort(v)) for v in subsets if len(v) > 1 and (v % 1 == 0).all()]
            max_step = min((step.max() for step in steps if step.all()), default=0)
            if max_step == 1 or (max_step and is_pandas_index):
                return _ROW_INDEX
            if max_step and not is_unnamed:
                return _IDENTIFIER
        if _DATE_NAME.search(name) and column.numbers.dropna().between(20_000, 60_000).all():
            return _SERIAL_DATE
    return ""


def _read_values(column: TableColumn, roles: ColumnRoles, is_input: bool) -> Any:
    name, is_declared = column.name, column.name in roles.categories
    is_optional = is_input and name not in roles.inputs
    if not is_declared and column.cell_type is CellType.DATE:
        raise ValueError(f"Column {name!r} holds dates or times. Convert them to numbers.")
    if not is_declared and column.cell_type is not CellType.TEXT:
        try:
            return column.numbers
        except ValueError as error:
            hint = f" Or exclude the column with --ignore {name!r}, or name it in --categories."
            raise ValueError(f"{error}{hint * (is_optional and '--' not in str(error))}") from None
    # Reading NA as a label of an input drops no row, whether or not it means a missing value.
    known = ["NA"] if is_input and column.cell_type is CellType.TEXT else []
    labels = column.read_labels(known, merge=is_input and not is_declared)
    if labels.nunique() > MAX_LEVELS:
        hint = f" Exclude it with --ignore {name!r}." * is_optional
        raise ValueError(f"Column {name!r} has more than {MAX_LEVELS} different labels.{hint}")
    return labels
