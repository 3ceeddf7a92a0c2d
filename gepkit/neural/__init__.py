"""Neural guides, on PyTorch. The rest of gepkit imports this only when a guide is requested.

- Every policy uses the `vocabulary`, with its validity mask, and `decoding`.
- `policy_gradient` trains a recurrent policy on one dataset.
- The `transformer` emits `skeletons` from `features`. Its `weights` come from `pretraining`.
- `pigp` guides a search by `inference`, with optional `refinement`. `seeding` serves the toolbox.
"""

from importlib.util import find_spec

if not (find_spec("torch") and find_spec("safetensors")):
    raise ImportError(
        "Neural guides need PyTorch and safetensors, which are gepkit's `neural` extra. "
        "In a clone of gepkit, run: pip install '.[neural]'"
    )

from gepkit.neural.pigp import PIGP
from gepkit.neural.policy_gradient import PolicyGradient
from gepkit.neural.refinement import SymbolicDPO, SymbolicGRPO
from gepkit.neural.seeding import seed_population
from gepkit.neural.weights import transformer_card

__all__ = [
    "PIGP",
    "PolicyGradient",
    "SymbolicDPO",
    "SymbolicGRPO",
    "seed_population",
    "transformer_card",
]
