"""The regressor's `loss`, as an objective on some rows."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gepkit.core.portable import make_portable
from gepkit.model.evidence import LOSSES
from gepkit.search.problem.objectives import Huber, Objective, Relative, Robust, RowLoss

_ALIASES = {"auto": "squared", "mse": "squared", "squared_error": "squared"}
_ALIASES |= {"mae": "absolute", "absolute_error": "absolute"}


def get_loss_name(loss: Any) -> str:
    """Return the one of `LOSSES` that is minimised, or `"own"` for a function."""
    name = "own" if callable(loss) else _ALIASES.get(str(loss), loss)
    if not callable(loss) and name not in LOSSES:
        raise ValueError(f"loss is {loss!r}, but must be a function or one of {', '.join(LOSSES)}.")
    return str(name)


def make_objective(loss: Any, quantile: Any, y: Any, weights: Any) -> Objective:
    """Check that a loss suits `y`. The weights may have any scale."""
    match get_loss_name(loss):
        case "squared":
            return Objective(y, weights)
        case "huber":
            if np.ptp(y) and np.mean(y == np.median(y)) > 0.5:
                raise ValueError(
                    f"Most of y is {np.median(y):g}, so the Huber loss would take every other row "
                    "for an outlier. Choose another loss."
                )
            return Huber(y, weights)
        case "robust":
            return Robust(y, weights)
        case "absolute":
            return RowLoss(y, weights, partial(_compute_pinball_loss, 1.0, 1.0), degree=1)
        case "quantile":
            if not (isinstance(quantile, Real) and 0 < float(quantile) < 1):
                raise ValueError(f"quantile is {quantile!r}, but must lie between 0 and 1.")
            slopes = float(quantile), 1 - float(quantile)
            return RowLoss(y, weights, partial(_compute_pinball_loss, *slopes), degree=1)
        case "relative":
            _require_rows(y != 0, "is zero, so has no relative error")
            inverse_squares = (np.abs(y).min() / y.astype(np.float64)) ** 2
            return Relative(y, inverse_squares * (1 if weights is None else weights))
        case "poisson":
            _require_rows(y >= 0, "is negative, so is no count or rate")
            return RowLoss(y, weights, _compute_poisson_deviance, degree=2)
    function = _CustomLoss(loss)
    return RowLoss(y, weights, function, _estimate_degree(function, y.astype(np.float64)))


def _require_rows(is_valid: Any, violation: str) -> None:
    if not is_valid.all():
        raise ValueError(f"Row {is_valid.argmin()} of y {violation}. Choose another loss.")


def _compute_pinball_loss(under: float, over: float, y: Any, predicted: Any) -> Any:
    return np.maximum(under * (y - predicted), over * (predicted - y))


@np.errstate(all="ignore")
def _compute_poisson_deviance(y: Any, predicted: Any) -> Any:
    errors = y - predicted
    is_near = np.abs(errors) < predicted / 2
    logs = np.where(is_near, np.log1p(errors / predicted), np.log(y) - np.log(predicted))
    deviance = 2 * (np.where(y > 0, y * logs, 0) - errors)
    return np.where(predicted >= 0, deviance, np.nan)


class _CustomLoss:
    """Gives a user's function arrays that it may write to, and lets a lambda be pickled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @np.errstate(all="ignore")
    def __call__(self, y: Any, predicted: Any) -> Any:
        return np.asarray(self._function(y.copy(), predicted.copy()), np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        return _CustomLoss, (make_portable(self._function),)


def _estimate_degree(loss: _CustomLoss, y: Any) -> float:
    """Validate a loss, and estimate the power of the error at which it grows."""
    try:
        minimum, _ = loss(y, y), loss(y[1:], y[1:])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The loss must take two arrays, y and predicted, of any of the rows: {error}"
        ) from error
    if minimum.shape != y.shape or not np.isfinite(minimum).all():
        raise ValueError("The loss must return an array, with a finite loss for each row.")
    near, far = (loss(y, y + fraction * (np.mean(y) - y)) - minimum for fraction in (0.1, 0.2))
    if np.mean(near < -1e-9 * np.abs(minimum)) > 0.01:
        raise ValueError("The loss must be least where the prediction equals y.")
    ratio = np.nansum(far) / np.nansum(near) if np.nansum(near) > 0 else 4
    return min(max(math.log2(max(ratio, 1)), 1), 4)
