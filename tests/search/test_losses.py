import numpy as np
import pandas as pd
import pytest
from searching import NOISE, X, evaluate_law, fit_estimator, is_law
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor, QuantileRegressor

from gepkit import Model

GAS = np.random.default_rng(3).uniform([0.1, 200, 0.001], [10, 500, 0.1], (200, 3))


@pytest.mark.parametrize("deviation", [0, 100])
@pytest.mark.parametrize("corrupt", [lambda y: 10 * y, lambda y: 0 * y, lambda y: 0 * y + 9.999e9])
def test_huber_recovers_the_ideal_gas_among_gross_outliers(corrupt, deviation):
    y = evaluate_law("8.314*x0*x1/x2", GAS) + deviation * NOISE[:200]
    y[::20] = corrupt(y[::20])
    model = fit_estimator(GAS, y, loss="huber").model_
    assert is_law(model, "8.314*x0*x1/x2", 1e-4, GAS)


def compute_log_cosh(y, predicted):
    return np.logaddexp(y - predicted, predicted - y)


@pytest.mark.parametrize(
    "loss", ["absolute", "huber", "relative", "quantile", "poisson", compute_log_cosh]
)
def test_every_loss_recovers_an_exact_law(loss):
    law = "2.37*x0*sin(x1) + x2"
    assert is_law(
        fit_estimator(X, evaluate_law(law), loss=loss, max_evaluations=600_000).model_, law, 1e-6
    )


@pytest.mark.parametrize("loss", ["absolute", "huber", compute_log_cosh])
def test_one_sided_outliers_do_not_bias_a_robust_loss(loss):
    y = evaluate_law("2.37*x0*x1") + 0.05 * NOISE + 30 * (np.arange(400) % 20 == 0)
    assert is_law(fit_estimator(X, y, loss=loss).model_, "2.37*x0*x1", 0.02)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantile_loss_matches_quantile_regression(quantile):
    y = 3.77 * X[:, 0] + 1.31 + 0.3 * X[:, 0] * NOISE
    model = fit_estimator(X[:, :1], y, loss="quantile", quantile=quantile).model_
    line = QuantileRegressor(quantile=quantile, alpha=0).fit(X[:, :1], y).predict(X[:, :1])
    loss = metrics.mean_pinball_loss(y, model.predict(X), alpha=quantile)
    assert model.loss == pytest.approx(loss)
    assert loss == pytest.approx(metrics.mean_pinball_loss(y, line, alpha=quantile), rel=0.03)
    assert np.mean(y < model.predict(X)) == pytest.approx(quantile, abs=0.04)


def test_poisson_loss_matches_a_generalised_linear_model():
    y = np.random.default_rng(4).poisson(evaluate_law("exp(1.63*x0 - 1.17*x1)"))
    model = fit_estimator(X, y, loss="poisson", max_evaluations=600_000).model_
    rates = PoissonRegressor(alpha=0).fit(X[:, :2], y).predict(X[:, :2])
    assert model.loss == pytest.approx(metrics.mean_poisson_deviance(y, model.predict(X)))
    assert model.loss == pytest.approx(metrics.mean_poisson_deviance(y, rates), rel=0.06)


def test_relative_loss_bounds_the_error_of_small_values():
    truth = evaluate_law("exp(6*x0) + 900*x1")
    y = truth * (1 + 0.01 * NOISE)
    model = fit_estimator(X, y, loss="relative", max_evaluations=10**6).model_
    assert np.abs(model.predict(X) / truth - 1).max() < 0.02
    assert model.loss == pytest.approx(np.mean((model.predict(X) / y - 1) ** 2))
    assert model.r2 == pytest.approx(metrics.r2_score(y, model.predict(X)))


def test_proportional_noise_gives_small_relative_errors_over_five_decades():
    truth = evaluate_law("0.731*x0**3.85/x1**2", X**2)
    model = fit_estimator(X**2, truth * (1 + 0.03 * NOISE)).model_
    assert np.median(np.abs(model.predict(X**2) / truth - 1)) < 0.03
    assert model.variables == ["x0", "x1"]


def test_weights_are_inverse_variances():
    deviations = np.where(np.arange(400) < 40, 0.001, 3)
    y = evaluate_law("2.3713*x0*x1") + deviations * NOISE
    model = fit_estimator(X, y, sample_weight=deviations**-2).model_
    assert is_law(model, "2.3713*x0*x1", 1e-4)
    assert model.r2 == pytest.approx(
        metrics.r2_score(y, model.predict(X), sample_weight=deviations**-2)
    )


