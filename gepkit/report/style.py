"""The style of every figure. pyplot is avoided, since its global state belongs to the user."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TEXT_COLOUR, AXIS_COLOUR, GRID_COLOUR = "#1f2933", "#66727f", "#e6e9ed"
BLUE, ORANGE, PALE_BLUE, PALE_ORANGE = "#2f6fae", "#d9620f", "#dbe9f6", "#fdf0d5"
FONT_SIZE = 9.5

LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text options that draw a name such as `$x_1$` literally."""


class SvgFigure(Figure):
    """A Matplotlib figure that Jupyter shows even if pyplot was never imported."""

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def to_svg(self) -> str:
        """Render deterministically, with text elements so that the viewer's fonts are used."""
        svg = io.StringIO()
        settings = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gepkit"})
        with settings, ignore_missing_glyphs():
            self.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        return svg.getvalue()


@contextmanager
def ignore_missing_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def create_figure(width: float, height: float) -> SvgFigure:
    """Create a figure whose `width` and `height` are in inches."""
    return SvgFigure(figsize=(width, height), dpi=100, layout="constrained", facecolor="white")


def style_axes(axes: Axes, x_label: str, y_label: str = "") -> Axes:
    """Label the axes, and style their spines, ticks and grid."""
    axes.set_xlabel(shorten_label(x_label), color=TEXT_COLOUR, size=FONT_SIZE, **LITERAL_TEXT)
    axes.set_ylabel(shorten_label(y_label), color=TEXT_COLOUR, size=FONT_SIZE, **LITERAL_TEXT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(AXIS_COLOUR)
    axes.tick_params(which="both", colors=AXIS_COLOUR, labelsize=FONT_SIZE - 1)
    axes.set_facecolor("white")
    axes.grid(color=GRID_COLOUR, linewidth=0.7)
    axes.set_axisbelow(True)
    return axes


def shorten_label(label: str, max_length: int = 60) -> str:
    """Elide the middle of a long label, and replace control characters, which SVG forbids."""
    line = "".join(char if char.isprintable() else " " for char in label)
    if len(line) <= max_length:
        return line
    return f"{line[: max_length // 2]}…{line[-((max_length - 1) // 2) :]}"
