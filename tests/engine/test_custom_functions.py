import ctypes
import math
import os
import pickle
import random
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import event
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.stats import norm
from searching import X, fit_estimator
from sklearn.base import clone

import gepkit as gep
from gepkit import Model, own_function
from gepkit.engine.custom_kernels import make_search_function

SLOPE = 1.0


def compute_softplus(x):
    return math.log(1 + math.exp(x))


def compute_hypotenuse(a, b):
    return np.sqrt(compute_square(a) + compute_square(b))


def compute_square(x):
    return x * x


def compute_ramp(x):
    if x > 1:
        return SLOPE * (x - 1)
    return 0


def raise_if_negative(x):
    if x < 0:
        raise ValueError("negative")
    return x**1.5 / (1 + x)


def look_up_branch(x):
    return {True: x, False: x / 10}[x > 2]


@pytest.mark.parametrize(
    ("function", "law", "is_compiled"),
    [
        (compute_softplus, "x0*f(1.7*x1 - x2)", False),
        (compute_hypotenuse, "x0/f(x1, 2.3)", False),
        (numba.njit(compute_ramp), "x0*f(x1/x2)", True),
        (numba.vectorize(compute_softplus), "x0*f(x1 - x2)", True),
        (np.sinh, "x0*f(0.77*x1)", True),
        (special.erf, "x0*f(x1 - x2)", False),
        (raise_if_negative, "x0*f(x1)", False),
        (look_up_branch, "x0*f(x1)", False),
    ],
)
def test_search_recovers_a_law_with_a_custom_function(function, law, is_compiled):
    function = own_function(function, "f")
    expected_model = Model.parse(law, ["x0", "x1", "x2"], [function])
    functions = ["+", "-", "*", "/", function]
    regressor = fit_estimator(
        X, expected_model.predict(X), functions=functions, max_evaluations=3_000_000
    )
    assert regressor.predict(2 * X) == pytest.approx(expected_model.predict(2 * X))
    assert make_search_function(function).is_compiled == is_compiled


def test_jitted_function_does_not_recompile_the_search():
    @numba.njit
    def compute_bump(x):
        return x / (1 + x * x)

    fit_estimator(X, X[:, 0], functions=["+", "-", "*", "/"])
    with event.install_recorder("numba:compile") as recorder:
        regressor = fit_estimator(
            X, X[:, 1] * X[:, 0] / (1 + X[:, 0] ** 2), functions=["*", compute_bump]
        )
    names = {entry.data["dispatcher"].py_func.__name__ for _, entry in recorder.buffer}
    assert "compute_bump" in names
    assert "evolve_population" not in names
    restored_model = pickle.loads(pickle.dumps(regressor.model_))
    assert restored_model.predict([[2, 5, 0]]) == pytest.approx([2])


def test_changed_global_is_used_by_the_next_search(monkeypatch):
    search_function, values = make_search_function(own_function(compute_ramp)), np.array([3.0])
    assert run_search_kernel(search_function, values) == [2]
    monkeypatch.setitem(globals(), "SLOPE", 2.0)
    assert run_search_kernel(search_function, values) == [4]


def test_callback_memoises_the_blocks_of_a_pure_function():
    arguments = []

    def record_argument(x):
        arguments.append(x)
        return math.atan(x)

    kernel = make_search_function(own_function(record_argument)).load_kernel()
    expected = call_kernel(kernel, np.arange(8.0))
    arguments.clear()
    assert call_kernel(kernel, np.arange(8.0)).tolist() == expected.tolist()
    assert arguments == []


def test_random_function_draws_for_each_row_of_each_call():
    function = own_function(lambda x: x + random.random(), "add_noise")
    assert len(set(function.apply(np.zeros(50)))) == 50
    kernel = make_search_function(function).load_kernel()
    assert len({*call_kernel(kernel, np.zeros(8)), *call_kernel(kernel, np.zeros(8))}) == 16


def test_stateful_function_receives_the_rows_in_order():
    previous = 0.0

    def compute_difference(x):
        nonlocal previous
        difference, previous = x - previous, x
        return difference

    actual = own_function(compute_difference).apply(np.array([1.0, 4.0, 9.0, 16.0]))
    assert actual[1:].tolist() == [3, 5, 7]


def test_arguments_of_any_shape_are_broadcast():
    apply = own_function(lambda a, b: math.hypot(a, b), "compute_norm").apply
    assert apply(3.0, 4.0) == 5
    assert apply(np.array([[3.0], [0.0]]), np.array([4.0, 0.0])).tolist() == [[5, 3], [4, 0]]


def test_lambda_is_pickled_saved_and_exported(tmp_path):
    cubic = own_function(lambda x: x**3 - x, "cubic", {"default": "{0}**3 - {0}"})
    regressor = fit_estimator(X, X[:, 1] * cubic(X[:, 0]), functions=["*", cubic])
    assert str(regressor.model_) == "x1*cubic(x0)"
    assert pickle.loads(pickle.dumps(regressor)).front_ == regressor.front_
    assert clone(regressor).functions[1] is cubic
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict([[2, 5, 0]]))"
    process = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(regressor.model_), capture_output=True
    )
    assert process.stdout.strip() == b"[30.]"

    regressor.model_.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json", functions=[cubic]) == regressor.model_
    with pytest.raises(ValueError, match="calls 'cubic'"):
        Model.load(tmp_path / "model.json")
    exec(regressor.model_.to_code("python"), names := {})
    assert names["model"](2, 5) == 30


