"""Updating a hall of fame: DEAP's, a `SizeFront`, any object with `update`, or None."""

from collections.abc import Iterable
from typing import Any

from deap import tools

from gepkit.toolbox.fitness.evaluation import evaluate_population
from gepkit.toolbox.fitness.values import filter_viable


def list_members(hall_of_fame: Any) -> list[Any]:
    """List the individuals, or none if `hall_of_fame` cannot be iterated and cleared."""
    is_collection = isinstance(hall_of_fame, Iterable) and hasattr(hall_of_fame, "clear")
    return list(hall_of_fame) if is_collection else []


def update_hall_of_fame(hall_of_fame: Any, individuals: list[Any]) -> None:
    """Call `update`, without individuals that cannot enter, since DEAP's comparison is slow."""
    if hall_of_fame is not None:
        is_default = type(hall_of_fame) is tools.HallOfFame
        is_full = is_default and 0 < hall_of_fame.maxsize <= len(hall_of_fame)
        threshold = hall_of_fame[-1].fitness.wvalues if is_full else ()
        hall_of_fame.update([item for item in individuals if item.fitness.wvalues > threshold])


def rescore_hall_of_fame(hall_of_fame: Any, toolbox: Any) -> None:
    """Evaluate the members again, and rank them by their new scores."""
    if members := list(map(toolbox.clone, list_members(hall_of_fame))):
        evaluate_population(members, toolbox, rescore=True)
        hall_of_fame.clear()
        hall_of_fame.update(filter_viable(members))
