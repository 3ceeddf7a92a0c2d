"""Fitted models, and the Pareto front of size against loss that a search returns."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gepkit.data.tables import Vector
from gepkit.formula.expression import Symbol
from gepkit.formula.text import write_number
from gepkit.model import front_tables, model_file
from gepkit.model.evidence import (
    Errors,
    Evidence,
    HeldOutLoss,
    Holdout,
    Loss,
    PredictionInterval,
    compute_evidence,
)
from gepkit.model.model import Model
from gepkit.model.model_file import (
    CustomFunctions,
    Record,
    check_field,
    drop_empty_fields,
    get_field,
)
from gepkit.model.splitting import HeldRows
from gepkit.utils.files import FilePath

# The key and type under which a model file stores each field of `Evidence` after `holdout`.
_EVIDENCE_FIELDS = {
    "held_out_errors": Errors,
    "interval": PredictionInterval,
    "held_out_loss": HeldOutLoss,
    "held_out_errors_without_outliers": Errors,
    "interval_without_outliers": PredictionInterval,
}


class Constant(NamedTuple):
    """A free constant as it is printed. Its standard error assumes that the form is correct."""

    value: float
    standard_error: float
    name: str = ""

    def __str__(self) -> str:
        return f"{write_number(self.value)} +/- {self.standard_error:.2g}"


def name_constants(constants: Iterable[Constant]) -> list[Constant]:
    """Name each unnamed constant after its index: `c0`, `c1` and so on."""
    return [c._replace(name=c.name or f"c{index}") for index, c in enumerate(constants)]


class FittedModel(Model):
    """A model with its root-mean-square error and R² on the rows that it was fitted to."""

    def __init__(
        self,
        formula: Iterable[Symbol],
        inputs: Iterable[str],
        rmse: float = math.nan,
        r2: float = math.nan,
    ) -> None:
        super().__init__(formula, inputs)
        self.rmse, self.r2 = rmse, r2
        self.loss_name = "squared"
        """The name of the loss that was minimised."""
        self.loss = rmse * rmse  # Overflows to inf, where ** would raise.
        """The value of that loss on the fitted rows."""
        self.constants: list[Constant] = []
        """The free constants from left to right: those fitted and not snapped to a simple value."""
        self.covariance: NDArray[np.float64] | None = None
        """The covariance matrix of `constants`, in their order, or `None` if it is unknown."""
        self.evidence: Evidence | None = None
        """Its errors and prediction interval on held-out rows, if there were any."""
        self.held_rows: HeldRows | None = None
        self.front: Front | None = None
        """The front that it is a member of."""
        self.without_outliers: Errors | None = None
        """Its errors on the fitted rows, if other rows were excluded as recording errors."""
        self.training_digest: str | None = None
        """A hash of the fitted rows."""
        self.fit_options: tuple[str, ...] = ()
        """The options of `gepkit fit` that `--resume` restores."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        added_since_first_release = ("covariance", "without_outliers", "training_digest")
        vars(self).update(dict.fromkeys(added_since_first_release) | {"fit_options": ()} | state)
        self.constants = name_constants(self.constants)

    @property
    def held_out_error(self) -> float:
        """Its RMSE on the held-out rows, or its loss there if that is not the squared loss."""
        if self.evidence is None:
            return math.nan
        return self.evidence.loss.formula if self.evidence.loss else self.evidence.errors.rmse

    def cautions(self) -> list[str]:
        """Return a warning for each weakness that the held-out rows reveal."""
        if self.evidence is None:
            return []
        return self.evidence.list_warnings(self.rmse, self.loss_name, self.loss)

    def _list_front_members(self) -> list[Any]:
        return self.front if self.front and any(m is self for m in self.front) else [self]

    def _encode_record(self) -> Record:
        record = super()._encode_record()
        if self.evidence:
            record["holdout"] = model_file.encode_rows(self.evidence.holdout)
        elif self.held_rows:
            record["held_rows"] = model_file.encode_rows(self.held_rows)
        digest, options = self.training_digest, self.fit_options
        return record | drop_empty_fields(training_digest=digest, fit_options=options)

    def _encode_member(self) -> Record:
        record = super()._encode_member()
        record |= {"rmse": self.rmse, "r2": self.r2, "constants": self.constants}
        if self.loss_name != "squared":
            record["loss"] = {"name": self.loss_name, "value": self.loss}
        if self.covariance is not None:
            record["covariance"] = self.covariance
        evidence = dict(zip(_EVIDENCE_FIELDS, (self.evidence or ())[1:], strict=False))
        return record | drop_empty_fields(errors_without_outliers=self.without_outliers, **evidence)


