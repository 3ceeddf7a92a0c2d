"""Gene expression programming in the DEAP style, and a compiled symbolic regressor.

`__init__.pyi` lists the public names. Each is imported on first use, so that a program loads only
the libraries that it needs.
"""

import lazy_loader

from gepkit.utils.display import SvgDisplayMixin as _SvgDisplayMixin

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _render_svg(genotype: object) -> str | None:
    from gepkit.export.drawing import render_inline_svg  # Graphviz loads only when Jupyter asks.

    return render_inline_svg(genotype)


_SvgDisplayMixin._render_svg = _render_svg
