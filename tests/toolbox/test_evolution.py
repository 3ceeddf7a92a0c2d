import contextlib
import gc
import math
import multiprocessing
import operator
import random
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from deap import algorithms, base, creator, tools
from sklearn.metrics import mean_squared_error

import gepkit as gep

X = np.random.default_rng(0).uniform(1, 3, (30, 2))
Y = X[:, 0] * np.sin(X[:, 1])


@pytest.fixture
def configured_toolbox(toolbox, pset):
    toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y))
    toolbox.register("mut_constants", gep.mutate_uniform_ephemeral, pb=0.5)
    return toolbox


def test_run_returns_each_stop_reason(configured_toolbox):
    evolution = gep.Evolution(configured_toolbox.population(30), configured_toolbox)
    assert (evolution.run(3), evolution.generation) == ("generations", 3)
    reason = evolution.run(callback=lambda run: run.generation == 5)
    assert (reason, evolution.generation) == ("callback", 5)
    assert (evolution.run(max_time=0), evolution.generation) == ("time", 5)
    target = 0.99 * evolution.best.fitness.values[0]
    assert evolution.run(target=target) == "target"
    assert evolution.best.fitness.values[0] <= target
    assert evolution.run(10_000, max_stall=7) == "stall"
    assert evolution.generation == evolution.improved_at + 7


