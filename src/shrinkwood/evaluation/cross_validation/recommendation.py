"""Which model to recommend, and whether it is any better than none."""

from typing import NamedTuple

import numpy as np

from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.families.cox import events_of

_STD_ERRORS_ABOVE_CHANCE = 3  # not 2, since the best of a line-up is put to the test


class Recommendation(NamedTuple):
    """With `only_ranks`, it beats the baseline by its AUC or concordance, and not by its loss."""

    name: str
    beats_baseline: bool
    only_ranks: bool = False


def recommend(results: CVResults, names: list[str]) -> Recommendation:
    """The simplest of `names` that is as good as the best.

    A loss can hide a clear ranking, and can beat the baseline's although the R² is negative.
    """
    name = results.simplest_as_good(names)
    if results.simplest_as_good(["baseline", *names]) == "baseline":
        if ranking := _ranking_above_chance(results, names):
            return Recommendation(results.simplest_as_good(ranking), True, only_ranks=True)
        return Recommendation(name, False)
    r2 = results.table.get("r2")
    if r2 is None or not r2[name] <= 0:
        return Recommendation(name, True)
    explaining = [other for other in names if r2[other] > 0]
    if results.simplest_as_good(["baseline", *explaining]) == "baseline":
        return Recommendation(name, False)
    return Recommendation(results.simplest_as_good(explaining), True)


def _ranking_above_chance(results: CVResults, names: list[str]) -> list[str]:
    """Folds can agree by luck, so a variance is at least Mann and Whitney's (1/n₁ + 1/n₀)/12."""
    sample, rows = results.scorer.sample, np.unique(results.scorer.rows)
    if sample.task == "survival":
        measure, variance = "concordance", 1 / (12 * max(events_of(sample)[rows].sum(), 1))
    elif sample.classes is not None and np.ptp(sample.y[rows]):
        counts = np.unique(sample.y[rows], return_counts=True)[1]
        by_class = (1 / counts + 1 / (len(rows) - counts)) / 12
        measure, variance = "auc", by_class.mean() / (len(counts) - 1)
    else:
        return []
    scores = results.table.loc[names]
    std_error = np.fmax(scores[f"{measure}_se"], np.sqrt(variance))
    return scores.index[scores[measure] > 0.5 + _STD_ERRORS_ABOVE_CHANCE * std_error].tolist()
