import math
import operator
import random

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import gepkit as gep

x, y = sympy.symbols("x y")


def divide_protected(a, b):
    return 1 if abs(b) < 1e-6 else a / b


PSET = gep.PrimitiveSet("all", ["x", "y", "S", "E"])
for name, function in {"+": operator.add, "-": operator.sub, "*": operator.mul, "M": max}.items():
    PSET.add_function(function, 2, name)
PSET.add_function(divide_protected, 2, "protected_div")
PSET.add_function(gep.functions.protected_div, 2, "/")
for function in (math.sin, math.cos, np.square, gep.functions.protected_log, math.erf):
    PSET.add_function(function, 1)
PSET.add_symbol_terminal("g", 9.81)


def simplify_karva(text, *arguments, **options):
    return gep.simplify(gep.Gene.from_karva(text, PSET, 40), *arguments, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("protected_div x - y y", 1),
        ("protected_div 1 0", 1),
        ("/ x - y y", 1),
        ("3", 3),
        ("- * * + x x x x 2", 2 * x),
        ("* + g S E", (sympy.Symbol("S") + sympy.Symbol("E")) * sympy.Symbol("g")),
    ],
)
def test_simplify_returns_expected_expression(text, expected):
    result = simplify_karva(text)
    assert isinstance(result, sympy.Expr)
    assert result == expected


def test_custom_protection_is_preserved_unless_mapped():
    formula = simplify_karva("protected_div x y")
    assert str(formula) == "protected_div(x, y)"
    assert [formula.subs({x: 2, y: divisor}) for divisor in (1e-7, 2)] == [1, 1]
    assert sympy.lambdify([x, y], formula)(2, 1e-7) == 1
    assert simplify_karva("protected_div x y", {"protected_div": operator.truediv}) == x / y
    assert simplify_karva("sin x", gep.DEFAULT_SYMBOLIC_FUNCTION_MAP) == sympy.sin(x)


@given(seed=st.integers(0, 2**32))
def test_simplified_expression_matches_compiled_function(seed):
    random.seed(seed)
    individual = gep.Chromosome(lambda: gep.Gene(PSET, 6), 2, lambda *genes: sum(genes) / 2)
    point = {name: random.uniform(-2, 2) for name in PSET.input_names}
    values = {sympy.Symbol(name): value for name, value in (point | {"g": 9.81}).items()}
    expected = gep.compile_(individual, PSET)(**point)
    assert float(gep.simplify(individual).subs(values)) == pytest.approx(expected, abs=1e-7)


def test_nested_powers_are_not_expanded():
    assert simplify_karva("square " * 35 + "* 2 + x y").free_symbols == {x, y}


@pytest.mark.parametrize("function_map", [None, {"sin": sympy.sin, "protected_log": sympy.log}])
def test_deeply_nested_identical_terms_cancel(function_map):
    text = "x"
    for _ in range(6):
        text = f"sin(protected_log(cos(y*{text} + 2))) + 3"
    individual = gep.Model.parse(f"x + ({text})*y - y*({text})").to_chromosome()
    assert gep.simplify(individual, function_map) == x


def test_mapped_division_cancels_at_depth_12():
    individual = gep.Model.parse("protected_div(x, " * 12 + "y" + ")" * 12).to_chromosome()
    assert gep.simplify(individual, {"protected_div": lambda a, b: a / b}) == y


@np.errstate(all="ignore")
@pytest.mark.parametrize("divisor", ["protected_log(x)", "sqrt(protected_log(x))"])
def test_division_by_protected_zero_supports_lambdify(divisor):
    formula = gep.Model.parse(f"protected_div(-2, {divisor})").to_sympy()
    assert sympy.lambdify(x, formula)(np.array([0, 1, math.e])) == pytest.approx([1, 1, -2])


@pytest.mark.parametrize(
    "text",
    [
        "protected_log(protected_div(2, protected_div(protected_log(x), 2)))",
        "protected_log(2*protected_log(protected_log(y)))",
        "protected_div(-0.3, exp(x)*protected_log(x))",
        "protected_div(-2, protected_log(x)**2)",
        "protected_div(0.3, protected_div(x, y)/sqrt(x + 3))",
        "protected_div(y, protected_div(max(x, 0.3)**2, protected_log(y) - abs(y)))",
    ],
)
@np.errstate(all="ignore")
def test_nested_protected_functions_match_predict_after_lambdify(text):
    model, rows = gep.Model.parse(text, ["x", "y"]), np.mgrid[-1:3, -1:3].reshape(2, -1) * 1.0
    for formula in (model.to_sympy(), gep.simplify(model.to_chromosome())):
        assert sympy.lambdify([x, y], formula)(*rows) == pytest.approx(model.predict(rows.T))


def test_sympy_simplify_runs_only_within_time_limit():
    text = "+ square square sin cos x x"
    assert (
        simplify_karva(text)
        == simplify_karva(text, time_limit=0.001)
        == sympy.sin(x) ** 2 + sympy.cos(x) ** 2
    )
    assert simplify_karva(text, time_limit=60) == 1


def test_boolean_genes_simplify_with_and_without_linker():
    pset = gep.PrimitiveSet("logic", ["x", "y"])
    pset.add_function(operator.and_, 2, "A")
    pset.add_function(operator.or_, 2, "O")
    pset.add_function(operator.not_, 1, "N")
    genes = [gep.Gene.from_karva(text, pset, 7) for text in ("OAAxyxNy", "Ny")]
    assert gep.simplify(gep.Chromosome.from_genes(genes)) == (x, ~y)
    assert gep.simplify(gep.Chromosome.from_genes(genes, operator.or_)) == x | ~y


@pytest.mark.parametrize(
    "linker",
    [
        lambda *a: any(a),
        lambda a, b: a or b,
        lambda a, b: a != b,
        lambda a, b: 1 if b == 0 else a / b,
    ],
)
def test_branching_linker_evaluates_correctly_after_substitution(linker):
    genes = [gep.Gene.from_karva(name, PSET, 0) for name in "xy"]
    formula = gep.simplify(gep.Chromosome.from_genes(genes, linker))
    for a, b in [(0, 0), (0, 1), (2, 0), (2, 2)]:
        assert bool(formula.subs({x: a, y: b}, simultaneous=True)) == bool(linker(a, b))


def divide_or_return_one(a, b):
    try:
        return a / b
    except Exception:
        return 1


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (divide_or_return_one, "f x 2"),
        (lambda a, b: a / b if isinstance(b, float) else 1, "f 2 x"),
        (lambda a, b: a**b, "f 200 200"),
    ],
)
def test_fallback_result_leaves_custom_call_unevaluated(function, text):
    pset = gep.PrimitiveSet("custom", ["x"])
    pset.add_function(function, 2, "f")
    assert str(gep.simplify(gep.Gene.from_karva(text, pset, 1))).startswith("f(")


@given(seed=st.integers(0, 2**32))
def test_custom_boolean_function_combines_with_builtin_operators(seed):
    random.seed(seed)
    pset = gep.PrimitiveSet("logic", ["x", "y"])
    pset.add_function(operator.and_, 2)
    pset.add_function(operator.or_, 2)
    pset.add_function(operator.not_, 1)
    pset.add_function(lambda a, b: not (a and b), 2, "nand")
    gene, point = gep.Gene(pset, 5), [random.random() < 0.5 for _ in "xy"]
    value = gep.simplify(gene).xreplace({x: sympy.S(point[0]), y: sympy.S(point[1])})
    assert value == gep.compile_(gene, pset)(*point)
