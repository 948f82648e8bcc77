"""Scores that are too good: a predictor that gives the response away, or copied rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.audit.inputs import ROWS_EXAMINED, Finding, Results
from shrinkwood.design.design import Feature
from shrinkwood.design.sample import Sample
from shrinkwood.language import _, number, percent, quote, quote_all
from shrinkwood.numerics.distances import as_dense
from shrinkwood.resampling.folds import subsample

_MOST_EXAMINED = 60
_FEWEST_ROWS = 20
_FEWEST_IN_CLASS = 5
_SHARE_OF_COPIES = 0.1


def leaking_predictors(results: Results) -> Iterator[Finding]:
    """One predictor or word explains 98% of a number, 90% of two classes or 95% of more.

    Being missing counts as a value.
    """
    sample = subsample(results.sample, ROWS_EXAMINED, results.seed)
    threshold = 0.98 if sample.classes is None else 0.9 if sample.n_classes == 2 else 0.95
    shares = _single_predictor_shares(sample)
    if ranked := [feature for feature, share in shares if share >= threshold]:
        message = _(
            "One predictor alone explains {share} of {response}: {names}. If it is recorded after"
            " the outcome or derived from it, it will not be there when you predict, and every"
            " score on this page is too good. Check, then remove it from the formula.",
            share=percent(shares[0][1], 1),
            response=quote(sample.design.response_name),
            names=quote_all(feature.name for feature in ranked),
        )
        columns = (c for f in ranked for c in sample.design.formula.sources_of(f.variable))
        yield Finding(list(dict.fromkeys(columns)), message)


def copied_rows(results: Results) -> Iterator[Finding]:
    """A tenth of the rows are copies, unless the columns are coarse enough to repeat by chance."""
    sample = results.sample
    is_linked = sample.groups is not None or sample.time is not None
    if not is_linked and (count := _n_copies(results.used)):
        message = _(
            "{count} of the {rows} rows are exact copies of other rows. A model is then tested on"
            " rows that it has learned, which flatters flexible ones most. Remove the copies, or"
            " keep them on one side with the option groups.",
            count=number(count),
            rows=number(sample.n),
        )
        yield Finding([], message)


def _n_copies(table: pd.DataFrame) -> int:
    """How many rows repeat another, if they are many and chance cannot explain it; else 0."""
    # One column of nearly all distinct values rules copies out, without hashing the others.
    counts = []
    for name in table.columns:
        counts.append(table[name].nunique())
        if counts[-1] > (1 - _SHARE_OF_COPIES) * len(table):
            return 0
    copies = int(table.duplicated().sum())
    distinct = len(table) - copies
    if copies < _SHARE_OF_COPIES * len(table) or distinct < _FEWEST_ROWS:
        return 0
    # Coarse columns repeat by chance. Two that each tell most rows apart do not repeat together.
    return copies if sum(count > distinct / 2 for count in counts) >= 2 else 0


def _single_predictor_shares(sample: Sample) -> list[tuple[Feature, float]]:
    """Adjusted R² of the response, or its class indicators, on each likely column, best first."""
    counts = np.array([_FEWEST_IN_CLASS] * 2) if sample.classes is None else np.bincount(sample.y)
    if sample.n < _FEWEST_ROWS or (counts >= _FEWEST_IN_CLASS).sum() < 2:
        return []
    features, descriptions = sample.features(), sample.design.feature_list()
    target = sample.y[:, None] if sample.classes is None else np.eye(sample.n_classes)[sample.y]
    target = target - target.mean(axis=0)
    shares = {}
    for j in _candidates(features, target, descriptions):
        x = as_dense(features[:, [j]])[:, 0]
        if descriptions[j].variable in sample.design.vocabularies:
            # A word can only name one class, so each is tried against the rest.
            columns = [k for k in range(target.shape[1]) if counts[k] >= _FEWEST_IN_CLASS]
            shares[j] = max(_between_groups_r2(x > 0, target[:, [k]]) for k in columns)
        elif descriptions[j].levels is not None:
            shares[j] = _between_groups_r2(x, target)
        elif sample.classes is not None:
            shares[j] = _between_groups_r2(_class_ranges(x, sample.y), target)
        else:
            shares[j] = _monotone_r2(x, sample.y)
    return sorted(
        ((descriptions[j], share) for j, share in shares.items()), key=lambda pair: -pair[1]
    )


def _candidates(features: np.ndarray, target: np.ndarray, descriptions: list[Feature]) -> list[int]:
    """Every factor, and the numbers that correlate most with the response."""
    if len(descriptions) <= _MOST_EXAMINED:
        return list(range(len(descriptions)))
    if sparse.issparse(features):
        x = sparse.csr_array(features)
        variance = x.multiply(x).mean(axis=0) - x.mean(axis=0) ** 2
    else:
        x = np.nan_to_num(features - np.nan_to_num(features).mean(axis=0))
        variance = x.var(axis=0)
    strength = np.nan_to_num(((x.T @ target) ** 2).sum(axis=1) / np.maximum(variance, 1e-300))
    factors = [j for j, feature in enumerate(descriptions) if feature.levels is not None]
    return sorted({*np.argsort(-strength)[:_MOST_EXAMINED].tolist(), *factors})


def _between_groups_r2(values: np.ndarray, centred: np.ndarray) -> float:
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


def _monotone_r2(x: np.ndarray, y: np.ndarray) -> float:
    """The larger of the squared correlations of values and of ranks: a logarithm leaks too."""
    present = ~np.isnan(x)
    x, y = x[present], y[present]
    if len(x) < max(_FEWEST_ROWS, len(present) / 2) or np.ptp(x) == 0 or np.ptp(y) == 0:
        return 0.0
    ranks = [np.searchsorted(np.sort(values), values) for values in (x, y)]
    return float(max(np.corrcoef(x, y)[0, 1] ** 2, np.corrcoef(*ranks)[0, 1] ** 2))
