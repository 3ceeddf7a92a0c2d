"""An island's run as a linear least-squares problem, and its chromosomes as proposals."""

import math
from typing import Any, NamedTuple

import numpy as np

from gepkit.core.alphabet import Alphabet
from gepkit.data.tables import Vector
from gepkit.engine import tokens
from gepkit.formula.expression import Tree, count_nodes
from gepkit.search import settings
from gepkit.search.kernels.design_matrix import LinearProblem
from gepkit.search.kernels.extrapolation import N_PROBES
from gepkit.search.kernels.population import Population
from gepkit.search.kernels.settings import LINK_NODES
from gepkit.search.problem.constraints import Constraints
from gepkit.search.problem.dataset import Sample
from gepkit.search.problem.least_squares import Span, zero_nonfinite
from gepkit.search.problem.link_functions import PRODUCT, FittedLinker
from gepkit.search.selection.proposals import Proposal
from gepkit.search.selection.scoring import compute_node_cost

_FLOAT32_ERROR = 3e-7


class RunConfig(NamedTuple):
    """How an island evolves until it next stalls. `LinearProblem` describes the shared fields."""

    linker: FittedLinker
    alphabet: Alphabet
    row_count: int
    max_genes: int
    max_size: int
    tuning_probability: float
    is_refiner: bool
    """Whether genes must be smooth on the probes, and their coefficients moderate."""
    anchor: Tree | None
    """A formula that stands for `y` without its noise."""
    pivot: Tree
    """The formula at which a nonquadratic loss is approximated."""
    immigrants: tuple[tuple[int, ...], ...]
    derived_inputs: tuple[Tree, ...]
    parsimony: float = 0.0
    relative_power: float = 0.0
    """0 to minimise the errors of `y`, 1 to minimise them relative to `y`."""

    @property
    def seconds_per_evaluation(self) -> float:
        fixed, per_row, per_row_and_gene = settings.EVALUATION_SECONDS
        seconds = fixed + self.row_count * (per_row + per_row_and_gene * self.max_genes)
        return seconds * (1 + 2 * self.tuning_probability)


class WeightedTarget(NamedTuple):
    """The loss on all of a sample's rows, as weighted least squares."""

    y: Vector
    sqrt_weights: Vector
    anchor: Vector
    unexplained: float
    """The fraction of the variance that the anchor leaves."""
    node_weight: float
    reference: Vector
    """The anchor's values, or without one the pivot's."""
    reference_risk: float


@np.errstate(all="ignore")
def make_weighted_target(sample: Sample, pivot: Tree, anchor: Tree | None) -> WeightedTarget:
    objective = sample.objective
    centre = sample.y if objective.is_quadratic else sample.evaluate_tree(pivot)
    y, sqrt_weights, variance = objective.approximate_loss(centre, is_coarse=True)
    sqrt_weights = np.broadcast_to(sqrt_weights, y.shape)
    anchored = y if anchor is None else sample.evaluate_tree(anchor)
    spread, residual, anchor_residual = (
        np.mean((sqrt_weights * (y - values)) ** 2)
        for values in (np.mean(sqrt_weights**2 * y) / np.mean(sqrt_weights**2), centre, anchored)
    )
    # An island takes its own residuals for the noise, which the loss may estimate better.
    factor = np.clip(np.nan_to_num(variance / residual, nan=1), 1, settings.MAX_OVERCONFIDENCE)
    reference = centre if anchor is None else anchored
    unexplained, node_weight = (
        anchor_residual / (spread or 1),
        float(factor) * objective.node_weight,
    )
    risk = np.float64(objective.compute_risk(reference))
    return WeightedTarget(y, sqrt_weights, anchored, unexplained, node_weight, reference, risk)


