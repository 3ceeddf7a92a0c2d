"""Physical units, parsed with Pint, as exponents of base dimensions."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_UNIT_LENGTH = 100
_HEADER_UNIT = re.compile(r"\[([^][]*)\]\s*$")
_INTEGER = re.compile(r"(?<![\w.])\d++(?!\.|[eE][-+]?\d)")
_PINT_ERRORS = ArithmeticError, AssertionError, AttributeError, KeyError, SyntaxError, TokenError
_LETTER = r"[^\W\d_]"
_WORD = re.compile(rf"(?<![\w.]){_LETTER}\w*")
# From engineering notation to Pint's, in this order.
_NOTATION = {
    r"^h*:?m*:[ms]+(?:\.\w+)?$": "s",  # The reader gives mm:ss in seconds.
    r"(?i)(?:°|(?<![a-z_])deg(?:rees?)?\.?) *(?:(c)(?:elsius)?|(f)(?:ahrenheit)?|([kr]))\b": (
        r" deg\1\2\3"
    ),
    r"(?:Δ|delta_) deg": "delta_deg",
    r"(?i)\b(?:wt|vol|mol|at|mass|RH)\.?[ -]?%|% ?(?:wt|vol|mol|RH|FS|[wv]/[wv])\b\.?": "%",
    r"(?i)\b(psi|m?bar|[kM]Pa) ?\(?(?:g|a|abs|gauge)\b\)?$": r"\1",
    r"\b([cm]?m|in|ft)\.? *(Hg|H2O)\b": r"\1\2",
    r"\*\*": "^",
    r"\b[NS](c?m)\^?3\b": r"\1^3",  # Normal or standard cubic metres.
    "\u2212": "-",
    rf"(?<={_LETTER})-(?=\d)": "^-",
    rf"[·\u22c5]|(?<=\w)[-.](?={_LETTER})": " ",
    r" per ": "/",
    r"(/ *\(?)mK\b": r"\1m K",
    # Everything up to the next operator is in the denominator: J/kg K is J/(kg K).
    r"/((?:[^/()*]|\([^()]*\))++)": r"/(\1)",
}
# J/kg*K and kNm3 are ambiguous, and the C of J/kg C is unlikely to mean coulomb.
_AMBIGUOUS = re.compile(r"/\((?:[^()]|\([^()]*\))*\)\*|/.*(?:\w +|\bm)[CF]\b|Nm\^?3\b")
# Symbols that Pint lacks, or defines for another field. In another letter case, Pint has priority.
_SYMBOLS = {
    **dict.fromkeys(["dimensionless", "pH", "ph", "PH"], "dimensionless"),
    **dict.fromkeys(["kg", "kgs"], "kg"),
    **dict.fromkeys(["mil", "mils"], "thou"),
    "degc": "degC",
    "degf": "degF",
    "degk": "K",
    "kmph": "kph",
    "pcs": "count",
    "amps": "ampere",
    "mt": "tonne",
    "rev": "revolution",
    "ppb": "(ppm permille)",
}
_RATE = re.compile(r"(?i)(?:[as]?(cf|cc)|([gl])p)([smhd])")  # As in cfm, sccm, gpm and lph.
_RATE_PARTS = {"cf": "ft^3", "cc": "cm^3", "g": "gallon", "l": "liter", "m": "min"}
_PRODUCT = re.compile(r"(\w+)(K)|(\w*[A-ZΩ]a?)([cm]?m|s|h)")  # As in kgK, kNm and mPas.
# Pint puts any prefix before any unit, which makes ppt a picopint. Only these units take them all.
_PREFIXED_UNITS = re.compile(
    r"meter(_\w+)?|(force_)?gram|second|ampere(_hour)?|kelvin|mole|molar|candela|hertz|newton"
    r"|pascal|bar|torr|joule|calorie|electron_volt|watt(_hour)?|volt(_ampere)?|coulomb|farad|ohm"
    r"|siemens|weber|tesla|gauss|henry|liter|poise|stokes|radian|lumen|lux|becquerel|curie|gray"
    r"|sievert|katal|dalton|byte|bit|parsec|barn|galileo|metric_ton|baud|steradian"
)
_MULTIPLES = ("kilo", "mega", "giga")
_COMMON_PREFIXES = ("nano", "micro", "milli", *_MULTIPLES)
_QUALIFIER = re.compile(r"min|in|[A-Da-d]")  # As in T (min), P (in) and length (A).


class Unit(NamedTuple):
    """A value `v` in this unit is `scale*(v - zero)` in base units."""

    name: str
    dimensions: Mapping[str, float]
    scale: float = 1.0
    zero: float = 0.0


class Units(NamedTuple):
    """The units of a table's columns. The exponents of an unknown unit are NaN."""

    input_exponents: NDArray[np.float64]  # Exponents, by input and base dimension.
    target_exponents: NDArray[np.float64]
    scales: list[float]
    zeros: list[float]
    target_zero: float
    constants_have_units: bool
    has_offsets: NDArray[np.bool_]  # By dimension: whether a unit has an offset, as °C has.


