"""Formulas as LaTeX, in the subset that Matplotlib's mathtext supports."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

from gepkit.core.karva import fold_tree
from gepkit.export.names import get_greek_name
from gepkit.export.templates import SLOT, find_repeated_slots, get_template
from gepkit.formula.expression import Formula, Symbol
from gepkit.formula.text import Fragment, check_depth, escape_unprintable, write_number
from gepkit.functions import BUILTINS, Builtin, Precedence

_BRACKETS = r"\left({}\right)"
_OPERATOR_NAMES = {"exp", "sin", "cos", "tan", "sinh", "cosh", "tanh", "min", "max"}
_NAMED_NUMBERS = {"pi": r"\pi", "inf": r"\infty", "nan": r"\mathrm{NaN}"}
# Excludes pi, which would be read as the number, and the letters that look like Latin ones.
_GREEK_NAME = re.compile(
    "alpha|beta|[Gg]amma|[Dd]elta|epsilon|zeta|eta|[Tt]heta|iota|kappa|[Ll]ambda|mu|nu|[Xx]i|rho|"
    "[Ss]igma|tau|[Uu]psilon|[Pp]hi|chi|[Pp]si|[Oo]mega"
)
_ESCAPES = {sign: f"\\{sign}" for sign in "$%_{} "} | {"#": r"{\#}", "&": r"\text{\&}"}
_ESCAPES |= {"\\": r"{\backslash}", "^": r"{\wedge}", "~": r"{\sim}", "°": r"{}^{\circ}"}
_ESCAPES |= {"π": r"{\pi}", "²": "{}^{2}", "³": "{}^{3}", "'": "{}'", '"': "{}''", "`": "{}'"}
_ESCAPES |= {sign: f"{{{sign}}}" for sign in "+-*=<>:,"}  # Braces suppress operator spacing.
_LEADING_WORD = re.compile(r"\\(mathrm|operatorname|(?!left)[a-z]+(\^\{2\})?\\left\()")
_TRIGONOMETRIC = re.compile(r"(\\(?:sin|cos|tan)h?)(\\left.*)", re.DOTALL)


def write_equations(formulas: Mapping[str, Formula]) -> str:
    """Write one equation per line. A single formula with the default name has no left side."""
    if [*formulas] == ["model"]:
        return _write_formula(formulas["model"])
    return " \\\\\n".join(f"{write_name(n)} = {_write_formula(f)}" for n, f in formulas.items())


def write_name(name: str) -> str:
    """Write a name as an italic letter with an optional subscript, or else as upright text."""
    match = re.fullmatch(r"([^\W\d_]+)(?:([0-9]+)|_([A-Za-z0-9]+))?", name)
    if not match or not (letter := _write_letter(match[1])):
        return _write_upright(name)
    if not (subscript := match[2] or match[3]):
        return letter
    is_word = len(subscript) > 1 and not subscript.isdigit()
    return rf"{letter}_{{\mathrm{{{subscript}}}}}" if is_word else f"{letter}_{{{subscript}}}"


def _write_formula(formula: Formula) -> str:
    check_depth(formula)
    counts = Counter(write_name(symbol) for symbol in set(formula) if isinstance(symbol, str))

    def visit_node(symbol: Symbol, arguments: list[Fragment]) -> Fragment:
        if isinstance(symbol, str):
            return _write_variable(symbol, counts)
        if isinstance(symbol, Builtin):
            return _write_operation(symbol, arguments)
        return _write_number(float(symbol))

    return fold_tree(formula, visit_node).text


def _write_variable(name: str, counts: Mapping[str, int]) -> Fragment:
    if counts[text := write_name(name)] > 1:  # Names such as x1 and x_1 would look the same.
        text = _write_upright(name)
    if re.search(r"[-+]|^\d", name):  # It would be read as a sum or a number.
        return Fragment(_BRACKETS.format(text))
    # As the base of a power, a name such as `w/c` needs brackets.
    return Fragment(text, Precedence.ATOM if re.fullmatch(r"[\w ]*", name) else Precedence.POWER)


def _write_upright(name: str) -> str:
    # Matplotlib cannot raise a trailing space to a power, and a blank name must be visible.
    return rf"\mathrm{{{_escape_name(name.strip(' ')) or '?'}}}"


def _write_letter(word: str) -> str | None:
    if len(word) == 1 and word.isascii():
        return word
    name = get_greek_name(unicodedata.normalize("NFKC", word)[0]) if len(word) == 1 else word
    return f"\\{name}" if _GREEK_NAME.fullmatch(name) else None


def _escape_name(name: str) -> str:
    def escape_character(character: str) -> str:
        greek = None if character.isascii() else _write_letter(character)
        return f"{{{greek}}}" if greek else _ESCAPES.get(character, character)

    return "".join(map(escape_character, escape_unprintable(name)))


def _write_number(value: float) -> Fragment:
    sign = "-" if value < 0 else ""
    digits, _, exponent = write_number(abs(value)).partition("e")
    if not exponent:
        return Fragment(sign + _NAMED_NUMBERS.get(digits, digits))
    factor = "" if digits == "1" else rf"{digits} \times "
    return Fragment(f"{sign}{factor}10^{{{int(exponent)}}}", Precedence.PRODUCT)


def _write_operation(function: Builtin, arguments: list[Fragment]) -> Fragment:
    match function.name if function in BUILTINS else None, arguments:
        case "neg", [operand]:
            return _negate_term(operand)
        case "add" | "sub" as name, [left, right]:
            sign, term = _split_sign(right if name == "add" else _negate_term(right))
            text = term.write_operand(Precedence.PRODUCT, brackets=_BRACKETS)
            return Fragment(f"{left.text} {sign or '+'} {text}", Precedence.SUM)
        case "mul", [left, right]:
            return _write_product(left, right)
        case "div", [left, right]:  # The sign moves in front of the fraction.
            sign, numerator = _split_sign(left)
            return Fragment(sign + _write_call(function, [numerator, right]).text, Precedence.POWER)
        case "square", [Fragment(text, Precedence.ATOM)] if call := _TRIGONOMETRIC.match(text):
            return Fragment(f"{call[1]}^{{2}}{call[2]}", Precedence.POWER)
    return _write_call(function, arguments)


def _split_sign(term: Fragment) -> tuple[str, Fragment]:
    """Separate a leading minus, unless it belongs to the first term of a sum."""
    if term.has_sign and term.precedence > Precedence.SUM:
        return "-", Fragment(term.text[1:], term.precedence)
    return "", term


def _negate_term(term: Fragment) -> Fragment:
    if term.precedence == Precedence.SUM:
        return Fragment("-" + _BRACKETS.format(term.text))
    return Fragment(term.text[1:] if term.has_sign else f"-{term.text}", term.precedence)


def _write_product(left: Fragment, right: Fragment) -> Fragment:
    first = left.write_operand(Precedence.PRODUCT, allows_sign=True, brackets=_BRACKETS)
    second = right.write_operand(Precedence.PRODUCT, brackets=_BRACKETS)
    # Without a dot, two numbers or two words would be read as one.
    has_two_words = r"\mathrm" in first and _LEADING_WORD.match(second)
    separator = r" \cdot " if has_two_words or re.match(r"(\\frac\{)*-?\d", second) else r"\,"
    return Fragment(first + separator + second, Precedence.PRODUCT)


def _write_call(function: Builtin, arguments: list[Fragment]) -> Fragment:
    template = get_template(function, "latex") or ""
    # A template that repeats an argument would double the text at each level of nesting.
    if not SLOT.search(template) or any(i < function.arity for i in find_repeated_slots(template)):
        name = _escape_name(function.name)
        command = f"\\{name}" if name in _OPERATOR_NAMES else rf"\operatorname{{{name}}}"
        return Fragment(command + _BRACKETS.format(", ".join(a.text for a in arguments)))

    def fill_slot(slot: re.Match[str]) -> str:
        if (index := int(slot[1])) >= function.arity:  # A literal group, as in x^{2}.
            return slot[0]
        before, after = slot.string[: slot.start()].rstrip(), slot.string[slot.end() :].lstrip()
        if before.endswith((*"{(,|",)) and after.startswith((*"}),", r"\right")):
            return arguments[index].text
        return arguments[index].write_operand(Precedence.ATOM, brackets=_BRACKETS)

    sized = re.sub(r"(?<!\\left)\(", r"\\left(", re.sub(r"(?<!\\right)\)", r"\\right)", template))
    text = SLOT.sub(fill_slot, sized)
    if re.fullmatch(r"\\\w+(\{\w+\})?\([^()]*\)|\\left\|[^|]*\\right\|", template):
        return Fragment(text)
    return Fragment(text, Precedence.SUM if re.search("[-+]", template) else Precedence.POWER)
