"""The block evaluator: genes become steps, and each step is one kernel call for a block of rows.

A slot identifies a block of values. Slots from 0 up are scratch registers, few enough to stay
in the L1 cache; slot `~j` is input column `j`, which is read in place.

Compiled code here checks no bounds. `make_machine` and `pad_columns` set the sizes that it
relies on, and every token must be a constant, an input of the table or a kernel of the machine.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gepkit.core.karva import decode_tree
from gepkit.engine import tokens
from gepkit.engine.intrinsics import call_kernel, make_pointer
from gepkit.engine.jit import compile_callee, compile_inline

BLOCK_ROWS = 512
ROW_MULTIPLE = 32  # Kernels run whole vector iterations, with no scalar remainder.
_CACHE_LINE = 64

_STEP = np.dtype(
    [
        ("kernel", np.intp),
        ("function", np.intp),  # Its index in the function table, or -1 for a fused pair.
        ("target", np.intp),
        ("left", np.intp),
        ("right", np.intp),
        ("third", np.intp),  # Only a fused kernel reads this.
        ("is_temporary", np.bool_),  # Whether exactly one other step reads the result.
    ],
    align=True,
)
_NODE = np.dtype([("slot", np.intp), ("is_temporary", np.bool_)], align=True)
_COUNTS = np.dtype(
    [("steps", np.intp), ("registers", np.intp), ("free", np.intp), ("retains_values", np.intp)]
)

compile_callee(decode_tree)


class Machine(NamedTuple):
    """The program being evaluated, and the memory that it runs in."""

    kernels: NDArray[np.intp]
    registers: NDArray[Any]
    steps: Any
    counts: Any
    """One record: the counts of steps, registers and free registers, and whether each node that
    is assembled retains its register."""
    free_registers: NDArray[np.intp]
    """A stack of the registers whose values have been consumed."""
    nodes: Any
    starts: NDArray[np.intp]
    gene_outputs: NDArray[np.intp]


def make_machine(kernels: NDArray[np.intp], dtype: DTypeLike, max_nodes: int) -> Machine:
    """Allocate a machine for programs of up to `max_nodes` symbols."""
    return Machine(
        kernels=kernels,
        registers=allocate_aligned(max_nodes, BLOCK_ROWS, dtype),
        steps=np.empty(max_nodes, _STEP),
        counts=np.zeros(1, _COUNTS),
        free_registers=np.empty(max_nodes, np.intp),
        nodes=np.empty(max_nodes, _NODE),
        starts=np.empty(max_nodes + 1, np.intp),
        gene_outputs=np.empty(max_nodes, np.intp),
    )


def allocate_aligned(row_count: int, length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an uninitialised matrix that starts on a cache line."""
    size = row_count * length * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(row_count, length)


def pad_columns(table: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Store a table column by column, repeating the last row to fill whole vectors."""
    n_rows, n_columns = table.shape
    columns = allocate_aligned(n_columns, _pad_row_count(n_rows), dtype)
    columns[:, :n_rows] = table.T
    columns[:, n_rows:] = table[-1:].T
    return columns


@compile_inline
def _pad_row_count(n_rows: int) -> int:
    return (n_rows + ROW_MULTIPLE - 1) & -ROW_MULTIPLE


@compile_inline
def clear_program(machine: Machine) -> None:
    counts = machine.counts[0]
    counts.steps = counts.registers = counts.free = counts.retains_values = 0


@compile_callee
def assemble_gene(machine: Machine, gene: Any, n_rows: int) -> int:
    """Add the steps of a gene to the program, and return the slot of its output.

    Level order puts every argument after its function, so a backward walk needs no stack.
    """
    nodes, starts = machine.nodes, machine.starts
    for position in range(decode_tree(gene, starts) - 1, -1, -1):
        token, node = gene[position], nodes[position]
        node.is_temporary = tokens.get_kind(token) == tokens.FUNCTION
        if node.is_temporary:
            node.slot = _add_step(machine, token, position)
        elif tokens.is_constant(token):
            node.slot = _add_constant(machine, tokens.get_value(token), n_rows)
        elif tokens.get_kind(token) == tokens.INPUT:
            node.slot = ~tokens.get_index(token)
        else:
            node.slot = machine.gene_outputs[tokens.get_index(token)]
    output: int = nodes[0].slot
    return output


@compile_inline
def _add_step(machine: Machine, token: int, position: int) -> int:
    counts = machine.counts[0]
    first_argument, stop = machine.starts[position], machine.starts[position + 1]
    step = machine.steps[counts.steps]
    counts.steps += 1
    step.function, step.is_temporary = tokens.get_index(token), position > 0
    step.kernel = machine.kernels[step.function]
    step.left = step.third = machine.nodes[first_argument].slot
    step.right = machine.nodes[stop - 1].slot
    # Chosen before the arguments are freed: a kernel that overwrites its input is not vectorised.
    if counts.free > 0:
        counts.free -= 1
        step.target = machine.free_registers[counts.free]
    else:
        step.target = counts.registers
        counts.registers += 1
    for argument in range(first_argument, stop):
        if machine.nodes[argument].is_temporary and not counts.retains_values:
            machine.free_registers[counts.free] = machine.nodes[argument].slot
            counts.free += 1
    target: int = step.target
    return target


@compile_inline
def _add_constant(machine: Machine, value: float, n_rows: int) -> int:
    """Fill a register that no step writes to, so that it is valid for every block."""
    counts = machine.counts[0]
    slot: int = counts.registers
    counts.registers += 1
    register = machine.registers[slot]
    for row in range(min(_pad_row_count(n_rows), BLOCK_ROWS)):
        register[row] = value
    return slot


@compile_inline
def run_block(machine: Machine, columns: Any, first_row: int, count: int, output: int) -> Any:
    """Run the program on `count` rows, and return a pointer to the values in slot `output`."""
    for index in range(machine.counts[0].steps):
        step = machine.steps[index]
        blocks = (
            _get_address(machine, columns, first_row, step.target),
            _get_address(machine, columns, first_row, step.left),
            _get_address(machine, columns, first_row, step.right),
            _get_address(machine, columns, first_row, step.third),
        )
        call_kernel(step.kernel, blocks, _pad_row_count(count))
    return make_pointer(_get_address(machine, columns, first_row, output), columns)


@compile_inline
def _get_address(machine: Machine, columns: Any, first_row: int, slot: int) -> Any:
    register = np.intp(machine.registers.ctypes.data) + slot * machine.registers.strides[0]
    column = np.intp(columns.ctypes.data) + ~slot * columns.strides[0]
    return register if slot >= 0 else column + first_row * columns.itemsize


@compile_inline
def run_program(machine: Machine, columns: Any, output: int, values: Any) -> None:
    """Run the program on as many rows as `values` has, and store slot `output` there."""
    for first_row in range(0, len(values), BLOCK_ROWS):
        run_block(machine, columns, first_row, min(BLOCK_ROWS, len(values) - first_row), output)
        store_block(machine, columns, first_row, output, values)


@compile_inline
def store_block(machine: Machine, columns: Any, first_row: int, slot: int, values: Any) -> None:
    """Copy `slot` of the last block that was run to `values[first_row:]`."""
    block = make_pointer(_get_address(machine, columns, first_row, slot), columns)
    stored = values[first_row:]
    for row in range(min(BLOCK_ROWS, len(stored))):
        stored[row] = block[row]
