"""A mixed model's variances as a table, and what its summary says of them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.inference.summary import bound_headers, figure
from shrinkwood.language import _, deferred, number
from shrinkwood.mixed.fitting import MixedFit
from shrinkwood.mixed.groupings import blocks_of, effect_names, terms_of
from shrinkwood.mixed.variances import VariancePivots
from shrinkwood.results.notes import Note

RESIDUAL = ("Residual", "")
_CORRELATION = "corr_"
_FEW_GROUPS = 30


def variance_table(fit: MixedFit, design: Design, level: float) -> pd.DataFrame:
    rows = {}
    for group in fit.groups:
        covariance, names = group.covariance(), effect_names(design, group.position)
        sd, bounds = np.sqrt(covariance.diagonal()), group.pivots.bounds(level)
        for block in blocks_of(group.bases):
            for a in range(block.start, block.stop):
                correlations = {
                    _CORRELATION + names[b]: np.clip(covariance[a, b] / (sd[a] * sd[b]), -1, 1)
                    for b in range(block.start, a)
                    if sd[a] * sd[b]
                }
                key = design.groupings[group.position].name, names[a]
                rows[key] = _component(covariance[a, a], *bounds[:, a]) | correlations
    if fit.family.estimates_dispersion:
        df = 2 / np.sum(fit.sigma2_errors**2, keepdims=True)
        bounds = VariancePivots(fit.sigma2 * df, df, np.zeros(1)).bounds(level)
        rows[RESIDUAL] = _component(fit.sigma2, *bounds[:, 0])
    index = pd.MultiIndex.from_tuples(rows, names=["group", "term"])
    table = pd.DataFrame(rows.values(), index)
    if fit.covariance.rests_on_fills:
        table[["conf_low", "conf_high"]] = np.nan
    return table


def _component(variance: float, low: float, high: float) -> dict[str, float]:
    """At a low level, the pivot's skew could leave the estimate outside."""
    sd, low, high = np.sqrt([variance, min(low, variance), max(high, variance)])
    return {"variance": variance, "sd": sd, "conf_low": low, "conf_high": high}


def _component_name(key: tuple[str, str]) -> str:
    return _("Residual") if key == RESIDUAL else f"{key[1]} | {key[0]}"


def worded_variances(table: pd.DataFrame) -> pd.DataFrame:
    headers = {"variance": _("Variance"), "sd": _("Std. Dev.")} | bound_headers()
    for name in table.columns.difference(headers):
        headers[name] = _("Corr. with {term}", term=name.removeprefix(_CORRELATION))
    table = table.rename(columns=headers).map(lambda value: number(value, 4))
    return table.set_axis([*map(_component_name, table.index)])


def variance_rows(table: pd.DataFrame) -> dict[str, float]:
    """For `regression_table`, by label."""
    rows = {}
    for key, row in table.iterrows():
        rows[_("SD ({effect})", effect=_component_name(key))] = row["sd"]
        for name, value in row.iloc[4:].dropna().items():
            pair = f"{name.removeprefix(_CORRELATION)}, {_component_name(key)}"
            rows[_("Correlation ({effects})", effects=pair)] = value
    return rows


def fit_lines(stats: pd.Series) -> Iterator[str]:
    name = _("Restricted log-likelihood") if stats["reml"] else _("Log-likelihood")
    yield _(
        "{name}: {loglik}, AIC: {aic}",
        name=name,
        loglik=number(stats["loglik"], 6),
        aic=number(stats["aic"], 6),
    )
    yield _("Intraclass correlation: {icc}", icc=figure(stats["icc"]))
    yield _(
        "Marginal R² (fixed terms): {marginal}, conditional R² (all terms): {conditional}",
        marginal=figure(stats["r2_marginal"]),
        conditional=figure(stats["r2_conditional"]),
    )


def singular_notes(fit: MixedFit, design: Design) -> Iterator[Note]:
    """A sentence for each term whose estimate lies on the boundary."""
    for group in fit.groups:
        terms = terms_of(design, group.position)
        for term, block in zip(terms, blocks_of(group.bases), strict=True):
            root = group.root[block, block]
            if not root.any():
                message = deferred(
                    "The variance of {term} is estimated at zero: the groups differ no more than"
                    " chance would make them. The fit is that without this term."
                )
            elif np.linalg.matrix_rank(root) == len(root):
                continue
            elif len(root) == 2:
                message = deferred(
                    "The correlation in {term} is estimated at 1 or -1, a singular fit: the rows"
                    " show only one way in which the groups differ."
                )
            else:
                message = deferred(
                    "The effects in {term} are estimated to be perfectly correlated, a singular"
                    " fit: the rows show fewer ways in which the groups differ."
                )
            yield Note(message, term=str(term))


def laplace_notes(fit: MixedFit, design: Design, statistics: dict[str, float]) -> Iterator[Note]:
    fewest = min(fit.groups, key=lambda group: len(group.levels))
    if len(fewest.levels) < _FEW_GROUPS:
        message = deferred(
            "These z tests take the variances as known. With {count} levels of {name!r}, intervals"
            " are too narrow for the terms that differ mostly between those levels."
        )
        yield Note(message, count=len(fewest.levels), name=design.groupings[fewest.position].name)
    if fit.family.is_overdispersed(statistics["dispersion"], statistics["df_resid"]):
        message = deferred(
            "There is overdispersion: within groups, the response spreads {factor:.1f} times wider"
            " than these errors assume. Number the rows in a column, and add (1 | row)."
        )
        yield Note(message, factor=np.sqrt(statistics["dispersion"]))
