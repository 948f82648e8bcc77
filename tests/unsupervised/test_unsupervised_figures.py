"""The figures draw the models' own numbers."""

import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw


@pytest.fixture(scope="module")
def data():
    return sw.datasets.load("prostate")[["lcavol", "lweight", "age", "lpsa"]]


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_clusters_lie_on_the_principal_plane(data):
    model = sw.KMeans(n_clusters=3).fit(data)
    ax = sw.plot.clusters(model, data).axes[0]
    scores = sw.PCA(n_components=2).fit_transform(data)
    for cluster, points in enumerate(ax.collections):
        assert_allclose(points.get_offsets(), scores[model.labels_ == cluster])
    one_column = sw.KMeans("~ age", n_clusters=2).fit(data)
    assert texts(sw.plot.clusters(one_column, data).axes[0].texts) == ["0", "1"]


def test_elbow_and_scree_show_their_tables(data):
    model, pca = sw.KMeans(max_clusters=5).fit(data), sw.PCA().fit(data)
    for ax, column in zip(sw.plot.elbow(model).axes, model.selection_, strict=True):
        assert_allclose(ax.lines[0].get_ydata(), model.selection_[column])
    bars = sw.plot.scree(pca).axes[0].patches
    assert_allclose([bar.get_height() for bar in bars], pca.variance_["share"])


def test_a_long_dendrogram_keeps_its_top_and_counts_every_row(data):
    model = sw.Hierarchical(n_clusters=3).fit(data)
    ax = sw.plot.dendrogram(model, max_leaves=12).axes[0]
    assert_allclose([link[1, 1] for link in ax.collections[0].get_segments()], model.heights_[-11:])
    labels = texts(ax.get_xticklabels())
    assert sum(int(label[1:-1]) if label[0] == "(" else 1 for label in labels) == 97


def test_a_biplot_names_its_arrows_literally(data):
    data = data.rename(columns={"age": "$a_$"})
    figure = sw.plot.biplot(sw.PCA().fit(data), data, components=(1, 3))
    figure.canvas.draw()
    assert set(texts(figure.axes[0].texts)) == {"", "lcavol", "lweight", r"\$a_\$", "lpsa"}


def test_words_are_those_selected_or_typical():
    reports = sw.datasets.reports()
    lasso = sw.Lasso("label ~ text(report)", family="logit", lam=0.1).fit(reports)
    shown = texts(sw.plot.words(lasso).axes[0].get_yticklabels())
    assert {f"text(report)[{word}]" for word in shown} == set(lasso.selected_)
    empty = sw.plot.words(lasso.set_params(lam=10).fit(reports))
    assert texts(empty.axes[0].texts) == ["No word stands out"]
    model = sw.KMeans("~ text(report)", n_clusters=5).fit(reports)
    shown = [word for ax in sw.plot.words(model).axes for word in texts(ax.get_yticklabels())]
    assert shown == model.words()["word"].tolist()


def test_the_wrong_model_is_named(data):
    model = sw.KMeans(n_clusters=2).fit(data)
    for figure, message in [
        (sw.plot.elbow, "n_clusters=None"),
        (sw.plot.dendrogram, "Hierarchical, not a KMeans"),
        (sw.plot.scree, "PCA, not a KMeans"),
        (sw.plot.words, "no words"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            figure(model)
