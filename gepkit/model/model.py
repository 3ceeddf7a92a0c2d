"""`Model`: a formula and the inputs that it reads."""

import os
import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gepkit.core.chromosome import Chromosome
from gepkit.core.genotype import Genotype
from gepkit.core.karva import fold_tree, get_argument_starts
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.core.tree import ExpressionTree
from gepkit.data import tables
from gepkit.formula import text
from gepkit.formula.expression import Formula, Symbol, evaluate_formula
from gepkit.functions import Builtin
from gepkit.model import model_file
from gepkit.model.conversion import to_chromosome
from gepkit.model.genotype import Translator
from gepkit.model.own_functions import OwnFunction, own_function
from gepkit.utils.files import FilePath
from gepkit.utils.validation import prefix_errors

_BLOCK_ROWS = 16_384  # Intermediate arrays of this length stay in the CPU cache.


class Model:
    """A formula. Its text, its SymPy form and its file all evaluate as `predict` does."""

    def __init__(self, formula: Iterable[Symbol], inputs: Iterable[str]) -> None:
        self.formula: Formula = tuple(formula)
        """The functions, variables and numbers, in level order."""
        self.inputs = tuple(inputs)
        """The names of the columns of an array that is given to `predict`, used or not."""
        if not all(isinstance(name, str) for name in self.inputs):
            raise ValueError(f"inputs must be strings, but got {self.inputs!r:.200}.")
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError(f"inputs must not have the same name twice: {self.inputs!r:.200}.")
        if len(get_argument_starts(self.formula)) <= len(self.formula):
            raise ValueError("The formula has symbols left over after its last argument.")
        used = {symbol for symbol in self.formula if isinstance(symbol, str)}
        if unknown := sorted(used.difference(self.inputs)):
            raise ValueError(f"The formula uses {unknown[0]!r}, which is not one of its inputs.")
        self.variables = [name for name in self.inputs if name in used]
        """The inputs that the formula uses, in the order of `inputs`."""
        self.target: str | None = None
        """The name of what the formula predicts, if that is known."""
        self.ranges: dict[str, tuple[float, float]] = {}
        """The lowest and highest value of each input in the fitted rows; empty if unknown."""

    @classmethod
    def parse(
        cls, formula: str, inputs: Iterable[str] | None = None, functions: Iterable[Any] = ()
    ) -> Self:
        """Read a formula such as ``"2*sin(x0) + `w/c ratio`**2"``.

        Without `inputs`, names like `x2` are columns by number, and others count in the order in
        which they first appear. `functions` are custom functions that the formula may call.
        """
        symbols, names = text.parse_formula(formula, _index_functions(functions))
        if inputs is None and all(re.fullmatch(r"x(0|[1-9][0-9]{0,4})", name) for name in names):
            column_count = max((int(name[1:]) + 1 for name in names), default=0)
            inputs = tables.make_positional_names(column_count)
        return cls(symbols, names if inputs is None else inputs)

    @classmethod
    def from_individual(cls, individual: Genotype, pset: PrimitiveSet) -> Self:
        """Take the formula that a toolbox's individual expresses, linker included."""
        return cls(Translator(pset).translate_genotype(individual), pset.input_names)

    @staticmethod
    def load(path: FilePath, size: int | None = None, functions: Iterable[Any] = ()) -> Any:
        """Read a file that `save` wrote: a `Model`, a `MultiModel` or a `ClassModel`.

        `size` selects another member of a fit's front. A file contains no code, so any custom
        function that the model calls must be passed in `functions`.
        """
        custom_functions = _index_functions(functions)
        with prefix_errors(f"Cannot load {os.fspath(path)}"):
            model = model_file.load_model(path, custom_functions)
            return model if size is None else model_file.select_by_size(model, size)

    def save(self, path: FilePath) -> None:
        """Write the model as JSON. A fitted model's file includes its entire front."""
        model_file.save_model(path, "regression", self._encode_record())

    def _encode_record(self) -> model_file.Record:
        members = self._list_front_members()
        return {
            "target": self.target,
            "inputs": self.inputs,
            "ranges": self.ranges,
            "chosen": [member is self for member in members].index(True),
            "formulas": [member._encode_member() for member in members],
        }

    def _encode_member(self) -> model_file.Record:
        return {"symbols": model_file.encode_formula(self.formula)}

    def _list_front_members(self) -> list[Any]:
        return [self]

    def _select_by_size(self, size: int) -> Model:
        members: list[Model] = self._list_front_members()
        if matches := [member for member in (self, *members) if member.size == size]:
            return matches[0]
        sizes = ", ".join(str(member.size) for member in members)
        raise ValueError(f"it has no formula of size {size}. Its sizes are: {sizes}.")

    @property
    def size(self) -> int:
        """The number of functions, variables and numbers in the formula."""
        return len(self.formula)

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Compute the formula for each row, in float64. It is NaN or inf where it is undefined.

        A data frame's columns are found by name, and an array's by their position in `inputs`.
        For a model of one input, `X` may be one-dimensional.
        """
        get_column = tables.make_column_getter(X, self.inputs, self.ranges, allow_extra=True)
        columns = {
            name: tables.convert_to_floats(get_column(name), f"column {name!r}", finite=False)
            for name in self.variables
        }
        predictions = np.empty(len(X))
        for start in range(0, len(predictions), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = {name: np.ascontiguousarray(c[rows], np.float64) for name, c in columns.items()}
            predictions[rows] = evaluate_formula(self.formula, block)
        return predictions

    def primitive_set(self) -> PrimitiveSet:
        """Make a toolbox's primitive set, of the inputs and the functions that the formula uses."""
        return to_chromosome.make_primitive_set(self.formula, self.inputs)

    def to_chromosome(
        self,
        pset: PrimitiveSet | None = None,
        head_length: int | None = None,
        n_genes: int = 1,
        kind: type[Chromosome] = Chromosome,
    ) -> Chromosome:
        """Write the formula as genes that add up, in `pset` or else in `primitive_set()`.

        The head is by default the shortest that holds it. `kind` may be a class from `creator`.
        """
        pset = pset or self.primitive_set()
        return to_chromosome.write_chromosome(self.formula, pset, head_length, n_genes, kind)

    def to_sympy(self) -> Any:
        """Return the formula as a SymPy expression, with a `Symbol` for each variable."""
        from gepkit.formula.sympy_conversion import convert_formula

        return convert_formula(self.formula)

    def to_latex(self) -> str:
        """Return the formula as LaTeX for math mode, at full precision."""
        return self.to_code("latex")

    def to_code(self, language: str, name: str = "model") -> str:
        """Return the source of a function of `variables`, in a language such as "c" or "excel"."""
        from gepkit.export import write_source

        return write_source({name: self.formula}, self.variables, language)

    def to_graphviz(self) -> Any:
        """Return the formula's tree as a `graphviz.Digraph`."""
        from gepkit.export.drawing import draw_tree

        def make_node(symbol: Symbol, children: list[ExpressionTree.Node]) -> ExpressionTree.Node:
            return ExpressionTree.Node(_format_label(symbol), children)

        return draw_tree(ExpressionTree(fold_tree(self.formula, make_node)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return (self.formula, self.inputs) == (other.formula, other.inputs)

    def __hash__(self) -> int:
        return hash((self.formula, self.inputs))

    def __str__(self) -> str:
        return text.write_formula(self.formula)

    def __repr__(self) -> str:
        return f"Model({str(self)!r})"

    def _repr_latex_(self) -> str | None:
        name = "model" if self.target is None else self.target
        try:
            return rf"$\displaystyle {self.to_code('latex', name).strip()}$"
        except ValueError:  # Too deep to typeset, so Jupyter shows its text.
            return None


def _index_functions(functions: Iterable[Any]) -> dict[str, Builtin]:
    wrapped = (f if isinstance(f, OwnFunction) else own_function(f) for f in functions)
    return {function.name: function for function in wrapped}


def _format_label(symbol: Symbol) -> str:
    if isinstance(symbol, Builtin):
        return symbol.aliases[0] if symbol.text and symbol.aliases else symbol.name
    return symbol if isinstance(symbol, str) else text.write_number(symbol)
