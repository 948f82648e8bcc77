"""Losses of predictions, row by row. Classes are codes, with one probability column each."""

import numpy as np
from scipy.special import xlogy

_LEAST_PROBABILITY = 1e-15


def squared_error(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return (y - predicted) ** 2


def poisson_deviance(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    mean = np.maximum(predicted, _LEAST_PROBABILITY)
    return 2 * (xlogy(y, y / mean) - y + mean)


def log_loss(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], _LEAST_PROBABILITY))


def brier_score(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of two classes, the squared error of one's probability; of more, the sum over them."""
    of_observed = probabilities[np.arange(len(y)), y]
    if probabilities.shape[1] == 2:
        return (1 - of_observed) ** 2
    return np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_observed + 1


def quadratic_loss(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Squared error for numbers, the Brier score for classes."""
    return squared_error(y, predicted) if predicted.ndim == 1 else brier_score(y, predicted)


def auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The chance that a positive row outscores a negative one; NaN without both kinds.

    scikit-learn's version spends a millisecond on checks, which nested folds would multiply.
    """
    weights = np.ones(len(score)) if weights is None else weights
    rank = np.unique(score, return_inverse=True)[1]
    positives = np.bincount(rank, weights * positive)
    negatives = np.bincount(rank, weights * (1 - positive))
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else np.nan
