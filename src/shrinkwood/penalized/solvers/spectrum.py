"""Gaussian ridge through one decomposition, of the columns' products or else of the rows'.

It minimises |y − Xb|²/(2n) + lam·|b|²/2 for X (n, p). With X'X/n = V·diag(values)·V', or
XX'/n = U·diag(values)·U', the solution is

    b = V·diag(1/(values + lam))·V'X'y/n = X'U·diag(1/(values + lam))·U'y/n,

so the fit along each direction is shrunk by value/(value + lam). Unpenalised columns are projected
out first, and the others are divided by √l2.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.deflation import Deflation, deflate
from shrinkwood.penalized.solvers.descent import sparse_products
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram
from shrinkwood.penalized.solvers.path import Path, Penalty, unit_of
from shrinkwood.runtime.parallel.interrupts import interruptible
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

OverRows: TypeAlias = Callable[[Callable[[FitArrays], np.ndarray]], np.ndarray]
"""Applies a function to blocks of rows that cover the table, and adds up the results."""

MOST_DECOMPOSED = 3000
_NEGLIGIBLE = 2e-14  # beside the largest eigenvalue
# A row whose unpenalised leverage is this close to 1 has a column to itself. Without it that
# column has no estimate, so it has no leave-one-out residual.
_ALONE = 1e-9
_LOPSIDED = 1e9  # leaves seven digits


def _eigendecompose(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues from the largest, those within round-off set to 0, and their eigenvectors."""
    values, vectors = interruptible(partial(np.linalg.eigh, gram), len(gram) ** 3)
    values[values < _NEGLIGIBLE * values.max(initial=0.0)] = 0
    return values[::-1].copy(), vectors[:, ::-1].copy()


def _inverse(values: np.ndarray, lams: np.ndarray) -> np.ndarray:
    """1/(value + lam), values by penalties; 0 for the directions in which nothing varies."""
    total = values[:, None] + lams
    return np.divide(1, total, out=np.zeros_like(total), where=values[:, None] > 0)


