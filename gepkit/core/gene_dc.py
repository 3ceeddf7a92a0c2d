"""Genes with Ferreira's random numerical constants (RNC)."""

import random
import re
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, Self

from gepkit.core.alphabet import draw_index
from gepkit.core.gene import Gene
from gepkit.core.karva import Shape, check_count, make_gene_shape
from gepkit.core.karva_text import KarvaText, parse_symbols, split_names
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import copy_symbols
from gepkit.utils.introspection import allocate_instance

_INDEX = re.compile("[0-9]{1,9}")


def generate_dc(rnc_array_length: int, dc_length: int) -> list[int]:
    """Draw a random Dc domain."""
    return [draw_index(rnc_array_length, random) for _ in range(dc_length)]


class GeneDc(Gene):
    """A gene whose tail is followed by the Dc domain: `tail_length` indices into `rnc_array`.

    The k-th expressed `?`, in level order, has the value `rnc_array[dc[k]]`.
    """

    __slots__ = ("rnc_array",)
    rnc_array: list[Any]
    has_dc = True

    def __init__(
        self,
        pset: PrimitiveSet,
        head_length: int,
        rnc_gen: Callable[[], Any],
        rnc_array_length: int,
    ) -> None:
        check_count("rnc_array_length", rnc_array_length, 1)
        Gene.__init__(self, pset, head_length)
        self.extend(generate_dc(rnc_array_length, self.tail_length))
        self.rnc_array = [rnc_gen() for _ in range(rnc_array_length)]

    @classmethod
    def from_genome(  # type: ignore[override]
        cls, genome: Iterable[Any], head_length: int, rnc_array: Iterable[Any]
    ) -> Self:
        """Create a gene from its symbols and Dc indices, with a copy of `rnc_array`."""
        gene: Self = allocate_instance(cls)
        gene.extend(copy_symbols(genome))
        gene.shape = Shape(head_length, (len(gene) + head_length) // 2)
        gene.rnc_array = list(rnc_array)
        gene.validate()
        return gene

    @classmethod
    def from_karva(  # type: ignore[override]
        cls, text: KarvaText, pset: PrimitiveSet, head_length: int, rnc_array: Iterable[Any]
    ) -> Self:
        """Parse a full-length gene, including its Dc indices. See `Gene.from_karva`."""
        length = make_gene_shape(head_length, pset.max_arity).length
        dc_length = length - head_length
        names = split_names(text, pset, length + dc_length)
        if len(names) != length + dc_length or not all(map(_INDEX.fullmatch, names[length:])):
            raise ValueError(
                f"With {head_length=}, text must have {length} symbols followed by {dc_length} "
                f"indices; got {len(names)} items that end in {names[-dc_length:]}."
            )
        genome = [*parse_symbols(names[:length], pset), *map(int, names[length:])]
        return cls.from_genome(genome, head_length, rnc_array)

    @property
    def dc(self) -> list[int]:
        """A copy of the Dc domain."""
        return self[self.shape.length :]

    @property
    def dc_length(self) -> int:
        """The length of the Dc domain, which equals `tail_length`."""
        return self.tail_length

    def get_constant(self, rnc_index: int) -> Any:
        return self.rnc_array[self[self.shape.length + rnc_index]]

    def validate(self) -> None:
        """Raise ValueError if the gene violates the head-tail rule, or a Dc index is invalid."""
        super().validate()
        indices = range(len(self.rnc_array))
        is_in_range = all(isinstance(index, Integral) and index in indices for index in self.dc)
        if len(self.dc) != self.tail_length or not is_in_range:
            raise ValueError(
                f"The Dc domain must have {self.tail_length} indices, each below "
                f"{len(indices)}, the length of rnc_array; got {self.dc}."
            )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GeneDc):
            return False
        return list.__eq__(self, other) and self.rnc_array == other.rnc_array

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, rnc_array={self.rnc_array})"
