"""Random input either raises `ValueError` or gives the same values in every representation."""

import json
import math
import random
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path

import fits
import numpy as np
import pytest
import sympy

import gepkit as gep
from gepkit import ClassModel, Model, MultiModel
from gepkit.cli.main import main
from gepkit.export import LANGUAGES
from gepkit.formula.derivatives import compute_node_values
from gepkit.formula.expression import Call, evaluate_formula, flatten_tree
from gepkit.formula.factoring import find_shortest_form
from gepkit.formula.form import read_form, read_guess
from gepkit.formula.presentation import prettify_constants
from gepkit.formula.simplification import simplify_tree
from gepkit.formula.units import read_unit, tabulate_units
from gepkit.functions import BUILTINS, BY_NAME

INPUT_NAMES = ["x", "y", "w/c ratio"]
NUMBERS = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 0.5, -0.5, 1 / 3, math.pi, 0.713, 1e-9, 400.0]
EXTREME_NUMBERS = [math.inf, -math.inf, math.nan, 1e308, 5e-324, 1e-200, -1e200, 2.0**53]
FORMULA_TOKENS = [
    *("x", "y", "`w/c ratio`", "x1", "x007", "x999", "c", "f(", "g(x)", "pi", "inf", "`pi`"),
    *("+", "-", "*", "/", "**", "^", "(", ")", ",", " ", "\n", "\\", "`", "``", "=", "#", "'", "."),
    *("0", "2", "1e999", "1e-999", "0x1F", "1_0", "007", "1.", "2j", "9" * 5000, "0x" + "f" * 5000),
    *("if", "lambda", "None", "True", "quoted_0", "[", "]", ":", ";", "%", "//", "~", "e", "_"),
    *("\0", "\ud800", "\u00b5", "\u00b2", "\u2212", "\u00a0", "\ufb01", "\u0301", "\u00b7", "é"),
    *("\u2118", "\uff58", "\uff11", "\u0663", *(f"{name}(" for name in BY_NAME if name.isalpha())),
]
UNIT_TOKENS = [
    *("m", "kg", "s", "K", "degC", "°F", "delta_degC", "dB", "dBm", "Np", "rad", "%", "µ"),
    *("km", "Ym", "ym", "mol", "pi", "nan", "inf", "e", "per", "squared", "dimensionless"),
    *("*", "/", "^", "**", "(", ")", " ", "-", "+", ".", ",", "·", "²", "⁻¹", "[", "]", "{", "\n"),
    *("0", "1", "2", "0.5", "-3", "99", "1e308", "1e999", "9^9^9", "//", "±", "\\", "'", "\0", "#"),
]
JSON_VALUES = [
    *(None, True, 0, -1, 1, 0.5, 1e308, -1e308, 10**400, math.nan, math.inf, "nan", "inf", "-inf"),
    *("", "speed", "load", "\ud800", "\x1b[2J", "none", "first", "log-loss", "quantile", "classes"),
    *([], {}, [[]], [0, 0], ["int", "1" * 30], ["float", "nan"], ["bool", "True"], ["str", ""]),
    *({"number": "nan"}, {"input": "speed"}, {"function": "+"}, "0-199", "0-99999999999"),
]


def make_random_tree(rng, depth, numbers=NUMBERS):
    if depth == 0 or rng.random() < 0.12:
        return rng.choice(INPUT_NAMES if rng.random() < 0.6 else numbers)
    function = rng.choice([*BUILTINS, *BUILTINS[:9] * 3])
    arguments = [make_random_tree(rng, depth - 1, numbers) for _ in range(function.arity)]
    return Call(
        function, tuple(arguments[:1] * function.arity if rng.random() < 0.1 else arguments)
    )


def make_random_text(rng):
    text = str(
        Model(
            flatten_tree(make_random_tree(rng, rng.randrange(4), NUMBERS + EXTREME_NUMBERS)),
            INPUT_NAMES,
        )
    )
    for _ in range(rng.randrange(3)):
        index = rng.randrange(len(text) + 1)
        text = text[:index] + rng.choice(FORMULA_TOKENS) + text[index + rng.randrange(3) :]
    return text


def assert_model_round_trips(model, directory):
    rows = np.random.default_rng(0).uniform(-2, 2, (4, len(model.inputs)))
    predicted = model.predict(rows)
    model.save(directory / "copy.json")
    for reloaded in (Model.parse(str(model), model.inputs), Model.load(directory / "copy.json")):
        np.testing.assert_array_equal(reloaded.predict(rows), predicted)
    for language in LANGUAGES:
        # Excel and Structured Text have no literal for infinity.
        with suppress(ValueError) if language in ("excel", "st") else nullcontext():
            model.to_code(language).encode()
    exec(model.to_code("numpy"), scope := {})
    arguments = [rows[:, model.inputs.index(name)] for name in model.variables]
    np.testing.assert_allclose(np.broadcast_to(scope["model"](*arguments), 4), predicted, 1e-6)
    model.to_graphviz().source.encode()


def fuzz_formula_text(rng, directory):
    text = make_random_text(rng)
    for parse in (read_guess, read_form):
        with suppress(ValueError):
            parse(text, INPUT_NAMES)
    try:
        model = Model.parse(text)
    except ValueError as error:
        assert any(word in str(error) for word in ("formula", "function", "argument"))
    else:
        assert_model_round_trips(model, directory)
        model.to_sympy()


