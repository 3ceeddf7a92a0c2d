import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gepkit import Model
from gepkit.engine import tokens
from gepkit.engine.autodiff import (
    add_derivative_functions,
    count_derivative_nodes,
    differentiate_gene,
    make_tape,
)
from gepkit.engine.evaluator import make_machine, pad_columns
from gepkit.engine.jit import compile_entry_point
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.formula.derivatives import compute_derivatives, compute_node_values
from gepkit.formula.expression import (
    Call,
    build_tree,
    count_free,
    count_nodes,
    evaluate_formula,
    flatten_tree,
    is_free,
    make_call,
    make_free,
    map_constants,
)
from gepkit.formula.factoring import find_shortest_form
from gepkit.formula.presentation import prettify_constants
from gepkit.formula.simplification import simplify_tree
from gepkit.formula.text import write_formula
from gepkit.functions import BUILTINS

ROWS = np.random.default_rng(0).uniform(0.2, 0.6, (600, 2))
COLUMNS = {"x": ROWS[:, 0], "y": ROWS[:, 1]}


@compile_entry_point
def compute_compiled_derivatives(machine, tape, gene, columns, outputs):
    differentiate_gene(machine, tape, gene, columns, outputs)


@pytest.mark.parametrize("function", BUILTINS, ids=repr)
def test_derivatives_match_finite_differences(function):
    arguments = (make_call("mul", 1.3, "x"), make_call("add", "y", 0.1))[: function.arity]
    formula = flatten_tree(make_call("mul", "y", Call(function, arguments)))
    numbers = [node for node, symbol in enumerate(formula) if isinstance(symbol, float)]

    def evaluate_perturbed(node, step):
        return evaluate_formula(
            (*formula[:node], formula[node] + step, *formula[node + 1 :]), COLUMNS
        )

    expected = np.array(
        [
            (evaluate_perturbed(node, 1e-7) - evaluate_perturbed(node, -1e-7)) / 2e-7
            for node in numbers
        ]
    )
    exact = compute_derivatives(formula, compute_node_values(formula, COLUMNS), numbers)
    np.testing.assert_allclose(exact, expected, atol=1e-6)

    kernels = get_kernel_addresses(add_derivative_functions(BUILTINS), np.dtype(np.float32))
    machine = make_machine(kernels, np.float32, count_derivative_nodes(len(formula)))
    gene = np.array([tokens.pack_symbol(symbol, ["x", "y"]) for symbol in formula])
    outputs = np.empty((1 + len(numbers), len(ROWS)), np.float32)
    columns = pad_columns(ROWS, np.float32)
    compute_compiled_derivatives(machine, make_tape(len(formula)), gene, columns, outputs)
    np.testing.assert_allclose(outputs, [evaluate_formula(formula, COLUMNS), *expected], atol=1e-5)


def rewrite_text(text, rewrite):
    return write_formula(
        flatten_tree(rewrite(simplify_tree(build_tree(Model.parse(text).formula))))
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2*x*y - x*(x - 3)", "x*(3 - x - 2*y)"),
        ("(x**2 + y**2)*(x**2 - y**2)", "x**4 - y**4"),
        ("1.7*x*y + 1.7*x*z", "1.7*x*(y + z)"),
        ("-y*(x - 2)", "y*(2 - x)"),
        ("x - exp(log(x) - y)", "x - x*exp(-y)"),
        ("cos(-2*x) - sin(-y)", "sin(y) + cos(2*x)"),
    ],
)
def test_factoring_finds_the_shortest_form(text, expected):
    assert rewrite_text(text, find_shortest_form) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"sin({2 * math.pi}*x)", "sin(2*pi*x)"),
        (f"{1 / (4 * math.pi)}*x/y", "x/(4*pi*y)"),
        (f"-{1 / 3}*x", "-x/3"),
        (f"x**{2 / 3}", "x**(2/3)"),
        (f"{1 / 9.81}*x", "x/9.81"),
        ("x + 1234.56789", "x + 1234.56789"),
        (f"x + {35 / 18}", "x + 35/18"),
        ("2.95*x + 0.5*y + 1.2345678", "2.95*x + 0.5*y + 1.2345678"),
    ],
)
def test_constants_are_printed_in_closed_form(text, expected):
    assert rewrite_text(text, prettify_constants) == expected


