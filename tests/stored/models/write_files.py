"""Writes the files in this directory, under gepkit 0.1.0 and Python 3.11.

Run `python - < write_files.py`. `expected.json` records what that release computed from each file.
"""

import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gepkit as gep
from gepkit.cli.main import main

rng = np.random.default_rng(0)
table = pd.DataFrame(rng.uniform(1, 4, (80, 2)).round(3), columns=["speed", "mass"])
table["load"] = (2.37 * table.speed**2 / table.mass + rng.normal(0, 0.1, 80)).round(3)
table["strain"] = (0.713 * table.mass + rng.normal(0, 0.05, 80)).round(3)
table["grade"] = pd.cut(table.strain - 0.3 * table.speed, 3, labels=["low", "medium", "high"])
table.to_csv("table.csv", index=False)
X = table[["speed", "mass"]]
expected = {}


def fit_with_command(filename, targets, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        table[[*X.columns, *targets]].to_csv(path, index=False)
        options = [word for target in targets for word in ("--target", target)]
        options += ["--evaluations", "3000", "--max-size", "9", "--seed", "0", "--jobs", "1"]
        assert main(["fit", str(path), "--output", filename, *options, *arguments]) == 0
    model = gep.Model.load(filename)
    record_results(filename, model, model)
    return model


def write_pickle(filename, predictor):
    Path(filename).write_bytes(pickle.dumps(predictor))
    record_results(filename, predictor, getattr(predictor, "model_", predictor))


def record_results(filename, predictor, model):
    members = getattr(model, "members", [model])
    results = {
        "predictions": predictor.predict(X[:5]).tolist(),
        "chosen": list(map(str, members)),
        "fronts": [list(map(summarize_formula, member.front)) for member in members],
    }
    if isinstance(model, gep.ClassModel):
        results["probabilities"] = predictor.predict_proba(X[:5]).tolist()
        results["accuracy"] = model.evidence
    expected[filename] = results


def summarize_formula(model):
    evidence = model.evidence
    return {
        "formula": str(model),
        "errors": [model.rmse, model.r2, model.loss_name, model.loss],
        "constants": model.constants,
        "evidence": evidence and [*evidence[1:4], evidence.holdout.linear, str(evidence.holdout)],
    }


write_pickle("loaded_model.pickle", fit_with_command("regression.json", ["load"]))
fit_with_command("targets.json", ["load", "strain"], "--loss", "absolute")
fit_with_command("classes.json", ["grade"])
options = {"max_evaluations": 3000, "max_size": 9, "random_state": 0, "verbose": False}
write_pickle("regressor.pickle", gep.SymbolicRegressor(**options).fit(X, table["load"]))
write_pickle("targets.pickle", gep.SymbolicRegressor(**options).fit(X, table[["load", "strain"]]))
write_pickle("classifier.pickle", gep.SymbolicClassifier(**options).fit(X, table["grade"]))
Path("expected.json").write_text(json.dumps(expected) + "\n")
