"""The options of `gepkit fit`, with multiple targets and classifiers."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import r2_score

from gepkit import Model
from gepkit.cli.main import main

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.uniform(1, 4, 200), RNG.uniform(1, 4, 200), RNG.normal(size=200)
MOTION = {"speed [m/s]": A, "span [s]": B, "way [m]": A * B}
CLASSES = {"a": A, "b": B, "kind": np.select([A > B + 0.6, B > A + 0.6], ["wide", "=tall"], "even")}


@pytest.fixture
def cli(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        try:
            status = main(arguments)
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def fit_command(cli):
    def run_command(columns, *options, evaluations=8000):
        pd.DataFrame(columns).to_csv("t.csv", index=False)
        return cli("fit", "t.csv", "--seed", "0", "--evaluations", str(evaluations), *options)

    return run_command


def parse_result(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("hold_out", ["last", "none"])
def test_recording_errors_are_listed_with_inlier_metrics(fit_command, cli, tmp_path, hold_out):
    y = A * B + 0.02 * NOISE
    y[[20, 190]] = -999, 100 * y[190]
    options = "--hold-out", hold_out, "--output", "m.json", "--json"
    for resume_option in ([], ["--resume"]):
        result = parse_result(
            outcome := fit_command({"a": A, "b": B, "y": y}, *options, *resume_option)
        )
        assert result["outlier_lines"] == [22, 192]
        assert "on line(s) 22, 192" in outcome[2]
    assert result["front"][-1]["r2"] < 0.1 < 0.99 < result["front"][-1]["without_outliers"]["r2"]
    if held_out := result["held_out"]:
        inliers = held_out["without_outliers"]
        assert inliers["rmse"] < inliers["interval"]["offset"] < 0.2 < 10 < held_out["rmse"]
        assert Model.load("m.json").evidence.errors_without_outliers.rmse == inliers["rmse"]
    assert cli("report", "m.json", "t.csv", "--output", "p.html")[0] == 0
    page = (tmp_path / "p.html").read_text()
    assert '<td>22</td><td class="warning">\N{MINUS SIGN}999</td>' in page
    assert ("<th>Held-out rows, without the outliers</th><td>39</td>" in page) == bool(held_out)


def test_default_loss_keeps_target_codes_that_formula_predicts(fit_command):
    quantities = np.r_[-1, -1, -1, np.arange(3, 200)]
    columns = {"quantity": quantities, "a": np.r_[A[:-1], 9999], "amount": 999 * quantities}
    result = parse_result(outcome := fit_command(columns, "--json"))
    assert (result["formula"], result["rows"], result["outlier_lines"]) == ("999*quantity", 199, [])
    assert "Took 9999 in column 'a' for a missing value" in outcome[2]
    assert parse_result(fit_command(columns, "--json", "--loss", "squared"))["rows"] == 200
    assert parse_result(fit_command(columns, "--json", "--quantile", "0.9"))["rows"] == 196


def test_duplicated_dated_rows_are_not_split(fit_command):
    days = pd.date_range("2026-01-01", periods=20)
    table = pd.DataFrame({"day": days, "a": A[:20], "y": A[:20] + NOISE[:20]})
    assert parse_result(fit_command(pd.concat([table] * 6), "--json"))["held_out"] is None


def test_drift_in_held_out_rows_is_counted_with_caution(fit_command):
    y = 3 * A + 0.01 * NOISE + 14 * (np.arange(200) >= 188)
    days = pd.date_range("2026-01-01", periods=200)
    result = parse_result(outcome := fit_command({"day": days, "a": A, "y": y}, "--json"))
    assert result["held_out"]["r2"] == pytest.approx(r2_score(y[160:], 3 * A[160:]), abs=0.01)
    assert result["outlier_lines"] == []
    assert "Caution" in outcome[2]


def test_labels_only_in_last_rows_are_fitted(fit_command):
    is_new = np.arange(200) >= 188
    columns = {"grade": np.where(is_new, "new", "old"), "a": A, "y": A + 5 * is_new}
    outcome = fit_command(columns, "--hold-out", "last", "--json", evaluations=30_000)
    assert parse_result(outcome)["held_out"]["rmse"] < 1e-9
    assert "Holding out 34 of the last 40" in outcome[2]
    columns = {"a": A + 9 * is_new, "kind": np.select([is_new, A > 2], ["c", "b"], "a")}
    result = parse_result(fit_command(columns, "--target", "kind", "--hold-out", "last", "--json"))
    assert result["classes"] == ["a", "b", "c"]


def test_resume_restores_omitted_options(fit_command):
    columns = {"a": A, "y": A + NOISE}
    options = ["--quantile", "0.9", "--functions", "+ * sin", "--forbid", "sin=sin,+"]
    options += ["--cost", "sin=2", "--max-size", "5", "--min-value=-4", "--increasing", "a"]
    parse_result(fit_command(columns, *options, "--output", "m.json", "--json"))
    saved = Model.load("m.json").fit_options
    result = parse_result(fit_command(columns, "--output", "m.json", "--resume", "--json"))
    assert Model.load("m.json").fit_options == saved
    assert (result["loss"], result["front"][-1]["size"] <= 5) == ("quantile", True)
    assert np.mean(columns["y"] < Model.load("m.json").predict(A)) == pytest.approx(0.9, abs=0.05)
    result = parse_result(
        fit_command(columns, "--output", "m.json", "--resume", "--json", "--loss", "huber")
    )
    assert result["loss"] == "huber"


def test_resume_rejects_quantile_loss_without_stored_quantile(fit_command):
    columns = {"a": A, "y": A + NOISE}
    parse_result(fit_command(columns, "--quantile", "0.9", "--output", "m.json", "--json"))
    model = Model.load("m.json")
    model.fit_options = ()
    model.save("m.json")
    status, _, err = fit_command(columns, "--output", "m.json", "--resume")
    assert (status, Model.load("m.json").loss_name) == (1, "quantile")
    assert "Give --quantile or --loss" in err


def test_unexplained_held_out_error_is_not_outlier(fit_command):
    strain = np.arange(100.0)
    columns = {"strain": strain * 1.01, "y": 2 * strain + 0.1 * NOISE[:100] - 80 * (strain == 90)}
    result = parse_result(fit_command(columns, "--hold-out", "last", "--json"))
    assert result["outlier_lines"] == []
    assert result["held_out"]["largest"] > 70


def test_squared_loss_keeps_every_row(fit_command):
    columns = {"a": A, "y": np.where(np.arange(200) % 100 == 90, 9999, A)}
    options = "--loss", "squared", "--hold-out", "last", "--json"
    result = parse_result(fit_command(columns, *options, evaluations=100))
    assert result["outlier_lines"] == []
    assert result["held_out"]["largest"] > 5000


def test_units_are_read_from_headers(fit_command):
    columns = {"load": NOISE, "grade": ["a", "b"] * 100, **MOTION}
    _, out, err = fit_command(columns, "--units")
    assert "speed [m/s] in meter / second; span [s] in second" in err
    assert "grade=a in dimensionless" in err
    assert "load in" not in err
    assert set(Model.parse(out.splitlines()[-1].partition(" = ")[2]).variables) == set(
        list(MOTION)[:2]
    )


def test_guess_may_omit_column_units(fit_command):
    columns = MOTION | {"way [m]": 2.5 * np.arctan(1.7 * A / B)}
    result = parse_result(fit_command(columns, "--guess", "way = k*atan(c*speed/span)", "--json"))
    assert "atan" in result["formula"]
    assert result["r2"] == pytest.approx(1, abs=1e-12)


def test_form_option_constrains_formula(fit_command):
    columns = MOTION | {"way [m]": np.arctan(A) * B**2}
    result = parse_result(fit_command(columns, "--form", "atan(speed)*f(span)", "--json"))
    assert "atan(`speed [m/s]`)" in result["formula"]
    assert result["r2"] > 0.999


def test_formula_satisfies_constraint_options(fit_command):
    columns = {"a [m]": A, "b": B, "y": np.sin(2 * A) + 0.1 * B}
    options = "--functions +,*,/ exp --max-size 15 --require b --decreasing a --min-value -0.5"
    parse_result(
        fit_command(columns, *options.split(), "--output", "m.json", "--json", evaluations=30000)
    )
    model = Model.load("m.json")
    predicted = model.predict(np.c_[np.linspace(A.min(), A.max(), 200), np.full(200, 2)])
    assert (np.diff(predicted) <= 1e-12).all()
    assert predicted.min() >= -0.5
    assert "b" in model.variables
    assert max(member.size for member in model.front) <= 15


@pytest.mark.parametrize("options", ["--forbid sin=sin", "--cost sin=30", "--max-depth 2"])
def test_constraint_excludes_exact_guess(fit_command, options):
    columns, common = {"a": A, "y": np.sin(np.sin(A))}, ["--max-size", "20", "--json"]
    result = parse_result(fit_command(columns, "--guess", "sin(sin(a))", *common, *options.split()))
    assert "sin(sin" not in result["formula"]


def test_held_out_errors_are_weighted(fit_command, cli):
    is_precise = np.arange(200) % 3 > 0
    weights = np.where(is_precise, 1, 1e-8) * (np.arange(200) > 5)
    columns = {"a": A, "y": 3 * A + np.where(is_precise, 0.01, 20) * NOISE, "w": weights}
    outcome = fit_command(columns, "--weights", "w", "--json", "--output", "m.json")
    result = parse_result(outcome)
    assert (result["variables"], result["rows"]) == (["a"], 200)
    assert max(result["held_out"]["rmse"], result["held_out"]["linear_fit"]["rmse"]) < 0.02
    assert "Caution" not in outcome[2]
    page = render_report(cli)
    assert "weighted by w" in page
    assert float(re.search(r"Fitted rows</th><td>\d+</td>\s*<td>([\d.]+)", page)[1]) < 0.02


def render_report(cli, *options):
    status, _, err = cli("report", "m.json", "t.csv", "--output", "r.html", *options)
    assert status == 0, err
    with open("r.html", encoding="utf-8") as page:
        return page.read()


def test_quantile_fit_is_evaluated_by_quantile_loss(fit_command, cli):
    _, out, err = fit_command(
        {"a": A, "y": 9 * A + 3 * NOISE}, "--quantile", "0.9", "--output", "m.json"
    )
    assert "Caution" not in err
    formula, linear = map(float, re.findall(r"quantile loss ([\d.]+)", out))
    assert linear == pytest.approx(formula, rel=0.15)
    assert 75 < float(re.search(r"([\d.]+)% of them lie at or below", out)[1]) <= 100
    page = render_report(cli)
    assert "Quantile loss on held-out rows" in page
    assert "a linear fit does better" not in page


def test_multiple_targets_work_in_every_command(fit_command, cli):
    columns = {"a": A, "b": B, "p": A * B, "q [m]": np.where(np.arange(200) == 7, np.nan, A + B)}
    options = "--target p --target q --json --output m.json --front f.csv"
    result = parse_result(fit_command(columns, *options.split(), evaluations=30000))
    assert [part["size"] for part in result["targets"]] == [3, 3]
    assert (result["rows"], result["r2"]) == (199, pytest.approx(1))
    assert set(pd.read_csv("f.csv")["target"]) == {"p", "q [m]"}
    predicted = pd.read_csv(io.StringIO(cli("predict", "m.json", "t.csv", "--interval")[1]))
    assert predicted.shape == (200, 6)
    np.testing.assert_allclose(predicted[["p", "q [m]"]], np.c_[A * B, A + B])
    assert "--target: p, q [m]" in cli("report", "m.json", "t.csv", "--output", "r.html")[2]
    assert "table differs" not in render_report(cli, "--target", "p")
    assert "double model(" in cli("export", "m.json", "--to", "c", "--target", "q")[1]


def test_text_target_fits_classifier(fit_command, cli):
    result = parse_result(fit_command(CLASSES, "--target", "kind", "--json", "--output", "m.json"))
    held_out = result["held_out"]
    assert result["classes"] == ["=tall", "even", "wide"]
    assert min(held_out["accuracy"], held_out["logistic_regression"]) > 0.85
    assert held_out["commonest_class"] < 0.5
    pd.DataFrame({"b": [1, 4, 2], "a": [4, 1, np.nan]}).to_csv("new.csv", index=False)
    header, *rows = csv.reader(io.StringIO(cli("predict", "m.json", "new.csv")[1]))
    assert header == ["kind", "P(=tall)", "P(even)", "P(wide)"]
    assert [row[0] for row in rows] == ["wide", "'=tall", ""]
    assert sum(map(float, rows[0][1:])) == pytest.approx(1)
    assert f"<b>Held-out rows</b>: {held_out['accuracy']:.1%} right" in render_report(cli)


@pytest.mark.parametrize("options", ["--classify", "--target y --categories y"])
def test_numeric_target_can_be_classified(fit_command, cli, options):
    columns = {"a": A, "b": B, "y": np.where(A > B, 10, 2)}
    _, out, _ = fit_command(columns, *options.split(), "--output", "m.json")
    assert "Above 0 the class is 10, and otherwise 2." in out
    assert re.search(r"this classifier +accuracy (100|9\d)", out)
    constant = cli("predict", "m.json", "t.csv", "--size", "1")[1].splitlines()
    assert (len(constant), len(set(constant))) == (201, 2)


def test_every_class_occurs_in_training_rows(fit_command):
    labels = np.r_[["rare"], np.where(A[1:] > 3.5, "high", "low")]
    options = "--classify --hold-out-percent 90 --json"
    result = parse_result(fit_command({"a": A, "kind": labels}, *options.split()))
    assert (result["classes"], result["held_out"]["rows"]) == (["high", "low", "rare"], 180)


def test_dask_scheduler_result_equals_local_result(fit_command):
    distributed = pytest.importorskip("distributed")
    columns = {"a": A, "y": np.sin(A) + 0.1 * NOISE}
    address = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **address) as cluster:
        result = parse_result(
            fit_command(columns, "--json", "--scheduler", cluster.scheduler_address)
        )
        assert cluster.scheduler.n_tasks > 0
    assert result == parse_result(fit_command(columns, "--json"))


def test_animation_has_multiple_frames(fit_command):
    assert fit_command({"a": A, "y": np.sin(3 * A) + 0.1 * NOISE}, "--animate", "m.gif")[0] == 0
    with Image.open("m.gif") as animation:
        assert animation.n_frames >= 4


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        (CLASSES, "--units", "No header gives a unit"),
        ({"a [m]": A, "y [kg]": B}, "--dimensionless-constants", "no input has mass"),
        ({"a [florps]": A, "y": B}, "--units", "Cannot read the unit 'florps'"),
        (MOTION, "--guess a*speeed", "Did you mean"),
        (MOTION, "--guess a*way*speed", "'way [m]', which is not an input"),
        (CLASSES, "--guess c*kind", "such as `kind==tall`"),
        (MOTION, "--increasing sped", "--increasing: There is no input 'sped'"),
        (MOTION, "--increasing speed --decreasing speed", "cannot be both"),
        (MOTION, "--functions sine", "no built-in function 'sine'"),
        (MOTION, "--cost sin", "as in sin=3"),
        (MOTION, "--forbid sin", "as in sin=exp"),
        (MOTION, "--jobs 0", "count of threads"),
        (MOTION, "--min-value 2 --max-value 1", "less than --max-value"),
        (MOTION, "--quantile 90", "between 0 and 1"),
        (MOTION, "--quantile 0.9 --loss huber", "not with --loss huber"),
        ({"a": A, "y": np.arange(200) - 3}, "--loss relative", "On line 5, column 'y' is zero"),
        ({"a": A, "y": B, "w": np.arange(200) - 1}, "--weights w", "on line 2 is negative"),
        (CLASSES, "--target kind --loss huber", "do not apply"),
        (CLASSES, "--target kind --target a", "the only --target"),
        ({"a": A, "y": ["x"] * 200}, "--classify", "has 1 class"),
        (MOTION, "--description gas", "add --proposer URL"),
        (MOTION, "--animate m.gif", "Choose one with --inputs"),
        ({"a": A, "y": B}, "--animate m.avi", "must end in .gif"),
        (MOTION, "--front no/f.csv", "Cannot write --front"),
        (MOTION, "--front m.json", "would overwrite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_option_names_cause_and_preserves_output_file(
    fit_command, tmp_path, columns, options, cause
):
    (tmp_path / "m.json").write_text(saved := '{"format": "gepkit model"}')
    status, out, err = fit_command(columns, "--output", "m.json", *options.split())
    assert status != 0
    assert cause in err
    assert (out, (tmp_path / "m.json").read_text()) == ("", saved)
