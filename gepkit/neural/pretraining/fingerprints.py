"""Identifying skeletons by their values, independently of how they are written.

Fitting gives every skeleton a scale and an offset, so a fingerprint is invariant to both.
"""

import zlib
from collections.abc import Iterable
from itertools import permutations
from typing import Any, Literal

import numpy as np

from gepkit.formula.expression import Formula, build_tree, evaluate_formula, get_inputs
from gepkit.formula.simplification import simplify_tree
from gepkit.neural.skeletons import INPUTS, make_skeleton

type SplitName = Literal["excluded", "held out", "training"]

# Three arbitrary points, by input and point. They are complex, so that every function is defined.
_PRIMES = [[2, 3, 5, 7, 11, 13], [17, 19, 23, 29, 31, 37], [41, 43, 47, 53, 59, 61]]
_IRRATIONALS = np.sqrt(_PRIMES).T % 1
_POINTS = (0.4 + _IRRATIONALS) * np.exp(0.1j * _IRRATIONALS)
_SYMMETRIC_POINTS = _POINTS[[0] * len(INPUTS)]  # Invariant to the order of the inputs.
_HELD_OUT_MODULUS = 40  # Holds out enough families to test on, at little cost to training.


class Fingerprints:
    """The skeletons of some excluded formulas, under every permutation of their inputs."""

    def __init__(self, formulas: Iterable[Formula] = ()) -> None:
        self._excluded: set[str] = set()
        for tree in map(build_tree, formulas):
            skeleton = make_skeleton(simplify_tree(tree, get_inputs(tree)), {})
            if len(names := get_inputs(build_tree(skeleton))) <= len(INPUTS):
                orders = np.array(list(permutations(range(len(names)))), int)
                self._excluded.update(_compute_fingerprints(skeleton, names, _POINTS[orders.T]))
        self.digest = zlib.crc32(" ".join(sorted(self._excluded)).encode())

    def assign_split(self, skeleton: Formula) -> SplitName:
        """Return the split that a skeleton belongs to."""
        names, points = get_inputs(build_tree(skeleton)), np.stack([_POINTS, _SYMMETRIC_POINTS], 1)
        fingerprint, family = _compute_fingerprints(skeleton, names, points)
        if fingerprint in self._excluded:
            return "excluded"
        is_selected = zlib.crc32(f"{len(names)} {family}".encode()) % _HELD_OUT_MODULUS == 0
        # Skeletons of one input are too few, and too common, to hold any out.
        return "held out" if is_selected and len(names) > 1 else "training"


def compute_fingerprint(skeleton: Formula) -> str:
    """Identify a skeleton up to a scale and an offset, but not up to a permutation of inputs."""
    return _compute_fingerprints(skeleton, INPUTS, _POINTS[:, None])[0]


@np.errstate(all="ignore")
def _compute_fingerprints(skeleton: Formula, names: Iterable[str], points: Any) -> list[str]:
    """Return an affine invariant for each triple of `points`, given by input, triple and point."""
    columns = dict(zip(sorted(names), points, strict=False))
    triples = np.broadcast_to(evaluate_formula(skeleton, columns), points.shape[1:])
    return [
        f"{((a - b) / (a - c)).real:.7g}" if abs(a - c) > 1e-9 * abs(a) else "constant"
        for a, b, c in triples.tolist()
    ]
