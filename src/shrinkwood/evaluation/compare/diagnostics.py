"""Tables drawn from held-out predictions: ROC curves, calibration, and the rows themselves."""

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.metrics.censored import calibration_at_horizon, held_out_columns


def _classes_against_rest(
    cv_results: CVResults, model: str
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For the positive class, or each of many: whether a row has it, and its probability."""
    classes, y = cv_results.scorer.sample.classes, cv_results.scorer.y
    if classes is None:
        raise ShrinkwoodError("This needs a comparison of classifiers, not of regressions.")
    probabilities = cv_results.predicted(model)
    shown = [cv_results.scorer.sample.positive] if len(classes) == 2 else np.unique(y)
    return {label(classes[k]): (y == k, probabilities[:, k]) for k in shown}


def roc_table(cv_results: CVResults, model: str) -> pd.DataFrame:
    """The folds' curves, averaged at each false positive rate (Fawcett 2006).

    The thresholds that give those rates are read from all the folds together.
    """
    from sklearn.metrics import roc_curve

    grid, scorer = np.linspace(0, 1, 201), cv_results.scorer
    weights, curves, thresholds = scorer.weights, {}, {}
    for name, (is_class, probability) in _classes_against_rest(cv_results, model).items():
        folds = [rows for rows in scorer.members if 0 < is_class[rows].sum() < len(rows)]
        rates = [
            roc_curve(is_class[rows], probability[rows], sample_weight=weights[rows])[:2]
            for rows in folds or [np.arange(len(is_class))]
        ]
        curves[name] = np.mean([np.interp(grid, *rate) for rate in rates], axis=0)
        key = "threshold" if scorer.sample.n_classes == 2 else f"threshold_{name}"
        thresholds[key] = _thresholds(grid, probability[~is_class], weights[~is_class])
    index = pd.Index(grid, name="false_positive_rate")
    return pd.concat([pd.DataFrame(part, index) for part in (curves, thresholds)], axis=1)


def _thresholds(rates: np.ndarray, negatives: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each rate, the lowest threshold that flags no greater share of the `negatives`."""
    values, rank = np.unique(-negatives, return_inverse=True)
    flagged = np.cumsum(np.bincount(rank, weights)) / weights.sum()
    just_above = np.append(np.minimum(np.nextafter(-values, 2), 1), 0)
    return just_above[np.searchsorted(flagged, rates + 1e-12, "right")]


def calibration_table(
    cv_results: CVResults, model: str, members: np.ndarray | slice = slice(None)
) -> pd.DataFrame:
    """By class and bin of equal size: the mean `predicted` probability and the share `observed`."""
    if cv_results.scorer.sample.task == "survival":
        return calibration_at_horizon(cv_results.scorer, cv_results.predicted(model), members)
    weights, parts = cv_results.scorer.weights[members], []
    n_rows = len(np.unique(cv_results.scorer.rows[members]))
    n_bins = int(np.clip(n_rows // 30, 3, 10))
    for name, columns_of_class in _classes_against_rest(cv_results, model).items():
        is_class, probability = (column[members] for column in columns_of_class)
        edges = np.quantile(probability, np.arange(1, n_bins) / n_bins)
        bins = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
        total = np.bincount(bins, weights)
        observed = np.bincount(bins, weights * is_class) / total
        rows = np.bincount(bins) * n_rows / len(bins)
        columns = {
            "class": name,
            "predicted": np.bincount(bins, weights * probability) / total,
            "observed": observed,
            "std_error": np.sqrt(observed * (1 - observed) / rows),
            "n": rows,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def held_out_table(cv_results: CVResults, model: str) -> pd.DataFrame:
    """Each held-out row's `observed` and `predicted` value, in the order of the user's table."""
    scorer, predicted = cv_results.scorer, cv_results.predicted(model)
    columns = {"observed": scorer.y, "predicted": predicted}
    if scorer.sample.task == "survival":
        columns = held_out_columns(scorer, predicted)
    elif (classes := scorer.sample.classes) is not None:
        columns = {"observed": classes[scorer.y], "predicted": classes[predicted.argmax(axis=1)]}
        columns |= {f"probability_{label(name)}": predicted[:, k] for k, name in enumerate(classes)}
    table = pd.DataFrame(columns, scorer.sample.labels[scorer.rows])
    return table.iloc[np.argsort(scorer.rows, kind="stable")]
