"""Conversion of a formula to a chromosome of the toolbox."""

import operator
from collections.abc import Sequence
from typing import Any

from gepkit.core.chromosome import Chromosome
from gepkit.core.gene import Gene
from gepkit.core.karva import fold_tree, make_gene_shape
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import ConstantTerminal
from gepkit.formula.expression import (
    Formula,
    Symbol,
    Tree,
    build_tree,
    count_nodes,
    flatten_tree,
    make_call,
    make_node,
    match_call,
)
from gepkit.functions import Builtin
from gepkit.model.genotype import Translator


def make_primitive_set(formula: Formula, inputs: Sequence[str]) -> PrimitiveSet:
    """Make a primitive set of `inputs` and of the functions that `formula` uses."""
    pset = PrimitiveSet("model", inputs)
    for function in dict.fromkeys(symbol for symbol in formula if isinstance(symbol, Builtin)):
        name = function.name
        while name in inputs:
            name += "_"
        pset.add_function(getattr(function, "source", function.apply), function.arity, name)
    return pset


def write_chromosome(
    formula: Formula, pset: PrimitiveSet, head_length: int | None, n_genes: int, kind: Any
) -> Chromosome:
    """Distribute the terms of a sum over genes that are linked by addition. Spare genes are 0."""
    translator = Translator(pset)
    primitives: dict[Any, Any] = {
        _get_key(translator.translate_symbol(f)): f for f in pset.functions
    }
    primitives |= {t.name: t for t in pset.terminals if pset.is_input(t)}
    terms = [build_tree(formula)]
    while len(terms) < n_genes and (sums := [*filter(_split_sum, terms)]):
        terms.remove(largest := max(sums, key=count_nodes))
        terms += _split_sum(largest)
    terms += [0.0] * (n_genes - len(terms))
    genomes = [_encode_tree(term, primitives) for term in terms]
    min_head = max(i + 1 for genome in genomes for i, s in enumerate(genome) if s.arity or i == 0)
    if min_head > (head := min_head if head_length is None else head_length):
        raise ValueError(
            f"The formula needs a head of {min_head}, but head_length is {head}. "
            f"Increase it, or increase n_genes from {n_genes}."
        )
    length = make_gene_shape(head, pset.max_arity).length
    genes = [Gene.from_genome(g + g[-1:] * (length - len(g)), head) for g in genomes]
    chromosome: Chromosome = kind.from_genes(genes, operator.add if n_genes > 1 else None)
    return chromosome


def _get_key(symbol: Symbol) -> Any:
    return (symbol.name, symbol.arity) if isinstance(symbol, Builtin) else symbol


def _split_sum(tree: Tree) -> tuple[Tree, ...]:
    if operands := match_call("sub", tree):
        return operands[0], make_call("neg", operands[1])
    return match_call("add", tree)


def _encode_tree(tree: Tree, primitives: dict[Any, Any]) -> list[Any]:
    """List a tree's primitives in level order. A missing square or negation becomes a product."""

    def rewrite_node(symbol: Symbol, arguments: list[Tree]) -> Tree:
        if (key := _get_key(symbol)) in (("square", 1), ("neg", 1)) and key not in primitives:
            return make_call("mul", -1.0 if key[0] == "neg" else arguments[0], arguments[0])
        return make_node(symbol, arguments)

    formula = flatten_tree(fold_tree(flatten_tree(tree), rewrite_node))
    if missing := [s for s in formula if not (isinstance(s, float) or _get_key(s) in primitives)]:
        raise ValueError(f"The formula uses {missing[0]!r}, which is not in the primitive set.")
    return [primitives.get(_get_key(s)) or ConstantTerminal(s) for s in formula]