class Linearization:
    """Some `rows` of a sample, as a run's link function transforms them."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        sample: Sample,
        target: WeightedTarget,
        rows: Any,
        config: RunConfig,
        constraints: Constraints,
    ) -> None:
        self._config, linker, derived = config, config.linker, config.derived_inputs
        self._objective = sample.objective.take(rows)
        ratio = self._objective.compute_risk(target.reference[rows]) / target.reference_risk
        self._noise_ratio = float(np.nan_to_num(ratio)) or 1.0
        """How much noisier these rows are than all."""
        self._offset = sample.evaluate_tree(linker.offset)[rows]
        self._y, anchor = target.y[rows] - self._offset, target.anchor[rows] - self._offset
        self._monomial = sample.evaluate_tree(linker.monomial)[rows]
        self._response, weights = linker.linearise_target(self._y, self._monomial, anchor)
        scales = _compute_error_scales(anchor) ** config.relative_power
        weights, _ = _normalise_vector(weights * target.sqrt_weights[rows] / scales)
        free_terms = Span(linker.evaluate_free_terms(sample)[:, rows] * weights)
        residual, self._norm = _normalise_vector(
            free_terms.compute_residual(weights * self._response)
        )
        # In a logarithm, rounding errors and exponents do not scale with the target.
        unit = 1 / (self._norm or 1e-30) if linker.power == PRODUCT else 1
        takes_logs = linker.power == PRODUCT and not linker.is_exponential
        ridge = target.unexplained / len(rows) / settings.TYPICAL_COEFFICIENT**2
        first_token = tokens.INPUT + len(sample.names)
        self._derived_sizes = {first_token + i: count_nodes(d) - 1 for i, d in enumerate(derived)}
        self.problem = LinearProblem(
            inputs=sample.encode_inputs(sample.inputs[rows], derived),
            weights=weights,
            basis=free_terms.basis,
            target=residual,
            takes_logs=takes_logs,
            error_floor=min((_FLOAT32_ERROR * unit) ** 2, 1.0) if self._norm else 1.0,
            node_cost=min(
                target.node_weight * compute_node_cost(len(rows)), settings.MAX_NODE_COST
            ),
            parsimony=float(config.parsimony),
            max_genes=config.max_genes,
            max_size=min(max(constraints.size - linker.size, 1), config.max_size),
            max_depth=max(constraints.depth - config.max_genes + 1, 1),
            ridge=float(ridge / unit**2 if takes_logs else ridge) if config.is_refiner else 0.0,
            tuning_probability=float(config.tuning_probability),
            probes=sample.encode_inputs(
                sample.probes[: N_PROBES if config.is_refiner else 1], derived
            ),
        )

    def is_near_exact(self, chromosome: Any) -> bool:
        """Tell whether float64 might show a chromosome to be exact."""
        return bool(chromosome["error"] < 10 * self.problem.error_floor)

    @np.errstate(all="ignore")
    def make_proposal(self, population: Population, chromosome: Any) -> Proposal:
        """Describe a chromosome, with the size and the risk that its formula should have."""
        linker, indices = self._config.linker, chromosome["genes"][: chromosome["n_genes"]]
        stored = population.genes[indices]
        pairs = zip(stored["symbols"].tolist(), stored["size"].tolist(), strict=True)
        genes = tuple(tuple(symbols[:size]) for symbols, size in pairs)
        size = linker.size + int(chromosome["size"]) - LINK_NODES * bool(genes)
        size += sum(self._derived_sizes.get(token, 0) for gene in genes for token in gene)
        size += 2 * len(linker.free_inputs)
        is_exact = self.is_near_exact(chromosome)
        risk = 0.0 if is_exact else self._estimate_risk(chromosome, population.columns[indices])
        return Proposal(linker, genes, max(size, 1), risk, self._config.derived_inputs)

    def _estimate_risk(self, chromosome: Any, columns: Any) -> float:
        problem, linker = self.problem, self._config.linker
        coefficients = chromosome["coefficients"][: len(columns)]
        residual = problem.target - np.einsum("g,gr->r", coefficients, columns)
        linear = self._response - residual * self._norm / problem.weights
        predicted = self._monomial * linker.invert_link(linear)
        if linker.power % 2 == 0:
            predicted = np.copysign(predicted, self._y)
        predicted = np.where(problem.weights > 0, predicted, self._y) + self._offset
        optimism = math.exp(settings.SELECTION_OPTIMISM * problem.node_cost * chromosome["size"])
        risk = self._objective.compute_risk(predicted) * optimism / self._noise_ratio
        return risk if risk >= 0 else math.inf


def _compute_error_scales(y: Vector) -> Any:
    """Return the magnitude of each value, but no less than that of a typical small one."""
    magnitudes = np.abs(y)
    return np.hypot(y, np.sort(magnitudes)[len(y) // 5] or np.mean(magnitudes))


def _normalise_vector(vector: Vector) -> tuple[Vector, float]:
    """Return a vector's direction and its norm, without overflow."""
    norm = math.hypot(*vector.tolist())
    return zero_nonfinite(vector / norm), norm
