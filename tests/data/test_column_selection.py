"""Selection of the columns and rows for a fit."""

import numpy as np
import pandas as pd
import pytest
from test_reading import CSV, read_table

from gepkit.cli.fit.splitting import read_time_columns
from gepkit.data.readers.names import find_name
from gepkit.data.readers.selection import ColumnRoles, select_columns
from gepkit.data.readers.table import TableReader

PARTS = "load,material,strain\n" + "1,steel,2\n2, brass ,3\n3,steel,5\n4,brass,7\n"


def test_each_dropped_column_and_row_emits_warning():
    names, rows, warnings = read_table(
        "No,who,day,site,a,rare,b,row_id\n1,p,2026-01-02,A,1,,2,2\n2,q,2026-01-02,A,NaN,,3,0\n"
        "3,,2026-01-03,A,4,9,5,1\n4,s,2026-01-03,A,2,,1,3\n"
    )
    assert (names, rows) == (["a", "b"], [(1, 2), (4, 5), (2, 1)])
    assert warnings.splitlines() == [
        "Left out column 'No', which numbers the rows.",
        "Left out column 'who', which holds text that seldom repeats.",
        "Left out column 'day', which holds dates or times.",
        "Left out column 'site', which has the same text throughout.",
        "Left out column 'rare', which is mostly empty.",
        "Left out column 'row_id', which numbers the rows.",
        "Left out 1 row(s) with missing values (1 in 'a'), the first on line 3.",
    ]


@pytest.mark.parametrize("header", ["day,a,b", "No,a,b"])
def test_counter_is_input_unless_named_as_index(header):
    content = header + "\n1,5,2\n2,3,4\n3,4,7\n"
    counter = header.split(",")[0]
    assert (counter in read_table(content)[0]) == (counter == "day")
    assert counter in read_table(content, ColumnRoles(inputs=[counter, "a"]))[0]
    assert counter in read_table(content, ColumnRoles(ignored=["a"]))[0]


@pytest.mark.parametrize("name", ["Reynolds No", "ID [mm]", "No", "id", "sample"])
def test_non_consecutive_integers_are_input(name):
    assert read_table(f"{name},a,b\n100,5,2\n250,3,4\n400,4,7\n")[1][0] == (100, 5, 2)


@pytest.mark.parametrize("name", ["n", "Cycle No", "atomic no", "ID [mm]"])
def test_consecutive_integers_with_quantity_name_are_input(name):
    assert read_table(f"{name},a,b\n1,5,2\n2,3,4\n3,4,7\n")[0] == [name, "a", "b"]


@pytest.mark.parametrize("name", ["Material ID", "site"])
def test_repeated_labels_are_categories(name):
    rows = "".join(f"s{n % 25},{n},{n * n}\n" for n in range(600))
    assert len(read_table(f"{name},a,b\n{rows}")[0]) == 27


def test_too_many_categories_raise():
    content = "site,a,b\n" + "".join(f"s{n % 101},{n},{n * n}\n" for n in range(600))
    with pytest.raises(ValueError, match=r"more than 100 different labels.*--ignore 'site'"):
        read_table(content)


def test_na_in_target_is_missing_except_among_uppercase_codes():
    content = "a,y\n1,{}\n2,NA\n3,{}\n"
    assert len(read_table(content.format("EU", "APAC"), ColumnRoles(["y"]))[1]) == 3
    assert len(read_table(content.format("pass", "fail"), ColumnRoles(["y"]))[1]) == 2


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y", "%a %d %B %Y", "serial"]
)
def test_date_column_orders_rows_and_is_not_input(date_format):
    dates = pd.date_range("2026-01-10", periods=30)
    cells = range(46032, 46062) if date_format == "serial" else dates.strftime(date_format)
    content = pd.DataFrame({"date": cells, "a": np.arange(30) % 7, "b": 1.5}).to_csv(index=False)
    assert read_table(content)[0] == ["a", "b"]
    times = read_time_columns(TableReader(content.encode(), len), ["a", "b"])["date"]
    assert np.ptp(np.diff(times)) == 0 < times[1] - times[0]


def test_duration_input_orders_rows_only_with_second_input():
    table = TableReader(b"Uhr,a,b\n8:00:00,1,2\n8:00:30,4,3\n", len)
    assert read_time_columns(table, ["Uhr", "a", "b"])["Uhr"].tolist() == [28800, 28830]
    assert read_time_columns(table, ["Uhr", "b"]) == {}


def test_categories_become_indicators():
    names, rows, warnings = read_table(PARTS + "5,,8\n")
    assert names == ["load", "material=brass", "material=steel", "strain"]
    assert rows == [(1, 0, 1, 2), (2, 1, 0, 3), (3, 0, 1, 5), (4, 1, 0, 7)]
    assert "1 in 'material'" in warnings


def test_control_characters_are_removed_from_names_and_labels():
    names, _, warnings = read_table(
        PARTS.replace("steel", "\x1b[2Jsteel").replace("load", "lo\x9bad")
    )
    assert names[:2] == ["lo ad", "material=[2Jsteel"]
    assert "\x1b" not in warnings


