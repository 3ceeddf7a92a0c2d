"""The toolbox's features, beside geppy's or DEAP's.

Work on single individuals is timed over a hundred random ones, since their trees differ so much.
"""

import operator
import pickle
import random
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import geppy
import numpy as np
from deap import algorithms, base, creator, gp, tools
from timing import Feature

import gepkit

COUNT, HEADS, GENES, POPULATIONS = 100, (8, 80), (3, 30), (200, 2000)
ARITHMETIC = (operator.add, operator.sub, operator.mul)
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()

creator.create("Loss", base.Fitness, weights=(-1,))
creator.create("Tree", gp.PrimitiveTree, fitness=creator.Loss)
creator.create("gepkit", gepkit.Chromosome, fitness=creator.Loss)
creator.create("geppy", geppy.Chromosome, fitness=creator.Loss)


def draw_constant():
    return random.uniform(-5, 5)


def sum_outputs(*outputs):
    return sum(outputs)


def create_pset(gep, constants=None, n_inputs=3, functions=ARITHMETIC):
    pset = gep.PrimitiveSet("main", [f"x{index}" for index in range(n_inputs)])
    for function in functions:
        pset.add_function(function, 2)
    if constants == "ephemeral":
        pset.add_ephemeral_terminal("k", draw_constant)
    elif constants == "Dc":
        pset.add_rnc_terminal()
    return pset


def create_population(
    gep, head=8, genes=2, count=COUNT, constants=None, pset=None, linker=operator.add
):
    """Return a primitive set and random individuals. geppy cannot fold a linker over many genes."""
    random.seed(0)
    pset = pset or create_pset(gep, constants)
    kind = (
        partial(gep.GeneDc, rnc_gen=draw_constant, rnc_array_length=10)
        if constants == "Dc"
        else gep.Gene
    )
    make = partial(getattr(creator, gep.__name__), partial(kind, pset, head), genes)
    return pset, [make(linker if genes == 2 else sum_outputs) for _ in range(count)]


def create_data(n_rows):
    X = np.random.default_rng(0).uniform(1, 3, (n_rows, 3))
    return X, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])


def create_numpy_fitness(gep, pset, n_rows=100):
    X, y = create_data(n_rows)
    columns = list(X.T.copy())
    return lambda item: (np.mean((gep.compile_(item, pset)(*columns) - y) ** 2),)


def compare_with_geppy(name, unit, sizes, make):
    return Feature(name, unit, sizes, partial(make, gepkit), "geppy", partial(make, geppy))


def compare_per_individual(name, action, constants=None, also_by_genes=False):
    """Time `action(gep, pset)`, a function of an individual, by head length and number of genes."""

    def prepare_workload(dimension, gep, size):
        pset, individuals = create_population(gep, constants=constants, **{dimension: size})
        function = action(gep, pset)
        return lambda: [function(individual) for individual in individuals]

    yield compare_with_geppy(name, "head", HEADS, partial(prepare_workload, "head"))
    if also_by_genes:
        yield compare_with_geppy(name, "genes", GENES, partial(prepare_workload, "genes"))


def prepare_initialization(constants, gep, head):
    pset = create_pset(gep, constants)
    return lambda: create_population(gep, head, constants=constants, pset=pset)


def prepare_wide_initialization(gep, n_inputs):
    return lambda: create_population(gep, pset=create_pset(gep, n_inputs=n_inputs))


def prepare_row_calls(gep, n_rows):
    pset, individuals = create_population(gep, count=20)
    rows = create_data(n_rows)[0].tolist()

    def run_workload():
        for individual in individuals:
            function = gep.compile_(individual, pset)
            for a, b, c in rows:
                function(a, b, c)

    return run_workload


def list_genotype_features():
    for constants in (None, "ephemeral", "Dc"):
        kind = f", {constants}" if constants else ""
        yield compare_with_geppy(
            f"make individuals{kind}", "head", HEADS, partial(prepare_initialization, constants)
        )
        for name, action in {
            "kexpression": lambda gep, _: operator.attrgetter("kexpressions"),
            "clone": lambda gep, _: gep.Toolbox().clone,
            "compile_": lambda gep, pset: partial(gep.compile_, pset=pset),
        }.items():
            yield from compare_per_individual(
                name + kind, action, constants, also_by_genes=not constants
            )
    yield compare_with_geppy("make individuals", "inputs", (100, 1000), prepare_wide_initialization)
    yield from compare_per_individual("str", lambda gep, _: str)
    yield from compare_per_individual(
        "ExpressionTree", lambda gep, _: gep.ExpressionTree.from_genotype
    )
    yield compare_with_geppy(
        "compile_ and call on each row", "rows", (10, 100, 1000), prepare_row_calls
    )


