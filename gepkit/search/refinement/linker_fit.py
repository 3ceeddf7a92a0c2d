"""Turning a chromosome's genes into a formula, by fitting its linker in float64."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gepkit.data.tables import Vector
from gepkit.formula.expression import Call, Tree, count_nodes, make_call, make_free
from gepkit.formula.simplification import (
    Product,
    add_terms,
    build_product,
    build_sum,
    match_argument,
    multiply_powers,
    split_factors,
    split_terms,
)
from gepkit.functions import protected_log
from gepkit.search import settings
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import LeastSquares
from gepkit.search.problem.link_functions import PRODUCT, FittedLinker


class Fit(NamedTuple):
    """A formula, and each row's leverage on its constants."""

    tree: Tree
    leverages: Vector


class LinkerFitter:
    """IRLS, whose first iteration linearises the link at `anchor` and the loss at `pivot`."""

    def __init__(self, sample: Sample, linker: FittedLinker, anchor: Vector, pivot: Vector) -> None:
        self._sample, self._linker, self._anchor, self._pivot = sample, linker, anchor, pivot
        self._offset = sample.evaluate_tree(linker.offset)
        self._monomial, self._y = sample.evaluate_tree(linker.monomial), sample.y - self._offset

    def link_genes(self, genes: list[Tree]) -> Iterator[Fit]:
        """Link simplified genes into a formula, if that is defined on every row.

        For a single gene, forms with fewer coefficients follow, in case the first is too large.
        """
        linker = self._linker
        if not (fit := (self._fit_product if linker.power == PRODUCT else self._fit_sum)(genes)):
            return
        if linker.offset != 0:
            fit = fit._replace(tree=build_sum(add_terms([(linker.offset, 1), (fit.tree, 1)])))
        yield fit
        if len(genes) == 1 and linker == FittedLinker(1):
            values = self._sample.evaluate_tree(genes[0])
            coefficient = make_free(np.sum(values * self._y) / np.sum(values**2))
            scaled = self._build_product((coefficient, 1), (genes[0], 1))
            yield Fit(scaled, values**2 / np.sum(values**2))
            yield Fit(genes[0], np.zeros_like(values))

    def _solve_coefficients(self, terms: Vector, multiplier: Vector) -> tuple[Vector, Vector]:
        """Fit `y = multiplier*invert_link(coefficients @ terms)`. Also return the leverages."""
        objective, linker, offset = self._sample.objective, self._linker, self._offset
        anchor, pivot = self._anchor - offset, self._pivot
        iteration_count = 1 if linker.power == 1 else settings.LINK_ITERATIONS
        for _ in range(iteration_count if objective.is_quadratic else settings.IRLS_ITERATIONS):
            y, sqrt_weights, _variance = objective.approximate_loss(pivot, is_coarse=True)
            target, link_weights = linker.linearise_target(y - offset, multiplier, anchor)
            sqrt_weights = sqrt_weights * link_weights
            fit = LeastSquares(terms * sqrt_weights)
            coefficients = fit.solve(sqrt_weights * target)
            anchor = multiplier * linker.invert_link(np.einsum("t,tr->r", coefficients, terms))
            pivot = np.where(np.isfinite(anchor), anchor + offset, pivot)
        return coefficients, fit.compute_leverages()

    def _fit_sum(self, genes: list[Tree]) -> Fit | None:
        power, monomial = self._linker.power, self._linker.monomial
        terms = list(dict.fromkeys([1.0, *map(_remove_scale_and_offset, genes)]))
        values = np.array([self._sample.evaluate_tree(term) for term in terms])
        if not np.isfinite(values).all():
            return None
        # A root has no sign of its own.
        sign = -1.0 if power % 2 == 0 and np.median(self._y / self._monomial) < 0 else 1.0
        coefficients, leverages = self._solve_coefficients(values, sign * self._monomial)
        if not np.isfinite(coefficients).all():
            return None
        weighted = list(zip(terms, map(make_free, coefficients), strict=True))
        total = build_sum(add_terms(weighted))
        forms = [self._build_product((sign, 1), (monomial, 1), (total, 1 / power))]
        if power == 1 and monomial != 1.0:
            expanded = [(self._build_product((monomial, 1), (t, 1)), c) for t, c in weighted]
            forms.append(build_sum(add_terms(expanded)))
        return Fit(min(forms, key=count_nodes), leverages)

    def _fit_product(self, genes: list[Tree]) -> Fit | None:
        linker = self._linker
        genes = [make_call("exp", gene) for gene in genes] if linker.is_exponential else genes
        factors = [base for gene in genes for base in self._list_bases(gene)]
        bases: list[Tree] = [math.e, *dict.fromkeys([*linker.free_inputs, *factors])]
        signs, logs = np.array([*map(self._evaluate_sign_and_log, bases)]).swapaxes(0, 1)
        if not np.isfinite(logs).all():
            return None
        # Where a factor is zero the product is zero or undefined, whatever the exponents.
        multiplier = np.abs(signs.prod(axis=0)) * self._monomial
        changes_sign = (signs.min(axis=1) < 0) & (signs.max(axis=1) > 0)
        integers = np.zeros(len(bases))
        if changes_sign.any():  # Such a factor can only have an integer exponent.
            integers = changes_sign * np.round(self._solve_coefficients(logs, multiplier)[0])
            magnitudes = np.exp(np.einsum("t,tr->r", integers, logs))
            multiplier *= np.prod(signs.T ** np.abs(integers), axis=1) * magnitudes
        for index in np.flatnonzero(~changes_sign & (signs.min(axis=1) < 0)):
            bases[index] = build_sum(add_terms([(bases[index], -1)]))
        sign = math.copysign(1, np.sum(multiplier * self._y))
        free_logs = logs * ~changes_sign[:, None]
        fitted, leverages = self._solve_coefficients(free_logs, sign * multiplier)
        if not np.isfinite(fitted + integers).all():
            return None
        exponents = [n or make_free(e) for n, e in zip(integers.tolist(), fitted, strict=True)]
        powers = zip(bases[1:], exponents[1:], strict=True)
        scale = make_free(sign * np.exp(fitted[0]))
        return Fit(self._build_product((scale, 1), (linker.monomial, 1), *powers), leverages)

    def _list_bases(self, gene: Tree) -> list[Tree]:
        """List the factors of a gene that each get an exponent."""
        exponents = split_factors(gene, self._sample.positive).exponents
        # A dimensionless group, which is a product of inputs and of their sums, stays together.
        group = {
            base: exponent
            for base, exponent in exponents.items()
            if self._linker.is_dimensionless
            and not any(isinstance(term, Call) for term in split_terms(base))
        }
        others = [base for base in exponents if base not in group]
        return [build_product(Product(1.0, group)), *others] if group else others

    def _evaluate_sign_and_log(self, base: Tree) -> tuple[Vector, Vector]:
        if (exponent := match_argument("exp", base)) is not None:  # By itself, it may overflow.
            return np.ones_like(self._y), self._sample.evaluate_tree(exponent)
        values = self._sample.evaluate_tree(base)
        return np.sign(values), protected_log(values)

    def _build_product(self, *powers: tuple[Tree, float]) -> Tree:
        return build_product(multiply_powers(powers, self._sample.positive))


def _remove_scale_and_offset(gene: Tree) -> Tree:
    """Drop a gene's constant term and factor, which the linker supplies anyway."""
    terms = split_terms(gene)
    terms.pop(1.0, None)
    return build_product(Product(1.0, split_factors(build_sum(terms)).exponents))
