"""k-means clustering."""

from typing import Any, ClassVar

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.declared import fitted
from shrinkwood.numerics.moments import cache_blocks
from shrinkwood.numerics.seeds import RandomState, stream
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.threads import parallel_map, thread_map
from shrinkwood.unsupervised.clusterer import Clusterer
from shrinkwood.unsupervised.partition import (
    Cloud,
    Partition,
    best_partition,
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

    Attributes:
        labels_: the cluster of each row used.
        centers_: cluster by column, in the original units.
        inertia_: the within-cluster sum of squares of the scaled columns, out of `total_ss_`.
        selection_: by k, `inertia` and `silhouette`; None if `n_clusters` was given.

    >>> import shrinkwood as sw
    >>> model = sw.KMeans("~ x").fit({"x": [1, 2, 3, 11, 12, 13]})
    >>> model.profile()
             size     x
    cluster
    0           3   2.0
    1           3  12.0
    """

    n_init: int = 10
    max_iter: int = 300
    weights: str | None = None
    random_state: RandomState = 0

    n_iter_: int = fitted()

    uses_scheduler = True
    expected_failed_checks: ClassVar[dict[str, str]] = {
        "check_sample_weight_equivalence_on_dense_data": _WEIGHTS_CHANGE_DRAWS,
        "check_sample_weight_equivalence_on_sparse_data": _WEIGHTS_CHANGE_DRAWS,
    }

    def _fit(self, sample: Sample) -> None:
        check_integer("n_init", self.n_init)
        check_integer("max_iter", self.max_iter)
        points, tried = self._scaled(sample)
        weights = np.ones(sample.n) if sample.weights is None else np.array(sample.weights)
        seed = self._seed()
        settings = {
            "n_init": self.n_init,
            "max_iter": int(self.max_iter),
            "seed": seed,
            "n_jobs": self.n_jobs,
        }
        found = parallel_map(
            _search, tried[::-1], Cloud(points, weights), settings, n_jobs=self.n_jobs
        )[::-1]
        candidates = {
            k: partition.labels
            for k, partition in zip(tried, found, strict=True)
            if np.bincount(partition.labels, minlength=k).all()
        }
        if not candidates:
            raise ShrinkwoodError(
                f"Fewer than {tried[0]:,} points differ by more than round-off, beside the spread"
                " of the whole table. Ask for fewer clusters, or leave out its extreme rows."
            )
        order = self._keep_best(
            sample, points, candidates, lambda count: stream(seed).choice(sample.n, count, False)
        )
        best = found[tried.index(self.n_clusters_)]
        self.n_iter_ = best.n_iter
        if best.n_iter >= self.max_iter:  # the labels follow these centres, not their own means
            self.scaled_centers_ = best.centres[order]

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
        return self._summary("k-means")


def _search(cloud: Cloud, settings: dict[str, Any], k: int) -> Partition:
    return best_partition(cloud, k, **settings)
