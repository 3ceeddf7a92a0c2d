"""The search's service to guides: fit expressions to a `GuideProblem`, and return their errors."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.engine import tokens
from gepkit.engine.autodiff import add_derivative_functions, count_derivative_nodes, make_tape
from gepkit.engine.evaluator import make_machine, pad_columns
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.engine.list_reader import PackedGenes
from gepkit.engine.losses import LossEvaluator
from gepkit.formula.expression import (
    Formula,
    Symbol,
    Tree,
    build_tree,
    evaluate_formula,
    flatten_tree,
    make_call,
    make_free,
    map_constants,
)
from gepkit.formula.simplification import simplify_tree
from gepkit.functions import BUILTINS, Builtin
from gepkit.search.analysis.feature_screening import FeatureScreen
from gepkit.search.guide_protocol import GuideProblem, make_guide_problem
from gepkit.search.kernels.design_matrix import LinearProblem
from gepkit.search.kernels.levenberg_marquardt import FixedColumns, make_tuner
from gepkit.search.kernels.population import CHROMOSOME
from gepkit.search.kernels.settings import MAX_TUNED_CONSTANTS
from gepkit.search.kernels.template_fit import (
    EXACT_ERROR,
    MAX_EVALUATIONS_PER_START,
    MultistartJob,
    fit_gene_multistart,
)
from gepkit.search.problem.budget import Budget
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Dataset, Sample
from gepkit.search.problem.least_squares import LeastSquares, Span, sum_squares
from gepkit.search.problem.objectives import Objective
from gepkit.search.refinement.multistart import draw_starts
from gepkit.search.refinement.pipeline import refine_formula
from gepkit.search.selection.scoring import Scorer, compute_node_cost

_MAX_TEMPLATE_SIZE = 64  # Sizes the tuner's buffers.
_START_COUNTS = 1, 5, 10, 16, 20  # By the number of unknowns, since each adds local minima.
_START_SPREAD_FACTOR = 1.3  # Starts are wider than the priors, to cover their tails.
_NODES_PER_UNKNOWN = 2  # The unknown and its multiplication.
_TUNER_NODE_COST = 0.04  # Stops the tuner when a step is predicted to gain under 1%.
_SECONDS_PER_TEMPLATE, _SECONDS_PER_EVALUATION = 1.5e-4, 4e-6  # Estimates, for the budget.


class ConstantPrior(NamedTuple):
    """The distribution of an unknown constant: a log-normal magnitude with a random sign."""

    log_centre: float
    log_spread: float
    negative_probability: float


def draw_unknowns(
    priors: Sequence[ConstantPrior], count: int, rng: np.random.Generator, spread_factor: float = 1
) -> NDArray[np.float64]:
    """Draw `count` rows, each with a value from every prior."""
    log_centres, log_spreads, negative_probabilities = np.array(priors).reshape(-1, 3).T
    return draw_starts(log_centres, spread_factor * log_spreads, negative_probabilities, count, rng)


class TemplateFit(NamedTuple):
    """The best values found for a template's unknowns."""

    constants: NDArray[np.float64]
    error: float
    """One minus R², with a scale and an offset fitted."""
    score: float
    """The logarithm of the error, plus a size penalty."""

    @property
    def is_exact(self) -> bool:
        """Whether only rounding error remains."""
        return self.error < EXACT_ERROR


class TemplateFitter:
    """Fits templates: formulas with names that stand for unknown constants."""

    def __init__(
        self,
        problem: GuideProblem,
        symbols: Sequence[Symbol],
        priors: Mapping[Symbol, ConstantPrior],
        rng: np.random.Generator,
    ) -> None:
        """Templates may hold the inputs, `symbols`, and the unknowns that `priors` names."""
        self._priors, self._rng, n_rows = priors, rng, len(problem.y)
        self._node_cost = compute_node_cost(n_rows)
        functions = [symbol for symbol in symbols if isinstance(symbol, Builtin)]
        # The tuner fits every constant of a gene, so fixed numbers are read from input columns.
        numbers = [symbol for symbol in symbols if isinstance(symbol, float)]
        self._problem = _make_linear_problem(problem, numbers)
        self._tokens = dict.fromkeys(priors, tokens.pack_symbol(1.0, ()))
        self._tokens |= {function: tokens.pack_function(function) for function in functions}
        columns: list[Symbol] = [*numbers, *problem.names]
        self._tokens |= {symbol: tokens.INPUT + index for index, symbol in enumerate(columns)}
        kernels = get_kernel_addresses(add_derivative_functions(functions), np.dtype(np.float32))
        machine = make_machine(kernels, np.float32, count_derivative_nodes(_MAX_TEMPLATE_SIZE))
        tape = make_tape(_MAX_TEMPLATE_SIZE)
        self._tuner = make_tuner(machine, n_rows, BUILTINS)._replace(tape=tape)
        # With no other genes, the Gram matrix holds only the squared norm of the target.
        no_genes = np.zeros(1, CHROMOSOME)[0]
        no_genes["products"][0, 0] = 1
        self._fixed_columns = FixedColumns(no_genes, -1, self._tuner.columns)
        self._run_multistart((problem.names[0],), math.inf)  # Compiles before the clock starts.

    def fit_template(self, template: Formula, size: int, budget: Budget) -> TemplateFit:
        """Fit a template's unknowns. `size` is the number of nodes to penalise besides them."""
        constants, error, n_evaluations = self._run_multistart(template, budget.evaluations_left)
        budget.record_usage(
            n_evaluations, _SECONDS_PER_TEMPLATE + _SECONDS_PER_EVALUATION * n_evaluations
        )
        penalty = self._node_cost * (size + _NODES_PER_UNKNOWN * len(constants))
        return TemplateFit(constants, error, math.log(max(error, EXACT_ERROR)) + penalty)

    def _run_multistart(self, template: Formula, max_evaluations: float) -> tuple[Any, float, int]:
        priors = [self._priors[symbol] for symbol in template if symbol in self._priors]
        constants = np.ones(len(priors))
        if len(priors) > MAX_TUNED_CONSTANTS or len(template) > _MAX_TEMPLATE_SIZE:
            return constants, 1.0, 0
        gene = np.array([self._tokens[symbol] for symbol in template], np.int64)
        starts = draw_unknowns(priors, _START_COUNTS[len(priors)], self._rng, _START_SPREAD_FACTOR)
        job = MultistartJob(gene, starts, constants, float(max_evaluations))
        return constants, *fit_gene_multistart(self._tuner, self._problem, self._fixed_columns, job)


