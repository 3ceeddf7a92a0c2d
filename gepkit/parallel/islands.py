"""The island loop, which is independent of the kind of island and of where its epochs run."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

type EpochFunction[Request, Result] = Callable[[Any, Request, Callable[[], bool]], Result]
"""Takes the context common to all islands, one island's request, and an `is_stopped` predicate."""

type SubmitFunction[Request, Result] = Callable[[Request], Callable[[], Result | None]]
"""Starts an epoch. The returned function waits for the result, and may return None if stopped."""


class Workers(Protocol):
    """Threads or processes that run epochs."""

    def open_session[Request, Result](
        self,
        epoch: EpochFunction[Request, Result],
        context: Any,
        stop_event: threading.Event,
        warmup_request: Request | None = None,
    ) -> AbstractContextManager[SubmitFunction[Request, Result]]:
        """Send `epoch` and `context` to the workers. On exit, cancel all unfinished epochs.

        Each Dask worker first runs `warmup_request`, so that compilation is not timed.
        """


def run_islands[Request, Result](
    submit: SubmitFunction[Request, Result],
    requests: Iterable[Request],
    process_result: Callable[[Result], Iterable[Request]],
) -> None:
    """Run epochs until none is pending. `process_result` returns the follow-up requests.

    Islands interact only through `process_result`, which is called in submission order.
    So the outcome is independent of the workers, and other epochs keep running during the call.
    """
    pending = deque(map(submit, requests))
    while pending:
        get_result = pending.popleft()
        if (result := get_result()) is not None:
            pending.extend(map(submit, process_result(result)))
