"""What all figures share: axes, colours and literal text."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from shrinkwood.language import _, localised, number

# Okabe and Ito's palette, which stays distinct under the common colour blindnesses.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY, PALE = "#222222", "#767676", "#E3E3E3"
WIDTH = 6.4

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
    return figure, axes


def panel(ax: Axes | None, *, width: float = WIDTH, height: float = 4.0) -> tuple[Figure, Axes]:
    """The caller's axes, or new ones."""
    if ax is not None:
        return cast(Figure, ax.figure), ax
    figure, (ax,) = panels(1, 1, width=width, height=height)
    return figure, ax


def log_x_axis(ax: Axes) -> None:
    """A logarithmic scale with plain numbers on it. Call it once the data are drawn."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 2500 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, position: localised(f"{value:,g}")))
    ax.xaxis.set_minor_formatter(NullFormatter())


def say_shown(ax: Axes, *notes: str) -> None:
    """Say, above the axes, what the figure leaves out. Empty notes are skipped."""
    if text := "\n".join(filter(None, notes)):
        ax.set_title(text, loc="left", size="small", color=GREY)


def rows_shown(shown: int, total: int) -> str:
    """The note for a random sample of rows; empty if all are drawn."""
    if shown >= total:
        return ""
    return _("Shown: {shown} rows of {total}, at random", shown=number(shown), total=number(total))


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def literal(text: object, most: int = 40) -> str:
    """A user's text as a label: shortened, never mathematics, never hidden from a legend."""
    label = "".join(c if c.isprintable() else " " for c in str(text))
    if len(label) > most:
        label = label[: most // 2] + "…" + label[len(label) - (most - 1) // 2 :]
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")
