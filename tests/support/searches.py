"""A small seeded search with no exact solution, so that any difference changes its result."""

import numpy as np

from gepkit import SymbolicRegressor

_rng = np.random.default_rng(0)
X = _rng.uniform(1, 3, (120, 3))
Y = np.sin(X[:, 0] * X[:, 1]) / X[:, 2] + np.tanh(3 * X[:, 0] - 6) / 4 + _rng.normal(0, 0.02, 120)


def make_regressor(**options):
    defaults = {"max_evaluations": 60_000, "n_islands": 4, "random_state": 0, "verbose": False}
    return SymbolicRegressor(**defaults | options)


def summarize_fit(estimator):
    """Return the front, the selected formula and the evaluation count, at full precision."""
    front = [(repr(model.formula), model.loss) for model in estimator.front_]
    return front, repr(estimator.front_.chosen.formula), estimator.n_evaluations_
