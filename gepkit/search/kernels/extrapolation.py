"""Probes: unlabelled rows between and near the data, which expose overfitted formulas.

Two kinds of formula fit every training row and then fail: one with a pole near the data, and one
that oscillates fast enough to memorise the rows. To detect both, the first `N_PROBES` probes are
three-point stencils: all the centres, then their neighbours on either side. The remaining ones are
crossover probes, which combine the inputs of two rows and so break correlations between inputs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.engine.jit import compile_callee, compile_reduction
from gepkit.search.kernels import settings

N_PROBES = 3 * settings.PROBE_CENTRE_COUNT


def make_probes(inputs: NDArray[np.float64], rng: np.random.Generator) -> Any:
    """Interpolate and extrapolate each input between random pairs of rows."""
    start, other = inputs[rng.integers(len(inputs), size=(2, settings.PROBE_CENTRE_COUNT))]
    offsets = rng.uniform(*settings.PROBE_OFFSET_RANGE, start.shape)
    steps = 0, -settings.PROBE_STEP, settings.PROBE_STEP
    stencils = np.vstack([start + (offsets + step) * (other - start) for step in steps])
    # A column whose sign is constant in the data has that sign in the probes.
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    floor, ceiling = np.where(low >= 0, low / 2, -np.inf), np.where(high <= 0, high / 2, np.inf)
    crossovers = np.where(rng.random(start.shape) < settings.CROSSOVER_PROBE_FRACTION, other, start)
    return np.vstack([np.clip(stencils, floor, ceiling), crossovers])


def compute_probe_penalty(target: NDArray[np.float64], values: Any, squared_error: float) -> float:
    """Return the factor by which a formula's `values` on the probes raise its `squared_error`."""
    centre_count, target_range = settings.PROBE_CENTRE_COUNT, np.ptp(target)
    stencils, crossovers = np.split(np.broadcast_to(values, N_PROBES + centre_count), [N_PROBES])
    margin = settings.PROBE_RANGE_MARGIN * target_range
    if not np.all((stencils >= target.min() - margin) & (stencils <= target.max() + margin)):
        return settings.MAX_PROBE_PENALTY
    centres, before, after = stencils.reshape(3, -1)
    curvatures = np.sort(np.abs(before + after - 2 * centres))
    curvature = curvatures[int(settings.CURVATURE_QUANTILE * centre_count)]
    penalty = 1 + curvature**2 / squared_error if curvature else 1.0
    penalty = float(np.fmin(penalty, settings.MAX_PROBE_PENALTY))
    is_far = np.abs(crossovers - target[0]) > settings.CROSSOVER_RANGE_MARGIN * target_range
    return penalty * settings.CROSSOVER_PENALTY if is_far.any() else penalty


@compile_callee
def is_smooth_and_bounded(outputs: Any, probe_outputs: Any, is_factor: bool) -> bool:
    """Return whether `probe_outputs` are smooth, and within one range of the range of `outputs`."""
    low = high = outputs[0]
    for row in range(len(outputs)):
        low, high = min(low, outputs[row]), max(high, outputs[row])
    lower_bound, upper_bound = 2 * low - high, 2 * high - low
    if is_factor:  # The same bounds, for its logarithm.
        if low * high <= 0 or max(high / low, low / high) < settings.MIN_FACTOR_RATIO:
            return False
        lower_bound, upper_bound = low * (low / high), high * (high / low)
    violation_count = 0
    for row in range(len(probe_outputs)):
        value = probe_outputs[row]
        violation_count += not ((value >= lower_bound) & (value <= upper_bound))
    max_curvature = settings.MAX_GENE_CURVATURE * (high - low)
    return violation_count == 0 and _compute_mean_curvature(probe_outputs) <= max_curvature


@compile_reduction
def _compute_mean_curvature(values: Any) -> float:
    """Return the mean absolute second difference over the stencils."""
    centre_count = settings.PROBE_CENTRE_COUNT
    before, after = values[centre_count:], values[2 * centre_count :]
    total = np.float32(0)
    for row in range(centre_count):
        total += abs(before[row] + after[row] - values[row] - values[row])
    return float(total) / centre_count
