"""Inline SVG output in Jupyter."""

from collections.abc import Callable
from typing import Any, ClassVar


class SvgDisplayMixin:
    """Displays a genotype or a tree as an SVG image in Jupyter, if Graphviz is installed."""

    __slots__ = ()
    _render_svg: ClassVar[Callable[[Any], str | None]]
    """Injected by `gepkit/__init__.py`, because the drawing code depends on these classes."""

    def _repr_svg_(self) -> str | None:
        return SvgDisplayMixin._render_svg(self)
