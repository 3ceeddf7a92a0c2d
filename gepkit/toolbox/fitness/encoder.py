"""Encoding a toolbox's individuals as tokens for the compiled evaluator."""

import math
from typing import Any

from gepkit.core.chromosome import Chromosome
from gepkit.core.karva import list_level_order
from gepkit.core.linking import Linker, link_outputs
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import ConstantTerminal, GeneOutput, RNCTerminal
from gepkit.engine import tokens
from gepkit.engine.list_reader import ListReader
from gepkit.engine.losses import LossEvaluator
from gepkit.functions import BUILTINS, Builtin, find_builtin
from gepkit.model.genotype import Translator

_UNSUPPORTED_GENE = [None]
_CACHED_COPIES_PER_SYMBOL, _CACHED_LINKER_SYMBOLS = 8, 256


class IndividualEncoder:
    """Packs each individual of one primitive set as its genes, and a last gene that links them."""

    def __init__(self, pset: PrimitiveSet, names: list[str], evaluator: LossEvaluator) -> None:
        self.evaluator = evaluator
        self.translator = Translator(pset, evaluator.columns.dtype.type)
        self._column_indices = {name: index for index, name in enumerate(names)}
        self._linker_genes: dict[tuple[Linker | None, int, int], list[Any]] = {}
        capacity = _CACHED_COPIES_PER_SYMBOL * len(pset.symbols) + _CACHED_LINKER_SYMBOLS
        self._reader = ListReader(self._encode_symbol, self._encode_dc_constant, capacity)

    def compute_losses(self, individuals: list[Chromosome]) -> tuple[Any, Any]:
        """Return the losses, and a mask of the individuals that the evaluator does not support."""
        cache = self._linker_genes
        linker_genes = [
            cache.get(key := (item.linker, len(item), item.n_adfs)) or self._build_linker_gene(*key)
            for item in individuals
        ]
        return self.evaluator.compute_program_losses(
            *self._reader.pack_programs(individuals, linker_genes)
        )

    def _build_linker_gene(self, linker: Linker | None, n_genes: int, n_adfs: int) -> list[Any]:
        """Express `linker` as a homeotic gene. Without a linker, that returns the only output."""
        outputs: list[Any] = [GeneOutput(index) for index in range(n_adfs, n_genes)]
        if linker and (function := find_builtin(linker, 2)):
            root = link_outputs(linker, outputs, lambda *arguments: arguments)
            nodes = list_level_order(root, lambda node: node if isinstance(node, tuple) else ())
            gene = [function if isinstance(node, tuple) else node for node in nodes]
        elif linker is None and len(outputs) == 1:
            gene = outputs
        else:
            return _UNSUPPORTED_GENE
        self._linker_genes[linker, n_genes, n_adfs] = gene
        return gene

    def _encode_symbol(self, symbol: Any) -> float:
        if symbol is None:
            return tokens.view_as_float(tokens.UNSUPPORTED)
        if isinstance(symbol, GeneOutput):
            return tokens.view_as_float(tokens.GENE_OUTPUT + symbol.index)
        if isinstance(symbol, RNCTerminal):
            return tokens.view_as_float(tokens.RANDOM_CONSTANT)
        node = symbol if isinstance(symbol, Builtin) else self.translator.translate_symbol(symbol)
        if isinstance(node, float):
            return math.nan if math.isnan(node) else float(node)  # Other NaNs may be tokens.
        if isinstance(node, str):
            return tokens.view_as_float(tokens.INPUT + self._column_indices[node])
        if node not in BUILTINS:
            return tokens.view_as_float(tokens.UNSUPPORTED)
        self.evaluator.compile_function(node)
        return tokens.view_as_float(tokens.pack_function(node))

    def _encode_dc_constant(self, gene: Any, index: int) -> float:
        value = gene.get_constant(index)
        if type(value) in (float, int) and value == value:
            return float(value)
        return self._encode_symbol(ConstantTerminal(value))
