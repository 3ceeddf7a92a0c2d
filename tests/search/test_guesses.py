import operator
import os

import numpy as np
import pandas as pd
import pytest
from deap import creator
from searching import NOISE, X, evaluate_law, fit_estimator, is_law

import gepkit as gep
from gepkit import Model

HARD = "x0*exp(-0.713*x1)*cos(11.37*x1 + 0.41)/(x2 + 3.71)"


@pytest.mark.parametrize(
    ("guess", "law", "scales"),
    [
        ("a*x0*exp(-b*x1)*cos(w*x1 + p)/(x2 + k)", HARD, 1),
        ("A*exp(-E/x0)", "3.1e13*exp(-9020/x0)", 300),
        ("v*x0**n/(k**n + x0**n)", "4.4e-7*x0**2.3/(1.9e-9**2.3 + x0**2.3)", 1e-9),
        ("a*exp(-b*x0) + c*exp(-d*x0)", "7.7*exp(-3.1*x0) + 0.93*exp(-0.27*x0)", 1),
    ],
)
def test_correct_guess_is_exact_without_evaluations(guess, law, scales):
    regressor = fit_estimator(X * scales, evaluate_law(law, X * scales), guesses=[guess])
    assert (regressor.stop_reason_, regressor.n_evaluations_) == ("exact fit", 0)
    assert regressor.predict(2 * X * scales) == pytest.approx(evaluate_law(law, 2 * X * scales))


def test_incomplete_guess_seeds_the_search():
    y = evaluate_law(f"{HARD} + 0.01*x2**2")
    regressor = fit_estimator(
        X, y, guesses=["a*x0*exp(-b*x1)*cos(w*x1 + p)/(x2 + k)"], max_evaluations=10**6
    )
    assert regressor.model_.r2 > 0.99999


@pytest.mark.parametrize("guess", ["a*x2 + b", "log(-x0)", "a/(x1 - x1)", "exp(exp(exp(a*x0**9)))"])
def test_wrong_guess_does_not_prevent_recovery(guess):
    assert is_law(
        fit_estimator(X, evaluate_law("x0*sin(x1)"), guesses=[guess]).model_, "x0*sin(x1)"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"guesses": "a*time"}, "must be a list"),
        ({"guesses": ["a*temperatur"]}, "Did you mean temperature"),
        ({"guesses": ["a*speed*time"]}, r"Did you mean `speed \[m/s\]`"),
        ({"guesses": ["a*b"]}, "uses no input"),
        ({"guesses": ["__import__('os').getcwd()"]}, "Cannot use the guess"),
        ({"guesses": [3]}, "not text"),
        ({"guesses": [Model.parse("mass")]}, "'mass', which is not one of the inputs"),
        ({"form": "a*time"}, "no part to evolve"),
        ({"form": "f(time)*f(temperature)"}, "occurs only once"),
        ({"form": "f(g(time))"}, "must be inputs"),
        ({"form": "f(time)", "guesses": ["time"]}, "takes no guesses"),
    ],
)
def test_invalid_guess_or_form_raises_with_cause(options, cause):
    frame = pd.DataFrame(X, columns=["time", "temperature", "speed [m/s]"])
    with pytest.raises(ValueError, match=cause):
        fit_estimator(frame, NOISE, **options)


def test_form_structure_is_preserved_and_parts_are_fitted():
    law = "exp(-3.3/x0)*(x1**2 + sin(x1))"
    regressor = fit_estimator(
        X, evaluate_law(law), form="exp(-f(x0))*g(x1)", max_evaluations=4_000_000
    )
    assert is_law(regressor.model_, law)
    assert regressor.model_.size <= 13
    for model in regressor.front_:
        assert str(model).startswith("exp(-")
        assert "x2" not in model.variables


def test_form_literals_stay_fixed_and_named_constants_are_fitted():
    y = evaluate_law("8.314*sqrt(x0/x1) + 0.77*x2") + 0.01 * NOISE
    model = fit_estimator(X, y, form="8.314*f(x0/x1) + k*x2", max_evaluations=500_000).model_
    assert str(model).startswith("8.314*")
    assert is_law(model, "8.314*sqrt(x0/x1) + 0.77*x2", 0.002)


def test_warm_start_retains_and_improves_the_model():
    y = evaluate_law(HARD) + 0.002 * NOISE
    regressor = fit_estimator(X, y, warm_start=True, max_evaluations=100_000)
    first = regressor.model_
    assert regressor.set_params(max_evaluations=1).fit(X, y).model_.rmse <= 1.02 * first.rmse
    assert regressor.set_params(max_evaluations=10**6).fit(X, y).model_.rmse < 0.9 * first.rmse
    assert regressor.set_params(max_evaluations=1, warm_start=False).fit(X, y).model_.r2 < 0.5


