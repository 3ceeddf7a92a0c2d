import itertools
import operator

import pytest

import gepkit as gep


def test_range_and_hits_fitness_match_expected_scores(make_individual, pset):
    X, y = [[1, 0], [2, 0], [3, 0]], [1.005, 4, 200]
    fitness = gep.RangeFitness(pset, X, y, selection_range=100, precision=0.01)
    assert (fitness(make_individual("a")), fitness.maximum) == ((100 + 98 + 0,), 300)
    relative = gep.RangeFitness(pset, X, y, selection_range=60, precision=1, relative=True)
    assert relative(make_individual("a")) == (60 + 10 + 0,)
    assert gep.HitsFitness(pset, X, y, precision=2)(make_individual("a")) == (2,)


def test_intermediate_division_by_zero_scores_zero(make_individual, pset):
    assert gep.RangeFitness(pset, [[1, 0]], [0])(make_individual("/a/ab")) == (0,)


def test_relative_error_rejects_zero_target(pset):
    with pytest.raises(ValueError, match="Row 1 of y is 0"):
        gep.HitsFitness(pset, [[1, 1], [2, 2]], [1, 0], relative=True)


@pytest.fixture
def boolean_pset():
    pset = gep.PrimitiveSet("boolean_pset", "abcdefg")
    for function in (operator.and_, operator.or_, operator.xor, operator.eq):
        pset.add_function(function, 2)
    pset.add_function(operator.not_, 1)
    pset.add_function(lambda x, y, z: y if x else z, 3, "if")
    pset.add_function(lambda *votes: sum(votes) > 2, 4, "most")
    pset.add_constant_terminal(True)
    pset.add_symbol_terminal("no", False)
    return pset


CASES = list(itertools.product((False, True), repeat=7))
PARITY = [sum(case) % 2 == 1 for case in CASES]


@pytest.mark.parametrize("linker", [operator.or_, lambda x, y, z: y if x else z])
def test_bit_parallel_evaluation_equals_per_case_evaluation(boolean_pset, linker):
    fitness = gep.BooleanFitness(boolean_pset, CASES, PARITY)
    for individual in gep.classic_toolbox(boolean_pset, fitness, linker=linker).population(40):
        function = gep.compile_(individual, boolean_pset)
        is_correct = [
            function(*case) == expected for case, expected in zip(CASES, PARITY, strict=True)
        ]
        assert fitness(individual) == (sum(is_correct),)
        assert fitness.correct(individual) == sum(
            bit << case for case, bit in enumerate(is_correct)
        )


def test_boolean_fitness_applies_threshold_and_rejects_non_boolean_data(boolean_pset):
    individual = gep.Chromosome.from_genes([gep.Gene.from_karva("a", boolean_pset, 0)])
    assert gep.BooleanFitness(boolean_pset, CASES, PARITY, threshold=0.5)(individual) == (64,)
    assert gep.BooleanFitness(boolean_pset, CASES, PARITY, threshold=0.75)(individual) == (1,)
    with pytest.raises(ValueError, match="truth values"):
        gep.BooleanFitness(boolean_pset, CASES, [2] * 128)


def test_classic_toolbox_has_default_rates_and_requires_maximize(boolean_pset):
    toolbox = gep.classic_toolbox(boolean_pset, len, maximize=False)
    assert list(toolbox.pbs.values()) == [1, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3, 0.1]
    assert toolbox.mut_uniform.keywords["ind_pb"] == 0.044
    assert toolbox.individual().fitness.weights == (-1,)
    with pytest.raises(ValueError, match="maximize="):
        gep.classic_toolbox(boolean_pset, len)
