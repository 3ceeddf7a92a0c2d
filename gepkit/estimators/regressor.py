"""`SymbolicRegressor`: from a table to a formula, as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from gepkit.data.tables import (
    convert_to_array,
    convert_to_floats,
    get_column_names,
    get_target_name,
    validate_training_data,
)
from gepkit.estimators import checks
from gepkit.estimators.base import SymbolicEstimator
from gepkit.estimators.losses import get_loss_name, make_objective
from gepkit.estimators.rows import select_rows
from gepkit.estimators.running import Target
from gepkit.model.bundles import MultiModel
from gepkit.model.front import Front


@dataclass(eq=False, repr=False)
class SymbolicRegressor(RegressorMixin, SymbolicEstimator):  # type: ignore[misc]
    """Finds a formula that predicts `y` from the columns of `X`.

    The search stops early on an exact fit. Ctrl-C stops it too, and keeps the best so far.

    Parameters
    ----------
    max_time : seconds of search, compilation aside. A run that this ends is not reproducible.
    max_evaluations : how many candidates to score, and steps to take in fitting their constants.
        With neither limit, about 10 seconds' worth.
    functions : built-ins by name, such as `["+", "*", "sin"]`, and your own Python functions.
        By default: + - * / pow square sqrt exp log sin cos tanh asin acos.
        Sums, coefficients and integer powers may appear whatever this holds.
    max_size : the most functions, variables and numbers in a formula. By default 80.
    n_jobs : threads, or -1 for one on each core. This changes the speed, not the result.
    random_state : a seed, or a `numpy.random.RandomState`.
    verbose : whether to show progress on standard error.
    n_islands : how many populations evolve side by side.
    client : a `dask.distributed.Client`, whose workers replace `n_jobs` threads.
        Clones share it, and a pickle leaves it out.
    max_depth : the most levels in a formula's tree, where a lone variable has one.
        A sum or product of n terms takes n levels, as it is read from left to right.
    guesses : formulas to start from: text such as `"a*x0/(b + x0)"`, whose other names are
        constants to fit; `Model`s; or a toolbox's individuals.
    form : an outline to keep, such as `"exp(-f(T))*g(x)"`, whose unknown functions evolve.
    guide : a neural guide: `"transformer"`, `"dpo"`, `"grpo"`, `"policy"`, or an object from
        `gepkit.neural` that configures one. It needs the `neural` extra.
    warm_start : whether to resume from the last fit's front, or else from the `checkpoint`.
    proposer : a language model, as a function from a prompt to a reply, which is asked for guesses.
    description : what the proposer is told about the problem.
    dimensionless_constants : with units, whether the formula's numbers must have none.
    function_costs : how many nodes a function counts as, such as `{"sin": 3}`.
    forbidden_nestings : what may not stand inside a function, such as `{"sin": ["sin", "exp"]}`.
    required_inputs : the inputs that must appear.
    monotonic : 1 for an input with which the formula must never fall, -1 for never rise.
    checkpoint : a model file, which is written every two seconds and at the end.
    callback : called with a `Progress` after each epoch. A true result ends the search.
    loss : `"auto"` is the squared error, without the rows that are explained as recording errors.
        The others keep every row: `"squared"`, `"absolute"`, `"huber"`, `"robust"`, `"relative"`,
        `"quantile"`, `"poisson"`, or a function of the arrays `y` and `predicted` that returns each
        row's loss.
    quantile : the one that `loss="quantile"` fits.
    bounds : the lowest and highest value that the formula may give. Either may be None.

    Attributes
    ----------
    model_ : the chosen `Model`. Its `constants` are the fitted numbers, with standard errors.
    front_ : the best model at each size, with its `rmse` and `r2`. It prints as a table.
    outliers_ : the indices of the rows that were left out of the fit as recording errors.
    n_evaluations_ : how many candidates were scored.
    stop_reason_ : such as `"exact fit"`, `"budget spent"` or `"interrupted"`.

    With several targets, `model_` is a `MultiModel`, and `front_` and `outliers_` are lists.
    """

    _: KW_ONLY
    loss: str | Callable[[Any, Any], Any] = "auto"
    quantile: float = 0.5
    bounds: tuple[float | None, float | None] | None = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_units: Any = None, y_units: Any = None
    ) -> Self:
        """Search for a formula. Inputs are named after a data frame's columns, else x0, x1, …

        `X_units` is a list such as `["m", "m/s^2"]`, or a dictionary by name. None is unknown.
        """
        with self._roll_back_on_failure():
            self._fit_columns(X, y, sample_weight, X_units, y_units)
        return self

    def _fit_columns(self, X: Any, y: Any, sample_weight: Any, X_units: Any, y_units: Any) -> None:
        columns, is_default = _split_targets(y), self.loss == "auto"
        inputs, _, names = validate_training_data(X, columns[0][1], None)
        validate_data(self, X, y, skip_check_array=True)
        rows, weights, has_missing_input = select_rows(
            inputs, names, sample_weight, is_default and self._reads_input_codes, self.verbose
        )
        y_units = [y_units] * len(columns) if isinstance(y_units, str) else y_units
        units = checks.read_units("y_units", y_units, [name or "y" for name, _ in columns])
        targets = []
        for (name, column), unit in zip(columns, units, strict=True):
            label = "y" if len(columns) == 1 else repr(name)
            values = convert_to_floats(convert_to_array(column).ravel(), label, finite=True)
            objective = make_objective(self.loss, self.quantile, values[rows], weights)
            target = Target(name, objective, get_loss_name(self.loss), unit, self.bounds)
            targets.append(target._replace(omits_recording_errors=is_default))
        is_outlier = np.tile(has_missing_input, (len(targets), 1))
        is_outlier[:, rows] = self._fit_targets(inputs[rows], names, targets, X_units)
        outliers = [*map(np.flatnonzero, is_outlier)]
        self.outliers_: Any = outliers if len(outliers) > 1 else outliers[0]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Compute `model_` for each row. A data frame's columns are found by name."""
        X = self._validate_inputs(X)
        predictions: NDArray[np.float64] = self.model_.predict(X)
        return predictions

    def _assemble_model(self, fronts: list[Front]) -> Any:
        return MultiModel([front.chosen for front in fronts]) if fronts[1:] else fronts[0].chosen

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _split_targets(y: Any) -> list[tuple[str | None, Any]]:
    """Name each column of `y`."""
    if y is None or (table := convert_to_array(y)).ndim != 2 or table.shape[1] < 2:
        return [(get_target_name(y), y)]
    names = get_column_names(y) or [f"y{index}" for index in range(table.shape[1])]
    if len(set(names)) < len(names):
        raise ValueError(f"The columns of y must have distinct names, but are {names}.")
    return list(zip(names, table.T, strict=True))
