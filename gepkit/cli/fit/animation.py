"""`--animate`: choose the frames that show a search's progress."""

import time
from typing import Any

from gepkit.data.readers.names import format_list
from gepkit.data.readers.selection import SelectedColumns
from gepkit.model.model import Model
from gepkit.report.animation import Animation

_FRAME_RATIO = 1.15  # Of the evaluation counts of successive frames, as most progress is early.
_OVERHEAD_SECONDS, _OVERHEAD_FRACTION = 0.2, 0.3  # The time budget for evaluating populations.
_MAX_CURVES = 60


class SearchAnimation:
    def __init__(self, path: str, data: SelectedColumns) -> None:
        X, y = data.inputs, data.targets
        if data.has_classes or y.shape[1] > 1:
            raise ValueError("--animate draws curves, so needs one numeric target.")
        if X.shape[1] > 1:
            raise ValueError(
                f"--animate draws curves of one input, but there are {format_list(list(X))}. "
                "Choose one with --inputs."
            )
        labels = {"x_label": X.columns[0], "y_label": y.columns[0]}
        self._animation = Animation(path, X.to_numpy(), y.to_numpy()[:, 0], **labels, fps=6)
        self._curves: list[Any] = []
        self._next_frame, self._overhead = 0.0, 0.0

    def add_frame(self, progress: Any) -> None:
        """Draw an estimator's `Progress` if a frame is due. Reuse old curves if over budget."""
        if progress.evaluations < self._next_frame or (best := progress.model()) is None:
            return
        self._next_frame = _FRAME_RATIO * progress.evaluations
        if self._overhead <= _OVERHEAD_SECONDS + _OVERHEAD_FRACTION * progress.seconds:
            start, population = time.perf_counter(), progress.population()
            models = population[:: len(population) // _MAX_CURVES + 1]
            self._curves = [model.predict(self._animation.grid[:, None]) for model in models]
            self._overhead += time.perf_counter() - start
        caption = f"{progress.evaluations:,} evaluations: {best}"
        self._animation.add([best, *self._curves], caption)

    def save(self, chosen: Model) -> None:
        self._animation.add([chosen], f"Chosen: {chosen}")
        self._animation.close()
