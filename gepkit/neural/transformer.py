"""The set transformer: induced set attention over rows, then a causal decoder of genes.

The modules' attribute names are the keys of saved weights, so they cannot be renamed.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gepkit.neural.decoding import embed_context
from gepkit.neural.features import COLUMN_WIDTH, ROW_WIDTH, Features
from gepkit.neural.skeletons import INPUTS, VOCABULARY
from gepkit.neural.vocabulary import Vocabulary

# Saved weights depend on these sizes.
_HEAD_WIDTH, _N_INDUCING_POINTS, _N_SUMMARIES = 32, 8, 2
# Initial deviations that give a decoder's input tokens a variance below 1.
_POSITION_DEVIATION, _CONTEXT_DEVIATION = 0.5, 0.2


class Dimensions(NamedTuple):
    """The size of a network."""

    width: int = 128
    n_layers: int = 6
    row_width: int = 64
    n_row_layers: int = 2


class _AttentionBlock(nn.Module):
    """Pre-norm multi-head attention, and a feed-forward layer."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, hidden_width, bias=False)
        self.down = nn.Linear(hidden_width, width, bias=False)

    def forward(
        self, tokens: Tensor, sources: Tensor | None = None, past: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Attend to `sources`, or else to `tokens`. With a key-value cache `past`, it is causal."""
        normalised = _normalise_tokens(tokens)
        cache = self.key_value(normalised if sources is None else _normalise_tokens(sources))
        if past is not None:
            cache = torch.cat([past, cache], 1)
        queries, keys, values = map(_split_heads, (self.query(normalised), *cache.chunk(2, 2)))
        scores = queries @ keys.mT * _HEAD_WIDTH**-0.5
        if past is not None and tokens.shape[1] > 1:
            scores = scores + scores.new_full(scores.shape[2:], -torch.inf).triu(past.shape[1] + 1)
        tokens = tokens + self.out((scores.softmax(3) @ values).transpose(1, 2).flatten(2))
        return tokens + self.down(self.up(_normalise_tokens(tokens)).relu()), cache


class _AttentionPool(nn.Module):
    """Learned queries that attend to a set, invariantly to its order."""

    def __init__(self, width: int, n_points: int) -> None:
        super().__init__()
        self.points = nn.Parameter(torch.randn(1, n_points, width))
        self.block = _AttentionBlock(width, width)

    def forward(self, rows: Tensor) -> Tensor:
        pooled: Tensor = self.block(self.points.to(rows.dtype).expand(len(rows), -1, -1), rows)[0]
        return pooled


class SetTransformer(nn.Module):
    """Encodes a dataset as a prefix of column tokens and row summaries, and decodes a gene."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.dimensions = dimensions
        width, n_layers, row_width, n_row_layers = dimensions
        if width % _HEAD_WIDTH:
            raise ValueError(f"width is {width}, but must be a multiple of {_HEAD_WIDTH}.")
        self.read_row, row_layers = nn.Linear(ROW_WIDTH, row_width), range(n_row_layers)
        self.inducing = nn.ModuleList(
            _AttentionPool(row_width, _N_INDUCING_POINTS) for _ in row_layers
        )
        self.row_blocks = nn.ModuleList(_AttentionBlock(row_width, row_width) for _ in row_layers)
        self.summaries = _AttentionPool(row_width, _N_SUMMARIES)
        self.widen = nn.Linear(row_width, width, bias=False)
        self.read_column = nn.Sequential(
            nn.Linear(COLUMN_WIDTH, 4 * width), nn.ReLU(), nn.Linear(4 * width, width, bias=False)
        )
        n_positions, n_embeddings = len(INPUTS) + _N_SUMMARIES, VOCABULARY.n_embeddings
        self.places = nn.Parameter(_POSITION_DEVIATION * torch.randn(1, n_positions, width))
        self.clues = nn.Parameter(_CONTEXT_DEVIATION * torch.randn(1, n_embeddings, width))
        self.blocks = nn.ModuleList(_AttentionBlock(width, 4 * width) for _ in range(n_layers))
        self.symbols = nn.Linear(width, len(VOCABULARY.symbols))

    def encode_features(self, features: Features) -> Tensor:
        """Return the prefix's key-value cache, by dataset, layer and token."""
        rows = self.read_row(features.rows.to(self.places))
        for pool, block in zip(self.inducing, self.row_blocks, strict=True):
            rows = block(rows, pool(rows))[0]
        columns = self.read_column(features.columns.to(self.places))
        tokens = torch.cat([columns, self.widen(self.summaries(rows))], 1)
        tokens, caches = tokens + self.places.to(tokens.dtype), []
        for block in self.blocks:
            tokens, cache = block(tokens)
            caches.append(cache)
        return torch.stack(caches, 1)

    def decode_slots(self, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits for some slots, and the key-value cache extended by them."""
        tokens, caches = embed_context(context, self.clues[0]).to(state.dtype), []
        for block, past in zip(self.blocks, state.unbind(1), strict=True):
            tokens, cache = block(tokens, past=past)
            caches.append(cache)
        # Training scores all slots in one call, so it does not need the extended cache.
        next_state = state if torch.is_grad_enabled() else torch.stack(caches, 1)
        return self.symbols(_normalise_tokens(tokens)), next_state


class TransformerPolicy(NamedTuple):
    """A transformer's `Policy`, conditioned on one dataset, or on one for each gene."""

    network: SetTransformer
    features: Features
    vocabulary: Vocabulary

    def make_initial_state(self, n_genes: int) -> Tensor:
        return self.network.encode_features(self.features).expand(n_genes, -1, -1, -1)

    def __call__(self, context: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.network.decode_slots(context, state)


def _normalise_tokens(tokens: Tensor) -> Tensor:
    return nn.functional.layer_norm(tokens, tokens.shape[-1:])


def _split_heads(tokens: Tensor) -> Tensor:
    return torch.unflatten(tokens, 2, (-1, _HEAD_WIDTH)).transpose(1, 2)
