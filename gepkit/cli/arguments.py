"""Declare the arguments of every command.

`gepkit fit` passes an option to the estimator if its `dest` is the name of a parameter.
"""

import math
import re
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gepkit.estimators.guide_names import GUIDES
from gepkit.export import LANGUAGES
from gepkit.functions import builtin_named
from gepkit.model.evidence import LOSSES
from gepkit.model.splitting import DEFAULT_FRACTION, METHODS


def _make_number_type(
    convert: Callable[[str], float], expected: str, is_valid: Callable[[float], bool]
) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        with suppress(ValueError):
            if is_valid(value := convert(text)):
                return value
        raise ArgumentTypeError(f"must be {expected}, not {text}")

    return parse_number


_POSITIVE = _make_number_type(int, "an integer of at least 1", lambda n: n >= 1)
_NATURAL = _make_number_type(int, "an integer of at least 0", lambda n: n >= 0)
_SEED = _make_number_type(int, f"an integer from 0 to {2**32 - 1}", lambda n: 0 <= n < 2**32)
_JOBS = _make_number_type(int, "a count of threads, or -1 for every core", bool)
_FINITE = _make_number_type(float, "a finite number", math.isfinite)
_AMOUNT = _make_number_type(float, "a number of at least 0.001", lambda x: 0.001 <= x < math.inf)
_FRACTION = _make_number_type(float, "a number between 0 and 1", lambda x: 0 < x < 1)
_COUNT: dict[str, Any] = {"metavar": "N", "type": _POSITIVE}
_LIST: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_COLUMNS: dict[str, Any] = {"metavar": "COLUMN", **_LIST}
_REPEATED: dict[str, Any] = {"action": "append", "default": []}


def add_commands(parser: ArgumentParser) -> None:
    """Add the subcommands. Each sets `run` to the import path of its function."""
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, module: str, summary: str, details: str) -> ArgumentParser:
        description = f"{summary.capitalize()}{details}"
        command = commands.add_parser(name, help=summary, description=description)
        command.set_defaults(run=f"gepkit.cli.{module}:run_{name}")
        return command

    details = ", or formulas that separate its classes. Ctrl-C keeps the best so far."
    fit = add_command("fit", "fit.command", "find a formula for a column of a table", details)
    fit.usage = "%(prog)s FILE [--target COLUMN] [--output MODEL] [options]"
    _add_table_arguments(fit.add_argument_group("the table"))
    _add_fit_arguments(fit)

    summary = "evaluate a saved model on each row of a table"
    predict = add_command("predict", "predict", summary, ", and print the result as CSV.")
    _add_model_arguments(predict)
    _add_table_arguments(predict)
    predict.add_argument("--interval", action="store_true", help="add the prediction interval")

    export = add_command("export", "export", "write a saved model as code", ", on standard output.")
    _add_model_arguments(export)
    add = export.add_argument
    add("--to", metavar="LANGUAGE", required=True, help=f"one of: {', '.join(LANGUAGES)}")
    add("--name", default="model", help="the function's name (default: model)")

    summary = "report how well a saved model fits a table"
    report = add_command("report", "report", summary, ", as one self-contained HTML page.")
    _add_model_arguments(report, "; or the observed column, if it is not the one that was fitted")
    _add_table_arguments(report)
    report.add_argument("--output", metavar="PAGE", required=True, help="the HTML file to write")

    details = " on synthetic formulas. Run the same command again to resume after an interruption."
    _add_train_arguments(add_command("train", "train", "train a transformer guide", details))


def parse_formula_options(arguments: Sequence[str]) -> Namespace:
    """Parse only the options that define the formula, which are those that --resume restores."""
    _add_formula_arguments(parser := ArgumentParser(add_help=False, exit_on_error=False))
    try:
        return parser.parse_args(arguments)
    except ArgumentError as error:
        raise ValueError(str(error)) from None


def _add_table_arguments(command: Any) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="a table as text or in a workbook; - for standard input")
    add("--sheet", help="a workbook's sheet, by name or number (default: the first with a table)")
    add("--header", metavar="LINE", type=_NATURAL, help="the line of column names; 0 for none")
    add("--decimal", choices=[".", ","], help="the decimal mark, for numbers such as 1,234")


def _add_model_arguments(command: ArgumentParser, target_help: str = "") -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a file that fit --output wrote")
    add("--size", **_COUNT, help="use the front's formula of this size")
    add("--target", metavar="COLUMN", help=f"use only this one of several targets{target_help}")


