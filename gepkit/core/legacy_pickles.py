"""Replacing the incompatible functions in pickles that gepkit 0.1.0 wrote.

Those hold bytecode without its Python version, and `pickle.load` has built the functions before any
code of gepkit runs. Building and freeing another version's code object is safe. Calling it crashes,
and reading its `co_code`, as `dis` and `cloudpickle` do, corrupts the heap.
"""

import sys
from itertools import islice
from types import FunctionType
from typing import Any

from gepkit.core.missing import MissingFunction, is_missing, walk_objects

# The first opcode of a function is RESUME, MAKE_CELL, COPY_FREE_VARS or RETURN_GENERATOR.
_FIRST_OPCODES_3_11_TO_3_13 = frozenset({151, 135, 149, 75} | {149, 94, 62, 35})
_RESUME_3_14, _OTHER_FIRST_OPCODES_3_14, _RETURN_VALUE_3_14 = 128, (97, 60, 34), 35
_MAX_VISITED_OBJECTS = 10_000  # A callable may refer to an arbitrarily large object graph.


def replace_foreign_function(function: Any, name: str) -> Any:
    """Return `function`, or a `MissingFunction` named `name` if any part of it cannot run here."""
    if not callable(function) or (is_missing(function) and function.name == name):
        return function
    is_function = type(function) in (FunctionType, MissingFunction)
    for part in [function] if is_function else islice(walk_objects(function), _MAX_VISITED_OBJECTS):
        if is_missing(part) or (type(part) is FunctionType and _is_foreign_bytecode(part.__code__)):
            placeholder = MissingFunction(
                name, getattr(part, "__name__", None) if is_function else None
            )
            # Individuals that shared a linker share its placeholder.
            return vars(part).setdefault(f"placeholder for {name}", placeholder)
    return function


def _is_foreign_bytecode(code: Any) -> bool:
    opcodes = code._co_code_adaptive[::2]  # The only view of the bytes that decodes nothing.
    if opcodes[0] in _FIRST_OPCODES_3_11_TO_3_13:
        return True
    if sys.version_info < (3, 15):
        return False
    if opcodes[0] != _RESUME_3_14:
        return opcodes[0] in _OTHER_FIRST_OPCODES_3_14
    # RESUME kept its number in 3.15, but gained a cache entry, which repeats its source position.
    return len({*islice(code.co_positions(), 2)}) == 2 or opcodes[-1] == _RETURN_VALUE_3_14
