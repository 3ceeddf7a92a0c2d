"""Pickling users' callables, including lambdas, for worker processes and files."""

import copyreg
import io
import linecache
import pickle
import random
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from gepkit.core.missing import MissingFunction

PYTHON_TAG = sys.implementation.cache_tag
"""Such as `"cpython-314"`. Bytecode runs only under the tag that it was compiled for."""


def make_portable(function: Any, name: str | None = None) -> Any:
    """Return a proxy that any pickler can write, and that unpickles as the function.

    If the function cannot be loaded, it unpickles as a `MissingFunction` named `name`.
    """
    if type(function) is MissingFunction and function.function is not None:
        function = function.function
    if not callable(function):
        return function
    # One proxy for each function, so that a pickle of many individuals holds it only once.
    return (_get_proxy if isinstance(function, Hashable) else FunctionProxy)(function, name)


def pickle_value(value: Any) -> bytes:
    """Pickle anything that `cloudpickle` can, by reference wherever `pickle` can."""
    return ByNamePickler().dumps(value)


def has_bytecode(payload: bytes) -> bool:
    """Search for the constructor of code objects, also in nested pickles such as Numba's."""
    return b"CodeType" in payload


class FunctionProxy:
    """Pickles a function together with the tag of the Python that its bytecode needs, if any."""

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self.function, self.function_name = function, getattr(function, "__name__", None)
        self.name = name or self.function_name or type(function).__name__

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = ByNamePickler()
        payload = pickler.dumps(self.function)
        payloads = [(PYTHON_TAG if has_bytecode(payload) else None, payload)]
        if pickler.has_guarded_name:
            with suppress(TypeError, pickle.PicklingError):  # Its globals may hold a lock.
                payloads.append((PYTHON_TAG, SelfContainedPickler().dumps(self.function)))
        return _load_function, (self.name, self.function_name, payloads)


_get_proxy = lru_cache(maxsize=256)(FunctionProxy)
_SPECIAL_CLASSES = (FunctionProxy, random.Random, np.random.RandomState)


def _load_function(name: str, function_name: str | None, payloads: list[Any]) -> Any:
    for python_tag, payload in payloads:
        if python_tag in (None, PYTHON_TAG):
            with suppress(AttributeError, ImportError):
                return pickle.loads(payload)
    return MissingFunction(name, function_name)


class SelfContainedPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes what `__main__` defines by value, for a process with a different `__main__`."""

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream)

    def dumps(self, value: Any) -> bytes:
        """Append a pickle, which may refer to the earlier ones, and return them all."""
        self.dump(value)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is FunctionProxy:
            return _itself, (value.function,)
        # Loading a class of DEAP's `creator` rebinds its name. cloudpickle would then write the
        # earlier class by value, in a form that cannot be loaded.
        if type(value) in copyreg.dispatch_table:
            return NotImplemented
        # A copy of a global generator would not be affected by `seed`.
        for draw in (random.random, np.random.rand):
            if value is getattr(draw, "__self__", draw):
                return _global_generator, (draw is random.random,)
        try:
            return super().reducer_override(value)
        except NameError:  # cloudpickle evaluates annotations, which may be for type checkers only.
            return super().reducer_override(_copy_without_annotations(value))


class ByNamePickler(SelfContainedPickler):
    """Writes a function by reference wherever `pickle` can."""

    has_guarded_name = False
    """Whether it referenced a function that may be under `if __name__ == "__main__"`, and so be
    undefined in a worker that imports the script."""

    def __init__(self) -> None:
        self.dispatch_table = dict(cloudpickle.Pickler.dispatch_table)  # Faster than its ChainMap.
        super().__init__()

    def reducer_override(self, value: Any) -> Any:
        if not callable(value) and not isinstance(value, _SPECIAL_CLASSES):
            return NotImplemented  # The fast path, for genes and symbols.
        if isinstance(value, FunctionType) and has_importable_name(value):
            if value.__module__ == "__main__" and _is_defined_conditionally(value):
                self.has_guarded_name = True
            return NotImplemented
        return super().reducer_override(value)


# Stored pickles refer to the next two functions by name.
def _itself(value: Any) -> Any:
    return value


def _global_generator(is_standard_library: bool) -> Any:
    draw: Any = random.random if is_standard_library else np.random.rand
    return draw.__self__


def has_importable_name(function: FunctionType) -> bool:
    """Return whether `pickle` can write `function`, which it does by module and name."""
    try:
        pickle.dumps(function)
    except pickle.PicklingError, AttributeError:
        return False
    return True


def _is_defined_conditionally(function: FunctionType) -> bool:
    """Return whether the definition is indented further than its enclosing classes require."""
    line = linecache.getline(function.__code__.co_filename, function.__code__.co_firstlineno)
    return line.expandtabs(4).startswith(" " * (4 * function.__qualname__.count(".") + 1))


def _copy_without_annotations(function: FunctionType) -> FunctionType:
    duplicate = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict"):
        setattr(duplicate, f"__{name}__", getattr(function, f"__{name}__"))
    return duplicate
