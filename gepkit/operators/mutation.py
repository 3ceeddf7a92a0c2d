"""Point mutation and inversion."""

import math
from typing import Any

from gepkit.core.alphabet import Alphabet, Rng, draw_index, draw_symbol
from gepkit.core.karva import Shape
from gepkit.operators.segments import reverse_segment


def compute_mean_gap(rate: float) -> float:
    """Convert a probability per position to the `mean_gap` of `draw_next_index`."""
    return 0.0 if rate >= 1 else -1 / math.log1p(-max(rate, 1e-16))


def draw_next_index(index: int, mean_gap: float, rng: Rng) -> int:
    """Advance `index` by a geometric variate, which replaces one Bernoulli trial per position."""
    return index + 1 + math.floor(-mean_gap * math.log1p(-rng.random()))


def redraw_items(
    rows: Any, start: int, shape: Shape, rate: float, draw: Any, source: Any, rng: Rng
) -> None:
    """Replace items by `draw(source, in_head, rng)`, each with probability `rate`.

    In each row, the mutable segment begins at `start` and has the given `shape`.
    """
    (head_length, length), mean_gap = shape, compute_mean_gap(rate)
    index, n_items = draw_next_index(-1, mean_gap, rng), len(rows) * length
    while index < n_items:
        position = index % length
        rows[index // length][start + position] = draw(source, position < head_length, rng)
        index = draw_next_index(index, mean_gap, rng)


def mutate_symbols(genome: Any, shape: Shape, alphabet: Alphabet, rate: float, rng: Rng) -> None:
    """Redraw each symbol with probability `rate`. A tail gets only terminals."""
    redraw_items(genome, 0, shape, rate, draw_symbol, alphabet, rng)


def invert_segment(genome: Any, start: int, stop: int, rng: Rng) -> None:
    """Reverse two or more symbols between `start` and `stop`, usually the head, in one gene."""
    if stop - start < 2:
        return
    gene = genome[draw_index(len(genome), rng)]
    first, second = draw_index_pair(stop - start, rng)
    reverse_segment(gene, start + first, start + second + 1)


def draw_index_pair(count: int, rng: Rng) -> tuple[int, int]:
    """Draw two distinct indices below `count`, in ascending order."""
    first, second = draw_index(count, rng), draw_index(count - 1, rng)
    return (first, second + 1) if second >= first else (second, first)
