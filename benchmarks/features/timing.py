"""Timing a feature at several sizes, beside its peer."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

Workload = Callable[[], object]
_MIN_SECONDS, _ROUND_SECONDS, _MIN_ROUNDS = 0.3, 0.01, 2


class Feature(NamedTuple):
    """A benchmark. `ours` and `theirs` take a size, and return the call to time."""

    name: str
    unit: str
    """What a size counts, such as rows."""
    sizes: tuple[int, ...]
    ours: Callable[[int], Workload]
    peer: str = ""
    theirs: Callable[[int], Workload] | None = None


class Timing(NamedTuple):
    """A feature at one size."""

    size: int
    seconds: float
    growth: float | None
    """The cost per unit, divided by that at the previous size. Linear growth gives at most 1."""
    speedup: float | None
    """The peer's time divided by gepkit's."""


def measure_feature(feature: Feature) -> Iterator[Timing]:
    unit_cost = None
    for size in feature.sizes:
        factories = [feature.ours, *filter(None, [feature.theirs])]
        ours, *theirs = _measure_min_seconds([factory(size) for factory in factories])
        growth = unit_cost and ours / size / unit_cost
        unit_cost = ours / size
        yield Timing(size, ours, growth, theirs[0] / ours if theirs else None)


def _measure_min_seconds(workloads: list[Workload]) -> list[float]:
    """Interleave the calls, so that a change in machine load affects each equally."""
    best = [_measure_seconds(workload, 1) for workload in workloads]
    start, round_count = time.perf_counter(), 1
    while round_count < _MIN_ROUNDS or time.perf_counter() < start + _MIN_SECONDS:
        for index, workload in enumerate(workloads):
            best[index] = min(
                best[index], _measure_seconds(workload, 1 + int(_ROUND_SECONDS / best[index]))
            )
        round_count += 1
    return best


def _measure_seconds(workload: Workload, call_count: int) -> float:
    start = time.perf_counter()
    for _ in range(call_count):
        workload()
    return (time.perf_counter() - start) / call_count
