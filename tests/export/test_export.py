"""The exported text and the export errors. test_exported_code.py runs the code."""

import pickle
import random
import re
import subprocess
import sys
from pathlib import Path
from types import MappingProxyType
from xml.etree import ElementTree

import numpy as np
import pytest
import sympy
from matplotlib.mathtext import MathTextParser
from test_exported_code import (
    INPUTS,
    ROWS,
    SIGMOID,
    SPECIAL_NAMES,
    make_nested_tree,
    make_random_tree,
)

from gepkit import Model
from gepkit.cli.main import main
from gepkit.export import LANGUAGES
from gepkit.export.language import Language
from gepkit.export.mathml import typeset_formula
from gepkit.export.writer import SourceWriter
from gepkit.formula.expression import Call, flatten_tree, make_call
from gepkit.formula.text import MAX_DEPTH
from gepkit.functions import BUILTINS, BY_NAME, Builtin

CODE_LANGUAGES = [language for language in LANGUAGES if language != "latex"]
MODEL_PATH = Path(__file__).parents[1] / "stored" / "format_1.json"


def make_model(tree, inputs=INPUTS):
    return Model(flatten_tree(tree), inputs)


def test_c_export_is_one_function_of_the_used_variables():
    assert Model.parse("2*x2^2 - sin(x0)/3").to_code("c") == (
        "#include <math.h>\n\n"
        "double model(double x0, double x2)\n{\n    return 2.0 * (x2 * x2) - sin(x0) / 3.0;\n}\n"
    )


def test_excel_export_is_one_formula_with_a_cell_legend():
    assert Model.parse('-`a "b"`^2 + 0.12345678901234568*c').to_code("Excel", "y") == (
        '=-(A2^2)+(0.123456789012346-3.2E-16)*B2+N("y(A2 = a ""b"", B2 = c)")\n'
    )


def test_excel_literals_of_15_digits_sum_to_the_exact_value():
    rng = random.Random(0)
    for value in (rng.random() * 10 ** rng.randint(-200, 200) for _ in range(300)):
        formula = Model([value], []).to_code("excel").partition("+N(")[0]
        literals = re.findall(r"([-+]?[\d.]+)(E[-+]\d+)?", formula)
        assert sum(float(digits + exponent) for digits, exponent in literals) == value
        assert all(len(re.sub(r"\D", "", digits).strip("0")) <= 15 for digits, _ in literals)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (make_nested_tree("sin", 66), "limit of 64 nested calls"),
        (make_nested_tree("protected_log", MAX_DEPTH), "8,192 characters"),
        (make_call("mul", "a", 1e-310), "outside Excel's range"),
        (make_call("min", "a", make_call("div", 1.0, 0.0)), "always inf"),
    ],
    ids=["calls", "length", "range", "infinity"],
)
def test_formula_exceeding_excel_limits_raises_value_error(tree, message):
    with pytest.raises(ValueError, match=message):
        make_model(tree).to_code("excel")


def test_excel_column_letters_continue_after_z():
    code = Model.parse("+".join(f"x{i}" for i in range(28))).to_code("excel")
    assert "+Z2+AA2+AB2+N(" in code


def test_column_names_are_sanitised_and_listed_in_comments():
    names = ["w/c ratio", "humidity %", "Größe", "Δt (µs)", "double", "w_c_ratio", "2nd"]
    code = Model.parse("+".join(f"`{name}`" for name in names)).to_code("c")
    assert re.findall(r"double (\w+)[,)]", code) == [
        *("w_c_ratio_arg", "humidity_percent", "Grosse", "Delta_t_mu_s"),
        *("double_arg", "w_c_ratio", "x_2nd"),
    ]
    assert re.findall(r'/\* \w+: "(.*)" \*/', code) == [n for n in names if n != "w_c_ratio"]


