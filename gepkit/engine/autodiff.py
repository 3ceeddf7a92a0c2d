"""Reverse-mode autodiff of a gene with respect to its constants, as steps of the evaluator.

The chain rules of the function table are themselves genes, which read `Machine.gene_outputs`.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.karva import decode_tree
from gepkit.engine import tokens
from gepkit.engine.evaluator import (
    BLOCK_ROWS,
    ROW_MULTIPLE,
    Machine,
    assemble_gene,
    clear_program,
    run_block,
    store_block,
)
from gepkit.engine.jit import compile_callee
from gepkit.formula.derivatives import RULE_NAMES, get_derivative_rules
from gepkit.functions import BUILTINS, Builtin

_NODE = np.dtype([("value", np.intp), ("adjoint", np.intp), ("has_constant", np.bool_)], align=True)


class Tape(NamedTuple):
    """The chain rules, and the slots of each node's value and adjoint."""

    rules: NDArray[np.int64]
    """Tokens, by function and argument."""
    nodes: Any
    starts: NDArray[np.intp]
    seed: NDArray[np.int64]
    """The root's adjoint, as a gene: the constant 1."""


def make_tape(gene_length: int, functions: tuple[Builtin, ...] = BUILTINS) -> Tape:
    """Allocate a tape for genes of up to `gene_length` symbols."""
    nodes, starts = np.zeros(gene_length, _NODE), np.zeros(gene_length + 1, np.intp)
    return Tape(_pack_rules(functions), nodes, starts, seed=np.ones(1).view(np.int64))


def count_derivative_nodes(gene_length: int, functions: tuple[Builtin, ...] = BUILTINS) -> int:
    """Return the size of a machine that can differentiate any gene of `gene_length`."""
    return gene_length * (int(_pack_rules(functions).shape[2]) + 1)


@lru_cache(maxsize=16)
def _pack_rules(functions: tuple[Builtin, ...]) -> NDArray[np.int64]:
    max_length = max(len(rule) for function in functions for rule in get_derivative_rules(function))
    rules = np.zeros((len(functions), 2, max_length), np.int64)
    for row, function in enumerate(functions):
        for argument, rule in enumerate(get_derivative_rules(function)):
            rules[row, argument, : len(rule)] = [
                tokens.pack_symbol(symbol, RULE_NAMES, functions, tokens.GENE_OUTPUT)
                for symbol in rule
            ]
    return rules


def add_derivative_functions(functions: Collection[Builtin]) -> set[Builtin]:
    """Return `functions` and the functions that their derivatives call."""
    symbols = (s for function in functions for rule in get_derivative_rules(function) for s in rule)
    return {*functions, *(symbol for symbol in symbols if isinstance(symbol, Builtin))}


@compile_callee
def differentiate_gene(machine: Machine, tape: Tape, gene: Any, columns: Any, outputs: Any) -> None:
    """Store a gene's values in the first row of `outputs`, and its derivatives in the next.

    They are with respect to its first `len(outputs) - 1` constants.
    """
    size = _assemble_adjoints(machine, tape, gene, outputs.shape[1])
    for first_row in range(0, outputs.shape[1], BLOCK_ROWS):
        run_block(machine, columns, first_row, min(BLOCK_ROWS, outputs.shape[1] - first_row), 0)
        store_block(machine, columns, first_row, tape.nodes[0].value, outputs[0])
        output_index = 1
        for position in range(size):
            if tokens.is_constant(gene[position]) and output_index < len(outputs):
                slot = tape.nodes[position].adjoint
                store_block(machine, columns, first_row, slot, outputs[output_index])
                output_index += 1


@compile_callee
def evaluate_subtree(machine: Machine, tape: Tape, gene: Any, root: int, columns: Any) -> Any:
    """Return a pointer to the values of the subtree at `root` on the first `ROW_MULTIPLE` rows."""
    _assemble_values(machine, tape, gene, ROW_MULTIPLE)
    return run_block(machine, columns, 0, ROW_MULTIPLE, tape.nodes[root].value)


@compile_callee
def _assemble_adjoints(machine: Machine, tape: Tape, gene: Any, n_rows: int) -> int:
    nodes, starts, operands = tape.nodes, tape.starts, machine.gene_outputs
    size = _assemble_values(machine, tape, gene, n_rows)
    nodes[0].adjoint = assemble_gene(machine, tape.seed, n_rows)
    for position in range(size):
        first, stop = starts[position], starts[position + 1]
        for argument in range(first, stop):
            if nodes[argument].has_constant:
                operands[0], operands[1] = nodes[first].value, nodes[stop - 1].value
                operands[2], operands[3] = nodes[position].value, nodes[position].adjoint
                rule = tape.rules[tokens.get_index(gene[position]), argument - first]
                nodes[argument].adjoint = assemble_gene(machine, rule, n_rows)
    return size


@compile_callee
def _assemble_values(machine: Machine, tape: Tape, gene: Any, n_rows: int) -> int:
    """Give every node its own register, and mark the subtrees that contain a constant."""
    clear_program(machine)
    machine.counts[0].retains_values = True
    assemble_gene(machine, gene, n_rows)
    machine.counts[0].retains_values = False
    size = decode_tree(gene, tape.starts)
    for position in range(size - 1, -1, -1):
        node = tape.nodes[position]
        node.value = machine.nodes[position].slot
        node.has_constant = tokens.is_constant(gene[position])
        for argument in range(tape.starts[position], tape.starts[position + 1]):
            node.has_constant |= tape.nodes[argument].has_constant
    return size
