"""Evaluating programs in both tiers: interpreted, and compiled to bytecode."""

import datetime
import operator
import pickle
import warnings
import weakref

import cloudpickle
import numpy as np
import pytest

import gepkit as gep
from gepkit.core.codegen.program import INLINE_THRESHOLD
from gepkit.core.codegen.runners import MAX_COMPILED_DEPTH, get_runner
from gepkit.core.genotype import fold_outputs
from gepkit.functions import protected_div

N_CALLS = INLINE_THRESHOLD + 10


@pytest.fixture(autouse=True)
def _empty_runner_cache():
    get_runner.cache_clear()


def make_logging_function(name, log):
    def format_call(*arguments):
        log.append(text := f"{name}({', '.join(map(str, arguments))})")
        return text

    format_call.__name__ = name
    return format_call


@pytest.mark.parametrize("kind", ["linked", "unlinked", "Dc", "homeotic"])
def test_both_tiers_make_the_same_calls_in_the_same_order(kind):
    log = []
    pset = gep.PrimitiveSet("text", ["slots", "v0"])
    for arity, name in enumerate("fgh", start=1):
        pset.add_function(make_logging_function(name, log), arity)
    pset.add_symbol_terminal("tree", "tree")
    pset.add_ephemeral_terminal("k", iter(range(10**6)).__next__)
    if kind == "Dc":
        pset.add_rnc_terminal()
    cells = pset.make_cell_set(3)
    cells.add_function(make_logging_function("cell", log), 2)
    cells.add_constant_terminal(-1)

    def make_gene():
        if kind == "Dc":
            return gep.GeneDc(pset, 5, iter(range(9)).__next__, 9)
        return gep.Gene(pset, 5)

    for _ in range(10):
        if kind == "homeotic":
            individual = gep.HomeoticChromosome(make_gene, 3, lambda: gep.Gene(cells, 3), 2)
        else:
            individual = gep.Chromosome(
                make_gene, 3, make_logging_function("link", log) if kind != "unlinked" else None
            )
        expected = fold_outputs(individual, lambda symbol, arguments: symbol.format(*arguments))
        function, logs = gep.compile_(individual, pset), set()
        for _ in range(N_CALLS):
            log.clear()
            outputs = function("slots", "v0")
            assert [*map(str, outputs if type(outputs) is tuple else [outputs])] == expected
            logs.add(tuple(log))
        assert len(logs) == 1


def test_cached_runner_stores_no_symbols(make_individual, pset):
    individual = make_individual("+ka", "*ab")
    for _ in range(N_CALLS):
        gep.compile_(individual, pset)(2, 3)
    individual[0][1].value = 10
    assert gep.compile_(individual, pset)(2, 3) == 18
    individual[1][0] = individual[0][0]
    assert gep.compile_(individual, pset)(2, 3) == 17
    individual.linker = operator.sub
    earlier = gep.compile_(individual, pset)
    pset.globals["+"] = operator.mul
    assert (earlier(2, 3), gep.compile_(individual, pset)(2, 3)) == (7, 14)


