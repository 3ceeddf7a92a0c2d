"""Slice operations on genes. The engine overloads them with loops that allocate no memory."""

from typing import Any

from gepkit.core.symbols import copy_symbols


def reverse_segment(gene: Any, start: int, stop: int) -> None:
    """Reverse the symbols from `start` up to `stop`."""
    gene[start:stop] = gene[start:stop][::-1]


def insert_segment(gene: Any, index: int, end: int, source: Any, start: int, span: int) -> None:
    """Insert a copy of `source[start:start + span]` at `index`, and discard the overflow at `end`.

    `source` may be the gene itself.
    """
    copied = source[start : start + span][: end - index]
    gene[index:end] = copy_symbols(copied) + gene[index : end - len(copied)]


def exchange_symbols(gene: Any, other: Any, start: int, stop: int) -> None:
    """Exchange the symbols from `start` up to `stop` between two genes."""
    gene[start:stop], other[start:stop] = other[start:stop], gene[start:stop]


def exchange_genes(genome: Any, index: int, other: Any, other_index: int) -> None:
    """Exchange two genes."""
    genome[index], other[other_index] = other[other_index], genome[index]
