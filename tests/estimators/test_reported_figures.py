"""Each figure that gepkit reports equals the one computed from `predict`, on the rows it names."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hard_rows import KINDS, draw_table
from known_laws import add_recording_errors
from sklearn.metrics import r2_score

from gepkit import Model, SymbolicRegressor
from gepkit.cli.main import main

CASES = pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(4)]
)


def draw_case(kind, seed):
    """Every other table also has recording errors."""
    rng = np.random.default_rng([7, seed, KINDS.index(kind)])
    X, y = draw_table(kind, rng, row_counts=[60, 150, 400])
    return X, add_recording_errors(y, rng) if seed % 2 else y


def compute_errors(model, X, y):
    predicted = model.predict(X)
    if not np.isfinite(predicted).all():
        return [np.nan, np.nan]
    return [np.sqrt(np.mean((predicted - y) ** 2)), r2_score(y, predicted)]


def assert_errors(reported, model, X, y):
    reported = np.array([reported["rmse"], reported["r2"]], float)
    assert reported == pytest.approx(compute_errors(model, X, y), rel=1e-6, abs=1e-9, nan_ok=True)


def assert_covers(interval, model, X, y):
    predicted = model.predict(X)
    offset = np.inf if interval["offset"] is None else interval["offset"]
    margin = offset + interval["share"] * np.abs(predicted)
    assert np.mean(~(np.abs(y - predicted) > margin * (1 + 1e-9))) >= interval["level"]


@CASES
def test_estimator_figures_match_its_predictions(kind, seed):
    X, y = draw_case(kind, seed)
    regressor = SymbolicRegressor(None, 40_000, random_state=0, verbose=False).fit(X, y)
    kept = np.delete(np.arange(len(y)), regressor.outliers_)
    for model, record in zip(regressor.front_, regressor.front_.to_records(), strict=True):
        assert_errors(record, model, X, y)
        assert model.loss == pytest.approx(model.rmse**2, nan_ok=True)
        assert (model.without_outliers is None) == (len(kept) == len(y))
        if model.without_outliers:
            assert_errors(model.without_outliers._asdict(), model, X[kept], y[kept])


@CASES
def test_command_line_figures_match_its_predictions(kind, seed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = draw_case(kind, seed)
    pd.DataFrame(np.c_[X, y], columns=[*"abcy"]).to_csv("t.csv", index=False)
    options = ["--hold-out", "last" if seed < 2 else "random", "--evaluations", "40000"]
    assert main(["fit", "t.csv", "--seed", "0", "--json", "--output", "m.json", *options]) == 0
    result, model = json.loads(capsys.readouterr().out), Model.load("m.json")
    held_out = model.evidence.holdout.get_mask_for_table(X, y)
    is_sound = ~np.isin(np.arange(len(y)) + 2, result["outlier_lines"])
    assert (result["rows"], result["held_out"]["rows"]) == (len(y), held_out.sum())
    assert_errors(result, model, X, y)
    for entry, member in zip(result["front"], model.front, strict=True):
        assert_errors(entry, member, X[~held_out], y[~held_out])
        assert_errors(entry["held_out"], member, X[held_out], y[held_out])
    first, second = result["held_out"], result["held_out"]["without_outliers"]
    assert_errors(first["linear_fit"], model.evidence.holdout.linear, X[held_out], y[held_out])
    for figures, rows in ((first, held_out), (second or first, held_out & is_sound)):
        assert_errors(figures, model, X[rows], y[rows])
        assert_covers(figures["interval"], model, X[rows], y[rows])
    if seed == 1:  # Drawing a page takes a second.
        assert main(["report", "m.json", "t.csv", "--output", "p.html"]) == 0
        page = (tmp_path / "p.html").read_text("utf-8").replace(",", "")
        for label, rows in (("Held-out rows", held_out), ("Fitted rows", ~held_out)):
            count, rmse = re.search(rf"{label}</th><td>(\d+)</td>\s*<td>(.*?)<", page).groups()
            expected = rows.sum(), compute_errors(model, X[rows], y[rows])[0]
            assert (int(count), float(rmse)) == pytest.approx(expected, rel=1e-3)
