"""One island: a population that evolves under one configuration, and restarts when it stalls."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gepkit.engine import tokens
from gepkit.engine.autodiff import count_derivative_nodes
from gepkit.engine.evaluator import make_machine
from gepkit.search import settings
from gepkit.search.islands.linearization import Linearization, RunConfig
from gepkit.search.islands.restart_policy import RestartPolicy, Snapshot
from gepkit.search.islands.shared_context import SharedContext
from gepkit.search.kernels.evolution import ScratchBuffers, evolve_population, restore_columns
from gepkit.search.kernels.extrapolation import N_PROBES
from gepkit.search.kernels.levenberg_marquardt import make_tuner
from gepkit.search.kernels.population import (
    GENE_SHAPE,
    make_population,
    pack_population,
    unpack_population,
)
from gepkit.search.kernels.settings import LINK_NODES
from gepkit.search.kernels.variation import make_variation_buffers
from gepkit.search.selection.proposals import Proposal
from gepkit.utils.pareto import filter_pareto_front


@dataclass
class Island:
    index: int
    rng: np.random.Generator
    run: IslandRun | None = None
    advice: Proposal | None = None
    """A guide's chromosome, from which the island restarts."""


class EpochRequest(NamedTuple):
    island: Island
    snapshot: Snapshot
    seconds: float
    """As estimated."""
    max_evaluations: float


class EpochResult(NamedTuple):
    island: Island
    proposals: list[Proposal]
    evaluations: int
    seconds: float


def run_epoch(
    context: SharedContext, request: EpochRequest, is_stopped: Callable[[], bool]
) -> EpochResult:
    """Evolve an island up to the request's limits, or until it may have found the law."""
    island, evaluations, seconds, is_near_exact = request.island, 0, 0.0, False
    proposals: list[Proposal] = []
    while seconds < request.seconds and evaluations < request.max_evaluations:
        if is_near_exact or is_stopped():
            break
        if island.advice is not None or island.run is None or island.run.has_stalled:
            policy = RestartPolicy(context, request.snapshot, island.rng)
            config = policy.draw_config(island.index, island.run is None, island.advice)
            island.run, island.advice = IslandRun(config, context, island.rng), None
        run = island.run.restore_buffers(context)
        cost = run.config.seconds_per_evaluation
        batch = settings.BATCH_SECONDS * (settings.REFINER_BATCHES if run.config.is_refiner else 1)
        count = math.ceil(min(batch, request.seconds) / cost)
        count = int(min(count, request.max_evaluations - evaluations))
        proposals += (found := run.evolve_batch(count, island.rng))
        is_near_exact = any(proposal.risk == 0 for proposal in found)
        evaluations, seconds = evaluations + count, seconds + count * cost
    return EpochResult(island, proposals, evaluations, seconds)


class IslandRun:
    """A population from one restart to the next. Pickled, it holds only genes and scores."""

    def __init__(self, config: RunConfig, context: SharedContext, rng: np.random.Generator) -> None:
        """Start on newly drawn rows, with no genes but the immigrants."""
        self.config, self.has_stalled = config, False
        self._rows = rng.choice(len(context.sample.y), config.row_count, replace=False)
        templates = context.aperiodic_templates if config.is_refiner else context.templates
        self._variation = make_variation_buffers(config.alphabet, templates)
        self._packed: Any = None
        self._allocate_buffers(context)
        self._population.state["n_immigrants"] = len(config.immigrants)
        for slot, gene in zip(self._population.immigrants, config.immigrants, strict=False):
            slot[:] = rng.choice(config.alphabet.terminals, GENE_SHAPE.length)
            slot[slot == tokens.RANDOM_CONSTANT] = tokens.pack_symbol(1.0, ())
            slot[: len(gene)] = gene
        # A score, and the run's age in evaluations: at the last clear gain, and the last proposal.
        self._improved_score, self._improved_age = math.inf, 0
        self._proposed_score, self._proposed_age = math.inf, 0

    def restore_buffers(self, context: SharedContext) -> IslandRun:
        """Recompute what pickling left out, if the run was pickled."""
        if self._packed is not None:
            self._allocate_buffers(context)
            unpack_population(self._packed, self._population)
            restore_columns(self._population, self._linearization.problem, self._scratch.tuner)
            self._packed = None
        return self

    def evolve_batch(self, count: int, rng: np.random.Generator) -> list[Proposal]:
        """Make `count` evaluations. Propose a new best or, on a stall, the run's Pareto front."""
        population, problem = self._population, self._linearization.problem
        evolve_population(population, problem, self._scratch, count, rng.bit_generator)
        age = int(population.state["evaluations"][0])
        best = population.archive[population.state["best"][0]]
        min_gain = (
            settings.STALL_NODES * problem.node_cost + settings.STALL_PARSIMONY * problem.parsimony
        )
        if best["score"] < self._improved_score - min_gain:
            self._improved_score, self._improved_age = best["score"], age
        timeout = settings.STALL_EVALUATIONS[self.config.is_refiner]
        if age - self._improved_age > max(timeout, self._improved_age // 2):
            self.has_stalled = True
            return self.propose_front()
        # Processing a proposal costs a thousand evaluations, so the intervals grow geometrically.
        is_due = age >= 2 * self._proposed_age or self._linearization.is_near_exact(best)
        if not is_due or best["score"] >= self._proposed_score:
            return []
        self._proposed_score, self._proposed_age = best["score"], age
        return [self._linearization.make_proposal(population, best)]

    def propose_front(self) -> list[Proposal]:
        archive = self._population.archive  # Indexed by size.
        errors = np.where(np.isfinite(archive["score"]), archive["error"], np.inf).tolist()
        sizes = filter_pareto_front(range(len(errors)), lambda size: (size, errors[size]))
        return [self._linearization.make_proposal(self._population, archive[s]) for s in sizes]

    def propose_members(self) -> list[Proposal]:
        population = self._population
        return [self._linearization.make_proposal(population, m) for m in population.members]

    def _allocate_buffers(self, context: SharedContext) -> None:
        config, sample, constraints = self.config, context.sample, context.constraints
        target = context.get_target(config.pivot, config.anchor)
        self._linearization = Linearization(sample, target, self._rows, config, constraints)
        max_size = self._linearization.problem.max_size + LINK_NODES
        self._population = make_population(config.row_count, config.max_genes, max_size)
        node_count = count_derivative_nodes(GENE_SHAPE.length, sample.functions)
        machine = make_machine(context.kernels, np.float32, node_count)
        self._scratch = ScratchBuffers(
            self._variation,
            make_tuner(machine, config.row_count, sample.functions),
            np.empty(N_PROBES if config.is_refiner else 0, np.float32),
            constraints.make_gene_constraints(config.derived_inputs, GENE_SHAPE.length),
        )

    def __getstate__(self) -> dict[str, Any]:
        omitted = "_linearization", "_population", "_scratch"
        state = {name: value for name, value in vars(self).items() if name not in omitted}
        return state | {"_packed": self._packed or pack_population(self._population)}
