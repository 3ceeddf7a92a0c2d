"""The search inside a fixed outer form, such as `exp(-f(T))*g(x)`, by block coordinate descent.

With the other parts held, the form is solved on each row for the value that one part should have,
and an ordinary fit approximates that. Then all of the constants are fitted together.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from gepkit.data.tables import make_positional_names
from gepkit.formula.derivatives import compute_derivatives, compute_node_values
from gepkit.formula.expression import (
    FreeConstant,
    Tree,
    build_tree,
    count_nodes,
    flatten_tree,
    make_call,
    map_constants,
    substitute_inputs,
)
from gepkit.formula.factoring import find_shortest_form
from gepkit.formula.form import Form
from gepkit.formula.simplification import (
    Product,
    build_product,
    build_sum,
    simplify_tree,
    split_factors,
    split_terms,
)
from gepkit.search import settings
from gepkit.search.base import Execution, Search, SearchOptions
from gepkit.search.fit import fit_front
from gepkit.search.island_search import IslandSearch
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Dataset
from gepkit.search.problem.objectives import Objective
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.multistart import fit_named_constants
from gepkit.search.refinement.pipeline import choose_step_count
from gepkit.search.refinement.quantization import quantise_constants
from gepkit.search.selection.pareto_archive import Candidate, ParetoArchive, add_to_front
from gepkit.search.selection.validation import add_counterexamples

type Bindings = Mapping[str, Tree]
"""A tree for each of the form's parts and constants."""


