"""Sampling, beam search and likelihoods, for any policy over a vocabulary."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from gepkit.neural.vocabulary import PADDING, Genes, SlotInputs, Vocabulary

_MASKED_LOGIT = -1e9  # Finite, so that a masked symbol adds 0 to the entropy and not NaN.


class Policy(Protocol):
    """An autoregressive distribution over genes."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def make_initial_state(self, n_genes: int) -> Tensor:
        """Return the state before the first symbol, with a first axis of `n_genes`."""

    def __call__(self, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits for each gene's next slots, and the state after them."""


class Likelihood(NamedTuple):
    """Tensors by gene and position, which are zero past a gene's end."""

    log_probabilities: Tensor
    entropies: Tensor
    is_expressed: Tensor


@torch.inference_mode()
def sample_genes(
    policy: Policy, count: int, rng: np.random.Generator, temperature: float = 1
) -> Genes:
    """Draw `count` genes from a policy."""
    vocabulary, state = policy.vocabulary, policy.make_initial_state(count)
    genes, active = vocabulary.allocate_genes(count), np.arange(count)
    n_open_slots = np.ones(count, np.intp)
    for position in range(vocabulary.max_size):
        slots = vocabulary.describe_slots(genes[active], position, position + 1)
        logits, state = _compute_logits(policy, slots, state, temperature)
        # Transposed, since reducing a short last axis is several times slower.
        cumulative = logits[:, 0].T.contiguous().softmax(0).cumsum(0).cpu().numpy()
        symbols = (cumulative <= rng.random(len(active)) * cumulative[-1]).sum(axis=0)
        if not slots.mask[np.arange(len(active)), 0, symbols].all():  # Compiled code never checks.
            raise ValueError(
                "The guide's network gives non-finite probabilities. Use a less extreme "
                "learning_rate, entropy_weight or temperature."
            )
        genes[active, position] = symbols
        n_open_slots += vocabulary.arities[symbols] - 1
        if not (is_open := n_open_slots > 0).any():
            break
        if not is_open.all():
            active, n_open_slots = active[is_open], n_open_slots[is_open]
            state = _select_rows(state, np.flatnonzero(is_open))
    return genes


@torch.inference_mode()
def run_beam_search(policy: Policy, width: int) -> Genes:
    """Return up to `width` genes, in descending order of likelihood."""
    vocabulary, state = policy.vocabulary, policy.make_initial_state(1)
    genes, scores, n_open_slots = vocabulary.allocate_genes(1), np.zeros(1), np.ones(1, np.intp)
    complete, complete_scores = genes[:0], scores[:0]
    for position in range(vocabulary.max_size):
        slots = vocabulary.describe_slots(genes, position, position + 1)
        logits, state = _compute_logits(policy, slots, state)
        sources, symbols = np.nonzero(slots.mask[:, 0])
        scores = scores[sources] + logits[:, 0].log_softmax(1).cpu().numpy()[sources, symbols]
        n_open_slots = n_open_slots[sources] + vocabulary.arities[symbols] - 1
        genes, is_complete = genes[sources], n_open_slots == 0
        genes[:, position] = symbols
        complete_scores = np.r_[complete_scores, scores[is_complete]]
        best = np.argsort(-complete_scores, kind="stable")[:width]
        complete, complete_scores = np.r_[complete, genes[is_complete]][best], complete_scores[best]
        # Extending a prefix only lowers its likelihood, so one below the threshold is pruned.
        threshold = complete_scores[-1] if len(complete) == width else -np.inf
        viable = np.flatnonzero(~is_complete & (scores > threshold))
        if not (beam := viable[np.argsort(-scores[viable], kind="stable")[:width]]).size:
            break
        genes, scores, n_open_slots = genes[beam], scores[beam], n_open_slots[beam]
        state = _select_rows(state, sources[beam])
    return complete


def compute_likelihood(policy: Policy, genes: Genes) -> Likelihood:
    """Score every symbol of `genes` by teacher forcing, with gradients."""
    length = int((genes != PADDING).sum(axis=1).max())
    slots = policy.vocabulary.describe_slots(genes, 0, length)
    logits, _ = _compute_logits(policy, slots, policy.make_initial_state(len(genes)))
    symbols = torch.as_tensor(genes[:, :length], device=logits.device)
    log_probabilities, is_expressed = logits.log_softmax(2), symbols != PADDING
    selected = log_probabilities.gather(2, symbols.clamp(min=0)[:, :, None])[:, :, 0]
    entropies = -(log_probabilities.exp() * log_probabilities).sum(2)
    return Likelihood(selected * is_expressed, entropies * is_expressed, is_expressed)


def embed_context(context: Tensor, embeddings: Tensor) -> Tensor:
    """Sum the rows of `embeddings` that each slot's context indexes."""
    sums = torch.nn.functional.embedding_bag(context.flatten(0, 1), embeddings, mode="sum")
    return sums.view(*context.shape[:2], -1)


def _compute_logits(
    policy: Policy, slots: SlotInputs, state: Tensor, temperature: float = 1
) -> tuple[Tensor, Tensor]:
    context, mask = (torch.as_tensor(array, device=state.device) for array in slots)
    logits, state = policy(context, state)
    return torch.where(mask, logits.float() / temperature, _MASKED_LOGIT), state


def _select_rows(state: Tensor, rows: Genes) -> Tensor:
    return state.index_select(0, torch.as_tensor(rows, device=state.device))
