"""Binding the missing functions of loaded individuals to those of a toolbox."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from gepkit.core.chromosome import Chromosome
from gepkit.core.missing import is_missing, walk_objects
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import EphemeralTerminal, Function
from gepkit.toolbox.state.interpreter import preserve_random_state


def bind_functions(individuals: Iterable[Any], toolbox: Any) -> None:
    """Replace the `MissingFunction`s for which `toolbox` has a function."""
    chromosomes = [individual for individual in individuals if isinstance(individual, Chromosome)]
    symbols = [*chain.from_iterable(chain.from_iterable(chromosomes))]
    _bind_symbols(symbols, EphemeralTerminal, "generator", toolbox)
    _bind_symbols(symbols, Function, "function", toolbox)
    _bind_linker([item for item in chromosomes if is_missing(item.linker)], toolbox)


def _bind_symbols(symbols: list[Any], symbol_type: Any, attribute: str, toolbox: Any) -> None:
    """Match by name with the symbols of any primitive set that is registered in `toolbox`."""
    unbound = [s for s in symbols if type(s) is symbol_type and is_missing(getattr(s, attribute))]
    if not unbound:
        return
    functions: dict[str, Any] = {}
    for pset in walk_objects(toolbox):
        for symbol in pset.symbols if issubclass(type(pset), PrimitiveSet) else ():
            if type(symbol) is symbol_type:
                functions.setdefault(symbol.name, getattr(symbol, attribute))
    for symbol in unbound:
        if symbol.name in functions:
            setattr(symbol, attribute, functions[symbol.name])


def _bind_linker(unbound: list[Any], toolbox: Any) -> None:
    """Use the linker of `toolbox.individual()`, if only one is missing and the names match."""
    if len({item.linker for item in unbound}) != 1 or not hasattr(toolbox, "individual"):
        return
    with preserve_random_state():
        linker = getattr(toolbox.individual(), "linker", None)
    names = {getattr(function, "__name__", None) for function in (linker, unbound[0].linker)}
    if linker is not None and len(names) == 1:
        for individual in unbound:
            individual.linker = linker
