"""Traversal of the program that a K-expression, a gene or a chromosome expresses."""

from collections.abc import Callable
from typing import Any

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.gene import Gene
from gepkit.core.karva import fold_tree, get_expressed_length
from gepkit.core.kexpression import KExpression
from gepkit.core.linking import Linker, get_linker_name, link_outputs
from gepkit.core.symbols import Function, GeneOutput

Genotype = Chromosome | Gene | KExpression


class LinkerSymbol(Function):
    """One call of a chromosome's linker. It belongs to no primitive set."""

    def __init__(self, linker: Linker, arity: int) -> None:
        super().__init__(get_linker_name(linker), arity, linker)


def expressed_size(genotype: Genotype) -> int:
    """Count the expressed symbols of all genes. Calls of the linker are not counted."""
    genes = genotype if isinstance(genotype, Chromosome) else [genotype]
    return sum(map(get_expressed_length, genes))


def fold_outputs[Result](
    genotype: Genotype,
    visit: Callable[[Any, list[Result]], Result],
    visit_gene: Callable[[int, Result], Result] = lambda index, result: result,
) -> list[Result]:
    """Apply `fold_tree` across the genes and the linker or cells, and return each output's result.

    `visit_gene(index, result)` may replace the result of each ordinary gene.
    """
    genes = genotype if isinstance(genotype, Chromosome) else [genotype]
    expressions = [gene.kexpression if isinstance(gene, Gene) else gene for gene in genes]

    def fold_gene(index: int) -> Result:
        return visit_gene(index, fold_tree(expressions[index], visit))

    if isinstance(genotype, HomeoticChromosome):

        def visit_cell(symbol: Any, arguments: list[Result]) -> Result:
            if isinstance(symbol, GeneOutput):
                return fold_gene(genotype.get_adf_index(symbol))
            return visit(symbol, arguments)

        return [fold_tree(cell, visit_cell) for cell in expressions[genotype.n_adfs :]]
    outputs = [fold_gene(index) for index in range(len(expressions))]
    linker = getattr(genotype, "linker", None)
    if linker is None:
        return outputs
    return [
        link_outputs(linker, outputs, lambda *args: visit(LinkerSymbol(linker, len(args)), [*args]))
    ]
