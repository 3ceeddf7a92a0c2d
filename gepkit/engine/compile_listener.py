"""Reacting to Numba's compilation events."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


@contextmanager
def notify_on_compilation(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` at the first cache miss, and pause the garbage collector while Numba compiles.

    Compiling allocates millions of objects, and collections among them take seconds.
    """
    pending = [notify]
    has_paused: list[bool] = []  # For each nested compilation, whether it disabled the collector.

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if pending:
                pending.pop()()
            has_paused.append(gc.isenabled())
            if has_paused[-1]:
                gc.disable()

        def on_end(self, _: Any) -> None:
            if has_paused and has_paused.pop():
                gc.enable()

    try:
        with event.install_listener("numba:compile", Listener()):
            yield
    finally:
        if any(has_paused):  # Another thread is still compiling.
            gc.enable()
