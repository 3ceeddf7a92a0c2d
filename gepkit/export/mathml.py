"""Formulas as MathML, which browsers render without scripts or downloads."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass

from markupsafe import Markup, escape

from gepkit.core.karva import fold_tree
from gepkit.formula.expression import Formula, Symbol
from gepkit.formula.text import Fragment, write_number
from gepkit.functions import Builtin, Precedence

_MINUS, _TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"
_OPERATORS = {"add": "+", "sub": _MINUS, "mul": "\N{DOT OPERATOR}"}
_PREFIX, _INFIX, _POSTFIX = (f'<mo form="{f}">{{}}</mo>' for f in ("prefix", "infix", "postfix"))
_SIGN = _PREFIX.format(_MINUS)
_LINE_WIDTH = 70
_BREAK = "<wbr>"  # Marks where a line may break. It cannot occur in escaped text.


@dataclass(slots=True)
class _MathFragment(Fragment):
    width: int = 1  # Approximate, in characters.

    @property
    def has_sign(self) -> bool:
        return re.match(rf'(<mrow class="\w*">)?{_SIGN}', self.text) is not None

    @property
    def row(self) -> str:
        return f"<mrow>{self.text.replace(_BREAK, '')}</mrow>"


def typeset_formula(target: str, formula: Formula, fitted: Collection[float]) -> list[Markup]:
    """Write `target = formula` as elements that wrap like words. `fitted` numbers are marked."""

    def visit_node(symbol: Symbol, arguments: list[_MathFragment]) -> _MathFragment:
        if isinstance(symbol, Builtin):
            return _write_operation(symbol, arguments)
        if isinstance(symbol, str):
            return _write_name(symbol)
        return _write_number(symbol, symbol in fitted)

    left_side = _write_name(target).row + _INFIX.format("=")
    parts = [left_side, *fold_tree(formula, visit_node).text.split(_BREAK)]
    return [Markup(f'<math displaystyle="true">{part}</math>') for part in parts]


def _write_name(name: str) -> _MathFragment:
    """Box a name such as `w/c ratio`, whose characters would otherwise be read as operators."""
    css_class = "name" if name.isidentifier() else "name boxed"
    text = f'<mi mathvariant="normal" class="{css_class}">{escape(name)}</mi>'
    return _MathFragment(text, width=len(name))


def _write_number(value: float, is_fitted: bool = False) -> _MathFragment:
    literal = "π" if value == math.pi else write_number(value)
    digits, _, exponent = literal.removeprefix("-").partition("e")
    sign = _SIGN if literal.startswith("-") else ""
    text = f"{sign}<mn>{digits}</mn>"
    if exponent:
        exponent = str(int(exponent)).replace("-", _MINUS)
        text += f"{_INFIX.format(_TIMES)}<msup><mn>10</mn><mn>{exponent}</mn></msup>"
    text = f'<mrow class="{"fitted" * is_fitted}">{text}</mrow>'
    precedence = Precedence.PRODUCT if sign or exponent else Precedence.ATOM
    return _MathFragment(text, precedence, len(literal))


def _write_operation(function: Builtin, arguments: list[_MathFragment]) -> _MathFragment:
    first, last = arguments[0], arguments[-1]
    width = sum(argument.width for argument in arguments) + 2
    match function.name:
        case "add" | "sub" | "mul":
            return _write_infix(_OPERATORS[function.name], function.precedence, first, last)
        case "div" if (width := max(first.width, last.width)) <= _LINE_WIDTH:
            return _MathFragment(f"<mfrac>{first.row}{last.row}</mfrac>", Precedence.POWER, width)
        case "div":
            divisor = _make_operand(last, Precedence.POWER)
            return _write_infix("/", Precedence.PRODUCT, first, divisor)
        case "pow" | "square":
            base = _make_operand(first, Precedence.ATOM)
            exponent = last if function.name == "pow" else _write_number(2.0)
            head, separator, tail = base.text.rpartition(_BREAK)
            text = f"{head}{separator}<msup><mrow>{tail}</mrow>{exponent.row}</msup>"
            return _MathFragment(text, Precedence.POWER, base.width + exponent.width)
        case "neg":
            operand = _make_operand(first, Precedence.PRODUCT)
            return _MathFragment(_SIGN + operand.text, Precedence.PRODUCT, operand.width)
        case "sqrt" if width <= _LINE_WIDTH:
            return _MathFragment(f"<msqrt>{first.row}</msqrt>", Precedence.POWER, width)
        case "abs":
            return _add_brackets(first, "|", "|")
    for argument in arguments[1:]:
        atom = _MathFragment(argument.text, width=argument.width)
        first = _write_infix(",", Precedence.SUM, first, atom)
    name = "ln" if function.name == "log" else function.name  # To many engineers, log has base 10.
    text = f"<mi>{escape(name)}</mi>{_add_brackets(first).text}"
    return _MathFragment(text, Precedence.POWER, width + len(function.name))


def _write_infix(
    operator: str, precedence: Precedence, left: _MathFragment, right: _MathFragment
) -> _MathFragment:
    left, right = _make_operand(left, precedence, True), _make_operand(right, Precedence.PRODUCT)
    text = left.text + _BREAK + _INFIX.format(operator) + right.text
    width = left.width + right.width + 2
    if precedence == Precedence.PRODUCT and width <= _LINE_WIDTH:
        text = text.replace(_BREAK, "")
    return _MathFragment(text, precedence, width)


def _make_operand(
    inner: _MathFragment, precedence: int, allows_sign: bool = False
) -> _MathFragment:
    return _add_brackets(inner) if inner.needs_brackets(precedence, allows_sign) else inner


def _add_brackets(inner: _MathFragment, left: str = "(", right: str = ")") -> _MathFragment:
    text = _PREFIX.format(left) + inner.text + _POSTFIX.format(right)
    # In a row the brackets stretch, but the line cannot break.
    text = _MathFragment(text).row if inner.width <= _LINE_WIDTH else text
    return _MathFragment(text, width=inner.width + 2)
