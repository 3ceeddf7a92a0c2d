"""Infer the decimal mark of a table, and of each of its columns."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from gepkit.data.readers.cells import CellType, is_numeric, list_valid_marks, split_quantity
from gepkit.data.readers.layout import TableLayout


class DecimalFormat:
    """`mark` is `given_mark`, or else the one that all unambiguous columns share, or else None."""

    def __init__(self, layout: TableLayout, given_mark: str | None) -> None:
        self._preview, self.is_given = layout.preview, given_mark is not None
        self._numbers = {
            index: [split_quantity(c)[0] for c in {*layout.get_first_cells(index)} if is_numeric(c)]
            for index in layout.preview.numeric_columns
        }
        marks = {m[0] for m in map(list_valid_marks, self._numbers.values()) if len(m) == 1}
        self._is_csv = layout.preview.separator == ","
        # Semicolons suggest a locale in which the point groups thousands.
        self._is_point_likely = self._is_csv or (not marks and layout.preview.separator != ";")
        self.mark = given_mark or (marks.pop() if len(marks) == 1 else None)

    def choose_mark(self, numbers: Sequence[str]) -> str | None:
        """Choose the mark of numbers that fit both, such as 1,234. None means it is ambiguous."""
        if self.is_given or not (example := find_punctuated(numbers)):
            return self.mark or "."
        mark = self.mark or ("." if self._is_point_likely and "." in example else None)
        if not mark or mark not in example or (self._is_csv and mark == "."):
            return mark
        # No number format writes 90 beside 1.250. Only another column explains 900 beside 1.234.
        is_padded = any(re.search(r"[.,]\d\d0$", number) for number in numbers)
        is_mixed = any(re.fullmatch(rf"\D?\d{{{3 - is_padded},3}}", number) for number in numbers)
        return None if is_mixed and (is_padded or not self.mark) else mark

    def is_parsable(self, index: int) -> bool:
        """Return whether pandas may parse a column as numbers, under `mark` or else a point."""
        numbers, mark = self._numbers.get(index, []), self.mark or "."
        return (
            {*self._preview.types[index : index + 1]} <= {CellType.NUMBER, CellType.MISSING}
            and not find_punctuated(number.replace(mark, "") for number in numbers)
            and (list_valid_marks(numbers) == [mark] or self.choose_mark(numbers) == mark)
        )

    def is_parsed_correctly(self, values: Any) -> bool:
        """Check pandas's result: integers that reach 1.000 below the preview need `choose_mark`."""
        numbers = self._numbers.get(values.name, [])
        is_integer = not find_punctuated(numbers) and any(len(number) > 1 for number in numbers)
        if is_integer and values.dtype.kind == "f":
            return bool(values.hasnans and values.round().equals(values))
        return values.dtype.kind in "iuf"


def find_punctuated(numbers: Iterable[str]) -> str:
    """Return the first number that has a point or a comma, or else an empty string."""
    return next((number for number in numbers if "." in number or "," in number), "")
