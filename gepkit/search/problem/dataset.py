"""The user's rows, and the sample of them that a search fits."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.karva import fold_tree
from gepkit.data.tables import Vector
from gepkit.engine import tokens
from gepkit.engine.evaluator import pad_columns
from gepkit.formula.derivatives import compute_node_values
from gepkit.formula.expression import (
    Formula,
    Tree,
    evaluate_formula,
    flatten_tree,
    make_call,
    make_free,
    make_node,
)
from gepkit.formula.simplification import simplify_tree
from gepkit.functions import BUILTINS, Builtin
from gepkit.model.model import Model
from gepkit.search import settings
from gepkit.search.kernels.extrapolation import make_probes
from gepkit.search.kernels.settings import SIMPLE_CONSTANTS
from gepkit.search.problem.objectives import Objective


class Dataset(NamedTuple):
    """All of the rows."""

    inputs: NDArray[Any]
    names: list[str]
    objective: Objective

    def evaluate_tree(self, tree: Tree) -> Any:
        """Predict every row, as the fitted model will."""
        return Model(flatten_tree(tree), self.names).predict(self.inputs)


class Sample:
    """The rows to fit, in float64 and the user's units, and unlabelled probes around them.

    Genes run in float32. For them, a column that varies only in its last digits is shifted, and
    one of extreme magnitude is divided by a power of ten.
    """

    def __init__(
        self, dataset: Dataset, rng: np.random.Generator, functions: tuple[Builtin, ...] = BUILTINS
    ) -> None:
        """`functions` are those that tokens stand for, by their index."""
        X, y = dataset.inputs, dataset.objective.y
        if (largest := float(np.abs(y).max())) and not 1e-60 < largest < 1e60:
            raise ValueError(
                f"The largest magnitude in y is {largest:.3g}, but must be between 1e-60 and 1e60. "
                "Express y in another unit."
            )
        self.dataset, self.names, self.functions = dataset, dataset.names, functions
        self._input_precision = max(32 * float(np.finfo(X.dtype).eps), 1e-10)
        self._target_precision = 4 * float(np.finfo(y.dtype).eps)
        self.node_evaluations = 0
        """The only measure of refinement's cost."""
        self._rows: NDArray[np.intp] = np.empty(0, np.intp)
        self._probabilities = _compute_inclusion_probabilities(dataset.objective)
        self.add_rows(_draw_rows(X, self._probabilities, rng))
        self.positive = frozenset(n for n, column in self.columns.items() if column.min() > 0)
        self.varying = np.flatnonzero(np.ptp(self.inputs, axis=0) > 0)
        self._offsets = np.array([_choose_offset(column) for column in self.inputs.T])
        self._scales = np.array([_choose_scale(c) for c in (self.inputs - self._offsets).T])
        self.probes = make_probes(self.inputs, rng)

    def add_rows(self, rows: NDArray[np.intp]) -> None:
        """Append rows of the dataset, by their indices."""
        self._rows = np.r_[self._rows, np.setdiff1d(rows, self._rows)]
        self.inputs = np.asfortranarray(self.dataset.inputs[self._rows], np.float64)
        self.objective = self.dataset.objective.take(self._rows)
        if self._probabilities is not None:  # Inverse probability weighting.
            added = max(len(self._rows) - settings.MAX_SAMPLE_ROWS, 0) / len(self._probabilities)
            probabilities = np.minimum(self._probabilities[self._rows] + added, 1)
            self.objective = self.objective.scale_weights(1 / probabilities)
        self.y = self.objective.y
        vars(self).pop("columns", None)

    def replace_dataset(self, dataset: Dataset) -> Sample:
        """Return a sample of the same rows, under another objective."""
        sample = copy(self)
        sample.dataset = dataset
        sample.add_rows(self._rows)
        return sample

    def make_dataset(self) -> Dataset:
        """Return a dataset of only the sampled rows."""
        return Dataset(self.inputs, self.names, self.objective)

    def copy_without_dataset(self) -> Sample:
        """Return a copy that is small enough to send to workers, and that `add_rows` spares."""
        sample = copy(self)
        sample.dataset = self.make_dataset()
        sample._probabilities = None
        return sample

    def __getstate__(self) -> dict[str, Any]:
        # Views would each be pickled as a copy.
        return {name: value for name, value in vars(self).items() if not name.endswith("columns")}

    @cached_property
    def columns(self) -> dict[str, Vector]:
        return dict(zip(self.names, self.inputs.T, strict=True))

    @cached_property
    def probe_columns(self) -> dict[str, Vector]:
        return dict(zip(self.names, self.probes.T, strict=True))

    @property
    def has_all_rows(self) -> bool:
        return len(self.y) == len(self.dataset.inputs)

    @property
    def rounding_risk(self) -> float:
        """The risk that the precision of the data alone can explain."""
        if not self.objective.fits_y or not self.y.any():
            return 0.0
        propagated = self._input_precision * np.sqrt(np.var(self.y) / np.mean(self.y**2))
        relative_error = np.hypot(propagated, self._target_precision)
        return self.objective.compute_risk(self.y * (1 + relative_error))

    def evaluate_tree(self, tree: Tree, on_probes: bool = False) -> Vector:
        formula, rows = flatten_tree(tree), self.probes if on_probes else self.y
        self.node_evaluations += len(formula)
        values = evaluate_formula(formula, self.probe_columns if on_probes else self.columns)
        return np.broadcast_to(values, len(rows))

    def evaluate_nodes(self, formula: Formula) -> list[Any]:
        """Return every node's values, as reverse-mode differentiation needs them."""
        self.node_evaluations += 2 * len(formula)  # With the backward pass.
        return compute_node_values(formula, self.columns)

    def is_defined(self, tree: Tree) -> bool:
        return bool(np.isfinite(self.evaluate_tree(tree)).all())

    def encode_inputs(self, inputs: Vector, derived: Sequence[Tree]) -> NDArray[np.float32]:
        """Lay rows out for the evaluator, with the `derived` inputs as further columns."""
        columns = dict(zip(self.names, inputs.T, strict=True)) if derived else {}
        derived_values = [evaluate_formula(flatten_tree(tree), columns) for tree in derived]
        with np.errstate(over="ignore"):
            scaled = (inputs - self._offsets) / self._scales
            return pad_columns(np.column_stack([scaled, *derived_values]), np.float32)

    def rescale_tree(self, tree: Tree) -> Tree:
        """Bring a derived input within the range of float32."""
        scale = _choose_scale(self.evaluate_tree(tree))
        return tree if scale == 1 else make_call("div", tree, make_free(scale))

    def decode_gene(self, gene: tuple[int, ...], derived: Sequence[Tree]) -> Tree:
        """Translate a gene's tokens into a simplified tree in the user's names and units."""

        def decode_node(symbol: Any, arguments: list[Tree]) -> Tree:
            if isinstance(symbol, float):  # Variation draws only these; the tuner made any other.
                return symbol if symbol in SIMPLE_CONSTANTS else make_free(symbol)
            if not isinstance(symbol, int):
                return make_node(symbol, arguments)
            if symbol >= len(self.names):
                return derived[symbol - len(self.names)]
            name, offset, scale = self.names[symbol], self._offsets[symbol], self._scales[symbol]
            shifted = make_call("sub", name, make_free(offset)) if offset else name
            return shifted if scale == 1 else make_call("div", shifted, make_free(scale))

        symbols = [tokens.unpack_symbol(token, self.functions) for token in gene]
        return simplify_tree(fold_tree(symbols, decode_node), self.positive)

    def is_untransformed(self, name: str) -> bool:
        """Tell whether genes see an input without a shift or a scale."""
        column = self.names.index(name)
        return bool(self._offsets[column] == 0 and self._scales[column] == 1)


