"""Breed a polynomial through a few points of x². Each gene is one coefficient.

To watch it, name an animation file: python examples/polynomial_breeding.py breeding.gif
"""

import random
import sys

import numpy as np
from numpy.polynomial import Polynomial

import gepkit as gep

random.seed(0)
points = {-1: 1, 0: 0, 2: 4}

pset = gep.PrimitiveSet("coefficients", [])
pset.add_ephemeral_terminal("c", lambda: round(random.gauss(0, 10)) / 10)


def build_polynomial(individual):
    return Polynomial([gene[0].value for gene in individual])


def compute_loss(individual):
    return (np.sum((build_polynomial(individual)(np.array([*points])) - [*points.values()]) ** 2),)


toolbox = gep.classic_toolbox(
    pset, compute_loss, head_length=0, n_genes=4, linker=None, maximize=False
)
toolbox.register("mut_ephemeral", gep.mutate_uniform_ephemeral, ind_pb="1p")
toolbox.pbs = dict.fromkeys(toolbox.pbs, 0) | {"mut_ephemeral": 1, "cx_1p": 0.7}
evolution = gep.Evolution(toolbox.population(200), toolbox, n_elites=2)

animation = gep.Animation(sys.argv[1], [*points], [*points.values()]) if sys.argv[1:] else None
add_frame = animation.callback(build_polynomial) if animation else None

evolution.run(10, callback=add_frame)
print("From three points:", build_polynomial(evolution.best).coef.tolist())

# Three points do not determine a cubic. Between generations, one may add points, or individuals.
points |= {-3: 9, -2: 4, 1: 1, 3: 9}
evolution.rescore()
evolution.add(toolbox.population(50))
if animation:
    animation.set_points([*points], [*points.values()])
evolution.run(500, target=1e-12, callback=add_frame)
print("From seven points:", build_polynomial(evolution.best).coef.tolist())
if animation:
    animation.close()
