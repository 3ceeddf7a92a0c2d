"""A short robust search, whose formula explains any recording errors before the main one starts.

Most tables have none, so a quick regression first looks for values that could be.
"""

from itertools import combinations_with_replacement, islice
from typing import Any

import numpy as np

from gepkit.data.recording_errors import (
    estimate_deviations,
    find_codes,
    find_isolated_codes,
    find_recording_errors,
    find_wrong_magnitudes,
)
from gepkit.data.tables import Mask, Vector
from gepkit.estimators.rows import take_rows
from gepkit.formula.expression import Tree
from gepkit.model.evidence import LinearFit
from gepkit.search.base import Execution, Search
from gepkit.search.problem.dataset import Dataset
from gepkit.search.problem.objectives import Huber, Robust

BUDGET_FRACTION = 0.7
_INITIAL_FRACTION = 0.2  # Of that. The pilot ends there unless it has found shifted decimal points.
_MIN_ROWS, _MIN_REGIME_ROWS = 6, 3
_MAX_FITTED_ROWS, _MAX_SCREENED_ROWS, _EXTREME_ROWS = 500, 20_000, 500
_MAX_TERMS, _ROWS_PER_TERM, _IRLS_ITERATIONS = 40, 5, 6


def make_robust_dataset(dataset: Dataset) -> Dataset:
    """Apply the robust loss, without the isolated codes, of which there may be any number."""
    y, weights = dataset.objective.y, dataset.objective.weights
    return take_rows(dataset._replace(objective=Robust(y, weights)), ~find_isolated_codes(y))


def run_pilot(search: Search, execution: Execution, dataset: Dataset) -> tuple[Mask, list[Tree]]:
    """Return a mask of the recording errors, and formulas for the main search to start from."""
    search.evolve_archive(execution, until=_INITIAL_FRACTION)
    is_code = find_codes(dataset.objective.y[_explain_errors(dataset, search.archive.best.tree)])
    is_cut_short = is_code.all() and not search.stop_reason
    if not is_cut_short:
        search.evolve_archive(execution)
    search.refine_archive()
    is_error = _explain_errors(dataset, search.archive.best.tree)
    # After a false alarm, the main search takes the course that it would have taken anyway.
    is_false_alarm = is_cut_short and not is_error.any()
    return is_error, [] if is_false_alarm else [c.tree for c in search.archive.ranking]


def _explain_errors(dataset: Dataset, tree: Tree) -> Mask:
    """Mark the rows that a formula shows to be recording errors, unless an input predicts them."""
    y, predicted = dataset.objective.y, dataset.evaluate_tree(tree)
    is_error, is_code = (
        find_recording_errors(y, predicted, dataset.objective.weights),
        find_codes(y),
    )
    codes, shifts = is_error & is_code, is_error & ~is_code
    for column in dataset.inputs.T if is_error.any() else ():
        # Missing values also fill a stretch of time, so only a single level predicts codes.
        if codes.sum() >= _MIN_REGIME_ROWS and np.array_equal(column == column[codes][0], codes):
            is_error &= ~codes
        if shifts.any():  # At an end of the range, even one row may be a steep start.
            below, above = column < column[shifts].min(), column > column[shifts].max()
            is_regime = shifts.sum() >= _MIN_REGIME_ROWS or not (below.any() and above.any())
            if is_regime and (below | above | shifts).all():
                is_error &= ~shifts
    return is_error


@np.errstate(all="ignore")
def has_suspect_values(inputs: Any, y: Vector) -> bool:
    """Tell whether `y` has a missing-value code, or a value of an unexpected magnitude."""
    if (is_code := find_codes(y)).any():
        return bool(np.sum(~is_code) > 1)
    if np.count_nonzero(y) < _MIN_ROWS:
        return False
    rows = np.random.default_rng(0).permutation(np.flatnonzero(y))[:_MAX_SCREENED_ROWS]
    if len(rows) == _MAX_SCREENED_ROWS:  # In a long table, only extreme values bend a formula.
        rows = np.r_[rows, np.argpartition(-np.abs(y), _EXTREME_ROWS)[:_EXTREME_ROWS]]
    inputs, y = inputs[rows, :_MAX_TERMS].astype(np.float64), y[rows].astype(np.float64)
    logs = np.where(inputs.all(axis=0), np.log(np.abs(inputs)), inputs)
    power_law = np.sign(y) * np.exp(_fit_polynomial(logs, np.log(np.abs(y))))
    predicted = min(_fit_polynomial(inputs, y), power_law, key=lambda fit: np.median(abs(y - fit)))
    return bool(find_wrong_magnitudes(y, predicted, estimate_deviations(y, predicted)).any())


def _fit_polynomial(inputs: Any, target: Vector) -> Vector:
    """Predict every row by a robust fit of the first ones, of degree 2 as far as rows allow."""
    factors = [np.ones(len(target)), *(inputs - inputs.mean(axis=0)).T]
    pairs = islice(combinations_with_replacement(factors, 2), 1, None)
    term_count = min(len(target) // _ROWS_PER_TERM, _MAX_TERMS)
    terms = np.column_stack([first * second for first, second in islice(pairs, term_count)])
    fitted = slice(_MAX_FITTED_ROWS)
    return LinearFit.fit_irls(Huber(target[fitted]), terms[fitted], _IRLS_ITERATIONS).predict(terms)
