"""Inference of a table's layout and number formats."""

import datetime
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gepkit.data.readers.selection import ColumnRoles, select_columns
from gepkit.data.readers.table import TableReader

NAMES = ["flow rate", "größe", "load"]
ROWS = [(1.5 + n, 0.25 * (n % 5 + 1), (1.5 + n) * (n % 5 + 1)) for n in range(20)]
BODY = "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)
HEADER = ",".join(NAMES) + "\n"
CSV = HEADER + BODY
EUROPEAN = CSV.replace(",", ";").replace(".", ",")


def read_table(content, roles=None, **options):
    warnings = []
    content = content.encode() if isinstance(content, str) else content
    data = select_columns(TableReader(content, warnings.append, **options), roles or ColumnRoles())
    frame = data.inputs.join(data.targets)
    return list(frame), [tuple(row) for row in frame.to_numpy()], "\n".join(warnings)


def build_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


VARIATIONS = {
    "bom": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CSV.replace("\n", "\r"),
    "cr cr lf": CSV.replace("\n", "\r\r\n"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "spaced": CSV.replace(",", " , "),
    "bars": CSV.replace(",", "|"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "trailing separators": CSV.replace("\n", ",,,\n"),
    "margin": "".join(f",,{line}\n" for line in CSV.splitlines()),
    "european": EUROPEAN.encode("cp1252"),
    "european with tabs": EUROPEAN.replace(";", "\t"),
    "european with spaces": EUROPEAN.replace(";", "  "),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Test rig 4, 2026\n\n" + CSV.replace("\n", "\n,,\n", 3) + "\n\n",
    "title as wide as the table": "Rig 4,Monday,Ann\n" + CSV,
    "settings": "".join(f"Setting {n},{n}\n" for n in range(30)) + CSV,
    "groups": "Inputs,,Output\n" + CSV,
    "aligned": CSV.replace("flow rate", '"flow rate"').replace(",", "   "),
    "aligned, unquoted": CSV.replace(",", "   "),
    "commented header": "# Rig 4\n# " + CSV,
    "comments": CSV.replace("\n3.5", "\n# paused, then, at, 3, resumed\n3.5"),
    "series": CSV.replace("\n", "\nSeries A,,\n", 1).replace("\n9.5", "\nSeries B,,\n9.5"),
    "repeated header": CSV.replace("\n9.5", f"\n{HEADER}9.5"),
    "footnotes": CSV + "\nSource: rig 4, hall 2, bay 7, left\nEnd\n\x1a",
    "remarks beside the table": CSV.replace("\n3.5", ",checked\n3.5"),
    "markdown": CSV.replace("\n", "\n---,:---,---\n", 1).replace(",", " | "),
    "subtotals": "".join(f"p{n},{line}\n" for n, line in enumerate(CSV.splitlines())).replace(
        "p9,", "Subtotal,40,5.25,109.5\np9,"
    ),
    "dashes for units": CSV.replace("\n", "\n-,-,-\n", 1),
    "code fence": f"```csv\n{CSV}```\n",
    "unwritten end": CSV + "\0" * 300,
    "totals": CSV + "Total,15,700\nMean,0.75,35\n",
    "index": "," + HEADER + "".join(f"{n},{a},{b},{c}\n" for n, (a, b, c) in enumerate(ROWS)),
    "r": '"flow rate" "größe" "load"\n'
    + "".join(f'"{n + 1}" {a} {b} {c}\n' for n, (a, b, c) in enumerate(ROWS)),
    "workbook": build_workbook(data=[NAMES, *ROWS]),
    "workbook with a cover": build_workbook(
        cover=[["Report", 2026]],
        data=[["Rig 4"], [], [None, *NAMES], *([None, *row] for row in ROWS), [], ["Checked by A"]],
    ),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_file_variation_reads_like_clean_csv(variation):
    assert read_table(VARIATIONS[variation])[:2] == (NAMES, ROWS)


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        "Rig 4\n" + BODY,
        EUROPEAN.split("\n", 1)[1],
        "# Saved by the old rig\n" + BODY.replace(",", " "),
    ],
)
def test_headerless_file_keeps_every_row(content):
    assert read_table(content)[:2] == (["x0", "x1", "x2"], ROWS)


@pytest.mark.parametrize("units", ["l/s,-,kN", "[l/s],,[kN]", "(l/s),(-),(kN)"])
@pytest.mark.parametrize("header_line", [None, 1])
def test_unit_row_is_appended_to_names(units, header_line):
    names, rows, _ = read_table(f"{HEADER}{units}\n{BODY}", header_line=header_line)
    assert (names, rows) == (["flow rate [l/s]", "größe", "load [kN]"], ROWS)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("t (s) x [m]\n1 2\n3 4\n", ["t (s)", "x [m]"]),
        ("a b c\n100 101 200\n200 104 200\n", ["a", "b", "c"]),
        ("stamp a b\n2026-01-02 10:00 1 2\n2026-01-02 10:01 3 4\n", ["a", "b"]),
        ("# of coats,b\n1,2\n3,4\n", ["# of coats", "b"]),
        ("a,b,c\nscfm,NTU,mEq/L\n1,2,3\n4,5,7\n", ["a [scfm]", "b [NTU]", "c [mEq/L]"]),
        ("a,b\nseconds,Newtons\n1,2\n3,4\n", ["a [seconds]", "b [Newtons]"]),
        ("a,b\nPSU,cells/mL\n1,2\n3,4\n", ["a [PSU]", "b [cells/mL]"]),
        ("a,b\r\r\ns,kN\r\r\n1,2\r\r\n3,4\r\r\n", ["a [s]", "b [kN]"]),
        ("Operator,Ann\nt,force\n1,2\n3,4\n", ["t", "force"]),
        ("Operator,Ann\n\nV,A\n1,2\n3,4\n", ["V", "A"]),
        ("% fat,b\n1,2\n3,4\n", ["% fat", "b"]),
        ("Zeit, s;Weg, m\n1,5;2,5\n3,5;4,5\n", ["Zeit, s", "Weg, m"]),
        ("In,,Out,\nT,p,T,p\n5,2,3,4\n6,1,2,2\n", ["In T", "In p", "Out T", "Out p"]),
        (
            "TOA5,rig,7\nB,T,W\nVolts,Deg C,\nSmp,Avg,Avg\n1,5,3\n2,3,4\n",
            ["B [Volts]", "T [Deg C]", "W"],
        ),
    ],
)
def test_header_variation_yields_expected_names(content, names):
    actual, rows, _ = read_table(content)
    assert (actual, len(rows)) == (names, 2)


