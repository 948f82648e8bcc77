"""Figures of linear models: the data, the fit, its residuals, its coefficients and its rivals."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from scipy.special import ndtri

from shrinkwood.design.intake import as_table
from shrinkwood.design.table import Table, as_factor, as_numbers
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.language import _, localised, number, percent
from shrinkwood.plot.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    RED,
    WIDTH,
    colour,
    literal,
    panel,
    panels,
)

if TYPE_CHECKING:
    from shrinkwood.interpretation.bootstrap.intervals import Bootstrap
    from shrinkwood.linear.subsets.best import BestSubset

_MOST_POINTS = 5000
_MOST_PAIRED = 10
_MOST_COEFFICIENTS = 50
_MOST_HISTOGRAMS = 12


def _some(n: int) -> np.ndarray:
    """The rows to draw: all of them, or as many as the eye can use."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, _MOST_POINTS), replace=False))


def _dots(ax: Axes, x: Any, y: Any, color: Any = BLUE, size: float = 16) -> None:
    many = len(x) > 500
    style: dict[str, Any] = {"alpha": 0.3 if many else 0.65, "linewidths": 0, "rasterized": many}
    ax.scatter(x, y, size / 2 if many else size, color=color, **style)


def _say_first(figure: Figure, count: int, total: int) -> None:
    text = _("Only the first {count} of {total} are drawn.", count=count, total=number(total))
    figure.supxlabel(text, size=9, color=INK)


def pairs(data: Any, columns: Sequence[str] | None = None, *, by: str | None = None) -> Figure:
    """Each numeric column against each other, with histograms; `by` colours the rows by a factor.

    Without `columns`, the first ten numeric ones are drawn.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.pairs(sw.datasets.collinear())
    """
    table = as_table(data)
    numeric: Sequence[str] = ()
    if columns is None:
        numeric = [name for name in table.names if name != by and table.kind(name) == "number"]
        columns = numeric[:_MOST_PAIRED]
    if not 2 <= len(columns) <= _MOST_PAIRED:
        raise ShrinkwoodError(f"A pair plot takes from 2 to {_MOST_PAIRED} numeric columns.")
    values = table.numbers(list(columns))
    rows, count = _some(len(values)), len(columns)
    side = max(4.5, 1.35 * count)
    figure, axes = panels(count, count, width=side, height=side, sharex="col")
    colours: Any = BLUE
    if by is not None:
        codes, levels = as_factor(table.series(by))
        if len(levels) > 6:
            raise ShrinkwoodError(f"{by!r} has {len(levels):,} levels; colours can show six.")
        colours = [GREY if code < 0 else colour(code) for code in codes[rows]]
        keys = [axes[0].scatter([], [], color=colour(k)) for k in range(len(levels))]
        names = map(literal, levels)
        figure.legend(keys, names, title=literal(by), loc="upper right", frameon=False)
    for (i, j), ax in zip(np.ndindex(count, count), axes, strict=True):
        ax.set_visible(j <= i)
        ax.tick_params(labelsize=8, labelleft=j == 0)
        ax.locator_params(nbins=3)
        if i == j:
            ax.hist(values[np.isfinite(values[:, i]), i], 15, color=GREY, alpha=0.6)
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
        elif j < i:
            _dots(ax, values[rows, j], values[rows, i], colours, 10)
        ax.set_xlabel(literal(columns[j], 16) if i == count - 1 else "")
        ax.set_ylabel(literal(columns[i], 16) if j == 0 else "")
    figure.align_labels()
    if len(numeric) > count:
        _say_first(figure, count, len(numeric))
    return figure


def _typical(table: Table, name: str, is_number: bool) -> Any:
    series = table.series(name)
    if not is_number:
        return series.mode().iloc[0]
    return (pd.to_datetime(series) if table.kind(name) == "date" else series).mean()


