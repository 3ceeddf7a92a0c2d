import math
import pickle
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import gepkit as gep
from gepkit import Model
from gepkit.formula.expression import Call, build_tree, flatten_tree
from gepkit.formula.simplification import simplify_tree
from gepkit.functions import BY_NAME

X = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, -6.0]])


def make_random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["x0", "x0", "x1", "x2", 2.0, -1.0, 0.5, 3.0, rng.uniform(-3, 3)])
    name = rng.choice(
        ["+", "-", "*", "/", "*", "pow", "neg", "square", "sqrt", "exp", "log", "sin"]
    )
    function = BY_NAME[name]
    return Call(function, tuple(make_random_tree(rng, depth - 1) for _ in range(function.arity)))


def test_predict_selects_columns_by_index_or_name():
    model = Model.parse("x2 - 2*x0")
    assert (model.variables, model.size) == (["x0", "x2"], 5)
    assert list(model.predict(X)) == [1, -14]
    frame = pd.DataFrame({"label": ["p", "q"], "depth": [1, 2], "w/c ratio": [10, 20]})
    assert list(Model.parse("`w/c ratio`/depth + 1").predict(frame)) == [11, 11]
    assert list(Model.parse("1.5").predict(X)) == [1.5, 1.5]
    assert list(Model.parse("2*speed").predict([1, 2, 3])) == [2, 4, 6]


def test_predict_error_names_missing_or_extra_columns():
    model = Model.parse("mass*speed")
    with pytest.raises(ValueError, match="no column named 'speed'"):
        model.predict(pd.DataFrame({"mass": [1], "sped": [2]}))
    with pytest.raises(ValueError, match="3 column"):
        model.predict(X)
    with pytest.raises(ValueError, match="3 column"):
        Model.parse("x0 - x1").predict(pd.DataFrame(X, columns=["id", "a", "b"]))


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
def test_predict_peak_memory_is_close_to_output_size(layout):
    model, table = Model.parse("x0*x1/(x2 + 1.5) + sqrt(x0)"), layout(np.ones((10**6, 3)))
    tracemalloc.start()
    predictions = model.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * predictions.nbytes


def test_parse_does_not_normalise_unicode_names():
    assert Model.parse("\u00b5*2").variables == ["\u00b5"]


def test_predict_returns_nan_outside_domain():
    assert np.isnan(Model.parse("sqrt(x2)").predict(X)).tolist() == [False, True]


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c)",
        "a/(b*c)",
        "(-a)**2 + (-b**2)",
        "(-2)**a",
        "a**(b**c)",
        "(a**b)**c",
        "a/(0.4561 - 0.45640000000000003)",
        "protected_div(`lambda`, `pi`)*pi + `a``b #`",
    ],
)
def test_formula_text_round_trips(text):
    assert str(Model.parse(text)) == text


@given(seed=st.integers(0, 2**32))
def test_parsed_text_predicts_same_values(seed):
    model = Model(flatten_tree(make_random_tree(random.Random(seed), 4)), ["x0", "x1", "x2"])
    np.testing.assert_allclose(Model.parse(str(model)).predict(X), model.predict(X), rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "supports only"),
        ("a.b", "supports only"),
        ("2(a + b)", "Write products with"),
        ("2 a", "Write products with"),
        ("y = 2*a", "to the right of the ="),
        ("a\ud800", "invalid character"),
        ("a # + b", "cannot contain #"),
        ("sine(a)", "no built-in function 'sine'"),
        ("sin(a, b)", "takes 1"),
        ("(" * 500 + "a" + ")" * 500, "nested"),
        ("-" * 50_000 + "a", "nested"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_parse_rejects_invalid_text(text, message):
    with pytest.raises(ValueError, match=message):
        Model.parse(text)


def test_to_sympy_preserves_names_precision_and_protection():
    e, i = sympy.symbols("E I")
    assert Model.parse("E*I^2").to_sympy() == e * i**2
    assert Model.parse("protected_div(E, I - I)").to_sympy() == 1
    assert Model.parse("protected_div(E, I)").to_sympy().subs({e: 2, i: 0}) == 1
    assert float(Model.parse("0.12345678901234568").to_sympy()) == 0.12345678901234568
    assert Model.parse("E + log(-1)").to_sympy() is sympy.nan


def test_save_and_load_round_trip(tmp_path):
    model = Model.parse("protected_log(`größe [m]`)/0.1 + inf", inputs=["unused", "größe [m]"])
    model.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json") == model == pickle.loads(pickle.dumps(model))
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_custom_function_predicts_and_converts_but_cannot_be_saved(tmp_path):
    pset = gep.PrimitiveSet("custom", ["x"])
    pset.add_function(math.erf, 1)
    model = Model.from_individual(gep.Gene.from_karva("erf x", pset, 1), pset)
    assert model.predict([[0.5]]) == [math.erf(0.5)]
    assert model.to_sympy() == sympy.Function("erf")(sympy.Symbol("x"))
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(ValueError, match="'erf', which is not a built-in"):
        model.save(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "earlier"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1*a + 0*b - 0", "a"),
        ("a*b/a/2*b", "0.5*b**2"),
        ("0 - 3 + a + a", "2*a - 3"),
        ("exp(a)**2/exp(b)", "exp(2*a - b)"),
        ("sqrt(a*a)", "a"),
        ("sqrt(b*b)", "sqrt(b**2)"),
        ("(0.1*3)*a**-1", "0.3/a"),
    ],
)
def test_simplify_tree_gives_expected_text(text, expected):
    simplified = simplify_tree(build_tree(Model.parse(text).formula), positive={"a"})
    assert str(Model(flatten_tree(simplified), "ab")) == expected


@settings(max_examples=500)
@given(seed=st.integers(0, 2**32))
def test_simplify_tree_preserves_values(seed):
    tree = make_random_tree(random.Random(seed), 3)
    rows = np.random.default_rng(seed).uniform([0.1, -2, -2], 2, (20, 3))
    before, after = (
        Model(flatten_tree(form), ["x0", "x1", "x2"]).predict(rows)
        for form in (tree, simplify_tree(tree, positive={"x0"}))
    )

    def find_defined_rows(node):
        values = Model(flatten_tree(node), ["x0", "x1", "x2"]).predict(rows)
        arguments = node.arguments if isinstance(node, Call) else ()
        return np.all([abs(values) < 1e6, *map(find_defined_rows, arguments)], axis=0)

    np.testing.assert_allclose(
        after[find_defined_rows(tree)], before[find_defined_rows(tree)], rtol=1e-7, atol=1e-7
    )


def test_predict_imports_no_large_dependency():
    program = (
        "import sys, gepkit; gepkit.Model.parse('sin(x0)').predict([[1]]);"
        "print({'numba', 'sympy', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_predict_proba_handles_extreme_and_undefined_scores():
    model = gep.ClassModel(list("pqr"), [Model.parse(name, "abc") for name in "abc"])
    scores = np.array([[0, 1, -2], [-2000, -2001, -9000], [900, 800, -np.inf], [1, np.nan, 2]])
    sigmoids = 1 / (1 + np.exp(-scores[0]))
    expected = [
        sigmoids / sigmoids.sum(),
        np.r_[np.e, 1, 0] / (np.e + 1),
        [0.5, 0.5, 0],
        [np.nan] * 3,
    ]
    np.testing.assert_allclose(model.predict_proba(scores), expected, rtol=1e-14)
    assert list(model.winners(scores)) == [1, 0, 0, -1]
