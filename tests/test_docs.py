"""The code in the README and the manual runs, and the command line prints the documented output."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gepkit.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def join_code_blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))


def list_pages(language):
    return [page for page in PAGES if join_code_blocks(page, language)]


@pytest.mark.parametrize("page", list_pages("python"))
def test_python_code_blocks_run(page, tmp_path, monkeypatch, request):
    code = join_code_blocks(page, "python")
    if "gepkit.neural" in code:
        pytest.importorskip("torch")
    if "export_expression_tree" in code:
        request.getfixturevalue("dot_program")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("gcc")), reason="needs bash and gcc")
def test_command_line_tutorial_output_matches_the_page(tmp_path):
    page = "tutorial-command-line.md"
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    prelude = 'set -eo pipefail; exec 2>&1; gepkit() { "$PYTHON" -m gepkit "$@"; }\n'
    process = subprocess.run(
        ["bash", "-c", prelude + join_code_blocks(page, "sh")],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    # Another CPU may find an equivalent formula, so only the messages must match exactly.
    expected_output = join_code_blocks(page, "text")
    messages = expected_output[: expected_output.index("On 12 random rows")].splitlines()
    assert [line for line in messages if line not in process.stdout] == [], process.stdout
    outputs = expected_output, process.stdout
    for prefix in (r"this formula .* R2 ", r"\nDrop \[kPa\]\n"):
        expected, actual = (float(re.search(prefix + r"(\S+)", text)[1]) for text in outputs)
        assert actual == pytest.approx(expected, rel=0.005)
    assert "C gives" in process.stdout


def test_documented_commands_have_valid_options():
    """The commands are only parsed, since most need a file, a server or a long run."""
    text = "".join(join_code_blocks(page, "sh") for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^gepkit ([^|\n]*)", text, re.MULTILINE)
    assert commands
    for command in commands:
        assert build_parser().parse_args(shlex.split(command, comments=True)).run
