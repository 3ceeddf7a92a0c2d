"""The tuner: Levenberg-Marquardt on the constants of one gene, with variable projection.

The linker's coefficients are eliminated by sweeps of the Gram matrix at every step, so the gene's
constants are the only parameters.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine import tokens
from gepkit.engine.autodiff import Tape, differentiate_gene, make_tape
from gepkit.engine.evaluator import Machine, allocate_aligned
from gepkit.engine.jit import compile_callee
from gepkit.functions import Builtin
from gepkit.search.kernels import settings
from gepkit.search.kernels.design_matrix import (
    LinearProblem,
    make_derivative_column,
    make_gene_column,
)
from gepkit.search.kernels.linear_algebra import compute_dot_product, copy_submatrix, sweep_pivot
from gepkit.search.kernels.population import GENE_SHAPE, GRAM_ORDER

_COLUMN_COUNT = settings.MAX_TUNED_CONSTANTS + 1  # The gene, and each of its derivatives.
_ORDER = GRAM_ORDER + settings.MAX_TUNED_CONSTANTS

_STATE = np.dtype(
    [
        ("n_tuned", np.intp),
        ("n_steps", np.intp),
        ("positions", np.intp, settings.MAX_TUNED_CONSTANTS),
        ("constants", np.float64, settings.MAX_TUNED_CONSTANTS),  # The best so far.
        ("scales", np.float64, settings.MAX_TUNED_CONSTANTS),  # A constant's step per coefficient.
        ("norms", np.float64, _COLUMN_COUNT),
        ("swept", np.float64, (_ORDER, _ORDER)),
        ("normal_matrix", np.float64, (_COLUMN_COUNT, _COLUMN_COUNT)),  # Residual, then Jacobian.
    ]
)


class Tuner(NamedTuple):
    """The working memory of `tune_constants`."""

    machine: Machine
    tape: Tape
    outputs: NDArray[np.float32]
    """The gene's values, then its derivative with respect to each constant."""
    columns: NDArray[np.float32]
    weighted: NDArray[np.float64]
    state: Any


class FixedColumns(NamedTuple):
    """The other genes of the regression, whose constants are not tuned."""

    chromosome: Any
    replaced: int
    """The position of a gene to exclude, or -1."""
    columns: NDArray[np.float32]


def make_tuner(machine: Machine, n_rows: int, functions: tuple[Builtin, ...]) -> Tuner:
    """Allocate a tuner for a problem of `n_rows` rows."""
    outputs, columns = (allocate_aligned(_COLUMN_COUNT, n_rows, np.float32) for _ in range(2))
    tape, state = make_tape(GENE_SHAPE.length, functions), np.zeros(1, _STATE)
    return Tuner(machine, tape, outputs, columns, np.empty(n_rows), state)


@compile_callee
def find_constants(tuner: Tuner, gene: Any, size: int) -> bool:
    """Reset the tuner to the constants of `gene[:size]`, and return whether there are any."""
    state = tuner.state[0]
    state.n_tuned = state.n_steps = 0
    for position in range(size):
        if tokens.is_constant(gene[position]) and state.n_tuned < settings.MAX_TUNED_CONSTANTS:
            state.positions[state.n_tuned] = position
            state.n_tuned += 1
    return bool(state.n_tuned > 0)


@compile_callee
def tune_constants(
    tuner: Tuner, problem: LinearProblem, fixed: FixedColumns, gene: Any, error_limit: float
) -> bool:
    """Fit the constants of `gene` in place, and return whether its error is below `error_limit`.

    Stop early if the linearised problem predicts that it will not be, or predicts little gain.
    """
    state, best_error, damping = tuner.state[0], math.inf, settings.INITIAL_DAMPING
    while state.n_steps < settings.MAX_TUNING_STEPS and damping < settings.MAX_DAMPING:
        state.n_steps += 1
        error = _linearise_gene(tuner, problem, fixed, gene)
        if error < best_error:
            best_error, damping = error, damping / settings.DAMPING_DECREASE
            _accept_step(state, gene, fixed.chromosome.n_genes + 1)
        elif best_error == math.inf:
            return False
        else:
            damping = max(settings.DAMPING_INCREASE * damping, settings.MIN_RETRY_DAMPING)
        predicted_error = _take_step(state, damping, gene) + problem.error_floor
        required_error = best_error * (1 - problem.node_cost * settings.MIN_STEP_GAIN_NODES)
        if predicted_error > min(error_limit, required_error):
            break
    for index in range(state.n_tuned):
        gene[state.positions[index]] = tokens.pack_constant(state.constants[index])
    return best_error < error_limit