@pytest.mark.parametrize("language", CODE_LANGUAGES)
@pytest.mark.parametrize("name", ["<script>", "=cmd()"])
def test_markup_in_column_name_occurs_only_in_string_literals(language, name):
    code = Model.parse(f"2*`{name}`").to_code(language)
    assert name in code
    assert name not in re.sub(r"""(["']).*\1""", "", code)


def test_javascript_export_escapes_html_closing_tags():
    assert not re.search("</|<!", Model.parse("`</script><!--`").to_code("js"))


@pytest.mark.usefixtures("dot_program")
@pytest.mark.parametrize(
    ("name", "expected"),
    [("<script>", "<script>"), ("=cmd()", "=cmd()"), ("a\0b\1", r"a\x00b\x01"), ("x" * 20_000, "")],
    ids=["script", "cmd", "controls", "long"],
)
def test_column_name_is_escaped_and_truncated_in_drawing(name, expected):
    svg = ElementTree.fromstring(make_model(name, [name]).to_graphviz().pipe(format="svg"))
    assert svg.find(".//{*}text").text == (expected or "x" * 500 + "...")
    assert svg.find(".//{*}script") is None


@pytest.mark.parametrize(
    ("language", "name"),
    [("c", "double"), ("c", "sin"), ("python", "my model"), ("st", "Time"), ("r", ""), ("js", "2")],
)
def test_invalid_function_name_error_suggests_a_valid_name(language, name):
    with pytest.raises(ValueError, match="not a valid function name") as error_info:
        Model.parse("a").to_code(language, name)
    suggested = re.search(r"Try '(\w+)'", str(error_info.value))[1]
    assert suggested in Model.parse("a").to_code(language, suggested)


def test_language_subclass_defines_syntax_and_builtin_spellings():
    class Lua(Language):
        key, title, reserved_words = "lua", "Lua", "end local"
        spellings = MappingProxyType({"pow": "{0}^{1}", "square": "{0}^2"})
        comment, library_prefix = "-- {}", "math."
        header, footer = "function {name}({arguments})", "end"

    model = Model.parse("sin(end)^(math + 1) - (-end)^2")
    assert SourceWriter(Lua(), {"f": model.formula}, model.variables, None).write_file() == (
        '-- end_arg: "end"\n'
        '-- math_arg: "math"\n'
        "function f(end_arg, math_arg)\n"
        "  return math.sin(end_arg)^(math_arg + 1) - (-end_arg)^2\n"
        "end\n"
    )


def test_mathml_escapes_target_variable_and_function_names():
    formula = (Builtin("<f>", 1, np.sign), "a<wbr>&b")
    elements = map(ElementTree.fromstring, typeset_formula("</math>", formula, ()))
    texts = ["".join(element.itertext()) for element in elements]
    assert texts == ["</math>=", "<f>(a<wbr>&b)"]


def test_language_aliases_resolve_and_unknown_language_raises():
    model = Model.parse("a")
    assert model.to_code("Structured Text") == model.to_code("IEC 61131-3") == model.to_code("st")
    with pytest.raises(ValueError, match=r"'rust'\. Choose from: python, "):
        model.to_code("rust")


@pytest.mark.parametrize("language", CODE_LANGUAGES)
def test_custom_function_without_spellings_raises_value_error(language):
    with pytest.raises(ValueError, match="'sin', which is not a built-in"):
        make_model(Call(Builtin("sin", 1, np.sign), ("a",))).to_code(language)


def test_custom_spellings_are_parenthesised_after_pickle_round_trip():
    spellings = {"default": "hypot({0}, {1})", "c r": "{0} - 2 * {1}", "latex": r"\|{0}, {1}\|"}
    custom = Call(
        Builtin("custom", 2, np.hypot, spellings=spellings), ("a", make_call("add", "b", "c"))
    )
    model = pickle.loads(pickle.dumps(make_model(make_call("mul", custom, "a"))))
    assert "return (a - 2 * (b + c)) * a;" in model.to_code("c")
    assert "return Math.hypot(a, b + c) * a;" in model.to_code("javascript")


