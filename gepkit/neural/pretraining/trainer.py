"""The transformer's training loop, with checkpoints."""

import json
import os
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch

from gepkit.neural.decoding import compute_likelihood
from gepkit.neural.features import Features
from gepkit.neural.pretraining import synthetic
from gepkit.neural.pretraining.batches import load_batches
from gepkit.neural.pretraining.fingerprints import Fingerprints
from gepkit.neural.skeletons import VOCABULARY
from gepkit.neural.transformer import Dimensions, SetTransformer, TransformerPolicy
from gepkit.neural.utils import make_seeded_network
from gepkit.neural.vocabulary import Genes
from gepkit.neural.weights import read_metadata, read_tensors
from gepkit.utils.files import FilePath, write_atomically

# Drawing a batch costs as much as training on it, so each is replayed twice, much later.
_REPLAY_LAGS = (0, 131, 263)
# Each micro-batch is padded only to its own longest gene. On a GPU, the extra calls cost more.
_N_CPU_MICRO_BATCHES = 3
# The optimisers' settings and the trapezoidal schedule that trained the default weights.
_MUON_LEARNING_RATE, _MUON_WEIGHT_DECAY = 4e-3, 0.03
_ADAM_LEARNING_RATE, _ADAM_BETAS = 3e-3, (0.9, 0.98)
_WARMUP_STEPS, _DECAY_FRACTION, _MAX_GRADIENT_NORM = 60, 0.6, 10.0


class TrainingSettings(NamedTuple):
    """Everything that determines a run's result, apart from the excluded formulas."""

    steps: int
    batch_size: int
    seed: int
    dimensions: Dimensions


class TransformerTrainer:
    """A network and its optimisers, at some step of a run."""

    def __init__(
        self, settings: TrainingSettings, fingerprints: Fingerprints, device: torch.device
    ) -> None:
        self._settings, self._fingerprints, self._device = settings, fingerprints, device
        self._run_id = json.dumps([settings, fingerprints.digest])
        self.step, self._seconds = 0, 0.0
        self._hardware: list[str] = []  # Every machine that has taken steps.
        self.network = make_seeded_network(
            lambda: SetTransformer(settings.dimensions), np.random.default_rng(settings.seed)
        ).to(device)
        matrices, others = list[torch.Tensor](), list[torch.Tensor]()
        for name, weights in self.network.named_parameters():
            is_hidden = weights.ndim == 2 and not name.startswith(("symbols", "read_row"))
            (matrices if is_hidden else others).append(weights)
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Muon(
                matrices, _MUON_LEARNING_RATE, _MUON_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, _ADAM_LEARNING_RATE, _ADAM_BETAS, weight_decay=0),
        ]

    def run_steps(self, n_jobs: int = 1) -> Iterator[float]:
        """Take the remaining steps, and yield each one's loss in nats per gene.

        `n_jobs` processes draw the batches, which do not depend on it.
        """
        (n_steps, batch_size, seed, _), start = self._settings, time.monotonic() - self._seconds
        indices = [*map(_get_batch_index, range(self.step, n_steps))]
        if indices and (hardware := _describe_hardware(self._device, n_jobs)) not in self._hardware:
            self._hardware.append(hardware)
        batches = load_batches(indices, seed, batch_size, self._fingerprints, self._device, n_jobs)
        for features, genes in batches:
            loss = self._train_on_batch(features, genes)
            self.step, self._seconds = self.step + 1, time.monotonic() - start
            yield loss

    def _train_on_batch(self, features: Features, genes: Genes) -> float:
        total_loss, n_genes = 0.0, len(genes)
        n_parts = min(_N_CPU_MICRO_BATCHES, n_genes) if self._device.type == "cpu" else 1
        for start, stop in pairwise(index * n_genes // n_parts for index in range(n_parts + 1)):
            micro_batch = Features(*(tokens[start:stop] for tokens in features))
            policy = TransformerPolicy(self.network, micro_batch, VOCABULARY)
            with torch.autocast(self._device.type, torch.bfloat16, _has_bfloat16(self._device)):
                likelihood = compute_likelihood(policy, genes[start:stop])
            loss = -likelihood.log_probabilities.sum() / n_genes
            loss.backward()  # type: ignore[no-untyped-call]
            total_loss += loss.item()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM)
        remaining_fraction = 1 - self.step / self._settings.steps
        factor = min((self.step + 1) / _WARMUP_STEPS, 1, remaining_fraction / _DECAY_FRACTION)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = factor * optimiser.defaults["lr"]
            optimiser.step()
            optimiser.zero_grad()
        return total_loss

    def make_card(self) -> dict[str, Any]:
        """Describe the training data, settings and hardware."""
        return {
            "data": f"synthetic tables from {synthetic.__name__}, most of them seen three times",
            **self._settings._asdict(),
            "dimensions": self._settings.dimensions._asdict(),
            "parameters": sum(weights.numel() for weights in self.network.parameters()),
            "hardware": "; then ".join(self._hardware),
            "minutes": round(self._seconds / 60, 1),
        }

    def save_checkpoint(self, path: FilePath) -> None:
        """Write a checkpoint from which a run reaches the same final weights."""
        tensors = {f"network {name}": value for name, value in self.network.state_dict().items()}
        for owner, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner} {index} {name}": value for name, value in state.items()}
        progress = json.dumps([self.step, self._seconds, self._hardware])
        metadata = {"course": self._run_id, "progress": progress}
        write_atomically(path, safetensors.torch.save(tensors, metadata))

    def load_checkpoint(self, path: FilePath) -> None:
        """Load a checkpoint of a run with the same settings."""
        if (metadata := read_metadata(path)).get("course") != self._run_id:
            raise ValueError(
                f"{os.fspath(path)} is from a run with other settings or exclusions. "
                "Pass the same ones to resume it, or choose another output file."
            )
        weights, states = {}, [dict[int, Any]() for _ in self._optimisers]
        for key, tensor in read_tensors(path).items():
            owner, *index, name = key.split()
            if owner == "network":
                weights[name] = tensor
            else:
                states[int(owner)].setdefault(int(index[0]), {})[name] = tensor
        self.network.load_state_dict(weights)
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        self.step, self._seconds, self._hardware = json.loads(metadata["progress"])


def _get_batch_index(step: int) -> int:
    newest_index, phase = divmod(step, len(_REPLAY_LAGS))
    index = newest_index - _REPLAY_LAGS[phase]
    return index if index >= 0 else 2**32 + step  # A new batch, until there is one to replay.


def _describe_hardware(device: torch.device, n_jobs: int) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    if device.type == "cpu":
        cpu_name = torch.cpu.get_capabilities().get("cpu_name")
        name = f"{cpu_name}, {torch.get_num_threads()} thread(s)"
    return f"{name}, with {n_jobs} job(s) drawing tables"


def _has_bfloat16(device: torch.device) -> bool:
    """Tell whether bfloat16 is native, which makes training about three times as fast."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
