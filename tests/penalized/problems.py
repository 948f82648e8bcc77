"""Random problems, and the optimality conditions written plainly."""

import numpy as np
from scipy import sparse

from shrinkwood.families import family_named

FAMILIES = ("gaussian", "logit", "probit", "poisson", "multinomial")


def simulate(family, n, p, seed=0, correlation=0.5, density=1.0):
    rng = np.random.default_rng(seed)
    shared = np.sqrt(correlation) * rng.standard_normal((n, 1))
    X = shared + np.sqrt(1 - correlation) * rng.standard_normal((n, p))
    X *= rng.random((n, p)) < density
    eta = (X[:, 0] - X[:, 1] + 0.5 * X[:, 2]) / np.sqrt(density)
    if family == "gaussian":
        return X, 3 + eta + rng.standard_normal(n)
    if family == "poisson":
        return X, rng.poisson(np.exp(0.5 + np.clip(eta / 2, -3, 3)))
    if family == "multinomial":
        return X, np.argmax(np.stack([eta, -X[:, 2], 0 * eta]) + rng.gumbel(size=(3, n)), axis=0)
    return X, (eta + rng.logistic(size=n) > 0).astype(int)


def spread(X, weights=None):
    centred = X - np.average(X, axis=0, weights=weights)
    return np.sqrt(np.average(centred**2, axis=0, weights=weights))


def violation(model, X, y, weights=None, offset=0.0, factors=1.0, at=None):
    """The largest breach of the optimality conditions, over lam; at row `at` of the path."""
    X = X.toarray() if sparse.issparse(X) else X
    lam, slopes, intercepts = model.lam_, np.atleast_2d(model.coef_), model.intercept_
    if at is not None:
        row = model.coef_path().iloc[at]
        coefs = row.to_numpy().reshape(len(slopes), -1)
        lam, slopes, intercepts = row.name, coefs[:, 1:], coefs[:, 0]
    eta = X @ slopes.T + intercepts
    eta = eta if model.family == "multinomial" else eta[:, 0] + offset
    score = family_named(model.family).score_and_information(y, eta)[0].reshape(len(y), -1)
    share = np.ones(len(y)) if weights is None else weights
    score = score.T * share / share.sum()
    scale = spread(X, weights) if model.standardize else 1.0
    has_intercept = model.design_.intercept
    centre = np.average(X, axis=0, weights=weights) * has_intercept
    b, ratio = slopes * scale, model._l1_ratio
    pull = score @ (X - centre) / scale - lam * factors * (1 - ratio) * b
    bound = lam * factors * ratio
    breach = np.where(b == 0, np.abs(pull) - bound, np.abs(pull - bound * np.sign(b)))
    return max(breach.max(), np.abs(score.sum(axis=1)).max() * has_intercept) / lam


def interleaved_folds(n, count):
    fold = np.arange(n) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]
