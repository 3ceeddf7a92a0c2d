"""`gepkit predict`, and categories in data frames."""

import csv
import io
import subprocess
import sys

import fits
import numpy as np
import pandas as pd
import pytest

from gepkit import Model
from gepkit.cli.main import main
from gepkit.data.readers.selection import ColumnRoles, select_columns
from gepkit.data.readers.table import TableReader
from gepkit.data.tables import validate_training_data
from gepkit.model.front import FittedModel, Front

RATIO = Model.parse("a/b", ["a", "b", "unused"])
ALLOY = Model.parse("load + 10*`alloy=steel`", ["load", "alloy=brass", "alloy=steel"])


@pytest.fixture
def predict_command(tmp_path, capsys):
    def run_command(model, content, *arguments):
        model.save(tmp_path / "model.json")
        (tmp_path / "rows.csv").write_text(content, encoding="utf-8")
        files = [str(tmp_path / "model.json"), str(tmp_path / "rows.csv")]
        status = main(["predict", *files, *arguments])
        out, err = capsys.readouterr()
        assert status == (out == "")
        return list(csv.reader(io.StringIO(out))), err

    return run_command


def parse_values(rows):
    return [float(cell) if cell else None for (cell,) in rows[1:]]


def test_columns_are_matched_by_name_at_full_precision(predict_command):
    a, b = np.random.default_rng(0).normal(size=(2, 20_000)) * [[1e-9], [1]]
    content = pd.DataFrame({"b": b, "note": "fine", "a": a}).to_csv(sep=";", decimal=",")
    rows, err = predict_command(RATIO, content)
    assert (rows[0], parse_values(rows), err) == (["prediction"], (a / b).tolist(), "")


def test_each_input_row_yields_one_output_row(predict_command):
    rows, err = predict_command(RATIO, "a,b,c\n1,2,\n,2,x\nNA,NA,NA\n\n,,x\n1,0,\n3,2,\n\n")
    assert parse_values(rows) == [0.5, None, None, None, None, 1.5]
    assert "3 of 6 row(s) are blank because an input is missing; the first is on line 3" in err
    assert "1 of 6 row(s) are blank because the formula is undefined" in err
    assert (
        "1 line(s) among the rows hold no data and get no row of output; the first is line 5" in err
    )


def test_sentinel_code_within_fitted_range_is_number(predict_command):
    model = Model.parse("a + b")
    model.ranges = {"a": (-2000.0, 0.0), "b": (1.0, 3.0)}
    rows, err = predict_command(model, "a,b\n-999,2\n-5,-999\n")
    assert parse_values(rows) == [-997, None]
    assert "Took -999 in column 'b'" in err


def test_late_cell_in_unnamed_column_is_ignored_with_header(predict_command):
    rows, err = predict_command(RATIO, "a,,b\n" + "1,,2\n" * 300 + "3,checked,2\n")
    assert parse_values(rows) == [0.5] * 300 + [1.5]
    assert "Line 302 has a cell in column 2" in err


