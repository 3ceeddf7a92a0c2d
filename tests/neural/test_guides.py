"""Guides in the estimators, on the command line, and in the toolbox."""

import gc
import json
import operator
import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")

from deap import creator
from searching import NOISE, X, evaluate_law, fit_estimator, is_law
from sklearn.base import clone

import gepkit as gep
from gepkit.cli.main import main
from gepkit.estimators.guide_names import GUIDES
from gepkit.formula.text import parse_formula
from gepkit.neural import PIGP, PolicyGradient, SymbolicDPO, SymbolicGRPO, seed_population
from gepkit.neural.decoding import compute_likelihood, sample_genes
from gepkit.neural.inference import SkeletonDecoder, SkeletonFitter
from gepkit.neural.refinement import FineTuner
from gepkit.neural.transformer import SetTransformer
from gepkit.neural.utils import use_single_thread
from gepkit.neural.weights import load_transformer
from gepkit.search.guide_fitting import make_unweighted_problem
from gepkit.search.islands.shared_context import DEFAULT_FUNCTIONS
from gepkit.search.problem.budget import Budget

LAW = "x0*exp(-0.7*x1*exp(-0.4*x2))"
NOISY = evaluate_law("x0/(1 + x1*x2)") + 0.01 * NOISE
PROBLEM = make_unweighted_problem(X, NOISY, ["x0", "x1", "x2"])
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
FAST_OPTIONS = {"beam_width": 8, "n_samples": 4}
FAST_GUIDES = [
    PIGP(**FAST_OPTIONS),
    PIGP(SymbolicGRPO(n_steps=1), **FAST_OPTIONS),
    PIGP(SymbolicDPO(n_steps=1), **FAST_OPTIONS),
    PolicyGradient(),
]


def test_transformer_recovers_law_in_fewer_evaluations_than_unguided_search():
    guided = fit_estimator(X, evaluate_law(LAW), guide="transformer", max_evaluations=10_000)
    assert is_law(guided.model_, LAW) and guided.stop_reason_ == "exact fit"
    assert 0 < guided.n_evaluations_ < 2000
    assert not is_law(fit_estimator(X, evaluate_law(LAW), max_evaluations=2000).model_, LAW)


@pytest.mark.parametrize("guide", FAST_GUIDES)
def test_guided_fit_is_reproducible_and_preserves_torch_global_state(guide):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = fit_estimator(X, NOISY, guide=guide, max_evaluations=9000)
    with torch.no_grad():
        second = pickle.loads(pickle.dumps(clone(first))).set_params(n_jobs=2).fit(X, NOISY)
    assert str(first.front_) == str(second.front_)
    assert first.n_evaluations_ == 9000 and first.score(X, NOISY) > 0.99
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


class StubGuide:
    """A custom guide that suggests one formula, and records the arguments of each call."""

    n_cycles, share = 4, 0.4

    def __init__(self, text):
        self.text, self.budgets, self.population_sizes = text, [], []

    def begin(self, problem, functions, rng):
        return self

    def advise(self, budget, population):
        self.budgets.append(budget.evaluations_left)
        self.population_sizes.append(len(list(population())))
        budget.record_usage(100, 0)
        return [parse_formula(self.text)[0]]


def test_guide_is_called_once_per_cycle_and_seeds_an_island():
    term, history = "tanh(x0*x1*x2/9 + sin(x1*x1))", []
    guide = StubGuide(f"2*{term} + 1")

    def record_population(progress):
        history.append(sum("tanh" in str(model) for model in progress.population()))

    y = evaluate_law(f"{term} + x2/x0") + 0.01 * NOISE
    fit_estimator(
        X,
        y,
        guide=guide,
        max_evaluations=8000,
        callback=record_population,
        functions=["+", "*", "/"],
    )
    assert guide.budgets == [800] * 4
    assert guide.population_sizes[0] == 1 < guide.population_sizes[1]
    assert history[0] == 0 < history[7]


