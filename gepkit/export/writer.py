"""Translation of formulas into the functions of a `Language`."""

import itertools
import math
import re
import string
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

from gepkit.core.karva import fold_tree
from gepkit.export.language import Language, SourceFunction, UsageNotes, select_called_helpers
from gepkit.export.names import IdentifierPool
from gepkit.export.templates import (
    SLOT,
    fill_template,
    find_repeated_slots,
    get_precedence,
    get_template,
)
from gepkit.formula.expression import Formula, Symbol, evaluate_formula
from gepkit.formula.text import Fragment, check_depth, parse_formula
from gepkit.functions import BUILTINS, BY_NAME, Builtin, Precedence

# A spelling with a key such as "fortran:whole" applies if the last argument is such a constant.
_CONSTANT_KINDS: dict[str, Callable[[float], bool]] = {
    # A higher power would lose digits if a compiler expanded it into products.
    "whole": lambda value: value.is_integer() and abs(value) <= 1000,
    "fraction": lambda value: not value.is_integer(),
    "nonzero": lambda value: value != 0,
}

type _Operand = tuple[Fragment, float | None]
"""The code of a subtree, and its value if it is constant."""


class SourceWriter:
    """Writes one source file, and collects the helper functions that its formulas need."""

    def __init__(
        self,
        language: Language,
        formulas: Mapping[str, Formula],
        variables: Sequence[str],
        notes: UsageNotes | None,
    ) -> None:
        self._language, self._formulas, self._notes = language, formulas, notes
        self._helpers: dict[tuple[Builtin, str], SourceFunction] = {}
        self._default_templates: dict[Builtin, str] = {}
        used = {s for formula in formulas.values() for s in formula if isinstance(s, Builtin)}
        reserved_words = _collect_reserved_words(language, frozenset(used.union(BUILTINS)))
        self._pool = IdentifierPool(reserved_words, language.max_name_length, language.ignores_case)
        for name in [notes.name, *formulas] if notes else formulas:
            if not self._pool.is_available(name):
                raise ValueError(
                    f"{name!r} is not a valid function name in {language.title}. "
                    f"Try {self._pool.claim_name(f'model_{name}')!r}."
                )
            self._pool.claim_name(name)
        self._identifiers = language.claim_identifiers(variables, self._pool)
        self._local_names = filter(self._pool.is_available, (f"t{n}" for n in itertools.count(1)))

    def write_file(self) -> str:
        functions = [self._build_function(*item) for item in self._formulas.items()]
        helpers = select_called_helpers(functions, [*self._helpers.values()])
        return "\n".join(self._language.write_file(functions, helpers, self._notes)) + "\n"

    def _build_function(self, name: str, formula: Formula) -> SourceFunction:
        check_depth(formula)
        function = SourceFunction(name, [*self._identifiers.values()], self._identifiers)

        def visit_node(symbol: Symbol, operands: list[_Operand]) -> _Operand:
            for index, (fragment, _) in enumerate(operands):
                if self._language.is_too_long(fragment.text):
                    local_name = self._pool.claim_name(next(self._local_names))
                    function.assignments.append((local_name, fragment.text))
                    operands[index] = Fragment(local_name), None
            return self._write_node(self._identifiers, symbol, operands)

        function.result = fold_tree(formula, visit_node)[0].text
        return function

    def _write_node(
        self, identifiers: Mapping[str, str], symbol: Symbol, operands: list[_Operand]
    ) -> _Operand:
        if isinstance(symbol, str):
            return Fragment(identifiers[symbol]), None
        if not isinstance(symbol, Builtin):
            return self._write_number(float(symbol)), float(symbol)
        values = [value for _, value in operands if value is not None]
        if not 0 < len(values) == symbol.arity:
            return self._write_call(symbol, operands), None
        value = float(evaluate_formula((symbol, *values), {}))
        # Compilers reject constant expressions such as 1/0 and (-2.0)**2.0, but 2*pi can stay.
        is_safe = all(sys.float_info.min <= number < math.inf for number in (value, *values))
        return self._write_call(symbol, operands) if is_safe else self._write_number(value), value

    def _write_number(self, value: float) -> Fragment:
        language = self._language
        if not math.isfinite(value):
            text = language.nan if math.isnan(value) else language.infinity
        elif abs(value) == math.pi:
            text = language.pi or language.write_literal(math.pi)
        else:
            text = language.write_literal(abs(value))
        if not text:
            raise ValueError(f"A subexpression is always {value}, which {language.title} lacks.")
        is_negative = math.copysign(1, value) < 0 and not math.isnan(value)
        return Fragment(f"-{text}", Precedence.SIGN) if is_negative else Fragment(text)

    def _write_call(self, function: Builtin, operands: list[_Operand]) -> Fragment:
        arguments = [fragment for fragment, _ in operands]
        key, last = self._language.key, operands[-1][1] if operands else None
        keys = []
        if last is not None and math.isfinite(last):
            keys = [f"{key}:{kind}" for kind, is_kind in _CONSTANT_KINDS.items() if is_kind(last)]
            if f"{key}:whole" in keys and get_template(function, f"{key}:whole"):
                precedence = Precedence.SIGN if last < 0 else Precedence.ATOM
                arguments[-1] = Fragment(f"{last:.0f}", precedence)
        template = get_template(function, *keys, key) or self._default_templates.get(function)
        if template is None:
            template = self._default_templates[function] = self._make_default_template(function)
        if self._language.has_helpers and _needs_helper(template, arguments):
            template = f"{self._add_helper(function, template)}({', '.join(_list_slots(function))})"
        return fill_template(template, arguments)

    def _make_default_template(self, function: Builtin) -> str:
        """Make the template of a function whose row has no spelling in this language."""
        slots = _list_slots(function)
        if function in BUILTINS and function.name in self._language.spellings:
            return self._language.spellings[function.name]
        if name := _get_library_name(function):
            return self._language.write_call(name, slots)
        if default := get_template(function, "default"):
            visit_node = partial(self._write_node, {slot: slot for slot in slots})
            root: _Operand = fold_tree(_parse_default(function, default), visit_node)
            return root[0].text
        if function.text:
            return re.sub(r"\}([*/])\{", r"} \1 {", function.text).format(*slots)
        raise ValueError(
            f"The model calls {function.name!r}, which is not a built-in function and has no "
            f"spelling in {self._language.title}. Use the equivalent built-in, or create it with "
            f'own_function(function, spellings={{"default": "name({", ".join(slots)})"}}).'
        )

    def _add_helper(self, function: Builtin, template: str) -> str:
        """Define a helper function unless it exists, and return its name."""
        if (function, template) not in self._helpers:
            owner = next(iter(self._formulas))
            name = self._language.claim_helper_name(owner, function.name, self._pool)
            helper = SourceFunction(name, string.ascii_lowercase[: function.arity], is_helper=True)
            if SLOT.search(template):
                helper.result = fill_template(template, [*map(Fragment, helper.arguments)]).text
            else:
                helper.body = template.splitlines()
            self._helpers[function, template] = helper
        return self._helpers[function, template].name


