"""What marks each cluster, by Lebart's v-tests, and how well it survives resampling."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special, stats

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, column_kinds, sample_moments
from shrinkwood.language import _
from shrinkwood.numerics.distances import group_sums
from shrinkwood.numerics.moments import std_of
from shrinkwood.numerics.seeds import stream
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.unsupervised.supplementary import ratio
from shrinkwood.unsupervised.wording import split_names

# Hennig (2008) takes a mean Jaccard index of 0.75 or more for a valid, stable cluster.
STABLE_FROM = 0.75
_RESAMPLED_ROWS = 2000
_LEAST_PER_CLUSTER = 20
_TRAITS_PRINTED = 12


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
        own = self[self["cluster"] == cluster]
        return own[own["v_test"].abs().round(9).rank(method="first", ascending=False) <= count]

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


def traits_of(sample: Sample, labels: np.ndarray, k: int) -> pd.DataFrame:
    """Every column in every cluster, tested against as many rows drawn without replacement."""
    weights = sample.weights_or_ones
    total, overall, squares = sample_moments(sample)
    sizes = np.bincount(labels, weights, k)[:, None]
    sums = group_sums(sample.matrix(), labels, k, weights)
    means = ratio(sums, sizes)
    others = np.where(sizes < total * (1 - 1e-12), total - sizes, 0)
    errors = std_of(squares / total, overall) * np.sqrt(ratio(others, sizes * (total - 1)))
    tests = ratio(means - overall, errors)
    is_level = column_kinds(sample.design) == LEVEL
    log_p = _log_mid_p(sums[:, is_level], sizes, overall[is_level] * total, total)
    tests[:, is_level] = -np.sign(tests[:, is_level]) * special.ndtri_exp(log_p)
    variables, levels = split_names(sample.design)
    return pd.DataFrame(
        {
            "cluster": np.repeat(np.arange(k), len(overall)),
            "variable": variables * k,
            "level": levels * k,
            "in_cluster": means.ravel(),
            "overall": np.tile(overall, k),
            "share_of_level": np.where(is_level, ratio(sums, overall * total), np.nan).ravel(),
            "v_test": tests.ravel(),
            "p_value": 2 * special.ndtr(-np.abs(tests.ravel())),
        }
    )


def _log_mid_p(*counts: Any) -> np.ndarray:
    """The smaller hypergeometric tail, with half of the count's own probability."""
    inside, size, having, total = np.broadcast_arrays(*map(np.round, counts))
    # Weights are rounded one by one, which can leave the possible range.
    inside = np.clip(inside, np.maximum(size + having - total, 0), np.minimum(size, having))
    law = stats.hypergeom(total, having, size)
    half = law.logpmf(inside) - np.log(2)
    with np.errstate(divide="ignore"):
        beyond = np.log(np.minimum(law.cdf(inside - 1), law.sf(inside)))
    far = half < -600  # the tail underflows; its logarithm is slower, but does not
    x, law = inside[far], stats.hypergeom(total[far], having[far], size[far])
    beyond[far] = np.minimum(law.logcdf(x - 1), law.logsf(x))
    return np.asarray(np.logaddexp(half, beyond))


def jaccard_stability(
    cluster_again: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    k: int,
    repeats: int,
    seed: int,
) -> np.ndarray:
    """Each cluster's mean Jaccard index with its closest match in a resample (Hennig 2007).

    `cluster_again(rows)` labels those rows. A row that is drawn twice counts once.
    """
    n, sizes = len(labels), np.bincount(labels, minlength=k)
    # A large table is thinned, but not its small clusters, which would vanish.
    rates = np.clip(_LEAST_PER_CLUSTER / sizes[labels], min(_RESAMPLED_ROWS / n, 1), 1)
    totals, times = np.zeros(k), np.zeros(k)
    for index in range(repeats):
        rows = np.flatnonzero(stream(seed, 2, index).poisson(rates))
        if len(rows) < 2:
            continue
        shared = np.bincount(k * labels[rows] + cluster_again(rows), minlength=k * k).reshape(k, k)
        own = shared.sum(axis=1)
        totals += (shared / np.maximum(own[:, None] + shared.sum(axis=0) - shared, 1)).max(axis=1)
        times += own > 0
    return ratio(totals, times)
