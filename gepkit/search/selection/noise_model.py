"""Heteroscedastic noise, whose deviation grows with `y`, as that of most measurements does.

Unweighted least squares then lets the few largest rows decide, and takes their noise for structure.
"""

import math
from typing import NamedTuple

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Tree
from gepkit.search import settings
from gepkit.search.problem.dataset import Dataset
from gepkit.search.problem.objectives import Objective
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.selection.pareto_archive import ParetoArchive
from gepkit.search.selection.refinement_queue import RefinementQueue


class NoiseModel(NamedTuple):
    """A variance that is proportional to `(1 + (mean/knee)**2)**power`."""

    mean: Tree
    knee: float
    power: float

    def compute_weights(self, predicted: Vector) -> Vector:
        """Return inverse variances with a mean of 1."""
        weights: Vector = np.nan_to_num((1 + (predicted / self.knee) ** 2) ** -self.power)
        return weights / float(np.mean(weights))

    @np.errstate(all="ignore")
    def weight_dataset(self, dataset: Dataset) -> Dataset:
        predicted = dataset.evaluate_tree(self.mean)
        weights = self.compute_weights(predicted.astype(np.float64))
        return dataset._replace(objective=Objective(dataset.objective.y, weights))


def is_unweighted(objective: Objective) -> bool:
    """Tell whether the loss leaves the noise for the search to model."""
    return type(objective) is Objective and objective.weights is None


@np.errstate(all="ignore")
def fit_noise_model(archive: ParetoArchive) -> NoiseModel | None:
    """Fit the growth of the best formula's errors. Return None unless it is significant."""
    sample, tree = archive.sample, archive.best.tree
    if not is_unweighted(sample.objective) or isinstance(tree, float) or archive.is_exact:
        return None
    predicted = sample.evaluate_tree(tree)
    squares = (sample.y - predicted) ** 2

    def compute_gain(model: NoiseModel) -> float:
        weights = model.compute_weights(predicted)
        deviance = np.log(np.mean(weights * squares) / np.mean(squares)) - np.mean(np.log(weights))
        return float(np.nan_to_num(-len(squares) * deviance / 2, nan=0, posinf=0))

    knees = np.quantile(np.abs(predicted), settings.NOISE_KNEE_QUANTILES).tolist()
    models = [NoiseModel(tree, knee, power) for knee in knees for power in settings.NOISE_POWERS]
    best = max(models, key=compute_gain)
    min_gain = settings.MIN_NOISE_NATS + settings.MIN_NOISE_NATS_PER_ROW * len(squares)
    return best if compute_gain(best) > min_gain else None


def refit_with_weights(archive: ParetoArchive, noise_model: NoiseModel) -> ParetoArchive:
    """Fit the front's chromosomes again, up to the best one's size, under a noise model."""
    sample = archive.sample.replace_dataset(noise_model.weight_dataset(archive.sample.dataset))
    queue = RefinementQueue(sample, archive.constraints)
    for candidate in archive.candidates[1:]:
        if candidate.size <= archive.best.size:
            is_small = candidate.size <= settings.SMALL_FORMULA_SIZE
            queue.reset_credit(settings.REWEIGHTING_SECONDS * is_small)
            queue.process_proposal(candidate.origin)
    queue.reset_credit(0)
    queue.refine_front()
    return queue.archive


@np.errstate(all="ignore")
def is_noninferior(weighted: ParetoArchive, unweighted: ParetoArchive, was_searched: bool) -> bool:
    """Compare squared errors, allowing for chance and for the unweighted fit's optimism.

    If the weighted formula `was_searched` for separately, each node of the unweighted one, and not
    only each constant, counts as a fitted parameter.
    """
    sample, weights = unweighted.sample, np.asarray(weighted.sample.objective.weights)
    before, after = (
        (sample.y - sample.evaluate_tree(a.best.tree)) ** 2 for a in (unweighted, weighted)
    )
    fit = ConstantFit(unweighted.best.tree, sample, includes_fixed=True).optimise_constants(0)
    # Losing half of the fit is never chance, even if that loss is all in one row.
    if not (weighted.ranking and fit) or np.mean(after) > (np.mean(before) + np.var(sample.y)) / 2:
        return False
    variances = np.mean(weights * after) / weights
    nodes_per_constant = unweighted.best.size / max(len(fit.positions), 1)
    multiplier = max(2, was_searched * nodes_per_constant)
    optimism = multiplier * np.mean(fit.compute_leverages() * variances)
    return bool(np.mean(after - before) < optimism + np.std(after - before) / math.sqrt(len(after)))
