"""Compare the evaluations per CPU second of searches with and without a user's function."""

import math
import time

import numba
import numpy as np

from gepkit import SymbolicRegressor, own_function

BUILTIN_NAMES = ["+", "-", "*", "/", "pow", "square", "sqrt", "exp", "log", "sin", "cos", "tanh"]
EVALUATION_COUNT = 300_000


def compute_softplus(x):
    return math.log(1 + math.exp(x))


IMPLEMENTATIONS = {
    "numba.njit": numba.njit(compute_softplus),
    "NumPy": lambda x: np.log(1 + np.exp(x)),
    "math": compute_softplus,
}


def measure_rate(functions, X, y):
    options = {"functions": functions, "random_state": 0, "n_jobs": 1, "verbose": False}
    SymbolicRegressor(max_evaluations=1, **options).fit(X, y)  # Compiles.
    start = time.process_time()
    regressor = SymbolicRegressor(max_evaluations=EVALUATION_COUNT, **options).fit(X, y)
    return regressor.n_evaluations_ / (time.process_time() - start)


def main():
    rng = np.random.default_rng(0)
    for row_count in (200, 5000):
        X = rng.uniform(1, 3, (row_count, 3))
        # The law needs the function, so that many genes call it.
        y = X[:, 1] * np.log1p(np.exp(3 * X[:, 0] - 2 * X[:, 2])) + rng.normal(0, 0.2, row_count)
        baseline = measure_rate(BUILTIN_NAMES, X, y)
        print(f"{row_count} rows: {baseline:,.0f} evaluations per second with built-ins only")
        for label, function in IMPLEMENTATIONS.items():
            rate = measure_rate([*BUILTIN_NAMES, own_function(function, "softplus")], X, y)
            print(f"  with a softplus in {label}: {rate:,.0f} ({rate / baseline:.0%})")


if __name__ == "__main__":
    main()
