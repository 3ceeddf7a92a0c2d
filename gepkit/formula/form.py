"""Parsing of the user's guesses, and of forms: formulas with unknown parts to evolve."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gepkit.formula.expression import (
    Call,
    Formula,
    Tree,
    build_tree,
    flatten_tree,
    get_inputs,
    substitute_inputs,
)
from gepkit.formula.text import parse_formula, write_name
from gepkit.functions import Builtin
from gepkit.utils.suggestions import find_misspelt_name

MAX_CONSTANTS, MAX_SIZE = 20, 300


class Form(NamedTuple):
    """A formula in which each name that is not in `inputs` is a constant or a part."""

    tree: Tree
    parts: Mapping[str, tuple[Tree, ...]]  # The arguments of each part, by its name.
    inputs: frozenset[str]

    def extract_bindings(self, tree: Tree) -> dict[str, Tree]:
        """Return the subtree that is bound to each constant and part, in a tree of this form."""
        return {name: t for name, t in _match_leaves(self.tree, tree) if name not in self.inputs}

    def is_matched_by(self, tree: Tree) -> bool:
        """Return whether `tree` has this form, and each part uses only its arguments' inputs."""
        bindings = self.extract_bindings(tree)
        return substitute_inputs(self.tree, bindings) == tree and all(
            get_inputs(subtree) <= get_inputs(*self.parts.get(name, ()))
            for name, subtree in bindings.items()
        )


def _match_leaves(pattern: Tree, tree: Tree) -> list[tuple[str, Tree]]:
    if isinstance(pattern, Call) and isinstance(tree, Call):
        matches = map(_match_leaves, pattern.arguments, tree.arguments, strict=False)
        return [pair for pairs in matches for pair in pairs]
    return [(pattern, tree)] if isinstance(pattern, str) else []


def read_guess(guess: str, inputs: Sequence[str], functions: Sequence[Builtin] = ()) -> Formula:
    """Parse a formula of `inputs` and custom `functions`. Any other name is a constant."""
    formula, _ = parse_formula(guess, {function.name: function for function in functions})
    check_guess(formula, inputs)
    return formula


def check_guess(formula: Formula, inputs: Sequence[str]) -> None:
    """Reject a formula that is too large, or whose constants look like misspelt inputs."""
    names = dict.fromkeys(symbol for symbol in formula if isinstance(symbol, str))
    constants = [name for name in names if name not in inputs]
    for name in constants:
        similar = [match] if (match := find_misspelt_name(name, inputs)) else []
        similar += [other for other in inputs if len(name) > 1 and other.startswith(f"{name} [")]
        if similar or not name.isidentifier() or (re.fullmatch(r"x\d+", name) and "x0" in inputs):
            hint = f"Did you mean {write_name(similar[0])}?" if similar else _list_inputs(inputs)
            raise ValueError(f"There is no input {name!r}. {hint}")
    if len(constants) == len(names):
        raise ValueError(f"The formula uses no input. {_list_inputs(inputs)}")
    if len(constants) > MAX_CONSTANTS or len(formula) > MAX_SIZE:
        raise ValueError(
            f"The formula has {len(constants)} constants and {len(formula)} nodes, but the limits "
            f"are {MAX_CONSTANTS} and {MAX_SIZE}."
        )


def read_form(form: str, inputs: Sequence[str], functions: Sequence[Builtin] = ()) -> Form:
    """Parse a guess in which each call of an unknown function is a part to evolve."""
    placeholders: list[Builtin] = []
    parts: dict[str, tuple[Tree, ...]] = {}

    def make_placeholder(name: str, arity: int) -> Builtin:
        placeholders.append(Builtin(name, arity, lambda *_: NotImplemented))
        return placeholders[-1]

    def extract_parts(tree: Tree) -> Tree:
        if not isinstance(tree, Call):
            return tree
        if tree.function not in placeholders:
            return Call(tree.function, tuple(map(extract_parts, tree.arguments)))
        name, symbols = tree.function.name, set(flatten_tree(tree)[1:])
        if name in parts or name in names or name in inputs:
            raise ValueError(f"The part {name!r} needs a name that occurs only once.")
        if not symbols or symbols.intersection(placeholders) or get_inputs(tree) - set(inputs):
            raise ValueError(f"The arguments of {name!r} must be inputs, or formulas of inputs.")
        parts[name] = tree.arguments
        return name

    formula, names = parse_formula(form, {f.name: f for f in functions}, make_placeholder)
    check_guess(formula, inputs)
    tree = extract_parts(build_tree(formula))
    if not parts:
        raise ValueError("The form has no part to evolve, such as f(x). Give it as a guess.")
    if repeated := [name for name in names if name not in inputs and formula.count(name) > 1]:
        raise ValueError(f"The constant {repeated[0]!r} is repeated, but may occur only once.")
    return Form(tree, parts, frozenset(inputs))


def _list_inputs(inputs: Sequence[str]) -> str:
    ellipsis = ", …" if len(inputs) > 20 else ""
    return f"The inputs are {', '.join(map(write_name, inputs[:20]))}{ellipsis}."
