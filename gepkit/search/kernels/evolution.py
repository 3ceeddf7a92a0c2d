"""The steady-state loop of one island.

An offspring is its parent plus one new gene. Stepwise regression links the genes, and drops those
whose gain in error does not justify their size.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.alphabet import draw_index
from gepkit.core.karva import decode_tree, get_depth
from gepkit.engine import tokens
from gepkit.engine.intrinsics import make_generator
from gepkit.engine.jit import compile_callee, compile_entry_point, compile_inline
from gepkit.search.kernels import offspring, settings
from gepkit.search.kernels.design_matrix import LinearProblem, make_gene_column, run_gene
from gepkit.search.kernels.extrapolation import is_smooth_and_bounded
from gepkit.search.kernels.gene_constraints import GeneConstraints, satisfies_constraints
from gepkit.search.kernels.levenberg_marquardt import FixedColumns, Tuner, tune_constants
from gepkit.search.kernels.population import Population, get_new_gene_index, store_child
from gepkit.search.kernels.stepwise_regression import compact_child, link_new_gene
from gepkit.search.kernels.variation import CHILD, VariationBuffers, copy_gene

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # That of xorshift64*.

compile_callee(get_depth)


class ScratchBuffers(NamedTuple):
    """The working memory of `evolve_population`."""

    variation: VariationBuffers
    tuner: Tuner
    probe_outputs: NDArray[np.float32]
    """A gene's values on the probes. If it is empty, genes are not probed."""
    constraints: GeneConstraints


@compile_entry_point
def evolve_population(
    population: Population, problem: LinearProblem, buffers: ScratchBuffers, count: int, bits: Any
) -> None:
    """Run `count` evaluations, each an offspring or a tuning step, on the bit generator `bits`."""
    state, variation, tuner = population.state[0], buffers.variation, buffers.tuner
    stop, rng = state.evaluations + count, make_generator(bits)
    while state.evaluations < stop:
        state.evaluations += 1
        winner, loser = _run_tournament(population.members, rng)
        parent, replaced = population.members[winner], -1
        if state.n_immigrants > 0:
            state.n_immigrants -= 1
            copy_gene(variation.genes[CHILD], population.immigrants[state.n_immigrants])
            parent = population.archive[state.best]
        else:
            can_tune = stop - state.evaluations >= settings.MAX_TUNING_STEPS
            is_tuned = rng.random() < problem.tuning_probability and can_tune
            is_varied = not is_tuned or rng.random() < settings.TUNED_VARIATION_PROBABILITY
            source = offspring.create_gene(population, variation, parent, is_varied, rng)
            replaced = source if offspring.draw_replacement(is_tuned, rng) else -1
            if is_tuned:
                if not offspring.insert_constants(variation, tuner, problem, is_varied, rng):
                    continue
                if not _is_allowed(buffers):
                    continue
                fixed = FixedColumns(parent, replaced, population.columns)
                limit = offspring.compute_error_limit(population, fixed, variation, tuner, problem)
                is_improved = tune_constants(tuner, problem, fixed, variation.genes[CHILD], limit)
                state.evaluations += tuner.state[0].n_steps
                if not is_improved:
                    continue
        is_valid = _is_allowed(buffers) and _evaluate_new_gene(population, problem, buffers)
        if is_valid and link_new_gene(population, problem, parent, replaced):
            _insert_child(population, problem, buffers, loser)


@compile_entry_point
def restore_columns(population: Population, problem: LinearProblem, tuner: Tuner) -> None:
    """Recompute the column of every referenced gene."""
    for index in range(len(population.genes)):
        gene = population.genes[index]
        if gene.reference_count > 0:
            run_gene(tuner.machine, gene.symbols, problem.inputs, tuner.outputs[0])
            make_gene_column(tuner.outputs[0], problem, tuner.weighted, population.columns[index])


@compile_inline
def _is_allowed(buffers: ScratchBuffers) -> bool:
    symbols, starts = buffers.variation.genes[CHILD], buffers.variation.starts[CHILD]
    return not buffers.constraints.is_enabled or satisfies_constraints(
        buffers.constraints, symbols, starts
    )


