"""`SymbolicClassifier`: formulas that tell classes apart, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d, validate_data

from gepkit.data.tables import convert_to_array, get_target_name, validate_training_data
from gepkit.estimators.base import SymbolicEstimator
from gepkit.estimators.rows import select_rows
from gepkit.estimators.running import Target
from gepkit.model.bundles import ClassModel
from gepkit.model.front import Front
from gepkit.search.problem.objectives import LogOdds

MAX_CLASSES = 100
_LABEL_SMOOTHING = 0.2  # In rows of each class. It keeps the log-odds of separable classes finite.


class SymbolicClassifier(ClassifierMixin, SymbolicEstimator):  # type: ignore[misc]
    """Finds, for each class, a formula for its log-odds against the rest. Two classes share one.

    The parameters are those of `SymbolicRegressor`, but for `loss`, `quantile` and `bounds`.
    Guesses and constraints are about the log-odds. The classes share the budget.

    Attributes
    ----------
    classes_ : the labels, in order.
    model_ : a `ClassModel`, whose `scores` has the `Model` of each class.
    front_ : the front of the one formula or, for more than two classes, a list of fronts.
    outliers_ : the indices of the rows that were left out, as an input is a missing-value code.
    n_evaluations_, stop_reason_ : as in `SymbolicRegressor`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, X_units: Any = None) -> Self:
        """Search for the formulas. Labels may be text or integers."""
        with self._roll_back_on_failure():
            self._fit_classes(X, y, sample_weight, X_units)
        return self

    def _fit_classes(self, X: Any, y: Any, sample_weight: Any, X_units: Any) -> None:
        validate_data(self, X, y, skip_check_array=True)
        labels = _read_labels(y)
        inputs, _, names = validate_training_data(X, np.zeros(len(labels)), None)
        rows, weights, has_missing_input = select_rows(
            inputs, names, sample_weight, self._reads_input_codes, self.verbose
        )
        inputs, labels, classes = inputs[rows], labels[rows], np.unique(labels[rows])
        if self.warm_start and not np.array_equal(getattr(self, "classes_", classes), classes):
            raise ValueError("warm_start needs the classes of the last fit, but y has others.")
        self.classes_ = classes
        if not 2 <= len(self.classes_) <= MAX_CLASSES:
            actual = "one class" if len(self.classes_) == 1 else f"{len(self.classes_):,} classes"
            raise ValueError(f"y has {actual}, but must have 2 to {MAX_CLASSES}.")
        name, targets = get_target_name(y), []
        for label in self.classes_[int(len(self.classes_) == 2) :]:
            objective = LogOdds(_smooth_labels(labels == label), weights)
            description = f"the log-odds that {name or 'the class'} is {label}"
            targets.append(Target(name, objective, "log-loss", description=description))
        self._fit_targets(inputs, names, targets, X_units)
        self.outliers_ = np.flatnonzero(has_missing_input)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row."""
        X = self._validate_inputs(X)
        classes: NDArray[Any] = self.model_.predict(X)
        return classes

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return a column of probabilities for each of `classes_`."""
        X = self._validate_inputs(X)
        probabilities: NDArray[np.float64] = self.model_.predict_proba(X)
        return probabilities

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the formulas' values: one column, or one for each of more than two classes."""
        X = self._validate_inputs(X)
        log_odds: NDArray[np.float64] = self.model_.log_odds(X)
        return log_odds if len(self.classes_) > 2 else log_odds[:, 1]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # gepkit 0.1 stored no `outliers_`, since its classifier left out no row.
        defaults = {"outliers_": np.empty(0, np.intp)} if "model_" in state else {}
        super().__setstate__(defaults | state)

    def _assemble_model(self, fronts: list[Front]) -> ClassModel:
        return ClassModel(self.classes_, [front.chosen for front in fronts])


def _read_labels(y: Any) -> NDArray[Any]:
    """Check the labels, and keep their type, which scikit-learn makes float if it is nullable."""
    labels: NDArray[Any] = column_or_1d(convert_to_array(y), warn=True)
    if labels.dtype == object:
        for row, label in enumerate(labels):
            if not isinstance(label, str) and str(label) in ("None", "<NA>", "nan"):
                raise ValueError(f"Row {row} of y has no label. Drop such rows.")
        if all(isinstance(label, int | np.integer | np.bool_) for label in labels):
            labels = np.array(labels.tolist())
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _smooth_labels(is_member: NDArray[np.bool_]) -> Any:
    member_count = is_member.sum()
    return np.where(
        is_member,
        1 - _LABEL_SMOOTHING / (member_count + 1),
        _LABEL_SMOOTHING / (len(is_member) - member_count + 1),
    )
