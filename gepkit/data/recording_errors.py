"""Detection of recording errors: missing-value codes and shifted decimal points.

No other row is excluded from a fit, since a large residual may be a real effect.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gepkit.data.tables import Mask, Vector

_NINES = [999, 9999, 99999, 999999, 9999999, 999.9, 9999.9, 99999.9, 999.99, 9999.99]
_OVERFLOWS = [9.9e37, 9.91e37, 9.96921e36, 3.4028235e38]  # SCPI, netCDF and float32.
_OTHER_CODES = [-99, -99.9, -99.99, -999.25, -32768, 32767]
_CODES = np.array([*_OTHER_CODES, *np.outer([1, -1], _NINES + _OVERFLOWS).flat], np.float32)
# The largest ratio of another value to an isolated code. Real prices are often written in nines.
_MAX_NEGATIVE_CODE_RATIO, _MAX_POSITIVE_CODE_RATIO = 0.5, 0.1
_MAX_LEVELS = 12  # Of a column of settings, one of which may look like a code.

_GROSS_DEVIATIONS = 5.0  # An error this large is not noise.
# A corrected value matches if its error is within this many deviations, or this quantile of the
# other rows' errors, and in any case within a factor of 1.5.
_MATCH_DEVIATIONS, _MATCH_QUANTILE, _MAX_OFFSET = 4.0, 0.995, math.log(1.5)
_MAX_COINCIDENCE = 0.02  # The probability that real values match powers of ten as closely.
_MAX_SHIFTED_COUNT, _MAX_SHIFTED_FRACTION = 3, 0.1  # More rows than both are a regime.
_KNEE_QUANTILES = (0.02, 0.1, 0.3, 0.6, 0.9)
_ROUNDING = 1e-7  # Relative. Values may have been stored in single precision.
_DECADE = math.log(10)


@np.errstate(over="ignore")
def find_codes(values: Any) -> Mask:
    """Mark the values that instruments and databases write for a missing one, such as -999."""
    is_code: Mask = np.abs(values) >= np.abs(_CODES).min()
    is_code[is_code] = np.isin(values[is_code].astype(np.float32), _CODES)
    return is_code


def find_isolated_codes(column: Any, fitted_range: Sequence[float] = ()) -> Mask:
    """Mark the codes that lie far outside a column's other values, and are not one of its levels.

    A model's `fitted_range` counts among those values, so that a prediction does not depend on the
    other rows.
    """
    is_isolated = np.zeros(len(column), bool)
    if not find_codes(np.array([np.fmin.reduce(column), np.fmax.reduce(column)])).any():
        return is_isolated
    is_code = find_codes(column)
    others = np.append(column[~is_code & ~np.isnan(column)], fitted_range)
    level_count = len(np.unique(others))
    has_levels = level_count <= min(_MAX_LEVELS, len(others) / 2) and not fitted_range
    for code, count in zip(*np.unique(column[is_code], return_counts=True), strict=True):
        is_level = not level_count or (has_levels and 2 * count * level_count >= len(others))
        max_ratio = _MAX_NEGATIVE_CODE_RATIO if code < 0 else _MAX_POSITIVE_CODE_RATIO
        if not is_level and not (others / code > max_ratio).any():
            is_isolated |= column == code
    return is_isolated


@np.errstate(all="ignore")
def find_recording_errors(y: Vector, predicted: Vector, weights: Vector | None = None) -> Mask:
    """Mark each code that a formula does not predict, and each shifted decimal point."""
    is_code, errors = find_codes(y), np.abs(y - predicted)
    deviations = estimate_deviations(y, predicted, weights)
    is_error = _find_shifts(y, predicted, deviations, ~is_code)
    is_gross = ~(errors <= _GROSS_DEVIATIONS * deviations)
    is_gross |= find_isolated_codes(y) & (errors > np.abs(y) / 2)
    tail = y[is_gross & ~is_code & ~is_error]
    for code in np.unique(y[is_code]):
        is_unpredicted = is_gross & (y == code)
        # It is a real value if most of its rows fit, or a long tail has similar ones as often.
        tail_count = np.sum(np.abs(np.log2(tail / code)) < 1)
        if is_unpredicted.sum() > max(np.sum(y == code) / 2, tail_count):
            is_error |= is_unpredicted
    return is_error


@np.errstate(all="ignore")
def find_wrong_magnitudes(y: Vector, predicted: Vector, deviations: Vector) -> Mask:
    """Mark the values that are off by half a decade or more, and by much more than the noise."""
    is_gross: Mask = np.abs(y - predicted) > _GROSS_DEVIATIONS * deviations
    return is_gross & (np.abs(np.log10(np.abs(y / predicted))) > 0.5)


@np.errstate(all="ignore")
def estimate_deviations(y: Vector, predicted: Vector, weights: Vector | None = None) -> Vector:
    """Estimate each row's noise robustly: constant, or proportional to `y` beyond a knee."""
    if not (usable := ~find_codes(y) & np.isfinite(predicted)).any():
        return np.full(len(y), np.inf)
    errors, magnitudes = np.abs(y - predicted)[usable], np.abs(predicted)
    constant = np.ones(len(y)) if weights is None else 1 / np.sqrt(weights)
    knees = np.quantile(magnitudes[usable], _KNEE_QUANTILES)
    shapes = [constant, *(np.hypot(magnitudes, knee) for knee in knees if knee)]
    # 1.4826 times the median absolute error is a Gaussian's standard deviation.
    estimates = (1.4826 * np.median(errors / shape[usable]) * shape for shape in shapes)
    narrowest: Vector = min(estimates, key=lambda estimate: np.log(estimate[usable]).sum())
    return narrowest + _ROUNDING * magnitudes


def _find_shifts(y: Vector, predicted: Vector, deviations: Vector, is_measured: Mask) -> Mask:
    """Mark the values that match the prediction times a power of ten too closely for chance."""
    is_candidate = is_measured & find_wrong_magnitudes(y, predicted, deviations)
    # With only two levels, such as 1 and 10, the higher one is indistinguishable from a shift.
    if not is_candidate.any() or len(np.unique(y[is_measured & ~is_candidate])) < 2:
        return np.zeros(len(y), bool)
    offsets, relative_deviations = np.log(y / predicted), deviations / np.abs(predicted)
    offsets -= _DECADE * np.round(offsets / _DECADE)
    # An approximation's errors have longer tails than noise.
    z_scores = np.nan_to_num(np.abs(y - predicted) / deviations)[is_measured & ~is_candidate]
    max_z_score = max(_MATCH_DEVIATIONS, np.quantile(z_scores, _MATCH_QUANTILE, method="lower"))
    tolerances = np.minimum(max_z_score * relative_deviations, _MAX_OFFSET)
    is_shifted: Mask = is_candidate & (np.abs(offsets) <= tolerances)
    if not 0 < is_shifted.sum() <= max(_MAX_SHIFTED_COUNT, _MAX_SHIFTED_FRACTION * len(y)):
        return np.zeros(len(y), bool)
    # The rows of one real effect share a ratio, so all are tested by their common ratio.
    precisions = relative_deviations[is_shifted] ** -2
    offset = np.quantile(offsets[is_shifted], 0.5, weights=precisions, method="inverted_cdf")
    window = 2 * max(abs(offset), 1 / math.sqrt(precisions.sum()))
    coincidence = window / _DECADE * is_candidate.sum() / is_shifted.sum()
    return is_shifted & bool(coincidence < _MAX_COINCIDENCE)
