"""Export of models that have several formulas: classifiers and multi-target models."""

import re

import export_runners
import numpy as np
import pytest
from export_runners import ExportJob, execute_program

from gepkit import ClassModel, Model, MultiModel
from gepkit.functions import BUILTINS

ROWS = [[1.0, 2.0], [3.0, 0.5]]
SCORES = [Model.parse(text, ["a", "b"]) for text in ("a - b", "0.25", "b**3/a")]
SPECIAL_LABEL_MODEL = ClassModel(["*/ *) coding: hex", 'two\n"lines"', "=cmd()"], SCORES)


@pytest.mark.parametrize("language", ["python", "numpy", "c", "javascript", "r", "st"])
def test_special_characters_in_labels_are_escaped_in_comments(language, tmp_path):
    source = SPECIAL_LABEL_MODEL.to_code(language)
    assert "The highest wins" in source
    assert 'model_2: "=cmd()"' in source
    run = getattr(export_runners, f"run_{language}")
    np.testing.assert_allclose(
        run([ExportJob("model_2", source, ROWS)], tmp_path)[0], SCORES[2].predict(ROWS)
    )


def test_matlab_entry_function_returns_all_scores(tmp_path):
    (tmp_path / "model.m").write_text(SPECIAL_LABEL_MODEL.to_code("matlab"))
    output = execute_program(
        tmp_path,
        "octave-cli",
        "--norc",
        "--no-history",
        "--eval",
        "printf('%.17g ', model([1 3], [2 .5])')",
    )
    np.testing.assert_allclose(
        np.array(output.split(), float), SPECIAL_LABEL_MODEL.log_odds(ROWS).ravel()
    )


def test_excel_export_has_one_cell_per_class(tmp_path):
    cells = SPECIAL_LABEL_MODEL.to_code("excel").rstrip("\n").split("\t")
    assert "=cmd()" in cells[2].replace('")+N("', "")
    results = export_runners.run_excel([ExportJob("model", cell, ROWS) for cell in cells], tmp_path)
    np.testing.assert_allclose(np.transpose(results), SPECIAL_LABEL_MODEL.log_odds(ROWS))


def test_binary_classifier_comment_names_both_classes():
    source = ClassModel(["good", "bad"], SCORES[:1]).to_code("c")
    assert 'model_bad: "bad"' in source
    assert 'the other class: "good"' in source


def test_latex_export_has_one_equation_per_formula():
    assert r"\operatorname{logit} P\left(\mathrm{bad}\right) &= a - b" in (
        ClassModel(["good", "bad"], SCORES[:1]).to_latex()
    )
    lines = MultiModel(SCORES[:2]).to_code("latex").splitlines()
    assert lines == [r"\begin{aligned}", r"y_{0} &= a - b \\", "y_{1} &= 0.25", r"\end{aligned}"]


def make_bundle_with_columns(names):
    """Return a bundle whose first formula calls every built-in and reads every column."""
    calls = [f"{f.name}({', '.join(['p', 'q'][: f.arity])})" for f in BUILTINS]
    columns = [f"{weight}*`{name}`" for weight, name in enumerate(names, 2)]
    texts = [" + ".join([*calls, "pi*p**3", *columns]), "p*q"]
    return MultiModel([Model.parse(text, ["p", "q", *names]) for text in texts])


@pytest.mark.parametrize("is_bundle", [False, True])
@pytest.mark.parametrize("language", sorted(export_runners.RUNNERS.keys() - {"excel"}))
def test_column_name_does_not_shadow_identifiers_in_generated_source(language, is_bundle, tmp_path):
    identifiers = set(re.findall(r"[A-Za-z_]\w*", make_bundle_with_columns([]).to_code(language)))
    bundle = make_bundle_with_columns(sorted(identifiers - {"p", "q"}))
    rows = np.random.default_rng(0).uniform(0.1, 0.9, (1, len(bundle.inputs)))
    expected = bundle.members[0].predict(rows)
    source = (bundle if is_bundle else bundle.members[0]).to_code(language)
    name = re.search(r"\bmodel_\w*0\b", source)[0] if is_bundle else "model"
    if is_bundle and language == "matlab":  # The file exposes only the function of all results.
        name, expected = "model", bundle.predict(rows)[0]
    (actual,) = export_runners.RUNNERS[language]([ExportJob(name, source, rows.tolist())], tmp_path)
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
