import csv
import json
import pickle
from pathlib import Path

import fits
import numpy as np
import pytest

from gepkit import Model
from gepkit.model.bundles import MultiModel
from gepkit.model.front import Constant, FittedModel, Front

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format_1.json"
DOCUMENT = json.loads(FORMAT_1.read_text())
SPEED = {"input": "speed"}
WIDE_FRONT = {"inputs": ["speed", *map(str, range(250))], "formulas": [{"symbols": [SPEED]}] * 200}


def make_file_with_fields(**fields):
    return json.dumps(DOCUMENT | {"chosen": 0, "formulas": [DOCUMENT["formulas"][-1] | fields]})


def make_file_with_symbols(symbols, formula_count=1):
    return json.dumps(DOCUMENT | {"chosen": 0, "formulas": [{"symbols": symbols}] * formula_count})


def test_format_1_file_loads():
    model = Model.load(FORMAT_1)
    assert (str(model), model.target) == ("2.37*speed**2/`w/c ratio`", "load")
    assert model.ranges["speed"] == pytest.approx((1, 4), abs=0.05)
    assert model.constants == [(2.37, 0.0021, "c0")]
    assert model.covariance is None
    assert [member.size for member in model.front] == [1, 2, 6]
    assert model.evidence.errors.rmse == pytest.approx(0.1, rel=0.2)
    X, y = fits.make_table()
    held_out = model.evidence.holdout.get_mask_for_table(X.to_numpy(), y.to_numpy())
    assert list(held_out.nonzero()[0]) == list(range(0, 200, 5))


@pytest.mark.parametrize("hold_out", [True, False])
def test_fitted_model_round_trips_with_its_front(tmp_path, hold_out):
    front = fits.make_front(*fits.make_table(), hold_out)
    front.chosen.save(tmp_path / "model")
    for loaded in (Model.load(tmp_path / "model"), pickle.loads(pickle.dumps(front.chosen))):
        assert loaded.front.chosen is loaded
        assert list(map(vars, loaded.front)) == list(map(vars, front))


def test_constant_names_and_covariance_round_trip(tmp_path):
    model = fits.make_front(*fits.make_table()).chosen
    model.constants = [Constant(2.37, 0.1, "gain"), Constant(1.5, np.inf, "offset")]
    model.covariance = np.array([[0.01, np.nan], [np.nan, np.inf]])
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded.constants == model.constants
    np.testing.assert_array_equal(loaded.covariance, model.covariance, strict=True)
    model.covariance = np.eye(3)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="covariance"):
        Model.load(tmp_path / "model")


def test_load_selects_front_member_by_size(tmp_path):
    Model.load(FORMAT_1, size=2).save(tmp_path / "model")
    assert str(Model.load(tmp_path / "model")) == "speed**2"
    with pytest.raises(ValueError, match=r"no formula of size 3. Its sizes are: 1, 2, 6"):
        Model.load(tmp_path / "model", size=3)


