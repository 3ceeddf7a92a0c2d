"""Multistart Levenberg-Marquardt on the constants of a single gene."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine import tokens
from gepkit.engine.jit import compile_callee, compile_entry_point
from gepkit.search.kernels import settings
from gepkit.search.kernels.design_matrix import LinearProblem, make_gene_column, run_gene
from gepkit.search.kernels.levenberg_marquardt import (
    FixedColumns,
    Tuner,
    find_constants,
    tune_constants,
)
from gepkit.search.kernels.linear_algebra import compute_dot_product

MAX_EVALUATIONS_PER_START = settings.MAX_TUNING_STEPS + 1
EXACT_ERROR = 1e-11  # In float32, smaller errors are indistinguishable.


class MultistartJob(NamedTuple):
    """A gene, and a row of initial values for its constants for each start."""

    gene: NDArray[np.int64]
    starts: NDArray[np.float64]
    best_constants: NDArray[np.float64]
    """The output."""
    max_evaluations: float


@compile_entry_point
def fit_gene_multistart(
    tuner: Tuner, problem: LinearProblem, fixed_columns: FixedColumns, job: MultistartJob
) -> tuple[float, int]:
    """Return the lowest error and the number of evaluations."""
    gene, state, best_error, n_evaluations = job.gene, tuner.state[0], 1.0, 0
    n_started, is_continuing = 0, False
    while (is_continuing or n_started < len(job.starts)) and best_error >= EXACT_ERROR:
        if not is_continuing:
            find_constants(tuner, gene, len(gene))
            for index, value in enumerate(job.starts[n_started]):
                gene[state.positions[index]] = tokens.pack_constant(value)
            n_started += 1
        state.n_steps = 0
        is_better = state.n_tuned == 0 or tune_constants(
            tuner, problem, fixed_columns, gene, best_error
        )
        n_evaluations += state.n_steps + is_better
        error = _compute_error(tuner, problem, gene) if is_better else best_error
        is_continuing = (
            state.n_steps == settings.MAX_TUNING_STEPS
            and error < settings.CONTINUATION_RATIO * best_error
        )
        if error < best_error:
            best_error = error
            for index in range(state.n_tuned):
                job.best_constants[index] = state.constants[index]
        if n_evaluations + MAX_EVALUATIONS_PER_START > job.max_evaluations:
            break
    return best_error, n_evaluations


@compile_callee
def _compute_error(tuner: Tuner, problem: LinearProblem, gene: Any) -> float:
    outputs, column = tuner.outputs[0], tuner.columns[0]
    run_gene(tuner.machine, gene, problem.inputs, outputs)
    if make_gene_column(outputs, problem, tuner.weighted, column) == 0:
        return 1.0
    return max(
        1 - compute_dot_product(column, problem.target) ** 2 / compute_dot_product(column, column),
        0.0,
    )
