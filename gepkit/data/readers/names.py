"""Units in column names, and lookup of a column by an inexact name."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gepkit.utils.suggestions import find_closest_name

_MAX_LISTED_ITEMS, _MAX_SYMBOL_LENGTH = 30, 3
_NAME_WITH_UNIT = re.compile(r"(.+?)\s*(?:\[([^][]*)\]|\(([^()]*)\))")
# Pint is not used here: loading it takes as long as importing pandas, on every `gepkit predict`.
_PREFIXED = "[pnuµμmcdhkMG]?(?:m|g|s|A|K|mol|Hz|N|Pa|J|W|V|F|Ω|[oO]hms?|S|T|H|[lL]|bar|Wh|Ah|Nm|eV)"
_UNPREFIXED = (
    r"[%‰$€£℃℉1-]|°[CF]?|[dD]eg ?[CF]?|C|t|h|d|hrs?|min|sec|days?|years?|rad|rpm|RPM|ppm|ppb|dBA?"
    r"|psi[ag]?|ksi|atm|mmHg|in|ft|lb[fs]?|mph|gal|gpm|hp|cP|cSt|VA|USD|EUR|Volts?"
    r"|(?:wt|vol) ?%|%RH|kgf|kips?|[Tt]orr|[ic]n?mH2O|inHg|s?cfm|sccm|slpm|lpm|NTU|lux|k?cal"
    r"|BTU|Btu|mEq|IU|CFU|AU|a\.u\.|cps|pcs|HR[BC]|H[BV]|[uµμ][Eeε]|Å|°Bx|arcsec"
)
_SPELLED = (
    "(?i:(?:nano|micro|milli|centi|kilo|mega)?(?:second|minute|hour|met(?:er|re)|lit(?:er|re)|gram"
    "|newton|pascal|joule|watt|volt|amp(?:ere)?|ohm|hertz|kelvin|celsius|fahrenheit|degree|radian"
    "|inch|inche|feet|pound|gallon|micron|percent)s?|counts|microstrain)"
)
_FACTOR = rf"\(?(?:{_PREFIXED}|{_UNPREFIXED}|{_SPELLED})(?:\^?-?[1-4]|[²³])?\)?"
_UNIT = re.compile(rf"\[.*\]|\(.*\)|{_FACTOR}(?:[/*·. ]{_FACTOR})*")
_UNIT_OR_NAME = re.compile("[tThdFHS]|rpm|RPM|hp|(?i:(?:day|year|hour|minute)s?)")
_RATE = re.compile(rf"\w{{2,}}/{_FACTOR}")  # Such as cells/mL.


def score_as_unit(cell: str) -> int:
    """Return 2 for a unit, 1 for a unit that may be a name, 0 if undecided, and -1 for a name."""
    if _UNIT.fullmatch(cell):
        return 1 if _UNIT_OR_NAME.fullmatch(cell) else 2
    if _NAME_WITH_UNIT.fullmatch(cell):
        return -1
    if _RATE.fullmatch(cell):
        return 1
    return -1 if re.search(r"^.$|\w{4}|[^\W\d] \w", cell) else 0


@lru_cache(maxsize=2**14)
def split_name(name: str) -> tuple[str, str]:
    """Return the stem and the unit of a name such as `speed [m/s]`."""
    match = _NAME_WITH_UNIT.fullmatch(name)
    return (match[1], match[2] or match[3] or "") if match else (name, "")


def append_unit(name: str, unit: str) -> str:
    """Return `name [unit]`, unless either is blank or `name` already has that unit."""
    if unit[:1] + unit[-1:] in ("[]", "()"):
        unit = unit[1:-1].strip()
    return f"{name} [{unit}]" if name and unit not in ("", "-", split_name(name)[1]) else name


def find_name(query: str, names: Sequence[str]) -> str | None:
    """Return the exact match, or else the only name that differs by an omitted unit or by case.

    Units and short symbols, such as T and t, are case-sensitive.
    """
    if query in names:
        return query
    query_stem, query_unit = split_name(query)
    for fold in (str, str.casefold) if len(query_stem) > _MAX_SYMBOL_LENGTH else (str,):
        matches = [
            name
            for name, (stem, unit) in zip(names, map(split_name, names), strict=True)
            if (fold(stem) == fold(query_stem) and (unit == query_unit or name == stem))
            or fold(stem) == fold(query)
        ]
        if matches:
            return matches[0] if len(matches) == 1 else None
    return None


def require_name(
    query: str, names: Sequence[str], noun: str = "column", exact: bool = False
) -> str:
    """Return the matching name, or raise an error that suggests the closest one."""
    if (match := find_name(query, names)) and (match == query or not exact):
        return match
    spellings = {form.casefold(): name for name in names for form in (split_name(name)[0], name)}
    closest = find_closest_name(query.casefold(), spellings)
    hint = f" Did you mean {spellings[closest]!r}?" if closest else ""
    raise ValueError(f"There is no {noun} {query!r}.{hint} The {noun}s are: {format_list(names)}.")


def format_list(items: Sequence[object], limit: int = _MAX_LISTED_ITEMS) -> str:
    """Join up to `limit` items for a message, and count the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest
