"""What the regressor and the classifier share: validation, warm starts and the fit."""

import math
import os
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from gepkit.core.legacy_pickles import replace_foreign_function
from gepkit.data.tables import (
    Mask,
    convert_to_floats,
    convert_to_matrix,
    get_column_names,
    select_input_columns,
)
from gepkit.estimators import checks
from gepkit.estimators.parameters import ParameterReader, SearchParameters
from gepkit.estimators.progress import ProgressDisplay
from gepkit.estimators.running import FitRun, SearchTask, Target, make_workers
from gepkit.model.bundles import list_members
from gepkit.model.front import FittedModel, Front
from gepkit.model.model import Model
from gepkit.model.splitting import compute_digest
from gepkit.search import settings
from gepkit.search.problem.budget import Budget
from gepkit.utils.files import check_writable, write_atomically


class SymbolicEstimator(SearchParameters, BaseEstimator):  # type: ignore[misc]
    _reads_input_codes = True  # False where a table's reader has already read them as missing.

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "client": None}  # A connection cannot be copied.

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Replace another Python's bytecode, which cloudpickle may have stored in a parameter."""
        super().__setstate__(state)
        for name in state.keys() & {"loss", "callback", "proposer"}:
            setattr(self, name, replace_foreign_function(state[name], name))
        if isinstance(self.functions, list | tuple):
            self.functions = type(self.functions)(
                replace_foreign_function(item, item.__name__)
                if type(item) is FunctionType
                else item
                for item in self.functions
            )

    def __sklearn_clone__(self) -> Any:
        clone = BaseEstimator.__sklearn_clone__(copy(self))
        clone.client = self.client
        return clone

    def _assemble_model(self, fronts: list[Front]) -> Any:
        """Make one model of the chosen formulas."""
        raise NotImplementedError

    @contextmanager
    def _roll_back_on_failure(self) -> Iterator[None]:
        """Leave the estimator as it was, fitted or not, unless the block succeeds."""
        attributes = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(attributes)
            raise

    def _fit_targets(
        self, inputs: Any, names: list[str], targets: list[Target], X_units: Any
    ) -> list[Mask]:
        """Fit every target within one budget, set the attributes, and return the outliers."""
        reader, budget = ParameterReader(self, inputs, names, X_units), self._make_budget()
        workers, form = make_workers(self.n_jobs, self.client), reader.read_form()
        if self.checkpoint is not None:
            check_writable(self.checkpoint, "the checkpoint")
        targets = [t._replace(digest=compute_digest(inputs, t.objective.y)) for t in targets]
        previous_fronts = self._get_previous_fronts(reader, targets)
        with ProgressDisplay(bool(self.verbose)) as display:
            display.report_setup(
                reader.custom_functions, dict(zip(names, reader.units, strict=True))
            )
            tasks = [
                SearchTask(target, reader.read_options(target, front), form, front)
                for target, front in zip(targets, previous_fronts, strict=True)
            ]
            run = FitRun(
                inputs, tasks, budget, display, self._assemble_model, self.checkpoint, self.callback
            )
            self.stop_reason_ = run.fit_all(workers, self._make_rng(previous_fronts))
        self.model_, self.n_evaluations_ = self._assemble_model(run.fronts), budget.evaluations
        self.front_: Any = run.fronts if len(run.fronts) > 1 else run.fronts[0]
        return run.outliers

    def _validate_inputs(self, X: Any) -> Any:
        """Refuse rows to predict that lack an input, or a finite value of one."""
        if not hasattr(self, "model_"):  # The check alone takes as long as predicting a row.
            check_is_fitted(self, "model_")
        model = self.model_
        if get_column_names(X) is None or self._was_fitted_by_position(X):
            X = convert_to_matrix(X)
            if X.shape[1] != len(model.inputs):
                validate_data(self, X, reset=False, skip_check_array=True)
            if X.dtype.kind == "f" and math.isfinite(np.einsum("ij->", X)):
                return X  # One pass has cleared every column.
        needed = model.variables if get_column_names(X) else model.inputs
        for name, column in select_input_columns(X, model.inputs, needed).items():
            convert_to_floats(column, f"column {name!r}", finite=True)
        return X

    def _was_fitted_by_position(self, frame: Any) -> bool:
        """Tell whether a frame stands for the fitted array, and does not name its columns."""
        names = set(get_column_names(frame) or ())
        is_same_width = len(names) == len(self.model_.inputs)
        has_names = hasattr(self, "feature_names_in_") or names >= set(self.model_.inputs)
        return is_same_width and not has_names

    def _make_budget(self) -> Budget:
        seconds = checks.read_seconds("max_time", self.max_time)
        evaluations = checks.read_count("max_evaluations", self.max_evaluations)
        work = math.inf if seconds or evaluations else settings.DEFAULT_WORK
        return Budget(seconds or math.inf, evaluations or math.inf, work)

    def _make_rng(self, previous_fronts: list[Front | None]) -> np.random.Generator:
        """Hash the starting point into the seed, or a warm start would repeat the last run."""
        seed = check_random_state(self.random_state).randint(2**32, size=4, dtype=np.uint32)
        hashes = [zlib.crc32(ascii(front).encode()) for front in previous_fronts if front]
        return np.random.default_rng([*seed, *hashes])

    def _get_previous_fronts(
        self, reader: ParameterReader, targets: list[Target]
    ) -> list[Front | None]:
        """Return what a warm start resumes from: the last fit, or else the checkpoint."""
        model = getattr(self, "model_", None)
        if self.warm_start and model is None and os.path.exists(self.checkpoint or ""):
            model = _load_checkpoint(Path(self.checkpoint or ""), reader, targets[0].digest)
        if model is None or not self.warm_start:
            return [None] * len(targets)
        members = list_members(model)
        previous, current = [member.target for member in members], [t.name for t in targets]
        if len(previous) != len(current):
            raise ValueError(f"Cannot resume {len(previous)} formula(s) as {len(current)}.")
        if previous != current and None not in previous + current:
            raise ValueError(f"Cannot resume formulas for {previous}, as this fit is of {current}.")
        return [*map(_get_front, members)]


def _load_checkpoint(path: Path, reader: ParameterReader, expected_digest: str | None) -> Any:
    """Return the saved model, unless it has seen other rows, as another fold's has."""
    model = Model.load(path, functions=[function.original for function in reader.custom_functions])
    digest = getattr(list_members(model)[0], "training_digest", None)
    if digest in (None, expected_digest):
        return model
    backup = path.with_name(f"{path.name}.{zlib.crc32(ascii(digest).encode()):08x}.bak")
    write_atomically(backup, path.read_bytes())
    warnings.warn(
        f"The checkpoint {path} was fitted to other rows, so this fit starts without it. Its "
        f"formulas are kept in {backup}. To start from one, pass it in guesses.",
        stacklevel=2,
    )
    return None


def _get_front(model: Model) -> Front:
    fitted = model if isinstance(model, FittedModel) else FittedModel(model.formula, model.inputs)
    return fitted.front or Front([fitted], fitted)
