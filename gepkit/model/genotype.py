"""Conversion of the toolbox's genotypes to formulas."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from gepkit.core.codegen.compilation import compile_with_adapter
from gepkit.core.genotype import Genotype, LinkerSymbol, fold_outputs
from gepkit.core.linking import get_linker_name
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.symbols import Primitive
from gepkit.formula.expression import Formula, Symbol, Tree, flatten_tree, make_node
from gepkit.functions import Builtin, find_builtin
from gepkit.model.foreign import wrap_function


class Translator:
    """Translates the genotypes of one primitive set that have a single numeric output."""

    def __init__(self, pset: PrimitiveSet, dtype: Any = np.float64) -> None:
        self._pset, self._dtype = pset, dtype
        self._functions: dict[tuple[int, int], Builtin] = {}

    def translate_genotype(self, genotype: Genotype) -> Formula:
        """Return the formula that a genotype expresses, linker included."""
        trees: list[Tree] = fold_outputs(
            genotype,
            lambda primitive, arguments: make_node(self.translate_symbol(primitive), arguments),
        )
        return flatten_tree(_get_single_output(trees))

    def compute_values(
        self, genotype: Genotype, columns: Sequence[Any], strict: bool = False
    ) -> Any:
        """Compute that formula with NumPy, without building it.

        If `strict`, any undefined operation raises `FloatingPointError`, even an intermediate one.
        """
        with np.errstate(all="raise" if strict else "ignore", under="ignore"):
            outputs = compile_with_adapter(genotype, self._pset, self._adapt_to_arrays)(*columns)
        return _get_single_output(outputs) if type(outputs) is tuple else outputs

    def translate_symbol(self, primitive: Primitive) -> Symbol:
        """Translate one symbol. A function is identified by its callable, never by its name."""
        if self._pset.is_input(primitive):
            return primitive.name
        if isinstance(primitive, LinkerSymbol):
            return self._get_builtin(primitive.function, primitive.arity)
        value = self._pset.get_definition(primitive)
        if primitive.arity:
            return self._get_builtin(value, primitive.arity)
        if not isinstance(value, float | Real | np.bool_):
            raise ValueError(f"Terminal {primitive.name!r} is {value!r}, not a real number.")
        return float(value)

    def _adapt_to_arrays(self, value: Any, arity: int) -> Any:
        return self._get_builtin(value, arity).apply if arity else self._dtype(value)

    def _get_builtin(self, function: Any, arity: int) -> Builtin:
        key = id(function), arity
        if key not in self._functions:
            names = (name for name, value in self._pset.globals.items() if value is function)
            name = next(names, get_linker_name(function))
            builtin = find_builtin(function, arity)
            self._functions[key] = builtin or wrap_function(name, arity, function)
        return self._functions[key]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}}  # An `id` is valid in one process only.


def _get_single_output(outputs: Sequence[Any]) -> Any:
    if len(outputs) > 1:
        raise ValueError(
            f"The individual has {len(outputs)} outputs, but a formula has one. If its genes "
            "have no linker, give them one, such as linker=operator.add."
        )
    return outputs[0]
