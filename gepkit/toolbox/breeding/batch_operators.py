"""Faster forms of the classic operators, which vary many individuals in one call.

Each has the distribution of its operator, and takes the same keywords. A mutation samples the
positions of all individuals with NumPy, so that Python only stores the new values.
"""

import math
import random
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gepkit.core.chromosome import HomeoticChromosome
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import EphemeralTerminal
from gepkit.operators import dc, mutation, recombination, transposition
from gepkit.toolbox import constants, variation
from gepkit.toolbox.operator_support import (
    draw_uniform,
    get_dc_genes,
    parse_lengths,
    parse_probability,
)


def can_batch(individuals: Collection[Any]) -> bool:
    """Return whether chromosomes have equally many genes, no cells, and genes of one shape."""
    if any(issubclass(cls, HomeoticChromosome) for cls in set(map(type, individuals))):
        return False
    genes = chain.from_iterable(individuals)
    dimensions = {(gene.shape, gene.has_dc and len(gene.rnc_array)) for gene in genes}
    return len(dimensions) == 1 == len(set(map(len, individuals)))


def _mutate_symbols(individuals: list[Any], pset: PrimitiveSet, ind_pb: float | str = "2p") -> None:
    head_length, length = individuals[0][0].shape
    genes, positions = _sample_positions(individuals, length, ind_pb)
    functions, terminals, function_probability = pset.alphabet
    kind_draws, draws = draw_uniform(2 * len(genes)).reshape(2, -1)
    is_function = (positions < head_length) & (kind_draws < function_probability)
    indices = np.where(is_function, draws * len(functions), len(functions) + draws * len(terminals))
    symbols = map([*functions, *terminals].__getitem__, indices.astype(int).tolist())
    for gene, position, symbol in zip(genes, positions.tolist(), symbols, strict=True):
        gene[position] = symbol.draw_instance() if type(symbol) is EphemeralTerminal else symbol


def _mutate_ephemerals(individuals: list[Any], ind_pb: float | str = "1p") -> None:
    genes = list(chain.from_iterable(individuals))
    symbols, length = list(chain.from_iterable(genes)), len(genes[0])
    is_constant = bytes([type(symbol) is EphemeralTerminal for symbol in symbols])
    (indices,) = np.frombuffer(is_constant, bool).nonzero()
    owners = indices // (len(symbols) // len(individuals))
    divisors = np.bincount(owners)[owners] if isinstance(ind_pb, str) else 1
    is_mutated = draw_uniform(len(indices)) * divisors < parse_probability(ind_pb, 1)
    for index in indices[is_mutated].tolist():
        genes[index // length][index % length] = symbols[index].draw_instance()


def _mutate_dc(individuals: list[Any], ind_pb: float | str = "1p") -> None:
    first = get_dc_genes(individuals[0])[0]
    genes, positions = _sample_positions(individuals, first.dc_length, ind_pb)
    positions += first.shape.length
    values = (draw_uniform(len(genes)) * len(first.rnc_array)).astype(int).tolist()
    for gene, position, value in zip(genes, positions.tolist(), values, strict=True):
        gene[position] = value


def _mutate_rnc_arrays(
    individuals: list[Any], rnc_gen: Callable[[], Any], ind_pb: float | str = "1p"
) -> None:
    length = len(get_dc_genes(individuals[0])[0].rnc_array)
    genes, positions = _sample_positions(individuals, length, ind_pb)
    for gene, position in zip(genes, positions.tolist(), strict=True):
        gene.rnc_array[position] = rnc_gen()


def _invert_heads(individuals: list[Any]) -> None:
    head_length = individuals[0].head_length
    for individual in individuals:
        mutation.invert_segment(individual, 0, head_length, random)


def _invert_dc(individuals: list[Any]) -> None:
    first = get_dc_genes(individuals[0])[0]
    for individual in individuals:
        mutation.invert_segment(individual, first.shape.length, len(first), random)


def _transpose_dc(individuals: list[Any], lengths: Sequence[int] = ()) -> None:
    get_dc_genes(individuals[0])  # Raises unless they have a Dc.
    _transpose_segments(dc.transpose_dc, individuals, lengths)


def _transpose_segments(
    transpose: Callable[..., None], individuals: list[Any], lengths: Sequence[int] = ()
) -> None:
    shape, lengths = individuals[0][0].shape, parse_lengths(lengths)
    for individual in individuals:
        transpose(individual, shape, lengths, random)


def _recombine_pairs(crossover: Callable[..., None], individuals: list[Any]) -> None:
    for first, second in zip(individuals[::2], individuals[1::2], strict=True):
        crossover(first, second, random)


def _sample_positions(individuals: list[Any], length: int, ind_pb: float | str) -> tuple[Any, Any]:
    """Sample from `length` positions in every gene. Return each sample's gene and position."""
    genes = list(chain.from_iterable(individuals))
    size, probability = len(genes) * length, parse_probability(ind_pb, len(individuals[0]) * length)
    # The gaps between samples are geometric. Six standard deviations more always reach the end.
    mean_count = size * min(probability, 1)
    draws = draw_uniform(int(mean_count + 6 * math.sqrt(mean_count)) + 8)
    ends = (np.floor(np.log1p(-draws) * -mutation.compute_mean_gap(probability)) + 1).cumsum()
    gene_indices, positions = np.divmod(ends[ends <= size].astype(int) - 1, length)
    return [genes[index] for index in gene_indices.tolist()], positions


BATCH_OPERATORS: dict[Any, Callable[..., None]] = {
    variation.mutate_uniform: _mutate_symbols,
    constants.mutate_uniform_ephemeral: _mutate_ephemerals,
    constants.mutate_uniform_dc: _mutate_dc,
    constants.mutate_rnc_array_dc: _mutate_rnc_arrays,
    variation.invert: _invert_heads,
    constants.invert_dc: _invert_dc,
    constants.transpose_dc: _transpose_dc,
    variation.is_transpose: partial(_transpose_segments, transposition.transpose_random_is),
    variation.ris_transpose: partial(_transpose_segments, transposition.transpose_random_ris),
    variation.crossover_one_point: partial(_recombine_pairs, recombination.recombine_one_point),
    variation.crossover_two_point: partial(_recombine_pairs, recombination.recombine_two_point),
    variation.crossover_gene: partial(_recombine_pairs, recombination.recombine_gene),
}