def _add_fit_arguments(fit: ArgumentParser) -> None:
    group = fit.add_argument_group("columns", "A name may omit its unit.")
    add, add_exclusive = group.add_argument, group.add_mutually_exclusive_group().add_argument
    text = "the column to predict; repeat it for several (default: the last numeric column)"
    add("--target", metavar="COLUMN", **_REPEATED, help=text)
    add_exclusive("--inputs", **_COLUMNS, help="use only these columns")
    add_exclusive("--ignore", **_COLUMNS, help="exclude these columns")
    add("--categories", **_COLUMNS, help="read these columns as labels, not numbers")
    add("--classify", action="store_true", help="the target (default: the last column) has classes")
    add("--weights", metavar="COLUMN", help="the weight of each row")

    add = fit.add_argument_group("held-out rows", "They test the formula.").add_argument
    text = "which rows (default: auto, the latest of a log, none of a small table, else random)"
    add("--hold-out", choices=["auto", *METHODS, "none"], default="auto", help=text)
    text = "the percentage of rows (default: %(default)g)"
    add("--hold-out-percent", metavar="P", type=_AMOUNT, default=100 * DEFAULT_FRACTION, help=text)

    group = fit.add_argument_group("the search")
    add, add_budget = group.add_argument, group.add_mutually_exclusive_group().add_argument
    text = "seconds (default: about 10)"
    add_budget("--time", dest="max_time", metavar="S", type=_AMOUNT, help=text)
    add_budget("--evaluations", dest="max_evaluations", **_COUNT, help="candidates to score")
    text = "repeat a run that --time does not end"
    add("--seed", dest="random_state", metavar="N", type=_SEED, help=text)
    add("--jobs", dest="n_jobs", metavar="N", type=_JOBS, default=-1, help="threads (default: all)")
    add("--scheduler", metavar="ADDRESS", help="search on this Dask cluster, as tcp://host:8786")
    add("--resume", action="store_true", help="start from the formulas in --output")

    add = _add_formula_arguments(fit).add_argument
    text = "a formula to start from, such as 'a*x/(b + x)'; repeat it for several"
    add("--guess", metavar="FORMULA", **_REPEATED, help=text)
    add("--guide", choices=GUIDES, help="let a neural network suggest formulas (the neural extra)")
    add("--guide-weights", metavar="FILE", help="a transformer that `gepkit train` wrote")

    text = "It is sent the columns' names, and no rows. A key is read from GEPKIT_API_KEY."
    add = fit.add_argument_group("guesses from a language model", text).add_argument
    add("--proposer", metavar="URL", help="an OpenAI-compatible server, usually ending in /v1")
    add("--proposer-model", metavar="NAME", help="the name of the model on that server")
    add("--description", metavar="TEXT", default="", help="a description of the problem")

    add = fit.add_argument_group("results").add_argument
    add("--output", metavar="MODEL", help="save the model here, every two seconds and at the end")
    add("--front", metavar="CSV", help="write the front here, every two seconds and at the end")
    add("--animate", metavar="MOVIE", help="a .gif or .mp4 of the search, for one input")
    add("--json", action="store_true", help="print the result as one JSON object")


def _add_formula_arguments(parser: ArgumentParser) -> Any:
    """Add the options that --resume restores. Return the mutually exclusive group of --form."""
    add = parser.add_argument_group("the loss").add_argument
    text = "the error to minimise (default: auto, the squared error without recording errors)"
    add("--loss", choices=LOSSES, help=text)
    add("--quantile", metavar="Q", type=_FRACTION, help="fit this quantile, such as 0.9")

    add = parser.add_argument_group("constraints").add_argument
    add("--functions", metavar="NAMES", type=_parse_functions, **_LIST, help="such as '+ * sqrt'")
    add("--max-size", **_COUNT, help="the limit on functions, inputs and numbers (default: 80)")
    add("--max-depth", **_COUNT, help="the limit on levels in the formula's tree")
    add("--cost", metavar="F=N", type=_parse_cost, **_LIST, help="sin=3 counts sin as size 3")
    text = "sin=sin,exp forbids sin and exp inside sin"
    add("--forbid", metavar="F=NAMES", type=_parse_nesting, **_LIST, help=text)
    add("--require", **_COLUMNS, help="inputs that must appear")
    add("--increasing", **_COLUMNS, help="inputs with which the formula must never decrease")
    add("--decreasing", **_COLUMNS, help="inputs with which it must never increase")
    add("--min-value", metavar="Y", type=_FINITE, help="a lower bound on the formula's value")
    add("--max-value", metavar="Y", type=_FINITE, help="an upper bound on it")

    group = parser.add_argument_group("prior knowledge")
    add, exclusive = group.add_argument, group.add_mutually_exclusive_group()
    add("--units", action="store_true", help="use the units in headers such as 'speed [m/s]'")
    text = "use the units, and allow only dimensionless constants"
    add("--dimensionless-constants", action="store_true", help=text)
    exclusive.add_argument("--form", metavar="FORMULA", help="a template such as 'exp(-f(T))*g(x)'")
    return exclusive


def _add_train_arguments(train: ArgumentParser) -> None:
    add = train.add_argument
    add("output", help="the safetensors file to write; progress is kept in OUTPUT.progress")
    add("--steps", **_COUNT, default=9000, help="(default: %(default)s)")
    add("--batch-size", **_COUNT, default=256, help="tables per step (default: %(default)s)")
    add("--width", **_COUNT, default=128, help="a multiple of 32 (default: %(default)s)")
    add("--layers", **_COUNT, default=6, help="of the decoder (default: %(default)s)")
    add("--seed", type=_NATURAL, default=0)
    add("--device", help="such as cpu or cuda (default: cuda if there is one)")
    add("--jobs", **_COUNT, default=1, help="processes that generate tables; a GPU needs many")
    add("--held-out", **_COUNT, default=500, help="formulas to test on (default: %(default)s)")
    text = "CSV files with a 'formula' column, whose structures are excluded from training"
    add("--exclude", metavar="FILE", **_LIST, help=text)


def _parse_function(name: str) -> str:
    try:
        return builtin_named(name.strip()).name
    except ValueError as error:
        hint = " Put * in quotes, or the shell expands it to file names." * ("." in name)
        raise ArgumentTypeError(f"{error}{hint}") from None


def _parse_functions(text: str) -> list[str]:
    return [*map(_parse_function, text.replace(",", " ").split() or [""])]


def _parse_cost(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=\s*([1-9][0-9]{0,3})", text)):
        raise ArgumentTypeError(f"must be a function and an integer, as in sin=3, not {text}")
    return _parse_function(match[1]), int(match[2])


def _parse_nesting(text: str) -> tuple[str, list[str]]:
    outer, _, inner = text.partition("=")
    if not inner:
        raise ArgumentTypeError(f"must be outer and inner functions, as in sin=exp, not {text}")
    return _parse_function(outer), _parse_functions(inner)
