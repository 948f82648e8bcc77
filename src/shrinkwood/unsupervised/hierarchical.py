"""Agglomerative clustering, on SciPy's linkage."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, column_kinds
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.numerics.distances import content_keys, squared_distances, squared_norms
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.unsupervised.clusterer import Clusterer
from shrinkwood.unsupervised.kmeans_search import WeightedPoints, descend
from shrinkwood.unsupervised.pca import PCA

LINKAGES = ("ward", "complete", "average", "single", "centroid")
_BYTES_PER_PAIR = 16  # the distances, and SciPy's working copy of them
_BLOCK_CELLS = 2**20
_MOST_ITERATIONS = 100
_GRAIN = 2**12  # in units of the last place: twelve digits remain


class Hierarchical(Clusterer):
    """Merge the two closest groups until one is left, then cut the tree; as R's hclust.

    Args:
        formula: one-sided, such as "~ ." or "~ text(report)".
        n_clusters: where to cut. None takes the largest mean silhouette, from 2 to `max_clusters`.
        linkage: "ward" (R's ward.D2), "complete", "average", "single" or "centroid".
        n_components: cluster on so many principal components, or on that share of the variance, as
            FactoMineR's HCPC. With Ward's linkage, k is then the one from 3 that most reduces the
            inertia left by k - 1, and k-means consolidates the clusters.
        standardize: whether numeric columns are divided by their standard deviation.
        max_gigabytes: the memory that the distances may take; 4 is about 22,000 rows.

    Attributes:
        labels_, centers_, inertia_, selection_: as for `KMeans`.
        heights_: the distance at each merge, in the order of the merges.
        linkage_matrix_: the tree in SciPy's format, over the rows used.

    A new row joins the cluster of the nearest training row, so the model keeps those rows.

    >>> import shrinkwood as sw
    >>> model = sw.Hierarchical("~ x", linkage="single", standardize=False)
    >>> model.fit({"x": [1, 2, 4, 11, 14]}).heights_
    array([1., 2., 3., 7.])
    >>> model.labels_
    array([0, 0, 0, 1, 1])
    """

    linkage: str = "ward"
    n_components: float | None = None
    max_gigabytes: float = 4.0

    row_names_: pd.Series = fitted()
    points_: np.ndarray | sparse.csr_array = fitted("rows, axes")
    _directions_: np.ndarray = fitted("columns, axes", optional=True)
    order_: np.ndarray = fitted("rows")
    linkage_matrix_: np.ndarray = fitted("rows - 1, 4")
    heights_: np.ndarray = fitted()

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit to a table (with a formula) or to a matrix."""
        return super().fit(X, y)

    def _fit(self, sample: Sample) -> None:
        check_choice("linkage", self.linkage, LINKAGES)
        self._check_size(sample)
        scaled, tried = self._scaled(sample)
        if self.n_components is not None:
            pca = PCA(n_components=self.n_components, standardize=self.standardize)
            pca.protocol.fit_sample(sample)
            self.scaling_, self._directions_ = pca.scaling_, pca.directions_
            scaled = self.scaling_.apply(sample.matrix())
        points = self._projected(scaled)
        # Among equal distances the first pair merges first, so the rows take a fixed order.
        keys = content_keys(scaled, column_kinds(sample.design) == LEVEL)
        order = np.argsort(keys, kind="stable")
        self.points_, self.order_ = points[order], order
        tree = hierarchy.linkage(_distances(self.points_, self.n_jobs), self.linkage)
        children = tree[:, :2].astype(np.intp)
        tree[:, :2] = np.where(children < sample.n, order[children % sample.n], children)
        self.linkage_matrix_, self.heights_ = tree, tree[:, 2].copy()
        self.row_names_ = pd.Series(sample.labels.map(str), dtype="str")
        candidates, chosen = {k: cut_tree(tree, k) for k in tried}, None
        if self._is_hcpc:
            chosen = _by_inertia_ratio(self.heights_, tried)
            candidates[chosen] = _consolidated(points, candidates[chosen], chosen)
        self._keep_best(
            sample,
            scaled,
            candidates,
            lambda count: order[np.arange(count) * sample.n // count],
            chosen,
        )

    @property
    def _is_hcpc(self) -> bool:
        return self.n_components is not None and self.linkage == "ward"

    def _projected(self, scaled: Any) -> Any:
        return scaled if self.n_components is None else scaled @ self._directions_

    def _why_that_many(self, width: float) -> str:
        if not self._is_hcpc:
            return super()._why_that_many(width)
        return _(
            "Their number gives the largest relative fall in inertia, with a mean silhouette of"
            " {width:z.2f}.",
            width=width,
        )

    def _check_size(self, sample: Sample) -> None:
        check_number("max_gigabytes", self.max_gigabytes, strict=True)
        if sample.weights is not None:
            raise ShrinkwoodError("Hierarchical takes no weights. Repeat the rows, or use KMeans.")
        if sample.n < 2:
            raise ShrinkwoodError("Hierarchical needs at least two rows, but has 1 sample.")
        gigabytes = _BYTES_PER_PAIR * sample.n * (sample.n - 1) / 2e9
        if gigabytes > self.max_gigabytes:
            raise ShrinkwoodError(
                "The distances between {n:,} rows would take {gigabytes:,.3g} GB of memory; the"
                " limit is max_gigabytes={max_gigabytes:g}. Use KMeans, which needs no such"
                " table, or cluster a sample of the rows and predict the others.",
                n=sample.n,
                gigabytes=gigabytes,
                max_gigabytes=self.max_gigabytes,
            )

    def cut(self, n_clusters: int) -> np.ndarray:
        """The cluster of each row used, had the tree been cut into `n_clusters`."""
        self._check_fitted()
        check_integer("n_clusters", n_clusters)
        distinct = 1 + np.count_nonzero(self.heights_)
        if n_clusters > distinct:
            raise ShrinkwoodError(
                "{distinct:,} distinct points, {n_clusters:,} clusters requested. Ask for fewer.",
                distinct=distinct,
                n_clusters=n_clusters,
            )
        return pd.factorize(cut_tree(self.linkage_matrix_, n_clusters))[0]

    def _nearest(self, matrix: Any) -> np.ndarray:
        norms = squared_norms(self.points_)

        def nearest(rows: slice) -> np.ndarray:
            points = self._projected(self.scaling_.apply(matrix[rows]))
            squares = squared_distances(points, self.points_, norms)
            is_nearest = squares <= squares.min(axis=1, keepdims=True) + 1e-14 * norms.max()
            return is_nearest.argmax(axis=1)

        blocks = row_blocks(matrix.shape[0], 1 + _BLOCK_CELLS // len(norms))
        neighbours = np.concatenate(thread_map(nearest, blocks, n_jobs=self.n_jobs))
        return self.labels_[self.order_[neighbours]]

    def summary(self) -> Summary:
        """How well the clusters fit, their profile and, for text, their words."""
        return self._summary(_("Hierarchical clustering ({linkage} linkage)", linkage=self.linkage))

    def _check_state(self) -> None:
        super()._check_state()
        is_order = np.array_equal(np.sort(self.order_), np.arange(len(self.order_)))
        if not (is_order and hierarchy.is_valid_linkage(self.linkage_matrix_)):
            raise ShrinkwoodError("The tree does not match its rows.")


def _by_inertia_ratio(heights: np.ndarray, tried: range) -> int:
    """The k whose inertia is the least share of that of k - 1, from 3 to half the rows."""
    usual = np.array([k for k in tried if 3 <= k <= round((len(heights) + 1) / 2)])
    if not len(usual):
        return tried[0]
    inertias = np.cumsum(heights**2)[::-1]  # twice those of 1, 2, ... clusters
    return int(usual[np.argmin(inertias[usual - 1] / inertias[usual - 2])])


def _consolidated(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """By k-means from the clusters' means."""
    centres = group_sums(points, labels, k) / np.bincount(labels)[:, None]
    data = WeightedPoints(points, np.ones(len(points)))
    return descend(data, centres, _MOST_ITERATIONS, 0.0).labels


def _distances(points: Any, n_jobs: int | None) -> np.ndarray:
    """Between each pair of rows, condensed.

    The last digits are dropped, so that round-off does not decide between equal distances.
    """
    n = points.shape[0]
    distances, norms = np.empty(n * (n - 1) // 2), squared_norms(points)

    def fill(rows: slice) -> None:
        later = slice(rows.start, n)
        if isinstance(points, np.ndarray):
            block = cdist(points[rows], points[later])
        else:
            squares = squared_distances(points[rows], points[later], norms[later])
            block = np.sqrt(np.where(squares < 1e-14 * norms[rows, None], 0, squares))
        bits = block.view(np.int64)
        bits += _GRAIN // 2
        bits &= -_GRAIN
        for i, row in enumerate(block, rows.start):
            start = i * (2 * n - i - 1) // 2
            distances[start : start + n - i - 1] = row[i + 1 - rows.start :]

    thread_map(fill, row_blocks(n, 64), n_jobs=n_jobs if n > 500 else 1)
    return distances


def cut_tree(tree: np.ndarray, k: int) -> np.ndarray:
    """The groups before the last k - 1 merges; heights cannot tell, since centroids' can fall."""
    n = len(tree) + 1
    children = tree[: n - k, :2].astype(np.intp).ravel()
    parents = np.repeat(np.arange(n, 2 * n - k), 2)
    links = sparse.csr_array((np.ones(len(children)), (children, parents)), (2 * n - k,) * 2)
    return connected_components(links, directed=False)[1][:n].astype(np.intp)
