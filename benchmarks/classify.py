"""Measure `SymbolicClassifier`, for 5 s on one core, beside two of scikit-learn's classifiers.

    python benchmarks/classify.py DATA

DATA has a directory `classify` of CSV tables of numbers, each with its class last.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_moons
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gepkit import SymbolicClassifier


def load_problems(directory):
    for path in sorted(directory.glob("*.csv")):
        table = pd.read_csv(path).to_numpy()
        yield path.stem, table[:, :-1], table[:, -1]
    yield "two moons", *make_moons(1000, noise=0.2, random_state=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--time", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    classifiers = {
        "gepkit": SymbolicClassifier(options.time, random_state=options.seed, verbose=False),
        "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
        "boosting": GradientBoostingClassifier(random_state=options.seed),
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=options.seed)
    for name, X, y in load_problems(options.data / "classify"):
        scores = {
            label: np.mean(cross_val_score(classifier, X, y, cv=folds, error_score="raise"))
            for label, classifier in classifiers.items()
        }
        print(f"{name}: {', '.join(f'{label} {score:.1%}' for label, score in scores.items())}")


if __name__ == "__main__":
    main()
