"""Each cluster's share of the information, for the correction of few clusters.

Effects that lie within clusters change nothing in it (Pustejovsky and Tipton 2018). Those that
cross clusters, as years cross states, add leverage. They come back as dummies, which no contrast
involves; if they are too many for that, each cluster's score is inflated by their mean leverage.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.inference.cr2 import CR2, high_leverage_clusters, root_of
from shrinkwood.inference.multiway import crossed
from shrinkwood.linear.fixed_effects import kernels
from shrinkwood.linear.fixed_effects.factors import UNWEIGHTED, Factors
from shrinkwood.numerics.grouping import group_rows
from shrinkwood.runtime.parallel.threads import thread_map

_MOST_FLOPS = 3e8
_ROUNDING = 1e-10
_MOST_LEVERAGE = 0.9
_THREADS_FROM_CELLS = 200_000


def sums_by(
    columns: np.ndarray, weights: np.ndarray | None, codes: np.ndarray, n_jobs: int | None = 1
) -> np.ndarray:
    """A row per code, with the weighted sum of each of `columns`, columns by rows."""
    sums, stacked = np.zeros((len(columns), codes.max() + 1)), codes.astype(np.uint32)[None]
    by_row = UNWEIGHTED if weights is None else weights
    thread_map(
        lambda j: kernels.add_by_level(stacked, columns[j], by_row, sums[j]),
        range(len(columns)),
        n_jobs=n_jobs if columns.size >= _THREADS_FROM_CELLS else 1,
    )
    return sums.T


class ClusterShares(NamedTuple):
    """`roots` and `adjustments` are those of the `chosen` clusters.

    `dummies` has a row per row and a column per chosen cluster and dummy, and `whitener` makes one
    cluster's sums over them orthonormal coordinates.
    """

    chosen: np.ndarray
    roots: list[np.ndarray]
    adjustments: np.ndarray
    dummies: Any = None
    whitener: Any = None

    @classmethod
    def of(
        cls,
        z: np.ndarray,
        information: np.ndarray | None,
        way: np.ndarray,
        factors: Factors | None,
        nested: list[int],
    ) -> "ClusterShares | None":
        """`z` is orthonormal coordinates by rows. None where no cluster needs the correction."""
        traces = sums_by(np.einsum("ij,ij->j", z, z)[None], information, way)[:, 0]
        if not (chosen := high_leverage_clusters(traces)).any():
            return None
        information = np.ones(len(way)) if information is None else information
        count = int(chosen.sum())
        group = np.where(chosen, chosen.cumsum() - 1, count)[way]  # the last holds those pooled

        def rooted() -> Iterator[np.ndarray]:
            for rows in group_rows(group)[:count]:
                yield (z[:, rows] * np.sqrt(information[rows])).T

        exact, leverage = list[int](), np.zeros(len(traces))
        for f in [] if factors is None else np.argsort(factors.sizes).tolist():
            assert factors is not None
            if f in nested:
                continue
            if count * float(len(z) + factors.sizes[[*exact, f]].sum()) ** 3 <= _MOST_FLOPS:
                exact.append(f)
            else:
                leverage += _leverage_of(factors.codes[f], z, information, way)
        share = np.minimum(leverage / np.maximum(traces, 1e-300), _MOST_LEVERAGE)[chosen]
        if factors is None or not exact:
            return cls(chosen, list(map(root_of, rooted())), (1 - share) ** -0.5)

        dummies, with_z, squares = _dummy_products(factors, exact, nested, z, information, group)
        values, vectors = np.linalg.eigh(squares.sum(axis=0))
        informed = values > _ROUNDING * information.sum()
        whitener = vectors[:, informed] / np.sqrt(values[informed])
        z_squares = np.array([rows.T @ rows for rows in rooted()])
        mixed, squares = whitener.T @ with_z[:count], whitener.T @ squares[:count] @ whitener
        values, vectors = np.linalg.eigh(
            np.block([[z_squares, mixed.swapaxes(1, 2)], [mixed, squares]])
        )
        roots = [
            (axes * np.sqrt(np.abs(sizes))).T[sizes > _ROUNDING]
            for sizes, axes in zip(values, vectors, strict=True)
        ]
        return cls(chosen, roots, (1 - share) ** -0.5, dummies, whitener)

    def corrected(self, score: np.ndarray, sums: np.ndarray, factor: float) -> CR2 | None:
        """From the rows' scores and the clusters' `sums`; `factor` is Stata's."""
        rank, scores = sums.shape[1], sums[self.chosen] * self.adjustments[:, None]
        if self.dummies is not None:
            by_dummy = (score @ self.dummies).reshape(-1, len(self.whitener))[: len(scores)]
            scores = np.hstack([scores, by_dummy @ self.whitener])
        whitener = np.eye(rank, scores.shape[1])
        pooled = sums[~self.chosen] @ whitener * np.sqrt(factor)
        return CR2.of(whitener, self.roots, scores, pooled)


def _leverage_of(
    levels: np.ndarray, z: np.ndarray, information: np.ndarray, way: np.ndarray
) -> np.ndarray:
    """By cluster, the squared length of what one factor's means take from its own coordinates."""
    cells = crossed([way, levels])
    taken = np.zeros(cells.max() + 1)
    for coordinate in z:
        taken += sums_by(coordinate[None], information, cells)[:, 0] ** 2
    taken /= np.bincount(cells)  # each of a cell's rows then brings its part
    by_row = taken[cells]
    by_row /= np.bincount(levels, information)[levels]
    return np.bincount(way, by_row)


def _dummy_products(
    factors: Factors,
    exact: list[int],
    nested: list[int],
    z: np.ndarray,
    information: np.ndarray,
    group: np.ndarray,
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The dummies by group; by group, their products with `z` and with each other.

    The finest nested factor is swept out of them, as it was out of `z`.
    """
    is_dummy = np.zeros(factors.n_levels, bool)
    is_dummy[factors.codes[exact]] = True
    size, n, n_groups = int(is_dummy.sum()), len(group), group.max() + 1
    columns = (is_dummy.cumsum() - 1)[factors.codes[exact]].T
    ones, starts = np.ones(columns.size), np.arange(n + 1) * len(exact)
    plain = sparse.csr_array((ones, columns.ravel(), starts), (n, size))
    places = (columns + size * group[:, None]).ravel()
    grouped = sparse.csr_array((ones, places, starts), (n, size * n_groups))
    squares = grouped.T @ (sparse.diags_array(information) @ plain)
    if nested:
        levels = factors.codes[max(nested, key=factors.sizes.__getitem__)].astype(np.intp)
        roots = information / np.sqrt(np.bincount(levels, information)[levels])
        sums = sparse.csr_array((roots, (levels, np.arange(n))))
        squares = squares - (sums @ grouped).T @ (sums @ plain)
    with_z = np.array([information * coordinate @ grouped for coordinate in z])
    with_z = with_z.T.reshape(n_groups, size, len(z))
    return grouped, with_z, squares.toarray().reshape(n_groups, size, size)
