"""A preconfigured toolbox with Ferreira's operators and rates."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from deap import base, tools

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.gene import Gene
from gepkit.core.gene_dc import GeneDc
from gepkit.core.linking import Linker
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.toolbox import constants, variation
from gepkit.toolbox.selection import select_roulette
from gepkit.toolbox.toolbox import Toolbox

_MUTATION_RATE = 0.044


class FitnessMax(base.Fitness):  # type: ignore[misc]
    """One objective, maximised."""

    weights = (1.0,)


class FitnessMin(base.Fitness):  # type: ignore[misc]
    """One objective, minimised."""

    weights = (-1.0,)


def classic_toolbox(
    pset: PrimitiveSet,
    evaluate: Callable[[Any], Any],
    head_length: int = 7,
    n_genes: int = 3,
    linker: Linker | None = operator.add,
    *,
    maximize: bool | None = None,
    lengths: Sequence[int] = (),
    rnc_gen: Callable[[], Any] | None = None,
    rnc_array_length: int = 10,
    cell_head_length: int = 3,
    n_cells: int = 1,
) -> Toolbox:
    """Build a toolbox with roulette selection, and every classic operator at its default rate.

    It has `individual()` and `population(n)`. `maximize` gives the direction of `evaluate`, which
    gepkit's fitness classes declare. With `rnc_gen` the genes are `GeneDc`, and if `pset` has a
    cell set, `n_cells` homeotic genes replace the linker. `lengths` is for transposition.
    """
    if maximize is None and not hasattr(evaluate, "weights"):
        raise ValueError("evaluate has no weights attribute, so pass maximize=True or False.")
    if rnc_gen is not None and not pset.has_rnc:
        raise ValueError("rnc_gen is set, but pset has no '?'. Call pset.add_rnc_terminal().")
    if maximize is None:
        maximize = evaluate.weights[0] > 0  # type: ignore[attr-defined]
    toolbox = Toolbox()
    if rnc_gen is None:
        toolbox.register("gene", Gene, pset, head_length)
    else:
        toolbox.register("gene", GeneDc, pset, head_length, rnc_gen, rnc_array_length)
    if pset.cell_set is None:
        toolbox.register("chromosome", Chromosome, toolbox.gene, n_genes, linker)
    else:
        toolbox.register("cell", Gene, pset.cell_set, cell_head_length)
        toolbox.register(
            "chromosome", HomeoticChromosome, toolbox.gene, n_genes, toolbox.cell, n_cells
        )
    fitness_type = FitnessMax if maximize else FitnessMin
    toolbox.register("individual", _create_individual, toolbox.chromosome, fitness_type)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", select_roulette)
    _register_operators(toolbox, pset, lengths, rnc_gen)
    return toolbox


def _create_individual(create_chromosome: Callable[[], Any], fitness_type: type) -> Any:
    individual = create_chromosome()
    individual.fitness = fitness_type()
    return individual


_with_fitness = _create_individual  # Its name in toolboxes that gepkit 0.1.0 pickled.


def _register_operators(
    toolbox: Toolbox, pset: PrimitiveSet, lengths: Sequence[int], rnc_gen: Callable[[], Any] | None
) -> None:
    toolbox.register(
        "mut_uniform", variation.mutate_uniform, pset=pset, ind_pb=_MUTATION_RATE, pb=1
    )
    toolbox.register("mut_invert", variation.invert, pb=0.1)
    toolbox.register("mut_is", variation.is_transpose, lengths=lengths, pb=0.1)
    toolbox.register("mut_ris", variation.ris_transpose, lengths=lengths, pb=0.1)
    toolbox.register("mut_gene", variation.gene_transpose, pb=0.1)
    toolbox.register("cx_1p", variation.crossover_one_point, pb=0.3)
    toolbox.register("cx_2p", variation.crossover_two_point, pb=0.3)
    toolbox.register("cx_gene", variation.crossover_gene, pb=0.1)
    if pset.ephemerals:
        toolbox.register(
            "mut_ephemeral", constants.mutate_uniform_ephemeral, ind_pb=_MUTATION_RATE, pb=1
        )
    if rnc_gen is not None:
        toolbox.register("mut_dc", constants.mutate_uniform_dc, ind_pb=_MUTATION_RATE, pb=1)
        toolbox.register("mut_invert_dc", constants.invert_dc, pb=0.1)
        toolbox.register("mut_transpose_dc", constants.transpose_dc, lengths=lengths, pb=0.1)
        toolbox.register(
            "mut_rnc", constants.mutate_rnc_array_dc, rnc_gen=rnc_gen, ind_pb=0.01, pb=1
        )
