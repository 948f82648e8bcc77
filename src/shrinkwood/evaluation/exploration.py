"""The analysis of a table without a response: principal components and clusters."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Clustering
from shrinkwood.audit.null_tables import normal_cloud, tables_without_groups
from shrinkwood.audit.screening import SetAside, screen
from shrinkwood.design.intake import as_table, training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.folds import subsample
from shrinkwood.unsupervised.kmeans import KMeans
from shrinkwood.unsupervised.pca import PCA, refuse_few_complete_rows

# Kaufman and Rousseeuw (1990) read a mean silhouette below this as no substantial structure.
_WEAK_SILHOUETTE = 0.25
_MOST_COMPONENTS = 20
_CLOUDS = 9
_CLOUD_ROWS = 2000
_NULL_TABLES = 19


@dataclass(frozen=True)
class Exploration:
    formula: str
    table: Table
    sample: Sample
    pca: Any
    kmeans: Any
    set_aside: list[SetAside]

    @property
    def frame(self) -> pd.DataFrame:
        """The rows that were used."""
        return self.table.frame.iloc[self.sample.rows]

    @property
    def silhouette(self) -> float:
        return float(self.kmeans.selection_.loc[self.kmeans.n_clusters_, "silhouette"])

    @cached_property
    def has_clusters(self) -> bool:
        """Whether k-means parts the rows better than it parts tables that have no groups."""
        # Between documents every distance is large, so even clear topics have low silhouettes.
        if self.sample.design.vocabularies:
            return self._beats_normal_clouds()
        is_apart = self.silhouette >= _WEAK_SILHOUETTE
        return is_apart and self._beats_normal_clouds() and self._beats_same_columns()

    def _beats_same_columns(self) -> bool:
        """Levels, short scales and long tails part well, whatever the rows have in common."""
        seed = self.kmeans.random_state
        sample = subsample(self.sample, _CLOUD_ROWS, seed)

        def share_within(rows: Sample) -> float:
            model = KMeans(n_clusters=self.kmeans.n_clusters_, random_state=seed, n_jobs=1)
            try:
                model.fit_sample(rows)
            except ShrinkwoodError:  # fewer distinct rows than clusters
                return 0.0
            return float(model.inertia_ / model.total_ss_)

        own, others = share_within(sample), tables_without_groups(sample, seed)
        return all(
            own < 0.97 * share_within(other) - 1e-12 for other in islice(others, _NULL_TABLES)
        )

    def _beats_normal_clouds(self) -> bool:
        """Clouds with the table's covariance, after Liu, Hayes, Nobel and Marron (2008)."""
        k, inertia = self.kmeans.n_clusters_, self.kmeans.selection_["inertia"]
        n, seed = min(self.sample.n, _CLOUD_ROWS), self.kmeans.random_state
        sdev = np.asarray(self.pca.sdev_)[: min(_MOST_COMPONENTS, n - 1)]

        def explained_in_cloud(index: int) -> float:
            cloud = normal_cloud(n, sdev, stream(seed, index))
            within = KMeans(n_clusters=k, standardize=False, random_state=seed).fit(cloud).inertia_
            return float(np.sum(sdev**2) - within)

        explained = (1 - inertia[k] / inertia[1]) * self.pca.total_variance_
        return bool(explained > 1.02 * max(map(explained_in_cloud, range(_CLOUDS))))

    def findings(self, new: Any = None) -> pd.DataFrame:
        analysis = (self.table, self.sample, self.set_aside, new)
        return findings_table(Clustering(*analysis, self.has_clusters, self.silhouette))


def explore(formula: str, data: Any, seed: int, n_jobs: int | None) -> Exploration:
    table = as_table(data)
    formula, set_aside = screen(formula, table, [], needs_complete_rows=True)
    sample = training_sample(formula, table.frame, task="unsupervised")
    if not sample.design.names:
        why = "".join(f" {found.describe()}" for found in set_aside[:1])
        raise ShrinkwoodError(f"The formula leaves no column to explore.{why}")
    refuse_few_complete_rows(sample, 3)
    is_wide = min(sample.n, len(sample.design.names)) > 10 * _MOST_COMPONENTS
    pca = PCA(formula, n_components=_MOST_COMPONENTS if is_wide else None).fit_final(sample)
    kmeans = KMeans(formula, random_state=seed, n_jobs=n_jobs).fit_final(sample)
    return Exploration(formula, table, sample, pca, kmeans, set_aside)
