"""Real tables, on which a formula is scored beside least squares and gradient boosting."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from contenders import is_gepkit
from known_laws import count_nodes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler


class Split(NamedTuple):
    name: str
    path: Path
    split_index: int


def list_splits(directory, split_count):
    """List splits of each CSV table of numbers in a directory. The last column is the target."""
    paths = sorted(directory.glob("*.csv"))
    return [Split(path.stem, path, index) for path in paths for index in range(split_count)]


@np.errstate(all="ignore")
def compute_clipped_r2(y, predicted):
    r2 = 1 - np.mean((y - predicted) ** 2) / np.var(y)
    return max(r2, 0) if np.isfinite(r2) else 0


def run_trial(split, fit, seconds, seed):
    seed += split.split_index
    table = pd.read_csv(split.path).to_numpy(float)
    train, test = train_test_split(table, test_size=0.25, random_state=seed)
    if not is_gepkit(fit):  # The other regressors do best on standardised data.
        train, test = map(StandardScaler().fit(train).transform, (train, test))
    X, y = train[:, :-1], train[:, -1]
    start = time.perf_counter()
    model = fit(X, y, seconds, seed)
    result = {"problem": split.name, "seconds": time.perf_counter() - start}
    predictors = {
        "R2": model,
        "linear": LinearRegression().fit(X, y),
        "boosting": GradientBoostingRegressor(random_state=seed).fit(X, y),
    }
    for name, predictor in predictors.items():
        result[name] = compute_clipped_r2(test[:, -1], predictor.predict(test[:, :-1]))
    return {**result, "size": count_nodes(model.to_sympy()), "formula": str(model)}


def summarize_results(results):
    means = results.mean(numeric_only=True)
    failure_count = (results["R2"] < results["linear"] - 0.1).sum()
    return (
        f"mean test R2 {means['R2']:.3f} (least squares {means['linear']:.3f}, boosting "
        f"{means['boosting']:.3f}); median size {results['size'].median():.0f}; {failure_count} "
        f"blow-ups in {len(results)} fits of {means['seconds']:.1f} s on average"
    )
