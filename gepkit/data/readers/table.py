"""Read a table from a file's bytes: its column names at once, and its columns on request."""

import io
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import ftfy
import numpy as np
import pandas as pd

from gepkit.data.readers import WarningHandler
from gepkit.data.readers.body import TableBody
from gepkit.data.readers.cells import MISSING_MARKERS
from gepkit.data.readers.column import TableColumn
from gepkit.data.readers.decimals import DecimalFormat
from gepkit.data.readers.layout import TableLayout
from gepkit.data.readers.preview import WHITESPACE, iterate_records, read_preview

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PROBE_BYTES = 65_536
_UNUSED_DTYPE = "S1"  # The cheapest type that still shows which cells of a column are empty.


class TableReader:
    """The parameters after `warn` are the values of --sheet, --header and --decimal.

    `names` lists the columns. Those in `unnamed` have a positional name, such as x0.
    `skipped_lines` are the lines between the header and the last row that give no row.
    """

    def __init__(
        self,
        content: bytes,
        warn: WarningHandler,
        sheet: str | None = None,
        header_line: int | None = None,
        decimal: str | None = None,
    ) -> None:
        self.warn = warn = cache(warn)  # A column may be read twice.
        text, separator = _convert_to_utf8(content, sheet, warn)
        self._preview = read_preview(text, separator, header_line)
        self.layout = layout = TableLayout(self._preview, header_line, warn)
        self._decimal_format = DecimalFormat(layout, decimal)
        self._body = body = TableBody(text, layout, warn)
        if not len(body.lines):
            raise ValueError("The file has no rows of data.")
        self.names, self.has_header = list(layout.indices), bool(layout.header_names)
        self.unnamed = set(self.names).difference(layout.header_names)
        self.summary_labels = body.summary_labels
        last, first_line = layout.header.units or layout.header.names, layout.rows[0].line
        start = last.line + 1 + "".join(last.cells).count("\n") if last else first_line
        self.skipped_lines = [*range(start, first_line), *body.skipped_lines]

    def read_columns(
        self, names: Sequence[str], as_text: Collection[str] = ()
    ) -> dict[str, TableColumn]:
        """Parse the columns `names`, or the first if there are none. `as_text` stay strings."""
        indices = {name: self.layout.indices[name] for name in names or self.names[:1]}
        decimals = self._decimal_format
        numeric = [i for n, i in indices.items() if n not in as_text and decimals.is_parsable(i)]
        frame = self._parse_body(dict.fromkeys(indices.values(), object) | dict.fromkeys(numeric))
        if failed := [index for index in numeric if not decimals.is_parsed_correctly(frame[index])]:
            frame[failed] = self._parse_body(dict.fromkeys(failed, object))[failed]
        self._check_extra_cells(frame)
        is_short, columns = self._find_short_rows(frame), {}
        for name, index in indices.items():
            cells = frame[index].rename(name)
            cells, missing = (cells, "") if cells.dtype == object else (cells.astype(float), np.nan)
            cells = cells.mask(is_short, missing) if is_short.any() else cells
            columns[name] = TableColumn(cells, decimals, self.warn)
        return columns

    def _parse_body(self, types: Mapping[int, Any]) -> Any:
        """Parse the columns in `types` as text (`object`) or numbers (None), indexed by line."""
        body, lines, separator = self._body, self._body.lines, self._preview.separator
        (stream := io.BytesIO(body.text)).seek(body.start)
        # A spare column reveals a row with too many cells, which pandas might truncate.
        width = max(len(self.layout.header_names), *(row.width for row in self.layout.rows)) + 1
        dtypes = {i: dtype for i in range(width) if (dtype := types.get(i, _UNUSED_DTYPE))}
        is_spaced, has_padding = separator == WHITESPACE, body.has_padding()
        missing = MISSING_MARKERS - {""} if is_spaced else MISSING_MARKERS  # "" marks a short row.
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    stream,
                    sep=r"\s+" if is_spaced and has_padding else separator,
                    names=range(width),
                    index_col=False,
                    dtype=dtypes,
                    decimal=self._decimal_format.mark or ".",
                    na_values={index: missing for index in types if index not in dtypes},
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=has_padding,
                )
        except pd.errors.ParserError as error:
            if not (match := re.search(r"(fields in line|starting at row) (\d+)", str(error))):
                raise ValueError(f"The table cannot be parsed. {str(error).strip()}") from None
            line = lines[min(int(match[2]) - ("line" in match[1]), len(lines) - 1)]
            quote_error = ValueError(f"A quote on line {line} is never closed.")
            raise self._make_width_error(line) if "line" in match[1] else quote_error from None
        if len(frame) != len(lines):  # Some quoted cells have several lines.
            source = io.StringIO(body.text[body.start :].decode().replace("\r", ""))
            starts = [start for start, _ in iterate_records(source, separator)]
            lines = lines[starts] if len(starts) == len(frame) else lines[0] + frame.index
        return frame.set_axis(lines)

    def _make_width_error(self, line: int) -> ValueError:
        return ValueError(
            f"Line {line} has more cells than the table's {len(self.names)} column(s). Check that "
            "the header names every column, and that no cell holds an unquoted separator."
        )

    def _check_extra_cells(self, frame: Any) -> None:
        """Reject cells in columns that the preview lacks, if other columns could be misnamed."""
        for index in sorted(set(frame.columns).difference(self.layout.indices.values())):
            if (is_blank := _find_blank_cells(frame[index])).all():
                continue
            line = frame.index[is_blank.argmin()]
            message = f"Line {line} has a cell in column {index + 1}, which has no name."
            if index > max(self.layout.indices.values()):
                raise self._make_width_error(line)
            if self.unnamed:
                raise ValueError(f"{message} Name that column in a header, or empty the cell.")
            self.warn(f"{message} Left that column out.")

    def _find_short_rows(self, frame: Any) -> Any:
        """Mark the space-separated rows with too few cells, of which any may be missing."""
        preview = self._preview
        last = max({*preview.numeric_columns} & {*preview.filled_columns}, default=0)
        is_short = np.asarray(preview.separator == WHITESPACE and _find_blank_cells(frame[last]))
        if is_short.any():
            self.warn(
                f"{is_short.sum():,} row(s) have too few cells to match the columns, the first "
                f"on line {frame.index[is_short.argmax()]}. All their cells count as missing."
            )
        return is_short


def _convert_to_utf8(
    content: bytes, sheet: str | None, warn: WarningHandler
) -> tuple[bytes, str | None]:
    """Return the text of a file or of a workbook's sheet, and its separator if that is known."""
    if content.startswith(_WORKBOOK_SIGNATURES):
        from gepkit.data.readers.workbook import convert_sheet_to_csv  # Loads calamine.

        return convert_sheet_to_csv(content, sheet, warn), ","
    if sheet is not None:
        raise ValueError(f"--sheet {sheet} applies to workbooks, but this file is text. Omit it.")
    # A data logger that loses power leaves the rest of a block filled with NUL bytes.
    text = ftfy.guess_bytes(content)[0].encode(errors="replace").rstrip(b"\0")
    if b"\0" in text[:_PROBE_BYTES]:
        raise ValueError("The file has NUL bytes, so is not text or a workbook. Save it as CSV.")
    has_lone_cr = re.search(rb"\r[^\n]", text[:_PROBE_BYTES])
    return re.sub(rb"\r\r?\n|\r", b"\n", text) if has_lone_cr else text, None


def _find_blank_cells(cells: Any) -> Any:
    values = np.asarray(cells)
    return values.view(np.uint8) == 0 if values.dtype.kind == "S" else values == ""
