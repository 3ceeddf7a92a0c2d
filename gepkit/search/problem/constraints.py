"""The constraints that a formula must satisfy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gepkit.core.karva import get_argument_starts, get_depth
from gepkit.data.tables import Vector
from gepkit.engine import tokens
from gepkit.formula.constraints import ShapeConstraint
from gepkit.formula.expression import Call, Formula, Tree, flatten_tree, make_call
from gepkit.formula.units import Units
from gepkit.functions import BUILTINS, Builtin, UnitRule
from gepkit.search.kernels import gene_constraints as kernel
from gepkit.search.kernels.gene_constraints import GeneConstraints

type _Path = tuple[int, ...]

_UNIT_RULE_CODES = {
    UnitRule.NONE: kernel.RULE_UNITLESS,
    UnitRule.ALIKE: kernel.RULE_SAME_UNIT,
    UnitRule.RAISED: kernel.RULE_POWER,
}


@dataclass(frozen=True, eq=False)
class Constraints:
    """Bounds on a formula's size, symbols, units and shape."""

    names: Sequence[str]
    size: int
    depth: int
    may_divide: bool = True
    """Whether a coefficient may be written as a fraction."""
    functions: tuple[Builtin, ...] = BUILTINS
    """All that a formula could hold. A token stands for one by its index here."""
    costs: Mapping[Any, int] = field(default_factory=dict)
    """How many nodes a function counts as, if not one."""
    forbidden: Mapping[Builtin, Collection[Builtin]] = field(default_factory=dict)
    """What must not appear anywhere in a function's arguments."""
    required: Collection[str] = ()
    units: Units | None = None
    shape: ShapeConstraint | None = None

    def has_valid_structure(self, formula: Formula) -> bool:
        """Tell whether a formula is small enough, and has no forbidden nesting."""
        return (
            len(formula) + self.count_extra_cost(formula) <= self.size
            and get_depth(get_argument_starts(formula)) <= self.depth
            and (not self.forbidden or self._inspect_formula(formula, self._rules)[0] >= 0)
        )

    def is_feasible(self, tree: Tree) -> bool:
        """Check all but the shape, which takes much longer."""
        formula = flatten_tree(tree)
        return (
            all(name in formula for name in self.required)
            and self.has_valid_structure(formula)
            and self._has_target_units(tree, self._rules)
        )

    def has_shape(self, tree: Tree) -> bool:
        """Tell whether a tree is proved to be monotonic and bounded, as far as is required."""
        return self.shape is None or self.shape.is_satisfied_by(flatten_tree(tree))

    def count_extra_cost(self, formula: Formula) -> int:
        """Count what a formula's functions cost beyond one node each."""
        return sum(self.costs.get(symbol, 1) - 1 for symbol in formula) if self.costs else 0

    def needs_dimensional_constants(self, tree: Tree) -> bool:
        return not self._has_target_units(tree, self._strict_rules)

    def insert_unit_factors(self, tree: Tree) -> Tree:
        """Write out each factor of 1 that must carry a unit, if constants may."""
        may_carry_units = self.units is not None and self.units.constants_have_units
        if not may_carry_units or self._has_target_units(tree, self._rules):
            return tree
        paths = [(), *_list_restricted_paths(tree, ())]
        for path in paths.copy():
            others = [other for other in paths if other != path]
            if self._has_target_units(_insert_ones(tree, others, ()), self._rules):
                paths = others
        return _insert_ones(tree, paths, ())

    def get_dimensions(self, tree: Tree) -> Vector:
        """Return a tree's power of each base dimension, if its constants have no units."""
        return self._inspect_formula(flatten_tree(tree), self._strict_rules)[1]

    def make_gene_constraints(self, derived: Sequence[Tree], length: int) -> GeneConstraints:
        """Prepare to check genes of `length` symbols, which have `derived` as further inputs."""
        rules, count = self._rules, len(self.names)
        if self.units is None and not self.forbidden:
            return rules._replace(is_enabled=False)
        inspected = [self._inspect_formula(flatten_tree(tree), rules) for tree in derived]
        masks = [0] * count + [max(mask, 0) for mask, _ in inspected] + [0, 0]
        powers = rules.dimensions[:count], *(row for _, row in inspected), rules.dimensions[count:]
        scratch = kernel.make_scratch_buffer(length)
        return GeneConstraints(rules.functions, np.vstack(powers), np.array(masks), scratch)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "shape": None}  # Islands do not check it.

    def _has_target_units(self, tree: Tree, rules: GeneConstraints) -> bool:
        if self.units is None:
            return True
        tree = self.shape.remove_clamps(tree) if self.shape else tree  # A bound has the unit of y.
        powers = self._inspect_formula(flatten_tree(tree), rules)[1]
        return (
            kernel.INCONSISTENT not in powers
            and not (abs(powers - self.units.target_exponents) > 1e-9).any()
        )

    def _inspect_formula(self, formula: Formula, rules: GeneConstraints) -> tuple[int, Vector]:
        """Return a mask of the functions used, or -1 for a violation, and the dimensions."""
        rules = rules._replace(scratch=kernel.make_scratch_buffer(len(formula)))
        symbols = np.array([tokens.pack_symbol(s, self.names, self.functions) for s in formula])
        starts, powers = np.array(get_argument_starts(formula)), np.empty(rules.dimensions.shape[1])
        return kernel.inspect_gene(rules, symbols, starts, powers), powers

    @cached_property
    def _rules(self) -> GeneConstraints:
        may_carry_units = self.units is not None and self.units.constants_have_units
        return self._make_rules(kernel.WILDCARD if may_carry_units else 0.0)

    @cached_property
    def _strict_rules(self) -> GeneConstraints:
        return self._make_rules(0.0)

    def _make_rules(self, constant_power: float) -> GeneConstraints:
        dimensions = np.empty((len(self.names) + 2, 0))
        if self.units is not None:
            addend = np.where(self.units.has_offsets, kernel.WILDCARD, constant_power)
            factor = np.full(len(addend), constant_power)
            dimensions = np.vstack([self.units.input_exponents, addend, factor])
        functions = np.array([*map(self._encode_function, self.functions)], kernel.FUNCTION_RULE)
        masks = np.zeros(len(dimensions), np.int64)
        return GeneConstraints(functions, dimensions, masks, kernel.make_scratch_buffer(0))

    def _encode_function(self, function: Builtin) -> tuple[Any, ...]:
        mask = sum(1 << self.functions.index(f) for f in set(self.forbidden.get(function, ())))
        extra_cost = self.costs.get(function, 1) - 1
        if isinstance(function.units, UnitRule):
            return extra_cost, mask, _UNIT_RULE_CODES[function.units], (0, 0)
        return extra_cost, mask, kernel.RULE_PRODUCT, (*function.units, 0)[:2]


def _list_restricted_paths(tree: Tree, path: _Path) -> list[_Path]:
    """List the path to each argument whose units a function restricts."""
    paths = []
    if isinstance(tree, Call):
        for index, argument in enumerate(tree.arguments):
            paths += [(*path, index)] * isinstance(tree.function.units, UnitRule)
            paths += _list_restricted_paths(argument, (*path, index))
    return paths


def _insert_ones(tree: Tree, paths: list[_Path], path: _Path) -> Tree:
    if isinstance(tree, Call):
        arguments = (_insert_ones(a, paths, (*path, i)) for i, a in enumerate(tree.arguments))
        tree = Call(tree.function, tuple(arguments))
    return make_call("mul", 1.0, tree) if path in paths and not isinstance(tree, float) else tree
