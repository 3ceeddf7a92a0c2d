"""Find the rule behind 15, 129, 547, 1593, …, at the settings of Ferreira's paper of 2001."""

import operator
import random

import numpy as np

import gepkit as gep

A = np.arange(1, 11)
SEQUENCE = 5 * A**4 + 4 * A**3 + 3 * A**2 + 2 * A + 1

pset = gep.PrimitiveSet("sequence", ["a"])
for function in (operator.add, operator.sub, operator.mul, operator.truediv):
    pset.add_function(function, 2)


def run_evolution():
    """Return the best individual of one run, and whether it is perfect."""
    fitness = gep.RangeFitness(pset, A, SEQUENCE, selection_range=20, precision=0, relative=True)
    toolbox = gep.classic_toolbox(pset, fitness, head_length=6, n_genes=7, lengths=(1, 2, 3))
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.022)
    toolbox.pbs.update(mut_invert=0, cx_1p=0.7, cx_2p=0.1)
    evolution = gep.Evolution(toolbox.population(50), toolbox)
    reason = evolution.run(100, target=fitness.maximum)
    return evolution.best, reason == "target"


if __name__ == "__main__":
    random.seed(0)
    is_solved = False
    while not is_solved:
        best, is_solved = run_evolution()
    print("The rule:", gep.simplify(best, time_limit=10).expand())
