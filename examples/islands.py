"""Compare four islands of 200 in a ring with one population of 800, over a few seeds."""

import operator
import random
import statistics

import numpy as np

import gepkit as gep

X = np.random.default_rng(0).uniform(-2, 2, (100, 2))
y = X[:, 0] ** 4 - X[:, 0] ** 3 + X[:, 1] ** 2 - X[:, 1]

pset = gep.PrimitiveSet("main", ["x0", "x1"])
for function in (operator.add, operator.sub, operator.mul):
    pset.add_function(function, 2)

toolbox = gep.classic_toolbox(pset, gep.RegressionFitness(pset, X, y), head_length=6, n_genes=3)
toolbox.register("select", gep.select_tournament, tournsize=4)


def compute_min_error(n_islands, seed):
    random.seed(seed)
    islands = [toolbox.population(800 // n_islands) for _ in range(n_islands)]
    n_migrants = 1 if n_islands > 1 else 0
    islands, _ = gep.gep_islands(islands, toolbox, 40, 10, n_migrants, target=1e-12)
    return min(individual.fitness.values[0] for island in islands for individual in island)


for n_islands in (4, 1):
    errors = [compute_min_error(n_islands, seed) for seed in range(3)]
    solved_count = sum(error < 1e-12 for error in errors)
    median = statistics.median(errors)
    print(f"{n_islands} island(s): solved {solved_count} of 3, median error {median:.2g}")
