"""Evolve a plan that stacks blocks into the word "universal", as in Ferreira's paper.

Sensors and actions are thunks, which a loop can run again and again. The genes run in order.
"""

import random

import gepkit as gep

GOAL = "universal"
stack = ""  # From the bottom up. The other blocks lie on the table.


def count_correct_blocks():
    count = len(stack)
    while not GOAL.startswith(stack[:count]):
        count -= 1
    return count


def get_top_block():
    return stack[-1:]


def get_top_correct_block():
    return stack[: count_correct_blocks()][-1:]


def get_next_needed_block():
    return GOAL[count_correct_blocks() :][:1]


def move_to_stack(block):
    def move_block():
        global stack
        name = block()
        can_move = isinstance(name, str) and name not in stack
        stack += name if can_move else ""
        return can_move and name

    return move_block


def remove_from_stack(block):
    def remove_block():
        global stack
        name = block()
        can_move = isinstance(name, str) and name != "" and name in stack
        stack = stack[:-1] if can_move else stack
        return can_move and name

    return remove_block


def repeat_until(action, predicate):
    """Loop now, and not when called: so each loop runs once, innermost first, before the rest."""
    for _ in range(20):
        action()
        if is_finished := bool(predicate()):
            break
    return lambda: is_finished


pset = gep.PrimitiveSet("blocks", [])
pset.add_function(move_to_stack, 1, "C")
pset.add_function(remove_from_stack, 1, "R")
pset.add_function(lambda test: lambda: not test(), 1, "N")
pset.add_function(repeat_until, 2, "A")
for name, sensor in {
    "u": get_top_block,
    "t": get_top_correct_block,
    "p": get_next_needed_block,
}.items():
    pset.add_symbol_terminal(name, sensor)


def compute_score(individual, cases):
    """Give 1 for an empty stack, 2 for a correct start of the word, and 3 for all of it."""
    global stack
    plans, points = [gep.to_function(gene, pset) for gene in individual], 0
    for stack in cases:
        for plan in plans:
            plan()()
        points += (stack == GOAL) + (stack != "") + 1 if GOAL.startswith(stack) else 0
    return (points,)


def generate_cases():
    return ["".join(random.sample(GOAL, height)) for height in range(len(GOAL) + 1)]


def run_evolution():
    """Return the best individual of individual run, and whether it is perfect."""
    cases = generate_cases()
    toolbox = gep.classic_toolbox(
        pset,
        lambda individual: compute_score(individual, cases),
        4,
        3,
        None,
        maximize=True,
        lengths=[1],
    )
    toolbox.register("mut_uniform", gep.mutate_uniform, pset=pset, ind_pb=0.074)
    toolbox.pbs.update(mut_invert=0, mut_gene=0, cx_1p=0.1, cx_2p=0, cx_gene=0.7)
    evolution = gep.Evolution(toolbox.population(30), toolbox)
    while evolution.generation < 100 and not evolution.has_reached(30):
        cases[:] = generate_cases()
        evolution.step(rescore=True)
    return evolution.best, evolution.has_reached(30)


if __name__ == "__main__":
    random.seed(0)
    unseen = [case for _ in range(20) for case in generate_cases()]
    best, _ = run_evolution()
    while compute_score(best, unseen) != (3 * len(unseen),):
        best, _ = run_evolution()
    print("Plan:", *best)
    stack = "unrevl"
    for gene in best:
        gep.to_function(gene, pset)()()
    print(f"From 'unrevl' it builds {stack!r}.")
