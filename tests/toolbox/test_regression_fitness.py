import math
import operator
import pickle
import random
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import gepkit as gep
from gepkit.engine import list_reader
from gepkit.functions import BUILTINS
from gepkit.model.genotype import Translator

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 2, (40, 2))
Y = RNG.normal(size=40)

EVERY_BUILTIN = gep.PrimitiveSet("all", ["E", "w/c ratio"])
for builtin in BUILTINS:
    EVERY_BUILTIN.add_function(builtin.apply, builtin.arity, builtin.name)
EVERY_BUILTIN.add_ephemeral_terminal("c", lambda: random.uniform(-2, 2))


def has_moderate_values(individual, row):
    """Return whether every node is finite and moderate, so that all forms must agree closely."""
    recording_pset = gep.PrimitiveSet("recording", EVERY_BUILTIN.input_names)
    values = [1.0]
    for builtin in BUILTINS:

        def record_value(*arguments, apply=builtin.apply):
            values.append(apply(*arguments))
            return values[-1]

        recording_pset.add_function(record_value, builtin.arity, builtin.name)
    gep.compile_(individual, recording_pset)(*row)
    return all(value == 0 or 1e-3 < abs(value) < 1e3 for value in values)


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32), head=st.integers(1, 8), n_genes=st.integers(1, 3))
@np.errstate(all="ignore")
def test_compiled_python_and_sympy_forms_agree(seed, head, n_genes):
    random.seed(seed)
    row = np.array([random.uniform(-2, 2), random.uniform(0, 2)])
    while True:
        individual = gep.Chromosome(lambda: gep.Gene(EVERY_BUILTIN, head), n_genes, operator.sub)
        if has_moderate_values(individual, row):
            break
    expected = pytest.approx(gep.compile_(individual, EVERY_BUILTIN)(*row), rel=1e-7, abs=1e-7)
    model = gep.Model.from_individual(individual, EVERY_BUILTIN)
    point = {
        sympy.Symbol(name): sympy.Float(x, 30) for name, x in zip(model.inputs, row, strict=True)
    }
    (distance,) = gep.RegressionFitness(EVERY_BUILTIN, [row], [-1e4], loss="mae")(individual)

    assert distance - 1e4 == expected
    assert model.predict([row])[0] == expected
    assert complex(model.to_sympy().xreplace(point)) == expected
    assert gep.Model.parse(str(model), model.inputs).predict([row])[0] == expected