class LeftOut(NamedTuple):
    """Room for the leave-one-out `errors` of some increasing `rows`, by row and penalty."""

    rows: np.ndarray
    errors: np.ndarray

    def predictions(self, y: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
        return y[self.rows] - self.errors[:, index], self.rows


class Spectrum:
    """What both decompositions offer. `values` are the eigenvalues of the penalised directions."""

    values: np.ndarray
    n_free: int  # the rank of the unpenalised columns, without the intercept

    def df(self, lams: np.ndarray) -> np.ndarray:
        return self.n_free + self.values @ _inverse(self.values, lams)

    def path(self, lams: np.ndarray) -> Path:
        raise NotImplementedError

    def mean_square(self, lams: np.ndarray) -> np.ndarray:
        """Of the training residuals."""
        raise NotImplementedError

    def left_out(
        self, lams: np.ndarray, weight: float, over_rows: OverRows, kept: LeftOut | None
    ) -> np.ndarray:
        """Mean 2nd and 4th powers (2, lams) of the leave-one-out residuals e/(1 − leverage)."""
        raise NotImplementedError

    def variances(self, lam: float) -> np.ndarray:
        """Posterior variances of the intercept and the slopes, in units of σ²/n."""
        raise NotImplementedError


class Primal(Spectrum):
    """From the mean `products` (p + 1, p + 1) of the standardised columns and the response.

    The columns of `directions` D, unpenalised first, make D'X'XD/n = diag(1, ..., 1, values). With
    `target` t = D'X'y/n, the solution is b = D·t/(1, ..., 1, values + lam).

    With a `deflation`, the products are those of its basis, and D lacks the directions left out.
    """

    def __init__(
        self,
        products: np.ndarray,
        centre: np.ndarray,
        std: np.ndarray,
        penalty: Penalty,
        intercept: bool,
        deflation: Deflation | None = None,
    ) -> None:
        unit = unit_of(std)
        l1, l2 = penalty.weights(std, unit)
        if deflation is not None:
            l1, l2 = l1[deflation.sources], l2[deflation.sources]
        free, shrunk = np.flatnonzero((l1 == 0) & (l2 == 0)), np.flatnonzero((l1 == 0) & (l2 > 0))
        values, vectors = _eigendecompose(products[free][:, free])
        basis = vectors[:, values > 0] / np.sqrt(values[values > 0])
        overlap = basis.T @ products[free][:, shrunk]
        gram = products[shrunk][:, shrunk] - overlap.T @ overlap
        self.values, vectors = _eigendecompose(gram)
        prior_sd = 1 / np.sqrt(l2[shrunk])
        if (prior_sd != 1).any():
            # Stretching a square root of the products, not the products, keeps twice the digits.
            rank = np.count_nonzero(self.values)
            _, singular, vectors = np.linalg.svd((vectors * np.sqrt(self.values)).T * prior_sd)
            self.values = np.where(np.arange(len(singular)) < rank, singular**2, 0.0)
            vectors = vectors.T * prior_sd[:, None]

        self.n_free = basis.shape[1]
        directions = np.zeros((len(l1), self.n_free + len(shrunk)))
        directions[free] = np.concatenate([basis, -basis @ overlap @ vectors], axis=1)
        directions[shrunk, self.n_free :] = vectors
        self.target, self.total = products[-1, :-1] @ directions, products[-1, -1]
        self.centre, self.intercept, self.deflation = centre, intercept, deflation
        self.direction_values = self.values
        if deflation is not None:
            directions = deflation.basis @ directions
            self.deflated_squares = deflation.squares / unit[:, None] ** 2
            repeated = deflation.values.repeat(deflation.counts)
            self.values = np.sort(np.append(self.values, repeated))[::-1]
        self.directions = directions / unit[:, None]

    def _inverse_eigenvalues(self, lams: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [np.ones((self.n_free, len(lams))), _inverse(self.direction_values, lams)]
        )

    def path(self, lams: np.ndarray) -> Path:
        return Path.through(
            self.centre, (self._inverse_eigenvalues(lams).T * self.target) @ self.directions.T
        )

    def mean_square(self, lams: np.ndarray) -> np.ndarray:
        inverses = self._inverse_eigenvalues(lams)
        # A direction takes t²·(value + 2·lam)/(value + lam)² from the mean square of y.
        inverses[self.n_free :] *= 1 + lams * inverses[self.n_free :]
        return np.maximum(self.total - self.target**2 @ inverses, 0)

    def left_out(
        self, lams: np.ndarray, weight: float, over_rows: OverRows, kept: LeftOut | None
    ) -> np.ndarray:
        return over_rows(partial(self._left_out_sums, lams, weight, kept)) / weight

    def _left_out_sums(
        self, lams: np.ndarray, weight: float, kept: LeftOut | None, arrays: FitArrays
    ) -> np.ndarray:
        sums, inverses = np.zeros((2, len(lams))), self._inverse_eigenvalues(lams)
        fits = inverses * self.target[:, None]
        for rows in row_blocks(len(arrays.y), 256 + 400_000 // sum(inverses.shape)):
            X = arrays.X[rows]
            if sparse.issparse(X):
                scores = X @ self.directions - self.centre[:-1] @ self.directions
            else:
                scores = (X - self.centre[:-1]) @ self.directions
            weights = np.ones(len(scores)) if arrays.weights is None else arrays.weights[rows]
            residuals = scores @ fits
            residuals -= (arrays.target[rows] - self.centre[-1])[:, None]
            scores *= scores
            # 1 − leverage, over the row's share of the weight.
            leverage_gap = scores @ inverses
            if self.deflation is not None:
                deflated_scores = (X * X) @ self.deflated_squares
                leverage_gap += deflated_scores @ _inverse(self.deflation.values, lams)
            np.subtract(
                (weight / weights - self.intercept)[:, None], leverage_gap, out=leverage_gap
            )
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals /= leverage_gap
            leverage = (self.intercept + scores[:, : self.n_free].sum(axis=1)) * weights / weight
            residuals[leverage > 1 - _ALONE] = 0
            if kept is not None:
                first = arrays.start + rows.start
                part = slice(*np.searchsorted(kept.rows, [first, first + len(scores)]))
                block_rows = kept.rows[part] - first
                scale = -weight / weights[block_rows, None]
                np.multiply(residuals[block_rows], scale, out=kept.errors[part])
            residuals *= residuals
            sums[0] += (weight**2 / weights) @ residuals
            residuals *= residuals
            sums[1] += (weight**4 / weights**3) @ residuals
        return sums

    def variances(self, lam: float) -> np.ndarray:
        variances = np.concatenate([np.ones(self.n_free), 1 / (self.direction_values + lam)])
        at_origin = self.intercept + (self.centre[:-1] @ self.directions) ** 2 @ variances
        of_slopes = self.directions**2 @ variances
        if self.deflation is not None:
            of_slopes += self.deflated_squares @ (1 / (self.deflation.values + lam))
        return np.append(at_origin, of_slopes)


def _column_blocks(m: int, n: int) -> list[slice]:
    return row_blocks(m, max(2 * n, m // 16, 500))


def row_products(values: Any, weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Between the rows of a table, whose columns are the rows of `values` and have `weights`."""
    blocks = [slice(None)] if sparse.issparse(values) else _column_blocks(*values.shape)
    parts = thread_map(lambda b: weighted_gram(values[b].T, weights[b]), blocks, n_jobs=n_jobs)
    return sum(parts[1:], parts[0])


class Dual(Spectrum):
    """From the products of the rows, for tables with more columns than rows.

    With `prior` = 1/l2 and rows times `root` = √weight, `kernel` is X·diag(prior)·X' (n, n). Its
    eigenvectors U, once the `free` columns are projected out, give `target` = U'y.
    """

    def __init__(
        self, columns: ScaledColumns, loss: Loss, penalty: Penalty, intercept: bool
    ) -> None:
        l1, l2 = penalty.weights(columns.std, columns.unit)
        l1, l2 = np.append(0 if intercept else np.inf, l1), np.append(0, l2)
        self.columns, self.root, self.n_jobs = columns, np.sqrt(loss.weights[0]), loss.n_jobs
        self.free = np.flatnonzero((l1 == 0) & (l2 == 0))
        self.prior = np.divide(1, l2, out=np.zeros_like(l2), where=(l1 == 0) & (l2 > 0))
        self.y = self.root * loss.y[0]
        self.kernel = row_products(columns.values, self.prior, self.n_jobs)
        self.kernel *= np.outer(self.root, self.root)

        free = columns.values[self.free]
        free = (free.toarray() if columns.is_sparse else free) * self.root
        self.free_pinv = np.linalg.pinv(free.T, rtol=1e-7)
        hat = free.T @ self.free_pinv
        rank = round(np.trace(hat))
        half = self.kernel - (free.T @ (self.free_pinv @ self.kernel))
        projected = half - (half @ free.T) @ self.free_pinv
        # A negative eigenvalue sets the unpenalised directions apart from the empty ones.
        values, vectors = _eigendecompose(projected - hat * (1 + np.trace(projected)) / len(hat))
        self.values, self.vectors = values[: len(values) - rank], vectors[:, : len(values) - rank]
        self.n_free, self.target = rank - intercept, self.y @ self.vectors

    def _by_columns(self, task: Callable[[slice], np.ndarray]) -> list[np.ndarray]:
        return thread_map(task, _column_blocks(*self.columns.values.shape), n_jobs=self.n_jobs)

    def path(self, lams: np.ndarray) -> Path:
        duals = (_inverse(self.values, lams).T * self.target) @ self.vectors.T
        weighted, coefs = duals * self.root, np.empty((len(lams), len(self.prior)))

        def fill(part: slice) -> np.ndarray:
            products = weighted @ self.columns.values[part].T
            return np.multiply(products, self.prior[part], out=coefs[:, part])

        self._by_columns(fill)
        coefs[:, self.free] = (self.y - duals @ self.kernel) @ self.free_pinv.T
        return self.columns.to_path(coefs[:, None])

    def _residual_factors(self, lams: np.ndarray) -> np.ndarray:
        return np.where(self.values[:, None] > 0, lams * _inverse(self.values, lams), 1.0)

    def mean_square(self, lams: np.ndarray) -> np.ndarray:
        return self.target**2 @ self._residual_factors(lams) ** 2

    def left_out(
        self, lams: np.ndarray, weight: float, over_rows: OverRows, kept: LeftOut | None
    ) -> np.ndarray:
        residual_factors = self._residual_factors(lams)
        leverage_gap = self.vectors**2 @ residual_factors
        residuals = (self.vectors * self.target) @ residual_factors / self.root[:, None]
        predictable = np.vecdot(self.vectors, self.vectors)[:, None] > _ALONE
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.where(predictable, residuals / leverage_gap, 0.0)
        if kept is not None:
            kept.errors[:] = errors[kept.rows]
        squares = errors**2
        return np.stack([self.root**2 @ squares, self.root**2 @ squares**2])

    def variances(self, lam: float) -> np.ndarray:
        columns, values = self.columns, self.columns.values
        whitened = self.vectors * np.sqrt(_inverse(self.values, np.array([lam])).T)
        whitened *= self.root[:, None]

        def explained(part: slice) -> np.ndarray:
            scores = values[part] @ whitened
            return np.vecdot(scores, scores)

        explained_variances = np.concatenate(self._by_columns(explained))
        variances = self.prior * np.maximum(1 - self.prior * explained_variances, 0) / lam
        # The intercept and the unpenalised slopes also move with the penalised ones.
        wanted = np.union1d(0, self.free)
        contrasts = np.zeros((len(wanted), len(variances)))
        contrasts[np.arange(len(wanted)), wanted] = 1
        contrasts[0, 1:] = -columns.centre / columns.unit
        through_rows = contrasts[:, self.free] @ self.free_pinv
        contrasts -= (through_rows * self.root) @ values.T
        scores = (contrasts * self.prior) @ values @ whitened
        unexplained_variances = np.maximum(contrasts**2 @ self.prior - np.vecdot(scores, scores), 0)
        variances[wanted] = np.vecdot(through_rows, through_rows) + unexplained_variances / lam
        return variances / np.append(1, columns.unit) ** 2


def can_decompose(X: Any) -> bool:
    """Whether the smaller of a matrix's two tables of products is worth making dense."""
    return not sparse.issparse(X) or min(X.shape) <= MOST_DECOMPOSED


def is_lopsided(columns: ScaledColumns, penalty: Penalty) -> bool:
    """Whether a few barely penalised columns would drown the others in the rows' products."""
    l1, l2 = penalty.weights(columns.std, columns.unit)
    weakest = np.sort(l2[(l1 == 0) & (l2 > 0)])[: columns.values.shape[1]]
    return len(weakest) > 0 and weakest[-1] > _LOPSIDED * weakest[0]


def decompose(columns: ScaledColumns, loss: Loss, penalty: Penalty, intercept: bool) -> Spectrum:
    m, n = columns.values.shape
    return interruptible(partial(_decompose, columns, loss, penalty, intercept), m * n * min(m, n))


def _decompose(columns: ScaledColumns, loss: Loss, penalty: Penalty, intercept: bool) -> Spectrum:
    m, n = columns.values.shape
    if m > n and not is_lopsided(columns, penalty):
        return Dual(columns, loss, penalty, intercept)
    if m > max(n, MOST_DECOMPOSED):
        raise ShrinkwoodError(
            "Some columns are penalised a billion times less than others, so round-off would hide"
            " the others. Use standardize=True and penalty factors of like sizes, or free those"
            " columns with keep."
        )
    weights, y = loss.weights[0], loss.y[0]
    borders = (columns.values @ np.column_stack([weights, weights * y]))[1:]
    means = np.append(borders[:, 0], weights @ y) * intercept
    centre = np.append(columns.centre, columns.y_centre) + means * np.append(columns.unit, 1)
    deflation = None
    if columns.is_sparse:
        gram = sparse_products(columns.values[1:], weights)
        l1, l2 = penalty.weights(columns.std, columns.unit)
        deflation = deflate(gram, borders, l2 * (l1 == 0))
        if deflation is not None:
            gram, borders = deflation.basis.T @ gram @ deflation.basis, deflation.basis.T @ borders
            means = np.append(borders[:, 0] * intercept, means[-1])
        gram = gram.toarray()
    else:
        gram = weighted_gram(columns.values[1:], weights)
    products = np.block([[gram, borders[:, 1:]], [borders[:, 1], weights @ y**2]])
    products -= np.outer(means, means)
    return Primal(products, centre, columns.std, penalty, intercept, deflation)
