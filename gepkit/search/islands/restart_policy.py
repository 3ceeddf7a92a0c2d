"""The configuration of an island's next run.

Explorers look for a law: few rows, few genes, any link function, and early restarts. Refiners
approximate what has none: many rows, many genes, and a check against erratic extrapolation.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gepkit.core.alphabet import Alphabet, draw_index
from gepkit.engine import tokens
from gepkit.formula.expression import Tree, get_inputs
from gepkit.search import settings
from gepkit.search.analysis.dimensional_analysis import UnitBasis
from gepkit.search.analysis.search_priors import SearchPriors
from gepkit.search.islands.linearization import RunConfig
from gepkit.search.islands.shared_context import SharedContext
from gepkit.search.kernels.population import MAX_SIZE
from gepkit.search.kernels.settings import MAX_GENES
from gepkit.search.problem.link_functions import PRODUCT, FittedLinker
from gepkit.search.selection.proposals import Proposal


class Snapshot(NamedTuple):
    """The state of the search, as an island sees it at the start of an epoch."""

    priors: SearchPriors
    front: list[Proposal]
    guesses: list[Proposal]
    best: Proposal
    pivot: Tree
    anchor: Tree | None
    unexplained: float
    dimensionless_probability: float
    """Of a run seeing the inputs only through dimensionless groups."""


def is_refiner(island_index: int) -> bool:
    """Tell whether an island refines, even where others look for a law."""
    return island_index % settings.REFINER_PERIOD == 1


class RestartPolicy:
    """Draws run configurations."""

    def __init__(
        self, context: SharedContext, snapshot: Snapshot, rng: np.random.Generator
    ) -> None:
        self._context, self._snapshot, self._rng = context, snapshot, rng
        self._sample, self._priors = context.sample, snapshot.priors

    @np.errstate(all="ignore")
    def draw_config(self, island_index: int, is_first: bool, advice: Proposal | None) -> RunConfig:
        """An island's first run depends on its `rank` among the islands of its kind."""
        period = settings.REFINER_PERIOD
        if is_refiner(island_index) or not self._sample.objective.fits_y:
            return self._draw_refiner(island_index // period if is_first else None, advice)
        rank = island_index - (island_index + period - 2) // period if is_first else None
        return self._draw_explorer(rank, advice or self._draw_source(rank))

    def _draw_explorer(self, rank: int | None, source: Proposal | None) -> RunConfig:
        """The first runs go through the link functions in turn, with no priors applied."""
        snapshot, weights = self._snapshot, self._context.link_weights
        is_default = source is None and rank is not None and rank < len(weights)
        powers = [power for power, weight in weights.items() for _ in range(weight)]
        power = list(weights)[rank or 0] if is_default else self._draw_item(powers)
        if basis := self._draw_basis(source):
            linker, derived = (
                self._draw_dimensionless_linker(power, basis),
                self._draw_groups(basis),
            )
        else:
            linker = self._make_default_linker(power) if is_default else self._draw_linker(power)
            derived = self._draw_derived_inputs()
        if source is not None and source.genes:
            derived = source.derived_inputs or derived
            inherits = self._draw_event(settings.LINKER_INHERITANCE_PROBABILITY)
            if inherits or source.linker.is_dimensionless != linker.is_dimensionless:
                linker = source.linker
        may_be_noisy, rows = snapshot.unexplained > settings.NOISY_FRACTION, settings.EXPLORER_ROWS
        row_count = min(len(self._sample.y), self._draw_item(rows) if may_be_noisy else rows[0])
        is_unweighted, tunings = self._sample.objective.weights is None, settings.EXPLORER_TUNINGS
        return RunConfig(
            linker,
            self._draw_alphabet(linker, derived),
            row_count,
            max_genes=self._limit_gene_count(self._draw_item(settings.EXPLORER_GENES), row_count),
            max_size=self._draw_item(settings.EXPLORER_SIZES),
            tuning_probability=self._draw_item(tunings) if rank is None else 0,
            is_refiner=False,
            parsimony=self._draw_item(settings.EXPLORER_PARSIMONIES),
            relative_power=self._draw_item(settings.EXPLORER_RELATIVE_POWERS) * is_unweighted,
            anchor=snapshot.anchor
            if may_be_noisy and self._draw_event(settings.DENOISING_PROBABILITY)
            else None,
            pivot=snapshot.pivot,
            immigrants=source.genes if source else (),
            derived_inputs=derived,
        )

    def _draw_refiner(self, rank: int | None, advice: Proposal | None) -> RunConfig:
        """Such a run often resumes from the best formula."""
        best = advice or self._snapshot.best
        if rank is None:
            resumes = bool(best.genes) and self._draw_event(settings.REFINER_RESUME_PROBABILITY)
            is_product = self._draw_event(settings.REFINER_PRODUCT_PROBABILITY)
        else:
            resumes, is_product = bool(best.genes) and rank == 0, rank % 2 == 1
        resumes = resumes or advice is not None
        power = PRODUCT if is_product and PRODUCT in self._context.link_weights else 1
        if resumes:
            linker, derived = best.linker, best.derived_inputs
        elif basis := self._draw_basis(None):
            linker, derived = (
                self._draw_dimensionless_linker(power, basis),
                self._draw_groups(basis),
            )
        else:
            linker, derived = self._make_default_linker(power), ()
        row_count, retention = (
            min(len(self._sample.y), settings.REFINER_ROWS),
            settings.REFINER_GENE_RETENTION,
        )
        return RunConfig(
            linker,
            self._draw_alphabet(linker, derived),
            row_count,
            max_genes=self._limit_gene_count(MAX_GENES, row_count),
            max_size=MAX_SIZE,
            tuning_probability=settings.REFINER_TUNING_PROBABILITY,
            is_refiner=True,
            anchor=self._snapshot.anchor,
            pivot=self._snapshot.pivot,
            immigrants=tuple(
                gene for gene in best.genes if resumes and self._draw_event(retention)
            ),
            derived_inputs=derived,
        )

    def _draw_item[T](self, options: Sequence[T]) -> T:
        return options[draw_index(len(options), self._rng)]

    def _draw_event(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _draw_source(self, rank: int | None) -> Proposal | None:
        """Choose a chromosome whose genes migrate in, or none."""
        guesses, choice = self._snapshot.guesses, self._rng.random()
        if rank is not None:
            is_spare = rank >= len(settings.LINK_WEIGHTS)
            return self._draw_item(guesses) if guesses and is_spare else None
        if choice >= settings.MIGRATION_PROBABILITY:
            return None
        is_guess = guesses and choice < settings.GUESS_MIGRATION_PROBABILITY
        return self._draw_item(guesses if is_guess else self._snapshot.front)

    def _limit_gene_count(self, count: int, row_count: int) -> int:
        depth = self._context.constraints.depth
        if count > (depth + 1) // 2:
            count = min(count, 1 + draw_index(max(depth - 1, 1), self._rng))
        return max(min(count, row_count // settings.ROWS_PER_GENE), 1)

    def _draw_alphabet(self, linker: FittedLinker, derived: Sequence[Tree]) -> Alphabet:
        names, weight = self._sample.names, settings.RELEVANT_INPUT_WEIGHT
        derived_columns = len(names) + np.arange(len(derived))
        if linker.is_dimensionless:
            irrelevant = {names[column] for column in self._priors.irrelevant}
            counts = [2 if get_inputs(tree) & irrelevant else weight for tree in derived]
            columns = np.repeat(derived_columns, counts)
        else:
            # Genes need none of the inputs that a separable factor holds.
            is_separable = linker.monomial in self._priors.factors
            omitted = get_inputs(linker.monomial) if is_separable else set()
            probability = settings.MONOTONIC_OMISSION_PROBABILITY
            omitted |= {name for name in self._context.monotonic if self._draw_event(probability)}
            relevant, others = self._draw_columns(omitted)
            derived_columns = np.repeat(derived_columns, max(weight, len(relevant)))
            columns = np.r_[np.repeat(relevant, weight), others, derived_columns]
        constants = np.full(max(len(columns) // weight, 1), tokens.RANDOM_CONSTANT)
        terminals = np.concatenate([tokens.INPUT + columns.astype(np.int64), constants])
        return Alphabet(
            self._context.function_tokens, terminals, settings.HEAD_FUNCTION_PROBABILITY
        )

    def _draw_columns(self, omitted: Collection[str]) -> tuple[list[int], Sequence[int]]:
        """Return the relevant inputs, and a number of the others that cannot outweigh them."""
        relevant, others = (
            [column for column in columns if self._sample.names[column] not in omitted]
            for columns in (self._priors.relevant, self._priors.irrelevant)
        )
        count = min(2 * len(others), 3 * len(relevant) // 2 + 4) if relevant else len(others)
        return relevant, np.resize(self._rng.permutation(others), count).tolist()

    def _draw_derived_inputs(self) -> tuple[Tree, ...]:
        groups = self._priors.groups if "pow" in self._context.function_names else []
        pool = self._draw_item([[], groups, self._priors.motifs]) or groups
        return self._add_derived_inputs([], pool)

    def _draw_groups(self, basis: UnitBasis) -> tuple[Tree, ...]:
        """Take a basis's groups, some inverted, and perhaps a subtree that good formulas share."""
        probability, parts = settings.INVERSION_PROBABILITY, self._priors.dimensionless_parts
        groups = [
            basis.invert_group(g) if self._draw_event(probability) else g for g in basis.groups
        ]
        return self._add_derived_inputs(groups, parts if parts and self._draw_event(0.5) else [])

    def _add_derived_inputs(self, derived: list[Tree], pool: list[Tree]) -> tuple[Tree, ...]:
        count = self._draw_item(settings.DERIVED_INPUT_COUNTS) if pool else 0
        trees = dict.fromkeys([*derived, *(self._draw_item(pool) for _ in range(count))])
        return tuple(map(self._sample.rescale_tree, trees))

    def _make_default_linker(self, power: int) -> FittedLinker:
        free_inputs = tuple(self._priors.power_law.names) if power == PRODUCT else ()
        return FittedLinker(power, free_inputs=free_inputs)

    def _draw_linker(self, power: int) -> FittedLinker:
        linker = self._make_default_linker(power)._replace(offset=self._draw_offset(power))
        if power == PRODUCT:
            return linker._replace(is_exponential=self._draw_is_exponential())
        if linker.offset != 0 or "pow" not in self._context.function_names:
            return linker
        return FittedLinker(power, self._draw_factor(power))

    def _draw_offset(self, power: int) -> Tree:
        offsets = self._priors.offsets
        has_offset = power != 1 and offsets and self._draw_event(settings.OFFSET_PROBABILITY)
        return self._draw_item(offsets) if has_offset else 0.0

    def _draw_is_exponential(self) -> bool:
        is_drawn = self._draw_event(settings.EXPONENTIAL_PROBABILITY)
        return is_drawn and "exp" in self._context.function_names

    def _draw_factor(self, power: int) -> Tree:
        if self._priors.factors and self._draw_event(settings.FACTOR_PROBABILITY):
            return self._draw_item(self._priors.factors)
        if self._draw_event(settings.MONOMIAL_PROBABILITY):
            return self._priors.power_law.draw_monomial(power, self._sample, self._rng)
        return 1.0

    def _draw_basis(self, source: Proposal | None) -> UnitBasis | None:
        """Choose dimensionless groups, for a run that is to use them."""
        if source is not None and source.genes:
            if not source.linker.is_dimensionless:
                return None
        elif not self._draw_event(self._snapshot.dimensionless_probability):
            return None
        sample, priors, rng, bases = self._sample, self._priors, self._rng, []
        constant_columns = np.setdiff1d(np.arange(len(sample.names)), sample.varying)
        for _ in range(self._draw_item([1, 2])):
            others = rng.permutation([*priors.irrelevant, *constant_columns])
            others = others[: settings.MAX_IRRELEVANT_BASIS_INPUTS]
            columns = np.r_[rng.permutation(priors.relevant), others].astype(int)
            columns = rng.permutation(columns) if self._draw_event(0.5) else columns
            bases.append(UnitBasis(columns.tolist(), sample, self._context.constraints, rng))
        usable = (basis for basis in bases if basis.groups and basis.monomial is not None)
        return min(usable, key=lambda basis: basis.size, default=None)

    def _draw_dimensionless_linker(self, power: int, basis: UnitBasis) -> FittedLinker:
        sample, constraints, offset = (
            self._sample,
            self._context.constraints,
            self._draw_offset(power),
        )
        assert constraints.units is not None and basis.monomial is not None
        if offset == 0 or constraints.needs_dimensional_constants(offset):
            offset = constraints.units.target_zero
        if power != PRODUCT:
            monomial = basis.match_target_units(self._draw_factor(power)) or basis.monomial
            return FittedLinker(power, monomial, offset=offset, is_dimensionless=True)
        free = [g for g in basis.groups if sample.evaluate_tree(g)[sample.y != 0].all()]
        free = free[: min(len(sample.y), settings.EXPLORER_ROWS[0]) // settings.ROWS_PER_GENE]
        is_exponential = self._draw_is_exponential()
        return FittedLinker(power, basis.monomial, tuple(free), is_exponential, offset, True)
