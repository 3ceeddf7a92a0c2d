"""Dimensional analysis: the dimensionless groups that a law can be written in.

Any independent set of inputs can cancel the units of each other input, and make up those of `y`
(Buckingham). Each choice of that basis gives other groups, and a law is short in only some of them.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import compress
from math import lcm
from typing import Any, NamedTuple

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Tree, count_nodes, make_call
from gepkit.formula.simplification import build_product, multiply_powers, simplify_tree
from gepkit.search import settings
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import LeastSquares


class _Quantity(NamedTuple):
    tree: Tree
    dimensions: Vector
    scale: float
    """Its unit in base units."""


class UnitBasis:
    """One choice of the inputs that carry the units: the first independent `columns`."""

    def __init__(
        self, columns: Sequence[int], sample: Sample, constraints: Constraints, rng: Any = None
    ) -> None:
        """With an `rng`, the difference of two like inputs may replace one of them."""
        assert constraints.units is not None
        self._sample, self._constraints, self._units = sample, constraints, constraints.units
        self._quantities = [*map(self._make_quantity, columns)]
        if rng is not None and rng.random() < settings.DIFFERENCE_PROBABILITY:
            _substitute_difference(self._quantities, rng)
        self._basis = LeastSquares(np.array([q.dimensions for q in self._quantities]))
        dependent = compress(self._quantities, ~self._basis.is_used)
        self.groups = [group for q in dependent if (group := self._make_group(q)) is not None]
        self.is_unique = bool(self._basis.is_used.all())
        """Whether no group exists, defined on the rows or not."""
        self.monomial = self.match_target_units(1.0)
        """A product that has the units of `y`, if there is one."""
        self.size = sum(map(count_nodes, [*self.groups, self.monomial or 1.0]))

    def match_target_units(self, factor: Tree) -> Tree | None:
        """Multiply a factor by the powers that give it the units of `y`, if any do."""
        missing = self._units.target_exponents - self._constraints.get_dimensions(factor)
        powers = self._solve_powers(np.nan_to_num(missing, nan=0, neginf=np.inf))
        product = None if powers is None else self._build_product((factor, 1.0), powers)
        return product if product is not None and self._sample.is_defined(product) else None

    def invert_group(self, group: Tree) -> Tree:
        """Return a group's reciprocal, unless that is undefined or the group is a single input."""
        inverse = simplify_tree(make_call("div", 1.0, group), self._sample.positive)
        return inverse if not isinstance(group, str) and self._sample.is_defined(inverse) else group

    def _make_quantity(self, column: int) -> _Quantity:
        name, zero = self._sample.names[column], float(self._units.zeros[column])
        tree = simplify_tree(make_call("sub", name, zero)) if zero else name
        # An unknown unit counts as none.
        dimensions = np.nan_to_num(self._units.input_exponents[column])
        return _Quantity(tree, dimensions, self._units.scales[column])

    def _make_group(self, quantity: _Quantity) -> Tree | None:
        powers = self._solve_powers(-quantity.dimensions)
        assert powers is not None
        multiple = float(lcm(*(Fraction(p).limit_denominator(12).denominator for p in powers)))
        scales = [q.scale for q in self._quantities]
        scale = float(quantity.scale * np.prod(np.power(scales, powers))) ** multiple
        group = self._build_product((quantity.tree, multiple), np.round(powers * multiple))
        group = simplify_tree(make_call("mul", scale, group), self._sample.positive)
        return next(filter(self._sample.is_defined, (group, self.invert_group(group))), None)

    def _solve_powers(self, dimensions: Vector) -> Vector | None:
        is_finite = np.isfinite(dimensions).all()
        if not is_finite or abs(self._basis.compute_residual(dimensions)).sum() > 1e-9:
            return None
        powers: Vector = np.round(self._basis.solve(dimensions) * 5040) / 5040
        return powers

    def _build_product(self, first: tuple[Tree, float], powers: Vector) -> Tree:
        others = [(q.tree, p) for q, p in zip(self._quantities, powers.tolist(), strict=True) if p]
        return build_product(multiply_powers([first, *others], self._sample.positive))


def _substitute_difference(quantities: list[_Quantity], rng: np.random.Generator) -> None:
    pairs = [
        (index, other)
        for index, quantity in enumerate(quantities)
        for other in quantities[:index]
        if quantity.scale == other.scale and np.array_equal(quantity.dimensions, other.dimensions)
    ]
    if pairs:
        index, other = pairs[rng.integers(len(pairs))]
        difference = simplify_tree(make_call("sub", quantities[index].tree, other.tree))
        quantities[index] = other._replace(tree=difference)
