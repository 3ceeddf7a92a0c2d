"""Detection of duplicate rows, which are not independent observations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Rows of discrete values coincide by chance. They count as duplicates only if some column nearly
# identifies the distinct rows, as a measurement does, or if all counts share a common factor.
_MIN_IDENTIFIED_FRACTION = 0.75
_MIN_VALUE_COUNT, _MIN_VALUE_COUNT_OF_CLASSES = 6, 12  # A class label is less specific.


def find_originals(X: NDArray[Any], y: NDArray[Any]) -> NDArray[np.intp]:
    """Return for each row the index of its first occurrence."""
    row_indices = np.arange(len(y))
    columns, hashes = (y, *X.T), np.zeros(len(y), np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # The sum turns -0 into 0.
        hashes = (hashes ^ (hashes >> 32)) * 0x9E3779B97F4A7C15
        hashes ^= hashes >> 29
    if np.diff(np.sort(hashes)).all():
        return row_indices
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    is_repeated = np.gcd.reduce(np.bincount(groups)) > 1
    required = _MIN_VALUE_COUNT if len(np.unique(y[firsts])) > 2 else _MIN_VALUE_COUNT_OF_CLASSES
    required = max(required, 0 if is_repeated else round(_MIN_IDENTIFIED_FRACTION * len(firsts)))
    are_duplicates = any(len(np.unique(column[firsts])) >= required for column in columns)
    return firsts[groups] if are_duplicates else row_indices