def prepare_crossover(name, gep, head):
    _, individuals = create_population(gep, head)
    return lambda: [*map(getattr(gep, name), individuals[::2], individuals[1::2], strict=False)]


def list_operator_features():
    def bind_operator(name, **keywords):
        return lambda gep, _: partial(getattr(gep, name), **keywords)

    yield from compare_per_individual(
        "mutate_uniform", lambda gep, pset: partial(gep.mutate_uniform, pset=pset)
    )
    for name in ("invert", "is_transpose", "ris_transpose", "gene_transpose"):
        yield from compare_per_individual(name, bind_operator(name))
    for name in ("crossover_one_point", "crossover_two_point", "crossover_gene"):
        yield compare_with_geppy(name, "head", HEADS, partial(prepare_crossover, name))
    yield from compare_per_individual(
        "mutate_uniform_ephemeral", bind_operator("mutate_uniform_ephemeral"), "ephemeral"
    )
    for name in ("mutate_uniform_dc", "invert_dc", "transpose_dc"):
        yield from compare_per_individual(name, bind_operator(name), "Dc")
    yield from compare_per_individual(
        "mutate_rnc_array_dc", bind_operator("mutate_rnc_array_dc", rnc_gen=draw_constant), "Dc"
    )


def create_deap_pset():
    pset = gp.PrimitiveSet("main", 3)
    for function in ARITHMETIC:
        pset.addPrimitive(function, 2)
    return pset


def list_tree_gp_features():
    """A depth of 3 allows 15 nodes, and one of 6 allows 127. The edits include a copy."""
    pset, tree_set = create_pset(gepkit), create_deap_pset()

    def create_gepkit_tree(nodes):
        gene = gepkit.ramped_half_and_half(pset, nodes // 2, 2, nodes.bit_length() - 1)
        return creator.gepkit(lambda: gene, 1)

    def create_deap_tree(nodes):
        return creator.Tree(gp.genHalfAndHalf(tree_set, 2, nodes.bit_length() - 1))

    def prepare_tree_growth(tree, nodes):
        return lambda: [tree(nodes) for _ in range(COUNT)]

    def prepare_tree_edits(tree, clone, edit, n_parents, nodes):
        random.seed(0)
        parents = [[tree(nodes) for _ in range(n_parents)] for _ in range(COUNT)]
        return lambda: [edit(*map(clone, group)) for group in parents]

    sizes = "nodes", (15, 127)
    gepkit_workload, deap_workload = (
        partial(prepare_tree_growth, create_gepkit_tree),
        partial(prepare_tree_growth, create_deap_tree),
    )
    yield Feature("ramped_half_and_half", *sizes, gepkit_workload, "DEAP", deap_workload)
    replace_node = partial(gp.mutNodeReplacement, pset=tree_set)
    for name, gepkit_edit, deap_edit, n_parents in (
        ("crossover_subtree", gepkit.crossover_subtree, gp.cxOnePoint, 2),
        ("mutate_point", partial(gepkit.mutate_point, pset=pset), replace_node, 1),
        ("mutate_hoist", gepkit.mutate_hoist, gp.mutShrink, 1),
    ):
        gepkit_workload = partial(
            prepare_tree_edits, create_gepkit_tree, gepkit.Toolbox().clone, gepkit_edit, n_parents
        )
        deap_workload = partial(
            prepare_tree_edits, create_deap_tree, base.Toolbox().clone, deap_edit, n_parents
        )
        yield Feature(name, *sizes, gepkit_workload, "DEAP", deap_workload)


def prepare_tree_run(is_gepkit, count):
    """Make a population and evolve it. DEAP's side has no limit on tree size."""
    toolbox = gepkit.Toolbox() if is_gepkit else base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    if is_gepkit:
        pset = create_pset(gepkit)
        make = partial(creator.gepkit, partial(gepkit.ramped_half_and_half, pset, 63), 1)
        toolbox.register("evaluate", create_numpy_fitness(gepkit, pset))
        toolbox.register("cx", gepkit.crossover_subtree, pb=0.9)
        toolbox.register("mut", gepkit.mutate_point, pset=pset, pb=0.1)
        return lambda: gepkit.gep_simple([make() for _ in range(count)], toolbox, 5, verbose=False)
    pset, (X, y) = create_deap_pset(), create_data(100)
    columns = list(X.T.copy())
    toolbox.register(
        "evaluate", lambda item: (np.mean((gp.compile(item, pset)(*columns) - y) ** 2),)
    )
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutNodeReplacement, pset=pset)

    def run_workload():
        population = [creator.Tree(gp.genHalfAndHalf(pset, 2, 4)) for _ in range(count)]
        algorithms.eaSimple(population, toolbox, 0.9, 0.1, 5, verbose=False)

    return run_workload


