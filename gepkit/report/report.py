"""`Report`: the validation of a formula on a table, as one page or as separate plots."""

from functools import cached_property
from typing import Any

from markupsafe import Markup

from gepkit.model.model import Model
from gepkit.report import plots
from gepkit.report.assessment import Assessment
from gepkit.report.effects import Effects
from gepkit.report.page import render_template
from gepkit.report.style import SvgFigure
from gepkit.report.tree import MAX_TREE_SIZE, plot_tree
from gepkit.utils.files import FilePath, write_atomically


class Report:
    """Evaluates a model on the inputs `X` and the observations `y`.

    `source` names the table on the page, and `weights` weights each row in the errors.
    Each `plot_` method returns a new Matplotlib figure.
    """

    def __init__(
        self, model: Model, X: Any, y: Any, source: str | None = None, weights: Any = None
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, like est.model_, not {type(model).__name__}.")
        self._assessment, self._source = Assessment(model, X, y, weights), source

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self._assessment.without_outliers)

    def plot_predicted(self) -> SvgFigure:
        """Plot predicted against observed."""
        return plots.plot_predicted(self._assessment.without_outliers)

    def plot_residuals(self) -> SvgFigure:
        """Plot observed minus predicted, against the prediction and against the row."""
        return plots.plot_residuals(self._assessment.without_outliers)

    def plot_effects(self) -> SvgFigure:
        """Plot the prediction over each input's range, with the others at typical values."""
        return plots.plot_effects(self._assessment.without_outliers, self._effects)

    def plot_front(self) -> SvgFigure:
        """Plot error against size, for the front that the model came from."""
        if self._assessment.fit is None:
            raise ValueError("This model has no front, because it does not come from a search.")
        return plots.plot_front(self._assessment.fit)

    def plot_tree(self) -> SvgFigure:
        """Draw the formula's tree."""
        return plot_tree(self._assessment.model.formula)

    def to_html(self) -> str:
        """Return the page, which needs no network and has no script."""
        values = {"table": self._assessment, "effects": self._effects, "source": self._source}
        return render_template("page.html", plots=self, max_tree_size=MAX_TREE_SIZE, **values)

    def save(self, path: FilePath) -> None:
        """Write the page."""
        write_atomically(path, self.to_html().encode(errors="replace"))

    def _repr_html_(self) -> str:
        # An iframe isolates the page's styles from the notebook's.
        frame = '<iframe sandbox srcdoc="{}" style="width:100%;height:80vh;border:0"></iframe>'
        return str(Markup(frame).format(self.to_html()))
