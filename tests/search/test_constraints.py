import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from searching import NOISE, X, evaluate_law, fit_estimator, is_law

from gepkit import Model
from gepkit.core.karva import fold_tree
from gepkit.formula.constraints import ShapeConstraint
from gepkit.formula.expression import Call, evaluate_formula, flatten_tree
from gepkit.formula.intervals import Interval, bound_derivative, bound_formula
from gepkit.functions import BUILTINS, Builtin, builtin_named

NAMES = ["x0", "x1", "x2"]
LAWS = ["sin(2*x0)*x1 + x2", "exp(sin(x0*x1))", "x0/(x1 + x2**2)", "(x0 - 2)**2 - sqrt(x1)", "x2"]
SOME = st.sampled_from(["sin", "cos", "exp", "sqrt", "log", "square", "div", "pow"])
TREES = st.recursive(
    st.sampled_from(["x0", "x1", 2.0, -3.0, 0.5]),
    lambda below: st.builds(
        lambda f, a, b: Call(f, (a, b)[: f.arity]), st.sampled_from(BUILTINS), below, below
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(TREES, st.lists(st.sampled_from([-7, -2.2, -1, -0.3, 0, 0.4, 1, 3]), min_size=4, max_size=4))
@np.errstate(all="ignore")
def test_intervals_contain_every_value_and_derivative(tree, ends):
    formula, ends = flatten_tree(tree), np.sort(np.reshape(ends, (2, 2)).astype(float))
    box = {"x0": Interval(*ends[0]), "x1": Interval(*ends[1])}
    x0, x1 = np.meshgrid(*(np.linspace(*pair, 41) for pair in ends))
    points = np.broadcast_to(evaluate_formula(formula, {"x0": x0, "x1": x1}), x0.shape)
    low, high = bound_formula(formula, box)
    margin = 1e-9 * (1 + abs(points))
    assert not (points < low - margin).any() and not (points > high + margin).any()
    if "x0" in formula and ends[0, 0] < ends[0, 1]:
        low, high = bound_derivative(formula, box, "x0")
        derivatives = np.diff(points) / np.diff(x0)
        margin = 1e-6 * (1 + abs(derivatives) + abs(points[:, 1:]))
        assert not (derivatives < low - margin).any() and not (derivatives > high + margin).any()


@pytest.mark.parametrize(
    ("formula", "holds"),
    [
        ("x0/(x0 + 0.1)", True),
        ("x0**3 + sin(x1)", True),
        ("sqrt(x0)*x1", True),
        ("1.01*x0 + sin(x0)", True),
        ("0.99*x0 + sin(x0)", False),
        ("-1/(x0 - 1.2345)", False),
        ("x0 - 0.01*exp(-1e9*(x0 - 1.2345)**2)", False),
        ("x0*(x1 - 1.001)", False),
    ],
)
def test_monotonicity_is_proved_only_when_it_holds(formula, holds):
    shape = ShapeConstraint({"x0": (0, 5), "x1": (1, 2)}, {"x0": 1})
    assert shape.is_satisfied_by(Model.parse(formula).formula) == holds


def list_nestings(model):
    found = set()

    def collect_functions(symbol, arguments):
        below = set().union(*arguments)
        if isinstance(symbol, Builtin):
            found.update((symbol.name, inner) for inner in below)
            return below | {symbol.name}
        return below

    fold_tree(model.formula, collect_functions)
    return found


@settings(max_examples=30, phases=[Phase.generate])
@given(
    law=st.sampled_from(LAWS),
    noise=st.sampled_from([0, 0.1]),
    costs=st.dictionaries(SOME, st.integers(1, 9), max_size=2),
    forbidden=st.dictionaries(SOME, st.lists(SOME, max_size=3), max_size=3),
    required=st.lists(st.sampled_from(NAMES), max_size=2, unique=True),
    monotonic=st.dictionaries(st.sampled_from(NAMES), st.sampled_from([1, -1]), max_size=2),
    bounds=st.sampled_from([None, (0.2, None), (None, 1), (0.1, 2)]),
)
def test_every_front_model_satisfies_the_constraints(
    law, noise, costs, forbidden, required, monotonic, bounds
):
    # Otherwise the two could rule out every formula that fits at all.
    required = [name for name in required if name not in monotonic]
    front = fit_estimator(
        X,
        evaluate_law(law) + noise * NOISE,
        max_evaluations=40_000,
        max_size=30,
        function_costs=costs,
        forbidden_nestings=forbidden,
        required_inputs=required,
        monotonic=monotonic,
        bounds=bounds,
    ).front_
    fractions = np.random.default_rng(0).uniform(-0.1, 1.1, (2, 20_000, 3)).clip(0, 1)
    points, others = X.min(axis=0) + fractions * np.ptp(X, axis=0)
    low, high = bounds or (None, None)
    for model in front:
        assert sum(costs.get(getattr(s, "name", ""), 1) for s in model.formula) <= 30
        assert not any(inner in forbidden.get(outer, ()) for outer, inner in list_nestings(model))
        assert set(required) <= set(model.variables)
        predicted = model.predict(points)
        assert low is None or predicted.min() >= low
        assert high is None or predicted.max() <= high
        for name, sign in monotonic.items():
            moved = np.where(np.array(NAMES) == name, others, points)
            rises = (model.predict(moved) - predicted) * (moved - points).sum(axis=1)
            assert (sign * rises).min() >= -1e-9


def test_feasible_law_is_recovered_without_clamps():
    law = "x0/(x0 + 0.77*x1)"
    options = {"monotonic": {"x0": 1, "x1": -1}, "bounds": (0, 1), "required_inputs": ["x1"]}
    model = fit_estimator(X, evaluate_law(law), max_evaluations=2_000_000, **options).model_
    assert is_law(model, law)
    assert "m" not in str(model)


def test_bounds_clamp_an_out_of_range_formula():
    y = evaluate_law("max(x0*x1 - 3, 0)")
    model = fit_estimator(X, y, bounds=(0, None), functions=["+", "*"]).model_
    assert str(model).startswith("max(")
    assert model.r2 > 0.99


def test_other_inputs_are_used_when_data_contradicts_monotonicity():
    assert fit_estimator(X, evaluate_law("sin(x0)*x1"), monotonic={"x0": 1}).model_.r2 > 0.3


def test_constant_required_input_raises():
    with pytest.raises(ValueError, match="the same in every row"):
        fit_estimator(X * [1, 1, 0], NOISE, required_inputs=["x2"])


def test_function_cost_excludes_a_function():
    y = evaluate_law("sin(x0)") + 0.03 * NOISE
    assert builtin_named("sin") in fit_estimator(X, y).model_.formula
    assert (
        builtin_named("sin") not in fit_estimator(X, y, function_costs={"sin": 20}).model_.formula
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"monotonic": {"x7": 1}}, "monotonic names 'x7'"),
        ({"monotonic": {"x0": 2}}, "only 1 and -1"),
        ({"monotonic": ["x0"]}, "must be a dictionary"),
        ({"bounds": (1, 0)}, "bounds is"),
        ({"required_inputs": "x0"}, "must be a list"),
        ({"function_costs": {"sine": 2}}, "'sine', which is not among"),
        ({"function_costs": {"sin": 0}}, "cost of 'sin'"),
        ({"forbidden_nestings": {"sin": "sin"}}, "must be a list"),
        ({"required_inputs": NAMES, "max_size": 3}, "no formula that"),
    ],
)
def test_invalid_constraint_raises_with_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        fit_estimator(X, NOISE, max_evaluations=5000, **options)
