import math
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from deap import algorithms, base, gp, tools

import gepkit as gep

X = np.random.default_rng(0).uniform(1, 3, (30, 2))
Y = X[:, 0] * X[:, 1] + X[:, 0]


def run_gep_simple(toolbox, **options):
    stats = tools.Statistics(lambda individual: individual.fitness.values[0])
    stats.register("min", np.min)
    stats.register("mean", np.mean)
    options = {"n_generations": 20, "stats": stats, "verbose": False} | options
    return gep.gep_simple(toolbox.population(60), toolbox, **options)


def test_gep_simple_keeps_elites_and_updates_logbook_and_hall_of_fame(toolbox, pset):
    toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y))
    hall_of_fame = tools.HallOfFame(2)
    population, log = run_gep_simple(toolbox, hall_of_fame=hall_of_fame)
    assert len(population) == 60
    assert log.select("gen") == list(range(21))
    assert log.select("min") == sorted(log.select("min"), reverse=True)
    assert hall_of_fame[0].fitness.values[0] == log[-1]["min"] < log[0]["min"] / 2
    assert all(
        individual.fitness.values == toolbox.evaluate(individual) for individual in population
    )


def test_seeded_run_is_equal_with_batch_and_map(toolbox, pset):
    fitness = gep.RegressionFitness(pset, X, Y)
    toolbox.register("evaluate", fitness)
    random.seed(0)
    batched, _ = run_gep_simple(toolbox)
    threads = set()

    def compute_score(individual):
        threads.add(threading.current_thread())
        return fitness(individual)

    toolbox.register("evaluate", compute_score)
    with ThreadPoolExecutor(2) as pool:
        toolbox.register("map", pool.map)
        random.seed(0)
        mapped, _ = run_gep_simple(toolbox)
    assert mapped == batched
    assert threading.main_thread() not in threads


def test_decorated_or_overridden_fitness_is_called_instead_of_batch(toolbox, pset):
    class Penalised(gep.RegressionFitness):
        def __call__(self, individual):
            return (super().__call__(individual)[0] + 100,)

    toolbox.register("evaluate", Penalised(pset, X, Y))
    assert run_gep_simple(toolbox, n_generations=1)[1][-1]["min"] >= 100
    toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y))
    toolbox.decorate(
        "evaluate", lambda evaluate: lambda individual: (evaluate(individual)[0] + 100,)
    )
    assert run_gep_simple(toolbox, n_generations=1)[1][-1]["min"] >= 100


@pytest.mark.parametrize("failure", [math.nan, 1j])
def test_failed_score_ranks_last_and_is_excluded_from_statistics(toolbox, failure):
    def compute_score(individual):
        return (failure if individual[0][0].arity else len(individual[1].kexpression),)

    toolbox.register("evaluate", compute_score)
    hall_of_fame = tools.HallOfFame(100)
    population, log = run_gep_simple(toolbox, hall_of_fame=hall_of_fame)
    assert max(log.select("mean")) <= 11
    assert not any(individual[0][0].arity for individual in hall_of_fame)
    assert tools.selBest(population, 1)[0].fitness.values == (1,)
    assert sum(individual[0][0].arity > 0 for individual in population) < 15


def test_only_varied_individuals_are_reevaluated(toolbox):
    toolbox.register("evaluate", lambda individual: (random.random(),))
    assert run_gep_simple(toolbox, n_generations=1)[1].select("nevals") == [60, 59]
    toolbox.pbs.update(mut_uniform=0, cx_1p=0)
    assert run_gep_simple(toolbox, n_generations=1)[1].select("nevals") == [60, 0]


@pytest.mark.parametrize(
    ("alias", "options", "message"),
    [
        ("cx_2p", {}, "has no rate"),
        ("invert", {"pb": 0.1}, "starts with 'mut'"),
        ("mut_invert", {"pb": 10}, "from 0 to 1"),
    ],
)
def test_invalid_operator_registration_raises(toolbox, alias, options, message):
    toolbox.register("evaluate", lambda individual: (0,))
    toolbox.register(alias, gep.invert, **options)
    with pytest.raises(ValueError, match=message):
        run_gep_simple(toolbox)


