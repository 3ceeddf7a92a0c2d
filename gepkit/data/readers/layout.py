"""Derive the columns' names and indices from a preview and its header."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from gepkit.data.categories import normalise_text
from gepkit.data.readers import WarningHandler
from gepkit.data.readers.cells import CURRENCIES, CellType, classify_cell, split_quantity
from gepkit.data.readers.header import find_header
from gepkit.data.readers.names import append_unit, format_list, split_name
from gepkit.data.readers.preview import WHITESPACE, TablePreview, TextRow
from gepkit.data.tables import make_positional_names


class TableLayout:
    """A table's `header`, its first `rows` of data, and its columns' `indices` by name.

    `header_names` has a name or an empty string for each cell of the header. In `indices`, unnamed
    columns are x0, x1 and so on. `header_line` counts from 1; 0 is no header, and None infers it.
    """

    def __init__(self, preview: TablePreview, header_line: int | None, warn: WarningHandler):
        self.preview = preview
        self.header, start = find_header(preview, header_line)
        self.rows = preview.rows[start:]
        if not self.rows:
            raise ValueError("The file has no rows of data.")
        self.header_names = self._build_names(self.header.names) if self.header.names else []
        self.indices: dict[str, int] = {}
        names = {index: name for index, name in enumerate(self.header_names) if name}
        indices = sorted(self._find_nonempty_columns().union(names))
        for index, default in zip(indices, make_positional_names(len(indices)), strict=True):
            while default in self.header_names:
                default += "_"
            self.indices[names.get(index, default)] = index
        self._report_header(preview.rows[:start], header_line is None, warn)

    def get_first_cells(self, index: int) -> list[str]:
        """Return the non-empty cells of one column in `rows`."""
        return [cell for row in self.rows if (cell := row.get_cell(index)) and not row.is_comment]

    def _find_nonempty_columns(self) -> set[int]:
        """Return the indices of the columns with any cell, ignoring rows with too many cells."""
        names, preview = self.header.names, self.preview
        width = usual_width = Counter(row.width for row in preview.data_rows).most_common(1)[0][0]
        if names is not None:
            width = len(self.header_names) + names.width - len(names.cells)
        # Text after a last numeric column is a remark: a shifted row would have a number there.
        if preview.numeric_columns[-1:] == [width - 1]:
            width = len(preview.types)
        # If every row ends in a separator, a shifted row fills the extra column.
        rows = [r for r in self.rows if r.width <= max(width, usual_width) and not r.is_comment]
        return {i for row in rows for i, cell in enumerate(row.cells[:width]) if cell} or {0}

    def _build_names(self, row: TextRow) -> list[str]:
        names, preview, (_, units, groups) = list(row.cells), self.preview, self.header
        first_row, is_spaced = preview.data_rows[0], preview.separator == WHITESPACE
        lacks_name = len(names) == preview.width - 1
        if lacks_name and first_row.text.startswith('"1"'):
            names.insert(0, "")  # R writes row numbers in a column that the header omits.
        elif lacks_name and is_spaced and classify_cell(first_row.get_cell(1)) is CellType.DURATION:
            names.insert(1, "")  # A timestamp contains a space.
        elif is_spaced and not preview.width <= len(names) <= len(preview.types):
            names = _split_spaced_names(row, preview.width)
        if groups:  # A merged cell's text is in its first column only.
            cells = map(groups.get_cell, range(len(names)))
            spread: Iterator[str] = accumulate(cells, lambda previous, cell: cell or previous)
            names = [name and f"{group} {name}" for group, name in zip(spread, names, strict=True)]
        for index, name in enumerate(names):
            unit = (units and units.get_cell(index)) or self._find_cell_unit(index, name)
            names[index] = normalise_text(append_unit(name, unit))
        if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
            raise ValueError(f"More than one column is named {duplicates[0]!r}. Rename one.")
        return names

    def _find_cell_unit(self, index: int, name: str) -> str:
        """Return the unit in a column's cells if `name` has none, so that the model records it."""
        if self.preview.types[index : index + 1] != [CellType.QUANTITY] or split_name(name)[1]:
            return ""
        units = {split_quantity(cell)[1] for cell in self.get_first_cells(index)}
        units -= {"", "%", *CURRENCIES}
        return units.pop() if len(units) == 1 else ""

    def _report_header(self, above: list[TextRow], is_inferred: bool, warn: WarningHandler) -> None:
        names, units, _ = self.header
        if is_inferred and names is None:
            warn("Found no header, so the columns are x0, x1 and so on. To name one, use --header.")
        if is_inferred and names and CellType.NUMBER in map(classify_cell, names.cells):
            warn(f"Took line {names.line} for the header despite its numbers. See --header.")
        if units:
            warn(f"Took line {units.line} for units, and added them to the names.")
        if widths := {row.line: len(row.cells) for row in above if row not in self.header}:
            warn(f"Skipped line(s) {format_list(list(widths))}, above the first row of data.")
        if is_inferred and names and not units and widths.get(names.line - 1) == len(names.cells):
            warn(f"If line {names.line} holds units and not names, use --header {names.line - 1}.")


def _split_spaced_names(row: TextRow, width: int) -> list[str]:
    """Split names that contain spaces: at wider gaps, or else at spaces that precede no unit."""
    for gap in (r"\s\s+|\t", r"\s+(?![\s(\[])"):
        if len(names := re.split(gap, row.text.lstrip("#%/").strip())) == width:
            return names
    raise ValueError(
        f"The header has {len(row.cells)} word(s), but the rows have {width} cells. Put names and "
        'cells that have spaces in "quotes", or separate the columns with tabs or commas. If the '
        "table has no header, use --header 0."
    )
