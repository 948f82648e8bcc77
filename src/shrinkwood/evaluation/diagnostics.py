"""Tables drawn from held-out predictions: ROC curves, calibration, and the rows themselves."""

import numpy as np
import pandas as pd

from shrinkwood.design.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.cv_results import CVResults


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
    """The folds' curves, averaged at each false positive rate (Fawcett 2006)."""
    from sklearn.metrics import roc_curve

    grid, scorer = np.linspace(0, 1, 201), cv_results.scorer
    weights, curves = scorer.weights, {}
    for name, (is_class, probability) in _classes_against_rest(cv_results, model).items():
        folds = [rows for rows in scorer.members if 0 < is_class[rows].sum() < len(rows)]
        rates = [
            roc_curve(is_class[rows], probability[rows], sample_weight=weights[rows])[:2]
            for rows in folds or [np.arange(len(is_class))]
        ]
        curves[name] = np.mean([np.interp(grid, *rate) for rate in rates], axis=0)
    return pd.DataFrame(curves, pd.Index(grid, name="false_positive_rate"))


def calibration_table(cv_results: CVResults, model: str) -> pd.DataFrame:
    """By class and bin of equal size: the mean `predicted` probability and the share `observed`."""
    weights, parts = cv_results.scorer.weights, []
    n_bins = int(np.clip(len(np.unique(cv_results.scorer.rows)) // 30, 3, 10))
    for name, (is_class, probability) in _classes_against_rest(cv_results, model).items():
        edges = np.quantile(probability, np.arange(1, n_bins) / n_bins)
        bins = np.unique(np.searchsorted(edges, probability), return_inverse=True)[1]
        total = np.bincount(bins, weights)
        observed = np.bincount(bins, weights * is_class) / total
        rows = np.bincount(bins) * len(np.unique(cv_results.scorer.rows)) / len(bins)
        columns = {
            "class": name,
            "predicted": np.bincount(bins, weights * probability) / total,
            "observed": observed,
            "std_error": np.sqrt(observed * (1 - observed) / rows),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def held_out_table(cv_results: CVResults, model: str) -> pd.DataFrame:
    """Each held-out row's `observed` and `predicted` number."""
    if cv_results.scorer.sample.classes is not None:
        raise ShrinkwoodError("This needs a comparison of regressions, not of classifiers.")
    return pd.DataFrame({"observed": cv_results.scorer.y, "predicted": cv_results.predicted(model)})
