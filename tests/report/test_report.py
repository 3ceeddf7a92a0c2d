import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import fits
import numpy as np
import pandas as pd
import pytest

from gepkit import Model, Report
from gepkit.cli.main import main
from gepkit.export.mathml import typeset_formula

NAMES = ("<script>alert(1)</script>", "$x_{1$", "=cmd() & \x07温度")


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pieces = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def svg_images(self):
        images = [link.partition("base64,")[2] for link in self.links if link.startswith("data:")]
        return [ElementTree.fromstring(base64.b64decode(image)) for image in images]


def get_points(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines if line.get_marker() == "o"}


@pytest.fixture(scope="module")
def fitted_case():
    X, y = fits.make_table()
    return fits.make_front(X, y).chosen, X, y


def test_page_is_self_contained_and_shows_held_out_statistics(fitted_case, monkeypatch):
    monkeypatch.setenv("PATH", "")  # Graphviz is not needed.
    model, X, y = fitted_case
    page = ParsedPage(Report(model, X, y).to_html())
    assert len(page.svg_images) == 5
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "mfrac" in page.tags
    assert not page.tags & {"script", "link", "iframe"}
    errors = (y - model.predict(X))[::5]
    design = np.column_stack([np.ones(200), X])
    is_training = np.arange(200) % 5 > 0
    linear = (y - design @ np.linalg.lstsq(design[is_training], y[is_training], rcond=None)[0])[::5]
    rmse, linear_rmse = (np.sqrt(np.mean(e**2)) for e in (errors, linear))
    assert f"RMSE on held-out rows {rmse:.4g} A linear fit: {linear_rmse:.4g}" in page.text
    assert f"95% prediction interval ± {np.sort(abs(errors))[38]:.3g}" in page.text
    assert "2.37 ± 0.0021" in page.text
    assert f"speed {X.speed[is_training].min():.7g} {X.speed[is_training].max():.7g}" in page.text
    assert "differs" not in page.text


def test_column_names_are_escaped():
    X, y = fits.make_table(NAMES, target="</title><b>$y$")
    front = fits.make_front(X, y)
    report = Report(front.chosen, X, y, source="<i>.csv")
    page, notebook = ParsedPage(report.to_html()), ParsedPage(front._repr_html_())
    assert not (page.tags | notebook.tags) & {"script", "i"}
    assert all(name in page.text for name in (*NAMES, y.name))
    assert str(front.chosen) in notebook.text
    assert ParsedPage(report._repr_html_()).tags == {"iframe"}
    predicted, _, effects, _, tree = ([*svg.itertext()] for svg in page.svg_images)
    assert f"Observed {y.name}" in predicted
    assert all(name in texts for name in NAMES[:2] for texts in (effects, tree))


def test_held_out_rows_are_marked_in_fitted_table(fitted_case):
    model, X, y = fitted_case
    points = get_points(Report(model, X, y).plot_predicted().axes[0])
    assert sorted(points["Held-out rows"][:, 0]) == sorted(y[::5])
    assert len(points["Fitted rows"]) == 160


def test_no_rows_are_marked_held_out_in_different_table(fitted_case):
    X, y = fits.make_table(seed=1)
    X.loc[:9, "speed"] = 9
    report = Report(fitted_case[0], X.drop(columns="unused"), y)
    assert list(get_points(report.plot_predicted().axes[0])) == ["This table"]
    text = ParsedPage(report.to_html()).text
    assert "differs from the one that was fitted" in text
    assert "holds for only" not in text
    assert "holds for only 0%" in ParsedPage(Report(fitted_case[0], X, y + 5).to_html()).text
    outside = sum(~X[name].between(*fitted_case[0].ranges[name]) for name in X.columns[:2]) > 0
    assert f"In {outside.sum()} of this table's 200 rows, an input lies outside" in text


def test_effects_match_formula_and_group_indicators():
    rng = np.random.default_rng(0)
    material = rng.choice(["brass", "steel", "tin"], 101, p=[0.2, 0.6, 0.2])
    X = pd.get_dummies(pd.DataFrame({"a": np.arange(101), "m": material}), prefix_sep="=")
    model = Model.parse("a*(1 + 2*`m=steel`) - 7*`m=tin`", X.columns)
    number, category = Report(model, X, model.predict(X)).plot_effects().axes
    x, y = number.lines[-1].get_data()
    assert (x[0], x[-1], list(y)) == (0, 100, pytest.approx(3 * x))
    assert [label.get_text() for label in category.get_xticklabels()] == ["brass", "steel", "tin"]
    assert [bar[0, 1] for bar in category.collections[0].get_segments()] == [50, 150, 43]