@compile_callee
def _linearise_gene(tuner: Tuner, problem: LinearProblem, fixed: FixedColumns, gene: Any) -> float:
    """Sweep all the genes out of the target and the derivatives, and return the error."""
    state, outputs, gene_row = tuner.state[0], tuner.outputs, fixed.chromosome.n_genes + 1
    differentiate_gene(
        tuner.machine, tuner.tape, gene, problem.inputs, outputs[: state.n_tuned + 1]
    )
    state.norms[0] = make_gene_column(outputs[0], problem, tuner.weighted, tuner.columns[0])
    if state.norms[0] == 0:
        return math.inf
    for index in range(1, state.n_tuned + 1):
        state.norms[index] = make_derivative_column(
            outputs[index], outputs[0], problem, tuner.weighted, tuner.columns[index]
        )
    _extend_gram_matrix(tuner, problem, fixed)
    for pivot in range(1, gene_row + 1):
        is_independent = state.swept[pivot, pivot] > settings.COLLINEARITY_TOLERANCE
        if pivot != fixed.replaced + 1 and is_independent:
            sweep_pivot(state.swept, gene_row + state.n_tuned + 1, pivot)
        elif pivot == gene_row:
            return math.inf
    return float(max(state.swept[0, 0], 0.0) + problem.error_floor)


@compile_callee
def _extend_gram_matrix(tuner: Tuner, problem: LinearProblem, fixed: FixedColumns) -> None:
    """Copy the chromosome's Gram matrix, and append the tuner's columns."""
    state, chromosome = tuner.state[0], fixed.chromosome
    gram, gene_row = state.swept, chromosome.n_genes + 1
    copy_submatrix(gram, chromosome.products, gene_row)
    for index in range(state.n_tuned + 1):
        column, row = tuner.columns[index], gene_row + index
        for other in range(row + 1):
            other_index = other - gene_row
            if state.norms[index] == 0 or (other_index >= 0 and state.norms[other_index] == 0):
                product = 0.0
            elif other == 0:
                product = compute_dot_product(column, problem.target)
            elif other < gene_row:
                product = compute_dot_product(column, fixed.columns[chromosome.genes[other - 1]])
            else:
                product = compute_dot_product(column, tuner.columns[other_index])
            gram[row, other] = gram[other, row] = product


@compile_callee
def _accept_step(state: Any, gene: Any, gene_row: int) -> None:
    """Record the gene's constants as the best, with the normal equations at that point."""
    for row in range(state.n_tuned + 1):
        source = state.swept[gene_row + row if row else 0]
        for column in range(state.n_tuned + 1):
            state.normal_matrix[row, column] = source[gene_row + column if column else 0]
    for index in range(state.n_tuned):
        state.constants[index] = tokens.get_value(gene[state.positions[index]])
        state.scales[index] = state.norms[0] / (state.norms[index + 1] * state.swept[gene_row, 0])


@compile_callee
def _take_step(state: Any, damping: float, gene: Any) -> float:
    """Write a damped step from the best constants to `gene`, and return the predicted error."""
    swept, order = state.swept, state.n_tuned + 1
    copy_submatrix(swept, state.normal_matrix, order)
    for pivot in range(1, order):
        swept[pivot, pivot] *= 1 + damping
    for pivot in range(1, order):
        if state.normal_matrix[pivot, pivot] > settings.COLLINEARITY_TOLERANCE:
            sweep_pivot(swept, order, pivot)
    for index in range(state.n_tuned):
        value = state.constants[index] + swept[index + 1, 0] * state.scales[index]
        is_swept = state.normal_matrix[index + 1, index + 1] > settings.COLLINEARITY_TOLERANCE
        if is_swept and abs(value) < settings.MAX_CONSTANT:
            gene[state.positions[index]] = tokens.pack_constant(value)
    return float(max(swept[0, 0], 0.0))
