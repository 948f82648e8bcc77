"""The area under the ROC curve. Fits are ranked fold by fold, unless the folds are tiny."""

import numpy as np

from shrinkwood.evaluation.metrics.scorer import FEW_ROWS, Estimate, RowScorer, Scorer
from shrinkwood.families.losses import auc


def auc_over_folds(scorer: Scorer, probabilities: np.ndarray) -> Estimate:
    if scorer.has_tiny_folds:
        return auc_over_rows(scorer.pooled(), _on_one_prior(scorer, probabilities))
    y, weights = scorer.y, scorer.weights
    by_fold = np.array([_mean_auc(y[m], probabilities[m], weights[m]) for m in scorer.members])
    has_auc, sizes = np.isfinite(by_fold), np.bincount(scorer.fold, weights)
    if not has_auc.any():  # folds of one class each, as in leave-one-out
        return Estimate(_mean_auc(y, probabilities, weights), np.nan)
    value = np.average(by_fold[has_auc], weights=sizes[has_auc])
    return Estimate(float(value), scorer.std_error_by_fold(by_fold, sizes))


def _on_one_prior(scorer: Scorer, probabilities: np.ndarray) -> np.ndarray:
    """As if each fit had learned from equal classes. Holding a row out makes its class rarer in
    training, which would count against the model when rows of different folds meet."""
    n_classes = probabilities.shape[1]
    priors = [np.bincount(s.y, s.weights, n_classes) for s in scorer.outside_each_fold()]
    prior = np.array(priors, float)[scorer.fold]
    ratios = np.divide(probabilities, prior, out=np.zeros_like(prior), where=prior > 0)
    return (ratios / ratios.sum(axis=1, keepdims=True)).round(12)  # so that the baseline ties


def auc_over_rows(scorer: RowScorer, probabilities: np.ndarray) -> Estimate:
    y, weights = scorer.y, scorer.weights
    ranked = [m for m in scorer.members if len(m) and np.ptp(y[m])]
    if not ranked:
        return Estimate(_mean_auc(y, probabilities, weights), np.nan)
    value, influence = 0.0, np.zeros(len(y))
    total = sum(weights[m].sum() for m in ranked)
    for m in ranked:
        classes = _ranked_classes(y[m], probabilities)
        share = weights[m].sum() / total / len(classes)
        for k in classes:
            area, row_influence = _auc_and_influence(y[m] == k, probabilities[m, k], weights[m])
            value += share * area
            influence[m] += share * row_influence
    std_errors = [float(np.linalg.norm(np.bincount(unit, influence))) for unit in scorer.units]
    std_error = scorer.largest_std_error(std_errors)
    classes = _ranked_classes(y, probabilities)
    sizes = [(scorer.effective_rows(y == k), scorer.effective_rows(y != k)) for k in classes]
    if min(map(min, sizes)) < FEW_ROWS:
        min_std_error = np.sqrt(sum(_auc_variance(value, *pair) for pair in sizes)) / len(sizes)
        std_error = float(np.maximum(std_error, min_std_error))
    return Estimate(float(value), std_error)


def _auc_and_influence(
    is_class: np.ndarray, score: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The AUC, and terms by row whose squares sum to the variance of DeLong and others (1988)."""
    rank = np.unique(score, return_inverse=True)[1]
    shares = [
        np.bincount(rank, weights * side) / (weights @ side) for side in (is_class, ~is_class)
    ]
    positives_below, negatives_below = (np.cumsum(share) - share / 2 for share in shares)
    area = float(shares[0] @ negatives_below)
    placement = np.where(is_class, negatives_below[rank], 1 - positives_below[rank])
    side = is_class.astype(np.intp)
    counts = np.bincount(side)
    scale = np.sqrt(counts / np.maximum(counts - 1, 1)) / np.bincount(side, weights)
    return area, weights * (placement - area) * scale[side]


def _auc_variance(area: float, n_class: float, n_others: float) -> float:
    """Hanley and McNeil's, as Newcombe (2006) evened it. DeLong's is 0 for a perfect ranking."""
    fewer = min(n_class, n_others)
    area = (fewer * area + 0.5) / (fewer + 1)  # off 0 and 1, where this variance too is 0
    mean_size = (n_class + n_others) / 2
    covariance_terms = (mean_size - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return area * (1 - area) * (1 + covariance_terms) / (n_class * n_others)


def _ranked_classes(y: np.ndarray, probabilities: np.ndarray) -> list[int]:
    """Of two classes, either has the same AUC. Of more, each that is present faces the rest."""
    return [1] if probabilities.shape[1] == 2 else np.flatnonzero(np.bincount(y)).tolist()


def _mean_auc(y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float:
    """For more than two classes, the mean over those present of each against the rest."""
    if not len(y) or not np.ptp(y):
        return np.nan
    classes = _ranked_classes(y, probabilities)
    return float(np.mean([auc(y == k, probabilities[:, k], weights) for k in classes]))
