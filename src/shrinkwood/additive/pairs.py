"""The search for the pairs of terms whose interaction clearly lowers an additive fit's loss.

One matrix product ranks every pair by the agreement of its products with the rows' scores. The
leaders then take a score test in turn, each given its margins and the pairs already taken. Its
variance comes from the scores themselves, so uneven noise and groups of rows mislead no test.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.shapes import tensor_products
from shrinkwood.additive.terms import CurveTerm, FactorTerm, Term
from shrinkwood.design.sample import Sample
from shrinkwood.numerics.distances import group_sums
from shrinkwood.numerics.newton import orthonormaliser

_LEVEL = 0.01  # the chance of any pair, if the truth is additive
_LEAST_GAIN = 0.002  # of the deviance
_MOST_TERMS, _MOST_LEVELS, _MOST_ROWS = 50, 15, 20_000
_DEGREE = 3
_TRIED_PER_PAIR = 4


def clear_pairs(
    fit: AdditiveFit,
    terms: dict[int, Term],
    may_pair: Callable[[int, int], bool],
    sample: Sample,
    most: int,
) -> list[tuple[int, int]]:
    """Up to `most` pairs of the keys of `terms`, the clearest first."""
    rows = slice(None, None, 1 + (len(fit.y) - 1) // _MOST_ROWS)
    n_equations = len(fit.equations)
    scores, informations = np.array([fit.derivatives(k) for k in range(n_equations)]).swapaxes(0, 1)
    scores, informations = scores[:, rows].copy(), informations[:, rows]
    contrasts, groups = _contrasts(fit, terms, rows), sample.groups
    counts = (np.ones(sample.n) if sample.counts is None else sample.counts)[rows, None]
    ranked = [pair for pair in _ranked(contrasts, scores, counts) if may_pair(*pair)]
    least_gain = _LEAST_GAIN * fit.deviance * scores.shape[1] / len(fit.y)
    groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    found: list[tuple[int, int]] = []
    for n_tried, (first, second) in enumerate(ranked[: _TRIED_PER_PAIR * most], 1):
        margins = np.c_[np.ones(scores.shape[1]), contrasts[first], contrasts[second]]
        products = tensor_products(contrasts[first], contrasts[second])
        p_values, gain, explained = [], 0.0, []
        for score, information in zip(scores, informations, strict=True):
            columns = _orthonormal_residuals(products, margins, information)
            effects = score @ columns
            gain += effects @ effects - len(effects) * fit.dispersion
            explained.append(information * (columns @ effects))
            leading = _orthonormal_residuals(products[:, :1], margins, information)
            p_values += [
                _score_test(score[:, None] * z, groups, counts) for z in (columns, leading)
            ]
        if min(p_values) * len(p_values) * len(ranked) < _LEVEL and gain > least_gain:
            found.append((first, second))
            scores -= explained
        if len(found) == most or (n_tried >= 2 * _TRIED_PER_PAIR and not found):
            break
    return found


def _contrasts(fit: AdditiveFit, terms: dict[int, Term], rows: slice) -> dict[int, np.ndarray]:
    """A few orthonormal columns for each of the terms that matter most, the plainest first."""

    def edf(term: Term) -> float:
        found = (e for equations in fit.equations for e in equations if term in e.block.spans)
        return sum(e.posterior.coefficient_edf[e.block.spans[term]].sum() for e in found)

    keys = [key for key, term in terms.items() if isinstance(term, CurveTerm | FactorTerm)]
    if len(keys) > _MOST_TERMS:
        keys = sorted(sorted(keys, key=lambda key: -edf(terms[key]))[:_MOST_TERMS])
    contrasts = {}
    for key in keys:
        term = terms[key]
        if isinstance(term, CurveTerm):  # powers of the rank, which no outlier rules
            ranks, cells = np.cumsum(term.shares) - term.shares / 2, term.positions[rows] + 0.5
            degree = min(_DEGREE, int(np.count_nonzero(term.shares)) - 1)
            table = np.vander(ranks - 0.5, degree + 1, increasing=True)
        elif isinstance(term, FactorTerm) and term.size <= _MOST_LEVELS:
            commonest = np.argsort(-term.shares, kind="stable")[: np.count_nonzero(term.shares) - 1]
            table = np.c_[np.ones(term.size), np.eye(term.size)[:, commonest]]
            cells = term.codes[rows]
        else:
            continue
        if table.shape[1] > 1:
            triangle = np.linalg.qr(table * np.sqrt(term.shares)[:, None], "r")
            contrasts[key] = (table @ np.linalg.pinv(triangle))[cells.astype(np.intp), 1:]
    return contrasts


def _ranked(
    contrasts: dict[int, np.ndarray], scores: np.ndarray, counts: np.ndarray
) -> list[tuple[int, int]]:
    """Every pair, by a rough χ² of its products, less its mean and over its standard deviation."""
    if len(contrasts) < 2:
        return []
    keys, widths = list(contrasts), np.array([columns.shape[1] for columns in contrasts.values()])
    matrix, starts = np.hstack([*contrasts.values()], dtype=np.float32), np.cumsum(widths) - widths
    chi_squares = np.zeros((matrix.shape[1],) * 2)
    squares = np.square(matrix) / counts.astype(np.float32)
    for score in (scores / (np.abs(scores).max() or 1)).astype(np.float32):
        scaled = matrix * score[:, None]
        chi_squares += (scaled.T @ matrix) ** 2 / (np.square(scaled).T @ squares + 1e-12)
    sums = np.add.reduceat(np.add.reduceat(chi_squares, starts), starts, axis=1)
    df = len(scores) * np.outer(widths, widths)
    first, second = np.triu_indices(len(keys), 1)
    order = np.argsort(-((sums - df) / np.sqrt(df))[first, second], kind="stable")
    return [(keys[a], keys[b]) for a, b in zip(first[order], second[order], strict=True)]


def _orthonormal_residuals(
    columns: np.ndarray, margins: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    weighted = margins.T * weights
    root = orthonormaliser(weighted @ margins)
    residuals = columns - margins @ (root @ (root.T @ (weighted @ columns)))
    gram = (residuals.T * weights) @ residuals
    is_nil = gram.trace() < 1e-9 * weights.sum()
    return residuals[:, :0] if is_nil else residuals @ orthonormaliser(gram)


def _score_test(terms: np.ndarray, groups: np.ndarray | None, counts: np.ndarray) -> float:
    """The p-value that `terms`, a row for each row and its copies, have a mean of zero."""
    if groups is not None:
        terms, counts = group_sums(terms, groups, int(groups.max()) + 1), np.ones(1)
    if not terms.any():
        return 1.0
    standardised = terms.sum(axis=0) @ orthonormaliser(terms.T @ (terms / counts))
    return float(special.chdtrc(len(standardised), standardised @ standardised))
