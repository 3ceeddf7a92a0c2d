"""Seeding a toolbox's population with the transformer's formulas for a dataset."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gepkit.core.chromosome import Chromosome
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import ConstantTerminal
from gepkit.data.tables import validate_training_data
from gepkit.formula.expression import Call, Formula, Tree, flatten_tree
from gepkit.formula.simplification import build_sum, multiply_factors, split_terms
from gepkit.functions import BY_NAME, Builtin, find_builtin
from gepkit.model.conversion.to_chromosome import write_chromosome
from gepkit.neural.pigp import PIGP, TransformerAdviser
from gepkit.search.guide_fitting import refine_suggestions
from gepkit.search.guide_protocol import GuideProblem
from gepkit.search.problem.budget import Budget
from gepkit.utils.files import FilePath

_MAX_CANDIDATES = 64  # Each costs a refinement, and the lower ranks fit poorly.


def seed_population(
    population: Sequence[Chromosome],
    pset: PrimitiveSet,
    X: Any,
    y: Any,
    share: float = 0.1,
    weights: FilePath | None = None,
    device: str = "cpu",
) -> int:
    """Overwrite up to a fraction `share` of the individuals with the transformer's best formulas.

    Return the number overwritten. A formula is skipped if it needs a longer head, or a function or
    a constant that `pset` lacks. Constants become ephemeral if `pset` has an ephemeral terminal.
    `weights` and `device` are as for `PIGP`, and `random.seed` reproduces the result.
    """
    if not 0 <= share <= 1:
        raise ValueError(f"share is {share!r}, but must be from 0 to 1.")
    individuals = population[: round(share * len(population))]
    for linker in (individual.linker for individual in individuals if len(individual) > 1):
        if not linker or find_builtin(linker) != BY_NAME["add"]:
            raise ValueError(
                f"An individual's linker is {linker!r}, but must be operator.add unless it has "
                "only one gene."
            )
    builtins = (
        find_builtin(pset.get_definition(function), function.arity) for function in pset.functions
    )
    # A protected function equals the unprotected one wherever that is defined.
    substitutes = {BY_NAME[f.name.removeprefix("protected_")]: f for f in builtins if f}
    functions = [*substitutes, BY_NAME["pow"]]  # Integer powers can be expanded into products.
    trees = _generate_trees(PIGP(weights=weights, device=device), X, y, pset, functions)
    candidates = (_substitute_functions(tree, substitutes) for tree in trees)
    for n_seeded, individual in enumerate(individuals):
        if not any(_overwrite_genes(individual, tree, pset) for tree in candidates):
            return n_seeded
    return len(individuals)


def _generate_trees(
    guide: PIGP, X: Any, y: Any, pset: PrimitiveSet, functions: list[Builtin]
) -> Iterator[Tree]:
    """Yield distinct refined formulas, the best first."""

    def suggest_formulas(problem: GuideProblem) -> list[Formula]:
        adviser = TransformerAdviser(guide, problem, functions, rng)
        adviser.advise(Budget(), list)
        return adviser.fitter.list_best_formulas(_MAX_CANDIDATES)

    inputs, target, names = validate_training_data(X, y, pset.input_names)
    rng, seen = np.random.default_rng(random.getrandbits(64)), set()
    for trees in refine_suggestions(suggest_formulas, inputs, target, names, rng):
        fallbacks = [] if _has_random_constants(pset) else [*map(_remove_coefficients, trees)]
        for tree in trees + fallbacks:
            if tree not in seen:
                seen.add(tree)
                yield tree


def _remove_coefficients(tree: Tree) -> Tree:
    terms = split_terms(tree)
    return build_sum({term: float(np.sign(terms[term])) for term in terms if term != 1})


def _has_random_constants(pset: PrimitiveSet) -> bool:
    return bool(pset.ephemerals) or any(symbol.is_rnc for symbol in pset.terminals)


def _substitute_functions(tree: Tree, substitutes: dict[Builtin, Builtin]) -> Tree:
    if not isinstance(tree, Call):
        return tree
    arguments = tuple(_substitute_functions(argument, substitutes) for argument in tree.arguments)
    if tree.function.name == "pow" and tree.function not in substitutes and arguments[1] in (3, 4):
        return multiply_factors([arguments[0]] * (3 if arguments[1] == 3 else 4))
    return Call(substitutes.get(tree.function, tree.function), arguments)


def _overwrite_genes(individual: Chromosome, tree: Tree, pset: PrimitiveSet) -> bool:
    """Replace each gene's K-expression, and return whether the genes can express `tree`."""
    try:
        head_length, n_genes = individual.head_length, len(individual)
        genes = write_chromosome(flatten_tree(tree), pset, head_length, n_genes, Chromosome)
        expressions = [[_convert_constant(s, pset) for s in gene.kexpression] for gene in genes]
        for gene, symbols in zip(individual, expressions, strict=True):
            gene[: len(symbols)] = symbols
    except ValueError:
        return False
    if hasattr(individual, "fitness"):
        del individual.fitness.values
    return True


def _convert_constant(symbol: Any, pset: PrimitiveSet) -> Any:
    """Make a constant that `pset` lacks ephemeral, so that it can evolve."""
    if type(symbol) is not ConstantTerminal or symbol in pset.terminals:
        return symbol
    if pset.ephemerals:
        ephemeral = pset.ephemerals[0].draw_instance()
        ephemeral.value = symbol.value
        return ephemeral
    if _has_random_constants(pset) or symbol.value in (0, -1):  # An unused or a negated gene.
        return symbol
    raise ValueError(f"pset has no constant {symbol.value}.")
