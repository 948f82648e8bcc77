"""The page of a table without a response: principal components and clusters."""

import numpy as np
import pandas as pd

from shrinkwood import plot
from shrinkwood.language import _, in_a_list, localised, number, percent
from shrinkwood.reporting.analysis.exploration import Exploration
from shrinkwood.reporting.naming import two_decimals
from shrinkwood.reporting.page import Block, Heading, Section, pictured
from shrinkwood.results.table import ResultTable
from shrinkwood.unsupervised.description import STABLE_FROM, caution, instability
from shrinkwood.unsupervised.wording import split_names

_COMPONENTS_WORDED = 5
_COMPONENTS_SHOWN = 3
_COLUMNS_SHOWN = 30
_TRAITS_SHOWN = 8


def headline(found: Exploration) -> str:
    if not found.has_clusters:
        return _("No clear clusters")
    if found.kmeans.at_max_clusters_:
        return _("The rows fall into {count} clusters or more", count=found.kmeans.n_clusters_)
    if found.unstable:
        count = found.kmeans.n_clusters_
        stable = count - len(found.unstable)
        return _("Stable clusters: {stable} of {count}", stable=stable, count=count)
    return _("The rows fall into {count} clusters", count=found.kmeans.n_clusters_)


def verdict(found: Exploration) -> list[str]:
    sentences = [
        _(
            "k-means finds clusters of {sizes} rows. Their mean silhouette is {silhouette}: 0 means"
            " that they touch, 1 that they are far apart.",
            sizes=in_a_list(map(number, found.kmeans.sizes_)),
            silhouette=two_decimals(found.silhouette),
        )
    ]
    if found.kmeans.at_max_clusters_:
        ceiling = _(
            "The search stops at {count} clusters and chose that ceiling, so the best number may"
            " be larger.",
            count=found.kmeans.n_clusters_,
        )
        sentences.append(ceiling)
    if len(found.unstable) == 1:
        sentences.append(instability(*found.unstable))
    elif found.unstable:
        unstable = _(
            "Clusters {labels} are unstable: they change too much when the rows are resampled, so"
            " do not read them as groups.",
            labels=in_a_list(map(str, found.unstable)),
        )
        sentences.append(unstable)
    return [*sentences, _axes_kept(found), *found.pca.oppositions(1)[: found.n_axes]]


def _axes_kept(found: Exploration) -> str:
    if not found.n_axes:
        return _("No principal component stands out from chance.")
    share = percent(found.pca.variance_["cumulative"].iloc[found.n_axes - 1])
    if found.n_axes == 1:
        return _(
            "One principal component stands out from chance. It holds {share} of the variance.",
            share=share,
        )
    if found.parallel["keep"].all():
        return _(
            "At least {count} principal components stand out from chance. They hold {share} of the"
            " variance.",
            count=found.n_axes,
            share=share,
        )
    return _(
        "{count} principal components stand out from chance. They hold {share} of the variance.",
        count=found.n_axes,
        share=share,
    )


def cluster_section(found: Exploration) -> Section:
    kmeans, clusters = found.kmeans, found.description.clusters
    blocks: list[Block] = [
        _(
            "Numeric columns are standardised. The number of clusters is the one with the best"
            " silhouette."
        )
    ]
    caption = _("The rows, marked by cluster. An unstable cluster is grey.")
    blocks += pictured(caption, plot.clusters, kmeans, found.frame, unstable=found.unstable)
    blocks.append(_stability_table(found))
    stable = clusters.index[clusters["stable"]]
    if len(stable):
        blocks += [Heading(_("What marks each cluster")), f"{_reading_v_tests()} {caution()}"]
    if len(stable) and not found.has_clusters:
        blocks.append(_("Read them as slices of one cloud: even a slice can be stable."))
    for cluster in stable:
        blocks += _traits(found, cluster)
    if found.sample.design.vocabularies and not found.unstable:
        caption = _("The words that are more frequent in each cluster than elsewhere.")
        blocks += pictured(caption, plot.words, kmeans)
    blocks.append(Heading(_("Number of clusters")))
    caption = _("The spread within clusters, and the silhouette, for each number of clusters.")
    blocks += pictured(caption, plot.elbow, kmeans)
    return Section("clusters", _("Clusters"), blocks)


def _reading_v_tests() -> str:
    return _(
        "A v-test counts the standard errors between a cluster and the whole table. Each cluster"
        " shows its strongest traits among those beyond ±2."
    )


