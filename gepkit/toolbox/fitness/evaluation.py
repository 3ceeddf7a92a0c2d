"""The evaluation step of a generation: applying a toolbox's `evaluate` to individuals."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gepkit.toolbox.fitness.failures import is_numeric_failure
from gepkit.toolbox.fitness.parallel_map import call_registered_map
from gepkit.toolbox.fitness.values import FAILED, assign_fitnesses, is_viable
from gepkit.toolbox.toolbox import get_function, unwrap_function


def evaluate_population(individuals: Iterable[Any], toolbox: Any, rescore: bool = False) -> int:
    """Evaluate the individuals that have no fitness, or all with `rescore`. Return their number.

    This calls the `batch` method of `toolbox.evaluate` if it has one, and otherwise `toolbox.map`.
    An individual whose arithmetic fails, or whose score is NaN, gets the worst score.
    """
    if not (pending := list(individuals) if rescore else filter_unevaluated(individuals)):
        return 0
    evaluate = unwrap_function(toolbox.evaluate)
    scores: Iterable[Any]
    if evaluate_batch := get_declared_attribute(evaluate, "batch"):
        scores = zip(evaluate_batch(pending).tolist())
    elif get_function(toolbox.map) is map:
        scores = [_evaluate_individual(evaluate, individual) for individual in pending]
    else:
        results = call_registered_map(
            toolbox.map, partial(_evaluate_with_attributes, evaluate), pending
        )
        for individual, (_, attributes) in zip(pending, results, strict=True):
            vars(individual).update(attributes)
        scores = [values for values, _ in results]
    assign_fitnesses(pending, scores)
    return len(pending)


def filter_unevaluated(individuals: Iterable[Any]) -> list[Any]:
    return [individual for individual in individuals if not individual.fitness.wvalues]


def get_declared_attribute(evaluate: Any, name: str) -> Any:
    """Return an attribute of a fitness class, such as `deterministic`, or None.

    A subclass that overrides `__call__` or `batch` does not inherit it, and neither does a
    `partial` with arguments, since either may compute other scores.
    """
    fitness = unwrap_function(evaluate)
    for cls in type(fitness).__mro__:
        if name in vars(cls):
            return getattr(fitness, name)
        if "__call__" in vars(cls) or "batch" in vars(cls):
            break
    return None


def require_same_direction(evaluate: Any, fitness: Any) -> None:
    """Raise if the weights of `fitness` and of one of gepkit's fitness classes differ in sign."""
    function = unwrap_function(evaluate)
    is_builtin = get_declared_attribute(function, "is_read_only")
    if is_builtin and function.weights[0] * fitness.weights[0] < 0:
        direction = "maximised" if function.weights[0] > 0 else "minimised"
        raise ValueError(
            f"{type(function).__name__} must be {direction}, but the individuals' fitness has "
            f"weights={fitness.weights}. Use weights={function.weights}."
        )


def raise_if_always_failing(best: Any, toolbox: Any) -> None:
    """Raise if no individual of a run got a score, unless `evaluate` returned a huge penalty."""
    if is_viable(best.fitness.wvalues):
        return
    try:
        # `evaluate` may run only on the workers.
        (values,) = call_registered_map(toolbox.map, toolbox.evaluate, [best])
    except (ArithmeticError, ValueError) as error:
        error.add_note("evaluate failed for every individual of the run.")
        raise
    if any(value != value or np.iscomplexobj(value) or abs(value) == FAILED for value in values):
        raise ValueError(
            f"evaluate gave no individual of the run a real score: the last result was {values}. "
            "Check its data for NaN, and its functions for undefined values."
        )


def _evaluate_individual(evaluate: Callable[[Any], Any], individual: Any) -> Any:
    """Return NaN after a numeric failure. Any other exception propagates."""
    try:
        return evaluate(individual)
    except (ArithmeticError, ValueError) as error:
        if not is_numeric_failure(error):
            raise
    return (math.nan,) * len(individual.fitness.weights)


def _evaluate_with_attributes(evaluate: Callable[[Any], Any], individual: Any) -> tuple[Any, Any]:
    """Also return the attributes, since `evaluate` may set some on a worker's copy."""
    values = _evaluate_individual(evaluate, individual)
    return values, {k: v for k, v in vars(individual).items() if k not in ("fitness", "linker")}
