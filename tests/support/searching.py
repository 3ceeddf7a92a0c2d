"""Rows and a short seeded search, for the tests of what a search can be arguments."""

import numpy as np

from gepkit import Model, SymbolicRegressor

X = np.random.default_rng(0).uniform(1, 3, (400, 3))
NOISE = np.random.default_rng(1).normal(size=400)
_FIT_ARGUMENTS = ("sample_weight", "X_units", "y_units")


def evaluate_law(law, inputs=X):
    return Model.parse(law).predict(inputs)


def fit_estimator(inputs, y, kind=SymbolicRegressor, **options):
    arguments = {name: options.pop(name) for name in _FIT_ARGUMENTS if name in options}
    options = {"max_evaluations": 200_000, "random_state": 0, "verbose": False} | options
    return kind(**options).fit(inputs, y, **arguments)


def is_law(model, law, tolerance=1e-9, inputs=X):
    """Compare beyond the fitted range, where an approximation would fail."""
    wider = inputs * np.random.default_rng(2).uniform(0.6, 1.6, np.shape(inputs))
    return np.allclose(
        model.predict(wider), evaluate_law(law, wider), rtol=tolerance, atol=tolerance
    )
