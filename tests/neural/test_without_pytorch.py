"""PyTorch is an extra, and loads only for a guide."""

import subprocess
import sys

import pytest
from searching import X, fit_estimator

PROGRAM = """
import sys
from gepkit import SymbolicRegressor
from gepkit.cli.main import main

rows = [[1], [2], [4]], [1, 4, 16]
SymbolicRegressor(max_evaluations=100, verbose=False).fit(*rows)
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    SymbolicRegressor(guide="transformer").fit(*rows)
except ImportError as error:
    print(error)
sys.exit(main(["train", "unwritten"]))
"""


def test_missing_torch_error_names_the_extra(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert ".[neural]" in process.stdout and ".[neural]" in process.stderr


@pytest.mark.parametrize("guide", ["transfomer", True, ["grpo"]])
def test_unknown_guide_raises_value_error(guide):
    with pytest.raises(ValueError, match="one of 'transformer', 'dpo', 'grpo', 'policy'"):
        fit_estimator(X, X[:, 0], guide=guide)
