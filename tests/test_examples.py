import itertools
import runpy
from pathlib import Path

import pytest

from gepkit import Gene, Model
from gepkit.cli.main import main

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example"])

    def run_script(name):
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_symbolic_regression_example_recovers_quartic(run_example):
    formula = run_example("symbolic_regression.py").split("Found: ")[1].splitlines()[0]
    assert Model.parse(formula).predict([[3], [10]]) == pytest.approx([120, 11110])


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("sorting.py", "With 5 comparisons it sorts 14 of 14 cases."),
        ("sequence_induction.py", "5*a**4 + 4*a**3 + 3*a**2 + 2*a + 1"),
        ("odd_parity.py", "Correct on 16 of the 16 cases."),
        ("multiplexer.py", "Correct on 2048 of the 2048 cases."),
        ("block_stacking.py", "it builds 'universal'"),
        ("polynomial_breeding.py", "From seven points: [0.0, 0.0, 1.0, 0.0]"),
    ],
)
def test_example_prints_expected_solution(run_example, name, result):
    assert result in run_example(name)


def test_sine_polynomial_error_is_below_published_value(run_example):
    assert float(run_example("sine_polynomial.py").split("Summed error:")[1]) < 0.0948


def test_islands_example_reaches_low_error(run_example):
    # Which runs reach zero error depends on rounding in the losses, and so on the CPU.
    errors = [float(line.split()[-1]) for line in run_example("islands.py").splitlines()]
    assert len(errors) == 2
    assert max(errors) < 5  # The variance of the target is over 30.


def test_tree_gp_example_prints_pareto_front(run_example):
    rows = [line.split() for line in run_example("tree_gp.py").splitlines()]
    sizes, errors = [int(row[0]) for row in rows], [float(row[1]) for row in rows]
    assert sizes == sorted(set(sizes))
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < errors[0] / 5


def test_sorting_example_accepts_vector_length(capsys):
    runpy.run_path(str(EXAMPLES / "sorting.py"))["main"](3)
    assert "With 3 comparisons it sorts 6 of 6 cases." in capsys.readouterr().out


def test_published_sorting_program_reproduces_its_trace():
    sorting = runpy.run_path(str(EXAMPLES / "sorting.py"))
    pset, vector, trace = sorting["make_pset"](4), sorting["vector"], []
    gene = Gene.from_karva("ccc3ccc010230", pset, 7)
    assert sorting["count_sorted"](gene, pset, itertools.permutations(range(4))) == 24

    def trace_exchange(i, j):
        result = sorting["compare_exchange"](i, j)
        trace.append("".join(map(str, vector)))
        return result

    pset.globals["c"] = trace_exchange
    sorting["count_sorted"](gene, pset, [[4, 3, 2, 1]])
    assert trace == ["4321", "4123", "4123", "3124", "2134", "1234"]


@pytest.mark.usefixtures("dot_program")
def test_draw_tree_example_writes_png_files(run_example, tmp_path):
    assert "max(y*3 + x, x + x)" in run_example("draw_tree.py")
    for picture in ("tree.png", "gene.png"):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")


def test_planets_fit_recovers_keplers_third_law(capsys):
    assert (
        main(["fit", str(EXAMPLES / "planets.csv"), "--evaluations", "300000", "--seed", "0"]) == 0
    )
    assert capsys.readouterr().out.endswith("*distance**1.5\n")
