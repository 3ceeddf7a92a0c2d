"""Formulas as text in Python's syntax. Writing and parsing preserve every number exactly."""

import ast
import keyword
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gepkit.core.karva import fold_tree, get_argument_starts, get_depth
from gepkit.formula.expression import Formula, Symbol
from gepkit.functions import BUILTINS, BY_NAME, Builtin, Precedence, builtin_named

MAX_TEXT_LENGTH = 100_000
MAX_DEPTH = 200  # Python's parser accepts no more nested parentheses than this.
QUOTED_NAME = re.compile(r"`((?:[^`]|``)*+)`")  # A name in backticks, where a backtick is doubled.

_NAMED_NUMBERS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
_SYNTAX_HINT = "Write products with *, and put names with spaces or signs in `backticks`."


class NestingDepthError(ValueError):
    """A tree has more than `MAX_DEPTH` levels."""

    def __str__(self) -> str:
        return f"The formula is nested more deeply than the limit of {MAX_DEPTH} levels."


@dataclass(slots=True)
class Fragment:
    """The text of a subexpression, in any notation, and the precedence of its root."""

    text: str
    precedence: int = Precedence.ATOM

    @property
    def has_sign(self) -> bool:
        return self.text.startswith("-")

    def needs_brackets(self, min_precedence: int, allows_sign: bool) -> bool:
        return self.precedence < min_precedence or (not allows_sign and self.has_sign)

    def write_operand(
        self, min_precedence: int, allows_sign: bool = False, brackets: str = "({})"
    ) -> str:
        needs_brackets = self.needs_brackets(min_precedence, allows_sign)
        return brackets.format(self.text) if needs_brackets else self.text


def check_depth(formula: Sequence[object]) -> None:
    """Reject a tree, given in level order, that is too deep to parse or to export."""
    if get_depth(get_argument_starts(formula)) > MAX_DEPTH:
        raise NestingDepthError


def write_formula(formula: Formula) -> str:
    """Write a formula with every digit, and with brackets that keep its order of operations."""
    return fold_tree(formula, _write_node).text


def write_number(value: float) -> str:
    """Write the shortest text that parses as exactly `value`."""
    return "pi" if value == math.pi else repr(value).removesuffix(".0")


def write_name(name: str) -> str:
    """Write a variable's name, in backticks unless it parses as that name without them."""
    is_identifier = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    if is_identifier and not keyword.iskeyword(name) and name not in _NAMED_NUMBERS:
        return name
    return "`" + name.replace("`", "``") + "`"


