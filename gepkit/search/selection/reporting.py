"""Turning the search's formulas into the models that users see, with their errors."""

import math
from collections.abc import Iterable

import numpy as np

from gepkit.engine.custom_kernels import SearchFunction
from gepkit.formula.expression import (
    Formula,
    Tree,
    flatten_tree,
    is_free,
    list_reading_order,
    map_constants,
)
from gepkit.formula.presentation import find_closed_form, prettify_constants, remove_ones
from gepkit.model.front import Constant, FittedModel, Front
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Dataset, Sample
from gepkit.search.refinement.constant_fit import ConstantFit
from gepkit.search.refinement.rounding import round_constants
from gepkit.utils.pareto import filter_pareto_front


@np.errstate(all="ignore")
def build_model(
    tree: Tree, sample: Sample, dataset: Dataset, constraints: Constraints, keeps_structure: bool
) -> FittedModel:
    """Write a formula that was fitted on `sample` as it is printed, and measure it on `dataset`."""
    tree = _format_constants(tree, sample, constraints, keeps_structure)
    model, objective = FittedModel(make_plain_formula(tree), dataset.names), dataset.objective
    predicted = model.predict(dataset.inputs)
    is_defined = np.isfinite(predicted).all()
    model.loss = objective.compute_reported_loss(predicted) if is_defined else math.nan
    if objective.fits_y:
        model.rmse, model.r2, *_ = objective.compute_errors(predicted)
    model.constants, model.covariance = _describe_constants(tree, sample)
    return model


def make_plain_formula(tree: Tree) -> Formula:
    """Replace the symbols that only the search knows by those that a `Model` stores."""
    symbols = flatten_tree(map_constants(tree, float))
    return tuple(s.original if isinstance(s, SearchFunction) else s for s in symbols)


def build_front(models: Iterable[FittedModel]) -> Front | None:
    """Make a front around the first model that is defined on every row."""
    defined = [model for model in models if math.isfinite(model.loss)]
    if not defined:
        return None
    # A model that dominates the chosen one does so by fitting noise.
    chosen = defined[0]
    others = [model for model in defined if model.size > chosen.size or model.loss > chosen.loss]
    return Front(filter_pareto_front([chosen, *others], lambda m: (m.size, m.loss)), chosen)


def _format_constants(
    tree: Tree, sample: Sample, constraints: Constraints, keeps_structure: bool
) -> Tree:
    """Round the constants and write them in closed form, as far as the constraints allow."""
    may_divide = constraints.may_divide
    rounded = round_constants(
        tree, sample, lambda number: keeps_structure or (may_divide and find_closed_form(number))
    )
    if not keeps_structure:
        rounded = constraints.insert_unit_factors(remove_ones(rounded))
    tree = rounded if constraints.is_feasible(rounded) and constraints.has_shape(rounded) else tree
    pretty = prettify_constants(tree) if may_divide and not keeps_structure else tree
    is_valid = constraints.has_valid_structure(flatten_tree(pretty))
    return pretty if is_valid and constraints.has_shape(pretty) else tree


def _describe_constants(tree: Tree, sample: Sample) -> tuple[list[Constant], np.ndarray | None]:
    """Name the free constants from left to right, and return their covariance in that order.

    The fixed constants count as uncertain too, since the same data chose their values.
    """
    formula, fit = flatten_tree(tree), ConstantFit(tree, sample, includes_fixed=True)
    if not fit.optimise_constants(0):
        return [], None
    leaves = [i for i in list_reading_order(formula) if is_free(formula[i]) and i in fit.positions]
    indices = [*map(fit.positions.index, leaves)]
    covariance = fit.compute_covariance()[np.ix_(indices, indices)]
    pairs = np.column_stack([fit.values, fit.compute_standard_errors()])[indices].tolist()
    return [Constant(value, error, f"c{i}") for i, (value, error) in enumerate(pairs)], covariance
