"""Python functions of NumPy arrays."""

from gepkit.export.language import SourceFunction
from gepkit.export.languages.python import Python
from gepkit.export.layout import indent_lines


class NumPy(Python):
    key, title = "numpy", "NumPy"
    pi, infinity, nan = "np.pi", "np.inf", "np.nan"
    imports, library_prefix, raises_domain_errors = "import numpy as np", "np.", False

    def write_body(self, function: SourceFunction, result_variable: str = "") -> list[str]:
        body = super().write_body(function)
        if function.is_helper:
            return body
        # Integer arrays overflow silently, and reject negative powers.
        conversions = [f"{name} = np.asarray({name}, dtype=float)" for name in function.arguments]
        return [*conversions, 'with np.errstate(all="ignore"):', *indent_lines(body)]
