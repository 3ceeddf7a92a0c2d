"""Copies of a row are no independent evidence, and never lie on both sides of a split."""

import numpy as np
import pytest
from searching import NOISE, X, evaluate_law, fit_estimator

from gepkit import SymbolicClassifier
from gepkit.data.duplicates import find_originals
from gepkit.model.evidence import PredictionInterval
from gepkit.model.splitting import split_rows

Y = evaluate_law("2*x0 + x1") + 0.5 * NOISE
SWITCHES = np.random.default_rng(0).integers(2, size=(400, 3)).astype(float)


def test_duplicate_rows_do_not_change_the_fit():
    rows = np.repeat(np.arange(15), 8)
    repeated, once = (
        fit_estimator(X[rows], Y[rows], max_evaluations=50_000),
        fit_estimator(X[:15], Y[:15], max_evaluations=50_000),
    )
    assert repeated.model_ == once.model_
    assert repeated.model_.constants == once.model_.constants


@pytest.mark.parametrize("loss", ["auto", "relative", "huber"])
def test_duplicate_rows_all_count_in_the_errors(loss):
    rows = np.random.default_rng(0).integers(20, size=150)
    regressor = fit_estimator(X[rows], Y[rows], max_evaluations=50_000, loss=loss)
    assert regressor.model_.size < 20
    assert regressor.model_.r2 == pytest.approx(regressor.score(X[rows], Y[rows]))


def test_repeated_table_of_few_rows_or_small_integers_is_recognised():
    for inputs, y in ((X[:7], Y[:7]), (np.round(2 * X[:40]), np.round(2 * Y[:40]))):
        originals = find_originals(np.tile(inputs, (8, 1)), np.tile(y, 8))
        assert originals.max() < len(y)


@pytest.mark.parametrize("dose_count", [6, 12])
def test_classes_are_predicted_from_few_distinct_input_values(dose_count):
    doses = np.repeat(np.arange(1.0, dose_count + 1), 50)[:, None]
    assert (
        fit_estimator(doses, doses[:, 0] > 3, SymbolicClassifier).score(doses, doses[:, 0] > 3) == 1
    )


def test_discrete_rows_are_not_classified_as_duplicates():
    labels = SWITCHES[:, 0] * SWITCHES[:, 1]
    assert find_originals(SWITCHES, labels).tolist() == list(range(400))
    assert fit_estimator(SWITCHES, labels, SymbolicClassifier).score(SWITCHES, labels) == 1


@pytest.mark.parametrize("method", ["auto", "random", "last", "first"])
@pytest.mark.parametrize("repeat", [np.repeat, np.tile])
def test_duplicate_rows_stay_on_one_side_of_a_split(method, repeat):
    rows = repeat(np.arange(60), 3)
    held_out = split_rows(X[rows], Y[rows], ["a", "b", "c"], method).held_out
    assert held_out.sum() == 36
    assert set(rows[held_out]).isdisjoint(rows[~held_out])


def test_few_distinct_rows_are_too_few_to_hold_out():
    rows = np.repeat(np.arange(15), 8)
    assert split_rows(X[rows], Y[rows], ["a", "b", "c"]).method == "none"


def test_duplicate_rows_do_not_raise_an_interval_level():
    cases = np.zeros(10), NOISE[:10]
    interval = PredictionInterval(0.5, 1, 0)
    assert interval.calibrate_width(*np.repeat(cases, 8, axis=1), 10) == interval.calibrate_width(
        *cases
    )
