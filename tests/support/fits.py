"""A front with known formulas, built without a search."""

import numpy as np
import pandas as pd

from gepkit import Model
from gepkit.data.tables import compute_input_ranges, get_target_name
from gepkit.formula.text import write_name
from gepkit.model.evidence import Errors
from gepkit.model.front import Constant, FittedModel, Front
from gepkit.model.splitting import HeldRows, Split


def make_table(names=("speed", "w/c ratio", "unused"), target="load", row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 4, (row_count, 3)), columns=list(names))
    y = 2.37 * X[names[0]] ** 2 / X[names[1]] + rng.normal(0, 0.1, row_count)
    return X, y.rename(target)


def make_front(X, y, hold_out=True):
    """Return a front of three formulas, with every fifth row held out."""
    a, b = map(write_name, X.columns[:2])
    held_out = (np.arange(len(y)) % 5 == 0) & hold_out
    X_train, y_train = X[~held_out].to_numpy(), y[~held_out].to_numpy()
    models = []
    for text in ("-7.5", f"{a}**2", f"2.37*{a}**2/{b}"):
        model = Model.parse(text, X.columns)
        errors = Errors.from_predictions(model.predict(X_train), y_train)
        models.append(FittedModel(model.formula, model.inputs, errors.rmse, errors.r2))
    models[-1].constants = [Constant(2.37, 0.0021, "c0")]
    front = Front(models, models[-1])
    front.set_training_metadata(
        get_target_name(y), compute_input_ranges(X.columns, X_train), "squared"
    )
    if hold_out:
        hold_out_rows(front, X.to_numpy(), y.to_numpy(), held_out)
    return front


def hold_out_rows(front, X, y, held_out, method="random"):
    front.evaluate_held_out_rows(X, y, HeldRows.from_split(Split(method, held_out), X, y))
