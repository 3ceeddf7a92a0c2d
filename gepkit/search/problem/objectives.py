"""The losses that a search can minimise.

Only weighted least squares is ever solved. Every other loss is minimised by iteratively reweighted
least squares (IRLS): it supplies the `Quadratic` that has its gradient at the current predictions.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from gepkit.data.tables import Vector
from gepkit.model.evidence import Errors
from gepkit.search import settings

# A cutoff in standard deviations, and the variance of a standard Gaussian that is clipped there.
_HUBER_CUTOFF, _HUBER_VARIANCE = 1.345, 0.7102  # 95% efficiency under Gaussian noise.
_ROBUST_CUTOFF, _ROBUST_VARIANCE = 2.25, 0.9565  # A breakdown point of 0.9565/2.25**2, or 19%.
_FINE_SMOOTHING, _COARSE_SMOOTHING = 0.02, 1.0  # IRLS's floor on an error, over the typical one.
_MAX_LOG_ODDS_STEP = 4.0  # A confident but wrong row would otherwise ask for an unbounded step.


class Quadratic(NamedTuple):
    """The sum of `(sqrt_weights*(target - predicted))**2`."""

    target: Vector
    sqrt_weights: Any
    """An array, or the scalar 1."""
    variance: float
    """Half of the growth of that sum that loses one nat of log-likelihood."""


class Objective:
    """Squared error. Any weights have a mean of 1."""

    is_quadratic = True
    fits_y = True
    """Whether a perfect formula gives `y` itself."""
    node_weight = 1.0
    """Scales the cost of a node."""

    def __init__(self, y: Vector, weights: Vector | None = None) -> None:
        self.y, self.weights = y, weights

    def take(self, rows: Any, dtype: Any = np.float64) -> Self:
        """Return the same objective on some of the rows."""
        subset = copy(self)
        subset.y = self.y[rows].astype(dtype)
        if self.weights is not None:
            subset.weights = self.weights[rows] / np.mean(self.weights[rows])
        return subset

    def scale_weights(self, factors: Vector) -> Self:
        scaled = copy(self)
        scaled.weights = factors if self.weights is None else factors * self.weights
        return scaled.take(slice(None))

    def compute_loss(self, predicted: Any) -> float:
        """Return the mean loss, which a formula's constants are fitted to minimise."""
        return self._average_rows((self.y - predicted) ** 2)

    def compute_risk(self, predicted: Any) -> float:
        """Return a measure whose logarithm is -2 times a row's log-likelihood, as an MSE's is."""
        return self.compute_loss(predicted)

    def compute_reported_loss(self, predicted: Any) -> float:
        """Return the loss on its conventional scale."""
        return self.compute_loss(predicted)

    def compute_errors(self, predicted: Any) -> Errors:
        """Return the RMSE and R² under the user's weights."""
        return Errors.from_predictions(predicted, self.y, self.weights)

    def approximate_loss(self, predicted: Any, is_coarse: bool = False) -> Quadratic:
        """Match the summed loss at `predicted`. A coarse match suits distant formulas too."""
        return Quadratic(self.y, self._compute_sqrt_weights(), self.compute_loss(predicted))

    def approximate_initial_loss(self) -> Quadratic:
        """Match the summed loss before any formula is known."""
        return self.approximate_loss(np.full(len(self.y), self.fit_constant()), is_coarse=True)

    def estimate_overconfidence(self, predicted: Any) -> float:
        """Return the factor by which a variance from `approximate_loss` is too small."""
        return 1.0

    def fit_constant(self) -> float:
        return self._average_rows(self.y)

    def compute_importance(self) -> Vector | None:
        """Return each row's weight for importance sampling, or None if all are equal."""
        return self.weights

    def _average_rows(self, values: Any) -> float:
        weighted = np.asarray(values if self.weights is None else values * self.weights)
        return float(weighted.sum() / weighted.size)  # `np.mean` takes three times as long.

    def _compute_sqrt_weights(self, factors: Any = 1.0) -> Any:
        return np.sqrt(factors if self.weights is None else self.weights * factors)


class Relative(Objective):
    """Squared relative error. Its weights are the user's, divided by the squares of `y`."""

    def compute_reported_loss(self, predicted: Any) -> float:
        return self.compute_loss(predicted) / self.compute_loss(0.0)

    def compute_errors(self, predicted: Any) -> Errors:
        weights = np.asarray(self.weights) * self.y.astype(np.float64) ** 2
        return Errors.from_predictions(predicted, self.y, weights / self.compute_loss(0.0))


