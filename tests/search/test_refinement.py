import numpy as np
import pytest
from samples import make_sample, parse_tree
from scipy.optimize import curve_fit
from searching import X, evaluate_law

from gepkit import Model
from gepkit.formula.expression import (
    count_free,
    flatten_tree,
    is_free,
    make_call,
    make_free,
    map_constants,
)
from gepkit.formula.text import write_formula
from gepkit.search.problem.link_functions import PRODUCT, FittedLinker
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.linker_fit import LinkerFitter
from gepkit.search.refinement.pipeline import refine_formula


@np.errstate(all="ignore")
def refine_text(start, law, noise=0.0):
    tree = map_constants(parse_tree(start), make_free)
    *_, last = refine_formula(tree, make_sample(law, noise), nats_per_node=2)
    return write_formula(flatten_tree(last.tree))


@pytest.mark.parametrize(
    ("start", "law", "expected"),
    [
        ("3.1*sin(6.2*x0) + 0.9*x1**2 + 0.03", "3*sin(2*pi*x0) + x1**2", None),
        ("1.1*x0**0.7*x1**0.45", "x0**(2/3)*sqrt(x1)", "sqrt(x1)*x0**0.6666666666666666"),
        ("x0*x1 + 0.013*cos(x2)", "x0*x1", None),
        ("x0*x1 + exp(-31.4*x2)", "x0*x1", None),
        ("x0*asin(0.0013*x1)*770.1", "x0*x1", None),
        ("4.1*x0/(2.1*x1 + 3.9)", "2*x0/(x1 + 2)", None),
    ],
)
def test_refinement_recovers_the_simple_form_under_noise(start, law, expected):
    result = Model.parse(refine_text(start, law, noise=0.01))
    assert result.predict(3 * X) == pytest.approx(evaluate_law(law, 3 * X), rel=1e-12)
    assert result.size <= Model.parse(expected or law).size


@pytest.mark.parametrize("measured", [2.95, 1.004, 3.13, 0.334])
def test_constant_that_differs_significantly_from_a_simple_value_stays_free(measured):
    number = float(refine_text("2.1*x0*x1", f"{measured}*x0*x1", noise=0.005).split("*")[0])
    assert number == pytest.approx(measured, abs=2e-4)


def test_coefficients_in_a_simple_ratio_share_one_constant():
    result = Model.parse(refine_text("0.7*x0 + 1.6*x1*x2", "0.7731*(x0 + 2*x1*x2)", noise=0.01))
    assert np.ptp(result.predict(X) / evaluate_law("x0 + 2*x1*x2")) < 1e-12


def test_scale_that_is_split_between_a_sum_and_its_coefficient_is_merged():
    assert refine_text("0.14*x0/(0.13*x1 + 1)", "x0/(x1 + 7.19)").startswith("x0/(x1 + 7.1")


def compute_decay(inputs, scale, rate, offset):
    return scale * np.exp(rate * inputs[:, 0]) + offset


def test_constant_fit_matches_scipy():
    sample = make_sample("7.3*exp(-0.83*x0) + 0.41", noise=0.01)
    tree = map_constants(parse_tree("5*exp(-0.5*x0) + 0.7"), make_free)
    actual = ConstantFit(tree, sample).optimise_constants(25)
    expected, covariance = curve_fit(compute_decay, X, sample.y, [5, -0.5, 0.7])
    level_order, deviations = [2, 0, 1], np.sqrt(np.diag(covariance))
    assert (abs(actual.values - expected[level_order]) < 0.3 * deviations[level_order]).all()
    covariance = covariance[np.ix_(level_order, level_order)]
    assert actual.compute_covariance() == pytest.approx(covariance, rel=0.25)


def test_only_free_constants_are_fitted_whatever_their_digits():
    tree = map_constants(parse_tree("47*x0 + 9.8123*x1"), lambda c: make_free(c) if c == 47 else c)
    result = ConstantFit(tree, make_sample("40.5*x0 + 9.8123*x1")).optimise_constants(25)
    numbers = [(s, is_free(s)) for s in result.symbols if isinstance(s, float)]
    assert [(round(s, 9), free) for s, free in numbers] == [(40.5, True), (9.8123, False)]


@np.errstate(all="ignore")
def test_sum_linker_matches_numpy_least_squares():
    sample, genes = make_sample("2.3*x0*x1 - 0.7*sin(x2) + 1.9", noise=0.1), ["x0*x1", "sin(x2)"]
    fitter = LinkerFitter(sample, FittedLinker(1), sample.y, sample.y)
    actual = next(fitter.link_genes([*map(parse_tree, genes)]))
    design = np.column_stack([np.ones(len(X)), *map(evaluate_law, genes)])
    hat_matrix = design @ np.linalg.pinv(design)
    assert sample.evaluate_tree(actual.tree) == pytest.approx(hat_matrix @ sample.y)
    assert actual.leverages == pytest.approx(np.diag(hat_matrix))
    assert count_free(actual.tree) == 3


@pytest.mark.parametrize(
    ("power", "law"),
    [
        (PRODUCT, "2.3*x0**1.7/x1**0.4"),
        (-1, "1/(2.3*x0 + 0.4*x1 + 1.7)"),
        (2, "-sqrt(2.3*x0 + 0.4*x1 + 1.7)"),
        (-2, "1/sqrt(2.3*x0 + 0.4*x1 + 1.7)"),
    ],
)
@np.errstate(all="ignore")
def test_each_link_function_recovers_its_form(power, law):
    sample = make_sample(law)
    fit = next(
        LinkerFitter(sample, FittedLinker(power), sample.y, sample.y).link_genes(["x0", "x1"])
    )
    assert sample.evaluate_tree(fit.tree) == pytest.approx(sample.y)


@pytest.mark.parametrize("magnitude", [1e-200, 1e200])
@np.errstate(all="ignore")
def test_standard_error_of_an_extreme_constant_is_finite(magnitude):
    sample = make_sample("2.37*x0", noise=0.1)
    errors = []
    for scale in (1.0, magnitude):
        tree = make_call("mul", make_free(2.37 * scale), make_call("div", "x0", scale))
        errors += [
            ConstantFit(tree, sample).optimise_constants(5).compute_standard_errors() / scale
        ]
    assert errors[1] == pytest.approx(errors[0])
