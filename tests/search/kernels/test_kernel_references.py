"""The sweep operator, the linker and the tuner, checked against NumPy and SciPy references."""

import math

import numpy as np
import pytest
from scipy.optimize import least_squares

from gepkit import Model
from gepkit.engine import tokens
from gepkit.engine.autodiff import add_derivative_functions, count_derivative_nodes
from gepkit.engine.evaluator import make_machine, pad_columns
from gepkit.engine.jit import compile_entry_point
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.functions import BUILTINS, Builtin
from gepkit.search.kernels import settings
from gepkit.search.kernels.design_matrix import LinearProblem
from gepkit.search.kernels.levenberg_marquardt import (
    FixedColumns,
    find_constants,
    make_tuner,
    tune_constants,
)
from gepkit.search.kernels.linear_algebra import orthonormalise_rows, sweep_pivot
from gepkit.search.kernels.population import GENE_SHAPE, make_population
from gepkit.search.kernels.stepwise_regression import compact_child, link_new_gene

ROW_COUNT = 128
X = np.random.default_rng(0).uniform(1, 3, (ROW_COUNT, 2))
NOISE = np.random.default_rng(1).normal(size=ROW_COUNT)
WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, ROW_COUNT)
WEIGHTS /= np.linalg.norm(WEIGHTS)
NAMES = ["a", "b"]


@compile_entry_point
def run_linker(population, problem, parent, replaced):
    is_retained = link_new_gene(population, problem, parent, replaced)
    compact_child(population.state[0])
    return is_retained


@compile_entry_point
def run_tuner(tuner, problem, fixed, gene, error_limit):
    find_constants(tuner, gene, len(gene))
    return tune_constants(tuner, problem, fixed, gene, error_limit)


def solve_least_squares(columns, target):
    """Return the coefficients and the residual."""
    coefficients = np.linalg.lstsq(columns.T, target)[0]
    return coefficients, target - coefficients @ columns


def normalise_column(values):
    """Weight a column, project the intercept out of it, and scale it to norm 1."""
    residual = solve_least_squares(WEIGHTS[None], WEIGHTS * values)[1]
    return residual / np.linalg.norm(residual)


def make_problem(y, takes_logs=False, node_cost=0.02, parsimony=0.0, max_genes=8):
    inputs = pad_columns(X, np.float32)
    return LinearProblem(
        *(inputs, WEIGHTS, WEIGHTS[None], normalise_column(y), takes_logs),
        *(1e-13, node_cost, parsimony, max_genes, 200, 20, 0.0, 1.0, inputs),
    )


def make_parent(columns, costs, target):
    """Return a population whose first member has a gene for each of `columns`."""
    population, count = make_population(ROW_COUNT, 8, 20), len(columns)
    population.columns[:count] = columns
    population.genes["size"][:count] = population.genes["cost"][:count] = costs
    vectors = np.vstack([target, population.columns[:count]])
    parent = population.members[0]
    parent["n_genes"], parent["genes"][:count] = count, range(count)
    parent["products"][: count + 1, : count + 1] = vectors @ vectors.T
    return population, parent


def test_sweep_matches_least_squares_and_is_reversible():
    vectors = np.random.default_rng(0).normal(size=(6, 40))
    matrix = vectors @ vectors.T
    for pivot in 1, 4, 2, 5, 2:  # The second sweep of column 2 removes it.
        sweep_pivot(matrix, 6, pivot)
    coefficients, residual = solve_least_squares(vectors[[1, 4, 5]], vectors[0])
    reduced_residual = solve_least_squares(vectors[[1, 5]], vectors[0])[1]
    assert matrix[[1, 4, 5], 0] == pytest.approx(coefficients)
    assert matrix[0, 0] == pytest.approx(residual @ residual)
    increase = reduced_residual @ reduced_residual - residual @ residual
    assert matrix[4, 0] ** 2 / matrix[4, 4] == pytest.approx(increase)


def test_gram_schmidt_factorises_and_zeroes_a_dependent_row():
    original = np.random.default_rng(0).normal(size=(4, 30))
    original[2] = original[0] - 2 * original[1]
    vectors, triangle = original.copy(), np.zeros((4, 4))
    orthonormalise_rows(vectors, triangle)
    assert vectors @ vectors.T == pytest.approx(np.diag([1, 1, 0, 1]))
    assert triangle.T @ vectors == pytest.approx(original)


def eliminate_backward(columns, costs, target, candidates, limits):
    """Return the selected indices and their score, refitting from scratch for each subset."""
    node_cost, parsimony, max_genes = limits

    def compute_score(subset):
        residual = solve_least_squares(columns[subset], target)[1]
        cost = sum(costs[subset] + settings.LINK_NODES)
        return math.log(residual @ residual) / (1 + parsimony * cost) + node_cost * cost

    while candidates:
        subsets = [[index for index in candidates if index != removed] for removed in candidates]
        best_subset = min(subsets, key=compute_score)
        if compute_score(candidates) < compute_score(best_subset) and len(candidates) <= max_genes:
            break
        candidates = best_subset
    return candidates, compute_score(candidates)


