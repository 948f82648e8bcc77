"""The search for the partition with the least within-cluster sum of squares.

    minimise  sum_i w_i |x_i - c_label(i)|²  over the centres c (k, p) and the labels (n,)

Starts are seeded by k-means++ and descend to a local minimum. On a large table they compete on a
coreset, a weighted sample that has about the same sum of squares as the table for any centres.
The best then have their least useful centres moved, and the winner is finished on all rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.scaling import Scaling
from shrinkwood.numerics.distances import as_dense, squared_distances, squared_norms
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.seeds import stream
from shrinkwood.runtime.parallel.threads import (
    parallel_map,
    raise_if_stopped,
    row_blocks,
    single_blas,
)
from shrinkwood.unsupervised.lloyd import assign, hartigan, lloyd, two_least

_CORESET_ROWS_PER_CLUSTER = 100
_LEAST_CORESET = 2000
_FINALISTS = 2
_FAILED_MOVES = 3
# Hartigan's moves matter where one row visibly shifts a centre.
_SMALL_CLUSTER = 100
_TOLERANCE = 1e-4
_ITERATIONS_BETWEEN_INTERRUPTS = 100
_THREADED_FROM = 20_000


class KMeansSolution(NamedTuple):
    inertia: float
    centres: np.ndarray
    labels: np.ndarray
    n_iter: int


@dataclass(frozen=True)
class WeightedPoints:
    """Scaled points, dense or CSR, and their weights."""

    points: Any
    weights: np.ndarray
    is_coreset: bool = False

    @property
    def n(self) -> int:
        return len(self.weights)

    @cached_property
    def norms(self) -> np.ndarray:
        return squared_norms(self.points)

    @cached_property
    def rows(self) -> sparse.csr_array:
        return sparse.csr_array(self.points)

    @cached_property
    def variance(self) -> float:
        """The mean variance of a column."""
        share = self.weights / self.weights.sum()
        mean = share @ self.points
        return float(share @ self.norms - mean @ mean) / self.points.shape[1]

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product is the squared distances between dense rows."""
        ones = np.ones(self.n)
        left = np.column_stack([-2 * self.points, self.norms, ones])
        return left, np.ascontiguousarray(np.vstack([self.points.T, ones, self.norms]))

    def distances_from(self, rows: np.ndarray) -> np.ndarray:
        """Squared, from each of these rows to every row; round-off may leave a 0 negative."""
        if not isinstance(self.points, np.ndarray):
            return squared_distances(self.points[rows].toarray(), self.points, self.norms)
        left, right = self._factors
        return left[rows] @ right


