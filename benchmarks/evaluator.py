"""Time `RegressionFitness.batch` beside pyoperon and NumPy, on the same float32 expressions.

    python benchmarks/evaluator.py

gepkit is timed from the toolbox's individuals to their losses, encoding included. The peers get
their expressions prepared beforehand: Operon as parsed trees, NumPy as compiled Python code.
"""

import argparse
import operator
import random
import time

import numpy as np
import pyoperon

import gepkit as gep
from gepkit.core.karva import fold_tree
from gepkit.functions import Builtin

N_INPUTS = 5
NAMES = [f"X{number}" for number in range(1, N_INPUTS + 1)]  # Operon's names for an array.
ARITHMETIC = {operator.add: 2, operator.sub: 2, operator.mul: 2, operator.truediv: 2}
TRANSCENDENTAL = {np.sin: 1, np.cos: 1, np.exp: 1, np.log: 1}
# The minimum speed-up over each peer, by number of rows.
TARGETS = {1_000: {"Operon": 3, "NumPy": 2}, 100_000: {"Operon": 4, "NumPy": 2}}


def make_pset(functions):
    pset = gep.PrimitiveSet("benchmark", NAMES)
    for function, arity in functions.items():
        pset.add_function(function, arity)
    pset.add_ephemeral_terminal("c", lambda: round(random.uniform(0.5, 2), 3))
    return pset


def draw_finite_individuals(pset, X, count):
    """Draw two-gene individuals of 23 to 27 nodes that are finite and moderate on every row."""
    individuals = []
    while len(individuals) < count:
        individual = gep.Chromosome(lambda: gep.Gene(pset, 12), 2, operator.add)
        if 23 <= 1 + sum(map(len, individual.kexpressions)) <= 27:
            model = gep.Model.from_individual(individual, pset)
            if all(np.abs(model.predict(rows)).max() < 1e3 for rows in (X[:100], X)):
                individuals.append(individual)
    return individuals


def format_parenthesised(model):
    """Parenthesise every operator, so that each parser builds the same tree."""

    def format_node(symbol, arguments):
        if not isinstance(symbol, Builtin):
            return str(symbol)
        if symbol.arity == 2:
            return f"({arguments[0]} {symbol.aliases[0]} {arguments[1]})"
        return f"{symbol.name}({arguments[0]})"

    return fold_tree(model.formula, format_node)


def make_numpy_runner(texts, X, y):
    namespace = {function.__name__: function for function in TRANSCENDENTAL}
    # The text is this script's own, and compiled code is the fastest plain NumPy there is.
    programs = [eval(f"lambda {', '.join(NAMES)}: {text}", namespace) for text in texts]
    columns = [np.ascontiguousarray(column) for column in X.T]

    def compute_loss(program):
        residual = program(*columns) - y
        return residual @ residual / len(y)

    return lambda: [compute_loss(program) for program in programs]


def make_operon_runners(texts, X, y):
    """Return Operon's error evaluator, and its batch call that computes values but no error."""
    table = np.asfortranarray(np.column_stack([X, y]))
    dataset = pyoperon.Dataset(table)
    hashes = {variable.Name: variable.Hash for variable in dataset.Variables}
    trees = [pyoperon.InfixParser.Parse(text, hashes) for text in texts]
    rows = pyoperon.Range(0, len(y))
    problem = pyoperon.Problem(dataset)
    problem.TrainingRange = rows
    problem.Target = max(dataset.Variables, key=lambda variable: variable.Index)
    dispatch, metric, rng = pyoperon.DispatchTable(), pyoperon.MSE(), pyoperon.RandomGenerator(0)
    evaluator = pyoperon.Evaluator(problem, dispatch, metric, False)
    individuals = [pyoperon.Individual() for _ in trees]
    for individual, tree in zip(individuals, trees, strict=True):
        individual.Genotype = tree
    values = np.empty(len(trees) * len(y), np.float32)

    # The default argument holds references that Operon does not.
    def compute_errors(_references=(table, problem, dispatch, metric)):
        return [evaluator(rng, individual)[0] for individual in individuals]

    return compute_errors, lambda: pyoperon.EvaluateTrees(trees, dataset, rows, values, 1)


def measure_best_times(runners, repeats):
    """Interleave the runs, so that changes in machine load affect all runners equally."""
    best = dict.fromkeys(runners, np.inf)
    for _ in range(repeats):
        for name, run in runners.items():
            start = time.process_time()
            run()
            best[name] = min(best[name], time.process_time() - start)
    return best


def time_evaluators(n_rows, functions, count):
    """Return the seconds that each evaluator takes for one expression."""
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (n_rows, N_INPUTS)).astype(np.float32)
    y = rng.normal(size=n_rows).astype(np.float32)
    pset = make_pset(functions)
    individuals = draw_finite_individuals(pset, X, count)
    texts = [
        format_parenthesised(gep.Model.from_individual(individual, pset))
        for individual in individuals
    ]
    fitness = gep.RegressionFitness(pset, X, y)
    operon_errors, operon_values = make_operon_runners(texts, X, y)
    runners = {
        "gepkit": lambda: fitness.batch(individuals),
        "Operon errors": operon_errors,
        "Operon values": operon_values,
        "NumPy": make_numpy_runner(texts, X, y),
    }
    for peer in ("Operon errors", "NumPy"):
        agreement = np.isclose(runners["gepkit"](), runners[peer](), rtol=1e-2).mean()
        assert agreement > 0.98, f"Only {agreement:.0%} of the losses agree with {peer}."
    times = measure_best_times(runners, repeats=40 if n_rows < 10_000 else 15)
    return {name: seconds / count for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expressions", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random.seed(options.seed)
    np.seterr(all="ignore")
    is_below_target = False
    for n_rows, targets in TARGETS.items():
        for label, extra in (("arithmetic", {}), ("transcendental", TRANSCENDENTAL)):
            times = time_evaluators(n_rows, ARITHMETIC | extra, options.expressions)
            print(f"{n_rows:,} rows, {label}: microseconds an expression")
            for name, seconds in times.items():
                speed_up, target = seconds / times["gepkit"], targets.get(name.split()[0])
                verdict = f"{speed_up:5.2f}x (target {target}x)" if target else ""
                print(f"  {name:14}{seconds * 1e6:9.1f} {verdict}")
                is_below_target |= speed_up < (target or 0)
    raise SystemExit(is_below_target)


if __name__ == "__main__":
    main()
