"""The split of a table into training rows and held-out rows.

Consecutive rows of a time series are correlated, so a random split would understate its errors.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gepkit.data.categories import list_source_columns
from gepkit.data.duplicates import find_originals
from gepkit.data.tables import Mask, Vector, is_named_as_time

METHODS = ("random", "last", "first")
DEFAULT_FRACTION = 0.2
_MIN_TABLE_ROWS, _ROWS_PER_INPUT = 50, 3
_MIN_ROWS = 4  # On either side of a split.
_MAX_RANDOM_ROWS = 10_000  # These estimate an error to 1%, and the model file lists each.
_MIN_AUTOCORRELATION = 0.8


class Split(NamedTuple):
    """The mask of held-out rows, and how it was chosen."""

    method: str
    """One of `METHODS`, or `"none"`."""
    held_out: Mask
    reason: str = ""
    """Why this method was chosen, if "auto" was requested."""


@dataclass(frozen=True)
class HeldRows:
    """A digest of the fitted table, and the indices of its held-out rows."""

    method: str
    """One of `METHODS`, or `"none"`."""
    spans: tuple[range, ...]
    """Indices among the table's usable rows."""
    table_rows: int
    table_digest: str
    weights: str | None
    """The name of the column of weights, if there was one."""
    outliers: tuple[int, ...] = field(default=(), kw_only=True)
    """The indices of the rows, held out or not, that were classified as recording errors."""
    counts_outliers: bool = field(default=False, kw_only=True)
    """Whether the stored errors count those rows. In models that gepkit 0.1 wrote, they do not."""

    @staticmethod
    def from_split(
        split: Split, X: NDArray[Any], y: Vector, weights: str | None = None
    ) -> HeldRows:
        edges = np.flatnonzero(np.diff(split.held_out, prepend=False, append=False))
        spans = tuple(range(start, stop) for start, stop in edges.reshape(-1, 2).tolist())
        return HeldRows(split.method, spans, len(y), compute_digest(X, y), weights)

    def copy_with_outliers(self, indices: NDArray[np.intp]) -> Self:
        return replace(self, outliers=tuple(indices.tolist()), counts_outliers=True)

    @property
    def held_out_count(self) -> int:
        """The number of held-out rows, outliers included."""
        return sum(map(len, self.spans))

    @property
    def held_outlier_count(self) -> int:
        edges = [edge for span in self.spans for edge in (span.start, span.stop)]
        return int(np.sum(np.searchsorted(edges, self.outliers, "right") % 2))

    def get_mask_for_table(self, X: NDArray[Any], y: Vector) -> Mask | None:
        """Mark the held-out rows, or return None if this is not the table that was fitted."""
        if len(y) != self.table_rows or compute_digest(X, y) != self.table_digest:
            return None
        return self.get_held_out_mask()

    def get_held_out_mask(self) -> Mask:
        held_out = np.zeros(self.table_rows, bool)
        for span in self.spans:
            held_out[span.start : span.stop] = True
        return held_out

    def get_outlier_mask(self) -> Mask:
        is_outlier = np.zeros(self.table_rows, bool)
        is_outlier[list(self.outliers)] = True
        return is_outlier

    def describe_range(self) -> str:
        """Describe a split of the first or last rows, such as "36 of the last 40"."""
        is_first = self.method == "first"
        extent = self.spans[-1].stop if is_first else self.table_rows - self.spans[0].start
        return (
            f"{self.held_out_count:,} of " * (self.held_out_count < extent)
            + f"the {self.method} {extent:,}"
        )

    def __str__(self) -> str:
        is_contiguous = self.spans and self.method != "random"
        rows = self.describe_range() if is_contiguous else f"{self.held_out_count:,} random"
        excluded = 0 if self.counts_outliers else self.held_outlier_count
        suffix = f" (less {excluded:,} outlier(s))" if excluded else ""
        return f"{rows} rows of {self.table_rows:,}{suffix}"


@np.errstate(over="ignore")
def compute_digest(X: NDArray[Any], y: Vector) -> str:
    """Hash a table, to identify it without storing it."""
    digest = hashlib.sha256()
    for column in (*X.T, y):
        # In single precision, as two readers of one table may differ in a double's last bit.
        digest.update((column + 0.0).astype("<f4").tobytes())
    return digest.hexdigest()


