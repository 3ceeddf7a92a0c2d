"""Validation statistics: error measures, prediction intervals and the linear baseline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gepkit.data.duplicates import find_originals
from gepkit.data.tables import Mask, Vector
from gepkit.model.splitting import HeldRows

LOSSES = ("auto", "squared", "absolute", "huber", "robust", "relative", "quantile", "poisson")

_COVERAGE_PERCENT = 95
_EXACT_R2 = 1 - 1e-9  # Above this the errors are rounding errors, and are not compared.
_MAX_BASELINE_RATIO = 1.05  # Of the formula's error to the linear baseline's, without a warning.
_ACCURACY_TOLERANCE, _ROW_TOLERANCE = 0.02, 2.5  # A smaller deficit in accuracy is insignificant.
_MAX_LINEAR_CELLS = 1_000_000  # More rows cost seconds, and barely change a linear fit.
_MAX_SAMPLE_ROWS = 20_000  # For IRLS, and for fitting the shape of an interval.
_MAX_SCORE_RATIO = 0.9  # A variable-width interval must beat a constant one by this factor.


class Loss(Protocol):
    """A loss on a set of rows. The search's objectives implement it."""

    def take(self, rows: Any) -> Self: ...
    def compute_reported_loss(self, predicted: Any) -> float: ...
    def approximate_loss(self, predicted: Any) -> tuple[Any, Any, float]: ...
    def fit_constant(self) -> float: ...


class Errors(NamedTuple):
    """Error measures over a set of rows. They are NaN if the formula is `undefined` on any row."""

    rmse: float
    r2: float
    largest: float
    undefined: int

    @classmethod
    @np.errstate(all="ignore")
    def from_predictions(
        cls, predicted: Any, observed: Vector, weights: Vector | None = None
    ) -> Self:
        """Compare predictions with observations, without BLAS. Rows of weight 0 are ignored."""
        observed = observed.astype(np.float64, copy=False)
        buffer = predicted - observed
        if weights is not None and not (is_counted := weights > 0).all():
            buffer, observed, weights = (array[is_counted] for array in (buffer, observed, weights))
        largest = float(np.abs(buffer, out=buffer).max(initial=-math.inf))
        if not math.isfinite(largest):
            return cls(math.nan, math.nan, math.nan, int(np.sum(~np.isfinite(buffer))))
        mse = float(np.average(np.square(buffer, out=buffer), weights=weights))
        np.subtract(observed, np.average(observed, weights=weights), out=buffer)
        variance = float(np.average(np.square(buffer, out=buffer), weights=weights))
        if variance and np.ptp(observed):
            return cls(math.sqrt(mse), 1 - mse / variance, largest, 0)
        return cls(math.sqrt(mse), math.nan if mse else 1.0, largest, 0)


def select_weights(weights: Vector | None, rows: Any) -> Vector | None:
    return None if weights is None else weights[rows]


