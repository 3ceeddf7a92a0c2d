"""The estimators' shared parameters, and their translation into a search's options."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from gepkit.core.chromosome import Chromosome
from gepkit.core.gene import Gene
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.data.tables import compute_input_ranges
from gepkit.engine.custom_kernels import SearchFunction, make_search_function
from gepkit.estimators import checks
from gepkit.estimators.guide_names import GUIDES, make_guide
from gepkit.estimators.running import Progress, Target
from gepkit.formula.constraints import ShapeConstraint
from gepkit.formula.expression import Formula, build_tree, make_free
from gepkit.formula.form import Form, check_guess, read_form, read_guess
from gepkit.formula.units import Unit, Units, read_unit, tabulate_units
from gepkit.functions import BUILTINS, BY_NAME, Builtin, builtin_named, find_builtin
from gepkit.model.front import Front
from gepkit.model.model import Model
from gepkit.model.own_functions import OwnFunction, own_function
from gepkit.proposers import cache_first_failure, request_formulas
from gepkit.search.base import SearchOptions
from gepkit.search.guide_protocol import Guide
from gepkit.search.islands.shared_context import DEFAULT_FUNCTIONS
from gepkit.search.kernels.gene_constraints import MAX_FUNCTIONS
from gepkit.search.problem.constraints import Constraints
from gepkit.utils.files import FilePath
from gepkit.utils.validation import prefix_errors

_DEFAULT_MAX_SIZE, _DEFAULT_ISLANDS = 80, 8


@dataclass(eq=False, repr=False)
class SearchParameters:
    """`SymbolicRegressor` describes these."""

    max_time: float | None = None
    max_evaluations: int | None = None
    functions: Sequence[str | Callable[..., Any]] | None = None
    max_size: int | None = None
    n_jobs: int | None = 1
    random_state: Any = None
    verbose: bool = True
    _: KW_ONLY
    n_islands: int = _DEFAULT_ISLANDS
    client: Any = None
    max_depth: int | None = None
    guesses: Sequence[Any] | None = None
    form: str | None = None
    guide: str | Guide | None = None
    warm_start: bool = False
    proposer: Callable[[str], str] | None = None
    description: str = ""
    dimensionless_constants: bool = False
    function_costs: Mapping[Any, int] | None = None
    forbidden_nestings: Mapping[Any, Sequence[Any]] | None = None
    required_inputs: Sequence[str] | None = None
    monotonic: Mapping[str, int] | None = None
    checkpoint: FilePath | None = None
    callback: Callable[[Progress], Any] | None = None


class ParameterReader:
    """Validates the parameters against the inputs, whose columns have the `names`."""

    def __init__(
        self, estimator: SearchParameters, inputs: Any, names: list[str], X_units: Any
    ) -> None:
        self._estimator, self._inputs, self.names = estimator, inputs, names
        if not (estimator.proposer is None or callable(estimator.proposer)):
            raise ValueError(
                f"proposer is {estimator.proposer!r}, but must map a prompt to a reply."
            )
        self._proposer = estimator.proposer and cache_first_failure(estimator.proposer)
        given = checks.read_list("functions", estimator.functions, "['+', 'sin']")
        if estimator.functions is not None and not given:
            raise ValueError("functions is empty, but must be a list such as ['+', 'sin'].")
        self.functions = list(dict.fromkeys(map(_resolve_function, given)) or DEFAULT_FUNCTIONS)
        self.custom_functions = [f for f in self.functions if isinstance(f, SearchFunction)]
        if len({function.name for function in self.custom_functions}) < len(self.custom_functions):
            raise ValueError("Two of the functions have the same name. Use own_function to rename.")
        if len(BUILTINS) + len(self.custom_functions) > MAX_FUNCTIONS:
            raise ValueError(f"functions may hold {MAX_FUNCTIONS - len(BUILTINS)} of your own.")
        pairs = zip(checks.read_units("X_units", X_units, names), names, strict=True)
        self.units = [read_unit(text, repr(name)) for text, name in pairs]

    def read_options(self, target: Target, previous_front: Front | None) -> SearchOptions:
        constraints = self._read_constraints(self._read_units(target), target.bounds)
        with prefix_errors("Cannot resume from the earlier formulas"):
            formulas = [*map(self._convert_model, reversed(previous_front or ()))]
        label = (target.description or target.name or "y") + (
            f" ({target.unit})" if target.unit else ""
        )
        guesses = [
            *map(build_tree, [*formulas, *self._read_guesses(), *self._request_guesses(label)])
        ]
        island_count = checks.read_count("n_islands", self._estimator.n_islands) or _DEFAULT_ISLANDS
        return SearchOptions(self.functions, constraints, island_count, guesses, self._read_guide())

    def _read_guesses(self) -> list[Formula]:
        guesses = []
        for guess in checks.read_list("guesses", self._estimator.guesses, "['a*x0/(b + x0)']"):
            with prefix_errors(f"Cannot use the guess {str(guess)[:200]!r}"):
                guesses.append(self._read_guess(guess))
        return guesses

    def _request_guesses(self, target: str) -> list[Formula]:
        """Ask the `proposer` for guesses, if there is one."""
        if not self._proposer:
            return []
        pairs = zip(self.names, self.units, strict=True)
        inputs = {name: f"{name} ({unit.name})" if unit else name for name, unit in pairs}
        description = self._estimator.description
        return request_formulas(
            self._proposer, description, target, inputs, self.functions, warnings.warn
        )

    def _read_guide(self) -> Guide | None:
        """Only a name loads PyTorch here."""
        guide = self._estimator.guide
        if guide is None or (isinstance(guide, Guide) and not isinstance(guide, type)):
            return guide
        if not (isinstance(guide, str) and guide in GUIDES):
            raise ValueError(
                f"guide is {guide!r}, but must be one of {', '.join(map(repr, GUIDES))}, "
                "or an object such as gepkit.neural.PIGP()."
            )
        named: Guide = make_guide(guide)
        return named

    def read_form(self) -> Form | None:
        if (form := self._estimator.form) is None:
            return None
        if self._estimator.guesses or self._estimator.proposer or self._estimator.guide:
            raise ValueError(
                "A form fixes the formula's outline, so takes no guesses, proposer or guide."
            )
        with prefix_errors(f"Cannot use the form {str(form)[:200]!r}"):
            return read_form(str(form), self.names, self.custom_functions)

    def _convert_model(self, model: Model) -> Formula:
        """Take a model's formula, with this search's versions of the custom functions."""
        if missing := [name for name in model.variables if name not in self.names]:
            raise ValueError(f"It uses {missing[0]!r}, which is not one of the inputs.")
        free = {c.value: make_free(c.value) for c in getattr(model, "constants", ())}
        return tuple(
            self._find_function("The formula", s.name) if isinstance(s, Builtin) else free.get(s, s)
            for s in model.formula
        )

    def _read_units(self, target: Target) -> Units | None:
        is_dimensionless = self._estimator.dimensionless_constants
        if not any(self.units) and target.unit is None:
            if is_dimensionless:
                raise ValueError(
                    "dimensionless_constants needs units: pass X_units and y_units to fit."
                )
            return None
        unit = read_unit(target.unit, repr(target.name or "y"))
        unit = unit if target.objective.fits_y else Unit("dimensionless", {})
        return tabulate_units(self.units, unit, not is_dimensionless)

    def _read_constraints(self, units: Units | None, bounds: Any) -> Constraints:
        estimator, names = self._estimator, self.names
        size = checks.read_count("max_size", estimator.max_size) or _DEFAULT_MAX_SIZE
        costs = checks.read_mapping("function_costs", estimator.function_costs, "{'sin': 3}")
        required = checks.read_list("required_inputs", estimator.required_inputs, "['T']")
        required = [checks.find_input("required_inputs", name, names) for name in required]
        constant = [name for name in required if not np.ptp(self._inputs[:, names.index(name)])]
        if constant and units is None:
            raise ValueError(f"The required input {constant[0]!r} is the same in every row.")
        return Constraints(
            names,
            size,
            depth=checks.read_count("max_depth", estimator.max_depth) or size,
            may_divide=builtin_named("div") in self.functions,
            functions=(*BUILTINS, *self.custom_functions),
            costs={
                self._find_function("function_costs", f): checks.read_count(
                    f"The cost of {f!r}", cost
                )
                or 1
                for f, cost in costs.items()
            },
            forbidden=self._read_nestings(),
            required=required,
            units=units,
            shape=self._read_shape(bounds),
        )

    def _read_guess(self, guess: Any) -> Formula:
        if isinstance(guess, str):
            return read_guess(guess, self.names, self.custom_functions)
        if isinstance(guess, Chromosome | Gene):
            guess = Model.from_individual(guess, _make_primitive_set(guess, self.names))
        if not isinstance(guess, Model):
            raise ValueError("It is not text, a Model or a toolbox's individual.")
        formula = self._convert_model(guess)
        if guess.variables:
            check_guess(formula, self.names)
        return formula

    def _find_function(self, parameter: str, function: Any) -> Builtin:
        known = BY_NAME | {function.name: function for function in self.custom_functions}
        name = function if isinstance(function, str) else _resolve_function(function).name
        if name not in known:
            raise ValueError(f"{parameter} names {name!r}, which is not among the functions.")
        return known[name]

    def _read_nestings(self) -> dict[Builtin, list[Builtin]]:
        name = "forbidden_nestings"
        nestings = checks.read_mapping(name, self._estimator.forbidden_nestings, "{'sin': ['sin']}")
        return {
            self._find_function(name, outer): [
                self._find_function(name, inner)
                for inner in checks.read_list(name, inners, "['sin']")
            ]
            for outer, inners in nestings.items()
        }

    def _read_shape(self, bounds: Any) -> ShapeConstraint | None:
        signs, directions = (
            checks.read_mapping("monotonic", self._estimator.monotonic, "{'T': 1}"),
            {},
        )
        for name, sign in signs.items():
            if sign not in (1, -1):
                raise ValueError(f"monotonic has {sign!r} for {name!r}, but takes only 1 and -1.")
            directions[checks.find_input("monotonic", name, self.names)] = sign
        if not directions and bounds is None:
            return None
        ranges = compute_input_ranges(self.names, self._inputs)
        return ShapeConstraint(ranges, directions, _read_bounds(bounds))


def _make_primitive_set(individual: Chromosome | Gene, names: list[str]) -> PrimitiveSet:
    pset = PrimitiveSet("guess", names)
    for gene in [individual] if isinstance(individual, Gene) else individual:
        pset.globals |= {symbol.name: symbol.function for symbol in gene if symbol.arity}
    return pset


def _resolve_function(function: Any) -> Builtin:
    if isinstance(function, str):
        return builtin_named(function)
    if builtin := find_builtin(function):
        return builtin
    is_wrapped = isinstance(function, OwnFunction)
    return make_search_function(function if is_wrapped else own_function(function))


def _read_bounds(bounds: Any) -> tuple[float, float]:
    match checks.read_list("bounds", (None, None) if bounds is None else bounds, "(0, None)"):
        case [Real() | None as low, Real() | None as high]:
            lower = -math.inf if low is None else float(low)
            if lower < (upper := math.inf if high is None else float(high)):
                return lower, upper
    raise ValueError(f"bounds is {bounds!r}, but must be a low and a higher number, or None.")