def test_zero_weight_rows_are_ignored():
    y, weights = evaluate_law("x0/x1"), np.arange(400) % 3
    regressor = fit_estimator(X, np.where(weights, y, 1e9), sample_weight=weights)
    assert (str(regressor.model_), regressor.stop_reason_) == ("x0/x1", "exact fit")


def test_absolute_loss_gives_the_standard_error_of_a_median():
    model = fit_estimator(X[:, :1], 2.3713 * X[:, 0] + 0.1 * NOISE, loss="absolute").model_
    expected = 0.1 * np.sqrt(np.pi / 2 / np.sum(X[:, 0] ** 2))
    assert model.constants[0].standard_error == pytest.approx(expected, rel=0.3)


def test_several_targets_share_a_budget_and_a_file(tmp_path):
    y = pd.DataFrame(
        {"ratio": evaluate_law("x0/x1"), "wave": evaluate_law("sin(x2)") + 0.01 * NOISE}
    )
    regressor = fit_estimator(X, y)
    assert str(regressor.model_) == "ratio = x0/x1\nwave = sin(x2)"
    assert (regressor.n_evaluations_, regressor.stop_reason_) == (200_000, "budget spent")
    assert regressor.model_["wave"] is regressor.front_[1].chosen
    regressor.model_.save(tmp_path / "model.json")
    assert (Model.load(tmp_path / "model.json").predict(X) == regressor.predict(X)).all()
    assert regressor.predict(X).shape == (400, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": "hubert"}, "must be a function or one of"),
        ({"loss": "quantile", "quantile": 1}, "between 0 and 1"),
        ({"loss": "poisson"}, "Row 1 of y is negative"),
        ({"loss": "relative"}, "Row 2 of y is zero"),
        ({"loss": lambda y, p: np.mean((y - p) ** 2)}, "a finite loss for each row"),
        ({"loss": lambda y, p: -abs(y - p)}, "least where"),
        ({"loss": lambda y, p: max(y - p, 0)}, "two arrays"),
        ({"sample_weight": [1, 2]}, "sample_weight has shape"),
        ({"sample_weight": [1, -2, 1]}, "Row 1 of sample_weight is negative"),
        ({"sample_weight": [1, np.nan, 1]}, "Row 1 of sample_weight has a missing"),
    ],
)
def test_invalid_loss_or_weight_raises_with_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_estimator(X[:3], [1, -1, 0], **options)


@pytest.mark.parametrize("seed", range(3))
def test_overflow_on_sparse_counts_is_not_an_exact_fit(seed):
    y = np.random.default_rng(seed).poisson(0.03 * X[:, 0] ** 2)
    assert (
        fit_estimator(X, y, loss="poisson", max_evaluations=300_000).stop_reason_ == "budget spent"
    )


def test_importance_sampling_includes_high_weight_rows():
    inputs = np.random.default_rng(5).uniform(1, 3, (60_000, 3))
    matters = np.arange(60_000) % 1000 == 7
    y = np.where(matters, evaluate_law("2*x0*x1", inputs), evaluate_law("x0 + x2", inputs))
    assert is_law(
        fit_estimator(inputs, y, sample_weight=np.where(matters, 1, 1e-9)).model_, "2*x0*x1", 1e-4
    )


def test_zero_weight_rows_do_not_affect_input_ranges():
    inputs, y = np.vstack([X, [-999, 1, 1]]), np.r_[evaluate_law("sqrt(x0)*x1"), 0]
    options = {"loss": "relative", "monotonic": {"x0": 1}, "sample_weight": y != 0}
    assert is_law(fit_estimator(inputs, y, **options).model_, "sqrt(x0)*x1")


def test_huber_rejects_a_mostly_constant_target():
    with pytest.raises(ValueError, match="Most of y is 0"):
        fit_estimator(X, evaluate_law("max(x0 - 2.5, 0)"), loss="huber")


def test_weighted_search_respects_max_evaluations():
    law, inputs = "7.31*x0**2*x1", X[:150] ** 2
    regressor = fit_estimator(
        inputs, evaluate_law(law, inputs) * (1 + 0.03 * NOISE[:150]), max_evaluations=10**6
    )
    assert is_law(regressor.model_, law, 0.05, inputs)
    assert regressor.n_evaluations_ == 10**6
