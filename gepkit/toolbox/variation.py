"""The classic operators as DEAP calls them: in place, on individuals, returning a tuple.

Randomness comes from the `random` module. As in DEAP, the algorithm invalidates the fitness.
"""

import random
from collections.abc import Sequence

from gepkit.core.alphabet import draw_index
from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.gene import Gene
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.operators import mutation, recombination, transposition
from gepkit.toolbox.operator_support import (
    apply_crossover,
    get_gene_pset,
    get_ordinary_genes,
    parse_lengths,
    parse_probability,
)


def mutate_uniform[Individual: Chromosome](
    individual: Individual, pset: PrimitiveSet, ind_pb: float | str = "2p"
) -> tuple[Individual]:
    """Redraw each symbol with probability `ind_pb`; `"2p"` means two in a chromosome on average."""
    probability = parse_probability(ind_pb, sum([gene.shape.length for gene in individual]))
    if isinstance(individual, HomeoticChromosome):
        cells = individual.cells
        alphabet = get_gene_pset(cells[0], individual, pset).alphabet
        mutation.mutate_symbols(cells, cells[0].shape, alphabet, probability, random)
    genes = get_ordinary_genes(individual)
    mutation.mutate_symbols(genes, genes[0].shape, pset.alphabet, probability, random)
    return (individual,)


def invert[Individual: Chromosome](individual: Individual) -> tuple[Individual]:
    """Reverse a segment of one gene's head."""
    genes = _choose_adfs_or_cells(individual)
    mutation.invert_segment(genes, 0, genes[0].shape.head, random)
    return (individual,)


def is_transpose[Individual: Chromosome](
    individual: Individual, lengths: Sequence[int] = ()
) -> tuple[Individual]:
    """Copy a segment from any position into a head, after its root.

    Its length is one of `lengths`, such as Ferreira's `(1, 2, 3)`, or else any that fits.
    """
    genes = _choose_adfs_or_cells(individual)
    transposition.transpose_random_is(genes, genes[0].shape, parse_lengths(lengths), random)
    return (individual,)


def ris_transpose[Individual: Chromosome](
    individual: Individual, lengths: Sequence[int] = ()
) -> tuple[Individual]:
    """Copy a segment that starts with a function to the root of its gene. See `is_transpose`."""
    genes = _choose_adfs_or_cells(individual)
    transposition.transpose_random_ris(genes, genes[0].shape, parse_lengths(lengths), random)
    return (individual,)


def gene_transpose[Individual: Chromosome](individual: Individual) -> tuple[Individual]:
    """Move a gene other than the first to the front. Homeotic genes keep their indices."""
    genes = get_ordinary_genes(individual)
    transposition.transpose_gene(genes, random)
    if genes is not individual:
        individual[: len(genes)] = genes
    return (individual,)


def crossover_one_point[Individual: Chromosome](
    ind1: Individual, ind2: Individual
) -> tuple[Individual, Individual]:
    """Exchange everything after one crossover point."""
    return apply_crossover(recombination.recombine_one_point, ind1, ind2)


def crossover_two_point[Individual: Chromosome](
    ind1: Individual, ind2: Individual
) -> tuple[Individual, Individual]:
    """Exchange everything between two crossover points."""
    return apply_crossover(recombination.recombine_two_point, ind1, ind2)


def crossover_gene[Individual: Chromosome](
    ind1: Individual, ind2: Individual
) -> tuple[Individual, Individual]:
    """Exchange the genes at one index."""
    return apply_crossover(recombination.recombine_gene, ind1, ind2)


def _choose_adfs_or_cells(individual: Chromosome) -> list[Gene]:
    """Return genes of one kind, since the symbols of ADFs and cells must not mix."""
    if not isinstance(individual, HomeoticChromosome):
        return individual
    is_adf = draw_index(len(individual), random) < individual.n_adfs
    return individual.adfs if is_adf else individual.cells
