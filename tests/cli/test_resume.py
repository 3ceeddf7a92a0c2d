"""Interrupting and resuming `gepkit fit`."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from gepkit import Model
from gepkit.cli.main import main

FIT = ["fit", "t.csv", "--output", "m.json", "--json", "--seed", "0"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 4, (100, 2)), columns=["a", "b"])
    table["y"] = np.sin(table.a * table.b) + rng.normal(0, 0.05, 100)
    table.to_csv("t.csv", index=False)
    return table


def signal_running_fit(signal_number, directory):
    """Start a long fit, and signal it once it has written its files."""
    options = ["--time", "600", "--front", "f.csv", "--hold-out", "first"]
    command = [sys.executable, "-m", "gepkit", *FIT, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            while not all((directory / name).exists() for name in ("m.json", "f.csv")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            process.send_signal(signal_number)
            return process.communicate()[0], process.returncode
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
class TestSignals:
    def test_resume_after_sigkill_keeps_held_out_rows(self, tmp_path, capsys):
        assert signal_running_fit(signal.SIGKILL, tmp_path) == (b"", -signal.SIGKILL)
        saved = Model.load("m.json")
        assert saved.r2 > 0.3
        assert pd.read_csv("f.csv")["r2"].max() > 0.3
        assert main([*FIT, "--resume", "--evaluations", "10", "--hold-out", "random"]) == 0
        result = json.loads(capsys.readouterr().out)
        assert (result["held_out"]["method"], result["held_out"]["rows"]) == ("first", 20)
        assert Model.load("m.json").rmse < 1.1 * saved.rmse

    def test_sigterm_stops_search_and_writes_result(self, tmp_path):
        out, status = signal_running_fit(signal.SIGTERM, tmp_path)
        assert status == 0
        assert json.loads(out)["formula"] == str(Model.load("m.json"))
        assert "held_out_rmse" in pd.read_csv("f.csv")


def test_resume_rejects_different_data(table, tmp_path, capsys):
    def get_resume_error(*options):
        assert main([*FIT, "--resume", *options]) == 1
        return capsys.readouterr().err

    assert "there is no file m.json" in get_resume_error()
    assert main([*FIT, "--evaluations", "2000"]) == 0
    saved = (tmp_path / "m.json").read_bytes()
    assert "it predicts y, not a" in get_resume_error("--target", "a")
    assert "its inputs are a, b, not a" in get_resume_error("--inputs", "a")
    table[::-1].to_csv("t.csv", index=False)
    assert "a table with other rows" in get_resume_error()
    assert (tmp_path / "m.json").read_bytes() == saved


def test_resume_without_split_record_holds_out_no_rows(capsys):
    model = Model.parse("sin(a*b)", ["a", "b"])
    model.target = "y"
    model.save("m.json")
    for _ in range(2):
        assert main([*FIT, "--resume", "--evaluations", "10"]) == 0
        result = json.loads(capsys.readouterr().out)
        assert result["held_out"] is None
        assert result["r2"] > 0.98


def test_interrupted_resume_keeps_models_of_unstarted_targets(monkeypatch):
    options = [*FIT, "--target", "y", "--target", "a", "--inputs", "b"]
    pd.read_csv("t.csv").assign(a=lambda t: np.exp(np.sin(t.b**2)) + t.a / 100).to_csv(
        "t.csv", index=False
    )
    assert main([*options, "--evaluations", "2000", "--guess", "exp(sin(b**2))"]) == 0
    assert Model.load("m.json")["a"].r2 > 0.999
    monkeypatch.setattr("gepkit.cli.fit.search._ProgressCallback.__call__", lambda *_: True)
    assert main([*options, "--resume"]) == 0
    assert Model.load("m.json")["a"].r2 > 0.999
