"""Clouds of points, thinned to what the eye can use."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from shrinkwood.numerics.seeds import random_rows
from shrinkwood.plot.colours import BLUE

_MOST_POINTS = 5000


def rows_to_draw(n: int) -> np.ndarray:
    return random_rows(n, _MOST_POINTS, 0)


def thinned(table: pd.DataFrame, most: int = _MOST_POINTS) -> pd.DataFrame:
    return table if len(table) <= most else table.sample(most, random_state=0)


def point_size(n: int) -> float:
    return float(np.clip(4000 / n, 4, 22))


def dots(ax: Axes, x: Any, y: Any, color: Any = BLUE, size: float = 16, label: str = "") -> None:
    many = len(x) > 500
    style: dict[str, Any] = {"alpha": 0.3 if many else 0.65, "linewidths": 0, "rasterized": many}
    ax.scatter(x, y, size / 2 if many else size, color=color, label=label, **style)
