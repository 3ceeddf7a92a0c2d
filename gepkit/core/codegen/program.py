"""Running a sequence of resolved trees as one function of the inputs."""

import operator
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

from gepkit.core.codegen.runners import Runner, compile_function, make_call_template

type Step = tuple[int, Runner, list[Any]]
"""A tree's result slot, the runner for its shape, and its nodes."""

INLINE_THRESHOLD = 128
"""The number of calls after which a program is compiled as a whole, as a loop over rows needs."""
# By `id`, since a user's callable need not be hashable.
_INFIX = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and_": "&", "or_": "|", "xor": "^"}
_TEMPLATES = {id(getattr(operator, name)): f"({{}} {sign} {{}})" for name, sign in _INFIX.items()}
_compile_cached = lru_cache(maxsize=1024)(compile_function)


def make_program(
    input_names: list[str], initial_slots: list[Any], steps: list[Step], output_slots: list[int]
) -> Callable[..., Any]:
    """Return a function that runs `steps` on its inputs followed by `initial_slots`."""
    n_inputs, has_one_output = len(input_names), len(output_slots) == 1
    n_calls, inlined = 0, None

    def run_program(*inputs: Any, **keywords: Any) -> Any:
        nonlocal n_calls, inlined
        if keywords or len(inputs) != n_inputs:
            inputs = _bind_inputs(input_names, inputs, keywords)
        if inlined:
            return inlined(*inputs)
        n_calls += 1
        if n_calls == INLINE_THRESHOLD and all(runner.is_compilable for _, runner, _ in steps):
            inlined = _inline_program(n_inputs, initial_slots, steps, output_slots)
        slots = [*inputs, *initial_slots]
        for result_slot, runner, nodes in steps:
            run = runner.run  # Python does not specialise a direct call of a non-method attribute.
            slots[result_slot] = result = run(nodes, slots)
        return result if has_one_output else tuple(map(slots.__getitem__, output_slots))

    return run_program


def _inline_program(
    n_inputs: int, initial_slots: list[Any], steps: list[Step], output_slots: list[int]
) -> Any:
    """Bind constants and functions as default arguments, so that equal shapes share their code."""
    slots = [f"v{index}" for index in range(n_inputs + len(initial_slots))]
    defaults, statements = initial_slots.copy(), []
    for result_slot, runner, nodes in steps:
        operands = []
        for node, arity in zip(nodes, runner.arities, strict=True):
            if not arity or (arity == 2 and id(node) in _TEMPLATES):
                operands.append(_TEMPLATES[id(node)] if arity else slots[node])
            else:
                operands.append(make_call_template(f"v{n_inputs + len(defaults)}", arity))
                defaults.append(node)
        statements.append(f"{slots[result_slot]} = {runner.format_expression(operands)}")
    parameters = ", ".join(f"v{index}" for index in range(n_inputs + len(defaults)))
    statements.append(f"return {', '.join(slots[slot] for slot in output_slots)}")
    template = _compile_cached(f"def function({parameters}): {'; '.join(statements)}")
    return FunctionType(template.__code__, template.__globals__, argdefs=tuple(defaults))


def _bind_inputs(names: list[str], inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    remaining = names[len(inputs) :]
    if len(inputs) > len(names) or set(keywords) != set(remaining):
        raise TypeError(
            f"The program takes the inputs {names}; got {len(inputs)} by position "
            f"and {list(keywords)} by keyword."
        )
    return (*inputs, *(keywords[name] for name in remaining))
