"""The analysis of a table without a response: principal components and clusters."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from shrinkwood.design.intake import as_table, training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, number
from shrinkwood.unsupervised import PCA, KMeans
from shrinkwood.validation.findings import (
    Finding,
    dropped_rows,
    extrapolation,
    findings_table,
    identifiers,
)
from shrinkwood.validation.screening import SetAside, screen

# Kaufman and Rousseeuw (1990) read a mean silhouette below this as no substantial structure.
_WEAK_SILHOUETTE = 0.25
_MOST_COMPONENTS = 20


@dataclass(frozen=True)
class Exploration:
    formula: str
    frame: pd.DataFrame
    sample: Sample
    pca: Any
    kmeans: Any
    set_aside: list[SetAside]

    @property
    def silhouette(self) -> float:
        return float(self.kmeans.selection_.loc[self.kmeans.n_clusters_, "silhouette"])

    def findings(self, new: Any = None) -> pd.DataFrame:
        found = [] if new is None else list(extrapolation(self.sample, new))
        # Between documents every distance is large, so even clear topics have low silhouettes.
        if self.silhouette < _WEAK_SILHOUETTE and not self.sample.design.vocabularies:
            message = _(
                "The clusters overlap heavily (mean silhouette {silhouette}, where clear groups"
                " reach 0.5). They are convenient slices of one cloud, not natural groups.",
                silhouette=number(self.silhouette, 2),
            )
            found.append(Finding("no_better_than_baseline", [], message))
        return findings_table([*found, *identifiers(self.set_aside), *dropped_rows(self.sample)])


def explore(formula: str, data: Any, seed: int, n_jobs: int | None) -> Exploration:
    table = as_table(data)
    formula, set_aside = screen(formula, table, [])
    sample = training_sample(formula, table.frame, task="unsupervised")
    if not sample.design.names:
        why = "".join(f" {found.describe()}" for found in set_aside[:1])
        raise ShrinkwoodError(f"The formula leaves no column to explore.{why}")
    is_wide = min(sample.n, len(sample.design.names)) > 10 * _MOST_COMPONENTS
    pca = PCA(formula, n_components=_MOST_COMPONENTS if is_wide else None)._fit_table(sample)
    kmeans = KMeans(formula, random_state=seed, n_jobs=n_jobs)._fit_table(sample)
    return Exploration(formula, table.frame.iloc[sample.rows], sample, pca, kmeans, set_aside)
