import numpy as np
import pytest
from samples import parse_tree
from searching import NOISE, X, evaluate_law, fit_estimator, is_law

from gepkit import Model
from gepkit.core.karva import get_argument_starts, get_depth
from gepkit.search.refinement.linker_fit import Fit
from gepkit.search.selection import refinement_queue


@pytest.mark.parametrize(
    "law",
    ["x1*sin(2.37*x0)", "x2*log(x0 + 0.413)", "x0/(x1 + 7.19)", "x1*tanh(0.0271*x0**4)"],
)
def test_inner_constant_is_recovered_to_full_precision(law):
    model = fit_estimator(X, evaluate_law(law), max_evaluations=10_000_000).model_
    assert is_law(model, law, 1e-12)
    assert model.size <= Model.parse(law).size + 2


def test_constants_are_recovered_at_extreme_input_scales():
    inputs = X * [1e-9, 4e13, 300]
    law = "x1*exp(-7.3e8*x0)*cos(0.0123*x2)"
    regressor = fit_estimator(inputs, evaluate_law(law, inputs), max_evaluations=10_000_000)
    assert regressor.predict(1.5 * inputs) == pytest.approx(
        evaluate_law(law, 1.5 * inputs), rel=1e-8
    )


def test_standard_errors_match_least_squares():
    y = 2.37 * X[:, 0] - 0.713 * X[:, 1] ** 2 + 5.77 + 0.05 * NOISE
    model = fit_estimator(X, y).model_
    terms = np.column_stack([X[:, 0], X[:, 1] ** 2, np.ones(len(X))])
    expected = 0.05 * np.sqrt(np.diag(np.linalg.inv(terms.T @ terms)))
    assert [c.value for c in model.constants] == pytest.approx([2.37, 0.713, 5.77], rel=0.01)
    assert [c.standard_error for c in model.constants] == pytest.approx(expected, rel=0.2)


def test_quantized_constant_does_not_shrink_other_standard_errors():
    model = fit_estimator(X[:100, :1], 2.3713 * X[:100, 0] + 5 + 0.05 * NOISE[:100]).model_
    assert str(model).endswith(" + 5")
    expected = 0.05 / (10 * X[:100, 0].std())
    assert model.constants[0].standard_error == pytest.approx(expected, rel=0.25)


def test_constant_model_on_the_front_is_the_mean():
    assert str(fit_estimator(X[:5], [1, 0, 0, 0, 0], max_depth=4).front_[0]) == "0.2"


def test_line_is_preferred_to_an_equally_accurate_hyperbola():
    model = fit_estimator(X[:, :1], 1.7e9 + 2.37 * X[:, 0] + 0.01 * NOISE).model_
    assert "/" not in str(model)


def test_refit_on_more_rows_rejects_a_quantized_constant():
    rng = np.random.default_rng(2)
    inputs = rng.uniform(1, 3, (200_000, 1))
    model = fit_estimator(inputs, 3.004 * inputs[:, 0] + 0.4 * rng.normal(size=200_000)).model_
    assert model.predict([[1]])[0] == pytest.approx(3.004, abs=0.0015)


@pytest.mark.parametrize("max_depth", [1, 2, 4])
def test_front_respects_max_depth(max_depth):
    y = evaluate_law("3*x1*x2 + sin(x0*x1)") + 0.1 * NOISE
    front = fit_estimator(X, y, max_depth=max_depth).front_
    assert max(get_depth(get_argument_starts(model.formula)) for model in front) == max_depth


def test_law_is_recovered_among_many_irrelevant_columns():
    inputs = np.random.default_rng(3).uniform(-2, 2, (1000, 150))
    law = "x7*x31 + x90*cos(x112)"
    model = fit_estimator(inputs, evaluate_law(law, inputs), max_evaluations=10_000_000).model_
    assert is_law(model, law, inputs=inputs)
    assert set(model.variables) == {"x7", "x31", "x90", "x112"}


def test_unrefined_formula_is_kept_when_refinement_scores_worse(monkeypatch):
    monkeypatch.setattr(
        refinement_queue, "refine_formula", lambda *_: [Fit(parse_tree("x0"), np.zeros(len(X)))]
    )
    assert fit_estimator(X, evaluate_law("2.7*x1*x2") + 0.1 * NOISE).model_.r2 > 0.99


def test_constants_are_named_and_indexed_in_the_covariance():
    model = fit_estimator(X[:, :1], 2.3713 * X[:, 0] + 5.7713 + 0.05 * NOISE).model_
    design = np.column_stack([X[:, 0], np.ones(len(X))])
    assert [constant.name for constant in model.constants] == ["c0", "c1"]
    assert model.covariance == pytest.approx(0.05**2 * np.linalg.inv(design.T @ design), rel=0.3)
    assert np.sqrt(np.diag(model.covariance)) == pytest.approx(
        [c.standard_error for c in model.constants]
    )
    assert {type(symbol) for symbol in model.formula if isinstance(symbol, float)} == {float}


def test_form_literal_is_neither_rounded_nor_listed_as_fitted():
    y = evaluate_law("9.80665123*x0*x1 + 0.7713*x2") + 0.05 * NOISE
    model = fit_estimator(X, y, form="9.80665123*f(x0, x1) + k*x2").model_
    assert str(model).startswith("9.80665123*")
    assert 9.80665123 not in [constant.value for constant in model.constants]
