"""Export of formulas as source code, LaTeX, MathML and drawings."""

import re
from collections.abc import Mapping, Sequence

from gepkit.export.language import UsageNotes
from gepkit.export.languages import REGISTRY
from gepkit.export.latex import write_equations
from gepkit.export.writer import SourceWriter
from gepkit.formula.expression import Formula

_BY_NAME = {name: cls() for cls in REGISTRY for name in (cls.key, *cls.aliases)}
LANGUAGES = (*(cls.key for cls in REGISTRY), "latex")


def write_source(
    formulas: Mapping[str, Formula],
    variables: Sequence[str],
    language: str,
    notes: UsageNotes | None = None,
) -> str:
    """Write named formulas as one source file, each as a function of all of `variables`."""
    if (key := get_language_key(language)) == "latex":
        return write_equations(formulas)
    return SourceWriter(_BY_NAME[key], formulas, variables, notes).write_file()


def get_language_key(language: str) -> str:
    """Return the member of `LANGUAGES` for a key or an alias, in any letter case."""
    name = re.sub(r"[ _-]", "", language.lower())
    if name not in (*_BY_NAME, "latex"):
        raise ValueError(f"Cannot export to {language!r}. Choose from: {', '.join(LANGUAGES)}.")
    return _BY_NAME[name].key if name in _BY_NAME else name
