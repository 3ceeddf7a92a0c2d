"""Rendering of the HTML templates, which escape every value that is not `Markup`."""

import base64
import math
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from gepkit import __version__
from gepkit.export.mathml import typeset_formula
from gepkit.formula.text import write_name, write_number
from gepkit.report.style import SvgFigure


def render_template(template_name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gepkit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(rounded=_format_number, r2=_format_r2, count="{:,}".format)
    environment.filters.update(exact=write_number, quoted=write_name, data_url=_make_data_url)
    environment.filters.update(nowrap_exponents=_protect_exponents)
    environment.tests["finite"] = math.isfinite
    environment.globals.update(version=__version__, typeset=typeset_formula)
    return environment.get_template(template_name).render(**values)


def _format_number(value: float, digit_count: int = 4) -> str:
    if not math.isfinite(value):
        return "\N{EN DASH}"
    specification = ",.0f" if 10**digit_count <= abs(value) < 1e15 else f"z.{digit_count}g"
    return format(value, specification).replace("-", "\N{MINUS SIGN}")


def _format_r2(value: float) -> str:
    """Show two digits after the leading nines, so that no inexact fit is rounded to 1."""
    if not -100 < value < 1 - 1e-12:
        return _format_number(value)
    nine_count = math.floor(-math.log10(1 - value))
    return f"{value:z.{max(3, nine_count + 2)}f}".replace("-", "\N{MINUS SIGN}")


def _protect_exponents(formula: object) -> Markup:
    """Prevent a line break within 3e-05, where the sign would read as a subtraction."""
    return Markup(re.sub(r"\de-\d+", r'<span class="nowrap">\g<0></span>', str(escape(formula))))


def _make_data_url(figure: SvgFigure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figure.to_svg().encode()).decode()
