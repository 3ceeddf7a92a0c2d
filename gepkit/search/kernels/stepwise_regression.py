"""The linker: least squares on a parent's genes and one new gene, with backward elimination."""

import math
from typing import Any

from gepkit.engine.jit import compile_inline
from gepkit.search.kernels import settings
from gepkit.search.kernels.design_matrix import LinearProblem, compute_score
from gepkit.search.kernels.linear_algebra import compute_dot_product, copy_submatrix, sweep_pivot
from gepkit.search.kernels.population import Population, get_new_gene_index


@compile_inline
def link_new_gene(
    population: Population, problem: LinearProblem, parent: Any, replaced: int
) -> bool:
    """Make the child from `parent`, without its gene at position `replaced`, and the new gene.

    Return whether the new gene survives backward elimination.
    """
    state = population.state[0]
    child, swept, is_selected = state.child, state.swept, state.is_selected
    _append_new_gene(population, problem, parent, child)
    copy_submatrix(swept, child.products, child.n_genes + 1)
    # The new gene is swept first, so that it displaces a gene that is collinear with it.
    for position in range(child.n_genes - 1, -1, -1):
        is_independent = swept[position + 1, position + 1] > settings.COLLINEARITY_TOLERANCE
        is_selected[position] = position != replaced and is_independent
        if is_selected[position]:
            sweep_pivot(swept, child.n_genes + 1, position + 1)
    return _eliminate_genes(population.genes, problem, state)


@compile_inline
def _append_new_gene(
    population: Population, problem: LinearProblem, parent: Any, child: Any
) -> None:
    """Copy the genes and the Gram matrix of `parent` to `child`, and extend both."""
    new_row, new_index = parent.n_genes + 1, get_new_gene_index(population)
    gram, column = child.products, population.columns[new_index]
    copy_submatrix(gram, parent.products, new_row)
    child.n_genes = new_row
    for position in range(new_row):
        child.genes[position] = parent.genes[position] if position < parent.n_genes else new_index
        product = compute_dot_product(column, population.columns[child.genes[position]])
        gram[new_row, position + 1] = gram[position + 1, new_row] = product
    gram[new_row, 0] = gram[0, new_row] = compute_dot_product(column, problem.target)
    gram[new_row, new_row] += population.genes[new_index].ridge


@compile_inline
def _eliminate_genes(genes: Any, problem: LinearProblem, state: Any) -> bool:
    """Remove the least useful gene while that lowers the score, or the child exceeds a limit."""
    child, swept, is_selected = state.child, state.swept, state.is_selected
    while True:
        gene_count = _sum_selected_genes(genes, state)
        child.error = max(swept[0, 0], 0.0) + problem.error_floor
        child.score = compute_score(problem, child.error, child.cost)
        weakest, reduced_score = 0, math.inf
        for position in range(child.n_genes):
            if is_selected[position]:
                increase = swept[position + 1, 0] ** 2 / swept[position + 1, position + 1]
                cost = child.cost - genes[child.genes[position]].cost - settings.LINK_NODES
                score = compute_score(problem, child.error + increase, cost)
                if score <= reduced_score:
                    weakest, reduced_score = position, score
        # A single gene may need no coefficient.
        max_size = problem.max_size + (settings.LINK_NODES if gene_count == 1 else 0)
        is_within_limits = child.size <= max_size and gene_count <= problem.max_genes
        if child.score < reduced_score and is_within_limits:
            return True
        if weakest == child.n_genes - 1:
            return False
        is_selected[weakest] = False
        sweep_pivot(swept, child.n_genes + 1, weakest + 1)


@compile_inline
def _sum_selected_genes(genes: Any, state: Any) -> int:
    """Set the child's size, cost and hash from its selected genes, and return their count."""
    child, gene_count = state.child, 0
    child.size = child.cost = child.structure_hash = 0
    for position in range(child.n_genes):
        if state.is_selected[position]:
            gene, gene_count = genes[child.genes[position]], gene_count + 1
            child.size += gene.size + settings.LINK_NODES
            child.cost += gene.cost + settings.LINK_NODES
            child.structure_hash += gene.structure_hash
    return gene_count


@compile_inline
def compact_child(state: Any) -> None:
    """Delete the eliminated genes from the child and its Gram matrix, and set its coefficients."""
    child = state.child
    order, gene_count = child.n_genes + 1, 0
    for position in range(child.n_genes):
        if state.is_selected[position]:
            child.genes[gene_count] = child.genes[position]
            child.coefficients[gene_count] = state.swept[position + 1, 0]
            gene_count += 1
            for other in range(order):
                child.products[gene_count, other] = child.products[position + 1, other]
            for other in range(order):
                child.products[other, gene_count] = child.products[other, position + 1]
    child.n_genes = gene_count
