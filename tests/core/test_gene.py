import copy

import pytest
from deap import creator

import gepkit as gep


@pytest.mark.parametrize(("arity", "head", "tail"), [(1, 4, 1), (2, 7, 8), (3, 5, 11), (2, 0, 1)])
def test_tail_is_long_enough_for_any_head(arity, head, tail):
    pset = gep.PrimitiveSet("any", ["x"])
    pset.add_function(lambda *args: sum(args), arity, "f")
    gene = gep.Gene(pset, head)
    assert (len(gene.head), len(gene.tail)) == (head, tail)
    gene[:head] = pset.functions * head
    assert len(gene.kexpression) == len(gene)


def test_gene_decodes_in_level_order(pset):
    gene = gep.Gene.from_karva("*Q-+baabbab", pset, 5)
    assert str(gene) == "*(Q(+(a, b)), -(b, a))"
    assert str(gene.kexpression) == "[*, Q, -, +, b, a, a, b]"
    assert gep.compile_(gene, pset)(2, 7) == 15
    assert gep.compile_(gene, pset)(b=7, a=2) == 15


def test_calling_init_again_replaces_the_symbols(pset):
    gene = gep.Gene(pset, 3)
    gene.__init__(pset, 2)
    assert len(gene) == 5


def test_each_ephemeral_constant_draws_a_separate_value(make_individual):
    gene = make_individual("+kk")[0]
    assert gene[1].value != gene[2].value


@pytest.mark.parametrize(
    ("base", "text", "rest"), [(gep.Gene, "+ab", ()), (gep.GeneDc, "+ab00", ([1],))]
)
def test_from_karva_initialises_creator_attributes_per_instance(pset, base, text, rest):
    name = f"Scored{base.__name__}"
    creator.create(name, base, fitness=creator.LowerIsBetter, notes=list, label="static")
    first, second = (getattr(creator, name).from_karva(text, pset, 1, *rest) for _ in range(2))
    first.fitness.values = (1.0,)
    first.notes.append("seen")
    assert (second.fitness.valid, second.notes, second.label) == (False, [], "static")
    assert copy.deepcopy(first).fitness.values == (1.0,)


@pytest.mark.parametrize("base", [gep.Gene, gep.GeneDc])
def test_overriding_kexpression_raises(base):
    with pytest.raises(TypeError, match="Mirrored cannot override kexpression"):
        type("Mirrored", (base,), {"kexpression": property(reversed)})


def test_expression_comparison_ignores_noncoding_symbols(make_individual):
    gene, equivalent, longer, shorter = make_individual("+abaa", "+abbb", "+aQb", "a")
    assert gene.has_same_expression(equivalent)
    assert not gene.has_same_expression(longer)
    assert not gene.has_same_expression(shorter)
