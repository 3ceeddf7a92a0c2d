"""Writes the files in this directory, under gepkit 0.1.0 and Python 3.11.

Run `python - < write_files.py`, so that no code object holds a path.
"""

import operator
import pickle
import random
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
from deap import base, creator, tools

import gepkit as gep


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, value):
        return self.factor * value


def create_offset(offset):
    class Offset:
        def apply(self, value):
            return value + offset

    return Offset().apply


def create_generator(low):
    return lambda: random.uniform(low, low + 1)


def negate(value):
    return -value


random.seed(0)
X = np.linspace(-2, 2, 20)[:, None]
y = np.log1p(np.exp(X[:, 0]))

pset = gep.PrimitiveSet("stored", ["x"])
pset.add_function(operator.mul, 2)
pset.add_function(lambda a, b: (a + b) / 2, 2, "mean")
pset.add_function(Scaler(3), 1, "triple")
pset.add_function(partial(lambda a, b: a + b, 1), 1, "increment")
pset.add_function(create_offset(-1), 1, "decrement")
pset.add_ephemeral_terminal("small", create_generator(0))
pset.add_ephemeral_terminal("large", create_generator(10))
creator.create("StoredFitness", base.Fitness, weights=(-1.0,))
creator.create("StoredIndividual", gep.Chromosome, fitness=creator.StoredFitness)
toolbox = gep.classic_toolbox(pset, gep.RegressionFitness(pset, X, y), 3)
toolbox.register("individual", creator.StoredIndividual, toolbox.gene, 2, lambda a, b: a - b)
population = [toolbox.individual() for _ in range(8)]
evolution = gep.Evolution(population, toolbox, hall_of_fame=tools.HallOfFame(2))
evolution.run(1)
stored = {"population": evolution.population, "text": list(map(str, evolution.population))}
Path("population.pickle").write_bytes(pickle.dumps(stored))
Path("primitive_set.pickle").write_bytes(pickle.dumps(pset))

gene = gep.Gene.from_karva("mean x 4", pset, 1)
Path("individual_model.pickle").write_bytes(
    cloudpickle.dumps(gep.Model.from_individual(gene, pset))
)

pset.add_function(negate, 1)
evolution.add(
    [
        creator.StoredIndividual.from_genes(
            [gep.Gene.from_karva("negate x", pset, 3)] * 2, population[0].linker
        )
    ]
)
evolution.best.scaler = Scaler(5)
evolution.save("lambdas.checkpoint")

softplus = gep.own_function(lambda a: np.log1p(np.exp(a)), "softplus")
options = {"max_evaluations": 3000, "n_islands": 1, "random_state": 0, "verbose": False}
regressor = gep.SymbolicRegressor(functions=["+", softplus], guesses=["softplus(x0)"], **options)
Path("regressor.pickle").write_bytes(pickle.dumps(regressor.fit(X, y)))
regressor.loss = lambda y, predicted: np.abs(y - predicted)
Path("custom_loss.pickle").write_bytes(cloudpickle.dumps(regressor.fit(X, y)))
