"""Files with another Python version's bytecode load, and that bytecode is never executed."""

import operator
import pickle
import random
import subprocess
import sys
from pathlib import Path
from types import FunctionType

import cloudpickle
import numpy as np
import pytest

import gepkit as gep
from gepkit.core import portable
from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.missing import MissingFunctionError, restore_functions
from gepkit.parallel import serialization

STORED = Path(__file__).parents[1] / "stored"
X = np.linspace(-2, 2, 20)[:, None]
Y = np.log1p(np.exp(X[:, 0]))
FUNCTIONS = {"mean": lambda a, b: (a + b) / 2, "triple": lambda a: 3 * a}
FUNCTIONS |= {"increment": lambda a: a + 1, "decrement": lambda a: a - 1, "negate": lambda a: -a}


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, value):
        return self.factor * value


def load_stored(name):
    with pytest.MonkeyPatch.context() as patch:  # As usual, a script's classes must be defined.
        patch.setattr(sys.modules["__main__"], "Scaler", Scaler, raising=False)
        return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def softplus(value):
    return np.log1p(np.exp(value))


@pytest.fixture
def stored_toolbox():
    """Rebuild the toolbox of `stored/write_files.py`."""
    pset = gep.PrimitiveSet("stored", ["x"])
    pset.add_function(operator.mul, 2)
    for name, function in FUNCTIONS.items():
        pset.add_function(function, function.__code__.co_argcount, name)
    pset.add_ephemeral_terminal("small", lambda: random.uniform(0, 1))
    pset.add_ephemeral_terminal("large", lambda: random.uniform(10, 11))
    return gep.classic_toolbox(pset, gep.RegressionFitness(pset, X, Y), 3, 2, lambda a, b: a - b)


def list_constants(population):
    symbols = [symbol for individual in population for gene in individual for symbol in gene]
    return [symbol for symbol in symbols if isinstance(symbol, gep.EphemeralTerminal)]


def test_format_1_checkpoint_with_lambdas_resumes(stored_toolbox, tmp_path):
    evolution = gep.Evolution.load(STORED / "lambdas.checkpoint", stored_toolbox, rescore=False)
    assert (evolution.generation, evolution.best.scaler.factor) == (1, 5)
    for individual in [*evolution.population, *evolution.hall_of_fame]:
        assert individual.fitness.values == pytest.approx(stored_toolbox.evaluate(individual))
        assert "negate" not in str(individual) or gep.simplify(individual).subs("x", 2) == 0
    constants = list_constants(evolution.population)
    assert {(item.name, int(item.draw_instance().value)) for item in constants} == {
        ("small", 0),
        ("large", 10),
    }
    evolution.run(10, checkpoint=tmp_path / "run")
    assert gep.Evolution.load(tmp_path / "run", stored_toolbox).population == evolution.population


@pytest.mark.parametrize("dumps", [None, pickle.dumps, cloudpickle.dumps])
def test_stored_population_loads_and_raises_until_functions_are_restored(stored_toolbox, dumps):
    stored = load_stored("population")
    population = pickle.loads(dumps(stored["population"])) if dumps else stored["population"]
    assert list(map(str, population)) == stored["text"]
    with pytest.raises(MissingFunctionError, match=r"'(small|large)'.*restore_functions"):
        list_constants(population)[0].update_value()
    with pytest.raises(MissingFunctionError, match="'linker'"):
        stored_toolbox.evaluate(population[0])
    restore_functions(population, {"linker": operator.sub})
    for individual in [*population, *pickle.loads(pickle.dumps(population))]:
        assert individual.fitness.values == pytest.approx(stored_toolbox.evaluate(individual))


@pytest.mark.parametrize("uses_islands", [False, True])
def test_run_binds_missing_functions_from_toolbox(stored_toolbox, uses_islands):
    population = load_stored("population")["population"]
    if uses_islands:
        (population,), _ = gep.gep_islands([population], stored_toolbox, 3)
    else:
        population, _ = gep.gep_simple(population, stored_toolbox, 3, verbose=False)
    assert population[0].linker(5, 2) == 3
    assert all(0 <= item.draw_instance().value <= 11 for item in list_constants(population))


@pytest.mark.parametrize(
    ("text", "expected"), [("mean x 4", 3), ("decrement x", 1), ("increment x", 3)]
)
def test_stored_primitive_set_raises_until_functions_are_restored(text, expected):
    pset = load_stored("primitive_set")
    assert gep.compile_(gep.Gene.from_karva("mul triple x x", pset, 2), pset)(3) == 27
    gene = gep.Gene.from_karva(text, pset, 1)
    with pytest.raises(MissingFunctionError, match=repr(gene[0].name)):
        gep.compile_(gene, pset)(2)
    restore_functions(pset, FUNCTIONS)
    assert gep.compile_(gene, pset)(2) == expected