def nearest_centres(points: Any, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distances to that and to the next."""
    n = points.shape[0]
    labels, nearest, second = np.empty(n, np.intp), np.empty(n), np.full(n, np.inf)
    if isinstance(points, np.ndarray):
        assign(points, np.arange(n), centres, labels, nearest, second)
        return labels, nearest**2, second**2
    for rows in row_blocks(n, 1 + 2**22 // len(centres)):
        squares = squared_distances(points[rows], centres)
        labels[rows] = squares.argmin(axis=1)
        cells = np.arange(len(squares)), labels[rows]
        nearest[rows], squares[cells] = squares[cells], np.inf
        second[rows] = squares.min(axis=1)
    return labels, nearest, second


def label_unscaled(block: np.ndarray, scaling: Scaling, centres: np.ndarray) -> np.ndarray:
    """Each dense row's nearest centre. The scaling goes into the centres, not over the rows."""
    directions, norms = centres * scaling.multiplier, squared_norms(centres)
    norms += 2 * directions @ scaling.centre
    labels = np.empty(len(block))
    for rows in row_blocks(len(block), 1 + 2**15 // len(centres)):
        products = directions @ block[rows].T
        two_least(products, norms, *np.empty((2, products.shape[1])), labels[rows])
    return labels.astype(np.intp)


def best_clustering(
    data: WeightedPoints, k: int, *, n_init: int, max_iter: int, seed: int, n_jobs: int | None
) -> KMeansSolution:
    """`data` has at least k distinct points."""
    size = max(_LEAST_CORESET, _CORESET_ROWS_PER_CLUSTER * k)
    with single_blas:
        search_data = coreset(data, k, size, stream(seed, 0)) if data.n > 1.5 * size else data
        if search_data.n * k < _THREADED_FROM:
            n_jobs = 1
        clusterings = parallel_map(
            _start, range(n_init), search_data, k, max_iter, seed, n_jobs=n_jobs
        )
        finalists = sorted(enumerate(clusterings), key=lambda start: start[1].inertia)[:_FINALISTS]
        clusterings = parallel_map(
            _relocated, finalists, search_data, max_iter, seed, n_jobs=n_jobs
        )
        best = min(clusterings, key=lambda clustering: clustering.inertia)
        return descend(data, best.centres, max_iter, tolerance=0.0)


def _draw(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    totals = weights.cumsum()
    return np.minimum(totals.searchsorted(rng.random(count) * totals[-1], "right"), len(totals) - 1)


def kmeans_plus_plus(data: WeightedPoints, k: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each centre is the best of a few draws."""
    chosen = list(_draw(rng, data.weights, 1))
    nearest = data.distances_from(np.array(chosen))[0]
    for _ in range(1, k):
        candidates = _draw(rng, data.weights * np.maximum(nearest, 0), 2 + int(np.log(k)))
        squares = data.distances_from(candidates)
        best = (np.minimum(squares, nearest, out=squares) @ data.weights).argmin()
        chosen.append(candidates[best])
        nearest = squares[best]
    return as_dense(data.points[np.array(chosen)])


def coreset(data: WeightedPoints, k: int, size: int, rng: np.random.Generator) -> WeightedPoints:
    """Sensitivity sampling (Bachem, Lucic and Krause 2017), so that no small, far group is missed.

    Given rough centres, rows are drawn for their distance to them and for their cluster's rarity.
    """
    pilot = WeightedPoints(
        data.points[np.sort(_draw(rng, data.weights, size // 3))], np.ones(size // 3)
    )
    labels, squares, _ = nearest_centres(data.points, kmeans_plus_plus(pilot, k, rng))
    cluster_weight = np.bincount(labels, data.weights)
    sensitivity = 1 / (np.count_nonzero(cluster_weight) * cluster_weight[labels])
    if squares.any():
        sensitivity += squares / (squares @ data.weights)
    sensitivity *= data.weights
    # Systematic draws: a row whose probability is above 1 / size is sure to be in.
    expected = sensitivity * (size / sensitivity.sum())
    n_draws = np.diff(np.floor(expected.cumsum() + rng.random()), prepend=0)
    rows = np.flatnonzero(n_draws)
    return WeightedPoints(
        data.points[rows], data.weights[rows] / np.minimum(expected[rows], 1), True
    )


def _start(data: WeightedPoints, k: int, max_iter: int, seed: int, index: int) -> KMeansSolution:
    return descend(data, kmeans_plus_plus(data, k, stream(seed, 1, index)), max_iter, _TOLERANCE)


def descend(
    data: WeightedPoints, centres: np.ndarray, max_iter: int, tolerance: float
) -> KMeansSolution:
    """From these centres to a local minimum in which no cluster is empty."""
    points, weights, k = data.points, data.weights, len(centres)
    centres, n_iter = np.array(centres, order="C"), 0
    is_dense = isinstance(points, np.ndarray)
    labels = np.empty(data.n, np.intp) if is_dense else nearest_centres(points, centres)[0]
    while is_dense and n_iter < max_iter:
        raise_if_stopped()
        allowed = min(_ITERATIONS_BETWEEN_INTERRUPTS, max_iter - n_iter)
        least_shift = tolerance and tolerance * data.variance
        used = lloyd(points, weights, centres, labels, allowed, least_shift)
        n_iter += used
        if used < allowed:
            break
    is_small = data.n <= _SMALL_CLUSTER * k and not data.is_coreset
    if not is_dense or is_small or not np.bincount(labels, minlength=k).all():
        rows, sums = data.rows, np.zeros((points.shape[1], k))
        passes = hartigan(rows.data, rows.indices, rows.indptr, weights, labels, sums, max_iter)
        n_iter = n_iter or passes
        cluster_weight = np.bincount(labels, weights, k)[:, None]
        np.divide(sums.T, cluster_weight, out=centres, where=cluster_weight > 0)
    return KMeansSolution(
        float(nearest_centres(points, centres)[1] @ weights), centres, labels, n_iter
    )


class Iterations(NamedTuple):
    """For the start and then each of Lloyd's iterations, once the rows have joined the centres."""

    centres: np.ndarray
    sizes: np.ndarray
    inertia: np.ndarray


def iterate(
    data: WeightedPoints, centres: np.ndarray, max_iter: int
) -> tuple[KMeansSolution, Iterations]:
    """Lloyd's iterations as they are done by hand. A centre with no row stays where it is."""
    k, steps, previous = len(centres), [], np.empty(0, np.intp)
    while True:
        labels, squares, _ = nearest_centres(data.points, centres)
        steps.append((centres, np.bincount(labels, minlength=k), squares @ data.weights))
        if np.array_equal(labels, previous) or len(steps) > max_iter:
            break
        cluster_weight, previous = np.bincount(labels, data.weights, k)[:, None], labels
        sums = group_sums(data.points, labels, k, data.weights)
        centres = np.divide(sums, cluster_weight, out=centres.copy(), where=cluster_weight > 0)
    history = Iterations(*map(np.array, zip(*steps, strict=True)))
    return KMeansSolution(float(history.inertia[-1]), centres, labels, len(steps) - 1), history


def _relocated(
    data: WeightedPoints, max_iter: int, seed: int, start: tuple[int, KMeansSolution]
) -> KMeansSolution:
    """Move the centre that would be missed least into a costly cluster, for as long as it pays.

    Descent never takes a centre from a group that has two to a pair of groups that share one
    (Fritzke 1997).
    """
    index, best = start
    rng, k, failures = stream(seed, 2, index), len(best.centres), 0
    while failures < min(_FAILED_MOVES, k - 2):
        if not failures:
            labels, nearest, second = nearest_centres(data.points, best.centres)
            least_useful = np.bincount(labels, data.weights * (second - nearest), k).argsort()
        spare = least_useful[failures // 2]
        candidates = _draw(rng, data.weights * nearest * (labels != spare), 4 + k // 2)
        without = np.where(labels == spare, second, nearest)
        costs = np.minimum(data.distances_from(candidates[:32]), without) @ data.weights
        centres = best.centres.copy()
        centres[spare] = as_dense(data.points[candidates[[costs.argmin()]]])
        trial = descend(data, centres, max_iter, _TOLERANCE)
        failures = 0 if trial.inertia < best.inertia * (1 - _TOLERANCE) else failures + 1
        best = trial if failures == 0 else best
    return best
