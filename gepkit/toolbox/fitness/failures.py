"""Distinguishing an individual's numeric failure from a bug in `evaluate`."""

import math
import re
import site
from contextlib import suppress
from functools import cache
from itertools import product
from traceback import walk_tb

import numpy as np

from gepkit.core.codegen import program

_NON_FINITE = re.compile(r"\b(nans?|infs?|infinity)\b", re.IGNORECASE)
_LIBRARY_DIRECTORIES = (*site.getsitepackages(), site.getusersitepackages())
_PROBE_ARGUMENTS = (-2, 0, math.inf, math.nan)


def is_numeric_failure(error: ArithmeticError | ValueError) -> bool:
    """Return whether an error from `evaluate` only means that the individual has no valid score.

    A ValueError does if it is a domain error of `math`, or if a primitive or an installed library
    rejects a non-finite value. Any other, such as a mismatch of shapes, is a bug.
    """
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError):
        return True
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    is_from_primitive = any(frame.f_globals.get("__name__") == program.__name__ for frame in frames)
    is_from_library = frames[-1].f_code.co_filename.startswith(_LIBRARY_DIRECTORIES)
    if (is_from_primitive or is_from_library) and _NON_FINITE.search(str(error)):
        return True
    return str(error).startswith(_collect_domain_error_prefixes())


@cache
def _collect_domain_error_prefixes() -> tuple[str, ...]:
    """Probe `math`: its functions leave no frame, and its messages vary by Python version."""
    prefixes = set()
    functions = [value for name, value in vars(math).items() if callable(value) and name[0] != "_"]
    for function, first, second in product(functions, _PROBE_ARGUMENTS, _PROBE_ARGUMENTS):
        for arguments in ((first,), (first, second)):
            with suppress(TypeError, ArithmeticError):
                try:
                    function(*arguments)
                except ValueError as error:
                    prefixes.add(str(error).partition(", got")[0])
    return tuple(prefixes)
