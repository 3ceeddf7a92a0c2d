"""A command overwrites only its own type of output, and redirected output is UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gepkit import Model
from gepkit.cli.main import main

TABLE = "size,cost,tax,grade\n" + "".join(
    f"{n},{3 * n},{n * n},{'low' if n < 12 else 'high'}\n" for n in range(1, 25)
)
FIT = "fit table.csv --evaluations 2000 --jobs 1 --inputs size"


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text(TABLE)
    Model.parse("3*size").save("saved.json")


@pytest.mark.parametrize(
    ("arguments", "source_name"),
    [
        (f"{FIT} --output", "table.csv"),
        (f"{FIT} --front", "table.csv"),
        (f"{FIT} --front", "saved.json"),
        (f"{FIT} --animate", "table.csv"),
        ("report saved.json table.csv --target cost --output", "table.csv"),
        ("report saved.json table.csv --target cost --output", "saved.json"),
    ],
)
def test_existing_file_of_another_type_is_not_overwritten(arguments, source_name, capsys):
    Path(source_name).copy("other.gif")
    assert main([*arguments.split(), "other.gif"]) == 1
    assert "other.gif would overwrite a file that is not a gepkit" in capsys.readouterr().err
    assert Path("other.gif").read_bytes() == Path(source_name).read_bytes()


def test_file_on_standard_input_is_not_overwritten(monkeypatch, capsys):
    content = "size,rmse,r2,chosen,formula\n1,0.5,0.1,1,x\n"
    Path("front.csv").write_text(content)
    with open("front.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["fit", "-", "--front", "front.csv"]) == 1
    assert "--front front.csv would overwrite the table" in capsys.readouterr().err
    assert Path("front.csv").read_text() == content


@pytest.mark.parametrize(
    "options",
    [
        "--target cost --animate movie.gif",
        "--target cost --target tax --loss absolute",
        "--target grade --classify",
    ],
)
def test_fit_overwrites_empty_files_and_its_own_outputs(options):
    Path("model.json").touch()
    for _ in range(2):
        assert main(f"{FIT} {options} --output model.json --front front.csv".split()) == 0
    assert "size" in Model.load("model.json").inputs


def test_report_overwrites_its_own_output():
    arguments = ["report", "saved.json", "table.csv", "--target", "cost", "--output", "page.html"]
    assert [main(arguments), main(arguments)] == [0, 0]


def test_redirected_streams_are_utf_8_under_a_legacy_code_page():
    Model.parse("2*`T [°C]` + `Δp`").save("units.json")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}

    def run_export(*options):
        command = [sys.executable, "-m", "gepkit", "export", "units.json", *options]
        return subprocess.run(command, env=environment, capture_output=True)

    source = run_export("--to", "python").stdout
    exec(compile(source, "exported.py", "exec"), namespace := {})
    assert namespace["model"](3, 4) == 10
    assert all(name in source.decode() for name in ("T [°C]", "Δp"))
    assert "'°Δ'" in run_export("--to", "°Δ").stderr.decode()
