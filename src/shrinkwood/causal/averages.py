"""From a contrast to its average over a target's rows, to groups, and to a linear projection."""

import numpy as np
import pandas as pd

from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.scores import average_score, project
from shrinkwood.design.table import Factor, label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.wald import coefficient_table, wald_test
from shrinkwood.language import _, number

TARGETS = ("all", "treated", "overlap")
COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]
_QUANTILES = 4
_LEAST_UNITS = 5  # rows or clusters of each arm, in a group


def terms(contrast: Contrast, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score and its share: the effect on any rows is the ratio of their two totals."""
    y, w = contrast.outcome_residuals, contrast.treatment_residuals
    if contrast.instrument_residuals is not None:
        return contrast.instrument_residuals * y, contrast.instrument_residuals * w
    if target == "overlap" or contrast.scores is None:
        return w * y, w * w
    if target == "all":
        return contrast.scores, np.ones(len(y))
    treated = contrast.treatment
    return treated * contrast.effects + w / (1 - contrast.propensity) * contrast.errors, treated


def average(contrast: Contrast, target: str, level: float) -> pd.Series:
    scores, shares = terms(contrast, target)
    return average_score(scores, contrast.sampling, level, shares)


def as_groups(values: np.ndarray | Factor) -> Factor:
    """Levels as they are, and numbers by quartile unless they have few values. Gaps are a group."""
    if isinstance(values, Factor):
        codes, labels = values.codes, list(values.levels)
    else:
        known = values[~np.isnan(values)]
        ends = np.unique(known)
        labels = [
            label(int(end) if end.is_integer() else end) for end in ends[:_QUANTILES].tolist()
        ]
        if len(ends) > _QUANTILES:
            cuts = np.quantile(known, np.arange(1, _QUANTILES + 1) / _QUANTILES, method="lower")
            # A pile at the top, as of a capped score, is a group and does not swallow the rest.
            ends = np.unique([*cuts, *(ends[-2:-1] if cuts[-2] == cuts[-1] else [])])
            codes = np.searchsorted(ends, known)
            labels = _ranges([known[codes == k].min() for k in range(len(ends))], ends)
        codes = np.where(np.isnan(values), -1, np.searchsorted(ends, values))
    labels.append(_("(missing)"))
    present, codes = np.unique(np.where(codes < 0, len(labels) - 1, codes), return_inverse=True)
    return Factor(codes=codes, levels=[labels[k] for k in present])


def _ranges(lows: list[float], highs: np.ndarray) -> list[str]:
    """With the digits that it takes to tell the ranges apart."""
    for digits in range(4, 18):
        shown = [
            [number(int(end) if end.is_integer() else end, digits) for end in pair]
            for pair in np.column_stack([lows, highs]).tolist()
        ]
        if len({high for _low, high in shown}) == len(shown):
            break
    return [low if low == high else _("{low} to {high}", low=low, high=high) for low, high in shown]


def by_group(
    contrast: Contrast, target: str, groups: Factor, level: float
) -> tuple[pd.DataFrame, pd.Series]:
    """Each group's effect, missing if it lacks an arm, and the test that the others' are equal."""
    scores, shares = terms(contrast, target)
    sampling, members = contrast.sampling, groups.codes[:, None] == np.arange(len(groups.levels))
    usable = np.array([_has_comparison(contrast, rows) for rows in members.T])
    table = pd.DataFrame(np.nan, groups.levels, COLUMNS)
    for k in np.flatnonzero(usable):
        rows = members[:, k]
        table.iloc[k] = average_score(scores[rows], sampling.take(rows), level, shares[rows])
    table["n"] = members.sum(axis=0)

    count, chi2, p_value = int(usable.sum()), np.nan, np.nan
    if count > 1:
        basis = members[:, usable].astype(np.float64)
        effects, covariance, df = project(basis, scores, sampling, shares, rank=count)
        # Each group's own error, whose correction for few rows or clusters is the larger.
        errors, pooled = table["std_error"].to_numpy()[usable], np.sqrt(np.diag(covariance))
        scale = np.divide(errors, pooled, out=np.ones(count), where=pooled > 0)
        steps = np.diff(np.eye(count), axis=0)
        chi2, p_value = wald_test(
            steps @ effects, steps * scale @ covariance @ (steps * scale).T, df
        )
    df = max(count - 1, 0)
    return table, pd.Series({"statistic": chi2 / max(df, 1), "df": df, "p_value": p_value})


def _has_comparison(contrast: Contrast, rows: np.ndarray) -> bool:
    rows = rows & contrast.compared
    clusters, treatment = contrast.sampling.clusters, contrast.treatment[rows]
    units = np.flatnonzero(rows) if clusters is None else clusters[rows]
    if not len(units) or treatment.min() == treatment.max():
        return False
    sides = [units[treatment == arm] for arm in (0, 1)] if contrast.labels else [units]
    return min(len(np.unique(side)) for side in sides) >= _LEAST_UNITS


def projection(
    contrast: Contrast, target: str, matrix: np.ndarray, names: list[str], level: float
) -> pd.DataFrame:
    """The best linear approximation of the effects (Semenova and Chernozhukov 2021)."""
    scores, shares = terms(contrast, target)
    means, spreads = matrix.mean(axis=0), np.ptp(matrix, axis=0)
    basis = np.column_stack(
        [np.ones(len(matrix)), (matrix - means) / np.where(spreads, spreads, 1)]
    )
    count = basis.shape[1]
    if np.linalg.matrix_rank(basis[shares != 0], rtol=1e-7) < count:
        raise ShrinkwoodError(
            "Among the target's rows, one of these columns is constant or a combination of the"
            " others. Leave it out."
        )
    slopes, covariance, df = project(basis, scores, contrast.sampling, shares, rank=count)
    to_units = np.diag(np.append(1, 1 / spreads))
    to_units[0, 1:] = -means / spreads
    errors = np.sqrt(np.diag(to_units @ covariance @ to_units.T))
    index = pd.Index(["Intercept", *names], name="term")
    return coefficient_table(to_units @ slopes, errors, index, level, df)
