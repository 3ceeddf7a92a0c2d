"""Workbook cells that need preprocessing before calamine reads them."""

import datetime
import io
import zipfile

import openpyxl
import pytest
from test_reading import build_workbook, read_table

from gepkit.data.readers.selection import ColumnRoles

FORMULAS = [["a", "b", "y"], *([n, n * n, f"=A{n + 1}*B{n + 1}"] for n in range(1, 6))]


def edit_cells(rows, **cells):
    """Return a workbook in which each named cell has a value and a number format."""
    book = openpyxl.load_workbook(io.BytesIO(build_workbook(data=rows)))
    for name, (value, number_format) in cells.items():
        book.active[name] = value
        book.active[name].number_format = number_format
    book.save(file := io.BytesIO())
    return file.getvalue()


def replace_xml(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, part.replace(old, new))
    return file.getvalue()


def set_saved_values(content, value):
    """Give each formula a saved value. openpyxl writes the empty element in two ways."""
    xml = zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
    return replace_xml(content, b"<v />" if b"<v />" in xml else b"<v></v>", b"<v>%d</v>" % value)


@pytest.mark.parametrize(
    "content",
    [
        build_workbook(data=FORMULAS),
        set_saved_values(build_workbook(data=FORMULAS), 0),
        "".join(",".join(map(str, row)) + "\n" for row in FORMULAS),
    ],
    ids=["no value", "placeholder 0", "text"],
)
def test_formula_without_cached_value_raises(content):
    with pytest.raises(ValueError, match=r"'y' has .* on line 2, a formula with no saved value"):
        read_table(content)
    assert read_table(content, ColumnRoles(ignored=["y"]))[0] == ["a", "b"]


def test_formula_cell_yields_cached_value():
    assert read_table(set_saved_values(build_workbook(data=FORMULAS), 7))[1][-1] == (5, 25, 7)


def test_total_without_cached_value_is_dropped():
    rows = [["part", "a", "y"], *([f"p{n}", n, n * n] for n in range(5))]
    content = build_workbook(data=[*rows, ["Total", "=SUM(B2:B6)", "=SUM(C2:C6)"]])
    assert read_table(content)[1] == [(n, n * n) for n in range(5)]


@pytest.mark.parametrize("value", [9.9e37, -9.9e37])
@pytest.mark.parametrize("number_format", ["yyyy-mm-dd", "[h]:mm:ss", "mm:ss"])
def test_overload_code_in_date_format_is_missing(value, number_format, capfd):
    rows = [["t", "y"], *([datetime.timedelta(seconds=n), n] for n in range(1, 6))]
    content = edit_cells(rows, A3=(value, number_format), B5=(value, number_format))
    assert read_table(content)[1] == [(1, 1), (3, 3), (5, 5)]
    assert capfd.readouterr().err == ""


def test_large_formatted_number_is_preserved():
    content = edit_cells([["a", "y"], [1, 2], [3, 4]], A2=(-2e40, "0.0E+00"), B3=(1e12, "mm:ss"))
    assert read_table(content)[1] == [(-2e40, 2), (3, 1e12)]


def test_durations_and_times_convert_to_seconds():
    cells = [
        datetime.time(0, 1, 30),
        datetime.timedelta(days=1, seconds=0.5),
        -datetime.timedelta(hours=1),
    ]
    content = build_workbook(data=[["t", "y"], *([cell, n] for n, cell in enumerate(cells))])
    assert read_table(content)[1] == [(90, 0), (86400.5, 1), (-3600, 2)]


@pytest.mark.parametrize("cell", ["XFD1048576", "CV400000"])
def test_oversized_sparse_sheet_raises_before_expansion(cell):
    content = edit_cells([["a", "y"], [1, 2]], **{cell: ("x", "General")})
    with pytest.raises(ValueError, match=r"more than 5,000,000 cells: it reaches row [\d,]{7}"):
        read_table(content)


def test_formatted_empty_cell_does_not_extend_sheet():
    content = edit_cells([["a", "y"], [1, 2], [3, 5]], CV400000=(None, "0.00"))
    assert read_table(content)[1] == [(1, 2), (3, 5)]
