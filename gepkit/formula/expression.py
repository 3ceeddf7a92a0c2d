"""Formulas as data: nested while they are built, and in level order once they are done."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gepkit.core.karva import fold_tree, list_level_order
from gepkit.functions import Builtin, builtin_named

type Symbol = Builtin | str | float
"""A function, the name of a variable, or a number."""

type Formula = tuple[Symbol, ...]
"""The symbols of a tree in level order: a K-expression."""


class Call(NamedTuple):
    """A function applied to its arguments."""

    function: Builtin
    arguments: tuple[Tree, ...]


type Tree = Call | str | float


def _propagate_freedom(operation: Callable[..., Any]) -> Callable[..., Any]:
    def apply_operation(*operands: Any) -> Any:
        result = operation(*operands)
        return result if result is NotImplemented else make_free(result)

    return apply_operation


class FreeConstant(float):
    """A number whose value is fitted to data. Any other float in a formula is fixed.

    Arithmetic on a free constant gives a free constant, so algebra preserves the distinction. It
    never equals a fixed number, so neither a cache nor a dictionary of terms confuses the two.
    """

    __slots__ = ()
    __hash__ = float.__hash__
    __add__ = __radd__ = _propagate_freedom(float.__add__)
    __mul__ = __rmul__ = _propagate_freedom(float.__mul__)
    __sub__, __rsub__ = map(_propagate_freedom, (float.__sub__, float.__rsub__))
    __truediv__, __rtruediv__ = map(_propagate_freedom, (float.__truediv__, float.__rtruediv__))
    __neg__, __abs__ = map(_propagate_freedom, (float.__neg__, float.__abs__))

    def __eq__(self, other: object) -> bool:
        return type(other) is FreeConstant and float.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def make_free(value: float) -> float:
    """Mark a value as fitted. Zero and ±1 stay fixed, as the results of `c - c` and `c/c`."""
    return float(value) if value in (0, 1, -1) else FreeConstant(value)


def is_free(symbol: object) -> bool:
    return type(symbol) is FreeConstant


def inherit_freedom(value: float, *sources: object) -> float:
    """Mark a value as free if any number that it was computed from is."""
    return make_free(value) if any(map(is_free, sources)) else value


def count_free(tree: Tree) -> int:
    return sum(map(count_free, tree.arguments)) if isinstance(tree, Call) else is_free(tree)


def map_constants(tree: Tree, function: Callable[[float], float]) -> Tree:
    """Replace each number by `function` of it."""
    if isinstance(tree, Call):
        return Call(tree.function, tuple(map_constants(a, function) for a in tree.arguments))
    return function(tree) if isinstance(tree, float) else tree


def make_call(name: str, *arguments: Tree) -> Call:
    """Apply the built-in of that name."""
    return Call(builtin_named(name), arguments)


def match_call(name: str, tree: Tree) -> tuple[Tree, ...]:
    """Return the arguments of a tree that calls the named function, and else none."""
    return tree.arguments if isinstance(tree, Call) and tree.function.name == name else ()


def flatten_tree(tree: Tree) -> Formula:
    """Write a tree in level order."""
    nodes: list[Tree] = list_level_order(tree, lambda n: n.arguments if isinstance(n, Call) else ())
    return tuple(node.function if isinstance(node, Call) else node for node in nodes)


def count_nodes(tree: Tree) -> int:
    return 1 + sum(map(count_nodes, tree.arguments)) if isinstance(tree, Call) else 1


def get_inputs(*trees: Tree) -> set[str]:
    """Collect the names in some trees."""
    return {symbol for tree in trees for symbol in flatten_tree(tree) if isinstance(symbol, str)}


def substitute_inputs(tree: Tree, replacements: Mapping[str, Tree]) -> Tree:
    """Replace some variables by trees."""
    if isinstance(tree, Call):
        return Call(
            tree.function, tuple(substitute_inputs(a, replacements) for a in tree.arguments)
        )
    return replacements.get(tree, tree) if isinstance(tree, str) else tree


def build_tree(formula: Formula) -> Tree:
    """Read a formula into a tree."""
    return fold_tree(formula, make_node)


def list_reading_order(formula: Formula) -> list[int]:
    """List the positions of a formula's variables and numbers, in the order of its text."""
    positions = reversed(range(len(formula)))  # The order in which `fold_tree` visits them.

    def collect_leaves(_: Symbol, arguments: list[list[int]]) -> list[int]:
        position = next(positions)
        return [leaf for argument in arguments for leaf in argument] or [position]

    return fold_tree(formula, collect_leaves)


def make_node(symbol: Symbol, arguments: list[Tree]) -> Tree:
    return Call(symbol, tuple(arguments)) if isinstance(symbol, Builtin) else symbol


def evaluate_formula(formula: Formula, columns: Mapping[str, Any]) -> Any:
    """Compute a formula with NumPy. It is NaN or infinite where undefined; a constant is scalar."""
    # Read backwards, level order is a queue: each function's arguments are the oldest results.
    values: deque[Any] = deque()
    push, pop = values.append, values.popleft
    with np.errstate(all="ignore"):
        for symbol in reversed(formula):
            if not isinstance(symbol, Builtin):
                push(columns[symbol] if isinstance(symbol, str) else np.float64(symbol))
            elif symbol.arity == 2:
                last = pop()
                push(symbol.apply(pop(), last))
            else:
                push(symbol.apply(*[pop() for _ in range(symbol.arity)][::-1]))
    return values[0]


def evaluate_node(symbol: Symbol, arguments: list[Any], columns: Mapping[str, Any]) -> Any:
    """Compute one symbol from the values of its arguments."""
    if isinstance(symbol, Builtin):
        return symbol.apply(*arguments)
    return columns[symbol] if isinstance(symbol, str) else np.float64(symbol)
