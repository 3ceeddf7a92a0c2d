"""Random laws and their datasets. The probabilities imitate typical physical laws."""

import random
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.core.karva import get_argument_starts
from gepkit.formula.derivatives import compute_node_values
from gepkit.formula.expression import Formula, Tree, flatten_tree, make_call
from gepkit.formula.simplification import (
    Product,
    build_product,
    build_sum,
    split_factors,
    split_terms,
)
from gepkit.functions import Builtin
from gepkit.neural import skeletons
from gepkit.neural.pretraining.fingerprints import Fingerprints, SplitName
from gepkit.neural.skeletons import INPUTS, MAX_SIZE, PRIORS
from gepkit.search.guide_fitting import draw_unknowns

# Most laws are products of powers, with a few sums and functions. Repeats in a list are weights.
_LEAF_COUNTS = [1] * 2 + [2] * 8 + [3] * 16 + [4] * 20 + [5] * 16 + [6] * 10 + [7] * 4 + [8]
_ROOT_TERM_COUNTS, _NESTED_TERM_COUNTS = [1, 2, 2, 2, 3, 3, 4], [1] * 6 + [2] * 8 + [3] * 2
_FUNCTIONS = ["exp"] * 9 + ["log"] * 4 + ["sin"] * 4 + ["cos"] * 4 + ["tanh"]
_INPUT_POWERS = [1.0] * 56 + [-1.0] * 22 + [2.0] * 12 + [-2.0] * 4
_INPUT_POWERS += [0.5, 0.5, 3.0, 3.0, 0.0, 0.0, -0.5, -3.0, 4.0]  # 0 stands for a random power.
_SUM_POWERS = [1.0] * 14 + [-1.0] * 12 + [2.0] * 4 + [0.5] * 4 + [-0.5, -0.5, -2.0, 0.0]
_FUNCTION_POWERS = [1.0] * 16 + [-1.0, -1.0, 2.0]
_NEW_INPUT_PROBABILITIES = 1.0, 0.85, 0.7, 0.5  # One for each law, since some reuse their inputs.
_COMPOUND_PROBABILITIES = 0.5, 0.17, 0.08, 0  # Of a factor, by depth: deep nesting is rare.
_SUM_PROBABILITIES = 0.2, 0.65, 0.5, 0.5  # Of the root or a compound factor, by depth.
_LOG_OF_SUM_PROBABILITY, _FUNCTION_OF_SUM_PROBABILITY = 0.4, 0.12  # log(1 + x) is common.
_CONSTANT_TERM_PROBABILITY = 0.12  # Most sums of several terms have no constant.
_FUNCTION_TERM_PROBABILITY = 0.08  # Saturation and decay: a term that is an exp or a cos.
_NUMERATOR_PROBABILITY = 0.75  # A nested product rarely has only a denominator.

_MAX_UNKNOWNS = 4  # As many as the search fits in one gene.
_N_CONSTANT_DRAWS = 4  # A skeleton is discarded if all of them are ill-conditioned.
_UNUSED_INPUT_PROBABILITIES = 0.25, 0.04  # Real datasets have an irrelevant column or two.
_DISCRETE_PROBABILITY, _N_DISCRETE_LEVELS = 0.04, 8  # As in a designed experiment.
_LOG_UNIFORM_BELOW, _POSITIVE_BELOW, _NONNEGATIVE_BELOW = 0.08, 0.78, 0.89  # Cumulative.
_LOG_LOG_RATIO_MEAN, _LOG_LOG_RATIO_DEVIATION = 0.45, 0.7  # A column's max/min is typically 5.
_NOISE_PROBABILITY, _RELATIVE_NOISE_PROBABILITY = 0.45, 0.3  # Exact laws must stay common.
_MAX_ARGUMENT = 20  # Beyond it, a sinusoid is aliased and an exponential is dominated by one row.
_MIN_RELATIVE_RANGE, _MAX_RANGE = 1e-2, 1e6  # Of y. Outside these, float32 loses the structure.


class SyntheticLaw(NamedTuple):
    """A formula, and noiseless rows of it whose input columns have magnitude 1."""

    skeleton: Tree
    formula: Formula
    inputs: NDArray[np.float64]
    y: NDArray[np.float64]


