"""The search on islands: the epochs that it requests, and what it does with their results."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gepkit.formula.expression import (
    Tree,
    build_tree,
    count_free,
    count_nodes,
    get_inputs,
    make_call,
    make_free,
    map_constants,
)
from gepkit.formula.simplification import simplify_tree
from gepkit.formula.units import Units
from gepkit.parallel.islands import run_islands
from gepkit.search import settings
from gepkit.search.analysis.dimensional_analysis import UnitBasis
from gepkit.search.analysis.feature_screening import FeatureScreen
from gepkit.search.analysis.search_priors import SearchPriors
from gepkit.search.base import Execution, Search, SearchOptions
from gepkit.search.guide_protocol import Adviser, make_guide_problem
from gepkit.search.islands.island import EpochRequest, EpochResult, Island, run_epoch
from gepkit.search.islands.restart_policy import Snapshot
from gepkit.search.islands.schedule import Schedule
from gepkit.search.islands.shared_context import SharedContext
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.dataset import Dataset
from gepkit.search.problem.link_functions import FittedLinker
from gepkit.search.refinement.multistart import fit_named_constants
from gepkit.search.selection.pareto_archive import Candidate
from gepkit.search.selection.proposals import CONSTANT, Proposal, encode_formula
from gepkit.search.selection.refinement_queue import RefinementQueue
from gepkit.search.selection.reporting import make_plain_formula
from gepkit.search.selection.validation import add_counterexamples


class IslandSearch(Search):
    """Islands propose chromosomes, and a queue refines them into the archive."""

    def __init__(self, dataset: Dataset, options: SearchOptions, budget: Budget, seed: Any) -> None:
        super().__init__(dataset, options, budget, seed)
        sample, constraints = self.sample, options.constraints
        self._context = SharedContext(sample, options.functions, constraints)
        self._screen = FeatureScreen(sample.inputs)
        self._schedule = Schedule(budget, options.island_count, sample.objective.fits_y)
        self._islands = [Island(*pair) for pair in enumerate(self.rng.spawn(options.island_count))]
        self._latest_island = self._islands[0]
        self._guesses: list[Proposal] = []
        self._adviser: Adviser | None = None
        self._validated: Candidate | None = None
        self._dimensionless_probability = self._next_priors_work = self._next_validation_work = 0.0
        self._exact_epoch_count = self._advice_count = 0
        self._reset_queue()
        self._queue.add_credit(settings.INITIAL_REFINEMENT_SECONDS)
        if constraints.required:  # Linking adds them, so this is the simplest feasible formula.
            self._queue.process_proposal(CONSTANT)
        if constraints.units is not None:
            self._apply_units(constraints.units)
        self._update_priors()

    def evolve_archive(self, execution: Execution, until: float = 1.0) -> None:
        schedule, is_first = self._schedule, self._schedule.horizon == 0
        if self.stop_reason and not is_first:
            return
        warm_up = self._warm_up_kernels()
        if is_first and self.options.guide and len(self.sample.varying) and not self.stop_reason:
            problem = make_guide_problem(self.sample, self._screen)
            self._adviser = self.options.guide.begin(
                problem, self.options.functions, self.rng.spawn(1)[0]
            )
        workers, stop_event = execution.workers, self.budget.stop_event
        with workers.open_session(run_epoch, self._context, stop_event, warm_up) as submit:
            if is_first:
                self.budget.start_clock()
                self._add_guesses()
            while schedule.horizon < until:
                snapshot = self._take_snapshot()  # Poor advice would mislead every island's run.
                schedule.horizon = min(until, self._consult_guide(execution))
                requests = [
                    r for island in self._islands for r in self._request_epoch(island, snapshot)
                ]
                run_islands(submit, requests, partial(self._process_result, execution))

    def refine_archive(self) -> None:
        """Process what the islands still hold, and refine the front."""
        queue, is_interrupted = self._queue, self.budget.stop_event.is_set()
        queue.reset_credit(settings.FINAL_REFINEMENT_SECONDS)
        runs = [island.run.restore_buffers(self._context) for island in self._islands if island.run]
        proposals = [proposal for run in runs for proposal in run.propose_front()]
        for proposal in sorted(proposals, key=queue.estimate_score):
            if queue.linking_credit > 0:
                queue.submit_proposal(proposal)
        if not is_interrupted:
            queue.reset_credit(settings.FINAL_REFINEMENT_SECONDS)
            queue.process_pending()
        queue.refine_front()
        if not is_interrupted:
            self._validate_best()
        self._stop_if_exact()

    def list_population(self) -> Iterator[Tree]:
        run = self._latest_island.run
        members = dict.fromkeys(run.restore_buffers(self._context).propose_members() if run else ())
        return (tree for tree in map(self._queue.link_proposal, members) if tree is not None)

    def _process_result(self, execution: Execution, result: EpochResult) -> list[EpochRequest]:
        """Take in an epoch's proposals, and return the island's next epoch, if it has one."""
        self._latest_island = self._islands[result.island.index] = result.island
        self._schedule.record_result(result)
        if self.budget.stop_event.is_set():
            return []
        self._queue.add_credit(settings.REFINEMENT_FRACTION * result.seconds)
        for proposal in sorted(result.proposals, key=self._queue.estimate_score):
            self._queue.submit_proposal(proposal)
        self._queue.process_pending()
        self._validate_best()
        if self.budget.work >= self._next_priors_work:
            self._update_priors()
        self._exact_epoch_count = self._exact_epoch_count + 1 if self.archive.is_exact else 0
        # One more round of brief epochs may shorten the first exact formula.
        if self._exact_epoch_count > len(self._islands):
            self._stop_if_exact()
        execution.on_progress(self)
        return self._request_epoch(result.island, self._take_snapshot())

    def _request_epoch(self, island: Island, snapshot: Snapshot) -> list[EpochRequest]:
        if len(self.sample.varying) == 0:
            self._result_reason = "no input varies"
        is_brief = self._exact_epoch_count > 0
        return [] if self.stop_reason else self._schedule.request_epoch(island, snapshot, is_brief)

    def _stop_if_exact(self) -> None:
        self._result_reason = self._result_reason or ("exact fit" if self.archive.is_exact else "")

    def _reset_queue(self) -> None:
        self._queue = RefinementQueue(self.sample, self.options.constraints)
        self.archive = self._queue.archive

    def _warm_up_kernels(self) -> EpochRequest:
        """Compile whatever is not in the cache, before the clock starts."""
        island = Island(0, np.random.default_rng(0))
        request = EpochRequest(island, self._take_snapshot(), settings.BATCH_SECONDS, 1)
        run_epoch(self._context, request, lambda: False)
        return request

    def _update_priors(self) -> None:
        factor, seconds = settings.PRIORS_INTERVAL
        self._priors = SearchPriors(self.archive, self._screen)
        self._next_priors_work = factor * self.budget.work + seconds

    def _take_snapshot(self) -> Snapshot:
        archive, best = self.archive, self.archive.best
        probability = self._dimensionless_probability
        if (
            probability < 1
            and best.size > 1
            and archive.constraints.needs_dimensional_constants(best.tree)
        ):
            probability = min(probability, settings.UNCERTAIN_DIMENSIONLESS_PROBABILITY)
        front = [candidate.origin for candidate in archive.candidates]
        state = best.origin, archive.pivot, archive.anchor, archive.unexplained
        return Snapshot(self._priors, front, self._guesses, *state, probability)

    def _validate_best(self) -> None:
        """Check a new best formula on all rows, and rebuild the archive if they refute it."""
        archive = self.archive
        is_due = archive.is_exact or self.budget.work >= self._next_validation_work
        if archive.best is self._validated or not is_due:
            return
        interval = settings.VALIDATION_SECONDS_PER_ROW * len(self.sample.dataset.inputs)
        self._validated, self._next_validation_work = archive.best, self.budget.work + interval
        if add_counterexamples(archive):
            self._reset_queue()
            for candidate in archive.candidates[1:]:
                self._queue.process_proposal(candidate.origin)
            self._next_priors_work = 0.0
            self._result_reason = "" if self._result_reason == "exact fit" else self._result_reason

    def _apply_units(self, units: Units) -> None:
        """Fit a product that has the units of `y`, and decide how far to rely on groups."""
        basis = UnitBasis(range(len(self.sample.names)), self.sample, self.options.constraints)
        if basis.monomial is not None:
            linker = FittedLinker(1, basis.monomial, offset=units.target_zero)
            self._queue.process_proposal(Proposal(linker, (), count_nodes(basis.monomial), 0.0))
        has_all_units = np.isfinite([*units.input_exponents, units.target_exponents]).all()
        probability = 1.0
        if basis.monomial is None or not has_all_units:  # Another basis may avoid a zero divisor.
            probability = settings.UNCERTAIN_DIMENSIONLESS_PROBABILITY * bool(basis.groups)
        elif units.constants_have_units:
            probability = settings.DIMENSIONLESS_PROBABILITY * bool(basis.groups)
        elif basis.is_unique:
            self._result_reason, probability = "the units leave one formula", 0.0
        self._dimensionless_probability = probability

    def _add_guesses(self) -> None:
        """Add every complete formula, so that a warm start loses none; others while time lasts."""
        for guess in self.options.guesses:
            if get_inputs(guess) <= self.sample.columns.keys():
                self._add_formula(guess, is_fitted=True)
            elif self.budget.is_exhausted or not self._add_formula(guess):
                self.unused_guess_count += 1
            elif not self.archive.is_exact:
                # A constant term absorbs what a guess lacks, which could otherwise bias its fit.
                self._add_formula(make_call("add", guess, "".join(self.sample.names) + " offset"))
        if self._guesses:
            self._review_archive()

    def _consult_guide(self, execution: Execution) -> float:
        """Take a guide's advice if it is due. Return the progress at which it next is."""
        guide, adviser = self.options.guide, self._adviser
        if guide is None or adviser is None:
            return 1.0
        if self._schedule.horizon >= self._advice_count / guide.n_cycles:
            remaining_cycles = guide.n_cycles - self._advice_count
            budget = self.budget.split_remaining(guide.share / remaining_cycles)
            budget.on_progress = partial(execution.on_progress, self)
            self._advice_count += 1
            if budget.evaluations_left and not (self.stop_reason or self.archive.is_exact):
                self._add_advice(adviser, budget)
        return self._advice_count / guide.n_cycles

    def _add_advice(self, adviser: Adviser, budget: Budget) -> None:
        def list_formulas() -> Iterator[Any]:
            yield from (make_plain_formula(candidate.tree) for candidate in self.archive.ranking)
            yield from map(make_plain_formula, self.list_population())

        island_count = int(settings.ADVISED_ISLAND_FRACTION * len(self._islands))
        islands = self._islands[len(self._islands) - island_count :]
        for formula in adviser.advise(budget, list_formulas):
            if not self.archive.is_exact and self._add_formula(build_tree(formula)) and islands:
                islands.pop().advice = self._guesses[-1]
        self._review_archive()

    def _review_archive(self) -> None:
        self._validate_best()
        self._update_priors()
        self._stop_if_exact()

    def _add_formula(self, guess: Tree, is_fitted: bool = False) -> bool:
        """Fit a guess and add it to the archive. Return whether it is defined and feasible."""
        sample, constraints = self.sample, self.options.constraints
        tree = self.archive.remove_constraint_nodes(fit_named_constants(guess, sample, self.rng))
        tree = simplify_tree(tree, sample.positive)
        if not (is_fitted and count_free(tree)):  # Only an earlier fit says which are fixed.
            tree = map_constants(tree, make_free)
        if not sample.is_defined(tree):
            return False
        self._guesses.append(encode_formula(tree, sample, self.options.functions))
        self._queue.add_formula(tree, self._guesses[-1], is_fitted)
        return constraints.is_feasible(constraints.insert_unit_factors(tree))