@pytest.mark.parametrize("label", ["2026-01-02 10:0{}", "run 1{}", "{} May 2026"])
@pytest.mark.parametrize("header", ["when\tload [N]\tb\n", "when\tload\tb\n", "Rig 4\n", ""])
@pytest.mark.parametrize("separator", "\t;")
def test_spaces_inside_cells_are_not_separators(separator, header, label):
    body = "".join(f"{label.format(n)}\t{a}\t{c}\n" for n, (a, _, c) in enumerate(ROWS[:9]))
    table = TableReader((header + body).replace("\t", separator).encode(), print)
    assert table.names == (header.strip().split("\t") if "\t" in header else ["x0", "x1", "x2"])
    assert table.read_columns(table.names[1:])[table.names[1]].numbers.iloc[0] == 1.5


@pytest.mark.parametrize(
    "content",
    [
        "a\tb\tc\n1\t\t2\t\t3\n4\t\t5\t\t7\n",
        "a b\tc\n1 2\t3\n4 5\t7\n",
    ],
)
def test_alignment_tabs_are_read_as_whitespace(content):
    assert read_table(content)[:2] == (["a", "b", "c"], [(1, 2, 3), (4, 5, 7)])


@pytest.mark.parametrize("last", ["7\t8\t", "7\t8"])
def test_consecutive_tabs_delimit_an_empty_cell(last):
    table = TableReader(f"a\tb\tc\n1\t\t3\n4\t5\t6\n2\t2\t2\n{last}\n".encode(), print)
    assert table.read_columns(["c"])["c"].numbers.tolist()[:3] == [3, 6, 2]


def test_unknown_units_require_header_option():
    content = f"{HEADER}GPH,mesh,stone\n{BODY}"
    assert "If line 2 holds units and not names, use --header 1" in read_table(content)[2]
    assert read_table(content, header_line=1)[0] == [
        "flow rate [GPH]",
        "größe [mesh]",
        "load [stone]",
    ]
    assert read_table(f"{HEADER}---,---,---\n{BODY}", header_line=1)[0] == NAMES


