"""Finding the shortest of a formula's expanded and factored forms, in bounded time."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gepkit.formula.expression import Call, Tree, count_nodes, is_free
from gepkit.formula.simplification import (
    Product,
    add_terms,
    build_product,
    build_sum,
    get_sort_key,
    memoise,
    multiply_powers,
    simplify_tree,
    split_factors,
    split_terms,
)

_MAX_TERMS = 24
_MAX_POWER = 4
_MAX_FACTOR_TRIALS = 3

Powers = frozenset[tuple[Tree, float]]
Polynomial = dict[Powers, float]
"""Products of powers, with their coefficients."""


def find_shortest_form(tree: Tree, positive: Collection[str] = ()) -> Tree:
    """Rewrite a tree, given the variables that are positive. This adds no pole."""
    return _Factoring(frozenset(positive)).shorten_tree(simplify_tree(tree, positive))


def expand_terms(tree: Tree, positive: Collection[str] = ()) -> dict[Tree, float]:
    """Like `split_terms`, with the brackets multiplied out unless that gives too many terms."""
    return split_terms(
        _build_polynomial(_Factoring(frozenset(positive)).expand_tree(tree) or _to_polynomial(tree))
    )


class _Factoring(NamedTuple):
    positive: frozenset[str]

    @memoise
    def shorten_tree(self, tree: Tree) -> Tree:
        return (
            min(self._generate_forms(tree), key=_compute_cost) if isinstance(tree, Call) else tree
        )

    def _generate_forms(self, tree: Call) -> Iterable[Tree]:
        if split_terms(tree) == {tree: 1} and split_factors(tree).exponents == {tree: 1}:
            yield Call(tree.function, tuple(map(self.shorten_tree, tree.arguments)))
            return
        original = _collect_terms(
            (
                self._multiply_powers([(self.shorten_tree(base), power) for base, power in powers]),
                coefficient,
            )
            for powers, coefficient in _to_polynomial(tree).items()
        )
        cleared = _collect_terms(
            (
                self._multiply_powers(
                    [p for power in _sort_powers(powers) for p in self._clear_denominators(*power)]
                ),
                value,
            )
            for powers, value in original.items()
        )
        polynomials = [self.expand_tree(tree), original, cleared]
        for index, polynomial in enumerate(polynomials):
            if polynomial is None or polynomial in polynomials[:index]:
                continue
            yield _build_polynomial(polynomial)
            yield _build_polynomial(self._factor_polynomial(polynomial))

    def _clear_denominators(self, base: Tree, power: float) -> list[tuple[Tree, float]]:
        """Take the variables that divide a sum's terms out of it, as in `sqrt(1 + y**2/x**2)`."""
        terms, divisors = _to_polynomial(base), dict[Tree, float]()
        for name, exponent in (pair for powers in terms for pair in _sort_powers(powers)):
            if isinstance(name, str) and exponent < 0 and (power % 1 == 0 or name in self.positive):
                divisors[name] = max(divisors.get(name, 0), -exponent)
        if len(terms) < 2 or not divisors:
            return [(base, power)]
        cleared = self.shorten_tree(
            _build_polynomial(_multiply_polynomials(terms, {frozenset(divisors.items()): 1.0}))
        )
        return [
            (cleared, power),
            *((name, -exponent * power) for name, exponent in divisors.items()),
        ]

    def _multiply_powers(self, powers: Iterable[tuple[Tree, float]]) -> Product:
        return multiply_powers(powers, self.positive)

    def expand_tree(self, tree: Tree) -> Polynomial | None:
        """Multiply out the brackets, unless that gives too many terms."""
        terms: list[tuple[Product, float]] = []
        for powers, coefficient in _to_polynomial(tree).items():
            product: Polynomial = {frozenset(): coefficient}
            for factor in (f for power in _sort_powers(powers) for f in self._expand_power(*power)):
                product = _multiply_polynomials(product, factor)
                if len(product) > _MAX_TERMS:
                    return None
            terms += [(Product(1.0, dict(powers)), value) for powers, value in product.items()]
        return _collect_terms(terms)

    def _expand_power(self, base: Tree, power: float) -> list[Polynomial]:
        """Write a small power of a sum as that many factors, and any other as one."""
        is_expandable = power in range(1, _MAX_POWER + 1) and len(split_terms(base)) > 1
        if is_expandable and (expanded := self.expand_tree(base)):
            return [expanded] * int(power)
        return [_collect_terms([(self._multiply_powers([(self.shorten_tree(base), power)]), 1)])]

    def _factor_polynomial(self, polynomial: Polynomial) -> Polynomial:
        """Pull out what several terms share, the largest saving first, while that is shorter."""
        for group in _group_by_shared_factor(polynomial)[:_MAX_FACTOR_TRIALS]:
            common = _find_common_factor(group)
            inverse = {frozenset((b, -e) for b, e in common.exponents.items()): 1.0}
            inner = {
                p: v / common.coefficient for p, v in _multiply_polynomials(group, inverse).items()
            }
            if _count_factors(inner) >= _count_factors(
                group
            ):  # A number overflowed, so nothing cancelled.
                continue
            bracket = _build_polynomial(self._factor_polynomial(inner))
            product = self._multiply_powers([(bracket, 1), *common.exponents.items()])
            merged = _collect_terms([(product, common.coefficient)])
            rest = {powers: value for powers, value in polynomial.items() if powers not in group}
            if (
                _compute_cost(_build_polynomial(merged)) < _compute_cost(_build_polynomial(group))
                and not merged.keys() & rest
            ):
                return self._factor_polynomial(rest | merged)
        return polynomial


