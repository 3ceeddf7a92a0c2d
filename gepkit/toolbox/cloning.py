"""Cloning individuals, without the cost of `copy.deepcopy`."""

import copy
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from deap import base

from gepkit.core.chromosome import Chromosome
from gepkit.core.gene import Gene, clone_genes

_IMMUTABLE_TYPES = frozenset({float, int, bool, str, type(None)})
_allocate_object: Any = object.__new__
_allocate_list: Any = list.__new__


def clone(individual: Any) -> Any:
    """Do what `copy.deepcopy` does, several times as fast for a chromosome."""
    if has_default_copy([individual]):
        return clone_chromosomes([individual])[0]
    return copy.deepcopy(individual)


def has_default_copy(individuals: Collection[Any]) -> bool:
    """Return whether all are chromosomes without a custom `__deepcopy__` or gene attribute."""
    copy_chromosome, copy_gene = Chromosome.__deepcopy__, Gene.__deepcopy__
    for individual in individuals:
        if getattr(type(individual), "__deepcopy__", None) is not copy_chromosome:
            return False
        for gene in individual:
            if gene.__dict__ or type(gene).__deepcopy__ is not copy_gene:
                return False
    return True


def clone_chromosomes(chromosomes: list[Any], share_constants: bool = False) -> list[Any]:
    """Clone chromosomes for which `has_default_copy` holds.

    With `share_constants`, a clone holds the same ephemeral constant objects as its original.
    """
    clones, checked_type = [], None
    for chromosome in chromosomes:
        duplicate: Any = clone_genes(chromosome, _allocate_list(type(chromosome)), share_constants)
        duplicate.linker, attributes = chromosome.linker, chromosome.__dict__
        fitness_type: Any = type(fitness := attributes.get("fitness"))
        is_default_fitness = fitness_type is checked_type or _has_only_values(fitness_type)
        if is_default_fitness:
            checked_type = fitness_type
            duplicate.fitness = fitness_copy = _allocate_object(fitness_type)
            fitness_copy.wvalues = fitness.wvalues
        if len(attributes) > 1 + is_default_fitness:
            _copy_custom_attributes(chromosome, duplicate)
        clones.append(duplicate)
    return clones


def _copy_custom_attributes(chromosome: Chromosome, duplicate: list[Gene]) -> None:
    memo: dict[int, Any] = {id(chromosome): duplicate}  # An attribute may refer to it or a gene.
    memo.update(zip(map(id, chromosome), duplicate, strict=True))
    for name, value in vars(chromosome).items():
        if name not in vars(duplicate):
            is_immutable = type(value) in _IMMUTABLE_TYPES
            vars(duplicate)[name] = value if is_immutable else copy.deepcopy(value, memo)


@lru_cache(maxsize=256)
def _has_only_values(fitness_type: Any) -> bool:
    """Return whether a copy needs only `wvalues`, so that DEAP's constructor can be skipped."""
    is_default = getattr(fitness_type, "__deepcopy__", None) is base.Fitness.__deepcopy__
    return is_default and not vars(fitness_type())
