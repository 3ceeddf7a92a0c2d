"""The symbols that a policy emits, and which of them each slot of a K-expression may hold.

A gene is a row of indices into the vocabulary, padded with `PADDING`. The mask keeps every
expression within the row, so a gene needs no tail. The mask is compiled because it is computed
for each symbol of every sample.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine.jit import compile_callee, compile_entry_point
from gepkit.formula.expression import Formula, Symbol
from gepkit.functions import Builtin

type Genes = NDArray[np.int64]

PADDING = -1
CONTEXT_SIZE = 9
_NO_INVERSE = -2
_INVERSES = {"exp": "log", "log": "exp", "sqrt": "square", "square": "sqrt", "neg": "neg"}
_FLAGS = "is_enabled", "can_be_root", "is_periodic", "is_number"
_SYMBOL_DTYPE = np.dtype(
    [("arity", np.intp), ("inverse", np.intp), *((flag, np.bool_) for flag in _FLAGS)], align=True
)


class SlotInputs(NamedTuple):
    """What a policy is given for a range of positions, by gene and position."""

    context: NDArray[np.int64]
    """`CONTEXT_SIZE` indices into an embedding table."""
    mask: NDArray[np.bool_]
    """Whether each symbol is allowed. Past a gene's end, none is."""


class Vocabulary:
    """Functions, inputs and numbers. Any sequence that the mask allows is a valid gene."""

    def __init__(
        self,
        symbols: Sequence[Symbol],
        max_size: int,
        disabled: Collection[Symbol] = (),
        root: Symbol | None = None,
    ) -> None:
        """`disabled` symbols keep their index but are never emitted. `root` starts every gene."""
        self.symbols, self.max_size = tuple(symbols), max_size
        self.n_embeddings = CONTEXT_SIZE * (max(len(symbols), max_size) + 1)
        self._indices = {symbol: index for index, symbol in enumerate(symbols)}
        by_name = {s.name: index for s, index in self._indices.items() if isinstance(s, Builtin)}
        self._table = np.zeros(len(symbols), _SYMBOL_DTYPE)
        for row, symbol in zip(self._table, symbols, strict=True):
            row["is_enabled"], row["can_be_root"] = symbol not in disabled, root in (None, symbol)
            row["is_number"], row["inverse"] = isinstance(symbol, float), _NO_INVERSE
            if isinstance(symbol, Builtin):
                row["arity"], row["is_periodic"] = symbol.arity, symbol.periodic
                row["inverse"] = by_name.get(_INVERSES.get(symbol.name, ""), _NO_INVERSE)
        self.arities: NDArray[np.intp] = self._table["arity"]

    def allocate_genes(self, count: int) -> Genes:
        """Return genes that hold only padding."""
        return np.full((count, self.max_size), PADDING, np.int64)

    def describe_slots(self, genes: Genes, start: int, stop: int) -> SlotInputs:
        """Describe the positions from `start` to `stop`, given the symbols before each."""
        context = np.zeros((len(genes), stop - start, CONTEXT_SIZE), np.int64)
        mask = np.zeros((len(genes), stop - start, len(self.symbols)), np.bool_)
        parents = np.empty(2 * genes.shape[1] + 2, np.intp)
        _fill_slots(self._table, np.ascontiguousarray(genes), start, parents, context, mask)
        return SlotInputs(context, mask)

    def decode_gene(self, gene: Genes) -> Formula:
        """Return the formula that a gene expresses."""
        return tuple(self.symbols[index] for index in gene.tolist() if index != PADDING)

    def encode_formulas(self, formulas: Sequence[Formula]) -> tuple[Genes, NDArray[np.bool_]]:
        """Return a gene for each formula, and whether the mask allows it."""
        genes = self.allocate_genes(len(formulas))
        for gene, formula in zip(genes, formulas, strict=True):
            if len(formula) <= len(gene) and all(symbol in self._indices for symbol in formula):
                gene[: len(formula)] = [self._indices[symbol] for symbol in formula]
        mask = self.describe_slots(genes, 0, self.max_size).mask
        is_allowed = np.take_along_axis(mask, genes[:, :, None], axis=2)[:, :, 0]
        return genes, (genes[:, 0] != PADDING) & (is_allowed | (genes == PADDING)).all(axis=1)


class _Slot(NamedTuple):
    gene: Any
    parents: Any
    position: int
    size: int
    """The size of the expression if all of its open slots received terminals."""


@compile_entry_point
def _fill_slots(table: Any, genes: Any, start: int, parents: Any, context: Any, mask: Any) -> None:
    for row in range(len(genes)):
        gene, size = genes[row], 1
        parents[0] = parents[1] = -1
        for position in range(start + context.shape[1]):
            if position >= size:
                break
            if position >= start:
                slot = _Slot(gene, parents, position, size)
                _fill_context(slot, max(len(table), len(gene)) + 1, context[row, position - start])
                _fill_mask(slot, table, mask[row, position - start])
            if gene[position] == PADDING:
                break
            for _ in range(table[gene[position]].arity):
                parents[size], parents[size + 1], size = position, -1, size + 1


@compile_callee
def _fill_context(slot: _Slot, stride: int, context: Any) -> None:
    """Identify a slot's neighbours in the tree, which are far from it in level order."""
    position, parent = slot.position, slot.parents[slot.position]
    depth, ancestor = 0, parent
    while ancestor >= 0:
        depth, ancestor = depth + 1, slot.parents[ancestor]
    context[0] = _get_symbol(slot, position - 1)
    context[1] = _get_symbol(slot, parent)
    context[2] = _get_symbol(slot, _find_sibling(slot, position))
    context[3] = _get_symbol(slot, slot.parents[parent] if parent >= 0 else -1)
    context[4] = _get_symbol(slot, _find_sibling(slot, parent))
    context[5], context[6], context[7] = position, parent, depth
    context[8] = slot.size - position - 1
    for index in range(CONTEXT_SIZE):
        context[index] += index * stride + 1


@compile_callee
def _get_symbol(slot: _Slot, position: int) -> int:
    return int(slot.gene[position]) if 0 <= position < slot.position else PADDING


@compile_callee
def _find_sibling(slot: _Slot, position: int) -> int:
    if position > 0:
        for neighbour in (position - 1, position + 1):
            if slot.parents[neighbour] == slot.parents[position]:
                return neighbour
    return -1


@compile_callee
def _fill_mask(slot: _Slot, table: Any, mask: Any) -> None:
    """Mask oversized genes, nested inverse or periodic functions, and constant subtrees."""
    ancestor = slot.parents[slot.position]
    parent, has_periodic_ancestor = _get_symbol(slot, ancestor), False
    while ancestor >= 0:
        has_periodic_ancestor |= table[slot.gene[ancestor]].is_periodic
        ancestor = slot.parents[ancestor]
    sibling = _find_sibling(slot, slot.position)
    follows_number = 0 <= sibling < slot.position and table[slot.gene[sibling]].is_number
    for index in range(len(table)):
        symbol = table[index]
        is_too_large = slot.size + symbol.arity > len(slot.gene)
        is_nested = symbol.inverse == parent or (has_periodic_ancestor and symbol.is_periodic)
        is_constant = symbol.is_number and (sibling < 0 or follows_number)
        is_enabled = symbol.is_enabled and (symbol.can_be_root or slot.position > 0)
        mask[index] = is_enabled and not (is_too_large or is_nested or is_constant)
