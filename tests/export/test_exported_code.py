"""Exported code is compiled and run, and must return the values of `Model.predict`."""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np
import pytest
import sympy
from export_runners import RUNNERS, ExportJob, load_function

from gepkit import Model
from gepkit.core.karva import fold_tree
from gepkit.export import LANGUAGES, write_source
from gepkit.formula.expression import Call, evaluate_node, flatten_tree, make_call
from gepkit.functions import BUILTINS, BY_NAME, Builtin

INPUTS = ["a", "b", "c"]
ROWS = np.array(
    [
        *([a, b, 0.75] for a, b in itertools.product([-2, 0, 1, 0.3], [-3, 0, 2, -0.5])),
        *([-1, 4, -2], [70_000, 90_000, 3], [800, -800, 1e-7], [1e-9, 0.45, -0.6]),
        *np.random.default_rng(0).uniform(-3, 3, (4, 3)).round(6),
    ]
)
SIGMOID = Builtin(
    "sigmoid", 1, lambda a: 1 / (1 + np.exp(-a)), spellings={"default": "1/(1 + exp(-{0}))"}
)
BLEND = Builtin(
    "two-way mix",
    2,
    lambda a, b: a / 2 - a * b**3,
    spellings={"default": "1/2*{0} - {0}*{1}^3"},
)
SINH = Builtin(
    "own_sinh",
    1,
    np.sinh,
    spellings={"default": "sinh({0})", "st": "(EXP({0}) - EXP(-{0})) / 2.0"},
)

EDGE_CASES = [
    *("-a^2", "(-a)^2", "-a^b", "(-a)^b", "(-2)^b", "-2^b", "a^-b", "a^b^c", "(a^b)^c", "2^a^2"),
    *("a^3", "a^-3", "a^0", "a^0.5", "a^-1.5", "a^(1 + 2)", "(a/100000 - 1)^1001", "1^log(a)"),
    *("1/2*a", "a^(3/2)", "7/2 + a", "a*b", "a - (b - c)", "a/(b*c)", "a/(b/c)", "a/b^2", "--a"),
    *("a - -b", "a*-b", "a*-2", "-(a + b)", "-(a*b) + -c", "(a + b)^2/(b*c)^2", "-pi*a + 2*pi"),
    *("a/(0.4561 - 0.45640000000001)", "(a + 0.12345678901234568 - 0.123456789)*1e10", "1e22*a"),
    *("1.5e-300*a*1e300", "1/(1 + exp(a))", "exp(-1/a)", "atan(b/a)", "a/0", "1/a^400", "2.5"),
    *("(-8)^3 + a", "(-2)^2*a", "atan(1/0)*a", "exp(-1000) + a", "-0.5", "a", "tanh(a*b*c)"),
    *("min(sqrt(a), b)", "min(b, sqrt(a))", "max(log(a), b)", "max(b, log(a))", "max(a, 1)"),
    *("abs(sqrt(a))", "abs(log(a))", "abs(asin(a))", "abs(acos(b))", "abs(a^c)", "tanh(log(a))"),
    *("protected_div(1, 0) + a", "protected_div(a, 0)", "protected_div(2, a)", "sin(exp(a))"),
    *("protected_div(a, b - b)", "protected_div(log(a), b)", "protected_div(b, log(a))"),
    *("protected_log(a - a)", "protected_log(0) + a", "protected_log(sqrt(a))", "sqrt(a)^b"),
]
NON_FINITE_CASES = ["min(a, inf)", "max(a, -1/0)", "a + log(-1)", "log(b)^-c", "a*nan"]
SPECIAL_NAMES = [
    ["<script>", "=cmd()", "</script><!--"],
    ["lambda", "w/c ratio", "humidity %"],
    ["S", "N", "E", "I", "T", "t", "pi", "PI", "y", "e", "R"],
    ["sin", "SIN", "abs", "fabs", "math", "Math", "np", "sympy", "pow", "merge", "isnan", "sel"],
    ["double", "float", "end", "if", "function", "TRUE", "NA", "time", "class", "NAN", "M_PI"],
    ["größe", "µ", "μ", "温度", "圧力", "", " ", "_", "1st", "a__b_", "x²", "real64", "linux"],
    ["*/ oops /*", "*) oops (*", "one\ntwo", "back\\", "??/", '"', "a\u2028b", "\r\x00", "%{"],
    ["coding: hex", "{0}", "$x$", "'", "x y", "x_y", "x-y", "t1", "replace", "fix", "aint", "mod"],
    ["long" * 80, "long" * 80 + "er", "😀" * 200, "m0", "as.double", "None"],
]


