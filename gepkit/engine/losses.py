"""The losses of a batch of programs on one table."""

import threading
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine import tokens
from gepkit.engine.evaluator import (
    BLOCK_ROWS,
    Machine,
    assemble_gene,
    clear_program,
    make_machine,
    pad_columns,
    run_block,
    run_program,
)
from gepkit.engine.fusion import fuse_steps, get_fused_addresses
from gepkit.engine.jit import compile_callee, compile_entry_point, compile_reduction
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.engine.list_reader import PackedGenes
from gepkit.functions import Builtin

_TILE_BYTES = 256 * 1024  # A tile of the table stays in the L2 cache for the whole batch.
_MIN_FUSION_ROWS = 8192  # With fewer, fusing costs as much as it saves.


class _LossTarget(NamedTuple):
    """The observed values, and the definition of the loss."""

    values: NDArray[Any]
    unit: float
    """Residuals are summed in this unit, so that their squares cannot leave float32's range."""
    squared: bool
    scaling: bool


class LossEvaluator:
    """Scores programs on a fixed table, in its precision.

    A program is a sequence of genes. The last gives the prediction, and may read earlier ones.
    """

    def __init__(
        self,
        inputs: NDArray[Any],
        target: NDArray[Any],
        squared: bool,
        scaling: bool,
    ) -> None:
        dtype = inputs.dtype
        self.columns = pad_columns(inputs, dtype)
        magnitude = float(np.clip(np.max(np.abs(target)), 1e-36, 1e36)) if target.any() else 1.0
        values = pad_columns(target[:, None], dtype)[0, : len(target)]
        self._target = _LossTarget(values, 2.0 ** round(np.log2(magnitude)), squared, scaling)
        self._kernels = get_kernel_addresses([], dtype)
        self._functions: set[Builtin] = set()
        self._compile_lock = threading.Lock()
        self._fused = np.zeros((0, 0, 2), np.intp)  # On a short table it stays empty.
        self._idle_machines: list[Machine] = []
        row_bytes = (len(self.columns) + 1) * dtype.itemsize
        self._tile_rows = BLOCK_ROWS * max(_TILE_BYTES // row_bytes // BLOCK_ROWS, 8)

    def compile_function(self, function: Builtin) -> None:
        """Compile a function. Call this before evaluating any program that uses it."""
        with self._compile_lock:
            if function in self._functions:  # An unpickled gene repeats the call for each symbol.
                return
            functions = self._functions | {function}
            # In place, since the machines share the array.
            self._kernels[:] = get_kernel_addresses(functions, self.columns.dtype)
            if len(self._target.values) >= _MIN_FUSION_ROWS:
                self._fused = get_fused_addresses(functions, self.columns.dtype)
            self._functions = functions

    def compute_program_losses(
        self, genes: PackedGenes, first_genes: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return each program's mean loss, and whether it was skipped for an unsupported token.

        Program `i` has the genes from `first_genes[i]` up to `first_genes[i + 1]`.
        """
        machine = self._acquire_machine(_get_max_program_size(genes.starts, first_genes))
        n_programs = len(first_genes) - 1
        skipped, losses = np.zeros(n_programs, np.bool_), np.zeros(n_programs)
        batch = _Batch(genes, first_genes, self._fused, skipped, losses)
        n_rows = len(self._target.values)
        if self._target.scaling:
            prediction = np.empty_like(self._target.values)
            _compute_scaled_losses(machine, self.columns, self._target, batch, prediction)
        else:
            for first_row in range(0, n_rows, self._tile_rows):
                stop = min(first_row + self._tile_rows, n_rows)
                _add_losses(machine, self.columns, self._target, batch, first_row, stop)
        self._idle_machines.append(machine)
        return losses, skipped

    def _acquire_machine(self, n_nodes: int) -> Machine:
        """Take a machine from the pool, so that threads never share one, or allocate one."""
        with suppress(IndexError):
            if len((machine := self._idle_machines.pop()).nodes) >= n_nodes:
                return machine
        return make_machine(self._kernels, self.columns.dtype, 2 * n_nodes)

    def compute_prediction_loss(self, prediction: NDArray[Any]) -> float:
        """Return the mean loss of `prediction`, which may be overwritten."""
        return _compute_prediction_loss(self._convert_prediction(prediction), self._target)

    def _convert_prediction(self, prediction: NDArray[Any]) -> NDArray[Any]:
        assert prediction.shape == self._target.values.shape
        return np.ascontiguousarray(prediction, self.columns.dtype)

    def fit_line(self, prediction: NDArray[Any]) -> tuple[float, float]:
        """Return the slope and intercept of the linear scaling of `prediction`."""
        return _fit_line(self._convert_prediction(prediction), self._target.values)


class _Batch(NamedTuple):
    genes: PackedGenes
    first_genes: NDArray[np.intp]
    fused: NDArray[np.intp]
    skipped: NDArray[np.bool_]
    losses: NDArray[np.float64]


@compile_entry_point
def _get_max_program_size(gene_starts: Any, first_genes: Any) -> int:
    max_size = 0
    for program in range(len(first_genes) - 1):
        start, stop = gene_starts[first_genes[program]], gene_starts[first_genes[program + 1]]
        max_size = max(max_size, stop - start)
    return max_size


@compile_entry_point
def _add_losses(
    machine: Machine, columns: Any, target: _LossTarget, batch: _Batch, start: int, stop: int
) -> None:
    for program in range(len(batch.losses)):
        if _mark_if_unsupported(batch, program) or not np.isfinite(batch.losses[program]):
            continue
        output = _assemble_program(machine, batch, program, stop - start)
        for first_row in range(start, stop, BLOCK_ROWS):
            count = min(BLOCK_ROWS, stop - first_row)
            prediction = run_block(machine, columns, first_row, count, output)
            batch.losses[program] += _compute_block_loss(prediction, target, first_row, count)
            if not np.isfinite(batch.losses[program]):
                break


@compile_entry_point
def _compute_scaled_losses(
    machine: Machine, columns: Any, target: _LossTarget, batch: _Batch, prediction: Any
) -> None:
    for program in range(len(batch.losses)):
        if not _mark_if_unsupported(batch, program):
            output = _assemble_program(machine, batch, program, len(prediction))
            run_program(machine, columns, output, prediction)
            batch.losses[program] = _compute_prediction_loss(prediction, target)


@compile_callee
def _mark_if_unsupported(batch: _Batch, program: int) -> bool:
    """Record whether a program has an unsupported token, or reads a gene that has not yet run."""
    starts, first, is_unsupported = batch.genes.starts, batch.first_genes[program], False
    for gene in range(first, batch.first_genes[program + 1]):
        first_unknown = tokens.GENE_OUTPUT + gene - first
        for token in batch.genes.tokens[starts[gene] : starts[gene + 1]]:
            is_forward_reference = (token >= first_unknown) & (token < tokens.FUNCTION)
            is_unsupported |= is_forward_reference | (token == tokens.UNSUPPORTED)
    batch.skipped[program] = is_unsupported
    return is_unsupported


@compile_callee
def _assemble_program(machine: Machine, batch: _Batch, program: int, n_rows: int) -> int:
    clear_program(machine)
    first, output = batch.first_genes[program], 0
    for gene in range(first, batch.first_genes[program + 1]):
        output = assemble_gene(machine, batch.genes.tokens[batch.genes.starts[gene] :], n_rows)
        machine.gene_outputs[gene - first] = output
    if len(batch.fused):
        fuse_steps(machine, batch.fused)
    return output


@compile_entry_point
def _compute_prediction_loss(prediction: Any, target: _LossTarget) -> float:
    """Return the mean loss of a full prediction, which scaling overwrites."""
    if target.scaling:
        slope, intercept = _fit_line(prediction, target.values)
        for row in range(len(prediction)):
            prediction[row] = slope * prediction[row] + intercept
    total = 0.0
    for first_row in range(0, len(prediction), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(prediction) - first_row)
        total += _compute_block_loss(prediction[first_row:], target, first_row, count)
    return total


@compile_reduction
def _compute_block_loss(prediction: Any, target: _LossTarget, first_row: int, count: int) -> float:
    """Return one block's contribution to the mean loss."""
    observed, real = target.values[first_row:], target.values.dtype.type
    total, per_unit = real(0), real(1 / target.unit)
    if target.squared:
        for row in range(count):
            residual = (prediction[row] - observed[row]) * per_unit
            total += residual * residual
    else:
        for row in range(count):
            total += abs((prediction[row] - observed[row]) * per_unit)
    unit = target.unit * target.unit if target.squared else target.unit
    return float(np.float64(total) * (unit / len(target.values)))


@compile_entry_point
def _fit_line(prediction: Any, observed: Any) -> tuple[float, float]:
    centre, mean = _compute_mean(prediction), _compute_mean(observed)
    variation, covariance = _compute_moments(prediction, centre, observed, mean)
    # A prediction that varies only by rounding is a constant: scaling it would fit noise.
    rounding = 4 * np.finfo(prediction.dtype).eps * centre
    slope = covariance / variation if variation > len(prediction) * rounding**2 else 0.0
    return slope, mean - slope * centre


@compile_reduction
def _compute_mean(values: Any) -> float:
    first, total = np.float64(values[0]), 0.0
    for row in range(len(values)):
        total += values[row] - first
    return float(first + total / len(values))


@compile_reduction
def _compute_moments(
    values: Any, centre: float, others: Any, other_centre: float
) -> tuple[float, float]:
    variation, covariance = 0.0, 0.0
    for row in range(len(values)):
        deviation = values[row] - centre
        variation += deviation * deviation
        covariance += deviation * (others[row] - other_centre)
    return variation, covariance
