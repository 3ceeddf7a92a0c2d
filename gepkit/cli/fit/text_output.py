"""Format a fit's result as text."""

from typing import Any

from gepkit.cli.outputs import print_note
from gepkit.data.readers.names import format_list
from gepkit.formula.text import write_name
from gepkit.model.bundles import ClassModel, MultiModel
from gepkit.model.evidence import Errors, Evidence
from gepkit.model.splitting import HeldRows

_MAX_LISTED_LINES = 100


def print_cautions(model: Any, lines: Any) -> None:
    """Print each target's recording errors, as numbered in `lines`, and its held-out cautions."""
    is_multiple = isinstance(model, MultiModel)
    for member in model.members if is_multiple else [model]:
        if outliers := lines[list(member.held_rows.outliers)].tolist():
            print_note(
                f"Column {member.target!r} seems to have recording errors on line(s) "
                f"{format_list(outliers, _MAX_LISTED_LINES)}. They are not fitted, but the errors "
                "count them. To fit every row, use --loss squared."
            )
        for caution in member.cautions():
            print_note(f"Caution: {f'{member.target}: ' * is_multiple}{caution}")


def format_text(model: Any) -> str:
    """Format the front, then the held-out evidence, and last the formula."""
    if isinstance(model, ClassModel):
        return _format_classifier(model)
    if isinstance(model, MultiModel):
        return "\n\n".join(f"For {m.target}:\n{format_text(m)}" for m in model.members)
    lines = [str(model.front), ""]
    if model.evidence:
        lines += [_format_evidence(model.evidence, model.loss_name), ""]
    if constants := ", ".join(map(str, model.constants)):
        lines.append(f"Fitted numbers, with their standard errors: {constants}")
    return "\n".join([*lines, f"{write_name(model.target or 'y')} = {model}"])


def _format_evidence(evidence: Evidence, loss_name: str) -> str:
    holdout, errors, interval, loss, inlier_errors, inlier_interval = evidence
    scores = [_format_errors(errors), _format_errors(holdout.linear_errors)]
    if loss:
        scores = [f"{loss_name} loss {value:.4g}" for value in (loss.formula, loss.linear)]
    coverage = f"{interval.level:.0%} prediction interval: {interval}"
    if loss and loss_name == "quantile":
        coverage = f"{loss.share_below:.1%} of them lie at or below the formula"
    lines = [f"this formula  {scores[0]}", f"a linear fit  {scores[1]}", coverage]
    if inlier_errors and inlier_interval:
        lines += [
            f"without the {holdout.held_outlier_count:,} outlier(s) among them:",
            f"  this formula  {_format_errors(inlier_errors)}",
            f"  {inlier_interval.level:.0%} prediction interval: {inlier_interval}",
        ]
    return _format_section(holdout, lines)


def _format_errors(errors: Errors) -> str:
    return f"RMSE {errors.rmse:<9.4g}  R2 {errors.r2:z.6f}"


def _format_section(rows: HeldRows, lines: list[str]) -> str:
    weighting = f", weighted by {rows.weights}" if rows.weights else ""
    return "\n  ".join([f"On {rows}, which the search never saw{weighting}:", *lines])


def _format_classifier(model: Any) -> str:
    blocks = [f"For the log-odds of {label}:\n{m.front}" for label, m in model.scores.items()]
    if model.evidence:
        names = ("this classifier", "logistic regression", "the commonest class")
        pairs = zip(names, model.evidence, strict=True)
        lines = [f"{name:<19}  accuracy {accuracy:.1%}" for name, accuracy in pairs]
        blocks.append(_format_section(model.held_rows, lines))
    rule = "The class with the highest log-odds wins."
    if len(model.scores) == 1:
        rule = "Above 0 the class is {1}, and otherwise {0}.".format(*model.classes)
    return "\n\n".join([*blocks, f"{rule}\n{model}"])
