"""Remove empty rows, comments, titles, repeated headers and footnotes from a table's text."""

import re
from functools import cache
from string import ascii_letters
from typing import Any

import numpy as np

from gepkit.data.readers import WarningHandler
from gepkit.data.readers.cells import UNSAVED_FORMULA, CellType, is_text
from gepkit.data.readers.layout import TableLayout
from gepkit.data.readers.preview import WHITESPACE, TextRow, parse_rows
from gepkit.data.readers.rows import SUMMARY_LABEL

_MAX_FOOTNOTES, _MAX_FORMULA_ROWS = 50, 4


class TableBody:
    """A table's data as `text[start:]`, with the original line numbers as `lines`.

    `summary_labels` maps each line with a word such as Total or SD to the aggregate that it names.
    """

    def __init__(self, text: bytes, layout: TableLayout, warn: WarningHandler) -> None:
        self.text = text = text if text.endswith(b"\n") else text + b"\n"
        self._layout, self._preview, self._parse = layout, layout.preview, cache(self._parse_line)
        self._header_rows = [row for row in layout.header if row]
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
        self._offsets = offsets = np.concatenate([[0, 0], ends])  # By line number.
        first = layout.rows[0].line
        end, footnotes = self._find_end(first)
        candidates = self._list_candidates(first, end)
        self.skipped_lines = [line for line in candidates if self._is_skipped(line, end)]
        if remarks := [*filter(self._get_row, self.skipped_lines), *footnotes]:
            example = self._get_line(min(remarks)).decode().strip()[:30]
            warn(f"Left out {len(remarks):,} line(s) that are not data, such as {example!r}.")
        self.lines = np.delete(np.arange(first, end), np.array(self.skipped_lines, int) - first)
        self.summary_labels: dict[int, str] = {}
        edits = self._mask_summary_labels() | dict.fromkeys(self.skipped_lines, b"")
        self.start = start = offsets[first]
        if edits or offsets[end] < len(text):
            chunks: list[Any] = []
            for line in [*sorted(edits), end]:
                chunks += [memoryview(text)[start : offsets[line]], edits.get(line, b"")]
                start = offsets[min(line + 1, end)]
            self.text, self.start = b"".join(chunks), 0

    def has_padding(self) -> bool:
        """Detect spaces before cells. pandas parses twice as fast if it need not skip any."""
        if self._preview.separator != WHITESPACE:
            return self.text.find(b" ", self.start) >= 0
        is_space = (codes := np.frombuffer(self.text, np.uint8)[self.start :]) == ord(" ")
        return bool(b"\t" in self.text or is_space[0] or (is_space[1:] & (codes[:-1] <= 32)).any())

    def _get_line(self, line: int) -> bytes:
        return self.text[self._offsets[line] : self._offsets[line + 1]]

    def _get_row(self, line: int) -> TextRow | None:
        return self._parse(self._get_line(line))

    def _parse_line(self, text: bytes) -> TextRow | None:
        if text.count(b'"') % 2:  # Part of a multi-line cell, which counts as data.
            return self._preview.data_rows[0]
        rows = parse_rows([text.decode()], self._preview.separator)
        return self._preview.resolve_comment(rows[0]) if rows else None

    def _find_end(self, first: int) -> tuple[int, list[int]]:
        """Return the number of the line after the data, and those of the footnotes."""
        footnotes: list[int] = []
        for line in filter(self._get_row, range(len(self._offsets) - 2, first, -1)):
            if not self._is_footnote(self._get_row(line), len(footnotes)):
                return line + 1, footnotes
            footnotes.append(line)
        return first + 1, footnotes

    def _is_footnote(self, row: Any, footnote_count: int) -> bool:
        """Detect a remark, or a row of unsaved formulas, above `footnote_count` footnotes."""
        preview = self._preview
        number_count, text_count = preview.count_cells(row)
        if footnote_count == _MAX_FOOTNOTES or number_count == row.cells.count(UNSAVED_FORMULA) > 0:
            return footnote_count < _MAX_FORMULA_ROWS
        # In a column of text, one or two words are more likely a row with missing cells.
        is_single_cell = len(row.cells) == 1 < len(preview.types)
        is_prose = is_single_cell and bool(text_count or re.search(": | .* |^```", row.cells[0]))
        is_setting = number_count == 1 and text_count > 0 and row.cells[0].endswith(":")
        has_digit = any(row.get_cell(index)[:1].isdigit() for index in preview.numeric_columns)
        is_only_text = text_count > 0 and not number_count and not has_digit
        is_remark = row.is_comment or is_prose or is_setting or is_only_text
        return is_remark and not preview.is_labelled_data(row)

    def _list_candidates(self, first: int, end: int) -> list[int]:
        """List the previewed lines, and later lines whose first bytes differ from those of data."""
        headers = "".join(f"|{re.escape(row.text.strip())}" for row in self._header_rows)
        separator, starts = re.escape(self._preview.separator), self._offsets[first:end]
        title = rf"[A-Za-z][^{separator}\n]*+[{separator} \r]*\n"
        match = re.compile(rf"[#%/]|{'\ufeff'}|[^0-9\n]*+\n|{title}{headers}".encode()).match
        data_initials = set("0123456789-")
        if self._preview.has_labels:  # A title then counts as a row with missing cells.
            data_initials |= set(ascii_letters) - {row.cells[0][:1] for row in self._header_rows}
        codes, offsets = np.frombuffer(self.text, np.uint8), starts.copy()
        prefix = self._preview.data_rows[0].text[:20]
        for _ in range(len(prefix) - len(prefix.lstrip(' "'))):  # Skip the first row's padding.
            offsets += np.isin(codes[offsets], list(b' "'), kind="table")
        indices = np.flatnonzero(~np.isin(codes[offsets], [*map(ord, data_initials)], kind="table"))
        pairs = zip((first + indices).tolist(), starts[indices].tolist(), strict=True)
        previewed = range(first, min(self._layout.rows[-1].line, end))
        return sorted({*previewed, *(line for line, start in pairs if match(self.text, start))})

    def _is_skipped(self, line: int, end: int) -> bool:
        row, preview = self._get_row(line), self._preview
        if row is None:  # In a table of one column, an empty line is a missing cell.
            return len(self._layout.indices) > 1
        if row.is_comment or any(row.cells == header.cells for header in self._header_rows):
            return True
        cells = [row.get_cell(i) for i, t in enumerate(preview.types) if t is CellType.NUMBER]
        if line + 2 < end and all(map(is_text, cells)) and len(set(cells)) == len(cells) > 1:
            raise ValueError(
                f"Line {line} looks like the header of a second table. To read that one, use "
                f"--header {line}. To read the first, save it in a separate file."
            )
        return len(row.cells) == 1 < len(preview.types) and preview.count_cells(row) == (0, 1)

    def _mask_summary_labels(self) -> dict[int, bytes]:
        """Fill `summary_labels`. Return lines with NA for a label or a formula among numbers."""
        words = {  # A table with subtotals has one near its start or its end.
            match[0]: (str(match.lastgroup), type_ is CellType.TEXT)
            for row in (*self._layout.rows, *filter(None, map(self._get_row, self.lines[-10:])))
            for cell, type_ in zip(row.cells, self._preview.types, strict=False)
            if is_text(cell) and (match := SUMMARY_LABEL.search(cell))
        }
        edits, cell_part = {}, rf"[^{re.escape(self._preview.separator)}\r\n]*"
        for word, (aggregate, is_in_text_column) in words.items():
            starts = [m.start() for m in re.finditer(rf"{word}(?<!\w{word})\b".encode(), self.text)]
            lines = np.searchsorted(self._offsets, starts, "right") - 1
            label = "" if is_in_text_column else f"|{cell_part}{word}{cell_part}"
            pattern = re.compile(f"{UNSAVED_FORMULA}{label}".encode())
            for line in lines[np.isin(lines, self.lines)].tolist():
                self.summary_labels[line] = aggregate
                if pattern.search(text := self._get_line(line)):
                    edits[line] = pattern.sub(b"NA", text)
        return edits
