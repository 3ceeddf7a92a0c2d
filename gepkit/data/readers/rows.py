"""Drop the rows that a fit cannot use: summaries of other rows, and incomplete rows."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gepkit.data.readers import WarningHandler

# Each group is named after the pandas aggregate that verifies such a row.
SUMMARY_LABEL = re.compile(
    r"(?i)\b(?:(?P<sum>(?:sub)?total[es]?|(?:zwischen)?summ?e?|somme|suma|(?:gesamt)?ergebnis|gesamt)"
    r"|(?P<mean>mean|average|avg|(?:gesamt)?mittelwert|moyenne)|(?P<median>median)|(?P<count>count)"
    r"|(?P<std>r?sd|std?dev|std|dev(?:iation)?|sem|cv)|(?P<var>var(?:iance)?)"
    r"|(?P<min>min(?:imum)?)|(?P<max>max(?:imum)?))\b"
)


def drop_unusable_rows(frame: Any, summary_labels: Mapping[int, str], warn: WarningHandler) -> Any:
    """Keep the complete rows of data, in a data frame that is indexed by line number."""
    numbers = frame.select_dtypes("number")
    for name, values in numbers.items():
        if (is_infinite := np.isinf(values.to_numpy())).any():
            line = values.index[is_infinite.argmax()]
            raise ValueError(f"Column {name!r} has too large a number on line {line}.")
    if lines := _find_summary_lines(numbers, summary_labels) or _find_unlabelled_total(numbers):
        warn(f"Left out {len(lines):,} row(s) that summarise others, the first on line {lines[0]}.")
        frame = frame[~frame.index.isin(lines)]
    is_missing = frame.isna()
    is_incomplete = is_missing.any(axis=1)
    if (aggregate := summary_labels.get(line := frame.index[-1])) and not is_incomplete.iloc[-1]:
        message = f"Line {line} is labelled as a summary, but is not the {aggregate} of those above"
        if aggregate == "sum" and (numbers.iloc[-1] > 1.5 * numbers.iloc[:-1].abs().max()).any():
            raise ValueError(f"{message}. Delete the line, or change its label if it is data.")
        warn(f"{message}. Kept it as data.")
    if not is_incomplete.any():
        return frame
    counts = ", ".join(f"{n:,} in {name!r}" for name, n in is_missing.sum().items() if n)
    if is_incomplete.all():
        raise ValueError(f"The table has no complete rows. Values are missing: {counts}.")
    warn(
        f"Left out {is_incomplete.sum():,} row(s) with missing values ({counts}), "
        f"the first on line {is_incomplete.idxmax()}."
    )
    return frame[~is_incomplete]


@np.errstate(all="ignore")
def _find_summary_lines(numbers: Any, summary_labels: Mapping[int, str]) -> list[int]:
    """List the labelled lines of each aggregate that the values verify in most of its lines."""
    labels = pd.Series(summary_labels, dtype=object).sort_index()
    while len(labels):
        is_data = ~numbers.index.isin(labels.index)
        # A group is a run of data rows, with the labelled rows below it.
        groups = np.cumsum(is_data & np.diff(is_data, prepend=False))
        data, actual, label_groups = numbers[is_data], numbers[~is_data], groups[~is_data]
        # Dispersion has too many definitions to check, so a mean above it verifies it.
        is_verified = (labels == "std") & (labels == "mean").groupby(label_groups).cummax()
        for aggregate in labels.unique():
            by_group = data.groupby(groups[is_data]).agg(aggregate).reindex(label_groups)
            for expected in (by_group, data.agg(aggregate)):
                is_verified |= (labels == aggregate) & _match_rows(actual, expected, aggregate)
        is_accepted = is_verified.groupby(labels).transform("mean") > 0.5
        if is_accepted.all():
            break
        labels = labels[labels != labels[is_accepted.idxmin()]]  # Those rows are data: recompute.
    return list(labels.index)


def _match_rows(actual: Any, expected: Any, aggregate: str) -> Any:
    """Mark the rows that equal `expected` after rounding. Half of the cells suffice for a sum."""
    actual, expected = actual.to_numpy(), expected.to_numpy(float)
    error = abs(actual - expected)
    is_equal = error <= (1e-2 if aggregate == "sum" else 1e-6) * abs(expected)
    for digit_count in range(9):
        is_equal |= (actual == actual.round(digit_count)) & (error < 0.501 * 10.0**-digit_count)
    is_informative = ~np.isnan(actual) & ((actual != 0) | ~is_equal)
    fraction = (is_equal & is_informative).sum(axis=1) / is_informative.sum(axis=1)
    return fraction >= (0.5 if aggregate == "sum" else 1)


@np.errstate(all="ignore")
def _find_unlabelled_total(numbers: Any) -> list[int]:
    """List the last line if it has the sums of at least two, and at least half, of the columns."""
    last, above = numbers.iloc[-1], numbers.iloc[:-1]
    # Each term of 1, 2, 4, 8 is also nearly the sum of those before it.
    if len(numbers) < 5 or (last.abs() > 2.001 * above.iloc[-1].abs()).sum() < 2:
        return []
    count = (np.isclose(last, above.sum(), rtol=1e-3, atol=0) & (last.abs() > above.max())).sum()
    return [last.name] if count >= max(2, last.count() / 2) else []
