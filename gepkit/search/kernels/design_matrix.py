"""An island's least-squares problem, and a gene's output as a column of its design matrix."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine import vector_math
from gepkit.engine.evaluator import Machine, assemble_gene, clear_program, run_program
from gepkit.engine.jit import compile_callee, compile_inline
from gepkit.search.kernels import settings
from gepkit.search.kernels.linear_algebra import compute_dot_product, remove_component


class LinearProblem(NamedTuple):
    """Weighted least squares on a sample of rows, after the linker's transform."""

    inputs: NDArray[np.float32]
    weights: NDArray[np.float64]
    basis: NDArray[np.float64]
    """The linker's free terms, weighted and orthonormal."""
    target: NDArray[np.float64]
    """Weighted, orthogonal to the basis, and of norm 1."""
    takes_logs: bool
    error_floor: float
    """The error below which float32 cannot distinguish a fit from an exact one."""
    node_cost: float
    """The additive parsimony coefficient: what one node adds to the log error."""
    parsimony: float
    """The multiplicative parsimony coefficient: the fraction of the log error that a node costs."""
    max_genes: int
    max_size: int
    max_depth: int
    """Of one gene."""
    ridge: float
    """The penalty on the square of an exponent or, in a sum, of a normalised coefficient."""
    tuning_probability: float
    """The probability that an offspring's constants are tuned."""
    probes: NDArray[np.float32]
    """Unlabelled rows on which a gene must be smooth and bounded."""


@compile_inline
def compute_score(problem: LinearProblem, error: float, cost: int) -> float:
    """Return the log error with the parsimony penalties for `cost` nodes. Lower is better.

    An approximation gains a few digits with each term, and would displace the parts of an exact
    law unless nodes cost more as the error falls.
    """
    return math.log(error) / (1 + problem.parsimony * cost) + problem.node_cost * cost


@compile_inline
def invert_score(problem: LinearProblem, score: float, cost: int) -> float:
    """Return the error at which `compute_score` gives `score`."""
    return math.exp((score - problem.node_cost * cost) * (1 + problem.parsimony * cost))


@compile_callee
def run_gene(machine: Machine, symbols: Any, inputs: Any, outputs: Any) -> None:
    clear_program(machine)
    run_program(machine, inputs, assemble_gene(machine, symbols, len(outputs)), outputs)


@compile_callee
def make_gene_column(outputs: Any, problem: LinearProblem, scratch: Any, column: Any) -> float:
    """Transform, weight and normalise a gene's `outputs`, as `_normalise_column` describes."""
    weights = problem.weights
    if problem.takes_logs:
        for row in range(len(outputs)):
            # A row has weight 0 where y is zero, so a factor may be zero there too.
            logarithm = vector_math.log(abs(outputs[row]))
            scratch[row] = weights[row] * logarithm if weights[row] > 0 else 0.0
    else:
        for row in range(len(outputs)):
            scratch[row] = weights[row] * outputs[row]
    # Rounding errors of a logarithm are absolute, on the scale of the weights, whose norm is 1.
    return _normalise_column(scratch, problem.basis, 1.0 * problem.takes_logs, column)


@compile_callee
def make_derivative_column(
    derivatives: Any, outputs: Any, problem: LinearProblem, scratch: Any, column: Any
) -> float:
    """Like `make_gene_column`, for `derivatives` of the outputs. A non-finite one counts as 0."""
    weights, takes_logs = problem.weights, problem.takes_logs
    for row in range(len(outputs)):
        derivative = derivatives[row] / outputs[row] if takes_logs else derivatives[row]
        scratch[row] = weights[row] * derivative if abs(derivative) < np.inf else 0.0
    return _normalise_column(scratch, problem.basis, 0.0, column)


@compile_callee
def _normalise_column(vector: Any, basis: Any, noise_scale: float, column: Any) -> float:
    """Project `basis` out of `vector`, and store the normalised residual in `column`.

    Return the residual's norm, or 0 if it is not finite or is rounding noise. `noise_scale` is the
    squared scale of any rounding errors that are not relative to `vector`.
    """
    squared_norm = compute_dot_product(vector, vector)
    if not math.isfinite(squared_norm):
        return 0.0
    for index in range(len(basis)):
        remove_component(vector, basis[index])
    squared_residual = compute_dot_product(vector, vector)
    if not squared_residual > settings.ROUNDING_TOLERANCE * (squared_norm + noise_scale):
        return 0.0
    scale = 1 / math.sqrt(squared_residual)
    for row in range(len(column)):
        column[row] = vector[row] * scale
    return math.sqrt(squared_residual)
