"""Introspection of users' callables, and of the classes that DEAP's `creator` generates."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from functools import lru_cache
from typing import Any


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Leave annotations unevaluated, since they may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.STRING)


@lru_cache(maxsize=64)
def is_constructible(cls: Any, n_arguments: int) -> bool:
    """Check `n_arguments` against the constructor, skipping `creator`'s forwarding `__init__`."""
    base = next(base for base in cls.__mro__ if "reduce_args" not in vars(base))
    try:
        get_signature(base.__init__).bind("self", *range(n_arguments))
    except TypeError:
        return False
    return True


def allocate_instance(cls: Any) -> Any:
    """Skip `__init__`, but set the instance attributes declared to `creator`, such as `fitness`."""
    instance = cls.__new__(cls)
    for base in cls.__mro__:
        for name, attribute in vars(base).get("reduce_args", [{}])[-1].items():
            if isinstance(attribute, type):
                vars(instance)[name] = attribute()
    return instance
