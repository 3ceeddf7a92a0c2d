import operator
import random
import shutil
import signal

import pytest
from deap import base, creator, tools
from hypothesis import settings

import gepkit as gep

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

creator.create("LowerIsBetter", base.Fitness, weights=(-1.0,))
creator.create("Candidate", gep.Chromosome, fitness=creator.LowerIsBetter)


@pytest.fixture(autouse=True)
def _random_seed():
    random.seed(0)


@pytest.fixture(autouse=True, scope="session")
def _sigint_handler():
    """Restore the default: a shell's background job ignores SIGINT, so some tests would hang."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def dot_program():
    if shutil.which("dot") is None:
        pytest.skip("Graphviz's dot program is not installed")


@pytest.fixture
def pset():
    pset = gep.PrimitiveSet("arithmetic", ["a", "b"])
    pset.add_function(operator.add, 2, "+")
    pset.add_function(operator.sub, 2, "-")
    pset.add_function(operator.mul, 2, "*")
    pset.add_function(operator.truediv, 2, "/")
    pset.add_function(gep.functions.protected_sqrt, 1, "Q")
    pset.add_ephemeral_terminal("k", random.random)
    return pset


@pytest.fixture
def make_individual(pset):
    """Build an individual from Karva text for each gene."""

    def make_individual(*genes, linker=operator.add, head=5):
        genes = [gep.Gene.from_karva(text, pset, head) for text in genes]
        return creator.Candidate.from_genes(genes, linker)

    return make_individual


@pytest.fixture
def toolbox(pset):
    toolbox = gep.Toolbox()
    toolbox.register("gene", gep.Gene, pset, 5)
    toolbox.register("individual", creator.Candidate, toolbox.gene, 2, operator.add)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, pb=1)
    toolbox.register("cx_1p", gep.crossover_one_point, pb=0.4)
    return toolbox
