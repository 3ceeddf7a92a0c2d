"""Showing a running search on standard error."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gepkit.engine.custom_kernels import SearchFunction
from gepkit.formula.units import Unit
from gepkit.model.front import Front
from gepkit.search.problem.budget import Budget

_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 2.0


class ProgressDisplay:
    """A bar that redraws itself in a terminal or a notebook; elsewhere, a line at intervals."""

    def __init__(self, enabled: bool) -> None:
        self._console = Console(stderr=True, quiet=not enabled)
        self._enabled, self._has_warned = enabled, False
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._live.stop()

    def report_setup(
        self, functions: Sequence[SearchFunction], units: Mapping[str, Unit | None]
    ) -> None:
        """Report how the user's functions and units were interpreted."""
        for function in functions:
            if not function.is_compiled:
                self._print_line(
                    f"{function.name} runs in Python. Decorate it with numba.njit for speed."
                )
        # Spelled out, since C is the coulomb and not a degree.
        if descriptions := [f"{name} in {unit.name}" for name, unit in units.items() if unit]:
            self._print_line(f"Units: {'; '.join(descriptions)}.")

    def announce_compilation(self) -> None:
        """Explain the wait before a first search."""
        self._print_line("Compiling the search. This happens once, and takes up to half a minute.")

    def report_unused_guesses(self, count: int) -> None:
        if count:
            self._print_line(
                f"{count} guess(es) broke a limit, were undefined, or ran out of time."
            )

    def report_outliers(self, column_name: str, values: Any, cause: str) -> None:
        """Report which values of a column were taken for recording errors."""
        if len(values):
            shown = ", ".join(f"{value:.6g}" for value in values[:5])
            shown += " and more" * (len(values) > 5)
            self._print_line(
                f"Left {len(values):,} row(s) out of the fit, whose {column_name} is {cause}: "
                f"{shown}. The loss 'squared' keeps every row of a regression."
            )

    def warn_once(self, message: str) -> None:
        """Warn of a failure that may recur."""
        if not self._has_warned:
            warnings.warn(message, stacklevel=2)
        self._has_warned = True

    def update_status(
        self, get_front: Callable[[], Front | None], budget: Budget, fraction: float
    ) -> None:
        """Show the search's state, at a limited rate."""
        interval = _REDRAW_SECONDS if self._console.is_interactive else _LOG_SECONDS
        if not self._enabled or budget.elapsed < self._shown_at + interval:
            return
        self._shown_at, status, best = budget.elapsed, _format_usage(budget), ""
        if front := get_front():
            best, fits_y = str(front.chosen), front.chosen.loss_name != "log-loss"
            quality = f"R2 {front.chosen.r2:.6f}" if fits_y else f"log-loss {front.chosen.loss:.4g}"
            status += f", {quality} at size {front.chosen.size}"
        if not self._console.is_interactive:
            self._print_line(status)
            return
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total=1, completed=fraction, width=20), Text(status))
        lines = Table.grid()
        lines.add_row(line)
        lines.add_row(Text(best, no_wrap=True, overflow="ellipsis"))
        self._live.start()
        self._live.update(lines, refresh=True)

    def print_summary(self, budget: Budget, reason: str) -> None:
        """Replace the bar with a last line."""
        self._live.stop()
        self._print_line(f"{_format_usage(budget)}: {reason}.")

    def _print_line(self, message: str) -> None:
        if self._enabled:
            print(message, file=sys.stderr, flush=True)


def _format_usage(budget: Budget) -> str:
    return f"{budget.elapsed:.1f} s, {budget.evaluations:,} evaluations"
