"""The output of `gepkit fit`, and its choice of held-out rows."""

import json

import numpy as np
import pytest

from gepkit import Model
from gepkit.cli.main import main

ROWS = [(1.5 + n, 0.25 * (n % 5 + 1), (1.5 + n) * (n % 5 + 1)) for n in range(20)]
CSV = "flow rate,größe,load\n" + "".join(f"{a},{b},{c}\n" for a, b, c in ROWS)


@pytest.fixture
def fit_command(tmp_path, capsys):
    def run_command(*arguments, content=CSV):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8")
        status = main(["fit", str(tmp_path / "table.csv"), "--evaluations", "50000", *arguments])
        return status, *capsys.readouterr()

    return run_command


def test_fit_prints_front_and_formula(fit_command):
    status, out, err = fit_command("--seed", "0")
    assert status == 0
    assert out.split()[:4] == ["size", "RMSE", "R2", "formula"]
    assert out.splitlines()[-1] == "load = 4*größe*`flow rate`"
    assert "exact fit" in err


def test_output_includes_standard_errors_of_constants(fit_command):
    content = "x,y\n" + "".join(f"{x},{2.713 * x + 0.05 * (-1) ** x}\n" for x in range(1, 41))
    _, out, _ = fit_command("--seed", "0", "--json", content=content)
    (constant,) = json.loads(out)["constants"]
    assert constant["value"] == pytest.approx(2.713, abs=1e-3)
    assert constant["standard_error"] == pytest.approx(0.05 / 22140**0.5, rel=0.2)
    assert f"{constant['value']} +/- 0.0003" in fit_command("--seed", "0", content=content)[1]


def test_json_output_matches_saved_model(fit_command, tmp_path):
    saved = tmp_path / "model.json"
    _, out, _ = fit_command("--target", "größe", "--seed", "0", "--json", "--output", str(saved))
    result = json.loads(out)
    assert result["formula"] == str(Model.load(saved)) == "0.25*load/`flow rate`"
    assert (result["size"], result["rows"], result["r2"]) == (5, 20, pytest.approx(1))
    assert result["front"][-1]["formula"] == result["formula"]


@pytest.mark.parametrize(
    ("arguments", "content", "cause"),
    [
        (["--target", "lod"], CSV, "Did you mean 'load'"),
        (["--ignore", "flow rate", "größe"], CSV, "no column of numbers to predict"),
        (["--output", "no/such/directory/model.json"], CSV, "Cannot write"),
        (["--output", "."], CSV, "Cannot write --output ."),
        (["--hold-out", "last", "--hold-out-percent", "95"], CSV, "Cannot hold out 19 of 20"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_error_names_cause(fit_command, arguments, content, cause):
    status, out, err = fit_command(*arguments, content=content)
    assert (status, out) == (1, "")
    assert cause in err


def test_classify_rejects_continuous_target(fit_command):
    status, _, err = fit_command(
        "--classify", content=CSV + "".join(f"{n},1,{n}.5\n" for n in range(9))
    )
    assert status == 1
    assert "does not hold classes" in err


def test_missing_file_and_out_of_range_seed_are_rejected(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "no.csv")]) == 1
    assert capsys.readouterr().err.endswith("no.csv: No such file or directory.\n")
    with pytest.raises(SystemExit):
        main(["fit", "no.csv", "--seed", str(2**32)])
    assert "--seed: must be an integer from 0 to 4294967295" in capsys.readouterr().err


def test_output_path_equal_to_input_is_rejected(fit_command, tmp_path):
    assert "would overwrite" in fit_command("--output", str(tmp_path / "table.csv"))[2]


def make_noisy_table(last_rows_offset=0):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 100)
    y = 3 * x**2 + rng.normal(0, 0.2, 100) + last_rows_offset * (np.arange(100) >= 80)
    return x, y, "time,x,y\n" + "".join(f"{t},{x[t]},{y[t]}\n" for t in range(100))


def test_last_rows_of_time_series_are_held_out(fit_command):
    x, y, content = make_noisy_table(last_rows_offset=50)
    _, out, err = fit_command("--seed", "0", "--json", content=content)
    result = json.loads(out)
    assert result["formula"] == "3*x**2"
    assert (result["rows"], result["held_out"]["rows"]) == (100, 20)
    assert result["r2"] == pytest.approx(1 - np.mean((y - 3 * x**2) ** 2) / np.var(y))
    assert result["held_out"]["rmse"] == pytest.approx(50, rel=0.01)
    assert result["ranges"]["time"] == [0, 79]
    assert "the last 20, as 'time' puts them in order" in err
    assert "Caution: The held-out error is" in err


def test_held_out_errors_are_printed_with_linear_baseline(fit_command):
    options = ("--seed", "0", "--hold-out", "random", "--hold-out-percent", "30")
    _, out, err = fit_command(*options, content=make_noisy_table()[2])
    formula, linear, interval = out.split("On 30 random rows of 100")[1].splitlines()[1:4]
    assert float(formula.split()[3]) == pytest.approx(0.2, rel=0.3)
    assert float(linear.split()[4]) > 2
    assert 0.3 < float(interval.split("95% prediction interval: +/-")[1]) < 0.8
    assert "Caution" not in err


def test_hold_out_none_fits_all_rows(fit_command):
    _, out, _ = fit_command(
        "--hold-out", "none", "--json", "--seed", "0", content=make_noisy_table()[2]
    )
    result = json.loads(out)
    assert (result["held_out"], result["ranges"]["time"]) == (None, [0, 99])


@pytest.mark.parametrize(
    ("format_time", "expected"),
    [
        (lambda n: f"2026-03-{1 + n // 10:02} 10:{n % 10:02}", "the last 12"),
        (lambda n: f"{1 + n % 28}.{1 + n // 28}.2026", "the last 12"),
        (lambda n: f"{3 - n // 28}/{28 - n % 28}/2026", "the first 12"),
        (lambda n: f"{n / 4}", "the last 12"),
        (lambda n: f"2026-03-{1 + n * 11 % 28:02}", "12 at random"),
    ],
)
def test_ignored_time_column_determines_split(fit_command, format_time, expected):
    content = "Time,x,y\n" + "".join(
        f"{format_time(n)},{n * 7 % 13},{n * 7 % 13}\n" for n in range(60)
    )
    assert f"Holding out {expected}" in fit_command("--ignore", "Time", content=content)[2]


def test_no_arguments_print_help(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "Turn a table into a formula" in capsys.readouterr().out
