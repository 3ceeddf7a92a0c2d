"""What the toolbox's operators share: selecting genes, validating arguments, and sampling."""

import random
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.gene import Gene
from gepkit.core.gene_dc import GeneDc
from gepkit.core.primitive_set import PrimitiveSet


def get_ordinary_genes(individual: Chromosome) -> list[Any]:
    """Return the genes that are not homeotic. `individual` may be a list of genes."""
    return individual.adfs if isinstance(individual, HomeoticChromosome) else individual


def get_dc_genes(individual: Chromosome) -> list[Any]:
    """Return the ordinary genes, which must have a Dc domain."""
    genes = get_ordinary_genes(individual)
    if not isinstance(genes[0], GeneDc):
        raise TypeError(
            "This operator works on the Dc domain, so the genes must be GeneDc; "
            f"got {type(genes[0]).__name__}."
        )
    return genes


def get_gene_pset(gene: Gene, individual: Chromosome, pset: PrimitiveSet) -> PrimitiveSet:
    """Return `pset`, or its cell set if `gene` is a cell of `individual`."""
    if not isinstance(individual, HomeoticChromosome) or id(gene) in map(id, individual.adfs):
        return pset
    if pset.cell_set is None:
        raise ValueError(f"pset {pset.name!r} has no symbols for cells. Call its make_cell_set.")
    return pset.cell_set


def get_dimensions(individual: Any) -> tuple[Any, ...]:
    """Return the gene count, the ADF count, the gene shapes and the number of Dc constants."""
    first = individual[0]
    constant_count = len(first.rnc_array) if first.has_dc else 0
    adf_count = getattr(individual, "n_adfs", 0)
    return len(individual), adf_count, first.shape, individual[-1].shape, constant_count


def apply_crossover[Individual: Chromosome](
    crossover: Callable[[Any, Any, Any], None], ind1: Individual, ind2: Individual
) -> tuple[Individual, Individual]:
    """Apply `crossover` to two parents, which must have equal dimensions."""
    if get_dimensions(ind1) != get_dimensions(ind2):
        raise ValueError(
            "Parents must have the same number of genes and of cells, with equal heads and tails "
            "and, if they have a Dc, equally many constants."
        )
    crossover(ind1, ind2, random)
    return ind1, ind2


@lru_cache(maxsize=1024)
def parse_probability(ind_pb: float | str, position_count: int) -> float:
    """Convert `ind_pb`, a probability or an expected count such as `"2p"`, to a probability."""
    if isinstance(ind_pb, str):
        count = ind_pb.removesuffix("p")
        if count != ind_pb and count.replace(".", "", 1).isdecimal():
            return float(count) / max(position_count, 1)
    elif 0 <= ind_pb <= 1:
        return ind_pb
    raise ValueError(
        f"ind_pb is {ind_pb!r}, but must be a probability from 0 to 1, "
        "or an expected number of mutations such as '2p'."
    )


def parse_lengths(lengths: Sequence[int] | None) -> list[int]:
    """Validate the segment lengths of a transposition. An empty list allows any length."""
    if lengths is None or len(lengths) == 0:
        return []
    if min(lengths) < 1:
        raise ValueError(f"lengths is {lengths}, but each must be at least 1.")
    return list(map(index, lengths))


def draw_uniform(count: int) -> NDArray[np.float64]:
    """Draw 32-bit numbers in [0, 1) from `random`, so that `random.seed` reproduces a run."""
    return np.frombuffer(random.randbytes(4 * count), "<u4").astype(np.float64) * 2.0**-32
