"""Decoding skeletons for one dataset with the transformer, and fitting their constants."""

from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from gepkit.core.karva import fold_tree
from gepkit.formula.expression import (
    Formula,
    Symbol,
    Tree,
    build_tree,
    evaluate_formula,
    flatten_tree,
    get_inputs,
    make_call,
    make_node,
)
from gepkit.formula.simplification import simplify_tree
from gepkit.functions import Builtin, builtin_named
from gepkit.neural import skeletons
from gepkit.neural.decoding import run_beam_search, sample_genes
from gepkit.neural.features import compute_features
from gepkit.neural.skeletons import INPUTS, VOCABULARY
from gepkit.neural.transformer import SetTransformer, TransformerPolicy
from gepkit.neural.vocabulary import Genes
from gepkit.search.guide_fitting import (
    TemplateFit,
    TemplateFitter,
    can_afford_fit,
    fit_scale_and_offset,
)
from gepkit.search.guide_protocol import GuideProblem
from gepkit.search.problem.budget import Budget

_SECONDS_PER_PASS, _SECONDS_PER_GENE = 0.015, 0.001  # Estimates, for the budget.
_NETWORK_TIME_FRACTION = 0.5  # The rest is reserved for fitting, and for a slow machine.


class SkeletonDecoder:
    """The transformer conditioned on one dataset. It emits as many genes as a budget allows."""

    def __init__(
        self, network: SetTransformer, problem: GuideProblem, functions: Collection[Builtin] | None
    ) -> None:
        features, (order,) = compute_features(problem.inputs[None], problem.y[None])
        vocabulary = skeletons.restrict_vocabulary(len(problem.names), functions)
        self.policy = TransformerPolicy(network, features, vocabulary)
        names = [problem.names[column] for column in order]
        self.problem = problem._replace(inputs=problem.inputs.take(order, axis=1), names=names)
        """The problem with its columns in the order of the network's `INPUTS`."""
        self.symbols_by_name = dict(zip(names, INPUTS, strict=False))

    def decode_beam(self, width: int, budget: Budget) -> Genes:
        """Return up to `width` of the likeliest genes."""
        if can_afford_fit(budget) and (width := charge_network_pass(width, budget)):
            return run_beam_search(self.policy, width)
        return VOCABULARY.allocate_genes(0)

    def draw_samples(
        self, count: int, temperature: float, rng: np.random.Generator, budget: Budget
    ) -> Genes:
        """Draw up to `count` genes."""
        if can_afford_fit(budget) and (count := charge_network_pass(count, budget)):
            return sample_genes(self.policy, count, rng, temperature)
        return VOCABULARY.allocate_genes(0)

    def encode_population(self, formulas: Iterable[Formula], max_count: int) -> Genes:
        """Encode the first `max_count` distinct skeletons that the network can emit."""
        vocabulary, distinct = self.policy.vocabulary, dict[Formula, None]()
        for tree in map(build_tree, formulas):
            if get_inputs(tree) <= self.symbols_by_name.keys():
                skeleton = skeletons.make_skeleton(simplify_tree(tree), self.symbols_by_name)
                if vocabulary.encode_formulas([skeleton])[1].all():
                    distinct[skeleton] = None
            if len(distinct) == max_count:
                break
        return vocabulary.encode_formulas(list(distinct))[0]


def charge_network_pass(n_genes: int, budget: Budget) -> int:
    """Spend the time of a pass over up to `n_genes` genes, and return how many it covers."""
    if budget.stop_event.is_set():
        return 0
    seconds = _NETWORK_TIME_FRACTION * budget.seconds_left - _SECONDS_PER_PASS
    if n_genes := int(max(min(n_genes, seconds / _SECONDS_PER_GENE), 0)):
        budget.record_usage(0, _SECONDS_PER_PASS + _SECONDS_PER_GENE * n_genes)
    return n_genes


class SkeletonFitter:
    """Fits each skeleton once, on columns scaled to magnitude 1, as the priors assume."""

    def __init__(self, problem: GuideProblem, rng: np.random.Generator) -> None:
        self.fits: dict[Formula, TemplateFit] = {}
        self._problem, inputs = problem, problem.inputs
        self._scales = np.copysign(np.abs(inputs).mean(axis=0), inputs.mean(axis=0))
        self._scales[self._scales == 0] = 1
        scaled = problem._replace(inputs=inputs / self._scales, names=INPUTS[: len(problem.names)])
        symbols = builtin_named("abs"), *VOCABULARY.symbols
        self._fitter = TemplateFitter(scaled, symbols, skeletons.PRIORS, rng)

    def fit_genes(self, genes: Genes, budget: Budget) -> list[TemplateFit]:
        """Fit genes in order, until the budget is spent."""
        fits = []
        for skeleton in map(VOCABULARY.decode_gene, genes):
            if not can_afford_fit(budget):
                break
            if skeleton not in self.fits:
                template = skeletons.make_template(build_tree(skeleton))
                self.fits[skeleton] = self._fitter.fit_template(template, len(skeleton), budget)
            fits.append(self.fits[skeleton])
        return fits

    def rank_skeletons(self) -> list[Formula]:
        """List the skeletons with a positive R², in ascending order of score."""
        useful = (skeleton for skeleton, fit in self.fits.items() if fit.error < 1)
        return sorted(useful, key=lambda skeleton: self.fits[skeleton].score)

    def list_best_formulas(self, count: int) -> list[Formula]:
        """Return the formulas of the best `count` skeletons that are defined on every row."""
        return list(islice(filter(None, map(self.build_formula, self.rank_skeletons())), count))

    @np.errstate(all="ignore")
    def build_formula(self, skeleton: Formula) -> Formula | None:
        """Write a fitted skeleton in the problem's names and units. None if it is undefined."""
        problem = self._problem
        columns = dict(zip(problem.names, problem.inputs.T, strict=True))

        def convert_node(symbol: Symbol, arguments: list[Tree]) -> Tree:
            if isinstance(symbol, str):
                column = INPUTS.index(symbol)
                return make_call("div", problem.names[column], float(self._scales[column]))
            if symbol is builtin_named("abs"):
                is_negative = np.median(evaluate_formula(flatten_tree(arguments[0]), columns)) < 0
                return make_call("neg", arguments[0]) if is_negative else arguments[0]
            return make_node(symbol, arguments)

        template = skeletons.make_template(build_tree(skeleton))
        formula = skeletons.fill_template(template, self.fits[skeleton].constants)
        return fit_scale_and_offset(fold_tree(formula, convert_node), problem)