def _stability_table(found: Exploration) -> ResultTable:
    rows = [
        [
            _("Cluster {label}", label=cluster),
            number(about["size"]),
            two_decimals(about["stability"]),
            _("stable") if about["stable"] else _("unstable"),
        ]
        for cluster, about in found.description.clusters.iterrows()
    ]
    note = _(
        "Stability: how much of a cluster comes back when the rows are resampled and clustered"
        " again, from 0 to 1 (mean Jaccard index). Below {threshold}, it is not described.",
        threshold=two_decimals(STABLE_FROM),
    )
    return ResultTable.from_rows(["", _("Rows"), _("Stability"), ""], rows, notes=[note])


def _traits(found: Exploration, cluster: int) -> list[Block]:
    traits = found.description.strongest(cluster, _TRAITS_SHOWN)
    rows = []
    for _index, trait in traits.iterrows():
        write = number if np.isnan(trait["share_of_level"]) else percent
        name = " = ".join(filter(None, trait[["variable", "level"]]))
        values = write(trait["in_cluster"]), write(trait["overall"])
        rows.append([name, *values, localised(f"{trait['v_test']:+.1f}")])
    typical = ", ".join(map(str, found.description.clusters.loc[cluster, "typical_rows"]))
    note = _("Most typical rows, counting from 1: {rows}.", rows=typical)
    if found.has_row_names:
        note = _("Most typical rows: {rows}.", rows=typical)
    name = _("Cluster {label}", label=cluster)
    if not rows:
        return [f"{_('No trait marks cluster {label}.', label=cluster)} {note}"]
    headers = [name, _("In the cluster"), _("Overall"), _("v-test")]
    return [ResultTable.from_rows(headers, rows, notes=[note])]


def component_section(found: Exploration) -> Section:
    pca = found.pca
    blocks: list[Block] = [f"{_method(found)} {_axes_kept(found)}"]
    caption = _(
        "The share of the variance that each principal component carries. One is worth reading if"
        " it passes the dashed line, which shuffled variables exceed one time in 20 (parallel"
        " analysis)."
    )
    blocks += pictured(caption, plot.scree, pca, found.parallel)
    blocks += pca.oppositions(_COMPONENTS_WORDED)[: found.n_axes]
    if found.n_axes == 1 < pca.n_components_:
        blocks.append(
            _("The second component does not stand out: read its direction with caution.")
        )
    caption = _(
        "The correlation circle. The plane shows a number well if its arrow nears the circle; long"
        " arrows that point the same way are correlated."
    )
    blocks += pictured(caption, plot.circle, pca)
    caption = _(
        "The levels. Those that lie close go with similar rows; one near the centre says little on"
        " this plane."
    )
    blocks += pictured(caption, plot.levels, pca)
    caption = _(
        "The rows. The map of the first two principal components shows {share} of the variance.",
        share=percent(pca.variance_["cumulative"].iloc[:2].max()),
    )
    blocks += pictured(caption, plot.rows, pca, found.frame)
    blocks.append(_reading_table(found))
    return Section("components", _("Principal components"), blocks)


def _method(found: Exploration) -> str:
    is_level = found.pca.variables_["share"].notna()
    if is_level.all():
        return _("With factors alone, this is multiple correspondence analysis.")
    if is_level.any():
        return _("Numbers and factors weigh alike, as in the factor analysis of mixed data.")
    return _("Numeric columns are standardised.")


def _reading_table(found: Exploration) -> ResultTable:
    """Each column's correlation, contribution and squared cosine, on the components to read."""
    pca = found.pca
    names = pca.variance_.index[: np.clip(found.n_axes, 2, _COMPONENTS_SHOWN)]
    tables = [table[names] for table in (pca.correlations(), pca.contributions(), pca.cos2())]
    notes = [
        _(
            "r: the correlation with the component. Contrib.: the share of the component's"
            " variance that comes from this number or level. cos²: how well the component shows"
            " it, from 0 to 1."
        )
    ]
    largest = pd.Series(tables[1].max(axis=1).to_numpy()).nlargest(_COLUMNS_SHOWN)
    if len(largest) < len(tables[1]):
        shown = _(
            "Shown: the {shown} columns of {total} that contribute most.",
            shown=_COLUMNS_SHOWN,
            total=number(len(tables[1])),
        )
        notes.append(shown)
    variables, levels = split_names(pca.design_)
    rows = []
    for j in sorted(largest.index):
        row = [" = ".join(filter(None, (variables[j], levels[j])))]
        for r, contribution, cos2 in zip(*(table.iloc[j] for table in tables), strict=True):
            row += [two_decimals(r), percent(contribution / 100), two_decimals(cos2)]
        rows.append(row)
    groups = [(_("Component {number}", number=k + 1), 3) for k in range(len(names))]
    headers = ["", *["r", _("Contrib."), "cos²"] * len(names)]
    return ResultTable.from_rows(headers, rows, notes=notes, groups=groups)
