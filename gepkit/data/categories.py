"""One-hot encoding. The indicator `material=steel` is 1 where column `material` is steel."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

MAX_LEVELS = 100
_CATEGORY_TYPES = ("category", "dictionary<", "Categorical", "Enum")  # In pandas, and in Narwhals.


class Categories(NamedTuple):
    """A column of labels."""

    column: str
    codes: NDArray[np.intp]
    """Each row's index in `levels`, or -1 if its cell is missing."""
    levels: list[str]

    @classmethod
    def from_series(cls, column: str, cells: Any) -> Self:
        if hasattr(cells, "factorize"):
            codes, values = cells.factorize()
        else:  # A Narwhals series, from `tables.wrap_frame`.
            values = cells.drop_nulls().unique(maintain_order=True).to_list()
            indices = {value: index for index, value in enumerate(values)}
            codes = np.array([indices.get(cell, -1) for cell in cells.to_list()], np.intp)
        return cls(column, codes, list(map(_format_level, values)))

    def list_indicator_names(self) -> list[str]:
        """Name an indicator for every level, so that a model's inputs record its levels."""
        return sorted({self._format_name(level) for level in self.levels})

    def compute_indicator(self, name: str) -> NDArray[np.float64]:
        """Compute one indicator. It is NaN where the cell is missing."""
        is_match = [self._format_name(level) == name for level in self.levels]
        return np.array([*is_match, np.nan])[self.codes]

    def find_unseen_rows(self, inputs: Iterable[str]) -> NDArray[np.bool_]:
        """Mark the rows whose level has no indicator among a model's inputs."""
        known = set(inputs)
        is_new = [self._format_name(level) not in known for level in self.levels]
        return np.array([*is_new, False])[self.codes]

    def check_known(self, inputs: Iterable[str]) -> None:
        if (is_new := self.find_unseen_rows(inputs)).any():
            row = int(is_new.argmax())
            raise ValueError(
                f"Row {row} of column {self.column!r} has {self.levels[self.codes[row]]!r}, "
                "a category that the model has never seen."
            )

    def _format_name(self, level: str) -> str:
        return f"{self.column}={level}"


def normalise_text(text: str) -> str:
    """Normalise to NFC, and collapse whitespace and control characters to single spaces."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", unicodedata.normalize("NFC", text)).strip()


def _format_level(value: Any) -> str:
    """Format a level, so that 1 and 1.0 are the same label."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", normalise_text(str(value)))


def list_source_columns(name: str) -> list[str]:
    """List an indicator's possible source columns, longest first: either part may contain =."""
    return [name[:end] for end in range(len(name) - 2, 0, -1) if name[end] == "="]


def get_fitted_inputs(inputs: Iterable[str], ranges: Mapping[str, Any]) -> list[str]:
    """List a model's inputs, except the indicators of labels that no fitted row had."""
    return [name for name in inputs if ranges.get(name) != (0, 0)]


def encode_indicators(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each column of the `category` type by its indicators."""
    expanded = {}
    for column, cells in columns.items():
        if not str(getattr(cells, "dtype", "")).startswith(_CATEGORY_TYPES):
            expanded[column] = cells
            continue
        categories = Categories.from_series(column, cells)
        if not 0 < len(names := categories.list_indicator_names()) <= MAX_LEVELS:
            raise ValueError(
                f"Column {column!r} has {len(names):,} categories, but may have 1 to {MAX_LEVELS}."
            )
        for name in names:
            if name in columns or name in expanded:
                raise ValueError(f"{name!r} names both a column and a category. Rename the column.")
            expanded[name] = categories.compute_indicator(name)
    return expanded
