"""Time `gepkit predict` on a million rows, against `pandas.read_csv` alone on the same file.

Each figure is the least CPU time (user and system) of several interleaved rounds.

python benchmarks/reading.py [--rows 1000000] [--rounds 3]
"""

import argparse
import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from gepkit import Model
from gepkit.cli.main import main
from gepkit.data.readers.selection import ColumnRoles, select_columns
from gepkit.data.readers.table import TableReader

MODEL = Model.parse("2.5*a*b/(c + 1.5) + sqrt(d)", list("abcd"))


def generate_tables(row_count):
    """Yield each table's description, its data frame, and how it is written and read."""
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.uniform(1, 100, (row_count, 5)), columns=[*"abcd", "y [°C]"])
    short = full.round(3)
    yield "5 columns, 17 digits", full, {}
    yield "5 columns, 3 decimals", short, {}
    yield "semicolons and decimal commas", full.round(4), {"sep": ";", "decimal": ","}
    yield "spaces", short, {"sep": " "}
    yield "1% of cells empty", short.mask(rng.random(short.shape) < 0.01), {}
    yield "a last row of totals", pd.concat([short, short.sum().to_frame().T.assign(a="Total")]), {}
    grouped = short.assign(a=[f"{1000 * value:,.2f}" for value in full["a"]])
    yield "one column of 12,345.67", grouped, {}
    times = pd.date_range("2026-01-01", periods=row_count, freq="s")
    yield "with times and labels", short.assign(t=times, kind=rng.choice(["x", "y"], row_count)), {}


def time_subprocess(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_call(function, *arguments, **options):
    with open(os.devnull, "w") as sink:
        start = time.process_time()
        with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
            function(*arguments, **options)
        return time.process_time() - start


def read_for_fit(file):
    select_columns(TableReader(Path(file).read_bytes(), print), ColumnRoles())


def time_round(model, file, options):
    command = ["predict", str(model), str(file)]
    return (
        time_subprocess("-c", f"import pandas; pandas.read_csv({str(file)!r}, **{options})"),
        time_subprocess("-m", "gepkit", *command),
        time_call(pd.read_csv, file, **options),
        time_call(main, command),
        time_call(read_for_fit, file),
    )


def format_times(baseline, *durations):
    return [f"{baseline:.2f} s", *(f"{t:.2f} s ({t / baseline:.1f}x)" for t in durations)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    settings = parser.parse_args()
    print("Table | pandas | predict | pandas, no start-up | predict, no start-up | read for a fit")
    with tempfile.TemporaryDirectory() as directory:
        model, file = Path(directory, "model.json"), Path(directory, "table.csv")
        MODEL.save(model)
        for description, frame, options in generate_tables(settings.rows):
            frame.to_csv(file, index=False, **options)
            best = np.min(
                [time_round(model, file, options) for _ in range(settings.rounds)], axis=0
            )
            print(
                description,
                *format_times(*best[:2]),
                *format_times(*best[2:]),
                sep=" | ",
                flush=True,
            )
