"""`gepkit predict`."""

import csv
import io
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from gepkit.cli.inputs import load_model, open_table
from gepkit.cli.outputs import print_note
from gepkit.data.readers.matching import read_inputs
from gepkit.model.bundles import ClassModel, MultiModel, list_members
from gepkit.model.front_tables import escape_cell

_BLOCK_ROWS = 16_384  # The text of this many rows fits in the CPU cache.


def run_predict(options: Namespace) -> None:
    """Print a row of CSV for each row of the table."""
    model, _ = load_model(options)
    if options.interval and isinstance(model, ClassModel):
        raise ValueError("--interval does not apply to a classifier, which gives probabilities.")
    if options.interval and not all(getattr(m, "evidence", None) for m in list_members(model)):
        raise ValueError("The model has no prediction interval, as no rows were held out from it.")
    table = open_table(options)
    X = read_inputs(table, model.inputs, model.variables, model.ranges)
    if lines := table.skipped_lines:  # The output no longer aligns with the file's lines.
        print_note(
            f"{len(lines):,} line(s) among the rows hold no data and get no row of output; "
            f"the first is line {lines[0]}."
        )
    for name in filter(model.ranges.__contains__, model.variables):
        (low, high), values = model.ranges[name], X[name].to_numpy()
        condition = f"have {name!r} outside the fitted range, {low:.6g} to {high:.6g}"
        _report_rows((values < low) | (values > high), X, condition)
    with suppress(BrokenPipeError):  # A consumer such as `head` may close the pipe early.
        if isinstance(model, ClassModel):
            _print_classes(model, X)
        else:
            _print_predictions(model, X, options.interval)


def _print_predictions(model: Any, X: Any, has_interval: bool) -> None:
    header, columns, members = [], [], list_members(model)
    names = model.targets if isinstance(model, MultiModel) else [model.target or "prediction"]
    for name, member in zip(names, members, strict=True):
        predicted = _evaluate_model(member, member.predict, X)
        outcome = f"have no {name!r}" if len(members) > 1 else "are blank"
        _mask_invalid_rows(predicted, member, X, outcome)
        header.append(name)
        columns.append(predicted)
        if has_interval:
            interval = member.evidence.interval
            header += [f"{name} {bound} {interval.level:.0%}" for bound in ("low", "high")]
            columns += [predicted + sign * interval.margin(predicted) for sign in (-1, 1)]
    print(_format_row(header))
    for block in _format_blocks(np.column_stack(columns) if len(columns) > 1 else predicted):
        print(block, flush=True)


def _print_classes(model: ClassModel, X: Any) -> None:
    probabilities, classes = _evaluate_model(model, model.predict_proba, X), model.classes.tolist()
    _mask_invalid_rows(probabilities, model, X, "are blank")
    # By the log-odds, since two probabilities near 1 may round to the same value.
    indices = np.where(np.isnan(probabilities[:, 0]), -1, _evaluate_model(model, model.winners, X))
    labels = iter(np.array([*(_format_row([label]) for label in classes), ""], object)[indices])
    print(_format_row([model.target or "class", *(f"P({label})" for label in classes)]))
    for block in _format_blocks(probabilities):
        print("\n".join(f"{next(labels)},{line}" for line in block.split("\n")), flush=True)


def _evaluate_model(model: Any, method: Callable[[Any], Any], X: Any) -> Any:
    """Call `method` on `X`, which has no columns if the model is constant."""
    if model.variables:
        return method(X)
    return np.repeat(method(np.zeros((1, len(model.inputs)))), len(X), axis=0)


def _mask_invalid_rows(predicted: Any, model: Any, X: Any, outcome: str) -> None:
    """Set `predicted` to NaN where an input is missing or the formula is undefined."""
    # A protected function or a power of 0 can turn a missing input into a finite result.
    is_incomplete = np.zeros(len(X), bool)
    for name in model.variables:
        is_incomplete |= ~np.isfinite(X[name].to_numpy())
    is_undefined = ~np.isfinite(predicted).reshape(len(X), -1).all(axis=1) & ~is_incomplete
    _report_rows(is_incomplete, X, f"{outcome} because an input is missing")
    _report_rows(is_undefined, X, f"{outcome} because the formula is undefined there")
    predicted[is_incomplete | is_undefined] = np.nan


def _report_rows(mask: Any, X: Any, condition: str) -> None:
    if mask.any():
        count, line = f"{mask.sum():,} of {len(mask):,}", X.index[mask.argmax()]
        print_note(f"{count} row(s) {condition}; the first is on line {line}.")


def _format_row(cells: Iterable[object]) -> str:
    csv.writer(line := io.StringIO()).writerow(map(escape_cell, cells))
    return line.getvalue().removesuffix("\r\n")


def _format_blocks(values: Any) -> Iterator[str]:
    """Format rows as CSV at full precision. orjson is twenty times as fast as `repr`."""
    # A single empty cell is quoted, or a CSV reader would skip it as an empty line.
    depth, delimiter, blank = (1, b",", b'""') if values.ndim == 1 else (2, b"],[", b"")
    for start in range(0, len(values), _BLOCK_ROWS):
        block = np.ascontiguousarray(values[start : start + _BLOCK_ROWS])
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[depth:-depth]
        if not np.isfinite(block).all():
            text = text.replace(b"null", blank)
        yield text.replace(delimiter, b"\n").decode()
