"""Small inputs that other libraries' estimators get wrong."""

import ast
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from searching import fit_estimator

import gepkit
from gepkit import Model, SymbolicRegressor

X = np.random.default_rng(0).uniform(1, 3, (200, 3))
NOISE = np.random.default_rng(1).normal(size=200)


@pytest.mark.parametrize(
    "names", [["S", "N", "E"], ["I", "add", "sin"], ["lambda", "w/c ratio", "humidity %"]]
)
def test_any_column_name_remains_a_variable_in_every_export(names):
    frame, y = pd.DataFrame(X, columns=names), X[:, 0] * X[:, 1] / X[:, 2]
    regressor = fit_estimator(frame, y)
    model, scope = regressor.model_, {}
    exec(model.to_code("numpy"), scope)
    assert model.to_sympy().free_symbols == set(map(sympy.Symbol, names))
    assert regressor.predict(frame) == pytest.approx(y)
    assert Model.parse(str(model)).predict(frame) == pytest.approx(y)
    assert scope["model"](*X.T) == pytest.approx(y)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_single_column_input_is_fitted(form):
    inputs, y = form(X[:, :1]), 3 * X[:, 0] ** 2
    assert fit_estimator(inputs, y).predict(inputs) == pytest.approx(y)


def test_printed_logarithm_predicts_on_a_new_frame():
    printed = str(fit_estimator(pd.DataFrame({"x": X[:, 0]}), np.log(X[:, 0])).model_)
    assert Model.parse(printed).predict(pd.DataFrame({"x": [np.e, 1]})) == pytest.approx([1, 0])


@pytest.mark.parametrize(
    "functions", [["+", "*", "exp"], ["+", "*", "pow"], ["+", "*", "log", "sqrt", "/"]]
)
def test_undefined_and_overflowing_candidates_are_discarded(functions):
    inputs = np.round((X - 2) * 900)
    inputs[0] = 0, -8, 0.5
    y = inputs[:, 0] * inputs[:, 1] + 1e3 * NOISE
    regressor = fit_estimator(inputs, y, functions=functions)
    assert regressor.score(inputs, y) > 0.999
    assert all(np.isfinite(model.predict(inputs)).all() for model in regressor.front_)


def test_root_of_a_negative_number_is_nan():
    assert np.isnan(Model.parse("x0**0.5 + (-8)**x0").predict([[-8.0], [0.5]])).all()


def test_best_formula_is_retained_in_a_longer_search():
    y = 2 * X[:, 0] + 0.1 * NOISE
    early, late = (fit_estimator(X, y, max_evaluations=n).front_ for n in (5_000, 500_000))
    assert early.chosen.variables == late.chosen.variables == ["x0"]
    assert late.chosen.rmse <= early.chosen.rmse * (1 + 1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_input_arrays_are_not_mutated(dtype):
    inputs = np.asfortranarray(np.round(X - 2), dtype)
    y = (inputs[:, 0] + NOISE).astype(dtype)
    before = inputs.copy(), y.copy()
    fit_estimator(inputs, y, functions=["+", "/", "protected_div"], max_evaluations=5_000).predict(
        inputs
    )
    assert np.array_equal(inputs, before[0]) and np.array_equal(y, before[1])


def test_memory_does_not_grow_with_the_length_of_a_search():
    def measure_peak_memory(n_evaluations):
        tracemalloc.start()
        try:
            fit_estimator(X[:30], NOISE[:30], max_evaluations=n_evaluations)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fit_estimator(
        X[:30], NOISE[:30]
    )  # Whatever compiling and importing allocate is not the search's.
    assert measure_peak_memory(500_000) < 1.5 * measure_peak_memory(50_000)


def test_source_uses_no_private_scikit_learn_api_or_setuptools():
    for path in Path(gepkit.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                words = ast.unparse(node).replace(".", " ").split()
                assert not {"pkg_resources", "setuptools", "distutils"}.intersection(words), path
                assert "sklearn" not in words or not any(w.startswith("_") for w in words), path
            elif isinstance(node, ast.Attribute):
                assert node.attr not in ("_validate_data", "_check_n_features", "_get_tags"), path


def test_fraction_is_rounded_when_division_is_unavailable():
    inputs = np.random.default_rng(0).uniform(1, 3, (100, 1))
    y = np.cos(inputs[:, 0]) / 3 + np.random.default_rng(1).normal(0, 0.003, 100)
    regressor = SymbolicRegressor(None, 20_000, ["cos"], random_state=0, verbose=False)
    assert str(regressor.fit(inputs, y).model_) == "0.3333*cos(x0)"


@pytest.mark.parametrize("law", ["50/x0**9 + 1", "100/x0**6 - 10/x0**3", "100*exp(5 - 5*x0) + 1"])
def test_law_with_a_dominant_first_row_is_preferred_to_a_constant(law):
    inputs = np.arange(1.0, 31)[:, None]
    y = gepkit.Model.parse(law).predict(inputs) + np.random.default_rng(0).normal(0, 0.01, 30)
    regressor = SymbolicRegressor(None, 100_000, random_state=0, verbose=False).fit(inputs, y)
    assert regressor.score(inputs, y) > 0.999