def make_random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([*INPUTS, *INPUTS, 0.0, 1.0, 2.0, -3.0, 0.5, rng.uniform(-3, 3)])
    function = rng.choice([*BUILTINS, *BUILTINS[:5] * 2])
    return Call(function, tuple(make_random_tree(rng, depth - 1) for _ in range(function.arity)))


def make_nested_tree(function, depth, *other_arguments):
    """Nest a function in its last argument."""
    tree = "a"
    for _ in range(depth - 1):
        tree = Call(BY_NAME.get(function, function), (*other_arguments, tree))
    return tree


def make_model_with_names(names):
    """Make a model that calls helper functions, and has a different weight for each column."""
    total = make_call(
        "protected_div", make_call("min", names[0], names[1]), make_call("pow", names[2], names[0])
    )
    for weight, name in enumerate(names, start=2):
        total = make_call(
            "add", total, make_call("mul", float(weight), make_call("sin", make_call("abs", name)))
        )
    return Model(flatten_tree(total), names)


def make_models(language):
    rng = random.Random(0)
    trees = [Call(function, tuple(INPUTS[: function.arity])) for function in BUILTINS]
    trees += [make_random_tree(rng, 4) for _ in range(120)]
    trees += [make_call("square", Call(f, (make_call("sub", 1.0, "c"),))) for f in (SIGMOID, SINH)]
    trees += [
        make_call("div", "c", Call(BLEND, (make_call("add", "a", "b"), make_call("neg", "c"))))
    ]
    trees += [
        make_nested_tree("sin", 60),
        make_nested_tree("sub", 60, "b"),
        make_nested_tree("protected_div", 6, "b"),
    ]
    texts = EDGE_CASES
    models = [Model(flatten_tree(tree), INPUTS) for tree in trees]
    if language in ("excel", "st"):  # They reject non-finite constants.
        models = [model for model in models if not has_undefined_constant(model)]
        texts = [text for text in texts if text != "atan(1/0)*a"]
    else:
        texts = texts + NON_FINITE_CASES
    if language != "excel":
        deep = [
            make_nested_tree("protected_div", 200, "b"),
            make_nested_tree("max", 200, "c"),
            make_nested_tree(SIGMOID, 50),
        ]
        models += [Model(flatten_tree(tree), INPUTS) for tree in deep]
    return (
        models
        + [Model.parse(text, INPUTS) for text in texts]
        + [*map(make_model_with_names, SPECIAL_NAMES)]
    )


def has_undefined_constant(model):
    return any(
        np.ndim(node.value) == 0 and not np.isfinite(node.value) for node in evaluate_nodes(model)
    )


def make_input_table(model):
    return ROWS[:, np.arange(len(model.inputs)) % 3]


class NodeValue(NamedTuple):
    name: str
    arguments: list
    value: np.ndarray


def evaluate_nodes(model, error=0.0):
    """Compute each node, with a relative `error` in functions that libraries round differently."""
    rng, nodes = random.Random(0), []
    columns = dict(zip(model.inputs, make_input_table(model).T, strict=True))

    def visit_node(symbol, arguments):
        value = evaluate_node(symbol, arguments, columns)
        if getattr(symbol, "name", "") in INEXACT_FUNCTIONS:
            value = np.where(value % 1 == 0, value, value * (1 + error * rng.uniform(0.5, 1)))[()]
        nodes.append(NodeValue(getattr(symbol, "name", ""), arguments, value))
        return value

    with np.errstate(all="ignore"):
        fold_tree(model.formula, visit_node)
    return nodes


INEXACT_FUNCTIONS = {"pow", "exp", "log", "sin", "cos", "tan", "tanh", "asin", "acos", "atan"}
INEXACT_FUNCTIONS |= {"protected_log", "own_sinh"}