class Front(list[FittedModel]):
    """The best model at each size, smallest first. Each has a lower loss than the previous one."""

    def __init__(self, models: Iterable[FittedModel], chosen: FittedModel) -> None:
        super().__init__(models)
        self.chosen = chosen
        """The model that is expected to generalise best, given its size."""
        for model in self:
            model.front = self

    def set_training_metadata(
        self, target: str | None, ranges: dict[str, tuple[float, float]], loss_name: str
    ) -> None:
        for model in self:
            model.target, model.ranges, model.loss_name = target, ranges, loss_name

    def evaluate_held_out_rows(
        self,
        X: NDArray[Any],
        y: Vector,
        rows: HeldRows,
        weights: Vector | None = None,
        loss: Loss | None = None,
    ) -> None:
        """Set every model's `evidence`, as `compute_evidence` computes it."""
        results = compute_evidence((model.predict(X) for model in self), X, y, rows, weights, loss)
        for model, evidence in zip(self, results, strict=True):
            model.evidence, model.held_rows = evidence, evidence.holdout

    def to_records(self) -> list[dict[str, Any]]:
        """List the rows of `to_csv` as dictionaries, which `pandas.DataFrame` accepts."""
        return [
            {"size": m.size, **_get_errors(m), "chosen": int(m is self.chosen), "formula": str(m)}
            for m in self
        ]

    def to_csv(self, path: FilePath) -> None:
        """Write a row for each model, at full precision. No cell is a spreadsheet formula."""
        front_tables.write_csv(path, self.to_records())

    def __repr__(self) -> str:
        return front_tables.format_text(self.to_records(), self.chosen.loss_name)

    def _repr_html_(self) -> str:
        return front_tables.format_html(self.to_records(), self.chosen.loss_name)


def _get_errors(model: FittedModel) -> dict[str, float]:
    errors = {} if model.loss_name == "squared" else {"loss": model.loss}
    if model.loss_name != "log-loss":
        errors |= {"rmse": model.rmse, "r2": model.r2}
    if inliers := model.without_outliers:
        errors |= {"rmse_without_outliers": inliers.rmse, "r2_without_outliers": inliers.r2}
    if evidence := model.evidence:
        errors |= {"held_out_loss": evidence.loss.formula} if evidence.loss else {}
        errors |= {"held_out_rmse": evidence.errors.rmse, "held_out_r2": evidence.errors.r2}
    return {key: float(error) for key, error in errors.items()}


def decode_front(record: Record, functions: CustomFunctions) -> Model:
    """Return the chosen model of a record. If it was fitted, it has its front."""
    inputs, entries = record["inputs"], get_field(record, "formulas", list[Record])
    chosen = get_field(record, "chosen", int, 0)
    check_field(chosen < len(entries), "chosen", "an index into formulas", chosen)
    target, ranges = get_field(record, "target", str, None), _decode_ranges(record)
    if len(entries) == 1 and "rmse" not in entries[0]:
        model = Model(model_file.decode_formula(entries[0], functions), inputs)
        model.target, model.ranges = target, ranges
        return model
    holdout = held_rows = None
    if "holdout" in record:
        holdout = model_file.decode_holdout(get_field(record, "holdout", Record), len(inputs))
    if "held_rows" in record:
        held_rows = model_file.decode_rows(get_field(record, "held_rows", Record))
    digest = get_field(record, "training_digest", str, None)
    options = tuple(get_field(record, "fit_options", list[str], ()))
    members = [_decode_member(entry, inputs, holdout, functions) for entry in entries]
    for member in members:
        member.target, member.ranges, member.held_rows = target, ranges, held_rows or holdout
        member.training_digest, member.fit_options = digest, options
    return Front(members, members[chosen]).chosen


def _decode_ranges(record: Record) -> dict[str, tuple[float, float]]:
    ranges, inputs = get_field(record, "ranges", Record, {}), get_field(record, "inputs", list[str])
    check_field(ranges.keys() <= set(inputs), "ranges", "keyed by input name", ranges)
    for bounds in (get_field(ranges, name, list[float]) for name in ranges):
        is_valid = len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf
        check_field(is_valid, "ranges", "finite pairs [low, high]", bounds)
    return {name: (low, high) for name, (low, high) in ranges.items()}


def _decode_member(
    record: Record, inputs: list[str], holdout: Holdout | None, functions: CustomFunctions
) -> FittedModel:
    rmse, r2 = get_field(record, "rmse", float), get_field(record, "r2", float)
    model = FittedModel(model_file.decode_formula(record, functions), inputs, rmse, r2)
    if loss := get_field(record, "loss", Record, None):
        model.loss_name = get_field(loss, "name", str)[:40]
        model.loss = get_field(loss, "value", float)
    model.constants = name_constants(get_field(record, "constants", list[Constant]))
    if (rows := get_field(record, "covariance", list[list[float]], None)) is not None:
        size = len(model.constants)
        check_field([*map(len, rows)] == [size] * size, "covariance", f"{size} by {size}", rows)
        model.covariance = np.reshape(rows, (size, size))
    model.without_outliers = get_field(record, "errors_without_outliers", Errors, None)
    if holdout and "interval" in record:
        model.evidence = _decode_evidence(record, holdout)
    return model


def _decode_evidence(record: Record, holdout: Holdout) -> Evidence:
    required = {"held_out_errors", "interval"}
    if record.get("held_out_errors_without_outliers"):
        required.add("interval_without_outliers")
    types = _EVIDENCE_FIELDS.items()
    fields = [get_field(record, key, cls, ... if key in required else None) for key, cls in types]
    for level, offset, slope in (field for field in fields if type(field) is PredictionInterval):
        is_valid = 0 < level < 1 and offset >= 0 and slope >= 0
        check_field(is_valid, "interval", "non-negative, with level < 1", (level, offset, slope))
    return Evidence(holdout, *fields)


model_file.DECODERS["regression"] = decode_front
