"""Synthetic data, the training loop, and `gepkit train`."""

import json
import re
from itertools import islice

import numpy as np
import psutil
import pytest

torch = pytest.importorskip("torch")

import safetensors.torch

from gepkit import SymbolicRegressor
from gepkit.cli.main import main
from gepkit.formula.expression import build_tree, evaluate_formula, flatten_tree, make_call
from gepkit.formula.text import parse_formula
from gepkit.neural import PIGP, transformer_card
from gepkit.neural.decoding import compute_likelihood
from gepkit.neural.pretraining.batches import load_batches
from gepkit.neural.pretraining.fingerprints import Fingerprints
from gepkit.neural.pretraining.synthetic import generate_laws, simulate_measurement
from gepkit.neural.pretraining.trainer import TrainingSettings, TransformerTrainer
from gepkit.neural.skeletons import INPUTS, MAX_SIZE, VOCABULARY, make_skeleton
from gepkit.neural.transformer import Dimensions, TransformerPolicy
from gepkit.neural.utils import use_single_thread
from gepkit.neural.weights import load_transformer

CPU = torch.device("cpu")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def draw_laws(count, split, fingerprints):
    return islice(generate_laws(20, np.random.default_rng(1), split, fingerprints), count)


@pytest.mark.parametrize("split", ["held out", "training"])
def test_split_is_invariant_to_offset(split):
    for law in draw_laws(15, split, fingerprints := Fingerprints()):
        shifted = make_call("add", build_tree(make_skeleton(law.skeleton, {})), 1.0)
        assert fingerprints.assign_split(flatten_tree(shifted)) == split


def test_held_out_split_is_invariant_to_input_order():
    reversed_names = dict(zip(INPUTS, reversed(INPUTS), strict=True))
    for law in draw_laws(10, "held out", fingerprints := Fingerprints()):
        assert fingerprints.assign_split(make_skeleton(law.skeleton, reversed_names)) == "held out"


def test_batches_contain_only_the_training_split():
    texts = "a*b", "a/b", "a*b/c", "a*exp(b)"
    fingerprints = Fingerprints(parse_formula(text)[0] for text in texts)

    def list_batch_splits(exclusions):
        ((_, genes),) = load_batches([0], 0, 300, exclusions, CPU)
        return {fingerprints.assign_split(VOCABULARY.decode_gene(gene)) for gene in genes}

    assert "excluded" in list_batch_splits(Fingerprints())
    assert list_batch_splits(fingerprints) == {"training"}


def test_synthetic_targets_match_their_formulas():
    for law in draw_laws(100, "training", Fingerprints()):
        columns = dict(zip(INPUTS, law.inputs.T, strict=False))
        assert evaluate_formula(law.formula, columns) == pytest.approx(law.y)
        assert len(flatten_tree(law.skeleton)) <= MAX_SIZE


def test_simulated_measurement_rescales_columns_and_adds_noise():
    rng = np.random.default_rng(0)
    inputs, y = simulate_measurement(np.ones((200, 9, 2)), np.ones((200, 9)), rng, is_noisy=True)
    assert inputs.min() < 1e-10 and inputs.max() > 1e10
    assert 0.3 < np.mean(np.ptp(y, axis=1) > 0) < 0.6


@use_single_thread()
def test_training_reduces_loss_and_resumes_to_identical_weights(tmp_path):
    settings, path = TrainingSettings(40, 12, 0, Dimensions(32, 1, 32, 1)), tmp_path / "progress"
    original, resumed = (TransformerTrainer(settings, Fingerprints(), CPU) for _ in range(2))
    losses = list(islice(steps := original.run_steps(), 36))
    original.save_checkpoint(path)
    losses += steps
    assert np.mean(losses[-10:]) < 0.93 * np.mean(losses[:10])
    resumed.load_checkpoint(path)
    # Windows cannot replace a memory-mapped file, and the next save replaces this one.
    mappings = psutil.Process().memory_maps() if not psutil.MACOS else []
    assert str(path) not in [mapping.path for mapping in mappings]
    assert list(resumed.run_steps(n_jobs=2)) == losses[36:]
    expected, actual = original.network.parameters(), resumed.network.parameters()
    assert all(map(torch.equal, expected, actual, strict=True))
    assert re.fullmatch(r".*with 1 job.*; then .*with 2 job.*", resumed.make_card()["hardware"])
    with pytest.raises(ValueError, match="other settings or exclusions"):
        TransformerTrainer(settings, Fingerprints([parse_formula("a*b")[0]]), CPU).load_checkpoint(
            path
        )


@pytest.mark.parametrize("device", DEVICES)
@use_single_thread()
def test_train_command_writes_loadable_weights_and_resumes(tmp_path, capsys, device):
    laws_path, weights_path = tmp_path / "laws.csv", tmp_path / "weights"
    laws_path.write_text("\ufeffFormula ,name\r\na*b,product\r\n,\r\n", "utf-8")
    options = "--steps 2 --batch-size 8 --width 32 --layers 1 --held-out 1"
    command = ["train", str(weights_path), *options.split(), "--exclude", str(laws_path)]
    cards = []
    for run_device, expected_log in [(device, "Step 2 of 2"), ("cpu", "from step 2")]:
        assert main([*command, "--device", run_device]) == 0
        stdout, stderr = capsys.readouterr()
        assert expected_log in stderr
        cards.append(json.loads(stdout))
    # The card names the hardware that trained the network, not the one that tested it.
    assert cards[0] == cards[1] == transformer_card(weights_path)
    assert cards[0]["steps"] == 2 and cards[0]["excluded formulas"] == 1
    X = np.random.default_rng(0).uniform(1, 3, (120, 3))
    y = X[:, 0] ** 2 * np.exp(-X[:, 1] / X[:, 2])
    guide = PIGP(weights=weights_path, beam_width=4)
    assert SymbolicRegressor(None, 3000, verbose=False, guide=guide).fit(X, y).score(X, y) > 0.9
    laws_path.write_text("formula\na*b\na*(b\n")
    assert main(command) == 1
    assert "laws.csv, line 3" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["other", "other.progress"])
def test_train_command_does_not_overwrite_unrelated_file(tmp_path, capsys, name):
    safetensors.torch.save_file({"bias": torch.ones(3)}, tmp_path / name, {"format": "pt"})
    assert main(["train", str(tmp_path / "other"), "--steps", "1"]) == 1
    assert "overwrite" in capsys.readouterr().err


def test_batch_and_gradients_stay_on_the_requested_device():
    """The meta device computes nothing, but rejects another device's tensor as a GPU would."""
    network = load_transformer(device=(device := torch.device("meta")))
    ((features, genes),) = load_batches([0], 0, 8, Fingerprints(), device)
    assert features.rows.device == features.columns.device == device
    policy = TransformerPolicy(network, features, VOCABULARY)
    compute_likelihood(policy, genes).log_probabilities.sum().backward()
    assert {weights.grad.device for weights in network.parameters()} == {device}
