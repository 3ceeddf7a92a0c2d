"""Measure `SymbolicRegressor`, with default settings on one core, beside the installed peers.

    python benchmarks/search.py DATA [WORK ...] [--contenders gepkit pyoperon pysr]

DATA is a directory of public data. `feynman.csv` and `nguyen.csv` are laid out like the files in
`benchmarks/laws`. `feynman_units.csv` has each variable's powers of m, s, kg, K and V, and
`feynman_outputs.csv` each law's `output` variable. `strogatz/` has `formulas.csv` and a table of
`x` and `y` for each of its rows. `real/` has tables of numbers, each with its target last.
docs/performance.md has the rules.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import contenders
import known_laws
import pandas as pd
import real_tables
from known_laws import (
    LAW_DIRECTORY,
    add_irrelevant_columns,
    attach_guesses,
    attach_units,
    read_laws,
    select_four_input_laws,
)


def define_suites(data, split_count):
    """Map each suite's name to its scoring module, its time limit, and its problem loader."""
    tuned, untuned = LAW_DIRECTORY / "tuned.csv", LAW_DIRECTORY / "untuned.csv"
    feynman = data / "feynman.csv"

    def make_law_suite(path, **options):
        return known_laws, 10, lambda: read_laws(path, **options)

    def make_unit_suite(**options):
        return known_laws, 10, lambda: attach_units(read_laws(feynman, **options), data)

    def load_wide_laws():
        return [
            add_irrelevant_columns(law, 200) for law in select_four_input_laws(read_laws(untuned))
        ]

    return {
        "feynman": make_law_suite(feynman),
        "feynman-0.01": make_law_suite(feynman, noise=0.01),
        "feynman-0.1": make_law_suite(feynman, noise=0.1),
        "units": make_unit_suite(),
        "units-0.01": make_unit_suite(noise=0.01),
        "strogatz": (known_laws, 10, lambda: known_laws.read_strogatz_laws(data / "strogatz")),
        "nguyen": make_law_suite(data / "nguyen.csv", n_rows=20),
        "tuned": make_law_suite(tuned),
        "tuned-0.01": make_law_suite(tuned, noise=0.01),
        "untuned": make_law_suite(untuned),
        "untuned-0.01": make_law_suite(untuned, noise=0.01),
        "recording-errors": make_law_suite(untuned, corrupt=known_laws.add_recording_errors),
        "gross-errors": make_law_suite(
            untuned, corrupt=known_laws.add_gross_errors, fit_options={"loss": "robust"}
        ),
        "right-guess": (known_laws, 0.5, lambda: attach_guesses(read_laws(untuned), 0)),
        "wrong-guess": (known_laws, 10, lambda: attach_guesses(read_laws(untuned), 1)),
        "classics": (known_laws, 10, known_laws.make_noisy_classics),
        "tables-3": (real_tables, 3, lambda: real_tables.list_splits(data / "real", split_count)),
        "tables-30": (real_tables, 30, lambda: real_tables.list_splits(data / "real", split_count)),
        "wide": (known_laws, 30, load_wide_laws),
        "long": (known_laws, 30, lambda: select_four_input_laws(read_laws(untuned, n_rows=10**6))),
    }


def run_trials(scorer, problems, fit, seconds, options):
    """Yield each problem's result. Each suite has new processes, to measure its peak memory."""
    run_trial = partial(scorer.run_trial, fit=fit, seconds=seconds, seed=options.seed)
    with ProcessPoolExecutor(options.processes, None, contenders.run_warmup_fit, (fit,)) as pool:
        for result in pool.map(run_trial, problems):
            if options.each:
                cells = (f"{v:.3f}" if isinstance(v, float) else v for v in result.values())
                print(*cells, sep=" | ", flush=True)
            yield result


def main():
    installed = contenders.find_installed()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "work", nargs="*", help=f"any of {', '.join(define_suites(Path(), 0))}; else all"
    )
    parser.add_argument("--contenders", nargs="+", choices=installed, default=list(installed))
    parser.add_argument("--only", nargs="+", help="the names of the laws or tables to use")
    parser.add_argument(
        "--time", type=float, help="seconds for each fit, instead of the suite's default"
    )
    parser.add_argument("--splits", type=int, default=3, help="of each table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1, help="the number of concurrent fits")
    parser.add_argument("--each", action="store_true", help="print every fit")
    parser.add_argument("--guide", help="gepkit's neural guide, such as transformer")
    parser.add_argument("--evaluations", type=int, help="gepkit's budget, instead of a time limit")
    options = parser.parse_args()
    overrides = {"guide": options.guide, "max_evaluations": options.evaluations}
    installed["gepkit"] = partial(installed["gepkit"], **{k: v for k, v in overrides.items() if v})
    suites = define_suites(options.data, options.splits)
    for suite_name in options.work or suites:
        scorer, seconds, list_problems = suites[suite_name]
        problems = [
            problem
            for problem in list_problems()
            if not options.only or problem.name in options.only
        ]
        has_fit_options = any(getattr(problem, "fit_options", None) for problem in problems)
        for name in options.contenders if problems else ():
            if has_fit_options and name != "gepkit":
                continue
            results = run_trials(
                scorer, problems, installed[name], options.time or seconds, options
            )
            print(
                f"{suite_name}, {name}: {scorer.summarize_results(pd.DataFrame(results))}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
