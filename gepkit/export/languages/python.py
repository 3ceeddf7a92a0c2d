"""Python functions of floats, with the `math` module."""

import keyword
import string
from collections.abc import Sequence

from gepkit.export.language import Language, SourceFunction
from gepkit.export.layout import LINE_WIDTH, indent_lines, wrap_statement
from gepkit.export.names import IdentifierPool
from gepkit.utils.spellings import make_guarded_helper


class Python(Language):
    key, title = "python", "Python"
    reserved_words = " ".join([*keyword.kwlist, "math np sympy float"])
    pi, infinity, nan = "math.pi", "math.inf", "math.nan"
    imports, library_prefix, header = "import math", "math.", "def {name}({arguments}):"
    puts_helpers_first, blank_line_count, raises_domain_errors = False, 2, True

    def write_function(self, function: SourceFunction) -> list[str]:
        # Below the `def`, a comment such as "coding: hex" cannot declare the file's encoding.
        body = self.write_comments(function) + self.write_body(function)
        return self.write_header(function) + indent_lines(body)

    def write_statement(self, prefix: str, value: str) -> list[str]:
        if len(prefix + value) <= LINE_WIDTH:
            return [prefix + value]
        return [f"{prefix}(", *indent_lines(line.lstrip() for line in wrap_statement(value)), ")"]

    def write_call(self, name: str, arguments: Sequence[str]) -> str:
        if not self.raises_domain_errors:
            return super().write_call(name, arguments)
        call = super().write_call(name, string.ascii_lowercase[: len(arguments)])
        return make_guarded_helper(call, self.nan)

    def write_literal(self, magnitude: float) -> str:
        return repr(magnitude)

    def claim_helper_name(self, owner: str, function: str, pool: IdentifierPool) -> str:
        return "_" + pool.claim_name(f"f_{function}").removeprefix("f_")
