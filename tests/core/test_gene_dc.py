import copy

import pytest

import gepkit as gep


@pytest.fixture
def make_dc_gene(pset):
    pset.add_rnc_terminal()
    return lambda text, *array, head=2: gep.GeneDc.from_karva(text, pset, head, array)


def test_constants_are_assigned_in_level_order(make_dc_gene, pset):
    gene = make_dc_gene("-*?a?" + "201", 10, 20, 30)
    assert (str(gene), gene.dc, gene.dc_length) == ("-(*(a, 10), 30)", [2, 0, 1], 3)
    assert gep.compile_(gene, pset)(2, 0) == -10


def test_equality_compares_the_constants(make_dc_gene):
    first, second = make_dc_gene("+?aaa000", 1), make_dc_gene("+?aaa000", 2)
    assert first != second
    assert not first.has_same_expression(second)
    assert make_dc_gene("+?aaa000", 1, 5).has_same_expression(make_dc_gene("+?abb110", 7, 1))
    assert not first.has_same_expression(make_dc_gene("-?aaa000", 1))
    clone = copy.deepcopy(first)
    assert clone == first
    clone.rnc_array[0] = 9
    assert first.rnc_array == [1]


def test_inversion_covers_every_dc_position(make_dc_gene):
    (individual,) = gep.invert_dc(gep.Chromosome.from_genes([make_dc_gene("+??01", 1, 2, head=1)]))
    assert individual[0].dc == [1, 0]


def test_gene_crossover_exchanges_the_rnc_arrays(make_dc_gene):
    first, second = (
        gep.Chromosome.from_genes([make_dc_gene("?aaaa000", value)]) for value in (1, 2)
    )
    assert list(map(str, gep.crossover_gene(first, second))) == ["2", "1"]


def test_invalid_use_of_rnc_terminals_or_dc_raises(make_dc_gene, pset):
    with pytest.raises(ValueError, match="GeneDc"):
        gep.Gene(pset, 3)
    with pytest.raises(TypeError, match="GeneDc"):
        gep.invert_dc(gep.Chromosome.from_genes([gep.Gene.from_karva("a", pset, 1)]))
    with pytest.raises(ValueError, match="each below 1"):
        make_dc_gene("?aaaa001", 5)


def test_rnc_terminal_subclass_is_formatted_and_evaluated_as_its_constant():
    class CustomRNCTerminal(gep.RNCTerminal):
        pass

    pset = gep.PrimitiveSet("constant", [])
    pset.terminals.append(CustomRNCTerminal())
    gene = gep.GeneDc(pset, 0, lambda: 7, 1)
    assert (str(gene), gep.compile_(gene, pset)) == ("7", 7)
    with pytest.raises(ValueError, match="only in a GeneDc"):
        gep.Gene(pset, 0)
