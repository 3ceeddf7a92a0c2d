"""Classify and parse single cells. A number has a decimal point or comma, and may have a unit."""

import io
import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache, reduce
from typing import Any

import pandas as pd

_MISSING_WORDS = ("", "NA", "N/A", "N.A.", "NaN", "-NaN", "<NA>", "Null", "None", "Missing")
_MISSING_SIGNS = ("?", "-", *("-" * n for n in range(2, 7)), ".", "\u2013", "\u2014", "\\N")
_SPREADSHEET_ERRORS = ("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
MISSING_MARKERS = frozenset(
    spelling
    for word in (*_MISSING_WORDS, *_MISSING_SIGNS, *_SPREADSHEET_ERRORS)
    for spelling in (word, word.lower(), word.upper())
)

THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # By decimal mark.
_GROUPING_SPACES = " '\u2019\u00a0\u2009\u202f"  # These group digits under either decimal mark.
_MINUS = "\u2212"
_SIGN = rf"[-+{_MINUS}]?"
CURRENCIES = "$€£¥₹"
_UNIT = rf"(?:[{CURRENCIES}%‰℃℉]|°?[^\W\d_]{{1,4}}(?:[/·][^\W\d_]{{1,4}}[23]?)*|°)"
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_FULL_WIDTH_TO_ASCII = {ord(character) + 0xFEE0: character for character in "0123456789.,+-"}
_DIGITS_TO_ONE = str.maketrans("23456789", "11111111")
_BOOLEANS = {"true": "1", "false": "0"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DATE = re.compile(
    rf"(?i)-?(?:{_WEEKDAY}[,.]? )?(?:\d+[-/.]\d\d?[-/.]\d+|\d+:\d\d(?!\d)|\d{{4}}-\d\d\b"
    rf"|\d+(?:st|nd|rd|th)?[-./ ]*{_MONTH}|{_MONTH}[-./ ]+\d)"
)
_DURATION = re.compile(r"-?[0-9]+(?::[0-5][0-9]){1,2}(?:[.,][0-9]+)?")
_RATIO = re.compile(r"-?[0-9][0-9.,]*(?::[0-9][0-9.,]*){1,2}")
UNSAVED_FORMULA = "=formula"
FORMULA = re.compile(rf"{UNSAVED_FORMULA}$|=.{{0,99}}\b[A-Z]{{1,3}}\$?\d")


def _build_number_pattern(mark: str) -> str:
    separator = f"[{THOUSANDS_SEPARATORS[mark]}{_GROUPING_SPACES}]"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+{lakhs})"
    fraction = r"\.[0-9]*" if mark == "." else ",[0-9]+"
    mantissa = rf"(?:{integer}(?:{fraction})?|[{mark}][0-9]+)"
    return rf"{_SIGN}(?:{mantissa}(?:(?:[eE]{_SIGN}|[dD][-+])[0-9]+)?|(?i:inf|infinity))"


_NUMBERS = {mark: re.compile(_build_number_pattern(mark)) for mark in THOUSANDS_SEPARATORS}
_NUMBER = re.compile("|".join(number.pattern for number in _NUMBERS.values()))
_QUANTITY = re.compile(rf"({_SIGN})(?:([{CURRENCIES}])\s?)?({_NUMBER.pattern})\s?({_UNIT})?")


class CellType(Enum):
    MISSING = auto()
    NUMBER = auto()
    QUANTITY = auto()  # A number with a unit, a currency or a percent sign.
    DURATION = auto()  # Such as 12:30 or 1:02:30.5.
    DATE = auto()
    TEXT = auto()


NUMERIC_TYPES = (CellType.NUMBER, CellType.QUANTITY)


@lru_cache(maxsize=2**16)
def classify_cell(cell: str) -> CellType:
    """Return the type of a stripped cell, accepting either decimal mark."""
    if cell in MISSING_MARKERS:
        return CellType.MISSING
    if _NUMBER.fullmatch(cell) or FORMULA.match(cell):
        return CellType.NUMBER
    if _RATIO.fullmatch(cell):
        return CellType.DURATION if _DURATION.fullmatch(cell) else CellType.TEXT
    if _DATE.match(cell):
        return CellType.DATE
    number, unit = split_quantity(cell)
    if not _NUMBER.fullmatch(number):
        return CellType.TEXT
    return CellType.QUANTITY if unit else CellType.NUMBER


def is_text(cell: str) -> bool:
    return classify_cell(cell) is CellType.TEXT


def is_numeric(cell: str) -> bool:
    return classify_cell(cell) in NUMERIC_TYPES


def has_ratios(cells: Iterable[str]) -> bool:
    """Return whether any a:b cell is an invalid duration, or all sum to 100, as 70:30 does."""
    ratios = {cell for cell in map(str.strip, cells) if _RATIO.fullmatch(cell)}
    sums = (sum(map(float, cell.replace(",", ".").split(":"))) for cell in ratios)
    are_durations = all(map(_DURATION.fullmatch, ratios))
    return not are_durations or (len(ratios) > 1 and all(total == 100 for total in sums))


def split_quantity(cell: str) -> tuple[str, str]:
    """Return a cell's number and unit. `(12)` and `12-` become `-12`, and `TRUE` becomes `1`."""
    if _NUMBER.fullmatch(cell):
        return cell, ""
    text = cell.translate(_FULL_WIDTH_TO_ASCII)
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if match := _QUANTITY.fullmatch(text):
        sign, currency, number, unit = match.groups("")
        return sign + number, currency + unit
    return _BOOLEANS.get(cell.lower(), cell), ""


def list_valid_marks(numbers: Iterable[str]) -> list[str]:
    """List the decimal marks under which each of `numbers` is empty or a number with no unit."""
    # With the digits 2 to 9 mapped to 1, a million numbers have few distinct forms to match.
    forms = set("\0".join(numbers).translate(_DIGITS_TO_ONE).split("\0")) - {""}
    return [mark for mark, number in _NUMBERS.items() if all(map(number.fullmatch, forms))]


def parse_floats(numbers: Iterable[str], mark: str) -> Any:
    """Convert numbers that are valid under the decimal `mark`. An empty string gives NaN."""
    deleted = THOUSANDS_SEPARATORS[mark] + _GROUPING_SPACES
    text = "\n".join(numbers).translate(str.maketrans(f"{mark}{_MINUS}dD", ".-ee", deleted))
    stream = io.BytesIO(text.encode() + b"\n")
    return pd.read_csv(stream, names=[0], dtype=float, skip_blank_lines=False)[0].to_numpy()


def parse_seconds(cell: str, has_hours: bool) -> float:
    """Convert a duration or a bare number. Two fields are h:mm if `has_hours`, and else m:ss."""
    if ":" in cell and not _DURATION.fullmatch(cell):
        raise ValueError(cell)
    fields = [abs(float(field)) for field in cell.replace(",", ".").split(":")]
    fields += [0] * (has_hours and len(fields) == 2)
    return reduce(lambda total, field: 60 * total + field, fields) * (-1 if cell[0] == "-" else 1)
