import copy
from collections import Counter

import pytest

import gepkit as gep
from gepkit.core.karva import fold_tree


def list_leaf_depths(gene):
    return fold_tree(gene, lambda _, below: [d + 1 for depths in below for d in depths] or [0])


def test_ramped_half_and_half_covers_both_methods_and_all_depths(pset):
    depths = [list_leaf_depths(gep.ramped_half_and_half(pset, 15, 2, 4)) for _ in range(600)]
    full = Counter(leaves[0] for leaves in depths if len(set(leaves)) == 1)
    assert max(map(max, depths)) == 4
    assert all(full[depth] > 70 for depth in (2, 3, 4))
    assert sum(len(set(leaves)) > 1 for leaves in depths) > 70


@pytest.mark.parametrize("head", [0, 1, 3, 40])
def test_ramped_gene_is_valid_and_has_distinct_constants(pset, head):
    genes = [gep.ramped_half_and_half(pset, head) for _ in range(50)]
    for gene in genes:
        gene.validate()
        assert (gene.head_length, len(gene)) == (head, 2 * head + 1)
    values = [symbol.value for gene in genes for symbol in gene if symbol.name == "k"]
    assert len(set(values)) == len(values) > 0
    pset.add_rnc_terminal()
    with pytest.raises(ValueError, match="only in a GeneDc"):
        gep.ramped_half_and_half(pset, head)


def collect_results(operator, *parents):
    return {" | ".join(str(c[0]) for c in operator(*copy.deepcopy(parents))) for _ in range(1000)}


def test_hoist_replaces_subtree_by_descendant(make_individual):
    expected = {"Q(a)", "a", "b", "+(a, b)", "+(Q(a), b)"}
    assert collect_results(gep.mutate_hoist, make_individual("+Qba")) | {"+(Q(a), b)"} == expected


def test_subtree_crossover_exchanges_complete_subtrees(make_individual):
    actual = collect_results(gep.crossover_subtree, make_individual("Qa"), make_individual("-12"))
    assert actual == {
        *("-(1, 2) | Q(a)", "1 | -(Q(a), 2)", "2 | -(1, Q(a))"),
        *("Q(-(1, 2)) | a", "Q(1) | -(a, 2)", "Q(2) | -(1, a)"),
    }


def test_point_mutation_preserves_arities(make_individual, pset):
    changed = 0
    for _ in range(100):
        (child,) = gep.mutate_point(make_individual("+Q-abb"), pset)
        assert [symbol.arity for symbol in child[0].kexpression] == [2, 1, 2, 0, 0, 0]
        changed += child != make_individual("+Q-abb")
    assert changed > 50
