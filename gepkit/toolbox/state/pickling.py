"""Pickling a checkpoint without bytecode, which is specific to one Python version."""

import io
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from types import CodeType, FunctionType
from typing import Any

from gepkit.core.missing import MissingFunction, walk_objects
from gepkit.core.portable import (
    ByNamePickler,
    FunctionProxy,
    has_bytecode,
    has_importable_name,
    pickle_value,
)

_REBUILT_MARKER = "_rebuilt_from_checkpoint"


class CheckpointPickler(ByNamePickler):
    """Writes a `MissingFunction` for each function that has no importable name."""

    def __init__(self) -> None:
        super().__init__()
        self._placeholders: dict[Any, MissingFunction] = {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is FunctionProxy:
            if has_bytecode(pickle_value(function := value.function)):
                # A lambda may be evaluated anew for each individual, and still be one linker.
                is_stateless = type(function) is FunctionType and not (
                    function.__closure__ or function.__defaults__
                )
                key = value.name, function.__code__ if is_stateless else id(function)
                placeholder = MissingFunction(value.name, value.function_name)
                value = FunctionProxy(self._placeholders.setdefault(key, placeholder), None)
        elif type(value) is FunctionType and not has_importable_name(value):
            return MissingFunction, (value.__name__, value.__name__)
        elif type(value) is CodeType:
            return MissingFunction, (value.co_name,)
        return super().reducer_override(value)


class _Discarded:
    """Replaces the internals of a program that gepkit 0.1 compiled, whose code is not loaded."""

    def __setstate__(self, _: Any) -> None:
        pass

    def __getattr__(self, _: str) -> None:
        return None


class CheckpointUnpickler(pickle.Unpickler):
    """Builds no code object from a checkpoint of format 1, and prefers this program's classes."""

    def __init__(self, content: bytes, toolbox: Any) -> None:
        super().__init__(io.BytesIO(content))
        self._toolbox = toolbox

    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__" and not hasattr(sys.modules[module], name.partition(".")[0]):
            return MissingFunction(name, name)  # A function, since such classes are stored whole.
        if module in ("gepkit.core.bytecode", "gepkit.core.program", "gepkit.core.runners"):
            return _Discarded
        original = super().find_class(module, name)
        if original is pickle.loads:  # Format 1 has a nested pickle for each function.
            return cache(lambda content: CheckpointUnpickler(content, self._toolbox).load())
        if module == "numba.core.serialize":  # It would unpickle bytecode itself, and compile it.
            return lambda *_: MissingFunction("numba function")
        match name if module.startswith("cloudpickle") else None:
            case "_builtin_type":
                return lambda name: _skip_code if name == "CodeType" else original(name)
            case "_make_function":
                return lambda placeholder, *_: placeholder
            case "_function_setstate":
                return lambda *_: None
            case "_make_skeleton_class":
                return partial(self._find_or_rebuild_class, original)
            case "_class_setstate":  # It would overwrite a live class's methods with placeholders.
                return lambda cls, state: _REBUILT_MARKER in vars(cls) and original(cls, state)
        return original

    def _find_or_rebuild_class(
        self,
        rebuild: Callable[..., Any],
        metaclass: type,
        name: str,
        bases: Any,
        namespace: Any,
        *rest: Any,
    ) -> Any:
        module = sys.modules.get(namespace.get("__module__"))
        expected_names = [name, *(base.__name__ for base in bases)]
        candidates: Any = chain([getattr(module, name, None)], walk_objects(self._toolbox))
        for cls in candidates:
            is_class = issubclass(type(cls), type)
            if is_class and [base.__name__ for base in (cls, *cls.__bases__)] == expected_names:
                return cls
        return rebuild(metaclass, name, bases, namespace | {_REBUILT_MARKER: True}, *rest)


def _skip_code(*arguments: Any) -> MissingFunction:
    name = arguments[11]  # `co_name`, in Python 3.11 and later.
    return MissingFunction(name, name)
