"""Infer the type of one parsed column, and convert its cells to numbers or labels."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from statistics import mode
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from gepkit.data.categories import normalise_text
from gepkit.data.readers import WarningHandler
from gepkit.data.readers import cells as syntax
from gepkit.data.readers.cells import MISSING_MARKERS, CellType, classify_cell, split_quantity
from gepkit.data.readers.decimals import DecimalFormat, find_punctuated
from gepkit.data.readers.names import format_list, split_name
from gepkit.data.recording_errors import find_isolated_codes
from gepkit.formula.units import is_conflicting_unit

_MAX_SAMPLE_SIZE = 2_000
_SECONDS_PER_UNIT = {"min": 60, "minutes": 60, "h": 3600, "hr": 3600, "hours": 3600}


class TableColumn:
    """A column's cells, indexed by line: floats if pandas parsed them all, and else strings."""

    def __init__(self, cells: Any, decimal_format: DecimalFormat, warn: WarningHandler) -> None:
        self.name, self.lines = str(cells.name), cells.index
        self._cells, self._decimal_format, self._warn = cells, decimal_format, warn
        self._is_float = cells.dtype.kind == "f"
        self._sample_size = min(len(cells), _MAX_SAMPLE_SIZE)

    @cached_property
    def sample(self) -> list[str]:
        """The non-missing cells in random rows of a column of strings."""
        rows = np.random.default_rng(0).choice(len(self._cells), self._sample_size, replace=False)
        cells = [cell.strip() for cell in self._cells.iloc[rows]]
        markers = _select_missing_markers(cells)
        return [cell for cell in cells if cell not in markers]

    @cached_property
    def filled_fraction(self) -> float:
        """The fraction of cells that are not missing. For strings, it is that of the sample."""
        if self._is_float:
            values = self._cells.to_numpy()
            return float(np.mean(~np.isnan(values) & ~find_isolated_codes(values)))
        return len(self.sample) / self._sample_size

    @cached_property
    def cell_type(self) -> CellType:
        """The type of most cells. Quantities count as numbers."""
        if self._is_float:
            return CellType.NUMBER
        sample, counts = self.sample, Counter(map(classify_cell, self.sample))
        # Labels such as 5A and 5B are not quantities, so nearly all cells must share one unit.
        quantities = (cell for cell in sample if classify_cell(cell) is CellType.QUANTITY)
        units = Counter(split_quantity(cell)[1] for cell in quantities)
        if counts[CellType.NUMBER] + max(units.values(), default=0) > 0.8 * len(sample):
            return CellType.NUMBER
        for type_ in (CellType.NUMBER, CellType.DATE, CellType.DURATION):
            if 2 * counts[type_] >= len(sample):
                is_ratio = type_ is CellType.DURATION and syntax.has_ratios(self._cells)
                return CellType.TEXT if is_ratio else type_
        return CellType.TEXT

    def read_labels(self, known: Collection[str] = (), merge: bool = False) -> Any:
        """Return the cells as a categorical series. A `known` label never counts as missing.

        With `merge`, spellings of one label become the known one, or else the most frequent.
        """
        codes, distinct = pd.factorize(self._cells.to_numpy())
        labels = list(map(normalise_text, distinct))
        markers = _select_missing_markers(labels).difference(known)
        if merge:
            ranked = [*(labels[index] for index in np.bincount(codes).argsort()), *known]
            canonical = {_fold_label(label): label for label in ranked}
            aliases = {s: canonical[_fold_label(s)] for s in sorted({*labels} - {*markers, *known})}
            if pairs := [f"{old!r} as {new!r}" for old, new in aliases.items() if old != new]:
                self._warn(f"Merged labels in column {self.name!r}: read {format_list(pairs)}.")
            labels = [aliases.get(label, label) for label in labels]
        merged, levels = pd.factorize(np.array([None if s in markers else s for s in labels]))
        values = pd.Categorical.from_codes(merged[codes], levels)
        return pd.Series(values, self.lines, name=self.name)

    @cached_property
    def numbers(self) -> Any:
        """The cells as floats, with NaN for missing ones. Other text raises a `ValueError`."""
        return self.read_numbers(self.name)

    def read_numbers(self, input_name: str) -> Any:
        """Return `numbers` for a model's input, whose unit takes precedence over the column's."""
        if self._is_float:
            return self._cells
        has_durations = self.cell_type is not CellType.NUMBER and ":" in "".join(self.sample)
        parse = self._parse_durations if has_durations else self._parse_quantities
        values = parse(self._cells.tolist(), input_name if split_name(input_name)[1] else self.name)
        return pd.Series(values, self.lines, name=self.name)

    def _parse_quantities(self, cells: Sequence[str], header: str) -> Any:
        numbers, unit, expected_unit = cells, "", split_name(header)[1]
        # Most columns of strings only have thousands separators, and need no loop over cells.
        if not (marks := syntax.list_valid_marks(cells)):
            stripped = map(str.strip, cells)
            pairs = [("", "") if c in MISSING_MARKERS else split_quantity(c) for c in stripped]
            unit = mode([unit for number, unit in pairs if number not in ("", "0")] or [""])
            numbers = [n if other == unit or n in ("", "0") else "?" for n, other in pairs]
        if not (marks := marks or syntax.list_valid_marks(numbers)):
            valid_marks = [syntax.list_valid_marks([number]) for number in numbers]
            mark = max(".,", key=lambda mark: sum(mark in valid for valid in valid_marks))
            raise self._make_error([mark in valid for valid in valid_marks].index(False))
        mark = marks[0] if len(marks) == 1 else self._choose_mark(numbers)
        if unit not in ("", "%") and is_conflicting_unit(unit, expected_unit, header.endswith(")")):
            cause = f"but its unit must be {expected_unit!r}. Convert the column, or rename it."
            raise self._make_error([unit in cell for cell in cells].index(True), cause)
        if unit:
            meaning = "as a fraction: 50% is 0.5" if unit == "%" else f"without its unit {unit!r}"
            self._warn(f"Read column {self.name!r} {meaning}.")
        return syntax.parse_floats(numbers, mark) / (100 if unit == "%" else 1)

    def _parse_durations(self, cells: Sequence[str], header: str) -> Any:
        """Convert to seconds, or to minutes or hours if that is the unit in `header`."""
        unit = split_name(header)[1]
        scale, values = _SECONDS_PER_UNIT.get(unit, 1), dict.fromkeys(cells, np.nan)
        for cell in (cell for cell in values if cell.strip() not in MISSING_MARKERS):
            try:
                values[cell] = syntax.parse_seconds(cell.strip(), unit[:1] in ("h", "H")) / scale
            except ValueError:
                raise self._make_error(cells.index(cell)) from None
        example = next(cell for cell in reversed(values) if ":" in cell)
        self._warn(f"Read column {self.name!r} as durations: {example} is {values[example]:g}.")
        return [values[cell] for cell in cells]

    def _choose_mark(self, numbers: Sequence[str]) -> str:
        mark, example = self._decimal_format.choose_mark(numbers), find_punctuated(numbers)
        if mark is None:
            cause = "which may be a decimal or a thousand. Give --decimal . or --decimal ,"
            raise self._make_error(numbers.index(example), cause)
        if example and mark not in example and not self._decimal_format.is_given:
            self._warn(
                f"Read {example!r} in column {self.name!r} as thousands, since the other columns "
                f"have {mark!r} as their decimal mark. If that is wrong, use --decimal."
            )
        return mark

    def _make_error(self, index: int, cause: str = "") -> ValueError:
        cell, line = self._cells.iloc[index].strip(), self.lines[index]
        if syntax.FORMULA.match(cell):
            cause = "a formula with no saved value. Save the file from a spreadsheet program."
        qualifier = "" if syntax.is_text(cell) else " like the others"
        cause = cause or f"which is not a number{qualifier}. Correct or empty that cell."
        return ValueError(f"Column {self.name!r} has {cell[:60]!r} on line {line}, {cause}")


