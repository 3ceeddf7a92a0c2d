"""Selection that follows the fitness weights, ranks NaN last, and always returns `k`."""

import heapq
import random
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from deap import tools
from numpy.typing import NDArray

from gepkit.core.genotype import expressed_size
from gepkit.toolbox.fitness.values import FAILED, get_weighted_fitnesses, is_viable
from gepkit.toolbox.operator_support import draw_uniform
from gepkit.toolbox.toolbox import get_function, unwrap_function


def select_parents(population: list[Any], toolbox: Any, k: int) -> list[Any]:
    """Call `toolbox.select`, and check that it follows the weights and returns `k` individuals.

    DEAP's `selRoulette` is undefined unless all scores are positive; `select_roulette` then runs.
    """
    function = get_function(toolbox.select)
    if function in (tools.selRoulette, tools.selStochasticUniversalSampling):
        if population[0].fitness.weights[0] < 0:
            raise ValueError(
                f"DEAP's {function.__name__} favours the worst when the fitness is minimised. "
                "Register gepkit.select_roulette instead."
            )
        is_roulette = unwrap_function(toolbox.select) is tools.selRoulette
        if is_roulette and min(get_weighted_fitnesses(population))[0] <= 0:
            return select_roulette(population, k)
    parents: list[Any] = toolbox.select(population, k)
    if len(parents) != k:
        raise ValueError(f"toolbox.select returned {len(parents)} individuals; expected {k}.")
    return parents


def is_builtin_selector(registered: Any) -> bool:
    """Return whether a registered function is one of gepkit's or DEAP's, undecorated."""
    selectors = [select_best, select_tournament, select_roulette, select_lexicographic]
    return get_function(registered) in [*selectors, select_lexicase, *vars(tools).values()]


def select_best[Individual](individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Return the `k` best, best first."""
    weighted = get_weighted_fitnesses(individuals)
    indices = heapq.nlargest(k, range(len(weighted)), key=weighted.__getitem__)
    return [individuals[index] for index in indices]


def select_tournament[Individual](
    individuals: Sequence[Individual], k: int, tournsize: int
) -> list[Individual]:
    """Return the winners of `k` tournaments, as DEAP's `selTournament` does, but faster."""
    entrants = _draw_entrants(len(individuals), k, tournsize)
    columns = _compute_sort_keys(individuals)[entrants].argmax(axis=1)
    return [individuals[index] for index in entrants[np.arange(k), columns].tolist()]


def select_roulette[Individual](individuals: Sequence[Individual], k: int) -> list[Individual]:
    """Select with a probability that follows the first objective.

    It is proportional to a maximised score, counted from the lowest if any is negative, or to the
    inverse of a minimised one. A failed individual is selected only if all have failed.
    """
    weighted = get_weighted_fitnesses(individuals)
    viable = [index for index, values in enumerate(weighted) if is_viable(values)]
    if not viable:
        return random.choices(individuals, k=k)
    scores = [min(weighted[index][0], FAILED) for index in viable]
    fitness: Any = getattr(individuals[0], "fitness", None)
    if fitness.weights[0] > 0:
        offset = min(*scores, 0)
        weights = [score - offset for score in scores]
    else:
        weights = _invert_losses([-score for score in scores])
    winners = random.choices(viable, weights if any(weights) else None, k=k)
    return [individuals[index] for index in winners]


def select_lexicographic(
    individuals: Sequence[Any], k: int, tournsize: int = 5, epsilon: float = 0.01
) -> list[Any]:
    """Run tournaments, won by the smallest of those within a relative `epsilon` of the best."""
    entrants = _draw_entrants(len(individuals), k, tournsize)
    weighted = get_weighted_fitnesses(individuals)
    scores = np.array([values[0] for values in weighted], float)[entrants]
    sizes = np.array([*map(expressed_size, individuals)])[entrants]
    best = scores.max(axis=1, keepdims=True)
    is_outside_epsilon = scores < best - epsilon * np.abs(np.where(np.isfinite(best), best, 0))
    columns = np.lexsort((-scores, sizes, is_outside_epsilon))[:, 0]
    return [individuals[index] for index in entrants[np.arange(k), columns].tolist()]


def select_lexicase[Individual](
    individuals: Sequence[Individual],
    k: int,
    errors: Callable[[Individual], Any] | None = None,
    epsilon: float | None = None,
) -> list[Individual]:
    """Filter by the cases in random order, each time keeping those within ε of the best.

    `errors(individual)` gives an error for each case; by default each objective is a case. By
    default ε is the case's median absolute deviation in the population; 0 gives plain lexicase.
    """
    if errors is None:
        matrix = -np.array(get_weighted_fitnesses(individuals), float)
    else:
        matrix = np.array(list(map(errors, individuals)), float)
    matrix[~(matrix < FAILED).all(axis=1)] = FAILED
    viable = matrix[matrix[:, 0] < FAILED] if matrix.min() < FAILED else matrix
    matrix, row_indices = np.unique(matrix, axis=0, return_inverse=True)
    groups: list[list[Individual]] = [[] for _ in matrix]  # No case separates equal error vectors.
    for individual, index in zip(individuals, row_indices.ravel(), strict=True):
        groups[index].append(individual)
    deviations = np.median(np.abs(viable - np.median(viable, axis=0)), axis=0)
    margins = deviations if epsilon is None else np.full(len(deviations), epsilon)
    cases = [*zip(matrix.T.copy(), margins.tolist(), strict=True)]
    all_rows, rng = np.arange(len(matrix)), np.random.default_rng(random.getrandbits(64))
    winners = []
    for _ in range(k):
        rows = all_rows
        for case in rng.permutation(len(cases)):
            column, margin = cases[case]
            values = column[rows]
            # On short arrays, `min` and Boolean indexing would take twice as long.
            rows = rows.compress(values <= values[values.argmin()] + margin)
            if len(rows) == 1:
                break
        winners.append(random.choice([item for row in rows.tolist() for item in groups[row]]))
    return winners


def _draw_entrants(population_size: int, k: int, tournsize: int) -> NDArray[np.intp]:
    """Draw a row of indices for each tournament."""
    if tournsize < 1:
        raise ValueError(f"tournsize is {tournsize}, but must be at least 1.")
    return (draw_uniform(k * tournsize) * population_size).astype(np.intp).reshape(k, tournsize)


def _compute_sort_keys(individuals: Sequence[Any]) -> NDArray[Any]:
    """Return one number for each individual, in the lexicographic order of its objectives."""
    weighted = get_weighted_fitnesses(individuals)
    if len(weighted[0]) == 1:
        return np.array([values[0] for values in weighted])
    ranks = {values: rank for rank, values in enumerate(sorted(weighted))}
    return np.array([ranks[values] for values in weighted])


def _invert_losses(losses: list[float]) -> list[float]:
    min_loss = min(losses)
    excesses = [loss - min_loss for loss in losses]
    # If `min_loss` is not positive, the median excess over it sets the scale instead.
    scale = min_loss if min_loss > 0 else statistics.median([e for e in excesses if e > 0] or [1])
    return [scale / (scale + excess) for excess in excesses]
