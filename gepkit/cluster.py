"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def connect(address: str, timeout: float = 10.0) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`, such as `"tcp://10.0.0.5:8786"`.

    Raise `ConnectionError` if the scheduler does not respond within `timeout` seconds.
    """
    try:
        from distributed import Client
        from distributed.comm import get_address_host
    except ImportError:
        raise ImportError("A cluster needs Dask: pip install 'gepkit[dask]'") from None
    message = f"{address!r} is not a scheduler's address, such as tcp://HOST:8786"
    if not isinstance(address, str) or not address.strip():  # Dask would start a local cluster.
        raise ValueError(f"{message}.")
    try:
        # A `Client` that fails on a malformed address stays half open, and raises at exit.
        get_address_host(address)
        client = Client(address, timeout=timeout, set_as_default=False)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and pass "
            "the address that it prints."
        ) from error
    except ValueError as error:
        raise ValueError(f"{message}: {error}") from error
    try:
        yield client
    finally:
        with suppress(OSError):  # The client may still be reconnecting to a lost scheduler.
            client.close(timeout=1)
