"""Principal axes of a scaled matrix, by the cheapest route that is accurate for its shape.

The axes V (p, count) are the leading eigenvectors of Z'WZ, for centred rows Z (n, p) and weights W:
each maximises v'Z'WZv among the unit vectors orthogonal to the earlier ones.

A tall table is reduced to its centred cross-products, or to a triangular factor where those
would lose digits. Both merge across blocks of rows, so the rows may be anywhere.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh, svds

from shrinkwood.numerics.distances import as_dense, squared_norms
from shrinkwood.numerics.moments import Moments, cache_blocks, cross_products, merged
from shrinkwood.numerics.qr import stacked, upper_of
from shrinkwood.runtime.parallel.interrupts import interruptible
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

T = TypeVar("T")

# Squaring a matrix leaves an eigenvalue this far below the largest with nine correct digits.
_RESOLVED = 1e-7
_LANCZOS_FROM = 400
_LARGEST_SPARSE_GRAM = 500
_PARTS = 8
_CELLS_PER_PART = 250_000


class Axes(NamedTuple):
    """Sums of squares along each axis, decreasing, and the axes as columns."""

    squares: np.ndarray
    directions: np.ndarray

    @property
    def is_resolved(self) -> bool:
        return bool(self.squares[-1] > _RESOLVED * self.squares[0])


def moments_of(matrix: np.ndarray, weights: Any, n_jobs: int | None = 1) -> Moments:
    return merged(_by_parts(cross_products, n_jobs, matrix, weights))


def triangular_factor(
    matrix: np.ndarray, weights: Any, about: Moments, n_jobs: int | None = 1
) -> np.ndarray:
    """R of the rows centred on `about`'s mean. Factors of other rows merge by `stacked`."""
    return stacked(_by_parts(partial(_factor_of, about), n_jobs, matrix, weights))


def _by_parts(
    task: Callable[[np.ndarray, Any], T], n_jobs: int | None, matrix: np.ndarray, weights: Any
) -> list[T]:
    """`task` on a few parts of the rows, with their weights."""
    n, p = matrix.shape
    count = min(max(n // max(_CELLS_PER_PART // p, p), 1), _PARTS)  # each part has p² sums

    def run(rows: slice) -> T:
        return task(matrix[rows], None if weights is None else weights[rows])

    work = partial(thread_map, run, row_blocks(n, -(-n // count)), n_jobs=n_jobs)
    return interruptible(work, matrix.size * p / _PARTS)


def _factor_of(about: Moments, matrix: np.ndarray, weights: Any) -> np.ndarray:
    factors = []
    for rows in cache_blocks(matrix, least=8 * matrix.shape[1]):
        block = matrix[rows] - about.origin - about.centre
        if weights is not None:
            block *= np.sqrt(weights[rows, None])
        factors.append(interruptible(partial(upper_of, block), _cost(block)))
    return stacked(factors)


def _cost(matrix: Any) -> int:
    """Of a decomposition, in multiplications."""
    return int(max(matrix.shape) * min(matrix.shape) ** 2)


def axes_of_cross_products(cross: np.ndarray, count: int) -> Axes:
    size = len(cross)
    if size >= _LANCZOS_FROM and 20 * count <= size:
        values, vectors = eigsh(cross, count, which="LA", v0=_start(size))
    else:
        values, vectors = interruptible(partial(np.linalg.eigh, cross), _cost(cross))
    return Axes(np.maximum(values[::-1][:count], 0), vectors[:, ::-1][:, :count])


def axes_of_factor(factor: np.ndarray, count: int) -> Axes:
    """`factor` is the centred matrix itself, or any other with the same cross-products."""
    decompose = partial(np.linalg.svd, factor, full_matrices=False)
    _, values, vectors = interruptible(decompose, _cost(factor))
    return Axes(values[:count] ** 2, vectors[:count].T)


def axes_of_wide(points: Any, mean: np.ndarray, weights: Any, count: int) -> Axes:
    """For sparse rows, which are centred implicitly, or dense ones fewer than their columns."""
    return interruptible(partial(_axes_of_wide, points, mean, weights, count), _cost(points))


def _axes_of_wide(points: Any, mean: np.ndarray, weights: Any, count: int) -> Axes:
    n, p = points.shape
    sqrt_weights = np.ones(n) if weights is None else np.sqrt(weights)
    if isinstance(points, np.ndarray):
        centred = (points - mean) * sqrt_weights[:, None]
        axes = _from_rows(axes_of_cross_products(centred @ centred.T, count), centred)
        return axes if axes.is_resolved else axes_of_factor(centred, count)
    weighted = sparse.csr_array(sparse.diags_array(sqrt_weights) @ points)
    transposed = weighted.T

    def matvec(vectors: np.ndarray) -> np.ndarray:
        return weighted @ vectors - np.multiply.outer(sqrt_weights, mean @ vectors)

    def rmatvec(vectors: np.ndarray) -> np.ndarray:
        return transposed @ vectors - np.multiply.outer(mean, sqrt_weights @ vectors)

    operator = LinearOperator((n, p), matvec, rmatvec, matvec, np.float64, rmatvec)
    if min(n, p) > _LARGEST_SPARSE_GRAM and 4 * count < min(n, p):
        _, values, vectors = svds(operator, count, v0=_start(min(n, p)))
        order = np.argsort(-values)
        return Axes(values[order] ** 2, vectors[order].T)
    if p <= n:
        cross = as_dense(transposed @ weighted) - np.outer(
            mean, mean * (sqrt_weights @ sqrt_weights)
        )
        return axes_of_cross_products(cross, count)
    along = np.outer(weighted @ mean - sqrt_weights * (mean @ mean) / 2, sqrt_weights)
    gram = as_dense(weighted @ transposed) - along - along.T
    return _from_rows(axes_of_cross_products(gram, count), operator)


def squared_cross_products(
    points: Any, mean: np.ndarray, weights: Any, columns: np.ndarray
) -> np.ndarray:
    """For each of `columns`, the sum of its squared centred cross-products with all columns."""
    weights = np.ones(points.shape[0]) if weights is None else weights
    cross = (sparse.diags_array(weights) @ points[:, columns]).T @ points
    cross = cross if isinstance(cross, np.ndarray) else sparse.csr_array(cross)
    sums = weights.sum() * mean[columns]
    return np.asarray(squared_norms(cross) - 2 * sums * (cross @ mean) + sums**2 * (mean @ mean))


def _from_rows(of_rows: Axes, centred: Any) -> Axes:
    """Axes among the columns, from those of the rows' inner products."""
    directions = centred.T @ of_rows.directions
    if of_rows.is_resolved:
        return Axes(of_rows.squares, directions / np.sqrt(of_rows.squares))
    return Axes(of_rows.squares, np.linalg.qr(directions)[0])


def _start(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size)


def with_fixed_signs(directions: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Make each axis's largest loading positive; of equal ones, that of highest `priority`."""
    sizes = np.abs(directions)
    is_largest = sizes >= sizes.max(axis=0) * (1 - 1e-9)
    leading = np.where(is_largest, priority[:, None], -np.inf).argmax(axis=0)
    return directions * np.where(directions[leading, np.arange(len(leading))] < 0, -1, 1) + 0.0
