"""Running epochs on threads of this process."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from gepkit.parallel.executors import open_thread_session
from gepkit.parallel.islands import EpochFunction, SubmitFunction


class ThreadWorkers(NamedTuple):
    """A thread pool that lasts for one run, or the calling thread if `thread_count` is 1."""

    thread_count: int = 1

    @contextmanager
    def open_session[Request, Result](
        self,
        epoch: EpochFunction[Request, Result],
        context: Any,
        stop_event: threading.Event,
        warmup_request: Request | None = None,
    ) -> Iterator[SubmitFunction[Request, Result]]:
        if self.thread_count == 1:
            yield lambda request: partial(epoch, context, request, stop_event.is_set)
            return
        with (
            ThreadPoolExecutor(self.thread_count, "gepkit") as executor,
            open_thread_session(executor, epoch, context, stop_event) as submit,
        ):
            yield submit