def prepare_selection(select, count, n_cases=1, selection_count=None):
    """Each case is an objective, as DEAP's lexicase requires."""
    pset, individuals = create_population(gepkit, count=count)
    X, y = create_data(max(n_cases, 20))
    fitness = type("Fitness", (base.Fitness,), {"weights": (1,) * n_cases})
    for individual in individuals:
        closeness = 1 / (1 + np.abs(gepkit.compile_(individual, pset)(*X.T) - y))
        individual.fitness = fitness(closeness.reshape(n_cases, -1).mean(axis=1).tolist())
    return partial(select, individuals, selection_count or count)


def list_selector_features():
    tournaments = gepkit.select_tournament, tools.selTournament
    parsimonious = partial(
        tools.selDoubleTournament, fitness_size=5, parsimony_size=1.4, fitness_first=True
    )
    lexicases = gepkit.select_lexicase, tools.selAutomaticEpsilonLexicase
    for name, pair, sizes, options in (
        ("select_best", (gepkit.select_best, tools.selBest), POPULATIONS, {"selection_count": 10}),
        ("select_tournament", [partial(t, tournsize=3) for t in tournaments], POPULATIONS, {}),
        ("select_roulette", (gepkit.select_roulette, tools.selRoulette), POPULATIONS, {}),
        ("select_lexicographic", (gepkit.select_lexicographic, parsimonious), POPULATIONS, {}),
        ("select_lexicase", lexicases, (30, 300), {"n_cases": 20}),
    ):
        gepkit_workload, deap_workload = (
            partial(prepare_selection, select, **options) for select in pair
        )
        yield Feature(name, "individuals", sizes, gepkit_workload, "DEAP", deap_workload)
    lexicase = partial(prepare_selection, gepkit.select_lexicase)
    yield Feature("select_lexicase", "individuals", POPULATIONS, partial(lexicase, n_cases=100))
    yield Feature("select_lexicase", "cases", (100, 1000), partial(lexicase, 200))


def create_toolbox(gep, pset):
    toolbox = gep.Toolbox()
    toolbox.register("evaluate", create_numpy_fitness(gep, pset))
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, pb=1)
    for name in ("invert", "is_transpose", "ris_transpose", "gene_transpose"):
        toolbox.register(f"mut_{name}", getattr(gep, name), pb=0.1)
    toolbox.register("cx_1p", gep.crossover_one_point, pb=0.4)
    toolbox.register("cx_2p", gep.crossover_two_point, pb=0.2)
    return toolbox


def prepare_gep_simple(dimension, gep, size):
    pset, population = create_population(gep, **{dimension: size})
    return partial(gep.gep_simple, population, create_toolbox(gep, pset), 5, verbose=False)


def prepare_row_wise_run(gep, n_rows):
    """Each call starts from another population, so that no cache has seen its formulas."""
    pset, _ = create_population(gep, constants="ephemeral", count=0)
    toolbox, rows = create_toolbox(gep, pset), np.column_stack(create_data(n_rows)).tolist()

    def compute_loss(individual):
        function = gep.compile_(individual, pset)
        return (sum(abs(function(a, b, c) - target) for a, b, c, target in rows),)

    toolbox.register("evaluate", compute_loss)
    make = partial(getattr(creator, gep.__name__), partial(gep.Gene, pset, 8), 2, operator.add)
    return lambda: gep.gep_simple([make() for _ in range(50)], toolbox, 5, verbose=False)


