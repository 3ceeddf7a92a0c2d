import numpy as np
import pandas as pd
import pytest
from searching import X, evaluate_law, fit_estimator
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import log_loss

from gepkit import Model, SymbolicClassifier


def fit_classifier(inputs, labels, **options):
    return fit_estimator(inputs, labels, SymbolicClassifier, **options)


def test_two_moons_are_classified_on_unseen_rows():
    classifier = fit_classifier(
        *make_moons(400, noise=0.15, random_state=0), max_evaluations=600_000
    )
    assert classifier.score(*make_moons(2000, noise=0.15, random_state=1)) > 0.97


def test_probabilities_match_the_generating_distribution():
    inputs = np.random.default_rng(3).uniform(1, 3, (3000, 3))
    probabilities = 1 / (1 + np.exp(-evaluate_law("x0*x1 - 4", inputs)))
    labels = np.random.default_rng(4).random(3000) < probabilities
    classifier = fit_classifier(inputs, labels)
    predicted = classifier.predict_proba(inputs)
    assert np.abs(predicted[:, 1] - probabilities).mean() < 0.025
    assert classifier.front_.chosen.loss == pytest.approx(log_loss(labels, predicted), abs=0.002)


def test_random_labels_give_the_base_rate():
    labels = np.random.default_rng(5).random(400) < 0.2
    classifier = fit_classifier(X, labels)
    assert classifier.model_.size == 1
    assert classifier.predict_proba(X)[0, 1] == pytest.approx(labels.mean(), abs=0.005)


@pytest.mark.parametrize(
    "classes", [["red", "green", "<b>"], [3, 1, 20], [True, False], [1.0, 2.0], ["1", "01"]]
)
def test_label_types_survive_save_and_load(classes, tmp_path):
    inputs, codes = make_blobs(
        150, centers=[[0, 0], [9, 0], [0, 9]][: len(classes)], random_state=0
    )
    labels = pd.Series(np.array(classes)[codes], name="kind")
    classifier = fit_classifier(inputs, labels, max_evaluations=60_000)
    classifier.model_.save(tmp_path / "model.json")
    loaded = Model.load(tmp_path / "model.json")
    assert loaded.predict(inputs).tolist() == labels.tolist()
    assert [*map(type, loaded.classes.tolist())] == [*map(type, classes)]
    assert (loaded.predict_proba(inputs) == classifier.predict_proba(inputs)).all()
    assert loaded.target == "kind"


def test_printed_formulas_reproduce_the_predictions():
    inputs, labels = make_blobs(150, centers=3, random_state=0)
    classifier = fit_classifier(inputs, labels, max_evaluations=60_000)
    printed = [line.split(" = ")[1] for line in str(classifier.model_).splitlines()]
    scores = np.column_stack([evaluate_law(formula, inputs) for formula in printed])
    assert (scores == classifier.decision_function(inputs)).all()
    probabilities = 1 / (1 + np.exp(-scores))
    assert classifier.predict_proba(inputs) == pytest.approx(
        probabilities / probabilities.sum(1)[:, None]
    )


def test_sample_weights_shift_the_decision_boundary():
    labels = X[:, 0] + np.random.default_rng(6).normal(0, 0.5, 400) > 2
    plain, weighted = (
        fit_classifier(X, labels),
        fit_classifier(X, labels, sample_weight=1 + 9 * labels),
    )
    assert weighted.predict(X).mean() > plain.predict(X).mean() + 0.15


def test_guesses_and_constraints_apply_to_the_log_odds():
    labels = evaluate_law("sin(9*x0)") > 0
    assert (
        fit_classifier(X, labels, guesses=["a*sin(w*x0)"], max_evaluations=1).score(X, labels)
        > 0.98
    )
    rising = fit_classifier(X, labels, monotonic={"x0": 1}, max_evaluations=50_000)
    line = np.column_stack([np.linspace(1.01, 2.99, 99), np.full((99, 2), 2)])
    assert np.diff(rising.predict_proba(line)[:, 1]).min() >= 0


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "a", "a"], "one class"),
        ([0.1, 0.2, 0.3], "continuous"),
        ([0, 1, np.nan], "NaN"),
        (pd.array(["a", "b", None]), "Row 2 of y has no label"),
        (["a", None, "b"], "Row 1 of y has no label"),
    ],
)
def test_invalid_labels_raise_with_cause(labels, cause):
    with pytest.raises(ValueError, match=cause):
        fit_classifier(X[:3], labels)


def test_rare_class_in_a_long_table_gets_a_nonconstant_formula():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 1, (60_000, 3))
    log_odds = 4 * (inputs[:, 0] + inputs[:, 1]) - 11
    labels = rng.random(60_000) < 1 / (1 + np.exp(-log_odds))
    assert set(fit_classifier(inputs, labels).model_.variables) == {"x0", "x1"}


def test_rare_class_is_predicted():
    inputs = np.random.default_rng(7).uniform(1, 3, (4000, 3))
    labels = evaluate_law("x0 + x1", inputs) > 5.8
    predicted = fit_classifier(inputs, labels).predict(inputs)
    assert 10 < labels.sum() < 30
    assert np.sum(predicted != labels) <= 4
