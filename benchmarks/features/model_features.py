"""Benchmarks of a formula: parsing, printing, exporting, drawing, predicting and reporting."""

import math
import operator
import pickle
import random
import tempfile
from functools import cache, partial
from pathlib import Path

import geppy
import numpy as np
import pandas as pd
import sympy
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.figure import Figure
from sympy.core.cache import clear_cache
from timing import Feature

import gepkit as gep
from gepkit.formula.units import read_unit

TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
INPUTS = list("abcd")
GENES, ROWS = (2, 20), (1, 1_000, 1_000_000, 10_000_000)
FORMULA = "2.5*a*b/(c + 1.5) + sqrt(d)*exp(-0.3*a) - 0.7*b**2"
PRINTERS = {
    "python": sympy.pycode,
    "numpy": sympy.printing.numpy.NumPyPrinter().doprint,
    "c": sympy.ccode,
    "fortran": sympy.fcode,
    "matlab": sympy.octave_code,
    "r": sympy.rcode,
    "javascript": sympy.jscode,
    "latex": sympy.latex,
}


def get_temporary_path(name):
    return str(Path(TEMPORARY_DIRECTORY.name, name))


def make_individual(library, gene_count):
    """Generate the same genes of about ten symbols for either library, and return their set too."""
    pset, rng = library.PrimitiveSet("main", INPUTS), random.Random(0)
    for function in (operator.add, operator.sub, operator.mul, operator.truediv):
        pset.add_function(function, 2)
    for function in (math.sin, math.cos):
        pset.add_function(function, 1)
    pset.add_constant_terminal(2)
    pset.add_constant_terminal(0.37)

    def make_gene():
        symbols = rng.choices(pset.functions, k=5) + rng.choices(pset.terminals, k=6)
        return library.Gene.from_genome(symbols, 5)

    return library.Chromosome(make_gene, gene_count, lambda *genes: sum(genes)), pset


@cache
def make_model(gene_count):
    chromosome, pset = make_individual(gep, gene_count)
    return gep.Model.from_individual(gep.Chromosome.from_genes(chromosome, operator.add), pset)


def make_uncached_call(function, *arguments):
    """Clear SymPy's cache before each call, since a user makes the call only once."""
    return lambda: (clear_cache(), function(*arguments))


def prepare_simplify(library):
    return lambda n: make_uncached_call(library.simplify, make_individual(library, n)[0])


def prepare_nested_simplify(head_length):
    """Twenty genes with no terminal in their heads."""
    pset, rng = gep.PrimitiveSet("main", INPUTS), random.Random(0)
    for function in (operator.add, operator.sub, operator.mul, gep.functions.protected_div):
        pset.add_function(function, 2)
    for function in (math.sin, math.cos, math.exp, math.tanh, gep.functions.protected_log):
        pset.add_function(function, 1)

    def make_gene():
        head = rng.choices(pset.functions, k=head_length)
        tail = rng.choices(pset.terminals, k=head_length + 1)
        return gep.Gene.from_genome(head + tail, head_length)

    return make_uncached_call(gep.simplify, gep.Chromosome(make_gene, 20))


def prepare_drawing(library):
    return lambda n: partial(
        library.export_expression_tree,
        make_individual(library, n)[0],
        None,
        get_temporary_path("tree.svg"),
    )


def prepare_from_individual(gene_count):
    chromosome, pset = make_individual(gep, gene_count)
    chromosome = gep.Chromosome.from_genes(chromosome, operator.add)
    return partial(gep.Model.from_individual, chromosome, pset)


def make_export_feature(language):
    peer = PRINTERS.get(language)
    return Feature(
        f"export to {language}",
        "genes",
        GENES,
        lambda n: partial(make_model(n).to_code, language),
        "SymPy's printer",
        peer and (lambda n: partial(peer, make_model(n).to_sympy())),
    )


def prepare_save_and_load(gene_count):
    return lambda: (
        make_model(gene_count).save(get_temporary_path("m.json")),
        gep.Model.load(get_temporary_path("m.json")),
    )


def prepare_pickle(gene_count):
    expression, file = make_model(gene_count).to_sympy(), Path(get_temporary_path("m.pickle"))
    return lambda: (file.write_bytes(pickle.dumps(expression)), pickle.loads(file.read_bytes()))


def make_array(row_count, order="C", column_count=4):
    return np.random.default_rng(0).uniform(1, 5, (row_count, column_count)).copy(order)


