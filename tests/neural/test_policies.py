"""The vocabulary, decoding and losses of all policies, and the policy gradient."""

import itertools
import math

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from gepkit import Model
from gepkit.formula.text import parse_formula
from gepkit.functions import builtin_named
from gepkit.neural import PolicyGradient, skeletons
from gepkit.neural.decoding import Likelihood, compute_likelihood, run_beam_search, sample_genes
from gepkit.neural.features import compute_features
from gepkit.neural.policy_gradient import (
    RecurrentPolicy,
    compute_reinforce_loss,
    compute_risk_advantages,
)
from gepkit.neural.refinement import compute_dpo_loss, compute_group_advantages, compute_ppo_loss
from gepkit.neural.transformer import Dimensions, SetTransformer, TransformerPolicy
from gepkit.neural.utils import make_seeded_network
from gepkit.neural.vocabulary import CONTEXT_SIZE, PADDING, Vocabulary

X = np.random.default_rng(0).uniform(0.5, 2, (30, 2))


def make_vocabulary(function_names="+ * sin exp log", max_size=9):
    return Vocabulary([*map(builtin_named, function_names.split()), "a", "b", 1.0], max_size)


def make_recurrent_policy(vocabulary):
    policy = make_seeded_network(lambda: RecurrentPolicy(vocabulary), np.random.default_rng(0))
    with torch.no_grad():
        policy.output.weight.normal_(0, 0.3, generator=torch.Generator().manual_seed(0))
    return policy


def make_transformer_policy(vocabulary):
    dimensions = Dimensions(32, 2, 32, 1)
    network = make_seeded_network(lambda: SetTransformer(dimensions), np.random.default_rng(0))
    features, _ = compute_features(X[None], (X[:, 0] / X[:, 1])[None])
    return TransformerPolicy(network, features, vocabulary)


@pytest.mark.parametrize("temperature", [0.3, 1, 1e12])
@pytest.mark.parametrize(
    ("make_policy", "vocabulary"),
    [
        (make_transformer_policy, skeletons.restrict_vocabulary(2)),
        *((make_recurrent_policy, make_vocabulary(max_size=size)) for size in (1, 2, 9, 30)),
    ],
)
def test_every_sample_is_a_valid_gene(make_policy, vocabulary, temperature):
    genes = sample_genes(make_policy(vocabulary), 150, np.random.default_rng(0), temperature)
    formulas = [*map(vocabulary.decode_gene, genes)]
    for formula in formulas:
        model = Model(formula, ["a", "b", "x0", "x1"])  # Rejects missing or extra symbols.
        (gene,) = model.to_chromosome(head_length=vocabulary.max_size)
        gene.validate()
        assert len(gene.kexpression) == model.size <= vocabulary.max_size
        assert model.variables
    encoded, is_valid = vocabulary.encode_formulas(formulas)
    assert is_valid.all() and np.array_equal(encoded, genes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(a)*sin(b + 1)", True),
        ("1 + exp(a)", True),
        ("log(a*exp(b))", True),
        ("log(exp(a))", False),
        ("sin(a*exp(sin(b)))", False),
        ("a*sin(1)", False),
        ("a*(1 + 1)", False),
        ("1", False),
        ("a + 2", False),
        ("a + a + a + a + a + a", False),
    ],
)
def test_mask_rejects_redundant_and_oversized_formulas(text, expected):
    _, is_valid = make_vocabulary().encode_formulas([parse_formula(text)[0]])
    assert is_valid.tolist() == [expected]


def test_slot_context_identifies_adjacent_tree_nodes():
    vocabulary = make_vocabulary()
    genes, _ = vocabulary.encode_formulas([parse_formula("sin(a) + b*a")[0]])  # + sin * a b a
    offsets = vocabulary.n_embeddings // CONTEXT_SIZE * np.arange(CONTEXT_SIZE) + 1
    context = vocabulary.describe_slots(genes, 5, 6).context[0, 0] - offsets
    symbols = [str(vocabulary.symbols[index]) for index in context[:5]]
    assert symbols == ["b", "mul", "b", "add", "sin"]
    assert context[5:].tolist() == [5, 2, 2, 0]  # Position, parent, depth, other open slots.


def enumerate_formulas(vocabulary):
    for size in range(1, vocabulary.max_size + 1):
        for gene in itertools.product(range(len(vocabulary.symbols)), repeat=size):
            n_open_slots = 1 + np.cumsum(vocabulary.arities[list(gene)] - 1)
            if n_open_slots[-1] == 0 and (n_open_slots[:-1] > 0).all():
                yield vocabulary.decode_gene(np.array(gene))


def compute_probabilities(policy, genes):
    return compute_likelihood(policy, genes).log_probabilities.sum(1).exp().detach().numpy()


def measure_frequencies(policy, genes, n_samples):
    samples = sample_genes(policy, n_samples, np.random.default_rng(0))
    return [(samples == gene).all(axis=1).mean() for gene in genes]


def test_likelihoods_sum_to_one_and_match_sampling_and_beam_order():
    policy = make_recurrent_policy(vocabulary := make_vocabulary("+ sin", 4))
    genes, is_valid = vocabulary.encode_formulas(list(enumerate_formulas(vocabulary)))
    genes = genes[is_valid]
    probabilities = compute_probabilities(policy, genes)
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert measure_frequencies(policy, genes, 20_000) == pytest.approx(probabilities, abs=0.01)
    assert np.array_equal(run_beam_search(policy, 100), genes[np.argsort(-probabilities)])
    assert len(run_beam_search(policy, 3)) == 3


