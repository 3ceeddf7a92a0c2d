"""The report's plots of a formula against a table."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from gepkit.data.tables import Vector
from gepkit.model.front import FittedModel
from gepkit.report import style
from gepkit.report.assessment import Assessment, is_plottable
from gepkit.report.effects import Effect, Effects, needs_log_scale
from gepkit.report.style import BLUE, ORANGE, PALE_BLUE, TEXT_COLOUR, SvgFigure, style_axes

_FULL_WIDTH, _HALF_WIDTH = 9.6, 4.7
_EFFECT_POINTS = 500


def plot_predicted(assessment: Assessment) -> SvgFigure:
    figure = style.create_figure(_HALF_WIDTH, _HALF_WIDTH)
    target, observed, predicted = assessment.target, assessment.observed, assessment.predicted
    axes = style_axes(figure.add_subplot(), f"Observed {target}", f"Predicted {target}")
    _plot_rows(axes, assessment, lambda rows: (observed[rows], predicted[rows]))
    indices = np.concatenate([group.plotted for group in assessment.row_groups])
    if needs_log_scale(np.r_[observed[indices], predicted[indices]]):
        _set_log_scale(axes, "xy")
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    axes.plot(limits, limits, color=TEXT_COLOUR, linewidth=0.9)
    axes.set(xlim=limits, ylim=limits)
    _add_legend(figure, axes)
    return figure


def plot_residuals(assessment: Assessment) -> SvgFigure:
    figure = style.create_figure(_HALF_WIDTH, _HALF_WIDTH)
    upper, lower = figure.subplots(2, sharey=True)
    predicted, residuals = assessment.predicted, assessment.residuals
    style_axes(upper, f"Predicted {assessment.target}", "Residual")
    style_axes(lower, "Position among the usable rows", "Residual")
    _plot_rows(upper, assessment, lambda rows: (predicted[rows], residuals[rows]))
    _plot_rows(lower, assessment, lambda rows: (rows + 1, residuals[rows]))
    lower.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    lower.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    defined = predicted[is_plottable(predicted)]
    if needs_log_scale(defined):
        _set_log_scale(upper, "x")
    interval = assessment.evidence.interval if assessment.evidence else None
    if interval and len(defined) and math.isfinite(interval.offset):
        space = np.geomspace if upper.get_xscale() == "log" else np.linspace
        grid = space(defined.min(), defined.max(), 100)
        margin, label = interval.margin(grid), f"{interval.level:.0%} interval"
        upper.fill_between(grid, -margin, margin, color=PALE_BLUE, lw=0, label=label, zorder=0)
    for axes in (upper, lower):
        axes.axhline(0, color=TEXT_COLOUR, linewidth=0.9)
    _add_legend(figure, upper)
    return figure


def plot_effects(assessment: Assessment, effects: Effects) -> SvgFigure:
    """Plot each used input's effect, on one scale, with the residuals added to the curve."""
    count = max(len(effects.ranked), 1)
    column_count = 2 if count in (2, 4) else min(count, 3 if count <= 6 or count == 9 else 4)
    row_count = math.ceil(count / column_count)
    panel_height = (3.6, 2.8, 2.3, 1.9)[column_count - 1]
    figure = style.create_figure(_FULL_WIDTH, 0.4 + row_count * panel_height)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    y_values = [
        _plot_effect(axes, assessment, effects, effect)
        for axes, effect in zip(panels, effects.ranked, strict=False)
    ]
    for axes in panels[len(y_values) :]:
        axes.set_axis_off()
    if y_values:
        _set_y_limits(panels[0], np.concatenate(y_values), assessment.observed)
        _add_legend(figure, *panels)
    label = style.shorten_label(assessment.target, 36)
    figure.supylabel(label, size=style.FONT_SIZE, color=TEXT_COLOUR, **style.LITERAL_TEXT)
    return figure


