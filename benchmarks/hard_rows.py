"""Count the tables without any recording error from which a default fit excludes a row.

    python benchmarks/hard_rows.py [--tables 200] [--seed 0] [--evaluations N]

The tables have heavy tails, rare regimes, spikes, steps and steep laws. The tests use them too.
"""

import argparse

import numpy as np

from gepkit import SymbolicRegressor


def draw_base_target(X, rng):
    laws = [X[:, 0] + 2 * X[:, 1], X[:, 0] * X[:, 1] / X[:, 2], 3 + np.sin(X[:, 0]), X[:, 2] - 3]
    return laws[rng.integers(len(laws))]


def add_heavy_tail(X, y, rng):
    factors = [
        rng.lognormal(0, rng.uniform(0.5, 2), len(y)),
        1 + rng.pareto(rng.uniform(1, 3), len(y)),
        np.where(rng.random(len(y)) < 0.07, rng.lognormal(3, 1, len(y)), 1),
        1 + 0.05 * rng.standard_t(1.5, len(y)),
    ]
    return y * factors[rng.integers(len(factors))]


def add_rare_regime(X, y, rng):
    is_rare, size = (X.min(axis=1) > rng.uniform(3, 3.8)), 10 ** rng.uniform(0.3, 2.5)
    return np.where(is_rare, y * size if rng.random() < 0.5 else y + size, y)


def add_spikes(X, y, rng):
    rows = rng.choice(len(y), rng.integers(1, 6), replace=False)
    y[rows] += y.std() * 10 ** rng.uniform(0.7, 3, len(rows))
    return y


def add_step(X, y, rng):
    is_late = X[:, 0] > np.quantile(X[:, 0], rng.uniform(0.85, 0.98))
    return y + is_late * y.std() * 10 ** rng.uniform(0.5, 2.5)


def make_steep_target(X, y, rng):
    laws = [np.exp(-rng.uniform(3, 12) * (X[:, 0] - 1)), X[:, 0] ** -rng.uniform(4, 12)]
    laws += [1 / (X[:, 0] - 0.995), 1 / np.hypot(X[:, 0] - 3, 0.01)]
    return laws[rng.integers(len(laws))] * (y if rng.random() < 0.5 else 1)


KINDS = [add_heavy_tail, add_rare_regime, add_spikes, add_step, make_steep_target]


def draw_table(kind, rng, row_counts=(12, 30, 100, 300, 1000)):
    """Draw rows without recording errors, at any scale, noise and resolution."""
    X = rng.uniform(1, 5, (rng.choice(row_counts), 3))
    y = kind(X, draw_base_target(X, rng), rng)
    noise = rng.choice([0, 0.001, 0.01, 0.03, 0.1]) * rng.normal(size=len(y))
    y = (y + noise * (y if rng.random() < 0.5 else np.median(np.abs(y)))) * 10 ** rng.uniform(-2, 3)
    return X, y.round() if np.median(np.abs(y)) > 30 else y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evaluations", type=int, help="for each fit, if not the default budget")
    options = parser.parse_args()
    affected_count = 0
    for index in range(options.tables):
        kind = KINDS[index % len(KINDS)]
        X, y = draw_table(kind, np.random.default_rng([options.seed, index]))
        regressor = SymbolicRegressor(None, options.evaluations, random_state=0, verbose=False)
        if len(rows := regressor.fit(X, y).outliers_):
            affected_count += 1
            print(f"Table {index} ({kind.__name__}) lost {len(rows)} of {len(y)} rows.", flush=True)
    print(f"{affected_count} of {options.tables} tables lost a row.")


if __name__ == "__main__":
    main()
