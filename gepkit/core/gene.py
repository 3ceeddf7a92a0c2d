"""The fixed-length head-tail gene."""

import copy
import itertools
import random
from collections.abc import Iterable
from typing import Any, Self

from gepkit.core.alphabet import randomise_gene
from gepkit.core.karva import Shape, get_expressed_length, make_gene_shape
from gepkit.core.karva_text import KarvaText, parse_symbols, split_names
from gepkit.core.kexpression import KExpression
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import ConstantTerminal, Primitive, copy_symbols
from gepkit.utils.display import SvgDisplayMixin
from gepkit.utils.introspection import allocate_instance

_allocate_list: Any = list.__new__
_RNC_MESSAGE = "An RNC terminal such as '?' has a value only in a GeneDc. Use GeneDc, not Gene."


def generate_genome(pset: PrimitiveSet, head_length: int) -> list[Primitive]:
    """Draw the symbols of a random gene."""
    return _draw_symbols(pset, make_gene_shape(head_length, pset.max_arity))


def _draw_symbols(pset: PrimitiveSet, shape: Shape) -> list[Primitive]:
    symbols: list[Any] = [None] * shape.length
    randomise_gene(symbols, shape, pset.alphabet, random)
    return symbols


def require_no_rnc(pset: PrimitiveSet) -> None:
    """Raise ValueError if `pset` has an RNC terminal, which only a `GeneDc` can hold."""
    if pset.has_rnc:
        raise ValueError(_RNC_MESSAGE)


class Gene(list[Any], SvgDisplayMixin):
    """A head of any symbols, followed by a tail of enough terminals to complete any head."""

    __slots__ = ("__dict__", "shape")
    shape: Shape
    has_dc = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.kexpression is not Gene.kexpression:
            raise TypeError(
                f"{cls.__name__} cannot override kexpression: evaluation reads the symbols, so the "
                "printed and the computed formula would differ. Modify the symbols instead."
            )

    def __init__(self, pset: PrimitiveSet, head_length: int) -> None:
        if not self.has_dc:
            require_no_rnc(pset)
        self.shape = make_gene_shape(head_length, pset.max_arity)
        self[:] = _draw_symbols(pset, self.shape)

    @classmethod
    def from_genome(cls, genome: Iterable[Primitive], head_length: int) -> Self:
        """Create a gene from the symbols of its head and tail."""
        gene: Self = allocate_instance(cls)
        gene.extend(copy_symbols(genome))
        gene.shape = Shape(head_length, len(gene))
        gene.validate()
        return gene

    @classmethod
    def from_karva(cls, text: KarvaText, pset: PrimitiveSet, head_length: int) -> Self:
        """Parse a gene from symbol names that are separated by spaces, or one character each.

        Pass a list if names contain spaces. A number that names no symbol is a constant. If `text`
        is shorter than the gene, it is padded with its last terminal.
        """
        length = make_gene_shape(head_length, pset.max_arity).length
        names = split_names(text, pset, length)
        if len(names) > length:
            raise ValueError(
                f"text has {len(names)} symbols, but a gene with {head_length=} has only {length}. "
                "Increase head_length."
            )
        symbols = parse_symbols(names, pset)
        get_expressed_length(symbols)  # Raises if the padding would become arguments.
        padding = [symbol for symbol in symbols if not symbol.arity][-1:]
        return cls.from_genome(symbols + padding * (length - len(symbols)), head_length)

    @property
    def head_length(self) -> int:
        """The number of positions that may hold a function."""
        return self.shape.head

    @property
    def tail_length(self) -> int:
        """The number of positions that hold only terminals."""
        return self.shape.length - self.shape.head

    @property
    def max_arity(self) -> int:
        """The largest arity for which the tail is long enough."""
        return (self.shape.length - 1) // self.shape.head if self.shape.head else 0

    @property
    def head(self) -> list[Primitive]:
        """A copy of the head."""
        return self[: self.shape.head]

    @property
    def tail(self) -> list[Primitive]:
        """A copy of the tail."""
        return self[self.shape.head : self.shape.length]

    @property
    def kexpression(self) -> KExpression:
        """The expressed symbols, with each RNC terminal replaced by its constant."""
        symbols = self[: get_expressed_length(self)]
        if self.has_dc:
            constants = map(ConstantTerminal, map(self.get_constant, itertools.count()))
            symbols = [next(constants) if symbol.is_rnc else symbol for symbol in symbols]
        expression: KExpression = _allocate_list(KExpression)  # Twice as fast as the constructor.
        expression += symbols
        return expression

    def has_same_expression(self, other: Self) -> bool:
        """Compare the K-expressions of two genes, including constants, without building them."""
        position, size, n_rncs = 0, 1, 0
        while position < size:  # Decoding is inlined, to stop at the first difference.
            symbol, peer = self[position], other[position]
            if symbol is not peer and (symbol.key != peer.key or symbol != peer):
                return False
            if symbol.is_rnc:
                if self.get_constant(n_rncs) != other.get_constant(n_rncs):
                    return False
                n_rncs += 1
            position, size = position + 1, size + symbol.arity
        return True

    def get_constant(self, rnc_index: int) -> Any:
        """Return the value of the expressed RNC terminal number `rnc_index`, in level order."""
        raise ValueError(_RNC_MESSAGE)

    def validate(self) -> None:
        """Raise ValueError if the gene violates the head-tail rule."""
        head_length, length = self.shape
        if not 0 <= head_length < length:
            raise ValueError(f"head_length is {head_length}, but must be from 0 to {length - 1}.")
        for position, symbol in enumerate(self[:length]):
            if not isinstance(symbol, Primitive):
                raise ValueError(f"Position {position} holds {symbol!r}, which is not a symbol.")
            if symbol.is_rnc and not self.has_dc:
                raise ValueError(_RNC_MESSAGE)
            if symbol.arity and position >= head_length:
                raise ValueError(
                    f"Function {symbol.name!r} is at position {position}, in the tail. "
                    f"Only the first {head_length} positions may hold functions."
                )
            if symbol.arity > self.max_arity:
                raise ValueError(
                    f"Function {symbol.name!r} with {head_length=} needs a gene of "
                    f"{make_gene_shape(head_length, symbol.arity).length} symbols; got {length}."
                )

    def unshare_constants(self) -> None:
        """Replace each ephemeral constant with a copy."""
        self[:] = copy_symbols(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Gene:
        clone = memo[id(self)] = clone_genes([self], [])[0]
        for name, value in vars(self).items():
            vars(clone)[name] = copy.deepcopy(value, memo)
        return clone

    def __str__(self) -> str:
        return self.kexpression.format()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"


def clone_genes(genes: list[Gene], clones: list[Gene], share_constants: bool = False) -> list[Gene]:
    """Append a copy of each gene to `clones`, without user-defined attributes, and return it."""
    for gene in genes:
        clone = _allocate_list(type(gene))
        clone += gene.copy() if share_constants else copy_symbols(gene)
        clone.shape = gene.shape
        if gene.has_dc:
            clone.rnc_array = gene.rnc_array.copy()  # type: ignore[attr-defined]
        clones.append(clone)
    return clones
