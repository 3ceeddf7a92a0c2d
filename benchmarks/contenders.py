"""The regressors that `search.py` compares. Each runs on one core, with a time limit and a seed."""

import warnings
from importlib.util import find_spec

import numpy as np

from gepkit import Model, SymbolicRegressor


def make_column_names(X):
    return [f"x{column}" for column in range(X.shape[1])]


def fit_gepkit(X, y, seconds, seed, X_units=None, y_units=None, **parameters):
    parameters = {"max_time": None if "max_evaluations" in parameters else seconds} | parameters
    regressor = SymbolicRegressor(random_state=seed, verbose=False, **parameters)
    return regressor.fit(X, y, X_units=X_units, y_units=y_units).model_


def fit_operon(X, y, seconds, seed):
    from pyoperon.sklearn import SymbolicRegressor as Operon

    operon = Operon(
        allowed_symbols="add,sub,mul,div,square,sqrt,exp,log,sin,cos,tanh,constant,variable",
        optimizer_iterations=5,
        local_search_probability=0.1,
        population_size=500,
        max_length=50,
        generations=10**7,
        max_evaluations=10**12,
        max_time=round(seconds),
        random_state=seed,
    ).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        text = operon.get_model_string(operon.model_, precision=40, names=make_column_names(X))
    return Model.parse(text, make_column_names(X))


def fit_pysr(X, y, seconds, seed):
    from pysr import PySRRegressor

    pysr = PySRRegressor(
        binary_operators=["+", "-", "*", "/"],
        unary_operators=["square", "sqrt", "exp", "log", "sin", "cos", "tanh"],
        maxsize=50,
        niterations=10**6,
        timeout_in_seconds=seconds,
        procs=0,
        multithreading=False,
        deterministic=True,
        random_state=seed,
        temp_equation_file=True,
        progress=False,
        verbosity=0,
    ).fit(X, y)
    return Model.parse(pysr.get_best()["equation"], make_column_names(X))


def find_installed():
    """Map the name of each installed regressor to its fit function."""
    regressors = [("gepkit", fit_gepkit), ("pyoperon", fit_operon), ("pysr", fit_pysr)]
    return {name: fit for name, fit in regressors if find_spec(name)}


def is_gepkit(fit):
    return getattr(fit, "func", fit) is fit_gepkit


def run_warmup_fit(fit):
    """Run a small fit, so that compilation is not timed."""
    X = np.linspace(1, 2, 20)[:, None]
    fit(X, X[:, 0], 1, 0, **({"X_units": ["m"]} if is_gepkit(fit) else {}))
