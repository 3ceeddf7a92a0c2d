import operator
import random

import numpy as np
import pytest

import gepkit as gep


def test_duplicate_symbol_name_raises(pset):
    with pytest.raises(ValueError, match="already has a symbol 'a'"):
        pset.add_function(abs, 1, "a")
    with pytest.raises(ValueError, match="already has a symbol 'a'"):
        pset.add_ephemeral_terminal("a", random.random)
    with pytest.raises(ValueError, match="already has a symbol 'a'"):
        gep.PrimitiveSet("twice", ["a", "b", "a"])


def test_adding_an_ephemeral_terminal_twice_doubles_its_weight(pset):
    pset.add_ephemeral_terminal("k", random.random)
    names = [symbol.name for symbol in gep.Gene(pset, 500).tail]
    assert 0.45 < names.count("k") / len(names) < 0.55


def test_removing_a_terminal_invalidates_the_rnc_cache(pset):
    pset.add_rnc_terminal()
    with pytest.raises(ValueError, match="only in a GeneDc"):
        gep.Gene(pset, 3)
    pset.terminals.pop()
    pset.add_symbol_terminal("?", 1)
    gep.Gene(pset, 3).validate()


def test_fractional_power_of_a_negative_base_is_nan():
    pset = gep.PrimitiveSet("power", ["x"])
    pset.add_function(operator.pow, 2)
    function = gep.compile_(gep.Gene.from_karva("pow x 0.5", pset, 1), pset)
    assert function(4.0) == 2
    assert np.isnan(function(-8.0))