def test_progress_bar_preserves_random_state():
    code = """if True:
        import random
        from gepkit.toolbox.evolution import _show_progress
        state = random.getstate()
        with _show_progress(1, True) as show:
            show(1, 0.5)
        assert random.getstate() == state"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_progress_bar_uses_stderr_and_log_uses_stdout(configured_toolbox, capsys):
    gep.gep_simple(configured_toolbox.population(10), configured_toolbox, 2, progress=True)
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["gen", "0", "1", "2"]
    assert "2/2" in err


def test_best_is_retained_when_n_elites_is_zero(configured_toolbox):
    stats = tools.Statistics(lambda individual: individual.fitness.values[0])
    stats.register("min", min)
    configured_toolbox.register("select", tools.selRandom)
    evolution = gep.Evolution(
        configured_toolbox.population(10), configured_toolbox, n_elites=0, stats=stats
    )
    evolution.run(30)
    assert evolution.best.fitness.values[0] == min(evolution.logbook.select("min"))
    assert evolution.best.fitness.values[0] < evolution.logbook[-1]["min"]


def test_rescore_and_add_update_best_and_hall_of_fame(configured_toolbox, pset, make_individual):
    hall_of_fame = tools.HallOfFame(3)
    evolution = gep.Evolution(
        configured_toolbox.population(20), configured_toolbox, hall_of_fame=hall_of_fame
    )
    evolution.step()
    configured_toolbox.register("evaluate", gep.RegressionFitness(pset, X, 77 + X[:, 0]))
    evolution.rescore()
    for individual in [*evolution.population, *hall_of_fame, evolution.best]:
        assert individual.fitness.values == configured_toolbox.evaluate(individual)
    evolution.add([make_individual("a", "+ 70 7")])
    assert len(evolution.population) == 20
    assert evolution.best.fitness.values == hall_of_fame[0].fitness.values == (0,)


def test_unchanged_offspring_keep_fitness_only_if_deterministic(configured_toolbox):
    def count_evaluations(**options):
        population, log = gep.gep_simple(
            configured_toolbox.population(100), configured_toolbox, 5, verbose=False, **options
        )
        assert all(
            individual.fitness.values == configured_toolbox.evaluate(individual)
            for individual in population
        )
        return log[-1]["nevals"]

    assert count_evaluations() < 90
    configured_toolbox.register(
        "evaluate", lambda individual, fitness=configured_toolbox.evaluate: fitness(individual)
    )
    assert count_evaluations() == 99
    assert count_evaluations(deterministic=True) < 90


def test_resumed_run_equals_uninterrupted_run(configured_toolbox, pset, tmp_path):
    pset.add_ephemeral_terminal("n", lambda draw=np.random.rand: draw())
    configured_toolbox.register(
        "individual", creator.Candidate, configured_toolbox.gene, 2, lambda a, b: a + b
    )
    expected = gep.Evolution(
        [configured_toolbox.individual() for _ in range(30)],
        configured_toolbox,
        hall_of_fame=tools.HallOfFame(2),
    )
    expected.run(5, checkpoint=tmp_path / "run")
    expected.run(15)
    random.seed(99)
    resumed = gep.Evolution.load(tmp_path / "run", configured_toolbox)
    assert resumed.generation == 5
    resumed.run(15)
    assert resumed.population == expected.population
    assert list(resumed.hall_of_fame) == list(expected.hall_of_fame)
    assert resumed.logbook == expected.logbook


def test_checkpoint_loads_after_add_on_resumed_run(configured_toolbox, tmp_path):
    configured_toolbox.register(
        "individual", creator.Candidate, configured_toolbox.gene, 3, operator.add
    )
    gep.Evolution([configured_toolbox.individual() for _ in range(5)], configured_toolbox).save(
        tmp_path / "run"
    )
    resumed = gep.Evolution.load(tmp_path / "run", configured_toolbox)
    resumed.add([configured_toolbox.individual()])
    resumed.save(tmp_path / "run")
    assert gep.Evolution.load(tmp_path / "run", configured_toolbox).population == resumed.population


def test_format_1_checkpoint_loads_and_resumes():
    pset = gep.PrimitiveSet("stored", ["x"])
    pset.add_function(operator.mul, 2)
    pset.add_constant_terminal(2)
    pset.add_symbol_terminal("half", 0.5)
    pset.add_ephemeral_terminal("c", random.random)
    pset.add_rnc_terminal()
    pset.make_cell_set(3).add_function(operator.add, 2)
    toolbox = gep.classic_toolbox(
        pset, gep.RegressionFitness(pset, [1, 2], [3, 7]), 3, rnc_gen=random.random
    )
    evolution = gep.Evolution.load(
        Path(__file__).parents[1] / "stored" / "format_1.checkpoint", toolbox
    )
    assert (evolution.generation, len(evolution.population)) == (2, 6)
    for individual in evolution.population:
        assert individual.fitness.values == pytest.approx(toolbox.evaluate(individual))
    assert evolution.run(4) == "generations"


def test_migrants_are_cloned_to_next_island(configured_toolbox, pset, make_individual):
    configured_toolbox.register("evaluate", gep.RegressionFitness(pset, X, 77 + X[:, 0]))
    configured_toolbox.pbs = dict.fromkeys(configured_toolbox.pbs, 0)
    islands = [configured_toolbox.population(10) for _ in range(4)]
    islands[0][0] = make_individual("a", "+ 70 7")
    islands, logs = gep.gep_islands(
        islands, configured_toolbox, n_generations=5, migration_interval=2
    )
    is_solved = [gep.select_best(island, 1)[0].fitness.values == (0,) for island in islands]
    assert is_solved == [True, True, True, False]
    assert len({id(individual) for island in islands for individual in island}) == 40
    assert [len(log) for log in logs] == [6] * 4


def test_deap_roulette_rejects_minimisation_and_handles_zero_scores(configured_toolbox, pset):
    configured_toolbox.register("select", tools.selRoulette)
    with pytest.raises(ValueError, match="select_roulette"):
        gep.gep_simple(configured_toolbox.population(10), configured_toolbox, verbose=False)
    toolbox = gep.classic_toolbox(pset, lambda individual: (0,), maximize=True)
    toolbox.register("select", tools.selRoulette)
    assert len(gep.gep_simple(toolbox.population(10), toolbox, 3, verbose=False)[0]) == 10


def test_builtin_operator_without_rate_raises_under_any_alias(configured_toolbox):
    configured_toolbox.register("shuffle", gep.invert)
    with pytest.raises(ValueError, match="'shuffle' has no rate"):
        gep.Evolution(configured_toolbox.population(10), configured_toolbox)


def evaluate_and_store_size(individual, pset):
    individual.size = gep.expressed_size(individual)
    return (abs(gep.compile_(individual, pset)(2.0) - 10),)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({"spawn", "fork"} & set(multiprocessing.get_all_start_methods()))
)
def test_pool_map_serializes_lambdas_and_returns_attributes(method):
    pset = gep.PrimitiveSet("lambdas", ["x"])
    pset.add_function(lambda a, b: a * b, 2, "times")
    pset.add_ephemeral_terminal("c", lambda: random.randint(1, 5))
    toolbox = gep.classic_toolbox(pset, len, maximize=False)
    toolbox.register("evaluate", evaluate_and_store_size, pset=pset)

    def run_seeded_evolution():
        random.seed(1)
        start = [creator.Candidate(toolbox.gene, 2, lambda a, b: a + b) for _ in range(20)]
        return gep.gep_simple(start, toolbox, 3, verbose=False)[0]

    expected = run_seeded_evolution()
    with multiprocessing.get_context(method).Pool(2) as pool:
        toolbox.register("map", pool.map)
        actual = run_seeded_evolution()
    assert actual == expected
    assert [individual.size for individual in actual] == list(map(gep.expressed_size, actual))


def test_nsga2_finds_pareto_front_of_error_and_size(configured_toolbox, pset):
    creator.create("ErrorAndSize", base.Fitness, weights=(-1.0, -1.0))
    creator.create("Compromise", gep.Chromosome, fitness=creator.ErrorAndSize)
    stock = base.Toolbox()
    stock.register(
        "evaluate",
        lambda individual: (
            *configured_toolbox.evaluate(individual),
            gep.expressed_size(individual),
        ),
    )
    stock.register("select", tools.selNSGA2)
    stock.register("mate", gep.crossover_one_point)
    stock.register("mutate", gep.mutate_uniform, pset=pset)
    population = [creator.Compromise(configured_toolbox.gene, 2, operator.add) for _ in range(40)]
    front = tools.ParetoFront()
    algorithms.eaMuPlusLambda(population, stock, 40, 80, 0.4, 0.6, 25, None, front, verbose=False)
    errors, sizes = zip(*(individual.fitness.values for individual in front), strict=True)
    assert min(sizes) == 2
    assert len(set(sizes)) > 2
    assert min(errors) < max(errors) / 2


def test_individuals_share_no_constants_after_run(configured_toolbox):
    def assert_distinct_constants(individuals):
        constants = [id(s) for item in individuals for gene in item for s in gene if s.name == "k"]
        assert len(set(constants)) == len(constants) > 0

    evolution = gep.Evolution(
        configured_toolbox.population(50), configured_toolbox, hall_of_fame=tools.HallOfFame(5)
    )
    evolution.run(5)
    assert_distinct_constants([*evolution.population, *evolution.hall_of_fame, evolution.best])
    evolution.run(8)
    seen = []
    configured_toolbox.register("evaluate", lambda individual: seen.append(individual) or (0,))
    evolution.step()
    assert_distinct_constants(seen)


def test_modifying_earlier_population_does_not_affect_current(configured_toolbox):
    evolution = gep.Evolution(configured_toolbox.population(20), configured_toolbox)
    earlier = evolution.population
    evolution.run(3)
    for symbol in (
        s for individual in earlier for gene in individual for s in gene if s.name == "k"
    ):
        symbol.value = 99.0
    assert all(
        individual.fitness.values == configured_toolbox.evaluate(individual)
        for individual in evolution.population
    )


def test_callback_runs_once_per_generation_across_resume(configured_toolbox, tmp_path):
    seen = []
    options = {"callback": lambda run: seen.append(run.generation), "checkpoint": tmp_path / "run"}
    gep.Evolution(configured_toolbox.population(10), configured_toolbox).run(2, **options)
    gep.Evolution.load(tmp_path / "run", configured_toolbox).run(4, **options)
    assert seen == [0, 1, 2, 3, 4]


def test_step_with_rescore_updates_hall_of_fame(configured_toolbox, pset):
    evolution = gep.Evolution(
        configured_toolbox.population(20), configured_toolbox, hall_of_fame=tools.HallOfFame(2)
    )
    configured_toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y + 1000))
    evolution.step(rescore=True)
    for individual in [*evolution.hall_of_fame, evolution.best]:
        assert individual.fitness.values == configured_toolbox.evaluate(individual)


@pytest.mark.parametrize(
    "function", [math.log, lambda x: math.exp(1e3 * x), lambda x: 1 / max(x, 0)]
)
def test_arithmetic_error_assigns_failed_score(toolbox, pset, function):
    toolbox.register(
        "evaluate", lambda individual: (abs(function(gep.compile_(individual, pset)(1.0, -2.0))),)
    )
    population, _ = gep.gep_simple(toolbox.population(40), toolbox, 3, verbose=False)
    scores = [individual.fitness.values[0] for individual in population]
    assert min(scores) < max(scores) == gep.FAILED


def test_non_numeric_value_error_propagates(toolbox):
    toolbox.register("evaluate", lambda individual: (int("text"),))
    with pytest.raises(ValueError, match="invalid literal"):
        gep.Evolution(toolbox.population(3), toolbox)


def test_nan_and_overflowing_scores_become_failed(configured_toolbox):
    population = configured_toolbox.population(2)
    population[0].fitness.values, population[1].fitness.values = (1e200,), (math.nan,)
    gep.Evolution(population, configured_toolbox, rescore=False)
    assert [individual.fitness.values for individual in population] == [(gep.FAILED,)] * 2


def test_evaluate_runs_with_gc_enabled_and_old_generations_are_freed(toolbox):
    seen = []

    def compute_score(individual):
        assert gc.isenabled()
        seen.append(weakref.ref(individual))
        return (random.random(),)

    toolbox.register("evaluate", compute_score)
    evolution = gep.Evolution(toolbox.population(10), toolbox, n_elites=0)
    evolution.run(5)
    assert [reference() is not None for reference in seen] == [False] * 50 + [True] * 10


def test_population_is_unchanged_when_all_are_elites(configured_toolbox):
    population = configured_toolbox.population(5)
    last, _ = gep.gep_simple(population, configured_toolbox, 2, n_elites=5, verbose=False)
    assert last == gep.select_best(population, 5)


def test_elites_are_retained_when_selector_reorders_population(configured_toolbox):
    def select_by_truncation(individuals, k):
        individuals.sort(key=lambda individual: individual.fitness, reverse=True)
        return individuals[:k]

    configured_toolbox.register("select", select_by_truncation)
    population = configured_toolbox.population(30)
    evolution = gep.Evolution(population, configured_toolbox, n_elites=3)
    elites = gep.select_best(population, 3)
    evolution.step()
    assert evolution.population[:3] == elites


def test_evaluate_object_may_have_args_attribute(toolbox):
    class Fitness:
        args = None

        def __call__(self, individual):
            return (1.0,)

    toolbox.evaluate = Fitness()
    assert gep.Evolution(toolbox.population(3), toolbox).best.fitness.values == (1.0,)


@pytest.mark.parametrize(
    "continue_run", [gep.Evolution.step, lambda run: run.add([]), lambda run: run.run(0, target=0)]
)
def test_registering_new_evaluate_rescores_all_individuals(configured_toolbox, pset, continue_run):
    evolution = gep.Evolution(
        configured_toolbox.population(20), configured_toolbox, hall_of_fame=tools.HallOfFame(2)
    )
    configured_toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y + 1000))
    continue_run(evolution)
    for individual in [*evolution.population, *evolution.hall_of_fame, evolution.best]:
        assert individual.fitness.values == configured_toolbox.evaluate(individual)


def test_opposite_fitness_weights_raise_value_error(configured_toolbox, pset):
    configured_toolbox.register("evaluate", gep.HitsFitness(pset, X, Y))
    with pytest.raises(ValueError, match="HitsFitness must be maximised"):
        gep.Evolution(configured_toolbox.population(5), configured_toolbox)


def test_exception_propagates_when_every_evaluation_fails(toolbox):
    toolbox.register("evaluate", lambda individual: (len(individual) / 0,))
    with pytest.raises(ZeroDivisionError):
        gep.gep_simple(toolbox.population(5), toolbox, 2, verbose=False)
    with pytest.raises(ZeroDivisionError):
        gep.gep_islands([toolbox.population(5), toolbox.population(5)], toolbox, 2)


def test_rnc_gen_without_rnc_terminal_raises(pset):
    with pytest.raises(ValueError, match="add_rnc_terminal"):
        gep.classic_toolbox(pset, len, maximize=True, rnc_gen=random.random)


def test_failure_check_calls_evaluate_through_registered_map(toolbox):
    active_workers = []

    def map_on_worker(function, individuals):
        active_workers.append("worker")
        results = [*map(function, individuals)]
        active_workers.pop()
        return results

    toolbox.register("map", map_on_worker)
    toolbox.register("evaluate", lambda _: (len(active_workers[0]) * float("inf"),))
    population, _ = gep.gep_simple(toolbox.population(5), toolbox, 1, verbose=False)
    assert population[0].fitness.values == (gep.FAILED,)


@pytest.mark.parametrize("uses_islands", [False, True])
def test_second_run_rescores_population_and_hall_of_fame(configured_toolbox, pset, uses_islands):
    hall_of_fame = tools.HallOfFame(3)
    population, _ = gep.gep_simple(
        configured_toolbox.population(20), configured_toolbox, 3, 2, None, hall_of_fame, False
    )
    configured_toolbox.register("evaluate", gep.RegressionFitness(pset, X, Y + 1000))
    if uses_islands:
        (population,), _ = gep.gep_islands(
            [population], configured_toolbox, 2, 1, hall_of_fame=hall_of_fame
        )
    else:
        population, _ = gep.gep_simple(
            population, configured_toolbox, 2, 2, None, hall_of_fame, False
        )
    for individual in [*population, *hall_of_fame]:
        assert individual.fitness.values == configured_toolbox.evaluate(individual)


def test_scores_are_kept_between_epochs_and_when_rescore_is_false(toolbox):
    evaluated = []
    toolbox.register("evaluate", lambda individual: evaluated.append(individual) or (1.0,))
    (population,), (logbook,) = gep.gep_islands([toolbox.population(10)], toolbox, 3, 1)
    assert len(evaluated) == sum(logbook.select("nevals")) == 10 + 3 * 9
    _, logbook = gep.gep_simple(population, toolbox, 0, verbose=False, rescore=False)
    assert (logbook.select("nevals"), len(evaluated)) == ([0], 37)


@pytest.mark.parametrize("result", [math.nan, np.float32("nan"), 1j])
def test_run_raises_when_every_score_is_nan_or_complex(toolbox, result):
    toolbox.register("evaluate", lambda individual: (result,))
    for run in (
        lambda: gep.gep_simple(toolbox.population(5), toolbox, 2, verbose=False),
        lambda: gep.gep_islands([toolbox.population(5), toolbox.population(5)], toolbox, 2),
        lambda: gep.Evolution(toolbox.population(5), toolbox).run(2),
    ):
        with pytest.raises(ValueError, match="no individual of the run a real score"):
            run()


def test_run_raises_when_every_regression_loss_is_undefined():
    pset = gep.PrimitiveSet("undefined", ["x"], function_share=1)
    pset.add_function(math.sqrt, 1)
    toolbox = gep.classic_toolbox(pset, gep.RegressionFitness(pset, [-1, -2], [1, 2]), 2, 1)
    with pytest.raises(ValueError, match="no individual of the run a real score"):
        gep.gep_simple(toolbox.population(5), toolbox, 2, verbose=False)


@pytest.mark.parametrize(("max_time", "generation_count"), [(5, 1), (15, 2)])
def test_max_time_counts_generation_0(toolbox, monkeypatch, max_time, generation_count):
    evaluated = []
    monkeypatch.setattr(time, "monotonic", lambda: len(evaluated))
    toolbox.register("evaluate", lambda individual: evaluated.append(individual) or (1.0,))
    _, logbook = gep.gep_simple(toolbox.population(10), toolbox, max_time=max_time, verbose=False)
    assert len(logbook) == generation_count


def reject_negative(value):
    if value < 0:
        raise ValueError("the result would be NaN")
    return value


def test_shape_error_in_primitive_propagates():
    pset = gep.PrimitiveSet("shapes", ["x"])
    pset.add_function(lambda a: a + np.ones(3), 1, "shift")

    def compute_score(individual):
        return (gep.compile_(individual, pset)(np.ones(10)).sum(),)

    toolbox = gep.classic_toolbox(pset, compute_score, 1, 1, maximize=False)
    with pytest.raises(ValueError, match="could not be broadcast"):
        gep.gep_simple(toolbox.population(10), toolbox, 0, verbose=False)


DOMAIN_LIMITED = [math.asin, math.acos, math.atanh, math.acosh, math.log1p, math.gamma, math.sqrt]


@pytest.mark.parametrize("function", [*DOMAIN_LIMITED, reject_negative])
@pytest.mark.parametrize("call_count", [1, 200])
def test_domain_error_in_a_primitive_fails_only_that_individual(function, call_count):
    pset = gep.PrimitiveSet("domain", ["x"])
    pset.add_function(function, 1)

    def compute_score(individual):
        program = gep.compile_(individual, pset)
        for _ in range(call_count):  # Many calls turn a program into bytecode.
            with contextlib.suppress(ValueError):
                program(-2.0)
        return (program(-2.0),)

    toolbox = gep.classic_toolbox(pset, compute_score, 1, 1, maximize=False)
    population, _ = gep.gep_simple(toolbox.population(10), toolbox, 0, verbose=False)
    assert {individual.fitness.values for individual in population} == {(-2.0,), (gep.FAILED,)}


@pytest.mark.parametrize(
    "compute",
    [
        *DOMAIN_LIMITED,
        lambda _: int(math.nan),
        lambda value: mean_squared_error([value], [math.nan]),
    ],
)
def test_domain_error_in_evaluate_assigns_failed_score(toolbox, compute):
    toolbox.register("evaluate", lambda individual: (compute(-2.0),))
    assert gep.Evolution(toolbox.population(2), toolbox).best.fitness.values == (gep.FAILED,)


@pytest.mark.parametrize("message", ["The data file holds NaN", "expected a list as input"])
def test_value_error_raised_by_evaluate_propagates(toolbox, message):
    def compute_score(individual):
        raise ValueError(message)

    toolbox.register("evaluate", compute_score)
    with pytest.raises(ValueError, match=message):
        gep.Evolution(toolbox.population(2), toolbox)
