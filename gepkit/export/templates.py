"""The templates in `Builtin.spellings`, in which `{0}`, `{1}`, ... are slots for the arguments."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from gepkit.formula.text import Fragment
from gepkit.functions import Builtin, Precedence

SLOT = re.compile(r"\{(\d+)\}")
_LOWEST = 0  # The precedence of anything but arithmetic, such as a comparison.
# In each table, the first pattern that matches applies. The default is `Precedence.ATOM`.
# The precedence that an argument needs, by the text to its left and to its right. After a unary
# minus it must be an atom, because in Excel -A2^2 is positive.
_LEFT_CONTEXT = {
    r"(^|[(,])$": _LOWEST,
    r"[\w})] ?[-+]$": Precedence.PRODUCT,
    r"(/|(?<!\*)\*)$": Precedence.SIGN,
}
_RIGHT_CONTEXT = {
    r"^([),]|$)": _LOWEST,
    r"^[-+]": Precedence.SUM,
    r"^\.?(/|\*(?!\*))": Precedence.PRODUCT,
}
# The precedence of a template, by its operators outside all parentheses.
_OPERATORS = {
    r"[^-+*/^\w.# ]|\w +\w": _LOWEST,
    r".[-+]": Precedence.SUM,
    r"[*/]": Precedence.PRODUCT,
    r"^-": Precedence.SIGN,
    r"\^": Precedence.POWER,
}


@lru_cache(maxsize=1024)
def get_template(function: Builtin, *keys: str) -> str | None:
    """Return the function's spelling under the first of `keys` that it has."""
    by_key = {key: text for listed, text in function.spellings.items() for key in listed.split()}
    return next((by_key[key] for key in keys if key in by_key), None)


def find_repeated_slots(template: str) -> set[int]:
    indexes = SLOT.findall(template)
    return {int(index) for index in indexes if indexes.count(index) > 1}


def fill_template(template: str, arguments: Sequence[Fragment]) -> Fragment:
    """Substitute the arguments, in parentheses where the adjacent operators require them."""

    def fill_slot(slot: re.Match[str]) -> str:
        return arguments[int(slot[1])].write_operand(*_inspect_slot(template, *slot.span()))

    return Fragment(SLOT.sub(fill_slot, template), get_precedence(template))


@lru_cache(maxsize=1024)
def _inspect_slot(template: str, start: int, end: int) -> tuple[int, bool]:
    """Return the precedence that a slot requires, and whether it allows a leading sign."""
    left = _match_precedence(_LEFT_CONTEXT, template[:start].rstrip())
    right = _match_precedence(_RIGHT_CONTEXT, template[end:].lstrip())
    return max(left, right), left == _LOWEST  # Fortran forbids `a * -b`, and C misreads `--a`.


@lru_cache(maxsize=1024)
def get_precedence(template: str) -> int:
    text, replacement_count = SLOT.sub("x", template), 1
    while replacement_count:
        text, replacement_count = re.subn(r"\([^()]*\)", "x", text)
    return _match_precedence(_OPERATORS, text.replace("**", "^").strip())


def _match_precedence(table: Mapping[str, int], text: str) -> int:
    return next((table[pattern] for pattern in table if re.search(pattern, text)), Precedence.ATOM)
