"""The transformer's input features, invariant to units and to the order of rows and columns.

Exponents and separability show in derivatives, which a small network would be slow to infer from
rows alone. So polynomial surrogates are fitted to `y` and `log|y|`, in the inputs and in their
logarithms, and their derivatives are features too. The first axis of every tensor is the dataset.

Trained weights depend on every number here. The inline ones are epsilons, and scale factors that
bring a feature's magnitude near 1.
"""

from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from gepkit.neural.skeletons import INPUTS

MAX_ROWS = 256  # The largest datasets in training.
ROW_WIDTH, COLUMN_WIDTH = 35, 142
_N_ROW_TOKENS = 32  # Attention is the main cost, and the surrogates summarise the other rows.
_MAX_TERMS, _MAX_DEGREE = 84, 5  # 84 terms are a cubic in six inputs.
_MIN_ROWS_PER_TERM = 2.2  # Keeps a surrogate from interpolating the noise.
_EXPONENT_QUANTILES = 0.08, 0.5, 0.92  # The extremes of a surrogate's derivative are unreliable.


class Features(NamedTuple):
    """The row tokens and column tokens of each dataset."""

    rows: Tensor
    columns: Tensor


class _Surrogate(NamedTuple):
    """Statistics of the gradient of a polynomial fit, with standardised inputs and target."""

    gradients: Tensor
    """By row and input."""
    mean: Tensor
    deviation: Tensor
    hessian: Tensor
    """The linear regression of each derivative on each input."""
    correlations: Tensor
    """Between the derivatives by two inputs."""
    higher_moments: Tensor
    """The covariance of a derivative's residual with its input's square and cube."""
    errors: Tensor
    """The fraction of variance unexplained at degree 1, degree 2 and the full degree."""


