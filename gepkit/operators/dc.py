"""Operators on the Dc domain, which follows the tail and holds indices of constants."""

from collections.abc import Callable
from typing import Any

from gepkit.core.alphabet import Rng, draw_index
from gepkit.core.karva import Shape
from gepkit.operators.mutation import redraw_items
from gepkit.operators.segments import insert_segment
from gepkit.operators.transposition import draw_span


def mutate_dc(genome: Any, shape: Shape, n_constants: int, rate: float, rng: Rng) -> None:
    """Redraw each index with probability `rate`."""
    domain = Shape(0, shape.length - shape.head)
    redraw_items(genome, shape.length, domain, rate, _draw_dc_index, n_constants, rng)


def mutate_constants(arrays: Any, rnc_gen: Callable[[], Any], rate: float, rng: Rng) -> None:
    """Redraw each constant of arrays of equal length with probability `rate`."""
    redraw_items(arrays, 0, Shape(0, len(arrays[0])), rate, _draw_constant, rnc_gen, rng)


def transpose_dc(genome: Any, shape: Shape, lengths: Any, rng: Rng) -> None:
    """Insert a copy of a Dc segment elsewhere in the same Dc, which is truncated to its length."""
    length = shape.length - shape.head
    span = min(draw_span(lengths, length, rng), length)
    gene = genome[draw_index(len(genome), rng)]
    start = shape.length + draw_index(length - span + 1, rng)
    target = shape.length + draw_index(length, rng)
    insert_segment(gene, target, shape.length + length, gene, start, span)


def _draw_dc_index(n_constants: int, _in_head: bool, rng: Rng) -> int:
    return draw_index(n_constants, rng)


def _draw_constant(rnc_gen: Callable[[], Any], _in_head: bool, _rng: Rng) -> Any:
    return rnc_gen()