def _plot_effect(axes: Axes, assessment: Assessment, effects: Effects, effect: Effect) -> Vector:
    """Draw one panel, and return the y values in it."""
    style_axes(axes, style.shorten_label(effect.name, 30))
    grid, jitter = effect.make_grid(covers_table=True), 0.18 if effect.categories else 0
    curve = effects.compute_response(effect, grid)
    y_values, rng = [curve], np.random.default_rng(0)

    def compute_partial_residuals(rows: Any) -> tuple[Vector, Vector]:
        positions = effect.positions[rows]
        response = effects.compute_response(effect, positions)
        y_values.append(response + assessment.rescale_residuals(rows, response))
        return positions + rng.uniform(-jitter, jitter, len(rows)), y_values[-1]

    _plot_rows(axes, assessment, compute_partial_residuals, max_count=_EFFECT_POINTS, alpha=0.4)
    line_style: dict[str, Any] = {"color": TEXT_COLOUR, "lw": 1.8, "label": "Formula"}
    if effect.categories:
        axes.hlines(curve, grid - 0.32, grid + 0.32, zorder=3, **line_style)
        rotation: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(grid) > 3 else {}
        labels = [style.shorten_label(category, 14) for category in effect.categories]
        axes.set_xticks(grid, labels, **rotation, **style.LITERAL_TEXT)
        return np.concatenate(y_values)
    axes.plot(grid, curve, **line_style)
    axes.locator_params(axis="x", nbins=4)
    if needs_log_scale(effect.positions, grid[0], grid[-1]):
        _set_log_scale(axes, "x")
    if effect.fitted_range:
        (low, high), label = effect.fitted_range, "Outside the fitted range"
        for start, stop in ((grid[0], low), (high, grid[-1])):
            if start < stop:
                axes.axvspan(start, stop, color=style.GRID_COLOUR, label=label, zorder=0)
    return np.concatenate(y_values)


def _set_y_limits(axes: Axes, y_values: Vector, observed: Vector) -> None:
    """Choose the y scale and limits so that values near a pole do not dominate."""
    y_values, tolerance = y_values[np.isfinite(y_values)], np.ptp(observed) / 2
    if needs_log_scale(y_values) and needs_log_scale(observed):
        _set_log_scale(axes, "y")
        return
    low, high = observed.min() - tolerance, observed.max() + tolerance
    near = y_values[(low <= y_values) & (y_values <= high)]
    if 0 < len(near) < len(y_values) and (padding := 0.05 * np.ptp(near)):
        axes.set_ylim(near.min() - padding, near.max() + padding)


def plot_front(model: FittedModel) -> SvgFigure:
    """Plot the error of the best formula at each size, and mark this one."""
    figure = style.create_figure(_FULL_WIDTH, 3.2)
    is_squared = model.loss_name == "squared"
    measure = "RMSE" if is_squared else f"{model.loss_name.capitalize()} loss"
    axes = style_axes(figure.add_subplot(), "Size: the functions, inputs and numbers", measure)
    front = model.front or [model]
    sizes = [member.size for member in front]
    errors = [member.rmse if is_squared else member.loss for member in front]
    axes.plot(sizes, errors, "o-", color=BLUE, ms=4, lw=1.2, label="Fitted rows")
    if model.evidence:
        held_out = [member.held_out_error for member in front]
        axes.plot(sizes, held_out, "o-", color=ORANGE, ms=4, lw=1.2, label="Held-out rows")
        holdout, loss = model.evidence.holdout, model.evidence.loss
        linear = loss.linear if loss else holdout.linear_errors.rmse
        label = "Linear fit, on held-out rows"
        axes.axhline(linear, color=style.AXIS_COLOUR, ls="--", lw=1, label=label)
        errors += [error for error in (*held_out, linear) if math.isfinite(error)]
    axes.axvline(model.size, color=TEXT_COLOUR, lw=1, ls=":", label="This formula")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if 0 < 20 * min(errors) < max(errors):
        _set_log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)
    _add_legend(figure, axes)
    return figure


def _plot_rows(
    axes: Axes,
    assessment: Assessment,
    get_coordinates: Callable[[Any], tuple[Vector, Vector]],
    max_count: int | None = None,
    alpha: float = 0.6,
) -> None:
    """Plot each row group, rasterised because thousands of vector markers are larger."""
    point_count = min(len(assessment.observed), max_count or math.inf)
    marker_size = np.clip(75 / np.sqrt(point_count), 2.8, 6)
    marker_style: dict[str, Any] = {"ms": marker_size, "mew": 0, "alpha": alpha, "rasterized": True}
    for group in assessment.row_groups:
        # Sample in proportion, so that the held-out rows do not cover the fitted ones.
        count = math.ceil(max_count * np.mean(group.mask)) if max_count else None
        colour = ORANGE if group.is_held_out else BLUE
        x, y = get_coordinates(group.plotted[:count])
        axes.plot(x, y, "o", color=colour, label=group.label, **marker_style)


def _set_log_scale(axes: Axes, axis_names: str) -> None:
    for name in axis_names:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        low, high = axis.get_view_interval()
        steps = (1, 2, 5) if high < 100 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=7))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())


def _add_legend(figure: SvgFigure, *panels: Axes) -> None:
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    legend = figure.legend(
        entries.values(),
        entries.keys(),
        loc="outside upper left",
        ncols=len(entries),
        frameon=False,
        fontsize=style.FONT_SIZE - 0.5,
        labelcolor=TEXT_COLOUR,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for line in legend.get_lines():
        line.set(alpha=1, markersize=5, rasterized=False)
