"""The guides that have a name. Listing them loads no PyTorch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

GUIDES: dict[str, Callable[[ModuleType], Any]] = {
    "transformer": lambda neural: neural.PIGP(),
    "dpo": lambda neural: neural.PIGP(neural.SymbolicDPO()),
    "grpo": lambda neural: neural.PIGP(neural.SymbolicGRPO()),
    "policy": lambda neural: neural.PolicyGradient(),
}


def make_guide(name: str) -> Any:
    """Make the guide that a name stands for."""
    from gepkit import neural

    return GUIDES[name](neural)
