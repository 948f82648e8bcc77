"""A simulated table whose three predictors lie on a thin cloud."""

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError


def collinear(n: int = 30, *, random_state: int | None = 0) -> pd.DataFrame:
    """Draw rows whose predictors are almost on a line, to show the danger of extrapolating.

    x1 ~ N(0, 1), x2 = 3 x1 + noise, x3 = x1 - x2 + noise (both of sd 0.1), and
    y = 2 (x1 + x2 + x3) + noise of sd 0.5.

    >>> import shrinkwood as sw
    >>> sw.datasets.collinear().shape
    (30, 4)
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise ShrinkwoodError("n must be a whole number of rows, 1 or more, not {n!r}.", n=n)
    noise = np.random.default_rng(random_state).standard_normal((n, 4))
    x1 = noise[:, 0]
    x2 = 3 * x1 + 0.1 * noise[:, 1]
    x3 = x1 - x2 + 0.1 * noise[:, 2]
    y = 2 * (x1 + x2 + x3) + 0.5 * noise[:, 3]
    return pd.DataFrame({"x1": x1, "x2": x2, "x3": x3, "y": y})
