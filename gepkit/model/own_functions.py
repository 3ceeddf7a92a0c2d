"""A user's function, with the name, arity and spellings that a built-in has."""

import uuid
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.portable import make_portable
from gepkit.functions import BY_NAME, Builtin
from gepkit.model.foreign import TRIAL_ROW_COUNT, make_trial_columns, wrap_function
from gepkit.model.step_limit import call_with_step_limit
from gepkit.utils.introspection import get_signature

_BY_KEY: WeakValueDictionary[str, OwnFunction] = WeakValueDictionary()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OwnFunction(Builtin):
    """Functions compare by identity, so unpickling looks `key` up to find the existing object."""

    source: Callable[..., Any]
    key: str

    def __call__(self, *arguments: Any) -> Any:
        return self.source(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        source = make_portable(self.source, self.name)
        return _restore_function, (self.key, source, self.name, self.arity, self.spellings)


def own_function(
    function: Callable[..., Any],
    name: str | None = None,
    spellings: Mapping[str, str] | None = None,
) -> OwnFunction:
    """Name a function of one or two numbers, and give its spellings for export.

    `spellings` is like `{"default": "erf({0})", "numpy": "scipy.special.erf({0})"}`.
    """
    if isinstance(function, OwnFunction):
        name, function = name or function.name, function.source
    if not callable(function):
        raise ValueError(f"{function!r} is not a function. Pass a callable or a built-in's name.")
    name = name or getattr(function, "__name__", "")
    if not name.isidentifier() or name in BY_NAME:
        reason = f"is named {name!r}, like a built-in" if name in BY_NAME else "has no name"
        raise ValueError(f"{function!r} {reason}. Pass a new one: own_function(function, 'name').")
    function = replace_foreign_function(function, name)
    arity = _get_arity(function, name)
    is_hashable = isinstance(function, Hashable)
    make = _get_shared_function if is_hashable else _get_shared_function.__wrapped__
    wrapped = make(function, name, arity, tuple((spellings or {}).items()))
    with np.errstate(all="ignore"):
        outputs = call_with_step_limit(wrapped.apply, *make_trial_columns(arity, TRIAL_ROW_COUNT))
    if shape := np.shape(outputs)[1:]:
        raise ValueError(f"Function {name!r} must return one number per row, not shape {shape}.")
    return wrapped


@lru_cache(maxsize=64)
def _get_shared_function(function: Any, name: str, arity: int, spellings: Any) -> OwnFunction:
    """Reuse the object for a function, and so its kernel."""
    return _restore_function(uuid.uuid4().hex, function, name, arity, dict(spellings))


def _restore_function(key: str, source: Any, name: str, arity: int, spellings: Any) -> OwnFunction:
    source = replace_foreign_function(source, name)
    apply = wrap_function(name, arity, source).apply
    function = OwnFunction(name, arity, apply, spellings=spellings, source=source, key=key)
    return _BY_KEY.setdefault(key, function)


_row = _restore_function  # The name in the pickles of gepkit 0.1.0.


def _get_arity(function: Callable[..., Any], name: str) -> int:
    if isinstance(function, np.ufunc):
        arity = function.nin
    else:
        try:
            parameters = get_signature(function).parameters.values()
        except ValueError:
            raise ValueError(f"Function {name!r} has no signature. Wrap it in a def.") from None
        arity = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if arity not in (1, 2):
        raise ValueError(f"Function {name!r} takes {arity} arguments, but must take one or two.")
    return arity
