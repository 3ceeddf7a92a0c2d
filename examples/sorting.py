"""Evolve a program that sorts N numbers, out of one function with a side effect.

    python examples/sorting.py [N]

The genes run in order. Among programs that sort, the one with the fewest comparisons is the best.
"""

import itertools
import random
import sys

import gepkit as gep

MIN_KNOWN_COMPARISONS = {2: 1, 3: 3, 4: 5, 5: 9, 6: 12, 7: 16, 8: 19, 9: 25, 10: 29}
vector = []  # What the program works on.


def compare_exchange(i, j):
    """Swap two elements if the first is the smaller, and return the second index."""
    if vector[i] < vector[j]:
        vector[i], vector[j] = vector[j], vector[i]
    return j


def count_sorted(individual, pset, cases):
    """Count the cases that an individual leaves in ascending order."""
    program, count = gep.to_function(individual, pset), 0
    for vector[:] in cases:
        program()
        count += vector == sorted(vector)
    return count


def count_comparisons(individual):
    return sum(symbol.arity > 0 for gene in individual.kexpressions for symbol in gene)


def make_pset(n):
    pset = gep.PrimitiveSet("sorting", input_names=[])
    pset.add_function(compare_exchange, 2, name="c")
    for index in range(n):
        pset.add_constant_terminal(index)
    return pset


def main(n=4):
    pset = make_pset(n)
    # By the zero-one principle, whatever sorts these sorts everything.
    cases = [case for case in itertools.product((0, 1), repeat=n) if 0 < sum(case) < n]

    def compute_score(sorted_count, comparisons):
        return sorted_count + (1 / comparisons if sorted_count == len(cases) else 0)

    def evaluate_program(individual):
        return (
            compute_score(count_sorted(individual, pset, cases), count_comparisons(individual)),
        )

    toolbox = gep.classic_toolbox(pset, evaluate_program, 3, n * (n - 1) // 2, None, maximize=True)
    toolbox.register("select", gep.select_tournament, tournsize=3)
    evolution = gep.Evolution(toolbox.population(200), toolbox, deterministic=True)
    evolution.run(
        1000, target=compute_score(len(cases), MIN_KNOWN_COMPARISONS.get(n, 1)), max_stall=200
    )
    best = evolution.best
    print("Program:", *(gene for gene in best if gene[0].arity))
    sorted_count = count_sorted(best, pset, cases)
    print(
        f"With {count_comparisons(best)} comparisons it sorts {sorted_count} of {len(cases)} cases."
    )


if __name__ == "__main__":
    random.seed(0)
    main(*map(int, sys.argv[1:]))
