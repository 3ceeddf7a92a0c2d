"""DEAP's toolbox, with a probability for each variation operator."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from deap import base

from gepkit.toolbox.cloning import clone


class Toolbox(base.Toolbox):  # type: ignore[misc]
    """A `deap.base.Toolbox` that stores each operator's probability."""

    def __init__(self) -> None:
        self.pbs: dict[str, float] = {}
        """Each operator's probability per individual or pair, in the order of application."""
        super().__init__()
        self.register("clone", clone)

    def register(self, alias: str, function: Callable[..., Any], *args: Any, **kargs: Any) -> None:
        """Register as DEAP does, except that `pb=` goes into `pbs` and not to the function."""
        probability = kargs.pop("pb", None)
        super().register(alias, function, *args, **kargs)
        if probability is not None:
            self.pbs[alias] = probability

    def unregister(self, alias: str) -> None:
        """Remove a function and its probability."""
        super().unregister(alias)
        self.pbs.pop(alias, None)

    if TYPE_CHECKING:

        def __getattr__(self, alias: str) -> Any: ...


def get_function(registered: Any) -> Any:
    """Return the function inside the `partial` that `register` creates."""
    return registered.func if isinstance(registered, partial) else registered


def unwrap_function(registered: Any) -> Any:
    """Like `get_function`, but keep a `partial` that binds arguments."""
    is_transparent = type(registered) is partial and not (registered.args or registered.keywords)
    return registered.func if is_transparent else registered
