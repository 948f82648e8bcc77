"""What k-means and hierarchical clustering share: the choice of k and the clusters' profile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import (
    NUMBER,
    WORD,
    Scaling,
    column_kinds,
    learn_scaling,
    sample_moments,
)
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.numerics.distances import count_distinct, squared_distances, squared_norms
from shrinkwood.numerics.grouping import by_first_appearance, group_sums
from shrinkwood.numerics.moments import cache_blocks
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.unsupervised.description import (
    Description,
    describe,
)
from shrinkwood.unsupervised.pca import PCA, refuse_few_complete_rows
from shrinkwood.unsupervised.supplementary import names_given

_SILHOUETTE_ROWS = 2000
_PROFILE_ROWS = 40


@dataclass(frozen=True)
class ClusterMap:
    """Rows on a plane: `points` has its two coordinates and `cluster`.

    `shares` of the variance are those of principal components; None for the variables themselves.
    """

    points: pd.DataFrame
    centers: pd.DataFrame
    shares: np.ndarray | None


class Clusterer(ClusterMixin, Model):
    """Clusters are numbered from 0, in the order in which their first rows come."""

    n_clusters: int | None = None
    standardize: bool = True
    max_clusters: int = 10
    missing: str = "drop"
    n_jobs: int | None = -1

    scaling_: Scaling = fitted("unit: columns")
    mean_: np.ndarray = fitted()
    total_ss_: float = fitted()
    inertia_: float = fitted()
    sizes_: np.ndarray = fitted("n_clusters_")
    selection_: pd.DataFrame | None = fitted()
    n_clusters_: int = fitted()
    labels_: np.ndarray = fitted("rows")
    scaled_centers_: np.ndarray = fitted("n_clusters_, columns")
    within_ss_: np.ndarray = fitted()

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(finds_clusters=True)

    def _nearest(self, matrix: Any) -> np.ndarray:
        """The cluster of each unscaled row."""
        raise NotImplementedError

    @property
    def _given_clusters(self) -> int | None:
        """The number of clusters, if the settings fix it."""
        return self.n_clusters

    def _scaled(self, sample: Sample) -> tuple[Any, range]:
        """The scaled rows, and the numbers of clusters to try."""
        check_choice("standardize", self.standardize, (True, False))
        check_integer("n_clusters", self.n_clusters, optional=True)
        check_integer("max_clusters", self.max_clusters, 2)
        given = self._given_clusters
        refuse_few_complete_rows(sample, given or 3)
        self.scaling_ = learn_scaling(sample, standardize=self.standardize, ddof=1)
        points = self.scaling_.apply(sample.matrix())
        distinct = count_distinct(points, given or self.max_clusters)
        distinct_text = (
            _("{count:,} distinct points", count=distinct)
            if distinct > 1
            else _("1 distinct point")
        )
        if given is None and (distinct < 2 or sample.n < 3):
            raise ShrinkwoodError(
                "There is no number of clusters to choose with {found} in {n:,} sample{s}."
                " Add rows or columns that vary.",
                found=distinct_text,
                n=sample.n,
                s="s" * (sample.n > 1),
            )
        if given is None:
            return points, range(2, min(distinct, sample.n - 1) + 1)
        if distinct < given:
            raise ShrinkwoodError(
                "{found}, {given:,} clusters requested (n_samples={n}). Ask for at most"
                " {distinct:,}.",
                found=distinct_text,
                given=given,
                n=sample.n,
                distinct=distinct,
            )
        return points, range(given, given + 1)

    def _keep_best(
        self,
        sample: Sample,
        points: Any,
        candidates: dict[int, np.ndarray],
        silhouette_rows: Callable[[int], np.ndarray],
        chosen: int | None = None,
    ) -> np.ndarray:
        """Keep the `chosen` labelling, or else the best. Returns the new order of its clusters.

        `silhouette_rows(count)` draws the rows on which silhouettes are measured.
        """
        weights = sample.weights_or_ones
        columns = sample_moments(sample)
        self.mean_ = columns.mean
        self.total_ss_ = float(columns.squares @ self.scaling_.multiplier**2)
        fits = {k: _within(points, weights, labels, k) for k, labels in candidates.items()}
        k, self.selection_ = min(candidates), None
        if self._given_clusters is None:
            rows = silhouette_rows(min(sample.n, _SILHOUETTE_ROWS))
            distances = np.sqrt(squared_distances(points[rows], points[rows]))
            np.fill_diagonal(distances, 0)
            widths = [silhouette(distances, c[rows], weights[rows]) for c in candidates.values()]
            k = chosen or list(candidates)[np.argmax(np.round(widths, 12))]
            inertias = [self.total_ss_, *(within.sum() for _, within in fits.values())]
            self.selection_ = pd.DataFrame(
                {"inertia": inertias, "silhouette": [np.nan, *widths]},
                pd.Index([1, *candidates], name="k"),
            )
        order = by_first_appearance(candidates[k], k)
        self.n_clusters_, self.labels_ = k, np.argsort(order)[candidates[k]]
        self.scaled_centers_, self.within_ss_ = (part[order] for part in fits[k])
        self.inertia_ = float(fits[k][1].sum())
        self.sizes_ = np.bincount(self.labels_, sample.counts)
        return order

    @property
    def at_max_clusters_(self) -> bool:
        """Whether the number chosen is the largest tried, so that more might fit better."""
        self._check_fitted()
        return self.selection_ is not None and self.n_clusters_ == self.max_clusters

    @property
    def centers_(self) -> pd.DataFrame:
        self._check_fitted()
        index = pd.RangeIndex(self.n_clusters_, name="cluster")
        return pd.DataFrame(self.scaling_.undo(self.scaled_centers_), index, self.design_.names)

    @partitionwise
    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row of `X`."""
        sample = self.protocol.read_new(X)
        return sample.expand_to_table(
            self._nearest(sample.matrix()) if sample.n else np.empty(0, np.intp)
        )

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and give each row's cluster; a row that was left out gets NaN."""
        sample = self._read_training(X, y, sample_weight)
        return sample.expand_to_table(self._fit_final(sample).labels_)

    def profile(self) -> pd.DataFrame:
        """A row per cluster: its `size`, each column's mean in its units, each level's share."""
        table = self.centers_.loc[:, column_kinds(self.design_) != WORD]
        table.insert(0, "size" if "size" not in table else "cluster size", self.sizes_, True)
        return table

    def words(self, n_words: int = 8) -> pd.DataFrame:
        """The words most typical of each cluster, for a formula with text().

        Columns: `cluster`, `word`, its mean `weight` there, and the `excess` over its mean in all
        rows, by which a cluster's words are ranked.
        """
        check_integer("n_words", n_words)
        centers = self.centers_.to_numpy()
        columns = np.flatnonzero(column_kinds(self.design_) == WORD)
        words = [word for v in self.design_.vocabularies.values() for word in v.words]
        if len(self.design_.vocabularies) > 1:
            words = [self.design_.names[j] for j in columns]
        excess = (centers - self.mean_)[:, columns]
        rows = [
            (cluster, words[j], centers[cluster, columns[j]], gains[j])
            for cluster, gains in enumerate(excess)
            for j in np.argsort(-gains.round(12), kind="stable")[:n_words]
            if gains[j] > 1e-12
        ]
        return pd.DataFrame(rows, columns=["cluster", "word", "weight", "excess"])

    def describe(
        self,
        data: Any,
        *,
        supplementary: str | list[str] | None = None,
        max_p_value: float = 0.05,
        repeats: int = 50,
        random_state: RandomState = 0,
        sample_weight: Any = None,
    ) -> Description:
        """The means and levels that mark each cluster of `data`, as FactoMineR's catdes.

        A row per trait: `cluster`, `variable`, `level`, its mean or share `in_cluster` and
        `overall`, the `share_of_level` that the cluster holds, `v_test`, `p_value` and the
        cluster's `stability`. The tests describe and do not prove, since the clusters were made to
        differ. The result's `clusters` has each one's size, stability and most typical rows.

        Args:
            supplementary: other columns to describe the clusters by.
            max_p_value: traits above it are left out; 1 keeps them all.
            repeats: how many resamples are clustered again, to measure stability.

        >>> import shrinkwood as sw
        >>> data = {"x": [1, 2, 3, 2, 11, 12, 13, 12]}
        >>> traits = sw.KMeans("~ x", n_clusters=2).fit(data).describe(data)
        >>> traits["v_test"].round(2).tolist(), traits.clusters["stable"].tolist()
        ([-2.62, 2.62], [True, True])
        """
        check_number("max_p_value", max_p_value, 0, 1)
        check_integer("repeats", repeats)
        sample = self.protocol.read_unscored(data, self._named_roles(), sample_weight)
        extra = [name for name in names_given(supplementary) if name not in self.design_.term_names]
        return describe(self, data, sample, extra, max_p_value, repeats, as_seed(random_state))

    def map(self, X: Any) -> ClusterMap:
        """The rows of `X` and their clusters, on two numbers or on two principal components."""
        sample = self.protocol.read_new(X)
        if sample.n < 2:
            raise ShrinkwoodError("A map of the clusters needs at least two complete rows.")
        shares = None
        if column_kinds(self.design_).tolist() == [NUMBER, NUMBER]:
            points = pd.DataFrame(sample.dense(), sample.labels, self.design_.names)
        else:
            count = min(2, len(self.design_.names))
            pca = PCA(n_components=count, standardize=self.standardize).protocol.fit_sample(sample)
            scores = np.pad(pca.protocol.transform_sample(sample), [(0, 0), (0, 2 - count)])
            points = pd.DataFrame(scores, sample.labels, ["PC1", "PC2"])
            shares = np.pad(pca.variance_["share"].to_numpy(), (0, 2 - count))
        labels = self._nearest(sample.matrix())
        centers = points.groupby(labels).mean().rename_axis("cluster")
        points.insert(2, "cluster", labels, allow_duplicates=True)
        return ClusterMap(points, centers, shares)

    def _why_that_many(self, width: float) -> str:
        return _("Their number has the largest mean silhouette, {width:z.2f}.", width=width)

    def _summary(self, method: str) -> Summary:
        self._check_fitted()
        explained = 1 - self.inertia_ / self.total_ss_ if self.total_ss_ else 0.0
        notes = [
            rows_line(self.n_rows_, self.n_dropped_),
            _(
                "The clusters account for {explained:.1%} of the sum of squares.",
                explained=explained,
            ),
        ]
        if self.selection_ is not None:
            width = self.selection_["silhouette"][self.n_clusters_]
            notes.append(self._why_that_many(width))
            if width <= 0.25:
                notes.append(_("That is low: the rows form no clearly separate groups."))
        if self.at_max_clusters_:
            notes.append(_("It is also the largest number tried: raise max_clusters to try more."))
        words = self.words().groupby("cluster")["word"].agg(", ".join).to_frame("typical words")
        profile = self.profile().T.add_prefix("cluster ")
        if len(profile) > _PROFILE_ROWS + 1:
            notes.append(
                _(
                    "The first {shown} of {count:,} columns; see profile().",
                    shown=_PROFILE_ROWS,
                    count=len(profile) - 1,
                )
            )
        title = _(
            "{method}, {k} cluster{s}",
            method=method,
            k=self.n_clusters_,
            s="s" * (self.n_clusters_ > 1),
        )
        return Summary(title, ["\n".join(notes), profile.head(_PROFILE_ROWS + 1), words])

    def _check_state(self) -> None:
        if self.n_clusters_ < 1 or self.scaled_centers_.dtype != np.float64:
            raise ShrinkwoodError("The clusters' centres do not match the columns.")


