"""Placeholders for stored functions that this process cannot run."""

import gc
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from gepkit.utils.introspection import get_signature


class MissingFunctionError(RuntimeError):
    """A function is needed that its pickle or checkpoint could not provide."""


class MissingFunction:
    """Raises `MissingFunctionError` when it is called, until `function` is set.

    `name` is the key for `restore_functions`, and `function_name` the original's `__name__`.
    """

    def __init__(self, name: str, function_name: str | None = None) -> None:
        self.name = name
        self.function: Callable[..., Any] | None = None
        if function_name:
            self.__name__ = function_name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._get_function()(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        return get_signature(self._get_function())

    def __repr__(self) -> str:
        return f"MissingFunction({self.name!r})"

    def _get_function(self) -> Callable[..., Any]:
        if self.function is None:
            raise MissingFunctionError(
                f"Function {self.name!r} was not loaded from its pickle or checkpoint: it is not "
                "importable, and its bytecode is absent or from another Python version. Supply it "
                f"with gepkit.restore_functions(loaded_object, {{{self.name!r}: function}})."
            )
        return self.function


def is_missing(value: Any) -> bool:
    """Return whether `value` is a `MissingFunction` whose `function` is not set."""
    return type(value) is MissingFunction and value.function is None


def restore_functions(loaded_object: Any, functions: Mapping[str, Callable[..., Any]]) -> None:
    """Supply, in place, the functions that a pickle or a checkpoint could not provide.

    `loaded_object` is an individual, a primitive set, an `Evolution`, a model, an estimator, or a
    container of them. A key of `functions` is a symbol's or a function's name, or `"linker"`.
    """
    for value in walk_objects(loaded_object):
        if is_missing(value):
            value.function = functions.get(value.name)


def walk_objects(root: Any) -> Iterator[Any]:
    """Yield the objects reachable from `root`, breadth first, except through importable ones.

    No method of these objects is called, since it may be another Python's bytecode.
    """
    queue, visited = deque([root]), {id(root): root}
    while queue:
        yield (value := queue.popleft())
        if not _is_importable(value):
            for referent in filter(gc.is_tracked, gc.get_referents(value)):
                if id(referent) not in visited:
                    queue.append(visited.setdefault(id(referent), referent))


def _is_importable(value: Any) -> bool:
    if type(value) is dict:  # Possibly a module's globals.
        name = value.get("__name__")
        return type(name) is str and getattr(sys.modules.get(name), "__dict__", None) is value
    if issubclass(type(value), type):
        return getattr(sys.modules.get(value.__module__), value.__name__, None) is value
    return type(value) is ModuleType
