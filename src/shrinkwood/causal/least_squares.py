"""The plain regression that a page sets beside its estimate of an effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.causal.averages import COLUMNS
from shrinkwood.design.sample import Sample
from shrinkwood.linear.ols import OLS


def least_squares_effect(
    rows: Sample,
    clusters: np.ndarray | None,
    controls: np.ndarray,
    absorbed: Sequence[np.ndarray] = (),
) -> pd.Series:
    """The `COLUMNS` of the treatment's coefficient, with robust or clustered errors."""
    roles = {"weights": rows.prior_weights, "cluster": clusters}
    given = {name: values for name, values in roles.items() if values is not None}
    fixed = {f"unit{k}": codes for k, codes in enumerate(absorbed)}
    frame = pd.DataFrame({"y": rows.y, "d": rows.treatment} | given | fixed)
    frame = frame.join(pd.DataFrame(controls).add_prefix("x"))
    columns: dict[str, Any] = {name: name for name in given}
    model = OLS(f"y ~ . | {' + '.join(fixed) or 0}", se="hc1", **columns).fit(frame)
    return model.coef_table().loc["d", COLUMNS]