def prepare_ea_simple(gep, count):
    pset, population = create_population(gep, count=count)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", create_numpy_fitness(gep, pset))
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mutate", gep.mutate_uniform, pset=pset)
    toolbox.register("mate", gep.crossover_one_point)
    return lambda: algorithms.eaSimple(population.copy(), toolbox, 0.5, 0.5, 5, verbose=False)


def prepare_checkpoint_round_trip(gep, count):
    """geppy has no checkpoints. DEAP's manual pickles the population and the random state."""
    pset, population = create_population(gep, count=count)
    path, toolbox = Path(TEMPORARY_DIRECTORY.name, gep.__name__), create_toolbox(gep, pset)
    if gep is gepkit:
        evolution = gepkit.Evolution(population, toolbox)
        return lambda: (evolution.save(path), gepkit.Evolution.load(path, toolbox, rescore=False))
    geppy.gep_simple(population, toolbox, 0, verbose=False)
    state = population, random.getstate()
    return lambda: (path.write_bytes(pickle.dumps(state)), pickle.loads(path.read_bytes()))


def prepare_import(gep, _):
    """gepkit loads a name on first use, so this asks for those of a run."""
    program = f"from {gep.__name__} import Chromosome, Toolbox, gep_simple, invert"
    command = [sys.executable, "-W", "ignore", "-c", program]
    return partial(subprocess.run, command, check=True)


def list_run_features():
    yield compare_with_geppy(
        "gep_simple", "individuals", (100, 1000), partial(prepare_gep_simple, "count")
    )
    yield compare_with_geppy("gep_simple", "head", HEADS, partial(prepare_gep_simple, "head"))
    yield compare_with_geppy("gep_simple", "genes", GENES, partial(prepare_gep_simple, "genes"))
    yield compare_with_geppy(
        "gep_simple, row by row", "rows", (10, 100, 1000), prepare_row_wise_run
    )
    yield compare_with_geppy(
        "eaSimple with a stock toolbox", "individuals", (100, 1000), prepare_ea_simple
    )
    gepkit_workload, deap_workload = (
        partial(prepare_tree_run, True),
        partial(prepare_tree_run, False),
    )
    yield Feature("tree GP run", "individuals", (100, 1000), gepkit_workload, "DEAP", deap_workload)
    yield compare_with_geppy(
        "save and load a checkpoint", "individuals", POPULATIONS, prepare_checkpoint_round_trip
    )
    yield compare_with_geppy("import", "process", (1,), prepare_import)


def prepare_evaluation(name, gep, n_rows):
    """The peer is a mean squared error in NumPy."""
    pset, individuals = create_population(gep)
    kind, _, method = name.partition(".")
    if gep is geppy:
        fitness = create_numpy_fitness(gep, pset, n_rows)
    else:
        fitness = getattr(gepkit, kind)(pset, *create_data(n_rows))
        if method:
            return partial(fitness.batch, individuals)
    return lambda: [*map(fitness, individuals)]


def prepare_boolean_evaluation(gep, n_cases):
    """The peer runs on NumPy's Boolean columns, which is the fastest way to use geppy."""
    X = np.array([*product((False, True), repeat=n_cases.bit_length() - 1)])
    y, columns = X.sum(axis=1) % 2 == 1, list(X.T.copy())
    pset = create_pset(gep, None, len(columns), (operator.and_, operator.or_, operator.xor))
    _, individuals = create_population(gep, pset=pset, linker=operator.xor)

    def evaluate_columns(individual):
        return (np.count_nonzero(geppy.compile_(individual, pset)(*columns) == y),)

    fitness = evaluate_columns if gep is geppy else gepkit.BooleanFitness(pset, X, y)
    return lambda: [*map(fitness, individuals)]


def list_fitness_features():
    for name in ("RegressionFitness", "RegressionFitness.batch", "RangeFitness"):
        yield compare_with_geppy(
            name, "rows", (100, 1000, 10_000), partial(prepare_evaluation, name)
        )
    yield compare_with_geppy(
        "BooleanFitness", "cases", (64, 1024, 16_384), prepare_boolean_evaluation
    )


FEATURES = [
    *list_genotype_features(),
    *list_operator_features(),
    *list_tree_gp_features(),
    *list_selector_features(),
    *list_run_features(),
    *list_fitness_features(),
]
