"""Fixing free constants at simple values, where that gives a shorter description of the data."""

import math
from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

from gepkit.formula.simple_numbers import find_simple_numbers
from gepkit.search import settings
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.constant_roles import Role

_LINEARISATION_NATS = 0.3  # A first-order prediction that is this close needs no refit.
_MAX_EXCESS_NATS = 2.0  # By which the actual loss may exceed that prediction.


class _Substitution(NamedTuple):
    is_exponent: bool
    """Exponents go first: a scale that is fixed at 1 could otherwise bias one."""
    log_odds: float
    misfit: float
    """The log-likelihood that it is predicted to lose."""
    parameter: int
    value: float


def quantise_constants(fit: ConstantFit, nats_per_node: float) -> ConstantFit:
    """Fix an optimised fit's constants, the most probable first. A value of 0 removes a term."""
    rejected: set[int] = set()
    while options := [s for s in _list_options(fit, nats_per_node) if s.parameter not in rejected]:
        option, trial = max(options), copy(fit)
        trial.fix_parameter(option.parameter, option.value)
        loss_per_nat = 2 * fit.variances[option.parameter]
        predicted_loss = fit.loss + loss_per_nat * option.misfit
        is_linear = trial.loss <= predicted_loss + loss_per_nat * _LINEARISATION_NATS
        if not is_linear and (len(fit.symbols) <= settings.MAX_LAW_SIZE or option.value == 0):
            trial.optimise_constants(settings.TRIAL_STEPS)
        if trial.loss <= predicted_loss + loss_per_nat * min(option.log_odds, _MAX_EXCESS_NATS):
            fit = trial
        else:
            rejected.add(option.parameter)
    return fit


def _list_options(fit: ConstantFit, nats_per_node: float) -> Iterator[_Substitution]:
    deviations = fit.compute_standard_errors().tolist()
    parameters = zip(fit.is_free, fit.values.tolist(), deviations, fit.roles, strict=True)
    is_large = len(fit.symbols) > settings.MAX_LAW_SIZE
    for index, (is_free, number, deviation, role) in enumerate(parameters):
        if is_free and deviation > 0 and math.isfinite(number):
            for value, nats in _list_simple_values(number, deviation, role, nats_per_node):
                nats -= settings.APPROXIMATION_NATS * (is_large and abs(value) not in (0, 1))
                misfit = ((value - number) / deviation) ** 2 / 2
                if nats > misfit:
                    yield _Substitution(
                        role.kind == "exponent", nats - misfit, misfit, index, value
                    )


def _list_simple_values(
    number: float, deviation: float, role: Role, nats_per_node: float
) -> Iterator[tuple[float, float]]:
    """Yield values that a constant could take, each with the description length that it saves."""
    if deviation == math.inf:  # The constant is redundant.
        if role.saving_at_one or role.saving_at_zero:
            yield math.copysign(1, number) if role.saving_at_one else 0.0, nats_per_node
        return
    if role.saving_at_zero:
        yield 0.0, nats_per_node * (role.saving_at_zero + 1)
    digits_nats = math.log(settings.PRIOR_WIDTH * max(abs(number) / deviation, 1))
    radius = min(settings.MAX_QUANTIZATION_DEVIATIONS * deviation, abs(number) / 2)
    for simple in find_simple_numbers(abs(number), radius):
        if simple.pi_power == 0 or role.kind != "exponent":
            pi_nats = settings.PI_NATS * (simple.pi_power != 0 and not role.is_angle)
            node_nats = nats_per_node * role.saving_at_one * (simple.value == 1)
            saving = digits_nats - simple.nats - pi_nats + node_nats
            yield math.copysign(simple.value, number), saving