class _Reweighted(Objective):
    """A loss that is least at `y`, and so is matched by weights alone."""

    is_quadratic = False

    def fit_constant(self) -> float:
        # A grid search that narrows, since the loss may be flat or have kinks.
        grid = np.unique(np.quantile(self.y, np.linspace(0, 1, 17)))
        for _ in range(12):
            best = int(np.argmin(np.nan_to_num([*map(self.compute_loss, grid)], nan=np.inf)))
            constant = float(grid[best])
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
            grid = np.unique([constant, *np.linspace(low, high, 8)])
        return constant

    def _estimate_variance(self, predicted: Any, cutoff: float, clipped_variance: float) -> float:
        """Solve `mean(min(error**2, cutoff**2 * variance)) == clipped_variance * variance`."""
        squares = (self.y - predicted) ** 2
        if self.weights is None:
            squares, fractions = np.sort(squares), np.full(len(squares), 1 / len(squares))
        else:
            order = np.argsort(squares)
            squares, fractions = squares[order], self.weights[order] / len(squares)
        # Every count of clipped rows but the right one gives a variance that is too large.
        divisors = clipped_variance - cutoff**2 * (1 - np.cumsum(fractions))
        return float(np.min(np.cumsum(fractions * squares)[divisors > 0] / divisors[divisors > 0]))


class RowLoss(_Reweighted):
    """Any `function(y, predicted)` of each row, which grows as the error to the power `degree`."""

    def __init__(
        self, y: Vector, weights: Vector | None, function: Callable[..., Any], degree: float
    ) -> None:
        super().__init__(y, weights)
        self._function, self._degree = function, degree

    def compute_loss(self, predicted: Any) -> float:
        loss = self._average_rows(self._apply_loss(predicted) - self._apply_loss(self.y))
        return loss if math.isfinite(loss) else math.inf

    def compute_risk(self, predicted: Any) -> float:
        return float(np.maximum(self.compute_loss(predicted), 0) ** (2 / self._degree))

    def approximate_loss(self, predicted: Any, is_coarse: bool = False) -> Quadratic:
        variance = max(self.compute_loss(predicted), 0) * self._degree / 2
        smoothing = _COARSE_SMOOTHING if is_coarse else _FINE_SMOOTHING
        weights = self._compute_weights(predicted, smoothing)
        return Quadratic(self.y, self._compute_sqrt_weights(weights), variance)

    def estimate_overconfidence(self, predicted: Any) -> float:
        step = self._estimate_typical_error(predicted) / 2
        above, centre, below = (self._apply_loss(predicted + side * step) for side in (1, 0, -1))
        curvatures = (above + below - 2 * centre) / (2 * step**2)
        is_finite = np.isfinite(curvatures)
        assumed = self._average_rows(self._compute_weights(predicted, _FINE_SMOOTHING) * is_finite)
        actual = np.float64(self._average_rows(np.where(is_finite, curvatures, 0)))
        return float(np.fmin(np.fmax(assumed / actual, 1), 10) ** 2)

    def _compute_weights(self, predicted: Any, smoothing: float) -> Vector:
        errors, magnitudes = predicted - self.y, np.abs(self.y)
        floor = np.maximum(smoothing * self._estimate_typical_error(predicted), 1e-12 * magnitudes)
        # The floor must keep the prediction within the loss's domain.
        floor = np.minimum(floor, np.where(predicted * self.y > 0, magnitudes / 2, np.inf))
        errors = np.copysign(np.maximum(np.abs(errors), floor), errors)
        farther, nearer = (self._apply_loss(self.y + factor * errors) for factor in (1.001, 0.999))
        weights: Vector = (farther - nearer) / (0.004 * errors**2)
        return np.where(np.isfinite(weights) & (weights > 0), weights, 0)

    def _estimate_typical_error(self, predicted: Any) -> Any:
        errors = np.abs(predicted - self.y)
        return np.float64(np.median(errors) or np.mean(errors) or 1e-30)

    def _apply_loss(self, predicted: Any) -> Any:
        return self._function(self.y, np.broadcast_to(predicted, self.y.shape))