def wrap_angle(angle):
    while angle > math.pi:
        angle -= 2 * math.pi
    return angle


def index_table(x):
    return X[int(abs(x)), 0]


def return_cube_or_none(x):
    if x > -5:
        return x * x * x
    return None


def sum_series(x):
    total = 0.0
    for power in range(3):
        total += x**power
    return total


def halve_recursively(x):
    return x if abs(x) < 1 else halve_recursively(x / 2)


def count_down(x):
    return 0 if x <= 0 else 1 + count_down(x - 1)


def sum_harmonic_series(x):
    total = 0.0
    for index in range(int(x)):
        total += 1 / (index + 1)
    return total


@pytest.mark.parametrize("function", [index_table, return_cube_or_none, sum_series, wrap_angle])
def test_search_tolerates_extreme_arguments(function, capfd):
    y = X[:, 0] * X[:, 1] + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = fit_estimator(
        X, y, functions=["-", "*", "/", "exp", function], max_evaluations=20_000
    ).model_
    assert (str(model), capfd.readouterr().err) == ("x0*x1", "")


def saturate_exp(x):
    try:
        return math.exp(x)
    except OverflowError:
        return 1e30


def catch_pole(x):
    try:
        return 1 / (x - 150)
    except ZeroDivisionError:
        return 7.0


def divide_by_offset(x):
    return 1 / (x - 150)


def ignore_warnings(x):
    with np.errstate(all="ignore"):
        return np.sqrt(x)


def return_implicit_none(x):  # noqa: RET503
    if x < 100:
        return x / 3


def add_to_none(x):
    return 1 + return_implicit_none(x)


def guard_maximum(x):
    return np.zeros_like(x) if np.max(x) > 100 else x / 2


def guard_converted_array(x):
    x = np.asarray(x)
    return x / 4 if (x > 100).any() else x / 2


def swallow_type_error(x):
    try:
        return 0.0 if x > 100 else x
    except Exception:
        return x


def branch_on_type(x):
    return min(x, 100) if np.isscalar(x) else x


def add_comparisons(x):
    return (x > 100) + (x > 120)


def update_alias(x):
    alias = x
    alias += 1
    return alias * x


def compare_complex(x):
    return max((100 - x) ** 0.5, 1)


def return_huge_integer(x):
    return 10 ** int(x)


def compute_rows(function, values):
    def compute_row(value):
        try:
            return float(function(value))
        except ArithmeticError, TypeError, ValueError:
            return math.nan

    return [compute_row(value) for value in values.tolist()]


def call_kernel(kernel, values):
    source, result = values.astype(np.float32), np.full(len(values), 12345, np.float32)
    kernel_type = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_ssize_t)
    addresses = [array.ctypes.data for array in (result, source, source, source)]
    kernel_type(kernel.address)(*addresses, len(values))
    return result


def run_search_kernel(search_function, values):
    return call_kernel(search_function.load_kernel(), values)


@pytest.mark.parametrize(
    "function",
    [
        *(
            saturate_exp,
            catch_pole,
            ignore_warnings,
            return_implicit_none,
            add_to_none,
            raise_if_negative,
        ),
        *(guard_maximum, guard_converted_array, swallow_type_error, branch_on_type),
        *(add_comparisons, update_alias, compare_complex, return_huge_integer),
        *(wrap_angle, halve_recursively, sum_harmonic_series),
        *map(numba.njit, (return_implicit_none, raise_if_negative, divide_by_offset)),
    ],
)
@np.errstate(all="ignore")
def test_every_evaluator_agrees_with_row_by_row_calls(function, capfd):
    values = np.array([2.0, -3.0, 150.0, 7.0, 800.0])
    expected = np.array(compute_rows(function, values))
    model = Model.parse(f"{function.__name__}(x)", ["x"], [function])
    np.testing.assert_allclose(model.predict(values[:, None]), expected)

    search_function = make_search_function(own_function(function))
    np.testing.assert_allclose(search_function.apply(values), expected)
    np.testing.assert_allclose(
        run_search_kernel(search_function, values), expected.astype(np.float32), rtol=1e-6
    )

    pset = gep.PrimitiveSet("custom", ["x"])
    pset.add_function(function, 1, "f")
    individual = gep.Chromosome.from_genes([gep.Gene.from_karva("f x", pset, 1)])
    is_defined = np.isfinite(expected)
    fitness = gep.RegressionFitness(pset, values[is_defined, None], expected[is_defined], "mae")
    assert fitness(individual) == pytest.approx((0,))
    assert capfd.readouterr().err == ""


def test_array_only_function_with_a_guard_is_called_per_row():
    def normalise_column(x):
        if x.max() > 100:
            x = x / x.max()
        x[x < 0] = 0
        return x

    assert own_function(normalise_column).apply(np.array([-1.0, 5.0, 200.0])).tolist() == [0, 5, 1]


