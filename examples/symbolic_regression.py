"""Find x**4 + x**3 + x**2 + x from twenty points, with a DEAP-style toolbox."""

import operator
import random

import numpy as np
from deap import base, creator, tools

import gepkit as gep

random.seed(0)
X = np.linspace(-2, 2, 20).reshape(-1, 1)
x = X[:, 0]
y = x**4 + x**3 + x**2 + x

pset = gep.PrimitiveSet("main", input_names=["x"])
for function in (operator.add, operator.sub, operator.mul, gep.functions.protected_div):
    pset.add_function(function, 2)
pset.add_ephemeral_terminal("c", gen=lambda: random.randint(-2, 2))

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gep.Chromosome, fitness=creator.FitnessMin)

toolbox = gep.Toolbox()
toolbox.register("gene", gep.Gene, pset=pset, head_length=6)
toolbox.register("individual", creator.Individual, toolbox.gene, n_genes=3, linker=operator.add)
toolbox.register("evaluate", gep.RegressionFitness(pset, X, y))
toolbox.register("select", tools.selTournament, tournsize=3)
toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb="2p", pb=1)
toolbox.register("mut_invert", gep.invert, pb=0.1)
toolbox.register("mut_is", gep.is_transpose, pb=0.1)
toolbox.register("mut_ris", gep.ris_transpose, pb=0.1)
toolbox.register("mut_gene", gep.gene_transpose, pb=0.1)
toolbox.register("cx_1p", gep.crossover_one_point, pb=0.3)
toolbox.register("cx_2p", gep.crossover_two_point, pb=0.3)
toolbox.register("cx_gene", gep.crossover_gene, pb=0.1)

stats = tools.Statistics(lambda individual: individual.fitness.values[0])
stats.register("min", np.min)
stats.register("median", np.median)
hall_of_fame = tools.HallOfFame(1)

# A run can converge to a local optimum. A restart is then faster than more generations.
while not hall_of_fame or hall_of_fame[0].fitness.values[0] > 1e-12:
    population = [toolbox.individual() for _ in range(200)]
    gep.gep_simple(population, toolbox, 60, stats=stats, hall_of_fame=hall_of_fame, target=1e-12)

model = gep.Model.from_individual(hall_of_fame[0], pset)
print("Found:", model)
print("Which is:", model.to_sympy().expand())
