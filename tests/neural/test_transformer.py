"""The transformer's features, skeletons, constant fitting and weights files."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import safetensors.torch

from gepkit.formula.expression import build_tree, evaluate_formula
from gepkit.formula.simplification import simplify_tree
from gepkit.formula.text import parse_formula, write_formula
from gepkit.neural import transformer_card
from gepkit.neural.features import compute_features
from gepkit.neural.inference import SkeletonFitter
from gepkit.neural.pretraining.assessment import assess_transformer
from gepkit.neural.pretraining.fingerprints import Fingerprints, compute_fingerprint
from gepkit.neural.skeletons import INPUTS, VOCABULARY, make_skeleton
from gepkit.neural.weights import DEFAULT_WEIGHTS, load_transformer, read_metadata
from gepkit.search.guide_fitting import make_unweighted_problem
from gepkit.search.problem.budget import Budget

X = np.random.default_rng(0).uniform(1, 3, (120, 3))


def parse_skeleton(text):
    return make_skeleton(simplify_tree(build_tree(parse_formula(text)[0])), {})


@pytest.mark.parametrize("inputs", [X, X.round()], ids=["distinct", "tied"])
def test_encoder_is_invariant_to_row_order_column_order_and_units(inputs):
    encode, rng = load_transformer().encode_features, np.random.default_rng(1)
    y = inputs[:, 0] ** 2 * np.exp(-(inputs[:, 1] ** 2) / inputs[:, 2])
    features, _ = compute_features(inputs[None], y[None])
    expected, rows = encode(features), rng.permutation(len(y))
    transformed_inputs = (inputs * [1e-9, -4, 1e200])[rows][:, [2, 0, 1]]
    transformed, _ = compute_features(transformed_inputs[None], -3e8 * y[rows][None])
    assert torch.allclose(encode(transformed), expected, atol=0.02)
    shuffled = features._replace(rows=features.rows[:, rng.permutation(features.rows.shape[1])])
    assert torch.allclose(encode(shuffled), expected, atol=1e-3)
    zeroed = features._replace(rows=0 * features.rows)
    assert not torch.allclose(encode(zeroed), expected, atol=0.1)


@pytest.mark.parametrize("n_rows", [1, 2, 5])
@pytest.mark.parametrize("fill_value", [0.0, 1.0, 1e300])
def test_features_are_finite_for_degenerate_datasets(n_rows, fill_value):
    inputs = np.c_[X[:n_rows, :2], np.full(n_rows, fill_value)]
    features, (order,) = compute_features(inputs[None], np.full((1, n_rows), fill_value))
    assert features.rows.isfinite().all() and features.columns.isfinite().all()
    assert sorted(order) == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-3*x1*x0/(x2 - 0.5*x0)", "x0*x1/(x0 + x2)"),
        ("2 - 7*exp(-x0**2/9)", "exp(x0**2) + 1"),
        ("x0*2**((x1 - 20)/10)", "x0*exp(x1)"),
        ("x0**0.3*x1**3", "x0**1.37*x1**3"),
    ],
)
def test_skeleton_omits_scale_constants(text, expected):
    assert write_formula(parse_skeleton(text)) == expected


def fit_skeletons(texts, inputs, y):
    fitter = SkeletonFitter(
        make_unweighted_problem(inputs, y, INPUTS[:3]), np.random.default_rng(0)
    )
    genes, _ = VOCABULARY.encode_formulas([*map(parse_skeleton, texts)])
    return fitter, fitter.fit_genes(genes, Budget())


@pytest.mark.parametrize(
    "law",
    [
        "5e-9*x0/(3e4*x1 + x2)",
        "7 - sqrt(40 - x0*x2/3e4)",
        "x1*log(4*x0 - 3)",
        "x0**0.3*(x1 - 2)**3",
    ],
)
def test_skeleton_constants_are_fitted_at_any_input_scale(law):
    inputs = X * [1, 1, 3e4]
    columns = dict(zip(INPUTS, inputs.T, strict=False))
    y = evaluate_formula(parse_formula(law)[0], columns)
    fitter, (linear_fit, law_fit) = fit_skeletons(["x0 + x1", law], inputs, y)
    linear_sse = np.linalg.lstsq(np.c_[X[:, :2], np.ones(len(y))], y, rcond=None)[1][0]
    assert linear_fit.error == pytest.approx(linear_sse / len(y) / np.var(y), rel=0.02)
    assert law_fit.error < 1e-10
    (formula,) = fitter.list_best_formulas(1)
    assert evaluate_formula(formula, columns) == pytest.approx(y, abs=1e-4 * np.std(y))


def test_skeleton_with_too_many_unknowns_is_not_ranked():
    fitter, (fit,) = fit_skeletons(["exp(x0) + exp(x1) + exp(x2)"], X, np.exp(X).sum(axis=1))
    assert fit.error == 1 and fitter.rank_skeletons() == []


def test_exclusion_is_invariant_to_algebraic_form_and_input_names():
    assign_split = Fingerprints([parse_formula("2*pi*m*(u - v)/3 + exp(-t/5)")[0]]).assign_split
    assert assign_split(parse_skeleton("x2*x0 + x2*x3 + exp(x1)")) == "excluded"
    assert assign_split(parse_skeleton("x5*(x1 + x0) + exp(x3)")) == "excluded"
    assert assign_split(parse_skeleton("x2*x0 + x1*x3 + exp(x1)")) != "excluded"


@pytest.mark.parametrize(
    ("first", "second"),
    [("x0*x1", "x0*x1 + 1"), ("x0/(x0 + x1)", "x1/(x0 + x1)"), ("x0/x1", "(x0 + x1)/x1")],
)
def test_fingerprint_is_invariant_to_offset(first, second):
    expected = compute_fingerprint(parse_skeleton(first))
    assert compute_fingerprint(parse_skeleton(second)) == expected
    assert compute_fingerprint(parse_skeleton(f"{first} + x0")) != expected
    for excluded, queried in [(first, second), (second, first)]:
        fingerprints = Fingerprints([parse_formula(excluded)[0]])
        assert fingerprints.assign_split(parse_skeleton(queried)) == "excluded"


def test_default_weights_are_under_5_mb_and_solve_half_of_held_out_laws():
    card = transformer_card()
    assert DEFAULT_WEIGHTS.stat().st_size <= 5e6 and card["steps"] and card["hardware"]
    for report in (card["tests"], assess_transformer(load_transformer(), Fingerprints(), 12)):
        assert report["held-out shapes"]["solved"] >= 0.5


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format": "other"}, "is not a transformer"),
        ({"dimensions": "{"}, "is corrupt"),
        ({"dimensions": '{"width": 64}'}, "is corrupt"),
        ({"dimensions": '{"width": 320000000}'}, "is corrupt"),
        ({"dimensions": '{"n_layers": 1000000000}'}, "more layers than it holds"),
        (None, "is not a safetensors file"),
    ],
)
def test_invalid_weights_file_raises_value_error(tmp_path, metadata, message):
    (path := tmp_path / "weights").write_bytes(DEFAULT_WEIGHTS.read_bytes()[:-10])
    if metadata:
        tensors = safetensors.torch.load_file(DEFAULT_WEIGHTS)
        safetensors.torch.save_file(tensors, path, read_metadata(DEFAULT_WEIGHTS) | metadata)
    with pytest.raises(ValueError, match=message):
        load_transformer(path)