def test_checkpoint_resumes_in_another_estimator(tmp_path):
    y, path = evaluate_law("x0*sin(2.37*x1)"), tmp_path / "model.json"
    first = fit_estimator(
        X, pd.Series(y, name="load"), checkpoint=path, warm_start=True, max_evaluations=3_000_000
    )
    assert Model.load(path) == first.model_
    second = fit_estimator(X, pd.Series(y, name="load"), checkpoint=path, warm_start=True)
    assert (second.model_, second.n_evaluations_) == (first.model_, 0)
    with pytest.raises(ValueError, match="this fit is of"):
        fit_estimator(X, pd.Series(y, name="other"), checkpoint=path, warm_start=True)
    with pytest.raises(ValueError, match="Cannot write the checkpoint"):
        fit_estimator(X, y, checkpoint=os.path.join(tmp_path, "no", "model.json"))


def test_callback_does_not_change_the_result_and_can_stop_the_search():
    y, seen = evaluate_law("x0*sin(2.37*x1) + x2**2") + 0.1 * NOISE, []

    def record_progress(progress):
        seen.append((progress.model().r2, len(progress.population())))

    assert fit_estimator(X, y, callback=record_progress).front_ == fit_estimator(X, y).front_
    assert seen[-1][0] > seen[0][0]
    assert max(count for _, count in seen) > 10
    assert fit_estimator(X, y, callback=lambda _: True).stop_reason_ == "interrupted"


def test_individual_converts_to_guess_and_model_to_chromosome(pset, make_individual):
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    y = 2.5 * X[:, 0] / (X[:, 1] + 0.37) - X[:, 1] ** 2
    gene = gep.Gene.from_karva("- / * * + b b 2.1 a b 0.9", pset, 5)
    regressor = fit_estimator(
        frame, y, guesses=[gep.Chromosome.from_genes([gene])], max_evaluations=1
    )
    assert regressor.stop_reason_ == "exact fit"

    model = regressor.model_
    alone = model.to_chromosome()
    assert gep.compile_(alone, model.primitive_set())(*X.T[:2]) == pytest.approx(y)
    member = model.to_chromosome(pset, head_length=5, n_genes=3, kind=creator.Candidate)
    assert gep.compile_(member, pset)(*X.T[:2]) == pytest.approx(y)
    assert (member.linker, member.fitness.valid) == (operator.add, False)
    gep.crossover_one_point(member, make_individual("a", "b", "a"))
    with pytest.raises(ValueError, match="needs a head of"):
        model.to_chromosome(pset, head_length=1)
    with pytest.raises(ValueError, match="uses sin"):
        Model.parse("sin(a)").to_chromosome(pset)
    assert np.isclose(gep.compile_(Model.parse("3").to_chromosome(pset), pset)(1, 1), 3)


def test_warm_start_retains_the_parts_of_a_form():
    y = evaluate_law("x0*sin(x1) + x2") + 0.01 * NOISE
    regressor = fit_estimator(
        X, y, form="f(x0, x1) + g(x2)", warm_start=True, max_evaluations=600_000
    )
    assert regressor.set_params(max_evaluations=1).fit(X, y).model_.r2 > 0.999
    assert regressor.set_params(form="f(x0) + g(x2)").fit(X, y).model_.r2 < 0.9


def test_form_search_stops_when_no_part_can_improve():
    constant_inputs = X * [1, 1, 0] + [0, 0, 2]
    regressor = fit_estimator(
        constant_inputs, evaluate_law("x0*x1") + 0.1 * NOISE, form="f(x2)*x0*x1"
    )
    assert (str(regressor.model_), regressor.stop_reason_) == ("1*x0*x1", "no part can improve")
    with pytest.raises(ValueError, match="undefined on some rows"):
        fit_estimator(X, NOISE, form="f(log(x0 - 2))")


def test_form_parts_have_no_redundant_constants():
    assert str(fit_estimator(X, evaluate_law("x0*x1"), form="f(x0)*g(x1)").model_) == "x0*x1"


def test_warm_start_keeps_the_fixed_constants_of_a_long_formula():
    law = "2.3713*sin(2*pi*x0) + 0.7713*x1**2*cos(3*x2) + 1.3713*exp(x2/4)*x0"
    y = evaluate_law(law) + 0.001 * NOISE
    first = fit_estimator(X, y, guesses=[law.replace("2.3713", "a")], max_evaluations=1).model_
    second = fit_estimator(X, y, guesses=[first], max_evaluations=1).model_
    assert first.size > 20
    assert len(second.constants) == len(first.constants) == 3
