"""Free-form Fortran 2008. A function contains its helpers, so it needs no enclosing module."""

from collections.abc import Sequence

from gepkit.export.language import Language, SourceFunction, select_called_helpers
from gepkit.export.layout import indent_lines, join_blocks

_IEEE_NAMES = {"ieee_arithmetic", "ieee_positive_inf", "ieee_quiet_nan", "ieee_value"}


class Fortran(Language):
    key, title, ignores_case = "fortran", "Fortran", True
    # Fortran has no reserved words, but an argument would shadow these names.
    reserved_words = " ".join([*_IEEE_NAMES, "iso_fortran_env real64"])
    infinity = "ieee_value(1.0_real64, ieee_positive_inf)"
    nan = "ieee_value(1.0_real64, ieee_quiet_nan)"
    comment, continuation = "! {}", " &"

    def write_functions(
        self, functions: list[SourceFunction], helpers: list[SourceFunction]
    ) -> list[list[str]]:
        return [self.write_function(f, select_called_helpers([f], helpers)) for f in functions]

    def write_function(
        self, function: SourceFunction, helpers: Sequence[SourceFunction] = ()
    ) -> list[str]:
        result, suffix = ("y", " result(y)") if function.is_helper else (function.name, "")
        body = [] if function.is_helper else _write_imports(function)
        if arguments := ", ".join(function.arguments):
            body += self.write_statement("real(real64), intent(in) :: ", arguments)
        body += self.write_statement("real(real64) :: ", ", ".join([result, *function.local_names]))
        contained = join_blocks(map(self.write_function, helpers))
        return [
            *self.write_comments(function),
            *self.write_statement("pure function ", function.signature + suffix),
            *indent_lines(body + self.write_body(function, result), 2),
            *(["contains", *indent_lines(contained, 2)] if helpers else []),
            f"end function {function.name}",
        ]

    def write_literal(self, magnitude: float) -> str:
        return f"{magnitude!r}_real64"


def _write_imports(function: SourceFunction) -> list[str]:
    names = ", ".join(sorted(function.referenced_names & _IEEE_NAMES))
    ieee_import = [f"use, intrinsic :: ieee_arithmetic, only: {names}"] if names else []
    return ["use, intrinsic :: iso_fortran_env, only: real64", *ieee_import, "implicit none"]
