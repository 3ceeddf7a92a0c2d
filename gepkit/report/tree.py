"""A formula's tree, drawn without Graphviz so that a report needs no other program."""

import unicodedata
from itertools import accumulate

from gepkit.core.karva import get_argument_starts
from gepkit.formula.expression import Formula, Symbol, list_reading_order
from gepkit.formula.text import write_number
from gepkit.functions import Builtin
from gepkit.report import style

MAX_TREE_SIZE = 400

# Lengths are in points.
_FONT_SIZE, _CHAR_WIDTH, _PADDING = 9, 5.9, 16
_PAGE_WIDTH, _LEVEL_HEIGHT, _LINE_HEIGHT = 690, 36, 20
_OPERATORS = {"add": "+", "sub": "\N{MINUS SIGN}", "mul": "\N{MULTIPLICATION SIGN}", "div": "÷"}


def plot_tree(formula: Formula) -> style.SvgFigure:
    """Draw the tree from the top down or, if that would be wider than a page, from the left."""
    if len(formula) > MAX_TREE_SIZE:
        raise ValueError(f"Cannot draw {len(formula):,} symbols: the limit is {MAX_TREE_SIZE}.")
    labels = [style.shorten_label(_format_label(symbol), 40) for symbol in formula]
    widths = [_PADDING + _CHAR_WIDTH * _count_cells(label) for label in labels]
    starts = get_argument_starts(formula)
    children = [range(starts[node], starts[node + 1]) for node in range(len(formula))]
    # A leaf's slot must also fit its ancestors' labels. `lefts` is for the horizontal layout.
    depths, slot_widths, lefts = [0], widths[:1], [0.0]
    for node, child_nodes in enumerate(children):
        for child in child_nodes:
            depths.append(depths[node] + 1)
            slot_widths.append(max(widths[child], slot_widths[node] / len(child_nodes)))
            lefts.append(lefts[node] + widths[node])
    leaves = list_reading_order(formula)
    x, width = _compute_centres(children, leaves, slot_widths)
    y = [(depth + 0.5) * _LEVEL_HEIGHT for depth in depths]
    height = (max(depths) + 1.0) * _LEVEL_HEIGHT
    if is_horizontal := width > _PAGE_WIDTH:
        y, height = _compute_centres(children, leaves, [_LINE_HEIGHT] * len(formula))
        x = [left + node_width / 2 for left, node_width in zip(lefts, widths, strict=True)]
        width = max(map(sum, zip(lefts, widths, strict=True)))

    figure = style.SvgFigure(figsize=(width / 72, height / 72), facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for node, label in enumerate(labels):
        for child in children[node]:
            corner = (x[node], y[child]) if is_horizontal else (x[node], y[node])
            path = zip((x[node], y[node]), corner, (x[child], y[child]), strict=True)
            axes.plot(*path, color=style.AXIS_COLOUR, linewidth=0.8)
        colour = style.PALE_BLUE if children[node] else style.PALE_ORANGE
        box = {"boxstyle": "round,pad=0.3", "fc": colour, "ec": style.AXIS_COLOUR, "lw": 0.6}
        font = {"size": _FONT_SIZE, "color": style.TEXT_COLOUR, **style.LITERAL_TEXT}
        axes.text(x[node], y[node], label, bbox=box, ha="center", va="center", **font)
    return figure


def _format_label(symbol: Symbol) -> str:
    if isinstance(symbol, Builtin):
        return _OPERATORS.get(symbol.name, symbol.name)
    return symbol if isinstance(symbol, str) else write_number(symbol)


def _count_cells(label: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in label)


def _compute_centres(
    children: list[range], leaves: list[int], extents: list[float]
) -> tuple[list[float], float]:
    """Place the leaves in a row and centre each function on them. Also return the extent."""
    ends = list(accumulate(extents[leaf] for leaf in leaves))
    centres = {leaf: end - extents[leaf] / 2 for leaf, end in zip(leaves, ends, strict=True)}
    for node, child_nodes in reversed(list(enumerate(children))):
        if child_nodes:
            centres[node] = (centres[child_nodes[0]] + centres[child_nodes[-1]]) / 2
    return [centres[node] for node in range(len(children))], ends[-1]
