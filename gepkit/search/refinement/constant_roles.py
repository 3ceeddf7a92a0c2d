"""What each node does in a simplified formula, and so how many nodes a value of 0 or 1 removes."""

from typing import Literal, NamedTuple

from gepkit.core.karva import get_argument_starts
from gepkit.formula.expression import Formula
from gepkit.functions import Builtin


class Role(NamedTuple):
    kind: Literal["scale", "exponent", "other"]
    """A scale is a factor of the entire formula."""
    saving_at_zero: int
    """The number of nodes that a value of 0 removes, or 0 if it cannot have that value."""
    saving_at_one: int
    is_angle: bool


def list_subtree_sizes(formula: Formula) -> list[int]:
    starts, sizes = get_argument_starts(formula), [1] * len(formula)
    for node in reversed(range(len(formula))):
        sizes[node] += sum(sizes[starts[node] : starts[node + 1]])
    return sizes


def list_roles(formula: Formula) -> list[Role]:
    starts, sizes = get_argument_starts(formula), list_subtree_sizes(formula)
    roles = [Role("scale", 0, 0, False)]
    for node, function in enumerate(formula):
        if isinstance(function, Builtin):
            for index, argument in enumerate(range(starts[node], starts[node + 1])):
                roles.append(_get_role(function, roles[node], index, sizes[node], sizes[argument]))
    return roles


def _get_role(function: Builtin, parent: Role, index: int, parent_size: int, size: int) -> Role:
    is_angle = parent.is_angle or function.periodic
    match function.name, index:
        case "add" | "sub", _:
            return Role("other", size + 1, 0, is_angle)
        case "pow", 1:
            return Role("exponent" if size == 1 else "other", parent_size + 1, 2, is_angle)
        case "exp", _:
            return Role("other", parent_size + 1, 0, is_angle)
        case ("mul" | "neg", _) | ("div", 0):
            saving_at_one = 2 * (function.name == "mul")
            return Role(parent.kind, parent.saving_at_zero, saving_at_one, is_angle)
    return Role("other", 0, 0, is_angle)
