import fits
import numpy as np
import pytest
from sklearn.metrics import r2_score, root_mean_squared_error

from gepkit import Model
from gepkit.model.evidence import Errors, LinearFit, PredictionInterval
from gepkit.model.front import FittedModel, Front
from gepkit.model.splitting import split_rows

RNG = np.random.default_rng(0)
NOISE, OTHER = RNG.normal(size=(2, 400))
COUNT = np.arange(400.0)


@pytest.mark.parametrize(
    ("columns", "y", "method"),
    [
        ({"a": NOISE, "b": OTHER}, NOISE, "random"),
        ({"Time (s)": COUNT, "b": OTHER}, NOISE, "last"),
        ({"t_s": COUNT, "b": OTHER}, NOISE, "last"),
        ({"unixTimestamp": -COUNT, "b": OTHER}, NOISE, "first"),
        ({"a": NOISE.cumsum(), "b": OTHER.cumsum()}, (NOISE + OTHER).cumsum(), "last"),
        ({"time": NOISE, "b": OTHER}, NOISE, "random"),
        ({"time": COUNT}, COUNT**2, "random"),
        ({"T": COUNT, "b": OTHER}, COUNT, "random"),
        ({"speed (km/hour)": COUNT, "b": OTHER}, COUNT, "random"),
        ({"curing time": COUNT // 100, "b": COUNT % 100}, COUNT, "random"),
        ({"time": COUNT % 200, "b": COUNT // 200}, COUNT, "random"),
        ({"a": NOISE[:49]}, NOISE[:49], "none"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_split_method_distinguishes_time_series_from_sweep(columns, y, method):
    split = split_rows(np.column_stack([*columns.values()]), y, list(columns))
    assert (split.method, split.held_out.sum()) == (method, 0 if method == "none" else 80)
    assert split.held_out[:80].all() == (method == "first")
    assert split.held_out[-80:].all() == (method == "last")


def test_random_split_keeps_input_extremes_in_training_rows():
    X = np.column_stack([RNG.normal(size=(100, 8)), np.eye(100)[:, :8]])
    held_out = split_rows(X, X[:, 0], list("abcdefghijklmnop"), "random", 0.7).held_out
    assert held_out.sum() == 70
    np.testing.assert_array_equal(np.ptp(X[~held_out], axis=0), np.ptp(X, axis=0))


@pytest.mark.parametrize(("count", "level"), [(4, 0.8), (10, 0.9), (19, 0.95), (59, 0.95)])
def test_interval_coverage_matches_level(count, level):
    samples = np.random.default_rng(count).standard_t(2, (1000, count + 20))
    intervals = [
        PredictionInterval(0.5, 1, 0).calibrate_width(np.zeros(count), row[:count])
        for row in samples
    ]
    widths = np.array([interval.offset for interval in intervals])
    assert intervals[0].level == level
    assert level - 0.015 < np.mean(abs(samples[:, count:]) <= widths[:, None]) < level + 0.025


@pytest.mark.parametrize(
    ("minimum", "offset", "slope"), [(10, 1, 0), (10, 0, 0.01), (-5, 0.5, 0.01), (-5, 0, 0)]
)
def test_interval_width_scales_with_heteroscedastic_noise(minimum, offset, slope):
    predicted = np.geomspace(10, 10_000, 400) + (minimum - 10)
    observed = predicted + (offset + slope * abs(predicted)) * NOISE
    interval = PredictionInterval.fit_shape(predicted, observed).calibrate_width(
        predicted, observed
    )
    probes = np.array([100.0, 5000.0])
    assert interval.margin(probes) == pytest.approx(1.96 * (offset + slope * probes), rel=0.25)
    assert (interval.share > 0) == (slope > 0)


def test_linear_fit_handles_ill_scaled_and_constant_columns():
    X = np.column_stack([1.7e9 + COUNT, 1e-9 * NOISE, np.ones(400), 1e-9 * NOISE])
    y = 2 * COUNT + 3 * NOISE
    assert Errors.from_predictions(LinearFit.fit_least_squares(X, y).predict(X), y).rmse < 1e-5


def test_held_out_mask_requires_matching_table_digest():
    X, y = fits.make_table()
    holdout = fits.make_front(X, y).chosen.evidence.holdout
    X, y = X.to_numpy(), y.to_numpy()
    assert holdout.get_mask_for_table(np.nextafter(X, 0), y).sum() == 40
    assert holdout.get_mask_for_table(X[::-1], y[::-1]) is None
    assert holdout.get_mask_for_table(X, y + (np.arange(200) == 7)) is None


def test_undefined_held_out_rows_give_warning_and_infinite_interval():
    x = np.linspace(9, -1, 50)
    model = FittedModel(Model.parse("sqrt(x)").formula, ["x"], rmse=0.0)
    fits.hold_out_rows(Front([model], model), x[:, None], np.sqrt(abs(x)), x < 1, "last")
    assert model.evidence.interval.offset == np.inf
    assert model.cautions() == ["The formula is undefined on 5 of the held-out rows."]


@pytest.mark.parametrize("weights", [None, COUNT + 1, COUNT % 3])
def test_errors_match_scikit_learn_and_do_not_modify_arguments(weights):
    predicted, observed = NOISE + 0.3 * OTHER, NOISE.copy()
    errors = Errors.from_predictions(predicted, observed, weights)
    np.testing.assert_array_equal([predicted, observed], [NOISE + 0.3 * OTHER, NOISE])
    measures = (root_mean_squared_error, r2_score)
    expected = [measure(observed, predicted, sample_weight=weights) for measure in measures]
    assert errors[:2] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("predicted", "observed", "weights", "expected"),
    [
        (0.1, [0.1] * 3, None, (0, 1, 0, 0)),
        (3.0, [1] * 3, None, (2, np.nan, 2, 0)),
        ([1, np.nan, np.inf], [1, 2, 3], None, (np.nan, np.nan, np.nan, 2)),
        ([1, 2, np.nan], [1, 2, 3], np.array([1.0, 1, 0]), (0, 1, 0, 0)),
        ([], [], None, (np.nan, np.nan, np.nan, 0)),
    ],
)
def test_errors_of_constant_undefined_and_empty_rows(predicted, observed, weights, expected):
    np.testing.assert_array_equal(
        Errors.from_predictions(predicted, np.array(observed), weights), expected
    )
