"""One-point, two-point and gene recombination of two genomes of the same shape."""

from typing import Any

from gepkit.core.alphabet import Rng, draw_index
from gepkit.operators.mutation import draw_index_pair
from gepkit.operators.segments import exchange_genes, exchange_symbols


def recombine_one_point(genome: Any, other: Any, rng: Rng) -> None:
    """Cut both genomes at the same position, and exchange the symbols after it."""
    n_positions = _count_positions(genome)
    if n_positions > 1:
        _exchange_range(genome, other, 1 + draw_index(n_positions - 1, rng), n_positions)


def recombine_two_point(genome: Any, other: Any, rng: Rng) -> None:
    """Exchange the symbols between two cut points, which may lie in different genes."""
    start, stop = draw_index_pair(_count_positions(genome) + 1, rng)
    _exchange_range(genome, other, start, stop)


def recombine_gene(genome: Any, other: Any, rng: Rng) -> None:
    """Exchange the genes at one index."""
    index = draw_index(len(genome), rng)
    exchange_genes(genome, index, other, index)


def _exchange_range(genome: Any, other: Any, start: int, stop: int) -> None:
    """Exchange the symbols from `start` up to `stop`, in the concatenation of the genes."""
    for index in range(len(genome)):
        length = len(genome[index])
        if start <= 0 and stop >= length:
            exchange_genes(genome, index, other, index)
        elif start < length and stop > 0:
            first, last = start if start > 0 else 0, stop if stop < length else length
            exchange_symbols(genome[index], other[index], first, last)
        start, stop = start - length, stop - length


def _count_positions(genome: Any) -> int:
    """Sum the genes' lengths, which differ between ADFs and cells."""
    n_positions = 0
    for index in range(len(genome)):
        n_positions += len(genome[index])
    return n_positions
