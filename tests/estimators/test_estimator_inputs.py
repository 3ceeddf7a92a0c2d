"""The tables, labels and failures that an estimator meets in scikit-learn's workflows."""

import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from searching import NOISE, X, evaluate_law, fit_estimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate
from sklearn.utils.validation import check_is_fitted

from gepkit import Model, SymbolicClassifier, SymbolicRegressor
from gepkit.estimators.running import make_workers
from gepkit.search.island_search import IslandSearch

Y = evaluate_law("x1/x2")
GRADES = np.where(NOISE > 0, "304", "316")


@pytest.mark.parametrize("names", [["x1", "x2", "x3"], ["x2", "x1", "load"], ["a", "b", "c"]])
def test_frame_is_read_by_position_after_fitting_an_array(names):
    assert fit_estimator(X, Y).predict(pd.DataFrame(X, columns=names)) == pytest.approx(Y)


def test_only_a_fitted_model_reads_columns_numbered_from_one_by_position():
    frame = pd.DataFrame(X, columns=["x1", "x2", "x3"])
    assert fit_estimator(X, Y).model_.predict(frame) == pytest.approx(Y)
    assert Model.parse("x1/x2").predict(frame) == pytest.approx(frame.x1 / frame.x2)


def mask_row_3(array):
    masked = np.ma.array(array)
    masked[3] = np.ma.masked
    return masked


def test_masked_values_are_missing():
    for arguments, options in [
        ((mask_row_3(X), Y), {}),
        ((X, mask_row_3(Y)), {}),
        ((X, mask_row_3(np.c_[Y, Y])), {}),
        ((X, Y), {"sample_weight": mask_row_3(Y)}),
        ((X, mask_row_3(GRADES), SymbolicClassifier), {}),
    ]:
        with pytest.raises(ValueError, match="Row 3 of"):
            fit_estimator(*arguments, **options)
    regressor = fit_estimator(np.ma.array(X), np.ma.array(Y))
    assert np.flatnonzero(np.isnan(regressor.model_.predict(mask_row_3(X)))).tolist() == [3]
    with pytest.raises(ValueError, match="Row 3 of"):
        regressor.predict(mask_row_3(X))


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["304", "316", "410"])])
def test_polars_categories_become_indicators(dtype):
    frame = pl.DataFrame({"grade": pl.Series(GRADES.tolist(), dtype=dtype), "load": X[:, 0]})
    y = X[:, 0] + 3 * (GRADES == "316")
    regressor = fit_estimator(frame, pl.Series("strain", y))
    assert regressor.model_.inputs == ("grade=304", "grade=316", "load")
    assert regressor.predict(frame) == pytest.approx(y)
    with pytest.raises(ValueError, match="'410', a category that the model has never seen"):
        regressor.predict(frame.with_columns(grade=pl.lit("410")))


def test_label_without_a_fitted_row_is_refused():
    grades = pd.Categorical(np.where(np.arange(400) < 5, "410", GRADES))
    frame = pd.DataFrame({"grade": grades, "load": X[:, 0]})
    regressor = fit_estimator(frame, X[:, 0] + 3 * (GRADES == "316"), sample_weight=grades != "410")
    with pytest.raises(ValueError, match="'410', a category that the model has never seen"):
        regressor.predict(frame)


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("UInt8", "u"), ("boolean", "b")])
def test_nullable_labels_keep_their_type(dtype, kind):
    labels = pd.Series(X[:, 0] > 2).astype(dtype)
    classifier = fit_estimator(X, labels, SymbolicClassifier, max_evaluations=2000)
    assert classifier.predict(X).dtype.kind == kind


@pytest.mark.parametrize("kind", [SymbolicRegressor, SymbolicClassifier])
def test_failed_fit_leaves_the_estimator_unchanged(kind):
    estimator, labels = kind(max_evaluations=-1, verbose=False), X[:, 0] > 2
    with pytest.raises(ValueError, match="max_evaluations"):
        estimator.fit(X, labels)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)
    expected = estimator.set_params(max_evaluations=500).fit(X, labels).predict(X)
    with pytest.raises(ValueError, match="max_evaluations"):
        estimator.set_params(max_evaluations=-1).fit(X[:, :2], np.arange(400) % 3)
    assert estimator.n_features_in_ == 3
    assert np.array_equal(estimator.predict(X), expected)


def test_folds_do_not_start_from_each_others_checkpoint(tmp_path):
    def get_formulas(**options):
        regressor = SymbolicRegressor(None, 3000, random_state=0, verbose=False, **options)
        folds = cross_validate(regressor, X, Y + 0.1 * NOISE, cv=3, return_estimator=True)
        return [list(fold.front_) for fold in folds["estimator"]]

    with pytest.warns(UserWarning, match="was fitted to other rows"):
        formulas = get_formulas(checkpoint=tmp_path / "run.json", warm_start=True)
    assert formulas == get_formulas()
    backups = [list(Model.load(path).front) for path in tmp_path.glob("run.json.*.bak")]
    assert backups in (formulas[:2], formulas[1::-1])


@pytest.mark.parametrize("is_swallowed", [False, True])
def test_interrupt_before_any_result_leaves_the_checkpoint(tmp_path, monkeypatch, is_swallowed):
    def interrupt_compilation(search, warm_up=IslandSearch._warm_up_kernels):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if not is_swallowed:
                raise
        return warm_up(search)

    monkeypatch.setattr(IslandSearch, "_warm_up_kernels", interrupt_compilation)
    (path := tmp_path / "run.json").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        fit_estimator(X, Y, checkpoint=path)
    assert path.read_text() == "earlier"


def test_negative_n_jobs_uses_the_joblib_cpu_count(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 5)
    monkeypatch.setattr("gepkit.estimators.running.ThreadWorkers", lambda count: count)
    assert (make_workers(-1), make_workers(-2)) == (5, 4)
