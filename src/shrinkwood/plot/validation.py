"""Figures of comparisons and of the bias-variance trade-off."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.errors import check_choice
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.metrics.measures import MEASURES, measure_label
from shrinkwood.language import _
from shrinkwood.plot.canvas import (
    literal,
    log_x_axis,
    panel,
    say_shown,
)
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    colour,
)

if TYPE_CHECKING:
    from shrinkwood.evaluation.compare.comparison import Comparison

_MOST_KEYS = 12
_DASHES = ("-", "--", ":", "-.")


def comparison(
    result: "Comparison", measure: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Each model's held-out score with its standard error, beside its training score.

    >>> import shrinkwood as sw
    >>> result = sw.compare("lpsa ~ .", sw.datasets.load("prostate"), models=["baseline", "ols"])
    >>> figure = sw.plot.comparison(result)
    """
    measure = measure or result.measures[0]
    check_choice("measure", measure, result.measures)
    table = result.table[result.table["failure"].isna()]
    figure, ax = panel(ax, height=1.3 + 0.36 * len(table))
    rows, held_out, training = np.arange(len(table)), table[measure], table[f"train_{measure}"]
    ax.hlines(rows, training, held_out, color=PALE, zorder=1)
    ax.plot(training, rows, "o", color=GREY, markerfacecolor="white", label=_("Training rows"))
    key = _("Held-out rows, ± one standard error")
    ax.errorbar(held_out, rows, xerr=table[f"{measure}_se"], fmt="o", color=BLUE, label=key)
    chosen = table.index.get_loc(result.recommended)
    ax.axhspan(chosen - 0.45, chosen + 0.45, color=ORANGE, alpha=0.15, linewidth=0, zorder=0)
    ax.set_yticks(rows, [literal(model_label(name)) for name in table.index])
    ax.get_yticklabels()[chosen].set_fontweight("bold")
    ax.set_ylim(len(table) - 0.5, -0.5)
    # One wild model must not squeeze all the others into a corner.
    if measure == result.measures[0] and held_out.max() > 5 * held_out.median():
        # Nor may a training error of nearly zero: its line runs off the edge.
        least = max(min(training.min(), held_out.min()), held_out.min() / 20)
        if least > 0:
            ax.set_xlim(least / 1.3, 1.3 * (held_out + table[f"{measure}_se"].fillna(0)).max())
        log_x_axis(ax)
    is_loss = MEASURES[measure].is_loss
    axis = _("{measure} (lower is better)") if is_loss else _("{measure} (higher is better)")
    ax.set_xlabel(axis.format(measure=measure_label(measure)))
    ax.legend(loc="lower center", bbox_to_anchor=(0.4, 1), ncols=2, frameon=False, fontsize=9)
    return figure


def _square(ax: Axes | None, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, ax = panel(ax, width=4.8, height=4.3)
    ax.set(xlabel=x_label, ylabel=y_label)
    return figure, ax


def _class_note(result: "Comparison", n_curves: int) -> str:
    """Which class the curves are of, where no legend tells."""
    sample = result.state.sample
    if sample.n_classes == 2:
        return _(
            "Positive class: {response} = {level}",
            response=literal(sample.design.response_name, 25),
            level=literal(np.asarray(sample.classes)[sample.positive], 20),
        )
    if n_curves > _MOST_KEYS:
        return _("One curve for each of {count} classes", count=n_curves)
    return ""


def roc(result: "Comparison", model: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Held-out ROC curves of one model; by default, of every model if there are two classes.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> figure = sw.plot.roc(sw.compare("arrest ~ age + prio", data, models=["logit"]))
    """
    if model is None and result.state.sample.n_classes == 2:
        names = [name for name in result.models if name != "baseline"] or ["baseline"]
        curves = {model_label(name): result.roc(name).iloc[:, 0] for name in names}
    else:
        table = result.roc(model)  # the curves, then a threshold for each
        curves = dict(table.iloc[:, : table.shape[1] // 2].items())
    figure, ax = _square(ax, _("False positive rate"), _("True positive rate"))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for index, (name, curve) in enumerate(curves.items()):
        style: dict[str, Any] = {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}
        ax.plot([0, *curve.index], [0, *curve], label=literal(name, 24), **style)
    say_shown(ax, _class_note(result, len(curves)))
    if len(curves) <= _MOST_KEYS or result.state.sample.n_classes == 2:
        ax.legend(loc="lower right", frameon=False, fontsize=9)
    return figure


def calibration(
    result: "Comparison", model: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """Observed shares against predicted probabilities, on held-out rows.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> figure = sw.plot.calibration(sw.compare("arrest ~ age + prio", data, models=["logit"]))
    """
    table = result.calibration(model)
    figure, ax = _square(ax, _("Predicted probability"), _("Observed share"))
    top = min(1.0, 1.15 * table[["predicted", "observed"]].max(axis=None))
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    for index, (name, bins) in enumerate(table.groupby("class", sort=False)):
        style: dict[str, Any] = {"color": colour(index), "marker": "os^Dv"[index % 5]}
        points = (bins[column] for column in ("predicted", "observed", "std_error"))
        ax.errorbar(*points, label=literal(name, 24), elinewidth=0.8, **style)
    n_curves = table["class"].nunique()
    say_shown(ax, _class_note(result, n_curves))
    if 1 < n_curves <= _MOST_KEYS:
        ax.legend(loc="upper left", frameon=False, fontsize=9)
    return figure


def bias_variance(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """The parts of a `bias_variance` table against complexity.

    >>> import pandas as pd
    >>> import shrinkwood as sw
    >>> parts = {"bias2": [2, 0], "variance": [0, 1], "irreducible": 1, "total": [3, 2]}
    >>> figure = sw.plot.bias_variance(pd.DataFrame(parts, [1, 2]))
    """
    figure, ax = panel(ax)
    x = np.arange(len(table))
    for column, label, style, hue in [
        ("total", _("Expected error"), "o-", INK),
        ("bias2", _("Squared bias"), "s-", BLUE),
        ("variance", _("Variance"), "^-", ORANGE),
        ("irreducible", _("Irreducible error"), "--", GREY),
    ]:
        ax.plot(x, table[column], style, color=hue, label=label)
    ax.set_xticks(x, [literal(value, 14) for value in table.index])
    ax.set(xlabel=_("Complexity"), ylabel=_("Mean squared error"), ylim=(0, None))
    ax.legend(frameon=False)
    return figure