class FormSearch(Search):
    """Each candidate's origin is its `Bindings`."""

    keeps_structure = True

    def __init__(
        self, form: Form, dataset: Dataset, options: SearchOptions, budget: Budget, seed: Any
    ) -> None:
        super().__init__(dataset, options, budget, seed)
        for name, arguments in form.parts.items():
            if not all(map(self.sample.is_defined, arguments)):
                raise ValueError(f"An argument of {name!r} in the form is undefined on some rows.")
        self._form, self._turns, self._fraction = (
            form,
            cycle(form.parts),
            settings.FIRST_TURN_FRACTION,
        )
        self._part_fronts: dict[str, list[Tree]] = {name: [] for name in form.parts}
        self._idle_turn_count = 0
        self.archive = ParetoArchive(self.sample, options.constraints, None)
        self._unconstrained_front: list[Candidate] = []
        initial_tree = fit_named_constants(form.tree, self.sample, self.rng)
        self._bindings: Bindings = form.extract_bindings(initial_tree)
        self._add_bindings(self._bindings)
        for guess in filter(form.is_matched_by, (map_constants(g, float) for g in options.guesses)):
            self._add_bindings(form.extract_bindings(guess))

    def evolve_archive(self, execution: Execution, until: float = 1.0) -> None:
        budget = self.budget
        self.refine_archive()
        while not self.stop_reason and budget.progress <= 0.99 * until:
            evaluations, fraction = (
                budget.evaluations,
                min(self._fraction / (1 - budget.progress), 1),
            )
            self._fit_part(next(self._turns), budget.split_remaining(fraction), execution)
            is_idle = budget.evaluations == evaluations
            self._idle_turn_count = self._idle_turn_count + 1 if is_idle else 0
            self._fraction = min(self._fraction * settings.TURN_GROWTH, settings.MAX_TURN_FRACTION)
            self.refine_archive()

    def refine_archive(self) -> None:
        """Check an exact formula on all rows. Each turn has refined its own formulas already."""
        if self.archive.is_exact and not self._result_reason and add_counterexamples(self.archive):
            self.archive = ParetoArchive(self.sample, self.options.constraints, None)
            stale_front, self._unconstrained_front = self._unconstrained_front, []
            for candidate in stale_front:
                self._add_bindings(candidate.origin)
        elif self.archive.is_exact:
            self._result_reason = "exact fit"
        elif self._idle_turn_count > len(self._form.parts):  # No input varies, or all are exact.
            self._result_reason = "no part can improve"

    def _fit_part(self, name: str, budget: Budget, execution: Execution) -> None:
        if front := self._unconstrained_front:
            # A long part can hide another's errors, so shorter formulas get turns too.
            best = min(front, key=lambda candidate: candidate.score)
            drawn = front[self.rng.integers(front.index(best) + 1)]
            self._bindings = (best if self.rng.random() < 0.5 else drawn).origin
        dataset = self._invert_form(name)
        constraints = self._make_part_constraints(name, dataset.names)
        options = self.options._replace(constraints=constraints, guesses=self._part_fronts[name])
        search = IslandSearch(dataset, options, budget, self.rng)
        models, _ = fit_front(search, execution.redirect_progress(self))
        smaller, count = (
            [m for m in models if m.size < models.chosen.size],
            settings.FORM_SMALLEST_TRIED,
        )
        tried = [models.chosen, *smaller[:count], *smaller[: count - 1 : -settings.FORM_STRIDE]]
        self._part_fronts[name] = [build_tree(model.formula) for model in tried]
        arguments = dict(zip(dataset.names, self._form.parts[name], strict=True))
        for tree in self._part_fronts[name]:
            self._add_bindings({**self._bindings, name: substitute_inputs(tree, arguments)})
        execution.on_progress(self)

    def _add_bindings(self, bindings: Bindings) -> None:
        """Refine a formula, and remove the constants that other parts make redundant."""
        if (candidate := self._refine_bindings(bindings)) is None:
            return
        for name in self._form.parts:
            for simpler in _list_simplifications(candidate.origin, name, self._form.parts):
                other = self._refine_bindings(simpler)
                candidate = other if other and other.score < candidate.score else candidate
        self._unconstrained_front = add_to_front(self._unconstrained_front, candidate)
        if self.options.constraints.is_feasible(candidate.tree):
            self.archive.add_candidate(candidate)

    @np.errstate(all="ignore")
    def _refine_bindings(self, bindings: Bindings) -> Candidate | None:
        """Fit and quantize every constant but those that the user wrote, and shorten each part."""
        form, sample, nats_per_node = self._form, self.sample, self.archive.scorer.nats_per_node
        bindings = {name: map_constants(tree, FreeConstant) for name, tree in bindings.items()}
        for _ in range(settings.MAX_REFINEMENT_ROUNDS):
            fit = ConstantFit(substitute_inputs(form.tree, bindings), sample)
            if not fit.optimise_constants(choose_step_count(fit)):
                return None
            quantised, previous = (
                form.extract_bindings(quantise_constants(fit, nats_per_node).tree),
                bindings,
            )
            bindings = {
                name: find_shortest_form(t, sample.positive) for name, t in quantised.items()
            }
            if bindings == previous:
                break
        result = fit.make_result()
        return self.archive.make_candidate(result, form.extract_bindings(fit.tree), is_refined=True)

    @np.errstate(all="ignore")
    def _invert_form(self, name: str) -> Dataset:
        """Find a part's target on each row by Newton's method, and the weight of an error there."""
        sample, others = self.sample, {k: tree for k, tree in self._bindings.items() if k != name}
        formula = flatten_tree(substitute_inputs(self._form.tree, others))

        def evaluate_form(values: Any) -> tuple[Any, Any]:
            nodes = compute_node_values(formula, {**sample.columns, name: values})
            return nodes[0], compute_derivatives(formula, nodes, [formula.index(name)])[0]

        values = sample.evaluate_tree(self._bindings[name])
        predicted, derivatives = evaluate_form(values)
        pivot = np.where(np.isfinite(predicted), predicted, self.archive.scorer.constant)
        target, sqrt_weights, _ = sample.objective.approximate_loss(pivot, is_coarse=True)
        step_sizes = np.ones(len(values))
        for _ in range(settings.FORM_NEWTON_STEPS):
            trial = values + step_sizes * (target - predicted) / derivatives
            errors = abs(target - evaluate_form(trial)[0])
            is_better = errors < np.nan_to_num(abs(target - predicted), nan=np.inf)
            values = np.where(is_better, trial, values)
            step_sizes = np.where(is_better, 1, step_sizes / 4)
            predicted, derivatives = evaluate_form(values)
        weights = (sqrt_weights * derivatives) ** 2 + 0 * values
        values = values + (target - predicted) / derivatives
        is_usable = (abs(values) < 1e50) & np.isfinite(weights) & (weights > 0)
        if not is_usable.any():  # The other parts cancel this one, so any value will do.
            values, weights, is_usable = np.ones(len(values)), np.ones(len(values)), ~is_usable
        inputs = np.column_stack([*map(sample.evaluate_tree, self._form.parts[name])])[is_usable]
        objective = Objective(values, weights).take(is_usable)
        return Dataset(inputs, make_positional_names(inputs.shape[1]), objective)

    def _make_part_constraints(self, name: str, names: list[str]) -> Constraints:
        """Omit the constraints that only the entire formula can meet."""
        constraints = self.options.constraints
        rest = count_nodes(substitute_inputs(self._form.tree, {**self._bindings, name: 0.0})) - 1
        size = max(constraints.size - rest, constraints.size // (2 * len(self._form.parts)), 1)
        return replace(constraints, names=names, size=size, required=(), units=None, shape=None)


def _list_simplifications(
    bindings: Bindings, name: str, parts: Collection[str]
) -> Iterator[Bindings]:
    """Drop a part's constant term, drop its factor, or move that factor to another part."""
    terms, (scale, powers) = split_terms(bindings[name]), split_factors(bindings[name])
    if terms.pop(1.0, 0):
        yield {**bindings, name: build_sum(terms)}
    if scale not in (0, 1):
        yield (unscaled := {**bindings, name: build_product(Product(1.0, powers))})
        for other in (part for part in parts if part != name):
            yield {**unscaled, other: simplify_tree(make_call("mul", scale, bindings[other]))}