def _within(
    points: Any, weights: np.ndarray, labels: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean and sum of squares."""
    cluster_weight = np.bincount(labels, weights, k)
    centres = group_sums(points, labels, k, weights) / cluster_weight[:, None]
    if not isinstance(points, np.ndarray):
        squares = np.bincount(labels, weights * squared_norms(points), k)
        return centres, np.maximum(squares - cluster_weight * squared_norms(centres), 0)
    squared_residuals = [
        squared_norms(points[r] - centres.take(labels[r], 0)) for r in cache_blocks(points)
    ]
    return centres, np.bincount(labels, weights * np.concatenate(squared_residuals), k)


def silhouette(distances: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The mean of (b - a) / max(a, b): a is a row's mean distance to the rest of its cluster, b to
    the nearest other cluster (Rousseeuw 1987). A row alone in its cluster scores 0."""
    labels = np.unique(labels, return_inverse=True)[1]
    cluster_weight = np.bincount(labels, weights)
    if len(cluster_weight) < 2:
        return 0.0
    totals = group_sums(distances, labels, len(cluster_weight), weights)
    at_label = labels, np.arange(len(labels))
    rest_weight = cluster_weight[labels] - np.minimum(weights, 1)
    mean_within = totals[at_label] / np.where(rest_weight > 0, rest_weight, 1)
    totals[at_label] = np.inf
    mean_to_neighbour = (totals / cluster_weight[:, None]).min(axis=0)
    larger = np.maximum(mean_within, mean_to_neighbour)
    widths = np.divide(
        mean_to_neighbour - mean_within,
        larger,
        out=np.zeros(len(labels)),
        where=(rest_weight > 0) & (larger > 0),
    )
    return float(np.average(widths, weights=weights))
