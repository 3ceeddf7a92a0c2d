"""Storing and comparing fitness values, so that NaN always ranks last."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import mul
from typing import Any

FAILED = 1e150
"""The magnitude of the worst score.

It is finite because NaN wins DEAP's comparisons, and infinity breaks its crowding distances. Its
square is finite too, so that a standard deviation can still be computed.
"""

type WeightedFitness = tuple[float, ...]

_FAILURE_THRESHOLD = -FAILED / 1e20  # Above `FAILED` times any plausible weight.


def assign_fitnesses(individuals: Iterable[Any], scores: Iterable[Sequence[float]]) -> None:
    """Store scores. One that is NaN, complex or beyond `FAILED` is worst in every objective."""
    for individual, values in zip(individuals, scores, strict=True):
        fitness = individual.fitness
        if type(values) is tuple and len(values) == 1 == len(weights := fitness.weights):
            (value,) = values  # The fast path, for one finite float.
            if isinstance(value, float) and abs(value := float(value)) < FAILED:
                fitness.wvalues = (value * weights[0],)
                continue
        fitness.values = _sanitize_values(values, fitness.weights)


def _sanitize_values(values: Sequence[float], weights: Sequence[float]) -> Sequence[float]:
    try:
        if len(values) != len(weights):
            raise ValueError(
                f"evaluate returned {len(values)} value(s), but the fitness has "
                f"{len(weights)} weight(s)."
            )
        total = sum(map(mul, values, weights, strict=False))
    except TypeError:
        raise TypeError(
            f"evaluate returned {values!r}, but must return a tuple of numbers, "
            "as in `return (error,)`."
        ) from None
    is_real = total == total and not isinstance(total, complex)
    if is_real and all(v * w >= -FAILED * abs(w) for v, w in zip(values, weights, strict=True)):
        return values
    return [-math.copysign(FAILED, weight) for weight in weights]


def get_weighted_fitnesses(individuals: Sequence[Any]) -> list[WeightedFitness]:
    """Return each individual's `wvalues`: larger is better, and NaN becomes minus infinity."""
    weighted = [individual.fitness.wvalues for individual in individuals]
    if not all(weighted):
        raise ValueError("An individual has no fitness yet. Call evaluate_population first.")
    if math.isnan(sum(chain.from_iterable(weighted))):
        return [(-math.inf,) * len(w) if math.isnan(sum(w)) else w for w in weighted]
    return weighted


def is_viable(weighted_fitness: WeightedFitness) -> bool:
    """Return whether no objective has failed."""
    return min(weighted_fitness) > _FAILURE_THRESHOLD


def filter_viable(individuals: list[Any]) -> list[Any]:
    """Return the individuals whose evaluation did not fail."""
    weighted = get_weighted_fitnesses(individuals)
    if min(chain.from_iterable(weighted), default=0) > _FAILURE_THRESHOLD:
        return individuals
    return [item for item, values in zip(individuals, weighted, strict=True) if is_viable(values)]


def has_reached_target(individual: Any, target: float) -> bool:
    """Return whether an individual's first objective is at least as good as `target`."""
    fitness = individual.fitness
    return bool(fitness.wvalues[0] >= target * fitness.weights[0])
