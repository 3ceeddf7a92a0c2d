import numpy as np
from samples import NAMES, make_sample, parse_tree

from gepkit.formula.expression import flatten_tree, make_free, map_constants
from gepkit.formula.text import write_formula
from gepkit.search.analysis.feature_screening import FeatureScreen
from gepkit.search.analysis.power_law import PowerLaw
from gepkit.search.analysis.separability import find_separable_factor, find_separable_terms


def test_feature_screen_detects_an_interaction():
    inputs = np.random.default_rng(4).normal(size=(1000, 100))
    screen = FeatureScreen(inputs)
    statistics = screen.compute_statistics(inputs[:, 3] * inputs[:, 40] + 0.5 * inputs[:, 77])
    assert np.flatnonzero(statistics > screen.threshold).tolist() == [3, 40, 77]


@np.errstate(all="ignore")
def test_power_law_finds_an_input_group():
    sample = make_sample("x0*log(1 + x1**2/x2)")
    groups = {
        write_formula(flatten_tree(group))
        for group in PowerLaw(sample, sample.y, NAMES).find_groups()
    }
    assert groups == {"x1**2/x2", "x2/x1**2"}


def test_separable_factors_and_terms_are_extracted_from_an_approximation():
    approximation = map_constants(
        parse_tree("1.3*x0**1.004*cos(x1)*x2/(x2 + 0.77)**1.31"), make_free
    )
    assert (
        write_formula(flatten_tree(find_separable_factor(approximation, set(NAMES))))
        == "x0*cos(x1)"
    )
    approximation = map_constants(
        parse_tree("x0*(1.993*x1 + 0.713*x2 + sin(1.7731*x2))"), make_free
    )
    assert [
        write_formula(flatten_tree(term))
        for term in find_separable_terms(approximation, set(NAMES))
    ] == ["2*x0*x1"]
