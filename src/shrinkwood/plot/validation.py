"""Figures of comparisons, of validations, and of the bias-variance trade-off."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.errors import check_choice
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.diagnostics import roc_table
from shrinkwood.evaluation.metrics.calibration import calibration_measures, calibration_table
from shrinkwood.evaluation.metrics.measures import MEASURES, measure_label
from shrinkwood.evaluation.metrics.predictions import Predictions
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
from shrinkwood.plot.sources import drawn_predictions, subject_note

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


def _finish(
    ax: Axes,
    by_model: dict[str, Predictions],
    n_curves: int,
    corner: Literal["lower right", "upper left"],
) -> None:
    """Say what the curves are of, in a legend unless they are too many."""
    note = subject_note(next(iter(by_model.values())))
    if not note and n_curves > _MOST_KEYS:
        note = _("One curve for each of {count} classes", count=n_curves)
    else:
        ax.legend(loc=corner, frameon=False, fontsize=9)
    say_shown(ax, note)


def _key(model: str, level: str, n_models: int, n_levels: int) -> str:
    names = [model] if n_levels == 1 else [level] if n_models == 1 else [model, level]
    return ", ".join(literal(name, 24) for name in names)


def roc(
    result: Any,
    data: Any = None,
    y: Any = None,
    *,
    model: str | None = None,
    time: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """ROC curves of a comparison's held-out rows, or of what `evaluate` takes, on a table.

    Of a comparison, it draws the `model` named; by default, every one if there are two classes.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> figure = sw.plot.roc(sw.compare("arrest ~ age + prio", data, models=["logit"]))
    >>> figure = sw.plot.roc(sw.GLM("arrest ~ age + prio").fit(data[::2]), data[1::2])
    """
    by_model = drawn_predictions("roc", result, data, y, model, time, every_model=True)
    curves = {}
    for name, predictions in by_model.items():
        table = roc_table(predictions)
        n_levels = table.shape[1] // 2  # the curves, then a threshold for each
        for level, curve in table.iloc[:, :n_levels].items():
            curves[name, level] = _key(name, str(level), len(by_model), n_levels), curve
    figure, ax = _square(
        ax, _("1 − specificity (false positive rate)"), _("Sensitivity (true positive rate)")
    )
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for index, (key, curve) in enumerate(curves.values()):
        style: dict[str, Any] = {"color": colour(index), "linestyle": _DASHES[index % len(_DASHES)]}
        ax.plot([0, *curve.index], [0, *curve], label=key, **style)
    _finish(ax, by_model, len(curves), "lower right")
    return figure


def calibration(
    result: Any,
    data: Any = None,
    y: Any = None,
    *,
    model: str | None = None,
    time: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Observed shares against predicted probabilities, with one standard error each way.

    It draws a comparison's held-out rows, or what `evaluate` takes, on a table. Then the legend
    gives the calibration slope and intercept.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> figure = sw.plot.calibration(sw.compare("arrest ~ age + prio", data, models=["logit"]))
    >>> model = sw.Cox("Surv(week, arrest) ~ age + prio").fit(data[::2])
    >>> figure = sw.plot.calibration(model, data[1::2], time=40)
    """
    by_model = drawn_predictions("calibration", result, data, y, model, time)
    is_held_out = y is None and (data is None or isinstance(data, str))
    curves = []
    for name, predictions in by_model.items():
        table = calibration_table(predictions)
        line = "" if is_held_out else _calibration_line(predictions)
        for level, bins in table.groupby("class", sort=False):
            key = _key(name, str(level), len(by_model), table["class"].nunique())
            curves.append((key + line, bins))
    figure, ax = _square(ax, _("Predicted probability"), _("Observed share"))
    top = min(
        1.0, 1.15 * max(bins[["predicted", "observed"]].max(axis=None) for _k, bins in curves)
    )
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    for index, (key, bins) in enumerate(curves):
        style: dict[str, Any] = {"color": colour(index), "marker": "os^Dv"[index % 5]}
        points = (bins[column] for column in ("predicted", "observed", "std_error"))
        ax.errorbar(*points, label=key, elinewidth=0.8, **style)
    _finish(ax, by_model, len(curves), "upper left")
    return figure


def _calibration_line(predictions: Predictions) -> str:
    measures = calibration_measures(predictions)
    if not measures or np.isnan(measures["calibration_slope"].value):
        return ""
    return "\n" + _(
        "slope {slope:z.2f}, intercept {intercept:z.2f}",
        slope=measures["calibration_slope"].value,
        intercept=measures["calibration_intercept"].value,
    )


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
