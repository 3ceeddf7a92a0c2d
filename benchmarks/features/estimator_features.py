"""The regressor and the classifier.

A fit has a fixed number of evaluations, on noisy rows, so that it never ends early.
"""

import pickle
from functools import partial

import numpy as np
import pandas as pd
from timing import Feature

from gepkit import SymbolicClassifier, SymbolicRegressor
from gepkit.estimators.losses import LOSSES

EVALUATIONS = 200_000


def make_table(row_count, column_count=4):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (row_count, column_count))
    return X, evaluate_law(X) + rng.normal(0, 0.05, row_count)


def evaluate_law(X):
    return 2.5 * X[:, 0] * np.exp(-X[:, 1] / X[:, 2]) + X[:, 3]


def prepare_fit(X, y, kind=SymbolicRegressor, evaluations=EVALUATIONS, units=None, **settings):
    seeds = np.random.RandomState(0)  # No fit repeats another, whose algebra would be cached.
    estimator = kind(max_evaluations=evaluations, random_state=seeds, verbose=False, **settings)
    return partial(estimator.fit, X, y, X_units=units)


def configure_fit(**settings):
    return lambda row_count: prepare_fit(*make_table(row_count), **settings)


def prepare_classifier_fit(row_count, class_count=2):
    X, y = make_table(row_count)
    return prepare_fit(X, pd.qcut(y, class_count, labels=False), SymbolicClassifier)


def prepare_outlier_fit(row_count):
    X, y = make_table(row_count)
    y[::50] = 9999
    return prepare_fit(X, y)


def fit_regressor(as_frame=False):
    X, _ = make_table(100)
    return prepare_fit(
        make_frame(X) if as_frame else X, evaluate_law(X), guesses=["a*x0*exp(-x1/x2) + x3"]
    )()


def make_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def prepare_predict(row_count, as_frame=False):
    X = make_table(row_count)[0]
    return partial(fit_regressor(as_frame).predict, make_frame(X) if as_frame else X)


def prepare_numpy_predict(row_count):
    return partial(evaluate_law, make_table(row_count)[0])


def prepare_pandas_predict(row_count):
    return partial(make_frame(make_table(row_count)[0]).eval, "2.5*x0*exp(-x1/x2) + x3")


def prepare_predict_proba(row_count):
    return partial(prepare_classifier_fit(200)().predict_proba, make_table(row_count)[0])


def prepare_pickle(row_count):
    estimator = prepare_fit(*make_table(row_count))()
    return lambda: pickle.loads(pickle.dumps(estimator))


ROWS, MANY_ROWS, LONG = (1000,), (100, 1000, 10_000, 100_000, 1_000_000), (1, 10_000, 10_000_000)
DEFAULT_FIT = "a default fit", configure_fit()
FEATURES = [
    Feature("fit", "rows", MANY_ROWS, configure_fit()),
    Feature("fit", "columns", (10, 100, 1000), lambda n: prepare_fit(*make_table(1000, n))),
    Feature(
        "fit",
        "evaluations",
        (20_000, 200_000, 2_000_000),
        lambda n: prepare_fit(*make_table(1000), evaluations=n),
    ),
    Feature("fit", "islands", (8, 80), lambda n: prepare_fit(*make_table(1000), n_islands=n)),
    Feature("fit, outliers", "rows", ROWS, prepare_outlier_fit, *DEFAULT_FIT),
    *(
        Feature(
            f"fit, {loss} loss", "rows", (1000, 100_000), configure_fit(loss=loss), *DEFAULT_FIT
        )
        for loss in LOSSES[2:]
    ),
    Feature("fit, units", "rows", ROWS, configure_fit(units=["m", "s", "s", "m"]), *DEFAULT_FIT),
    Feature("fit, monotonic", "rows", ROWS, configure_fit(monotonic={"x0": 1}), *DEFAULT_FIT),
    Feature("fit, form", "rows", ROWS, configure_fit(form="f(x0, x1, x2) + g(x3)"), *DEFAULT_FIT),
    Feature("fit, classes", "rows", (1000, 100_000), prepare_classifier_fit, *DEFAULT_FIT),
    Feature("fit, classes", "classes", (3, 30), partial(prepare_classifier_fit, 1000)),
    Feature("predict, array", "rows", LONG, prepare_predict, "NumPy", prepare_numpy_predict),
    Feature(
        "predict, data frame",
        "rows",
        LONG,
        partial(prepare_predict, as_frame=True),
        "pandas' eval",
        prepare_pandas_predict,
    ),
    Feature("predict_proba", "rows", LONG, prepare_predict_proba),
    Feature("pickle", "rows", (1000, 100_000), prepare_pickle),
]
