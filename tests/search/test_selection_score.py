"""The score, against a direct implementation of the formula in docs/architecture.md."""

import numpy as np
import pytest
from samples import NAMES, make_sample, parse_tree
from searching import X, evaluate_law

from gepkit.formula.expression import count_free
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.link_functions import FittedLinker
from gepkit.search.refinement.linker_fit import LinkerFitter
from gepkit.search.selection.scoring import Scorer


def compute_leave_one_out_error(design, y):
    errors = []
    for row in range(len(y)):
        coefficients = np.linalg.lstsq(np.delete(design, row, 0), np.delete(y, row))[0]
        errors.append(y[row] - design[row] @ coefficients)
    return np.mean(np.square(errors))


@pytest.mark.parametrize(("genes", "size"), [(["x0", "x1"], 9), (["x0", "x1", "x2"], 13)])
@np.errstate(all="ignore")
def test_score_of_a_linear_formula_matches_explicit_cross_validation(genes, size):
    sample, row_count = make_sample("2.3*x0 + 0.7*x1 + 1.9", noise=0.3), len(X)
    fit = next(LinkerFitter(sample, FittedLinker(1), sample.y, sample.y).link_genes(genes))
    design = np.column_stack([np.ones(row_count), *map(evaluate_law, genes)])
    node_cost, constant_count = 2 * (2 + 16 / row_count) / row_count, len(genes) + 1
    risk = compute_leave_one_out_error(design, sample.y) * np.exp(node_cost * constant_count)
    score = (1 - constant_count / row_count) * np.log(risk / np.var(sample.y)) + node_cost * size

    scorer = Scorer(sample, Constraints(NAMES, 80, 80))
    assert count_free(fit.tree) == constant_count
    assert scorer.score_formula(*fit) == pytest.approx((risk, score), rel=1e-6)


@np.errstate(all="ignore")
def test_pole_between_rows_doubles_the_risk():
    sample, tree = make_sample("x0", noise=0.1), parse_tree("x0 + 1e-9/(x1 - 2)")
    scorer, leverages = Scorer(sample, Constraints(NAMES, 80, 80)), np.zeros(len(X))
    with_pole, _ = scorer.score_formula(tree, leverages)
    without_pole, _ = scorer.score_formula(parse_tree("x0 + 1e-9/(x1 + 2)"), leverages)
    assert with_pole == pytest.approx(2 * without_pole, rel=1e-3)
