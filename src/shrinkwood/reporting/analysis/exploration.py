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
from shrinkwood.design.frames.table import Table, as_table
from shrinkwood.design.intake import training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.folds import subsample
from shrinkwood.unsupervised.description import Description
from shrinkwood.unsupervised.kmeans import KMeans
from shrinkwood.unsupervised.pca import PCA, refuse_few_complete_rows

# Kaufman and Rousseeuw (1990) read a mean silhouette below this as no substantial structure.
_WEAK_SILHOUETTE = 0.25
_MOST_COMPONENTS = 20
_NORMAL_DRAWS = 9
_NULL_ROWS = 2000
_NULL_TABLES = 19
_SHUFFLES = 39
_LONGEST_NAME = 60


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
        """The rows that were used, under their names if they have any, else counted from 1."""
        frame = self.table.frame.iloc[self.sample.rows]
        if not self.has_row_names:
            return frame.set_axis(self.table.row_numbers(self.sample.rows))
        return frame.set_axis(self._row_names.iloc[self.sample.rows].tolist())

    @property
    def has_row_names(self) -> bool:
        return not self._row_names.empty

    @cached_property
    def _row_names(self) -> pd.Series:
        """An index of labels, else the first unused column of words that tells the rows apart."""
        used, index = self.sample.design.schema.sources(), self.table.frame.index
        unused = (self.table.series(name) for name in self.table.names if name not in used)
        for names in (index.to_series(), *unused):
            is_text = pd.api.types.infer_dtype(names, skipna=False) == "string"
            if is_text and names.is_unique and names.str.len().max() <= _LONGEST_NAME:
                return names
        return pd.Series()

    @cached_property
    def parallel(self) -> pd.DataFrame:
        seed = self.kmeans.random_state
        return self.pca.parallel_analysis(self.frame, repeats=_SHUFFLES, random_state=seed)

    @property
    def n_axes(self) -> int:
        """How many components beat chance."""
        return int(self.parallel["keep"].sum())

    @cached_property
    def description(self) -> Description:
        return self.kmeans.describe(self.frame, random_state=self.kmeans.random_state)

    @property
    def unstable(self) -> list[int]:
        return np.flatnonzero(~self.description.clusters["stable"]).tolist()

    @property
    def silhouette(self) -> float:
        return float(self.kmeans.selection_.loc[self.kmeans.n_clusters_, "silhouette"])

    @cached_property
    def has_clusters(self) -> bool:
        """Whether k-means parts the rows better than tables without groups, and stably in part."""
        # Between documents every distance is large, so even clear topics have low silhouettes.
        is_text = bool(self.sample.design.vocabularies)
        return (
            (is_text or self.silhouette >= _WEAK_SILHOUETTE)
            and self._beats_normal_clouds()
            and (is_text or self._beats_same_columns())
            and len(self.unstable) < self.kmeans.n_clusters_
        )

    def _beats_same_columns(self) -> bool:
        """Levels, short scales and long tails part well, whatever the rows have in common."""
        seed = self.kmeans.random_state
        sample = subsample(self.sample, _NULL_ROWS, seed)

        def share_within(rows: Sample) -> float:
            model = KMeans(n_clusters=self.kmeans.n_clusters_, random_state=seed, n_jobs=1)
            try:
                model.protocol.fit_sample(rows)
            except ShrinkwoodError:  # fewer distinct rows than clusters
                return 0.0
            return float(model.inertia_ / model.total_ss_)

        observed, null_tables = share_within(sample), tables_without_groups(sample, seed)
        return all(
            observed < 0.97 * share_within(null_table) - 1e-12
            for null_table in islice(null_tables, _NULL_TABLES)
        )

    def _beats_normal_clouds(self) -> bool:
        """Clouds with the table's covariance, after Liu, Hayes, Nobel and Marron (2008)."""
        k, inertia = self.kmeans.n_clusters_, self.kmeans.selection_["inertia"]
        n, seed = min(self.sample.n, _NULL_ROWS), self.kmeans.random_state
        pca = self.pca
        if self.sample.design.schema.levels:  # k-means does not weigh levels, as PCA does
            points = self.kmeans.scaling_.apply(self.sample.matrix())
            pca = PCA(n_components=pca.n_components, standardize=False).fit(points)
        sdev = np.asarray(pca.sdev_)[: min(_MOST_COMPONENTS, n - 1)]

        def explained_in_cloud(index: int) -> float:
            cloud = normal_cloud(n, sdev, stream(seed, index))
            within = KMeans(n_clusters=k, standardize=False, random_state=seed).fit(cloud).inertia_
            return float(np.sum(sdev**2) - within)

        explained = (1 - inertia[k] / inertia[1]) * pca.total_variance_
        return bool(explained > 1.02 * max(map(explained_in_cloud, range(_NORMAL_DRAWS))))

    def findings(self, new: Any = None) -> pd.DataFrame:
        analysis = (self.table, self.sample, self.set_aside, new)
        return findings_table(Clustering(*analysis, self.has_clusters, self.silhouette))


def explore(formula: str, data: Any, seed: int, n_jobs: int | None) -> Exploration:
    table = as_table(data)
    formula, set_aside = screen(formula, table, [], needs_complete_rows=True)
    sample = training_sample(formula, table.frame, task="unsupervised")
    if not sample.design.names:
        why = "".join(f" {aside.describe()}" for aside in set_aside[:1])
        raise ShrinkwoodError("The formula leaves no column to explore.{why}", why=why)
    refuse_few_complete_rows(sample, 3)
    is_wide = min(sample.n, len(sample.design.names)) > 10 * _MOST_COMPONENTS
    pca = PCA(formula, n_components=_MOST_COMPONENTS if is_wide else None).protocol.fit_final(
        sample
    )
    kmeans = KMeans(formula, random_state=seed, n_jobs=n_jobs).protocol.fit_final(sample)
    return Exploration(formula, table, sample, pca, kmeans, set_aside)
