"""`evaluate_holdout`, checked against plain references and against `gepkit fit`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_pinball_loss, r2_score

from gepkit import Model, SymbolicClassifier, SymbolicRegressor
from gepkit.cli.main import main
from gepkit.estimators.holdout import evaluate_holdout

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(1, 4, (200, 2)), columns=["a", "b"])
Y = (X["a"] * X["b"] + RNG.normal(0, 0.05, 200)).rename("y")
LAST = np.arange(200) >= 160
EVERY_FIFTH = np.arange(200) % 5 == 2


def fit_other_rows(inputs, y, held_out, weights=None, estimator=SymbolicRegressor, **parameters):
    estimator = estimator(max_evaluations=5000, random_state=0, verbose=False, **parameters)
    weights = None if weights is None else weights[~held_out]
    return estimator.fit(inputs[~held_out], y[~held_out], weights)


@pytest.mark.parametrize("weights", [None, np.arange(200) % 3])
def test_errors_and_baseline_match_scikit_learn(weights):
    inputs, y, rows = X.to_numpy(), Y.to_numpy(), EVERY_FIFTH
    regressor = fit_other_rows(inputs, y, rows, weights)
    evidence = evaluate_holdout(regressor, inputs, y, rows, weights)
    train_weights, test_weights = (
        (None, None) if weights is None else (weights[~rows], weights[rows])
    )
    baseline = LinearRegression().fit(inputs[~rows], y[~rows], train_weights)
    expected = [
        r2_score(y[rows], estimator.predict(inputs[rows]), sample_weight=test_weights)
        for estimator in (regressor, baseline)
    ]
    assert [evidence.errors.r2, evidence.holdout.linear_errors.r2] == pytest.approx(expected)
    assert (evidence.holdout.method, regressor.model_.evidence) == ("random", evidence)


@pytest.mark.parametrize("loss", ["auto", "absolute"])
def test_evidence_equals_command_line_evidence(loss, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = Y.mask(Y.index.isin([20, 190]), 100 * Y)
    X.join(y).to_csv("t.csv", index=False)
    options = f"--hold-out last --seed 0 --evaluations 5000 --output m.json --loss {loss}"
    assert main(["fit", "t.csv", *options.split()]) == 0
    evidence = evaluate_holdout(fit_other_rows(X, y, LAST, loss=loss), X, y, LAST)
    expected = Model.load("m.json").evidence
    assert (evidence[1:], evidence.holdout.linear) == (expected[1:], expected.holdout.linear)
    assert evidence.holdout.outliers == ((20, 190) if loss == "auto" else ())


def test_quantile_model_is_evaluated_by_pinball_loss():
    regressor = fit_other_rows(X, Y, LAST, loss="quantile", quantile=0.9)
    expected = mean_pinball_loss(Y[LAST], regressor.predict(X[LAST]), alpha=0.9)
    assert evaluate_holdout(regressor, X, Y, LAST).loss.formula == pytest.approx(expected)


def test_multiple_targets_return_evidence_per_target():
    inputs = X.assign(grade=pd.Categorical(["p", "q"] * 100))
    targets = pd.DataFrame({"y": Y, "z": X["a"] + (inputs["grade"] == "p")})
    regressor = fit_other_rows(inputs, targets, LAST)
    expected = r2_score(targets[LAST], regressor.predict(inputs[LAST]), multioutput="raw_values")
    actual = [evidence.errors.r2 for evidence in evaluate_holdout(regressor, inputs, targets, LAST)]
    assert actual == pytest.approx(expected)


def test_classifier_evidence_is_saved_with_model(tmp_path):
    labels = np.where(X["a"] > X["b"] + 0.5, "wide", "tall")
    classifier = fit_other_rows(X, labels, LAST, estimator=SymbolicClassifier)
    evidence = evaluate_holdout(classifier, X, labels, LAST)
    assert evidence.accuracy == classifier.score(X[LAST], labels[LAST])
    assert evidence.commonest_class == np.mean(labels[LAST] == "tall")
    classifier.model_.save(tmp_path / "m.json")
    assert Model.load(tmp_path / "m.json").evidence == evidence


@pytest.mark.parametrize("held_out", [np.arange(160, 200), LAST[1:], LAST & False, LAST | True])
def test_invalid_mask_raises(held_out):
    with pytest.raises(ValueError, match="held_out must have a Boolean for each of the 200 rows"):
        evaluate_holdout(fit_other_rows(X, Y, LAST), X, Y, held_out)


def test_unfitted_estimator_raises():
    with pytest.raises(NotFittedError):
        evaluate_holdout(SymbolicRegressor(), X, Y, LAST)
