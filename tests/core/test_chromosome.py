import copy
import operator
import pickle

import numpy as np
import pytest
from deap import creator

import gepkit as gep


@pytest.mark.parametrize(
    ("linker", "n_genes", "expected"),
    [
        (lambda a, b: f"({a}{b})", 1, "0"),
        (lambda a, b: f"({a}{b})", 4, "(((01)2)3)"),
        (lambda a, b, c: f"({a}{b}{c})", 9, "((012)(345)(678))"),
        (lambda *outputs: "|".join(map(str, outputs)), 3, "0|1|2"),
        (max, 3, "2"),
        (None, 3, "(0, 1, 2)"),
    ],
)
def test_linker_arity_determines_the_call_structure(
    make_individual, pset, linker, n_genes, expected
):
    individual = make_individual(*map(str, range(n_genes)), linker=linker)
    assert str(gep.compile_(individual, pset)(0, 0)) == expected


def test_linker_with_incompatible_arity_raises(make_individual):
    with pytest.raises(ValueError, match="cannot join 4 genes"):
        make_individual(*"abab", linker=lambda a, b, c: a)


def test_ufunc_linker_does_not_overwrite_its_inputs(make_individual, pset):
    a, b = np.array([1.0, 2.0]), np.array([10.0, 20.0])
    assert list(gep.compile_(make_individual("a", "a", "b", linker=np.add), pset)(a, b)) == [12, 24]
    assert list(b) == [10, 20]


def test_expression_tree_has_the_linker_at_its_root(make_individual):
    root = gep.ExpressionTree.from_genotype(make_individual("Qa", "b")).root
    assert [root.name, *(child.name for child in root.children)] == ["add", "Q", "b"]
    assert root.children[0].children[0].name == "a"


def test_deepcopy_is_equal_independent_and_keeps_attributes(make_individual):
    individual = make_individual("+ka", "b")
    individual.fitness.values, individual.notes = (1.0,), ["first"]
    clone = copy.deepcopy(individual)
    assert clone == individual == pickle.loads(pickle.dumps(individual))
    assert (clone.fitness.values, clone.notes, clone.linker) == ((1.0,), ["first"], operator.add)
    clone[0][1].value = 99
    clone.notes.append("second")
    del clone.fitness.values
    assert clone != individual
    assert (individual.fitness.values, individual.notes) == ((1.0,), ["first"])


def test_from_genes_creates_a_separate_fitness_instance(make_individual):
    first, second = make_individual("a"), make_individual("a")
    first.fitness.values = (1.0,)
    assert isinstance(second.fitness, creator.LowerIsBetter)
    assert not second.fitness.valid


def test_linker_with_ambiguous_arity_raises(make_individual):
    with pytest.raises(ValueError, match="ambiguous"):
        make_individual(*"aab", linker=lambda a, b, c=0: a + b + c)


def test_equality_compares_the_linker(make_individual):
    assert make_individual("a", "b") != make_individual("a", "b", linker=operator.mul)


def test_subclasses_keep_their_attributes_and_signatures(pset):
    class Weighted(gep.Gene):
        def __init__(self):
            super().__init__(pset, 3)
            self.weight = [1]

    class Pair(gep.Chromosome):
        def __init__(self):
            super().__init__(Weighted, 2, max)

    original = Pair()
    clone = copy.deepcopy(original)
    assert clone[0].weight == [1]
    assert clone[0].weight is not original[0].weight
    assert Pair.from_genes(original, max) == original
    assert gep.KExpression(content=original[0].kexpression) == original[0].kexpression


def test_toolbox_clone_copies_individual_and_fitness_attributes(pset, make_individual):
    creator.create("Annotated", creator.LowerIsBetter, remarks=list)
    individual = make_individual("+ka", "b")
    individual.fitness, individual.notes = creator.Annotated((1.0,)), ["first"]
    clone = gep.Toolbox().clone(individual)
    assert (clone, clone.fitness.values, clone.notes) == (individual, (1.0,), ["first"])
    assert clone.notes is not individual.notes
    assert clone.fitness.remarks is not individual.fitness.remarks
    assert clone[0][1] is not individual[0][1]


CLONE_FUNCTIONS = pytest.mark.parametrize("clone", [copy.deepcopy, gep.Toolbox().clone])


@CLONE_FUNCTIONS
def test_clone_calls_an_overridden_gene_deepcopy(pset, clone):
    class CopyCountingGene(gep.Gene):
        copy_count = 0

        def __deepcopy__(self, memo):
            cloned = super().__deepcopy__(memo)
            cloned.copy_count = self.copy_count + 1
            return cloned

    individual = gep.Chromosome(lambda: CopyCountingGene(pset, 3), 2)
    assert [gene.copy_count for gene in clone(clone(individual))] == [2, 2]


@CLONE_FUNCTIONS
@pytest.mark.parametrize("has_owner", [False, True])
def test_clone_remaps_self_references(make_individual, clone, has_owner):
    individual = make_individual("+ka", "b")
    individual.self_reference, individual.gene_reference = individual, individual[1]
    individual.notes = individual.remarks = []
    if has_owner:
        individual[0].owner = individual
    cloned = clone(individual)
    assert cloned.self_reference is cloned is getattr(cloned[0], "owner", cloned)
    assert cloned.gene_reference is cloned[1] is not individual[1]
    assert cloned.notes is cloned.remarks is not individual.notes


@CLONE_FUNCTIONS
def test_clone_copies_an_aliased_gene_twice(pset, clone):
    first, second = clone(gep.Chromosome.from_genes([gep.Gene(pset, 3)] * 2))
    assert first == second
    assert first is not second
