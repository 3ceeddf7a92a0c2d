"""Samples and trees, for the tests of single stages of the search."""

import numpy as np
from searching import NOISE, X, evaluate_law

from gepkit import Model
from gepkit.formula.expression import build_tree
from gepkit.search.problem.dataset import Dataset, Sample
from gepkit.search.problem.objectives import Objective

NAMES = ["x0", "x1", "x2"]


def parse_tree(text):
    return build_tree(Model.parse(text).formula)


def make_sample(law, noise=0.0):
    dataset = Dataset(X, NAMES, Objective(evaluate_law(law) + noise * NOISE))
    return Sample(dataset, np.random.default_rng(0))
