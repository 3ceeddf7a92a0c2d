"""Algebraic simplification: constants are folded, and like terms and factors are collected.

The result equals the original wherever that is defined, up to rounding, but may be defined in
more points: `x/x` becomes 1. Nothing is expanded, so the time taken is small and bounded.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from gepkit.formula.expression import Call, Tree, inherit_freedom, is_free, make_call, match_call
from gepkit.functions import Builtin, builtin_named

_SUMS = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}
_PRODUCTS = {"mul": (1, 1), "div": (1, -1), "square": (2,), "sqrt": (0.5,)}

memoise = lru_cache(maxsize=4096)
"""A search rewrites the same subtrees repeatedly. Callers must not mutate a cached result."""


class Product(NamedTuple):
    """A coefficient times powers of subtrees."""

    coefficient: float
    exponents: dict[Tree, float]


def simplify_tree(tree: Tree, positive: Collection[str] = ()) -> Tree:
    """Simplify a tree, given the variables that may be taken to be positive."""
    return _simplify_call(tree, frozenset(positive)) if isinstance(tree, Call) else tree


@memoise
def _simplify_call(tree: Call, positive: frozenset[str]) -> Tree:
    tree = Call(
        tree.function, tuple(simplify_tree(argument, positive) for argument in tree.arguments)
    )
    if all(isinstance(argument, float) for argument in tree.arguments):
        return _remove_rounding_error(_fold_constants(tree.function, *tree.arguments))
    if tree.function.name in _SUMS:
        return build_sum(split_terms(tree))
    if _list_powers(tree):
        return build_product(split_factors(tree, positive))
    if tree.function.name == "log" and (exponent := match_argument("exp", tree.arguments[0])):
        return exponent
    if tree.function.name in ("sin", "cos") and (unshifted := _remove_half_turns(tree, positive)):
        return unshifted
    if tree.function.parity and max(split_terms(tree.arguments[0]).values()) < 0:
        reflected = Call(tree.function, (build_sum(add_terms([(tree.arguments[0], -1)])),))
        return build_sum({reflected: tree.function.parity})
    if tree.function.name == "exp":
        return _simplify_exponential(tree.arguments[0], positive)
    if tree.function.name == "pow" and (exponent := match_argument("exp", tree.arguments[0])):
        return make_call(
            "exp", simplify_tree(make_call("mul", exponent, tree.arguments[1]), positive)
        )
    return tree


def split_terms(tree: Tree) -> dict[Tree, float]:
    """Split a simplified tree into terms and their coefficients. The constant term is `1.0`."""
    return _get_terms(tree).copy()


@memoise
def _get_terms(tree: Tree) -> dict[Tree, float]:
    if isinstance(tree, Call) and tree.function.name in _SUMS:
        return add_terms(zip(tree.arguments, _SUMS[tree.function.name], strict=True))
    coefficient, exponents = split_factors(tree)
    return {tree if coefficient == 1 else build_product(Product(1.0, exponents)): coefficient}


def split_factors(tree: Tree, positive: Collection[str] = ()) -> Product:
    """Split a simplified tree into a coefficient and powers."""
    if isinstance(tree, float):
        return Product(tree, {})
    coefficient, exponents = _get_factors(tree, frozenset(positive))
    return Product(coefficient, exponents.copy())


@memoise
def _get_factors(tree: Tree, positive: frozenset[str]) -> Product:
    if (negated := match_argument("neg", tree)) is not None:
        coefficient, exponents = split_factors(negated, positive)
        return Product(-coefficient, exponents)
    powers = _list_powers(tree)
    return multiply_powers(powers, positive) if powers else Product(1.0, {tree: 1.0})


def multiply_powers(
    powers: Iterable[tuple[Tree, float]], positive: Collection[str] = ()
) -> Product:
    """Multiply simplified trees, each raised to its power."""
    coefficient = 1.0
    exponents: dict[Tree, float] = defaultdict(float)
    for base, power in powers:
        inner = split_factors(base, positive)
        if power % 1 != 0 and not _is_distributable(inner, positive):
            inner = Product(1.0, {base: 1.0})
        if inner.coefficient != 1:
            coefficient *= _fold_constants(builtin_named("pow"), inner.coefficient, power)
        for factor, exponent in inner.exponents.items():
            exponents[factor] += exponent * power
    return Product(
        coefficient, {base: _remove_rounding_error(e) for base, e in exponents.items() if e != 0}
    )


def add_terms(weighted: Iterable[tuple[Tree, float]]) -> dict[Tree, float]:
    """Add simplified trees, each times its weight, into terms as `split_terms` gives them."""
    terms: dict[Tree, float] = defaultdict(float)
    for tree, weight in weighted:
        for term, coefficient in _get_terms(tree).items():
            terms[term] += weight * coefficient
    return terms


def build_sum(terms: dict[Tree, float]) -> Tree:
    """Write terms as a tree that starts with a positive one, and otherwise ends in the constant."""
    order = sorted((t for t in terms if terms[t] != 0), key=lambda t: (t == 1.0, get_sort_key(t)))
    if not order:
        return 0.0
    order.insert(0, order.pop(next((i for i, term in enumerate(order) if terms[term] > 0), 0)))
    total = _scale_term(terms[order[0]], order[0])
    for term in order[1:]:
        total = make_call(
            "add" if terms[term] > 0 else "sub", total, _scale_term(abs(terms[term]), term)
        )
    return total


def build_product(product: Product) -> Tree:
    """Write a product as one fraction, with factors of equal power under one exponent."""
    coefficient = _remove_rounding_error(product.coefficient)
    return (
        _build_fraction(coefficient, _group_by_power(*product.exponents.items()))
        if coefficient
        else 0.0
    )


@memoise
def _group_by_power(*powers: tuple[Tree, float]) -> dict[Tree, float]:
    """Raise factors to their powers' magnitudes, and mark numerators 1 and denominators -1."""
    by_power: dict[float, dict[Tree, float]] = defaultdict(dict)
    for base, exponent in _merge_exponentials(dict(powers)).items():
        by_power[abs(exponent)][base] = math.copysign(1, exponent)
    signs = by_power.pop(1, {})
    for power, group in by_power.items():
        side = max(group.values())
        base = _build_fraction(1.0, {base: sign * side for base, sign in group.items()})
        signs[_build_power(base, power)] = side
    return signs