def test_second_table_raises_unless_header_selects_it():
    content = "Results\n,Peak,Modulus\n1,500.2,2100.4\n\n" + CSV
    with pytest.raises(ValueError, match=r"second table.*--header 5"):
        read_table(content)
    assert read_table(content, header_line=5)[:2] == (NAMES, ROWS)


@pytest.mark.parametrize("header_line", [None, 1])
@pytest.mark.parametrize("start", ["0", "10:0"])
def test_invalid_first_row_is_not_skipped_as_title(start, header_line):
    content = f"t,a,b\n{start}0,OVER,OVER\n{start}1,1,2\n{start}2,3,4\n{start}3,5,7\n"
    with pytest.raises(ValueError, match="'OVER' on line 2"):
        read_table(content, header_line=header_line)


def test_title_above_integer_pairs_requires_header_zero():
    with pytest.raises(ValueError, match="--header 0"):
        read_table("Pairs\n1,2\n3,4\n")
    assert read_table("Pairs\n1,2\n3,4\n", header_line=0)[1] == [(1, 2), (3, 4)]


def test_numeric_header_is_detected():
    rows = "7,1,5,3\n9,2,6,1\n"
    assert read_table("site,2019,2020,2021\n" + rows)[0] == ["site", "2019", "2020", "2021"]
    assert read_table("Spectra\nt,400,500,600\n" + rows)[0] == ["t", "400", "500", "600"]
    assert read_table("0,1,2,3\n" + rows)[0] == ["0", "1", "2", "3"]
    assert read_table("a,b,c,d\n0,1,2,3\n" + rows)[1][0] == (0, 1, 2, 3)
    assert "Found no header" in read_table("5,10,20,50\n" + rows)[2]
    assert read_table("5,10,20,50\n" + rows, header_line=1)[1] == [(7, 1, 5, 3), (9, 2, 6, 1)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "7", "12,34,567"], [1234.5, 7, 1234567]),
        (["1.234,5", "7", "0,125"], [1234.5, 7, 0.125]),
        (["1 234,5", "1\u00a0000", "1'000"], [1234.5, 1000, 1000]),
        (["\u22121.5", "+2.", "1.5D+03"], [-1.5, 2, 1500]),
        (["$1,200.50", "($3.25)", "-$4"], [1200.5, -3.25, -4]),
        (["3.4-", "\uff12\uff0e\uff15", "(7)"], [-3.4, 2.5, -7]),
        (["12.5%", "50 %", "0"], [0.125, 0.5, 0]),
        (["12,5 kg", "3 kg", "4kg"], [12.5, 3, 4]),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["0.1234567890123456789", "1e-320", "9" * 30], [0.1234567890123456789, 1e-320, 1e30]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_number_format_is_inferred_per_column(cells, values):
    content = "a;b;c\n" + "".join(f"{cell};0,5;0.5\n" for cell in cells)
    assert read_table(content)[1] == [(value, 0.5, 0.5) for value in values]


def test_ambiguous_mark_is_resolved_by_other_columns_or_option():
    assert read_table('a,b\n"1,234",0.5\n7,2\n')[1] == [(1234, 0.5), (7, 2)]
    assert read_table('a,b\n"1,234",5\n7,2\n', decimal=",")[1] == [(1.234, 5), (7, 2)]
    _, rows, warnings = read_table("a;b\n1.125;1,5\n2.250;3\n")
    assert rows == [(1125, 1.5), (2250, 3)]
    assert "--decimal" in warnings
    assert read_table("a;b\n1.125;1,5\n2.250;3\n", decimal=".")[1] == [(1.125, 1.5), (2.25, 3)]
    assert read_table("a;b\n1.125;1\n2.250;0.5\n")[1] == [(1.125, 1), (2.25, 0.5)]
    with pytest.raises(ValueError, match="on line 2, which may be a decimal or a thousand"):
        read_table("a;b\n1.125;1\n2.250;3\n")
    assert read_table("a;b\n1.125;1\n2.250;3\n", decimal=",")[1] == [(1125, 1), (2250, 3)]


@pytest.mark.parametrize(("separator", "other"), [(",", "7"), (",", "2.5"), ("\t", "2.5")])
@pytest.mark.parametrize("step", [1, -1])
def test_decimal_point_is_inferred_from_separator_or_other_column(separator, other, step):
    values = [1.563, 3.125, 25, 50, 100, 200][::step]
    content = f"c{separator}y\n" + "".join(f"{value}{separator}{other}\n" for value in values)
    assert read_table(content)[1] == [(value, float(other)) for value in values]