def compute_features(inputs: Any, target: Any) -> tuple[Features, list[list[int]]]:
    """Describe datasets of equal size, given as `(dataset, row, input)` and `(dataset, row)`.

    Also return the column that each of `INPUTS` stands for, the furthest from a power law first.
    """
    x, y = _normalise_columns(inputs), _normalise_columns(target[:, :, None])
    log_x, log_y = ((values.abs() + 1e-30).log().clamp(min=-25) for values in (x, y))
    # Near a zero of y its logarithm is dominated by noise, and a few large values would dominate.
    first_decile = y.abs().kthvalue(1 + y.shape[1] // 10, 1, keepdim=True).values + 1e-12
    weights = y**2 / (y**2 + first_decile**2) / (1 + (y / 3) ** 2) + 1e-12
    weights = weights / weights.sum(1, keepdim=True)
    targets, target_deviations = _standardise_columns(torch.cat([log_y, y], 2), weights)
    logs, log_deviations = _standardise_columns(log_x, weights)
    surrogates = _fit_surrogates(logs, targets, weights)
    surrogates += _fit_surrogates(_standardise_columns(x, weights)[0], targets, weights)
    log_log, exponent_scale = surrogates[0], target_deviations[:, :, :1] / log_deviations
    exponents = log_log.gradients * exponent_scale
    order = (log_log.deviation + 1e-4 * log_log.mean).argsort(1, descending=True)

    by_column = _describe_columns(x, log_deviations, exponents, weights)
    by_pair = [_describe_exponent_pairs(log_log, exponent_scale, log_deviations)]
    for fit in surrogates:
        moments = torch.stack([fit.mean, fit.deviation], 2)
        by_column += [moments.asinh(), _magnify_small_values(moments), fit.higher_moments.asinh()]
        by_pair += [torch.stack([_magnify_small_values(fit.hessian), fit.correlations], 3)]
    by_dataset = [(fit.errors + 1e-14).log() / 8 for fit in surrogates]
    by_dataset += [target_deviations[:, 0].log() / 2, (y < 0).double().mean(1), y.amin(1).asinh()]
    by_dataset += [torch.full((len(y), 1), y.shape[1]).log() - 5]
    pairs = _reorder_inputs(_reorder_inputs(torch.cat(by_pair, 3), order, 2), order, 1).flatten(2)
    shared = torch.cat(by_dataset, 1)[:, None].expand(-1, len(INPUTS), -1)
    columns = torch.cat([_reorder_inputs(torch.cat(by_column, 2), order, 1), pairs, shared], 2)

    power_law_residuals = targets[:, :, :1] - logs @ log_log.mean[:, :, None]
    by_row = [y, log_y, targets, _standardise_columns(power_law_residuals, weights)[0]]
    by_cell = [x, logs, exponents, surrogates[3].gradients]
    by_cell += [_standardise_columns(exponents, weights)[0]]
    rows = _select_row_tokens(torch.cat(by_row, 2), torch.stack(by_cell, 3), order).asinh()
    clipped = (tokens.float().nan_to_num(0, 0, 0).clamp(-6, 6) for tokens in (rows, columns))
    return Features(*clipped), order.tolist()


def _normalise_columns(array: Any) -> Tensor:
    """Scale each column to a positive mean, and a median magnitude of about 1."""
    columns = torch.as_tensor(array)
    columns = columns.double() / columns.abs().amax(1, keepdim=True).clamp(min=1e-300)
    scale = columns.abs().median(1, keepdim=True).values + 1e-3 * columns.abs().mean(1, True)
    return columns / (scale + 1e-300).copysign(columns.mean(1, keepdim=True))


def _standardise_columns(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    centred = values - weights.mT @ values
    deviations = (weights.mT @ centred**2).sqrt() + 1e-6
    return centred / deviations, deviations


def _fit_surrogates(inputs: Tensor, targets: Tensor, weights: Tensor) -> list[_Surrogate]:
    """Fit a polynomial to each target by weighted least squares."""
    n_datasets, n_rows, n_inputs = inputs.shape
    max_terms = min(_MAX_TERMS, n_rows / _MIN_ROWS_PER_TERM)
    degrees = (d for d in range(1, _MAX_DEGREE + 1) if comb(n_inputs + d, d) <= max_terms)
    recurrence, derivative_matrix = _list_monomials(n_inputs, degree := max(degrees, default=1))
    terms = inputs.new_ones(n_datasets, len(recurrence) + 1, n_rows)
    columns = inputs.mT.contiguous()
    for term, (earlier_term, column) in enumerate(recurrence, start=1):
        torch.mul(terms[:, earlier_term], columns[:, column], out=terms[:, term])
    weighted_terms = terms * weights.mT
    gram = weighted_terms @ terms.mT
    gram.diagonal(0, 1, 2).mul_(1 + 1e-9).add_(1e-9)
    cholesky = torch.linalg.cholesky_ex(gram).L
    projections = torch.linalg.solve_triangular(cholesky, weighted_terms @ targets, upper=False)
    coefficients = torch.linalg.solve_triangular(cholesky.mT, projections, upper=True)
    last_terms = [comb(n_inputs + d, d) - 1 for d in (1, min(2, degree), degree)]
    errors = ((weights.mT @ targets**2) - (projections**2).cumsum(1)[:, last_terms]).clamp(min=0)
    linear_cholesky, surrogates = cholesky[:, 1 : n_inputs + 1, 1 : n_inputs + 1], []
    for polynomial, error in zip(coefficients.unbind(2), errors.unbind(2), strict=True):
        gradients = terms.mT @ (polynomial @ derivative_matrix).unflatten(1, (-1, n_inputs))
        standardised, deviation = _standardise_columns(gradients, weights)
        weighted = standardised * weights
        regression = torch.cholesky_solve(inputs.mT @ weighted, linear_cholesky)
        residuals = weighted - inputs @ regression * weights
        moments = torch.stack([(residuals * inputs**power).sum(1) for power in (2, 3)], 2)
        mean, hessian = (weights.mT @ gradients)[:, 0], regression.mT * deviation.mT
        correlations = weighted.mT @ standardised
        surrogates.append(
            _Surrogate(gradients, mean, deviation[:, 0], hessian, correlations, moments, error)
        )
    return surrogates


@cache
def _list_monomials(n_inputs: int, degree: int) -> tuple[list[tuple[int, int]], Tensor]:
    """Return each monomial as an earlier one times an input, and the differentiation matrix."""
    columns = range(n_inputs)
    terms = [t for d in range(degree + 1) for t in combinations_with_replacement(columns, d)]
    derivatives = torch.zeros(len(terms), len(terms), n_inputs, dtype=torch.float64)
    for index, term in enumerate(terms):
        for factor, column in enumerate(term):
            derivatives[index, terms.index(term[:factor] + term[factor + 1 :]), column] += 1
    return [(terms.index(term[:-1]), term[-1]) for term in terms[1:]], derivatives.flatten(1)


def _describe_columns(
    x: Tensor, log_deviations: Tensor, exponents: Tensor, weights: Tensor
) -> list[Tensor]:
    """Describe each input's range, and the distribution of its local exponent."""
    ranks = [round(quantile * (x.shape[1] - 1)) for quantile in _EXPONENT_QUANTILES]
    quantiles = exponents.mT.sort(2).values[:, :, ranks]
    statistics = torch.cat([quantiles, exponents.mT @ weights], 2).clamp(-8, 8)
    phases = torch.cat([statistics * torch.pi / 2, statistics * 2 * torch.pi], 2)
    ranges = torch.stack([x.amin(1), x.amax(1), log_deviations[:, 0].log()], 2)
    return [ranges.asinh(), statistics / 2, phases.sin(), phases.cos()]


def _describe_exponent_pairs(log_log: _Surrogate, scale: Tensor, log_deviations: Tensor) -> Tensor:
    """If `y**p` is additive in two inputs, their Hessian entry is `-p` times their exponents."""
    exponents, deviations = log_log.mean[:, None] * scale, log_log.deviation[:, None] * scale
    hessian = log_log.hessian * scale.mT / log_deviations
    outer, diagonal = exponents * exponents.mT, hessian.diagonal(0, 1, 2)[:, :, None]
    ratios = [hessian * outer / (outer**2 + 1e-4), hessian * diagonal / (diagonal**2 + 1e-5)]
    dependence = -(1.0001 - log_log.correlations**2).log() / 4
    log_ratios = (deviations / deviations.mT).log()
    return torch.stack([*ratios, 3 * hessian, dependence, log_ratios], 3).asinh()


def _magnify_small_values(values: Tensor) -> Tensor:
    """Apply a signed logarithmic scale, since it matters most whether a value is zero."""
    return (values * 1000).asinh() / 5


def _reorder_inputs(values: Tensor, order: Tensor, axis: int) -> Tensor:
    """Permute an axis of inputs, and pad it with zeros to the length of `INPUTS`."""
    shape = [len(order), *[1] * (values.ndim - 1)]
    shape[axis] = -1
    ordered = values.gather(axis, order.view(shape).expand(values.shape))
    return pad(ordered, (0, 0) * (values.ndim - axis - 1) + (0, len(INPUTS) - order.shape[1]))


def _select_row_tokens(by_row: Tensor, by_cell: Tensor, order: Tensor) -> Tensor:
    """Select rows at evenly spaced ranks of `y`."""
    ranks = ((torch.arange(_N_ROW_TOKENS) + 0.5) * by_row.shape[1] / _N_ROW_TOKENS).long()
    tie_breakers = 1e-11 * (by_cell[:, :, :, 0] + 0.3).sin().sum(2)
    rows = torch.arange(len(order))[:, None], (by_row[:, :, 0] + tie_breakers).argsort(1)[:, ranks]
    return torch.cat([by_row[rows], _reorder_inputs(by_cell[rows], order, 2).flatten(2)], 2)
