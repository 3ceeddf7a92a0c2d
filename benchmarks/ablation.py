"""Disable each of the search's heuristics in turn, and measure what is lost.

    python benchmarks/ablation.py DATA [HEURISTIC ...] [--work 1] [--seeds 1] [--feynman]

The problems are the untuned laws, clean and with 1% noise, and one split of each table in
DATA/real; or with --feynman, the harder laws in DATA/feynman.csv. The budget is in estimated
seconds, so the results do not depend on the machine's load.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from gepkit.search import settings
from gepkit.search.kernels import settings as kernel_settings

# The settings that disable each heuristic.
HEURISTICS = {
    "none": {},
    "link functions": {"LINK_WEIGHTS": {1: 1}},
    "exponential link": {"EXPONENTIAL_PROBABILITY": 0},
    "power-law monomials": {"MONOMIAL_PROBABILITY": 0},
    "power-law groups": {"MIN_GROUP_CURVATURE": 2},
    "motifs": {"MAX_MOTIFS": 0},
    "separable factors": {"FACTOR_PROBABILITY": 0},
    "separable terms": {"OFFSET_PROBABILITY": 0},
    "feature screen": {"SCREEN_MARGIN": -1e9},
    "migration": {"MIGRATION_PROBABILITY": 0, "REFINER_RESUME_PROBABILITY": 0},
    "restarts": {"STALL_EVALUATIONS": (10**12, 10**12)},
    "adaptive parsimony": {"EXPLORER_PARSIMONIES": (0,)},
    "relative errors": {"EXPLORER_RELATIVE_POWERS": (0,)},
    "denoising": {"DENOISING_RANGE": (0, 0)},
    "constant tuning": {"EXPLORER_TUNINGS": (0,), "REFINER_TUNING_PROBABILITY": 0},
    "refiner weighting": {"REFINER_WEIGHT": (0, 1, 1)},
    "refiner ridge": {"TYPICAL_COEFFICIENT": 1e9},
    "quantization": {"MAX_QUANTIZATION_DEVIATIONS": 0},
    "pruning": {"MAX_PRUNED_SIZE": 0},
    "symbol surcharges": {"FUNCTION_SURCHARGE": 0, "DIVISION_SURCHARGE": 0},
    "pole penalty": {"POLE_PENALTY": 1},
    "noise model": {"MIN_NOISE_NATS": 1e30},
    "probe penalties": {"MAX_PROBE_PENALTY": 1.0, "CROSSOVER_PENALTY": 1.0},
    "duplicate replacement": {"REPLACES_DUPLICATES": False},
    "classic operators": {"LINEAR_VARIATION_PROBABILITY": 0.0},
    "subtree operators": {"LINEAR_VARIATION_PROBABILITY": 1.0},
}


def run_ablation(heuristic, options):
    """Measure one configuration. This changes module attributes, so it needs its own process."""
    with tempfile.TemporaryDirectory() as cache_directory:
        for name, value in {"DEFAULT_WORK": options.work, **HEURISTICS[heuristic]}.items():
            module = kernel_settings if hasattr(kernel_settings, name) else settings
            getattr(module, name)  # A misspelt setting must not pass unnoticed.
            setattr(module, name, value)
            if module is kernel_settings:
                os.environ["NUMBA_CACHE_DIR"] = cache_directory
        return measure_search(options)


def measure_search(options):
    # These import the kernels, which must happen after the settings are assigned.
    import contenders
    import known_laws
    import real_tables

    def run_trials(module, problems):
        trials = ((problem, seed) for problem in problems for seed in range(options.seeds))
        return pd.DataFrame(module.run_trial(p, contenders.fit_gepkit, None, s) for p, s in trials)

    if options.feynman:
        trials = run_trials(known_laws, known_laws.read_laws(options.data / "feynman.csv"))
        return {"Feynman": trials["recovered"].sum()}
    path = Path(__file__).parent / "laws" / "untuned.csv"
    clean = run_trials(known_laws, known_laws.read_laws(path))
    noisy = run_trials(known_laws, known_laws.read_laws(path, noise=0.01))
    tables = run_trials(real_tables, real_tables.list_splits(options.data / "real", 1))
    return {
        "clean": clean["recovered"].sum(),
        "noisy": noisy["recovered"].sum(),
        "R2": tables["R2"].mean().round(3),
        "size": tables["size"].median(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("heuristics", nargs="*", choices=HEURISTICS, help="by default, all")
    parser.add_argument("--work", type=float, default=1, help="estimated seconds for each fit")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--feynman", action="store_true")
    options = parser.parse_args()
    heuristics = options.heuristics or list(HEURISTICS)
    with ProcessPoolExecutor(options.processes, max_tasks_per_child=1) as pool:
        results = pool.map(partial(run_ablation, options=options), heuristics)
        for heuristic, result in zip(heuristics, results, strict=True):
            figures = ", ".join(f"{name} {value}" for name, value in result.items())
            print(f"Disabled {heuristic}: {figures}", flush=True)


if __name__ == "__main__":
    main()