def test_stored_regressor_raises_until_function_is_restored(tmp_path):
    regressor = load_stored("regressor")
    assert str(regressor.model_) == str(regressor.model_.to_sympy()) == "softplus(x0)"
    with pytest.raises(MissingFunctionError, match="'softplus'"):
        regressor.predict(X)
    regressor.model_.save(tmp_path / "model.json")
    reloaded = gep.Model.load(tmp_path / "model.json", functions=[softplus])
    restore_functions(regressor, {"softplus": softplus})
    assert regressor.predict(X) == pytest.approx(Y)
    assert reloaded.predict(X) == pytest.approx(Y)


def test_native_bytecode_is_never_classified_as_foreign():
    async def do_nothing():
        pass

    modules = [
        sys.modules[name] for name in ("inspect", "typing", "random", "ast", "_pytest.python")
    ]
    values = [value for module in modules for value in vars(module).values()]
    values += [value for cls in values if isinstance(cls, type) for value in vars(cls).values()]
    functions = [do_nothing, *(value for value in values if type(value) is FunctionType)]
    assert len(functions) > 300
    assert all(replace_foreign_function(function, "f") is function for function in functions)


def test_pickled_bytecode_runs_only_on_same_python_version(make_individual, monkeypatch):
    content = pickle.dumps(
        [make_individual("a", "b", linker=lambda a, b: a * b), make_individual("a", "b")]
    )
    assert pickle.loads(content)[0].linker(2, 3) == 6
    monkeypatch.setattr(portable, "PYTHON_TAG", "cpython-399")
    anonymous, named = pickle.loads(content)
    assert named.linker is operator.add
    with pytest.raises(MissingFunctionError, match="'linker'"):
        anonymous.linker(2, 3)


def test_worker_rejects_payload_from_other_python_version(monkeypatch):
    content, _ = serialization.serialize_runner(lambda *_: None, None)
    monkeypatch.setattr(serialization, "PYTHON_TAG", "cpython-399")
    with pytest.raises(RuntimeError, match="worker runs cpython-399"):
        serialization.EpochRunner(content)


def test_checkpoint_from_main_module_loads_when_script_is_imported(tmp_path):
    (tmp_path / "train.py").write_text("""if True:
        import random
        import gepkit as gep

        def draw_constant(): return random.random()
        def add_pair(a, b): return a + b
        class Individual(gep.Chromosome):
            def compute_output(self): return gep.compile_(self, pset)(2.0)

        pset = gep.PrimitiveSet("script", ["x"])
        pset.add_function(add_pair, 2)
        pset.add_ephemeral_terminal("c", draw_constant)
        toolbox = gep.classic_toolbox(pset, lambda item: (item.compute_output(),), maximize=True)
        fitness_class = type(toolbox.individual().fitness)
        toolbox.register("individual", Individual, toolbox.gene, 2, add_pair)
        if __name__ == "__main__":
            population = [toolbox.individual() for _ in range(20)]
            for individual in population:
                individual.fitness = fitness_class()
            gep.gep_simple(population, toolbox, 2, checkpoint="run")""")
    resume = "import gepkit, train; gepkit.Evolution.load('run', train.toolbox).run(6)"
    for arguments in (["train.py"], ["-c", resume]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)


def test_lambda_that_references_its_primitive_set_is_picklable(pset):
    pset.add_function(lambda a: a * len(pset.input_names), 1, "scale")
    assert pickle.loads(pickle.dumps(pset)).globals["scale"](3) == 6


def test_stored_model_raises_until_function_is_restored():
    model = load_stored("individual_model")
    with pytest.raises(MissingFunctionError, match="'mean'"):
        model.predict([2.0])
    gep.restore_functions(model, FUNCTIONS)
    assert pickle.loads(pickle.dumps(model)).predict([2.0]) == [3]


def test_stored_regressor_with_missing_loss_raises_on_fit():
    regressor = pickle.loads(cloudpickle.dumps(load_stored("custom_loss")))
    with pytest.raises(MissingFunctionError, match="'loss'"):
        regressor.fit(X, Y)


@pytest.mark.parametrize("name", ["RegressionFitness", "BooleanFitness", "RangeFitness"])
def test_stored_toolbox_loads_and_runs(name):
    toolbox = load_stored("toolboxes")[name]
    population, logbook = gep.gep_simple(toolbox.population(10), toolbox, 3, verbose=False)
    assert len(logbook) == 4
    assert all(item.fitness.values == toolbox.evaluate(item) for item in population)


def test_stored_evolution_pickle_resumes():
    evolution = load_stored("evolution")
    evolution.step()
    assert (evolution.generation, len(evolution.population), evolution._history) == (1, 4, [1])


def test_custom_attributes_and_compiled_program_survive_both_checkpoint_formats(tmp_path):
    toolbox = load_stored("toolboxes")["RangeFitness"]
    released = gep.Evolution.load(STORED / "compiled.checkpoint", toolbox)
    released.save(tmp_path / "run.checkpoint")
    for evolution in (released, gep.Evolution.load(tmp_path / "run.checkpoint", toolbox)):
        assert (len(evolution.population), evolution._history, evolution.random_state) == (
            4,
            [1],
            3,
        )
