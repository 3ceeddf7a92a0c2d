"""Check gepkit against the worked examples of Ferreira's publications.

    python benchmarks/vectors.py DATA

DATA is a directory with `gep-vectors.json`, which describes its own format.
"""

import argparse
import copy
import json
import math
import operator
import random
from functools import partial
from pathlib import Path

import gepkit as gep

FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "Q": math.sqrt,
    "A": operator.and_,
    "O": operator.or_,
    "N": operator.not_,
    "I": lambda test, then, otherwise: then if test else otherwise,
}
OPERATORS = {
    "inversion": gep.invert,
    "is_transposition": gep.is_transpose,
    "ris_transposition": gep.ris_transpose,
    "gene_transposition": gep.gene_transpose,
    "one_point_recombination": gep.crossover_one_point,
    "two_point_recombination": gep.crossover_two_point,
    "gene_recombination": gep.crossover_gene,
    "dc_inversion": gep.invert_dc,
}


def add_functions(pset, arities):
    for name, arity in arities.items():
        pset.add_function(FUNCTIONS[name], arity, name)
    return pset


def make_pset(vector):
    pset = gep.PrimitiveSet(vector["id"], vector["terminals"].replace("?", ""))
    if "?" in vector["terminals"]:
        pset.add_rnc_terminal()
    return add_functions(pset, vector["arities"])


def read_genes(texts, pset, head, constants=None):
    if constants is None:
        return [gep.Gene.from_karva(t, pset, len(t) if head is None else head) for t in texts]
    pairs = zip(texts, constants, strict=False)
    return [gep.GeneDc.from_karva(text, pset, head, array) for text, array in pairs]


def compute_outputs(individual, pset, inputs):
    """Run each output on its own, since some may be undefined."""
    if isinstance(individual, gep.HomeoticChromosome):
        parts = [type(individual).from_genes(individual.adfs, [cell]) for cell in individual.cells]
    else:
        parts = [individual] if individual.linker else individual
    for part in parts:
        try:
            yield gep.to_function(part, pset)(*inputs)
        except ZeroDivisionError, ValueError:
            yield None


def is_program_correct(vector):
    pset = make_pset(vector)
    genes = read_genes(vector["genes"], pset, vector["head"], vector.get("constants"))
    sizes = vector["orf_lengths"] + vector.get("homeotic_orf_lengths", [])
    if vector["kind"] == "homeotic":
        cell_set = add_functions(pset.make_cell_set(len(genes)), vector["homeotic_arities"])
        cells = read_genes(vector["homeotic_genes"], cell_set, vector["homeotic_head"])
        individual = gep.HomeoticChromosome.from_genes(genes, cells)
    else:
        individual = gep.Chromosome.from_genes(genes, FUNCTIONS.get(vector["linker"]))
    is_correct = list(map(len, individual.kexpressions)) == sizes
    for sample in vector["samples"]:
        names = (vector.get("names", {}).get(name, name) for name in pset.input_names)
        outputs = compute_outputs(individual, pset, [sample["inputs"][name] for name in names])
        for actual, expected in zip(outputs, sample["outputs"], strict=True):
            is_undefined = None in (actual, expected)
            is_correct &= (
                actual is expected if is_undefined else math.isclose(actual, expected, rel_tol=1e-9)
            )
    return is_correct


def format_genes(individuals):
    return [["".join(map(str, gene)) for gene in individual] for individual in individuals]


def is_operator_correct(vector):
    """Return whether the operator, with its own random choices, can make the published change."""
    pset = make_pset(vector)
    constants = [range(10)] * 9 if vector["has_dc"] else None
    individuals = [
        gep.Chromosome.from_genes(read_genes(texts, pset, vector["head"], constants))
        for texts in vector["before"]
    ]
    if "changes" in vector["args"]:
        return all(
            is_mutation_reachable(individuals[0], pset, **change)
            for change in vector["args"]["changes"]
        )
    apply = OPERATORS[vector["operator"]]
    return any(
        sorted(format_genes(apply(*copy.deepcopy(individuals)))) == sorted(vector["after"])
        for _ in range(100_000)
    )


def is_mutation_reachable(individual, pset, gene, position, symbol):
    in_dc = position >= individual[gene].shape.length
    mutate = gep.mutate_uniform_dc if in_dc else partial(gep.mutate_uniform, pset=pset)
    children = (mutate(copy.deepcopy(individual))[0] for _ in range(100_000))
    return any(str(child[gene][position]) == symbol for child in children)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    vectors = json.loads((parser.parse_args().data / "gep-vectors.json").read_text())["vectors"]
    random.seed(0)
    checks = {"operator": is_operator_correct}
    failed_ids = [v["id"] for v in vectors if not checks.get(v["kind"], is_program_correct)(v)]
    print(f"{len(vectors) - len(failed_ids)} of {len(vectors)} vectors pass.", *failed_ids)
    raise SystemExit(bool(failed_ids))


if __name__ == "__main__":
    main()
