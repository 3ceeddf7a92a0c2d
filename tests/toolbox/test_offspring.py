"""`vary_population`: cloning, the batch operators, and the sharing of ephemeral constants."""

import copy
import itertools
import operator
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from deap import creator, tools

import gepkit as gep
from gepkit.toolbox.breeding.batch_operators import BATCH_OPERATORS, can_batch
from gepkit.toolbox.breeding.offspring import can_isolate

X = np.random.default_rng(0).uniform(1, 3, (10, 2))
Y = X[:, 0] * np.sin(X[:, 1])


def create_toolbox(pset, kind="default", **options):
    if kind != "default":
        pset.add_rnc_terminal()
        options = {"rnc_gen": random.random, "rnc_array_length": 300} | options
    if kind == "homeotic":
        pset.make_cell_set(3).add_function(operator.add, 2, "+")
    return gep.classic_toolbox(pset, gep.RegressionFitness(pset, X, Y), **options)


def count_shared_constants(population):
    symbols = [symbol for individual in population for gene in individual for symbol in gene]
    ids = [id(symbol) for symbol in symbols if type(symbol) is gep.EphemeralTerminal]
    return len(ids) - len(set(ids))


def describe_population(population):
    return [(repr(individual), individual.fitness.values) for individual in population]


def measure_frequencies(population):
    """Return the frequency of each value at each position. Fresh random values count as equal."""
    counts = Counter()
    for individual in population:
        for gene_index, gene in enumerate(individual):
            for position, item in enumerate([*gene, *gene.rnc_array]):
                value = getattr(item, "value", item)
                label = "draw_instance" if isinstance(value, float) else str(item)
                counts[gene_index, position, label] += 1 / len(population)
    return counts


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("default", {}),
        ("default", {"head_length": 0, "n_genes": 1}),
        ("default", {"head_length": 1, "lengths": (1, 5)}),
        ("Dc", {"lengths": (1, 2, 3), "n_genes": 2}),
        ("homeotic", {}),
    ],
)
def test_offspring_are_valid_and_independent_of_parents(pset, kind, options):
    toolbox = create_toolbox(pset, kind, **options)
    toolbox.pbs = dict.fromkeys(toolbox.pbs, 0.6)
    gep.evaluate_population(parents := toolbox.population(101), toolbox)
    expected = describe_population(parents)
    offspring = gep.vary_population(parents, toolbox)
    assert describe_population(offspring) != expected == describe_population(parents)
    assert count_shared_constants(parents + offspring) == 0
    assert 0 < gep.evaluate_population(offspring, toolbox) <= 101
    for child in offspring:
        assert child.fitness.values == toolbox.evaluate(child)
        for gene in child:
            gene.validate()


@pytest.mark.parametrize("ind_pb", ["2p", "100p", 0, 0.3, 1])
@pytest.mark.parametrize("mutate", [f for f in BATCH_OPERATORS if f.__name__.startswith("mutate")])
def test_batch_mutation_has_distribution_of_its_operator(pset, mutate, ind_pb):
    def create_individual(*texts):
        genes = [gep.GeneDc.from_karva(text + "000", pset, 2, [0] * 4) for text in texts]
        for symbol in (symbol for gene in genes for symbol in gene.head + gene.tail):
            if symbol.name == "k":
                symbol.value = 7
        return gep.Chromosome.from_genes(genes)

    keywords = {"ind_pb": ind_pb} | {
        gep.mutate_uniform: {"pset": pset},
        gep.mutate_rnc_array_dc: {"rnc_gen": random.random},
    }.get(mutate, {})
    texts = [("+kabk", "*bkaa"), ("aaaaa", "bbbbb"), ("+kkkk", "kkkab")]
    parents = [create_individual(*pair) for pair in texts] * 1000
    batch, serial = (list(map(gep.Toolbox().clone, parents)) for _ in range(2))
    BATCH_OPERATORS[mutate](batch, **keywords)
    for individual in serial:
        mutate(individual, **keywords)
    for start in range(3):
        actual, expected = (measure_frequencies(items[start::3]) for items in (batch, serial))
        assert max(abs(actual[key] - expected[key]) for key in actual | expected) < 0.09
        assert (actual == measure_frequencies(parents[start::3])) == (
            expected == measure_frequencies(parents[start::3])
        )


def test_ephemeral_mutation_count_is_per_individual(make_individual):
    originals = [make_individual("+kab", "*bka"), make_individual("+kk*kkab", "+kkb")] * 1000
    mutants = list(map(copy.deepcopy, originals))
    BATCH_OPERATORS[gep.mutate_uniform_ephemeral](mutants, "1p")
    counts = [
        sum(sum(map(operator.ne, *genes, strict=True)) for genes in zip(*pair, strict=True))
        for pair in zip(originals, mutants, strict=True)
    ]
    assert [np.mean(counts[::2]), np.mean(counts[1::2])] == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("function", [f for f in BATCH_OPERATORS if "mutate" not in f.__name__])
def test_batch_rearrangement_equals_its_operator_for_one_seed(pset, function):
    name, parents = function.__name__, create_toolbox(pset, "Dc").population(30)
    batch, serial = copy.deepcopy(parents), copy.deepcopy(parents)
    random.seed(1)
    BATCH_OPERATORS[function](batch)
    random.seed(1)
    for group in itertools.batched(serial, 2 if "crossover" in name else 1, strict=True):
        function(*group)
    assert batch == serial != parents


