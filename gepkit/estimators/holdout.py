"""Evaluate a fitted estimator, and its baselines, on held-out rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from gepkit.data.recording_errors import find_recording_errors
from gepkit.data.tables import (
    Mask,
    convert_to_array,
    convert_to_floats,
    get_target_name,
    validate_training_data,
)
from gepkit.estimators.losses import get_loss_name, make_objective
from gepkit.model.bundles import ClassModel, MultiModel, list_members
from gepkit.model.evidence import ClassEvidence, Errors, select_weights
from gepkit.model.splitting import HeldRows, Split, encode_classes

_MAX_BASELINE_ROWS = 50_000  # More would cost seconds, and barely change a logistic regression.


def evaluate_holdout(
    estimator: Any, X: Any, y: Any, held_out: Any, sample_weight: Any = None
) -> Any:
    """Evaluate a fitted estimator on the rows of `X` and `y` that the mask `held_out` selects.

    The estimator must have been fitted to all the other rows, in order. Return its errors, a
    linear baseline's and a prediction interval as an `Evidence`; a list of those for several
    targets; or a classifier's `ClassEvidence`. Each is also stored as the model's `evidence`.
    """
    check_is_fitted(estimator, "model_")
    model, labels = estimator.model_, convert_to_array(y)
    X = validate_training_data(X, np.zeros(len(labels)), model.inputs)[0]
    split = held_out if isinstance(held_out, Split) else _make_split(held_out, len(X))
    weight_name, columns = get_target_name(sample_weight), labels.reshape(len(X), -1).T
    weights = (
        None if sample_weight is None else convert_to_floats(sample_weight, "sample_weight", True)
    )
    if isinstance(model, ClassModel):
        model.held_rows = HeldRows.from_split(split, X, encode_classes(columns[0]), weight_name)
        for member in list_members(model)[0].front:
            member.held_rows = model.held_rows
        if split.held_out.any():
            model.evidence = _evaluate_classifier(model, X, columns[0], split.held_out, weights)
        return model.evidence
    is_multiple, members = isinstance(model, MultiModel), list_members(model)
    fitted_outliers = estimator.outliers_ if is_multiple else [estimator.outliers_]
    for member, column, indices in zip(members, columns, fitted_outliers, strict=True):
        values = convert_to_floats(column, "y", finite=True)
        outliers = np.flatnonzero(~split.held_out)[indices]
        if estimator.loss == "auto" and split.held_out.any():
            is_error = _find_errors(values, member.predict(X), weights) & split.held_out
            outliers = np.union1d(outliers, np.flatnonzero(is_error))
        record = HeldRows.from_split(split, X, values, weight_name).copy_with_outliers(outliers)
        for front_member in member.front:
            front_member.held_rows = record
        if split.held_out.any():
            loss = make_objective(estimator.loss, estimator.quantile, values, weights)
            is_squared = get_loss_name(estimator.loss) == "squared"
            member.front.evaluate_held_out_rows(
                X, values, record, weights, None if is_squared else loss
            )
    return [member.evidence for member in members] if is_multiple else model.evidence


def compute_errors(model: Any, X: Any, y: Any, weights: Any) -> Errors:
    """Return the errors of one formula. They are NaN if it is undefined on any row."""
    weights = None if weights is None else np.asarray(weights)
    return Errors.from_predictions(model.predict(X), np.asarray(y), weights)


def compute_score(model: Any, X: Any, y: Any, weights: Any) -> float:
    """Return a classifier's accuracy, or the mean R² of the targets. Undefined rows count."""
    columns = np.asarray(y).reshape(len(y), -1).T
    if isinstance(model, ClassModel):
        return float(np.average(model.is_correct(X, columns[0]), weights=weights))
    pairs = zip(list_members(model), columns, strict=True)
    return float(np.mean([compute_errors(m, X, column, weights).r2 for m, column in pairs]))


def _make_split(held_out: Any, row_count: int) -> Split:
    mask = np.asarray(held_out)
    if mask.dtype != bool or mask.shape != (row_count,) or mask.all() or not mask.any():
        raise ValueError(
            f"held_out must have a Boolean for each of the {row_count:,} rows of X, some True and "
            f"some False; got {mask.dtype} values of shape {mask.shape}."
        )
    is_at_one_end = np.count_nonzero(np.diff(mask)) == 1
    return Split(("first" if mask[0] else "last") if is_at_one_end else "random", mask)


def _find_errors(y: Any, predicted: Any, weights: Any) -> Mask:
    """Mark the recording errors among the rows of positive weight."""
    rows, is_error = slice(None) if weights is None else weights > 0, np.zeros(len(y), bool)
    is_error[rows] = find_recording_errors(y[rows], predicted[rows], select_weights(weights, rows))
    return is_error


def _evaluate_classifier(
    model: ClassModel, X: Any, labels: Any, held_out: Mask, weights: Any
) -> ClassEvidence:
    rows = np.flatnonzero(~held_out if weights is None else ~held_out & (weights > 0))
    one_per_class = rows[np.unique(labels[rows], return_index=True)[1]]
    sample = np.random.default_rng(0).permutation(rows)[:_MAX_BASELINE_ROWS]
    rows = np.union1d(one_per_class, sample)
    # With a mean of 1, since the scale of the weights would otherwise set the regularisation.
    row_weights = None if weights is None else weights[rows] / weights[rows].mean()
    scaled = StandardScaler().fit(X[rows]).transform(X)
    is_correct = [model.is_correct(X[held_out], labels[held_out])]
    for baseline in (LogisticRegression(C=10, max_iter=300), DummyClassifier()):
        with warnings.catch_warnings(action="ignore"):  # A baseline need not converge.
            baseline.fit(scaled[rows], labels[rows], row_weights)
        is_correct.append(baseline.predict(scaled[held_out]) == labels[held_out])
    return ClassEvidence(*np.average(is_correct, 1, select_weights(weights, held_out)).tolist())