class PredictionInterval(NamedTuple):
    """With probability `level`, a new residual is at most `offset + share*abs(prediction)`."""

    level: float
    offset: float
    share: float

    @classmethod
    def fit_shape(cls, predicted: Vector, observed: Vector) -> PredictionInterval:
        """Choose between a constant width and one that grows with the prediction."""
        if len(observed) > _MAX_SAMPLE_ROWS:
            sample = np.random.default_rng(0).choice(len(observed), _MAX_SAMPLE_ROWS)
            predicted, observed = predicted[sample], observed[sample]
        level = _COVERAGE_PERCENT / 100
        constant = cls(level, 1.0, 0.0).calibrate_width(predicted, observed)
        if not np.isfinite(predicted).all() or len(observed) < 20:
            return constant

        def compute_winkler_score(interval: PredictionInterval) -> float:
            """Penalise misses too: the width alone would favour missing the largest rows."""
            margin = interval.margin(predicted)
            excess = np.maximum(np.abs(observed - predicted) - margin, 0)
            return float(np.mean(margin + excess / (1 - interval.level)))

        offsets = np.quantile(np.abs(predicted), (0.05, 0.25, 0.5, 0.75, 0.9)).tolist()
        if np.all(predicted > 0) or np.all(predicted < 0):
            offsets.insert(0, 0.0)
        candidates = [cls(level, o, 1.0).calibrate_width(predicted, observed) for o in offsets]
        with np.errstate(all="ignore"):
            best = min(candidates, key=compute_winkler_score)
            max_score = _MAX_SCORE_RATIO * compute_winkler_score(constant)
            return best if compute_winkler_score(best) < max_score else constant

    @np.errstate(all="ignore")
    def calibrate_width(
        self, predicted: Vector, observed: Vector, distinct_count: int | None = None
    ) -> PredictionInterval:
        """Rescale by split conformal prediction, to 95% or the highest level that the rows allow.

        `distinct_count` is the number of rows that are not duplicates.
        """
        count = distinct_count or len(observed)
        percent = min(_COVERAGE_PERCENT, 20 * count // (count + 1) * 5)
        rank = math.ceil(math.ceil(percent * (count + 1) / 100) * len(observed) / count)
        norm = self.offset + self.share
        offset, slope = (self.offset / norm, self.share / norm) if 0 < norm < math.inf else (1, 0)
        scores = np.abs(observed - predicted) / (offset + slope * np.abs(predicted))
        scores = np.where(np.isfinite(scores), scores, np.inf)
        if math.isinf(factor := float(np.partition(scores, rank - 1)[rank - 1])):
            return PredictionInterval(percent / 100, math.inf, 0.0)
        return PredictionInterval(percent / 100, factor * offset, factor * slope)

    @np.errstate(all="ignore")
    def margin(self, predicted: Vector) -> Vector:
        """Return the half-width at each prediction."""
        return self.offset + self.share * np.abs(predicted)

    def __str__(self) -> str:
        if not self.share:
            return f"+/- {self.offset:.4g}"
        relative = f"{100 * self.share:.3g}% of the prediction"
        return f"+/- ({relative} + {self.offset:.3g})" if self.offset else f"+/- {relative}"


class LinearFit(NamedTuple):
    """The baseline: a linear regression on all inputs."""

    intercept: float
    slopes: tuple[float, ...]

    @classmethod
    @np.errstate(all="ignore")
    def fit_least_squares(cls, X: NDArray[Any], y: Vector, weights: Vector | None = None) -> Self:
        """Fit on standardised columns, so that none is lost to rounding."""
        if (max_rows := max(_MAX_LINEAR_CELLS // X.shape[1], 20 * X.shape[1])) < len(y):
            sample = np.random.default_rng(0).choice(len(y), max_rows, replace=False)
            X, y, weights = X[sample], y[sample], select_weights(weights, sample)
        x_mean, y_mean = np.average(X, 0, weights), np.average(y, weights=weights)
        sqrt_weights = np.ones(1) if weights is None else np.sqrt(weights)
        scale = np.where((extent := np.ptp(X, axis=0)) > 0, extent, np.inf)
        design = np.nan_to_num((X - x_mean) / scale, copy=False) * sqrt_weights[:, None]
        slopes = np.linalg.lstsq(design, (y - y_mean) * sqrt_weights, rcond=1e-10)[0] / scale
        return cls(float(y_mean - x_mean @ slopes), tuple(slopes.tolist()))

    @classmethod
    @np.errstate(all="ignore")
    def fit_irls(cls, loss: Loss, X: NDArray[Any], step_count: int = 30) -> Self:
        """Minimise `loss` by iteratively reweighted least squares (IRLS)."""
        sample = np.random.default_rng(0).permutation(len(X))[:_MAX_SAMPLE_ROWS]
        loss, X = loss.take(sample), X[sample]
        fits = [cls(loss.fit_constant(), (0.0,) * X.shape[1])]
        for _ in range(step_count):
            target, sqrt_weights, _noise = loss.approximate_loss(fits[-1].predict(X))
            weights = np.ones(len(X)) * sqrt_weights**2
            if not 0 < weights.sum() < math.inf:
                break
            fits.append(cls.fit_least_squares(X, target, weights))
        return fits[
            np.argmin(
                np.nan_to_num([loss.compute_reported_loss(f.predict(X)) for f in fits], nan=np.inf)
            )
        ]

    @np.errstate(all="ignore")
    def predict(self, X: NDArray[Any]) -> Vector:
        predicted: Vector = X @ np.array(self.slopes) + self.intercept
        return predicted


@dataclass(frozen=True)
class Holdout(HeldRows):
    """The held-out rows, and the errors of the linear baseline on them."""

    linear: LinearFit
    """Fitted to the training rows, with the search's weights and loss."""
    linear_errors: Errors


class HeldOutLoss(NamedTuple):
    """The held-out loss of a formula and of the baseline, if it is not the squared loss."""

    formula: float
    linear: float
    share_below: float
    """The fraction of observations at or below the prediction, which estimates the quantile."""


class Evidence(NamedTuple):
    """The statistics of one formula on the held-out rows."""

    holdout: Holdout
    errors: Errors
    interval: PredictionInterval
    loss: HeldOutLoss | None = None
    errors_without_outliers: Errors | None = None
    """Set, like `interval_without_outliers`, if some held-out rows are recording errors."""
    interval_without_outliers: PredictionInterval | None = None

    def list_warnings(self, fitted_rmse: float, loss_name: str, fitted_loss: float) -> list[str]:
        """Compare the held-out errors with the baseline's and with those on the fitted rows."""
        holdout, errors, _, loss, *_ = self
        warnings = []
        if count := errors.undefined:
            warnings.append(f"The formula is undefined on {count:,} of the held-out rows.")
        elif loss and not math.isfinite(loss.formula):
            warnings.append(f"The {loss_name} loss is undefined on some of the held-out rows.")
        if errors.r2 > _EXACT_R2:
            return warnings
        if errors.r2 < 0 and loss is None:
            warnings.append("On the held-out rows, the formula does worse than their own mean.")
        fitted, held_out, linear, limit = fitted_rmse, errors.rmse, holdout.linear_errors.rmse, 2
        if loss:  # The ratio's limit is squared, since some losses are quadratic in the error.
            fitted, held_out, linear, limit = fitted_loss, loss.formula, loss.linear, 4
        if held_out > _MAX_BASELINE_RATIO * linear:
            suffix = f", by the {loss_name} loss." if loss else "."
            warnings.append(
                f"On the held-out rows, a linear fit does better than the formula{suffix}"
            )
        if held_out > limit * fitted > 0:
            ratio = held_out / fitted
            warnings.append(f"The held-out error is {ratio:.3g} times that on the fitted rows.")
        return warnings


@np.errstate(all="ignore")
def compute_evidence(
    predictions: Iterable[Vector],
    X: NDArray[Any],
    y: Vector,
    rows: HeldRows,
    weights: Vector | None,
    loss: Loss | None,
) -> list[Evidence]:
    """Evaluate each formula's `predictions` for all of `X` on the held-out `rows`.

    `loss` is the loss that was minimised, or None for the squared loss.
    """
    is_counted, is_inlier = True if weights is None else weights > 0, ~rows.get_outlier_mask()
    test, train = (
        rows.get_held_out_mask() & is_counted,
        ~rows.get_held_out_mask() & is_counted & is_inlier,
    )
    if loss is None:
        linear = LinearFit.fit_least_squares(X[train], y[train], select_weights(weights, train))
    else:
        linear, loss = LinearFit.fit_irls(loss.take(train), X[train]), loss.take(test)
    baseline, test_weights = linear.predict(X[test]), select_weights(weights, test)
    linear_errors = Errors.from_predictions(baseline, y[test], test_weights)
    holdout = Holdout(**vars(rows), linear=linear, linear_errors=linear_errors)
    originals, test_inliers = find_originals(X, y), test & is_inlier

    def evaluate_rows(predicted: Vector, shape: PredictionInterval, mask: Mask) -> tuple[Any, Any]:
        interval = shape.calibrate_width(predicted[mask], y[mask], len(np.unique(originals[mask])))
        return Errors.from_predictions(
            predicted[mask], y[mask], select_weights(weights, mask)
        ), interval

    def evaluate_formula(predicted: Vector) -> Evidence:
        # Conformal coverage holds only if the test rows do not influence the interval's shape.
        shape = PredictionInterval.fit_shape(predicted[train], y[train])
        losses = None
        if loss:
            below = float(np.average(y[test] <= predicted[test], weights=test_weights))
            losses = HeldOutLoss(
                loss.compute_reported_loss(predicted[test]),
                loss.compute_reported_loss(baseline),
                below,
            )
        has_outliers = 0 < test_inliers.sum() < test.sum()
        inlier_statistics = evaluate_rows(predicted, shape, test_inliers) if has_outliers else ()
        return Evidence(holdout, *evaluate_rows(predicted, shape, test), losses, *inlier_statistics)

    return [*map(evaluate_formula, predictions)]


class ClassEvidence(NamedTuple):
    """The held-out accuracy of a classifier and of two baselines."""

    accuracy: float
    logistic_regression: float
    commonest_class: float

    def list_warnings(self, row_count: int) -> list[str]:
        """Compare the accuracy on `row_count` held-out rows with the baselines'."""
        if self.accuracy <= self.commonest_class < 1:
            return ["On the held-out rows, it does no better than naming the commonest class."]
        tolerance = max(_ACCURACY_TOLERANCE, _ROW_TOLERANCE / row_count)
        if self.accuracy < self.logistic_regression - tolerance:
            return ["On the held-out rows, logistic regression is right more often."]
        return []