def find_header_unit(header: str) -> str | None:
    """Return the unit of a header such as `speed [m/s]`."""
    match = _HEADER_UNIT.search(header)
    return match[1] if match else None


def read_unit(text: str | None, label: str) -> Unit | None:
    """Parse the unit of the column `label`. `""`, `"1"` and `"-"` mean dimensionless."""
    if text is None:
        return None
    if not isinstance(text, str):
        raise ValueError(f"The unit of {label} is {text!r}, but must be text such as 'm/s^2'.")
    if text.strip() in ("", "1", "-"):
        return Unit("dimensionless", {})
    if len(text) <= _MAX_UNIT_LENGTH:
        with suppress(TypeError, ValueError, *_PINT_ERRORS):
            unit = _convert_unit(_get_registry().parse_units(_translate_notation(text)))
            if np.isfinite([unit.scale, *unit.dimensions.values()]).all():
                return unit
    raise ValueError(
        f"Cannot read the unit {text[:_MAX_UNIT_LENGTH]!r} of {label}. Write it like 'W/(m^2*K)', "
        "with the denominator in parentheses, degC for °C and no factor in front, or leave it "
        "unknown."
    )


def is_conflicting_unit(text: str, expected: str, is_parenthesised: bool) -> bool:
    """Return whether the unit `text` of a cell contradicts the suffix `expected` of its header.

    The `dry` of `mass (dry)` is no unit. Nor is the `min` of `T (min)`, unless `text` is a time.
    """
    if not expected or text.removeprefix("°") in ("", expected.removeprefix("°")):
        return False
    actual, reference = _try_read_unit(text), _try_read_unit(expected)
    if reference is None:
        return expected in "$€£¥₹"
    if actual is None or actual.dimensions != reference.dimensions:
        return not (is_parenthesised and _QUALIFIER.fullmatch(expected))
    return (actual.scale, actual.zero) != (reference.scale, reference.zero)


def _try_read_unit(text: str) -> Unit | None:
    """Read a unit, taking a bare C or F for a temperature. Return None if `text` is no unit."""
    with suppress(ValueError):
        return read_unit(f"°{text}" if text in ("C", "F") else text, "")
    return None


def tabulate_units(
    inputs: Sequence[Unit | None], target: Unit | None, constants_have_units: bool
) -> Units:
    """Convert units to arrays. Raise `ValueError` if no formula can have the target's unit."""
    names = sorted({name for unit in (*inputs, target) if unit for name in unit.dimensions})

    def list_exponents(unit: Unit | None) -> list[float]:
        return [unit.dimensions.get(name, 0.0) if unit else np.nan for name in names or [""]]

    exponents = np.array([*map(list_exponents, inputs)]), np.array(list_exponents(target))
    if target and all(inputs) and not constants_have_units:
        _check_target_dimensions(*exponents, names, target.name)
    scales = [unit.scale if unit else 1.0 for unit in inputs]
    zeros = [unit.zero if unit else 0.0 for unit in inputs]
    target_zero = target.zero if target else 0.0
    has_zero = any([*zeros, target_zero])
    offsets = np.array([has_zero and name == "temperature" for name in names or [""]])
    return Units(*exponents, scales, zeros, target_zero, constants_have_units, offsets)


def _check_target_dimensions(inputs: Any, target: Any, names: list[str], unit_name: str) -> None:
    """Check that the `target` exponents are a linear combination of the rows of `inputs`."""
    residual = target - np.linalg.lstsq(inputs.T, target, rcond=None)[0] @ inputs
    if np.allclose(residual, 0):
        return
    absent = np.array(names)[(target != 0) & ~inputs.any(axis=0)].tolist()
    coupled = " and ".join(np.array(names)[abs(residual) > 1e-9])
    cause = (
        f"no input has {absent[0]}"
        if absent
        else f"in the inputs, {coupled} are linearly dependent"
    )
    raise ValueError(
        f"No formula can give the target's unit, {unit_name}: {cause}. "
        "Check the units, add the missing quantity as a column, or let constants have units."
    )


