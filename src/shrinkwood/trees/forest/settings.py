"""Read the settings that random and causal forests share."""

from math import isqrt
from numbers import Integral, Real
from typing import Any

from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.trees.coding import MISSING, Bins, Coded


def bins_of(max_bins: Any) -> Bins:
    """The coder's setting: one byte holds 255 bins and the missing code; more means exact."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return "auto"
    check_integer("max_bins", max_bins, 2, optional=True)
    return None if max_bins is None or max_bins > MISSING + 1 else min(max_bins, MISSING)


def columns_per_split(max_features: Any, coded: Coded) -> int:
    """`max_features` as a number of columns. Constant columns are never drawn, nor counted."""
    p, n_columns = max(1, len(coded.varying)), coded.codes.shape[1]
    if isinstance(max_features, str) and max_features in ("sqrt", "third", "all"):
        return {"sqrt": isqrt(p), "third": max(1, p // 3), "all": p}[max_features]
    if isinstance(max_features, Integral):
        if not isinstance(max_features, bool) and 1 <= int(max_features) <= n_columns:
            return min(int(max_features), p)
    elif isinstance(max_features, Real) and 0 < float(max_features) <= 1:
        return max(1, int(float(max_features) * p + 1e-9))
    raise ShrinkwoodError(
        f"max_features={max_features!r} must be a number of predictors from 1 to {n_columns}, a"
        " share of them above 0 and up to 1.0, 'sqrt', 'third', 'all', or None to have it chosen."
    )