def split_rows(
    X: NDArray[Any],
    y: Vector,
    names: Sequence[str],
    method: str = "auto",
    fraction: float = DEFAULT_FRACTION,
    time_columns: Mapping[str, NDArray[Any]] | None = None,
    has_classes: bool = False,
    originals: NDArray[np.intp] | None = None,
) -> Split:
    """Choose the rows to hold out. The result is deterministic.

    `time_columns` has the first values of any time columns that are not inputs. With
    `has_classes`, a random split is stratified by `y`. Rows with the same `originals`, by default
    duplicates, stay on one side. Every class and category keeps some training rows.
    """
    if method not in (*METHODS, "auto", "none"):
        raise ValueError(f"method is {method!r}, but must be auto, none or one of {METHODS}.")
    originals = find_originals(X, y) if originals is None else originals
    distinct, groups = np.unique(originals, return_inverse=True)
    X, y, reason = X[distinct], y[distinct], ""
    if method == "auto":
        method, reason = _choose_method(X, y, names, time_columns or {})
    if method == "none":
        return Split(method, np.zeros(len(groups), bool), reason)
    if method == "random":
        order = _stratify_order(_shuffle_rows(X), y) if has_classes else _shuffle_rows(X)
        order = order[: min(round(fraction * len(y)), _MAX_RANDOM_ROWS)]
    else:
        order = np.arange(len(y))[:: 1 if method == "first" else -1][: round(fraction * len(y))]
    held_out = np.zeros(len(y), bool)
    held_out[order] = True
    for has_label in _iterate_label_masks(X, y, names, has_classes):
        if held_out[has_label].all():  # Move the half nearest to the training rows back.
            held_out[order[has_label[order]][has_label.sum() // 2 :]] = False
    if not _MIN_ROWS <= held_out.sum() <= len(y) - _MIN_ROWS:
        raise ValueError(
            f"Cannot hold out {held_out.sum():,} of {len(y):,} distinct rows: at least {_MIN_ROWS} "
            f"must be held out, and {_MIN_ROWS} left to fit. Change the fraction, or hold out none."
        )
    return Split(method, held_out[groups], reason)


def _iterate_label_masks(
    X: NDArray[Any], y: Vector, names: Sequence[str], has_classes: bool
) -> Iterator[Mask]:
    """Mark the rows of each class, and of each category of an input."""
    if has_classes:
        yield from (y == code for code in np.unique(y))
    for name, column in zip(names, X.T, strict=True):
        if list_source_columns(name):
            yield column == 1


def _shuffle_rows(X: NDArray[Any]) -> NDArray[np.intp]:
    """Shuffle the rows, with each input's extremes last so that the fitted range is the table's."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(X))
    extremes = [end(column[order]) for column in X.T for end in (np.argmin, np.argmax)]
    is_extreme = np.isin(np.arange(len(X)), extremes)
    ordinary = rng.permutation(order[~is_extreme])
    return np.concatenate([ordinary, order[is_extreme]])


def _stratify_order(order: NDArray[np.intp], classes: Vector) -> NDArray[np.intp]:
    """Distribute each class evenly over `order`, with one of its rows at the end."""
    sort_keys = np.empty(len(order))
    for code in np.unique(classes):
        is_member = classes[order] == code
        sort_keys[is_member] = np.linspace(0, 1, is_member.sum() + 1)[1:]
    return order[np.argsort(sort_keys, kind="stable")]


def _choose_method(
    X: NDArray[Any], y: Vector, names: Sequence[str], time_columns: Mapping[str, NDArray[Any]]
) -> tuple[str, str]:
    if len(y) < max(_MIN_TABLE_ROWS, _ROWS_PER_INPUT * len(names)):
        return "none", "the table is too small to spare any"
    if len(names) > 1:  # With a single input, even a time, the curve needs its full range.
        inputs = {name: x for name, x in zip(names, X.T, strict=True) if is_named_as_time(name)}
        time_columns = {**inputs, **time_columns}
    for name, times in time_columns.items():
        # An input with few levels, such as a curing time, is a setting of an experiment.
        if direction := _find_time_direction(times, min_steps=len(y) // 4 if name in names else 4):
            return direction, f"{name!r} puts them in order of time"
    if _is_time_series(y) and np.mean([_is_time_series(column) for column in X.T]) >= 0.5:
        return "last", "each row is close to the one before, as in a log"
    return "random", ""


def _find_time_direction(times: NDArray[Any], min_steps: int) -> str | None:
    """Return whether the latest times are `"last"` or `"first"`, or None if they are unordered."""
    steps = np.diff(times.astype(float))
    rise, fall = steps[steps > 0].sum(), -steps[steps < 0].sum()
    # A small step back is a clock adjustment, but a restart indicates a parameter sweep.
    if np.count_nonzero(steps) < min_steps or min(rise, fall) > 0.05 * max(rise, fall):
        return None
    return "last" if rise > fall else "first"


@np.errstate(all="ignore")
def _is_time_series(column: NDArray[Any]) -> bool:
    """Test for high autocorrelation with steps in both directions, which a sweep lacks."""
    steps = np.diff(column)
    correlation = 1 - np.mean(steps**2) / (2 * np.var(column))
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(correlation > _MIN_AUTOCORRELATION and min(rises, falls) > len(column) / 10)


def encode_classes(labels: Any) -> Vector:
    """Replace each label by its index among the sorted classes."""
    codes: Vector = np.unique(np.asarray(labels), return_inverse=True)[1].astype(float)
    return codes