def test_sample_of_large_table_includes_largest_residual():
    X, y = fits.make_table(row_count=100_000)
    y[12_346] += 1000
    points = get_points(Report(fits.make_front(X, y).chosen, X, y).plot_residuals().axes[1])
    assert sum(map(len, points.values())) <= 4000
    assert max(points["Fitted rows"].tolist(), key=lambda point: point[1])[0] == 12_347


@pytest.mark.parametrize(
    ("formula", "row_count", "expected"),
    [
        ("1.5", 30, "uses 0 of"),
        ("x0", 1, "No rows were held out"),
        ("log(x0 - 2) + 1/(x0 - 3)", 30, "undefined on 4 of"),
        ("sqrt(-1 - x0)", 30, "undefined on 30 of"),
        ("exp(24*x0)", 30, "RMSE on this table"),
        ("x0" + " + x0*x0" * 120, 30, "size 481"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_degenerate_models_render(formula, row_count, expected):
    x = np.arange(float(row_count))
    assert expected in ParsedPage(Report(Model.parse(formula), x[:, None], x).to_html()).text


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"sped": [1.0], "w/c ratio": [1.0]}), [1], "no column named 'speed'"),
        ([[1, 2, 3]], [1, 2], "one number in y for each"),
        ([[np.nan, 2, 3]], [1], "'speed' has a missing value"),
    ],
)
def test_report_rejects_invalid_table(fitted_case, X, y, message):
    with pytest.raises(ValueError, match=message):
        Report(fitted_case[0], X, y)


def convert_mathml_to_text(element):
    parts = list(map(convert_mathml_to_text, element))
    forms = {"mfrac": "(({})/({}))", "msup": "{}**({})", "msqrt": "sqrt({})"}
    if element.tag in forms:
        return forms[element.tag].format(*parts)
    return (element.text or "") + "".join(parts)


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c) - (a + b)*c",
        "(-a)**2 - b**2 + (-2)**2*-(a + c)",
        "(a**b)**c + a**(b**c) + (a/b)**c + (a*b)**2 + sqrt(a)**b",
        "2.5e-07**a - 1e+22*b/-3e+22 - -c",
        "log(a)**2*max(a - b, -c)",
        "a/(" + " + ".join(["1.234567*b"] * 9) + ")**2/(b*c)*sqrt(" + "*".join("abc" * 10) + ")",
    ],
    ids=lambda text: text[:20],
)
def test_mathml_evaluates_like_formula(text):
    model = Model.parse(text, "abc")
    typeset_text = "".join(
        convert_mathml_to_text(ElementTree.fromstring(piece))
        for piece in typeset_formula("y", model.formula, ())
    )
    formula_text = re.sub("[\N{DOT OPERATOR}\N{MULTIPLICATION SIGN}]", "*", typeset_text[2:])
    parsed = Model.parse(formula_text.replace("\N{MINUS SIGN}", "-"), "abc")
    assert parsed.predict([[0.7, 1.3, 2.1]]) == pytest.approx(
        model.predict([[0.7, 1.3, 2.1]]), 1e-12
    )


def test_repr_latex_includes_target_name(fitted_case):
    assert (
        fitted_case[0]._repr_latex_()
        == rf"$\displaystyle \mathrm{{load}} = {fitted_case[0].to_latex()}$"
    )
    assert Model.parse("x0")._repr_latex_() == r"$\displaystyle x_{0}$"


@pytest.fixture
def gepkit_report(fitted_case, tmp_path, monkeypatch, capsys):
    model, X, y = fitted_case
    monkeypatch.chdir(tmp_path)
    model.save("fit.json")
    Model.parse("speed").save("unfitted.json")
    table = X.assign(load=y, remark="fine").iloc[:, ::-1]
    table.to_csv("same.csv", sep=";", decimal=",", index=False)
    table.drop(columns="unused").to_csv("narrow.csv", index=False)
    table.drop(columns="load").to_csv("no_target.csv", index=False)

    def run_report(arguments):
        status = main(["report", "--output", "page.html", *arguments.split()])
        error = capsys.readouterr().err
        return error if status else ParsedPage((tmp_path / "page.html").read_text("utf-8")).text

    return run_report


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("fit.json same.csv --size 2", "load = speed**2 "),
        ("fit.json same.csv", "Fitted rows 160"),
        ("fit.json narrow.csv", "This table 200"),
        ("unfitted.json same.csv --target load", "No rows were held out"),
        ("unfitted.json same.csv", "Give that column as --target"),
        ("fit.json no_target.csv", "no column 'load'"),
        ("fit.json same.csv --size 3", "Its sizes are: 1, 2, 6"),
        ("fit.json same.csv --output fit.json", "would overwrite the model"),
        ("fit.json same.csv --output no/page.html", "Cannot write --output"),
    ],
)
def test_report_command_renders_page_or_names_error(gepkit_report, arguments, expected):
    assert expected in gepkit_report(arguments)
