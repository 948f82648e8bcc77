"""The page of a table without a response: principal components and clusters."""

from shrinkwood import plot
from shrinkwood.evaluation.exploration import Exploration
from shrinkwood.language import _, in_a_list, localised, number, percent
from shrinkwood.reporting.page import Block, Section, pictured
from shrinkwood.results.table import ResultTable

_COMPONENTS_SHOWN = 5
_LOADINGS_SHOWN = 30


def headline(found: Exploration) -> str:
    if not found.has_clusters:
        return _("No clear clusters")
    if found.kmeans.at_max_clusters_:
        return _("The rows fall into {count} clusters or more", count=found.kmeans.n_clusters_)
    return _("The rows fall into {count} clusters", count=found.kmeans.n_clusters_)


def verdict(found: Exploration) -> list[str]:
    cumulative = found.pca.variance_["cumulative"]
    sentences = [
        _(
            "k-means finds clusters of {sizes} rows. Their mean silhouette is {silhouette}: 0 means"
            " that they touch, 1 that they are far apart.",
            sizes=in_a_list(map(number, found.kmeans.sizes_)),
            silhouette=localised(f"{found.silhouette:.2f}"),
        ),
        _(
            "The map of the first two principal components shows {share} of the variance.",
            share=percent(cumulative.iloc[:2].max()),
        ),
    ]
    if found.kmeans.at_max_clusters_:
        ceiling = _(
            "The search stops at {count} clusters and chose that ceiling, so the best number may"
            " be larger.",
            count=found.kmeans.n_clusters_,
        )
        sentences.insert(1, ceiling)
    return sentences


def cluster_section(found: Exploration) -> Section:
    kmeans = found.kmeans
    blocks: list[Block] = [
        _(
            "Numeric columns are standardised. The number of clusters is the one with the best"
            " silhouette."
        )
    ]
    caption = _("The rows on their first two principal components, marked by cluster.")
    blocks += pictured(caption, plot.clusters, kmeans, found.frame)
    profile = kmeans.profile()
    rows = [
        [_("Rows") if position == 0 else str(name), *(number(value) for value in values)]
        for position, (name, values) in enumerate(profile.items())
    ]
    headers = ["", *(_("Cluster {label}", label=label) for label in profile.index)]
    note = _("Means in the original units; for a category, the share of each level.")
    blocks.append(ResultTable.from_rows(headers, rows, notes=[note] if len(rows) > 1 else []))
    if found.sample.design.vocabularies:
        caption = _("The words that are more frequent in each cluster than elsewhere.")
        blocks += pictured(caption, plot.words, kmeans)
    caption = _("The spread within clusters, and the silhouette, for each number of clusters.")
    blocks += pictured(caption, plot.elbow, kmeans)
    return Section("clusters", _("Clusters"), blocks)


def component_section(found: Exploration) -> Section:
    pca = found.pca
    caption = _("The share of the variance that each principal component carries.")
    blocks: list[Block] = [*pictured(caption, plot.scree, pca)]
    caption = _(
        "Rows and columns on the first two components. Arrows that point the same way are"
        " correlated columns."
    )
    blocks += pictured(caption, plot.biplot, pca, found.frame)
    loadings = pca.loadings_.iloc[:, :_COMPONENTS_SHOWN]
    notes = [_("Loadings: the weight of each column in each component.")]
    if len(loadings) > _LOADINGS_SHOWN:
        shown = _(
            "Shown: the {shown} columns of {total} with the largest loadings",
            shown=_LOADINGS_SHOWN,
            total=number(len(loadings)),
        )
        notes.append(f"{shown}.")
        loadings = loadings.loc[loadings.abs().max(axis=1).nlargest(_LOADINGS_SHOWN).index]
    shares = pca.variance_["share"].iloc[:_COMPONENTS_SHOWN]
    rows = [[_("Share of variance"), *(percent(share, 1) for share in shares)]]
    rows += [[name, *(localised(f"{x:z.2f}") for x in row)] for name, row in loadings.iterrows()]
    headers = ["", *(_("Component {number}", number=k + 1) for k in range(len(shares)))]
    blocks.append(ResultTable.from_rows(headers, rows, notes=notes, marked=0))
    return Section("components", _("Principal components"), blocks)
