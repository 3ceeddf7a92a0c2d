"""The Pareto front of fitness and size."""

import copy
from collections.abc import Sequence
from typing import Any

from gepkit.core.genotype import expressed_size
from gepkit.toolbox.fitness.values import filter_viable
from gepkit.utils.pareto import filter_pareto_front


class SizeFront(list[Any]):
    """The best individual so far of each size that beats all smaller ones, smallest first.

    It has the interface of DEAP's hall of fame.
    """

    def update(self, population: Sequence[Any]) -> None:
        """Add copies of the non-dominated individuals, and remove dominated members."""
        member_ids = set(map(id, self))
        front = filter_pareto_front(filter_viable([*self, *population]), _get_size_and_loss)
        self[:] = [item if id(item) in member_ids else copy.deepcopy(item) for item in front]


def _get_size_and_loss(individual: Any) -> tuple[int, list[float]]:
    return expressed_size(individual), [-value for value in individual.fitness.wvalues]
