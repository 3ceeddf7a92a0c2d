"""Saving and loading a transformer as safetensors, a format that cannot execute code."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from gepkit.neural.transformer import Dimensions, SetTransformer
from gepkit.utils.files import FilePath, write_atomically

DEFAULT_WEIGHTS = Path(__file__).with_name("transformer.safetensors")
_FORMAT = "gepkit transformer 1"


def save_transformer(network: SetTransformer, path: FilePath, card: Mapping[str, Any]) -> None:
    """Write the weights in half precision, with their model card."""
    weights = {name: tensor.half() for name, tensor in network.state_dict().items()}
    dimensions = json.dumps(network.dimensions._asdict())
    metadata = {"format": _FORMAT, "dimensions": dimensions, "card": json.dumps(card)}
    write_atomically(path, safetensors.torch.save(weights, metadata))


def read_metadata(path: FilePath) -> dict[str, str]:
    """Return the string metadata of a safetensors file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{os.fspath(path)} is not a safetensors file: {error}") from None


def read_tensors(path: FilePath) -> dict[str, torch.Tensor]:
    """Copy a file's tensors into memory, since Windows cannot replace a memory-mapped file."""
    return safetensors.torch.load_file(path, backend="pread")


def load_transformer(path: FilePath | None = None, device: Any = "cpu") -> SetTransformer:
    """Open a file that `gepkit train` wrote or, by default, the one that comes with gepkit."""
    metadata = read_metadata(path := path or DEFAULT_WEIGHTS)
    if metadata.get("format") != _FORMAT:
        raise ValueError(f"{os.fspath(path)} is not a transformer that `gepkit train` wrote.")
    weights = read_tensors(path)
    try:
        dimensions = Dimensions(**json.loads(metadata["dimensions"]))
        if dimensions.n_layers + dimensions.n_row_layers > len(weights):
            raise ValueError("its metadata declares more layers than it holds")
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("a weight is not finite")
        with torch.device("meta"):  # Allocates nothing, whatever sizes the file declares.
            network = SetTransformer(dimensions)
        network.load_state_dict(weights, assign=True)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} is corrupt: {error}") from None
    return network.to(device, torch.float32)


def transformer_card(path: FilePath | None = None) -> dict[str, Any]:
    """Return a transformer's model card: its training settings and held-out results."""
    card: dict[str, Any] = json.loads(read_metadata(path or DEFAULT_WEIGHTS).get("card", "{}"))
    return card
