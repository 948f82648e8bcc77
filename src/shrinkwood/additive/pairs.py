"""The search for the pairs of terms whose interaction clearly lowers an additive fit's loss.

One matrix product ranks every pair by the agreement of its products with the rows' scores. The
leaders then take a score test in turn, each given its margins and the pairs already taken. Its
variance comes from the scores themselves, so uneven noise and groups of rows mislead no test.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.terms import CurveTerm, FactorTerm, Term
from shrinkwood.design.sample import Sample
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.newton import orthonormaliser
from shrinkwood.numerics.products import gram, row_kronecker

_LEVEL = 0.01  # the chance of any pair, if the truth is additive
_LEAST_GAIN = 0.002  # of the deviance
_MOST_TERMS, _MOST_LEVELS, _MOST_ROWS = 50, 15, 20_000
_DEGREE = 3
_TRIED_PER_PAIR = 4


class _Contrasts(NamedTuple):
    """A `table` of a term's orthonormal functions, the constant first, and each row's cell."""

    table: np.ndarray
    cells: np.ndarray


class _Products:
    """Each function of one term times each of another. Sums over rows go through two-way tables."""

    def __init__(self, first: _Contrasts, second: _Contrasts) -> None:
        self.first, self.second = first, second
        self.cells = first.cells * len(second.table) + second.cells
        self.widths = first.table.shape[1], second.table.shape[1]
        self.is_margin = (np.indices(self.widths) == 0).any(axis=0).ravel()
        self._squares = [row_kronecker(table, table) for table, _cells in (first, second)]

    def _tabulated(self, values: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.cells, values, len(left) * len(right))
        return np.asarray(left.T @ totals.reshape(len(left), -1) @ right)

    def products(self, values: np.ndarray) -> np.ndarray:
        return self._tabulated(values, self.first.table, self.second.table).ravel()

    def cross_products(self, weights: np.ndarray) -> np.ndarray:
        sums = self._tabulated(weights, *self._squares).reshape(np.repeat(self.widths, 2))
        return sums.swapaxes(1, 2).reshape(len(self.is_margin), -1)

    def effect(self, coefficients: np.ndarray) -> np.ndarray:
        table = self.first.table @ coefficients.reshape(self.widths) @ self.second.table.T
        return np.asarray(table.take(self.cells))

    def score_variance(
        self, score: np.ndarray, groups: np.ndarray | None, counts: np.ndarray
    ) -> np.ndarray:
        """That of `products(score)`, where each row stands for `counts` copies."""
        if groups is None:
            return self.cross_products(score**2 / counts)
        columns = row_kronecker(*(table[cells] for table, cells in (self.first, self.second)))
        return gram(group_sums(columns, groups, weights=score))


def clear_pairs(
    fit: AdditiveFit,
    terms: dict[int, Term],
    may_pair: Callable[[int, int], bool],
    size_of: Callable[[int, int], int],
    sample: Sample,
    most: int,
    room: int,
) -> list[tuple[int, int]]:
    """Up to `most` pairs of the keys of `terms`, the clearest first, in `room` coefficients."""
    rows = slice(None, None, 1 + (len(fit.y) - 1) // _MOST_ROWS)
    n_equations = len(fit.equations)
    scores, informations = np.array([fit.derivatives(k) for k in range(n_equations)]).swapaxes(0, 1)
    scores, informations = scores[:, rows].copy(), informations[:, rows]
    contrasts, groups = _contrasts(fit, terms, rows), sample.groups
    counts = (np.ones(sample.n) if sample.counts is None else sample.counts)[rows]
    ranked = [pair for pair in _ranked(contrasts, scores, counts) if may_pair(*pair)]
    least_gain = _LEAST_GAIN * fit.deviance * scores.shape[1] / len(fit.y)
    groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    pairs: list[tuple[int, int]] = []
    for n_tried, (first, second) in enumerate(ranked[: _TRIED_PER_PAIR * most]):
        if len(pairs) == most or (n_tried >= 2 * _TRIED_PER_PAIR and not pairs):
            break
        if (size := size_of(first, second)) > room:
            continue
        basis = _Products(contrasts[first], contrasts[second])
        tests = [_interactions(basis, information) for information in informations]
        gradients = [basis.products(score) for score in scores]
        effects = [g @ columns for g, (columns, _leading) in zip(gradients, tests, strict=True)]
        if sum(e @ e - len(e) * fit.dispersion for e in effects) <= least_gain:
            continue
        variances = (basis.score_variance(score, groups, counts) for score in scores)
        p_values = (
            _score_test(gradient @ columns, columns.T @ variance @ columns)
            for gradient, variance, both in zip(gradients, variances, tests, strict=True)
            for columns in both
        )
        if any(p_value * 2 * n_equations * len(ranked) < _LEVEL for p_value in p_values):
            pairs.append((first, second))
            room -= size
            for k, (columns, _leading) in enumerate(tests):
                scores[k] -= informations[k] * basis.effect(columns @ effects[k])
    return pairs


def _contrasts(fit: AdditiveFit, terms: dict[int, Term], rows: slice) -> dict[int, _Contrasts]:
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
            roots = np.sqrt(term.shares)[:, None]
            table = np.linalg.qr(table * roots)[0] / np.where(roots > 0, roots, np.inf)
            contrasts[key] = _Contrasts(table, cells.astype(np.intp))
    return contrasts


def _ranked(
    contrasts: dict[int, _Contrasts], scores: np.ndarray, counts: np.ndarray
) -> list[tuple[int, int]]:
    """Every pair, by a rough χ² of its products, less its mean and over its standard deviation."""
    if len(contrasts) < 2:
        return []
    blocks = [t.T[1:].astype(np.float32).take(cells, axis=1) for t, cells in contrasts.values()]
    keys, widths = list(contrasts), np.array([len(block) for block in blocks])
    matrix, starts = np.concatenate(blocks), np.cumsum(widths) - widths
    chi_squares = np.zeros((len(matrix),) * 2)
    squares = np.square(matrix) / np.sqrt(counts, dtype=np.float32)
    for score in (scores / (np.abs(scores).max() or 1)).astype(np.float32):
        chi_squares += ((matrix * score) @ matrix.T) ** 2 / (gram((squares * score).T) + 1e-12)
    sums = np.add.reduceat(np.add.reduceat(chi_squares, starts), starts, axis=1)
    df = len(scores) * np.outer(widths, widths)
    first, second = np.triu_indices(len(keys), 1)
    order = np.argsort(-((sums - df) / np.sqrt(df))[first, second], kind="stable")
    return [(keys[a], keys[b]) for a, b in np.c_[first, second][order].tolist()]


def _interactions(basis: _Products, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the margins leave of the products, made orthonormal, and of the first one alone."""
    matrix, is_margin = basis.cross_products(information), basis.is_margin
    root = orthonormaliser(matrix[is_margin][:, is_margin])
    residuals = np.eye(len(matrix))[:, ~is_margin]
    residuals[is_margin] = -root @ (root.T @ matrix[is_margin][:, ~is_margin])
    left, nil = residuals.T @ matrix @ residuals, 1e-9 * information.sum()
    if left.trace() < nil:
        return residuals[:, :0], residuals[:, :0]
    return residuals @ orthonormaliser(left), residuals[:, : int(left[0, 0] >= nil)]


def _score_test(gradient: np.ndarray, variance: np.ndarray) -> float:
    if variance.trace() <= 0:
        return 1.0
    standardised = gradient @ orthonormaliser(variance)
    return float(special.chdtrc(len(standardised), standardised @ standardised))