def generate_laws(
    n_rows: int, rng: np.random.Generator, split: SplitName, fingerprints: Fingerprints
) -> Iterator[SyntheticLaw]:
    """Yield an endless stream of laws whose skeletons belong to `split`."""
    scalar_rng = random.Random(int(rng.integers(2**62)))
    columns = _generate_columns(n_rows, rng)
    while True:
        skeleton = _SkeletonSampler(scalar_rng).draw_skeleton()
        template, symbols = skeletons.make_template(skeleton), flatten_tree(skeleton)
        priors = [PRIORS[symbol] for symbol in template if symbol in PRIORS]
        used = [name for name in INPUTS if name in symbols]
        if not used or len(priors) > _MAX_UNKNOWNS or len(symbols) > MAX_SIZE:
            continue
        if fingerprints.assign_split(skeletons.make_skeleton(skeleton, {})) != split:
            continue
        n_unused = sum(scalar_rng.random() < p for p in _UNUSED_INPUT_PROBABILITIES)
        n_inputs = min(INPUTS.index(used[-1]) + 1 + n_unused, len(INPUTS))
        for constants in draw_unknowns(priors, _N_CONSTANT_DRAWS, rng):
            formula = skeletons.fill_template(template, constants)
            inputs = [next(columns) for _ in range(n_inputs)]
            if (y := _evaluate_if_well_conditioned(formula, inputs)) is not None:
                yield SyntheticLaw(skeleton, formula, np.array(inputs).T, y)
                break


def simulate_measurement(
    inputs: Any, y: Any, rng: np.random.Generator, is_noisy: bool
) -> tuple[Any, Any]:
    """Give stacked datasets units from 1e-12 to 1e12, and some of them 0.01% to 10% noise."""
    shape = len(y), 1
    levels = 10 ** rng.uniform(-4, -1, shape) * (rng.random(shape) < _NOISE_PROBABILITY * is_noisy)
    rms = np.sqrt(np.mean(y**2, axis=1, keepdims=True))
    scales = np.where(rng.random(shape) < _RELATIVE_NOISE_PROBABILITY, y, rms)
    y = y + levels * scales * rng.normal(size=y.shape)
    units = 10 ** rng.uniform(-12, 12, (*shape, inputs.shape[2] + 1))
    return inputs * units[:, :, 1:], y * units[:, :, 0]


