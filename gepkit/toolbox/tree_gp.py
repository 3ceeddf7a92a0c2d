"""Tree GP's initialisation and operators, on Karva genes.

A gene's head bounds its tree. An edit whose result would not fit is retried, and abandoned after
`_MAX_ATTEMPTS`.
"""

import random
from typing import Any

from gepkit.core.alphabet import Alphabet, draw_index, draw_symbol, instantiate_symbol
from gepkit.core.chromosome import Chromosome
from gepkit.core.gene import Gene, require_no_rnc
from gepkit.core.karva import get_argument_starts, get_expressed_length, make_gene_shape
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import copy_symbols
from gepkit.operators.subtrees import Subtree, replace_subtree
from gepkit.toolbox.operator_support import apply_crossover, get_gene_pset

_MAX_ATTEMPTS = 10
_FUNCTION_BIAS = 0.9  # Koza's: most nodes are leaves, and swapping two of those does little.


def ramped_half_and_half(
    pset: PrimitiveSet, head_length: int, min_depth: int = 2, max_depth: int = 4
) -> Gene:
    """Draw a gene by the full or the grow method, with a tree depth in the given range.

    The unexpressed rest of the gene holds random terminals.
    """
    if not 0 <= min_depth <= max_depth:
        raise ValueError(f"min_depth is {min_depth}, but must be from 0 to max_depth, {max_depth}.")
    require_no_rnc(pset)
    gene = Gene.__new__(Gene)
    gene.shape = make_gene_shape(head_length, pset.max_arity)
    grown = pset.alphabet
    full = Alphabet(grown.functions, grown.terminals, float(bool(grown.functions)))
    depth = min_depth + draw_index(max_depth - min_depth + 1, random)
    is_full = random.random() < 0.5
    expressed = 1
    for level in range(depth + 1):
        alphabet = full if is_full or level == 0 else grown
        head = head_length if level < depth else 0
        for position in range(len(gene), expressed):
            gene.append(symbol := draw_symbol(alphabet, position < head, random))
            expressed += symbol.arity
    padding = random.choices(grown.terminals, k=gene.shape.length - expressed)
    if pset.ephemerals:
        padding = [instantiate_symbol(terminal, random) for terminal in padding]
    gene += padding
    return gene


def crossover_subtree[Individual: Chromosome](
    ind1: Individual, ind2: Individual
) -> tuple[Individual, Individual]:
    """Exchange a subtree between the genes at one index."""
    return apply_crossover(_exchange_subtrees, ind1, ind2)


def mutate_point[Individual: Chromosome](
    individual: Individual, pset: PrimitiveSet
) -> tuple[Individual]:
    """Replace one expressed symbol by another of the same arity."""
    gene = individual[draw_index(len(individual), random)]
    position = draw_index(get_expressed_length(gene), random)
    pset = get_gene_pset(gene, individual, pset)
    old = gene[position]
    if old.arity == 0:
        gene[position] = draw_symbol(pset.alphabet, False, random)
    elif others := [new for new in pset.functions if new.arity == old.arity and new.key != old.key]:
        gene[position] = others[draw_index(len(others), random)]
    return (individual,)


def mutate_hoist[Individual: Chromosome](individual: Individual) -> tuple[Individual]:
    """Replace a subtree by one of its own subtrees, which shrinks the tree."""
    gene = individual[draw_index(len(individual), random)]
    starts = get_argument_starts(gene)
    for _ in range(_MAX_ATTEMPTS):
        target = _draw_subtree(gene, starts)
        inner = target.root
        while gene[inner].arity and (inner == target.root or random.random() < 0.5):
            inner = starts[inner] + draw_index(gene[inner].arity, random)
        if child := _build_child(target, Subtree(gene, starts, inner)):
            _write_expression(gene, child)
            break
    return (individual,)


def _exchange_subtrees(genome: Any, other: Any, rng: Any) -> None:
    index = draw_index(len(genome), rng)
    gene, mate = genome[index], other[index]
    starts, mate_starts = get_argument_starts(gene), get_argument_starts(mate)
    for _ in range(_MAX_ATTEMPTS):
        first, second = _draw_subtree(gene, starts), _draw_subtree(mate, mate_starts)
        if (child := _build_child(first, second)) and (mate_child := _build_child(second, first)):
            _write_expression(gene, child)
            _write_expression(mate, mate_child)
            return


def _draw_subtree(gene: Gene, starts: list[int]) -> Subtree:
    size = len(starts) - 1
    root = draw_index(size, random)
    if size > 1 and random.random() < _FUNCTION_BIAS:
        while not gene[root].arity:
            root = draw_index(size, random)
    return Subtree(gene, starts, root)


def _build_child(target: Subtree, donor: Subtree) -> list[Any] | None:
    """Return the gene of `target` with `donor` substituted, or None if that does not fit."""
    child = list(target.symbols)
    return child if replace_subtree(target, donor, child, target.symbols.shape) else None


def _write_expression(gene: Gene, symbols: list[Any]) -> None:
    length = get_expressed_length(symbols)
    gene[:length] = copy_symbols(symbols[:length])
