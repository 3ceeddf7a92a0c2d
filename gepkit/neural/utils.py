"""Helpers that every guide uses. They leave PyTorch's global state unchanged."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from gepkit.utils.validation import require_integer

_seed_lock = threading.Lock()


def require_integer_fields(settings: object, **minimums: int) -> None:
    """Check fields of a frozen dataclass against minimums, and store them as integers."""
    for name, minimum in minimums.items():
        object.__setattr__(settings, name, require_integer(name, getattr(settings, name), minimum))


def get_device(name: str | None) -> torch.device:
    """Return the named device or, for None, CUDA if it is available."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise ValueError(f"device is {name!r}, but must be such as 'cpu' or 'cuda'.") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but CUDA is not available to PyTorch. Use 'cpu'.")
    return device


def make_seeded_network[Network: torch.nn.Module](
    make_network: Callable[[], Network], rng: np.random.Generator
) -> Network:
    """Draw a network's initial weights from `rng`, and restore PyTorch's random state."""
    with _seed_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return make_network()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Run on one thread, with gradients enabled, so that results do not depend on the host."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(n_threads)


def take_gradient_step(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    """Backpropagate, update the weights, and free the gradients."""
    loss.backward()  # type: ignore[no-untyped-call]
    optimiser.step()
    optimiser.zero_grad()
