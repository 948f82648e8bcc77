"""What marks each cluster, by Lebart's v-tests, and how well it survives resampling."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.base import clone

from shrinkwood.design.complete_rows import NoRowsError
from shrinkwood.design.frames.table import as_table
from shrinkwood.design.intake import training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, column_kinds, sample_moments
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.numerics.distances import count_distinct, squared_distances
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.moments import std_of
from shrinkwood.numerics.seeds import stream
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.unsupervised.supplementary import ratio
from shrinkwood.unsupervised.wording import split_names

if TYPE_CHECKING:
    from shrinkwood.unsupervised.clusterer import Clusterer

# Hennig (2008) takes a mean Jaccard index of 0.75 or more for a valid, stable cluster.
STABLE_FROM = 0.75
_RESAMPLED_ROWS = 2000
_LEAST_PER_CLUSTER = 20
_TRAITS_PRINTED = 12
_TYPICAL_ROWS = 5


def caution() -> str:
    return _(
        "These tests describe and do not prove: the clusters were made to differ on these very"
        " variables, so their v-tests would be large even in a table without groups."
    )


def instability(cluster: int) -> str:
    return _(
        "Cluster {label} is unstable: it changes too much when the rows are resampled, so do not"
        " read it as a group.",
        label=cluster,
    )


class Description(PrintsSummary, pd.DataFrame):
    """The table of traits, which prints cluster by cluster. Any part of it is a plain DataFrame.

    Attributes:
        clusters: by cluster, its `size`, `stability`, whether it is `stable`, and `typical_rows`.
    """

    _metadata: ClassVar[list[str]] = ["clusters"]
    clusters: pd.DataFrame

    def strongest(self, cluster: int, count: int) -> pd.DataFrame:
        """The `count` traits of one cluster with the largest v-tests, of either sign."""
        traits = self[self["cluster"] == cluster]
        return traits[
            traits["v_test"].abs().round(9).rank(method="first", ascending=False) <= count
        ]

    def summary(self) -> Summary:
        """Each stable cluster's typical rows and strongest traits."""
        blocks: list[Any] = [caution()]
        for cluster, about in zip(self.clusters.index, self.clusters.itertuples(), strict=True):
            lines = [
                _(
                    "Cluster {cluster}: size {size:,g}, stability {stability:.2f}.",
                    cluster=cluster,
                    size=about.size,
                    stability=about.stability,
                )
            ]
            if not about.stable:
                blocks.append(f"{lines[0]}\n{instability(cluster)}")
                continue
            lines.append(
                _("Most typical rows: {names}.", names=", ".join(map(str, about.typical_rows)))
            )
            traits, total = self.strongest(cluster, _TRAITS_PRINTED), sum(self.cluster == cluster)
            if not total:
                lines.append(_("No trait marks it."))
            elif len(traits) < total:
                lines.append(
                    _(
                        "The {count} strongest of its {total:,} traits:",
                        count=len(traits),
                        total=total,
                    )
                )
            traits = traits.set_index(["variable", "level"])
            blocks += ["\n".join(lines), traits[["in_cluster", "overall", "v_test", "p_value"]]]
        return Summary(_("What marks each cluster"), blocks)


def describe(
    model: "Clusterer",
    data: Any,
    sample: Sample,
    supplementary: list[str],
    max_p_value: float,
    repeats: int,
    seed: int,
) -> Description:
    """`sample` holds the usable rows of `data`."""
    if sample.n < 2:
        raise ShrinkwoodError("Describing clusters needs at least two complete rows.")
    labels, k = model._nearest(sample.matrix()), model.n_clusters_
    extra = (_one_column(data, name, sample) for name in supplementary)
    parts = [
        traits_of(sample, labels, k),
        *(traits_of(column, labels[column.rows], k) for column in extra),
    ]
    traits = pd.concat(parts)
    traits = traits[traits["p_value"] <= max_p_value]
    traits = traits.iloc[np.lexsort([-traits["v_test"].round(9), traits["cluster"]])]
    stability = _stability(model, sample, labels, repeats, seed)
    description = Description(traits.assign(stability=stability[traits["cluster"]]))
    description.index = pd.RangeIndex(len(description))
    columns = {
        "size": np.bincount(labels, sample.counts, k),
        "stability": stability,
        "stable": stability.round(2) >= STABLE_FROM,
        "typical_rows": _typical_rows(model, sample, labels),
    }
    description.clusters = pd.DataFrame(columns, pd.RangeIndex(k, name="cluster"))
    return description


def _one_column(data: Any, name: str, sample: Sample) -> Sample:
    """A column of the table, in those of the sample's rows that have it."""
    frame = as_table(data).series(name).iloc[sample.rows].to_frame(name)
    try:
        return training_sample("~ .", frame, task="unsupervised", sample_weight=sample.weights)
    except NoRowsError:
        raise ShrinkwoodError(
            "The supplementary variable {name!r} has no value in the rows used.", name=name
        ) from None


