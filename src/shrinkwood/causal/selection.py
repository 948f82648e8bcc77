"""Double selection among the controls and their products (Belloni, Chernozhukov and Hansen 2014).

A lasso shrinks the outcome's slopes and the treatment's the same way, so its two errors multiply
into a bias; trees need thousands of rows to learn a product. Here a term that predicts either one
enters both regressions, which are then fitted with next to no penalty.
"""

from collections.abc import Callable, Sequence
from math import isqrt, log
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from shrinkwood.penalized.ridge import Ridge
from shrinkwood.resampling.cross_fit import Split
from shrinkwood.resampling.folds import at_most

if TYPE_CHECKING:
    from shrinkwood.causal.learners import Nuisance

Term: TypeAlias = tuple[int, ...]
"""One column, or the two that it multiplies."""
Residualiser: TypeAlias = Callable[[np.ndarray], np.ndarray]

_ROWS_PER_TERM = 10
_MOST_STEPS = 30
_FARTHEST_RESIDUAL = 3  # standard deviations
_MOST_UNSELECTED = 100  # columns that enter without a test
_SELECTING_ROWS = 5_000
_CELLS_OF_PRODUCTS = 10_000_000  # rows times the square of the columns that are crossed


def term_matrix(columns: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
    values = [columns[:, term].prod(axis=1) for term in terms]
    return np.reshape(values, (len(terms), len(columns))).T


def standardised(columns: np.ndarray, like: np.ndarray) -> np.ndarray:
    """By the means and deviations of the rows `like`; a column that is constant there is 0."""
    return (columns - like.mean(axis=0)) / np.where(np.ptp(like, axis=0), like.std(axis=0), np.inf)


def forward_selection(
    columns: np.ndarray, y: np.ndarray, weights: np.ndarray, residualise: Residualiser
) -> list[Term]:
    """Add the term with the largest score statistic while it exceeds 2 log(candidates).

    That is Foster and George's (1994) threshold. `columns` are standardised, and all enter if the
    rows allow. `residualise` takes out of a matrix what every model holds, such as an intercept.
    """
    (n, p), root = columns.shape, np.sqrt(weights)
    is_narrow = p <= min(n / _ROWS_PER_TERM, _MOST_UNSELECTED)
    terms: list[Term] = [(j,) for j in range(p)] if is_narrow else []
    basis, squares = residualise(term_matrix(columns, terms)), columns**2

    def residual_of(values: np.ndarray) -> np.ndarray:
        values = residualise(values[:, None])[:, 0]
        return values - basis @ np.linalg.lstsq(basis * root[:, None], values * root)[0]

    for _ in range(min(_MOST_STEPS, n // _ROWS_PER_TERM) if p else 0):
        residual = residual_of(y)
        limit = _FARTHEST_RESIDUAL * residual.std()  # so that no single row chooses a term
        residual = residual_of(residual.clip(-limit, limit))
        scores, variances = weights * residual, weights**2 * residual.var()
        chi2 = _ratio((scores @ columns) ** 2, variances @ squares)
        best: Term = (int(chi2.argmax()),)
        if chi2.max() <= 2 * log(p + 1):
            chi2[[j for term in terms for j in term]] = np.inf  # those in use are crossed first
            crossed = np.argsort(-chi2, kind="stable")[: isqrt(_CELLS_OF_PRODUCTS // n)]
            z, z2 = columns[:, crossed], squares[:, crossed]
            chi2 = np.triu(_ratio((z.T * scores @ z) ** 2, z2.T * variances @ z2))
            if chi2.max() <= 2 * log(len(crossed) * (len(crossed) + 1)):
                break
            best = tuple(sorted(crossed[[*np.unravel_index(chi2.argmax(), chi2.shape)]].tolist()))
        terms.append(best)
        basis = np.hstack([basis, residualise(term_matrix(columns, [best]))])
    return terms


def _ratio(squared_score: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.divide(squared_score, variance, out=np.zeros_like(variance), where=variance > 0)


def predict_by_selection(nuisances: list["Nuisance"], split: Split) -> np.ndarray:
    """A column of held-out predictions for each nuisance. `positions` number the rows."""
    train, rows = split.train.dense(), split.train.positions
    columns, new = standardised(train, train), standardised(split.test.dense(), train)
    weights = split.train.weights_or_ones
    chosen = (
        term for nuisance in nuisances for term in _terms_for(nuisance, columns, rows, weights)
    )
    terms = list(dict.fromkeys(chosen))
    basis, new = term_matrix(columns, terms), term_matrix(new, terms)
    return np.column_stack([_refit(nuisance, basis, rows, weights, new) for nuisance in nuisances])


def _terms_for(
    nuisance: "Nuisance", columns: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> list[Term]:
    """An outcome is known in every arm, so all rows help to choose its terms."""
    among = nuisance.among[rows]
    used = at_most(np.flatnonzero(among | (nuisance.role == "outcome")), _SELECTING_ROWS, 0)
    arms, weights = np.column_stack([among, ~among])[used] * 1.0, weights[used]

    def centred_by_arm(matrix: np.ndarray) -> np.ndarray:
        return matrix - arms @ (arms.T * weights @ matrix / (weights @ arms).clip(1e-300)[:, None])

    return forward_selection(columns[used], nuisance.values[rows[used]], weights, centred_by_arm)


def _refit(
    nuisance: "Nuisance", basis: np.ndarray, rows: np.ndarray, weights: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """The arms share their slopes, and each departs from them as far as its rows support."""
    among, y = nuisance.among[rows], nuisance.values[rows]
    if not basis.shape[1] or np.ptp(y[among]) == 0:
        return np.full(len(new), np.average(y[among], weights=weights[among]))
    # A penalty of one row only settles collinear terms and separation.
    model = Ridge(
        lam=1 / len(y), family="logit" if nuisance.is_propensity else "gaussian", n_jobs=1
    )
    if nuisance.is_propensity:
        return model.fit(basis[among], y[among], weights[among]).predict_proba(new)[:, 1]
    if among.all():
        return model.fit(basis, y, weights).predict(new)
    with_arm = np.column_stack([basis, among])
    rest = y - model.fit(with_arm, y, weights).predict(with_arm)
    departure = Ridge(n_jobs=1).fit(basis[among], rest[among], weights[among])
    return model.predict(np.column_stack([new, np.ones(len(new))])) + departure.predict(new)
