"""The Pareto filter for two objectives."""

from collections.abc import Callable, Iterable
from typing import Any


def filter_pareto_front[T](items: Iterable[T], key: Callable[[T], tuple[int, Any]]) -> list[T]:
    """Return the non-dominated items by increasing size. `key` gives an item's size and loss.

    Among items with equal keys, the first is kept.
    """
    front: list[T] = []
    for item in sorted(items, key=key):
        if not front or key(item)[1] < key(front[-1])[1]:
            front.append(item)
    return front
