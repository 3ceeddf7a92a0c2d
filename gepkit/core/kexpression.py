"""The expressed part of a gene."""

from collections.abc import Iterable

from gepkit.core.karva import fold_tree
from gepkit.core.symbols import Primitive


class KExpression(list[Primitive]):
    """The symbols of one expression tree, in level order."""

    def __init__(self, content: Iterable[Primitive] = ()) -> None:
        super().__init__(content)

    def format(self) -> str:
        """Format the tree as nested calls, such as `add(x, 3)`."""
        return fold_tree(self, lambda symbol, arguments: str(symbol.format(*arguments)))
