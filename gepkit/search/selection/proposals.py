"""Chromosomes outside their islands, and the encoding of a formula as one."""

from collections.abc import Collection
from typing import NamedTuple

from gepkit.engine import tokens
from gepkit.formula.expression import Symbol, Tree, count_nodes, flatten_tree
from gepkit.formula.simplification import split_factors, split_terms
from gepkit.functions import Builtin
from gepkit.search.kernels.population import GENE_SHAPE
from gepkit.search.kernels.settings import MAX_GENES
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.link_functions import PRODUCT, FittedLinker


class Proposal(NamedTuple):
    """A chromosome that an island reports."""

    linker: FittedLinker
    genes: tuple[tuple[int, ...], ...]
    """The expressed tokens of each."""
    size: int
    risk: float
    """Of its formula, as the island estimates it."""
    derived_inputs: tuple[Tree, ...] = ()
    """What the genes' inputs beyond the dataset's columns stand for."""

    @property
    def key(self) -> int:
        """Equal for proposals that give the same formula."""
        return hash((self.linker, self.derived_inputs, frozenset(self.genes)))


CONSTANT = Proposal(FittedLinker(1), genes=(), size=1, risk=0.0)


def encode_formula(tree: Tree, sample: Sample, functions: Collection[Builtin]) -> Proposal:
    """Make a gene of each term or factor. One that no gene can hold becomes a derived input."""

    def is_encodable(position: int, symbol: Symbol) -> bool:
        if isinstance(symbol, Builtin):
            return position < GENE_SHAPE.head and symbol in functions
        if isinstance(symbol, str):
            return sample.is_untransformed(symbol)
        return 1e-30 < abs(symbol) < 1e30

    parts, power = [term for term in split_terms(tree) if term != 1], 1
    if len(split_terms(tree)) == 1 and any(function.name == "pow" for function in functions):
        parts, power = list(split_factors(tree, sample.positive).exponents), PRODUCT
    if len(parts) > MAX_GENES:
        parts, power = [tree], 1
    genes, derived = [], list[Tree]()
    for part in parts:
        formula = flatten_tree(part)
        if all(is_encodable(*pair) for pair in enumerate(formula)):
            gene = (tokens.pack_symbol(s, sample.names, sample.functions) for s in formula)
            genes.append(tuple(gene))
        else:
            genes.append((tokens.INPUT + len(sample.names) + len(derived),))
            derived.append(sample.rescale_tree(part))
    return Proposal(FittedLinker(power), tuple(genes), count_nodes(tree), 0.0, tuple(derived))
