"""Known laws, samples from them, and the criterion for recovering one."""

import csv
import itertools
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy

from gepkit import Model

LAW_DIRECTORY = Path(__file__).parent / "laws"


class Law(NamedTuple):
    name: str
    truth: sympy.Expr
    symbols: list[sympy.Symbol]
    bounds: np.ndarray
    n_rows: int = 1000
    noise: float = 0
    """The standard deviation of Gaussian noise, as a fraction of the root mean square of `y`."""
    absolute_noise: float = 0
    """An additional standard deviation, in the units of `y`."""
    corrupt: Callable | None = None
    """Takes `y` and a random generator, and returns `y` with errors in some rows."""
    inputs: np.ndarray | None = None
    """Rows to use instead of random ones."""
    fit_options: dict | None = None
    """Keyword arguments for the fit function, such as units or guesses."""

    def __call__(self, X):
        return sympy.lambdify(self.symbols, self.truth, "numpy")(*X.T)

    def draw(self, rng):
        X = self.inputs
        if X is None:
            X = rng.uniform(*self.bounds, (self.n_rows, len(self.symbols)))
        y = self(X)
        deviation = self.absolute_noise + self.noise * np.sqrt(np.mean(y**2))
        y = y + deviation * rng.normal(size=len(y))
        return X, self.corrupt(y, rng) if self.corrupt else y


def add_recording_errors(y, rng, fraction=0.03):
    """Shift the decimal point in half of the corrupted rows, and put codes in the others."""
    rows = rng.choice(len(y), round(fraction * len(y)), replace=False)
    shifted, missing = rows[::2], rows[1::2]
    y[shifted] *= 10.0 ** rng.choice([-2, -1, 1, 1, 2, 3], len(shifted))
    y[missing] = rng.choice([-999, -9999, 9999], len(missing))
    return y


def add_gross_errors(y, rng, fraction=0.03):
    """Give each corrupted row another row's value, zero, a wrong factor or a large offset."""
    rows = rng.choice(len(y), round(fraction * len(y)), replace=False)
    factors = rng.choice([-1, 1], len(rows)) * 10 ** rng.uniform(0.2, 3, len(rows))
    kinds = [rng.choice(y, len(rows)), 0 * factors, factors * y[rows], y[rows] + factors * y.std()]
    y[rows] = np.choose(rng.integers(len(kinds), size=len(rows)), kinds)
    return y


def make_law(name, formula, variables, **options):
    """Read a law whose variables are written as `name:low:high;name:low:high`."""
    variables = [variable.split(":") for variable in variables.split(";")]
    symbols = {name: sympy.Symbol(name) for name, _, _ in variables}
    bounds = np.array([[low, high] for _, low, high in variables], float).T
    truth = sympy.sympify(formula, locals=symbols)
    return Law(name, truth, list(symbols.values()), bounds, **options)


def read_laws(path, **options):
    with open(path, newline="") as file:
        return [make_law(**row, **options) for row in csv.DictReader(file)]


def attach_units(laws, data):
    """Give Feynman's laws the units of their variables."""
    powers = pd.read_csv(data / "feynman_units.csv", index_col=0, keep_default_na=False)
    outputs = pd.read_csv(data / "feynman_outputs.csv", index_col=0)["output"]

    def format_unit(variable):
        pairs = zip(["m", "s", "kg", "K", "V"], powers.loc[variable], strict=True)
        return "*".join(f"{base}^{power:g}" for base, power in pairs if power)

    def get_unit_arguments(law):
        return {
            "X_units": [format_unit(symbol.name) for symbol in law.symbols],
            "y_units": format_unit(outputs[law.name]),
        }

    return [law._replace(fit_options=get_unit_arguments(law)) for law in laws]


def format_guess(law):
    """Return the law times a constant, with its numbers as named constants.

    1, -1 and exponents that are multiples of 1/2 stay fixed.
    """
    names = (sympy.Symbol(f"c{number}") for number in itertools.count())

    def parameterize_node(node):
        if node.is_number:
            return node if node in (1, -1) else next(names)
        if node.is_Pow and (2 * node.exp).is_integer:
            return parameterize_node(node.base) ** node.exp
        if node.is_Symbol:
            return sympy.Symbol(f"x{law.symbols.index(node)}")
        return node.func(*map(parameterize_node, node.args))

    return str(next(names) * parameterize_node(law.truth))