class Huber(_Reweighted):
    """Squared for small errors and absolute for large ones, on a scale fitted with the formula.

    Formulas are compared by that scale, on which an outlier's size has no effect.
    """

    def compute_loss(self, predicted: Any) -> float:
        errors, scale = np.abs(self.y - predicted), self._estimate_scale(predicted)
        clipped = np.minimum(errors, _HUBER_CUTOFF * scale)
        mean_loss = self._average_rows(clipped / scale * (2 * errors - clipped))
        return _HUBER_VARIANCE * scale + mean_loss

    def compute_risk(self, predicted: Any) -> float:
        return self._estimate_variance(predicted, _HUBER_CUTOFF, _HUBER_VARIANCE)

    def compute_reported_loss(self, predicted: Any) -> float:
        return math.sqrt(self.compute_risk(predicted))

    def approximate_loss(self, predicted: Any, is_coarse: bool = False) -> Quadratic:
        scale = self._estimate_scale(predicted)
        weights = 1 / np.maximum(np.abs(self.y - predicted) / (_HUBER_CUTOFF * scale), 1)
        if is_coarse:
            return Quadratic(self.y, self._compute_sqrt_weights(weights**2), scale * scale)
        return Quadratic(self.y, self._compute_sqrt_weights(weights / scale), scale)

    def _estimate_scale(self, predicted: Any) -> float:
        rounding = 1e-15 * float(np.mean(np.abs(self.y)))
        return max(math.sqrt(self.compute_risk(predicted)), rounding, 1e-100)


class Robust(_Reweighted):
    """An S-estimator: the variance that the errors have once the large ones are clipped.

    A row beyond the cutoff has no weight at all, so a formula can be exact despite gross errors.
    """

    def compute_loss(self, predicted: Any) -> float:
        return self._estimate_variance(predicted, _ROBUST_CUTOFF, _ROBUST_VARIANCE)

    def compute_reported_loss(self, predicted: Any) -> float:
        # From the median error, since a few held-out rows may have more than 19% of gross errors.
        errors = np.abs(self.y - predicted)
        return 1.4826 * float(np.quantile(errors, 0.5, weights=self.weights, method="inverted_cdf"))

    def approximate_loss(self, predicted: Any, is_coarse: bool = False) -> Quadratic:
        variance = self.compute_loss(predicted)
        is_inlier = (self.y - predicted) ** 2 <= _ROBUST_CUTOFF**2 * variance
        target = np.where(is_inlier, self.y, predicted)
        return Quadratic(target, self._compute_sqrt_weights(1.0 * is_inlier), variance)


class LogOdds(Objective):
    """The deviance of a formula for the log-odds of an event. `y` holds its probabilities."""

    is_quadratic = fits_y = False

    def __init__(self, y: Vector, weights: Vector | None = None) -> None:
        super().__init__(y, weights)
        # A rare event leaves little loss to gain, so there the further rows of a long table count.
        rate = np.average(y, weights=weights)
        deviance = -2 * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
        discount = min(max(deviance, settings.MAX_EVIDENCE_ROWS / len(y)), 1)
        self.node_weight = settings.CLASS_NODE_WEIGHT * discount

    def compute_loss(self, predicted: Any) -> float:
        return 2 * self._average_rows(np.logaddexp(0, predicted) - self.y * predicted)

    def compute_risk(self, predicted: Any) -> float:
        return float(np.exp(self.compute_loss(predicted)))

    def compute_reported_loss(self, predicted: Any) -> float:
        return self.compute_loss(predicted) / 2

    def approximate_loss(self, predicted: Any, is_coarse: bool = False) -> Quadratic:
        probabilities = np.exp(-np.logaddexp(0, -predicted))
        errors = self.y - probabilities
        floor = np.abs(errors) / _MAX_LOG_ODDS_STEP + 1e-12
        weights = np.maximum(probabilities * (1 - probabilities), floor)
        return Quadratic(predicted + errors / weights, self._compute_sqrt_weights(weights), 1.0)

    def compute_importance(self) -> Vector | None:
        distances: Vector = np.abs(self.y - self._average_rows(self.y))
        return distances if self.weights is None else distances * self.weights

    def fit_constant(self) -> float:
        rate = self._average_rows(self.y)
        return math.log(rate / (1 - rate))