def fit(
    model: Any, data: Any, x: str | None = None, *, level: float = 0.95, ax: Axes | None = None
) -> Figure:
    """The fit of an `OLS` or `GLM` along the numeric column `x`, with its bands and the data.

    Other columns are held at their mean or commonest level. The curve is dotted where such rows
    are outside the training domain.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.fit(sw.OLS("lpsa ~ lcavol").fit(data), data)
    """
    _require(model, "influence", "an OLS or a GLM")
    if model.formula is None:
        raise ShrinkwoodError("plot.fit needs a model that was fitted with a formula.")
    sample, schema = model.read_scored(data), model.design_.schema
    if not schema.numbers:
        raise ShrinkwoodError("The model has no numeric column to draw along.")
    if x is None:  # the first column that is more than a dummy
        spans = [len(np.unique(values[:1000])) > 2 for values in sample.columns.numbers.T]
        x = schema.numbers[int(np.argmax(spans))]
    check_choice("x", x, schema.numbers)
    table = Table(as_table(data).frame.iloc[sample.rows])
    held = {name: _typical(table, name, name in schema.numbers) for name in schema.sources()}
    if isinstance(model.weights, str):
        held.setdefault(model.weights, _typical(table, model.weights, True))
    is_date = x in schema.dates
    along = pd.to_datetime(table.series(x)) if is_date else as_numbers(table.series(x), x)
    low, high = (along.min(), along.max()) if is_date else (np.nanmin(along), np.nanmax(along))
    grid = pd.DataFrame(held | {x: low + (high - low) * np.linspace(0, 1, 200)})

    figure, ax = panel(ax)
    bands = {"confidence": (_("{level} confidence", level=percent(level)), 0.35)}
    if not model.is_classifier():
        bands = {"prediction": (_("{level} prediction", level=percent(level)), 0.12)} | bands
    for kind, (label, alpha) in bands.items():
        band = model.predict_interval(grid, kind, level)
        ax.fill_between(grid[x], band.low, band.high, color=BLUE, alpha=alpha, lw=0, label=label)
    rows = _some(sample.n)
    observed = sample.y == sample.positive if model.is_classifier() else sample.y
    _dots(ax, np.asarray(along)[rows], observed[rows], GREY)
    ax.plot(grid[x], band.fit.mask(band.outside_domain), color=BLUE, lw=2)
    if band.outside_domain.any():
        ax.plot(grid[x], band.fit, ":", color=BLUE, label=_("outside the training domain"))
    response = literal(model.design_.response_name)
    if model.is_classifier():
        response = f"P({response} = {literal(model.positive_class_)})"
    ax.set(xlabel=literal(x), ylabel=response)
    if len(schema.sources()) > 1:
        ax.set_title(_("Other columns at their mean or commonest level"), loc="left", size=10)
    ax.legend(frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.14), fontsize=9)
    return figure


def _require(model: Any, method: str, kind: str) -> None:
    if not hasattr(model, method):
        raise ShrinkwoodError(f"This figure needs {kind}, not a {type(model).__name__}.")


def residuals(model: Any, data: Any = None, y: Any = None) -> Figure:
    """R's four diagnostic panels, from a model and its data or from its `influence` table.

    The three rows of largest Cook's distance are labelled.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> figure = sw.plot.residuals(sw.OLS("lpsa ~ lcavol + svi").fit(data), data)
    """
    if not isinstance(model, pd.DataFrame):
        _require(model, "influence", "an OLS or a GLM")
    table = model if isinstance(model, pd.DataFrame) else model.influence(data, y)
    if "std_residual" not in table:
        raise ShrinkwoodError("A multinomial model has no single residual per row to draw.")
    table = table[table["std_residual"].notna()]
    standard = table["std_residual"].to_numpy()
    normal = ndtri((standard.argsort().argsort() + 0.5) / max(1, len(table)))
    influential = np.argsort(-table["cooks_distance"].to_numpy())[:3]
    extreme = np.argsort(-np.abs(standard))[:100]
    rows = np.unique(np.concatenate([_some(len(table)), influential, extreme]))
    fitted, standardised = _("Fitted value"), _("Standardised residual")
    views = [
        (_("Is there a pattern left?"), fitted, table.fitted, _("Residual"), table.residual),
        (_("Are the errors normal?"), _("Normal quantile"), normal, standardised, standard),
        (
            _("Is the spread constant?"),
            fitted,
            table.fitted,
            "√|" + standardised + "|",
            np.sqrt(np.abs(standard)),
        ),
        (_("Do a few rows decide?"), _("Leverage"), table.leverage, standardised, standard),
    ]
    figure, axes = panels(2, 2, width=7.4, height=6.2)
    for ax, (title, x_label, x, y_label, y) in zip(axes, views, strict=True):
        x, y = np.asarray(x), np.asarray(y)
        _dots(ax, x[rows], y[rows])
        ax.scatter(x[influential], y[influential], 18, color=RED)
        for row, rise in zip(influential, (3, -8, 3), strict=False):
            label, place = literal(table.index[row], 16), (x[row], y[row])
            ax.annotate(label, place, (4, rise), textcoords="offset points", size=8, color=INK)
        ax.set_title(title, loc="left", size=10)
        ax.set(xlabel=x_label, ylabel=y_label)
    for ax in (axes[0], axes[3]):
        ax.axhline(0, color=GREY, lw=1, zorder=0)
    axes[1].axline((0, 0), slope=1, color=GREY, lw=1, zorder=0)
    return figure


