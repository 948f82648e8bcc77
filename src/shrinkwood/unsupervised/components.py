"""Principal axes of a scaled matrix, by the cheapest route that is accurate for its shape.

A tall table is reduced to its centred cross-products, or to a triangular factor where those
would lose digits. Both merge across blocks of rows, so the rows may be anywhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh, svds

from shrinkwood.design.scaling import Spread, cache_blocks, typical_row
from shrinkwood.numerics.distances import as_dense
from shrinkwood.runtime.interrupts import interruptible
from shrinkwood.runtime.threads import row_blocks, thread_map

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


@dataclass(frozen=True)
class CrossProducts:
    """Cross-products about the rows' own mean, which is `shift + offset`; `+` merges two sets.

    The mean is kept in two parts so that merging loses nothing to a large offset.
    """

    total: float
    shift: np.ndarray
    offset: np.ndarray
    cross: np.ndarray

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        """Chan, Golub and LeVeque's pairwise update."""
        total = self.total + other.total
        gap = (other.shift - self.shift) + (other.offset - self.offset)
        cross = self.cross + other.cross + np.outer(gap, gap * self.total * other.total / total)
        return CrossProducts(total, self.shift, self.offset + gap * other.total / total, cross)

    @property
    def spread(self) -> Spread:
        return Spread(self.total, self.shift + self.offset, np.maximum(self.cross.diagonal(), 0))


def cross_products(matrix: np.ndarray, weights: Any, n_jobs: int | None = 1) -> CrossProducts:
    return reduce(CrossProducts.__add__, _by_parts(_cross_products_of, n_jobs, matrix, weights))


def _by_parts(
    task: Callable[..., T], n_jobs: int | None, matrix: np.ndarray, *rest: Any
) -> list[T]:
    work = partial(thread_map, task, _parts(matrix), matrix, *rest, n_jobs=n_jobs)
    return interruptible(work, matrix.size * matrix.shape[1] / _PARTS)


def _parts(matrix: np.ndarray) -> list[slice]:
    n, p = matrix.shape
    count = min(max(n // max(_CELLS_PER_PART // p, p), 1), _PARTS)  # each part has p² sums
    return row_blocks(n, -(-n // count))


def _cross_products_of(matrix: np.ndarray, weights: Any, part: slice) -> CrossProducts:
    matrix = matrix[part]
    n, p = matrix.shape
    roots = np.ones(n) if weights is None else np.sqrt(weights[part])
    shift, sums, cross = typical_row(matrix), np.zeros(p), np.zeros((p, p))
    # Columns that lie around zero lose no digit without a shift, which spares a pass.
    needs_shift = (np.abs(shift) > 2 * np.ptp(matrix[:: 1 + n // 8], axis=0)).any()
    is_copied = bool(needs_shift) or weights is not None
    shift = shift * needs_shift
    for rows in cache_blocks(matrix, least=max(512, 2 * p)):
        block = matrix[rows] - shift if is_copied else matrix[rows]
        if weights is not None:
            block *= roots[rows, None]
        sums += roots[rows] @ block
        cross += block.T @ block
    total = float(n if weights is None else weights[part].sum())
    return CrossProducts(total, shift, sums / total, cross - np.outer(sums, sums / total))


def triangular_factor(
    matrix: np.ndarray, weights: Any, about: CrossProducts, n_jobs: int | None = 1
) -> np.ndarray:
    """R of the rows centred on `about`'s mean. Factors of other rows merge by `stacked`."""
    return stacked(_by_parts(_factor_of, n_jobs, matrix, weights, about))


def _factor_of(matrix: np.ndarray, weights: Any, about: CrossProducts, part: slice) -> np.ndarray:
    matrix, factors = matrix[part], []
    for rows in cache_blocks(matrix, least=8 * matrix.shape[1]):
        block = matrix[rows] - about.shift - about.offset
        if weights is not None:
            block *= np.sqrt(weights[part][rows, None])
        factors.append(_triangle(block))
    return stacked(factors)


def stacked(factors: list[np.ndarray]) -> np.ndarray:
    return factors[0] if len(factors) == 1 else _triangle(np.vstack(factors))


def _triangle(rows: np.ndarray) -> np.ndarray:
    return np.asarray(interruptible(partial(np.linalg.qr, rows, mode="r"), _cost(rows)))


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
    roots = np.ones(n) if weights is None else np.sqrt(weights)
    if isinstance(points, np.ndarray):
        centred = (points - mean) * roots[:, None]
        axes = _from_rows(axes_of_cross_products(centred @ centred.T, count), centred)
        return axes if axes.is_resolved else axes_of_factor(centred, count)
    weighted = sparse.csr_array(sparse.diags_array(roots) @ points)
    transposed = weighted.T

    def forward(vectors: np.ndarray) -> np.ndarray:
        return weighted @ vectors - np.multiply.outer(roots, mean @ vectors)

    def backward(vectors: np.ndarray) -> np.ndarray:
        return transposed @ vectors - np.multiply.outer(mean, roots @ vectors)

    operator = LinearOperator((n, p), forward, backward, forward, np.float64, backward)
    if min(n, p) > _LARGEST_SPARSE_GRAM and 4 * count < min(n, p):
        _, values, vectors = svds(operator, count, v0=_start(min(n, p)))
        order = np.argsort(-values)
        return Axes(values[order] ** 2, vectors[order].T)
    if p <= n:
        cross = as_dense(transposed @ weighted) - np.outer(mean, mean * (roots @ roots))
        return axes_of_cross_products(cross, count)
    along = np.outer(weighted @ mean - roots * (mean @ mean) / 2, roots)
    gram = as_dense(weighted @ transposed) - along - along.T
    return _from_rows(axes_of_cross_products(gram, count), operator)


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
