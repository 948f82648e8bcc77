"""How much of the response one predictor, or one word, explains by itself."""

import numpy as np
from scipy import sparse

from shrinkwood.design.design import Feature
from shrinkwood.design.sample import Sample

_MOST_EXAMINED = 60
_FEWEST_ROWS = 20
_FEWEST_IN_CLASS = 5


def single_predictor_shares(sample: Sample) -> list[tuple[Feature, float]]:
    """Adjusted R² of the response, or its class indicators, on each likely column, best first."""
    counts = np.array([_FEWEST_IN_CLASS] * 2) if sample.classes is None else np.bincount(sample.y)
    if sample.n < _FEWEST_ROWS or (counts >= _FEWEST_IN_CLASS).sum() < 2:
        return []
    features, listed = sample.features(), sample.design.feature_list()
    target = sample.y[:, None] if sample.classes is None else np.eye(sample.n_classes)[sample.y]
    target = target - target.mean(axis=0)
    shares = {}
    for j in _candidates(features, target, listed):
        x = features[:, [j]].toarray().ravel() if sparse.issparse(features) else features[:, j]
        if listed[j].variable in sample.design.vocabularies:
            # A word can only name one class, so each is tried against the rest.
            columns = [k for k in range(target.shape[1]) if counts[k] >= _FEWEST_IN_CLASS]
            shares[j] = max(_between_groups(x > 0, target[:, [k]]) for k in columns)
        elif listed[j].levels is not None:
            shares[j] = _between_groups(x, target)
        elif sample.classes is not None:
            shares[j] = _between_groups(_class_ranges(x, sample.y), target)
        else:
            shares[j] = _monotone(x, sample.y)
    return sorted(((listed[j], share) for j, share in shares.items()), key=lambda pair: -pair[1])


def _candidates(features: np.ndarray, target: np.ndarray, listed: list[Feature]) -> list[int]:
    """Every factor, and the numbers that correlate most with the response."""
    if len(listed) <= _MOST_EXAMINED:
        return list(range(len(listed)))
    if sparse.issparse(features):
        x = sparse.csr_array(features)
        variance = x.multiply(x).mean(axis=0) - x.mean(axis=0) ** 2
    else:
        x = np.nan_to_num(features - np.nan_to_num(features).mean(axis=0))
        variance = x.var(axis=0)
    strength = np.nan_to_num(((x.T @ target) ** 2).sum(axis=1) / np.maximum(variance, 1e-300))
    factors = [j for j, feature in enumerate(listed) if feature.levels is not None]
    return sorted({*np.argsort(-strength)[:_MOST_EXAMINED].tolist(), *factors})


def _between_groups(values: np.ndarray, centred: np.ndarray) -> float:
    """Being missing is a group too: it often follows from the outcome."""
    group = np.unique(values, return_inverse=True)[1]
    sizes, n = np.bincount(group), len(group)
    if len(sizes) > n / 2:
        return 0.0
    between = sum((np.bincount(group, column) ** 2 / sizes).sum() for column in centred.T)
    return float(1 - (1 - between / np.sum(centred**2)) * (n - 1) / (n - len(sizes)))


def _class_ranges(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Cut a number at the ends of each class's values, ignoring the outermost 2%."""
    present = ~np.isnan(x)
    ends = [
        np.quantile(x[present & (y == k)], [0.02, 0.98], method="nearest")
        for k in np.unique(y[present])
    ]
    starts, stops = np.sort(np.reshape(ends, (-1, 2)), axis=0).T
    return np.where(present, np.searchsorted(starts, x, "right") + np.searchsorted(stops, x), -1)


def _monotone(x: np.ndarray, y: np.ndarray) -> float:
    """The larger of the squared correlations of values and of ranks: a logarithm leaks too."""
    present = ~np.isnan(x)
    x, y = x[present], y[present]
    if len(x) < max(_FEWEST_ROWS, len(present) / 2) or np.ptp(x) == 0 or np.ptp(y) == 0:
        return 0.0
    ranks = [np.searchsorted(np.sort(values), values) for values in (x, y)]
    return float(max(np.corrcoef(x, y)[0, 1] ** 2, np.corrcoef(*ranks)[0, 1] ** 2))
