"""Error against the size of a tree, or against the number of trees."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shrinkwood.errors import check_number
from shrinkwood.language import _, deferred, number
from shrinkwood.plot.canvas import (
    legend_below,
    log_x_axis,
    panel,
)
from shrinkwood.plot.checks import require_figure
from shrinkwood.plot.colours import (
    BLUE,
    GREY,
    ORANGE,
    colour,
)

if TYPE_CHECKING:
    from shrinkwood.ensembles.bagging import BaggingClassifier, BaggingRegressor
    from shrinkwood.estimator.supervised import Supervised
    from shrinkwood.trees.boosting.estimators import BoostingClassifier, BoostingRegressor
    from shrinkwood.trees.boosting.survival import BoostingSurvival
    from shrinkwood.trees.forest.estimators import ForestClassifier, ForestRegressor
    from shrinkwood.trees.tree import TreeClassifier, TreeRegressor

    Bagged = ForestRegressor | ForestClassifier | BaggingRegressor | BaggingClassifier
    Boosted = BoostingRegressor | BoostingClassifier | BoostingSurvival

_LOSSES = {
    "training": deferred("Training rows"),
    "held_out": deferred("Held-out rows"),
    "out_of_bag": deferred("Out of bag"),
}


def pruning(
    model: "TreeRegressor | TreeClassifier",
    *,
    alpha: float | Sequence[float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Training and cross-validated error against the size of the tree, with the size chosen.

    Given one or several `alpha`, it draws instead what pruning minimises, RSS + alpha · leaves, and
    rings each minimum.

    >>> import shrinkwood as sw
    >>> model = sw.TreeRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.pruning(model)
    >>> figure = sw.plot.pruning(model, alpha=[3, 15])
    """
    require_figure(model, "pruning", _("a TreeRegressor or a TreeClassifier"))
    if alpha is not None:
        return _cost_complexity(model, np.ravel(np.array(alpha, object)).tolist(), ax)
    path = model.pruning_path_
    figure, ax = panel(ax)
    size, marker = path["n_leaves"], "o" if len(path) <= 40 else ""
    training = path["loss"] / model.nodes()["n"].iloc[0]
    if model.protocol.is_classifier() and len(model.classes_) == 2:
        training /= 2  # from Gini to the Brier score
    ax.plot(size, training, color=GREY, marker=marker, ms=3, label=_("Training rows"))
    if path["cv_mean"].notna().any():
        mean, std_error = path["cv_mean"], path["cv_se"]
        ax.fill_between(size, mean - std_error, mean + std_error, color=BLUE, alpha=0.15, lw=0)
        label = _("Cross-validation, ± 1 standard error")
        ax.plot(size, mean, color=BLUE, marker=marker, ms=3, label=label)
    _mark_choice(ax, model.n_leaves_)
    _finish_curve(ax, _("Leaves"), _quadratic_loss_name(model))
    return figure


def _cost_complexity(
    model: "TreeRegressor | TreeClassifier", alphas: list[float], ax: Axes | None
) -> Figure:
    for alpha in alphas:
        check_number("alpha", alpha)
    path = model.pruning_path_[::-1]  # on a tie, the smaller tree wins
    size, loss = path["n_leaves"].to_numpy(), path["loss"].to_numpy()
    style: dict[str, Any] = {"marker": "o" if len(path) <= 40 else "", "ms": 3}
    name = "n · Gini" if model.protocol.is_classifier() else _("RSS")
    figure, ax = panel(ax, height=4.4)
    ax.plot(size, loss, color=GREY, label=name, **style)
    highest = loss[0]
    for k, alpha in enumerate(alphas):
        cost = loss + alpha * size
        best, highest = cost.argmin(), max(highest, cost[0])
        key = _("α = {alpha}; best size: {count}", alpha=number(alpha), count=number(size[best]))
        ax.plot(size, cost, color=colour(k), label=key, **style)
        ax.plot(size[best], cost[best], "o", ms=11, mfc="none", mec=colour(k), mew=1.8)
    log_x_axis(ax)
    # A large tree's price must not flatten the minima.
    span = highest - loss.min() or 1
    ax.set_ylim(loss.min() - 0.08 * span, highest + 0.3 * span)
    ax.set(xlabel=_("Leaves"), ylabel=_("{loss} + α · leaves", loss=name))
    legend_below(ax)
    return figure


def tree_count(
    model: "Bagged | Boosted",
    *,
    ax: Axes | None = None,
) -> Figure:
    """The error of a forest or a booster against its number of trees.

    >>> import shrinkwood as sw
    >>> model = sw.ForestRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> figure = sw.plot.tree_count(model)
    """
    require_figure(model, "tree_count", _("a forest or a booster"))
    curve = model.loss_curve_.dropna(axis=1, how="all")
    curve, is_forest = curve[curve.index > 0], "out_of_bag" in curve
    figure, ax = panel(ax)
    for name, losses in curve.items():
        hue = GREY if name == "training" else BLUE
        ax.plot(
            curve.index, losses, label=_(_LOSSES[name]), color=hue, marker="o" * is_forest, ms=3
        )
    if not is_forest:
        _mark_choice(ax, cast("Boosted", model).n_trees_)
    _finish_curve(ax, _("Trees"), _quadratic_loss_name(model) if is_forest else _("Mean loss"))
    return figure


def _quadratic_loss_name(model: "Supervised") -> str:
    return _("Brier score") if model.protocol.is_classifier() else _("Mean squared error")


def _mark_choice(ax: Axes, count: int) -> None:
    ax.axvline(count, color=ORANGE, ls="--", lw=1.2, label=_("Chosen: {n}", n=number(count)))


def _finish_curve(ax: Axes, count: str, loss: str) -> None:
    log_x_axis(ax)
    ax.set(xlabel=count, ylabel=loss)
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9)
