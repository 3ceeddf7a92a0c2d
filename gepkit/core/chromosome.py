"""Several genes, joined by a fixed linker or by homeotic genes."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

from gepkit.core.gene import Gene
from gepkit.core.karva import check_count
from gepkit.core.kexpression import KExpression
from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.core.linking import Linker, get_linker_arity, get_linker_name
from gepkit.core.portable import make_portable
from gepkit.core.symbols import GeneOutput
from gepkit.utils.display import SvgDisplayMixin
from gepkit.utils.introspection import allocate_instance, is_constructible


class Chromosome(list[Gene], SvgDisplayMixin):
    """Genes of equal length. Without a linker, each gene is a separate output."""

    n_adfs = 0
    """The number of ordinary genes in a `HomeoticChromosome`, and otherwise 0."""

    def __init__(
        self, gene_gen: Callable[[], Gene], n_genes: int, linker: Linker | None = None
    ) -> None:
        check_count("n_genes", n_genes, 1)
        if linker is not None:
            if type(linker).__hash__ is None:
                linker = partial(linker)  # Linkers are cache keys, so they must be hashable.
            get_linker_arity(linker, n_genes)  # Raises if it cannot link `n_genes` outputs.
        super().__init__([gene_gen() for _ in range(n_genes)])
        self.linker = linker
        _require_equal_shapes(self)

    @classmethod
    def from_genes(cls, genes: Iterable[Gene], linker: Linker | None = None) -> Self:
        """Create a chromosome from `genes`, without copying them."""
        genes = list(genes)
        arguments = iter(genes).__next__, len(genes), linker
        if is_constructible(cls, len(arguments)):  # A subclass may set attributes in `__init__`.
            return cls(*arguments)
        chromosome: Self = allocate_instance(cls)
        Chromosome.__init__(chromosome, *arguments)
        return chromosome

    @property
    def head_length(self) -> int:
        """The head length of each gene."""
        return self[0].head_length

    @property
    def tail_length(self) -> int:
        """The tail length of each gene."""
        return self[0].tail_length

    @property
    def max_arity(self) -> int:
        """The largest arity that the genes allow."""
        return self[0].max_arity

    @property
    def kexpressions(self) -> list[KExpression]:
        """The expressed part of each gene."""
        return [gene.kexpression for gene in self]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Memoise first, since an attribute may refer back to the individual.
        clone = memo[id(self)] = list.__new__(type(self))
        # Bypass the memo, so that a gene that occurs twice becomes two objects.
        clone.extend([gene.__deepcopy__(memo) for gene in self])
        for name, value in vars(self).items():
            vars(clone)[name] = value if name == "linker" else copy.deepcopy(value, memo)
        return clone

    def __eq__(self, other: object) -> bool:
        if list.__eq__(self, other) is not True:
            return False
        linker, other_linker = getattr(self, "linker", None), getattr(other, "linker", None)
        # Compare names, since unpickling a lambda creates a new object.
        return getattr(linker, "__name__", None) == getattr(other_linker, "__name__", None)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "linker": make_portable(self.linker, "linker"), "_is_versioned": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not vars(self).pop("_is_versioned", False):  # The format of gepkit 0.1.0.
            self.linker = replace_foreign_function(state.get("linker"), "linker")

    def __str__(self) -> str:
        if self.linker is None and len(self) == 1:
            return str(self[0])
        name = "" if self.linker is None else get_linker_name(self.linker)
        return name + "(\n" + ",\n".join(f"\t{gene}" for gene in self) + "\n)"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"


class HomeoticChromosome(Chromosome):
    """Ordinary genes, called ADFs, followed by homeotic genes, called cells, that link them.

    Each cell is an output. Cells have a separate head length, and take their symbols from
    `PrimitiveSet.make_cell_set`.
    """

    def __init__(
        self,
        gene_gen: Callable[[], Gene],
        n_genes: int,
        cell_gen: Callable[[], Gene],
        n_cells: int = 1,
    ) -> None:
        super().__init__(gene_gen, n_genes)
        check_count("n_cells", n_cells, 1)
        self.n_adfs = n_genes
        self.extend(cell_gen() for _ in range(n_cells))
        _require_equal_shapes(self.cells)

    @classmethod
    def from_genes(cls, genes: Iterable[Gene], cells: Iterable[Gene]) -> Self:  # type: ignore[override]
        """Create a chromosome from ADFs and cells, without copying them."""
        genes, cells = list(genes), list(cells)
        return cls(iter(genes).__next__, len(genes), iter(cells).__next__, len(cells))

    @property
    def adfs(self) -> list[Gene]:
        """The ordinary genes."""
        return self[: self.n_adfs]

    @property
    def cells(self) -> list[Gene]:
        """The homeotic genes."""
        return self[self.n_adfs :]

    def get_adf_index(self, symbol: GeneOutput) -> int:
        """Return the index of the gene that a cell's terminal refers to."""
        if symbol.index >= self.n_adfs:
            raise ValueError(f"A cell uses {symbol}, but there are only {self.n_adfs} ADFs.")
        return symbol.index

    def __str__(self) -> str:
        adfs = [f"{GeneOutput(index)} = {gene}" for index, gene in enumerate(self.adfs)]
        return "\n".join([*adfs, *map(str, self.cells)])


def _require_equal_shapes(genes: list[Gene]) -> None:
    shape, length = genes[0].shape, len(genes[0])
    for gene in genes:
        if gene.shape != shape or len(gene) != length:
            raise ValueError(
                "The genes of a chromosome must have equal heads and equal tails; got (head_length,"
                f" length) = {shape.head, length} and {gene.head_length, len(gene)}."
            )
