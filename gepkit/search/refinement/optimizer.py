"""Levenberg-Marquardt in float64, for one starting point or for many at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gepkit.search import settings

type Step = Callable[[Any, float], tuple[Any, Any]]
"""Takes the indices of some starts and a damping. Returns their new values and losses."""


def minimise_loss(
    values: Any, losses: Any, linearise: Callable[[Any], Step | None], max_steps: int
) -> None:
    """Improve `values`, which has a row for each start, and their `losses`, in place.

    Each start takes the least damped step that lowers its loss, and has converged if none does.
    `linearise` takes the values of the active starts, and returns None if no step could gain.
    """
    active = np.flatnonzero(np.isfinite(losses))
    for _ in range(max_steps):
        if not len(active) or (take_step := linearise(values[active])) is None:
            return
        pending = np.arange(len(active))
        for damping in settings.DAMPINGS:
            new_values, new_losses = take_step(pending, damping)
            is_better = new_losses < losses[active[pending]]
            improved, pending = active[pending[is_better]], pending[~is_better]
            values[improved], losses[improved] = new_values[is_better], new_losses[is_better]
            if not len(pending):
                break
        active = np.delete(active, pending)
