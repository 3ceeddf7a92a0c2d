"""Evaluation of trees by shape, which is the sequence of their symbols' arities.

A vectorised fitness calls each program once, too rarely to amortise compiling it. But shapes recur
in a population, so each shape is interpreted at first, and compiled to bytecode when it is hot.
"""

from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from gepkit.core.karva import get_argument_starts, get_depth

COMPILE_THRESHOLD = 40
"""The number of interpreted runs that cost about as much as compiling."""
MAX_COMPILED_DEPTH = 50
"""Deeper trees stay interpreted, because Python's compiler is recursive."""


class Runner:
    """Evaluates all trees of one shape. It stores no symbol, so it needs no invalidation."""

    __slots__ = ("_calls", "_leaves", "_n_runs", "arities", "is_compilable", "run")
    run: Callable[[list[Any], list[Any]], Any]
    """Takes `nodes`, with a callable or a slot index for each symbol, and `slots`."""

    def __init__(self, arities: tuple[int, ...]) -> None:
        self.arities = arities
        starts = get_argument_starts([SimpleNamespace(arity=n) for n in arities])
        self.is_compilable = get_depth(starts) <= MAX_COMPILED_DEPTH
        self._leaves = tuple([position for position, arity in enumerate(arities) if not arity])
        calls, stack = [], [0]
        while stack:  # Right-to-left pre-order, which is post-order in reverse.
            position = stack.pop()
            if arities[position]:
                calls.append((position, starts[position], arities[position]))
                stack += range(starts[position], starts[position + 1])
        self._calls = tuple(reversed(calls))
        self.run, self._n_runs = self._interpret_tree, 0

    def _interpret_tree(self, nodes: list[Any], slots: list[Any]) -> Any:
        self._n_runs += 1
        if self._n_runs == COMPILE_THRESHOLD and self.is_compilable:
            self.run = self._compile_shape(len(nodes))
        values = nodes.copy()
        for position in self._leaves:
            values[position] = slots[nodes[position]]
        for position, start, arity in self._calls:
            # Arguments are released immediately, since they may be large arrays.
            if arity == 2:
                values[position] = values[position](values[start], values[start + 1])
                values[start] = values[start + 1] = None
            else:
                values[position] = values[position](*values[start : start + arity])
                values[start] = None
        return values[0]

    def format_expression(self, operands: list[str]) -> str:
        """Join a Python expression for each leaf, and a call template for each function."""
        for position, start, arity in self._calls:
            operands[position] = operands[position].format(*operands[start : start + arity])
        return operands[0]

    def _compile_shape(self, size: int) -> Any:
        """Generate code such as `n0(slots[n1], slots[n2])`."""
        names = [f"n{position}" for position in range(size)]
        operands = [f"slots[{name}]" for name in names]
        for position, _, arity in self._calls:
            operands[position] = make_call_template(names[position], arity)
        body = f"{', '.join(names)}, = nodes; return {self.format_expression(operands)}"
        return compile_function(f"def function(nodes, slots): {body}")


def make_call_template(name: str, arity: int) -> str:
    return f"{name}({', '.join(['{}'] * arity)})"


def compile_function(source: str) -> Any:
    """Define `function`. The `source` is generated from positions, and has no text of a user's."""
    namespace: dict[str, Any] = {}
    # With shared globals, a warning from a primitive is shown once, and not once per shape.
    exec(compile(source, "<gepkit program>", "exec"), globals(), namespace)
    return namespace["function"]


@lru_cache(maxsize=2**13)
def get_runner(*arities: int) -> Runner:
    """Return the shared runner for the trees whose symbols have these arities."""
    return Runner(arities)