@compile_inline
def _run_tournament(members: Any, rng: Any) -> tuple[int, int]:
    """Draw two members, and return the indices of the winner and the loser."""
    first, second = draw_index(len(members), rng), draw_index(len(members), rng)
    return (first, second) if members[first].score <= members[second].score else (second, first)


@compile_inline
def _evaluate_new_gene(
    population: Population, problem: LinearProblem, buffers: ScratchBuffers
) -> bool:
    """Copy the CHILD row to the pool. Return whether it has a column and is within `max_depth`."""
    symbols, starts = buffers.variation.genes[CHILD], buffers.variation.starts[CHILD]
    tuner, index = buffers.tuner, get_new_gene_index(population)
    run_gene(tuner.machine, symbols, problem.inputs, tuner.outputs[0])
    norm = make_gene_column(tuner.outputs[0], problem, tuner.weighted, population.columns[index])
    if norm == 0:
        return False
    gene = population.genes[index]
    gene.ridge = problem.ridge / norm**2 if problem.takes_logs else problem.ridge
    _fill_gene_record(gene, symbols, decode_tree(symbols, starts), buffers.constraints.functions)
    return get_depth(starts) <= problem.max_depth


@compile_inline
def _fill_gene_record(gene: Any, symbols: Any, size: int, function_rules: Any) -> None:
    copy_gene(gene.symbols, symbols)
    gene.size, gene.cost, digest = size, size, 0
    for symbol in symbols[:size]:
        is_constant = tokens.is_constant(symbol)
        is_tuned = is_constant and tokens.get_value(symbol) not in settings.SIMPLE_CONSTANTS
        gene.cost += settings.TUNED_CONSTANT_NODES * is_tuned
        if tokens.get_kind(symbol) == tokens.FUNCTION:
            gene.cost += function_rules[tokens.get_index(symbol)].extra_cost
        digest = (digest ^ (digest >> 29) ^ (0 if is_tuned else symbol)) * _HASH_MULTIPLIER
    gene.structure_hash = digest


@compile_inline
def _insert_child(
    population: Population, problem: LinearProblem, buffers: ScratchBuffers, loser: int
) -> None:
    """Let the child replace the tournament's `loser`, and its size's archive entry, if better."""
    state, members, archive = population.state[0], population.members, population.archive
    child = state.child
    improves_archive = child.score < archive[child.size].score - settings.MIN_SCORE_GAIN
    if not improves_archive and child.score >= members[loser].score:
        return
    competitor = _find_duplicate(members, child, loser)
    improves_member = child.score < members[competitor].score - settings.MIN_SCORE_GAIN
    if not (improves_member or improves_archive) or not _is_valid_on_probes(problem, buffers):
        return
    compact_child(state)
    if improves_member:
        store_child(population, members, competitor)
    if improves_archive:
        if child.score < archive[state.best].score:
            state.best = child.size
        store_child(population, archive, child.size)


@compile_inline
def _find_duplicate(members: Any, child: Any, default: int) -> int:
    """Return the index of a member with the structure or the error of `child`, or `default`."""
    tolerance = settings.DUPLICATE_ERROR_TOLERANCE * child.error
    for index in range(len(members) if settings.REPLACES_DUPLICATES else 0):
        has_same_structure = members[index].structure_hash == child.structure_hash
        if has_same_structure or abs(members[index].error - child.error) < tolerance:
            return index
    return default


@compile_inline
def _is_valid_on_probes(problem: LinearProblem, buffers: ScratchBuffers) -> bool:
    if len(buffers.probe_outputs) == 0:
        return True
    run_gene(
        buffers.tuner.machine, buffers.variation.genes[CHILD], problem.probes, buffers.probe_outputs
    )
    return is_smooth_and_bounded(
        buffers.tuner.outputs[0], buffers.probe_outputs, problem.takes_logs
    )
