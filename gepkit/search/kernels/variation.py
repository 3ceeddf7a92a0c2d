"""Variation of one gene, by the toolbox's own operators compiled for tokens."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.alphabet import Alphabet, draw_index, instantiate_symbol, randomise_gene
from gepkit.core.karva import Shape, decode_tree, get_arity
from gepkit.engine import tokens
from gepkit.engine.jit import compile_callee, compile_inline, substitute_function
from gepkit.engine.operators import compile_operators
from gepkit.operators import mutation, recombination, segments, transposition
from gepkit.operators.subtrees import Subtree, replace_subtree
from gepkit.search.kernels import settings
from gepkit.search.kernels.constant_templates import TEMPLATE_LENGTH, draw_constant
from gepkit.search.kernels.population import GENE_SHAPE

compile_operators()

# The rows of `VariationBuffers.genes`.
CHILD, DONOR, PARENT, _BRANCH, _WRAPPED = range(5)
# Indices into the weights in `settings`.
_MUTATE, _INVERT, _TRANSPOSE_IS, _TRANSPOSE_RIS, _RECOMBINE_ONCE, _RECOMBINE_TWICE = range(6)
_REPLACE_ROOT, _REPLACE_SUBTREE, _WRAP_SUBTREE, _WRAP_ROOT = range(4)
_PARENT_SUBTREE, _DONOR_SUBTREE, _DONOR_ROOT, _RANDOM_TERMINAL, _RANDOM_TREE = range(5)


class VariationBuffers(NamedTuple):
    """The symbols and constant templates to draw from, and scratch genes with their decodings."""

    alphabet: Alphabet
    templates: Any
    genes: NDArray[np.int64]
    starts: NDArray[np.intp]


def make_variation_buffers(alphabet: Alphabet, templates: Any) -> VariationBuffers:
    """Allocate scratch genes, each initialised to a valid gene."""
    genes = np.full((5, GENE_SHAPE.length), tokens.INPUT, np.int64)
    return VariationBuffers(
        alphabet, templates, genes, np.zeros((5, GENE_SHAPE.length + 1), np.intp)
    )


@substitute_function(instantiate_symbol)
def _instantiate_token(terminal: int, rng: Any) -> int:
    if terminal != tokens.RANDOM_CONSTANT:
        return terminal
    constants = settings.SIMPLE_CONSTANTS
    return tokens.pack_constant(constants[draw_index(len(constants), rng)])


@substitute_function(segments.exchange_genes)
def _exchange_genes(genome: Any, index: int, other: Any, other_index: int) -> None:
    segments.exchange_symbols(genome[index], other[other_index], 0, len(genome[index]))


@compile_inline
def copy_gene(target: Any, source: Any) -> None:
    for position in range(GENE_SHAPE.length):
        target[position] = source[position]


@compile_callee
def randomise_child(buffers: VariationBuffers, rng: Any) -> None:
    head_length = 1 + draw_index(settings.MAX_RANDOM_HEAD_LENGTH, rng)
    randomise_gene(
        buffers.genes[CHILD], Shape(head_length, GENE_SHAPE.length), buffers.alphabet, rng
    )


@compile_callee
def vary_gene(buffers: VariationBuffers, rng: Any) -> bool:
    """Vary the PARENT row into the CHILD row. Return whether the expression changed and fits."""
    genes = buffers.genes
    size = decode_tree(genes[PARENT], buffers.starts[PARENT])
    copy_gene(genes[CHILD], genes[PARENT])
    if rng.random() < settings.LINEAR_VARIATION_PROBABILITY:
        _apply_linear_operator(buffers, size, rng)
    elif not _apply_subtree_operator(buffers, size, rng):
        return False
    position = 0
    while position < size and genes[CHILD, position] == genes[PARENT, position]:
        position += 1
    return position < size


@compile_callee
def insert_constant_template(
    buffers: VariationBuffers, root: int, operand: int, operand_value: float, rng: Any
) -> bool:
    """Replace the CHILD row's subtree at `root` by a constant template of its subtree at `operand`.

    Return whether the result fits in a gene.
    """
    if len(buffers.templates) == 0:
        return False
    genes = buffers.genes
    template = buffers.templates[draw_index(len(buffers.templates), rng)]
    for position in range(TEMPLATE_LENGTH):
        genes[_BRANCH, position] = template.symbols[position]
    constant = draw_constant(template, operand_value, rng)
    genes[_BRANCH, template.constant_position] = tokens.pack_constant(constant)
    copy_gene(genes[PARENT], genes[CHILD])
    inner = _decode_subtree(buffers, PARENT, operand)
    placeholder = _decode_subtree(buffers, _BRANCH, template.operand_position)
    if not replace_subtree(placeholder, inner, genes[_WRAPPED], GENE_SHAPE):
        return False
    replaced = Subtree(inner.symbols, inner.starts, root)
    return replace_subtree(
        replaced, _decode_subtree(buffers, _WRAPPED, 0), genes[CHILD], GENE_SHAPE
    )


@compile_callee
def _decode_subtree(buffers: VariationBuffers, row: int, root: int) -> Subtree:
    decode_tree(buffers.genes[row], buffers.starts[row])
    return Subtree(buffers.genes[row], buffers.starts[row], root)


@compile_inline
def _draw_weighted_index(weights: tuple[int, ...], rng: Any) -> int:
    index, remainder = 0, draw_index(sum(weights), rng)
    while remainder >= weights[index]:
        index, remainder = index + 1, remainder - weights[index]
    return index


@compile_callee
def _apply_linear_operator(buffers: VariationBuffers, size: int, rng: Any) -> None:
    """Apply one of the classic GEP operators to the CHILD row."""
    child, donor = buffers.genes[CHILD : CHILD + 1], buffers.genes[DONOR : DONOR + 1]
    operator = _draw_weighted_index(settings.LINEAR_OPERATOR_WEIGHTS, rng)
    transposon_length = 1 + draw_index(settings.MAX_TRANSPOSON_LENGTH, rng)
    if operator == _MUTATE:
        mutation.mutate_symbols(
            child, Shape(GENE_SHAPE.head, size), buffers.alphabet, 1 / size, rng
        )
    elif operator == _INVERT:
        mutation.invert_segment(child, 0, min(size, GENE_SHAPE.head), rng)
    elif operator == _TRANSPOSE_IS:
        transposition.transpose_is(child, GENE_SHAPE, transposon_length, rng)
    elif operator == _TRANSPOSE_RIS:
        transposition.transpose_ris(child, GENE_SHAPE, transposon_length, rng)
    elif operator == _RECOMBINE_ONCE:
        recombination.recombine_one_point(child, donor, rng)
    else:
        recombination.recombine_two_point(child, donor, rng)


@compile_callee
def _apply_subtree_operator(buffers: VariationBuffers, size: int, rng: Any) -> bool:
    """Replace a subtree, or wrap it in a function. Return whether the result fits in a gene."""
    genes, starts = buffers.genes, buffers.starts
    position = draw_index(size, rng)
    inserted = _draw_subtree(buffers, size, rng)
    operator = _draw_weighted_index(settings.SUBTREE_OPERATOR_WEIGHTS, rng)
    is_root = operator in (_REPLACE_ROOT, _WRAP_ROOT)
    replaced = Subtree(genes[PARENT], starts[PARENT], 0 if is_root else position)
    if operator >= _WRAP_SUBTREE:
        if not _wrap_subtree(buffers, replaced, inserted, rng):
            return False
        inserted = Subtree(genes[_WRAPPED], starts[_WRAPPED], 0)
    return replace_subtree(replaced, inserted, genes[CHILD], GENE_SHAPE)


@compile_callee
def _draw_subtree(buffers: VariationBuffers, parent_size: int, rng: Any) -> Subtree:
    """Draw a subtree of the parent, a subtree of the donor, or a small random tree."""
    genes, starts = buffers.genes, buffers.starts
    source = _draw_weighted_index(settings.SUBTREE_SOURCE_WEIGHTS, rng)
    if source == _PARENT_SUBTREE:
        return Subtree(genes[PARENT], starts[PARENT], draw_index(parent_size, rng))
    if source <= _DONOR_ROOT:
        size = decode_tree(genes[DONOR], starts[DONOR])
        root = 0 if source == _DONOR_ROOT else draw_index(size, rng)
        return Subtree(genes[DONOR], starts[DONOR], root)
    max_head = settings.MAX_RANDOM_SUBTREE_HEAD_LENGTH
    head = 0 if source == _RANDOM_TERMINAL else 1 + draw_index(max_head, rng)
    randomise_gene(genes[_BRANCH], Shape(head, 2 * head + 1), buffers.alphabet, rng)
    return _decode_subtree(buffers, _BRANCH, 0)


@compile_callee
def _wrap_subtree(buffers: VariationBuffers, inner: Subtree, other: Subtree, rng: Any) -> bool:
    """Write a random function of `inner`, and of `other` if it is binary, to the _WRAPPED row."""
    genes, starts = buffers.genes, buffers.starts
    wrapped, partial = genes[_WRAPPED], genes[CHILD]
    functions = buffers.alphabet.functions
    wrapped[0] = functions[draw_index(len(functions), rng)]
    wrapped[1] = wrapped[2] = tokens.INPUT
    decode_tree(wrapped, starts[_WRAPPED])
    side = 1 + draw_index(get_arity(wrapped[0]), rng)
    if not replace_subtree(Subtree(wrapped, starts[_WRAPPED], side), inner, partial, GENE_SHAPE):
        return False
    if get_arity(wrapped[0]) == 1:
        copy_gene(wrapped, partial)
    else:
        decode_tree(partial, starts[CHILD])
        if not replace_subtree(
            Subtree(partial, starts[CHILD], 3 - side), other, wrapped, GENE_SHAPE
        ):
            return False
    decode_tree(wrapped, starts[_WRAPPED])
    return True
