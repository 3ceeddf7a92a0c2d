"""Training batches of synthetic datasets and their genes. A seed and an index determine each."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from gepkit.neural.features import MAX_ROWS, Features, compute_features
from gepkit.neural.pretraining.fingerprints import Fingerprints
from gepkit.neural.pretraining.synthetic import generate_laws, simulate_measurement
from gepkit.neural.skeletons import INPUTS, VOCABULARY, make_skeleton
from gepkit.neural.utils import use_single_thread
from gepkit.neural.vocabulary import PADDING, Genes

_ROW_COUNTS = 20, 40, 80, 128, 192, MAX_ROWS, MAX_ROWS  # Large datasets are cut to `MAX_ROWS`.


def load_batches(
    indices: Sequence[int],
    seed: int,
    size: int,
    fingerprints: Fingerprints,
    device: torch.device,
    n_jobs: int = 1,
) -> Iterator[tuple[Features, Genes]]:
    """Yield the batch for each index: about `size` datasets of the training split, by gene size.

    `n_jobs` processes prefetch them, and a batch is cached until the last use of its index.
    """
    loader = DataLoader[Any](
        list(dict.fromkeys(indices)),  # type: ignore[arg-type]
        batch_size=None,
        collate_fn=partial(_draw_batch, seed=seed, size=size, fingerprints=fingerprints),
        num_workers=n_jobs if n_jobs > 1 else 0,
        generator=torch.Generator(),  # Otherwise it would advance the global generator.
    )
    new_batches, cache = iter(loader), dict[int, tuple[Features, Genes]]()
    last_steps = {index: step for step, index in enumerate(indices)}
    for step, index in enumerate(indices):
        if index not in cache:
            *arrays, genes = next(new_batches)
            cache[index] = Features(*(torch.as_tensor(a, device=device) for a in arrays)), genes
        yield cache.pop(index) if step == last_steps[index] else cache[index]


@use_single_thread()
def _draw_batch(index: int, seed: int, size: int, fingerprints: Fingerprints) -> tuple[Any, ...]:
    """Return arrays, since a worker would send tensors through shared memory, which is limited."""
    rng, n_rows = np.random.default_rng([seed, index]), _ROW_COUNTS[index % len(_ROW_COUNTS)]
    laws = list(islice(generate_laws(n_rows, rng, "training", fingerprints), size))
    group_features, skeletons = [], []
    for n_inputs in sorted({law.inputs.shape[1] for law in laws}):
        group = [law for law in laws if law.inputs.shape[1] == n_inputs]
        inputs, y = np.array([law.inputs for law in group]), np.array([law.y for law in group])
        features, orders = compute_features(*simulate_measurement(inputs, y, rng, is_noisy=True))
        group_features.append(features)
        for law, order in zip(group, orders, strict=True):
            new_names = {INPUTS[column]: name for column, name in zip(order, INPUTS, strict=False)}
            skeletons.append(make_skeleton(law.skeleton, new_names))
    genes, is_valid = VOCABULARY.encode_formulas(skeletons)
    rows, columns = (torch.cat(t).half().numpy() for t in zip(*group_features, strict=True))
    by_size = np.argsort((genes != PADDING).sum(axis=1), kind="stable")
    selected = by_size[is_valid[by_size]]
    return rows[selected], columns[selected], genes[selected]
