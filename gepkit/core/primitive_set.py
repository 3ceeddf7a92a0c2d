"""The symbols of a problem, and their definitions."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from gepkit.core.alphabet import Alphabet
from gepkit.core.karva import check_count
from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.portable import make_portable
from gepkit.core.symbols import (
    ConstantTerminal,
    EphemeralTerminal,
    Function,
    GeneOutput,
    Primitive,
    RNCTerminal,
    SymbolTerminal,
    Terminal,
)
from gepkit.functions import real_pow

_get_arity = operator.attrgetter("arity")


class PrimitiveSet:
    """The functions and terminals of one problem. Any string is a valid name."""

    def __init__(
        self, name: str, input_names: Iterable[str], function_share: float | None = None
    ) -> None:
        """`function_share` is the probability of a function at a head position."""
        if function_share is not None and not 0 <= function_share <= 1:
            raise ValueError(f"function_share is {function_share}, but must be from 0 to 1.")
        self._function_share = function_share
        self.name = name
        self.input_names = list(input_names)
        self.functions: list[Function] = []
        self.terminals: list[Terminal] = []
        self.globals: dict[str, Any] = {}
        """The callable or value of each function and named terminal."""
        self.cell_set: PrimitiveSet | None = None
        """The symbols of homeotic genes, once `make_cell_set` has been called."""
        self.slots: dict[Any, int] = {name: slot for slot, name in enumerate(self.input_names)}
        """The slot index of each input and gene output in a compiled program, by symbol key."""
        self._alphabet: tuple[tuple[int, int], Alphabet] | None = None
        self._has_rnc: tuple[Any, bool] = None, False
        for slot, input_name in enumerate(self.input_names):
            self._validate_name(input_name, is_duplicate=self.slots[input_name] != slot)
            self.terminals.append(SymbolTerminal(input_name))

    def add_function(self, func: Callable[..., Any], arity: int, name: str | None = None) -> None:
        """Add a function of `arity` arguments, by default under its `__name__`."""
        if not callable(func):
            raise TypeError(f"func must be callable; got {func!r}.")
        name = getattr(func, "__name__", None) if name is None else name
        if name is None:
            raise ValueError(f"{func!r} has no __name__. Pass one as name=.")
        func = real_pow if arity == 2 and func in (operator.pow, pow) else func
        # A cell set and its parent may register the same function.
        if self.globals.get(name) is not func or Function(name, arity) in self.functions:
            self._require_unused_name(name)
        self.functions.append(Function(name, arity, func))
        self.globals[name] = func

    def add_constant_terminal(self, value: Any) -> None:
        """Add a fixed number or Boolean."""
        self.terminals.append(ConstantTerminal(value))

    def add_symbol_terminal(self, name: str, value: Any) -> None:
        """Add a value that is printed by name, such as `pi`."""
        self._require_unused_name(name)
        self.terminals.append(SymbolTerminal(name))
        self.globals[name] = value

    def add_ephemeral_terminal(self, name: str, gen: Callable[[], Any]) -> None:
        """Add a random constant. Each occurrence in a gene has a separate value from `gen()`.

        Adding it again increases its probability.
        """
        if all(constant.name != name for constant in self.ephemerals):
            self._require_unused_name(name)
        self.terminals.append(EphemeralTerminal(name, gen))

    def add_rnc_terminal(self, name: str = "?") -> None:
        """Add the constant placeholder for `GeneDc`. Adding it again increases its probability."""
        if RNCTerminal(name) not in self.terminals:
            self._require_unused_name(name)
        self.terminals.append(RNCTerminal(name))

    def make_cell_set(self, n_adfs: int) -> PrimitiveSet:
        """Create the set for homeotic genes, whose terminals are `ADF0`, `ADF1` and so on.

        Add the cells' functions to the returned set.
        """
        check_count("n_adfs", n_adfs, 0)
        self.cell_set = PrimitiveSet(f"{self.name} cells", [])
        self.cell_set.globals, self.cell_set.slots = self.globals, self.slots
        for index in range(n_adfs):
            self.slots[index] = ~index
            self._require_unused_name(GeneOutput(index).name)
            self.cell_set.terminals.append(GeneOutput(index))
        return self.cell_set

    @property
    def ephemerals(self) -> list[EphemeralTerminal]:
        """The random constants among the terminals."""
        return [symbol for symbol in self.terminals if isinstance(symbol, EphemeralTerminal)]

    @property
    def symbols(self) -> list[Primitive]:
        """The functions, then the terminals."""
        return [*self.functions, *self.terminals]

    @property
    def max_arity(self) -> int:
        """The largest arity among the functions, or 0 if there are none."""
        return max([0, *map(_get_arity, self.functions)])

    @property
    def has_rnc(self) -> bool:
        """Whether any terminal is an `RNCTerminal`."""
        state = len(self.terminals), self.terminals[-1:]  # Users may modify the list directly.
        if self._has_rnc[0] != state:
            self._has_rnc = state, any(terminal.is_rnc for terminal in self.terminals)
        return self._has_rnc[1]

    @property
    def alphabet(self) -> Alphabet:
        """The sampling distribution: by default uniform, with a function probability >= 0.5.

        Without that minimum, most random genes of a problem with many inputs would be one terminal.
        """
        counts = n_functions, n_terminals = len(self.functions), len(self.terminals)
        if self._alphabet is None or self._alphabet[0] != counts:
            if n_terminals == 0:
                raise ValueError(f"Primitive set {self.name!r} needs an input or another terminal.")
            default = max(n_functions / sum(counts), 0.5)
            probability = default if self._function_share is None else self._function_share
            alphabet = Alphabet(self.functions, self.terminals, probability if n_functions else 0.0)
            self._alphabet = counts, alphabet
        return self._alphabet[1]

    def is_input(self, symbol: Primitive) -> bool:
        """Return whether `symbol` is one of the inputs."""
        return self.slots.get(symbol.key, -1) >= 0

    def get_definition(self, symbol: Primitive) -> Any:
        """Return the callable or the value of a symbol that is not an input."""
        if symbol.value is not None:
            return symbol.value
        if symbol.name not in self.globals:
            raise ValueError(f"Symbol {symbol.name!r} is not in primitive set {self.name!r}.")
        return self.globals[symbol.name]

    def _require_unused_name(self, name: str) -> None:
        names = (leaf.name for leaf in self.terminals if not isinstance(leaf, ConstantTerminal))
        self._validate_name(name, is_duplicate=name in self.globals or name in names)

    def _validate_name(self, name: str, is_duplicate: bool) -> None:
        if not isinstance(name, str):
            raise TypeError(f"A symbol's name must be a string; got {name!r}.")
        if is_duplicate:
            raise ValueError(
                f"Primitive set {self.name!r} already has a symbol {name!r}. Choose another name."
            )

    def __getstate__(self) -> dict[str, Any]:
        definitions = {name: make_portable(value, name) for name, value in self.globals.items()}
        return {**vars(self), "globals": definitions}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, value in self.globals.items():
            self.globals[name] = replace_foreign_function(value, name)

    def __repr__(self) -> str:
        terminals = ", ".join(terminal.name for terminal in self.terminals)
        return f"PrimitiveSet({self.name!r}, functions={self.functions}, terminals=[{terminals}])"
