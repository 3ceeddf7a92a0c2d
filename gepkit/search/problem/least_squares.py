"""Linear least squares in float64. Long sums avoid BLAS, which would start threads."""

from typing import Any

import numpy as np

from gepkit.data.tables import Vector
from gepkit.search.kernels.linear_algebra import orthonormalise_rows


def sum_squares(vector: Vector) -> float:
    return float(np.einsum("r,r->", vector, vector))


def zero_nonfinite(values: Any) -> Any:
    return np.where(np.isfinite(values), values, 0)


def solve_damped(gram: Vector, gradient: Vector, damping: float) -> Any:
    """Solve the normal equations of unit-length terms, or a stack of them, with a ridge."""
    return np.linalg.solve(gram + damping * np.eye(gram.shape[-1]), gradient[..., None])[..., 0]


class Span:
    """The linear combinations of the rows of `terms`, by a QR factorisation."""

    def __init__(self, terms: Vector) -> None:
        self.basis = np.array(terms, order="C")
        """Orthonormal rows, or zero for a term that depends on earlier ones."""
        self._triangle = np.zeros((len(terms), len(terms)))
        orthonormalise_rows(self.basis, self._triangle)

    def project_target(self, target: Vector) -> Any:
        """Return the target's component along each row of `basis`."""
        return np.einsum("tr,r->t", self.basis, target)

    def compute_residual(self, target: Vector) -> Any:
        return target - np.einsum("t,tr->r", self.project_target(target), self.basis)

    def compute_leverages(self) -> Any:
        """Return the diagonal of the hat matrix."""
        return np.einsum("tr,tr->r", self.basis, self.basis)


class LeastSquares(Span):
    """Fits by the rows of `terms`. A term that depends on earlier ones gets no coefficient."""

    def __init__(self, terms: Vector) -> None:
        super().__init__(terms)
        self.is_used = self._triangle.diagonal() > 0
        used = np.ix_(self.is_used, self.is_used)
        self._triangle, self._inverse = self._triangle[used], np.zeros_like(self._triangle)
        self._inverse[used] = np.linalg.inv(self._triangle)

    def solve(self, target: Vector, damping: float = 0) -> Vector:
        """Return the coefficients, shrunk by Marquardt's `damping`."""
        components: Vector = self.project_target(target)
        if damping == 0:
            return self._inverse @ components
        lengths = np.linalg.norm(self._triangle, axis=0)
        scaled, coefficients = self._triangle / lengths, np.zeros(len(components))
        gradient = components[self.is_used] @ scaled
        coefficients[self.is_used] = solve_damped(scaled.T @ scaled, gradient, damping) / lengths
        return coefficients

    def compute_covariance(self) -> Vector:
        """Return the coefficients' covariance under noise of variance 1."""
        return self._inverse @ self._inverse.T

    def estimate_term_variances(self, residual: Vector) -> Any:
        """Estimate the noise variance of the rows that determine each coefficient (HC3)."""
        held_out = residual / np.maximum(1 - self.compute_leverages(), 0.01)
        influences = np.einsum("ts,sr->tr", self._inverse, self.basis * held_out)
        return np.einsum("tr,tr->t", influences, influences) / np.diag(self.compute_covariance())
