"""The memory of one island.

Chromosomes share genes, which are stored in a pool with their outputs cached as columns. Each
chromosome stores its Gram matrix, so an offspring with one new gene costs one evaluation.

State is held in NumPy records, which give compiled code named fields through one pointer.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.karva import make_gene_shape
from gepkit.engine.evaluator import allocate_aligned
from gepkit.engine.jit import compile_callee, compile_inline
from gepkit.search.kernels import settings

GENE_SHAPE = make_gene_shape(settings.HEAD_LENGTH, max_arity=2)
MAX_SIZE = settings.MAX_GENES * (GENE_SHAPE.length + settings.LINK_NODES)
GRAM_ORDER = settings.MAX_GENES + 2  # The target, the parent's genes and the new gene.

GENE = np.dtype(
    [
        ("symbols", np.int64, GENE_SHAPE.length),
        ("size", np.intp),
        ("cost", np.intp),  # The size, plus the penalties for tuned constants and functions.
        ("structure_hash", np.int64),  # Of the symbols, ignoring the values of tuned constants.
        ("ridge", np.float64),  # The penalty for a coefficient of 1.
        ("reference_count", np.intp),
    ]
)
_SUMMARY_FIELDS = [
    ("n_genes", np.intp),
    ("size", np.intp),
    ("cost", np.intp),
    ("structure_hash", np.int64),
    ("error", np.float64),  # The unexplained fraction of the target's squared norm.
    ("score", np.float64),  # Lower is better.
]
_SUMMARY_NAMES = [name for name, _ in _SUMMARY_FIELDS]
CHROMOSOME = np.dtype(
    [
        *_SUMMARY_FIELDS,
        ("genes", np.intp, GRAM_ORDER),
        ("coefficients", np.float64, GRAM_ORDER),
        ("products", np.float64, (GRAM_ORDER, GRAM_ORDER)),  # The Gram matrix, target first.
    ]
)
_STATE = np.dtype(
    [
        ("n_free", np.intp),
        ("n_immigrants", np.intp),
        ("evaluations", np.int64),
        ("best", np.intp),  # The archive index, and so the size, of the best chromosome.
        ("child", CHROMOSOME),
        ("swept", np.float64, (GRAM_ORDER, GRAM_ORDER)),  # The child's swept Gram matrix.
        ("is_selected", np.uint8, GRAM_ORDER),  # Whether each of its genes is in the regression.
    ]
)
_TRIANGLE_MASKS = np.tri(GRAM_ORDER, dtype=bool)[:, :, None] & np.tri(GRAM_ORDER, dtype=bool)


class Population(NamedTuple):
    """Chromosomes and their gene pool."""

    members: Any
    archive: Any
    """The best chromosome so far of each size."""
    genes: Any
    columns: NDArray[np.float32]
    """Each gene's output, weighted, made orthogonal to the linker's free terms, and normalised."""
    free_genes: NDArray[np.intp]
    """A stack of the indices of the genes that no chromosome references."""
    immigrants: NDArray[np.int64]
    state: Any


def make_population(n_rows: int, max_genes: int, max_size: int) -> Population:
    """Allocate a population whose chromosomes have no genes, and so an error of 1."""
    member_count = settings.POPULATION_SIZE
    chromosomes = np.zeros(member_count + max_size + 1, CHROMOSOME)
    chromosomes["error"] = chromosomes["products"][:, 0, 0] = 1
    chromosomes["score"][member_count + 1 :] = np.inf
    capacity = len(chromosomes) * max_genes + 1
    state = np.zeros(1, _STATE)
    state["n_free"] = capacity
    return Population(
        members=chromosomes[:member_count],
        archive=chromosomes[member_count:],
        genes=np.zeros(capacity, GENE),
        columns=allocate_aligned(capacity, n_rows, np.float32),
        free_genes=np.arange(capacity, dtype=np.intp),
        immigrants=np.zeros((settings.MAX_GENES, GENE_SHAPE.length), np.int64),
        state=state,
    )


class PackedPopulation(NamedTuple):
    """A population's genes and scores as bytes, which pickle faster than arrays of records."""

    genes: bytes
    immigrants: bytes
    summaries: bytes
    gene_indices: bytes
    coefficients: bytes
    products: bytes
    evaluations: int
    best: int


def pack_population(population: Population) -> PackedPopulation:
    """Serialise a population without its unused entries and its columns. Genes are renumbered."""
    chromosomes, state = population.members.base, population.state[0]
    referenced = np.flatnonzero(population.genes["reference_count"])
    is_gene, is_product = _mask_used_entries(chromosomes)
    return PackedPopulation(
        population.genes[referenced].tobytes(),
        population.immigrants[: state["n_immigrants"]].tobytes(),
        chromosomes[_SUMMARY_NAMES].astype(_SUMMARY_FIELDS).tobytes(),
        referenced.searchsorted(chromosomes["genes"][is_gene]).astype(np.uint16).tobytes(),
        chromosomes["coefficients"][is_gene].tobytes(),
        chromosomes["products"][is_product].tobytes(),
        int(state["evaluations"]),
        int(state["best"]),
    )


def unpack_population(packed: PackedPopulation, population: Population) -> None:
    """Fill a new `population`, except for its columns."""
    chromosomes, state = population.members.base, population.state[0]
    chromosomes[_SUMMARY_NAMES] = np.frombuffer(packed.summaries, _SUMMARY_FIELDS)
    is_gene, is_product = _mask_used_entries(chromosomes)
    chromosomes["genes"][is_gene] = np.frombuffer(packed.gene_indices, np.uint16)
    chromosomes["coefficients"][is_gene] = np.frombuffer(packed.coefficients)
    for triangle in (chromosomes["products"], chromosomes["products"].swapaxes(1, 2)):
        triangle[is_product] = np.frombuffer(packed.products)
    genes = np.frombuffer(packed.genes, GENE)
    immigrants = np.frombuffer(packed.immigrants, np.int64).reshape(-1, GENE_SHAPE.length)
    population.genes[: len(genes)], population.immigrants[: len(immigrants)] = genes, immigrants
    population.free_genes[:] = population.free_genes[::-1]
    state["n_free"], state["n_immigrants"] = len(population.genes) - len(genes), len(immigrants)
    state["evaluations"], state["best"] = packed.evaluations, packed.best


def _mask_used_entries(chromosomes: Any) -> tuple[Any, Any]:
    """Return masks of each chromosome's genes, and of the lower triangle of its Gram matrix."""
    gene_counts = chromosomes["n_genes"]
    return np.arange(GRAM_ORDER) < gene_counts[:, None], _TRIANGLE_MASKS[gene_counts]


@compile_inline
def get_new_gene_index(population: Population) -> int:
    """Return the pool index for the child's new gene. It stays free until the child is stored."""
    index: int = population.free_genes[population.state[0].n_free - 1]
    return index


@compile_callee
def store_child(population: Population, chromosomes: Any, index: int) -> None:
    """Replace `chromosomes[index]` by the child, whose last gene is the new one."""
    state, genes = population.state[0], population.genes
    child, replaced = state.child, chromosomes[index]
    if genes[child.genes[child.n_genes - 1]].reference_count == 0:
        state.n_free -= 1
    for position in range(child.n_genes):
        genes[child.genes[position]].reference_count += 1
    for position in range(replaced.n_genes):
        gene_index = replaced.genes[position]
        genes[gene_index].reference_count -= 1
        if genes[gene_index].reference_count == 0:
            population.free_genes[state.n_free] = gene_index
            state.n_free += 1
    chromosomes[index] = child
