"""`RegressionFitness`: an `evaluate` function on the compiled evaluator."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gepkit.core.chromosome import Chromosome, HomeoticChromosome
from gepkit.core.primitive_set import PrimitiveSet
from gepkit.data.tables import validate_training_data
from gepkit.engine.losses import LossEvaluator
from gepkit.formula.expression import build_tree, flatten_tree, make_call
from gepkit.model.model import Model
from gepkit.toolbox.fitness.cells import split_cells
from gepkit.toolbox.fitness.encoder import IndividualEncoder
from gepkit.toolbox.fitness.values import FAILED

_LOSSES = ("mse", "rmse", "mae")


class RegressionFitness:
    """The loss of an individual on a table, to be minimised.

    `X` has a column for each input of `pset`. The work is done in float32 if `X` is float32, and
    otherwise in float64. `loss` is `"mse"`, `"rmse"` or `"mae"`. With `scaling`, each individual
    is first given its least-squares slope and intercept; `model` returns it with them.

    An individual that is undefined on any row gets the loss `FAILED`. Of several homeotic
    cells, the best counts.
    """

    weights = (-1.0,)
    deterministic = is_read_only = True

    def __init__(
        self, pset: PrimitiveSet, X: Any, y: Any, loss: str = "mse", scaling: bool = False
    ) -> None:
        if loss not in _LOSSES:
            raise ValueError(f"loss is {loss!r}, but must be one of {', '.join(_LOSSES)}.")
        self.pset, self.loss, self.scaling = pset, loss, scaling
        self._inputs, target, self._names = validate_training_data(X, y, pset.input_names)
        self._target = target.copy()  # Like the inputs, so that the caller may modify theirs.

    def __call__(self, individual: Chromosome) -> tuple[float]:
        """Evaluate one individual, in the form that DEAP expects."""
        return (float(self.batch([individual])[0]),)

    def batch(self, individuals: Iterable[Chromosome]) -> NDArray[np.float64]:
        """Evaluate many individuals in one compiled call."""
        individuals = list(individuals)
        if not individuals:
            return np.empty(0)
        if isinstance(individuals[0], HomeoticChromosome) and len(individuals[0].cells) > 1:
            cells = [split_cells(individual) for individual in individuals]
            offsets = np.cumsum([0, *map(len, cells[:-1])])
            return np.minimum.reduceat(self.batch(chain.from_iterable(cells)), offsets)
        losses, skipped = self._encoder.compute_losses(individuals)
        for index in skipped.nonzero()[0]:
            prediction = self._predict_target(individuals[index])
            losses[index] = self._encoder.evaluator.compute_prediction_loss(prediction)
        return np.asarray(np.fmin(np.sqrt(losses) if self.loss == "rmse" else losses, FAILED))

    def model(self, individual: Chromosome) -> Model:
        """Return the formula that the individual's loss belongs to, with its scaling if any."""
        individual = min(split_cells(individual), key=self)
        formula = self._encoder.translator.translate_genotype(individual)
        if self.scaling:
            slope, intercept = self._encoder.evaluator.fit_line(self._predict_target(individual))
            formula = flatten_tree(
                make_call("add", make_call("mul", slope, build_tree(formula)), intercept)
            )
        return Model(formula, self._names)

    def errors(self, individual: Chromosome) -> NDArray[np.float64]:
        """Return the absolute error on each row, as `select_lexicase` takes it."""
        residuals: NDArray[np.float64] = self.model(individual).predict(self._inputs) - self._target
        return np.abs(residuals)

    def _predict_target(self, individual: Chromosome) -> NDArray[Any]:
        prediction = np.empty(len(self._target), self._inputs.dtype)
        with np.errstate(over="ignore"):
            prediction[:] = self._encoder.translator.compute_values(individual, self._inputs.T)
        return prediction

    @cached_property
    def _encoder(self) -> IndividualEncoder:
        evaluator = LossEvaluator(self._inputs, self._target, self.loss != "mae", self.scaling)
        return IndividualEncoder(self.pset, self._names, evaluator)

    def __getstate__(self) -> dict[str, Any]:
        # Compiled code and the addresses of symbols are invalid in another process.
        return {name: value for name, value in vars(self).items() if name != "_encoder"}
