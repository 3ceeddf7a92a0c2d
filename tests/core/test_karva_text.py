"""Parsing genes: any text gives a valid gene or a specific error, and round trips are exact."""

import operator
import random
import re

import pytest
from deap import creator
from hypothesis import given
from hypothesis import strategies as st

import gepkit as gep

UNUSUAL_NAMES = ["+", "-", "a", "é", "1", "1.5", "ab", "nan", "w/c ratio", " ", "", "²", "\n", "a'"]
TOKENS = [*UNUSUAL_NAMES, "?", "0", "7", "-2", "1e999", "1_0", "٣", "9" * 5000, "ADF0", ".", "\0"]
EXPECTED_ERRORS = re.compile(
    "is not a number or a symbol|text has|expression ends|in the tail|There is no ADF"
    "|text must have|Dc domain must have|only in a GeneDc"
)
CONSTANTS = [0.5, -1, 3]


def make_setup(names, kind, head):
    """Return a primitive set with the given names, a gene factory and a gene parser."""
    pset = gep.PrimitiveSet("odd", names[2:])
    if kind == "cell":
        pset = pset.make_cell_set(3)
    pset.add_function(operator.add, 2, names[0])
    pset.add_function(operator.neg, 1, names[1])
    if kind != "Dc":
        return pset, lambda: gep.Gene(pset, head), lambda t: gep.Gene.from_karva(t, pset, head)
    pset.add_rnc_terminal()
    return (
        pset,
        lambda: gep.GeneDc(pset, head, iter(CONSTANTS).__next__, len(CONSTANTS)),
        lambda text: gep.GeneDc.from_karva(text, pset, head, CONSTANTS),
    )


SETUPS = st.builds(
    make_setup,
    st.lists(st.sampled_from(UNUSUAL_NAMES), min_size=3, max_size=5, unique=True),
    st.sampled_from(["default", "Dc", "cell"]),
    st.integers(0, 4),
)


@given(SETUPS, st.integers(0, 2**32))
def test_formatting_and_parsing_round_trip(setup, seed):
    _, make_gene, parse_gene = setup
    random.seed(seed)
    gene = make_gene()
    names = [*map(str, gene)]
    assert parse_gene(names) == gene
    if all(name.split() == [name] for name in names):
        assert parse_gene(" ".join(names)) == gene
    if not gene.has_dc:
        assert parse_gene(names[: len(gene.kexpression)]).kexpression == gene.kexpression


@given(SETUPS, st.integers(0, 2**32))
def test_corrupted_text_parses_to_a_valid_gene_or_raises(setup, seed):
    _, make_gene, parse_gene = setup
    random.seed(seed)
    for _ in range(20):
        names = [*map(str, make_gene())]
        start = random.randrange(len(names))
        names[start : start + random.randrange(3)] = random.choices(TOKENS, k=random.randrange(3))
        try:
            gene = parse_gene(random.choice([" ", "", "\t"]).join(names))
        except ValueError as error:
            assert EXPECTED_ERRORS.search(str(error))
        else:
            gene.validate()
            assert (len(gene), gene.shape) == (len(make_gene()), make_gene().shape)


@pytest.mark.parametrize(
    ("text", "formula"),
    [("12", "12"), ("2.5", "2.5"), ("-12", "-(1, 2)"), ("a+", "a"), ("+ 1e-3 -2", "+(0.001, -2)")],
)
def test_numbers_and_noncoding_functions_are_parsed(pset, text, formula):
    assert str(gep.Gene.from_karva(text, pset, 3)) == formula


@pytest.mark.parametrize("word", ["nan", "inf", "Infinity", "1e999", "1_0"])
def test_non_finite_or_malformed_number_raises(pset, word):
    with pytest.raises(ValueError, match="not a number or a symbol"):
        gep.Gene.from_karva(f"+ a {word}", pset, 3)


def test_out_of_range_adf_index_is_not_parsed_as_a_constant(pset):
    cells = pset.make_cell_set(2)
    cells.add_function(operator.add, 2, "+")
    with pytest.raises(ValueError, match="no ADF2"):
        gep.Gene.from_karva("+02", cells, 1)
    assert str(gep.Gene.from_karva("+ 0 2.0", cells, 1)) == "+(ADF0, 2.0)"


def test_input_shadows_a_constant_with_the_same_name():
    pset = gep.PrimitiveSet("numbered", ["0", "1"])
    pset.add_constant_terminal(1)
    assert gep.compile_(gep.Gene.from_karva("1", pset, 0), pset)(5, 7) == 7


def test_alternative_constructors_create_separate_fitness_instances(pset):
    class Fixed(gep.Chromosome):
        def __init__(self):
            super().__init__(lambda: gep.Gene(pset, 1), 1)

    creator.create("ScoredFixed", Fixed, fitness=creator.LowerIsBetter)
    creator.create("ScoredGene", gep.Gene, fitness=creator.LowerIsBetter)
    genes = [creator.ScoredGene.from_karva("+ab", pset, 1) for _ in range(2)]
    for first, second in genes, [creator.ScoredFixed.from_genes([gene]) for gene in genes]:
        first.fitness.values = (1,)
        assert not second.fitness.valid


@pytest.mark.parametrize(
    ("parameter", "create"),
    [
        ("head_length", lambda pset, size: gep.Gene(pset, size)),
        ("head_length", lambda pset, size: gep.Gene.from_karva("a", pset, size)),
        ("head_length", gep.generate_genome),
        ("head_length", gep.ramped_half_and_half),
        ("head_length", lambda pset, size: gep.Model.parse("a").to_chromosome(pset, size)),
        ("rnc_array_length", lambda pset, size: gep.GeneDc(pset, 2, random.random, size)),
        ("n_genes", lambda pset, size: gep.Chromosome(list, size)),
        (
            "n_cells",
            lambda pset, size: gep.HomeoticChromosome(lambda: gep.Gene(pset, 1), 1, list, size),
        ),
        ("n_adfs", gep.PrimitiveSet.make_cell_set),
    ],
)
def test_size_above_the_limit_raises(pset, parameter, create):
    with pytest.raises(ValueError, match=f"{parameter} is 1000000000000, .* at most 100,000"):
        create(pset, 10**12)


def test_gene_length_and_text_length_are_limited(pset):
    assert len(gep.Gene.from_karva("Q" * 100_000 + "a", pset, 100_000)) == 200_001
    for text in ("a" * 2_000_001, ["a"] * 2_000_001):
        with pytest.raises(ValueError, match=r"Karva text is 2000001, .* at most 2,000,000"):
            gep.Gene.from_karva(text, pset, 5)
    pset.add_function(max, 500)
    with pytest.raises(ValueError, match=r"max_arity=500 .* at most 1,000,000"):
        gep.Gene(pset, 10_000)


def test_parser_accepts_arbitrary_names_and_numbers():
    pset = gep.PrimitiveSet("odd", ["lambda", "w/c"])
    pset.add_function(operator.mul, 2, "times")
    gene = gep.Gene.from_karva("times times w/c lambda -1.5", pset, 3)
    assert gep.compile_(gene, pset)(2, 3) == -9


@pytest.mark.parametrize(
    ("text", "cause"),
    [("+ab+a", "in the tail"), ("+az", "'z' is not"), ("++a", "ends before"), ("aaaaaa", "only 5")],
)
def test_invalid_text_raises_a_specific_error(pset, text, cause):
    with pytest.raises(ValueError, match=cause):
        gep.Gene.from_karva(text, pset, 2)
