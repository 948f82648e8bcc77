"""The page of a table without a response: principal components and clusters."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwood import plot
from shrinkwood.design.frames.table import Table
from shrinkwood.estimator.base import Model
from shrinkwood.language import _, fixed, in_a_list, localised, number, percent
from shrinkwood.reporting.analysis.exploration import Exploration, explore
from shrinkwood.reporting.common import call, data_section, reproduction_section, titled
from shrinkwood.reporting.page import Block, Heading, Page, Section, pictured
from shrinkwood.reporting.result import Answer, Report, plain_result
from shrinkwood.results.table import ResultTable
from shrinkwood.unsupervised.description import STABLE_FROM, caution, instability
from shrinkwood.unsupervised.wording import split_names

_COMPONENTS_WORDED = 5
_COMPONENTS_SHOWN = 3
_COLUMNS_SHOWN = 30
_TRAITS_SHOWN = 8


def structure_report(
    formula: str, table: Table, new: Any, seed: int, n_jobs: int | None, loading: str
) -> Answer:
    exploration = explore(formula, table, seed, n_jobs)
    findings = exploration.findings(new)
    lines = [
        call("pca = sw.PCA", repr(exploration.formula), n_components=exploration.pca.n_components)
        + ".fit(data)",
        f"kmeans = {call('sw.KMeans', repr(exploration.formula), random_state=seed)}.fit(data)",
        "print(pca.parallel_analysis(data), pca.contributions(), kmeans.describe(data))",
    ]

    def sections() -> list[Section]:
        return [
            cluster_section(exploration),
            component_section(exploration),
            data_section(table, exploration.sample),
            reproduction_section(loading, lines, seed),
        ]

    page = Page(exploration.formula, headline(exploration), verdict(exploration), titled(findings))
    models = [
        {
            "name": "pca",
            "variance_shares": exploration.pca.variance_["share"].tolist(),
            "components_kept": exploration.n_axes,
        },
        {
            "name": "kmeans",
            "sizes": exploration.kmeans.sizes_.tolist(),
            "silhouette": exploration.silhouette,
            "stable": exploration.description.clusters["stable"].tolist(),
        },
    ]
    record = plain_result(page, exploration.sample, seed, "kmeans", models)
    fits: dict[str, Model] = {"pca": exploration.pca, "kmeans": exploration.kmeans}
    return Report("", record, fits, None, page), sections


def headline(exploration: Exploration) -> str:
    if not exploration.has_clusters:
        return _("No clear clusters")
    if exploration.kmeans.at_max_clusters_:
        return _(
            "The rows fall into {count} clusters or more", count=exploration.kmeans.n_clusters_
        )
    if exploration.unstable:
        count = exploration.kmeans.n_clusters_
        stable = count - len(exploration.unstable)
        return _("Stable clusters: {stable} of {count}", stable=stable, count=count)
    return _("The rows fall into {count} clusters", count=exploration.kmeans.n_clusters_)


def verdict(exploration: Exploration) -> list[str]:
    sentences = [
        _(
            "k-means finds clusters of {sizes} rows. Their mean silhouette is {silhouette}: 0 means"
            " that they touch, 1 that they are far apart.",
            sizes=in_a_list(map(number, exploration.kmeans.sizes_)),
            silhouette=fixed(exploration.silhouette, 2),
        )
    ]
    if exploration.kmeans.at_max_clusters_:
        ceiling = _(
            "The search stops at {count} clusters and chose that ceiling, so the best number may"
            " be larger.",
            count=exploration.kmeans.n_clusters_,
        )
        sentences.append(ceiling)
    if len(exploration.unstable) == 1:
        sentences.append(instability(*exploration.unstable))
    elif exploration.unstable:
        unstable = _(
            "Clusters {labels} are unstable: they change too much when the rows are resampled, so"
            " do not read them as groups.",
            labels=in_a_list(map(str, exploration.unstable)),
        )
        sentences.append(unstable)
    return [
        *sentences,
        _axes_kept(exploration),
        *exploration.pca.oppositions(1)[: exploration.n_axes],
    ]


def _axes_kept(exploration: Exploration) -> str:
    if not exploration.n_axes:
        return _("No principal component stands out from chance.")
    share = percent(exploration.pca.variance_["cumulative"].iloc[exploration.n_axes - 1])
    if exploration.n_axes == 1:
        return _(
            "One principal component stands out from chance. It holds {share} of the variance.",
            share=share,
        )
    if exploration.parallel["keep"].all():
        return _(
            "At least {count} principal components stand out from chance. They hold {share} of the"
            " variance.",
            count=exploration.n_axes,
            share=share,
        )
    return _(
        "{count} principal components stand out from chance. They hold {share} of the variance.",
        count=exploration.n_axes,
        share=share,
    )


def cluster_section(exploration: Exploration) -> Section:
    kmeans, clusters = exploration.kmeans, exploration.description.clusters
    blocks: list[Block] = [
        _(
            "Numeric columns are standardised. The number of clusters is the one with the best"
            " silhouette."
        )
    ]
    caption = _("The rows, marked by cluster. An unstable cluster is grey.")
    blocks += pictured(
        caption, plot.clusters, kmeans, exploration.frame, unstable=exploration.unstable
    )
    blocks.append(_stability_table(exploration))
    stable = clusters.index[clusters["stable"]]
    if len(stable):
        blocks += [Heading(_("What marks each cluster")), f"{_reading_v_tests()} {caution()}"]
    if len(stable) and not exploration.has_clusters:
        blocks.append(_("Read them as slices of one cloud: even a slice can be stable."))
    for cluster in stable:
        blocks += _traits(exploration, cluster)
    if exploration.sample.design.vocabularies and not exploration.unstable:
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


def _stability_table(exploration: Exploration) -> ResultTable:
    rows = [
        [
            _("Cluster {label}", label=cluster),
            number(about["size"]),
            fixed(about["stability"], 2),
            _("stable") if about["stable"] else _("unstable"),
        ]
        for cluster, about in exploration.description.clusters.iterrows()
    ]
    note = _(
        "Stability: how much of a cluster comes back when the rows are resampled and clustered"
        " again, from 0 to 1 (mean Jaccard index). Below {threshold}, it is not described.",
        threshold=fixed(STABLE_FROM, 2),
    )
    return ResultTable.from_rows(["", _("Rows"), _("Stability"), ""], rows, notes=[note])


def _traits(exploration: Exploration, cluster: int) -> list[Block]:
    traits = exploration.description.strongest(cluster, _TRAITS_SHOWN)
    rows = []
    for _index, trait in traits.iterrows():
        write = number if np.isnan(trait["share_of_level"]) else percent
        name = " = ".join(filter(None, trait[["variable", "level"]]))
        values = write(trait["in_cluster"]), write(trait["overall"])
        rows.append([name, *values, localised(f"{trait['v_test']:+.1f}")])
    typical = ", ".join(map(str, exploration.description.clusters.loc[cluster, "typical_rows"]))
    note = _("Most typical rows, counting from 1: {rows}.", rows=typical)
    if exploration.has_row_names:
        note = _("Most typical rows: {rows}.", rows=typical)
    name = _("Cluster {label}", label=cluster)
    if not rows:
        return [f"{_('No trait marks cluster {label}.', label=cluster)} {note}"]
    headers = [name, _("In the cluster"), _("Overall"), _("v-test")]
    return [ResultTable.from_rows(headers, rows, notes=[note])]


def component_section(exploration: Exploration) -> Section:
    pca = exploration.pca
    blocks: list[Block] = [f"{_method(exploration)} {_axes_kept(exploration)}"]
    caption = _(
        "The share of the variance that each principal component carries. One is worth reading if"
        " it passes the dashed line, which shuffled variables exceed one time in 20 (parallel"
        " analysis)."
    )
    blocks += pictured(caption, plot.scree, pca, exploration.parallel)
    blocks += pca.oppositions(_COMPONENTS_WORDED)[: exploration.n_axes]
    if exploration.n_axes == 1 < pca.n_components_:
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
    blocks += pictured(caption, plot.rows, pca, exploration.frame)
    blocks.append(_reading_table(exploration))
    return Section("components", _("Principal components"), blocks)


def _method(exploration: Exploration) -> str:
    is_level = exploration.pca.variables_["share"].notna()
    if is_level.all():
        return _("With factors alone, this is multiple correspondence analysis.")
    if is_level.any():
        return _("Numbers and factors weigh alike, as in the factor analysis of mixed data.")
    return _("Numeric columns are standardised.")


def _reading_table(exploration: Exploration) -> ResultTable:
    """Each column's correlation, contribution and squared cosine, on the components to read."""
    pca = exploration.pca
    names = pca.variance_.index[: np.clip(exploration.n_axes, 2, _COMPONENTS_SHOWN)]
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
            row += [fixed(r, 2), percent(contribution / 100), fixed(cos2, 2)]
        rows.append(row)
    groups = [(_("Component {number}", number=k + 1), 3) for k in range(len(names))]
    headers = ["", *["r", _("Contrib."), "cos²"] * len(names)]
    return ResultTable.from_rows(headers, rows, notes=notes, groups=groups)
