"""The checkpoint file: a header line with the format version, a checksum, and a pickle."""

import os
import pickle
import re
import zlib
from typing import Any, NamedTuple

from gepkit.core.missing import MissingFunctionError
from gepkit.toolbox.state.interpreter import RandomState, pause_garbage_collector
from gepkit.toolbox.state.pickling import CheckpointPickler, CheckpointUnpickler
from gepkit.utils.files import write_atomically

_HEADER = re.compile(rb"gepkit checkpoint ([1-9][0-9]*)\n")
_VERSION, _MAX_HEADER_BYTES, _CHECKSUM_BYTES = 2, 32, 4
_PUBLIC_FIELDS = {"population", "n_elites", "deterministic", "generation", "best", "improved_at"}
_PUBLIC_FIELDS |= {"logbook", "hall_of_fame"}
_BUILTIN_ATTRIBUTES = _PUBLIC_FIELDS | {"toolbox", "stats", "_evaluate_function", "_is_isolated"}
_BUILTIN_ATTRIBUTES |= {"_callback_generation", "_checkpoint_paths", "_startup_seconds"}
_BUILTIN_ATTRIBUTES |= {"_noisy_batch", "_unrecorded_count"}
_RENAMED_ATTRIBUTES = {"_population": "population", "_announced": "_callback_generation"}
_RENAMED_ATTRIBUTES |= {"_evaluate": "_evaluate_function"}


class RunCheckpoint(NamedTuple):
    """The fields of format 2, which is a dictionary of them. A new field needs a default."""

    population: list[Any]
    n_elites: int
    deterministic: bool | None
    generation: int
    callback_generation: int
    best: Any
    improved_at: int
    logbook: Any
    hall_of_fame: Any
    random_state: RandomState
    custom_attributes: dict[str, Any]
    """Those that the user has set on the `Evolution`."""
    noisy_batch: tuple[list[Any], RandomState] | None = None
    unrecorded_count: int | None = None


def require_unused_path(path: str | os.PathLike[str]) -> None:
    """Raise FileExistsError if writing a checkpoint to `path` would destroy data."""
    if os.path.isfile(path) and os.path.getsize(path):
        name = os.fspath(path)
        raise FileExistsError(
            f"checkpoint is {name!r}, which exists and was not written or loaded by this run. "
            f"Resume it with Evolution.load({name!r}, toolbox).run(n_generations, "
            f"checkpoint={name!r}), or delete it, or pass another path."
        )


def write_checkpoint(path: str | os.PathLike[str], checkpoint: RunCheckpoint) -> None:
    with pause_garbage_collector():
        payload = CheckpointPickler().dumps(checkpoint._asdict())
    header = b"gepkit checkpoint %d\n" % _VERSION
    write_atomically(path, header + _compute_checksum(payload) + payload)


def read_checkpoint(path: str | os.PathLike[str], toolbox: Any) -> RunCheckpoint:
    """Read either format. Classes that `toolbox` refers to replace their stored copies."""
    name = os.fspath(path)
    try:
        version, payload = _read_payload(name)
        with pause_garbage_collector():
            fields = CheckpointUnpickler(payload, toolbox).load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"The checkpoint {name} is damaged: {error}.") from None
    except (AttributeError, ImportError, MissingFunctionError) as error:
        raise ValueError(
            f"The checkpoint {name} needs a function or class that is missing here: {error}. "
            "Define it as the program that wrote the checkpoint did, before loading."
        ) from None
    if isinstance(fields, tuple) != (version == 1):  # The checksum does not cover the header.
        raise ValueError(f"The checkpoint {name} is damaged: it is not in format {version}.")
    return _convert_format_1(*fields) if version == 1 else RunCheckpoint(**fields)


def filter_custom_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes of an `Evolution` that gepkit does not define."""
    return {name: value for name, value in attributes.items() if name not in _BUILTIN_ATTRIBUTES}


def migrate_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Rename the attributes that an `Evolution` had in gepkit 0.1."""
    if "_announced" not in attributes:
        return attributes
    kept = attributes.keys() - {"_is_private", "_retired"}
    return {_RENAMED_ATTRIBUTES.get(name, name): attributes[name] for name in kept}


def _convert_format_1(attributes: dict[str, Any], random_state: RandomState) -> RunCheckpoint:
    attributes = migrate_attributes(attributes)
    return RunCheckpoint(
        callback_generation=attributes["_callback_generation"],
        random_state=random_state,
        custom_attributes=filter_custom_attributes(attributes),
        **{name: attributes[name] for name in _PUBLIC_FIELDS},
    )


def _read_payload(name: str) -> tuple[int, bytes]:
    with open(name, "rb") as file:
        if not (header := _HEADER.fullmatch(file.readline(_MAX_HEADER_BYTES))):
            raise ValueError(f"{name} is not a gepkit checkpoint.")
        if (version := int(header[1])) > _VERSION:
            raise ValueError(f"{name} was written by a newer gepkit, in format {version}.")
        checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    # A damaged pickle may load with other genes or scores, or allocate any amount of memory.
    if checksum != _compute_checksum(payload) or not payload:
        raise pickle.UnpicklingError("it was truncated or modified after it was written")
    return version, payload


def _compute_checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES)
