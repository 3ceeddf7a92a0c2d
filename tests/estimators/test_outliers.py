"""By default a row is left out only as a recording error, and every figure still counts it."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from gepkit import Model, Report, SymbolicClassifier, SymbolicRegressor
from gepkit.data.recording_errors import find_isolated_codes, find_recording_errors
from gepkit.estimators.pilot import has_suspect_values

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 5, (200, 3))
LAW = 2.5 * X[:, 0] * X[:, 1] / X[:, 2]
NOISE = RNG.normal(size=200)


def fit_regressor(inputs, y, evaluations=200_000, sample_weight=None, **parameters):
    parameters = {"random_state": 0, "verbose": False, **parameters}
    return SymbolicRegressor(None, evaluations, **parameters).fit(inputs, y, sample_weight)


def replace_rows(rows, values, original=LAW):
    changed = original.copy()
    changed[rows] = values
    return changed


@pytest.mark.parametrize("deviation", [0, 0.01])
@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([7], 9999),
        (list(range(0, 200, 4)), -999),
        ([3, 50, 120], 10 * LAW[[3, 50, 120]]),
        ([11, 12, 90, 91], [LAW[11] / 100, 9.9e37, LAW[90] * 1000, -9999]),
    ],
    ids=["one code", "many codes", "shifted points", "mixed"],
)
def test_recording_errors_are_left_out_of_the_fit_but_counted(rows, values, deviation):
    y = replace_rows(rows, values, LAW + deviation * NOISE)
    regressor = fit_regressor(X, y)
    assert str(regressor.model_) == "2.5*x0*x1/x2"
    assert regressor.outliers_.tolist() == rows
    assert regressor.model_.without_outliers.rmse == pytest.approx(deviation, rel=0.2, abs=1e-9)
    for model in regressor.front_:
        assert model.r2 == pytest.approx(r2_score(y, model.predict(X)))
    assert "RMSE w/o outliers" in str(regressor.front_)


def test_checkpoints_count_recording_errors(tmp_path):
    y, models = replace_rows([3, 50], 100 * LAW[[3, 50]], LAW + 0.01 * NOISE), []
    path = tmp_path / "model.json"
    regressor = fit_regressor(
        X, y, checkpoint=path, callback=lambda now: models.append(now.model())
    )
    assert Model.load(path).without_outliers == regressor.model_.without_outliers
    assert regressor.n_evaluations_ == 200_000
    for model in (*models, Model.load(path)):
        assert model.r2 == pytest.approx(r2_score(y, model.predict(X)))


def test_named_loss_keeps_every_row():
    y = replace_rows([7], 9999)
    regressor = fit_regressor(replace_rows((9, 0), -999, X), y, 2000, loss="squared", max_size=1)
    assert regressor.predict(X[:1])[0] == pytest.approx(y.mean(), rel=0.5)
    assert len(regressor.outliers_) == 0


def test_outliers_are_listed_per_target_by_original_row_index(capsys):
    y, weights = np.c_[replace_rows([7], 9999), X[:, 0]], np.r_[0, 0, np.ones(198)]
    regressor = fit_regressor(X, y, sample_weight=weights, verbose=True)
    assert [rows.tolist() for rows in regressor.outliers_] == [[7], []]
    assert "Left 1 row(s) out of the fit, whose y0 is a missing-value" in capsys.readouterr().err


def test_form_is_fitted_without_recording_errors():
    assert fit_regressor(X, replace_rows([7], 9999), form="f(x0, x1)/x2").score(X, LAW) > 1 - 1e-12


def test_code_that_the_formula_predicts_is_kept():
    quantities = np.r_[RNG.integers(2, 40, 97), -1, -1, -1].astype(float)
    regressor = fit_regressor(np.c_[quantities, X[:100, 0]], 999 * quantities)
    assert (str(regressor.model_), len(regressor.outliers_)) == ("999*x0", 0)


PLANS = np.arange(200) % 3
IS_REFUND = np.arange(200) < 3
QUANTITIES = np.where(IS_REFUND, 1, 1 + np.arange(200) % 17)


@pytest.mark.parametrize(
    ("inputs", "y"),
    [
        (np.c_[PLANS == 1, PLANS == 2, X], np.choose(PLANS, [9.0, 19, 999])),
        (X, np.where(X[:, 0] > 3, 999.0, 499)),
        (X, np.minimum(100 * X[:, 0] * X[:, 1], 999)),
        (np.c_[QUANTITIES, IS_REFUND, X], 999.0 * QUANTITIES * (1 - 2 * IS_REFUND)),
        (np.c_[np.choose(PLANS, [9.0, 49, 999]), X], LAW),
        (X, LAW * np.where(X[:, 0] > 4.8, 10, 1)),
        (np.arange(30.0)[:, None], 2 + 200 * np.exp(-6 * np.arange(30)) + 0.01 * NOISE[:30]),
    ],
    ids=[
        "price list",
        "step",
        "saturation",
        "refund flag",
        "input level",
        "tenfold regime",
        "steep start",
    ],
)
def test_real_values_that_resemble_recording_errors_are_kept(inputs, y):
    assert len(fit_regressor(inputs, y, 100_000).outliers_) == 0


@pytest.mark.parametrize(
    ("inputs", "y", "rows"),
    [
        (X, replace_rows([3], 10_130, 1013 + 0.5 * NOISE), [3]),
        (X[:15], replace_rows([2, 9], 10 * LAW[[2, 9]])[:15], [2, 9]),
        (X, replace_rows(slice(5), -999, 300 * LAW * np.exp(0.3 * NOISE)), [0, 1, 2, 3, 4]),
        (np.c_[range(200), X], replace_rows(slice(50, 54), -999), [50, 51, 52, 53]),
    ],
    ids=["constant", "few rows", "strong noise", "gap in a log"],
)
def test_recording_errors_are_found_in_difficult_tables(inputs, y, rows):
    assert fit_regressor(inputs, y).outliers_.tolist() == rows


def test_extreme_row_of_a_long_table_is_screened():
    inputs = np.random.default_rng(2).uniform(1, 5, (200_000, 2))
    y = inputs.prod(axis=1)
    assert all(has_suspect_values(inputs, replace_rows(row, 1e6 * y[row], y)) for row in range(4))


def test_code_in_an_input_is_read_as_missing(capsys):
    inputs = replace_rows(([4, 9, 30], 1), 9999, X)
    regressor = fit_regressor(inputs, LAW, verbose=True)
    assert (str(regressor.model_), regressor.outliers_.tolist()) == ("2.5*x0*x1/x2", [4, 9, 30])
    assert regressor.model_.ranges["x1"][1] < 5
    assert "Left 3 row(s) out of the fit, whose x1" in capsys.readouterr().err
    assert (
        "3 further row(s) have a missing-value" in Report(regressor.model_, inputs, LAW).to_html()
    )
    classifier = SymbolicClassifier(None, 2000, verbose=False).fit(inputs, LAW > 7)
    assert classifier.outliers_.tolist() == [4, 9, 30]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([1, 2, 9999, np.nan], [2]),
        ([-300, 5000, -999, 9.9e37], [2, 3]),
        ([199, 499, 999], []),
        ([0, 999, 0], []),
        ([-700, 3, -999], []),
        ([999, 999], []),
    ],
)
def test_only_isolated_codes_count_in_an_input(column, expected):
    for dtype in (np.float32, np.float64):
        assert np.flatnonzero(find_isolated_codes(np.array(column, dtype))).tolist() == expected


IS_RARE = (X > 3.6).all(axis=1)
MEASURED = {
    "rare regime": LAW + 300 * IS_RARE + 0.01 * NOISE,
    "large claims": LAW * np.where(np.arange(200) % 14 == 0, np.exp(3 + NOISE), 1),
    "long tail of integers": replace_rows([0], 999, np.round(40 * np.exp(2 * NOISE))),
    "one spike": replace_rows([7], 37 * LAW[7], LAW + 0.01 * NOISE),
    "outages": replace_rows([7, 8, 100], 0),
    "mostly zero": np.where(NOISE > 1.7, 1000 * LAW, 0),
    "two round levels": np.where(IS_RARE, 10.0, 1.0),
    "noise that hides a power of ten": replace_rows([7], 10 * LAW[7], LAW * (1 + 0.2 * NOISE)),
}


@pytest.mark.parametrize("name", MEASURED)
def test_rows_that_are_only_hard_to_predict_are_kept(name):
    regressor = fit_regressor(X, MEASURED[name], 100_000)
    assert len(regressor.outliers_) == 0
    assert regressor.model_.r2 == pytest.approx(regressor.score(X, MEASURED[name]))
    assert regressor.predict(X).sum() == pytest.approx(MEASURED[name].sum(), rel=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_largest_of_ten_rows_is_kept(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (inputs := rng.uniform(0, 2, (10, 3))).T
    assert (
        len(fit_regressor(inputs, 1 + 4 * a / (b * c) + rng.normal(0, 0.05, 10), 50_000).outliers_)
        == 0
    )


def test_random_spikes_seldom_match_a_power_of_ten():
    rng, match_count = np.random.default_rng(1), 0
    for deviation in rng.choice([0.001, 0.003, 0.01, 0.03], 1000):
        y = LAW * (1 + deviation * rng.normal(size=200))
        y[: rng.integers(1, 4)] *= 10 ** rng.uniform(0.5, 3.5)
        match_count += find_recording_errors(y, LAW).any()
    assert match_count < 25


def test_smooth_table_gets_no_pilot_search():
    assert not has_suspect_values(X, LAW + 0.01 * NOISE)
    assert has_suspect_values(X, replace_rows([7], LAW[7] / 10))


def test_interrupt_during_the_pilot_search_keeps_its_formula():
    y = replace_rows([3, 50, 120], 9999, LAW + 0.01 * NOISE)
    regressor = fit_regressor(X, y, 10**7, callback=lambda progress: progress.evaluations > 30_000)
    assert regressor.stop_reason_ == "interrupted"
    assert regressor.score(X, LAW) > 0.999


@pytest.mark.parametrize("deviation", [0, 0.01])
def test_robust_loss_fits_through_arbitrary_errors(deviation):
    rows = np.arange(0, 200, 10)
    y = replace_rows(rows, np.r_[LAW[1:11], 0, -3e7, 40 * NOISE[:8]], LAW + deviation * NOISE)
    regressor = fit_regressor(X, y, 500_000, loss="robust")
    assert (str(regressor.model_), len(regressor.outliers_)) == ("2.5*x0*x1/x2", 0)
    assert regressor.model_.loss == pytest.approx(deviation, rel=0.7, abs=1e-9)
    assert regressor.model_.r2 == pytest.approx(regressor.score(X, y))


def test_robust_standard_error_is_near_that_of_least_squares():
    model = fit_regressor(X[:, :1], 2.3713 * X[:, 0] + 0.1 * NOISE, loss="robust").model_
    expected = 0.1 / np.linalg.norm(X[:, 0])
    assert model.constants[0].standard_error == pytest.approx(expected, rel=0.3)


def test_errors_are_unweighted_after_a_search_with_noise_weights():
    y = np.exp(2 * X[:, 0]) * X[:, 1] * (1 + 0.02 * NOISE)
    for model in fit_regressor(X, y).front_:
        assert model.rmse == pytest.approx(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