def can_afford_fit(budget: Budget) -> bool:
    """Tell whether enough evaluations remain for one start of `fit_template`."""
    return budget.evaluations_left >= MAX_EVALUATIONS_PER_START


def _make_linear_problem(problem: GuideProblem, numbers: Sequence[float]) -> LinearProblem:
    weights = problem.sqrt_weights / math.sqrt(sum_squares(problem.sqrt_weights))
    offset = Span(weights[None])
    target = offset.compute_residual(weights * problem.y)
    inputs = pad_columns(np.c_[np.tile(numbers, (len(target), 1)), problem.inputs], np.float32)
    return LinearProblem(
        inputs,
        weights,
        offset.basis,
        target / (math.sqrt(sum_squares(target)) or 1),
        takes_logs=False,
        error_floor=EXACT_ERROR / 100,
        node_cost=_TUNER_NODE_COST,
        parsimony=0.0,
        max_genes=1,
        max_size=_MAX_TEMPLATE_SIZE,
        max_depth=_MAX_TEMPLATE_SIZE,
        ridge=0.0,
        tuning_probability=1.0,
        probes=inputs,
    )


class BatchEvaluator:
    """Evaluates many formulas that have no unknowns, ignoring the rows' weights."""

    def __init__(self, problem: GuideProblem, symbols: Sequence[Symbol], scaling: bool) -> None:
        """With `scaling`, each formula's output is first given its best scale and offset."""
        self._tokens = np.array([tokens.pack_symbol(symbol, problem.names) for symbol in symbols])
        self._evaluator = LossEvaluator(problem.inputs, problem.y, squared=True, scaling=scaling)
        self._target_deviation = float(np.std(problem.y)) or 1
        for symbol in symbols:
            if isinstance(symbol, Builtin):
                self._evaluator.compile_function(symbol)

    def compute_nrmse(self, genes: NDArray[np.int64]) -> NDArray[np.float64]:
        """Score each row of indices into `symbols`. Negative indices are padding."""
        is_expressed = genes >= 0
        starts = np.r_[0, is_expressed.sum(axis=1).cumsum()]
        packed = PackedGenes(self._tokens[genes[is_expressed]], starts)
        losses, _ = self._evaluator.compute_program_losses(packed, np.arange(len(starts)))
        return np.sqrt(losses) / self._target_deviation


def make_unweighted_problem(inputs: Any, y: Any, names: Sequence[str]) -> GuideProblem:
    """Convert arrays to a float64 problem in which every row has weight 1."""
    return GuideProblem(inputs.astype(np.float64), y.astype(np.float64), np.ones(len(y)), names)


@np.errstate(all="ignore")
def fit_scale_and_offset(tree: Tree, problem: GuideProblem) -> Formula | None:
    """Return the least-squares `scale*tree + offset`, or None if `tree` is undefined on a row."""
    columns = dict(zip(problem.names, problem.inputs.T, strict=True))
    values = evaluate_formula(flatten_tree(tree), columns) * problem.sqrt_weights
    if not np.isfinite(values).all():
        return None
    solver = LeastSquares(np.array([problem.sqrt_weights, values]))
    offset, scale = solver.solve(problem.y * problem.sqrt_weights).tolist()
    positive_inputs = [name for name, column in columns.items() if column.min() > 0]
    scaled = make_call("add", make_call("mul", scale, tree), offset)
    return flatten_tree(simplify_tree(scaled, positive_inputs))


def refine_suggestions(
    suggest_formulas: Callable[[GuideProblem], Iterable[Formula]],
    inputs: Any,
    y: Any,
    names: list[str],
    rng: np.random.Generator,
) -> Iterator[list[Tree]]:
    """Consult a guide outside a search, and yield the refined forms of each of its formulas."""
    sample = Sample(Dataset(inputs, names, Objective(y)), rng)
    if not len(sample.varying):
        return
    scorer = Scorer(sample, Constraints(names, _MAX_TEMPLATE_SIZE, _MAX_TEMPLATE_SIZE))
    for formula in suggest_formulas(make_guide_problem(sample, FeatureScreen(sample.inputs))):
        tree = map_constants(build_tree(formula), make_free)
        with np.errstate(all="ignore"):
            fits = list(refine_formula(tree, sample, scorer.nats_per_node))
        yield [map_constants(fit.tree, float) for fit in fits]
