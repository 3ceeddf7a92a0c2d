"""Subtree replacement in Karva notation."""

from typing import Any, NamedTuple

from gepkit.core.karva import Shape, get_arity


class Subtree(NamedTuple):
    """The subtree at `root` of a decoded gene."""

    symbols: Any
    starts: Any
    """The argument indices from `decode_tree`."""
    root: int


def replace_subtree(recipient: Subtree, donor: Subtree, child: Any, shape: Shape) -> bool:
    """Write the recipient's tree into `child`, with its subtree replaced by the donor's.

    Return whether the result fits `shape`; if not, `child` is invalid. The noncoding region of
    `child` is not modified.

    On each level of a tree, a subtree occupies one contiguous segment of the gene. So the child
    alternates between segments of the two genes.
    """
    size, n_consumed = 0, 0
    cut_start, cut_stop = recipient.root, recipient.root + 1
    donor_start, donor_stop = donor.root, donor.root + 1
    while cut_start < cut_stop or donor_start < donor_stop:
        size = _append_segment(child, size, shape, recipient.symbols, n_consumed, cut_start)
        size = _append_segment(child, size, shape, donor.symbols, donor_start, donor_stop)
        n_consumed = cut_stop
        cut_start, cut_stop = recipient.starts[cut_start], recipient.starts[cut_stop]
        donor_start, donor_stop = donor.starts[donor_start], donor.starts[donor_stop]
    tree_end = cut_stop
    while recipient.starts[tree_end] > tree_end:
        tree_end = recipient.starts[tree_end]
    return _append_segment(child, size, shape, recipient.symbols, n_consumed, tree_end) >= 0


def _append_segment(child: Any, size: int, shape: Shape, source: Any, start: int, stop: int) -> int:
    """Append `source[start:stop]`, and return the new size, or -1 if the tree violates `shape`."""
    if size < 0 or size + stop - start > shape.length:
        return -1
    for position in range(start, stop):
        if size >= shape.head and get_arity(source[position]) > 0:
            return -1
        child[size] = source[position]
        size += 1
    return size
