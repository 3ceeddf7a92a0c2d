"""Locate the rows of names and units, and the first row of data, in a preview."""

import re
from typing import NamedTuple

from gepkit.data.readers.cells import MISSING_MARKERS, CellType, classify_cell, is_text
from gepkit.data.readers.names import score_as_unit
from gepkit.data.readers.preview import TablePreview, TextRow

_SHORT_TOKEN = re.compile(r"(?![-=_:]{3})\S{0,12}")
_KEY_TYPES = (CellType.NUMBER, CellType.DATE, CellType.DURATION)


class HeaderRows(NamedTuple):
    names: TextRow | None = None
    units: TextRow | None = None
    groups: TextRow | None = None  # Above duplicate names, such as Inlet, Outlet above T, p, T, p.


def find_header(preview: TablePreview, header_line: int | None) -> tuple[HeaderRows, int]:
    """Return the header, and the index in `preview.rows` of the first row of data."""
    rows, last = preview.rows, len(preview.rows) - 1
    index: int | None = 0  # Of the names. The preview starts at `header_line`, if that is given.
    if header_line:
        if rows[0].line != header_line or last == 0:
            raise ValueError(f"--header {header_line} names an empty line, or the last line.")
        start = next((i for i in range(1, last) if not _is_preamble(preview, i)), last)
    elif not preview.numeric_columns:
        index, start = (None, 0) if header_line == 0 else (0, 1)
    else:
        first = rows.index(preview.data_rows[0])
        numeric_rows = (i for i in range(first, last + 1) if not preview.count_cells(rows[i])[1])
        start = next(numeric_rows, first)
        if header_line is None and _is_numeric_header(preview, start):
            return HeaderRows(rows[start]), start + 1
        while start > 0 and _is_malformed_data(preview, start - 1):
            start -= 1
        index = None if header_line == 0 else _find_names_index(preview, start)
    if index is None:
        return HeaderRows(), start
    if index + 1 < start and _is_unit_row(rows[index + 1], rows[index], bool(header_line)):
        return HeaderRows(rows[index], units=rows[index + 1]), start
    groups = rows[index - 1] if index and _has_duplicates(rows[index]) else None
    return HeaderRows(rows[index], groups=groups), start


def _is_preamble(preview: TablePreview, index: int) -> bool:
    """Detect a title, names or units. A failed reading such as `9:00,OVER` is data."""
    row = preview.rows[index]
    number_count, text_count = preview.count_cells(row)
    words = set(filter(is_text, map(row.get_cell, preview.numeric_columns)))
    is_failed_reading = len(words) == 1 and classify_cell(row.cells[0]) in _KEY_TYPES
    if row.is_comment or (text_count and not number_count and not is_failed_reading):
        return True
    return index > 0 and _is_unit_row(row, preview.rows[index - 1])


def _is_malformed_data(preview: TablePreview, index: int) -> bool:
    """Detect data with missing cells or typing errors, which must not be skipped as a title."""
    above, row = preview.rows[:index], preview.rows[index]
    if row.is_comment:
        return bool(above) and not above[-1].is_comment and _is_malformed_data(preview, index - 1)
    is_markdown_rule = all(re.fullmatch(":?-{3,}:?", cell) for cell in row.cells if cell)
    if is_markdown_rule or _is_preamble(preview, index):
        return False
    number_count, text_count = preview.count_cells(row)
    # A header may contain numbers, so a row with text is data only below another header.
    rows = filter(preview.is_full, above) if text_count > number_count else above
    has_header = any(_is_name_candidate(preview, r) and not preview.count_cells(r)[0] for r in rows)
    return has_header or (number_count > 0 and not text_count)


def _is_numeric_header(preview: TablePreview, index: int) -> bool:
    """Detect consecutive years, or the default names 0, 1, 2, unless there are names above."""

    def is_consecutive(row: TextRow) -> bool:
        numbers = [int(cell) for cell in row.cells if re.fullmatch("[0-9]{1,4}", cell)]
        if len(numbers) > 2 and 1800 < numbers[0] < 2200:
            return numbers == [*range(numbers[0], numbers[0] + len(numbers))]
        return len(numbers) > 2 and numbers == [*range(sum(map(bool, row.cells)))]

    if any(map(preview.is_full, preview.rows[:index][-2:])):
        return False
    return [*map(is_consecutive, preview.rows[index : index + 2])] == [True, False]


def _find_names_index(preview: TablePreview, start: int) -> int | None:
    """Rank the last three candidates above `start`: full rows, then unique names, then lowest."""
    rows = preview.rows
    ranks = [
        (preview.is_full(row), not _has_duplicates(row), index)
        for index, row in enumerate(rows[:start])
        if _is_name_candidate(preview, row) and not (index and _is_unit_row(row, rows[index - 1]))
    ]
    return max(ranks[-3:])[-1] if ranks else None


def _is_name_candidate(preview: TablePreview, row: TextRow) -> bool:
    """Return whether a row names half of the columns. An index column may have a blank name."""
    word_count = sum(not cell.startswith(("(", "[")) for cell in row.cells)
    number_count, text_count = preview.count_cells(row)
    if row.is_comment and (word_count > len(preview.types) or number_count > text_count == 0):
        return False  # It is prose, or commented-out data.
    columns = preview.filled_columns
    name_count = sum(bool(row.get_cell(index)) or index == 0 for index in columns)
    return name_count >= min(2, len(columns)) and 2 * name_count >= len(columns)


def _has_duplicates(row: TextRow) -> bool:
    return len(set(row.cells) - {""}) < sum(map(bool, row.cells))


def _is_unit_row(row: TextRow, names: TextRow, is_header_given: bool = False) -> bool:
    """Detect units below `names`. If `is_header_given`, any short tokens count as units."""
    units = [cell for cell in row.cells if cell and cell != "1"]
    scores = list(map(score_as_unit, units))
    # An empty line usually separates a title from the names, so then every unit must be certain.
    is_certain = set(scores) == {2} and not "".join(units).isupper()
    has_known_units = sum(scores) > 0 and (row.line == names.line + 1 or is_certain)
    has_short_tokens = len(row.cells) > 1 and all(map(_SHORT_TOKEN.fullmatch, row.cells))
    return (
        (has_known_units or (is_header_given and has_short_tokens))
        and all(names.get_cell(index) for index, cell in enumerate(row.cells) if cell)
        and CellType.NUMBER not in map(classify_cell, [*names.cells, *units])
        and (not MISSING_MARKERS.issuperset(units) or set(row.cells) <= {"", "-"})
    )
