"""Held-out errors within the values of a column."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from shrinkwood.design.table import Factor, Table, as_factor, as_numbers, label
from shrinkwood.evaluation.cv_results import CVResults
from shrinkwood.evaluation.measures import as_columns, measure_all
from shrinkwood.evaluation.scores import Scorer
from shrinkwood.evaluation.survival import observed_risk, predicted_risk
from shrinkwood.language import _, deferred, localised, number, speaking

_MOST_SUBGROUPS = 20
_MISSING, _OTHERS = deferred("(missing)"), deferred("(all others)")
_BAND = re.compile(r"[≤>] -?\d[\d,.e+-]*?(, ≤ -?\d[\d,.e+-]*)?")


def subgroups(table: Table, column: str) -> Factor:
    """A column's values as groups; a number or date with many values is cut at its quartiles."""
    name = label(column)
    series, kind = table.series(name), table.kind(name)
    if kind != "factor" and series.nunique() > 10:
        values = as_numbers(series, name)
        cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        with speaking("en"):  # labels are data: `subgroup_in_words` translates them
            shown = [str(np.datetime64(int(c), "D")) if kind == "date" else number(c) for c in cuts]
        between = [f"> {low}, ≤ {high}" for low, high in pairwise(shown)]
        codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
        return Factor(codes, [f"≤ {shown[0]}", *between, f"> {shown[-1]}"])
    factor = as_factor(series)
    if len(factor.levels) > _MOST_SUBGROUPS:
        largest = np.sort(
            np.argsort(-np.bincount(factor.codes[factor.codes >= 0]))[: _MOST_SUBGROUPS - 1]
        )
        codes = np.where(
            np.isin(factor.codes, largest), np.searchsorted(largest, factor.codes), len(largest)
        )
        levels = [*(factor.levels[k] for k in largest), _OTHERS]
        return Factor(np.where(factor.codes < 0, -1, codes), levels)
    return factor


def subgroup_in_words(name: str) -> str:
    """A subgroup's label, in the current language."""
    if name in (_MISSING, _OTHERS):
        return _(name)
    return ", ".join(map(localised, name.split(", "))) if _BAND.fullmatch(name) else name


def members_by_name(scorer: Scorer, groups: Factor) -> dict[str, np.ndarray]:
    """Which scored rows each group has. Those without a value come last."""
    codes = groups.codes[scorer.sample.rows[scorer.rows]]
    return {
        groups.levels[code] if code >= 0 else _MISSING: codes == code
        for code in sorted(np.unique(codes), key=lambda code: code < 0)
    }


def subgroup_table(cv_results: CVResults, model: str, groups: Factor) -> pd.DataFrame:
    """By subgroup: `n`, the held-out measures, and the mean `observed` and `predicted`."""
    scorer, predicted = cv_results.scorer, cv_results.predicted(model)
    parts, rows = members_by_name(scorer, groups), []
    for members in parts.values():
        own = Scorer.of(scorer.sample, [scorer.rows[members]], None)
        row = {"n": len(np.unique(own.rows)), **as_columns(measure_all(own, predicted[members]))}
        if scorer.sample.task == "survival":
            row["observed"] = observed_risk(own.sample, own.rows).value
            row["predicted"] = own.mean(predicted_risk(predicted[members])).value
        elif scorer.sample.n_classes <= 2:
            observed, expected = own.y, predicted[members]
            if scorer.sample.n_classes == 2:
                positive = scorer.sample.positive
                observed, expected = observed == positive, expected[:, positive]
            row |= {"observed": own.mean(observed).value, "predicted": own.mean(expected).value}
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(list(parts), name="subgroup"))