def test_scalar_score_raises_type_error(toolbox):
    toolbox.register("evaluate", lambda individual: 1.0)
    with pytest.raises(TypeError, match=r"return \(error,\)"):
        run_gep_simple(toolbox)


def test_operators_are_compatible_with_deap_ea_simple(toolbox, pset):
    deap_toolbox = base.Toolbox()
    deap_toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y))
    deap_toolbox.register("select", tools.selTournament, tournsize=3)
    deap_toolbox.register("mate", gep.crossover_two_point)
    deap_toolbox.register("mutate", gep.mutate_uniform, pset=pset)
    best = tools.HallOfFame(1)
    algorithms.eaSimple(
        toolbox.population(60), deap_toolbox, 0.5, 0.8, 30, None, best, verbose=False
    )
    assert best[0].fitness.values[0] < 1e-20


def test_static_limit_crossover_causes_no_stale_fitness_or_aliasing(toolbox, pset):
    fitness = gep.RegressionFitness(pset, X, Y)
    toolbox.register("evaluate", fitness)
    toolbox.register("cx_gene", gep.crossover_gene, pb=1)
    for alias in ("cx_1p", "cx_gene"):
        toolbox.decorate(alias, gp.staticLimit(gep.expressed_size, 5))
    evolution = gep.Evolution(toolbox.population(60), toolbox)
    for _ in range(20):
        evolution.step()
        assert len(set(map(id, evolution.population))) == 60
        assert all(
            individual.fitness.values == fitness(individual) for individual in evolution.population
        )


def test_crossover_that_swaps_parents_invalidates_fitness(toolbox, pset):
    def swap_genes(first, second):
        first[:], second[:] = second[:], first[:]
        return second, first

    fitness = gep.RegressionFitness(pset, X, Y)
    toolbox.register("evaluate", fitness)
    toolbox.register("cx_1p", swap_genes, pb=1)
    population, _ = gep.gep_simple(toolbox.population(40), toolbox, 2, verbose=False)
    assert all(individual.fitness.values == fitness(individual) for individual in population)


@pytest.mark.parametrize("has_batch_fitness", [True, False])
@pytest.mark.parametrize("has_dc", [True, False])
def test_loop_in_manual_equals_gep_simple_for_one_seed(pset, has_batch_fitness, has_dc):
    manual = (Path(__file__).parents[2] / "docs" / "runs.md").read_text(encoding="utf-8")
    namespace = {"gep": gep}
    exec(re.search(r"^def run_generation.*?\n\n\n", manual, re.S | re.M)[0], namespace)
    if has_dc:
        pset.add_rnc_terminal()
    fitness = gep.RegressionFitness(pset, X, np.sin(Y))
    evaluate = fitness if has_batch_fitness else lambda individual: fitness(individual)
    rnc_gen = random.random if has_dc else None
    toolbox = gep.classic_toolbox(pset, evaluate, maximize=False, rnc_gen=rnc_gen)
    random.seed(1)
    expected, expected_logbook = gep.gep_simple(toolbox.population(40), toolbox, 8, verbose=False)
    expected_state = random.getstate()

    random.seed(1)
    population, logbook = toolbox.population(40), tools.Logbook()
    logbook.record(gen=0, nevals=gep.evaluate_population(population, toolbox))
    for _ in range(8):
        population = namespace["run_generation"](population, toolbox, logbook)
    assert population == expected
    assert [item.fitness.values for item in population] == [i.fitness.values for i in expected]
    assert (logbook, random.getstate()) == (expected_logbook, expected_state)


def test_deap_tournament_is_called_unchanged(toolbox):
    toolbox.register("evaluate", lambda individual: (random.random(),))
    gep.evaluate_population(population := toolbox.population(20), toolbox)
    state = random.getstate()
    expected = tools.selTournament(population, 20, 3)
    random.setstate(state)
    assert gep.select_parents(population, toolbox, 20) == expected
