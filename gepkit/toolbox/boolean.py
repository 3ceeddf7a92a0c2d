"""Boolean problems, with every case in one bit of a Python integer, so that all run at once."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.codegen.compilation import compile_with_adapter
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.data.tables import validate_training_data

_ALL_BITS = -1  # For any number of cases.
_MAX_ARITY = 10
_BITWISE_FUNCTIONS: dict[tuple[bool, ...], Callable[..., int]] = {
    (False, False, False, True): operator.and_,
    (False, True, True, True): operator.or_,
    (False, True, True, False): operator.xor,
    (True, False): operator.invert,
    (False, True): operator.pos,
    (False, True, False, True, False, False, True, True): lambda x, y, z: (x & y) | (~x & z),
}


class BooleanFitness:
    """The number of cases that an individual classifies correctly, to be maximised.

    `X` and `y` hold truth values. Any function of truth values is supported, since only its truth
    table is used. An individual with less than the fraction `threshold` of the cases correct
    scores 1, which is Ferreira's way to exclude chance-level solutions from selection.
    """

    weights = (1.0,)
    deterministic = is_read_only = True

    def __init__(self, pset: PrimitiveSet, X: Any, y: Any, threshold: float = 0.0) -> None:
        inputs, target, _ = validate_training_data(X, y, pset.input_names)
        if not (np.isin(inputs, (0, 1)).all() and np.isin(target, (0, 1)).all()):
            raise ValueError("X and y must hold only truth values: 0 and 1, or False and True.")
        self.maximum = len(target)
        """The score of a perfect individual."""
        self._pset, self._threshold = pset, threshold
        self._inputs, self._target = [_pack_bits(column) for column in inputs.T], _pack_bits(target)

    def __call__(self, individual: Chromosome) -> tuple[int]:
        """Evaluate one individual, or the best of its cells."""
        hits = self.correct(individual).bit_count()
        return (hits if hits >= self._threshold * self.maximum else 1,)

    def correct(self, individual: Chromosome) -> int:
        """Return an integer whose bit `i` is set if case `i` is correct."""
        outputs = compile_with_adapter(individual, self._pset, _convert_to_bitwise)(*self._inputs)
        if isinstance(outputs, tuple) and not isinstance(individual, HomeoticChromosome):
            raise ValueError("The individual's genes have no linker, so it has several outputs.")
        mask = (1 << self.maximum) - 1
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        best: int = max((~(out ^ self._target) & mask for out in outputs), key=int.bit_count)
        return best


def _pack_bits(column: Any) -> int:
    return int.from_bytes(np.packbits(column != 0, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=1024)
def _convert_to_bitwise(value: Any, arity: int) -> Any:
    """Return the bit-parallel form of a truth value or a Boolean function."""
    if arity == 0:
        return _ALL_BITS if value else 0
    if arity > _MAX_ARITY:
        raise ValueError(
            f"A Boolean function or linker can take up to {_MAX_ARITY} arguments, not {arity}."
        )
    # `~True` is -2, but on a Boolean array `~` is negation.
    function = operator.not_ if value in (operator.invert, operator.inv) else value
    return _build_from_truth_table(
        [bool(function(*row)) for row in product((False, True), repeat=arity)]
    )


def _build_from_truth_table(table: Sequence[bool]) -> Callable[..., int]:
    """Build a bit-parallel function by Shannon expansion on its first argument."""
    if function := _BITWISE_FUNCTIONS.get(tuple(table)):
        return function
    if len(set(table)) == 1:
        constant = _ALL_BITS if table[0] else 0
        return lambda *_: constant
    middle = len(table) // 2
    if_false, if_true = map(_build_from_truth_table, (table[:middle], table[middle:]))
    return lambda first, *rest: (first & if_true(*rest)) | (~first & if_false(*rest))