def is_close(actual, expected, tolerance):
    return np.isclose(actual, expected, rtol=tolerance, atol=0, equal_nan=True)


def find_comparable_rows(model, language):
    """Exclude ill-conditioned rows, as in sin(exp(30)), and the documented exceptions."""
    nodes = evaluate_nodes(model)
    rows = np.ones(len(ROWS), bool)
    for error in (1e-15, -1e-15):
        rows &= is_close(evaluate_nodes(model, error)[-1].value, nodes[-1].value, 5e-13)
    for node in nodes:
        rows &= ~is_documented_exception(node, language)
    return rows


def is_documented_exception(node, language):
    name, arguments, value = node
    if language == "r" and name == "pow":
        is_negative_zero = (arguments[0] == 0) & np.signbit(arguments[0])
        return is_negative_zero | (arguments[0] < 0) & (
            np.isinf(arguments[0]) | np.isinf(arguments[1])
        )
    if language == "excel" and name in ("pow", "square"):
        return ~np.isfinite(value) | (abs(value) < 1e-307) & (arguments[0] != 0)
    if language == "excel" and name in ("sin", "cos", "tan"):
        return ~(abs(arguments[0]) < 2**27)
    return ~np.isfinite(value) & (language in ("excel", "sympy"))


def make_job(index, model, language):
    used = [model.inputs.index(name) for name in model.variables]
    name = f"model{index}"
    return ExportJob(name, model.to_code(language, name), make_input_table(model)[:, used].tolist())


@pytest.mark.parametrize("language", RUNNERS)
def test_exported_code_matches_predict(language, tmp_path):
    models = make_models(language)
    jobs = [make_job(index, model, language) for index, model in enumerate(models)]
    mismatches, compared_count = [], 0
    for model, actual in zip(models, RUNNERS[language](jobs, tmp_path), strict=True):
        expected = model.predict(make_input_table(model))
        rows = find_comparable_rows(model, language)
        compared_count += rows.sum()
        for row in np.flatnonzero(rows & ~is_close(actual, expected, 1e-12))[:1]:
            mismatches.append(
                f"{str(model)[:200]} at {ROWS[row]}: {actual[row]}, not {expected[row]}"
            )
    assert not mismatches, "\n".join(mismatches)
    assert compared_count > (0.7 if language == "excel" else 0.95) * len(models) * len(ROWS)


def test_every_registered_language_is_tested():
    assert {*RUNNERS, "sympy", "latex"} == set(LANGUAGES)


def test_sympy_code_evaluates_to_predictions():
    models = [Model(flatten_tree(Call(f, tuple(INPUTS[: f.arity]))), INPUTS) for f in BUILTINS]
    models += [Model.parse(text, INPUTS) for text in EDGE_CASES[:38]] + [
        make_model_with_names(SPECIAL_NAMES[2])
    ]
    for model in models:
        job = make_job(0, model, "sympy")
        expression, expected = load_function(job)(), model.predict(make_input_table(model))
        symbols = [sympy.Symbol(name) for name in model.variables]
        assert expression.free_symbols <= set(symbols)
        for row in np.flatnonzero(find_comparable_rows(model, "sympy"))[::4]:
            values = dict(zip(symbols, map(sympy.Float, job.rows[row]), strict=True))
            actual = complex(expression.xreplace(values))
            assert math.isclose(actual.real, expected[row], rel_tol=1e-12), (model, ROWS[row])


@pytest.mark.parametrize("language", ["python", "c", "fortran", "javascript", "st"])
def test_multiple_functions_share_one_file_and_argument_list(language, tmp_path):
    texts = {"first": "min(a, b)", "second": "min(c, 2)^b", "third": "1.5"}
    models = {name: Model.parse(text, INPUTS) for name, text in texts.items()}
    source = write_source({name: m.formula for name, m in models.items()}, INPUTS, language)
    assert source.count("import math") + source.count("#include") <= 1
    shared = [source] * 3 if language == "python" else [source, "", ""]
    jobs = [ExportJob(name, text, ROWS.tolist()) for name, text in zip(models, shared, strict=True)]
    expected = [model.predict(ROWS) for model in models.values()]
    assert is_close(RUNNERS[language](jobs, tmp_path), expected, 1e-12).all()
