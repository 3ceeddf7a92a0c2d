"""Measure the memory that each refinement holds after a cycle, and its process's peak.

python benchmarks/guide_memory.py
"""

import gc
import multiprocessing
import resource

import numpy as np
import torch

from gepkit import SymbolicRegressor
from gepkit.neural.transformer import SetTransformer


def count_megabytes(tensors):
    storages = {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}
    return sum(storages.values()) / 1e6


def measure_memory(guide):
    measurements = []

    def record_memory(progress):
        if progress.evaluations > 90_000 and not measurements:
            objects = gc.get_objects()
            models = [obj for obj in objects if type(obj) is SetTransformer]
            weights = count_megabytes(tensor for model in models for tensor in model.parameters())
            tensors = (obj for obj in objects if type(obj) in (torch.Tensor, torch.nn.Parameter))
            measurements.extend([len(models), weights, count_megabytes(tensors)])

    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (500, 3))
    y = X[:, 0] / (1 + X[:, 1] * X[:, 2]) + rng.normal(0, 0.01, 500)
    SymbolicRegressor(
        None, 100_000, random_state=0, verbose=False, guide=guide, callback=record_memory
    ).fit(X, y)
    measurements.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
    return "{}: {} model(s) of {:.1f} MB; {:.1f} MB of tensors; peak {:.0f} MB".format(
        guide, *measurements
    )


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print(*pool.map(measure_memory, ["transformer", "grpo", "dpo"], chunksize=1), sep="\n")