def test_main_leaves_process_state_unchanged(tmp_path):
    RATIO.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text("a,b\n1,4\n")
    program = """
import csv, gc, sys
def get_state():
    return gc.get_threshold(), sys.getswitchinterval(), csv.field_size_limit(), sys.stdout.errors
expected = get_state()
from gepkit.cli.main import main
assert (main(), get_state()) == (0, expected)
"""
    command = [sys.executable, "-c", program, "predict", "model.json", "rows.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("prediction\n0.25\n", "")


def test_closed_output_pipe_is_not_an_error(tmp_path):
    RATIO.save(tmp_path / "model.json")
    (tmp_path / "rows.csv").write_text("a,b\n1,4\n")
    command = [sys.executable, "-m", "gepkit", "predict", "model.json", "rows.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_empty_first_row_emits_warning(predict_command):
    assert "the first is line 2" in predict_command(RATIO, "a,b\n,\n1,2\n3,4\n")[1]
    assert predict_command(RATIO, 'a,b,"c\n(m)"\n1,2,3\n3,4,5\n')[1] == ""


def test_last_row_with_only_label_is_not_footnote(predict_command):
    rows, _ = predict_command(RATIO, "part,a,b\nhub,1,2\nrim,3,4\ncast iron,,\nSource: rig 4,,\n")
    assert parse_values(rows) == [0.5, 0.75, None]


@pytest.mark.parametrize("first_cells", [["hub", "rim"], ["1", "2"]])
def test_row_with_summary_label_is_predicted(predict_command, first_cells):
    labels = [*first_cells, "subtotal", *first_cells * 3, "Min", "SD", "Total"]
    content = "k,a,b\n" + "".join(f"{label},{n},2\n" for n, label in enumerate(labels))
    assert parse_values(predict_command(RATIO, content)[0]) == [n / 2 for n in range(len(labels))]


@pytest.mark.parametrize("header", ["mass [kg]\n", "mass\n", ""])
def test_cell_unit_must_match_model_unit(predict_command, header):
    model = Model.parse("9*`mass [kg]`")
    assert parse_values(predict_command(model, f"{header}2 kg\n3 kg\n")[0]) == [18, 27]
    rows, err = predict_command(model, f"{header}4.4 lb\n2 lb\n")
    assert rows == []
    assert "kg" in err and "lb" in err


def test_percentage_cell_is_parsed_as_fraction(predict_command):
    assert parse_values(predict_command(Model.parse("`rh [%]`"), "rh\n40%\n")[0]) == [0.4]
    assert parse_values(predict_command(Model.parse("rh"), "rh\n40%\n")[0]) == [0.4]


def test_case_converted_header_is_matched(predict_command):
    model = Model.parse("`T [°C]`*`speed [m/s]`")
    for header in ("T [°C],SPEED [m/s]", "t [°c],SPEED [M/S]"):
        assert parse_values(predict_command(model, f"{header}\n2,3\n")[0]) == [6]
    assert "Did you mean 't [°C]'" in predict_command(model, "t [°C],speed [m/s]\n2,3\n")[1]


def test_known_label_matches_any_spelling_and_is_never_missing(predict_command):
    assert parse_values(predict_command(ALLOY, "alloy,load\nSTEEL,1\nBrass.,2\n")[0]) == [11, 2]
    model = Model.parse("load + `region=NA`", ["load", "region=EU", "region=NA"])
    assert parse_values(predict_command(model, "region,load\nNA,1\nNA,2\n")[0]) == [2, 3]


def test_empty_line_in_single_column_is_missing_value(predict_command):
    assert parse_values(predict_command(Model.parse("a**0"), "a\n1,5\n\n3\n\n")[0]) == [1, None, 1]


@pytest.mark.parametrize(
    "name",
    ["E", "I", "lambda", "add", "w/c ratio", "humidity %", "<script>", "=cmd()", 'a, "b"', "T=20"],
)
def test_special_column_name_matches_between_fit_and_predict(predict_command, name):
    content = pd.DataFrame({name: [1.5, 2.5], "y": [3, 5]}).to_csv(index=False)
    inputs = select_columns(TableReader(content.encode(), len), ColumnRoles()).inputs
    model = Model.parse(f"2*`{name}`", list(inputs))
    assert (
        parse_values(predict_command(model, content)[0]) == model.predict(inputs).tolist() == [3, 5]
    )


def test_oversized_file_is_rejected_before_reading(tmp_path, capsys):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(2**31 + 1)
    assert main(["fit", str(tmp_path / "huge.csv")]) == 1
    assert "larger than 2 GiB" in capsys.readouterr().err


def test_constant_model_predicts_every_row(predict_command):
    assert parse_values(predict_command(Model.parse("2", ["a"]), "b,c\n1,2\n,3\n")[0]) == [2, 2]


def test_unknown_category_yields_blank_prediction(predict_command):
    rows, err = predict_command(ALLOY, "alloy,load\nsteel,1\nbrass,2\ntin,3\n,4\n")
    assert parse_values(rows) == [11, 2, None, None]
    assert "never seen (tin), the first on line 4" in err


def test_table_with_only_labels_is_predicted(predict_command):
    model = Model.parse("3*`size=>=5`", ["size=<5", "size=>=5"])
    assert parse_values(predict_command(model, "size\n>=5\n<5\n")[0]) == [3, 0]


def test_unnamed_columns_are_matched_by_position(predict_command):
    assert parse_values(predict_command(RATIO, "1,2,9\n3,4,9\n")[0]) == [0.5, 0.75]
    assert parse_values(predict_command(Model.parse("x0 - x1"), "p,q\n1,2\n")[0]) == [-1]
    after_target = Model.parse("x1", ["x1", "x2"])
    assert parse_values(predict_command(after_target, "9,1,2\n")[0]) == [1]
    assert parse_values(predict_command(after_target, "1,2\n")[0]) == [1]


@pytest.mark.parametrize(
    ("model", "content", "cause"),
    [
        (RATIO, "a,B\n1,2\n", "no column 'b'. Did you mean 'B'?"),
        (RATIO, "1,2\n", "Give it a header that names them: a, b, unused"),
        (RATIO, "a,b\n1,2\n3,four\n5,6\n", "'b' has 'four' on line 3"),
        (ALLOY, "load,aloy\n1,steel\n", "no column 'alloy'. Did you mean 'aloy'?"),
        (Model.parse("`v [m/s]`"), "v [km/h]\n1\n", "Did you mean 'v [km/h]'?"),
    ],
)
def test_invalid_input_error_names_cause(predict_command, model, content, cause):
    rows, err = predict_command(model, content)
    assert rows == []
    assert cause in err


@pytest.fixture
def fitted_model():
    X = np.linspace(1, 5, 100)[:, None]
    y = 2 * X[:, 0] + 0.25 * (-1) ** np.arange(100)
    models = [FittedModel(Model.parse(text).formula, ["a"], 1, 0.5) for text in ("a", "2*a")]
    front = Front(models, models[1])
    front.set_training_metadata("=cmd()", {"a": (1.0, 5.0)}, "squared")
    fits.hold_out_rows(front, X, y, np.arange(100) % 3 == 0)
    return front.chosen


def test_output_escapes_target_name_and_warns_of_extrapolation(predict_command, fitted_model):
    rows, err = predict_command(fitted_model, "a\n1\n6\n0\n")
    assert (rows[0], parse_values(rows)) == (["'=cmd()"], [2, 12, 0])
    assert "2 of 3 row(s) have 'a' outside the fitted range, 1 to 5; the first is on line 3" in err
    assert parse_values(predict_command(fitted_model, "a\n3\n", "--size", "1")[0]) == [3]


def test_interval_option_adds_bounds(predict_command, fitted_model):
    rows, _ = predict_command(fitted_model, "a\n2\nNA\n", "--interval")
    assert rows[0] == ["'=cmd()", "'=cmd() low 95%", "'=cmd() high 95%"]
    assert (list(map(float, rows[1])), rows[2]) == (pytest.approx([4, 3.75, 4.25]), ["", "", ""])
    assert "no prediction interval" in predict_command(RATIO, "a,b\n1,2\n", "--interval")[1]


def test_predict_reads_stdin_without_importing_numba(tmp_path):
    RATIO.save(tmp_path / "model.json")
    command = [sys.executable, "-X", "importtime", "-m", "gepkit", "predict"]
    result = subprocess.run(
        [*command, tmp_path / "model.json", "-"],
        input="a\tb\n1\t4\n",
        capture_output=True,
        text=True,
    )
    assert result.stdout == "prediction\n0.25\n"
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert imported & {"pandas", "numba", "sklearn", "sympy", "matplotlib"} == {"pandas"}


def test_data_frame_categories_are_encoded_for_fit_and_predict():
    X = pd.DataFrame({"load": [1, 2, 3], "alloy": ["steel", "brass", "steel"]})
    inputs, _, names = validate_training_data(X.astype({"alloy": "category"}), [1, 2, 3], None)
    assert names == list(ALLOY.inputs)
    assert ALLOY.predict(X).tolist() == ALLOY.predict(inputs).tolist() == [11, 2, 13]
    assert np.isnan(ALLOY.predict(X.assign(alloy=None))).all()
    with pytest.raises(ValueError, match="Row 0 of column 'alloy' has 'tin', a category that"):
        ALLOY.predict(X.assign(alloy="tin"))
    with pytest.raises(ValueError, match=r"'steel', which is not a number.*'category'"):
        validate_training_data(X, [1, 2, 3], None)


@pytest.mark.parametrize(
    "content",
    [
        "n,x,y,z\na,1,tbd,tbd\nb,2,6,1\nc,3,7,1\nd,4,8,1\n",
        "n,x,y,z\na,1,tbd,later\nb,2,6,1\nc,3,7,1\nd,4,8,1\n",
        "n,x\n# 1,1\nb,2\n# 3,3\nc,4\n",
        "n,x\n# 1,1\n# 2,2\n# 3,3\n# 4,4\n",
        "n,x,y\n#1,1,\nb,2,6\nc,3,7\n# 4,4,tbd\n",
        "n,x,y\na,1,5\nb,2,6\nc,3,7\nd:,4,tbd\n",
    ],
)
@pytest.mark.parametrize("arguments", [[], ["--header", "1"]])
def test_full_width_row_with_inputs_is_predicted(predict_command, content, arguments):
    assert parse_values(predict_command(Model.parse("2*x"), content, *arguments)[0]) == [2, 4, 6, 8]


def test_invalid_duration_error_names_line(predict_command):
    assert (
        "'1:75' on line 3"
        in predict_command(Model.parse("2*t"), "t,y\n1:10,1\n1:75,2\n1:30,3\n")[1]
    )
