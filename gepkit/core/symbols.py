"""The symbols that genes are made of.

Genes share symbol objects, except that each occurrence of an ephemeral constant is a separate
instance. At compile time, a `PrimitiveSet` resolves each name to a callable or a value.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.portable import make_portable

_allocate_object = object.__new__


class Primitive:
    """A named symbol that takes `arity` arguments."""

    __slots__ = ("arity", "key", "name", "value")
    is_rnc = False

    def __init__(self, name: str, arity: int) -> None:
        self.name = name
        self.arity = arity
        self.value: Any = None
        self.key: str | int | None = name
        """The lookup key in a primitive set, or None for a constant."""

    def format(self, *args: str) -> str:
        """Format the symbol, given its formatted arguments."""
        return str(self)

    def _get_equality_key(self) -> Hashable:
        return self.name, self.arity

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Primitive):
            return NotImplemented
        return type(self) is type(other) and self._get_equality_key() == other._get_equality_key()

    def __hash__(self) -> int:
        return hash((self.name, self.arity))

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return str(self)


class Function(Primitive):
    """A symbol with at least one argument. It may occur only in a gene's head."""

    def __init__(self, name: str, arity: int, function: Callable[..., Any] | None = None) -> None:
        if arity < 1:
            raise ValueError(f"arity of function {name!r} must be at least 1; got {arity}.")
        super().__init__(name, arity)
        self.function = replace_foreign_function(function, name)  # Unpickling also calls this.
        """The callable, for `simplify`, which takes no primitive set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.name, self.arity, make_portable(self.function, self.name))

    def format(self, *args: str) -> str:
        return f"{self.name}({', '.join(args)})"


class Terminal(Primitive):
    """A leaf. It evaluates to `value` or, if that is None, to the definition of `name`."""

    __slots__ = ()

    def __init__(self, name: str, value: Any) -> None:
        super().__init__(name, 0)
        self.value = value
        self.key = name if value is None else None

    def _get_equality_key(self) -> Hashable:
        return self.name, self.value

    def __str__(self) -> str:
        return self.name if self.value is None else str(self.value)


class ConstantTerminal(Terminal):
    """A fixed number or Boolean."""

    def __init__(self, value: Any) -> None:
        self.arity, self.key, self.value = 0, None, value

    @property
    def name(self) -> str:  # type: ignore[override]
        return str(self.value)  # Lazy, because a `GeneDc` creates many instances.

    def __reduce__(self) -> tuple[Any, ...]:
        return ConstantTerminal, (self.value,)


class SymbolTerminal(Terminal):
    """An input, or a named constant."""

    def __init__(self, name: str) -> None:
        super().__init__(name, None)


class RNCTerminal(Terminal):
    """A placeholder for a random numerical constant, whose value a `GeneDc` stores."""

    is_rnc = True

    def __init__(self, name: str = "?") -> None:
        super().__init__(name, None)


class GeneOutput(Terminal):
    """A homeotic gene's terminal: the value of the ordinary gene, or ADF, at `index`."""

    def __init__(self, index: int) -> None:
        super().__init__(f"ADF{index}", None)
        self.index = self.key = index


class EphemeralTerminal(Terminal):
    """A random constant, whose value is drawn by `gen()` when it is inserted into a gene."""

    # Cloning copies every instance, so the name and the generator share one field.
    __slots__ = ("_origin",)
    arity, key = 0, None

    def __init_subclass__(cls) -> None:
        # Hot loops test the exact type, which is several times faster than `isinstance`.
        raise TypeError("EphemeralTerminal cannot be subclassed. Pass another `gen` instead.")

    def __init__(self, name: str, gen: Callable[[], Any]) -> None:
        self._origin, self.value = (name, gen), gen()

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._origin[0]

    @property
    def generator(self) -> Callable[[], Any]:
        """The function that draws a value."""
        return self._origin[1]

    @generator.setter
    def generator(self, generator: Callable[[], Any]) -> None:
        self._origin = self._origin[0], generator

    def update_value(self) -> None:
        """Draw a new value."""
        self.value = self._origin[1]()

    def draw_instance(self) -> EphemeralTerminal:
        """Return a new instance with a newly drawn value."""
        instance = _allocate_object(EphemeralTerminal)
        instance._origin, instance.value = self._origin, self._origin[1]()
        return instance

    def __copy__(self) -> EphemeralTerminal:
        instance = _allocate_object(EphemeralTerminal)
        instance._origin, instance.value = self._origin, self.value
        return instance

    def __deepcopy__(self, memo: dict[int, Any]) -> EphemeralTerminal:
        return self.__copy__()

    def __eq__(self, other: object) -> bool:
        if type(other) is not EphemeralTerminal:
            return False
        return bool(self.value == other.value) and self._origin[0] == other._origin[0]

    __hash__ = Terminal.__hash__

    def __getstate__(self) -> tuple[Any, ...]:
        name, generator = self._origin
        return (name, make_portable(generator, name)), self.value

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if len(state) == 3:  # The format of gepkit 0.1.0.
            name, generator, value = state
            state = (name, replace_foreign_function(generator, name)), value
        self._origin, self.value = state


def copy_symbols(symbols: Iterable[Any]) -> list[Any]:
    """List the symbols, with a copy of each ephemeral constant."""
    return [s.__copy__() if type(s) is EphemeralTerminal else s for s in symbols]
