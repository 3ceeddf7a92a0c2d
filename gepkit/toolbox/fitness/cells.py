"""On a problem with one output, the best of an individual's cells determines its fitness."""

from gepkit.core.chromosome import Chromosome, HomeoticChromosome


def split_cells(individual: Chromosome) -> list[Chromosome]:
    """Return one individual for each cell. They share the genes of `individual`."""
    if not isinstance(individual, HomeoticChromosome) or len(individual.cells) == 1:
        return [individual]
    return [HomeoticChromosome.from_genes(individual.adfs, [cell]) for cell in individual.cells]
