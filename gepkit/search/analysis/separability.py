"""Finding the separable factors and terms of an approximation.

An approximation usually gets these right long before the rest of a law. Divided out or subtracted,
they leave a smaller problem, which may suit another link function.
"""

import math
from collections import Counter

from gepkit.formula.expression import Tree, count_free, get_inputs
from gepkit.formula.factoring import expand_terms, find_shortest_form
from gepkit.formula.simple_numbers import find_simple_numbers
from gepkit.formula.simplification import Product, build_product, build_sum, split_factors
from gepkit.search import settings


def find_separable_factor(tree: Tree, positive: frozenset[str]) -> Tree:
    """Multiply the factors with no free constant whose inputs appear nowhere else."""
    powers = split_factors(find_shortest_form(tree, positive), positive).exponents
    uses = Counter(name for base in powers for name in get_inputs(base))
    separable = {
        base: round(2 * power) / 2
        for base, power in powers.items()
        if abs(power - round(2 * power) / 2) < settings.SEPARATION_TOLERANCE < abs(power)
        and not count_free(base)
        and all(uses[name] == 1 for name in get_inputs(base))
    }
    return build_product(Product(1.0, separable)) if len(separable) < len(powers) else 1.0


def find_separable_terms(tree: Tree, positive: frozenset[str]) -> list[Tree]:
    """List the terms of a sum that have no free constant inside, and a credible coefficient.

    That is one near a simple number, or of a term whose inputs appear nowhere else.
    """
    terms, separable = expand_terms(tree, positive), []
    uses = Counter(name for term in terms for name in get_inputs(term))
    for term, coefficient in terms.items():
        if len(terms) == 1 or count_free(term):
            continue
        magnitude = abs(coefficient)
        near = find_simple_numbers(magnitude, settings.SEPARATION_TOLERANCE * magnitude)
        if term != 1 and all(uses[name] == 1 for name in get_inputs(term)):
            separable.append(build_sum({term: coefficient}))
        elif simple := [number.value for number in near if number.nats < settings.MAX_OFFSET_NATS]:
            separable.append(build_sum({term: math.copysign(simple[0], coefficient)}))
    return separable
