"""Model files and pickles that gepkit 0.1.0 wrote load completely."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gepkit import ClassModel, Model, Report
from gepkit.model.bundles import list_members

DIRECTORY = Path(__file__).parents[1] / "stored" / "models"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
TABLE = pd.read_csv(DIRECTORY / "table.csv")
X = TABLE[["speed", "mass"]]


def load_predictor(filename):
    path = DIRECTORY / filename
    return Model.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())


def summarize_formula(model):
    evidence = model.evidence
    return {
        "formula": str(model),
        "errors": [model.rmse, model.r2, model.loss_name, model.loss],
        "constants": [constant[:2] for constant in model.constants],
        "evidence": evidence and [*evidence[1:4], evidence.holdout.linear, str(evidence.holdout)],
    }


def round_numbers(value):
    """Round to 12 digits, since a file stores a squared loss only as its root."""
    return json.loads(json.dumps(value), parse_float=lambda text: f"{float(text):.12g}")


def assert_statistics_match(model, expected):
    members = list_members(model)
    assert list(map(str, members)) == expected["chosen"]
    fronts = [list(map(summarize_formula, member.front)) for member in members]
    assert round_numbers(fronts) == round_numbers(expected["fronts"])
    for member in members:
        assert member.front.chosen is member
        assert member.covariance is None
        assert [c.name for c in member.constants] == [f"c{i}" for i in range(len(member.constants))]
        assert str(member) in repr(member.front)
    if isinstance(model, ClassModel):
        assert round_numbers(model.evidence) == round_numbers(expected["accuracy"])


@pytest.mark.parametrize("filename", EXPECTED)
def test_predictions_match_the_release(filename):
    predictor, expected = load_predictor(filename), EXPECTED[filename]
    if "probabilities" in expected:
        assert predictor.predict(X[:5]).tolist() == expected["predictions"]
        np.testing.assert_allclose(predictor.predict_proba(X[:5]), expected["probabilities"])
    else:
        np.testing.assert_allclose(predictor.predict(X[:5]), expected["predictions"], rtol=1e-12)


@pytest.mark.parametrize("filename", EXPECTED)
def test_fronts_and_statistics_match_the_release_and_round_trip(filename, tmp_path):
    predictor = load_predictor(filename)
    model = getattr(predictor, "model_", predictor)
    model.save(tmp_path / "model.json")
    for loaded in (model, Model.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_statistics_match(loaded, EXPECTED[filename])


@pytest.mark.parametrize(
    ("filename", "target"),
    [
        ("regressor.pickle", "load"),
        ("targets.pickle", ["load", "strain"]),
        ("classifier.pickle", "grade"),
    ],
)
def test_unpickled_estimator_supports_score_and_clone(filename, target):
    estimator = load_predictor(filename)
    assert estimator.score(X, TABLE[target]) > 0.5
    assert clone(estimator).get_params() == estimator.get_params()
    assert "max_size=9" in repr(estimator)


@pytest.mark.parametrize("filename", ["regression.json", "loaded_model.pickle"])
def test_report_identifies_the_held_out_rows(filename):
    figure = Report(load_predictor(filename), X, TABLE["load"]).plot_predicted()
    point_counts = {line.get_label(): len(line.get_xdata()) for line in figure.axes[0].lines}
    assert (point_counts["Fitted rows"], point_counts["Held-out rows"]) == (64, 16)