class _SkeletonSampler:
    """A probabilistic grammar, with the state of one draw."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._n_inputs = rng, 0
        self._new_input_probability = rng.choice(_NEW_INPUT_PROBABILITIES)

    def draw_skeleton(self) -> Tree:
        n_leaves = self._rng.choice(_LEAF_COUNTS)
        is_sum = self._rng.random() < _SUM_PROBABILITIES[0]
        return self._draw_sum(n_leaves, 0) if is_sum else self._draw_product(n_leaves, 0)

    def _draw_input(self) -> str:
        is_new = self._n_inputs < len(INPUTS) and self._rng.random() < self._new_input_probability
        if is_new or not self._n_inputs:
            self._n_inputs += 1
            return INPUTS[self._n_inputs - 1]
        return self._rng.choice(INPUTS[: self._n_inputs])

    def _draw_product(self, n_leaves: int, depth: int) -> Tree:
        rng, exponents = self._rng, dict[Tree, float]()
        while n_leaves:
            if rng.random() < _COMPOUND_PROBABILITIES[depth]:
                n_used = min(rng.randint(1, n_leaves + 1), n_leaves)
                base, powers = self._draw_compound(n_used, depth + 1)
            else:
                n_used, base, powers = 1, self._draw_input(), _INPUT_POWERS
            power = rng.choice(powers) or rng.uniform(0.1, 0.9) * rng.choice([1, 1, -1])
            for factor, exponent in split_factors(base).exponents.items():
                exponents.setdefault(factor, exponent * power)
            n_leaves -= n_used
        is_reciprocal = max(exponents.values(), default=1) < 0
        if depth and is_reciprocal and rng.random() < _NUMERATOR_PROBABILITY:
            exponents[next(iter(exponents))] *= -1
        return build_product(Product(1.0, exponents))

    def _draw_compound(self, n_leaves: int, depth: int) -> tuple[Tree, list[float]]:
        """Return a sum or a function call, and the powers that it may be raised to."""
        if self._rng.random() < _SUM_PROBABILITIES[depth]:
            return self._draw_sum(n_leaves, depth), _SUM_POWERS
        name = self._rng.choice(_FUNCTIONS)
        probability = _LOG_OF_SUM_PROBABILITY if name == "log" else _FUNCTION_OF_SUM_PROBABILITY
        if self._rng.random() < probability and (name != "exp" or n_leaves > 1):
            argument = self._draw_sum(n_leaves, depth, allows_constant=name != "exp")
        else:
            argument = self._draw_product(n_leaves, depth)
        return make_call(name, argument), [1.0] if name == "exp" else _FUNCTION_POWERS

    def _draw_sum(self, n_leaves: int, depth: int, allows_constant: bool = True) -> Tree:
        n_terms = self._rng.choice(_NESTED_TERM_COUNTS if depth else _ROOT_TERM_COUNTS)
        n_terms = min(max(n_terms, 1 if allows_constant else 2), n_leaves)
        bounds = [0, *sorted(self._rng.sample(range(1, n_leaves), n_terms - 1)), n_leaves]
        trees = [self._draw_term(stop - start, depth) for start, stop in pairwise(bounds)]
        if allows_constant and (n_terms == 1 or self._rng.random() < _CONSTANT_TERM_PROBABILITY):
            trees.append(1.0)
        return build_sum({term: 1.0 for tree in trees for term in split_terms(tree)})

    def _draw_term(self, n_leaves: int, depth: int) -> Tree:
        can_nest = _COMPOUND_PROBABILITIES[depth] > 0
        if can_nest and self._rng.random() < _FUNCTION_TERM_PROBABILITY:
            name = self._rng.choice(["exp", "exp", "cos"])
            return make_call(name, self._draw_product(n_leaves, depth + 1))
        return self._draw_product(n_leaves, max(depth, 1))


def _generate_columns(n_rows: int, rng: np.random.Generator) -> Iterator[NDArray[np.float64]]:
    """Yield input columns over narrow, wide, zero-based and signed ranges."""
    shape = 512, 1  # Columns are drawn in blocks, for speed.
    while True:
        kinds, uniform = rng.random(shape), rng.random((shape[0], n_rows))
        discrete = (np.floor(uniform * _N_DISCRETE_LEVELS) + 0.5) / _N_DISCRETE_LEVELS
        uniform = np.where(rng.random(shape) < _DISCRETE_PROBABILITY, discrete, uniform)
        log_ratios = np.exp(rng.normal(_LOG_LOG_RATIO_MEAN, _LOG_LOG_RATIO_DEVIATION, shape))
        ratios = np.exp(log_ratios.clip(0.1, 7))
        conditions = [kinds < _POSITIVE_BELOW, kinds < _NONNEGATIVE_BELOW]
        lows = np.select(conditions, [1 / ratios, 0], -rng.uniform(0.2, 1.3, shape))
        columns = np.where(kinds < _LOG_UNIFORM_BELOW, ratios**uniform, lows + (1 - lows) * uniform)
        yield from columns / np.mean(np.abs(columns), axis=1, keepdims=True)


def _evaluate_if_well_conditioned(formula: Formula, inputs: list[NDArray[np.float64]]) -> Any:
    """Return a formula's values, or None if it has a pole or a kink, or an extreme range."""
    values = compute_node_values(formula, dict(zip(INPUTS, inputs, strict=False)))
    starts = get_argument_starts(formula)
    for position, symbol in enumerate(formula):
        if isinstance(symbol, Builtin):
            argument = values[starts[position + 1] - 1]  # The last one, such as a denominator.
            if symbol.name in ("abs", "div") and not argument.min() * argument.max() > 0:
                return None
            needs_bound = symbol.periodic or symbol.name == "exp"
            if needs_bound and not np.abs(argument).max() < _MAX_ARGUMENT:
                return None
    low, high = values[0].min(), values[0].max()
    return values[0] if _MIN_RELATIVE_RANGE * max(-low, high) < high - low < _MAX_RANGE else None
