"""What the predictors alone say of an outcome or a treatment, without a row's own help.

A causal estimate is biased by the product of the errors in these two predictions. A forest alone
flattens trends, so it starts from a cross-fitted linear model, and their mix is fitted last.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import expit, logit

from shrinkwood.numerics.platt import platt_scaling
from shrinkwood.resampling.draws import Bags
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest.bagged import votes_of

_FOLDS = 10
_MOST_LEVELS = 50
_MOST_TERMS = 500
_FARTHEST_Z = 4.0
_MOST_ODDS_RATIO = 100.0  # between a row's propensity and the share treated


def linear_basis(coded: Coded, features: Any) -> np.ndarray:
    """Standardised numbers and indicators of levels; empty for a very wide table."""
    n_levels = coded.n_levels[coded.varying]
    factors = coded.varying[(n_levels > 0) & (n_levels <= _MOST_LEVELS)]
    numbers = coded.varying[n_levels == 0]
    if sparse.issparse(features) or len(numbers) + coded.n_levels[factors].sum() > _MOST_TERMS:
        return np.empty((len(coded.codes), 0))
    values = features[:, numbers]
    scores = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    levels = [coded.codes[:, [j]] == np.arange(coded.n_levels[j]) for j in factors]
    return np.hstack([scores.clip(-_FARTHEST_Z, _FARTHEST_Z), *levels])


def _cross_fitted_trend(basis: np.ndarray, target: Target, bags: Bags) -> np.ndarray:
    """Ridge predictions of the centred response, each from the other folds.

    For the `basis` X, rows by p, the slopes are (X'WX + p mean(w) I)⁻¹ X'Wy.
    """
    fold = stratified_permutation(bags.n_rows, bags.seed, None, bags.groups) % _FOLDS
    parts = [np.flatnonzero(fold == k) for k in range(_FOLDS)]
    root = np.sqrt(target.weights)[:, None]
    blocks = (np.column_stack([basis[rows], target.y[rows]]) * root[rows] for rows in parts)
    products = np.array([block.T @ block for block in blocks])
    training = products.sum(axis=0) - products
    penalty = basis.shape[1] * target.weights.mean() * np.eye(basis.shape[1])
    slopes = np.linalg.solve(training[:, :-1, :-1] + penalty, training[:, :-1, -1:])[..., 0]
    trend = np.empty(bags.n_rows)
    for rows, fold_slopes in zip(parts, slopes, strict=True):
        trend[rows] = basis[rows] @ fold_slopes
    return trend


def expected_value(
    coded: Coded,
    basis: np.ndarray,
    target: Target,
    growth: Growth,
    bags: Bags,
    n_jobs: int | None,
) -> np.ndarray:
    """The mean of `target.y` given each row's predictors."""
    mean = np.average(target.y, weights=target.weights)
    centred = target._replace(y=target.y - mean)
    trend = _cross_fitted_trend(basis, centred, bags)
    rest = votes_of(coded, centred._replace(y=centred.y - trend), growth, bags, n_jobs)
    members = np.column_stack([trend, np.nan_to_num(rest)])
    members -= np.average(members, axis=0, weights=target.weights)
    root = np.sqrt(target.weights)
    return mean + members @ nnls(members * root[:, None], centred.y * root)[0]


def as_propensity(expected: np.ndarray, treated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Probabilities from a logit of the treatment on its expected value (Platt 1999)."""
    share = np.average(treated, weights=weights)
    scores = (expected - share) / (share * (1 - share))
    bounds = logit(share) - np.log(_MOST_ODDS_RATIO), logit(share) + np.log(_MOST_ODDS_RATIO)
    slope, intercept = platt_scaling(scores, treated, weights, bounds)
    return expit((slope * scores + intercept).clip(*bounds))
