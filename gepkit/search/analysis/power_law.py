"""What a quadratic fit of `log|y|` in the logarithms of the inputs says about a law's form.

An input with no curvature is a separable power. Inputs that act only through a product of powers
curve along one direction, whose components are those powers.
"""

from itertools import combinations_with_replacement

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Tree
from gepkit.formula.simplification import Product, build_product
from gepkit.functions import protected_log
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import LeastSquares


class PowerLaw:
    """The gradient and the Hessian of `log|y|` at the centre of the data."""

    def __init__(self, sample: Sample, y: Vector, names: list[str]) -> None:
        rows = np.flatnonzero(y)[:: 1 + len(y) // (settings.POWER_LAW_ROWS + 1)]
        self.names = [n for n in names if sample.columns[n][y != 0].all()][: len(rows) // 4]
        """The inputs in the fit. They are zero only where `y` is."""
        count = len(self.names)
        logs = [protected_log(sample.columns[name][rows]) for name in self.names]
        self._centre = np.array([log.mean() for log in logs])
        self._spreads = np.array([log.std() for log in logs])
        self._gradient, self._hessian = np.zeros(count), np.zeros((count, count))
        if count:
            self._fit_quadratic(np.array(logs) - self._centre[:, None], np.abs(y[rows]))

    def _fit_quadratic(self, logs: Vector, magnitudes: Vector) -> None:
        count = len(self.names)
        pairs = list(combinations_with_replacement(range(count), 2))
        if settings.POWER_LAW_ROWS_PER_TERM * (1 + count + len(pairs)) > len(magnitudes):
            pairs = []
        terms = np.array([np.ones_like(magnitudes), *logs, *(logs[i] * logs[j] for i, j in pairs)])
        noise_floor = np.quantile(magnitudes, settings.POWER_LAW_NOISE_QUANTILE)
        weights = magnitudes / np.hypot(magnitudes, noise_floor)
        coefficients = LeastSquares(terms * weights).solve(np.log(magnitudes) * weights)
        self._gradient = coefficients[1 : count + 1]
        for (i, j), coefficient in zip(pairs, coefficients[count + 1 :], strict=True):
            self._hessian[i, j] += coefficient
            self._hessian[j, i] += coefficient

    def draw_monomial(self, link_power: int, sample: Sample, rng: np.random.Generator) -> Tree:
        """Guess a factor of the law: its separable powers, or one term of a sum."""
        if not self.names:
            return 1.0
        choice, thresholds = rng.random(), settings.MONOMIAL_KIND_THRESHOLDS
        if choice < thresholds[0]:
            curvatures = np.linalg.norm(self._hessian * self._spreads, axis=1)
            cutoff = curvatures.max() * rng.uniform(*settings.CURVATURE_CUTOFF_RANGE)
            powers = self._gradient * (curvatures <= cutoff)
        elif choice < thresholds[1]:  # Far from the centre, one term of a sum dominates.
            row = rng.integers(len(sample.y))
            logs = protected_log(np.array([sample.columns[name][row] for name in self.names]))
            distance = rng.uniform(*settings.EXTRAPOLATION_RANGE)
            powers = self._gradient + self._hessian @ (logs - self._centre) * distance
        else:
            powers = self._gradient + rng.random() * (rng.random(len(self.names)) - 0.5)
        exponents: dict[Tree, float] = {}
        for name, power in zip(self.names, powers.tolist(), strict=True):
            has_halves = abs(link_power) == 2 or rng.random() < settings.HALF_POWER_PROBABILITY
            step = 0.5 if has_halves and name in sample.positive else 1.0
            if (rounded := step * round(power / step)) and sample.columns[name].all():
                exponents[name] = rounded
        return build_product(Product(1.0, exponents))

    def find_groups(self) -> list[Tree]:
        """List the products of powers along which `log|y|` mostly curves."""
        standardised = self._hessian * np.outer(self._spreads, self._spreads)
        min_curvature = settings.MIN_GROUP_CURVATURE * np.sum(standardised**2)
        groups: list[Tree] = []
        for powers in map(_round_direction, self._hessian if self._hessian.any() else ()):
            axis = powers * self._spreads
            curvature = (axis @ standardised @ axis / (axis @ axis)) ** 2
            if np.count_nonzero(powers) > 1 and curvature > min_curvature:
                named = list(zip(self.names, powers.tolist(), strict=True))
                for sign in (1, -1):
                    exponents: dict[Tree, float] = {name: sign * p for name, p in named if p}
                    groups.append(build_product(Product(1.0, exponents)))
        return list(dict.fromkeys(groups))


def _round_direction(direction: Vector) -> Vector:
    """Scale a direction to small integers, or else return zeros."""
    for largest in (1, 2, 3, 4):
        powers: Vector = np.round(largest * direction / np.abs(direction).max())
        projection = direction * (powers @ direction / (direction @ direction))
        if np.sqrt(np.mean((projection - powers) ** 2)) < settings.MAX_GROUP_MISFIT:
            return powers
    return np.zeros_like(direction)
