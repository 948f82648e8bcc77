"""Several terms side by side, after an intercept: their effects and weighted cross-products."""

from itertools import combinations

import numpy as np
from scipy import sparse

from shrinkwood.additive import kernels
from shrinkwood.additive.terms import FactorTerm, Term
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.products import gram

MOST_COEFFICIENTS = 1_200
_MOST_IN_FULL = 300
_LEAST_TO_ABSORB = 60
_PIECE = 60_000


class TermBlock:
    """Terms whose coefficients are solved together.

    Coefficients run over the intercept, the terms held as columns, then those held as cells. The
    last of these may be `absorbed`: a factor whose diagonal cross-products are never expanded.
    """

    def __init__(self, terms: list[Term], absorbed: FactorTerm | None, leading: np.ndarray) -> None:
        """`leading` has the intercept's column, and those of any first terms that are at hand."""
        plain = [term for term in terms if term.cells is None]
        self.tabulated = [term for term in terms if term.cells is not None]
        self.tabulated += [absorbed] if absorbed else []
        self.terms, self.absorbed = plain + self.tabulated, absorbed
        ends = np.cumsum([1, *(term.size for term in self.terms)]).tolist()
        self.spans = {term: slice(*ends[i : i + 2]) for i, term in enumerate(self.terms)}
        self.size = ends[-1]
        self.n_full = self.size - (absorbed.size if absorbed else 0)
        rest = [term for term in plain if self.spans[term].start >= leading.shape[1]]
        self.dense = np.concatenate(
            [leading, *(term.columns(slice(None)) for term in rest)], axis=1
        )

    def extended(self, terms: list[Term]) -> "TermBlock":
        kept = [term for term in self.terms if term is not self.absorbed]
        return TermBlock(kept + terms, self.absorbed, self.dense)

    def effect(self, coefficients: np.ndarray) -> np.ndarray:
        total = self.dense @ coefficients[: self.dense.shape[1]]
        for term in self.tabulated:
            term.add_effect(total, coefficients[self.spans[term]])
        return np.asarray(total)

    def products(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([values @ self.dense, *(t.products(values) for t in self.tabulated)])

    def columns(self, rows: np.ndarray) -> np.ndarray:
        """Those of every term but the absorbed one."""
        others = [term.columns(rows) for term in self.tabulated if term is not self.absorbed]
        return np.hstack([self.dense[rows], *others]) if others else self.dense[rows]

    def cross_products(
        self, weights: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """X'WX without the absorbed factor's columns, and that factor's diagonal.

        With `rows`, the `weights` are theirs alone, and may be negative.

        A row of a long table counts at its nearest node. That slows Newton's method a little, and
        does not move its solution, as the gradient is exact.
        """
        width, n = self.dense.shape[1], len(weights)
        matrix, diagonal = np.zeros((self.size, self.n_full)), np.empty(0)
        dense = self.dense if rows is None else self.dense[rows]
        cells = {
            t: np.asarray(t.cells)[slice(None) if rows is None else rows] for t in self.tabulated
        }
        matrix[:width, :width] = _signed_gram(dense, weights)
        for term in self.tabulated:
            span = self.spans[term]
            if width == 1:
                totals = np.bincount(cells[term], weights, term.n_cells)[:, None]
            else:
                by_cell = (weights, cells[term], np.arange(n + 1))
                totals = sparse.csc_array(by_cell, (term.n_cells, n)) @ dense
            matrix[span, :width] = term.from_cells(totals)
            if term is self.absorbed:
                diagonal = np.asarray(totals[:, 0], np.float64)
            else:
                matrix[span, span] = term.from_cells(term.from_cells(np.diag(totals[:, 0])).T)
        for earlier, later in combinations(self.tabulated, 2):
            table = np.zeros((earlier.n_cells, later.n_cells))
            kernels.cross_tabulate(table, cells[earlier], cells[later], weights)
            products = later.from_cells(earlier.from_cells(table).T)
            matrix[self.spans[later], self.spans[earlier]] = products
        if self.tabulated:
            full = matrix[: self.n_full]
            full[:] = np.tril(full) + np.tril(full, -1).T
        return matrix, diagonal


def _signed_gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """X'WX for weights of either sign, by pieces that stay in the cache."""
    if weights.min() == weights.max():
        return np.asarray(weights[0] * gram(columns))
    total = np.zeros((columns.shape[1],) * 2)
    step = max(_PIECE // columns.shape[1], 4 * columns.shape[1])
    for sign in (1.0, -1.0):
        rows = np.flatnonzero(sign * weights > 0)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            piece = columns.take(some, axis=0)
            piece *= np.sqrt(sign * weights[some])[:, None]
            total += sign * gram(piece)  # SciPy's BLAS would add in place, but keeps Python's lock
    return total


def blocks_of(terms: list[Term], n_rows: int) -> list[TermBlock]:
    """One block, and one more for each large factor after the largest. They are fitted in turn."""
    factors = [t for t in terms if isinstance(t, FactorTerm) and t.size >= _LEAST_TO_ABSORB]
    factors.sort(key=lambda term: -term.size)
    rest = [term for term in terms if term not in factors[:1]]
    apart, ones = [], np.ones((n_rows, 1))
    for factor in factors[1:]:
        if factor.size > _MOST_IN_FULL or sum(term.size for term in rest) > 2 * _MOST_IN_FULL:
            rest.remove(factor)
            apart.append(TermBlock([], factor, ones))
    check_width(sum(term.size for term in rest))
    return [TermBlock(rest, factors[0] if factors else None, ones), *apart]


def check_width(n_coefficients: int) -> None:
    if n_coefficients > MOST_COEFFICIENTS:
        raise ShrinkwoodError(
            "This additive model would need at least {n_coefficients:,} coefficients; the limit"
            " is {most_coefficients:,}. Leave terms out, or use a lasso or ridge.",
            n_coefficients=n_coefficients,
            most_coefficients=MOST_COEFFICIENTS,
        )
