"""The length of each epoch. Only a time limit makes that depend on a clock."""

import math

from gepkit.search import settings
from gepkit.search.islands.island import EpochRequest, EpochResult, Island
from gepkit.search.islands.restart_policy import Snapshot, is_refiner
from gepkit.search.problem.budget import Budget


class Schedule:
    """Divides a budget among epochs, and reserves what running epochs may spend."""

    def __init__(self, budget: Budget, island_count: int, has_explorers: bool) -> None:
        self._budget, self._island_count, self._has_explorers = budget, island_count, has_explorers
        self._running: dict[int, EpochRequest] = {}
        self.horizon = 0.0
        """The budget's progress beyond which no epoch is requested."""

    def request_epoch(
        self, island: Island, snapshot: Snapshot, is_brief: bool
    ) -> list[EpochRequest]:
        """Return an island's next epoch, if the running ones leave anything for it."""
        remaining = self._budget.get_remaining(self.horizon)
        work = remaining.work - sum(request.seconds for request in self._running.values())
        seconds = min(self._choose_seconds(island, snapshot, is_brief), work)
        max_evaluations = self._choose_evaluations(remaining.evaluations)
        evaluations = math.ceil(min(settings.MAX_EVALUATION_RATE * seconds, max_evaluations))
        if evaluations <= 0 or remaining.time <= 0:
            return []
        self._running[island.index] = EpochRequest(island, snapshot, seconds, evaluations)
        return [self._running[island.index]]

    def record_result(self, result: EpochResult) -> None:
        del self._running[result.island.index]
        self._budget.record_usage(result.evaluations, result.seconds)

    def _choose_evaluations(self, remaining: float) -> float:
        """Shrink epochs towards the end of the budget, so that all islands finish together."""
        unreserved = remaining - sum(request.max_evaluations for request in self._running.values())
        equal_part = unreserved / (self._island_count - len(self._running))
        tapered = remaining / (1.5 * self._island_count)
        return min(equal_part, max(tapered, settings.MIN_EPOCH_EVALUATIONS))

    def _choose_seconds(self, island: Island, snapshot: Snapshot, is_brief: bool) -> float:
        # Refiners can gain no more than what is unexplained, so their weight falls with that.
        factor, min_weight, max_weight = settings.REFINER_WEIGHT
        weight = min(max(factor * math.sqrt(snapshot.unexplained), min_weight), max_weight)
        mean_weight = 1 + (weight - 1) / settings.REFINER_PERIOD
        mean_seconds = settings.EPOCH_FRACTION * self._budget.work
        seconds = min(
            (settings.BATCH_SECONDS if is_brief else mean_seconds) / mean_weight,
            settings.MAX_EPOCH_SECONDS / max(weight, 1),
            self._budget.get_remaining().time / (2 * self._island_count * weight**0.5),
        )
        is_weighted = self._has_explorers and is_refiner(island.index)
        return max(seconds, settings.BATCH_SECONDS) * (weight if is_weighted else 1)
