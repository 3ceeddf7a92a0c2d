"""Drawings of expression trees and genes, with Graphviz."""

import html
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import graphviz

from gepkit.core.chromosome import Chromosome
from gepkit.core.gene import Gene
from gepkit.core.gene_dc import GeneDc
from gepkit.core.genotype import Genotype
from gepkit.core.karva import list_level_order
from gepkit.core.symbols import RNCTerminal
from gepkit.core.tree import ExpressionTree
from gepkit.formula.text import NestingDepthError, check_depth, escape_unprintable
from gepkit.utils.files import write_atomically

_FUNCTION_COLOUR, _TERMINAL_COLOUR, _LINKER_COLOUR = "#dbe9f6", "#fdf0d5", "#e3d5f0"
_DC_COLOUR, _NONCODING_COLOUR = "#dff0d8", "#999999"
_FONT = {"fontname": "Helvetica"}
_MAX_LABEL_LENGTH = 500  # `dot` fails on labels of many thousand characters.


class _MissingDotError(graphviz.ExecutableNotFound):  # type: ignore[misc]
    def __str__(self) -> str:
        return (
            "Rendering needs Graphviz's `dot` program, which is not on the PATH. Install it with "
            "`apt install graphviz`, `brew install graphviz` or `winget install graphviz`."
        )


@contextmanager
def _explain_missing_dot() -> Iterator[None]:
    try:
        yield
    except graphviz.ExecutableNotFound:
        raise _MissingDotError(["dot"]) from None


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` whose error for a missing `dot` says how to install it."""

    pipe = _explain_missing_dot()(graphviz.Digraph.pipe)
    render = _explain_missing_dot()(graphviz.Digraph.render)


def graph(
    genome: Genotype | ExpressionTree, label_renaming_map: Mapping[str, str] | None = None
) -> tuple[list[int], list[tuple[int, int]], dict[int, str]]:
    """Return a genotype's tree as nodes, edges and labels. The root, or the linker, is node 0."""
    nodes = _list_nodes(genome)
    parents = [index for index, node in enumerate(nodes) for _ in node.children]
    edges = [(parent, child) for child, parent in enumerate(parents, start=1)]
    labels = [(label_renaming_map or {}).get(node.name, node.name) for node in nodes]
    return list(range(len(nodes))), edges, dict(enumerate(labels))


def _list_nodes(genome: Genotype | ExpressionTree) -> list[ExpressionTree.Node]:
    tree = genome if isinstance(genome, ExpressionTree) else ExpressionTree.from_genotype(genome)
    return list_level_order(tree.root, lambda node: node.children)


def export_expression_tree(
    genome: Genotype,
    label_renaming_map: Mapping[str, str] | None = None,
    file: str | os.PathLike[str] = "tree.png",
) -> None:
    """Draw a genotype's tree. The extension of `file` selects the format, by default `.png`."""
    path = Path(file).with_suffix(Path(file).suffix or ".png")
    drawing = draw_tree(genome, label_renaming_map)
    # `render` would also overwrite the file that has the same name without the extension.
    write_atomically(path, drawing.pipe(format=path.suffix[1:].lower()))


def draw_tree(
    genome: Genotype | ExpressionTree, label_renaming_map: Mapping[str, str] | None = None
) -> Drawing:
    """Draw a tree, with the linker in a separate colour and a label on the edge to each gene."""
    nodes, (_, edges, labels) = _list_nodes(genome), graph(genome, label_renaming_map)
    check_depth([SimpleNamespace(arity=len(node.children)) for node in nodes])
    # Genes are not drawn as clusters, because `dot` would then reorder the arguments.
    is_linker = [any(node.gene is not None for node in nodes[1:])]
    for parent, child in edges:
        is_linker.append(is_linker[parent] and nodes[child].gene is None)
    drawing = Drawing(
        graph_attr={"ordering": "out", "ranksep": "0.3", "nodesep": "0.2", **_FONT},
        node_attr=dict(_FONT, shape="box", style="rounded,filled", width="0.4", height="0.35"),
        edge_attr={"arrowhead": "none", "fontsize": "11", **_FONT},
    )
    for index, node in enumerate(nodes):
        colour = _FUNCTION_COLOUR if node.children else _TERMINAL_COLOUR
        colour = _LINKER_COLOUR if is_linker[index] else colour
        drawing.node(str(index), _escape_label(labels[index]), fillcolor=colour)
    for parent, child in edges:
        gene = nodes[child].gene
        drawing.edge(str(parent), str(child), None if gene is None else f" gene {gene} ")
    return drawing


def _escape_label(label: str) -> str:
    text = "\n".join(map(escape_unprintable, label[:_MAX_LABEL_LENGTH].splitlines()))
    text += "..." if len(label) > _MAX_LABEL_LENGTH else ""
    escaped: str = graphviz.escape(text.replace("&", "&amp;"))  # `dot` expands entities.
    return escaped


def draw_genes(genome: Chromosome | Gene) -> Drawing:
    """Draw each gene as a row of symbols in its head, tail and Dc. Non-coding symbols are grey."""
    drawing = Drawing(graph_attr={"ranksep": "0.1"}, node_attr={"shape": "plain", **_FONT})
    for index, gene in enumerate(genome if isinstance(genome, Chromosome) else [genome]):
        drawing.node(str(index), _write_gene_table(gene))
        if index > 0:
            drawing.edge(str(index - 1), str(index), style="invis")
    return drawing


def _write_gene_table(gene: Gene) -> str:
    head, length = gene.shape
    size = len(gene.kexpression)
    parts = {"head": head, "tail": length - head, "Dc": len(gene) - length}
    titles = "".join(f'<td colspan="{n}" sides="b">{name}</td>' for name, n in parts.items() if n)
    constant_count = sum(isinstance(symbol, RNCTerminal) for symbol in gene[:size])
    cells = ""
    for index, symbol in enumerate(gene):
        fill = _FUNCTION_COLOUR if getattr(symbol, "arity", 0) else _TERMINAL_COLOUR
        fill, font = _DC_COLOUR if index >= length else fill, "black"
        if not (index < size or 0 <= index - length < constant_count):
            fill, font = "white", _NONCODING_COLOUR
        cells += f'<td bgcolor="{fill}"><font color="{font}"> {_escape_cell(symbol)} </font></td>'
    rows = f"<tr>{titles}</tr><tr>{cells}</tr>"
    if isinstance(gene, GeneDc):
        constants = _escape_cell(", ".join(map(str, gene.rnc_array)))
        rows += f'<tr><td colspan="{len(gene)}" border="0">constants: {constants}</td></tr>'
    attributes = f'border="0" cellborder="1" cellspacing="2" color="{_NONCODING_COLOUR}"'
    return f"<<table {attributes}>{rows}</table>>"


def _escape_cell(value: object) -> str:
    return html.escape(escape_unprintable(str(value))).replace("\\", "\\\\")


def render_inline_svg(genome: Genotype | ExpressionTree) -> str | None:
    """Render a tree for a notebook. On None, the notebook shows the text form instead."""
    try:
        return str(draw_tree(genome).pipe(format="svg", encoding="utf-8"))
    except graphviz.ExecutableNotFound, NestingDepthError:
        return None