def _list_slots(function: Builtin) -> list[str]:
    return [f"{{{index}}}" for index in range(function.arity)]


@lru_cache(maxsize=64)
def _collect_reserved_words(language: Language, functions: frozenset[Builtin]) -> set[str]:
    """Add the names that the functions' templates use, which no argument may shadow."""
    keys = [language.key, *(f"{language.key}:{kind}" for kind in _CONSTANT_KINDS)]
    templates = [get_template(function, key) or "" for function in functions for key in keys]
    templates += [language.write_call(n, []) for n in map(_get_library_name, functions) if n]
    templates += language.spellings.values()
    code = re.sub(r"\(\* .*|! .*", "", "\n".join(templates))  # Remove comments.
    names = set(re.findall(r"(?<![\w.])[A-Za-z]\w*", code)) - {"a", "b", "y"}
    return names.union(language.reserved_words.split())


def _get_library_name(function: Builtin) -> str | None:
    """Return the name to call, if by default the function is in each language's library."""
    default = get_template(function, "default")
    if default is None:
        return function.name if function in BUILTINS and not function.text else None
    name, _, rest = default.replace(" ", "").partition("(")
    is_call = name.isidentifier() and rest == ",".join(_list_slots(function)) + ")"
    return name if is_call and name not in BY_NAME else None


def _parse_default(function: Builtin, default: str) -> Formula:
    """Parse a "default" spelling into a formula whose variables are the slots."""
    try:
        formula, names = parse_formula(SLOT.sub(r"`\g<0>`", default))
        if unknown_names := set(names).difference(_list_slots(function)):
            raise ValueError(f"{min(unknown_names)!r} is not one of its arguments.")
    except ValueError as error:
        raise ValueError(f"Invalid default spelling of {function.name!r}. {error}") from None
    return formula


def _needs_helper(template: str, arguments: Sequence[Fragment]) -> bool:
    """Only `x * x` stays inline. Repeating more would double the text at each level of nesting."""
    if not (repeated := find_repeated_slots(template)):
        return not SLOT.search(template)  # A template without slots is the body of a helper.
    is_product = get_precedence(template) == Precedence.PRODUCT
    return not (is_product and all(arguments[index].text.isidentifier() for index in repeated))
