"""Build and fit the estimator, saving its results while it runs."""

import logging
import re
import signal
import warnings
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from gepkit.cli.fit.resume import format_options
from gepkit.cluster import connect
from gepkit.data.readers.selection import SelectedColumns
from gepkit.estimators.base import SymbolicEstimator
from gepkit.estimators.classifier import MAX_CLASSES, SymbolicClassifier
from gepkit.estimators.losses import make_objective
from gepkit.estimators.regressor import SymbolicRegressor
from gepkit.estimators.running import Progress
from gepkit.model.bundles import Bundle, ClassModel, list_members
from gepkit.model.front import Front
from gepkit.model.front_tables import write_csv
from gepkit.model.splitting import HeldRows
from gepkit.proposers import LOG

_FRONT_INTERVAL_SECONDS = 2.0
_MAX_SMALL_TABLE_ROWS = 20  # A small table may have classes of one row.


class _ResumableEstimator(SymbolicEstimator):
    """Stores the held-out rows and the options in every checkpoint, for --resume."""

    held_rows: list[HeldRows]
    fit_options: tuple[str, ...]
    _reads_input_codes = False

    def _assemble_model(self, fronts: list[Front]) -> Any:
        # A classifier has one record, which its first front stores.
        for front, record in zip(fronts, self.held_rows, strict=False):
            for model in front:
                model.held_rows, model.fit_options = record, self.fit_options
        return super()._assemble_model(fronts)


class _ResumableRegressor(_ResumableEstimator, SymbolicRegressor):
    pass


class _ResumableClassifier(_ResumableEstimator, SymbolicClassifier):
    pass


class _ProgressCallback(ExitStack[None]):
    """Draws the animation and writes the front. As a context, it stops the search on SIGTERM."""

    def __init__(self, front_path: str | None, animation: Any) -> None:
        super().__init__()
        self._front_path, self._animation, self._written_at = front_path, animation, 0.0
        self._has_started = self._is_terminated = False

    def __call__(self, progress: Progress) -> bool:
        if not self._has_started:  # Until now there was no result to keep, so SIGTERM could kill.
            self._has_started = True
            with suppress(ValueError):  # Only the main thread may set a handler.
                previous_handler = signal.signal(signal.SIGTERM, self._handle_sigterm)
                self.callback(signal.signal, signal.SIGTERM, previous_handler)
        if self._animation:
            self._animation.add_frame(progress)
        if self._front_path and progress.seconds >= self._written_at + _FRONT_INTERVAL_SECONDS:
            self._written_at = progress.seconds
            try:
                if (model := progress.model()) is not None:
                    write_front(self._front_path, model)
            except OSError as error:  # A spreadsheet program may have locked the file.
                warnings.warn(f"Cannot write the front: {error}", stacklevel=1)
        return self._is_terminated

    def _handle_sigterm(self, *_: object) -> None:
        self._is_terminated = True
        self.close()  # A second signal gets the previous handler.


def build_estimator(
    options: Namespace, parameters: dict[str, Any], data: SelectedColumns, records: list[HeldRows]
) -> Any:
    """Pass on each option that is named after a parameter, unless `parameters` overrides it."""
    estimator = _ResumableClassifier() if data.has_classes else _ResumableRegressor()
    unchanged = {name: getattr(options, name) for name in estimator.get_params() if name in options}
    estimator.set_params(**unchanged | parameters, checkpoint=_exclude_device(options.output))
    estimator.held_rows, estimator.fit_options = records, format_options(options)
    if data.has_classes:
        is_fitted = ~records[0].get_held_out_mask() & (data.weights is None or data.weights > 0)
        _check_classes(data.targets.iloc[:, 0][is_fitted])
    else:
        _check_loss(estimator, data)
    return estimator


def fit_estimator(
    estimator: Any, options: Namespace, data: SelectedColumns, units: Any, animation: Any
) -> Any:
    """Fit the rows that are not held out, and return the model."""
    rows = ~estimator.held_rows[0].get_held_out_mask()
    X, y = data.inputs[rows], data.targets[rows].squeeze("columns")
    weights = None if data.weights is None else data.weights[rows].to_numpy()
    with ExitStack() as stack:
        callback = _ProgressCallback(_exclude_device(options.front), animation)
        estimator.callback = stack.enter_context(callback)
        if options.scheduler is not None:
            estimator.client = stack.enter_context(connect(options.scheduler))
        LOG.addHandler(handler := logging.StreamHandler())  # Show the proposer's guesses.
        stack.callback(LOG.removeHandler, handler)
        stack.callback(LOG.setLevel, LOG.level)
        LOG.setLevel(logging.INFO)
        return estimator.fit(X, y, weights, **units).model_


def write_front(path: str, model: Any) -> None:
    """Write the front of a model, or of each of its formulas, as CSV."""
    if not isinstance(model, Bundle):
        model.front.to_csv(path)
        return
    key = "class" if isinstance(model, ClassModel) else "target"
    pairs = zip(model.labels, list_members(model), strict=True)
    write_csv(path, [{key: label} | row for label, m in pairs for row in m.front.to_records()])


def _exclude_device(path: str | None) -> str | None:
    """Return None for a pipe or a device, which must receive only the final result."""
    return path if path and (Path(path).is_file() or not Path(path).exists()) else None


def _check_classes(labels: Any) -> None:
    if not 2 <= (count := labels.nunique()) <= MAX_CLASSES:
        raise ValueError(
            f"In the rows to fit, column {labels.name!r} has {count} class(es), "
            f"but must have 2 to {MAX_CLASSES}."
        )
    if len(labels) > _MAX_SMALL_TABLE_ROWS and 2 * count > len(labels):
        raise ValueError(
            f"Column {labels.name!r} has {count} values in {len(labels)} rows, "
            "so does not hold classes. If they are numbers, fit them without --classify."
        )


def _check_loss(estimator: Any, data: SelectedColumns) -> None:
    """Check that the loss is defined on every row, and report a row by its line number."""
    for name, y in data.targets.items():
        try:
            make_objective(estimator.loss, estimator.quantile, y.to_numpy(), None)
        except ValueError as error:
            if not (match := re.match(r"Row (\d+) of y", str(error))):
                raise
            location = f"On line {y.index[int(match[1])]}, column {name!r}"
            raise ValueError(str(error).replace(match[0], location)) from None