@pytest.mark.parametrize("guide", ["transformer", "policy"])
def test_guided_fit_respects_functions_and_max_size(guide):
    options = {"functions": ["+", "*"], "max_size": 9, "max_evaluations": 6000}
    for model in fit_estimator(X, evaluate_law("x0**1.7*x1"), guide=guide, **options).front_:
        assert model.size <= 9 and model.to_sympy().is_polynomial()


@pytest.mark.parametrize("evaluations", [1, 5, 20, 100])
def test_small_max_evaluations_is_not_exceeded(evaluations):
    assert (
        fit_estimator(X, NOISY, guide="grpo", max_evaluations=evaluations).n_evaluations_
        == evaluations
    )


@pytest.mark.parametrize("guide", FAST_GUIDES)
def test_guide_spends_nothing_when_max_time_is_too_short(guide):
    adviser = guide.begin(PROBLEM, DEFAULT_FUNCTIONS, np.random.default_rng(0))
    for _ in range(2):
        adviser.advise(budget := Budget(max_time=0.005), list)
        assert budget.work == budget.evaluations == 0


def test_callback_interrupts_a_running_guide():
    regressor = fit_estimator(
        X, NOISY, guide="policy", max_evaluations=10**7, callback=lambda _: True
    )
    assert regressor.stop_reason_ == "interrupted" and regressor.n_evaluations_ < 20_000


def test_guide_ignores_rows_with_negligible_weight():
    y, weights = evaluate_law(LAW), np.ones(400)
    y[:40], weights[:40] = 50, 1e-40
    regressor = fit_estimator(
        X, y, guide="transformer", sample_weight=weights, max_evaluations=10_000
    )
    assert is_law(regressor.model_, LAW, 1e-6)


