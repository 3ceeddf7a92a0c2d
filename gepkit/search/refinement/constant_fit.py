"""Fitting a formula's free constants, and estimating their covariance."""

import math
from typing import Any, Self

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.derivatives import compute_derivatives
from gepkit.formula.expression import Formula, Tree, build_tree, flatten_tree, is_free, make_free
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import LeastSquares, sum_squares, zero_nonfinite
from gepkit.search.refinement.constant_roles import list_roles
from gepkit.search.refinement.linker_fit import Fit
from gepkit.search.refinement.optimizer import Step, minimise_loss


class ConstantFit:
    """A formula with its parameters: the constants that were free when the fit began.

    A parameter moves in units of its magnitude, and an overall factor moves by its logarithm.
    Every change makes new arrays, so a shallow copy is a snapshot.
    """

    def __init__(self, tree: Tree, sample: Sample, includes_fixed: bool = False) -> None:
        """With `includes_fixed`, fixed numbers are parameters too, after the free ones."""
        self.sample, symbols = sample, flatten_tree(tree)
        self._set_symbols(symbols)
        roles = list_roles(symbols)
        numbers = [index for index, symbol in enumerate(symbols) if isinstance(symbol, float)]
        movable = [i for i in numbers if self._is_movable(i, roles[i].kind == "exponent")]
        self.positions = [index for index in movable if is_free(symbols[index])]
        """Each parameter's index in `symbols`."""
        self.positions += [i for i in movable if includes_fixed and not is_free(symbols[i])]
        self.roles = [roles[position] for position in self.positions]
        self.is_free = np.ones(len(self.positions), bool)
        self._covariance: Vector
        self._is_scale = np.array([role.kind == "scale" for role in self.roles], bool)
        self.symbols = tuple(float(s) if isinstance(s, float) else s for s in symbols)
        self.symbols = self._substitute_values(self.values)

    @property
    def tree(self) -> Tree:
        return build_tree(self.symbols)

    @property
    def values(self) -> Vector:
        return np.array([self.symbols[position] for position in self.positions], float)

    def optimise_constants(self, max_steps: int) -> Self | None:
        """Minimise the summed loss. Return None if the formula is undefined on some row."""
        if not math.isfinite(self.loss):
            return None
        minimise_loss(self.values[None], np.array([self.loss]), self._prepare_step, max_steps)
        self._linearise_loss()
        return self

    def make_result(self) -> Fit:
        return Fit(self.tree, self.compute_leverages())

    def compute_leverages(self) -> Any:
        return self._jacobian.compute_leverages()

    def predict_loss_increase(self, change: Any) -> float:
        """Estimate the effect of adding `change` to the predictions, after a refit."""
        residual = self._residual - self._sqrt_weights * change
        remaining = sum_squares(residual) - sum_squares(self._jacobian.project_target(residual))
        return (remaining - sum_squares(self._residual)) / math.sqrt(self._overconfidence)

    def compute_standard_errors(self) -> Any:
        """A redundant parameter's is infinite. No square is taken, since that could overflow."""
        variances = np.maximum(self._covariance.diagonal(), 0) * self.variances
        errors = self._units * np.sqrt(variances * math.sqrt(self._overconfidence))
        return np.where(self._jacobian.is_used, errors, np.inf)

    def compute_covariance(self) -> Vector:
        deviations, errors = np.sqrt(self._covariance.diagonal()), self.compute_standard_errors()
        correlation = self._covariance / np.outer(deviations, deviations)
        covariance: Vector = zero_nonfinite(correlation * np.outer(errors, errors))
        np.fill_diagonal(covariance, errors**2)
        return covariance

    def fix_parameter(self, index: int, value: float) -> None:
        """Hold one parameter at `value`, and let the free ones compensate, to first order."""
        row, values = self._covariance[index], self.values
        if row[index] > 0:
            change = (value - values[index]) / self._units[index]
            if self._is_scale[index] and value * values[index] > 0:
                change = math.log(value / values[index]) * math.copysign(1, value)
            values = self._add_step(values, row * (change / row[index]))
            self._covariance = self._covariance - np.outer(row, row / row[index])
        self.is_free = self.is_free & (np.arange(len(values)) != index)
        self._covariance = self._covariance * np.outer(self.is_free, self.is_free)
        values[index] = value
        self._set_symbols(self._substitute_values(values))

    def _is_movable(self, position: int, is_exponent: bool) -> bool:
        number: Any = self.symbols[position]
        if is_exponent:
            return not number.is_integer() and bool(np.min(self.nodes[position - 1]) >= 0)
        return bool(number != 0)

    def _set_symbols(self, symbols: Formula) -> None:
        self.symbols, self.nodes = symbols, self.sample.evaluate_nodes(symbols)
        self.loss = len(self.sample.y) * self.sample.objective.compute_loss(self.nodes[0])
        self._is_linearised = False

    def _substitute_values(self, values: Vector) -> Formula:
        symbols = list(self.symbols)
        for position, value, free in zip(self.positions, values, self.is_free, strict=True):
            symbols[position] = make_free(float(value)) if free else float(value)
        return tuple(symbols)

    def _add_step(self, values: Vector, step: Vector) -> Vector:
        scaled = values * np.exp(step * np.sign(values))
        return np.where(self._is_scale, scaled, values + step * self._units)

    def _linearise_loss(self) -> None:
        if self._is_linearised:
            return
        objective, predicted = self.sample.objective, self.nodes[0]
        target, self._sqrt_weights, variance = objective.approximate_loss(predicted)
        self._residual = self._sqrt_weights * (target - predicted)
        self._overconfidence = objective.estimate_overconfidence(predicted)
        # Exact data still has rounding errors, and those are not independent from row to row.
        self.rounding_variance = 1e-29 * sum_squares(self._sqrt_weights * target)
        self._units, free = np.abs(self.values), np.flatnonzero(self.is_free)
        degrees_of_freedom = max(len(target) - len(free), 1)
        self.variance = variance * len(target) / degrees_of_freedom + self.rounding_variance
        """Of one row's error."""
        jacobian = np.zeros((len(self.positions), len(target)))
        leaves = [self.positions[index] for index in free]
        derivatives = compute_derivatives(self.symbols, self.nodes, leaves)
        for index, derivative in zip(free, derivatives, strict=True):
            jacobian[index] = derivative * (self._units[index] * self._sqrt_weights)
        self._jacobian = LeastSquares(zero_nonfinite(jacobian))
        self._covariance = self._jacobian.compute_covariance()
        sandwich = self._jacobian.estimate_term_variances(self._residual)
        self.variances = np.fmax(self.variance, sandwich * math.sqrt(self._overconfidence))
        """Of the rows that determine each parameter, and at least `variance`."""
        self._is_linearised = True

    def _prepare_step(self, batch: Any) -> Step | None:
        self._linearise_loss()
        predicted_gain = sum_squares(self._jacobian.project_target(self._residual))
        if predicted_gain < 2 * settings.MIN_STEP_NATS * self.variance / self._overconfidence:
            return None
        doubling_count = settings.MAX_STEP_DOUBLINGS * (self._overconfidence > 2)

        def take_step(_: Any, damping: float) -> tuple[Any, Any]:
            step = self._jacobian.solve(self._residual, damping)
            for doublings in range(1 + doubling_count):
                if not self._try_values(self._add_step(batch[0], step * 2**doublings)):
                    break
            return self.values[None], np.array([self.loss])

        return take_step

    def _try_values(self, values: Vector) -> bool:
        """Adopt `values` if they lower the loss."""
        state = self.symbols, self.nodes, self.loss, self._is_linearised
        self._set_symbols(self._substitute_values(values))
        if not (is_better := self.loss < state[2]):
            self.symbols, self.nodes, self.loss, self._is_linearised = state
        return is_better
