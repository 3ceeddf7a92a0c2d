"""The predictions and statistics of a model on a table, from which a report is rendered."""

import math
from contextlib import nullcontext, suppress
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.data.recording_errors import find_isolated_codes, find_recording_errors
from gepkit.data.tables import Mask, Vector, convert_to_array, convert_to_floats, make_column_getter
from gepkit.model.evidence import Errors, LinearFit, select_weights
from gepkit.model.front import FittedModel
from gepkit.model.model import Model

_MAX_PLOTTED_ROWS, _WORST_ROW_COUNT = 2_000, 20  # For each `RowGroup`.


def is_plottable(values: Vector) -> Mask:
    """Mark the values that are defined, and small enough not to overflow an axis."""
    return np.asarray(np.abs(values) < 1e100)


class RowGroup(NamedTuple):
    """Rows that are plotted in one colour."""

    label: str
    is_held_out: bool
    mask: Mask
    plotted: NDArray[np.intp]
    """Shuffled indices: all rows, or else the largest residuals and a sample of the rest."""


class ErrorSummary(NamedTuple):
    """The errors of the formula and, if the table has every input, of the linear baseline."""

    label: str
    row_count: int
    formula: Errors
    linear: Errors | None


class Assessment:
    """A model's predictions on a table, with the table's held-out rows and outliers."""

    def __init__(self, model: Model, X: Any, y: Any, weights: Any = None) -> None:
        self.model, self.weights = model, None if weights is None else np.asarray(weights, float)
        self.fit = model if isinstance(model, FittedModel) else None
        self.evidence = self.fit.evidence if self.fit else None
        self.target = model.target or "y"
        self.observed, self.columns = _read_table(model, X, y)
        self.predicted = model.predict(X)
        self.held_out: Mask | None = None
        """The mask of held-out rows, if this is the table that was fitted."""
        labels = X.index if hasattr(X, "iloc") else np.arange(len(X))
        self.index_name = str(getattr(labels, "name", None) or "row")
        is_complete = np.ones(len(X), bool)
        for name in model.ranges.keys() & self.columns.keys():
            is_complete &= ~find_isolated_codes(self.columns[name], model.ranges[name])
        self.incomplete_count = int(np.sum(~is_complete)) if is_complete.any() else 0
        """The number of rows that are dropped, because an input has a missing-value code."""
        if self.incomplete_count:
            self._filter_rows(is_complete)
            labels = labels[is_complete]
        self.has_legacy_outliers = False
        """Whether gepkit 0.1 chose the outliers, and excluded them from the stored errors."""
        rows, matrix = self.fit and self.fit.held_rows, self._input_matrix
        if (
            rows
            and matrix is not None
            and (mask := rows.get_mask_for_table(matrix, self.observed)) is not None
        ):
            self.held_out = mask if self.evidence else None
            self._is_outlier = rows.get_outlier_mask()
            self.has_legacy_outliers = not rows.counts_outliers
        else:
            self._is_outlier = find_recording_errors(self.observed, self.predicted)
        indices = np.flatnonzero(self._is_outlier).tolist()
        self.outliers = [(labels[i], self.observed[i], self.predicted[i]) for i in indices]

    @cached_property
    def without_outliers(self) -> Assessment:
        """The other rows, for the plots: one code such as 9999 would dominate their scale."""
        if not self.outliers:
            return self
        inliers = copy(self)
        inliers._filter_rows(~self._is_outlier)
        return inliers

    def _filter_rows(self, mask: Mask) -> None:
        self.observed, self.predicted = self.observed[mask], self.predicted[mask]
        self.columns = {name: column[mask] for name, column in self.columns.items()}
        self.weights = select_weights(self.weights, mask)
        self.held_out = None if self.held_out is None else self.held_out[mask]
        for cached_name in ("row_groups", "residuals"):
            vars(self).pop(cached_name, None)

    @cached_property
    def residuals(self) -> Vector:
        return self.observed - self.predicted

    @property
    def _input_matrix(self) -> NDArray[np.float64] | None:
        """All of the model's inputs, used or not, if the table has them."""
        if not self.columns or len(self.columns) < len(self.model.inputs):
            return None
        return np.array([self.columns[name] for name in self.model.inputs]).T

    @cached_property
    def row_groups(self) -> list[RowGroup]:
        if self.held_out is None:
            return [self._make_group("This table", False, np.ones(len(self.observed), bool))]
        fitted = self._make_group("Fitted rows", False, ~self.held_out)
        return [fitted, self._make_group("Held-out rows", True, self.held_out)]

    def _make_group(self, label: str, is_held_out: bool, mask: Mask) -> RowGroup:
        rng, indices = np.random.default_rng(0), np.flatnonzero(mask & is_plottable(self.predicted))
        if len(indices) > _MAX_PLOTTED_ROWS:
            order = np.argpartition(-np.abs(self.residuals[indices]), _WORST_ROW_COUNT)
            sample = rng.choice(indices, _MAX_PLOTTED_ROWS - _WORST_ROW_COUNT, replace=False)
            indices = np.union1d(indices[order[:_WORST_ROW_COUNT]], sample)
        return RowGroup(label, is_held_out, mask, rng.permutation(indices))

    @property
    def is_sampled(self) -> bool:
        return any(group.mask.sum() > _MAX_PLOTTED_ROWS for group in self.row_groups)

    @cached_property
    def summaries(self) -> list[ErrorSummary]:
        """The errors on the held-out rows, if there were any, then on the table's other rows."""
        of_table = self._summarize_errors(self.row_groups[0].label, self.row_groups[0].mask)
        if self.evidence is None:
            return [of_table]
        holdout, errors, *_ = self.evidence
        label = "Held-out rows" if self.held_out is not None else "Held out when fitting"
        row_count = holdout.held_out_count - (
            0 if holdout.counts_outliers else holdout.held_outlier_count
        )
        return [ErrorSummary(label, row_count, errors, holdout.linear_errors), of_table]

    @property
    def subset_summaries(self) -> list[ErrorSummary]:
        """The errors of each group without its outliers, and without its undefined rows."""
        subsets = {"without the outliers": ~self._is_outlier}
        subsets["where defined"] = np.isfinite(self.predicted)
        return [
            self._summarize_errors(f"{group.label}, {suffix}", group.mask & subset)
            for group in reversed(self.row_groups)
            for suffix, subset in subsets.items()
            if 0 < np.sum(group.mask & subset) < group.mask.sum()
        ]

    def _summarize_errors(self, label: str, mask: Mask) -> ErrorSummary:
        observed, weights = self.observed[mask], select_weights(self.weights, mask)
        errors, baseline = (
            Errors.from_predictions(self.predicted[mask], observed, weights),
            self._baseline,
        )
        linear = (
            None if baseline is None else Errors.from_predictions(baseline[mask], observed, weights)
        )
        return ErrorSummary(label, len(observed), errors, linear)

    @cached_property
    def _baseline(self) -> Vector | None:
        """The predictions of the stored linear fit, or else of one to this table's inliers."""
        if (matrix := self._input_matrix) is None:
            return None
        if self.evidence:
            return self.evidence.holdout.linear.predict(matrix)
        mask = ~self._is_outlier
        weights = select_weights(self.weights, mask)
        linear = LinearFit.fit_least_squares(matrix[mask], self.observed[mask], weights)
        return linear.predict(matrix)

    @cached_property
    def coverage(self) -> float:
        """The fraction of the table's rows that lie within the prediction interval."""
        assert self.evidence is not None
        rounding = 1e-12 * np.abs(self.observed)  # An exact formula's interval may have no width.
        margin = self.evidence.interval.margin(self.predicted) + rounding
        return float(np.mean((np.abs(self.residuals) <= margin) & np.isfinite(self.predicted)))

    @property
    def has_low_coverage(self) -> bool:
        """Whether `coverage` is more than three standard errors below the interval's level."""
        assert self.evidence is not None
        level, held_out_count = self.evidence.interval.level, self.summaries[0].row_count
        variance = level * (1 - level) * (1 / len(self.observed) + 1 / held_out_count)
        return self.coverage < level - 3 * math.sqrt(variance)

    @np.errstate(all="ignore")
    def rescale_residuals(self, indices: NDArray[np.intp], predicted: Vector) -> Vector:
        """Scale the residuals at `indices` to other predictions, as the interval's width does."""
        if self.evidence is None or not self.evidence.interval.share:
            return self.residuals[indices]
        margin = self.evidence.interval.margin
        return self.residuals[indices] * margin(predicted) / margin(self.predicted[indices])

    def count_out_of_range(self, *names: str) -> int:
        """Count the rows in which any of these inputs lies outside its fitted range."""
        is_outside = np.zeros(len(self.observed), bool)
        for name in self.model.ranges.keys() & names:
            low, high = self.model.ranges[name]
            is_outside |= (self.columns[name] < low) | (self.columns[name] > high)
        return int(is_outside.sum())


def _read_table(model: Model, X: Any, y: Any) -> tuple[Vector, dict[str, Vector]]:
    """Return the target, the inputs that the formula uses, and any other valid input columns."""
    observed = convert_to_array(y)
    if observed.shape not in ((len(X),), (len(X), 1)) or len(X) == 0:
        raise ValueError(
            f"A report needs at least one row, and one number in y for each. "
            f"X has {len(X)} rows, and the shape of y is {observed.shape}."
        )
    get_column, columns = make_column_getter(X, model.inputs, model.ranges, allow_extra=True), {}
    for name in model.inputs:
        with nullcontext() if name in model.variables else suppress(ValueError):
            column = convert_to_floats(get_column(name), f"column {name!r}", finite=True)
            columns[name] = np.asarray(column, float)
    return convert_to_floats(observed.ravel(), "y", finite=True).astype(float), columns