def test_transformer_selects_relevant_columns_of_wide_dataset():
    wide = np.c_[np.random.default_rng(5).uniform(1, 3, (400, 20)), np.ones(400), X] * 1e-8
    regressor = fit_estimator(wide, evaluate_law(LAW), guide="transformer", max_evaluations=20_000)
    assert (
        regressor.model_.variables == ["x21", "x22", "x23"]
        and regressor.stop_reason_ == "exact fit"
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("guide", FAST_GUIDES[1:])
@pytest.mark.parametrize(
    ("inputs", "y"), [(X[:1], [2.0]), (X[:3], [1, 2, 4]), (X, np.zeros(400)), (X * 0, NOISY)]
)
def test_predictions_are_finite_for_degenerate_datasets(guide, device, inputs, y):
    guide = replace(guide, device=device)
    assert np.isfinite(
        fit_estimator(inputs, y, guide=guide, max_evaluations=900).predict(inputs)
    ).all()


def test_guide_seeds_an_island_of_the_classifier():
    history = []

    def record_population(progress):
        history.append(any("tanh" in str(model) for model in progress.population()))

    labels, guide = (
        evaluate_law("tanh(x0*x1 - 4)") + 0.5 * NOISE > 0,
        StubGuide("3*tanh(x0*x1 - 4)"),
    )
    options = {"max_evaluations": 8000, "callback": record_population, "functions": ["+", "*"]}
    assert (
        fit_estimator(X, labels, gep.SymbolicClassifier, guide=guide, **options).score(X, labels)
        > 0.8
    )
    assert history[7] and not history[5]


def test_fine_tuning_starts_in_second_cycle_and_uses_refinement_rows():
    def run_two_cycles(refinement, y):
        guide = PIGP(refinement, refinement_rows=(X, y), **FAST_OPTIONS)
        adviser = guide.begin(PROBLEM, DEFAULT_FUNCTIONS, np.random.default_rng(0))
        first_formulas, _ = (adviser.advise(Budget(), list) for _ in range(2))
        return first_formulas, list(adviser.fitter.fits)

    grpo, dpo = SymbolicGRPO(n_steps=2), SymbolicDPO(n_steps=2)
    baseline_formulas, baseline_skeletons = run_two_cycles(None, NOISY)
    for refinement in (grpo, dpo):
        first_formulas, skeletons = run_two_cycles(refinement, evaluate_law(LAW))
        assert first_formulas == baseline_formulas and skeletons != baseline_skeletons
    # A constant target gives zero rewards, and so no update.
    assert run_two_cycles(grpo, 0 * NOISY)[1] == baseline_skeletons


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: PIGP("grpo"), "refinement is 'grpo'"),
        (lambda: PIGP(share=2), "share.*2"),
        (lambda: SymbolicGRPO(group_size=1), "group_size.*1"),
        (lambda: PolicyGradient(learning_rate=-1), "learning_rate.*-1"),
        (lambda: fit_estimator(X, NOISY, guide=PIGP(device="abacus")), "device is 'abacus'"),
        (lambda: fit_estimator(X, NOISY, guide="grpo", form="f(x0)*g(x1)"), "guide"),
        (
            lambda: fit_estimator(
                X, NOISY, guide=PIGP(SymbolicDPO(), refinement_rows=(X[:, :2], NOISY))
            ),
            "x2",
        ),
    ],
)
def test_invalid_setting_error_names_the_parameter(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()


def test_integer_settings_accept_integral_floats():
    assert (
        fit_estimator(
            X, evaluate_law(LAW), guide=PIGP(beam_width=1e1), max_evaluations=1e3
        ).n_evaluations_
        > 0
    )
    assert PolicyGradient().search(X, NOISY, max_evaluations=2e3).n_evaluations == 2000


def test_encode_population_stops_reading_at_max_count():
    texts = "x0*x1", "2*x1*x0", "x0*other", "abs(x0)", "x0/x2", "x2"
    population = (parse_formula(text)[0] for text in texts)
    decoder = SkeletonDecoder(load_transformer(), PROBLEM, DEFAULT_FUNCTIONS)
    assert len(decoder.encode_population(population, 2)) == 2 and list(population) == [("x2",)]


def make_fine_tuner(settings, device):
    y, rng = evaluate_law("sin(x0*x1)*x2 + cos(3*x2)"), np.random.default_rng(0)
    problem = make_unweighted_problem(X[:100], y[:100], PROBLEM.names)
    decoder = SkeletonDecoder(load_transformer(device=device), problem, DEFAULT_FUNCTIONS)
    fitter = SkeletonFitter(decoder.problem, rng)
    return FineTuner(settings, decoder, fitter, rng), decoder, fitter


def measure_mean_reward(decoder, fitter):
    genes = sample_genes(decoder.policy, 128, np.random.default_rng(1))
    fits = fitter.fit_genes(genes, Budget())
    return np.mean([max(1 - skeleton_fit.error, 0) for skeleton_fit in fits])


@pytest.mark.parametrize("device", DEVICES)
@use_single_thread()
def test_grpo_increases_mean_reward(device):
    fine_tuner, decoder, fitter = make_fine_tuner(SymbolicGRPO(n_steps=10), device)
    initial_reward = measure_mean_reward(decoder, fitter)
    fine_tuner.run_cycle(Budget(), list)
    assert measure_mean_reward(decoder, fitter) > initial_reward + 0.08


@pytest.mark.parametrize("device", DEVICES)
@use_single_thread()
def test_dpo_increases_mean_reward_and_keeps_reference_frozen(device):
    fine_tuner, decoder, fitter = make_fine_tuner(SymbolicDPO(n_steps=10), device)
    genes = sample_genes(decoder.policy, 40, np.random.default_rng(2))
    names = {symbol: name for name, symbol in decoder.symbols_by_name.items()}
    skeletons = map(decoder.policy.vocabulary.decode_gene, genes)
    population = [tuple(names.get(symbol, symbol) for symbol in s) for s in skeletons]
    initial_reward = measure_mean_reward(decoder, fitter)
    expected = compute_likelihood(fine_tuner.reference, genes).log_probabilities
    fine_tuner.run_cycle(Budget(), lambda: population)
    assert measure_mean_reward(decoder, fitter) > initial_reward + 0.08
    assert torch.equal(compute_likelihood(fine_tuner.reference, genes).log_probabilities, expected)


@pytest.mark.parametrize(("guide", "n_models"), [(FAST_GUIDES[1], 1), (FAST_GUIDES[2], 2)])
def test_grpo_allocates_one_model_and_dpo_two(guide, n_models):
    def count_model_bytes():
        models = [obj for obj in gc.get_objects() if type(obj) is SetTransformer]
        return sum({w.data_ptr(): w.nbytes for m in models for w in m.parameters()}.values())

    def record_memory(progress):
        if progress.evaluations > 8000:
            byte_counts.append(count_model_bytes())
        return byte_counts

    gc.collect()
    initial_bytes, byte_counts = count_model_bytes(), []
    fit_estimator(X, NOISY, guide=guide, max_evaluations=9000, callback=record_memory)
    assert byte_counts[0] - initial_bytes == n_models * sum(
        w.nbytes for w in load_transformer().parameters()
    )


def test_fit_command_accepts_each_guide_name(tmp_path, capsys):
    pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=evaluate_law(LAW)).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    command = ["fit", str(path), "--json", "--seed", "0", "--evaluations", "10000"]
    assert main(command) == 0
    unguided = json.loads(capsys.readouterr().out)["front"]
    for guide in GUIDES:
        assert main([*command, "--guide", guide]) == 0
        result = json.loads(capsys.readouterr().out)
        assert result["front"] != unguided
        assert result["r2"] > (0.9 if guide == "policy" else 1 - 1e-12)
    assert main([*command, "--guide-weights", str(path)]) == 1
    assert "is not a safetensors file" in capsys.readouterr().err