def _translate_notation(text: str) -> str:
    """Rewrite a unit from engineering notation to an expression that Pint reads the same way."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", re.sub("[º˚]", "°", text))
    text = unicodedata.normalize("NFKC", text).strip()
    for pattern, replacement in _NOTATION.items():
        text = re.sub(pattern, replacement, text)
    if _AMBIGUOUS.search(text):
        raise ValueError(text)
    text = _WORD.sub(lambda match: _translate_symbol(match[0]), text)
    # Pint computes powers of integers exactly, which can take unbounded time.
    return _INTEGER.sub(r"\g<0>.0", text.strip())


def _translate_symbol(symbol: str) -> str:
    """Return Pint's expression for one word, or raise a `ValueError`."""
    if symbol in ("sq", "square", "squared", "cubic", "cubed"):
        return symbol
    if name := _SYMBOLS.get(symbol) or _find_unit_name(symbol) or _SYMBOLS.get(symbol.lower()):
        return name
    if rate := _RATE.fullmatch(symbol.lower()):
        return "({}/{})".format(*(_RATE_PARTS.get(part, part) for part in rate.groups() if part))
    if power := re.fullmatch(r"(\D+)(\d)(\D\w*)?", symbol):
        factor = _translate_symbol(power[3]) if power[3] else ""
        return f"{_translate_symbol(power[1])}^{power[2]} {factor}"
    product = _PRODUCT.fullmatch(symbol)
    if product and all(names := [_find_unit_name(part) for part in product.groups() if part]):
        return "{} {}".format(*names)  # No parentheses: the exponent of Wm-2 applies to m only.
    # Letter case tells milli from mega, so a short symbol can only have its K corrected.
    lower_case = symbol.lower() if len(symbol) > 2 else symbol
    if name := _find_unit_name(re.sub("^K", "k", symbol)) or _find_unit_name(lower_case):
        return name
    raise ValueError(symbol)


def _find_unit_name(symbol: str) -> str | None:
    """Return Pint's name for `symbol`, accepting a prefix only where one is customary."""
    if symbol.endswith("Pas"):  # Pint reads it as a plural.
        return None
    candidates = [(prefix, name) for prefix, name, _ in _get_registry().parse_unit_name(symbol)]
    # A prefixed SI unit has priority over other prefixed units: mcd is no microday.
    accepted = [
        *((p, name) for p, name in candidates if symbol.startswith(p)),
        *((p, name) for p, name in candidates if _PREFIXED_UNITS.fullmatch(name)),
        *((p, name) for p, name in candidates if _accepts_prefix(symbol, p, name)),
    ]
    return "".join(accepted[0]) if accepted else None


def _accepts_prefix(symbol: str, prefix: str, name: str) -> bool:
    """Return whether `symbol` is the usual abbreviation of the non-SI unit `name` with `prefix`."""
    if len(symbol) == 2:  # Ma is a megayear, but ma is a mistyped mA, and mD no millidebye.
        return name == "year" and prefix in _MULTIPLES
    # Min is a capitalised min, and no megainch.
    candidates = _get_registry().parse_unit_name(symbol.lower()) if symbol.istitle() else ()
    return prefix in _COMMON_PREFIXES and all(other_prefix for other_prefix, _, _ in candidates)


def _convert_unit(unit: Any) -> Unit:
    origin, at_one = (
        _get_registry().Quantity(value, unit).to_base_units().magnitude for value in (0.0, 1.0)
    )
    dimensions = {name.strip("[]"): float(power) for name, power in unit.dimensionality.items()}
    if origin and "temperature" not in dimensions:  # A level, such as one in decibels.
        return Unit(str(unit), {})
    scale = float(f"{at_one - origin:.12g}") if origin else float(at_one)
    return Unit(str(unit), dimensions, scale, float(f"{-origin / scale:.12g}"))


@cache
def _get_registry() -> Any:
    import pint  # Loading it and its definitions takes about a second.

    return pint.UnitRegistry()