def _label(key: Any) -> str:
    return literal(": ".join(map(str, key)) if isinstance(key, tuple) else key)


def narrowest_terms(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most `most` rows, in order. The widest terms give way, whatever their estimates."""
    terms = pd.Series(
        [re.sub(r"\[.*?\]", "", str(key)) for key in table.index.get_level_values(-1)]
    )
    widths = terms.map(terms.value_counts()).to_numpy()
    return table.iloc[np.sort(np.argsort(widths, kind="stable")[:most])]


def _subject(table: pd.DataFrame) -> str:
    """The class that a table's estimates speak of, if any."""
    response = literal(table.attrs.get("response", ""))
    if "positive_class" in table.attrs:
        return f"{response} = {literal(table.attrs['positive_class'])}"
    if "baseline_class" in table.attrs and table.index.names[-1] == "term":
        level = literal(table.attrs["baseline_class"])
        return _("Against {response} = {level}", response=response, level=level)
    return ""


def coefficients(
    model: Any, *, level: float = 0.95, exponentiate: bool = False, ax: Axes | None = None
) -> Figure:
    """Estimates with their intervals, without the intercept.

    Past fifty, the widest terms are cut short, and the figure says so.
    Takes an `OLS` or a `GLM`, a bootstrap, or any table with `estimate`, `conf_low` and
    `conf_high`, such as `marginal_effects`. `exponentiate` shows odds or rate ratios.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.coefficients(sw.OLS("lpsa ~ .").fit(sw.datasets.load("prostate")))
    """
    table = getattr(model, "table", model) if not isinstance(model, pd.DataFrame) else model
    if hasattr(model, "coef_table") and hasattr(model, "influence"):
        if exponentiate and getattr(model, "family", "probit") == "probit":
            raise ShrinkwoodError("Only logit, multinomial and Poisson coefficients give ratios.")
        table = model.coef_table(level)
    bounds = ["estimate", "conf_low", "conf_high"]
    if not set(bounds) <= set(getattr(table, "columns", ())):
        raise ShrinkwoodError(
            f"A {type(model).__name__} gives no intervals. Draw those of bootstrap(model, data)."
        )
    notes = [_subject(table)]
    if n_missing := int(table["estimate"].isna().sum()):
        notes.append(_("Not estimable, and not drawn: {count}", count=number(n_missing)))
    table = table[bounds].dropna(subset="estimate")
    slopes = table[table.index.get_level_values(-1) != "Intercept"]
    table = slopes if len(slopes) else table
    total, table = len(table), narrowest_terms(table, _MOST_COEFFICIENTS)
    clear = ((table.conf_low > 0) | (table.conf_high < 0)).to_numpy()
    table = np.exp(table) if exponentiate else table

    figure, ax = panel(ax, height=1.2 + 0.27 * len(table))
    if total > len(table):
        notes.append(
            _(
                "{count} of {total} drawn: the widest terms are cut short",
                count=len(table),
                total=number(total),
            )
        )
    ax.set_title("\n".join(filter(None, notes)), loc="left", size=10)
    places, colours = np.arange(len(table)), [BLUE if is_clear else GREY for is_clear in clear]
    ax.axvline(int(exponentiate), color=INK, lw=0.8)
    ax.hlines(places, table.conf_low, table.conf_high, colors=colours, lw=2)
    ax.scatter(table.estimate, places, 30, c=colours, zorder=3)
    ax.set_yticks(places, [_label(key) for key in table.index])
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.grid(axis="y", color=PALE, lw=0.6)
    if exponentiate:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        if high < 5 * low:
            ax.xaxis.set_major_locator(MaxNLocator(6))
        ax.xaxis.set_major_formatter(lambda value, position: localised(f"{value:g}"))
        ax.minorticks_off()
    ax.set_xlabel(_("Ratio and its interval") if exponentiate else _("Estimate and its interval"))
    return figure


def subsets(model: "BestSubset", criterion: str = "rss", *, ax: Axes | None = None) -> Figure:
    """The models by size, the best of each joined and the chosen one marked.

    `criterion` is a column of `subsets_`. Every submodel is drawn where there are few enough, and
    otherwise those in `subsets_`.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.subsets(sw.BestSubset("lpsa ~ .").fit(sw.datasets.load("prostate")))
    """
    _require(model, "submodels", "a BestSubset")
    model.check_fitted()
    table = model.subsets_
    check_choice("criterion", criterion, [name for name in table if name not in ("terms", "df")])
    cloud = model.submodels() if model._can_list() and "cv" not in criterion else table
    best = table[~table.index.duplicated()]
    chosen = table[table["terms"].map(tuple(model.selected_).__eq__).to_numpy()]

    figure, ax = panel(ax)
    if len(cloud) > len(best):
        _dots(ax, cloud.index, cloud[criterion], GREY)
    if criterion == "cv_mean":
        ends = (best.cv_mean - best.cv_se, best.cv_mean + best.cv_se)
        ax.fill_between(best.index, *ends, color=BLUE, alpha=0.15, lw=0)
    label = _("best of each size") if model.search == "exact" else _("stepwise path")
    ax.plot(best.index, best[criterion], "o-", color=BLUE, ms=4, label=label)
    ring: dict[str, Any] = {"ms": 12, "mfc": "none", "mec": RED, "mew": 2, "label": _("chosen")}
    ax.plot(chosen.index, chosen[criterion], "o", **ring)
    names = {
        "rss": _("Residual sum of squares"),
        "r2": "R²",
        "r2_uncentred": _("Uncentred R²"),
        "adj_r2": _("Adjusted R²") if "r2" in table else _("Adjusted uncentred R²"),
        "cp": _("Mallows's Cp"),
        "cv_mean": _("Cross-validated squared error"),
    }
    ax.set(xlabel=_("Number of terms"), ylabel=names.get(criterion, criterion.upper()))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return figure


def bootstrap(result: "Bootstrap", term: Any = None, *, ax: Axes | None = None) -> Figure:
    """The distribution of the replicates, with the estimate and the interval.

    Draws `term`, or else each of the first twelve values.

    >>> import shrinkwood as sw
    >>> figure = sw.plot.bootstrap(sw.bootstrap("median", sw.datasets.load("prostate")["lpsa"]))
    """
    _require(result, "replicates", "the result of bootstrap")
    table = result.table
    drawn = table["std_error"].notna().to_numpy()
    if term is not None:
        check_choice("term", term, list(table.index[drawn]))
        drawn = np.array([key == term for key in table.index])
    positions = np.flatnonzero(drawn)[: _MOST_HISTOGRAMS if ax is None else 1]
    if len(positions) == 1:
        figure, ax = panel(ax)
        axes = [ax]
    else:
        across = 2 if len(positions) in (2, 4) else 3
        down = -(-len(positions) // across)
        figure, axes = panels(down, across, width=WIDTH + 1, height=0.6 + 1.9 * down)
    for ax, position in zip(axes, positions, strict=False):
        row = table.iloc[position]
        ax.hist(result.replicates.iloc[:, position].dropna(), 40, color=BLUE, alpha=0.7)
        interval = _("{level} interval", level=percent(result.level))
        ax.axvspan(
            row.conf_low, row.conf_high, color=ORANGE, alpha=0.18, lw=0, zorder=0, label=interval
        )
        ax.axvline(row.estimate, color=INK, label=_("estimate"))
        ax.set(xlabel=_label(table.index[position]), yticks=[])
        ax.spines["left"].set_visible(False)
        ax.locator_params(axis="x", nbins=4)
    if term is None and drawn.sum() > len(positions):
        _say_first(figure, len(positions), drawn.sum())
    for spare in axes[len(positions) :]:
        spare.set_visible(False)
    if len(positions) == 1:
        axes[0].legend(frameon=False)
    else:
        keys = axes[0].get_legend_handles_labels()
        figure.legend(*keys, loc="outside upper center", ncols=2, frameon=False)
    return figure