def _compute_inclusion_probabilities(objective: Objective) -> Any:
    """Draw half of a long table's sample by importance, and half uniformly."""
    size, row_count = settings.MAX_SAMPLE_ROWS, len(objective.y)
    if row_count <= size or (importance := objective.compute_importance()) is None:
        return None
    return np.minimum(size * (importance / importance.sum() + 1 / row_count) / 2, 1)


def _draw_rows(X: NDArray[Any], probabilities: Any, rng: np.random.Generator) -> NDArray[np.intp]:
    if len(X) <= settings.MAX_SAMPLE_ROWS:
        return np.arange(len(X))
    # A formula is most likely to be undefined at a column's extremes.
    extremes = [X.argmin(axis=0), X.argmax(axis=0)]
    if probabilities is not None:
        return np.concatenate([np.flatnonzero(rng.random(len(X)) < probabilities), *extremes])
    return np.concatenate([rng.choice(len(X), settings.MAX_SAMPLE_ROWS, replace=False), *extremes])


def _choose_offset(column: Vector) -> float:
    """Return a round number near a column that is far from zero, such as one of timestamps."""
    spread = np.ptp(column)
    if not 0 < spread < 1e-3 * abs(column[0]):
        return 0.0
    return round(float(column.min()), -int(np.ceil(np.log10(spread))))


def _choose_scale(column: Vector) -> float:
    """Return 1 for ordinary magnitudes, so that `sin(x)` and `x - y` stay simple."""
    magnitudes = np.abs(column[(column != 0) & np.isfinite(column)])
    exponent = np.log10(np.median(magnitudes)) if len(magnitudes) else 0
    return float(f"1e{3 * round(exponent / 3)}") if abs(exponent) > 16 else 1.0