def test_integers_mixed_with_three_decimals_raise_ambiguity_error():
    with pytest.raises(ValueError, match="may be a decimal or a thousand"):
        read_table("n\ty\n600\t1\n900\t2\n1.234\t3\n")


@pytest.mark.parametrize("separator", "\t|")
@pytest.mark.parametrize("other", ["7", "7.5"])
@pytest.mark.parametrize("count", [1, 300])
def test_zero_padded_thousands_require_decimal_option(separator, other, count):
    cells = ["600", "900"] * count + ["1.000", "2.900"]
    content = "n,y\n".replace(",", separator) + "".join(f"{c}{separator}{other}\n" for c in cells)
    with pytest.raises(
        ValueError, match=f"'1.000' on line {2 * count + 2}, which may be a decimal"
    ):
        read_table(content)
    assert read_table(content, decimal=",")[1][-1] == (2900, float(other))
    assert read_table(content, decimal=".")[1][-1] == (2.9, float(other))


def test_uniform_three_decimals_are_parsed_as_fractions():
    assert read_table("a\tb\n1.000\t2\n2.900\t1.125\n")[1] == [(1, 2), (2.9, 1.125)]


@pytest.mark.parametrize("rows", [",2\n2,2\n", "2,2\n,2\n"])
def test_empty_first_cell_is_not_parsed_as_decimal_comma(rows):
    assert read_table("a,b\n" + rows)[:2] == (["a", "b"], [(2, 2)])


def test_comment_after_incomplete_first_row_keeps_header():
    content = "k,a,b\np,1,NA\n# paused\nq,2,3\nr,4,5\ns,6,8\n"
    assert read_table(content)[:2] == (["a", "b"], [(2, 3), (4, 5), (6, 8)])


@pytest.mark.parametrize("remark", ["", ",,", "# paused, 3, 4, 5, 6", "Series 2,,", HEADER[:-1]])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_non_data_lines_after_preview_are_skipped(remark, newline):
    content = f"{HEADER}{BODY * 15}{remark}\n{BODY}NA,1,2\n".replace("\n", newline)
    _, rows, warnings = read_table(content)
    assert rows == ROWS * 16
    assert "the first on line 323" in warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_long_file_is_decoded_with_one_encoding(encoding):
    names, rows, _ = read_table((HEADER + BODY * 800).encode(encoding))
    assert (names, len(rows)) == (NAMES, 16_000)


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("t", ["0:00", "00:45", "59:30", "1:00:10"], [0, 45, 3570, 3610]),
        ("lap", ["1:23.5", "1:05,25", "-0:30", "0"], [83.5, 65.25, -30, 0]),
        ("t [min]", ["0:30", "1:30"], [0.5, 1.5]),
        ("t [h]", ["0:30", "1:30:00"], [0.5, 1.5]),
        ("t (hh:mm)", ["0:30", "1:30"], [1800, 5400]),
    ],
)
def test_duration_column_is_parsed_as_input(name, cells, values):
    content = f"{name};y\n" + "".join(f"{cell};{n}\n" for n, cell in enumerate(cells))
    assert read_table(content)[:2] == ([name, "y"], [(value, n) for n, value in enumerate(values)])


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("mass", "kg", "mass [kg]"),
        ("mass (dry)", "kg", "mass (dry)"),
        ("t [sec]", "s", "t [sec]"),
        ("T [°C]", "C", "T [°C]"),
        ("cost [USD]", "$", "cost [USD]"),
        ("Temp (C)", "°C", "Temp (C)"),
        ("T [degF]", "F", "T [degF]"),
        ("T (min)", "C", "T (min)"),
        ("length (A)", "mm", "length (A)"),
    ],
)
def test_cell_unit_is_appended_to_name_or_matches_it(name, unit, expected):
    assert read_table(f"{name},y\n12 {unit},1\n3 {unit},2\n")[:2] == (
        [expected, "y"],
        [(12, 1), (3, 2)],
    )


def test_native_workbook_numbers_are_unambiguous():
    rows = [["a", "when", "b"], [1.125, datetime.date(2026, 1, 2), "1,5"], [2.375, None, "2,5"]]
    assert read_table(build_workbook(data=rows))[:2] == (["a", "b"], [(1.125, 1.5), (2.375, 2.5)])


