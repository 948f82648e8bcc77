"""Wald tests, intervals and the table of coefficients. Plain arrays in.

`df` is the degrees of freedom of Student's t and of F's denominator. None means the normal and
chi-squared distributions.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.errors import check_number

DegreesOfFreedom: TypeAlias = np.ndarray | float | None

_COLUMNS = pd.Index(["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"])


class Wald(NamedTuple):
    chi2: float
    p_value: float


def critical_value(level: float, df: DegreesOfFreedom = None) -> Any:
    """How many standard errors an interval reaches on each side."""
    tail = (1 + level) / 2
    return special.ndtri(tail) if df is None else special.stdtrit(df, tail)


def standard_errors(contrasts: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """That of each row of `contrasts` times the parameters."""
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", contrasts @ covariance, contrasts), 0.0))


def chi_squared(values: np.ndarray, covariance: np.ndarray) -> float:
    """Wald's statistic; NaN where the covariance cannot tell, as with too few clusters."""
    if not covariance.size or not np.isfinite(covariance).all():
        return np.nan
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] <= 1e-12 * variances[-1]:
        return np.nan
    return float(np.sum((values @ axes) ** 2 / variances))


def joint_p_value(chi2: Any, count: Any, df: float | None = None) -> Any:
    """That of a Wald or likelihood-ratio statistic for `count` restrictions."""
    with np.errstate(all="ignore"):
        f = np.divide(chi2, count)
    return special.chdtrc(count, chi2) if df is None else special.fdtrc(count, df, f)


def wald_test(values: np.ndarray, covariance: np.ndarray, df: float | None = None) -> Wald:
    """The test that all `values` are 0."""
    chi2 = chi_squared(values, covariance)
    return Wald(chi2, float(joint_p_value(chi2, len(values), df)))


def coefficient_table(
    values: np.ndarray,
    errors: np.ndarray,
    index: pd.Index,
    level: float = 0.95,
    df: DegreesOfFreedom = None,
    test_errors: np.ndarray | None = None,
    null: float = 0.0,
) -> pd.DataFrame:
    """A row per value, missing throughout where the value is, with the test that it is `null`.

    P-values and intervals rest on `test_errors`, if those differ from the standard errors shown.
    """
    check_number("level", level, 0, 1, strict=True)
    errors = np.where(np.isnan(values), np.nan, errors)
    test_errors = errors if test_errors is None else test_errors
    with np.errstate(all="ignore"):
        statistics, below = (values - null) / errors, -np.abs((values - null) / test_errors)
    p_values = 2 * (special.ndtr(below) if df is None else special.stdtr(df, below))
    half_width = critical_value(level, df) * test_errors
    columns = [values, errors, statistics, p_values, values - half_width, values + half_width]
    return pd.DataFrame(np.column_stack(columns), index, _COLUMNS.copy())


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """With estimates and bounds exponentiated. Errors and tests hold only on the log scale."""
    with np.errstate(over="ignore"):
        return table.assign(**np.exp(table[["estimate", "conf_low", "conf_high"]]))