def test_teacher_forcing_matches_incremental_decoding():
    symbols = skeletons.VOCABULARY.symbols
    disabled = set(symbols) - {builtin_named("add"), builtin_named("exp"), "x0", "x1", 1.0}
    policy = make_transformer_policy(Vocabulary(symbols, skeletons.MAX_SIZE, disabled))
    genes = run_beam_search(policy, 30)
    probabilities = compute_probabilities(policy, genes)
    assert (np.diff(np.log(probabilities)) < 1e-4).all()
    assert (genes != PADDING).sum(axis=1).max() > 3
    assert measure_frequencies(policy, genes, 2000) == pytest.approx(probabilities, abs=0.03)


def make_likelihood(first, second, third):
    """Describe a gene of two symbols and a gene of one, given the symbols' probabilities."""
    log_probabilities = torch.tensor([[first, second], [third, 1.0]]).log().requires_grad_()
    entropies = torch.tensor([[1.0, 0.5], [2.0, 0.0]])
    return Likelihood(log_probabilities, entropies, entropies > 0)


def test_reinforce_loss_matches_closed_form():
    settings = PolicyGradient(entropy_weight=0.1, entropy_decay=0.8)
    loss = compute_reinforce_loss(
        make_likelihood(0.5, 0.2, 0.25), torch.tensor([2.0, -1]), settings
    )
    first, second = 2 * math.log(0.1) + 0.1 * (1 + 0.8 * 0.5), -math.log(0.25) + 0.1 * 2
    assert loss.item() == pytest.approx(-(first + second) / 2)


def test_advantage_baseline_is_the_risk_quantile():
    rewards = np.array([0.1, 0.9, 0.3, 0.5, 0.2, 0.6, 0.0, 0.4, 0.45, 0.05])
    indices, advantages = compute_risk_advantages(rewards, 0.3, 10)
    assert indices.tolist() == [1, 5, 3]
    assert advantages == pytest.approx([2.4, 0.6, 0])  # 0.4, 0.1 and 0, divided by their mean.
    indices, advantages = compute_risk_advantages(np.array([0.2, 0.8, 0.2]), 1, 3)
    assert advantages[np.argsort(indices)] == pytest.approx([-0.75, 1.5, -0.75])


def test_grpo_loss_matches_closed_form():
    advantages = compute_group_advantages(torch.tensor([0.0, 0.0, 0.0, 0.8]))
    assert advantages.tolist() == pytest.approx([-(3**-0.5)] * 3 + [3**0.5])
    assert compute_group_advantages(torch.ones(3)).tolist() == [0, 0, 0]
    new, old = make_likelihood(0.6, 0.18, 0.125), make_likelihood(0.4, 0.2, 0.25)
    loss = compute_ppo_loss(new, old.log_probabilities.detach(), torch.tensor([1.0, -1.0]), 0.2)
    # The ratios are 1.5, 0.9 and 0.5, of which the first and last are clipped.
    assert loss.item() == pytest.approx(-((1.2 + 0.9) / 2 - 0.8) / 2)
    loss.backward()
    assert new.log_probabilities.grad.flatten().tolist() == pytest.approx([0, -0.9 / 4, 0, 0])


def test_dpo_loss_matches_closed_form():
    loss = compute_dpo_loss(torch.tensor([3.0, 0.0]), torch.tensor([1.0, 4.0]), 0.5)
    expected = (math.log(1 + math.exp(-1)) + math.log(1 + math.exp(2))) / 2
    assert loss.item() == pytest.approx(expected)


def test_policy_gradient_reward_exceeds_random_sampling():
    y = np.sqrt(X[:, 0] + 0.37) * np.tanh(X[:, 1])
    trained, untrained = (
        PolicyGradient(batch_size=500, learning_rate=learning_rate)
        .search(X, y, max_evaluations=10_000, random_state=0)
        .quantiles
        for learning_rate in (0.01, 0)
    )
    assert trained[0] == untrained[0]
    assert np.mean(trained[-5:]) > max(trained[0], np.mean(untrained[-5:])) + 0.03


def test_diverged_network_raises_value_error():
    with pytest.raises(ValueError, match="non-finite probabilities"):
        PolicyGradient(entropy_weight=1e40).search(X, X[:, 0] ** 0.3, max_evaluations=5000)


def test_search_rejects_zero_max_evaluations():
    with pytest.raises(ValueError, match=r"max_evaluations.*0"):
        PolicyGradient().search(X, X[:, 0], max_evaluations=0)


def test_policy_gradient_recovers_an_exact_formula():
    y = X[:, 0] * np.sin(X[:, 1]) + X[:, 1]
    result = PolicyGradient().search(X, y, max_evaluations=200_000, random_state=0)
    assert result.n_evaluations < 200_000 and result.reward > 1 - 1e-12
    expected = 3 * X[:, 0] * np.sin(3 * X[:, 1]) + 3 * X[:, 1]
    assert result.model.predict(3 * X) == pytest.approx(expected)


def test_search_is_reproducible_and_its_reward_matches_its_model():
    y = (X[:, 0] * np.sin(X[:, 1]) + X[:, 1]) ** 0.3
    first, second = (PolicyGradient().search(X, y, ["+", "/"], 1500, 1) for _ in range(2))
    nrmse = np.sqrt(np.mean((first.model.predict(X) - y) ** 2)) / np.std(y)
    assert first.reward == pytest.approx(1 / (1 + nrmse))
    assert first == second and first.n_evaluations == 1500
