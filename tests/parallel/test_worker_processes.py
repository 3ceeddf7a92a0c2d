"""Serializing a toolbox's functions for other processes, and stopping the epochs there."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from typing import TYPE_CHECKING

import pytest

import gepkit as gep
from gepkit.parallel.executors import ExecutorWorkers
from gepkit.toolbox.migration import Ring, run_epoch

if TYPE_CHECKING:
    from numbers import Real


@pytest.mark.parametrize(
    "method", sorted({"forkserver", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_functions_defined_under_the_main_guard_run_in_a_pool(tmp_path, method):
    (tmp_path / "script.py").write_text(f"""\
import multiprocessing, random, threading
import gepkit as gep

def evaluate(individual, pset):
    return (gep.compile_(individual, pset)(2.0),)

if __name__ == "__main__":
    lock = threading.Lock()

    def draw_constant():
        with lock:  # It cannot be pickled by value, and no worker needs it.
            return random.random()

    def subtract(a, b):
        return a - b

    pset = gep.PrimitiveSet("guarded", ["x"])
    pset.add_function(subtract, 2)
    pset.add_ephemeral_terminal("c", draw_constant)
    toolbox = gep.classic_toolbox(pset, len, 3, 2, subtract, maximize=True)
    toolbox.register("evaluate", evaluate, pset=pset)
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        toolbox.register("map", pool.map)
        population, _ = gep.gep_simple(toolbox.population(10), toolbox, 2)
    for individual in population:
        assert individual.fitness.values == toolbox.evaluate(individual)
""")
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=120)


def test_functions_with_unresolvable_annotations_are_serialized():
    def add(a: Real, b: Real = 0, *, scale: Real = 1) -> Real:
        return scale * (a + b)

    def link_genes(a: Real, b: Real) -> Real:
        return add(a, b)

    class Individual(gep.Chromosome):
        weight: Real = 2

        def __init__(self, gene_gen: Real, n_genes: Real, linker: Real) -> None:
            super().__init__(gene_gen, n_genes, linker)

    def evaluate(individual: Real) -> tuple[Real]:
        return (Individual.weight * gep.compile_(individual, pset)(2.0),)

    pset = gep.PrimitiveSet("annotated", ["x"])
    pset.add_function(add, 2)
    toolbox = gep.classic_toolbox(pset, evaluate, 2, 3, link_genes, maximize=True)
    assert len(Individual.from_genes([toolbox.gene()] * 3, link_genes)) == 3
    assert gep.own_function(link_genes).arity == 2
    with ProcessPoolExecutor(1) as pool:
        toolbox.register("map", pool.map)
        population, _ = gep.gep_simple(toolbox.population(5), toolbox, 1, verbose=False)
    assert all(individual.fitness.values == evaluate(individual) for individual in population)


def test_cancelled_epoch_stops_at_the_next_evaluation(toolbox):
    evaluated = []
    toolbox.register("evaluate", lambda individual: evaluated.append(individual) or (1.0,))
    ring = Ring([toolbox.population(50)], toolbox, {})
    with pytest.raises(InterruptedError):
        run_epoch(
            ring.build_context(is_remote=False),
            ring.create_requests(10, 0)[0],
            lambda: len(evaluated) >= 3,
        )
    assert len(evaluated) == 3


def test_keyboard_interrupt_in_a_worker_stops_the_queued_epochs():
    def run_until_interrupted(context, request, is_stopped):
        if request == "interrupted":
            raise KeyboardInterrupt
        return is_stopped()

    with (
        ProcessPoolExecutor(1) as executor,
        ExecutorWorkers(executor).open_session(
            run_until_interrupted, None, threading.Event()
        ) as submit,
    ):
        before, interrupted, after = map(submit, ["before", "interrupted", "after"])
        with pytest.raises(KeyboardInterrupt):
            interrupted()
        assert (before(), after()) == (False, True)
