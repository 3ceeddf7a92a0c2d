import copy
import random
from collections import Counter
from functools import partial

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gepkit as gep
from gepkit.core.alphabet import Alphabet, draw_symbol
from gepkit.core.karva import Shape, get_argument_starts, make_gene_shape
from gepkit.engine import tokens
from gepkit.functions import BUILTINS, builtin_named
from gepkit.operators import mutation, recombination, segments, transposition
from gepkit.operators.subtrees import Subtree, replace_subtree
from gepkit.search.islands.shared_context import DEFAULT_FUNCTIONS
from gepkit.search.kernels import variation
from gepkit.search.kernels.constant_templates import make_constant_templates

WITH_PSET = [partial(gep.mutate_uniform, ind_pb=0.3), gep.mutate_point]
ON_DC = [
    gep.mutate_uniform_dc,
    gep.invert_dc,
    gep.transpose_dc,
    partial(gep.mutate_rnc_array_dc, rnc_gen=random.random),
]
MUTATIONS = [
    gep.invert,
    gep.is_transpose,
    gep.ris_transpose,
    partial(gep.is_transpose, lengths=(1, 2, 30)),
    partial(gep.ris_transpose, lengths=(1, 2, 30)),
    gep.gene_transpose,
    gep.mutate_uniform_ephemeral,
    gep.mutate_hoist,
    *WITH_PSET,
    *ON_DC,
]
CROSSOVERS = [
    gep.crossover_one_point,
    gep.crossover_two_point,
    gep.crossover_gene,
    gep.crossover_subtree,
]


def make_primitive_set(arities):
    pset = gep.PrimitiveSet("any", ["x", "y"])
    for index, arity in enumerate(arities):
        pset.add_function(lambda *args: sum(args), arity, f"f{index}")
    pset.add_ephemeral_terminal("c", random.random)
    return pset


def format_symbols(individual):
    return " ".join("".join(symbol.name for symbol in gene) for gene in individual)


def sample_outcomes(operator, *parents):
    children = (operator(*copy.deepcopy(parents)) for _ in range(2000))
    return {" | ".join(map(format_symbols, offspring)) for offspring in children}


@pytest.mark.parametrize("operator", MUTATIONS + CROSSOVERS)
def test_operators_accept_a_list_of_genes(operator):
    pset = make_primitive_set([2])
    parents = [
        gep.Chromosome(lambda: gep.GeneDc(pset, 4, random.random, 3), 2)
        for _ in range(1 + (operator in CROSSOVERS))
    ]
    children = []
    for kind in (gep.Chromosome.from_genes, list):
        random.seed(1)
        varied = operator(*map(kind, copy.deepcopy(parents)), *[pset] * (operator in WITH_PSET))
        children.append([*map(list, varied)])
    assert children[0] == children[1]


def test_gene_initialisation_matches_draw_symbol():
    pset = make_primitive_set([1, 2])
    random.seed(1)
    gene = gep.Gene(pset, 50)
    random.seed(1)
    assert gene == [draw_symbol(pset.alphabet, position < 50, random) for position in range(101)]


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    arities=st.lists(st.integers(1, 4), max_size=3),
    head=st.integers(0, 8),
    n_genes=st.integers(1, 4),
    has_dc=st.booleans(),
    n_cells=st.integers(0, 2),
    operators=st.lists(st.sampled_from(MUTATIONS + CROSSOVERS), min_size=1, max_size=40),
)
def test_any_operator_sequence_preserves_gene_validity(
    seed, arities, head, n_genes, has_dc, n_cells, operators
):
    random.seed(seed)
    pset = make_primitive_set(arities)
    if has_dc:
        pset.add_rnc_terminal()
    if n_cells:
        pset.make_cell_set(n_genes).add_function(max, 2)
    options = {"rnc_gen": random.random if has_dc else None, "n_cells": n_cells}
    pair = gep.classic_toolbox(pset, len, head, n_genes, max, maximize=True, **options).population(
        2
    )
    length = head * max(arities, default=1) + 1
    for operator in operators:
        if operator in CROSSOVERS:
            pair = list(operator(*pair))
        elif has_dc or operator not in ON_DC:
            pair = [pair[1], *operator(pair[0], *[pset] * (operator in WITH_PSET))]
        for individual in pair:
            assert len(individual) == n_genes + n_cells
            for gene in individual[:n_genes]:
                assert len(gene) == length + has_dc * (length - head)
                assert all(symbol.arity == 0 for symbol in gene[head:length])
                assert all(
                    symbol.name in {"x", "y", "c", "?", "f0", "f1", "f2"}
                    for symbol in gene[:length]
                )
                assert all(index in range(10) for index in gene[length:])
            for cell in individual[n_genes:]:
                assert all(symbol in pset.cell_set.symbols for symbol in cell[:3])
                assert all(symbol in pset.cell_set.terminals for symbol in cell[3:])
            gep.compile_(individual, pset)(1, 2)
        constants = [
            id(s) for g in pair[0] + pair[1] for s in g if isinstance(s, gep.EphemeralTerminal)
        ]
        assert len(set(constants)) == len(constants)


