"""The limits of a fit, and the one counter of what it has spent."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

_PROGRESS_SECONDS = 0.25  # Of work, between calls of `on_progress`.


class Resources(NamedTuple):
    """An amount of each resource that a budget limits."""

    time: float
    evaluations: float
    work: float


@dataclass
class Budget:
    """Work is time as estimated without a clock, so that a seed reproduces a run."""

    max_time: float = math.inf
    max_evaluations: float = math.inf
    max_work: float = math.inf
    stop_event: threading.Event = field(default_factory=threading.Event)
    """Set to end the fit early, with the result so far."""
    parent: Budget | None = None
    on_progress: Callable[[], None] = lambda: None
    evaluations: int = 0
    work: float = 0.0
    started_at: float | None = None

    def start_clock(self) -> None:
        """Start this budget's clock from zero, and its parent's unless that is running."""
        self.started_at = time.perf_counter()
        if self.parent and self.parent.started_at is None:
            self.parent.start_clock()

    def record_usage(self, evaluations: int, seconds: float) -> None:
        """Count evaluations and estimated seconds, here and in every enclosing budget."""
        interval_count = self.work // _PROGRESS_SECONDS
        self.evaluations += evaluations
        self.work += seconds
        if self.parent:
            self.parent.record_usage(evaluations, seconds)
        if self.work // _PROGRESS_SECONDS > interval_count:
            self.on_progress()

    def split_remaining(self, fraction: float) -> Budget:
        """Return a budget of `fraction` of what remains, whose spending counts here too."""
        seconds, evaluations, work = (fraction * amount for amount in self.get_remaining())
        limits = max(seconds, 1e-3), max(round(evaluations, 0), 1), max(work, 1e-3)
        started_at = self.started_at and time.perf_counter()
        return Budget(*limits, self.stop_event, self, started_at=started_at)

    def get_remaining(self, until: float = 1.0) -> Resources:
        """Return what may be spent before `progress` reaches `until`."""
        return Resources(
            until * self.max_time - self.elapsed,
            until * self.max_evaluations - self.evaluations,
            until * self.max_work - self.work,
        )

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started_at if self.started_at else 0.0

    @property
    def progress(self) -> float:
        """The spent fraction of the most depleted resource."""
        fractions = self.elapsed / self.max_time, self.evaluations / self.max_evaluations
        return max(*fractions, self.work / self.max_work)

    @property
    def is_exhausted(self) -> bool:
        return self.stop_event.is_set() or self.progress >= 1

    @property
    def evaluations_left(self) -> float:
        if self.is_exhausted:
            return 0
        inherited = self.parent.evaluations_left if self.parent else math.inf
        return min(self.get_remaining().evaluations, inherited)

    @property
    def seconds_left(self) -> float:
        remaining = self.get_remaining()
        return min(remaining.time, remaining.work)
