"""A checkpoint is never overwritten, contains no bytecode, and resumes with valid scores."""

import itertools
import operator
import pickle
import pickletools
import random
from functools import partial

import numba
import numpy as np
import pytest
from deap import base, tools

import gepkit as gep
from gepkit.core.missing import MissingFunctionError, restore_functions


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def create_toolbox(target=7.0, noise=0.0, on_evaluate=int):
    """Use every kind of callable that has no importable name."""

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Individual(gep.Chromosome):
        def __init__(self, *args):
            super().__init__(*args)
            self.fitness = Fitness()

        def compute_output(self):
            return gep.compile_(self, pset)(2.0)

    def compute_score(individual):
        on_evaluate()
        error = abs(individual.compute_output() - target)
        return (error + noise * (random.random() + np.random.rand()) if noise else error,)  # noqa: NPY002

    pset = gep.PrimitiveSet("anonymous", ["x"])
    pset.add_function(lambda a, b: a * b, 2, "times")
    pset.add_function(partial(lambda a, b: a - b, 1), 1, "complement")
    for name, low in (("small", 0), ("large", 10)):
        pset.add_ephemeral_terminal(name, lambda low=low: random.uniform(low, low + 1))
    toolbox = gep.classic_toolbox(pset, compute_score, 3, maximize=False)
    toolbox.register("chromosome", Individual, toolbox.gene, 2)
    toolbox.register("individual", lambda create=toolbox.chromosome: create(lambda a, b: a + b))
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.pbs["mut_ephemeral"] = toolbox.pbs["mut_uniform"] = 1
    return toolbox


def start_run(toolbox, stats=None):
    random.seed(3)
    np.random.seed(3)  # noqa: NPY002
    return gep.Evolution(toolbox.population(12), toolbox, 2, stats, tools.HallOfFame(2))


def summarise_run(evolution):
    individuals = [*evolution.population, *evolution.hall_of_fame, evolution.best]
    scores = [(str(individual), individual.fitness.values) for individual in individuals]
    return scores, list(evolution.logbook), evolution.improved_at


def test_checkpoint_contains_no_bytecode(path):
    evolution = start_run(create_toolbox())
    evolution.best.extras = [lambda: 1, (lambda: 2).__code__]
    evolution.best.linker = numba.njit(lambda a, b: a + b)
    evolution.hall_of_fame.similar = lambda a, b: a == b
    evolution.save(path)
    content = path.read_bytes().partition(b"\n")[2][4:]
    arguments = [argument for _, argument, _ in pickletools.genops(content)]
    assert "MissingFunction" in arguments
    assert "CodeType" not in arguments
    assert not any(isinstance(argument, bytes) for argument in arguments)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_load_binds_functions_and_classes_from_toolbox(path, noise):
    expected = start_run(create_toolbox(noise=noise))
    expected.run(4, checkpoint=path)
    expected.run(12)
    toolbox = create_toolbox(noise=noise)
    resumed = gep.Evolution.load(path, toolbox)
    resumed.run(12, checkpoint=path)
    assert summarise_run(resumed) == summarise_run(expected)
    assert type(resumed.best) is type(toolbox.individual())


def test_load_preserves_methods_of_existing_class(path):
    class Note:
        def get_text(self):
            return "kept"

    evolution = start_run(toolbox := create_toolbox())
    evolution.best.note = Note()
    evolution.save(path)
    assert gep.Evolution.load(path, toolbox).best.note.get_text() == Note().get_text() == "kept"


def test_missing_linker_raises_until_restored(path):
    start_run(toolbox := create_toolbox()).run(2, checkpoint=path)
    toolbox.register("individual", toolbox.chromosome, operator.mul)
    resumed = gep.Evolution.load(path, toolbox)
    with pytest.raises(MissingFunctionError, match=r"'linker'.*restore_functions"):
        resumed.step()
    restore_functions(resumed, {"linker": operator.add})
    assert resumed.run(4) == "generations"


def test_distinct_anonymous_linkers_are_not_bound(path):
    toolbox = create_toolbox()
    gep.Evolution([toolbox.individual(), toolbox.chromosome(lambda a, b: a - b)], toolbox).save(
        path
    )
    with pytest.raises(MissingFunctionError, match="linker"):
        gep.Evolution.load(path, toolbox).step()


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_load_rescores_when_data_has_changed(path, noise):
    start_run(create_toolbox(noise=noise)).run(4, checkpoint=path)
    resumed = gep.Evolution.load(path, create_toolbox(target=1e6, noise=noise))
    for individual in [*resumed.population, *resumed.hall_of_fame, resumed.best]:
        expected = abs(individual.compute_output() - 1e6)
        assert individual.fitness.values[0] == pytest.approx(expected, abs=2 * noise)


