"""Infer the separator and the column types from a file's first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from gepkit.data.readers.cells import NUMERIC_TYPES, CellType, classify_cell, is_numeric, is_text

WHITESPACE = " "
_NO_SEPARATOR = "\x1f"  # No text contains it, so it gives a single column.
_SEPARATORS = ("\t", ";", "|", ",", _NO_SEPARATOR, WHITESPACE)  # In a tie, the first wins.
_MAX_LINES, _MIN_LINES, _MAX_PREVIEW_LENGTH = 200, 12, 100_000
_MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_LINE_LENGTH = 5_000, 100_000, 1_000_000
# This excludes spreadsheet errors such as #N/A, and names such as `# of coats` and `% fat`.
_COMMENT_PREFIX = re.compile(
    r"^(?:#+(?![A-Z/0]{2,5}[!?]|N/A|NV\b| of )|%+(?!.*[\t,;])|//) *(?=[^\s,;|])"
)
_COMMENT = re.compile(r"(?:#+(?! of )|%+|//)(?: +[^\s,;|]|[-+.]?\d)")


class TextRow(NamedTuple):
    line: int  # Counted from 1.
    text: str
    cells: list[str]  # Stripped, without trailing empty cells.
    width: int  # The cell count, with trailing empty cells.
    is_comment: bool

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def iterate_records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each CSV record's first line, and its cells."""
    previous_limit = csv.field_size_limit(2**31 - 1)  # csv's own error would name no line.
    try:
        reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
        for cells in reader:
            yield start, cells
            start = reader.line_num
    finally:
        csv.field_size_limit(previous_limit)


def parse_rows(lines: Sequence[str], separator: str) -> list[TextRow]:
    """Split lines into cells as pandas does, omitting empty rows."""
    lines = [line.lstrip("\ufeff") for line in lines]
    uncommented = [_COMMENT_PREFIX.sub("", line).replace("\r", "") for line in lines]
    if separator == WHITESPACE:
        uncommented = [line.replace("\t", " ").strip() for line in uncommented]
    rows = []
    for index, record in iterate_records(uncommented, separator):
        cells, text = [cell.strip() for cell in record], lines[index]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(TextRow(index + 1, text, cells, len(record), bool(_COMMENT.match(text))))
    return rows


class TablePreview:
    """The first `rows` of a file under one separator.

    `data_rows` starts at the first row with the dominant pattern of numeric cells, and omits
    comments. It determines the column `types`, and `filled_columns`, which most rows fill.
    """

    def __init__(self, lines: Sequence[str], separator: str) -> None:
        all_rows = _uncomment_labelled_rows(parse_rows(lines, separator))
        rows = [row for row in all_rows if not row.is_comment]
        patterns = [tuple(i for i, cell in enumerate(r.cells) if is_numeric(cell)) for r in rows]
        counts = Counter(patterns)
        # Favour wide rows over a long list of settings, and many rows over one wide header.
        dominant = max(counts, key=lambda p: len(p) ** 1.5 * (counts[p] - 0.9), default=())
        start = patterns.index(dominant) if rows else 0
        self.separator, self.data_rows = separator, rows[start:]
        self.number_count = sum(map(len, patterns[start:]))
        columns = list(zip_longest(*(row.cells for row in self.data_rows), fillvalue=""))
        self.types = list(map(find_dominant_type, columns))
        self.numeric_columns = [i for i, type_ in enumerate(self.types) if type_ in NUMERIC_TYPES]
        self.filled_columns = [i for i, c in enumerate(columns) if 2 * c.count("") < len(c)]
        self.width = max(self.filled_columns, default=0) + 1
        self._row_widths = {row.width for row in self.data_rows}
        self.has_labels = self.types[:1] == [CellType.TEXT]
        self.rows = list(map(self.resolve_comment, all_rows))

    def is_labelled_data(self, row: TextRow) -> bool:
        """Return whether a full-width row has a number, in a table whose first column is text."""
        return self.has_labels and row.width in self._row_widths and self.count_cells(row)[0] > 0

    def resolve_comment(self, row: TextRow) -> TextRow:
        """Clear `is_comment` if the comment prefix is part of a label, such as #3."""
        is_label = self.has_labels and not re.match(r"[#%/]+ ", row.text)
        is_data = row.is_comment and self.separator != WHITESPACE and self.is_labelled_data(row)
        return row._replace(is_comment=False) if is_label or is_data else row

    def count_cells(self, row: TextRow) -> tuple[int, int]:
        """Count a row's numbers, and its other non-missing cells, in the numeric columns."""
        types = {index: classify_cell(row.get_cell(index)) for index in self.numeric_columns}
        number_count = sum(types[index] in (self.types[index], CellType.NUMBER) for index in types)
        return number_count, sum(t is not CellType.MISSING for t in types.values()) - number_count

    def is_full(self, row: TextRow) -> bool:
        """Return whether a row has all `filled_columns` but the first, whose name may be blank."""
        return all(map(row.get_cell, self.filled_columns[1:]))


