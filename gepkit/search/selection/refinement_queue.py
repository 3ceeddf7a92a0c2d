"""Deciding which proposals become formulas, and which formulas are refined.

Fitting a proposal's linker takes as long as a thousand evaluations, and refining it ten times that.
So only a proposal that could become the best gets either at once. The others wait for credit.
"""

import math
from collections.abc import Iterator

import numpy as np

from gepkit.formula.expression import Tree, count_free, get_inputs
from gepkit.search import settings
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.linker_fit import Fit, LinkerFitter
from gepkit.search.refinement.pipeline import refine_formula
from gepkit.search.selection.pareto_archive import Candidate, ParetoArchive
from gepkit.search.selection.proposals import CONSTANT, Proposal

_MAX_SEEN_KEYS = 50_000  # Bounds memory.


class RefinementQueue:
    """Feeds a new `archive`, within two credits of estimated seconds."""

    def __init__(self, sample: Sample, constraints: Constraints) -> None:
        self.archive = ParetoArchive(sample, constraints, CONSTANT)
        self._sample, self._constraints = sample, constraints
        self._seen_keys = {CONSTANT.key}
        self._pending: dict[int, Proposal] = {}
        """The best waiting proposal of each size."""
        self.linking_credit = self._refining_credit = 0.0

    def add_credit(self, seconds: float) -> None:
        self.linking_credit += seconds
        self._refining_credit += seconds

    def reset_credit(self, seconds: float) -> None:
        self.linking_credit = self._refining_credit = seconds

    def estimate_score(self, proposal: Proposal) -> float:
        return self.archive.scorer.compute_score(proposal.risk, proposal.size)

    def submit_proposal(self, proposal: Proposal) -> None:
        """Process a proposal that could become the best. Queue one that could join the front."""
        if not self._is_novel(proposal):
            return
        has_credit = self.linking_credit >= -settings.MAX_REFINEMENT_DEFICIT
        if has_credit and self.estimate_score(proposal) < self.archive.best.score:
            self.process_proposal(proposal)
        elif proposal.risk < self._pending.setdefault(proposal.size, proposal).risk:
            self._pending[proposal.size] = proposal

    def process_pending(self) -> None:
        """Spend the credit on the best formula, then on the proposals that gain most."""
        archive = self.archive
        if not archive.best.is_refined and self._refining_credit > 0:
            self._refine_member(archive.best)
        while self._pending and self.linking_credit > 0:
            ratios = {size: p.risk / archive.get_risk_at(size) for size, p in self._pending.items()}
            proposal = self._pending.pop(min(ratios, key=ratios.__getitem__))
            if self._is_novel(proposal):
                self.process_proposal(proposal)

    def refine_front(self) -> None:
        """Refine the best formula, and then the smallest ones while there is credit."""
        while unrefined := [c for c in self.archive.candidates if not c.is_refined]:
            best = self.archive.best
            if best.is_refined and self._refining_credit <= 0:
                return
            self._refine_member(unrefined[0] if best.is_refined else best)

    @np.errstate(all="ignore")
    def process_proposal(self, proposal: Proposal) -> None:
        """Make a formula of a proposal, and add it to the archive."""
        if len(self._seen_keys) == _MAX_SEEN_KEYS:
            self._seen_keys = {CONSTANT.key}
        self._seen_keys.add(proposal.key)
        start, refining_credit = self._get_seconds(), self._refining_credit
        for fit in self._fit_linker(proposal):
            candidate = self.archive.make_candidate(fit, proposal, is_refined=False)
            if self._add_feasible(candidate, self._is_worth_refining(candidate)):
                break
        refining_seconds = refining_credit - self._refining_credit
        self.linking_credit -= self._get_seconds() - start - refining_seconds

    @np.errstate(all="ignore")
    def add_formula(self, tree: Tree, origin: Proposal, is_fitted: bool) -> None:
        """Add a formula from outside. A long one that `is_fitted` already is not refined yet."""
        step_count = 0 if is_fitted else settings.LAW_STEPS
        if fit := ConstantFit(tree, self._sample).optimise_constants(step_count):
            candidate = self.archive.make_candidate(fit.make_result(), origin, is_refined=False)
            is_small = candidate.size <= settings.SMALL_FORMULA_SIZE
            self._add_feasible(candidate, is_small or not is_fitted)

    @np.errstate(all="ignore")
    def link_proposal(self, proposal: Proposal) -> Tree | None:
        """Return a proposal's formula, with only its linker fitted."""
        return next((fit.tree for fit in self._fit_linker(proposal)), None)

    def _fit_linker(self, proposal: Proposal) -> Iterator[Fit]:
        sample, archive, objective = self._sample, self.archive, self._sample.objective
        genes = [sample.decode_gene(gene, proposal.derived_inputs) for gene in proposal.genes]
        used = get_inputs(*genes, proposal.linker.monomial)
        genes += [name for name in self._constraints.required if name not in used]
        pivot = sample.y if objective.is_quadratic else sample.evaluate_tree(archive.pivot)
        anchor = sample.y if objective.fits_y else pivot
        # The best formula is no anchor for a proposal that is much nearer to y itself.
        if not proposal.risk < archive.best.risk / 4 and archive.anchor is not None:
            anchor = sample.evaluate_tree(archive.anchor)
        return LinkerFitter(sample, proposal.linker, anchor, pivot).link_genes(genes)

    def _add_feasible(self, candidate: Candidate, should_refine: bool) -> bool:
        """Add the candidate, or its refinements. Return whether any is feasible."""
        versions = self._refine_candidate(candidate) if should_refine else [candidate]
        feasible = [version for version in versions if self._constraints.is_feasible(version.tree)]
        for version in feasible:
            self.archive.add_candidate(version)
        return bool(feasible)

    def _is_novel(self, proposal: Proposal) -> bool:
        is_dominated = not proposal.risk < self.archive.get_risk_at(proposal.size)
        return not is_dominated and proposal.key not in self._seen_keys

    def _is_worth_refining(self, candidate: Candidate) -> bool:
        """Decide by what the formula could be if quantization removed its free constants."""
        archive, free_count = self.archive, count_free(candidate.tree)
        if candidate.risk < 1e-18 * archive.scorer.constant_risk:
            return True
        saving = min(2 * free_count, candidate.size // 2)
        size = candidate.size - saving
        if not candidate.risk < settings.REFINABLE_RISK_RATIO * archive.get_risk_at(size):
            return False
        best_case_score = candidate.score - (saving + free_count) * archive.scorer.node_cost
        could_win, is_small = (
            best_case_score < archive.best.score,
            size <= settings.SMALL_FORMULA_SIZE,
        )
        if self._refining_credit > 0:
            return could_win or is_small
        max_risk = settings.BREAKTHROUGH_RISK_RATIO * archive.get_risk_at(candidate.size)
        return could_win and is_small and candidate.risk < max_risk

    def _refine_member(self, member: Candidate) -> None:
        self.archive.candidates.remove(member)
        self._add_feasible(member, should_refine=True)

    @np.errstate(all="ignore")
    def _refine_candidate(self, candidate: Candidate) -> list[Candidate]:
        """Return the refined forms, or the original if they are infeasible or score worse."""
        archive, is_feasible, start = (
            self.archive,
            self._constraints.is_feasible,
            self._get_seconds(),
        )
        tree = archive.remove_constraint_nodes(candidate.tree)
        fits = refine_formula(tree, self._sample, archive.scorer.nats_per_node)
        refined = [archive.make_candidate(fit, candidate.origin, is_refined=True) for fit in fits]
        self._refining_credit -= self._get_seconds() - start
        slack = settings.QUANTIZATION_SLACK_NODES * archive.scorer.node_cost
        max_score = candidate.score + slack if is_feasible(candidate.tree) else math.inf
        accepted = [c for c in refined if c.score < max_score and is_feasible(c.tree)]
        accepted = [*filter(None, map(archive.enforce_shape, accepted))]
        return accepted or [candidate._replace(is_refined=True)]

    def _get_seconds(self) -> float:
        """Convert the count of node evaluations, the only cost that is measured, to seconds."""
        shape, (fixed, per_row) = self._constraints.shape, settings.NODE_SECONDS
        proof_count = settings.SHAPE_PROOF_NODES * shape.cost if shape else 0
        node_count = self._sample.node_evaluations + proof_count
        return node_count * (fixed + per_row * len(self._sample.y))