def test_load_without_rescore_does_not_call_evaluate(path):
    start_run(create_toolbox()).run(2, checkpoint=path)
    toolbox = create_toolbox(on_evaluate=pytest.fail)
    assert gep.Evolution.load(path, toolbox, rescore=False).generation == 2


def test_new_run_does_not_overwrite_checkpoint(path):
    path.touch()  # An empty file, as from `mkstemp`, may be overwritten.
    first = start_run(toolbox := create_toolbox())
    first.run(2, checkpoint=path)
    first.run(3, checkpoint=str(path))
    content = path.read_bytes()
    with pytest.raises(FileExistsError, match=r"Evolution\.load"):
        start_run(toolbox).run(5, checkpoint=path)
    toolbox = create_toolbox(on_evaluate=pytest.fail)
    with pytest.raises(FileExistsError, match=r"Evolution\.load"):
        gep.gep_simple(toolbox.population(5), toolbox, checkpoint=path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
@pytest.mark.parametrize(
    ("source", "call_count"), [("evaluate", 50), ("stats", 4), ("callback", 4)]
)
def test_interrupted_run_saves_last_complete_generation(path, error, source, call_count):
    counter = itertools.count()

    def raise_on_nth_call(caller, *_):
        if caller == source and next(counter) == call_count:
            raise error

    stats = tools.Statistics()
    stats.register("interrupt", raise_on_nth_call, "stats")
    toolbox = create_toolbox(noise=1.0, on_evaluate=partial(raise_on_nth_call, "evaluate"))
    interrupted = start_run(toolbox, stats)
    with pytest.raises(error):
        interrupted.run(10, checkpoint=path, callback=partial(raise_on_nth_call, "callback"))
    resumed = gep.Evolution.load(path, toolbox, stats)
    assert resumed.generation == interrupted.generation >= 3
    resumed.run(10)
    expected = start_run(toolbox, stats)
    expected.run(10)
    assert summarise_run(resumed) == summarise_run(expected)


@pytest.mark.parametrize("target", [7.0, 11.0])
def test_hall_of_fame_similar_function_can_be_restored(path, target):
    def is_similar(first, second):
        return str(first) == str(second)

    toolbox = create_toolbox()
    hall_of_fame = tools.HallOfFame(3, is_similar)
    gep.Evolution(toolbox.population(20), toolbox, hall_of_fame=hall_of_fame).run(
        2, checkpoint=path
    )
    evolution = gep.Evolution.load(path, toolbox := create_toolbox(target))
    restore_functions(evolution, {"similar": is_similar})
    evolution.run(4)
    members = list(evolution.hall_of_fame)
    assert [member.fitness.values for member in members] == [*map(toolbox.evaluate, members)]
    assert len(members) == 3


def test_error_in_a_statistic_still_saves_the_checkpoint(path):
    toolbox, stats, calls = create_toolbox(), tools.Statistics(), itertools.count()
    stats.register("failing", lambda _: 1 / max(5 - next(calls), 0))
    with pytest.raises(ZeroDivisionError):
        gep.Evolution(toolbox.population(20), toolbox, stats=stats).run(9, checkpoint=path)
    assert gep.Evolution.load(path, toolbox).generation == 5


def test_format_2_stores_only_its_named_fields(path, pset):
    toolbox = gep.classic_toolbox(pset, lambda individual: (1.0,), maximize=True)
    evolution = gep.Evolution(toolbox.population(3), toolbox)
    evolution._cache = "private"
    evolution.save(path)
    header, _, content = path.read_bytes().partition(b"\n")
    assert header == b"gepkit checkpoint 2"
    assert set(pickle.loads(content[4:])) == {
        *("population", "n_elites", "deterministic", "generation", "callback_generation", "best"),
        *("improved_at", "logbook", "hall_of_fame", "random_state", "noisy_batch"),
        *("unrecorded_count", "custom_attributes"),
    }


def test_custom_attributes_of_evolution_subclass_survive_checkpoint(path):
    class CountingEvolution(gep.Evolution):
        pass

    evolution = CountingEvolution((toolbox := create_toolbox()).population(3), toolbox)
    evolution.restart_count = 4
    evolution.save(path)
    assert CountingEvolution.load(path, toolbox).restart_count == 4