def attach_guesses(laws, offset):
    """Give each law a guess: itself if `offset` is 0, else another law with no more inputs."""

    def select_guess_law(law):
        candidates = [other for other in laws if len(other.symbols) <= len(law.symbols)]
        return candidates[[other.name for other in candidates].index(law.name) - offset]

    return [
        law._replace(fit_options={"guesses": [format_guess(select_guess_law(law))]}) for law in laws
    ]


def read_strogatz_laws(directory):
    laws = []
    for name, formula in pd.read_csv(directory / "formulas.csv").to_numpy():
        table = pd.read_csv(directory / f"{name}.csv")[["x", "y"]]
        variables = ";".join(f"{v}:{table[v].min()}:{table[v].max()}" for v in table)
        laws.append(make_law(name, formula, variables, inputs=table.to_numpy()))
    return laws


def make_noisy_classics():
    gas = make_law("ideal gas", "8.314*n*T/V", "V:0.001:0.1;n:0.1:10;T:200:500", n_rows=200)
    wave = make_law("wave", "3*sin(2*pi*x1) + x2**2", "x1:-2:2;x2:-2:2", n_rows=500)
    waves = [
        wave._replace(name=f"wave, deviation {d}", absolute_noise=d) for d in (0.01, 0.1, 1, 5)
    ]
    return [gas._replace(absolute_noise=100), *waves]


def select_four_input_laws(laws):
    return [law for law in laws if len(law.truth.free_symbols) == 4]


def add_irrelevant_columns(law, column_count):
    """Shuffle a law's columns among irrelevant ones with the same ranges."""
    order = np.random.default_rng(0).permutation(column_count)
    symbols = [*law.symbols, *sympy.symbols(f"unused:{column_count - len(law.symbols)}")]
    bounds = law.bounds[:, order % len(law.symbols)]
    return law._replace(symbols=[symbols[column] for column in order], bounds=bounds)


def count_nodes(expression):
    return sum(1 for _ in sympy.preorder_traversal(expression))


def round_constants(model):
    """Round each number to three digits, if that changes it by less than 0.1%."""

    def round_number(number):
        rounded = float(f"{number:.3g}")
        return rounded if abs(rounded - number) < 1e-3 * abs(number) else number

    return Model(
        [round_number(s) if isinstance(s, float) else s for s in model.formula], model.inputs
    )


@np.errstate(all="ignore")
def is_recovered(model, law, rng):
    low, high = law.bounds
    X = rng.uniform(low - 0.3 * abs(low), high + 0.3 * abs(high), (20_000, len(low)))
    X = X[np.isfinite(law(X))][:400]
    expected = law(X)
    for candidate in (model, round_constants(model)):
        difference, ratio = candidate.predict(X) - expected, candidate.predict(X) / expected
        same_offset = abs(difference - np.nanmedian(difference)) <= 1e-6 * np.median(abs(expected))
        same_factor = abs(ratio / np.nanmedian(ratio) - 1) <= 1e-6
        if max(same_offset.mean(), same_factor.mean()) >= 0.9:
            return count_nodes(model.to_sympy()) <= 3 * count_nodes(law.truth) + 10
    return False


def run_trial(law, fit, seconds, seed):
    rng = np.random.default_rng([seed, *law.name.encode()])
    X, y = law.draw(rng)
    start = time.perf_counter()
    model = fit(X, y, seconds, seed, **(law.fit_options or {}))
    return {
        "problem": law.name,
        "seconds": time.perf_counter() - start,
        "data MB": (X.nbytes + y.nbytes) / 2**20,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
        "recovered": is_recovered(model, law, rng),
        "formula": str(model),
    }


def summarize_results(results):
    recovered = results[results["recovered"]]
    missed = ", ".join(results["problem"][~results["recovered"]]) or "none"
    return (
        f"recovered {len(recovered)} of {len(results)} ({len(recovered) / len(results):.0%}), in a "
        f"median of {recovered['seconds'].median():.2f} s; "
        f"at most {results['peak MB'].max():.0f} MB for {results['data MB'].max():.0f} MB of data; "
        f"missed {missed}"
    )
