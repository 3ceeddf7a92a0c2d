"""The protocol of the benchmark that compares guides."""

import json
from contextlib import closing

import numpy as np
import pytest

pytest.importorskip("torch")

from guide_cells import Prover, RowRanges, RowSplits
from guide_table import rebuild_table
from guides import compare_guides
from known_laws import make_law

from gepkit import Model

LAW = make_law("bell", "exp(-t**2/2)/sqrt(2*pi)/(4*pi*r)", "t:1:3;r:1:2")
SMALL_RANGES = RowRanges(range(200), range(200, 400), range(400, 600))


def test_row_splits_are_disjoint_and_reporting_rows_are_read_once():
    rows = RowSplits(LAW._replace(noise=0.1), RowRanges(), np.random.default_rng(0))
    splits = rows.search, rows.refinement, (reporting := rows.read_reporting_rows())
    assert len(np.unique(np.concatenate([inputs for inputs, _ in splits]), axis=0)) == 120_000
    assert np.array_equal(reporting[1], LAW(reporting[0]))
    with pytest.raises(RuntimeError, match="already been read"):
        rows.read_reporting_rows()


@pytest.mark.parametrize(
    "overlapping",
    [{"search": range(201)}, {"reporting": range(5, 6)}, {"reporting": range(399, 600)}],
)
def test_overlapping_ranges_raise_value_error(overlapping):
    with pytest.raises(ValueError, match="overlap"):
        RowSplits(LAW, SMALL_RANGES._replace(**overlapping), np.random.default_rng(0))


def test_prover_requires_symbolic_identity_within_timeout():
    exact_model = Model.parse("0.031746817967120484/(x1*exp(0.5*x0**2))")
    with closing(Prover()) as prover:
        assert prover.prove_identity(exact_model, LAW) == "proved"
        for inexact_text in (
            "0.03174682/(x1*exp(0.5*x0**2))",
            "0.031746817967120484/(x1*exp(0.5000001*x0**2))",
        ):
            assert prover.prove_identity(Model.parse(inexact_text), LAW) == "not proved"
        prover._timeout = 0
        assert prover.prove_identity(exact_model, LAW) == "timed out"


def test_comparison_resumes_and_verifies_its_manifest(tmp_path):
    (laws := tmp_path / "laws.csv").write_text("name,formula,variables\na/b,a**2/b,a:1:2;b:1:2\n")
    output_directory = tmp_path / "out"
    table = compare_guides(laws, output_directory, None, 2000, [0.0], 1, SMALL_RANGES)
    assert all(f"| {arm} | 1 | 1 | 1 | 0 |" in table for arm in ("no guide", "PIGP", "DPO", "GRPO"))
    assert rebuild_table(output_directory) == table
    deleted, *remaining = sorted(output_directory.glob("records/*"))
    deleted.unlink()
    with pytest.raises(SystemExit, match="is missing"):
        rebuild_table(output_directory)
    original_bytes = [path.read_bytes() for path in remaining]
    assert compare_guides(
        laws, output_directory, None, 2000, [0.0], 1, SMALL_RANGES
    ) == rebuild_table(output_directory)
    assert [path.read_bytes() for path in remaining] == original_bytes
    deleted.write_text(json.dumps(json.loads(deleted.read_bytes()) | {"r2": 0.5}))
    with pytest.raises(SystemExit, match="does not match the manifest"):
        rebuild_table(output_directory)
    with pytest.raises(SystemExit, match="other settings"):
        compare_guides(laws, output_directory, None, 3000, [0.0], 1, SMALL_RANGES)
