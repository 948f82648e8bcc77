"""Held-out errors within the groups of `by`."""

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor, Table
from shrinkwood.design.groups import FOR_ERRORS, By, groups_of
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.metrics.censored import observed_risk, predicted_risk
from shrinkwood.evaluation.metrics.measures import as_columns, measure_all
from shrinkwood.evaluation.metrics.scorer import Scorer


def subgroups(table: Table, by: By) -> Factor:
    return groups_of(table, by, FOR_ERRORS).factor()


def members_by_name(scorer: Scorer, groups: Factor) -> dict[str, np.ndarray]:
    """Which scored rows each group has."""
    codes = groups.codes[scorer.sample.rows[scorer.rows]]
    return {groups.levels[code]: codes == code for code in np.unique(codes)}


def subgroup_table(cv_results: CVResults, model: str, groups: Factor) -> pd.DataFrame:
    """By subgroup: `n`, the held-out measures, and the mean `observed` and `predicted`."""
    scorer, predicted = cv_results.scorer, cv_results.predicted(model)
    parts, rows = members_by_name(scorer, groups), []
    for members in parts.values():
        subgroup = Scorer.of(scorer.sample, [scorer.rows[members]], None)
        row = {
            "n": len(np.unique(subgroup.rows)),
            **as_columns(measure_all(subgroup, predicted[members])),
        }
        if scorer.sample.task == "survival":
            row["observed"] = observed_risk(subgroup.sample, subgroup.rows).value
            row["predicted"] = subgroup.mean(predicted_risk(predicted[members])).value
        elif scorer.sample.n_classes <= 2:
            observed, expected = subgroup.y, predicted[members]
            if scorer.sample.n_classes == 2:
                positive = scorer.sample.positive
                observed, expected = observed == positive, expected[:, positive]
            row |= {
                "observed": subgroup.mean(observed).value,
                "predicted": subgroup.mean(expected).value,
            }
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(list(parts), name="subgroup"))
