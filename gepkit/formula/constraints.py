"""Proofs, by interval branch and bound, that a formula is monotonic or bounded over a box.

Intervals are too wide where a variable occurs twice, but they narrow as the box is bisected. A
property that is not proved within the limits on boxes and rounds counts as false.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gepkit.formula.expression import Call, Formula, Tree, build_tree, flatten_tree, make_call
from gepkit.formula.intervals import Interval, bound_derivative, bound_formula
from gepkit.formula.simplification import build_sum, split_terms

_SAMPLE_SIZE = 256
_MAX_BOXES, _MAX_ROUNDS, _SPLITS_PER_ROUND = 4096, 12, 3
_MAX_CACHE_SIZE = 10_000


class ShapeConstraint:
    """Monotonicity and bounds that must hold everywhere within the inputs' `ranges`."""

    def __init__(
        self,
        ranges: Mapping[str, tuple[float, float]],
        directions: Mapping[str, int],
        bounds: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        """A direction is 1 for non-decreasing in that input, and -1 for non-increasing."""
        self._ranges, self.directions, self.bounds = ranges, directions, bounds
        self._cache: dict[Formula, bool] = {}
        self.cost = 0  # The number of nodes bounded so far, as an estimate of the time used.

    def is_satisfied_by(self, formula: Formula) -> bool:
        """Try to prove that `formula` satisfies the constraint."""
        if formula not in self._cache:
            if len(self._cache) == _MAX_CACHE_SIZE:
                self._cache.clear()
            self._cache[formula] = self._is_bounded(formula) and all(
                self._is_monotonic(formula, name) for name in self.directions if name in formula
            )
        return self._cache[formula]

    def is_proved(self, formula: Formula) -> bool:
        """Return whether the cache has a proof for `formula`."""
        return self._cache.get(formula, False)

    def clamp_formula(self, formula: Formula) -> Formula:
        """Wrap `formula` in `max` or `min` for each bound that it is not proved to satisfy."""
        tree, (low, high) = build_tree(formula), self.bounds
        if low > -math.inf and not self._prove_range(formula, bound_formula, low, math.inf):
            tree = make_call("max", tree, low)
        if high < math.inf and not self._prove_range(formula, bound_formula, -math.inf, high):
            tree = make_call("min", tree, high)
        return flatten_tree(tree)

    def remove_clamps(self, tree: Tree) -> Tree:
        """Undo `clamp_formula`."""
        for name, limit in (("min", self.bounds[1]), ("max", self.bounds[0])):
            if isinstance(tree, Call) and (tree.function.name, tree.arguments[-1]) == (name, limit):
                tree = tree.arguments[0]
        return tree

    def _is_bounded(self, formula: Formula) -> bool:
        is_unbounded = self.bounds == (-math.inf, math.inf)
        return is_unbounded or self._prove_range(formula, bound_formula, *self.bounds)

    def _is_monotonic(self, formula: Formula, name: str) -> bool:
        # Terms without `name` would only add variables to bisect.
        terms = split_terms(self.remove_clamps(build_tree(formula)))
        terms = {term: factor for term, factor in terms.items() if name in flatten_tree(term)}
        relevant = flatten_tree(build_sum(terms))
        low, high = (0, math.inf) if self.directions[name] > 0 else (-math.inf, 0)
        compute_bounds = partial(bound_derivative, name=name)
        return name not in relevant or self._prove_range(relevant, compute_bounds, low, high)

    def _prove_range(
        self, formula: Formula, compute_bounds: Callable[..., Interval], low: float, high: float
    ) -> bool:
        names = list(dict.fromkeys(symbol for symbol in formula if isinstance(symbol, str)))

        def select_unproved(boxes: Any) -> Any:
            self.cost += len(formula) * (1 + boxes.shape[2] // 1000)
            box = {name: Interval(*ends) for name, ends in zip(names, boxes, strict=True)}
            interval = compute_bounds(formula, box)
            is_within = (interval.low >= low) & (interval.high <= high)
            return boxes[:, :, ~np.broadcast_to(is_within, boxes.shape[2])]

        boxes = np.array([self._ranges[name] for name in names], float).reshape(-1, 2, 1)
        if select_unproved(_sample_points(boxes)).shape[2]:
            return False
        repeated = [i for i, name in enumerate(names) if formula.count(name) > 1]
        # Repeated variables are bisected twice as often. The derivative may repeat the others too.
        schedule = np.resize([*repeated, *range(len(names))], _MAX_ROUNDS * _SPLITS_PER_ROUND)
        for variables in schedule.reshape(_MAX_ROUNDS, -1):
            boxes = select_unproved(boxes)
            if not 0 < boxes.shape[2] <= _MAX_BOXES >> _SPLITS_PER_ROUND:
                break
            for variable in variables:
                boxes = _bisect_boxes(boxes, variable)
        return not boxes.shape[2]


def _sample_points(box: Any) -> Any:
    """Sample boxes of zero width, many of them on the faces, where most violations are."""
    fractions = np.random.default_rng(0).uniform(-0.5, 1.5, (len(box), _SAMPLE_SIZE))
    points = np.clip(box[:, 0] + fractions * (box[:, 1] - box[:, 0]), box[:, 0], box[:, 1])
    return np.stack([points, points], axis=1)


def _bisect_boxes(boxes: Any, variable: int) -> Any:
    lower, upper = boxes.copy(), boxes.copy()
    lower[variable, 1] = upper[variable, 0] = boxes[variable].mean(axis=0)
    return np.concatenate([lower, upper], axis=2)