def escape_unprintable(name: str) -> str:
    """Replace line breaks and other invisible characters by escape sequences."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in name)


def _write_node(symbol: Symbol, arguments: list[Fragment]) -> Fragment:
    if isinstance(symbol, str):
        return Fragment(write_name(symbol))
    if not isinstance(symbol, Builtin):
        text = write_number(symbol)
        return Fragment(text, Precedence.SIGN if text.startswith("-") else Precedence.ATOM)
    if symbol.text is None:
        return Fragment(f"{write_name(symbol.name)}({', '.join(a.text for a in arguments)})")
    operands = [argument.write_operand(symbol.precedence + 1) for argument in arguments]
    if symbol.precedence <= Precedence.PRODUCT:  # These operators are left-associative.
        operands[0] = arguments[0].write_operand(symbol.precedence, allows_sign=True)
    return Fragment(symbol.text.format(*operands), symbol.precedence)


def _parse_operator(template: str) -> type[ast.AST]:
    tree: Any = ast.parse(template.format("a", "b"), mode="eval")
    return type(tree.body.op)


# The first row with an operator has priority, so that `**` is pow and not square.
_OPERATORS = {_parse_operator(row.text): row for row in reversed(BUILTINS) if row.text}


def parse_formula(
    text: str,
    custom_functions: Mapping[str, Builtin] | None = None,
    make_placeholder: Callable[[str, int], Builtin] | None = None,
) -> tuple[Formula, list[str]]:
    """Parse `text` without executing it. Return the formula, and its variables from left to right.

    If given, `make_placeholder(name, arity)` supplies the function for each unknown name.
    """

    def get_function(name: str, arity: int) -> Builtin:
        function = (custom_functions or {}).get(name) or BY_NAME.get(name)
        if function is None:
            return make_placeholder(name, arity) if make_placeholder else builtin_named(name)
        if arity != function.arity:
            raise ValueError(f"{name} takes {function.arity} argument(s), but is given {arity}.")
        return function

    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"The formula is longer than the limit of {MAX_TEXT_LENGTH:,} characters.")
    source, quoted_names = _replace_quoted_names(text)
    nodes, formula = [_parse_source(source, text)], []
    for node in nodes:  # Appending the arguments gives level order.
        symbol, arguments = _convert_node(node, quoted_names, get_function)
        formula.append(symbol)
        nodes += arguments
    check_depth(formula)
    in_text_order = sorted(zip(nodes, formula, strict=True), key=lambda pair: pair[0].col_offset)
    return tuple(formula), list(dict.fromkeys(s for _, s in in_text_order if isinstance(s, str)))


def _replace_quoted_names(text: str) -> tuple[str, dict[str, str]]:
    """Replace each quoted name by a new identifier. Return the source, and the names by those."""
    prefix = "quoted_"
    while prefix in unicodedata.normalize("NFKC", text):
        prefix += "_" * len(prefix)
    names: dict[str, str] = {}

    def replace_name(match: re.Match[str]) -> str:
        if unicodedata.is_normalized("NFKC", match[0]) and match.re is not QUOTED_NAME:
            return match[0]
        identifier = f"{prefix}{len(names)}"
        names[identifier] = match[1].replace("``", "`")
        return f" {identifier} "

    # An unquoted name such as µ is replaced too, because Python would normalise it.
    source = re.sub(r"([^\W\d]\w*)", replace_name, QUOTED_NAME.sub(replace_name, text))
    if "#" in source:  # Python would ignore the rest as a comment.
        raise ValueError("A formula cannot contain #, except in a name in `backticks`.")
    return source, names


def _parse_source(source: str, text: str) -> ast.expr:
    try:
        return ast.parse(" ".join(source.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, ValueError) as error:  # A surrogate character raises ValueError.
        cause = error.msg if isinstance(error, SyntaxError) else "invalid character"
        if "too many nested" in cause:
            raise NestingDepthError from None
        hint = "Give only the expression to the right of the =." if "=" in source else _SYNTAX_HINT
        raise ValueError(f"Cannot read the formula {text[:200]!r}: {cause}. {hint}") from None
    except RecursionError, MemoryError:
        raise NestingDepthError from None


def _convert_node(
    node: ast.expr, quoted_names: Mapping[str, str], get_function: Callable[[str, int], Builtin]
) -> tuple[Symbol, list[ast.expr]]:
    """Return the symbol for a node of Python's syntax tree, and the nodes of its arguments."""
    while isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd):
        node = node.operand
    match node:
        case ast.Constant(int(value) | float(value)) | ast.UnaryOp(
            ast.USub(), ast.Constant(int(value) | float(value))
        ) if not isinstance(value, bool):
            magnitude = float(value) if value <= sys.float_info.max else math.inf
            return magnitude if isinstance(node, ast.Constant) else -magnitude, []
        case ast.Name(name):
            return quoted_names.get(name, _NAMED_NUMBERS.get(name, name)), []
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(2) | float(2))):
            return BY_NAME["square"], [base]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(name), arguments, []):
            return get_function(quoted_names.get(name, name), len(arguments)), arguments
    raise ValueError(
        "A formula supports only numbers, names, + - * / ** and calls of built-in functions, "
        f"but this one contains {type(getattr(node, 'op', node)).__name__}. {_SYNTAX_HINT}"
    )