def test_invalid_default_spelling_error_names_the_function():
    custom = Builtin("custom", 1, np.sign, spellings={"default": "2*{1}"})
    with pytest.raises(ValueError, match="Invalid default spelling of 'custom'"):
        make_model(Call(custom, ("a",))).to_code("c")


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("2.5*x0*x1^2", r"2.5\,x_{0}\,x_{1}^{2}"),
        ("a + -3*b - -c", r"a - 3\,b + c"),
        ("a - (b - c)*-2", r"a - \left(b - c\right)\,\left(-2\right)"),
        ("a - (-b + c)", r"a - \left(-b + c\right)"),
        ("-(a + b)*c", r"-\left(a + b\right)\,c"),
        ("(-a + b)/c", r"\frac{-a + b}{c}"),
        ("-a/(b + c)", r"-\frac{a}{b + c}"),
        ("-a^2 + (-a)^2", r"-a^{2} + \left(-a\right)^{2}"),
        ("(a/b)^(c + 1)", r"\left(\frac{a}{b}\right)^{c + 1}"),
        ("(a^b)^c*1.5e-7", r"\left(a^{b}\right)^{c} \cdot 1.5 \times 10^{-7}"),
        ("a/(0.4561 - 0.45640000000000003)", r"\frac{a}{0.4561 - 0.45640000000000003}"),
        ("mass*exp(a)", r"\mathrm{mass} \cdot \exp\left(a\right)"),
        ("1e20^a", r"\left(10^{20}\right)^{a}"),
        ("2*(1/3)*pi", r"2 \cdot \frac{1}{3}\,\pi"),
        (
            "sin(theta)^2*sqrt(abs(T_in))",
            r"\sin^{2}\left(\theta\right)\,\sqrt{\left|T_{\mathrm{in}}\right|}",
        ),
        ("log(mass*speed)", r"\ln\left(\mathrm{mass} \cdot \mathrm{speed}\right)"),
        ("`w/c`^2 + `a-b`", r"\left(\mathrm{w/c}\right)^{2} + \left(\mathrm{a{-}b}\right)"),
        ("x1 + x_1 + `pi` + µ", r"\mathrm{x1} + \mathrm{x\_1} + \mathrm{pi} + \mu"),
        (r"`\input{x} 5%`", r"\mathrm{{\backslash}input\{x\}\ 5\%}"),
        ("protected_div(a, 0.1 + b)", r"\operatorname{protected\_div}\left(a, 0.1 + b\right)"),
    ],
)
def test_to_latex_returns_expected_text(text, latex):
    assert Model.parse(text).to_latex() == latex


def test_latex_export_includes_equation_name_and_custom_function_name():
    latex = make_model(Call(SIGMOID, ("a",))).to_code("latex", "rho")
    assert latex == r"\rho = \operatorname{sigmoid}\left(a\right)"


@pytest.mark.filterwarnings("ignore:Glyph")
def test_latex_export_is_valid_matplotlib_mathtext():
    rng = random.Random(0)
    models = [make_model(Call(f, tuple(INPUTS[: f.arity]))) for f in BUILTINS]
    models += [make_model(make_random_tree(rng, 3)) for _ in range(10)]
    names = {name[:20] for names in SPECIAL_NAMES for name in names} | {
        "#&~^`°²",
        "a:b,c;[d]|!@",
        "a ",
        "a#b&c",
    }
    models += [
        make_model(make_call("square", name), [name])
        for name in sorted(names)
        if not name.isalnum()
    ]
    parser = MathTextParser("path")
    for model in models:
        assert parser.parse(f"${model.to_latex()}$").width > 0