def _typical_rows(model: "Clusterer", sample: Sample, labels: np.ndarray) -> list[list[Any]]:
    """For each cluster, the names of the rows nearest its centre."""
    squares = squared_distances(model.scaling_.apply(sample.matrix()), model.scaled_centers_)
    to_centre = squares[np.arange(sample.n), labels] / (squares.max() or 1)
    order = np.argsort(to_centre.round(14), kind="stable")
    return [
        sample.labels[order[labels[order] == cluster][:_TYPICAL_ROWS]].tolist()
        for cluster in range(model.n_clusters_)
    ]


def traits_of(sample: Sample, labels: np.ndarray, k: int) -> pd.DataFrame:
    """Every column in every cluster, tested against as many rows drawn without replacement."""
    weights = sample.weights_or_ones
    total, overall, squares = sample_moments(sample)
    sizes = np.bincount(labels, weights, k)[:, None]
    sums = group_sums(sample.matrix(), labels, k, weights)
    means = ratio(sums, sizes)
    others = np.where(sizes < total * (1 - 1e-12), total - sizes, 0)
    std_errors = std_of(squares / total, overall) * np.sqrt(ratio(others, sizes * (total - 1)))
    v_tests = ratio(means - overall, std_errors)
    is_level = column_kinds(sample.design) == LEVEL
    log_p = _log_mid_p(sums[:, is_level], sizes, overall[is_level] * total, total)
    v_tests[:, is_level] = -np.sign(v_tests[:, is_level]) * special.ndtri_exp(log_p)
    variables, levels = split_names(sample.design)
    return pd.DataFrame(
        {
            "cluster": np.repeat(np.arange(k), len(overall)),
            "variable": variables * k,
            "level": levels * k,
            "in_cluster": means.ravel(),
            "overall": np.tile(overall, k),
            "share_of_level": np.where(is_level, ratio(sums, overall * total), np.nan).ravel(),
            "v_test": v_tests.ravel(),
            "p_value": 2 * special.ndtr(-np.abs(v_tests.ravel())),
        }
    )


def _log_mid_p(*counts: Any) -> np.ndarray:
    """The smaller hypergeometric tail, with half of the count's own probability."""
    observed, size, level_count, total = np.broadcast_arrays(*map(np.round, counts))
    # Weights are rounded one by one, which can leave the possible range.
    observed = np.clip(
        observed, np.maximum(size + level_count - total, 0), np.minimum(size, level_count)
    )
    distribution = stats.hypergeom(total, level_count, size)
    log_half_mass = distribution.logpmf(observed) - np.log(2)
    with np.errstate(divide="ignore"):
        log_tail = np.log(np.minimum(distribution.cdf(observed - 1), distribution.sf(observed)))
    underflows = log_half_mass < -600  # the tail underflows; its logarithm is slower, but does not
    x, distribution = (
        observed[underflows],
        stats.hypergeom(total[underflows], level_count[underflows], size[underflows]),
    )
    log_tail[underflows] = np.minimum(distribution.logcdf(x - 1), distribution.logsf(x))
    return np.asarray(np.logaddexp(log_half_mass, log_tail))


def _stability(
    model: "Clusterer", sample: Sample, labels: np.ndarray, repeats: int, seed: int
) -> np.ndarray:
    """Each cluster's mean Jaccard index with its closest match in a resample (Hennig 2007).

    A row that is drawn twice counts once.
    """
    points, k = model.scaling_.apply(sample.matrix()), model.n_clusters_
    refit = clone(model.protocol.as_fitted())
    if (
        "init" in model.protocol.setting_names()
    ):  # from the same centres, any cluster would come back
        refit.set_params(init=None)
    n, sizes = len(labels), np.bincount(labels, minlength=k)
    # A large table is thinned, but not its small clusters, which would vanish.
    rates = np.clip(_LEAST_PER_CLUSTER / sizes[labels], min(_RESAMPLED_ROWS / n, 1), 1)
    jaccard_sums, n_resamples = np.zeros(k), np.zeros(k)
    for index in range(repeats):
        rows = np.flatnonzero(stream(seed, 2, index).poisson(rates))
        if len(rows) < 2:
            continue
        refit.n_clusters = count_distinct(points[rows], k)
        resampled_labels = refit.protocol.fit_sample(sample.take(rows)).labels_
        overlap = np.bincount(k * labels[rows] + resampled_labels, minlength=k * k).reshape(k, k)
        n_drawn = overlap.sum(axis=1)
        jaccard_sums += (
            overlap / np.maximum(n_drawn[:, None] + overlap.sum(axis=0) - overlap, 1)
        ).max(axis=1)
        n_resamples += n_drawn > 0
    return ratio(jaccard_sums, n_resamples)
