"""Evolve the 11-multiplexer from 27 one-symbol genes, linked by IF, as in Ferreira's paper.

Three address bits choose one of eight data bits. Each generation is evaluated on new random cases.
"""

import itertools
import random

import numpy as np

import gepkit as gep

CASES_PER_ADDRESS = 20
ADDRESS_MASK = 2**CASES_PER_ADDRESS - 1
pset = gep.PrimitiveSet("multiplexer", ["a0", "a1", "a2", *(f"d{bit}" for bit in range(8))])


def if_then_else(test, then, otherwise):
    return then if test else otherwise


def create_fitness(X):
    address = X[:, :3] @ [4, 2, 1]
    return gep.BooleanFitness(pset, X, X[np.arange(len(X)), 3 + address])


def create_sampled_fitness():
    """Score 1 for each correct case, and 180 more for each address whose cases are all correct."""
    addresses = np.repeat(list(itertools.product((0, 1), repeat=3)), CASES_PER_ADDRESS, axis=0)
    data = np.random.default_rng(random.getrandbits(64)).integers(0, 2, (len(addresses), 8))
    fitness = create_fitness(np.hstack([addresses, data]))

    def compute_score(individual):
        correct = fitness.correct(individual)
        by_address = [correct >> CASES_PER_ADDRESS * address & ADDRESS_MASK for address in range(8)]
        return (correct.bit_count() + 180 * by_address.count(ADDRESS_MASK),)

    return compute_score


def run_evolution():
    """Return the best individual of one run, and whether it is perfect."""
    toolbox = gep.classic_toolbox(
        pset, create_sampled_fitness(), 0, 27, if_then_else, maximize=True
    )
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.074)
    toolbox.pbs = dict.fromkeys(toolbox.pbs, 0) | {"mut_uniform": 1, "cx_1p": 0.7}
    evolution = gep.Evolution(toolbox.population(250), toolbox)
    while evolution.generation < 400 and not evolution.has_reached(1600):
        toolbox.register("evaluate", create_sampled_fitness())
        evolution.step(rescore=True)
    return evolution.best, evolution.has_reached(1600)


if __name__ == "__main__":
    random.seed(0)
    is_solved = False
    while not is_solved:
        best, is_solved = run_evolution()
    full_fitness = create_fitness(np.array(list(itertools.product((0, 1), repeat=11))))
    print("Genes:", *best)
    print(f"Correct on {full_fitness(best)[0]} of the {full_fitness.maximum} cases.")
