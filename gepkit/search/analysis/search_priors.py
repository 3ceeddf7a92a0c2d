"""What the sample and the best formulas so far suggest for an island's next run."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gepkit.formula.expression import Call, Tree, count_free, count_nodes, get_inputs
from gepkit.search import settings
from gepkit.search.analysis.feature_screening import FeatureScreen
from gepkit.search.analysis.power_law import PowerLaw
from gepkit.search.analysis.separability import find_separable_factor, find_separable_terms
from gepkit.search.selection.pareto_archive import ParetoArchive


class SearchPriors:
    """The inputs that seem relevant, their power law, and the subtrees that formulas share."""

    @np.errstate(all="ignore")
    def __init__(self, archive: ParetoArchive, screen: FeatureScreen) -> None:
        sample, varying = archive.sample, archive.sample.varying
        predicted, used = sample.evaluate_tree(archive.best.tree), get_inputs(archive.best.tree)
        residual = sample.objective.approximate_loss(predicted, is_coarse=True).target - predicted
        statistics = np.maximum(*map(screen.compute_statistics, (sample.y, residual)))[varying]
        is_used = np.array([sample.names[column] in used for column in varying], bool)
        is_relevant = is_used | (statistics > screen.threshold)
        self.relevant: list[int] = varying[is_relevant].tolist()
        self.irrelevant: list[int] = varying[~is_relevant].tolist()

        order = np.lexsort([-statistics, ~is_relevant])
        if len(order) > settings.MAX_POWER_LAW_INPUTS:
            order = order[: min(settings.MAX_POWER_LAW_INPUTS, len(self.relevant))]
        anchor = archive.anchor if archive.unexplained < 0.5 else None
        denoised = sample.y if anchor is None else sample.evaluate_tree(anchor)
        names = [sample.names[column] for column in varying[np.sort(order)]]
        self.power_law = PowerLaw(sample, denoised, names)
        self.groups = self.power_law.find_groups()

        trees = [candidate.tree for candidate in archive.candidates]
        counts = Counter(subtree for tree in trees for subtree in _list_fixed_subtrees(tree))
        motifs = [subtree for subtree, count in counts.items() if count >= settings.MIN_MOTIF_COUNT]
        motifs.sort(key=lambda motif: -counts[motif] * count_nodes(motif))
        self.motifs = motifs[: settings.MAX_MOTIFS]
        parts = [*self.groups, *self.motifs] if archive.constraints.units else []
        self.dimensionless_parts = [
            p for p in parts if not archive.constraints.get_dimensions(p).any()
        ]

        accurate = trees[len(trees) // 2 :: max(len(trees) // 8, 1)]
        factors = (find_separable_factor(tree, sample.positive) for tree in accurate)
        self.factors = [factor for factor in factors if factor != 1]
        """What the more accurate formulas can be divided by, as often as they suggest it."""
        self.offsets = [t for tree in accurate for t in find_separable_terms(tree, sample.positive)]
        """The same, for what can be subtracted."""


def _list_fixed_subtrees(tree: Tree) -> Iterator[Tree]:
    """Yield the small subtrees that have no free constant, arguments first."""
    if isinstance(tree, Call):
        for argument in tree.arguments:
            yield from _list_fixed_subtrees(argument)
        if count_nodes(tree) in settings.MOTIF_SIZES and not count_free(tree):
            yield tree
