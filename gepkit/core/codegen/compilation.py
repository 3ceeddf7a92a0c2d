"""Resolving a genotype's symbols and scheduling its genes."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.codegen.program import Step, make_program
from gepkit.core.codegen.runners import Runner, get_runner
from gepkit.core.gene import Gene
from gepkit.core.genotype import Genotype
from gepkit.core.linking import Linker, get_linker_arity, link_outputs
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import GeneOutput

type _Schedule = list[tuple[int, Runner | None, list[int]]]
"""Each step's result slot and, for a call of the linker, its runner and its argument slots."""


def compile_(individual: Genotype, pset: PrimitiveSet) -> Any:
    """Return `to_function(individual, pset)` or, for one gene and no inputs, its value."""
    function = compile_with_adapter(individual, pset, None)
    if pset.input_names or (isinstance(individual, Chromosome) and len(individual) > 1):
        return function
    return function()


def to_function(individual: Genotype, pset: PrimitiveSet) -> Callable[..., Any]:
    """Return a function that takes the inputs in the order of `pset.input_names`, or by keyword.

    Arguments are evaluated left to right, depth first. Several outputs are returned as a tuple.
    """
    return compile_with_adapter(individual, pset, None)


def compile_with_adapter(
    individual: Genotype, pset: PrimitiveSet, adapt: Callable[[Any, int], Any] | None
) -> Callable[..., Any]:
    """Like `to_function`, with `adapt(value, arity)` for each function, linker and constant."""
    genes: list[Any] = individual if isinstance(individual, Chromosome) else [individual]
    functions, linker = pset.globals, getattr(individual, "linker", None)
    if linker is None and isinstance(individual, HomeoticChromosome):
        schedule, output_slots = _schedule_cells(individual)
    else:
        schedule, output_slots = _schedule_linker(linker, len(genes))
    if adapt:
        symbols = pset.functions + (pset.cell_set.functions if pset.cell_set else [])
        functions = {symbol.name: adapt(functions[symbol.name], symbol.arity) for symbol in symbols}
        if linker is not None:
            linker = adapt(linker, get_linker_arity(linker, len(genes)))
    slots: list[Any] = []
    steps = [
        (slot, runner, [linker, *argument_slots])
        if runner
        else _resolve_gene(slot, genes[~slot], pset, functions, slots)
        for slot, runner, argument_slots in schedule
    ]
    if adapt:
        slots = [adapt(constant, 0) for constant in slots]
    slots += [None] * len(genes)
    return make_program(pset.input_names, slots, steps, output_slots)


def _resolve_gene(
    result_slot: int, gene: Any, pset: PrimitiveSet, functions: dict[str, Any], constants: list[Any]
) -> Step:
    """Map each expressed symbol to a callable or a slot, and append constants to `constants`.

    This loop is most of the cost of compiling, so it also does the work of `get_expressed_length`.
    """
    slots, nodes, arities, n_missing, n_rncs = pset.slots, [], [], 1, 0
    for symbol in gene:
        arities.append(arity := symbol.arity)
        key = symbol.key
        if arity:
            nodes.append(functions[key] if key in functions else pset.get_definition(symbol))
            n_missing += arity - 1
            continue
        if key in slots:
            nodes.append(slots[key])
        else:
            nodes.append(len(pset.input_names) + len(constants))
            if key is None:
                constants.append(symbol.value)
            elif symbol.is_rnc and isinstance(gene, Gene):
                constants.append(gene.get_constant(n_rncs))
                n_rncs += 1
            else:
                constants.append(pset.get_definition(symbol))
        n_missing -= 1
        if not n_missing:
            break
    return result_slot, get_runner(*arities), nodes


def _schedule_cells(individual: HomeoticChromosome) -> tuple[_Schedule, list[int]]:
    """Schedule each referenced ADF once, then the cells. Also return the output slots."""
    symbols = [symbol for cell in individual.cells for symbol in cell.kexpression]
    adfs = {individual.get_adf_index(symbol) for symbol in symbols if type(symbol) is GeneOutput}
    cells = range(individual.n_adfs, len(individual))
    return [(~index, None, []) for index in (*sorted(adfs), *cells)], [~index for index in cells]


@lru_cache(maxsize=256)
def _schedule_linker(linker: Linker | None, n_genes: int) -> tuple[_Schedule, list[int]]:
    """Schedule each call of `linker` directly after its arguments. Also return the output slots."""

    def append_call(*schedules: _Schedule) -> _Schedule:
        slots = [schedule[-1][0] for schedule in schedules]
        # The result overwrites the first argument, which is not read again.
        return [*chain(*schedules), (slots[0], get_runner(len(slots), *[0] * len(slots)), slots)]

    genes: _Schedule = [(~index, None, []) for index in range(n_genes)]
    if linker is None:
        return genes, [~index for index in range(n_genes)]
    return link_outputs(linker, [[step] for step in genes], append_call), [~0]
