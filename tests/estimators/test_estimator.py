import itertools
import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from searching import fit_estimator
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from gepkit import Model, SymbolicClassifier, SymbolicRegressor
from gepkit.functions import Builtin

X = np.random.default_rng(0).uniform(1, 3, (300, 3))
NOISE = np.random.default_rng(1).normal(size=300)


@pytest.mark.parametrize(
    "law",
    [
        "2.5*x0*x1 - 7*x2 + 3",
        "0.37*x0**1.5*x1/x2**2",
        "x0*cos(x1 + x2)",
        "1/(x0 + 4*x1*x2)",
        "-sqrt(x0**2 + 3*x1)",
        "x0*x1*(1 + exp(-x2))",
    ],
)
def test_exact_recovery_stops_the_search(law):
    truth = Model.parse(law)
    regressor = fit_estimator(X, truth.predict(X), max_evaluations=5_000_000)
    assert regressor.stop_reason_ == "exact fit"
    assert regressor.model_.size <= truth.size + 4
    assert regressor.predict(5 * X) == pytest.approx(truth.predict(5 * X), rel=1e-9)


def test_extreme_scales_and_column_names_are_preserved():
    frame = pd.DataFrame(X * [1e-34, 1e30, -1], columns=["h [J s]", "mass", "lambda"])
    regressor = fit_estimator(frame, 4 * frame["h [J s]"] / frame["mass"] * frame["lambda"] * 1e30)
    assert str(regressor.model_) == "4e+30*`lambda`*`h [J s]`/mass"
    assert list(regressor.predict(frame.iloc[:, ::-1])) == list(regressor.predict(frame))


def test_measured_constant_is_not_quantized():
    model = fit_estimator(X, 2.95 * X[:, 0] * X[:, 1] + 0.01 * NOISE).model_
    constant, *factors = str(model).split("*")
    assert (float(constant), factors) == (pytest.approx(2.95, abs=5e-4), ["x0", "x1"])
    assert len(constant) <= 6


@pytest.mark.parametrize("row_count", [10, 40, 300])
def test_pure_noise_gives_a_constant(row_count):
    assert fit_estimator(X[:row_count], 5 + NOISE[:row_count]).model_.size == 1


def test_front_is_sorted_and_printed_formulas_match_their_errors():
    y = np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 + 0.1 * NOISE
    regressor = fit_estimator(X, y, max_size=20)
    front = regressor.front_
    assert len(front) > 3
    assert regressor.model_ in front
    for smaller, larger in itertools.pairwise(front):
        assert smaller.size < larger.size <= 20
        assert smaller.rmse > larger.rmse
    for model, line in zip(front, str(front).splitlines()[1:], strict=True):
        printed = Model.parse(line.split("  ")[-1])
        assert np.sqrt(np.mean((printed.predict(X) - y) ** 2)) == pytest.approx(model.rmse)
    assert regressor.score(X, y) == pytest.approx(regressor.model_.r2)
    assert pickle.loads(pickle.dumps(regressor)).front_ == front


def test_seed_gives_the_same_result_on_any_thread_count():
    y = np.tanh(X[:, 0] - X[:, 1]) * X[:, 2] + 0.1 * NOISE
    one, two = (
        fit_estimator(X, y, max_evaluations=50_001),
        fit_estimator(X, y, max_evaluations=50_001, n_jobs=2),
    )
    assert one.front_ == two.front_
    assert one.n_evaluations_ == 50_001


def test_only_the_given_functions_are_used():
    front = fit_estimator(X, np.exp(X[:, 0]) / X[:, 1], functions=["+", "*", np.sin]).front_
    used = {s.name for model in front for s in model.formula if isinstance(s, Builtin)}
    assert "sin" in used
    assert used <= {"add", "sub", "neg", "mul", "square", "pow", "sin"}


@pytest.mark.parametrize(
    ("inputs", "y", "expected"),
    [
        ([[1.0]], [3.0], "3"),
        (X, np.zeros(300), "0"),
        (np.ones((4, 2)), [1, 2, 3, 4], "2.5"),
        (np.arange(-5, 6).reshape(-1, 1), np.arange(-5, 6) ** 2, "x0**2"),
    ],
)
def test_degenerate_tables_give_minimal_formulas(inputs, y, expected):
    assert str(fit_estimator(inputs, y).model_) == expected


def test_law_is_recovered_from_a_subsampled_table():
    inputs = np.random.default_rng(2).uniform(1, 3, (40_000, 2))
    y = inputs[:, 0] / inputs[:, 1]
    assert str(fit_estimator(inputs, y).model_) == "x0/x1"