def test_label_spellings_are_merged_unless_column_is_declared():
    content = "k,y\n" + "béton,0\nbéton,1\nbe\u0301ton,2\nBÉTON.,3\nzinc,4\n" * 3
    assert read_table(content)[0] == ["k=béton", "k=zinc", "y"]
    assert read_table(content, ColumnRoles(categories=["k"]))[0] == [
        "k=BÉTON.",
        "k=béton",
        "k=zinc",
        "y",
    ]


def test_short_labels_are_case_sensitive():
    names, _, warnings = read_table("k,y\n" + "AA,1\nAa,2\naa,3\n" * 3)
    assert names == ["k=AA", "k=Aa", "k=aa", "y"]
    assert "differ only in case" in warnings


@pytest.mark.parametrize(
    ("first", "second"), [("None", "zinc"), ("+", "-"), ("EU", "NA"), ("Asia", "NA")]
)
def test_missing_marker_among_labels_is_label(first, second):
    names, rows, _ = read_table(PARTS.replace("steel", first).replace("brass", second))
    assert (names[1:3], len(rows)) == ([f"material={first}", f"material={second}"], 4)


def test_declared_numeric_codes_are_categories():
    content = "grade,y\n304,1\n316,2\n316L,3\n304,4\n"
    with pytest.raises(ValueError, match=r"'316L' on line 4.*--categories"):
        read_table(content)
    names, _, _ = read_table(content, ColumnRoles(categories=["grade"]))
    assert names == ["grade=304", "grade=316", "grade=316L", "y"]


def test_text_target_and_weights_share_complete_rows():
    table = TableReader(b"a,w,kind,b\n1,2,x,3\n4,,y,5\n6,7,y,8\n", print)
    data = select_columns(table, ColumnRoles(targets=["kind"], weights=["w"]))
    assert data.inputs.to_dict("list") == {"a": [1, 6], "b": [3, 8]}
    assert data.targets.to_dict("list") == {"kind": ["x", "y"]}
    assert data.weights.to_dict() == {2: 2, 4: 7}


def test_column_name_may_omit_unit():
    names, _, _ = read_table("speed [m/s],t (s),x\n1,2,3\n", ColumnRoles(["speed"], ["t [s]"]))
    assert names == ["t (s)", "speed [m/s]"]


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        (ColumnRoles(["LOD"]), "Did you mean 'load'"),
        (ColumnRoles(ignored=["flowrate"]), "Did you mean 'flow rate'"),
        (ColumnRoles(["load"], ["load"]), "both the target and an input"),
        (ColumnRoles(["load"], ignored=["load"]), "both the target and ignored"),
    ],
)
def test_invalid_roles_error_names_cause(roles, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(CSV, roles)


@pytest.mark.parametrize(
    "footer",
    [
        "all,10,26\n",
        "Total:,10,26\nMean,2.5,6.5\nSD,1.3,1.3\n",
        "Min,1,5\nMax,4,8\n",
        "TOTAL,10,6.5\n",
        "Mean,2.5,6.5\nCV %,44.7,17.2\nCount,4,4\n",
    ],
)
def test_summary_rows_are_dropped(footer):
    _, rows, warnings = read_table("who,a,b\np,1,5\nq,2,6\nr,3,7\ns,4,8\n" + footer)
    assert rows == [(1, 5), (2, 6), (3, 7), (4, 8)]
    assert "summarise others, the first on line 6" in warnings


@pytest.mark.parametrize("label", ["SD", "Min", "Max", "Mean", "Total", "subtotal"])
@pytest.mark.parametrize("index", [0, 2, 4])
def test_summary_label_with_other_values_is_kept(label, index):
    lines = ["p,1,5\n", "q,2,6\n", "r,3,7\n", "s,4,8\n"]
    lines.insert(index, f"{label},3.5,5.5\n")
    assert read_table("who,a,b\n" + "".join(lines))[1][index] == (3.5, 5.5)


def test_inconsistent_total_raises():
    with pytest.raises(ValueError, match=r"Line 5 is labelled as a summary.*Delete the line"):
        read_table("who,a,b\np,1,5\nq,2,6\nr,3,7\nTotal,9,25\n")


def test_total_includes_data_row_with_summary_label():
    assert len(read_table("who,a,b\nAnn,1,5\nBob,2,9\nMax,3,7\nTotal,6,21\n")[1]) == 3


def test_rounded_total_is_dropped_under_any_label():
    values = np.random.default_rng(0).uniform(1, 9, (300, 2))
    frame = pd.DataFrame([*values, values.sum(axis=0)], columns=["a", "b"]).round(2)
    for labels in (["Total"], ["合計"], [""]):
        content = frame.set_axis([*(f"p{n}" for n in range(300)), *labels]).to_csv(index_label="k")
        assert len(read_table(content)[1]) == 300


def test_summary_label_in_index_column_is_dropped():
    content = "No,a,b\n1,1,5\n2,2,9\n3,6,7\nTotal,9,21\nMean,3,7\n"
    assert read_table(content)[:2] == (["a", "b"], [(1, 5), (2, 9), (6, 7)])


def test_last_row_of_geometric_series_is_kept():
    assert len(read_table("a,b\n" + "".join(f"{2**n},{3 * 2**n}\n" for n in range(30)))[1]) == 30


def test_group_means_are_dropped():
    group = "rep,{0},{0}1\nrep,{0},{0}3\nrep,{0},{0}8\nMean,{0},{0}4\n"
    assert len(read_table("k,a,b\n" + "".join(map(group.format, range(1, 90))))[1]) == 3 * 89


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_spreadsheet_subtotals_are_dropped(newline):
    content = "k,a,b\np,1,5\np,2,6\np Total,3,11\nq,3,7\nq,4,8\nq Total,7,15\nGrand Total,10,26\n"
    names, rows, warnings = read_table(content.replace("\n", newline))
    assert (names, len(rows)) == (["k=p", "k=q", "a", "b"], 4)
    assert "3 row(s) that summarise others, the first on line 4" in warnings
    assert len(read_table("k,a,b\nN,1,5\nN Total,2,6\nN,3,7\nN Total,4,8\n")[1]) == 4


def test_sentinel_code_is_missing_only_when_isolated():
    _, rows, warnings = read_table(
        "a,b,y\n1,5,1\n2,-9999,2\n9.9e37,1,3\n4,-999,4\n-999,6,5\n-700,7,-999\n"
    )
    assert rows == [(1, 5, 1), (-999, 6, 5), (-700, 7, -999)]
    assert (
        "Took -9999 in column 'b' for a missing value, in 1 row(s), the first on line 3" in warnings
    )


@pytest.mark.parametrize("labels", ["Average Good Poor Average", "Ann Bob Eve Max"])
def test_data_rows_labelled_average_or_max_are_kept(labels):
    rows = "".join(f"{label},{n},{n * n}\n" for n, label in enumerate(labels.split()))
    assert len(read_table("label,a,b\n" + rows)[1]) == 4


def test_name_lookup_is_case_sensitive_only_for_units_and_short_names():
    names = ["Pressure drop [kPa]", "T", "Load", "LOAD"]
    assert find_name("pressure drop", names) == names[0]
    assert find_name("PRESSURE DROP (kPa)", names) == names[0]
    assert find_name("Load [kN]", names) == "Load"
    assert [find_name(n, names) for n in ("Pressure drop [KPa]", "t", "load")] == [None] * 3


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "Unnamed: 0.1"])
def test_non_consecutive_pandas_index_is_dropped(name):
    names, _, warnings = read_table(f"{name},a,b\n0,5,2\n3,3,4\n7,4,7\n")
    assert names == ["a", "b"]
    assert "which numbers the rows" in warnings