def link_last_column(columns, costs, problem, replaced=-1):
    """Link the last of `columns` to the others. Return the child, or None if it is rejected."""
    population, parent = make_parent(columns[:-1], costs[:-1], problem.target)
    index = population.free_genes[-1] = len(columns) - 1
    population.columns[index] = columns[-1]
    population.genes["size"][index] = population.genes["cost"][index] = costs[-1]
    is_retained = run_linker(population, problem, parent, replaced)
    return population.state[0]["child"] if is_retained else None


@pytest.mark.parametrize("limits", [(0.02, 0.0, 8), (0.005, 0.01, 8), (0.001, 0.0, 3)])
def test_linker_matches_backward_elimination(limits):
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(40):
        values = rng.normal(size=(6, ROW_COUNT)) + rng.normal(size=ROW_COUNT)
        columns = np.float32([*map(normalise_column, values)]).astype(float)
        costs, replaced = rng.integers(1, 12, 6), int(rng.integers(-1, 5))
        problem = make_problem(rng.normal(size=6) ** 3 @ values + NOISE, False, *limits)
        candidates = [index for index in range(6) if index != replaced]
        expected, score = eliminate_backward(columns, costs, problem.target, candidates, limits)

        child = link_last_column(columns, costs, problem, replaced)
        outcomes.add(child is None)
        assert (child is not None) == (5 in expected)
        if child is not None:
            count = child["n_genes"]
            assert child["genes"][:count].tolist() == expected
            assert child["score"] == pytest.approx(score, abs=1e-8)
            coefficients = solve_least_squares(columns[expected], problem.target)[0]
            assert child["coefficients"][:count] == pytest.approx(coefficients)
            vectors = np.vstack([problem.target, columns[expected]])
            assert child["products"][: count + 1, : count + 1] == pytest.approx(vectors @ vectors.T)
    assert outcomes == {False, True}


def test_new_gene_displaces_a_collinear_gene():
    columns = np.array([normalise_column(X[:, index]) for index in (0, 1, 0)])
    child = link_last_column(columns, np.ones(3, int), make_problem(X @ [2, 3] + 0.1 * NOISE))
    assert child["genes"][: child["n_genes"]].tolist() == [1, 2]


def tune_gene(text, problem, fixed_values, replaced=-1, error_limit=1.0):
    """Return whether the tuner succeeded, its constants, and its step count."""
    formula = Model.parse(text, NAMES).formula
    gene = np.array([tokens.pack_symbol(symbol, NAMES) for symbol in formula])
    functions = add_derivative_functions([s for s in formula if isinstance(s, Builtin)])
    kernels = get_kernel_addresses(functions, np.dtype(np.float32))
    machine = make_machine(kernels, np.float32, count_derivative_nodes(GENE_SHAPE.length))
    tuner = make_tuner(machine, ROW_COUNT, BUILTINS)
    population, parent = make_parent([*map(normalise_column, fixed_values)], 1, problem.target)
    fixed = FixedColumns(parent, replaced, population.columns)
    is_improved = run_tuner(tuner, problem, fixed, gene, error_limit)
    constants = sorted(filter(math.isfinite, gene.view(np.float64)))
    return is_improved, constants, tuner.state[0]["n_steps"]


@pytest.mark.parametrize("replaced", [-1, 1])
@pytest.mark.parametrize(
    ("template", "true_constants", "initial_constants", "takes_logs"),
    [
        ("exp({}*a)", [1.3], [0.6], False),
        ("sin({}*a + {})", [2.2, 3.0], [2.0, 3.3], False),
        ("a/(b + {})**{}", [0.7, 1.6], [1.0, 1.9], False),
        ("a*b + {}", [2.5], [1.0], True),
    ],
)
def test_tuner_matches_scipy_on_the_joint_problem(
    template, true_constants, initial_constants, takes_logs, replaced
):
    def compute_gene(constants):
        values = Model.parse(template.format(*constants), NAMES).predict(X)
        return np.log(abs(values)) if takes_logs else values

    fixed_values = np.array([np.cos(3 * X[:, 1]), np.sqrt(X[:, 0])])
    included = np.vstack([np.ones(ROW_COUNT), fixed_values[: 1 if replaced == 1 else 2]])
    y = 4 * compute_gene(true_constants) + 0.5 * fixed_values[0] + 1 + 0.002 * NOISE

    def compute_residual(parameters):
        constants, coefficients = np.split(parameters, [len(true_constants)])
        return WEIGHTS * (coefficients @ np.vstack([compute_gene(constants), included]) - y)

    start = [*true_constants, 4, 1, 0.5, 0][: len(true_constants) + 1 + len(included)]
    expected = least_squares(compute_residual, start, x_scale="jac").x[: len(true_constants)]
    problem = make_problem(y, takes_logs, node_cost=1e-4)
    text = template.format(*initial_constants)
    is_improved, actual, _ = tune_gene(text, problem, fixed_values, replaced)
    assert is_improved
    assert actual == pytest.approx(sorted(expected), rel=1e-3)


def test_tuner_stops_after_one_step_if_the_error_limit_is_unreachable():
    problem = make_problem(np.exp(X[:, 0]) + NOISE)
    assert tune_gene("exp(0.5*a)", problem, [X[:, 1]], error_limit=1e-6) == (False, [0.5], 1)


def test_tuner_rejects_a_gene_that_is_undefined_at_the_start():
    assert tune_gene("log(a - 2.5)", make_problem(NOISE), [X[:, 1]]) == (False, [2.5], 1)