def make_population(constants, n_genes=2, linker=operator.add):
    pset = gep.PrimitiveSet("main", ["x0", "x1", "x2"])
    for function in (operator.add, operator.sub, operator.mul, gep.functions.protected_div):
        pset.add_function(function, 2)
    pset.add_function(np.exp, 1)
    if constants == "ephemeral":
        pset.add_ephemeral_terminal("k", random.random)
    if constants == "Dc":
        pset.add_rnc_terminal()

    def make_gene():
        return gep.GeneDc(pset, 10, random.random, 5) if constants == "Dc" else gep.Gene(pset, 10)

    return pset, [creator.Candidate(make_gene, n_genes, linker) for _ in range(40)]


@pytest.mark.parametrize(
    ("constants", "law"),
    [("ephemeral", "2.5*x0**3*exp(-x1/x2)"), ("Dc", "x0/(x1 + 0.3*x2)"), (None, "x0*x1/(x1 + x2)")],
)
@pytest.mark.parametrize("device", DEVICES)
def test_seed_population_writes_valid_genes_that_fit_the_law(constants, law, device):
    pset, population = make_population(constants)
    original_last = gep.Toolbox().clone(population[-1])
    fitness = gep.RegressionFitness(pset, X, evaluate_law(law))
    population[0].fitness.values = (9.0,)
    assert 1 <= seed_population(population, pset, X, evaluate_law(law), device=device) <= 4
    assert not population[0].fitness.valid and population[-1] == original_last
    assert fitness(population[0])[0] < 1e-20
    for gene in (gene for individual in population for gene in individual):
        gene.validate()
    numbers = [s for s in population[0][0].kexpression if s.arity == 0 and not pset.is_input(s)]
    assert bool(numbers) == bool(constants)
    assert constants != "ephemeral" or all(type(s) is gep.EphemeralTerminal for s in numbers)


def test_seed_population_rejects_non_additive_linker():
    pset, population = make_population(None, linker=operator.mul)
    with pytest.raises(ValueError, match=r"operator\.add"):
        seed_population(population, pset, X, NOISY)
