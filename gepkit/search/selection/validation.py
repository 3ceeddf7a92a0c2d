"""Checking formulas that were fitted on a sample against the rest of the dataset."""

from copy import copy
from typing import Any

import numpy as np

from gepkit.search import settings
from gepkit.search.selection.pareto_archive import ParetoArchive
from gepkit.search.selection.refinement_queue import RefinementQueue


@np.errstate(all="ignore")
def add_counterexamples(archive: ParetoArchive) -> bool:
    """Add to the sample any rows on which the best formula is undefined, or wrongly seems exact.

    Return whether there were any, which makes the archive's scores stale.
    """
    if archive.sample.has_all_rows:
        return False
    dataset = archive.sample.dataset
    objective, predicted = dataset.objective, dataset.evaluate_tree(archive.best.tree)
    rows = np.flatnonzero(~np.isfinite(predicted))[: settings.MAX_COUNTEREXAMPLES]
    max_risk = settings.COUNTEREXAMPLE_RATIO * archive.scorer.exact_risk
    if archive.is_exact and objective.compute_risk(predicted) > max_risk:
        rows = np.argsort(np.abs(predicted - objective.y))[-settings.MAX_COUNTEREXAMPLES :]
    if len(rows):
        archive.sample.add_rows(rows)
    return len(rows) > 0


@np.errstate(all="ignore")
def refit_on_more_rows(archive: ParetoArchive, rng: Any) -> ParetoArchive:
    """Refine the best chromosome again on a larger sample, which may refute a quantized value."""
    best, sample = archive.best, copy(archive.sample)
    total_count = len(sample.dataset.inputs)
    row_count = min(total_count, settings.REFIT_NODE_ROWS // max(best.size, len(sample.names), 10))
    if row_count < 1.2 * len(sample.y):
        return archive
    sample.add_rows(rng.choice(total_count, row_count, replace=False))
    queue = RefinementQueue(sample, archive.constraints)
    queue.process_proposal(best.origin)
    queue.refine_front()
    old_risk, new_risk = (
        sample.objective.compute_risk(sample.evaluate_tree(candidate.tree))
        for candidate in (best, queue.archive.best)
    )
    is_noninferior = new_risk < old_risk * (1 + 10 / row_count)
    return queue.archive if queue.archive.ranking and is_noninferior else archive
