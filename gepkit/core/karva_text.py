"""Parsing the symbols of a gene from text."""

import math
import random
import re
from collections.abc import Sequence
from operator import length_hint
from typing import Any

from gepkit.core.alphabet import instantiate_symbol
from gepkit.core.karva import check_count
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import ConstantTerminal, GeneOutput, Primitive

type KarvaText = str | Sequence[str]

_MAX_TEXT_LENGTH = 2_000_000
_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def split_names(text: KarvaText, pset: PrimitiveSet, gene_length: int) -> list[str]:
    """Split at whitespace or, if `text` is one word that is not a symbol, into characters."""
    check_count("The length of the Karva text", length_hint(text), 0, _MAX_TEXT_LENGTH)
    names = text.split() if isinstance(text, str) else list(text)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"text must be a string or a list of symbol names; got {text!r}.")
    if len(names) != 1 or gene_length == 1 or not isinstance(text, str):
        return names
    word, symbols = names[0], _index_symbols(pset)
    # If such a number were split into digits, all but the first would be noncoding.
    is_one_number = _NUMBER.fullmatch(word) and word[0] not in symbols and len(word) != gene_length
    return names if word in symbols or is_one_number else list(word)


def parse_symbols(names: list[str], pset: PrimitiveSet) -> list[Any]:
    """Look up each name, or else parse it as a number. In a cell set, `0` is short for `ADF0`."""
    known = _index_symbols(pset)
    return [
        instantiate_symbol(known[name], random) if name in known else _parse_constant(name, pset)
        for name in names
    ]


def _index_symbols(pset: PrimitiveSet) -> dict[str, Primitive]:
    """Map names to symbols. An input or a function shadows a constant with the same name."""
    adfs = {str(adf.index): adf for adf in pset.terminals if isinstance(adf, GeneOutput)}
    symbols = sorted(pset.symbols, key=lambda symbol: not isinstance(symbol, ConstantTerminal))
    return adfs | {symbol.name: symbol for symbol in symbols}


def _parse_constant(name: str, pset: PrimitiveSet) -> ConstantTerminal:
    if not _NUMBER.fullmatch(name) or math.isinf(float(name)):
        raise ValueError(
            f"{name!r} is not a number or a symbol of primitive set {pset.name!r}. "
            f"Its symbols are: {' '.join(_index_symbols(pset))}"
        )
    if name.isdecimal() and GeneOutput(0) in pset.terminals:
        raise ValueError(f"There is no ADF{name}. For the constant, write {name}.0.")
    return ConstantTerminal(int(name) if _INTEGER.fullmatch(name) else float(name))
