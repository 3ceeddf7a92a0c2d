"""Which of the user's rows a search sees, and the errors on all of them."""

from typing import Any

import numpy as np

from gepkit.data.duplicates import find_originals
from gepkit.data.recording_errors import find_isolated_codes
from gepkit.data.tables import Mask
from gepkit.estimators import checks
from gepkit.estimators.progress import ProgressDisplay
from gepkit.model.evidence import Errors, select_weights
from gepkit.model.front import Front
from gepkit.search.problem.dataset import Dataset

_MAX_DISTINCT_FRACTION = 0.8  # Duplicates are merged only if at most this fraction is distinct.


def select_rows(
    inputs: Any, names: list[str], sample_weight: Any, reads_codes: bool, verbose: bool
) -> tuple[Any, Any, Mask]:
    """Choose the rows that have weight and, if it `reads_codes`, no code in an input.

    Return an index of them, their weights unless all are equal, and a mask of the rows with a code.
    """
    weights = checks.read_weights(sample_weight, len(inputs))
    rows: Any = slice(None) if weights.all() else weights > 0
    has_code = np.zeros(len(inputs), bool)
    for name, column in zip(names, inputs[rows].T, strict=True) if reads_codes else ():
        if (is_code := find_isolated_codes(column)).any():
            has_code[rows] |= is_code
            ProgressDisplay(bool(verbose)).report_outliers(
                name, column[is_code], "a missing-value code"
            )
    if has_code.any() and not (rows := (weights > 0) & ~has_code).any():
        raise ValueError("Every row of X has a missing-value code, such as -999.")
    return rows, weights[rows] / weights.max() if np.ptp(weights[rows]) else None, has_code


def take_rows(dataset: Dataset, is_selected: Mask) -> Dataset:
    """Take some rows, and give any weights a mean of 1."""
    rows, objective = slice(None) if is_selected.all() else is_selected, dataset.objective
    return Dataset(dataset.inputs[rows], dataset.names, objective.take(rows, objective.y.dtype))


def merge_duplicates(dataset: Dataset) -> Dataset:
    """Replace the duplicates of a row by one row of their total weight."""
    originals = find_originals(dataset.inputs, dataset.objective.y)
    is_original = originals == np.arange(len(originals))
    if is_original.mean() > _MAX_DISTINCT_FRACTION:
        return dataset
    totals = np.bincount(originals, dataset.objective.weights, len(originals))[is_original]
    merged = take_rows(dataset, is_original)
    merged.objective.weights = totals / totals.mean() if np.ptp(totals) else None
    return merged


def measure_on_all_rows(front: Front, dataset: Dataset, is_outlier: Mask) -> None:
    """Replace the squared errors on the rows that were fitted by those on every row."""
    y, weights, kept = dataset.objective.y, dataset.objective.weights, ~is_outlier
    for model in front:
        predicted = model.predict(dataset.inputs)
        model.rmse, model.r2, *_ = Errors.from_predictions(predicted, y, weights)
        model.loss = model.rmse * model.rmse
        if is_outlier.any():
            model.without_outliers = Errors.from_predictions(
                predicted[kept], y[kept], select_weights(weights, kept)
            )