def assign_masked(a, b):
    result = np.ones_like(a)
    is_nonzero = b != 0
    result[is_nonzero] = a[is_nonzero] / b[is_nonzero]
    return result


@pytest.mark.parametrize(
    ("divide", "expected_call_count"),
    [
        (assign_masked, 1),
        (lambda a, b: np.where(abs(b) > 1e-9, np.divide(np.float64(1) * a, b), 1), 1),
        (lambda a, b: np.divide(a, b, out=np.ones_like(a), where=b != 0), 1),
        (lambda a, b: special.exp10(0 * a) * np.nan_to_num(np.divide(a, b), posinf=1).copy(), 1),
        (lambda a, b: np.where(b == 0, 1, a / b), 3),  # Two more where `/` raises on floats.
    ],
)
@np.errstate(all="ignore")
def test_elementwise_function_is_called_once_for_all_rows(divide, expected_call_count):
    calls = []

    def record_call(a, b):
        calls.append(None)
        return divide(a, b)

    apply = own_function(record_call).apply
    calls.clear()
    assert apply(np.array([6.0, 5.0, 8.0]), np.array([3.0, 0.0, 2.0])).tolist() == [2, 1, 4]
    assert len(calls) == expected_call_count


def call_wrap_angle(x):
    return 2 * wrap_angle(x)


def count_calls(x):
    return 1 if x < 45 else count_calls(x - 1) + count_calls(x - 2)


@pytest.mark.parametrize(
    "function", [wrap_angle, call_wrap_angle, sum_harmonic_series, count_calls, count_down]
)
def test_function_that_does_not_terminate_is_undefined_in_a_search(function, capfd):
    trace = sys.gettrace()
    search_function = make_search_function(own_function(function))
    for argument in 1e30, 1e15:
        assert np.isnan(run_search_kernel(search_function, np.array([argument]))).all()
    assert sys.gettrace() is trace
    assert capfd.readouterr().err == ""


def test_step_limit_interrupts_neither_compilation_nor_imports(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("for OFFSET in range(20_000):\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    compiled_square = numba.njit(compute_square)

    def call_helpers(x):
        from slow_to_import import OFFSET

        return wrap_angle(compiled_square(x)) + OFFSET

    apply = make_search_function(own_function(call_helpers)).apply
    assert apply(np.array([1.0, 0.5])).tolist() == [20_000, 19_999.25]
    assert np.isnan(apply(np.array([1e30]))).all()


def test_step_limit_applies_to_each_row_separately():
    angles = np.full(300, 1000.0)
    assert (
        make_search_function(own_function(wrap_angle)).apply(angles).tolist()
        == [wrap_angle(1000.0)] * 300
    )


@pytest.mark.parametrize("function", [compute_softplus, compute_hypotenuse, raise_if_negative])
def test_function_without_a_loop_is_not_traced(function):
    function = own_function(function)
    assert make_search_function(function).apply is function.apply


def test_function_with_unresolvable_annotations_is_accepted():
    def double_value(x: OnlyForTypeChecking) -> OnlyForTypeChecking:  # noqa: F821
        return 2 * x

    assert run_search_kernel(make_search_function(own_function(double_value)), np.ones(1)) == [2]


def return_pair(x):
    return x, x


def add_three_numbers(a, b, c):
    return a + b + c


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x, "has no name"),
        (os.path.basename, "must take real numbers"),
        (add_three_numbers, "takes 3 arguments"),
        (return_pair, "one number per row"),
        (3, "not a function"),
    ],
)
def test_invalid_function_raises_with_the_cause(function, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fit_estimator(X, X[:, 0], functions=["+", function])


def test_name_of_a_builtin_is_rejected():
    with pytest.raises(ValueError, match="like a built-in"):
        own_function(compute_square, "exp")


def test_scipy_receives_full_columns_unless_a_guard_combines_rows():
    spline, column, calls = CubicSpline([0, 1, 2, 9], [0, 3, 1, 5]), np.linspace(0, 9, 500), []

    def evaluate_curve(a):
        calls.append(a)
        return spline(a) + norm.cdf(a)

    def guard_spline_maximum(a):
        values = spline(a)
        return values * 0 + 1 if np.max(values) > 4 else values

    def guard_spline_argument(a):
        values = spline(a)
        return 0 * values if np.all(np.abs(a - 0.1) < 0.5) else values

    signed = np.array([-300, 50, -2, 0.5, 3, 200, 7, 8.0])
    actual = Model.parse("guard_spline_argument(a)", functions=[guard_spline_argument]).predict(
        signed
    )
    assert actual == pytest.approx([float(guard_spline_argument(value)) for value in signed])
    model = Model.parse("evaluate_curve(a)", functions=[evaluate_curve])
    calls.clear()
    assert model.predict(column) == pytest.approx(spline(column) + norm.cdf(column))
    assert len(calls) < 10
    expected = [float(guard_spline_maximum(value)) for value in column]
    assert Model.parse("guard_spline_maximum(a)", functions=[guard_spline_maximum]).predict(
        column
    ) == pytest.approx(expected)
