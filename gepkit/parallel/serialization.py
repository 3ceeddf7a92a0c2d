"""Pickling epochs for other processes. The context is sent once, and messages refer to it."""

import io
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Executor
from multiprocessing.pool import Pool
from types import FunctionType, MethodType
from typing import Any

from gepkit.core.portable import PYTHON_TAG, SelfContainedPickler
from gepkit.core.symbols import EphemeralTerminal, Primitive
from gepkit.functions import Builtin
from gepkit.parallel.islands import EpochFunction

_SHARED_TYPES = (FunctionType, type, Builtin, Primitive)


class PayloadCodec:
    """Converts requests and results to and from bytes.

    The client and the workers hold the same list of functions, classes and symbols. These are
    encoded as indices, so a decoded result holds the client's original objects and not copies.
    """

    def __init__(self, shared_objects: list[Any]) -> None:
        self._shared_objects = shared_objects
        self._indices_by_id = {id(value): index for index, value in enumerate(shared_objects)}

    def encode(self, value: Any) -> bytes:
        return _IndexingPickler(self._indices_by_id).dumps(value)

    def decode(self, payload: bytes) -> Any:
        return _IndexingUnpickler(payload, self._shared_objects).load()


class EpochRunner:
    """A worker's copy of an epoch function and its context."""

    def __init__(self, runner_payload: bytes) -> None:
        unpickler = pickle.Unpickler(io.BytesIO(runner_payload))
        if (python_tag := unpickler.load()) != PYTHON_TAG:
            raise RuntimeError(
                f"This worker runs {PYTHON_TAG}, but the client sent bytecode for {python_tag}. "
                "Use the same Python version for the workers and the client."
            )
        self._epoch, self._context = unpickler.load()
        self._codec = PayloadCodec(unpickler.load())

    def run_epoch(self, payload: bytes, is_stopped: Callable[[], bool]) -> bytes:
        """Each call decodes a new copy of the request, so a retry returns the same result."""
        request = self._codec.decode(payload)
        return self._codec.encode(self._epoch(self._context, request, is_stopped))


def serialize_runner(epoch: EpochFunction[Any, Any], context: Any) -> tuple[bytes, PayloadCodec]:
    """Return the payload for the workers' runners, and the client's matching codec."""
    pickler = _IndexingPickler({})
    pickler.dumps(PYTHON_TAG)
    pickler.dumps((epoch, context))
    shared_objects = list(pickler.shared_objects)
    return pickler.dumps(shared_objects), PayloadCodec(shared_objects)


def serialize_value(value: Any) -> bytes:
    """Pickle `value` as it would be sent in a context."""
    return _IndexingPickler({}).dumps(value)


def list_shared_objects(value: Any) -> list[Any]:
    """List the functions, classes and symbols in `value`, for inclusion in a context."""
    pickler = _IndexingPickler({})
    pickler.dumps(value)
    return pickler.shared_objects


def is_dask_client(value: Any) -> bool:
    """Return whether `value` is a `dask.distributed.Client`, without importing Dask."""
    return isinstance(value, getattr(sys.modules.get("distributed"), "Client", ()))


class _IndexingPickler(SelfContainedPickler):
    """Writes the objects in `indices_by_id` as indices, and collects other `shared_objects`."""

    def __init__(self, indices_by_id: dict[int, int]) -> None:
        self._indices_by_id = indices_by_id
        self.shared_objects: list[Any] = []
        super().__init__()

    def dumps(self, value: Any) -> bytes:
        try:
            return super().dumps(value)
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"Cannot send this run to other processes: {error}. A function is pickled with the "
                "globals that it uses, so create files, locks and connections inside the function."
            ) from error

    def reducer_override(self, value: Any) -> Any:
        if (index := self._indices_by_id.get(id(value))) is not None:
            return _get_shared_object, (index,)
        if isinstance(value, _SHARED_TYPES) and type(value) is not EphemeralTerminal:
            self.shared_objects.append(value)
        elif isinstance(value, MethodType) and _is_pool_map(value):
            return _get_builtin_map, ()  # A fitness function often refers to a global toolbox.
        elif isinstance(value, tuple):
            return NotImplemented  # A fast path: requests consist mostly of named tuples.
        return super().reducer_override(value)


class _IndexingUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, shared_objects: list[Any]) -> None:
        super().__init__(io.BytesIO(payload))
        self._shared_objects = shared_objects

    def find_class(self, module: str, name: str) -> Any:
        value = super().find_class(module, name)
        return self._shared_objects.__getitem__ if value is _get_shared_object else value


def _get_shared_object(index: int) -> Any:
    raise pickle.UnpicklingError(f"Object {index} can be loaded only by this run's PayloadCodec.")


def _is_pool_map(method: MethodType) -> bool:
    is_pool = isinstance(method.__self__, Executor | Pool) or is_dask_client(method.__self__)
    return is_pool and method.__name__ in ("map", "imap")


def _get_builtin_map() -> Any:
    return map
