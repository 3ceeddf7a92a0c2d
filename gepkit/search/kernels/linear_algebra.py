"""Linear algebra on a few columns. Sums are accumulated in float64."""

import math
from typing import Any

import numpy as np

from gepkit.engine.jit import compile_callee, compile_entry_point, compile_inline, compile_reduction
from gepkit.search.kernels import settings


@compile_reduction
def compute_dot_product(left: Any, right: Any) -> float:
    total = 0.0
    for row in range(len(left)):
        total += np.float64(left[row]) * right[row]
    return total


@compile_reduction
def remove_component(vector: Any, unit_vector: Any) -> float:
    """Subtract from `vector` its projection on `unit_vector`, and return the coefficient."""
    coefficient = compute_dot_product(vector, unit_vector)
    for row in range(len(vector)):
        vector[row] -= coefficient * unit_vector[row]
    return coefficient


@compile_entry_point
def orthonormalise_rows(vectors: Any, triangle: Any) -> None:
    """Apply modified Gram-Schmidt in place. The original rows are `triangle.T @ vectors`.

    A row that depends on earlier ones becomes zero, and so does its diagonal entry.
    """
    for index in range(len(vectors)):
        vector = vectors[index]
        squared_norm = squared_residual = compute_dot_product(vector, vector)
        for _ in range(2):
            for earlier in range(index):
                triangle[earlier, index] += remove_component(vector, vectors[earlier])
            squared_residual = compute_dot_product(vector, vector)
            if squared_residual > settings.REORTHOGONALISATION_THRESHOLD * squared_norm:
                break
        is_independent = squared_residual > settings.RANK_TOLERANCE * squared_norm
        triangle[index, index] = math.sqrt(squared_residual) if is_independent else 0.0
        scale = 1 / math.sqrt(squared_residual) if is_independent else 0.0
        for row in range(len(vector)):
            vector[row] *= scale


@compile_inline
def copy_submatrix(target: Any, source: Any, order: int) -> None:
    """Copy the first `order` rows and columns."""
    for row in range(order):
        for column in range(order):
            target[row, column] = source[row, column]


@compile_callee
def sweep_pivot(matrix: Any, order: int, pivot: int) -> None:
    """Apply the sweep operator, which adds column `pivot` to a regression or removes it again.

    `matrix` starts as the Gram matrix of `order` columns, the first being the target. After any
    sweeps, `matrix[0, 0]` is the squared error, `matrix[j, 0]` is the coefficient of a swept column
    j, and `matrix[j, 0]**2 / matrix[j, j]` is the increase of the error if j is removed.
    """
    inverse = 1 / matrix[pivot, pivot]
    for column in range(order):
        matrix[pivot, column] *= inverse
    for row in range(order):
        if row != pivot:
            factor = matrix[row, pivot]
            for column in range(order):
                matrix[row, column] -= factor * matrix[pivot, column]
            matrix[row, pivot] = -factor * inverse
    matrix[pivot, pivot] = inverse
