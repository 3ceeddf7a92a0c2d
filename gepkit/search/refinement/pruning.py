"""Removing the subtrees of a fitted formula that gain less than their nodes cost."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gepkit.core.karva import get_argument_starts
from gepkit.formula.derivatives import compute_derivatives
from gepkit.formula.expression import Formula, Tree, make_free, make_node
from gepkit.search import settings
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.constant_roles import list_subtree_sizes


def prune_subtrees(fit: ConstantFit, nats_per_node: float) -> ConstantFit:
    """Replace subtrees of an optimised fit by an argument or a constant, while that gains."""
    loss_per_node = 2 * fit.variance * nats_per_node
    cuts = sorted(_list_cuts(fit, loss_per_node), key=lambda cut: cut[0])
    for _, saving, replacement in cuts[: settings.MAX_PRUNING_TRIALS]:
        tree = _build_pruned_tree(fit.symbols, replacement)
        trial = ConstantFit(tree, fit.sample).optimise_constants(settings.TRIAL_STEPS)
        if trial and trial.loss < fit.loss + loss_per_node * saving:
            return prune_subtrees(trial, nats_per_node)
    return fit


def _list_cuts(fit: ConstantFit, loss_per_node: float) -> Iterator[tuple[float, int, Any]]:
    """Yield the net loss, node saving and replacement of each cut that gains, to first order."""
    symbols, values = fit.symbols, fit.nodes
    starts, sizes = get_argument_starts(symbols), list_subtree_sizes(symbols)
    calls = [node for node in range(1, len(symbols)) if sizes[node] > 1]
    for node, derivative in zip(calls, compute_derivatives(symbols, values, calls), strict=True):
        mean = float(np.mean(values[node]))
        options: list[Any] = [(make_free(mean), mean, 2)]  # A free constant costs a second node.
        options += [(a, values[a], sizes[a]) for a in range(starts[node], starts[node + 1])]
        for substitute, substitute_values, size in options:
            saving = sizes[node] - size
            increase = fit.predict_loss_increase(derivative * (substitute_values - values[node]))
            if saving > 0 and increase < loss_per_node * saving:
                yield increase - loss_per_node * saving, saving, {node: substitute}


def _build_pruned_tree(symbols: Formula, replacements: dict[int, int | float]) -> Tree:
    """`replacements` maps a node's index to a constant, or to the index of another node."""
    starts = get_argument_starts(symbols)

    def build_node(node: int | float) -> Tree:
        if isinstance(node, float):
            return node
        arguments = range(starts[node], starts[node + 1])
        return make_node(symbols[node], [build_node(replacements.get(a, a)) for a in arguments])

    return build_node(0)