@pytest.mark.parametrize(
    "content",
    [",a,b\n0.5,5,2\n1.5,3,4\n", ",a,b\n1,5,2\n1,3,4\n", "a,,b\n5,0,2\n3,7,4\n", "0,5,2\n7,3,4\n"],
)
def test_unnamed_non_index_columns_are_inputs(content):
    assert len(read_table(content)[0]) == 3


@pytest.mark.parametrize("name", ["ID", "No", "index"])
def test_non_consecutive_id_is_input_with_warning_but_not_default_target(name):
    content = f"a,y,{name}\n5,2,100\n3,4,104\n4,7,109\n"
    names, _, warnings = read_table(content)
    assert names == ["a", name, "y"]
    assert f"--ignore {name!r}" in warnings
    assert read_table(content, ColumnRoles([name]))[0] == ["a", "y", name]


@pytest.mark.parametrize(
    "ratios",
    ["50:50 70:30 80:20", "1:10 1:20 1:100", "1:10 1:40 1:80", "1:5 1:10 1:20", "1:2:4 1:3:6"],
)
def test_ratios_are_labels(ratios):
    labels = ratios.split()
    content = "mix,y\n" + "".join(f"{label},{n}\n" for n, label in enumerate(labels * 3))
    assert set(read_table(content)[0]) == {"y", *(f"mix={label}" for label in labels)}
    assert read_time_columns(TableReader(content.encode(), len), ["y"]) == {}


def test_single_invalid_duration_makes_column_categorical():
    content = "mix,y\n" + "1:10,1\n1:20,2\n" * 20_000 + "1:100,3\n"
    assert read_table(content)[0] == ["mix=1:10", "mix=1:100", "mix=1:20", "y"]


def test_last_duration_column_is_default_target():
    names, rows, _ = read_table("dist,time\n5,21:30\n15,75:10\n")
    assert (names, rows) == (["dist", "time"], [(5, 1290), (15, 4510)])


def test_na_in_text_input_is_label_listed_in_warning():
    _, rows, warnings = read_table(PARTS + "5,NA,8\n6,steel,9\n")
    assert len(rows) == 6
    assert "material=NA" in warnings


def test_merged_labels_emit_warning():
    warnings = read_table("gas,y\n" + "CO2,1\nCO2,2\nCo2,3\nNO2,4\n" * 2)[2]
    assert "Merged labels in column 'gas': read 'Co2' as 'CO2'." in warnings