def fuzz_units(rng, directory):
    text = "".join(rng.choices(UNIT_TOKENS, k=rng.randint(1, 6)))
    try:
        unit = read_unit(text, "a column")
    except ValueError as error:
        assert "Cannot read the unit" in str(error)
    else:
        assert np.isfinite([unit.zero, *unit.dimensions.values()]).all()
        assert 0 < unit.scale < math.inf
        tabulate_units([unit], unit, False)


@cache
def make_model_documents(directory):
    single = Model.load(Path(__file__).parent / "stored" / "format_1.json")
    other = fits.make_front(*fits.make_table(), False).chosen
    other.target = "strain"
    holdout = single.evidence.holdout.copy_with_outliers(np.array([5, 7]))
    single.evidence = single.evidence._replace(holdout=holdout)
    documents = []
    for model in (single, MultiModel([single, other]), ClassModel([3, 7], [single])):
        model.save(directory / "model.json")
        documents.append((directory / "model.json").read_text())
    return documents


@cache
def write_table(directory):
    X, y = fits.make_table()
    X.assign(load=y, strain=y).to_csv(directory / "table.csv", index=False)
    return str(directory / "table.csv")


def iterate_json_entries(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_json_entries(node[key])


def write_corrupted_model(rng, directory):
    document = json.loads(rng.choice(make_model_documents(directory)))
    for _ in range(rng.randint(1, 2)):
        entries = list(iterate_json_entries(document))
        (node, key), (other_node, other_key) = rng.sample(entries, 2)
        value = rng.choice(JSON_VALUES) if rng.random() < 0.7 else other_node[other_key]
        node[key] = json.loads(json.dumps(value))
        if rng.random() < 0.15:
            del node[key]
    text = json.dumps(document)
    (directory / "model.json").write_text(
        text if rng.random() < 0.98 else text[: rng.randrange(999)]
    )
    return str(directory / "model.json")


def fuzz_model_file(rng, directory):
    path = write_corrupted_model(rng, directory)
    try:
        model = Model.load(path)
    except ValueError as error:
        assert str(error).startswith("Cannot load")
        return
    model.save(directory / "copy.json")
    assert str(Model.load(directory / "copy.json")) == str(model)
    for member in getattr(model, "members", [model]):
        assert_model_round_trips(member, directory)
        if front := getattr(member, "front", None):
            assert str(front) and front._repr_html_()
            front.to_csv(directory / "front.csv")
            member.cautions()


def fuzz_commands(rng, directory):
    path, table = write_corrupted_model(rng, directory), write_table(directory)
    for command in (
        ["predict", path, table, "--interval"],
        ["predict", path, table, "--size", "2"],
    ):
        assert main(command) in (0, 1)
    assert main(["export", path, "--to", rng.choice(LANGUAGES)]) in (0, 1)


def fuzz_report(rng, directory):
    path, table = write_corrupted_model(rng, directory), write_table(directory)
    output_path = str(directory / "report.html")
    assert main(["report", path, table, "--target", "load", "--output", output_path]) in (0, 1)


@np.errstate(all="ignore")
def assert_values_match(tree, compute):
    """Compare on the rows where no node's value is extreme, so that rounding errors are small."""
    rows = np.random.default_rng(0).uniform([0.1, -2, -2], 2, (12, 3))
    columns = dict(zip(INPUT_NAMES, rows.T, strict=True))
    node_values = np.array(
        np.broadcast_arrays(*compute_node_values(flatten_tree(tree), columns), rows[:, 0])
    )
    is_zero = (node_values == 0).all(axis=1, keepdims=True)
    is_in_range = np.all((abs(node_values) < 1e4) & ((abs(node_values) > 1e-4) | is_zero), axis=0)
    if is_in_range.any():
        actual = np.broadcast_to(compute(columns), len(rows))
        np.testing.assert_allclose(
            actual[is_in_range], node_values[0, is_in_range], rtol=1e-6, atol=1e-6
        )


def fuzz_rewriting(rng, directory):
    tree = make_random_tree(
        rng, rng.randint(2, 5), rng.choice([NUMBERS, NUMBERS, NUMBERS + EXTREME_NUMBERS])
    )
    for rewritten in (
        simplify_tree(tree, {"x"}),
        prettify_constants(find_shortest_form(tree, {"x"})),
    ):
        assert_values_match(tree, partial(evaluate_formula, flatten_tree(rewritten)))


def evaluate_with_sympy(expression, columns):
    return sympy.lambdify([*map(sympy.Symbol, columns)], expression, "numpy")(*columns.values())


def fuzz_sympy(rng, directory):
    tree = make_random_tree(
        rng, rng.randint(2, 5), rng.choice([NUMBERS, NUMBERS, NUMBERS + EXTREME_NUMBERS])
    )
    model = Model(flatten_tree(tree), INPUT_NAMES)
    for rewritten in (model.to_sympy(), gep.simplify(model.to_chromosome())):
        assert_values_match(tree, partial(evaluate_with_sympy, rewritten))


@pytest.mark.filterwarnings("ignore:invalid .* literal")
@pytest.mark.parametrize(
    ("run_case", "seed_count"),
    [
        (fuzz_formula_text, 400),
        (fuzz_units, 2000),
        (fuzz_model_file, 600),
        (fuzz_commands, 30),
        (fuzz_report, 8),
        (fuzz_rewriting, 500),
        (fuzz_sympy, 80),
    ],
)
def test_random_input_is_rejected_or_handled_consistently(run_case, seed_count, tmp_path):
    for seed in range(seed_count):
        print("seed", seed)
        run_case(random.Random(seed), tmp_path)
