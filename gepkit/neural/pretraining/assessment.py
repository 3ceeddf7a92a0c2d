"""The rate at which the transformer's beam alone recovers synthetic laws."""

from itertools import islice
from typing import Any

import numpy as np

from gepkit.formula.expression import count_nodes, evaluate_formula
from gepkit.neural.features import MAX_ROWS
from gepkit.neural.inference import SkeletonDecoder, SkeletonFitter
from gepkit.neural.pretraining.fingerprints import Fingerprints, SplitName, compute_fingerprint
from gepkit.neural.pretraining.synthetic import SyntheticLaw, generate_laws, simulate_measurement
from gepkit.neural.skeletons import INPUTS, make_skeleton
from gepkit.neural.transformer import SetTransformer
from gepkit.neural.utils import use_single_thread
from gepkit.search.guide_fitting import make_unweighted_problem
from gepkit.search.problem.budget import Budget

# The test's protocol. Changing it would make model cards incomparable.
_MAX_NODES, _BEAM_WIDTH, _MAX_RELATIVE_ERROR = 12, 64, 1e-9
_SEED = 2**40  # No training batch uses it.
_CARD_KEYS: dict[SplitName, str] = {"held out": "held-out shapes", "training": "new draws"}


@use_single_thread()
def assess_transformer(
    network: SetTransformer, fingerprints: Fingerprints, n_laws: int
) -> dict[str, Any]:
    """Test on `n_laws` laws with held-out skeletons, and on as many from the training split."""
    report: dict[str, Any] = {"laws": n_laws, "most nodes": _MAX_NODES, "beam width": _BEAM_WIDTH}
    for split, key in _CARD_KEYS.items():
        rng = np.random.default_rng(_SEED)
        laws = generate_laws(2 * MAX_ROWS, rng, split, fingerprints)
        small_laws = (law for law in laws if count_nodes(law.skeleton) <= _MAX_NODES)
        results = [_assess_law(network, law, rng) for law in islice(small_laws, n_laws)]
        report[key] = dict(zip(("fitted", "solved"), np.mean(results, 0).tolist(), strict=True))
    return report


def _assess_law(
    network: SetTransformer, law: SyntheticLaw, rng: np.random.Generator
) -> tuple[bool, bool]:
    """Return whether the best formula predicts unseen rows, and also has the law's skeleton."""
    (inputs,), (y,) = simulate_measurement(law.inputs[None], law.y[None], rng, is_noisy=False)
    names, budget = INPUTS[: inputs.shape[1]], Budget()
    problem = make_unweighted_problem(inputs[:MAX_ROWS], y[:MAX_ROWS], names)
    decoder = SkeletonDecoder(network, problem, None)
    fitter = SkeletonFitter(decoder.problem, rng)
    fitter.fit_genes(decoder.decode_beam(_BEAM_WIDTH, budget), budget)
    if not (ranking := fitter.rank_skeletons()) or not (best := fitter.build_formula(ranking[0])):
        return False, False
    predicted = evaluate_formula(best, dict(zip(names, inputs[MAX_ROWS:].T, strict=True)))
    residuals = predicted - y[MAX_ROWS:]
    is_fitted = bool(np.linalg.norm(residuals) ** 2 / MAX_ROWS < _MAX_RELATIVE_ERROR * np.var(y))
    expected = compute_fingerprint(make_skeleton(law.skeleton, decoder.symbols_by_name))
    return is_fitted, is_fitted and compute_fingerprint(ranking[0]) == expected
