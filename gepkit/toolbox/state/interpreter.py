"""Scoped access to global state: `random`, `numpy.random` and the garbage collector."""

import gc
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

type RandomState = tuple[Any, Any]


def get_random_state() -> RandomState:
    """Return both states as built-in types, which compare and which any NumPy version unpickles."""
    numpy_state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
    return random.getstate(), _convert_arrays(numpy_state)


def set_random_state(state: RandomState) -> None:
    """Restore what `get_random_state` returned."""
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Undo every draw and every seeding in the block."""
    state = get_random_state()
    try:
        yield
    finally:
        set_random_state(state)


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Disable collection during bulk allocation, where it would take a third of the time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Otherwise another thread may end its own pause just before this line.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _convert_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_arrays(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
