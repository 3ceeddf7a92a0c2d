"""Making the genetic operators callable from compiled code."""

import inspect
from typing import Any

from gepkit.core import alphabet
from gepkit.engine.jit import compile_callee, substitute_function
from gepkit.operators import dc, mutation, recombination, segments, subtrees, transposition


def compile_operators() -> None:
    """Register the operators' functions, except those that the caller must substitute."""
    for module in (alphabet, dc, mutation, recombination, subtrees, transposition):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            is_local = function.__module__ == module.__name__
            if is_local and function is not alphabet.instantiate_symbol:
                compile_callee(function)


@substitute_function(segments.reverse_segment)
def _reverse_segment(gene: Any, start: int, stop: int) -> None:
    left, right = start, stop - 1
    while left < right:
        gene[left], gene[right] = gene[right], gene[left]
        left, right = left + 1, right - 1


@substitute_function(segments.insert_segment)
def _insert_segment(gene: Any, at: int, end: int, source: Any, start: int, span: int) -> None:
    """Copy the segment over the symbols that are discarded, then rotate it to index `at`."""
    span = min(span, end - at)
    copy_start = end - span
    for step in range(span):
        offset = step if copy_start <= start else span - 1 - step
        gene[copy_start + offset] = source[start + offset]
    for left, right in ((at, copy_start), (copy_start, end), (at, end)):
        segments.reverse_segment(gene, left, right)


@substitute_function(segments.exchange_symbols)
def _exchange_symbols(gene: Any, other: Any, start: int, stop: int) -> None:
    for position in range(start, stop):
        gene[position], other[position] = other[position], gene[position]
