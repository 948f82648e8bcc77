"""Tests that hold their level with few or unequal clusters. Plain arrays only.

The covariance is Bell and McCaffrey's (2002) CR2, with their degrees of freedom for one contrast
and those of Pustejovsky and Tipton (2018) for several. Parameters are first whitened, so that the
information is the identity. All then follows from each cluster's share A of it, whose eigenvalues
are the cluster's leverages (Niccodemi et al. 2020): no matrix has a side as long as a cluster.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from shrinkwood.inference.wald import chi_squared
from shrinkwood.numerics.distances import squared_norms
from shrinkwood.runtime.records import saved

# Below this leverage, errors move by 0.25% and there are some 200 degrees of freedom or more.
NEGLIGIBLE = 0.005
_FULL = 1 - 1e-6
# A contrast is carried by a cluster when no residual can show this share of its variance.
_CARRIED_FROM = 0.01
_MOST_CORRECTED, _ALWAYS_CORRECTED = 500, 0.25
_MOST_CROSSED = 2048
_MOST_CELLS = 4_000_000


def high_leverage_clusters(total_leverages: np.ndarray) -> np.ndarray:
    """Which clusters to correct one by one, given the trace of each share: all, if they are few."""
    chosen = total_leverages > _ALWAYS_CORRECTED
    if total_leverages.max() > NEGLIGIBLE:
        chosen[np.argsort(-total_leverages, kind="stable")[:_MOST_CORRECTED]] = True
    return chosen


def root_of(rows: np.ndarray) -> np.ndarray:
    """Orthogonal rows with the same cross-products, no more of them than their rank."""
    if len(rows) <= rows.shape[1]:
        values, vectors = np.linalg.eigh(rows @ rows.T)
        root = vectors.T @ rows
    else:
        values, vectors = np.linalg.eigh(rows.T @ rows)
        root = (vectors * np.sqrt(np.abs(values))).T
    return root[values > 1e-13 * values.max(initial=0.0)]


def _adjustments(root: np.ndarray) -> np.ndarray:
    """The eigenvalues of (I - A)^(-1/2), or 0 where the fit leaves the cluster no residual."""
    leverages = squared_norms(root)
    return (leverages < _FULL) / np.sqrt(1 - np.minimum(leverages, _FULL))


@saved("FewClusters")
class CR2(NamedTuple):
    """`whitener` is a root of the bread, and `covariance` is CR2 in whitened parameters.

    Rows `starts[g]:starts[g + 1]` of `roots` are the `root_of` a share. `n_pooled` more clusters
    weigh too little to be told apart. Whitened parameters may outnumber the others, by some that
    were estimated too but that no contrast involves.
    """

    whitener: Annotated[np.ndarray, "estimates, rank"]
    covariance: Annotated[np.ndarray, "rank, rank"]
    roots: Annotated[np.ndarray, "roots, rank"]
    starts: np.ndarray
    n_pooled: int

    @classmethod
    def of(
        cls, whitener: np.ndarray, roots: list[np.ndarray], scores: np.ndarray, pooled: np.ndarray
    ) -> "CR2 | None":
        """From whitened roots and scores; `pooled` are the other clusters' scores, already scaled.

        None where the correction is negligible.
        """
        stacked = np.concatenate(roots)
        if squared_norms(stacked).max(initial=0.0) <= NEGLIGIBLE:
            return None
        adjusted = np.array(
            [
                score + ((_adjustments(root) - 1) / squared_norms(root) * (root @ score)) @ root
                for root, score in zip(roots, scores, strict=True)
            ]
        )
        covariance = adjusted.T @ adjusted + pooled.T @ pooled
        return cls(whitener, covariance, stacked, np.cumsum([0, *map(len, roots)]), len(pooled))

    def errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By row: the standard error and degrees of freedom; NaN if one cluster carries it."""
        whitened = contrasts @ self.whitener
        variances = np.einsum("ij,ij->i", whitened @ self.covariance, whitened)
        lengths = np.linalg.norm(whitened, axis=1)
        df = np.where(lengths == 0, np.inf, np.nan)
        usable = np.flatnonzero(lengths > 0)
        cells = len(self.starts) * len(self.covariance)
        step = max(16, _MOST_CELLS // cells)
        for start in range(0, len(usable), step):
            rows = usable[start : start + step]
            directions = (whitened[rows] / lengths[rows, None]).T
            is_testable = self._hidden(directions).max(axis=0) < _CARRIED_FROM
            if is_testable.any():
                df[rows[is_testable]] = self._satterthwaite_df(directions[:, is_testable])
        return np.where(np.isnan(df), np.nan, np.sqrt(np.maximum(variances, 0.0))), df

    def test_covariance(self, contrasts: np.ndarray) -> tuple[np.ndarray, float]:
        """That under which Wald's statistic over the number of rows is F, with its `df`."""
        directions, lengths = np.linalg.qr((contrasts @ self.whitener).T)
        covariance, df = directions.T @ self.covariance @ directions, np.nan
        can_tell = not np.isnan(chi_squared(np.zeros(len(covariance)), covariance))
        if can_tell and self._hidden(directions).sum(axis=1).max() < _CARRIED_FROM:
            df = self._hotelling_df(directions) - len(covariance) + 1
        df = df if df > 0 else np.nan
        return lengths.T @ covariance @ lengths * (df + len(covariance) - 1) / df, df

    def _each_root(self) -> Iterator[np.ndarray]:
        return (self.roots[start:stop] for start, stop in pairwise(self.starts))

    def _hidden(self, directions: np.ndarray) -> np.ndarray:
        """By cluster and unit direction, the share of variance that has a leverage of 1."""
        full = np.flatnonzero(squared_norms(self.roots) >= _FULL)
        hidden = np.zeros((len(self.starts) - 1, directions.shape[1]))
        owners = np.searchsorted(self.starts, full, side="right") - 1
        np.add.at(hidden, owners, (self.roots[full] @ directions) ** 2)
        return hidden

    def _parts(self, directions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """By cluster: a root of the variance that it shows, and its loading on the fit.

        Two clusters' adjusted scores covary by minus the product of their loadings.
        """
        for root in self._each_root():
            adjustments, projected = _adjustments(root), root @ directions
            yield projected[adjustments > 0], (root.T * adjustments) @ projected

    def _satterthwaite_df(self, directions: np.ndarray) -> np.ndarray:
        visible, by_cluster = zip(*self._parts(directions), strict=True)
        shares = np.array([np.sum(part**2, axis=0) for part in visible])
        loadings = np.ascontiguousarray(np.transpose(by_cluster, (2, 0, 1)))
        across = loadings.transpose(0, 2, 1)
        products = loadings @ across if len(visible) < len(directions) else across @ loadings
        crossed = np.sum(products**2, axis=(1, 2)) - np.sum(
            np.sum(loadings**2, axis=2) ** 2, axis=1
        )
        total, squares = shares.sum(axis=0), np.sum(shares**2, axis=0) + crossed
        if self.n_pooled:
            rest = np.maximum(1 - total - self._hidden(directions).sum(axis=0), 0.0)
            total, squares = total + rest, squares + rest**2 / self.n_pooled
        return np.clip(total**2 / squares, 1, len(visible) + self.n_pooled - 1)

    def _hotelling_df(self, directions: np.ndarray) -> float:
        """Those of the Wishart distribution whose entries have the same total variance."""
        count = directions.shape[1]
        rest, variance, kept = np.eye(count), 0.0, []
        most = max(1, _MOST_CROSSED // count)
        for visible, loading in self._parts(directions):
            share = visible.T @ visible
            rest, variance = rest - share, variance + _wishart_variance(share)
            kept.append((np.vdot(loading, loading), loading))
            if len(kept) > most:  # what light clusters add together is of the second order
                del kept[min(range(len(kept)), key=lambda k: kept[k][0])]
        loadings = np.hstack([loading for _, loading in kept])
        for k, (_weight, loading) in enumerate(kept):  # with each earlier one, in both orders
            products = loadings[:, : k * count].T @ loading
            variance += 2 * _wishart_variance(products.reshape(k, count, count))
        if self.n_pooled:
            variance += _wishart_variance(rest) / self.n_pooled
        return min(count * (count + 1) / variance, len(self.starts) + self.n_pooled - 2)

    def check(self) -> None:
        if len(self.roots) != self.starts[-1]:
            raise ValueError("the clusters do not match their covariance")


def _wishart_variance(blocks: np.ndarray) -> float:
    """The sum of tr(P²) + tr(P)² over square blocks P."""
    traces = np.trace(blocks, axis1=-2, axis2=-1)
    return float(np.sum(blocks * blocks.swapaxes(-1, -2)) + np.sum(traces**2))
