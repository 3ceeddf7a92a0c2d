"""Karva notation: a tree stored as the sequence of its symbols in level order.

Symbol 0 is the root, and each symbol in turn takes the next unused symbols as its arguments. So
`* + c a b` is `(a + b) * c`. Any symbols after the tree are noncoding.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_INCOMPLETE_MESSAGE = "The expression ends before every function has its arguments. Add terminals."
_MAX_GENE_LENGTH = 1_000_000


def check_count(parameter: str, count: int, minimum: int, maximum: int = 100_000) -> None:
    """Raise ValueError if `count` is out of range, before memory is allocated for it."""
    if not minimum <= count <= maximum:
        raise ValueError(
            f"{parameter} is {count}, but must be at least {minimum} and at most {maximum:,}."
        )


class Shape(NamedTuple):
    """A gene's layout: any symbol before index `head`, then only terminals up to `length`."""

    head: int
    length: int


@lru_cache(maxsize=256, typed=True)  # Genes share one instance, in memory and in pickles.
def make_gene_shape(head_length: int, max_arity: int) -> Shape:
    """Add a tail of `head_length * (max_arity - 1) + 1` terminals, which completes any head."""
    check_count("head_length", head_length, 0)
    length = head_length * max(max_arity, 1) + 1
    check_count(f"The gene length for {head_length=}, {max_arity=}", length, 1, _MAX_GENE_LENGTH)
    return Shape(head_length, length)


def get_arity(symbol: Any) -> int:
    """Return `symbol.arity`, or 0 if it has none. The engine overloads this for tokens."""
    return getattr(symbol, "arity", 0)


def decode_tree(symbols: Any, starts: Any) -> int:
    """Fill `starts`, and return the size of the tree. The engine compiles this function.

    The arguments of symbol `i` are then `symbols[starts[i]:starts[i + 1]]`.
    """
    position, size = 0, 1
    while position < size:
        starts[position] = size
        size += get_arity(symbols[position])
        position += 1
    starts[position] = size
    return size


def get_expressed_length(symbols: Iterable[Any]) -> int:
    """Return only the size of the tree. In Python, this is much faster than `decode_tree`."""
    size = 1
    for length, symbol in enumerate(symbols, 1):
        size += symbol.arity
        if length == size:
            return length
    raise ValueError(_INCOMPLETE_MESSAGE)


def get_argument_starts(symbols: Sequence[Any]) -> list[int]:
    """Return the `starts` of `decode_tree`: one index for each expressed symbol, and the size."""
    starts = [0] * (len(symbols) + 1)
    try:
        return starts[: decode_tree(symbols, starts) + 1]
    except IndexError:
        raise ValueError(_INCOMPLETE_MESSAGE) from None


def get_depth(starts: Any) -> int:
    """Count the levels of a decoded tree."""
    depth, level_end = 1, 1
    while starts[level_end] > level_end:
        depth, level_end = depth + 1, starts[level_end]
    return depth


def fold_tree[Result](
    symbols: Sequence[Any], visit: Callable[[Any, list[Result]], Result]
) -> Result:
    """Call `visit(symbol, argument_results)` from the leaves to the root, without recursion."""
    starts = get_argument_starts(symbols)
    results: list[Result] = [None] * (len(starts) - 1)  # type: ignore[list-item]
    for position in range(len(results) - 1, -1, -1):
        start = starts[position]
        results[position] = visit(symbols[position], results[start:])
        del results[start:]  # The arguments are always last. Deleting them frees large arrays.
    return results[0]


def list_level_order[Node](
    root: Node, get_children: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """List the nodes of a linked tree in Karva order."""
    nodes = [root]
    for node in nodes:
        nodes.extend(get_children(node))
    return nodes