def read_preview(text: bytes, separator: str | None, header_line: int | None) -> TablePreview:
    """Split the first lines, from `header_line` on, at `separator` or else at the most likely."""
    lines = _read_first_lines(text, max((header_line or 0) - 1, 0))
    # Tabs may align columns as spaces do.
    characters = {*"".join(lines).replace("\t\t", "\t "), _NO_SEPARATOR}
    separators = separator or [candidate for candidate in _SEPARATORS if candidate in characters]
    previews = [preview for s in separators if (preview := TablePreview(lines, s)).data_rows]
    if not previews:
        location = f" at or below line {header_line}" if header_line else ""
        raise ValueError(f"The file has no rows{location}.")
    max_count = max(preview.number_count for preview in previews)
    previews = [preview for preview in previews if 3 * preview.number_count >= max_count]
    best = max(previews, key=lambda preview: _score_separator(preview, header_line != 0))
    if best.width > _MAX_COLUMNS:
        raise ValueError(f"The table has {best.width:,} columns. The limit is {_MAX_COLUMNS:,}.")
    if row := next((r for r in best.rows if max(map(len, r.cells)) > _MAX_CELL_LENGTH), None):
        raise ValueError(
            f"Line {row.line} has a cell of more than {_MAX_CELL_LENGTH:,} characters. "
            "Shorten it, or close its quote."
        )
    return best


def find_dominant_type(cells: Iterable[str]) -> CellType:
    """Return the most frequent type of the non-missing cells, or `MISSING` if there are none."""
    counts = Counter(map(classify_cell, cells))
    del counts[CellType.MISSING]
    return max(CellType, key=counts.__getitem__)


def _read_first_lines(text: bytes, skip_count: int) -> list[str]:
    """Read fewer lines of a wide table, since classifying a cell costs far more than parsing it."""
    lines, length = [], 0
    for index, line in enumerate(islice(io.BytesIO(text), skip_count + _MAX_LINES)):
        if len(line) > _MAX_LINE_LENGTH or max(map(line.count, b"\t;|,")) > 2 * _MAX_COLUMNS:
            raise ValueError(
                f"Line {index + 1} is too long: a row may have {_MAX_COLUMNS:,} cells and "
                f"{_MAX_LINE_LENGTH:,} bytes."
            )
        lines.append(line.decode() if index >= skip_count else "\n")
        length += min(len(lines[-1]), _MAX_PREVIEW_LENGTH // _MIN_LINES)
        if length > _MAX_PREVIEW_LENGTH:
            break
    return lines


def _uncomment_labelled_rows(rows: list[TextRow]) -> list[TextRow]:
    """If only comments follow the header, treat those of its width as rows labelled like `# 1`."""
    header = next((row for row in reversed(rows) if row.cells[1:] and not row.is_comment), None)
    if header and not any(map(is_numeric, header.cells)):
        for index, row in enumerate(rows):
            if row.is_comment and row.line > header.line and row.width == header.width:
                rows[index] = row._replace(cells=["#", *row.cells[1:]], is_comment=False)
    return rows


def _score_separator(preview: TablePreview, may_have_header: bool) -> tuple[bool, int, bool]:
    """Prefer a header that is as wide as the rows, and no cell with several numbers."""
    data, is_unsplit = preview.data_rows[:10], preview.separator == _NO_SEPARATOR
    above = preview.rows[: preview.rows.index(data[0]) + (not preview.numeric_columns)][-3:]
    widths = range(1 if is_unsplit else 2, data[0].width + 1)
    headers = [row for row in above if preview.is_full(row) and len(row.cells) in widths]
    has_header = may_have_header and any(not preview.count_cells(row)[0] for row in headers)
    is_clean = 2 * sum(any(map(_contains_separator, row.cells)) for row in data) < len(data)
    may_be_two_columns = is_unsplit and preview.types == [CellType.NUMBER]  # Such as `100 200`.
    is_split = sum(row.width > 1 for row in data) >= len(data) / 2
    return is_unsplit or is_split, has_header + is_clean, not may_be_two_columns


def _contains_separator(cell: str) -> bool:
    """Detect a fragment of a row that was split at the wrong separator, such as `5;2` or `1.5,`."""
    pairs = pairwise(map(classify_cell, re.split(r"[\s;|,]+", cell[:1000])))
    return is_text(cell) and (cell[-1] in ",;|" or (CellType.NUMBER,) * 2 in pairs)
