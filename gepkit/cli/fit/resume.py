"""`--resume`: restore a saved fit's options and its held-out rows."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from gepkit.cli.arguments import parse_formula_options
from gepkit.cli.fit.splitting import encode_targets
from gepkit.data.readers.names import format_list
from gepkit.data.readers.selection import SelectedColumns
from gepkit.model.bundles import ClassModel, list_members
from gepkit.model.evidence import LOSSES
from gepkit.model.model import Model
from gepkit.model.splitting import Split
from gepkit.utils.validation import prefix_errors


def load_saved_model(path: str | None) -> Any:
    if path is None:
        raise ValueError("--resume continues from a saved model. Name its file with --output.")
    if not Path(path).is_file():
        raise ValueError(f"Cannot resume: there is no file {path}. To start over, omit --resume.")
    return Model.load(path)


def format_options(options: Namespace) -> tuple[str, ...]:
    """Format the options that define the formula as arguments, for the model file."""
    arguments = []
    for name, value in _select_given_options(options).items():
        flag, items = f"--{name.replace('_', '-')}", value if isinstance(value, list) else [value]
        arguments += [flag if item is True else f"{flag}={_format_value(item)}" for item in items]
    return tuple(arguments)


def restore_options(options: Namespace, model: Any) -> None:
    """Set each omitted option that defines the formula to its value in the saved `model`."""
    member, given = list_members(model)[0], _select_given_options(options)
    with prefix_errors(f"Cannot resume with the options in {options.output}"):
        saved = parse_formula_options(getattr(member, "fit_options", ()))
    # A model from Python, or from gepkit 0.1, stores the name of its loss but no options.
    loss = getattr(member, "loss_name", "squared")
    if options.loss or options.quantile:
        saved.loss = saved.quantile = None
    elif loss not in ("squared", "log-loss") and not saved.quantile:
        if loss == "quantile" or loss not in LOSSES:
            raise ValueError(
                f"Cannot resume: {options.output} was fitted with the {loss} loss, but does not "
                "store its settings. Give --quantile or --loss."
            )
        saved.loss = loss
    saved.increasing = [name for name in saved.increasing if name not in options.decreasing]
    saved.decreasing = [name for name in saved.decreasing if name not in options.increasing]
    vars(options).update(vars(saved) | given)


def restore_split(model: Any, data: SelectedColumns) -> Split:
    """Check that `model` was fitted to `data`, and return the rows that it held out."""
    members = list_members(model)[: 1 if isinstance(model, ClassModel) else None]
    record = getattr(members[0], "held_rows", None)
    if (targets := [member.target for member in members]) != (actual := [*data.targets]):
        raise ValueError(f"it predicts {format_list(targets)}, not {format_list(actual)}.")
    if isinstance(model, ClassModel) != data.has_classes:
        raise ValueError(f"it {'is not' if data.has_classes else 'is'} a classifier.")
    if [*model.inputs] != (actual := [*data.inputs]):
        raise ValueError(f"its inputs are {format_list(model.inputs)}, not {format_list(actual)}.")
    if not record or not all(getattr(member, "held_rows", None) for member in members):
        reason = "the saved model does not record its training rows"
        return Split("none", np.zeros(len(data.inputs), bool), reason)
    X, pairs = data.inputs.to_numpy(), zip(members, encode_targets(data), strict=True)
    if any(member.held_rows.get_mask_for_table(X, y) is None for member, y in pairs):
        raise ValueError(
            "it was fitted to a table with other rows or values, or with a --loss that reads "
            "codes such as -999 differently."
        )
    if (name := record.weights) != getattr(data.weights, "name", None):
        raise ValueError(f"it was fitted with {f'--weights {name!r}' if name else 'no --weights'}.")
    return Split(record.method, record.get_held_out_mask(), "in the previous run")


def _select_given_options(options: Namespace) -> dict[str, Any]:
    """Return the options that define the formula and differ from their defaults."""
    values, defaults = vars(options), vars(parse_formula_options([]))
    return {name: values[name] for name in defaults if values[name] != defaults[name]}


def _format_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ("=" if isinstance(value, tuple) else ",").join(map(_format_value, value))
    return str(value)
