"""Runners of exported code, which use one process for any number of models.

A runner takes jobs and a directory, and returns a result for each row of each job.
"""

import math
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest
import structured_text
from openpyxl.formula.translate import Translator


class ExportJob(NamedTuple):
    name: str
    source: str
    rows: list[list[float]]


def execute_program(directory, program, *arguments):
    if program != "./program" and shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    process = subprocess.run(
        [program, *arguments], cwd=directory, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def parse_results(output, jobs):
    return np.reshape([float(word) for word in output.split()], (len(jobs), -1))


def write_program(path, jobs, *driver, prologue=""):
    path.write_text("\n".join([prologue, *(job.source for job in jobs), *driver, ""]), "utf-8")


def write_columns(job, opening, closing, write_number=repr):
    return [
        opening + ", ".join(map(write_number, c)) + closing for c in zip(*job.rows, strict=True)
    ]


def load_function(job):
    scope = {}
    exec(compile(job.source.encode(), job.name, "exec"), scope)
    return scope[job.name]


def run_python(jobs, directory):
    return [
        [f(*row) for row in job.rows] for job, f in zip(jobs, map(load_function, jobs), strict=True)
    ]


def run_numpy(jobs, directory):
    results = (load_function(job)(*zip(*job.rows, strict=True)) for job in jobs)
    return [np.broadcast_to(result, len(jobs[0].rows)) for result in results]


def run_st(jobs, directory):
    scope = structured_text.load_functions("".join(job.source for job in jobs))
    with np.errstate(all="ignore"):
        return [[scope[job.name.upper()](*row) for row in np.array(job.rows)] for job in jobs]


def run_c(jobs, directory):
    loops = []
    for job in jobs:
        arguments = ", ".join(f"{column}[i]" for column in write_columns(job, "(double[]){", "}"))
        loops.append(
            f'for (int i = 0; i < {len(job.rows)}; i++) printf("%.17g ", {job.name}({arguments}));'
        )
    write_program(directory / "m.c", jobs, "#include <stdio.h>", "int main(void) {", *loops, "}")
    warning_flags = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
    execute_program(
        directory, "gcc", "-std=c99", "-pedantic", *warning_flags, "m.c", "-o", "program", "-lm"
    )
    execute_program(
        directory, "gcc", "-std=gnu11", "-fsyntax-only", "m.c"
    )  # With GCC's predefined macros.
    return parse_results(execute_program(directory, "./program"), jobs)


def run_fortran(jobs, directory):
    lines, data = [], []
    for job in jobs:
        width = len(job.rows[0])
        arguments = ", &\n".join(f"x({i + 1})" for i in range(width))
        lines += [f"do i = 1, {len(job.rows)}", f"read (9, *) k, x(:{width})"]
        lines += [f"print '(es27.17e3)', {job.name}({arguments})", "end do"]
        data += [" ".join(map(repr, [0, *row])) for row in job.rows]
    (directory / "rows").write_text("\n".join(data) + "\n")
    declarations = ["end module", "use models", "double precision x(999)", "open (9, file='rows')"]
    write_program(
        directory / "m.f90", jobs, *declarations, *lines, "end", prologue="module models\ncontains"
    )
    execute_program(
        directory, "gfortran", "-std=f2008", "-pedantic-errors", "m.f90", "-o", "program"
    )
    return parse_results(execute_program(directory, "./program"), jobs)


def run_matlab(jobs, directory):
    lines = []
    for job in jobs:
        (directory / f"{job.name}.m").write_text(job.source, "utf-8")
        call = f"{job.name}({', '.join(write_columns(job, '[', ']'))})"
        lines.append(f"y = {call}; assert(isreal(y)); printf('%.17g ', y .* ones(1, n));")
    write_program(directory / "driver.m", [], f"n = {len(jobs[0].rows)};", *lines)
    return parse_results(
        execute_program(directory, "octave-cli", "--norc", "--no-history", "driver.m"), jobs
    )


def run_r(jobs, directory):
    def write_number(value):  # `read.csv` returns integers where it can.
        return f"{value:.0f}L" if value.is_integer() and 0 < abs(value) < 2**31 else repr(value)

    calls = [
        f"show({job.name}({', '.join(write_columns(job, 'c(', ')', write_number))}))"
        for job in jobs
    ]
    show = f"show <- function(y) cat(sprintf('%.17g', rep_len(y, {len(jobs[0].rows)})), '')"
    write_program(directory / "m.R", jobs, "invisible(compiler::enableJIT(0))", show, *calls)
    return parse_results(execute_program(directory, "Rscript", "--vanilla", "m.R"), jobs)


def run_javascript(jobs, directory):
    calls = [f"console.log({job.rows}.map(row => {job.name}(...row)).join(' '));" for job in jobs]
    write_program(directory / "m.mjs", jobs, *calls)  # As a module, which is the strictest.
    return parse_results(execute_program(directory, "node", "m.mjs"), jobs)


def run_excel(jobs, directory):
    workbook = openpyxl.Workbook()
    result_column = max(len(job.rows[0]) for job in jobs)
    for job in jobs:
        formula = Translator(job.source.strip(), "A2")
        for row in job.rows:
            row_number = workbook.active._current_row + 1
            padding = [None] * (result_column - len(row))
            workbook.active.append([*row, *padding, formula.translate_formula(f"A{row_number}")])
    workbook.save(directory / "m.xlsx")
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    convert = ["--headless", "--convert-to", "xlsx", "--outdir", "computed", "m.xlsx"]
    execute_program(directory, "soffice", profile, *convert)
    sheet = openpyxl.load_workbook(directory / "computed" / "m.xlsx", data_only=True).active
    cells = [row[result_column] for row in sheet.values]
    return np.reshape([math.nan if isinstance(c, str) else c for c in cells], (len(jobs), -1))


RUNNERS = {
    name.removeprefix("run_"): runner
    for name, runner in list(globals().items())
    if name.startswith("run_")
}
