"""Insertion sequence (IS), root IS (RIS) and gene transposition. None modifies a tail."""

from typing import Any

from gepkit.core.alphabet import Rng, draw_index
from gepkit.core.karva import Shape, get_arity
from gepkit.operators.segments import exchange_genes, insert_segment


def transpose_is(genome: Any, shape: Shape, span: int, rng: Rng) -> None:
    """Copy `span` symbols from anywhere in a gene into any gene's head, after its root."""
    if shape.head < 2:
        return
    span = min(span, shape.length)
    source, target = genome[draw_index(len(genome), rng)], genome[draw_index(len(genome), rng)]
    start = draw_index(shape.length - span + 1, rng)
    insert_segment(target, 1 + draw_index(shape.head - 1, rng), shape.head, source, start, span)


def transpose_ris(genome: Any, shape: Shape, span: int, rng: Rng) -> None:
    """Scan a head from a random point for a function, and copy `span` symbols to the root."""
    gene = genome[draw_index(len(genome), rng)]
    for start in range(draw_index(shape.head, rng), shape.head):
        if get_arity(gene[start]) > 0:
            insert_segment(gene, 0, shape.head, gene, start, min(span, shape.length - start))
            return


def transpose_random_is(genome: Any, shape: Shape, lengths: Any, rng: Rng) -> None:
    """Apply `transpose_is`, with a span from `draw_span`."""
    transpose_is(genome, shape, draw_span(lengths, shape.head - 1, rng), rng)


def transpose_random_ris(genome: Any, shape: Shape, lengths: Any, rng: Rng) -> None:
    """Apply `transpose_ris`, with a span from `draw_span`."""
    transpose_ris(genome, shape, draw_span(lengths, shape.head, rng), rng)


def draw_span(lengths: Any, max_length: int, rng: Rng) -> int:
    """Draw one of `lengths` or, if it is empty, any length up to `max_length`."""
    if not len(lengths):
        return 1 + draw_index(max(max_length, 1), rng)
    span: int = lengths[draw_index(len(lengths), rng)]
    return span


def transpose_gene(genome: Any, rng: Rng) -> None:
    """Move a gene other than the first to the front."""
    if len(genome) < 2:
        return
    for index in range(1 + draw_index(len(genome) - 1, rng), 0, -1):
        exchange_genes(genome, index, genome, index - 1)
