"""What all figures share: axes, notes and literal text."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, ScalarFormatter

from shrinkwood.language import _, current, localised, number, speaking
from shrinkwood.plot.colours import GREY, INK, PALETTE

WIDTH = 6.4
LEGEND_ABOVE: dict[str, Any] = {
    "frameon": False,
    "ncols": 2,
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "borderaxespad": 0,
}

_detached: ContextVar[bool] = ContextVar("detached", default=False)


@contextmanager
def detached() -> Iterator[None]:
    """Make figures that pyplot never hears of, so that a report opens no window."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def panels(
    rows: int, columns: int, *, width: float = WIDTH, height: float = 4.0, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A new figure and its axes, row by row. `options` go to `Figure.subplots`."""
    if _detached.get():
        figure = Figure(figsize=(width, height), layout="constrained")
    else:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_prop_cycle(color=PALETTE)
        ax.set_axisbelow(True)
        localise_ticks(ax)
    return figure, axes


def panel(ax: Axes | None, *, width: float = WIDTH, height: float = 4.0) -> tuple[Figure, Axes]:
    """The caller's axes, or new ones."""
    if ax is not None:
        localise_ticks(ax)
        return cast(Figure, ax.figure), ax
    figure, (ax,) = panels(1, 1, width=width, height=height)
    return figure, ax


def panel_grid(
    count: int, width: float, margin: float, row_height: float, **options: Any
) -> tuple[Figure, list[Axes]]:
    """`count` axes, at most three across."""
    columns = 2 if count == 4 else min(3, count)
    rows = -(-count // columns)
    figure, axes = panels(rows, columns, width=width, height=margin + rows * row_height, **options)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def curve_panels(
    count: int, ax: Axes | None, row_height: float, *, sharey: bool
) -> tuple[Figure, list[Axes]]:
    """A panel for each curve. A single curve goes in the caller's `ax`, if there is one."""
    if count == 1:
        figure, ax = panel(ax)
        return figure, [ax]
    width = WIDTH if count in (2, 4) else 1.3 * WIDTH
    return panel_grid(count, width, 0.4, row_height, sharey=sharey)


def name_bars(ax: Axes, labels: Iterable[str], **style: Any) -> None:
    """Label horizontal bars, the first at the top."""
    labels = list(labels)
    ax.set_yticks(range(len(labels)), labels, **style)
    ax.set_ylim(max(1, len(labels)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


# Matplotlib writes the ticks when a figure is shown or saved, so they remember their language.


class _LocalNumbers(ScalarFormatter):
    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.language = current()

    def __call__(self, x: float, pos: int | None = None) -> str:
        with speaking(self.language):
            return localised(super().__call__(x, pos))


def localise_ticks(ax: Axes) -> None:
    """Give plain axes the current language's decimal mark."""
    for axis in (ax.xaxis, ax.yaxis):
        if current() != "en" and type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_LocalNumbers())
            axis.isDefault_majfmt = True  # so that dates and categories still bring their own


def write_ticks(axis: Axis, text: Callable[[float], str]) -> None:
    """Label each tick with `text(value)`, in the current language."""
    language = current()

    def write(value: float, position: int) -> str:
        with speaking(language):
            return text(value)

    axis.set_major_formatter(FuncFormatter(write))


def legend_below(ax: Axes) -> None:
    """The keys, if there are any, under the horizontal axis's name."""
    if labels := ax.get_legend_handles_labels()[1]:
        inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
        columns = int(np.clip(inches / (0.45 + 0.055 * max(map(len, labels))), 1, 4))
        under: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        ax.legend(frameon=False, ncols=columns, fontsize=9, borderaxespad=4, **under)


def log_x_axis(ax: Axes) -> None:
    """A logarithmic scale with plain numbers on it. Call it once the data are drawn."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2500 * low else (1,)))
    write_ticks(ax.xaxis, lambda value: localised(f"{value:,g}"))
    ax.xaxis.minorticks_off()


def say_shown(ax: Axes, *notes: str) -> None:
    """Say, above the axes, what the figure leaves out. Empty notes are skipped."""
    if text := "\n".join(filter(None, notes)):
        ax.set_title(text, loc="left", size="small", color=GREY)


def say_first(figure: Figure, count: int, total: int) -> None:
    text = _("Only the first {count} of {total} are drawn.", count=count, total=number(total))
    figure.supxlabel(text, size=9, color=INK)


def rows_shown(shown: int, total: int) -> str:
    """The note for a random sample of rows; empty if all are drawn."""
    if shown >= total:
        return ""
    return _("Shown: {shown} rows of {total}, at random", shown=number(shown), total=number(total))


def spaced(heights: np.ndarray, gap: float) -> np.ndarray:
    """The nearest heights for labels that keep their order and stay `gap` apart."""
    order, steps = np.argsort(heights), gap * np.arange(len(heights))
    # An isotonic regression, by its formula: SciPy's would cost a first report 0.2 s of imports.
    sums = np.cumsum(np.r_[0, heights[order] - steps])
    last, first = np.meshgrid(*[np.arange(len(heights))] * 2)
    means = (sums[last + 1] - sums[first]) / np.maximum(last + 1 - first, 1)
    least = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    places = heights.copy()
    places[order] = np.max(least, axis=0, where=first <= last, initial=-np.inf) + steps
    return places


def literal(text: object, most: int = 40) -> str:
    """A user's text as a label: shortened, never mathematics, never hidden from a legend."""
    label = "".join(c if c.isprintable() else " " for c in str(text))
    if len(label) > most:
        label = label[: most // 2] + "…" + label[len(label) - (most - 1) // 2 :]
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")


def wrapped(text: object, width: int = 28) -> str:
    """A user's text whole, on lines that break only after a space or an underscore."""
    lines = [""]
    for word in re.split(r"(?<=[ _])", literal(text, 4 * max(width, 30))):
        if lines[-1].strip() and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)