@pytest.mark.parametrize("text", ["x**nan*(y + 2)/y", "(y**1e308)**2*(3 + (x*y)**2)"])
def test_factoring_terminates_on_nonfinite_exponents(text):
    assert set(Model.parse(rewrite_text(text, find_shortest_form)).variables) == {"x", "y"}


def draw_tree(rng, levels):
    if levels == 0 or rng.random() < 0.1:
        return rng.choice(["x", "x", "y", "y", 1.0, 2.0, -3.0, 1 / 3, math.pi, 0.713])
    name = rng.choice([*"++--***/", "square", "sqrt", "exp", "log", "sin", "cos", "neg", "pow"])
    count = 2 if len(name) == 1 or name == "pow" else 1
    return make_call(name, *(draw_tree(rng, levels - 1) for _ in range(count)))


@settings(max_examples=400)
@given(seed=st.integers(0, 2**32))
@np.errstate(all="ignore")
def test_rewriting_preserves_values(seed):
    tree = draw_tree(random.Random(seed), levels=4)
    columns = {"x": ROWS[:50, 0], "y": 5 * ROWS[:50, 1] - 2}
    nodes = np.broadcast_arrays(*compute_node_values(flatten_tree(tree), columns), columns["x"])
    is_moderate = np.all((np.abs(nodes) < 1e3) & (np.abs(nodes) > 1e-3), axis=0)
    short = find_shortest_form(tree, positive={"x"})
    after = np.broadcast_to(
        evaluate_formula(flatten_tree(prettify_constants(short)), columns), is_moderate.shape
    )
    np.testing.assert_allclose(after[is_moderate], nodes[0][is_moderate], rtol=1e-6, atol=1e-9)
    assert count_nodes(short) <= count_nodes(simplify_tree(tree, {"x"})) + 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(pi - 2*x)", "sin(2*x)"),
        ("y*cos(x + 3*pi)", "-y*cos(x)"),
        ("sin(x - 2*pi)", "sin(x)"),
        ("sin(x + 3.14)", "sin(x + 3.14)"),
    ],
)
def test_simplification_removes_multiples_of_pi_from_a_phase(text, expected):
    assert (
        write_formula(flatten_tree(simplify_tree(build_tree(Model.parse(text).formula))))
        == expected
    )


@pytest.mark.parametrize(
    ("text", "free_values"),
    [
        ("3*(2*x)", [6.0]),
        ("2*x + 3*x + 5*y", [5.0]),
        ("exp(2)*x**3/5", [math.exp(2) / 5]),
        ("x**(2/5)*x**3", [3.4]),
        ("2*x/(2*y)", []),
        ("3*x + 5*y", []),
    ],
)
def test_constant_is_free_only_if_computed_from_a_free_one(text, free_values):
    tree = build_tree(Model.parse(text).formula)
    tree = map_constants(tree, lambda number: make_free(number) if number == 2 else number)
    actual = [float(symbol) for symbol in flatten_tree(simplify_tree(tree)) if is_free(symbol)]
    assert actual == pytest.approx(free_values)


def test_simplification_cache_distinguishes_free_and_fixed_constants():
    fixed, free = (make_call("add", "x", number) for number in (47.0, make_free(47.0)))
    assert [count_free(simplify_tree(tree)) for tree in (fixed, free, fixed)] == [0, 1, 0]


@pytest.mark.parametrize("phase", [-9722.8196, 3.5, 126.04])
def test_free_phase_is_reduced_modulo_pi(phase):
    tree = make_call("cos", make_call("add", "x", make_free(phase)))
    formula = flatten_tree(simplify_tree(tree))
    assert [abs(symbol) < math.pi / 2 for symbol in formula if is_free(symbol)] == [True]
    assert evaluate_formula(formula, COLUMNS) == pytest.approx(np.cos(COLUMNS["x"] + phase))
