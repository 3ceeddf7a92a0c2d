"""A spreadsheet formula for row 2, with the variables in columns A, B and so on."""

import sys
from collections.abc import Sequence
from itertools import batched

from gepkit.export.language import Language, SourceFunction, UsageNotes
from gepkit.export.layout import measure_nesting
from gepkit.export.names import IdentifierPool
from gepkit.formula.text import escape_unprintable

_MAX_LENGTH, _MAX_NESTED_CALLS = 8192, 64
_MAX_DIGITS, _MAX_NUMBER = 15, 9.99999999999999e307
_MAX_STRING_LENGTH = 120  # Excel allows 255 UTF-16 code units in a string literal.


class Excel(Language):
    key, title = "excel", "Excel"
    has_helpers = False  # Old versions have neither LAMBDA nor LET.
    pi, nan = "PI()", "NA()"

    def write_file(
        self,
        functions: list[SourceFunction],
        helpers: list[SourceFunction],
        notes: UsageNotes | None,
    ) -> list[str]:
        """Separate the formulas by tabs, so that pasting them fills adjacent cells."""
        names = {function.name for function in functions}
        return ["\t".join(_write_cell(f, notes, names - {f.name}) for f in functions)]

    def write_call(self, name: str, arguments: Sequence[str]) -> str:
        return super().write_call(name.upper(), arguments)

    def write_literal(self, magnitude: float) -> str:
        """Write a number as a sum if it has more digits than Excel reads."""
        if magnitude and not sys.float_info.min < magnitude <= _MAX_NUMBER:
            raise ValueError(f"The number {magnitude!r} is outside Excel's range.")
        head = f"{magnitude:.{_MAX_DIGITS}G}"
        remainder = magnitude - float(head)
        if abs(remainder) < sys.float_info.min:
            return head
        tails = (f"{remainder:+.{digits}G}" for digits in range(1, _MAX_DIGITS + 1))
        return f"({head}{next(t for t in tails if float(head) + float(t) == magnitude)})"

    def claim_identifiers(self, columns: Sequence[str], pool: IdentifierPool) -> dict[str, str]:
        return {column: f"{_get_column_letters(index)}2" for index, column in enumerate(columns)}

    def is_too_long(self, expression: str) -> bool:
        _check_length(expression.replace(" ", ""))  # Fail early: each level can double the length.
        return False


def _write_cell(function: SourceFunction, notes: UsageNotes | None, other_names: set[str]) -> str:
    if measure_nesting(function.result, calls_only=True) > _MAX_NESTED_CALLS:
        raise ValueError(f"The formula exceeds Excel's limit of {_MAX_NESTED_CALLS} nested calls.")
    cells = (f"{cell} = {escape_unprintable(name)}" for name, cell in function.identifiers.items())
    comment = f"{function.name}({', '.join(cells)})"
    if notes:
        labels = {name: label for name, label in notes.labels.items() if name not in other_names}
        comment = " ".join([comment, *notes._replace(labels=labels).lines])
    formula = "=" + function.result.replace(" ", "")
    for characters in batched(comment, _MAX_STRING_LENGTH, strict=False):
        formula += '+N("' + "".join(characters).replace('"', '""') + '")'  # N() of text is zero.
    _check_length(formula)
    return formula


def _check_length(formula: str) -> None:
    if len(formula) > _MAX_LENGTH:
        raise ValueError(
            f"The formula exceeds Excel's limit of {_MAX_LENGTH:,} characters. "
            "Choose a smaller model, or another language."
        )


def _get_column_letters(index: int) -> str:
    """Return A to Z, then AA, AB and so on."""
    quotient, remainder = divmod(index, 26)
    return (_get_column_letters(quotient - 1) if quotient else "") + chr(ord("A") + remainder)
