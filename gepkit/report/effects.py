"""The effect of each input on the prediction, with the other inputs fixed at typical values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.data.tables import Vector
from gepkit.formula.expression import evaluate_formula
from gepkit.report.assessment import Assessment, is_plottable

_CURVE_POINTS = 200


class Effect(NamedTuple):
    """One column of the user's table: a number, or a category with its indicators."""

    name: str
    inputs: tuple[str, ...]
    """The model's inputs that encode it."""
    categories: tuple[str, ...]
    """Empty for a number. A category's position is its index here."""
    typical: float
    """The median, or the position of the most frequent category."""
    positions: Vector
    """The position of each row of the table."""
    fitted_range: tuple[float, float] | None

    def encode_positions(self, positions: Any) -> dict[str, Any]:
        if not self.categories:
            return {self.name: positions}
        return {name: np.equal(positions, index) * 1.0 for index, name in enumerate(self.inputs)}

    def make_grid(self, covers_table: bool) -> Vector:
        """Return positions across the fitted range, extended to the table's if `covers_table`."""
        if self.categories:
            return np.arange(float(len(self.categories)))
        bounds = [*(self.fitted_range or ())]
        if covers_table or not bounds:
            bounds += [self.positions.min(), self.positions.max()]
        space = np.geomspace if needs_log_scale(self.positions, *bounds) else np.linspace
        return np.asarray(space(min(bounds), max(bounds), _CURVE_POINTS))


def needs_log_scale(values: NDArray[Any], *bounds: float) -> bool:
    """Test whether the values are positive, span decades, and cluster near the minimum."""
    if len(values) == 0:
        return False
    low, high = min([values.min(), *bounds]), max([values.max(), *bounds])
    return bool(low > 0 and high > 50 * low and np.median(values) < 0.15 * high)


class Effects:
    """The effects of the columns that a formula uses, the strongest first."""

    def __init__(self, assessment: Assessment) -> None:
        self._formula = assessment.model.formula
        effects = _find_effects(assessment)
        self._typical: dict[str, Any] = {}
        for effect in effects:
            self._typical |= effect.encode_positions(effect.typical)
        self.input_names = set(self._typical)
        self.ranked = sorted(effects, key=lambda effect: -np.nan_to_num(self.compute_range(effect)))

    def compute_response(self, effect: Effect, positions: Vector) -> Vector:
        """Predict with one column at these positions, and the others at their typical values."""
        values = evaluate_formula(self._formula, self._typical | effect.encode_positions(positions))
        return np.broadcast_to(np.where(is_plottable(values), values, np.nan), positions.shape)

    def compute_range(self, effect: Effect) -> float:
        """Return the peak-to-peak change of the prediction over a column's fitted range."""
        values = self.compute_response(effect, effect.make_grid(covers_table=False))
        defined = values[np.isfinite(values)]
        return float(np.ptp(defined)) if len(defined) else np.nan


def _find_effects(assessment: Assessment) -> list[Effect]:
    model, columns = assessment.model, assessment.columns
    groups = _group_indicators(columns).items()
    effects = [_make_categorical_effect(column, names, columns) for column, names in groups]
    indicators = {name for effect in effects for name in effect.inputs}
    for name in model.variables:
        if name not in indicators:
            # The median must be an observed value: a formula may be invalid between two levels.
            median = float(np.quantile(columns[name], 0.5, method="lower"))
            effects.append(Effect(name, (name,), (), median, columns[name], model.ranges.get(name)))
    return [effect for effect in effects if not set(effect.inputs).isdisjoint(model.variables)]


def _group_indicators(columns: Mapping[str, Vector]) -> dict[str, list[str]]:
    """Group indicators such as `material=steel` by their column, if no row has two of them."""
    groups: dict[str, list[str]] = {}
    for name, values in columns.items():
        column, _, category = name.partition("=")
        if column and category and np.all((values == 0) | (values == 1)):
            groups.setdefault(column, []).append(name)
    return {
        column: names
        for column, names in groups.items()
        if np.max(sum(columns[name] for name in names)) <= 1
    }


def _make_categorical_effect(
    column: str, names: list[str], columns: Mapping[str, Vector]
) -> Effect:
    is_other = np.equal(sum(columns[name] for name in names), 0)
    positions = np.argmax([*(columns[name] for name in names), is_other], axis=0)
    categories = [name.partition("=")[2] for name in names] + ["any other"] * int(np.any(is_other))
    mode = float(np.argmax(np.bincount(positions)))
    return Effect(column, tuple(names), tuple(categories), mode, positions.astype(float), None)
