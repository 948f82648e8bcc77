"""k-means clustering."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, listed
from shrinkwood.estimator.base import ModelProtocol
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.moments import cache_blocks
from shrinkwood.numerics.seeds import RandomState, stream
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import parallel_map, thread_map
from shrinkwood.unsupervised.clusterer import Clusterer
from shrinkwood.unsupervised.kmeans_search import (
    KMeansSolution,
    WeightedPoints,
    best_clustering,
    iterate,
    label_unscaled,
    nearest_centres,
)

_WEIGHTS_CHANGE_DRAWS = "Weights change the random starts, and row order numbers the clusters."


class KMeans(Clusterer):
    """The k groups with the least sum of squared distances to their own means.

    Args:
        formula: one-sided, such as "~ ." or "~ text(report)".
        n_clusters: k. None takes the largest mean silhouette, from 2 to `max_clusters`.
        standardize: whether numeric columns are divided by their standard deviation.
        n_init: how many k-means++ starts to compare.
        init: the first centres, a row each, in the columns' own units. Plain Lloyd iterations run
            from them, with no other start, and the clusters keep their order.

    Attributes:
        labels_: the cluster of each row used.
        centers_: cluster by column, in the original units.
        inertia_: the within-cluster sum of squares of the scaled columns, out of `total_ss_`.
        selection_: by k, `inertia` and `silhouette`; None if `n_clusters` was given.
        history_: with `init`, the centres and the inertia at each iteration.

    >>> import shrinkwood as sw
    >>> model = sw.KMeans("~ x").fit({"x": [1, 2, 3, 11, 12, 13]})
    >>> model.profile()
             size     x
    cluster
    0           3   2.0
    1           3  12.0
    """

    init: Any = None
    n_init: int = 10
    max_iter: int = 300
    weights: str | None = None
    random_state: RandomState = 0

    n_iter_: int = fitted()
    _step_centers_: np.ndarray = fitted(optional=True)
    _step_sizes_: np.ndarray = fitted(optional=True)
    _step_inertia_: np.ndarray = fitted(optional=True)

    _expected_failed_checks: ClassVar[dict[str, str]] = {
        "check_sample_weight_equivalence_on_dense_data": _WEIGHTS_CHANGE_DRAWS,
        "check_sample_weight_equivalence_on_sparse_data": _WEIGHTS_CHANGE_DRAWS,
    }

    @property
    def protocol(self) -> "KMeansProtocol":
        return KMeansProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(uses_scheduler=self.init is None)

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return () if self.init is None else ("n_init", "max_clusters")

    @property
    def _given_clusters(self) -> int | None:
        return self.n_clusters if self.init is None else len(self._first_centres())

    def _fit(self, sample: Sample) -> None:
        check_integer("n_init", self.n_init)
        check_integer("max_iter", self.max_iter)
        points, tried = self._scaled(sample)
        weights = np.array(sample.weights_or_ones)
        if self.init is not None:
            self._fit_from_centres(sample, WeightedPoints(points, weights))
            return
        seed = self._seed()
        settings = {
            "n_init": self.n_init,
            "max_iter": int(self.max_iter),
            "seed": seed,
            "n_jobs": self.n_jobs,
        }
        clusterings = parallel_map(
            _search, tried[::-1], WeightedPoints(points, weights), settings, n_jobs=self.n_jobs
        )[::-1]
        candidates = {
            k: clustering.labels
            for k, clustering in zip(tried, clusterings, strict=True)
            if np.bincount(clustering.labels, minlength=k).all()
        }
        if not candidates:
            raise ShrinkwoodError(
                "Fewer than {tried:,} points differ by more than round-off, beside the spread of"
                " the whole table. Ask for fewer clusters, or leave out its extreme rows.",
                tried=tried[0],
            )
        order = self._keep_best(
            sample, points, candidates, lambda count: stream(seed).choice(sample.n, count, False)
        )
        best = clusterings[tried.index(self.n_clusters_)]
        self.n_iter_ = best.n_iter
        if best.n_iter >= self.max_iter:  # the labels follow these centres, not their own means
            self.scaled_centers_ = best.centres[order]

    def _first_centres(self) -> np.ndarray:
        """`init`, checked. A table gives its columns by name."""
        init, names = self.init, self.design_.names
        error = ShrinkwoodError(
            "init needs a row per cluster, with a number for each of {names}. Leave it out for"
            " k-means++ starts.",
            names=listed(names),
        )
        try:
            if isinstance(init, pd.DataFrame | dict):
                init = pd.DataFrame(init).rename(columns=str)
                init = init[names] if self.design_.by_name else init
            centres = np.array(init, np.float64)
        except (KeyError, TypeError, ValueError):
            raise error from None
        centres = centres[:, None] if centres.ndim == len(names) == 1 else centres
        if centres.shape[1:] != (len(names),) or not (len(centres) and np.isfinite(centres).all()):
            raise error
        if self.n_clusters not in (None, len(centres)):
            raise ShrinkwoodError(
                "init has {count:,} centres, but n_clusters={n_clusters}. Leave n_clusters out.",
                count=len(centres),
                n_clusters=self.n_clusters,
            )
        return centres

    def _fit_from_centres(self, sample: Sample, data: WeightedPoints) -> None:
        start = as_dense(self.scaling_.apply(self._first_centres()))
        clustering, history = iterate(data, np.ascontiguousarray(start), self.max_iter)
        if not history.sizes[-1].all():
            raise ShrinkwoodError(
                "Cluster {cluster} ends with no row. Start its centre nearer the rows, and apart"
                " from the other centres.",
                cluster=history.sizes[-1].argmin(),
            )
        order = self._keep_best(sample, data.points, {len(start): clustering.labels}, np.arange)
        init_order = np.argsort(order)
        self.labels_, self.scaled_centers_, self.n_iter_ = (
            clustering.labels,
            clustering.centres,
            clustering.n_iter,
        )
        self.within_ss_, self.sizes_ = self.within_ss_[init_order], self.sizes_[init_order]
        self._step_centers_, self._step_sizes_, self._step_inertia_ = history

    @property
    def history_(self) -> pd.DataFrame:
        """By `iteration` and `cluster`: the centre, its `size` in rows, and the total `inertia`.

        Iteration 0 holds the given centres. At each later one they move to the means of their rows,
        and each row then joins the nearest; at the last, no row changes cluster.

        >>> import shrinkwood as sw
        >>> sw.KMeans("~ x", init=[1, 2], standardize=False).fit({"x": [1, 2, 6]}).history_
                             x  size  inertia
        iteration cluster
        0         0        1.0     1     16.0
                  1        2.0     2     16.0
        1         0        1.0     2      5.0
                  1        4.0     1      5.0
        2         0        1.5     2      0.5
                  1        6.0     1      0.5
        """
        self._check_fitted()
        if "_step_centers_" not in vars(self):
            raise AttributeError("Only a KMeans that was given init has a history_.")
        count, k, p = self._step_centers_.shape
        index = pd.MultiIndex.from_product([range(count), range(k)], names=["iteration", "cluster"])
        centres = self.scaling_.undo(self._step_centers_.reshape(-1, p))
        totals = {"size": self._step_sizes_.ravel(), "inertia": self._step_inertia_.repeat(k)}
        parts = pd.DataFrame(centres, index, self.design_.names), pd.DataFrame(totals, index)
        return pd.concat(parts, axis=1)

    def _labels_at(self, iteration: int, sample: Sample) -> np.ndarray:
        """Each row's cluster at an iteration of `history_`."""
        points = self.scaling_.apply(sample.matrix())
        return nearest_centres(points, self._step_centers_[iteration])[0]

    def _nearest(self, matrix: Any) -> np.ndarray:
        scaling, centres = self.scaling_, self.scaled_centers_
        offset = np.abs(scaling.centre * scaling.multiplier).max()
        is_direct = isinstance(matrix, np.ndarray) and offset < 100 * np.abs(centres).max()

        def label(rows: slice) -> np.ndarray:
            if is_direct:
                return label_unscaled(matrix[rows], scaling, centres)
            return nearest_centres(scaling.apply(matrix[rows]), centres)[0]

        blocks = cache_blocks(matrix, least=16_384 if is_direct else 256)
        return np.concatenate(thread_map(label, blocks, n_jobs=self.n_jobs))

    def summary(self) -> Summary:
        """How well the clusters fit, their profile and, for text, their words."""
        return self._summary(_("k-means"))


class KMeansProtocol(ModelProtocol[KMeans]):
    def labels_at(self, iteration: int, sample: Sample) -> np.ndarray:
        return self._model._labels_at(iteration, sample)


def _search(data: WeightedPoints, settings: dict[str, Any], k: int) -> KMeansSolution:
    return best_clustering(data, k, **settings)
