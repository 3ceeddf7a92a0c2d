"""Random sampling of symbols. The engine compiles these functions for arrays of tokens."""

from math import floor
from typing import Any, NamedTuple, Protocol

from gepkit.core.karva import Shape
from gepkit.core.symbols import EphemeralTerminal


class Rng(Protocol):
    """A source of uniform numbers in [0, 1), such as the `random` module or a NumPy generator."""

    def random(self) -> float: ...


class Alphabet(NamedTuple):
    """The symbols to sample from. A duplicate entry doubles a symbol's probability."""

    functions: Any
    terminals: Any
    function_share: float
    """The probability of a function at a head position."""


def draw_index(count: int, rng: Rng) -> int:
    """Draw an integer uniformly from `range(count)`."""
    return floor(rng.random() * count)  # In Python, twice as fast as `int`.


def instantiate_symbol(terminal: Any, rng: Rng) -> Any:
    """Draw a value if `terminal` is an ephemeral constant. The engine overloads this for tokens."""
    return terminal.draw_instance() if type(terminal) is EphemeralTerminal else terminal


def draw_symbol(alphabet: Alphabet, in_head: bool, rng: Rng) -> Any:
    """Draw any symbol for a head position, or a terminal for a tail position."""
    if in_head and rng.random() < alphabet.function_share:
        functions = alphabet.functions
        return functions[floor(rng.random() * len(functions))]
    terminals = alphabet.terminals
    return instantiate_symbol(terminals[floor(rng.random() * len(terminals))], rng)


def randomise_gene(gene: Any, shape: Shape, alphabet: Alphabet, rng: Rng) -> None:
    """Fill `gene` with random symbols. `draw_symbol` is inlined: calls would add 50% in Python."""
    (head_length, length), (functions, terminals, function_probability) = shape, alphabet
    n_functions, n_terminals = len(functions), len(terminals)
    for position in range(length):
        if position < head_length and rng.random() < function_probability:
            gene[position] = functions[floor(rng.random() * n_functions)]
        else:
            gene[position] = instantiate_symbol(terminals[floor(rng.random() * n_terminals)], rng)
