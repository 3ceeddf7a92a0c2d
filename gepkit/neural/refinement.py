"""Fine-tuning the transformer on the current dataset, between cycles of evolution."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gepkit.formula.expression import Formula
from gepkit.neural.decoding import Likelihood, compute_likelihood
from gepkit.neural.inference import SkeletonDecoder, SkeletonFitter, charge_network_pass
from gepkit.neural.utils import require_integer_fields, take_gradient_step
from gepkit.search.problem.budget import Budget
from gepkit.utils.validation import require_positive_number

_MAX_DPO_SKELETONS = 32  # Each is fitted, and then scored in every step.


@dataclass(frozen=True)
class SymbolicGRPO:
    """Group-relative policy optimisation on the transformer's own samples. It holds one model.

    Each of a cycle's `n_steps` draws a group of formulas, rewards each with its R² clipped at 0,
    and takes `n_updates` steps on PPO's objective, whose ratios are clipped to `1 ± clip`.
    """

    group_size: int = 16
    n_steps: int = 8
    n_updates: int = 2
    clip: float = 0.2
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        require_integer_fields(self, group_size=2, n_steps=1, n_updates=1)
        require_positive_number("clip", self.clip)
        require_positive_number("learning_rate", self.learning_rate)


@dataclass(frozen=True)
class SymbolicDPO:
    """Direct preference optimisation on the population. It holds a frozen reference model too.

    Each of a cycle's `n_steps` draws `n_pairs` pairs of individuals, and prefers the one that fits
    better. A lower `beta` lets the transformer diverge further from the reference.
    """

    n_pairs: int = 16
    n_steps: int = 8
    beta: float = 0.1
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        require_integer_fields(self, n_pairs=1, n_steps=1)
        require_positive_number("beta", self.beta)
        require_positive_number("learning_rate", self.learning_rate)


class FineTuner:
    """Updates all the weights of a decoder's network, by the fits of its genes."""

    def __init__(
        self,
        settings: SymbolicDPO | SymbolicGRPO,
        decoder: SkeletonDecoder,
        fitter: SkeletonFitter,
        rng: np.random.Generator,
    ) -> None:
        self._settings, self._decoder, self._fitter, self._rng = settings, decoder, fitter, rng
        network = decoder.policy.network
        self._optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        if isinstance(settings, SymbolicDPO):
            frozen = deepcopy(network).requires_grad_(False)
            self.reference = decoder.policy._replace(network=frozen)

    def run_cycle(self, budget: Budget, population: Callable[[], Iterable[Formula]]) -> None:
        """Take one cycle's gradient steps."""
        if isinstance(self._settings, SymbolicDPO):
            self._run_dpo(self._settings, budget, population())
        else:
            for _ in range(self._settings.n_steps):
                self._run_grpo_step(self._settings, budget)

    def _run_grpo_step(self, settings: SymbolicGRPO, budget: Budget) -> None:
        genes = self._decoder.draw_samples(settings.group_size, 1, self._rng, budget)
        rewards = np.array([max(1 - fit.error, 0) for fit in self._fitter.fit_genes(genes, budget)])
        if len(rewards) < 2 or not np.ptp(rewards):
            return
        genes, advantages = genes[: len(rewards)], compute_group_advantages(torch.tensor(rewards))
        old = None  # The old policy's log-probabilities of these genes replace a copy of it.
        for _ in range(settings.n_updates):
            new = compute_likelihood(self._decoder.policy, genes)
            old = new.log_probabilities.detach() if old is None else old
            loss = compute_ppo_loss(new, old, advantages.to(old), settings.clip)
            take_gradient_step(self._optimiser, loss)
            charge_network_pass(len(genes), budget)

    def _run_dpo(
        self, settings: SymbolicDPO, budget: Budget, population: Iterable[Formula]
    ) -> None:
        genes = self._decoder.encode_population(population, _MAX_DPO_SKELETONS)
        scores = np.array([fit.score for fit in self._fitter.fit_genes(genes, budget)])
        if not len(pairs := np.argwhere(scores[:, None] < scores)):
            return
        genes, policy = genes[: len(scores)], self._decoder.policy
        reference = compute_likelihood(self.reference, genes).log_probabilities.sum(1)
        for _ in range(settings.n_steps):
            preferred, rejected = torch.as_tensor(self._rng.choice(pairs, settings.n_pairs).T)
            log_ratios = compute_likelihood(policy, genes).log_probabilities.sum(1) - reference
            loss = compute_dpo_loss(log_ratios[preferred], log_ratios[rejected], settings.beta)
            take_gradient_step(self._optimiser, loss)
            if charge_network_pass(len(genes), budget) < len(genes):
                return


def compute_group_advantages(rewards: Tensor) -> Tensor:
    """Standardise the rewards of a group."""
    return (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-12)


def compute_ppo_loss(
    new: Likelihood, old_log_probabilities: Tensor, advantages: Tensor, clip: float
) -> Tensor:
    """Average PPO's clipped objective over each gene's symbols, and then over the group."""
    ratios, advantages = (new.log_probabilities - old_log_probabilities).exp(), advantages[:, None]
    objective = torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
    return -((objective * new.is_expressed).sum(1) / new.is_expressed.sum(1)).mean()


def compute_dpo_loss(preferred: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """Return DPO's loss, given each gene's log-likelihood ratio to the reference model."""
    return -torch.nn.functional.logsigmoid(beta * (preferred - rejected)).mean()