def make_frame(row_count, column_count=4):
    names = [*INPUTS, *(f"other {n}" for n in range(column_count - 4))]
    return pd.DataFrame(make_array(row_count, "F", column_count), columns=names)


def evaluate_with_numpy(a, b, c, d):
    return 2.5 * a * b / (c + 1.5) + np.sqrt(d) * np.exp(-0.3 * a) - 0.7 * b**2


def make_predict_feature(name, make_table, unit="rows", sizes=ROWS):
    def prepare_numpy(size):
        if isinstance(X := make_table(size), pd.DataFrame):
            return lambda: evaluate_with_numpy(*(X[name].to_numpy() for name in INPUTS))
        return lambda: evaluate_with_numpy(*X.T)

    model = gep.Model.parse(FORMULA, INPUTS)
    ours = lambda size: partial(model.predict, make_table(size))  # noqa: E731
    return Feature(f"predict, {name}", unit, sizes, ours, "NumPy expression", prepare_numpy)


def prepare_read_units(count):
    units = (["m/s^2", "kg/m3", "W/(m^2*K)", "degC", "kPa"] * count)[:count]
    return lambda: [read_unit(unit, "a column") for unit in units]


def prepare_report(row_count, column_count=4):
    X = make_frame(row_count, column_count)
    model = gep.Model.parse(FORMULA, X.columns)
    y = model.predict(X) + np.random.default_rng(0).normal(size=row_count)
    return lambda: gep.Report(model, X, y).to_html()


def make_curves(frame_count):
    slopes = np.random.default_rng(0).normal(size=(frame_count, 50, 1))
    return np.sin(slopes * np.linspace(0, 3, 200))


def prepare_animation(frame_count):
    def run_animation():
        with gep.Animation(get_temporary_path("ours.gif"), [0, 1, 3], [-1, 0, 1]) as movie:
            for population in make_curves(frame_count):
                movie.add(population)

    return run_animation


def prepare_matplotlib_animation(frame_count):
    def run_animation():
        figure, populations = Figure((7.2, 4.4)), make_curves(frame_count)
        lines = figure.add_subplot().plot(populations[0].T, color="C0", alpha=0.4)

        def draw_frame(population):
            for line, heights in zip(lines, population, strict=True):
                line.set_ydata(heights)

        FuncAnimation(figure, draw_frame, populations).save(
            get_temporary_path("theirs.gif"), PillowWriter(10)
        )

    return run_animation


FEATURES = [
    Feature("simplify", "genes", (1, 3), prepare_simplify(gep), "geppy", prepare_simplify(geppy)),
    Feature("simplify, long", "genes", GENES, prepare_simplify(gep)),
    Feature("simplify, nested", "functions a gene", (10, 100), prepare_nested_simplify),
    Feature("from_individual", "genes", GENES, prepare_from_individual),
    Feature(
        "parse",
        "genes",
        GENES,
        lambda n: partial(gep.Model.parse, str(make_model(n))),
        "sympify",
        lambda n: make_uncached_call(sympy.sympify, str(make_model(n))),
    ),
    Feature(
        "str",
        "genes",
        GENES,
        lambda n: make_model(n).__str__,
        "SymPy's",
        lambda n: make_model(n).to_sympy().__str__,
    ),
    Feature(
        "to_sympy",
        "genes",
        GENES,
        lambda n: make_uncached_call(make_model(n).to_sympy),
        "sympify",
        lambda n: make_uncached_call(sympy.sympify, str(make_model(n))),
    ),
    *map(make_export_feature, [*PRINTERS, "sympy", "excel", "st"]),
    Feature(
        "export_expression_tree",
        "genes",
        GENES,
        prepare_drawing(gep),
        "geppy",
        prepare_drawing(geppy),
    ),
    Feature(
        "save and load", "genes", GENES, prepare_save_and_load, "pickled SymPy", prepare_pickle
    ),
    make_predict_feature("array by rows", make_array),
    make_predict_feature("array by columns", partial(make_array, order="F")),
    make_predict_feature("data frame", make_frame),
    make_predict_feature("wide data frame", partial(make_frame, 100), "columns", (100, 1_000)),
    Feature("read units", "units", (10, 100), prepare_read_units),
    Feature("report", "rows", (10_000, 1_000_000), prepare_report),
    Feature("report, wide", "columns", (100, 1_000), partial(prepare_report, 1_000)),
    Feature(
        "animation",
        "frames",
        (5, 50),
        prepare_animation,
        "Matplotlib's",
        prepare_matplotlib_animation,
    ),
]
