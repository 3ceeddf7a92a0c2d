"""A nonparametric test of which inputs affect the target."""

from typing import Any

import numpy as np

from gepkit.data.tables import Vector
from gepkit.search import settings


class FeatureScreen:
    """A Kruskal-Wallis test of a quantity across the quantile bins of each input."""

    def __init__(self, inputs: Vector) -> None:
        self._rows = slice(0, len(inputs), 1 + len(inputs) // (settings.SCREEN_ROWS + 1))
        rows, bin_count = inputs[self._rows], settings.SCREEN_BINS
        edges = np.quantile(rows, np.arange(1, bin_count) / bin_count, axis=0, method="lower")
        self._shape = inputs.shape[1], bin_count
        self._bins = (rows > edges[:, None]).sum(axis=0) + bin_count * np.arange(inputs.shape[1])
        self._counts = np.maximum(self._sum_by_bin(np.ones(len(rows))), 1)
        self.threshold = 2 * bin_count + settings.SCREEN_MARGIN * np.log(inputs.shape[1])
        """A statistic that so many irrelevant inputs seldom exceed by chance."""

    def compute_statistics(self, values: Vector) -> Any:
        """Return a chi-square for each input: of the values' location, or of their spread."""
        values = values[self._rows]
        spreads = np.abs(values - np.median(values))
        return np.maximum(self._compute_chi_squares(values), self._compute_chi_squares(spreads))

    def _compute_chi_squares(self, values: Vector) -> Any:
        ranks = np.sort(values).searchsorted(values).astype(float)
        scores = (ranks - ranks.mean()) / (ranks.std() or 1)
        return (self._sum_by_bin(scores) ** 2 / self._counts).sum(axis=1)

    def _sum_by_bin(self, values: Vector) -> Any:
        input_count, bin_count = self._shape
        weights = np.repeat(values, input_count)
        sums = np.bincount(self._bins.ravel(), weights, input_count * bin_count)
        return sums.reshape(self._shape)
