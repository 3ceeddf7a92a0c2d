"""The base class of the export languages."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from gepkit.export.layout import indent_lines, join_blocks, measure_nesting, wrap_statement
from gepkit.export.names import IdentifierPool, write_legend
from gepkit.formula.text import write_number

# MATLAB allows 32 levels of brackets, R 50 and C 63. Fortran allows 255 lines in a statement.
_MAX_NESTING, _MAX_STATEMENT_LENGTH = 12, 600


@dataclass
class SourceFunction:
    """A function to write: either `assignments` and a `result`, or a verbatim `body`."""

    name: str
    arguments: Sequence[str]
    identifiers: dict[str, str] = field(default_factory=dict)  # By column name.
    assignments: list[tuple[str, str]] = field(default_factory=list)
    result: str = ""
    body: Sequence[str] = ()
    is_helper: bool = False

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"

    @property
    def local_names(self) -> list[str]:
        return [name for name, _ in self.assignments]

    @property
    def referenced_names(self) -> set[str]:
        statements = [*(value for _, value in self.assignments), self.result, *self.body]
        return set(re.findall(r"\w+", " ".join(statements)))


class UsageNotes(NamedTuple):
    """The comment that documents a file of several functions."""

    name: str  # The common prefix of the functions' names.
    usage: Sequence[str]  # At least two lines, so that no label is read as Python's file encoding.
    labels: Mapping[str, str]  # By function name.

    @property
    def lines(self) -> list[str]:
        legends = (write_legend({label: name}) for name, label in self.labels.items())
        return [*self.usage, *(line for legend in legends for line in legend)]


class Language:
    """The syntax of one language. A subclass sets attributes, and overrides methods as needed."""

    key: ClassVar[str]  # The value of `--to`, and the key in `Builtin.spellings`.
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    spellings: ClassVar[Mapping[str, str]] = {}  # By name, for built-ins whose row has none.
    reserved_words = ""  # Separated by whitespace. Names that spellings use are added to them.
    max_name_length, ignores_case = 63, False
    has_helpers = puts_helpers_first = True
    pi = infinity = nan = ""  # Empty if the language has no such constant.
    imports = library_prefix = ""
    comment = "# {}"
    header, footer = "function {name}({arguments}) {{", "}"
    assignment_prefix, return_prefix = "{} = ", "return "
    terminator = continuation = ""  # The end of a statement, and of a line within one.
    conversion = ""  # A template that converts an argument to double precision.
    indent_width, blank_line_count = 2, 1

    def write_file(
        self,
        functions: list[SourceFunction],
        helpers: list[SourceFunction],
        notes: UsageNotes | None,
    ) -> list[str]:
        blocks = [self.imports.splitlines(), *self.write_functions(functions, helpers)]
        code = join_blocks(blocks, self.blank_line_count)
        return join_blocks([self.write_notes(notes, functions), code]) if notes else code

    def write_notes(self, notes: UsageNotes, functions: list[SourceFunction]) -> list[str]:
        return [self.comment.format(line) for line in notes.lines]

    def write_functions(
        self, functions: list[SourceFunction], helpers: list[SourceFunction]
    ) -> list[list[str]]:
        ordered = helpers + functions if self.puts_helpers_first else functions + helpers
        return [self.write_function(function) for function in ordered]

    def write_function(self, function: SourceFunction) -> list[str]:
        body = indent_lines(self.write_body(function), self.indent_width)
        return [*self.write_comments(function), *self.write_header(function), *body, self.footer]

    def write_comments(self, function: SourceFunction) -> list[str]:
        return [self.comment.format(line) for line in write_legend(function.identifiers)]

    def write_header(self, function: SourceFunction) -> list[str]:
        header = self.header.format(name=function.name, arguments=", ".join(function.arguments))
        return wrap_statement(header, self.continuation)

    def write_body(self, function: SourceFunction, result_variable: str = "") -> list[str]:
        """Write statements that return the result, or assign it to `result_variable`."""
        converted = function.identifiers.values() if self.conversion else ()
        assignments = [(name, self.conversion.format(name)) for name in converted]
        assignments += [*function.assignments, (result_variable, function.result)]
        lines = []
        for name, value in assignments:
            prefix = self.assignment_prefix.format(name) if name else self.return_prefix
            lines += self.write_statement(prefix, value)
        return list(function.body or lines)

    def write_statement(self, prefix: str, value: str) -> list[str]:
        return wrap_statement(prefix + value + self.terminator, self.continuation)

    def write_call(self, name: str, arguments: Sequence[str]) -> str:
        """Write a call of a function of the language's standard library."""
        return f"{self.library_prefix}{name}({', '.join(arguments)})"

    def write_literal(self, magnitude: float) -> str:
        """Write a finite, non-negative number. Override this where `1/2` is an integer division."""
        return write_number(magnitude)

    def claim_helper_name(self, owner: str, function: str, pool: IdentifierPool) -> str:
        """Prefix a helper's name with its owner's, so that several exports can share a file."""
        return pool.claim_name(f"{owner[: self.max_name_length // 2]}_{function}")

    def claim_identifiers(self, columns: Sequence[str], pool: IdentifierPool) -> dict[str, str]:
        """Name the arguments. Names that are already valid have priority, and stay unchanged."""
        unchanged = {name: pool.claim_name(name) for name in columns if pool.is_available(name)}
        return {name: unchanged.get(name) or pool.claim_name(name) for name in columns}

    def is_too_long(self, expression: str) -> bool:
        """Return whether a subexpression must be moved to a local variable."""
        return len(expression) > _MAX_STATEMENT_LENGTH or (
            expression.count("(") >= _MAX_NESTING and measure_nesting(expression) >= _MAX_NESTING
        )


def select_called_helpers(
    functions: Sequence[SourceFunction], helpers: Sequence[SourceFunction]
) -> list[SourceFunction]:
    """Return the helpers that `functions` call, even indirectly. Callees come before callers."""
    names = {name for function in functions for name in function.referenced_names}
    for helper in reversed(helpers):
        if helper.name in names:
            names |= helper.referenced_names
    return [helper for helper in helpers if helper.name in names]