@pytest.mark.parametrize(
    ("inputs", "y", "cause"),
    [
        ([[1, 2], [3, np.nan]], [1, 2], r"Row 1 of column 'x1' has a missing value \(NaN\)"),
        ([[1], [2]], [np.inf, 2], "Row 0 of y has an infinity"),
        ([[1], [2]], [1, 2, 3], "X has 2 rows but y has 3"),
        (np.empty((0, 2)), [], "no rows"),
        (pd.DataFrame({"age": [1, "old"]}), [1, 2], "Row 1 of column 'age' has 'old'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], "more than one column named 'a'"),
        ([1, 2], [1, 2], "reshape"),
        ([[1], [2]], np.ones((2, 2, 2)), "y must be one column"),
    ],
)
def test_invalid_data_raises_with_cause(inputs, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit_estimator(inputs, y)


@pytest.mark.parametrize(
    "options",
    [
        {"max_time": 0},
        {"max_size": 0},
        {"max_depth": 1.5},
        {"max_evaluations": 0.5},
        {"functions": "+*"},
        {"n_jobs": 0},
    ],
)
def test_invalid_parameter_error_names_the_parameter(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit_estimator(X, NOISE, **options)


def test_predict_rejects_wrong_width_and_nan():
    regressor = fit_estimator(X, X[:, 0])
    with pytest.raises(ValueError, match="4 features"):
        regressor.predict(np.ones((2, 4)))
    with pytest.raises(ValueError, match="NaN"):
        regressor.predict([[np.nan, 1, 1]])


def test_sigint_stops_the_search_and_retains_the_best_model():
    epochs = []

    def interrupt_in_the_third_epoch(progress):
        epochs.append(progress)
        if len(epochs) == 3:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        regressor = fit_estimator(
            X, 5 * X[:, 0] + NOISE, max_evaluations=10**7, callback=interrupt_in_the_third_epoch
        )
    finally:
        after = signal.signal(signal.SIGINT, before)
    assert (len(epochs), regressor.stop_reason_) == (3, "interrupted")
    assert regressor.model_.r2 > 0.8
    assert after is signal.default_int_handler


def test_regressor_supports_cross_validation():
    regressor = SymbolicRegressor(max_evaluations=20_000, random_state=0, verbose=False)
    assert min(cross_val_score(regressor, X, X[:, 0] * X[:, 2], cv=2)) > 0.999


def test_formula_is_defined_on_rows_outside_the_sample():
    rng = np.random.default_rng(3)
    inputs = np.sort(rng.uniform(1, 5, (50_000, 2)), axis=1)
    y = np.log(inputs[:, 1] - inputs[:, 0])
    inputs[5, 1] = inputs[5, 0]
    regressor = fit_estimator(inputs, y, max_evaluations=500_000)
    assert regressor.stop_reason_ == "budget spent"
    assert regressor.model_.r2 > 0.9


def test_exact_fit_requires_every_row():
    inputs = np.random.default_rng(3).uniform(1, 5, (100_000, 1))
    y = 2 * inputs[:, 0]
    y[[10, 20, 30]] += 1
    regressor = fit_estimator(inputs, y)
    assert (regressor.stop_reason_, len(regressor.outliers_)) == ("budget spent", 0)


def test_small_signal_on_a_large_offset_is_fitted():
    inputs = X.astype(np.float32)
    assert fit_estimator(inputs, 101325 + 0.01 * X[:, 0] * X[:, 1]).model_.r2 > 0.999999


def test_timestamp_differences_retain_precision():
    times = 1.7e9 + 25 * X[:, :2]
    assert str(fit_estimator(times, times[:, 1] - times[:, 0]).model_) == "x1 - x0"


def test_five_rows_give_a_linear_model():
    model = fit_estimator([[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.9, 11.1]).model_
    assert model.size <= 5
    assert model.r2 > 0.99


@pytest.mark.parametrize(("law", "noise"), [("x0 + x1", 0), ("x2 + x0*x1", 0), ("x0*x1", 0.1)])
def test_formula_of_exactly_max_size_is_found(law, noise):
    truth = Model.parse(law)
    model = fit_estimator(X, truth.predict(X) + noise * NOISE, max_size=truth.size).model_
    assert str(model) == law


@pytest.mark.parametrize("kind", [SymbolicRegressor, SymbolicClassifier])
def test_estimator_passes_scikit_learn_checks(kind):
    check_estimator(
        kind(max_evaluations=3000, verbose=False),
        expected_failed_checks={
            "check_sample_weight_equivalence_on_dense_data": "Rows are drawn at random."
        },
        on_skip=None,
    )
