"""Writing constants in closed form, such as `2*pi*x`, `x/3` and `x/9.81`."""

import math
from fractions import Fraction

from gepkit.formula.expression import Call, Tree, inherit_freedom, make_call, match_call
from gepkit.formula.simple_numbers import match_simple_number
from gepkit.formula.simplification import multiply_factors

_MAX_DECIMAL_DIGITS = 5  # So many digits are easier to read than a fraction.
_MAX_FRACTION_TERM = 999
_PI_POWERS: list[list[Tree]] = [[], [math.pi], [make_call("square", math.pi)]]


def prettify_constants(tree: Tree) -> Tree:
    """Write the long decimals of a simplified tree in closed form."""
    above, below = match_call("div", tree) or (tree, None)
    first, *factors = _list_factors(above)
    if isinstance(first, float) and (parts := find_closed_form(first)):
        numerator = [*parts[0], *map(prettify_constants, factors)] or [1.0]
        denominator = [*parts[1], *map(prettify_constants, _list_factors(below) if below else [])]
        if first < 0:
            numerator[0] = _negate_factor(numerator[0])
        top = multiply_factors(numerator)
        return make_call("div", top, multiply_factors(denominator)) if denominator else top
    if isinstance(tree, Call):
        return Call(tree.function, tuple(map(prettify_constants, tree.arguments)))
    return tree


def remove_ones(tree: Tree) -> Tree:
    """Drop each factor or exponent of 1, as rounding may leave."""
    if not isinstance(tree, Call):
        return tree
    name, arguments = tree.function.name, tuple(map(remove_ones, tree.arguments))
    if name in ("mul", "pow") and arguments[1] == 1:
        return arguments[0]
    return arguments[1] if name == "mul" and arguments[0] == 1 else Call(tree.function, arguments)


def _count_digits(number: float) -> int:
    """Count the significant digits of a number's shortest text."""
    return len(repr(abs(number)).split("e")[0].replace(".", "").strip("0"))


def find_closed_form(number: float) -> tuple[list[Tree], list[Tree]] | None:
    """Return the factors of the numerator and the denominator of a long decimal's magnitude."""
    if not math.isfinite(number) or _count_digits(number) <= _MAX_DECIMAL_DIGITS:
        return None
    if simple := match_simple_number(number):
        above, below = _split_fraction(simple.fraction)
        pi = _PI_POWERS[abs(simple.pi_power)]
        return (above + pi, below) if simple.pi_power > 0 else (above, below + pi)
    divisor = float(f"{1 / abs(number):.12g}")
    if 1 / divisor == abs(float(number)) and _count_digits(divisor) < _count_digits(number) - 3:
        return [], [inherit_freedom(divisor, number)]
    fraction = Fraction(abs(number)).limit_denominator(_MAX_FRACTION_TERM)
    is_exact = math.isclose(fraction, abs(number), rel_tol=1e-14)
    return (
        _split_fraction(fraction) if is_exact and fraction.numerator <= _MAX_FRACTION_TERM else None
    )


def _split_fraction(fraction: Fraction) -> tuple[list[Tree], list[Tree]]:
    above, below = fraction.as_integer_ratio()
    return [float(above)] if above != 1 else [], [float(below)] if below != 1 else []


def _negate_factor(factor: Tree) -> Tree:
    return -factor if isinstance(factor, float) and factor != math.pi else make_call("neg", factor)


def _list_factors(tree: Tree) -> list[Tree]:
    arguments = match_call("mul", tree)
    return [*_list_factors(arguments[0]), arguments[1]] if arguments else [tree]
