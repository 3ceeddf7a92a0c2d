"""Ctrl-C during a fit."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def catch_interrupt(stop_event: threading.Event, has_result: Callable[[], bool]) -> Iterator[None]:
    """Make a first Ctrl-C set `stop_event`, so that the search stops in a consistent state.

    Until there is a result to keep, as while the search compiles, it raises as usual.
    """
    default, is_aborted = signal.default_int_handler, False
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not default:
        yield
        return

    def handle_interrupt(*_: Any) -> None:
        nonlocal is_aborted
        signal.signal(signal.SIGINT, default)
        stop_event.set()
        if is_aborted := not has_result():
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, default)
    if is_aborted:  # The exception was lost in a callback from LLVM, or in a finaliser.
        raise KeyboardInterrupt
