"""Run a toolbox defined in `__main__` on every backend. The argument is a scheduler's address."""

import multiprocessing
import operator
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from deap import base, creator, tools

import gepkit as gep
from gepkit.cluster import connect

# Under this guard, a spawned process cannot import these names, as with a notebook.
if __name__ == "__main__":

    class Data:
        """Counts how often it is unpickled in each process."""

        def __init__(self):
            self.xs = [1.0, 2.0, 3.0]

        def __setstate__(self, state):
            vars(self).update(state)
            os.environ["UNPICKLE_COUNT"] = str(int(os.environ.get("UNPICKLE_COUNT", 0)) + 1)

    class LatestIndividuals:
        """A custom hall of fame that keeps the last individual of each update."""

        def update(self, individuals):
            self.individuals = [*getattr(self, "individuals", []), individuals[-1]][-30:]

        def __iter__(self):
            return iter(self.individuals)

    def halve(a):
        return a / 2

    def evaluate(individual):
        function = toolbox.compile(individual)
        individual.origin = os.getpid(), int(os.environ.get("UNPICKLE_COUNT", 0))
        error = sum(abs(function(x) - x**3 - shift) for x in data.xs)
        return (error + (noise and noise * (random.random() + np.random.rand())),)  # noqa: NPY002

    creator.create("Loss", base.Fitness, weights=(-1.0,))
    creator.create("Individual", gep.Chromosome, fitness=creator.Loss)
    pset = gep.PrimitiveSet("main", ["x"])
    pset.add_function(operator.add, 2)
    pset.add_function(lambda a, b: a * b, 2, "times")
    pset.add_function(halve, 1)
    pset.add_ephemeral_terminal("c", lambda: random.randint(1, 5))
    toolbox = gep.classic_toolbox(pset, evaluate, head_length=4, maximize=False)
    toolbox.register("compile", gep.compile_, pset=pset)
    data, shift, noise, linker = Data(), 0, 0, lambda a, b: a - b
    stats = tools.MultiStatistics(
        loss=tools.Statistics(lambda individual: individual.fitness.values[0])
    )
    stats.register("min", min)

    def make_population(size):
        return [creator.Individual(toolbox.gene, 2, linker) for _ in range(size)]

    def describe_individuals(individuals):
        assert all(
            type(individual) is creator.Individual and individual.linker is linker
            for individual in individuals
        )
        return [(repr(individual), individual.fitness.values) for individual in individuals]

    def run_gep_simple(map_function, callback=None):
        global shift
        shift = 0
        random.seed(1)
        toolbox.register("map", map_function)
        hall_of_fame = tools.HallOfFame(3)
        population, log = gep.gep_simple(
            make_population(20), toolbox, 4, 1, stats, hall_of_fame, False, callback=callback
        )
        origins = [individual.origin for individual in population]
        return (
            describe_individuals(population),
            describe_individuals(hall_of_fame),
            log.chapters["loss"],
        ), origins

    def update_shift(evolution):
        global shift
        shift = evolution.generation

    def run_gep_islands(workers, hall_of_fame):
        random.seed(2)
        initial_populations = [make_population(12) for _ in range(3)]
        populations, logs = gep.gep_islands(
            initial_populations,
            toolbox,
            5,
            2,
            workers=workers,
            stats=stats,
            hall_of_fame=hall_of_fame,
        )
        assert all(log.select("gen") == list(range(6)) for log in logs)
        losses = [log.chapters["loss"].select("min") for log in logs]
        assert all(len(minima) == 6 for minima in losses)
        if isinstance(hall_of_fame, tools.HallOfFame):
            assert hall_of_fame[0].fitness.values[0] == np.min(losses)
        summary = (
            list(map(describe_individuals, populations)),
            describe_individuals(hall_of_fame),
            logs,
            losses,
            random.random(),
        )
        return summary, {
            individual.origin[0] for population in populations for individual in population
        }

    spawn = multiprocessing.get_context("spawn")
    with connect(sys.argv[1]) as client, ProcessPoolExecutor(2, spawn) as pool:
        expected_static, expected_dynamic = (
            run_gep_simple(map)[0],
            run_gep_simple(map, update_shift)[0],
        )
        assert expected_static != expected_dynamic
        for map_function in (client.map, pool.map):
            summary, origins = run_gep_simple(map_function)
            assert summary == expected_static
            assert all(
                pid != os.getpid() and unpickle_count == 1 for pid, unpickle_count in origins
            ), origins
            assert run_gep_simple(map_function, update_shift)[0] == expected_dynamic
        assert run_gep_simple(client.get_executor().map)[0] == expected_static

        noise = 0.1
        for make_hall_of_fame in (lambda: tools.HallOfFame(3), LatestIndividuals):
            toolbox.register("map", map)
            expected = run_gep_islands(None, make_hall_of_fame())[0]
            with ThreadPoolExecutor(2) as threads:
                assert run_gep_islands(threads, make_hall_of_fame())[0] == expected
            toolbox.register("map", client.map)  # A worker must not call this.
            for workers in (client, pool):
                summary, pids = run_gep_islands(workers, make_hall_of_fame())
                assert summary == expected
                assert os.getpid() not in pids
    print("All results are equal.")