def test_sheet_is_selected_by_default_name_or_number():
    content = build_workbook(first=[NAMES, *ROWS], second=[["a", "b"], [1, 2], [3, 4]])
    assert "Read sheet 'first', one of first, second" in read_table(content)[2]
    assert (
        read_table(content, sheet="second")[1]
        == read_table(content, sheet="2")[1]
        == [(1, 2), (3, 4)]
    )
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        read_table(content, sheet="secnd")
    with pytest.raises(ValueError, match="There is no sheet"):
        read_table(content, sheet="second (2)")


def test_format_changes_after_preview_are_parsed():
    start = "a;b;kind\n" + "1;2;x\n3;4;x\n" * 12_000
    names, rows, warnings = read_table(
        (start + "a;b;kind\n1,5;1.234,5;é\nNA;1;x\n").encode("cp1252")
    )
    assert names == ["a", "kind=x", "kind=é", "b"]
    assert (len(rows), rows[-1]) == (24_001, (1.5, 0, 1, 1234.5))
    assert "the first on line 24004" in warnings


@pytest.mark.parametrize("row", ["5  6 7", " 5 6 7", "5\t6 7", "5 6 7 ", '5 "6"  7'])
def test_padding_after_preview_is_skipped(row):
    rows = read_table("a b c\n" + "1 2 3\n" * 50_000 + row + "\n4 2 1\n")[1]
    assert rows[-2:] == [(5, 6, 7), (4, 2, 1)]


def test_thousands_separators_keep_row_alignment_with_missing_cells():
    content = b'a,b\n,1\n"1,234.5",2\n,3\n1e999,4\n,5\n'
    values = TableReader(content, print).read_columns(["a"])["a"].numbers
    np.testing.assert_array_equal(values, [np.nan, 1234.5, np.nan, np.inf, np.nan])
    assert (
        TableReader(b"a,b\n,1\nNA,2\n", print).read_columns(["a"], ["a"])["a"].numbers.isna().all()
    )


