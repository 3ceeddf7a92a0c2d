"""`gepkit report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from gepkit.cli.inputs import load_model, open_table
from gepkit.cli.outputs import check_output_paths, print_note
from gepkit.data.readers.matching import list_present_inputs, read_inputs
from gepkit.data.readers.names import require_name
from gepkit.data.readers.rows import drop_unusable_rows
from gepkit.data.readers.selection import convert_targets, validate_weights
from gepkit.data.readers.table import TableReader
from gepkit.model.bundles import ClassModel
from gepkit.utils.files import write_atomically


def run_report(options: Namespace) -> None:
    sources = {"the table": options.file, "the model": options.model}
    check_output_paths({"--output": (options.output, "report")}, sources)
    model, targets = load_model(options, requires_one=True)
    if len(targets) == 1:
        model.target, targets = options.target or model.target, []
    if model.target is None:
        raise ValueError("The model does not name its target. Give that column as --target.")
    if model.target in model.inputs:
        raise ValueError(f"Column {model.target!r} is an input of the model, so not its target.")
    X, y, weights = _read_observations(open_table(options), model, targets)
    source = None if options.file == "-" else Path(options.file).name

    # Matplotlib is imported after validation, so that bad input fails quickly.
    from gepkit.report.classes import render_classes
    from gepkit.report.report import Report

    if isinstance(model, ClassModel):
        page = render_classes(model, X, y, source, weights)
    else:
        page = Report(model, X, y, source, weights).to_html()
    write_atomically(options.output, page.encode(errors="replace"))
    print_note(f"Wrote {options.output}.")


def _read_observations(table: TableReader, model: Any, all_targets: list[str]) -> tuple[Any, ...]:
    """Return the inputs, the target and the weights or None, in the rows that a fit would use.

    The table may lack inputs that the formula does not use, and the others of `all_targets`.
    """
    target, record = model.target, getattr(model, "held_rows", None)
    present, has_classes = list_present_inputs(table, model.inputs), isinstance(model, ClassModel)
    inputs = present if present and set(present) >= set(model.variables) else list(model.inputs)
    weight_names = list_present_inputs(table, [record.weights] if record and record.weights else [])
    targets = [] if has_classes else [target, *list_present_inputs(table, all_targets)]
    # As in a fit with the default loss, missing-value codes in a target are kept.
    unmasked = targets if getattr(model, "loss_name", "squared") == "squared" else []
    required = [*inputs, *targets, *weight_names]
    frame = read_inputs(table, [*model.inputs, target], required, model.ranges, unmasked)
    if has_classes:
        name, classes = require_name(target, table.names), [*map(str, model.classes)]
        frame[target] = table.read_columns([name], as_text=[name])[name].read_labels(classes)
    frame = drop_unusable_rows(frame, table.summary_labels, table.warn).rename_axis("line")
    weights = validate_weights(frame, weight_names)
    y = convert_targets(frame[[target]])[target]
    return frame[inputs], y, None if weights is None else weights.to_numpy()