@pytest.mark.parametrize("difference", [{"head_length": 2}, {"rnc_array_length": 2}])
def test_individuals_with_different_dimensions_stay_valid(pset, difference):
    toolbox = create_toolbox(pset, "Dc")
    toolbox.pbs = {alias: alias.startswith("mut") for alias in toolbox.pbs}
    options = {"head_length": 7, "rnc_gen": random.random, "rnc_array_length": 300} | difference
    parents = toolbox.population(20)
    parents += [creator.Candidate(lambda: gep.GeneDc(pset, **options), 3) for _ in range(20)]
    assert can_batch(parents[:20])
    assert not can_batch(parents)
    for gene in itertools.chain(*gep.vary_population(parents, toolbox)):
        gene.validate()


def test_crossover_rejects_parents_with_different_constants_or_cells(pset):
    def create_gene():
        return gep.Gene(pset, 3)

    def create_dc_chromosome(count):
        return gep.Chromosome(lambda: gep.GeneDc(pset, 3, random.random, count), 3)

    individuals = [gep.Chromosome(create_gene, 3), *map(create_dc_chromosome, (2, 9))]
    individuals += [gep.HomeoticChromosome(create_gene, 3 - n, create_gene, n) for n in (1, 2)]
    for parents in itertools.permutations(individuals, 2):
        assert not can_batch(parents)
        with pytest.raises(ValueError, match="Parents must have the same"):
            gep.crossover_one_point(*parents)


def test_lengths_accepts_any_integer_sequence(pset):
    def vary_with_lengths(lengths):
        random.seed(1)
        toolbox = create_toolbox(pset, lengths=lengths)
        return describe_population(gep.vary_population(toolbox.population(50), toolbox))

    assert vary_with_lengths(np.arange(1, 4)) == vary_with_lengths((1, 2, 3))
    with pytest.raises(TypeError, match="integer"):
        vary_with_lengths([1.5])


def test_operator_exception_preserves_last_generation(pset):
    toolbox = create_toolbox(pset)
    evolution = gep.Evolution(toolbox.population(50), toolbox)
    expected, values = describe_population(evolution.population), [0.5]
    pset.add_ephemeral_terminal("exhaustible", values.pop)
    with pytest.raises(IndexError, match="empty list"):
        evolution.run(20)
    assert describe_population(evolution.population) == expected


def test_custom_attributes_are_deep_copied_to_offspring(pset):
    toolbox = create_toolbox(pset)
    toolbox.pbs = {alias: alias == "mut_uniform" for alias in toolbox.pbs}
    parents = toolbox.population(4)
    parents[0].history = [parents[0]]
    child = gep.vary_population(parents, toolbox)[0]
    assert child.history[0] is child
    parents[1][0].tags = ["custom"]
    tags = gep.vary_population(parents, toolbox)[1][0].tags
    assert tags == ["custom"]
    assert tags is not parents[1][0].tags


@pytest.mark.parametrize("select", [tools.selNSGA2, gep.select_best, gep.select_roulette])
def test_builtin_selectors_allow_isolation(pset, select):
    toolbox = create_toolbox(pset)
    toolbox.register("select", select)
    assert can_isolate(toolbox.population(3), toolbox)


@pytest.mark.parametrize("hook", ["evaluate", "select", "mut_custom", "callback", "step"])
def test_user_code_receives_no_shared_constants(pset, hook):
    shared_counts, toolbox = [], create_toolbox(pset)

    def record_sharing(individuals):
        shared_counts.append(count_shared_constants(individuals))
        return individuals

    class CustomFitness(gep.RegressionFitness):
        def batch(self, individuals):
            return super().batch(record_sharing(individuals))

    class CustomEvolution(gep.Evolution):
        def step(self, rescore=False):
            super().step(rescore)
            record_sharing(self.population)

    def record_population(*arguments):
        record_sharing([*evolution.population, *arguments])
        return arguments

    if hook == "evaluate":
        toolbox.register("evaluate", CustomFitness(pset, X, Y))
    elif hook == "select":
        toolbox.register("select", lambda items, k: gep.select_roulette(record_sharing(items), k))
    elif hook == "mut_custom":
        toolbox.register("mut_custom", record_population, pb=0.1)
    evolution_type = CustomEvolution if hook == "step" else gep.Evolution
    evolution = evolution_type(toolbox.population(50), toolbox)
    evolution.run(5, callback=(lambda _: record_population()) if hook == "callback" else None)
    assert set(shared_counts) == {0}


def test_checkpoint_written_during_run_loads_without_shared_constants(pset, tmp_path):
    toolbox = create_toolbox(pset)
    evolution = gep.Evolution(toolbox.population(50), toolbox)
    evolution.stats = tools.Statistics()
    evolution.stats.register("save", lambda _: evolution.save(tmp_path / "run"))
    evolution.run(3)
    assert count_shared_constants(evolution.population) == 0
    assert count_shared_constants(gep.Evolution.load(tmp_path / "run", toolbox).population) == 0


def test_run_with_python_fitness_does_not_import_numba():
    code = """if True:
        import operator, sys
        import gepkit as gep
        pset = gep.PrimitiveSet("main", ["x"])
        pset.add_function(operator.add, 2)
        evaluate = lambda individual: (gep.compile_(individual, pset)(1),)
        toolbox = gep.classic_toolbox(pset, evaluate, maximize=True)
        gep.gep_simple(toolbox.population(20), toolbox, 3, verbose=False)
        assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
