"""Evolve four bits' odd parity from AND, OR and NAND, with automatically defined functions."""

import itertools
import operator
import random

import gepkit as gep

random.seed(0)
X = list(itertools.product((0, 1), repeat=4))
y = [sum(row) % 2 for row in X]


def nand(a, b):
    return not (a and b)


pset = gep.PrimitiveSet("parity", ["a", "b", "c", "d"])
cells = pset.make_cell_set(n_adfs=2)
for function in (operator.and_, operator.or_, nand):
    pset.add_function(function, 2)
    cells.add_function(function, 2)

fitness = gep.BooleanFitness(pset, X, y)
toolbox = gep.classic_toolbox(pset, fitness, head_length=4, n_genes=2, cell_head_length=4)
toolbox.register("select", gep.select_tournament, tournsize=3)

reason = None
while reason != "target":
    evolution = gep.Evolution(toolbox.population(100), toolbox)
    reason = evolution.run(1000, target=fitness.maximum, max_stall=100)

print(evolution.best)
parity = gep.compile_(evolution.best, pset)
print(f"Correct on {sum(parity(*row) == sum(row) % 2 for row in X)} of the {len(X)} cases.")
