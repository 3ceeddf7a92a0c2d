"""Skeletons, which the transformer emits: formulas without the constants that depend on units.

`V*R2/(R1 + R2)` is the skeleton of `a*V*R2/(R1 - b*R2)` for any `a` and `b`. Its template has an
unknown constant for each such scale: one for each added term, and one for a function's argument.
"""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from gepkit.formula.expression import Call, Formula, Symbol, Tree, flatten_tree, make_call
from gepkit.formula.simplification import (
    Product,
    build_product,
    build_sum,
    split_factors,
    split_terms,
)
from gepkit.functions import Builtin, UnitRule, builtin_named
from gepkit.neural.vocabulary import Vocabulary
from gepkit.search.guide_fitting import ConstantPrior

# Trained weights depend on the order of the symbols, and on `MAX_SIZE`.
INPUTS = tuple(f"x{column}" for column in range(6))
FREE_EXPONENT = 1.37  # An arbitrary number that stands for an exponent to be fitted.
_NUMBERS = (1.0, 3.0, 4.0, FREE_EXPONENT)
_FUNCTION_NAMES = "add mul div pow square sqrt exp log sin cos tanh"
_FUNCTIONS = tuple(map(builtin_named, _FUNCTION_NAMES.split()))
MAX_SIZE = 25
VOCABULARY = Vocabulary((*_FUNCTIONS, *_NUMBERS, *INPUTS), MAX_SIZE)
_ALWAYS_ENABLED = {builtin_named(name) for name in ("add", "mul", "square")}

# The typical values of each kind of unknown, where the inputs have magnitude 1.
PRIORS: dict[Symbol, ConstantPrior] = {
    "?term": ConstantPrior(0.0, 0.9, 0.45),
    "?frequency": ConstantPrior(0.4, 0.55, 0.0),
    "?rate": ConstantPrior(-0.1, 0.7, 0.7),
    "?scale": ConstantPrior(0.0, 0.9, 0.0),
    "?power": ConstantPrior(0.1, 0.8, 0.0),
}


def restrict_vocabulary(n_inputs: int, functions: Collection[Builtin] | None = None) -> Vocabulary:
    """Enable only the first `n_inputs` inputs, and the symbols that `functions` can express."""
    disabled: set[Symbol] = set(INPUTS[n_inputs:])
    if functions is not None:
        disabled |= set(_FUNCTIONS) - {*functions, *_ALWAYS_ENABLED}
        disabled |= set() if builtin_named("pow") in functions else set(_NUMBERS[1:])
    return Vocabulary(VOCABULARY.symbols, MAX_SIZE, disabled)


def make_skeleton(tree: Tree, new_names: Mapping[str, str]) -> Formula:
    """Return the canonical skeleton of a simplified tree, with its inputs renamed."""
    formula = flatten_tree(_remove_scales(tree, new_names))
    return tuple(
        FREE_EXPONENT if isinstance(s, float) and s not in _NUMBERS else s for s in formula
    )


def _remove_scales(tree: Tree, names: Mapping[str, str]) -> Tree:
    if not isinstance(tree, Call):
        return names.get(tree, tree) if isinstance(tree, str) else 1.0
    if tree.function.name in ("add", "sub"):
        return build_sum({_remove_scales(term, names): 1.0 for term in split_terms(tree)})
    base, argument = tree.arguments[0], tree.arguments[-1]
    if tree.function.name == "exp" or (tree.function.name == "pow" and isinstance(base, float)):
        # The base only scales the exponent, and a constant term of that only scales the result.
        terms = split_terms(_remove_scales(argument, names))
        return make_call("exp", build_sum({term: 1.0 for term in terms if term != 1}))
    exponents = split_factors(tree).exponents
    if exponents == {tree: 1}:
        return Call(tree.function, tuple(_remove_scales(a, names) for a in tree.arguments))
    return build_product(Product(1.0, {_remove_scales(b, names): e for b, e in exponents.items()}))


def make_template(skeleton: Tree) -> Formula:
    """Insert an unknown from `PRIORS` for every scale except the overall one."""
    return flatten_tree(_insert_unknowns(skeleton))


def _insert_unknowns(skeleton: Tree) -> Tree:
    """Roots and logarithms take absolute values, since a skeleton does not determine signs."""
    if not isinstance(skeleton, Call):
        return skeleton
    function, (first, *rest) = skeleton.function, map(_insert_unknowns, skeleton.arguments)
    if function.name == "add":
        unscaled, scaled = (rest[0], first) if isinstance(first, float) else (first, rest[0])
        return make_call("add", unscaled, _scale_tree(scaled, "?term"))
    if function.name == "pow" and rest[0] not in (3.0, 4.0):
        return make_call("pow", make_call("abs", first), _scale_tree(rest[0], "?power"))
    if function.name in ("sqrt", "log"):
        first = make_call("abs", first)
    if function.periodic:
        first = _scale_tree(first, "?frequency")
    elif function.units is UnitRule.NONE:
        first = _scale_tree(first, "?rate" if function.name == "exp" else "?scale")
    return Call(function, (first, *rest))


def _scale_tree(tree: Tree, unknown: str) -> Tree:
    return unknown if isinstance(tree, float) else make_call("mul", unknown, tree)


def fill_template(template: Formula, constants: NDArray[np.float64]) -> Formula:
    """Replace a template's unknowns with `constants`, in order."""
    values = iter(constants.tolist())
    return tuple(next(values) if symbol in PRIORS else symbol for symbol in template)
