"""Convert one sheet of a workbook to CSV, so that it is read exactly as a text file is."""

import csv
import io
import math
import posixpath
import re
import zlib
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gepkit.data.readers import WarningHandler
from gepkit.data.readers.cells import UNSAVED_FORMULA
from gepkit.data.readers.names import require_name

_MAX_UNPACKED_BYTES = 2**30  # A full sheet of twenty columns is smaller.
_MAX_CELLS, _MAX_SPARSE_CELLS, _MIN_DENSITY = 50_000_000, 5_000_000, 0.01
_FILLED_CELL = rb' r="([A-Z]{1,3})%s"[^>]*(?<!/)>'
_FORMULA = rb"<f\b[^<]*(?:</f>)?"
# calamine panics on a huge number in a date format, and reads -999 as midnight.
_NON_DATE = rb"<v>(?=-999|-?\d{9}|-?[\d.]++[eE]\+?[1-9])"
_STYLED_NON_DATE = rb'(<c [^>]*?) s="\d+"([^>]*>(?:%s)?%s)([^<]+)' % (_FORMULA, _NON_DATE)


def convert_sheet_to_csv(content: bytes, sheet: str | None, warn: WarningHandler) -> bytes:
    """Write a line for each row of `sheet`, by default the first with three rows of numbers."""
    try:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive and sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise ValueError("The workbook unpacks to more than 1 GiB. Save the table as CSV.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in (names := _list_candidate_sheets(book, sheet)):
            rows = _read_rows(book, archive, name)
            if len(names) == 1 or sum(any(type(c) in (int, float) for c in r) for r in rows) > 2:
                break
        else:
            raise ValueError(
                f"No sheet has three rows of numbers. Choose one with --sheet: {', '.join(names)}."
            )
    except (CalamineError, BadZipFile) as error:
        raise ValueError(
            f"The file cannot be read as a workbook ({error}). It may be corrupt, encrypted, or "
            "another type of archive."
        ) from None
    if len(names) > 1:
        warn(f"Read sheet {name!r}, one of {', '.join(names)}. To choose, use --sheet.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return text.getvalue().encode()


def _list_candidate_sheets(book: CalamineWorkbook, sheet: str | None) -> list[str]:
    """List `sheet`, which is a name or a number from 1, or else every visible worksheet."""
    names, expected = book.sheet_names, (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    if not sheet:
        return [s.name for s in book.sheets_metadata if (s.typ, s.visible) == expected]
    if sheet not in names and sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    return [require_name(sheet, names, "sheet", exact=True)]


def _read_rows(book: CalamineWorkbook, archive: ZipFile | None, name: str) -> list[list[Any]]:
    # These errors mean a format other than xlsx, or corruption that calamine will report.
    with suppress(KeyError, ElementTree.ParseError, RuntimeError, zlib.error):
        if archive and (repaired := _repair_xlsx(archive, name)):
            book = CalamineWorkbook.from_filelike(repaired)
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    _check_extent(name, last_row + 1, last_column + 1, math.inf)
    try:
        return sheet.to_python(skip_empty_area=False)  # From A1, so that lines and rows correspond.
    except BaseException as error:
        if type(error).__name__ not in ("OverflowError", "PanicException"):  # Not importable.
            raise
        raise ValueError(f"Sheet {name!r} has a date out of range. Save it as xlsx.") from None


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps the point of 1.125 from being read as a thousands separator.
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, timedelta):
        hours, remainder = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours}{str(remainder)[1:]}"
    return " ".join(str(cell).splitlines())


def _check_extent(name: str, row_count: int, column_count: int, filled_count: float) -> None:
    """Reject an oversized sheet. calamine allocates memory for its empty cells too."""
    cell_count = row_count * column_count
    limit = _MAX_CELLS if filled_count >= _MIN_DENSITY * cell_count else _MAX_SPARSE_CELLS
    if cell_count > limit:
        raise ValueError(
            f"Sheet {name!r} spans more than {limit:,} cells: it reaches row {row_count:,} and "
            f"column {column_count:,}. Delete any stray cells there, or save the table as CSV."
        )


def _repair_xlsx(archive: ZipFile, name: str) -> io.BytesIO | None:
    """Check a sheet's extent. Return a copy, if unsaved formulas or date styles need one."""
    workbook = archive.read("xl/workbook.xml")
    sheets = {s.get("name"): s for s in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")}
    key = next((value for k, value in sheets[name].items() if k.endswith("}id")), None)
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relation.get("Id"): relation.get("Target", "") for relation in relations}[key]
    xml = archive.read(path := posixpath.join("xl", target).lstrip("/"))
    if last := re.match(rb"(?s).*" + _FILLED_CELL % rb"(\d{1,9})", xml):
        columns = re.findall(_FILLED_CELL % rb"\d+", xml)
        width = max(reduce(lambda n, letter: 26 * n + letter - 64, c, 0) for c in set(columns))
        _check_extent(name, int(last[2]), width, len(columns))
    repaired = re.sub(_STYLED_NON_DATE, _remove_style, xml) if re.search(_NON_DATE, xml) else xml
    if b"</f>" in xml:
        # XlsxWriter saves 0 for every formula, and requests a recalculation.
        has_zeros = b"fullCalcOnLoad" in workbook and not re.search(rb"</f><v>(?!0?<)", xml)
        unsaved = rb'<c (?![^>]*t="str")[^>]*?(r="\w+")[^>]*>%s(?:<v ?/>|<v>%s</v>)?</c>'
        marker = rb'<c \1 t="str"><v>%s</v></c>' % UNSAVED_FORMULA.encode()
        repaired = re.sub(unsaved % (_FORMULA, b"0?" * has_zeros), marker, repaired)
    if repaired == xml:
        return None
    with ZipFile(file := io.BytesIO(), "w") as copy:
        for part in set(archive.namelist()):
            copy.writestr(part, repaired if part == path else archive.read(part))
    return io.BytesIO(file.getvalue())


def _remove_style(cell: re.Match[bytes]) -> bytes:
    is_overload = re.fullmatch(rb"-?9\.(9|8999)\d*[eE]\+?0?37", cell[3])  # SCPI's overload code.
    return cell[1] + cell[2] + (b"" if is_overload else cell[3])
