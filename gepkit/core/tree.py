"""A genotype's program as linked nodes."""

from collections.abc import Iterable
from typing import Self

from gepkit.core.genotype import Genotype, fold_outputs
from gepkit.utils.display import SvgDisplayMixin


class ExpressionTree(SvgDisplayMixin):
    """The tree that a gene, a K-expression or a chromosome expresses."""

    class Node:
        """One symbol and its arguments."""

        def __init__(self, name: str, children: Iterable[ExpressionTree.Node] = ()) -> None:
            self.name = name
            self.children = list(children)
            self.gene: int | None = None
            """The gene's index, if this node is the root of a gene's subtree."""

        def __repr__(self) -> str:
            return f"Node({self.name!r}, {len(self.children)} children)"

    def __init__(self, root: Node) -> None:
        self.root = root

    @classmethod
    def from_genotype(cls, genome: Genotype) -> Self:
        """Decode a genotype. Several outputs become the children of a root named `outputs`."""

        def set_gene_index(index: int, root: ExpressionTree.Node) -> ExpressionTree.Node:
            root.gene = index
            return root

        outputs = fold_outputs(
            genome, lambda symbol, children: cls.Node(str(symbol), children), set_gene_index
        )
        return cls(outputs[0] if len(outputs) == 1 else cls.Node("outputs", outputs))