def test_programs_are_reentrant():
    pset = gep.PrimitiveSet("recursive", ["n"])
    pset.add_function(operator.add, 2, "+")
    pset.add_function(lambda n: n and triangle(n - 1), 1, "T")
    triangle = gep.compile_(gep.Gene.from_karva("+Tnn", pset, 2), pset)
    assert [triangle(n) for n in range(30)] == [n * (n + 1) // 2 for n in range(30)]


def test_intermediate_values_are_released_after_use():
    class Intermediate:
        pass

    live_objects, counts = weakref.WeakSet(), []

    def allocate_result(_):
        counts.append(len(live_objects))
        live_objects.add(result := Intermediate())
        return result

    pset = gep.PrimitiveSet("chain", ["x"])
    pset.add_function(allocate_result, 1, "f")
    function = gep.compile_(gep.Gene.from_karva("fffffx", pset, 5), pset)
    for _ in range(N_CALLS):
        function(0)
    assert max(counts) == 1


@pytest.mark.parametrize("n_calls", [MAX_COMPILED_DEPTH - 1, MAX_COMPILED_DEPTH])
def test_trees_at_the_compiled_depth_limit_evaluate(pset, n_calls):
    gene = gep.Gene.from_karva("+" + "+a" * (n_calls - 1) + "aa", pset, 2 * n_calls)
    function = gep.compile_(gene, pset)
    assert {function(1, 0) for _ in range(N_CALLS)} == {n_calls + 1}


@pytest.mark.parametrize("n_calls", [0, N_CALLS])
def test_programs_round_trip_through_cloudpickle(make_individual, pset, n_calls):
    function = gep.compile_(make_individual("-ab", "*a3"), pset)
    for _ in range(n_calls):
        function(2, 1)
    restored = pickle.loads(cloudpickle.dumps(function))
    assert {restored(2, 1) for _ in range(N_CALLS)} == {7}


def test_unknown_function_or_incomplete_expression_raises(make_individual, pset):
    with pytest.raises(ValueError, match="'Q' is not in primitive set 'other'"):
        gep.compile_(make_individual("Qa"), gep.PrimitiveSet("other", ["a"]))
    with pytest.raises(ValueError, match="ends before"):
        gep.compile_(gep.KExpression(make_individual("+ab")[0][:2]), pset)


def test_c_function_that_imports_is_callable_in_both_tiers():
    pset = gep.PrimitiveSet("dates", ["d"])
    pset.add_function(operator.methodcaller("strftime", "%Y"), 1, "Y")
    function = gep.compile_(gep.Gene.from_karva("Yd", pset, 1), pset)
    assert {function(datetime.date(2000, 1, 1)) for _ in range(N_CALLS)} == {"2000"}


def test_warning_is_shown_once_per_tier():
    pset = gep.PrimitiveSet("arrays", ["x"])
    pset.add_function(np.divide, 2, "/")
    with warnings.catch_warnings(record=True, action="default") as shown:
        for text in ("/xx", "//xxx", "/x/xx", "///xxxx"):
            function = gep.compile_(gep.Gene.from_karva(text, pset, 3), pset)
            for _ in range(N_CALLS):
                function(np.zeros(1))
    assert len(shown) == 2  # One from the interpreter, and one from all bytecode.


def test_arguments_are_evaluated_left_to_right_depth_first():
    calls = []
    pset = gep.PrimitiveSet("effects", [])
    pset.add_function(lambda left, right: calls.append((left, right)) or left + right, 2, "f")
    gep.to_function(gep.Gene.from_karva("f f f f 1 2 3 4 5", pset, 4), pset)()
    assert calls == [(4, 5), (9, 1), (2, 3), (10, 5)]


def test_tree_depth_can_exceed_the_recursion_limit():
    pset = gep.PrimitiveSet("deep", ["x"])
    pset.add_function(operator.neg, 1)
    gene = gep.Gene.from_karva("neg " * 3001 + "x", pset, 3001)
    function = gep.compile_(gene, pset)
    assert [function(x) for x in range(N_CALLS)] == [-x for x in range(N_CALLS)]
    assert gep.Model.from_individual(gene, pset).predict([[2]]) == [-2]


@pytest.mark.parametrize("linker", [operator.sub, None, lambda *outputs: outputs[::-1]])
def test_compiled_and_interpreted_results_are_equal(pset, linker):
    pset.globals["/"] = protected_div
    pset.add_symbol_terminal("half", 0.5)
    for _ in range(50):
        function = gep.compile_(gep.Chromosome(lambda: gep.Gene(pset, 6), 3, linker), pset)
        assert len({function(2.0, 3.0) for _ in range(N_CALLS)}) == 1
        assert function(b=3.0, a=2.0) == function(2.0, 3.0)


def test_program_captures_constants_at_compile_time(make_individual, pset):
    individual = make_individual("+ka")
    function, value = gep.compile_(individual, pset), individual[0][1].value
    individual[0][1].value = 100
    assert function(0, 0) == value


@pytest.mark.parametrize("value", [np.float64(1.5), np.inf, True, "text"])
def test_compile_returns_the_value_for_one_gene_without_inputs(value):
    pset = gep.PrimitiveSet("constant", [])
    pset.add_constant_terminal(value)
    assert gep.compile_(gep.Chromosome(lambda: gep.Gene(pset, 0), 1), pset) is value


def test_terminal_from_another_primitive_set_raises(make_individual):
    with pytest.raises(ValueError, match="'b' is not in primitive set 'small'"):
        gep.compile_(make_individual("b"), gep.PrimitiveSet("small", ["a"]))
