"""Sphinx's settings. `tox -e docs` builds the manual."""

import re
import subprocess
import sys

import gepkit

project, release = "gepkit", gepkit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme, html_title = "furo", "gepkit"
html_show_copyright = False
myst_heading_anchors = 3
myst_enable_extensions = ["substitution"]

autodoc_default_options = {"members": True}
# The manual builds without PyTorch. A mock fails in an annotation such as `Tensor | None`.
autodoc_mock_imports = ["torch", "safetensors", "gepkit.neural.transformer"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
add_module_names = False


# Members that only gepkit's other modules or scikit-learn call.
_INTERNAL_MEMBERS = {
    *(
        "set_fit_request",
        "set_score_request",
        "held_rows",
        "get_class_indices",
        "is_correct",
        "evaluate_held_out_rows",
    ),
    *("key", "slots", "alphabet", "is_input", "has_rnc", "get_adf_index", "get_definition"),
    *("draw_instance", "get_constant"),
    *("has_same_expression", "unshare_constants", "has_reached"),
    *("set_training_metadata", "begin"),
}


def _get_help_block(command):
    text = subprocess.check_output([sys.executable, "-m", "gepkit", command, "--help"], text=True)
    return f"```text\n{text}```\n"


myst_substitutions = {
    "commands": "".join(map(_get_help_block, ["fit", "predict", "export", "report", "train"]))
}


def _convert_docstring_to_rest(app, what, name, obj, options, lines):
    """Show a docstring's `name : meaning` entries as a list under their heading."""
    if what == "module" or (lines and lines[0].startswith("Alias for field")):
        lines.clear()  # A package's docstring is for developers.
    text = re.sub(r"^(\w+)\n-{4,}$", r".. rubric:: \1\n", "\n".join(lines), flags=re.MULTILINE)
    text = re.sub(r"^([\w, ]+) : ", r"`\1`\n    ", text, flags=re.MULTILINE)
    lines[:] = re.sub(r"(\w`)s\b", r"\1\\ s", text).split("\n")  # A plural, as in `Model`s.


def _is_internal_member(app, what, name, obj, skip, options):
    return name in _INTERNAL_MEMBERS or None


def setup(app):
    app.connect("autodoc-skip-member", _is_internal_member)
    app.connect("autodoc-process-docstring", _convert_docstring_to_rest)
