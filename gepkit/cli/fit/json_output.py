"""Format a fit's result as JSON."""

import json
from typing import Any

from gepkit.data.readers.selection import SelectedColumns
from gepkit.estimators.holdout import compute_errors, compute_score
from gepkit.model.bundles import ClassModel, MultiModel
from gepkit.model.evidence import Evidence
from gepkit.model.front import FittedModel


def format_json(model: Any, data: SelectedColumns) -> str:
    """Return one object. For any type of model it has `formula`, `size`, `front` and `rows`."""
    weight_name = getattr(data.weights, "name", None)
    result = {"rows": len(data.inputs), "weights": weight_name, "ranges": model.ranges}
    if isinstance(model, ClassModel):
        scores = [{"class": label, **_encode_formula(m)} for label, m in model.scores.items()]
        held_out, rows = None, model.held_rows
        if model.evidence and rows:
            held_out = {
                "method": rows.method,
                "rows": rows.held_out_count,
                **model.evidence._asdict(),
            }
        result |= _encode_bundle(model, scores, "class")
        result |= {"target": model.target, "classes": model.classes.tolist(), "scores": scores}
        result |= {"accuracy": compute_score(model, *data), "r2": None, "held_out": held_out}
    elif isinstance(model, MultiModel):
        targets = [_encode_regression(member, data) for member in model.members]
        result |= _encode_bundle(model, targets, "target")
        result |= {"targets": targets, "r2": compute_score(model, *data)}
    else:
        result |= _encode_regression(model, data)
    # The round trip replaces NaN and infinities, which JSON lacks, by null.
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None))


def _encode_bundle(model: Any, members: list[dict[str, Any]], key: str) -> dict[str, Any]:
    front = [{key: member[key], **entry} for member in members for entry in member["front"]]
    return {"formula": str(model), "size": model.size, "variables": model.variables, "front": front}


def _encode_regression(model: Any, data: SelectedColumns) -> dict[str, Any]:
    errors = compute_errors(model, data.inputs, data.targets[model.target], data.weights)
    return {
        "target": model.target,
        **_encode_formula(model),
        "rmse": errors.rmse,
        "r2": errors.r2,
        "outlier_lines": data.targets.index[list(model.held_rows.outliers)].tolist(),
        "held_out": model.evidence and _encode_evidence(model.evidence),
    }


def _encode_formula(model: Any) -> dict[str, Any]:
    return {
        "formula": str(model),
        "size": model.size,
        "variables": model.variables,
        "loss": model.loss_name,
        "constants": [
            {"value": c.value, "standard_error": c.standard_error} for c in model.constants
        ],
        "front": [*map(_encode_front_member, model.front)],
    }


def _encode_front_member(model: FittedModel) -> dict[str, Any]:
    errors: dict[str, Any] = {"loss": model.loss, "rmse": model.rmse, "r2": model.r2}
    errors["without_outliers"] = model.without_outliers and model.without_outliers._asdict()
    held_out = model.evidence and _encode_errors(model.evidence)
    return {"formula": str(model), "size": model.size, **errors, "held_out": held_out}


def _encode_evidence(evidence: Evidence) -> dict[str, Any]:
    holdout, _, interval, loss, inlier_errors, inlier_interval = evidence
    without_outliers = None
    if inlier_errors and inlier_interval:
        without_outliers = inlier_errors._asdict() | {"interval": inlier_interval._asdict()}
    return {
        "method": holdout.method,
        "rows": holdout.held_out_count,
        **_encode_errors(evidence),
        "linear_fit": holdout.linear_errors._asdict() | ({"loss": loss.linear} if loss else {}),
        "interval": interval._asdict(),
        "without_outliers": without_outliers,
    }


def _encode_errors(evidence: Evidence) -> dict[str, Any]:
    loss = evidence.loss and {"loss": evidence.loss.formula, "below": evidence.loss.share_below}
    return evidence.errors._asdict() | (loss or {})
