"""Translate the options that need validation or a column lookup into the estimator's arguments."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

from gepkit.cli.outputs import print_note
from gepkit.data.categories import list_source_columns
from gepkit.data.readers.names import find_name, require_name
from gepkit.data.readers.selection import ColumnRoles, SelectedColumns
from gepkit.estimators.guide_names import make_guide
from gepkit.formula.text import QUOTED_NAME, write_name
from gepkit.formula.units import find_header_unit
from gepkit.proposers import ChatClient
from gepkit.utils.suggestions import find_misspelt_name
from gepkit.utils.validation import prefix_errors

# A name in backticks, or an identifier that is neither called nor part of a number.
_NAME = re.compile(QUOTED_NAME.pattern + r"|(?<![\w.])([^\W\d]\w*+)(?!\s*\()")


def build_roles(options: Namespace, columns: list[str]) -> ColumnRoles:
    targets, weights = options.target, [] if options.weights is None else [options.weights]
    if options.classify and not targets:
        assigned = {find_name(n, columns) for n in (*options.inputs, *options.ignore, *weights)}
        targets = [name for name in columns if name not in assigned][-1:]
    categories = [*options.categories, *(targets if options.classify else [])]
    return ColumnRoles(targets, options.inputs, options.ignore, categories, weights)


def resolve_loss(options: Namespace) -> str:
    if options.quantile and options.loss not in (None, "quantile"):
        raise ValueError(f"--quantile goes with the quantile loss, not with --loss {options.loss}.")
    if options.loss == "quantile" and not options.quantile:
        raise ValueError("--loss quantile needs a quantile. Add one, such as --quantile 0.9.")
    return "quantile" if options.quantile else options.loss or "auto"


def build_parameters(options: Namespace, data: SelectedColumns, names: list[str]) -> dict[str, Any]:
    """Return the translated parameters of the estimator. `names` lists the table's columns."""
    inputs, nestings = _InputResolver(data, names), dict[str, list[str]]()
    for outer, inner in options.forbid:
        nestings.setdefault(outer, []).extend(inner)
    increasing = {inputs.resolve_name("--increasing", name): 1 for name in options.increasing}
    decreasing = {inputs.resolve_name("--decreasing", name): -1 for name in options.decreasing}
    if both := increasing.keys() & decreasing.keys():
        raise ValueError(f"Column {min(both)!r} cannot be both --increasing and --decreasing.")
    if not options.proposer and (options.proposer_model or options.description):
        raise ValueError("--proposer-model and --description need a server: add --proposer URL.")
    if options.proposer is not None and not options.proposer_model:
        raise ValueError("--proposer needs the name of a model. Add --proposer-model NAME.")
    parameters = {
        "functions": [name for group in options.functions for name in group] or None,
        "function_costs": dict(options.cost),
        "forbidden_nestings": nestings,
        "required_inputs": [inputs.resolve_name("--require", name) for name in options.require],
        "monotonic": increasing | decreasing,
        "guesses": [inputs.resolve_formula("--guess", guess) for guess in options.guess],
        "form": options.form and inputs.resolve_formula("--form", options.form),
        "proposer": options.proposer and ChatClient(options.proposer, options.proposer_model),
    }
    if options.guide_weights is not None:
        parameters["guide"] = replace(make_guide("transformer"), weights=options.guide_weights)
    return parameters | _build_regression_parameters(options, data)


def find_units(options: Namespace, data: SelectedColumns, names: list[str]) -> dict[str, Any]:
    """Return the `X_units` and `y_units` arguments of `fit`."""
    if not (options.units or options.dimensionless_constants):
        return {}
    # An input that is not a column of the table is an indicator, and so dimensionless.
    X_units = [find_header_unit(name) if name in names else "" for name in data.inputs]
    y_units = [] if data.has_classes else [*map(find_header_unit, data.targets)]
    if not any([*X_units, *y_units]):
        raise ValueError("No header gives a unit. Write units in brackets, as in 'speed [m/s]'.")
    return {"X_units": X_units} | ({"y_units": y_units} if y_units else {})


def _build_regression_parameters(options: Namespace, data: SelectedColumns) -> dict[str, Any]:
    bounds = low, high = options.min_value, options.max_value
    if data.has_classes:
        if (options.loss, options.quantile, *bounds) != (None,) * 4:
            raise ValueError(
                f"Column {data.targets.columns[0]!r} holds classes, to which --loss, "
                "--quantile, --min-value and --max-value do not apply."
            )
        return {}
    if None not in bounds and low >= high:
        raise ValueError(f"--min-value {low:g} must be less than --max-value {high:g}.")
    if data.targets.shape[1] == 1 and data.targets.isin((0, 1)).all(axis=None):
        name = data.targets.columns[0]
        print_note(f"Column {name!r} is all 0 or 1. If those are classes, add --classify.")
    return {
        "loss": resolve_loss(options),
        "quantile": options.quantile or 0.5,
        "bounds": None if bounds == (None, None) else bounds,
    }


class _InputResolver:
    """Expands the names in options to those of inputs, which include their units."""

    def __init__(self, data: SelectedColumns, columns: list[str]) -> None:
        self._inputs, self._targets, self._columns = [*data.inputs], [*data.targets], columns

    def resolve_name(self, option: str, name: str) -> str:
        """Return the input that `name` refers to, or raise an error that names `option`."""
        if not find_name(name, self._inputs) and (column := find_name(name, self._columns)):
            indicators = [write_name(n) for n in self._inputs if column in list_source_columns(n)]
            hint = f" Name one of its indicators, such as {indicators[0]}." if indicators else ""
            raise ValueError(f"{option} names the column {column!r}, which is not an input.{hint}")
        with prefix_errors(option):
            return require_name(name, self._inputs, "input")

    def resolve_formula(self, option: str, formula: str) -> str:
        """Resolve each name that is a column or a misspelt input. The others are constants."""
        stems = [name.partition(" [")[0] for name in self._inputs]

        def replace_name(match: re.Match[str]) -> str:
            name = match[2] or match[1].replace("``", "`")
            is_column = find_name(name, self._inputs) or find_name(name, self._columns)
            if is_column or find_misspelt_name(name, stems):
                return write_name(self.resolve_name(option, name))
            return match[0]

        left, _, right = formula.partition("=")
        is_equation = right and find_name(left.strip(" `"), self._targets)
        return _NAME.sub(replace_name, right.strip() if is_equation else formula)
