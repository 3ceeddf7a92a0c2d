"""Writes `toolboxes.pickle`, `evolution.pickle` and `compiled.checkpoint`.

Run `python - < write_toolboxes.py` under gepkit 0.1.0 and Python 3.11.
"""

import operator
import pickle
import random
from functools import partial
from pathlib import Path

import gepkit as gep

X, y = [[0, 1], [1, 1], [1, 0]], [1, 0, 1]
toolboxes = {}
for fitness_type in (
    gep.RegressionFitness,
    gep.BooleanFitness,
    partial(gep.RangeFitness, selection_range=10),
):
    pset = gep.PrimitiveSet("stored", ["a", "b"])
    pset.add_function(operator.mul, 2)
    pset.add_rnc_terminal()
    fitness = fitness_type(pset, X, y)
    toolbox = gep.classic_toolbox(pset, fitness, 3, rnc_gen=random.random)
    toolbox.register("mut_hoist", gep.mutate_hoist, pb=0.1)
    toolboxes[type(fitness).__name__] = toolbox
Path("toolboxes.pickle").write_bytes(pickle.dumps(toolboxes))

evolution = gep.Evolution(toolbox.population(4), toolbox)
evolution._history, evolution.random_state = [1], 3
Path("evolution.pickle").write_bytes(pickle.dumps(evolution))
evolution.best.program = program = gep.compile_(evolution.best, pset)
program.__globals__["__file__"] = "program.py"  # So that the file holds no absolute path.
program.__code__ = program.__code__.replace(co_filename="program.py")
evolution.save("compiled.checkpoint")
