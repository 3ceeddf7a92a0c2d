"""Python functions that build a SymPy expression, by default of symbols named as the columns."""

from gepkit.export.language import SourceFunction
from gepkit.export.languages.python import Python
from gepkit.export.layout import indent_lines


class SymPy(Python):
    key, title = "sympy", "SymPy"
    pi, infinity, nan = "sympy.pi", "sympy.oo", "sympy.nan"
    imports, library_prefix, raises_domain_errors = "import sympy", "sympy.", False

    def write_function(self, function: SourceFunction) -> list[str]:
        if function.is_helper:
            return super().write_function(function)
        defaults = [f"{n}=sympy.Symbol({column!r})," for column, n in function.identifiers.items()]
        conversions = [f"{n} = sympy.sympify({n}, strict=True)" for n in function.arguments]
        body = indent_lines(conversions + self.write_body(function))
        return [f"def {function.name}(", *indent_lines(defaults), "):", *body]

    def write_literal(self, magnitude: float) -> str:
        if magnitude.is_integer() and magnitude <= 1000:
            return f"sympy.Integer({magnitude:.0f})"
        return f"sympy.Float({magnitude!r}, 17)"