def _remove_half_turns(wave: Call, positive: Collection[str]) -> Tree | None:
    """Write `sin(a + pi)` as `-sin(a)`, and reduce a free phase modulo pi. Else return None."""
    terms = split_terms(wave.arguments[0])
    phase = terms.pop(1.0, 0.0)
    if not 1.6 < abs(phase) < (1e12 if is_free(phase) else 100 * math.pi):
        return None
    half_turn_count = round(phase / math.pi)
    remainder = phase - half_turn_count * math.pi
    if is_free(phase):
        terms[1.0] = remainder
    elif abs(remainder) > 1e-13 * math.pi:
        return None
    unshifted = simplify_tree(Call(wave.function, (build_sum(terms),)), positive)
    return build_sum(add_terms([(unshifted, (-1) ** half_turn_count)]))


def _simplify_exponential(exponent: Tree, positive: Collection[str]) -> Tree:
    """Write `exp(a + 2*log(b))` as `exp(a)*b**2`."""
    terms = split_terms(exponent)
    logs = {term: match_argument("log", term) for term in terms}
    powers = [(base, terms.pop(term)) for term, base in logs.items() if base is not None]
    if not powers:
        return make_call("exp", exponent)
    return build_product(
        multiply_powers([*powers, (simplify_tree(make_call("exp", build_sum(terms))), 1)], positive)
    )


def _fold_constants(function: Builtin, *numbers: Any) -> float:
    with np.errstate(all="ignore"):
        return inherit_freedom(float(function.apply(*map(np.float64, numbers))), *numbers)


@memoise
def _scale_term(coefficient: float, term: Tree) -> Tree:
    return build_product(Product(coefficient, split_factors(term).exponents))


def _list_powers(tree: Tree) -> list[tuple[Tree, float]]:
    if not isinstance(tree, Call):
        return []
    if tree.function.name == "pow" and isinstance(tree.arguments[1], float):
        return [(tree.arguments[0], tree.arguments[1])]
    return list(zip(tree.arguments, _PRODUCTS.get(tree.function.name, ()), strict=False))


def _is_distributable(product: Product, positive: Collection[str]) -> bool:
    """Tell whether a fractional power of a product is the product of its factors' powers."""
    signed = [
        exponent
        for base, exponent in product.exponents.items()
        if exponent % 1 == 0 and base not in positive and not match_argument("exp", base)
    ]
    # A lone odd power must be positive already, or the whole would be undefined.
    return product.coefficient > 0 and len(signed) <= 1 and all(e % 2 == 1 for e in signed)


def _merge_exponentials(exponents: dict[Tree, float]) -> dict[Tree, float]:
    arguments = {base: match_argument("exp", base) for base in exponents}
    merged = {base: exponents[base] for base, argument in arguments.items() if argument is None}
    terms = add_terms((u, exponents[base]) for base, u in arguments.items() if u is not None)
    if any(terms.values()):
        merged[make_call("exp", build_sum(terms))] = 1.0
    return merged


def _build_fraction(coefficient: float, signs: dict[Tree, float]) -> Tree:
    ordered = sorted(signs, key=get_sort_key)
    numerator = [factor for factor in ordered if signs[factor] > 0]
    denominator = [factor for factor in ordered if signs[factor] < 0]
    if coefficient == -1 and numerator:
        numerator[0] = make_call("neg", numerator[0])
    elif coefficient != 1 or not numerator:
        numerator.insert(0, coefficient)
    return (
        make_call("div", multiply_factors(numerator), multiply_factors(denominator))
        if denominator
        else multiply_factors(numerator)
    )


def multiply_factors(factors: list[Tree]) -> Tree:
    """Chain factors from left to right."""
    return reduce(lambda left, right: make_call("mul", left, right), factors)


def _build_power(base: Tree, power: float) -> Tree:
    named = {2.0: "square", 0.5: "sqrt"}
    return make_call(named[power], base) if power in named else make_call("pow", base, 1.0 * power)


def match_argument(name: str, tree: Tree) -> Tree | None:
    """Return the first argument of a tree that calls the named function."""
    return arguments[0] if (arguments := match_call(name, tree)) else None


@memoise
def get_sort_key(tree: Tree) -> tuple[bool, int, str]:
    """Put variables first, and short text before long text, such as `x2` before `x10`."""
    text = repr(tree)
    return isinstance(tree, Call), len(text), text


def _remove_rounding_error(number: float) -> float:
    """Round a number such as 0.1*3 to the short decimal that it approximates."""
    if number % 1 == 0:
        return number
    short = float(f"{number:.13g}")
    return inherit_freedom(short, number) if math.isclose(short, number, rel_tol=1e-15) else number
