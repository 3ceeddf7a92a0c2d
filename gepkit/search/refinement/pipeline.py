"""Refining a formula: its constants are fitted and quantized, and it is pruned and factored."""

import math
from collections.abc import Iterator

import numpy as np

from gepkit.formula.expression import (
    Call,
    Tree,
    count_free,
    count_nodes,
    inherit_freedom,
    is_free,
    make_call,
)
from gepkit.formula.factoring import find_shortest_form
from gepkit.formula.simplification import (
    add_terms,
    build_product,
    build_sum,
    multiply_powers,
    simplify_tree,
    split_factors,
    split_terms,
)
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.linker_fit import Fit
from gepkit.search.refinement.pruning import prune_subtrees
from gepkit.search.refinement.quantization import quantise_constants


def refine_formula(tree: Tree, sample: Sample, nats_per_node: float) -> Iterator[Fit]:
    """Yield the refined formula, and another if rescaling its sums leaves fewer free constants."""
    fit = _refine_until_stable(_extract_scales(tree, sample), sample, nats_per_node)
    if fit is None:
        return
    yield fit
    if count_nodes(fit.tree) <= settings.MAX_LAW_SIZE and count_free(fit.tree) > 1:
        rescaled = _extract_scales(fit.tree, sample, is_forced=True)
        if sum(map(is_free, split_terms(rescaled).values())) > 1:
            rescaled = make_call("mul", *_make_monic(rescaled, sample))
        other = rescaled != fit.tree and _refine_until_stable(rescaled, sample, nats_per_node)
        if other and count_free(other.tree) < count_free(fit.tree):
            yield other


def choose_step_count(fit: ConstantFit) -> int:
    return settings.LAW_STEPS if len(fit.symbols) <= settings.MAX_LAW_SIZE else settings.TRIAL_STEPS


def _refine_until_stable(tree: Tree, sample: Sample, nats_per_node: float) -> Fit | None:
    # A simple number that evolution drew has yet to pass the test of quantization.
    fit = ConstantFit(tree, sample, includes_fixed=count_nodes(tree) <= settings.MAX_LAW_SIZE)
    for _ in range(settings.MAX_REFINEMENT_ROUNDS):
        if not fit.optimise_constants(choose_step_count(fit)):
            return None
        reduced = quantise_constants(fit, nats_per_node)
        if reduced is fit and len(fit.symbols) <= settings.MAX_PRUNED_SIZE:
            reduced = prune_subtrees(fit, nats_per_node)
        is_unchanged, fit = reduced is fit, _shorten_form(reduced)
        if is_unchanged and len(fit.positions) == len(reduced.positions):
            break
    return fit.make_result() if fit.optimise_constants(settings.TRIAL_STEPS) else None


def _shorten_form(fit: ConstantFit) -> ConstantFit:
    """Factor or expand, unless that costs precision, as expanding a difference can."""
    sample = fit.sample
    simplified = simplify_tree(fit.tree, sample.positive)
    short = ConstantFit(find_shortest_form(simplified, sample.positive), sample)
    tolerance = 0.001 * len(sample.y) * fit.variance + 10 * fit.rounding_variance
    return short if short.loss <= fit.loss + tolerance else ConstantFit(simplified, sample)


def _extract_scales(tree: Tree, sample: Sample, is_forced: bool = False) -> Tree:
    """Move a sum's scale, and an exponential's offset, into the enclosing coefficient.

    A sum with a fixed coefficient has no redundant scale, so it is rescaled only if `is_forced`.
    """
    if not isinstance(tree, Call):
        return tree
    if len(terms := split_terms(tree)) > 1:
        scaled = (build_sum({term: value}) for term, value in terms.items())
        return build_sum(add_terms((_extract_scales(t, sample, is_forced), 1) for t in scaled))
    coefficient, exponents = split_factors(tree, sample.positive)
    if exponents == {tree: 1}:
        arguments = (_extract_scales(a, sample, is_forced) for a in tree.arguments)
        return Call(tree.function, tuple(arguments))
    powers: list[tuple[Tree, float]] = [(coefficient, 1)]
    for base, power in exponents.items():
        scale, rest = _split_scale(_extract_scales(base, sample, is_forced), sample, is_forced)
        powers += [(scale, power), (rest, power)]
    return build_product(multiply_powers(powers, sample.positive))


def _split_scale(base: Tree, sample: Sample, is_forced: bool) -> tuple[float, Tree]:
    if isinstance(base, Call) and base.function.name == "exp":
        terms = split_terms(base.arguments[0])
        if 0 < abs(offset := terms.pop(1.0, 0.0)) < 100:
            return inherit_freedom(math.exp(offset), offset), make_call("exp", build_sum(terms))
    terms = split_terms(base)
    has_free_scale = len(terms) > 1 and (any if is_forced else all)(map(is_free, terms.values()))
    return _make_monic(base, sample) if has_free_scale else (1.0, base)


def _make_monic(total: Tree, sample: Sample) -> tuple[float, Tree]:
    """Divide a sum by the coefficient of the term that varies most, and return both."""
    terms = split_terms(total)
    leading = max(terms, key=lambda term: np.std(terms[term] * sample.evaluate_tree(term)))
    scale = abs(terms[leading])
    return scale, build_sum({term: value / scale for term, value in terms.items()})
