"""The report of a classifier."""

from typing import Any

import numpy as np

from gepkit.model.bundles import ClassModel
from gepkit.model.evidence import select_weights
from gepkit.model.splitting import encode_classes
from gepkit.report.page import render_template


def render_classes(model: ClassModel, X: Any, y: Any, source: str | None, weights: Any) -> str:
    """Return the page for a pandas data frame `X` and a label in `y` for each row."""
    labels, held_out = np.asarray(y), None
    if model.held_rows and model.held_rows.spans and list(X.columns) == list(model.inputs):
        held_out = model.held_rows.get_mask_for_table(X.to_numpy(float), encode_classes(labels))
    masks: dict[str, Any] = {"This table": np.ones(len(labels), bool)}
    if held_out is not None:
        masks = {"Held-out rows": held_out, "Fitted rows": ~held_out}

    def compute_confusion_matrix(label: str, mask: Any) -> dict[str, Any]:
        # The last row counts unknown classes, and the last column counts undefined predictions.
        counts = np.zeros((len(model.classes) + 1,) * 2, int)
        np.add.at(counts, (model.get_class_indices(labels[mask]), model.winners(X[mask])), 1)
        is_correct = model.is_correct(X[mask], labels[mask])
        accuracy = np.average(is_correct, weights=select_weights(weights, mask))
        return {"label": label, "accuracy": accuracy, "counts": counts.tolist()}

    ranges = {name: model.ranges[name] for name in model.variables if name in model.ranges}
    return render_template(
        "classes.html",
        model=model,
        source=source,
        row_count=len(labels),
        matrices=[compute_confusion_matrix(label, mask) for label, mask in masks.items()],
        is_fitted_table=held_out is not None,
        is_weighted=weights is not None,
        ranges=[(name, ends, (~X[name].between(*ends)).sum()) for name, ends in ranges.items()],
    )