def mask_codes(values: Any, warn: WarningHandler, fitted_range: Sequence[float] = ()) -> Any:
    """Replace by NaN the missing-value codes that lie far outside a series' other values."""
    if values.dtype.kind != "f":
        return values
    is_code = find_isolated_codes(values.to_numpy(), fitted_range)
    for code, cells in values[is_code].groupby(values[is_code]):
        warn(
            f"Took {code:g} in column {values.name!r} for a missing value, in {len(cells):,} "
            f"row(s), the first on line {cells.index[0]}."
        )
    return values.mask(is_code) if is_code.any() else values


def _select_missing_markers(cells: Sequence[str]) -> frozenset[str]:
    """Exclude markers that are labels here: None among words, NA beside EU, and - beside +."""
    words = list(filter(syntax.is_text, cells[:100]))
    is_label = dict.fromkeys(["None", "none", "NONE"], bool(words))
    is_label |= {"NA": any(map(str.isupper, words)), "-": "+" in cells}
    return MISSING_MARKERS - {marker for marker in is_label if is_label[marker]}


def _fold_label(label: str) -> str:
    """Normalise a label for comparison. A short code, such as a genotype Aa, keeps its case."""
    label = normalize("NFKC", label).rstrip(".")
    return label.casefold() if len(set(label.casefold())) > 2 else label