def list_exporters(model):
    exporters = [lambda language=language: model.to_code(language) for language in LANGUAGES]
    return [*exporters, model.to_latex, model.to_sympy, model.to_graphviz]


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 20_000])
def test_exceeding_max_depth_raises_in_parser_and_exporters(depth):
    model = Model([BY_NAME["neg"]] * (depth - 1) + ["a"], ["a"])
    texts = ["-" * (depth - 1) + "a", "a" + "+a" * (depth - 1), "abs(" * depth + "a" + ")" * depth]
    for action in [
        *list_exporters(model),
        *(lambda t=text: Model.parse(t[:99_999]) for text in texts),
    ]:
        with pytest.raises(ValueError, match=f"limit of {MAX_DEPTH} levels"):
            action()


def test_parser_and_exporters_accept_max_depth():
    model = make_model(make_nested_tree("sub", MAX_DEPTH, "b"), ["b", "a"])
    assert Model.parse(str(model)) == model
    assert all(export() is not None for export in list_exporters(model))


@pytest.mark.parametrize("language", [language for language in LANGUAGES if language != "excel"])
def test_export_length_is_linear_in_nesting_depth(language):
    for function in BUILTINS:
        shallow_length, deep_length = (
            len(
                make_model(make_nested_tree(function, depth, *"b" * (function.arity - 1))).to_code(
                    language
                )
            )
            for depth in (20, 40)
        )
        assert deep_length < 2.5 * shallow_length, function


@pytest.mark.parametrize("function", ["tanh", "min", "max", "protected_sqrt"])
def test_to_sympy_matches_predict_for_deep_nesting(function):
    other_arguments = [make_call("sin", "b")] * (BY_NAME[function].arity - 1)
    model = make_model(make_call("add", make_nested_tree(function, 40, *other_arguments), "b"))
    values = dict(zip(sympy.symbols("a b c"), map(sympy.Float, ROWS[-1]), strict=True))
    assert float(model.to_sympy().xreplace(values)) == pytest.approx(model.predict(ROWS)[-1], 1e-12)


def test_to_sympy_preserves_protection_inside_placeholders():
    model = Model.parse(
        "sin(2 - protected_div(b, protected_log(protected_div(b, cos(exp(a)) - 1) - 1)))"
    )
    function = sympy.lambdify(sympy.symbols("a b"), model.to_sympy(), "math")
    rows = [[0.5, 2.0], [-800.0, 2.0], [0.5, 0.0]]
    expected = model.predict(np.flip(rows, axis=1))
    assert [function(*row) for row in rows] == pytest.approx(expected, 1e-12)


def test_to_sympy_rejects_expression_of_exponential_size():
    with pytest.raises(ValueError, match="nested too deeply for SymPy"):
        make_model(make_nested_tree("protected_log", 60)).to_sympy()


def test_export_command_selects_front_member_by_size(capsys):
    path = MODEL_PATH
    smallest = Model.load(path).front[0].size
    assert main(["export", str(path), "--to", "c"]) == 0
    output = capsys.readouterr().out
    assert output == Model.load(path).to_code("c")
    assert main(["export", str(path), "--to", "r", "--size", str(smallest), "--name", "f"]) == 0
    assert capsys.readouterr().out == Model.load(path, smallest).to_code("r", "f")
    assert Model.load(path, smallest) != Model.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--to", "cobol"], "Choose from"), (["--to", "c", "--size", "99"], "99")],
)
def test_export_command_reports_invalid_arguments(capsys, arguments, message):
    assert main(["export", str(MODEL_PATH), *arguments]) == 1
    output = capsys.readouterr()
    assert (output.out, message in output.err) == ("", True)


def test_export_does_not_import_slow_libraries():
    program = (
        "import sys, gepkit; m = gepkit.Model.parse('sin(x0)'); m.to_code('sympy'); m.to_latex();"
        "libraries = {'numba', 'sympy', 'sklearn', 'pandas', 'matplotlib', 'pint', 'graphviz'};"
        "print(libraries & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
