"""Rerun the problems of Ferreira's paper of 2001 at its settings, and count the successes.

python benchmarks/paper.py [--runs 100] [PROBLEM ...]
"""

import argparse
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import gepkit as gep

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import block_stacking
import multiplexer
import sequence_induction

QUARTIC_CASES = [2.81, 6, 7.043, 8, 10, 11.38, 12, 14, 15, 20]


def run_quartic():
    pset = sequence_induction.pset
    y = [round(a**4 + a**3 + a**2 + a, 4) for a in QUARTIC_CASES]
    fitness = gep.RangeFitness(pset, QUARTIC_CASES, y, selection_range=100, precision=0.01)
    toolbox = gep.classic_toolbox(pset, fitness, head_length=6, n_genes=3, lengths=(1, 2, 3))
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.051)
    toolbox.pbs.update(mut_invert=0, cx_1p=0.2, cx_2p=0.5)
    return run_evolution(toolbox, fitness, population=30, generations=50)


def run_sequence_with_constants(function_share=None):
    pset = gep.PrimitiveSet("sequence", ["a"], function_share)
    for function in sequence_induction.pset.functions[:3]:
        pset.add_function(function.function, 2)
    pset.add_rnc_terminal()
    cases = sequence_induction.A, sequence_induction.SEQUENCE
    fitness = gep.RangeFitness(pset, *cases, selection_range=20, precision=0, relative=True)
    draw_constant = partial(random.randint, 0, 3)
    toolbox = gep.classic_toolbox(
        pset, fitness, head_length=7, n_genes=8, rnc_gen=draw_constant, lengths=[1]
    )
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.011)
    toolbox.register("mut_dc", gep.mutate_uniform_dc, ind_pb=0.011)
    toolbox.pbs.update(mut_invert=0, mut_invert_dc=0, mut_transpose_dc=0.013, cx_1p=0.5, cx_2p=0.2)
    return run_evolution(toolbox, fitness, population=50, generations=100)


def run_evolution(toolbox, fitness, population, generations):
    evolution = gep.Evolution(toolbox.population(population), toolbox)
    reason = evolution.run(generations, target=fitness.maximum)
    return evolution.best, reason == "target"


# Each problem, and the percentage of runs that the paper reports as successes.
PROBLEMS = {
    "quartic": (run_quartic, 100),
    "sequence": (sequence_induction.run_evolution, 83),
    "sequence-constants": (run_sequence_with_constants, 31),
    "more-functions": (partial(run_sequence_with_constants, function_share=0.75), 31),
    "blocks": (block_stacking.run_evolution, 70),
    "multiplexer": (multiplexer.run_evolution, 57),
}


def is_successful(name, seed):
    random.seed(seed)
    return PROBLEMS[name][0]()[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=f"by default all: {', '.join(PROBLEMS)}")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        for name in options.problems or PROBLEMS:
            start = time.perf_counter()
            successes = sum(pool.map(partial(is_successful, name), range(options.runs)))
            print(
                f"{name:19}{successes:4} of {options.runs} (published: {PROBLEMS[name][1]}%)"
                f"{time.perf_counter() - start:6.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
