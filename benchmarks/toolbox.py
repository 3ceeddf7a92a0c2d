"""Time one geppy program under geppy and under gepkit, by CPU time.

    python benchmarks/toolbox.py

"Unchanged" changes only the import. "RegressionFitness" also replaces `evaluate`, the protected
division and DEAP's `selTournament` by gepkit's; the next row keeps DEAP's selector.

geppy 0.1.3 needs `setuptools<81`, which still has `pkg_resources`.
"""

import argparse
import operator
import random
import time
import warnings
from functools import partial

import geppy
import numpy as np
from deap import base, creator, tools

import gepkit

POPULATION_SIZE, GENERATION_COUNT, ROW_COUNT = 200, 50, 100
TARGET_SPEEDUPS = {"Unchanged": 4, "RegressionFitness": 15}


def protected_div(dividend, divisor):
    return dividend / np.where(np.abs(divisor) < 1e-6, 1, divisor)


def draw_constant():
    return random.uniform(-5, 5)


def build_toolbox(gep, constants, divide):
    """Follow geppy's tutorials: two genes with a head of 9, and every classic operator."""
    pset = gep.PrimitiveSet("main", input_names=["a", "b", "c"])
    for function in (operator.add, operator.sub, operator.mul, divide):
        pset.add_function(function, 2)
    creator.create("FitnessMin", base.Fitness, weights=(-1,))
    creator.create("Individual", gep.Chromosome, fitness=creator.FitnessMin)
    toolbox = gep.Toolbox()
    toolbox.register("gene", gep.Gene, pset=pset, head_length=9)
    toolbox.register("individual", lambda: creator.Individual(toolbox.gene, 2, operator.add))
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.05, pb=1)
    toolbox.register("mut_invert", gep.invert, pb=0.1)
    toolbox.register("mut_is", gep.is_transpose, pb=0.1)
    toolbox.register("mut_ris", gep.ris_transpose, pb=0.1)
    toolbox.register("mut_gene", gep.gene_transpose, pb=0.1)
    toolbox.register("cx_1p", gep.crossover_one_point, pb=0.4)
    toolbox.register("cx_2p", gep.crossover_two_point, pb=0.2)
    toolbox.register("cx_gene", gep.crossover_gene, pb=0.1)
    if constants == "ephemeral":
        pset.add_ephemeral_terminal("k", gen=draw_constant)
        toolbox.register("mut_ephemeral", gep.mutate_uniform_ephemeral, ind_pb="1p", pb=1)
    elif constants == "Dc":
        pset.add_rnc_terminal()
        toolbox.register("gene", gep.GeneDc, pset, 9, rnc_gen=draw_constant, rnc_array_length=10)
        toolbox.register("mut_dc", gep.mutate_uniform_dc, ind_pb=0.05, pb=1)
        toolbox.register("mut_invert_dc", gep.invert_dc, pb=0.1)
        toolbox.register("mut_transpose_dc", gep.transpose_dc, pb=0.1)
        toolbox.register(
            "mut_rnc", gep.mutate_rnc_array_dc, rnc_gen=draw_constant, ind_pb="0.5p", pb=1
        )
    return pset, toolbox


def time_run(gep, constants, seed, is_compiled=False, select=tools.selTournament):
    """Return the CPU seconds per individual and generation."""
    random.seed(seed)
    X = np.random.default_rng(seed).uniform(1, 3, (ROW_COUNT, 3))
    a, b, c = (np.ascontiguousarray(column) for column in X.T)
    y = a * b + np.sin(3 * c) / a
    divide = gepkit.functions.protected_div if is_compiled else protected_div
    pset, toolbox = build_toolbox(gep, constants, divide)

    def compute_loss(individual):
        return (np.mean((gep.compile_(individual, pset)(a, b, c) - y) ** 2),)

    toolbox.register("evaluate", gep.RegressionFitness(pset, X, y) if is_compiled else compute_loss)
    toolbox.register("select", select, tournsize=3)
    stats = tools.Statistics(lambda individual: individual.fitness.values[0])
    stats.register("min", np.min)
    stats.register("mean", np.mean)
    population = [toolbox.individual() for _ in range(POPULATION_SIZE)]
    start_time = time.process_time()
    gep.gep_simple(population, toolbox, GENERATION_COUNT, 1, stats, tools.HallOfFame(3), False)
    return (time.process_time() - start_time) / (POPULATION_SIZE * GENERATION_COUNT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    time_compiled_run = partial(time_run, gepkit, is_compiled=True)
    variants = {
        "geppy": partial(time_run, geppy),
        "Unchanged": partial(time_run, gepkit),
        "RegressionFitness": partial(time_compiled_run, select=gepkit.select_tournament),
        "with selTournament": time_compiled_run,
    }
    has_missed_target = False
    for constants in ("none", "ephemeral", "Dc"):
        time_compiled_run(constants, seed=0)  # Compiles.
        times = {name: [] for name in variants}
        for seed in range(options.seeds):
            for name, time_variant in variants.items():
                times[name].append(time_variant(constants, seed))
        print(f"Constants: {constants}. Microseconds per individual and generation")
        for name in variants:
            speedup = np.mean(times["geppy"]) / np.mean(times[name])
            target = TARGET_SPEEDUPS.get(name, 0)
            suffix = f" (target {target}x)" if target else ""
            print(f"  {name:19}{np.mean(times[name]) * 1e6:7.1f} {speedup:5.1f}x{suffix}")
            has_missed_target |= speedup < target
    raise SystemExit(int(has_missed_target))


if __name__ == "__main__":
    main()
