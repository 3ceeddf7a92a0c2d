"""PIGP: the transformer's beam seeds the search, with optional fine-tuning between cycles."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from typing import Any

import numpy as np

from gepkit.data.tables import validate_training_data
from gepkit.formula.expression import Formula
from gepkit.functions import Builtin
from gepkit.neural.features import MAX_ROWS
from gepkit.neural.inference import SkeletonDecoder, SkeletonFitter
from gepkit.neural.refinement import FineTuner, SymbolicDPO, SymbolicGRPO
from gepkit.neural.skeletons import INPUTS
from gepkit.neural.utils import get_device, require_integer_fields, use_single_thread
from gepkit.neural.weights import load_transformer
from gepkit.search.guide_fitting import make_unweighted_problem
from gepkit.search.guide_protocol import Adviser, GuideProblem
from gepkit.search.problem.budget import Budget
from gepkit.utils.files import FilePath
from gepkit.utils.validation import prefix_errors, require_positive_number

_N_SUGGESTIONS = 3  # For each cycle. The search spends a refinement and an island on each.
_MAX_BEAM_FACTOR = 4  # A repeated beam finds nothing new, so each cycle widens it, up to this.
_N_DPO_ELITES = 16  # The best skeletons join the population, so that DPO has good ones to prefer.
_FINE_TUNING_FRACTION = 0.6  # Of a cycle's budget. The rest fits the fine-tuned beam.


@dataclass(frozen=True, eq=False)
class PIGP:
    """A guide that seeds a search with the pretrained transformer's formulas for the data.

    Parameters
    ----------
    refinement : None, or a `SymbolicDPO` or `SymbolicGRPO` that fine-tunes the transformer before
        each cycle except the first. The weights file never changes.
    weights : a file that `gepkit train` wrote. By default, the one that comes with gepkit.
    beam_width : how many of the likeliest skeletons to fit. Each cycle adds as many, up to 4 times.
    n_samples, temperature : how many more to sample, and the softmax temperature for them.
    n_cycles : how many times to seed the search, at equal intervals of its budget.
    share : the largest fraction of that budget to spend.
    refinement_rows : `(X, y)` to fine-tune on, for a regression of one target with the same
        columns. By default, the rows of the fit.
    device : where the network runs, such as `"cuda"`. A seed is reproducible only on the CPU.
    """

    refinement: SymbolicDPO | SymbolicGRPO | None = None
    _: KW_ONLY
    weights: FilePath | None = None
    beam_width: int = 80
    n_samples: int = 32
    temperature: float = 1.0
    n_cycles: int = 3
    share: float = 0.5
    refinement_rows: tuple[Any, Any] | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.refinement, SymbolicDPO | SymbolicGRPO | None):
            raise ValueError(
                f"refinement is {self.refinement!r}, but must be None, SymbolicDPO() or "
                "SymbolicGRPO()."
            )
        require_integer_fields(self, beam_width=1, n_samples=0, n_cycles=1)
        require_positive_number("temperature", self.temperature)
        require_positive_number("share", self.share, 1)

    def begin(self, problem: GuideProblem, functions: Collection[Builtin], rng: Any) -> Adviser:
        """Load the network for one search."""
        return TransformerAdviser(self, problem, functions, rng)


class TransformerAdviser:
    """PIGP's state during one search, including its own copy of the transformer."""

    @use_single_thread()
    def __init__(
        self,
        settings: PIGP,
        problem: GuideProblem,
        functions: Collection[Builtin],
        rng: np.random.Generator,
    ) -> None:
        # Fine-tuning has its own generator, so that it does not change the first cycle.
        self._settings, (self._rng, tuning_rng) = settings, rng.spawn(2)
        network = load_transformer(settings.weights, get_device(settings.device))
        sample = problem.draw_sample(MAX_ROWS, len(INPUTS), self._rng)
        self._decoder = SkeletonDecoder(network, sample, functions)
        self.fitter = tuning_fitter = SkeletonFitter(self._decoder.problem, self._rng)
        self._suggested: set[Formula] = set()
        self._fine_tuner, self._n_cycles = None, 0
        if settings.refinement is None:
            return
        if settings.refinement_rows is not None:
            rows = _convert_refinement_rows(*settings.refinement_rows, self._decoder.problem)
            sample = rows.draw_sample(MAX_ROWS, len(INPUTS), tuning_rng)
            tuning_fitter = SkeletonFitter(sample, tuning_rng)
        self._fine_tuner = FineTuner(settings.refinement, self._decoder, tuning_fitter, tuning_rng)

    @use_single_thread()
    def advise(self, budget: Budget, population: Callable[[], Iterable[Formula]]) -> list[Formula]:
        """Fine-tune, fit the beam and some samples, and return the best formulas that are new."""
        settings, decoder, fitter = self._settings, self._decoder, self.fitter
        if self._fine_tuner is not None and self._n_cycles:
            self._fine_tuner.run_cycle(
                budget.split_remaining(_FINE_TUNING_FRACTION),
                lambda: chain(population(), fitter.list_best_formulas(_N_DPO_ELITES)),
            )
        self._n_cycles += 1
        width = settings.beam_width * min(self._n_cycles, _MAX_BEAM_FACTOR)
        fitter.fit_genes(decoder.decode_beam(width, budget), budget)
        if not any(fit.is_exact for fit in fitter.fits.values()):
            genes = decoder.draw_samples(
                settings.n_samples, settings.temperature, self._rng, budget
            )
            fitter.fit_genes(genes, budget)
        new = [f for f in fitter.list_best_formulas(_N_SUGGESTIONS) if f not in self._suggested]
        self._suggested.update(new)
        return new


def _convert_refinement_rows(X: Any, y: Any, problem: GuideProblem) -> GuideProblem:
    with prefix_errors("Cannot use refinement_rows"):
        inputs, y, names = validate_training_data(X, y, None)
    if missing := [name for name in problem.names if name not in names]:
        raise ValueError(f"refinement_rows has no column {missing[0]!r}. Pass every input of X.")
    return make_unweighted_problem(inputs[:, [*map(names.index, problem.names)]], y, problem.names)
