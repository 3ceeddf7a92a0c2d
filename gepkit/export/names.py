"""Column names as identifiers, and as escaped text for comments."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping

from gepkit.formula.text import escape_unprintable

_TO_ASCII = {"%": "_percent_", "°": "_deg", "ß": "ss", "æ": "ae", "ø": "o", "ł": "l"}
# Characters that would open or close a comment, or the HTML element around a script.
_DELIMITER = re.compile(r'[\\"]|(?<=[(/])\*|\*(?=[)/])|<(?=[/!])')
_COMMENT_WIDTH = 56


class IdentifierPool:
    """Allocates identifiers that are unique and not reserved."""

    def __init__(self, reserved_words: Iterable[str], max_length: int, ignores_case: bool) -> None:
        self._max_length = max_length
        self._key = str.lower if ignores_case else str
        self._used = set(map(self._key, reserved_words))

    def is_available(self, name: str) -> bool:
        return name == self._sanitise_name(name) and self._key(name) not in self._used

    def claim_name(self, name: str) -> str:
        """Allocate the available identifier that is closest to `name`."""
        stem = self._sanitise_name(name)
        suffixes = itertools.chain(["", "_arg"], (f"_arg{n}" for n in itertools.count(2)))
        candidates = (stem[: self._max_length - len(s)].rstrip("_") + s for s in suffixes)
        identifier = next(c for c in candidates if self._key(c) not in self._used)
        self._used.add(self._key(identifier))
        return identifier

    def _sanitise_name(self, name: str) -> str:
        """Keep ASCII letters, digits and single inner underscores, which every language accepts."""
        name = re.sub("[^A-Za-z0-9]", _transliterate_character, unicodedata.normalize("NFKD", name))
        name = "_".join(re.findall("[A-Za-z0-9]+", name))
        return (name if name[:1].isalpha() else f"x_{name}")[: self._max_length].rstrip("_")


def get_greek_name(character: str) -> str:
    """Return the name of a Greek letter, such as `mu` or `Delta`, or "" for another character."""
    match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    name = match[2].lower().replace("lamda", "lambda") if match else ""
    return name.title() if character.isupper() else name


def _transliterate_character(match: re.Match[str]) -> str:
    if greek_name := get_greek_name(character := match[0]):
        return f"_{greek_name}_"
    return "" if unicodedata.combining(character) else _TO_ASCII.get(character, character)


def write_legend(identifiers: Mapping[str, str]) -> list[str]:
    """Write comment lines that quote the original name of each renamed column."""
    lines = []
    for name, identifier in identifiers.items():
        if name != identifier:
            text = escape_unprintable(_DELIMITER.sub(lambda m: f"\\x{ord(m[0]):02x}", name))
            first, *rest = textwrap.wrap(text, _COMMENT_WIDTH, drop_whitespace=False) or [""]
            lines += [f'{identifier}: "{first}"', *(f'    "{part}"' for part in rest)]
    return lines
