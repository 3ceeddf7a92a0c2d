"""Creating an offspring's new gene from the population, and preparing it for tuning."""

from typing import Any

from gepkit.core.alphabet import draw_index
from gepkit.core.karva import decode_tree, get_arity
from gepkit.engine.autodiff import evaluate_subtree
from gepkit.engine.evaluator import ROW_MULTIPLE
from gepkit.engine.jit import compile_callee, compile_inline
from gepkit.search.kernels import settings, variation
from gepkit.search.kernels.design_matrix import LinearProblem, invert_score
from gepkit.search.kernels.levenberg_marquardt import FixedColumns, Tuner, find_constants
from gepkit.search.kernels.population import Population
from gepkit.search.kernels.variation import CHILD, DONOR, PARENT, VariationBuffers


@compile_inline
def create_gene(
    population: Population, buffers: VariationBuffers, parent: Any, is_varied: bool, rng: Any
) -> int:
    """Fill the CHILD row. Return the position of its source in `parent`, or -1 if it is random."""
    if not is_varied and parent.n_genes > 0:
        return _copy_random_gene(population, parent, buffers.genes[CHILD], rng)
    for _ in range(settings.MAX_VARIATION_ATTEMPTS):
        donor = population.members[draw_index(len(population.members), rng)]
        is_empty = parent.n_genes == 0 or donor.n_genes == 0
        if is_empty or rng.random() < settings.RANDOM_GENE_PROBABILITY:
            break
        position = _copy_random_gene(population, parent, buffers.genes[PARENT], rng)
        _copy_random_gene(population, donor, buffers.genes[DONOR], rng)
        if variation.vary_gene(buffers, rng):
            return position
    variation.randomise_child(buffers, rng)
    return -1


@compile_inline
def _copy_random_gene(population: Population, chromosome: Any, target: Any, rng: Any) -> int:
    position = draw_index(chromosome.n_genes, rng)
    variation.copy_gene(target, population.genes[chromosome.genes[position]].symbols)
    return position


@compile_inline
def draw_replacement(is_tuned: bool, rng: Any) -> bool:
    """Draw whether the new gene replaces its source gene, instead of being added beside it."""
    if is_tuned:
        return bool(rng.random() < settings.TUNED_REPLACEMENT_PROBABILITY)
    return bool(rng.random() < settings.REPLACEMENT_PROBABILITY)


@compile_callee
def insert_constants(
    buffers: VariationBuffers, tuner: Tuner, problem: LinearProblem, is_varied: bool, rng: Any
) -> bool:
    """Insert constants into the CHILD row, at least one if it has none. Return whether they fit."""
    symbols, starts = buffers.genes[CHILD], buffers.starts[CHILD]
    size = decode_tree(symbols, starts)
    root, row = draw_index(size, rng), draw_index(ROW_MULTIPLE, rng)
    probability = settings.COPY_INSERTION_PROBABILITY
    if not find_constants(tuner, symbols, size):
        probability = 1.0
    elif is_varied:
        probability = settings.VARIANT_INSERTION_PROBABILITY
    while rng.random() < probability:
        operand = root
        if get_arity(symbols[root]) == 1 and rng.random() < settings.UNARY_REPLACEMENT_PROBABILITY:
            operand = starts[root]
        value = evaluate_subtree(tuner.machine, tuner.tape, symbols, operand, problem.inputs)[row]
        if not variation.insert_constant_template(buffers, root, operand, float(value), rng):
            return False
        probability = settings.REPEATED_INSERTION_PROBABILITY
        find_constants(tuner, symbols, decode_tree(symbols, starts))
    return True


@compile_inline
def compute_error_limit(
    population: Population,
    fixed: FixedColumns,
    buffers: VariationBuffers,
    tuner: Tuner,
    problem: LinearProblem,
) -> float:
    """Return the error below which the tuned CHILD row may improve on its parent's score."""
    parent = fixed.chromosome
    cost = parent.cost + decode_tree(buffers.genes[CHILD], buffers.starts[CHILD])
    cost += settings.LINK_NODES + settings.TUNED_CONSTANT_NODES * tuner.state[0].n_tuned
    if fixed.replaced >= 0:
        cost -= population.genes[parent.genes[fixed.replaced]].cost + settings.LINK_NODES
    return invert_score(problem, parent.score, max(cost - settings.TUNING_SLACK_NODES, 0))
