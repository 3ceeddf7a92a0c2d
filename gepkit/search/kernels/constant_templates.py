"""Templates such as `c*u`, which insert a constant `c` with an initial value that suits `u`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gepkit.engine import tokens
from gepkit.engine.jit import compile_inline
from gepkit.formula.text import parse_formula
from gepkit.functions import Builtin
from gepkit.search.kernels import settings

TEMPLATE_LENGTH = 5
_TEMPLATE = np.dtype(
    [
        ("symbols", np.int64, TEMPLATE_LENGTH),
        ("operand_position", np.intp),
        ("constant_position", np.intp),
        ("power", np.float64),
        ("log_range", np.float64),
    ]
)
# A factor in the argument of these is redundant with the linker's coefficients.
_SHIFTED_FUNCTIONS = {"square", "sqrt", "log", "abs", "protected_sqrt", "protected_log"}


def make_constant_templates(weights: Mapping[Builtin, int], table: Sequence[Builtin]) -> Any:
    """Pack the templates that use only the functions in `weights`, each repeated by its weight."""
    records = []
    for functions, text, power, log_range, weight in _iterate_templates(weights):
        formula, _ = parse_formula(text, functions)
        if all(symbol in weights for symbol in formula if isinstance(symbol, Builtin)):
            symbols = [tokens.pack_symbol(symbol, ["u", "c"], table) for symbol in formula]
            symbols += [0] * (TEMPLATE_LENGTH - len(symbols))
            positions = formula.index("u"), formula.index("c")
            records += [(symbols, *positions, power, log_range)] * weight
    return np.array(records, _TEMPLATE)


def _iterate_templates(weights: Mapping[Builtin, int]) -> Iterator[tuple[Any, ...]]:
    templates: Sequence[tuple[str, int, float, float]]
    yield from (({}, *template) for template in settings.ARITHMETIC_TEMPLATES)
    for function, weight in weights.items():
        if function.name in _SHIFTED_FUNCTIONS:
            templates = settings.SHIFT_TEMPLATES
        elif function.arity == 1:
            templates = settings.SCALE_TEMPLATES
        elif function.text is None:
            templates = settings.BINARY_TEMPLATES
        else:  # An arithmetic operator.
            continue
        for *template, fraction in templates:
            yield {"f": function}, *template, min(int(fraction * (weight + 1)), weight)


@compile_inline
def draw_constant(template: Any, operand_value: float, rng: Any) -> float:
    """Draw the initial value of a template's constant, given one value of its operand."""
    if template.log_range == 0:
        return 1.0
    is_moderate = 1 / settings.MAX_CONSTANT < abs(operand_value) < settings.MAX_CONSTANT
    log_operand = math.log(abs(operand_value)) if is_moderate else 0.0
    value = math.exp(template.power * log_operand + template.log_range * (2 * rng.random() - 1))
    return value if rng.random() < 0.5 else -value
