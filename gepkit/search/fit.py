"""One fit: search, refine, select and report."""

import math
import time

from gepkit.model.front import Front
from gepkit.search import settings
from gepkit.search.base import Execution, Search
from gepkit.search.island_search import IslandSearch
from gepkit.search.selection.noise_model import (
    NoiseModel,
    fit_noise_model,
    is_noninferior,
    is_unweighted,
    refit_with_weights,
)
from gepkit.search.selection.pareto_archive import ParetoArchive
from gepkit.search.selection.reporting import build_front
from gepkit.search.selection.validation import refit_on_more_rows


def fit_front(search: Search, execution: Execution) -> tuple[Front, str]:
    """Spend a prepared search's budget. Return its front, and the reason why it ended."""
    noise_model = _evolve_until_heteroscedastic(search, execution)
    search.refine_archive()
    last_search = search
    if noise_model and not search.stop_reason and search.budget.progress < 1:
        last_search = _make_weighted_search(search, noise_model)
        last_search.evolve_archive(execution.redirect_progress(search))
        last_search.refine_archive()
    selected = _select_archive(search, last_search)
    return _report_front(search, selected), last_search.stop_reason or "budget spent"


def _evolve_until_heteroscedastic(search: Search, execution: Execution) -> NoiseModel | None:
    """Evolve to the end of the budget, unless few rows turn out to need weights."""
    has_few_rows = len(search.sample.y) <= settings.FEW_ROWS
    if has_few_rows and is_unweighted(search.sample.objective) and not search.keeps_structure:
        search.evolve_archive(execution, until=settings.UNWEIGHTED_FRACTION)
        if noise_model := fit_noise_model(search.archive):
            return noise_model
    search.evolve_archive(execution)
    return None


def _make_weighted_search(search: Search, noise_model: NoiseModel) -> Search:
    guesses = [candidate.tree for candidate in search.archive.candidates[1:]]
    options = search.options._replace(guesses=guesses, guide=None)
    dataset = noise_model.weight_dataset(search.sample.dataset)
    return IslandSearch(dataset, options, search.budget.split_remaining(1), search.rng)


def _select_archive(search: Search, last_search: Search) -> ParetoArchive:
    """Return the archive whose best formula is the result, under the best noise model."""
    archive, was_searched = search.archive, last_search is not search
    is_final = archive.is_exact or not archive.ranking or search.keeps_structure
    if is_final or (search.budget.stop_event.is_set() and not was_searched):
        return archive
    weighted = last_search.archive
    if not was_searched and (noise_model := fit_noise_model(archive)):
        weighted = refit_with_weights(archive, noise_model)
    if weighted is not archive and is_noninferior(weighted, archive, was_searched):
        archive = weighted
    return refit_on_more_rows(archive, search.rng)


def _report_front(search: Search, selected: ParetoArchive) -> Front:
    """Measure the selected formula, and the search's front around it, on every row."""
    is_interrupted = search.budget.stop_event.is_set()
    deadline = time.perf_counter() + (settings.INTERRUPT_SECONDS if is_interrupted else math.inf)
    formulas = [(candidate.tree, selected.sample) for candidate in selected.ranking[:1]]
    formulas += [(candidate.tree, search.sample) for candidate in search.archive.ranking]
    models = []
    for tree, sample in dict.fromkeys(formulas):
        models.append(search.make_model(tree, sample, search.sample.dataset))
        if time.perf_counter() > deadline and math.isfinite(models[-1].loss):
            break
    if (front := build_front(models)) is None:
        raise ValueError(
            "The search found no formula that is defined on every row and meets every "
            "constraint. Loosen them, or give it more time."
        )
    return front