@pytest.mark.parametrize("n_rows", [1, 33, 512, 513, 30_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_losses_match_numpy_for_any_number_of_rows(toolbox, pset, n_rows, dtype):
    inputs, y = RNG.uniform(1, 2, (n_rows, 2)).astype(dtype), RNG.normal(size=n_rows)
    population = toolbox.population(60)
    columns = list(inputs.T)
    expected = []
    for individual in population:
        try:
            expected.append(np.mean((gep.compile_(individual, pset)(*columns) - y) ** 2))
        except ZeroDivisionError:
            expected.append(np.nan)
    losses = gep.RegressionFitness(pset, inputs, y).batch(population)
    tolerance = 1e-3 if dtype is np.float32 else 1e-10
    np.testing.assert_allclose(losses, np.fmin(expected, gep.FAILED), rtol=tolerance)


@pytest.mark.parametrize(("loss", "expected"), [("mse", 12.5), ("rmse", 12.5**0.5), ("mae", 3.5)])
def test_each_loss_matches_its_definition(make_individual, pset, loss, expected):
    fitness = gep.RegressionFitness(pset, [[1, 0], [2, 0]], [4, -2], loss=loss)
    assert fitness(make_individual("a")) == pytest.approx((expected,))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_losses_neither_overflow_nor_underflow(make_individual, pset, scale):
    inputs = np.float32([[scale, 0]])
    assert gep.RegressionFitness(pset, inputs, [3 * scale])(make_individual("a"))[0] / scale**2 == (
        pytest.approx(4, rel=1e-5)
    )


def test_scaling_fits_slope_and_intercept_and_model_includes_them(make_individual, pset):
    y = 3 * X[:, 0] * X[:, 1] - 7 + Y
    fitness, individual = gep.RegressionFitness(pset, X, y, scaling=True), make_individual("*ab")
    line = np.polyval(np.polyfit(X.prod(axis=1), y, 1), X.prod(axis=1))
    assert fitness.model(individual).predict(X) == pytest.approx(line)
    assert fitness(individual)[0] == pytest.approx(np.mean((line - y) ** 2))
    assert fitness(make_individual("2"))[0] == pytest.approx(np.var(y))


@pytest.mark.parametrize("scaling", [False, True])
def test_undefined_individual_gets_failed_loss(make_individual, pset, scaling):
    assert gep.RegressionFitness(pset, X, Y, scaling=scaling)(make_individual("/a-bb")) == (
        gep.FAILED,
    )


def divide_with_mask(dividend, divisor):
    divisor[divisor == 0] = 1
    return dividend / divisor


def divide_with_try(dividend, divisor):
    try:
        return dividend / divisor
    except ZeroDivisionError:
        return dividend


@pytest.mark.parametrize(
    "divide",
    [
        divide_with_mask,
        divide_with_try,
        lambda a, b: a / b if b else a,
        lambda a, b: a / (b + (b == 0)),
    ],
)
def test_custom_function_may_use_masks_branches_or_exceptions(divide):
    pset = gep.PrimitiveSet("custom", ["a", "b"])
    pset.add_function(divide, 2, "protected_div")
    pset.add_function(math.sqrt, 1)
    gene = gep.Gene.from_karva("sqrt protected_div a b", pset, 2)
    inputs = np.array([[8.0, 2.0], [9.0, 0.0]])
    fitness = gep.RegressionFitness(pset, inputs, [2, 4])
    assert [*fitness.batch([gep.Chromosome.from_genes([gene])] * 2)] == [0.5, 0.5]
    assert inputs[1, 1] == 0


def test_custom_linker_is_evaluated(make_individual, pset):
    individual = make_individual("a", "b", "3", linker=lambda *outputs: sum(outputs) / len(outputs))
    assert gep.RegressionFitness(pset, [[1, 2]], [0])(individual) == (4,)


def test_data_frame_columns_are_matched_by_name(make_individual, pset):
    frame = pd.DataFrame({"note": ["x"], "b": [1.0], "a": [5.0]})
    assert gep.RegressionFitness(pset, frame, [0])(make_individual("-ab")) == (16,)


def test_fitness_and_individuals_are_picklable(make_individual, pset):
    fitness, individual = gep.RegressionFitness(pset, X, Y), make_individual("*ka", "Qb")
    expected = fitness(individual)
    assert fitness(pickle.loads(pickle.dumps(individual))) == expected
    assert pickle.loads(pickle.dumps(fitness))(individual) == expected


def test_malformed_individuals_raise(make_individual, pset):
    fitness = gep.RegressionFitness(pset, X, Y)
    with pytest.raises(ValueError, match="no linker"):
        fitness(make_individual("a", "b", linker=None))
    foreign, truncated = make_individual("+ab"), make_individual("+ab")
    foreign[0][1] = gep.SymbolTerminal("z")
    del truncated[0][2:]
    with pytest.raises(ValueError, match="'z' is not in primitive set"):
        fitness(foreign)
    with pytest.raises(IndexError):
        fitness(truncated)


@pytest.mark.parametrize(
    "function", [lambda a, b: (a > 0) + (b > 0), lambda a, b: a * np.max([a, b])]
)
def test_custom_function_matches_row_by_row_evaluation(function):
    pset = gep.PrimitiveSet("custom", ["a", "b"])
    pset.add_function(function, 2, "f")
    individual = gep.Chromosome.from_genes([gep.Gene.from_karva("fab", pset, 1)])
    assert gep.RegressionFitness(pset, X, [function(*row) for row in X.tolist()])(individual) == (
        0,
    )


def test_wrong_column_count_raises():
    with pytest.raises(ValueError, match="4 column"):
        gep.RegressionFitness(gep.PrimitiveSet("two", ["x0", "x1"]), np.ones((3, 4)), [1, 2, 3])


TOKEN_LIKE_NAN = float(np.int64(0x7FFC << 48).view(np.float64))


@pytest.mark.parametrize(
    ("value", "loss"),
    [(3, 9), (-1.0, 1), (True, 1), (np.float32(0.5), 0.25), (TOKEN_LIKE_NAN, gep.FAILED)],
)
def test_constant_accepts_any_real_type(make_individual, pset, value, loss):
    ephemeral = make_individual("k")
    ephemeral[0][0].value = value
    fixed = gep.Gene.from_genome([gep.ConstantTerminal(value)], 0)
    in_array = gep.GeneDc.from_genome([gep.RNCTerminal(), 0], 0, [value])
    individuals = [ephemeral, *(gep.Chromosome.from_genes([gene]) for gene in (fixed, in_array))]
    assert [*gep.RegressionFitness(pset, [[5, 5]], [0]).batch(individuals)] == [loss] * 3


@pytest.mark.parametrize(("value", "error"), [("3", ValueError), (10**400, OverflowError)])
def test_constant_not_convertible_to_float_raises(make_individual, pset, value, error):
    individual = make_individual("k")
    individual[0][0].value = value
    with pytest.raises(error):
        gep.RegressionFitness(pset, X, Y)(individual)


def test_token_buffer_grows_for_long_gene(make_individual, pset):
    individuals = [
        make_individual("a"),
        make_individual("+" * 500 + "b" * 501, head=500),
        make_individual("b"),
    ]
    assert [*gep.RegressionFitness(pset, [[1, 2]], [0], "mae").batch(individuals)] == [1, 1002, 2]


def test_unpickled_symbols_are_translated_once(pset, make_individual, monkeypatch):
    population = [make_individual("*+ab-ka", "Qb") for _ in range(50)]
    fitness = gep.RegressionFitness(pset, X, Y)
    expected, translated, translate = fitness.batch(population), [], Translator.translate_symbol
    monkeypatch.setattr(
        Translator, "translate_symbol", lambda *a: translated.append(a[1].name) or translate(*a)
    )
    assert np.array_equal(fitness.batch(pickle.loads(pickle.dumps(population))), expected)
    assert sorted(translated) == sorted("*+-Qab")


def test_token_cache_evicts_symbol_copies_and_stays_correct(pset, make_individual):
    population = [
        make_individual("*+ab-ka", "Qb"),
        make_individual("/ba", "-ak"),
        make_individual("b", "a"),
    ]
    fitness = gep.RegressionFitness(pset, X, Y)
    expected, functions = np.tile(fitness.batch(population), 40), []
    for _ in range(10):
        copies = [pickle.loads(pickle.dumps(item)) for item in population * 40]
        assert np.array_equal(fitness.batch(copies), expected)
        functions.append(weakref.ref(copies[0][0][0]))
    assert not any(function() for function in functions[:-2])


def test_modified_constant_is_not_cached(pset, make_individual):
    pset.add_symbol_terminal("p", math.nan)
    individual, fitness = make_individual("+kp"), gep.RegressionFitness(pset, X, np.zeros(len(X)))
    individual[0][1].value = np.float32("nan")
    assert fitness(individual) == (gep.FAILED,)
    individual[0][1].value, pset.globals["p"] = np.float32(1), 2
    assert fitness(individual) == (9,)


def test_fitness_copies_training_data(pset, make_individual):
    table = np.array([[1.0, 2.0], [3.0, 5.0]])
    total = table.sum(axis=1)
    fitness = gep.RegressionFitness(pset, table, total)
    table += 1
    total += 7
    assert fitness(make_individual("a", "b")) == (0,)


@pytest.mark.parametrize("shares_fitness", [True, False])
def test_concurrent_first_calls_are_thread_safe(shares_fitness):
    code = f"""if True:
        import math, operator, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import gepkit as gep

        pset = gep.PrimitiveSet("threads", ["x", "y"])
        pset.add_function(operator.sub, 2)
        pset.add_function(math.sin, 1)
        X = np.random.default_rng(0).random((50, 2))
        fitnesses = [gep.RegressionFitness(pset, X, X[:, 0]) for _ in range(4)]
        population = gep.classic_toolbox(pset, fitnesses[0]).population(20)
        fitnesses[0]._encoder  # Otherwise item thread may create a separate evaluator.
        barrier = threading.Barrier(4)

        def compute_losses(index):
            barrier.wait()
            return fitnesses[0 if {shares_fitness} else index].batch(population)

        with ThreadPoolExecutor(4) as pool:
            losses = list(pool.map(compute_losses, range(4)))
        predictions = [gep.Model.from_individual(item, pset).predict(X) for item in population]
        assert np.allclose(losses, np.mean((predictions - X[:, 0]) ** 2, axis=1))"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_python_reader_for_free_threaded_builds_matches_compiled_reader(
    pset, make_individual, monkeypatch
):
    pset.add_rnc_terminal()
    fitness = gep.RegressionFitness(pset, X, Y)
    population = gep.classic_toolbox(pset, fitness, rnc_gen=random.random).population(50)
    population.append(make_individual("a", "b", linker=lambda a, b: a * b))
    expected = fitness.batch(population)
    monkeypatch.setattr(list_reader, "_IS_FREE_THREADED", True)
    monkeypatch.setattr(list_reader, "_pack_programs", pytest.fail)
    assert np.array_equal(fitness.batch(population), expected)


def test_compiled_reader_preserves_reference_counts(pset):
    pset.add_rnc_terminal()
    fitness = gep.RegressionFitness(pset, X, Y)
    population = gep.classic_toolbox(pset, fitness, rnc_gen=random.random).population(50)
    genes = [gene for individual in population for gene in individual]
    objects = [*pset.symbols, *genes, *(value for gene in genes for value in gene.rnc_array)]
    objects += [symbol.value for gene in genes for symbol in gene.head if symbol.name == "k"]
    fitness.batch(population)
    expected = list(map(sys.getrefcount, objects))
    fitness.batch(population)
    assert list(map(sys.getrefcount, objects)) == expected
