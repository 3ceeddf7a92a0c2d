import math
from collections import Counter
from functools import partial

import pytest
from deap import base, tools

import gepkit as gep

NAN = math.nan


@pytest.fixture
def make_population(make_individual):
    def make_population(scores, weight=-1.0, genes=None):
        population = [make_individual(text) for text in genes or "a" * len(scores)]
        for individual, score in zip(population, scores, strict=True):
            values = score if isinstance(score, tuple) else (score,)
            fitness_type = type("Fitness", (base.Fitness,), {"weights": (weight,) * len(values)})
            individual.fitness = fitness_type(values)
        return population

    return make_population


def measure_frequencies(select, population):
    selected = select(population, 4000)
    assert len(selected) == 4000
    counts = Counter(map(id, selected))
    return pytest.approx([counts[id(individual)] / 4000 for individual in population], abs=0.03)


@pytest.mark.parametrize(
    ("scores", "weight", "expected"),
    [
        ([1, 3], 1, [0.25, 0.75]),
        ([1, 99], -1, [0.99, 0.01]),
        ([0, 0], 1, [0.5, 0.5]),
        ([0, 0], -1, [0.5, 0.5]),
        ([-3, -2, 0], 1, [0, 0.25, 0.75]),
        ([-2, 0], -1, [2 / 3, 1 / 3]),
        ([NAN, 1, 1], 1, [0, 0.5, 0.5]),
        ([math.inf, 1], -1, [0, 1]),
        ([math.inf, 1], 1, [1, 0]),
        ([NAN, NAN], -1, [0.5, 0.5]),
    ],
)
def test_roulette_frequencies_follow_scores(make_population, scores, weight, expected):
    assert measure_frequencies(gep.select_roulette, make_population(scores, weight)) == expected


@pytest.mark.parametrize("scores", [[3, 1, 2, 2], [(2, 0), (1, 8), (1, 9), (1, 9)]])
def test_tournament_distribution_matches_deap(make_population, scores):
    population = make_population(scores)
    expected = [1 / 16, 7 / 16, 4 / 16, 4 / 16]
    assert measure_frequencies(partial(gep.select_tournament, tournsize=2), population) == expected
    assert measure_frequencies(partial(tools.selTournament, tournsize=2), population) == expected


@pytest.mark.parametrize(
    "select",
    [
        partial(gep.select_tournament, tournsize=30),
        partial(gep.select_lexicographic, tournsize=30),
        partial(gep.select_lexicase, epsilon=0),
    ],
)
def test_nan_ranks_last(make_population, select):
    population = make_population([NAN, 3, 1, 2])
    assert measure_frequencies(select, population) == [0, 0, 1, 0]
    assert [id(item) for item in gep.select_best(population, 4)] == [
        id(population[i]) for i in (2, 3, 1, 0)
    ]


def test_lexicographic_selects_smallest_within_epsilon(make_population):
    population = make_population([1.0, 1.005, 1.5], genes=["+ab", "Qa", "a"])
    assert measure_frequencies(partial(gep.select_lexicographic, tournsize=30), population) == [
        0,
        1,
        0,
    ]


def test_lexicase_selects_specialists_within_epsilon(make_population):
    population = make_population([(0, 9), (9, 0), (1, 1), (NAN, 0)])
    assert measure_frequencies(partial(gep.select_lexicase, epsilon=0), population) == [
        0.5,
        0.5,
        0,
        0,
    ]
    assert measure_frequencies(gep.select_lexicase, population) == [0, 0, 1, 0]


def test_lexicase_uses_errors_callback(make_individual, pset):
    errors = gep.RegressionFitness(pset, [[1, 5], [5, 1]], [1, 1]).errors
    select = partial(gep.select_lexicase, errors=errors, epsilon=0)
    assert measure_frequencies(
        select, [make_individual("a"), make_individual("b"), make_individual("3")]
    ) == [0.5, 0.5, 0]


def test_size_front_stores_copies_of_non_dominated_individuals(make_population):
    front = gep.SizeFront()
    first = make_population([5, 4, 6, NAN], genes=["a", "+ab", "Qa", "b"])
    front.update(first)
    front.update(make_population([4, 1], genes=["Qb", "+aQb"]))
    assert [individual.fitness.values[0] for individual in front] == [5, 4, 1]
    assert [gep.expressed_size(individual) for individual in front] == [1, 2, 4]
    assert front[0] is not first[0]