def test_inversion_reverses_any_head_segment(make_individual):
    assert sample_outcomes(gep.invert, make_individual("+-*abab", head=3)) == {
        "-+*abab",
        "+*-abab",
        "*-+abab",
    }


def test_is_transposition_inserts_after_the_root(make_individual):
    actual = sample_outcomes(
        partial(gep.is_transpose, lengths=[2]), make_individual("+-*abbb", head=3)
    )
    inserted_at_1 = {"++-", "+-*", "+*a", "+ab", "+bb"}
    inserted_at_2 = {"+-+", "+--", "+-*", "+-a", "+-b"}
    assert actual == {head + "abbb" for head in inserted_at_1 | inserted_at_2}


def test_ris_transposition_copies_a_function_to_the_root_of_the_same_gene(make_individual):
    actual = sample_outcomes(
        partial(gep.ris_transpose, lengths=[2]), make_individual("a*baaaa", "bbbbbbb", head=3)
    )
    assert actual == {"*baaaaa bbbbbbb", "a*baaaa bbbbbbb"}


def test_gene_transposition_moves_and_does_not_swap(make_individual):
    assert sample_outcomes(gep.gene_transpose, make_individual("1", "2", "3", head=0)) == {
        "2 1 3",
        "3 1 2",
    }


def test_recombination_cuts_anywhere_and_keeps_positions(make_individual):
    parents = make_individual("1", "2", "3", head=0), make_individual("4", "5", "6", head=0)
    assert sample_outcomes(gep.crossover_one_point, *parents) == {"1 5 6 | 4 2 3", "1 2 6 | 4 5 3"}
    single = {"4 2 3 | 1 5 6", "1 5 3 | 4 2 6", "1 2 6 | 4 5 3"}
    assert sample_outcomes(gep.crossover_gene, *parents) == single
    longer = {"4 5 3 | 1 2 6", "1 5 6 | 4 2 3", "4 5 6 | 1 2 3"}
    assert sample_outcomes(gep.crossover_two_point, *parents) == single | longer


def test_recombination_cuts_inside_genes(make_individual):
    parents = make_individual("+aa", head=1), make_individual("*bb", head=1)
    assert sample_outcomes(gep.crossover_one_point, *parents) == {"+bb | *aa", "+ab | *ba"}


@pytest.mark.parametrize(("ind_pb", "rate"), [("2p", 2 / 22), (0.3, 0.3), (0, 0), (1, 1)])
def test_mutation_rate_is_uniform_across_positions(make_individual, pset, ind_pb, rate):
    mutation_counts = Counter()
    for _ in range(1500):
        (child,) = gep.mutate_uniform(make_individual("7" * 11, "7" * 11), pset, ind_pb)
        mutation_counts.update(
            i for i, symbol in enumerate(child[0] + child[1]) if symbol.name != "7"
        )
    assert [mutation_counts[position] / 1500 for position in range(22)] == pytest.approx(
        [rate] * 22, abs=0.04
    )