def test_save_preserves_file_permissions(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    mode = path.stat().st_mode
    Model.parse("a").save(path)
    assert path.stat().st_mode == mode


def test_file_contains_no_training_values(tmp_path):
    X, y = fits.make_table()
    fits.make_front(X, y).chosen.save(tmp_path / "model")
    content = (tmp_path / "model").read_text()
    assert not any(repr(value) in content for value in y)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": "gepk', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not a gepkit model"),
        (" " * 17 * 2**20, "limit of 16 MB"),
        (json.dumps(DOCUMENT | {"version": 99}), "needs a newer gepkit"),
        (json.dumps(DOCUMENT | {"kind": "forest"}), "contains a 'forest' model"),
        (json.dumps(DOCUMENT | {"chosen": 3}), "damaged: chosen"),
        (json.dumps(DOCUMENT | {"ranges": {"speed": [2, 1]}}), "damaged: ranges"),
        (json.dumps(DOCUMENT | {"holdout": {}}), "damaged: method must be of type str"),
        (json.dumps(DOCUMENT | {"kind": "targets", "members": []}), "one or more models"),
        (make_file_with_fields(rmse="low"), "rmse must be of type float, not 'low'"),
        (make_file_with_fields(constants=[{"value": 1}]), "standard_error must be"),
        (make_file_with_fields(covariance=[[1, 2]]), "covariance must be 1 by 1"),
        (make_file_with_fields(held_out_errors=None), "held_out_errors must be"),
        (make_file_with_fields(interval={"level": 2, "offset": 0, "share": 0}), "level < 1"),
        (make_file_with_symbols([{"input": "b"}]), "'b', which is not one of its inputs"),
        (make_file_with_symbols([{"function": "mul"}, SPEED]), "ends before"),
        (make_file_with_symbols([SPEED, SPEED]), "left over"),
        (make_file_with_symbols([{"function": "system"}]), "no built-in"),
        (make_file_with_symbols([{"function": "neg"}] * 200 + [SPEED]), "limit of 200 levels"),
        (make_file_with_symbols([SPEED] * 50_001), "limit of 50,000"),
        (make_file_with_symbols([SPEED], 501), "limit of 500 formulas"),
        (
            json.dumps(DOCUMENT | {"kind": "targets", "members": [WIDE_FRONT] * 200}),
            "10,000,000 inputs",
        ),
    ],
    ids=lambda value: value[:20].strip(),
)
def test_load_rejects_invalid_file(tmp_path, content, message):
    (tmp_path / "model").write_text(content)
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        Model.load(tmp_path / "model")


def test_save_rejects_formula_over_depth_limit(tmp_path):
    deepest = Model.parse("-" * 199 + "a")
    deepest.save(tmp_path / "model")
    with pytest.raises(ValueError, match="limit of 200 levels"):
        Model([deepest.formula[0], *deepest.formula], "a").save(tmp_path / "model")
    assert Model.load(tmp_path / "model") == deepest


def test_model_with_1500_targets_round_trips(tmp_path):
    MultiModel([Model.parse(f"{index}*a") for index in range(1500)]).save(tmp_path / "model")
    assert Model.load(tmp_path / "model").predict([[2.0]])[0, 1499] == 2998


def test_save_rejects_front_over_size_limit(tmp_path):
    models = [FittedModel([float(index)], "a") for index in range(501)]
    with pytest.raises(ValueError, match=r"Cannot save .*limit of 500 formulas"):
        Front(models, models[0]).chosen.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_legacy_holdout_reports_excluded_outliers(tmp_path):
    holdout = DOCUMENT["holdout"] | {"outliers": "5 7"}
    (tmp_path / "model").write_text(json.dumps(DOCUMENT | {"holdout": holdout}))
    for _ in range(2):
        model = Model.load(tmp_path / "model")
        assert str(model.evidence.holdout) == "40 random rows of 200 (less 1 outlier(s))"
        model.save(tmp_path / "model")


def test_front_csv_escapes_cells_after_semicolons(tmp_path):
    fits.make_front(*fits.make_table(names=("a;=cmd();", "b\n+1", "c"))).to_csv(
        tmp_path / "front.csv"
    )
    text = (tmp_path / "front.csv").read_text()
    assert "cmd()" in text
    assert not any(cell.startswith(("=", "+")) for cell in text.replace("\n", ";").split(";"))


def test_rmse_whose_square_overflows_round_trips(tmp_path):
    front = fits.make_front(*fits.make_table())
    front.chosen.rmse = 1e308
    front.chosen.save(tmp_path / "model.json")
    assert Model.load(tmp_path / "model.json").rmse == 1e308


def test_front_csv_has_full_precision_and_escaped_formulas(tmp_path):
    front = fits.make_front(*fits.make_table(names=("=cmd()", '@a,"b"\n1', "c")))
    front.to_csv(tmp_path / "front.csv")
    with open(tmp_path / "front.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert list(front.to_records()[0]) == list(rows[0])
    assert [row["formula"] for row in front.to_records()] == list(map(str, front))
    assert [row["chosen"] for row in rows] == ["0", "0", "1"]
    for row, model in zip(rows, front, strict=True):
        assert row["formula"][0] not in "=+-@\t\r"
        assert Model.parse(row["formula"], model.inputs) == model
        assert float(row["rmse"]) == model.rmse
        assert float(row["held_out_r2"]) == model.evidence.errors.r2
