"""Tables drawn from held-out predictions: ROC, calibration, and errors by subgroup."""

from itertools import pairwise

import numpy as np
import pandas as pd

from shrinkwood.design.table import Factor, Table, as_factor, as_numbers, label
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.evaluation.cv_results import CVResults
from shrinkwood.evaluation.scores import Scorer
from shrinkwood.language import _, number

_MOST_SUBGROUPS = 20


def _predictions(contest: CVResults, model: str) -> np.ndarray:
    if model not in contest.predictions:
        raise ShrinkwoodError(
            f"No model {model!r} was fitted. {suggestion(model, contest.predictions)}"
        )
    return contest.predictions[model]


def _classes_against_rest(
    contest: CVResults, model: str
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For the positive class, or each of many: whether a row has it, and its probability."""
    classes, y = contest.scorer.sample.classes, contest.scorer.y
    if classes is None:
        raise ShrinkwoodError("This needs a comparison of classifiers, not of regressions.")
    probabilities = _predictions(contest, model)
    shown = [contest.scorer.sample.positive] if len(classes) == 2 else np.unique(y)
    return {label(classes[k]): (y == k, probabilities[:, k]) for k in shown}


def roc_table(contest: CVResults, model: str) -> pd.DataFrame:
    """The folds' curves, averaged at each false positive rate (Fawcett 2006)."""
    from sklearn.metrics import roc_curve

    grid, scorer = np.linspace(0, 1, 201), contest.scorer
    weights, curves = scorer.weights, {}
    for name, (is_class, probability) in _classes_against_rest(contest, model).items():
        folds = [scorer.fold == k for k in range(scorer.fold.max() + 1)]
        folds = [rows for rows in folds if 0 < is_class[rows].sum() < rows.sum()]
        rates = [
            roc_curve(is_class[rows], probability[rows], sample_weight=weights[rows])[:2]
            for rows in folds or [np.ones(len(is_class), bool)]
        ]
        curves[name] = np.mean([np.interp(grid, *rate) for rate in rates], axis=0)
    return pd.DataFrame(curves, pd.Index(grid, name="false_positive_rate"))


def calibration_table(contest: CVResults, model: str) -> pd.DataFrame:
    """By class and bin of equal size: the mean `predicted` probability and the share `observed`."""
    weights, parts = contest.scorer.weights, []
    n_bins = int(np.clip(len(np.unique(contest.scorer.rows)) // 30, 3, 10))
    for name, (is_class, probability) in _classes_against_rest(contest, model).items():
        edges = np.quantile(probability, np.arange(1, n_bins) / n_bins)
        bins = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
        total = np.bincount(bins, weights)
        observed = np.bincount(bins, weights * is_class) / total
        rows = np.bincount(bins) * len(np.unique(contest.scorer.rows)) / len(bins)
        columns = {
            "class": name,
            "predicted": np.bincount(bins, weights * probability) / total,
            "observed": observed,
            "std_error": np.sqrt(observed * (1 - observed) / rows),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def held_out_table(contest: CVResults, model: str) -> pd.DataFrame:
    """Each held-out row's `observed` and `predicted` number."""
    if contest.scorer.sample.classes is not None:
        raise ShrinkwoodError("This needs a comparison of regressions, not of classifiers.")
    return pd.DataFrame({"observed": contest.scorer.y, "predicted": _predictions(contest, model)})


def subgroups(table: Table, column: str) -> Factor:
    """A column's values as groups; a number or date with many values is cut at its quartiles."""
    name = label(column)
    series, kind = table.series(name), table.kind(name)
    if kind != "factor" and series.nunique() > 10:
        values = as_numbers(series, name)
        cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        shown = [
            str(np.datetime64(int(cut), "D")) if kind == "date" else number(cut) for cut in cuts
        ]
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
        levels = [*(factor.levels[k] for k in largest), _("(all others)")]
        return Factor(np.where(factor.codes < 0, -1, codes), levels)
    return factor


def subgroup_table(contest: CVResults, model: str, groups: Factor) -> pd.DataFrame:
    """By subgroup: `n`, the held-out measures, and the mean `observed` and `predicted`."""
    scorer, predicted = contest.scorer, _predictions(contest, model)
    codes = groups.codes[scorer.sample.rows[scorer.rows]]
    names, rows = [], []
    for code in sorted(np.unique(codes), key=lambda code: code < 0):
        members = codes == code
        own = Scorer.of(scorer.sample, [scorer.rows[members]], None)
        row: dict[str, float] = {"n": len(np.unique(own.rows))}
        for key, (value, error) in own.measures(predicted[members]).items():
            row |= {key: value, f"{key}_se": error}
        if scorer.sample.n_classes <= 2:
            observed, expected = own.y, predicted[members]
            if scorer.sample.n_classes == 2:
                positive = scorer.sample.positive
                observed, expected = observed == positive, expected[:, positive]
            row |= {"observed": own.mean(observed).value, "predicted": own.mean(expected).value}
        names.append(groups.levels[code] if code >= 0 else _("(missing)"))
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(names, name="subgroup"))