@pytest.mark.parametrize("ind_pb", ["2", "p", "-1p", 1.5])
def test_invalid_ind_pb_raises(make_individual, pset, ind_pb):
    with pytest.raises(ValueError, match="ind_pb"):
        gep.mutate_uniform(make_individual("a"), pset, ind_pb)


@given(index=st.integers(0, 5), start=st.integers(0, 6), span=st.integers(1, 6))
def test_insert_segment_handles_overlapping_source_and_target(index, start, span):
    gene = list(range(13))
    expected = (gene[:index] + gene[start : start + span] + gene[index:6])[:6] + gene[6:]
    segments.insert_segment(gene, index, 6, gene, start, span)
    assert gene == expected


@given(seed=st.integers(0, 2**32))
def test_replace_subtree_matches_a_recursive_reference(seed):
    random.seed(seed)
    pset = make_primitive_set([1, 2, 3])
    genes = gep.Gene(pset, 5), gep.Gene(pset, 5)
    recipient, donor = (
        Subtree(g, get_argument_starts(g), random.randrange(len(g.kexpression))) for g in genes
    )

    def format_subtree(tree, position):
        if tree is recipient and position == recipient.root:
            return format_subtree(donor, donor.root)
        arguments = range(tree.starts[position], tree.starts[position + 1])
        return tree.symbols[position].format(
            *(format_subtree(tree, argument) for argument in arguments)
        )

    child = gep.Gene(pset, 40)
    assert replace_subtree(recipient, donor, child, child.shape)
    assert str(child) == format_subtree(recipient, 0)
    last_function = max((i for i, s in enumerate(child.kexpression) if s.arity), default=-1)
    assert replace_subtree(recipient, donor, gep.Gene(pset, 5), make_gene_shape(5, 3)) == (
        last_function < 5
    )


FUNCTION_TOKENS = np.array([tokens.pack_function(builtin_named(n)) for n in ("add", "sin")])


def apply_all_operators(genome, other, alphabet, rng):
    shape = Shape(5, 11)
    for span in range(1, 30):
        mutation.mutate_symbols(genome, shape, alphabet, 0.1, rng)
        mutation.invert_segment(genome, 0, shape.head, rng)
        transposition.transpose_is(genome, shape, 1 + span % 4, rng)
        transposition.transpose_gene(genome, rng)
        recombination.recombine_one_point(genome, other, rng)
        recombination.recombine_two_point(genome, other, rng)
        recombination.recombine_gene(genome, other, rng)


def test_compiled_operators_match_python_operators():
    alphabet = Alphabet(FUNCTION_TOKENS, tokens.INPUT + np.arange(9), 0.5)
    arrays = tokens.INPUT + np.arange(66).reshape(2, 3, 11)
    lists = arrays.tolist()
    apply_all_operators(*lists, alphabet, np.random.default_rng(1))
    numba.njit(apply_all_operators)(*arrays, alphabet, np.random.default_rng(1))
    assert arrays.tolist() == lists


def test_compiled_variation_preserves_gene_validity():
    alphabet = Alphabet(FUNCTION_TOKENS, np.array([tokens.INPUT, tokens.RANDOM_CONSTANT]), 0.6)
    buffers = variation.make_variation_buffers(
        alphabet, make_constant_templates(DEFAULT_FUNCTIONS, BUILTINS)
    )
    rng = np.random.default_rng(2)

    @numba.njit
    def breed_child(buffers, rng):
        is_new = variation.vary_gene(buffers, rng)
        return is_new and (
            rng.random() < 0.9 or variation.insert_constant_template(buffers, 0, 0, 2.0, rng)
        )

    genes, children = buffers.genes, []
    for _ in range(5000):
        if breed_child(buffers, rng):
            children.append(genes[variation.CHILD].copy())
            genes[rng.choice([variation.PARENT, variation.DONOR])] = children[-1]
    is_function = tokens.get_kind(np.array(children)) == tokens.FUNCTION
    assert len(children) > 1000
    assert is_function[:, variation.GENE_SHAPE.head - 1].any()
    assert not is_function[:, variation.GENE_SHAPE.head :].any()
    assert tokens.RANDOM_CONSTANT not in np.array(children)
