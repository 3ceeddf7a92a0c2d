"""The variation step of a generation: cloning the parents and applying the operators."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from types import FunctionType
from typing import Any, NamedTuple

from gepkit.core.symbols import EphemeralTerminal
from gepkit.toolbox import tree_gp, variation
from gepkit.toolbox.breeding.batch_operators import BATCH_OPERATORS, can_batch
from gepkit.toolbox.cloning import clone, clone_chromosomes, has_default_copy
from gepkit.toolbox.fitness.evaluation import get_declared_attribute
from gepkit.toolbox.selection import is_builtin_selector
from gepkit.toolbox.state.interpreter import pause_garbage_collector
from gepkit.toolbox.toolbox import get_function, unwrap_function

_OPERATOR_PREFIXES = ("mut", "cx", "mate")

# These keep an individual's dimensions, and replace ephemeral constants instead of modifying them.
_BUILTIN_OPERATORS = {
    *BATCH_OPERATORS,
    variation.gene_transpose,
    tree_gp.crossover_subtree,
    tree_gp.mutate_point,
    tree_gp.mutate_hoist,
}


class RegisteredOperator(NamedTuple):
    function: Any
    probability: float
    parent_count: int


def vary_population(
    parents: Sequence[Any],
    toolbox: Any,
    deterministic: bool | None = None,
    *,
    is_isolated: bool = False,
) -> list[Any]:
    """Clone `parents`, apply the toolbox's operators, and invalidate the fitness of varied clones.

    Every `mut*` operator is applied to each clone, and then every `cx*` operator to each
    neighbouring pair, with its probability in `toolbox.pbs`.

    With `deterministic`, a clone that still expresses its parent's formula keeps its fitness. It
    defaults to true for gepkit's fitness classes. `is_isolated` is internal to `Evolution.run`.
    """
    operators = list_operators(toolbox)
    if deterministic is None:
        deterministic = get_declared_attribute(toolbox.evaluate, "deterministic")
    with pause_garbage_collector():
        offspring, is_batch = _clone_parents(list(parents), toolbox, is_isolated)
        varied_indices: set[int] = set()
        for operator in operators:
            if not (indices := _draw_indices(len(offspring), operator)):
                continue
            if is_batch and (apply_to_batch := _get_batch_function(operator.function)):
                apply_to_batch([offspring[index] for index in indices])
            else:
                _apply_operator(operator, offspring, indices, toolbox)
            is_batch = is_batch and _is_builtin_operator(operator.function)
            if len(varied_indices) < len(offspring):
                varied_indices.update(indices)
    for index in varied_indices:
        if not (deterministic and _is_unchanged(parents[index], offspring[index])):
            del offspring[index].fitness.values
    return offspring


def list_operators(toolbox: Any) -> list[RegisteredOperator]:
    """List the mutations and then the crossovers. Raise if an operator would never be applied."""
    if not hasattr(toolbox, "pbs"):
        raise TypeError("toolbox must be a gepkit.Toolbox, which stores each operator's rate.")
    for alias, function in vars(toolbox).items():
        has_prefix = alias.startswith((*_OPERATOR_PREFIXES, "cross")) and callable(function)
        if alias not in toolbox.pbs and (has_prefix or _is_builtin_operator(function)):
            raise ValueError(
                f"Operator {alias!r} has no rate, so it would never run. Register it with pb=, "
                "under a name that starts with 'mut' or 'cx'. A rate of 0 disables it."
            )
    operators = []
    for alias, probability in toolbox.pbs.items():
        if probability == 0:
            continue
        if not alias.startswith(_OPERATOR_PREFIXES) or not hasattr(toolbox, alias):
            raise ValueError(
                f"{alias!r} has a rate, but is not a registered operator whose name starts with "
                "'mut' (for one individual) or 'cx' (for a pair)."
            )
        if not 0 <= probability <= 1:
            raise ValueError(f"The rate of {alias!r} is {probability}, but must be from 0 to 1.")
        parent_count = 1 if alias.startswith("mut") else 2
        operators.append(RegisteredOperator(getattr(toolbox, alias), probability, parent_count))
    return sorted(operators, key=lambda operator: operator.parent_count)


def can_isolate(population: list[Any], toolbox: Any) -> bool:
    """Return whether generations would run no user code that could modify an individual.

    While that holds, clones can share ephemeral constants, and need no check of their structure.
    """
    return (
        get_declared_attribute(toolbox.evaluate, "is_read_only") is True
        and is_builtin_selector(toolbox.select)
        and all(_is_builtin_operator(operator.function) for operator in list_operators(toolbox))
        and unwrap_function(toolbox.clone) is clone
        and has_default_copy(population)
        and can_batch(population)
    )


def _clone_parents(parents: list[Any], toolbox: Any, is_isolated: bool) -> tuple[list[Any], bool]:
    """Return the clones, and whether the batch operators support them."""
    if is_isolated:
        return clone_chromosomes(parents, share_constants=True), True
    distinct = {id(parent): parent for parent in parents}.values()
    if unwrap_function(toolbox.clone) is not clone or not has_default_copy(distinct):
        return list(map(toolbox.clone, parents)), False
    return clone_chromosomes(parents, not _has_ephemerals(distinct)), can_batch(distinct)


def _has_ephemerals(individuals: Iterable[Any]) -> bool:
    symbols = chain.from_iterable(chain.from_iterable(individuals))
    return not {EphemeralTerminal}.isdisjoint(map(type, symbols))


def _is_builtin_operator(registered: Any) -> bool:
    function = get_function(registered)
    return type(function) is FunctionType and function in _BUILTIN_OPERATORS


def _get_batch_function(registered: Any) -> Callable[..., None] | None:
    if type(registered) is not partial or registered.args or not _is_builtin_operator(registered):
        return None
    batch_function = BATCH_OPERATORS.get(registered.func)
    return partial(batch_function, **registered.keywords) if batch_function else None


def _draw_indices(count: int, operator: RegisteredOperator) -> Sequence[int]:
    """Draw the indices of the individuals, or neighbouring pairs, that `operator` is applied to."""
    _, probability, parent_count = operator
    starts: Sequence[int] = range(0, count - parent_count + 1, parent_count)
    if probability < 1:
        draw_uniform = random.random
        starts = [index for index in starts if draw_uniform() < probability]
    return starts if parent_count == 1 else [i for start in starts for i in (start, start + 1)]


def _apply_operator(
    operator: RegisteredOperator, offspring: list[Any], indices: Sequence[int], toolbox: Any
) -> None:
    """Clone any result that replaces its argument: `gp.staticLimit` may return one object twice."""
    function, parent_count = unwrap_function(operator.function), operator.parent_count
    for index in indices[::parent_count]:
        if parent_count == 1:
            (first,) = function(offspring[index])
        else:
            first, second = function(offspring[index], offspring[index + 1])
            if second is not offspring[index + 1]:
                offspring[index + 1] = toolbox.clone(second)
        if first is not offspring[index]:
            offspring[index] = toolbox.clone(first)


def _is_unchanged(parent: Any, child: Any) -> bool:
    if len(parent) != len(child) or parent.linker is not child.linker:
        return False
    for index in range(len(parent)):  # Twice as fast as `all` of a `map`.
        if not parent[index].has_same_expression(child[index]):
            return False
    return bool(parent.fitness.wvalues == child.fitness.wvalues)  # An operator may swap parents.