@memoise
def _compute_cost(tree: Tree) -> int:
    """Count the nodes, and each free constant twice, so that expansion does not duplicate one."""
    return (
        sum(map(_compute_cost, tree.arguments)) + 1 if isinstance(tree, Call) else 1 + is_free(tree)
    )


@memoise
def _to_polynomial(tree: Tree) -> Polynomial:
    return _collect_terms((split_factors(term), value) for term, value in split_terms(tree).items())


def _collect_terms(terms: Iterable[tuple[Product, float]]) -> Polynomial:
    parts: dict[Powers, list[float]] = defaultdict(list)
    for product, weight in terms:
        powers = frozenset(item for item in product.exponents.items() if item[1] != 0)
        parts[powers].append(weight * product.coefficient)
    return {p: sum(v) for p, v in parts.items() if abs(sum(v)) > 1e-15 * max(map(abs, v))}


def _multiply_polynomials(left: Polynomial, right: Polynomial) -> Polynomial:
    def merge_powers(first: Powers, second: Powers) -> Product:
        exponents = dict(first)
        return Product(1.0, exponents | {b: exponents.get(b, 0) + e for b, e in second})

    return _collect_terms(
        (merge_powers(p, q), u * v) for p, u in left.items() for q, v in right.items()
    )


def _sort_powers(powers: Iterable[tuple[Tree, float]]) -> list[tuple[Tree, float]]:
    """Sort a set, whose own order changes from process to process."""
    return sorted(powers, key=lambda power: get_sort_key(power[0]))


def _group_by_shared_factor(polynomial: Polynomial) -> list[Polynomial]:
    """Group the terms by each factor that several have, the largest saving of nodes first."""
    groups: dict[tuple[Tree, bool], Polynomial] = defaultdict(dict)
    for powers, value in polynomial.items():
        for base, power in [*_sort_powers(powers), *[(abs(value), 1)] * (abs(value) != 1)]:
            groups[base, power > 0][powers] = value
    savings = {key: (len(group) - 1) * (count_nodes(key[0]) + 1) for key, group in groups.items()}
    return [groups[key] for key in sorted(groups, key=lambda key: -savings[key]) if savings[key]]


def _count_factors(polynomial: Polynomial) -> int:
    return sum(len(powers) + (abs(value) != 1) for powers, value in polynomial.items())


def _find_common_factor(group: Polynomial) -> Product:
    first, *others = (dict(powers) for powers in group)
    exponents = {
        base: min(power, *(other[base] for other in others), key=abs)
        for base, power in _sort_powers(first.items())
        if all(other.get(base, 0) * power > 0 for other in others)
    }
    magnitudes = {abs(value) for value in group.values()}
    magnitude = magnitudes.pop() if len(magnitudes) == 1 else 1.0
    return Product(magnitude * math.copysign(1, max(group.values())), exponents)


def _build_polynomial(polynomial: Polynomial) -> Tree:
    terms = [Product(value, dict(_sort_powers(powers))) for powers, value in polynomial.items()]
    if terms and all(term.coefficient < 0 for term in terms):
        terms = [_move_sign_into_sum(term) for term in terms]
    return build_sum(add_terms((build_product(term), 1) for term in terms))


def _move_sign_into_sum(term: Product) -> Product:
    """Turn `-x*(a - b)` into `x*(b - a)`."""
    for base, power in term.exponents.items():
        if power % 2 == 1 and min(split_terms(base).values()) < 0:
            others = {other: e for other, e in term.exponents.items() if other != base}
            negated = build_sum(add_terms([(base, -1)]))
            return Product(-term.coefficient, others | {negated: power + others.get(negated, 0)})
    return term
