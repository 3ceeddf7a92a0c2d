"""Reading and writing model files. Each model class converts itself to and from a record.

Reading runs no code. An error is a clause about the file, to which the caller prefixes its path.
"""

import json
import math
import os
import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin

import numpy as np

from gepkit.formula.expression import Formula, Symbol
from gepkit.formula.text import check_depth
from gepkit.functions import BUILTINS, Builtin, builtin_named
from gepkit.model.evidence import Errors, Holdout, LinearFit
from gepkit.model.own_functions import OwnFunction
from gepkit.model.splitting import METHODS, HeldRows
from gepkit.utils.files import FilePath, write_atomically
from gepkit.utils.validation import prefix_errors

type Record = dict[str, Any]
type CustomFunctions = Mapping[str, Builtin]

DECODERS: dict[str, Callable[[Record, CustomFunctions], Any]] = {}
"""The decoder for each `kind` of file. `front` and `bundles` register them."""

_FORMAT, _VERSION = "gepkit model", 1
_MAX_MEGABYTES, _MAX_SYMBOLS, _MAX_FORMULAS = 16, 50_000, 500
_MAX_INPUT_TOTAL = 10_000_000  # Inputs times formulas, to which the load time is proportional.
_MAX_OUTLIERS = 200_000  # More might exceed the file size limit, so the rest are not stored.
_SPAN = re.compile(r"([0-9]{1,12})(?:-([0-9]{1,12}))?")


def save_model(path: FilePath, kind: str, record: Record) -> None:
    """Write a model file, unless `load_model` would reject it for its size."""
    with prefix_errors(f"Cannot save {os.fspath(path)}"):
        document = {"format": _FORMAT, "version": _VERSION, "kind": kind} | _convert_to_json(record)
        _check_formula_count(document)
        _check_file_size(content := json.dumps(document, indent=1).encode() + b"\n")
    write_atomically(path, content)