def test_short_space_separated_row_counts_as_missing():
    _, rows, warnings = read_table("a b c\n1 2 3\n4   6\n7 8 9\n1 1 1\n", ColumnRoles(["b"], ["a"]))
    assert rows == [(1, 2), (7, 8), (1, 1)]
    assert "too few cells" in warnings


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.replace("3.5,", "3.5x,"), "'flow rate' has '3.5x' on line 4"),
        (CSV.replace("1.5,0.25", "one,0.25", 1), "'flow rate' has 'one' on line 2"),
        (CSV.replace("3.5,", '"3,5",', 1), "'3,5' on line 4, which is not a number like"),
        (CSV.replace("3.5,", "inf,", 1), "too large a number on line 4"),
        (CSV.replace("2.5,0.5,", "2,5,0.5,"), "Line 3 has more cells"),
        (CSV.replace("\n", ",\n").replace("2.5,0.5,", "2,5,0.5,"), "Line 3 has more cells"),
        (BODY.replace("2.5,0.5,", "2,5,0.5,"), "Line 2 has more cells"),
        (CSV + BODY * 20 + "1,2,3,4,5,6\n", "Line 422 has more cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has more cells"),
        (CSV.replace("\n3.5", '\n"3.5'), "quote on line 4 is never closed"),
        ("Flow rate Head loss\n1 2\n3 4\n", "The header has 4 word"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ("a,a,b\n1,2,3\n", "More than one column is named 'a'"),
        ('a,b\n"1,234",1\n"2,500",2\n', "--decimal"),
        ("a,b\n1,\n,2\n", "no complete rows"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        (gzip.compress(CSV.encode(), mtime=0), "not text or a workbook"),
        (build_workbook(data=ROWS)[:300], "cannot be read as a workbook"),
        (b"\xd0\xcf\x11\xe0 and no more", "cannot be read as a workbook"),
        ("1," * 20_000, "too long: a row may have 5,000 cells"),
        (f"a,b\n1,2\n3,{'x' * 200_000}\n", "Line 3 has a cell of more than 100,000 characters"),
        ('k,a,b\n"p\nq",1,2\nr,3,4\nr,5x,6\nr,7,8\n', "'5x' on line 5"),
        ("k,y\np,1\nq,2\np,3\nq,4..5\n", "'4..5' on line 5"),
        ("m [kg],y\n4.4 lb,1\n2 lb,2\n", "'4.4 lb' on line 2, but its unit must be 'kg'"),
        ("t (min),y\n4 s,1\n2 s,2\n", "its unit must be 'min'"),
        ("t [min],y\n4 C,1\n2 C,2\n", "its unit must be 'min'"),
        ("T (C),y\n4 °F,1\n2 °F,2\n", "its unit must be 'C'"),
        ("force (N),y\n4 lb,1\n2 lb,2\n", "its unit must be 'N'"),
        ("cost [€],y\n$4,1\n$2,2\n", "its unit must be '€'"),
        ("t,y\n0:10,1\n0:20,2\nsoon,3\n0:40,4\n", "'soon' on line 4"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_invalid_input_error_names_cause(content, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(content)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**16),
    separator=st.sampled_from([",", ";", "\t", "|", "  "]),
    marks=st.lists(st.sampled_from(".,"), min_size=2, max_size=5),
    title=st.sampled_from(["", "Run 12\n\n", "Logged on 2026-01-02 10:00\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_mixed_formats_round_trip_at_full_precision(seed, separator, marks, title, newline):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(6, len(marks))) * 10.0 ** rng.integers(-9, 9, len(marks))
    names = [f"c{n}" for n in range(len(marks))]
    rows = [
        [repr(v).replace(".", m) for v, m in zip(r, marks, strict=True)] for r in values.tolist()
    ]
    lines = [[f'"{cell}"' if separator in cell else cell for cell in row] for row in [names, *rows]]
    content = title + "\n".join(map(separator.join, lines))
    assert read_table(content.replace("\n", newline))[:2] == (names, list(map(tuple, values)))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*'\n\n\n\r,,,;\t "#-.%', "1", "2,5", "3.5", "a", "m", "NA"])))
def test_arbitrary_text_parses_or_raises_reader_error(tokens):
    try:
        read_table("".join(tokens))
    except ValueError as error:
        assert str(error).endswith((".", "--decimal ,")), "not one of the reader's own messages"


def test_wide_table_with_long_preamble_is_read_completely():
    cells = np.random.default_rng(0).integers(1, 10**6, (40, 1500)) / 100
    lines = [",".join(map(str, row)) for row in [[f"c {n}" for n in range(1500)], *cells.tolist()]]
    names, rows, _ = read_table("Rig 4\n" * 30 + "\n".join(lines))
    assert names == lines[0].split(",")
    assert np.array_equal(rows, cells)


def test_late_cell_in_unnamed_column_raises_without_header():
    with pytest.raises(ValueError, match="Line 251 has a cell in column 2, which has no name"):
        read_table("1.5,,2.5,3.5\n" * 250 + "1.5,7,2.5,3.5\n")


@pytest.mark.parametrize("comment", ["#1.5,2.5,3", "# 1.5,2.5,3", "#-2,2.5,3", "//1.5,2.5,3"])
@pytest.mark.parametrize("count", [0, 1, 15])
def test_commented_out_numeric_row_is_skipped(comment, count):
    content = HEADER + BODY * count + f"{comment}\n" * 30 + BODY + f"{comment}\n"
    assert read_table(content)[:2] == (NAMES, ROWS * (count + 1))


@pytest.mark.parametrize("label", ["# {}", "#{}", "#{}F0"])
@pytest.mark.parametrize("separator", ",;\t")
def test_labels_with_comment_prefix_are_data(label, separator):
    rows = "".join(f"{label.format(n)},{line}\n" for n, line in enumerate(BODY.splitlines() * 15))
    content = f"# gain,5,6,7\nk,{HEADER}{rows}# end of run\n".replace(",", separator)
    assert read_table(content)[:2] == (NAMES, ROWS * 15)


@pytest.mark.parametrize(
    "footer",
    [
        [[None, "=SUM(B2:B21)", "=SUM(C2:C21)"]],
        [["all", "=SUM(B2:B21)", "=SUM(C2:C21)"], [], ["Checked by A"]],
        [[f"={name}({c}2:{c}21)" for c in "ABC"] for name in ("SUM", "AVERAGE")],
    ],
)
def test_trailing_rows_of_unsaved_formulas_are_skipped(footer):
    names, rows, warnings = read_table(build_workbook(data=[NAMES, *ROWS, *footer]))
    assert (names, rows) == (NAMES, ROWS)
    assert "not data" in warnings


def test_many_rows_of_unsaved_formulas_raise():
    rows = [[f"=A{n}+1", f"=A{n + 1}*2"] for n in range(2, 12)]
    with pytest.raises(ValueError, match="on line 3, a formula with no saved value"):
        read_table(build_workbook(data=[["a", "y"], [1, 2], *rows]))
