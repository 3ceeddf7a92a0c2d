"""The operators on random constants: ephemeral ones, and those of a `GeneDc`."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from gepkit.core.chromosome import Chromosome
from gepkit.core.symbols import EphemeralTerminal
from gepkit.operators import dc, mutation
from gepkit.toolbox.operator_support import get_dc_genes, parse_lengths, parse_probability


def mutate_uniform_ephemeral[Individual: Chromosome](
    individual: Individual, ind_pb: float | str = "1p"
) -> tuple[Individual]:
    """Redraw the value of each ephemeral constant with probability `ind_pb`."""
    constants = [
        (gene, position)
        for gene in individual
        for position, symbol in enumerate(gene)
        if type(symbol) is EphemeralTerminal
    ]
    probability = parse_probability(ind_pb, len(constants))
    for gene, position in constants:
        if random.random() < probability:
            gene[position] = gene[position].draw_instance()
    return (individual,)


def mutate_uniform_dc[Individual: Chromosome](
    individual: Individual, ind_pb: float | str = "1p"
) -> tuple[Individual]:
    """Redraw each Dc index with probability `ind_pb`."""
    genes = get_dc_genes(individual)
    probability = parse_probability(ind_pb, len(genes) * genes[0].dc_length)
    dc.mutate_dc(genes, genes[0].shape, len(genes[0].rnc_array), probability, random)
    return (individual,)


def mutate_rnc_array_dc[Individual: Chromosome](
    individual: Individual, rnc_gen: Callable[[], Any], ind_pb: float | str = "1p"
) -> tuple[Individual]:
    """Redraw each constant of the genes' arrays with probability `ind_pb`."""
    arrays = [gene.rnc_array for gene in get_dc_genes(individual)]
    probability = parse_probability(ind_pb, len(arrays) * len(arrays[0]))
    dc.mutate_constants(arrays, rnc_gen, probability, random)
    return (individual,)


def invert_dc[Individual: Chromosome](individual: Individual) -> tuple[Individual]:
    """Reverse a segment of one gene's Dc."""
    genes = get_dc_genes(individual)
    mutation.invert_segment(genes, genes[0].shape.length, len(genes[0]), random)
    return (individual,)


def transpose_dc[Individual: Chromosome](
    individual: Individual, lengths: Sequence[int] = ()
) -> tuple[Individual]:
    """Copy a segment of one gene's Dc to another position in it. See `is_transpose`."""
    genes = get_dc_genes(individual)
    dc.transpose_dc(genes, genes[0].shape, parse_lengths(lengths), random)
    return (individual,)