def load_model(path: FilePath, functions: CustomFunctions) -> Any:
    with open(path, "rb") as file:
        _check_file_size(content := file.read(_MAX_MEGABYTES * 2**20 + 1))
    try:
        document = json.loads(content, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON, so not a complete model file ({error})") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise ValueError("it is not a gepkit model file")
    if (version := get_field(document, "version", int)) != _VERSION:
        raise ValueError(f"its format version {version:g} needs a newer gepkit")
    if (kind := get_field(document, "kind", str)) not in DECODERS:
        raise ValueError(f"it contains a {kind[:40]!r} model, which needs a newer gepkit")
    _check_formula_count(document)
    return DECODERS[kind](document, functions)


def select_by_size(model: Any, size: int) -> Any:
    """Return the member of a model's front that has `size` symbols."""
    return model._select_by_size(size)


def _convert_to_json(value: Any) -> Any:
    """Convert to JSON types. A named tuple becomes an object, and NaN and inf become strings."""
    match value:
        case float() | np.floating():
            return float(value) if math.isfinite(value) else str(value)
        case dict():
            return {key: _convert_to_json(item) for key, item in value.items()}
        case tuple() if hasattr(value, "_asdict"):
            return _convert_to_json(value._asdict())
        case list() | tuple() | np.ndarray():
            return [*map(_convert_to_json, value)]
    return value


def drop_empty_fields(**fields: Any) -> Record:
    return {key: value for key, value in fields.items() if value}


def get_field(record: Record, key: str, expected_type: Any, default: Any = ...) -> Any:
    """Return `record[key]` as `expected_type`. The key is required unless it has a `default`.

    The type is `float`, `int` (non-negative), `str`, `bool`, `Record`, `list`, a named tuple of
    those, or `list[T]` of any of them.
    """

    def convert_value(value: Any, cls: Any) -> Any:
        cls = dict if cls is Record else cls
        if get_origin(cls) is list and isinstance(value, list):
            return [convert_value(item, get_args(cls)[0]) for item in value]
        if hasattr(cls, "_fields") and isinstance(value, dict):
            types, defaults = cls.__annotations__, cls._field_defaults
            return cls(*(get_field(value, k, types[k], defaults.get(k, ...)) for k in types))
        if cls is int and isinstance(value, float) and value >= 0 and value.is_integer():
            return int(value)
        if cls is float and value in ("inf", "-inf", "nan"):
            return float(value)
        check_field(type(value) is cls, key, f"of type {cls.__name__}", value)
        return value

    if record.get(key) is None and default is not ...:
        return default
    return convert_value(record.get(key), expected_type)


def check_field(is_valid: bool, key: str, expected: str, value: Any) -> None:
    if not is_valid:
        raise ValueError(f"it is damaged: {key} must be {expected}, not {reprlib.repr(value)}")


def _check_file_size(content: bytes) -> None:
    if len(content) > _MAX_MEGABYTES * 2**20:
        raise ValueError(f"it is larger than the limit of {_MAX_MEGABYTES} MB")


def _check_formula_count(document: Record) -> None:
    is_bundle, input_total = document["kind"] != "regression", 0
    for front in get_field(document, "members", list[Record]) if is_bundle else [document]:
        if (count := len(get_field(front, "formulas", list))) > _MAX_FORMULAS:
            raise ValueError(f"its front of {count} exceeds the limit of {_MAX_FORMULAS} formulas")
        input_total += count * len(get_field(front, "inputs", list))
    if input_total > _MAX_INPUT_TOTAL:
        raise ValueError(f"it exceeds the limit of {_MAX_INPUT_TOTAL:,} inputs over all formulas")


def encode_formula(formula: Formula) -> list[Record]:
    _check_formula_size(formula)
    return [*map(_encode_symbol, formula)]


def decode_formula(record: Record, functions: CustomFunctions) -> Formula:
    symbols = get_field(record, "symbols", list)
    check_field(bool(symbols), "symbols", "non-empty", symbols)
    _check_formula_size(formula := tuple(_decode_symbol(symbol, functions) for symbol in symbols))
    return formula


def _check_formula_size(formula: Formula) -> None:
    if len(formula) > _MAX_SYMBOLS:
        raise ValueError(f"The formula has more symbols than a file's limit of {_MAX_SYMBOLS:,}.")
    check_depth(formula)


def _encode_symbol(symbol: Symbol) -> Record:
    if not isinstance(symbol, Builtin):
        return {"input": symbol} if isinstance(symbol, str) else {"number": float(symbol)}
    if isinstance(symbol, OwnFunction):
        return {"own_function": symbol.name, "arity": symbol.arity}
    if symbol not in BUILTINS:
        raise ValueError(
            f"The model calls {symbol.name!r}, which is not a built-in function, and a model file "
            "contains no code. Use the equivalent built-in, or pickle the model."
        )
    return {"function": symbol.name}


def _decode_symbol(record: Any, functions: CustomFunctions) -> Symbol:
    match record:
        case {"own_function": str(name), "arity": float(arity)}:
            if name not in functions or functions[name].arity != arity:
                raise ValueError(
                    f"it calls {name[:100]!r}, a function of {arity:g} argument(s) that is not "
                    "built in. Give it in Python, as Model.load(path, functions=[...])"
                )
            return functions[name]
        case {"function": str(name)}:
            return builtin_named(name)
        case {"input": str(name)}:
            return name
        case {"number": _}:
            return float(get_field(record, "number", float))
    raise ValueError("one of its symbols is not a function, an input or a number")


def encode_rows(rows: HeldRows) -> Record:
    spans = (f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in rows.spans)
    record: Record = {"method": rows.method, "positions": " ".join(spans)}
    record |= {"table_rows": rows.table_rows, "table_digest": rows.table_digest}
    if outliers := " ".join(map(str, rows.outliers[:_MAX_OUTLIERS])):
        record |= {"outliers": outliers, "counts_outliers": rows.counts_outliers}
    if isinstance(rows, Holdout):
        record["linear_fit"] = [rows.linear.intercept, *rows.linear.slopes]
        record["linear_errors"] = rows.linear_errors
    return record | drop_empty_fields(weights=rows.weights)


def decode_rows(record: Record) -> HeldRows:
    method, row_count = get_field(record, "method", str), get_field(record, "table_rows", int)
    check_field(method in (*METHODS, "none"), "method", f"none or one of {METHODS}", method)
    spans = () if method == "none" else _parse_spans(record, "positions", row_count)
    outliers = _parse_spans(record, "outliers", row_count) if "outliers" in record else ()
    is_valid = not outliers or (set(map(len, outliers)) == {1} and len(outliers) < row_count)
    check_field(is_valid, "outliers", "single indices of some of the rows", outliers)
    return HeldRows(
        method,
        spans,
        row_count,
        get_field(record, "table_digest", str),
        get_field(record, "weights", str, None),
        outliers=tuple(span.start for span in outliers),
        counts_outliers=get_field(record, "counts_outliers", bool, False),
    )


def decode_holdout(record: Record, input_count: int) -> Holdout:
    rows, numbers = decode_rows(record), get_field(record, "linear_fit", list[float])
    check_field(bool(rows.spans), "method", f"one of {METHODS}", rows.method)
    check_field(len(numbers) == input_count + 1, "linear_fit", "a fit of every input", numbers)
    linear = LinearFit(numbers[0], tuple(numbers[1:]))
    errors = get_field(record, "linear_errors", Errors)
    return Holdout(**vars(rows), linear=linear, linear_errors=errors)


def _parse_spans(record: Record, key: str, row_count: int) -> tuple[range, ...]:
    """Parse row indices such as "3 7-9"."""
    spans = [range(0)]
    for word in get_field(record, key, str).split(" "):
        match = _SPAN.fullmatch(word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        is_valid = spans[-1].stop <= span.start < span.stop <= row_count
        check_field(is_valid, key, "increasing indices below table_rows", word)
        spans.append(span)
    return tuple(spans[1:])
