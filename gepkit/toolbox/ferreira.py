"""Ferreira's fitness functions for numeric problems. They are maximised, and never negative."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.core.chromosome import Chromosome
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.data.tables import validate_training_data
from gepkit.model.genotype import Translator
from gepkit.toolbox.fitness.cells import split_cells

_RELATIVE_TOLERANCE = 1e-10  # So that precision=0 tolerates floating-point rounding.


class HitsFitness:
    """The number of cases whose error is at most `precision`.

    The error is absolute or, if `relative`, in percent of the target. An individual with an
    undefined step on any case, such as a division by zero, scores 0.
    """

    weights = (1.0,)
    deterministic = is_read_only = True

    def __init__(
        self, pset: PrimitiveSet, X: Any, y: Any, precision: float = 0.01, relative: bool = False
    ) -> None:
        inputs, target, _ = validate_training_data(X, y, pset.input_names)
        self._columns = list(inputs.T.astype(np.float64, order="C"))
        self._target = target.astype(np.float64)
        if relative and not target.all():
            row = np.argmin(target != 0)
            raise ValueError(f"Row {row} of y is 0, where a relative error is undefined.")
        self._relative = relative
        self._per_unit = 100 / np.abs(self._target) if relative else 1.0
        self._precision = precision + _RELATIVE_TOLERANCE * np.abs(self._target) * self._per_unit
        self._translator = Translator(pset)

    @property
    def maximum(self) -> float:
        """The score of a perfect individual."""
        return self._score_errors(np.zeros(len(self._target)))

    def __call__(self, individual: Chromosome) -> tuple[float]:
        """Evaluate one individual, or the best of its cells."""
        return (max(map(self._score_output, split_cells(individual))),)

    def _score_output(self, individual: Chromosome) -> float:
        try:
            values = self._translator.compute_values(individual, self._columns, strict=True)
        except FloatingPointError:
            return 0.0
        with np.errstate(over="ignore"):
            errors = np.abs(values - self._target)
            if self._relative:
                errors *= self._per_unit
        if not errors.max() < np.inf:
            return 0.0
        errors[errors <= self._precision] = 0
        return self._score_errors(errors)

    def _score_errors(self, errors: NDArray[np.float64]) -> float:
        return float(np.count_nonzero(errors == 0))


class RangeFitness(HitsFitness):
    """The sum over the cases of `max(0, selection_range - error)`.

    An error of at most `precision` counts as 0. See `HitsFitness` for the other parameters.
    """

    def __init__(
        self,
        pset: PrimitiveSet,
        X: Any,
        y: Any,
        selection_range: float = 100.0,
        precision: float = 0.01,
        relative: bool = False,
    ) -> None:
        super().__init__(pset, X, y, precision, relative)
        self._range = selection_range

    def _score_errors(self, errors: NDArray[np.float64]) -> float:
        return float(np.maximum(self._range - errors, 0).sum())
