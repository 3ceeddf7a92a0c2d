import operator
import random

import numpy as np
import pytest

import gepkit as gep

X = np.random.default_rng(0).uniform(1, 2, (20, 2))

Y = X[:, 0] - X[:, 1]


def make_homeotic_chromosome(pset, adfs, cells):
    cell_set = pset.make_cell_set(3)
    cell_set.add_function(operator.mul, 2, "*")
    cell_set.add_function(max, 2, "M")
    return gep.HomeoticChromosome.from_genes(
        [gep.Gene.from_karva(text, pset, 3) for text in adfs],
        [gep.Gene.from_karva(text, cell_set, 3) for text in cells],
    )


def test_cells_link_adfs_and_skip_unreferenced_ones(pset):
    individual = make_homeotic_chromosome(pset, ["+ab", "-ab", "/a-bb"], ["*M001", "1"])
    function = gep.compile_(individual, pset)
    assert {function(5, 2) for _ in range(40)} == {(49, 3)}
    assert str(individual).splitlines()[-2:] == ["*(M(ADF0, ADF1), ADF0)", "ADF1"]


def test_fitness_and_model_use_the_best_cell(pset):
    individual = make_homeotic_chromosome(pset, ["+ab", "-ab", "a"], ["*00", "1", "2"])
    fitness = gep.RegressionFitness(pset, X, Y)
    assert fitness(individual) == (0,)
    assert str(fitness.model(individual)) == "a - b"
    assert gep.HitsFitness(pset, X, Y)(individual) == (20,)


def test_out_of_range_adf_reference_raises(pset):
    with pytest.raises(ValueError, match="only 2 ADFs"):
        gep.RegressionFitness(pset, X, Y)(make_homeotic_chromosome(pset, ["a", "b"], ["*02"]))


@pytest.mark.parametrize("has_cells", [False, True])
@np.errstate(all="ignore")
def test_batch_fitness_matches_model_predictions(pset, has_cells):
    pset.add_rnc_terminal()
    if has_cells:
        pset.make_cell_set(3).add_function(operator.sub, 2, "-")
    fitness = gep.RegressionFitness(pset, X, Y)
    population = gep.classic_toolbox(pset, fitness, rnc_gen=random.random).population(100)
    losses = [np.mean((fitness.model(individual).predict(X) - Y) ** 2) for individual in population]
    np.testing.assert_allclose(fitness.batch(population), np.fmin(losses, gep.FAILED), rtol=1e-9)
