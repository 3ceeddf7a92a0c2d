"""Match a saved model's inputs to the columns of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gepkit.data.categories import Categories, get_fitted_inputs, list_source_columns
from gepkit.data.readers.column import mask_codes
from gepkit.data.readers.names import find_name, format_list, require_name, split_name
from gepkit.data.readers.table import TableReader
from gepkit.data.tables import is_matched_by_position


def read_inputs(
    table: TableReader,
    inputs: Sequence[str],
    required: Sequence[str],
    ranges: Mapping[str, Sequence[float]],
    unmasked: Sequence[str] = (),
) -> Any:
    """Return a data frame of the `required` inputs of a model, with every row of `table`.

    A missing cell gives NaN, as does a label that has no indicator in `inputs`. So does a
    missing-value code such as -999 outside the fitted `ranges`, except in the `unmasked` columns.
    """
    matches = _match_by_position(table, inputs, bool(ranges))
    aliases = _build_aliases(inputs, table.names)
    matches = {name: matches.get(name) or _match_by_name(name, aliases) for name in required}
    categorical = {source: header for name, (source, header) in matches.items() if source != name}
    columns = table.read_columns([header for _, header in matches.values()], categorical.values())
    lines, values = next(iter(columns.values())).lines, {}
    for name, (source, header) in matches.items():
        if source == name:
            values[name] = columns[header].read_numbers(name)
            if name not in unmasked:
                values[name] = mask_codes(values[name], table.warn, ranges.get(name, ()))
    for source, header in categorical.items():
        known = [name[len(source) + 1 :] for name in inputs if name.startswith(f"{source}=")]
        labels = columns[header].read_labels(known, merge=True)
        categories = Categories.from_series(source, labels)
        if (is_unseen := categories.find_unseen_rows(get_fitted_inputs(inputs, ranges))).any():
            table.warn(
                f"{is_unseen.sum():,} row(s) have a {header!r} that the model has never seen "
                f"({format_list(sorted(labels[is_unseen].unique()))}), the first on line "
                f"{lines[is_unseen.argmax()]}."
            )
        for name in (name for name in matches if matches[name][0] == source):
            values[name] = np.where(is_unseen, np.nan, categories.compute_indicator(name))
    return pd.DataFrame({name: values[name] for name in required}, lines, copy=False)


def list_present_inputs(table: TableReader, inputs: Sequence[str]) -> list[str]:
    """List the `inputs` that have a column in the table's header."""
    names = table.names if table.has_header else []
    return [n for n in inputs if any(find_name(s, names) for s in (n, *list_source_columns(n)))]


def _build_aliases(inputs: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """Map `names` to themselves, and `inputs` to them if the whole header has changed case."""
    aliases = {name: name for name in names}
    recased = {n: other for n in inputs for other in (n.upper(), n.lower()) if other in aliases}
    # A single short name, such as t for T, is insufficient, and one unchanged name refutes it.
    changed = [stem for name in recased if (stem := split_name(name)[0]) not in recased[name]]
    is_recased = len(", ".join(changed)) > 3 and aliases.keys().isdisjoint(inputs)
    return aliases | recased if is_recased and len({*recased.values()}) == len(recased) else aliases


def _match_by_name(name: str, aliases: Mapping[str, str]) -> tuple[str, str]:
    """Return the name of an input's source column in the model, and its name in the table."""
    sources, names = [name, *list_source_columns(name)], [*dict.fromkeys(aliases.values())]
    for source in sources:
        if header := aliases.get(source) or find_name(source, names):
            return source, header
    return sources[-1], require_name(sources[-1], names)


def _match_by_position(
    table: TableReader, inputs: Sequence[str], is_fitted: bool
) -> dict[str, tuple[str, str]]:
    """Pair the columns in order if the table or the model has no names, and the counts agree."""
    if table.has_header and not is_matched_by_position(table.names, inputs, is_fitted):
        return {}
    # Unused inputs must be present too, or a table without the target would be off by one.
    names = set(table.names)
    if all(names.intersection([name, *list_source_columns(name)]) for name in inputs):
        return {}
    if len(table.names) != len(inputs):
        raise ValueError(
            f"The table's {len(table.names)} column(s) cannot be matched with the model's inputs. "
            f"Give it a header that names them: {format_list(inputs)}."
        )
    table.warn(f"Matched the columns by position, as {format_list(inputs)}.")
    return {name: (name, header) for name, header in zip(inputs, table.names, strict=True)}
