"""Each command from start to end, in a new process, beside the script that it replaces."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Feature

from gepkit import Model

DIRECTORY = tempfile.TemporaryDirectory()
FORMULA = "2.5*a*b/(c + 1.5) + sqrt(d)"
Model.parse(FORMULA, list("abcd")).save(Path(DIRECTORY.name, "model.json"))


@cache
def write_table(row_count, column_count=5, suffix="csv"):
    names = [*"abcd", *(f"other {n}" for n in range(column_count - 5))]
    cells = np.random.default_rng(0).uniform(1, 100, (row_count, len(names))).round(3)
    frame = pd.DataFrame(cells, columns=names).eval(f"y = {FORMULA}").round(3)
    path = Path(DIRECTORY.name, f"{row_count}x{column_count}.{suffix}")
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    return path.name


def write_table_with_units(row_count):
    frame = pd.read_csv(Path(DIRECTORY.name, write_table(row_count)))
    frame.columns = ["a [m]", "b [m/s]", "c [kg]", "d [W/(m^2*K)]", "y [N]"]
    frame.to_csv(Path(DIRECTORY.name, "units.csv"), index=False)
    return "units.csv"


def prepare_python(*arguments):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=DIRECTORY.name, check=True, capture_output=True)


def prepare_gepkit(command):
    return prepare_python("-m", "gepkit", *command.split())


def make_predict_feature(name, unit, sizes, make_table):
    def prepare_pandas(size):
        file = make_table(size)
        read = (
            f"read_csv({file!r})" if "csv" in file else f"read_excel({file!r}, engine='calamine')"
        )
        return prepare_python(
            "-c", f"import pandas; print(pandas.{read}.eval({FORMULA!r}).to_csv(index=False))"
        )

    def prepare_predict(size):
        return prepare_gepkit(f"predict model.json {make_table(size)}")

    return Feature(
        f"gepkit predict, {name}", unit, sizes, prepare_predict, "pandas", prepare_pandas
    )


def prepare_fit(file):
    return prepare_gepkit(f"fit {file} --evaluations 100 --jobs 1 --seed 0")


FEATURES = [
    Feature(
        "gepkit --help",
        "call",
        (1,),
        lambda _: prepare_gepkit("--help"),
        "importing NumPy",
        lambda _: prepare_python("-c", "import numpy"),
    ),
    Feature(
        "gepkit export",
        "call",
        (1,),
        lambda _: prepare_gepkit("export model.json --to c"),
        "SymPy",
        lambda _: prepare_python(
            "-c", f"import sympy; print(sympy.ccode(sympy.sympify({FORMULA!r})))"
        ),
    ),
    make_predict_feature("long CSV", "rows", (10, 100_000, 1_000_000), write_table),
    make_predict_feature("wide CSV", "columns", (400, 4_000), partial(write_table, 300)),
    make_predict_feature("workbook", "rows", (5_000, 50_000), partial(write_table, suffix="xlsx")),
    Feature(
        "gepkit report",
        "rows",
        (100, 100_000),
        lambda n: prepare_gepkit(
            f"report model.json {write_table(n)} --target y --output page.html"
        ),
    ),
    Feature(
        "gepkit fit, 100 evaluations",
        "rows",
        (100, 1_000_000),
        lambda n: prepare_fit(write_table(n)),
    ),
    Feature(
        "gepkit fit, wide", "columns", (100, 1_000), lambda n: prepare_fit(write_table(300, n))
    ),
    Feature(
        "gepkit fit, with units",
        "rows",
        (100,),
        lambda n: prepare_gepkit(
            f"fit {write_table_with_units(n)} --units --evaluations 100 --jobs 1 --seed 0"
        ),
    ),
]
