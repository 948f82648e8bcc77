"""Names beside points, none over another."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from shrinkwood.plot.colours import GREY

# In typographic points. The margin also absorbs a browser's other font.
_GAPS = (4, 10, 17, 27, 40, 56, 76)
_MARGIN = np.array([3.0, 0.6])
_DOT = 2.5
_SIZE = 8.5
_TURNS = np.radians([0, 30, -30, 60, -60, 90, -90, 120, -120, 150, -150, 180])


def name_points(
    ax: Axes, points: np.ndarray, names: Sequence[str], colours: Sequence[str], arrows: bool
) -> int:
    """Put each name at the nearest free place, outwards if it can. Call it last.

    Earlier names choose first, and keep off the `arrows` from the origin, if there are any.
    Returns how many found room.
    """
    ax.figure.canvas.figure.draw_without_rendering()
    scale = 72 / ax.figure.dpi
    spots, origin = ax.transData.transform(points) * scale, ax.transData.transform((0, 0)) * scale
    low, high = ax.bbox.get_points() * scale
    steps = np.linspace(0, 1, 40)[:, None, None] if arrows else 1.0
    centres = (origin + steps * (spots - origin)).reshape(-1, 2)
    halves, n_obstacles = np.full(centres.shape, 1.0 if arrows else _DOT), len(centres)
    gaps, turns = (grid.ravel() for grid in np.meshgrid(_GAPS, _TURNS, indexing="ij"))
    for point, spot, name, colour in zip(points, spots, names, colours, strict=True):
        text = ax.text(0, 0, name, size=_SIZE)
        half = np.array(text.get_window_extent().size) * scale / 2 + _MARGIN
        text.remove()
        angles = np.arctan2(*(spot - origin)[::-1]) + turns
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
        edges = rays / np.abs(rays).max(axis=1, keepdims=True)
        offsets = edges * (half + gaps[:, None])
        places = spot + offsets
        overlaps = (np.abs(places[:, None] - centres) < half + halves).all(axis=2).any(axis=1)
        is_inside = ((places - half >= low) & (places + half <= high)).all(axis=1)
        free = np.flatnonzero(is_inside & ~overlaps)
        if not len(free):
            continue
        leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 2}
        ax.annotate(
            name,
            tuple(point),
            tuple(offsets[free[0]]),
            textcoords="offset points",
            ha="center",
            va="center",
            size=_SIZE,
            color=colour,
            arrowprops=leader if gaps[free[0]] > _GAPS[0] else None,
            bbox={"fc": "white", "ec": "none", "alpha": 0.6, "pad": 0.3},
        ).set_in_layout(False)
        centres, halves = np.vstack([centres, places[free[0]]]), np.vstack([halves, half])
    return len(centres) - n_obstacles
