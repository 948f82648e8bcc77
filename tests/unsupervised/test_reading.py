"""The aids to components and clusters, on every route and against plain arithmetic."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.design import design
from shrinkwood.language import speaking

AIDS = ("correlations", "cos2", "contributions", "level_scores", "v_tests")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, 120)) + rng.normal(size=120)
    table = pd.DataFrame({"x": x, "y": y, "z": z, "w": rng.integers(1, 4, 120)})
    table["g"] = np.array(list("abc"))[np.digitize(x + rng.normal(size=120), [-1, 1])]
    table["my h"] = np.where(y > 0, "up", "down")
    table.loc[::9, "z"], table.loc[5, "x"], table.loc[119, "my h"] = np.nan, np.nan, "apart"
    return table


def assert_same_aids(first, second):
    for name in AIDS:
        assert_frame_equal(getattr(first, name)(), getattr(second, name)(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("formula", ["~ . - w", "~ x + y + g + z + `my h`"])
def test_supplementary_variables_change_nothing_and_lose_no_row(data, formula):
    model = sw.PCA(formula, supplementary=["z", "my h"]).fit(data)
    assert_frame_equal(model.loadings_, sw.PCA("~ x + y + g").fit(data).loadings_)
    rows = data.dropna(subset="x")
    scores = model.scores(rows)
    assert_allclose(model.correlations().loc["z"], scores.corrwith(rows["z"]))
    assert_allclose(model.level_scores().iloc[3:], scores.groupby(rows["my h"]).mean())
    assert_allclose(model.cos2().drop("z").sum(axis=1), 1)
    assert_allclose(model.cos2(rows).sum(axis=1), 1)
    assert_allclose([model.contributions(by="term").sum(), model.contributions(rows).sum()], 100)


def test_partitions_sparse_matrices_and_files_give_the_same_aids(data, monkeypatch, tmp_path):
    model = sw.PCA("~ x + y + g", supplementary=["z", "my h"], weights="w")
    local = clone(model).fit(data)
    assert_same_aids(local, clone(model).fit(dd.from_pandas(data, npartitions=4)))
    sw.save(local, tmp_path / "pca.json")
    assert_same_aids(local, sw.load(tmp_path / "pca.json"))
    monkeypatch.setattr(design.Design, "_is_mostly_zeros", lambda self: True)
    assert model.fit(data).scaling_.is_sparse
    assert_same_aids(local, model)
    assert_frame_equal(local.cos2(data.dropna()), model.cos2(data.dropna()))


def test_a_count_is_so_many_rows(data):
    model = sw.PCA("~ x + g", supplementary=["z", "my h"])
    repeated = clone(model).fit(data.loc[data.index.repeat(data["w"])])
    assert_same_aids(repeated, model.fit(data, sample_weight=data["w"]))


def test_null_axes_are_not_listed(data):
    twice = data.dropna().assign(again=lambda d: d["g"], total=lambda d: d["x"] + d["y"], flat=3.0)
    for formula, count in [("~ g + `my h`", 4), ("~ g + again", 2), ("~ x + y + total + flat", 2)]:
        for standardize in (True, False):
            model = sw.PCA(formula, standardize=standardize).fit(twice)
            assert model.n_components_ == count
            assert_allclose(model.variance_["share"].sum(), 1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_parallel_analysis_counts_the_hidden_factors(form):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=(300, 2)).repeat(4, axis=1) + rng.normal(size=(300, 8)), 0)
    assert sw.PCA().fit(form(X)).parallel_analysis(form(X), repeats=19)["keep"].sum() == 2


def test_parallel_analysis_keeps_an_axis_of_noise_one_time_in_twenty():
    rng, kept = np.random.default_rng(0), []
    for seed in range(100):
        noise = {"x": rng.exponential(size=40), "g": rng.choice(list("aaabc"), 40)}
        noise["h"] = rng.choice(list("ab"), 40)
        found = sw.PCA().fit(noise).parallel_analysis(noise, repeats=19, random_state=seed)
        kept.append(found["keep"].any())
    assert 1 <= sum(kept) <= 11


def test_a_sentence_names_both_sides(data):
    rows = data.dropna().assign(minus=lambda d: 0.1 * d["y"] - d["x"])
    model = sw.PCA("~ x + minus").fit(rows)
    (sentence,) = model.oppositions(1)
    up, down = model.loadings_["PC1"].sort_values(ascending=False).index
    assert f"high “{up}” (positive side) to rows with high “{down}”" in sentence
    with speaking("fr"):
        assert "côté positif" in model.oppositions(1)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: sw.PCA("~ x + y", supplementary="zz").fit(d), "no column 'zz'"),
        (lambda d: sw.PCA("~ x + log(w)", supplementary="w").fit(d), "the formula uses"),
        (lambda d: sw.PCA("~ x + y", supplementary="z").fit(d.assign(z=np.nan)), "has no value"),
        (lambda d: sw.PCA("~ y + w").fit(d).contributions(d[:30]), "Only the rows of the fit"),
        (lambda d: sw.PCA("~ y + w").fit(d).cos2(d, by="term"), "not rows"),
        (lambda d: sw.plot.circle(sw.PCA("~ g + `my h`").fit(d)), "use plot.levels"),
        (lambda d: sw.plot.levels(sw.PCA("~ x + y").fit(d)), "use plot.circle"),
        (lambda d: sw.plot.rows(sw.PCA("~ y + w").fit(d), d, by="y"), "colours can tell"),
    ],
)
def test_what_cannot_be_read_is_named(data, call, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        call(data)


def test_maps_draw_the_tables_with_names_apart(data):
    rows = data.dropna().head(45).rename(index="row {}".format)
    model = sw.PCA("~ x + y + g", supplementary=["z", "my h"]).fit(rows)
    tables = model.correlations().loc[["x", "y", "z"]], model.level_scores(), model.scores(rows)
    figures = sw.plot.circle(model), sw.plot.levels(model), sw.plot.rows(model, rows)
    for table, figure in zip(tables, figures, strict=True):
        figure.canvas.draw()
        names = [text for text in figure.axes[0].texts if text.get_text()]
        assert_allclose(sorted(name.xy for name in names), sorted(table.to_numpy()[:, :2].tolist()))
        boxes = [name.get_bbox_patch().get_window_extent() for name in names]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.fixture(scope="module")
def blobs():
    """A far group, then a round cloud that more clusters can only cut at random."""
    points = np.random.default_rng(0).normal(size=(150, 5))
    points[:30] += 12
    return pd.DataFrame(points).add_prefix("x").rename(index="r{}".format)


@pytest.mark.parametrize("estimator", [sw.KMeans, sw.Hierarchical])
def test_a_real_group_is_stable_and_arbitrary_cuts_are_not(blobs, estimator):
    found = estimator(n_clusters=4).fit(blobs).describe(blobs)
    assert isinstance(found, pd.DataFrame)
    assert found.clusters["stable"].tolist() == [True, False, False, False]
    scaled = (blobs / blobs.std())[:30]
    nearest = ((scaled - scaled.mean()) ** 2).sum(axis=1).nsmallest(5).index
    assert found.clusters.loc[0, "typical_rows"] == nearest.tolist()
    for text in (repr(found), found._repr_html_()):
        assert "do not prove" in text
        assert (text.count("is unstable"), text.count("Most typical")) == (3, 1)


def test_a_level_that_fills_a_large_cluster_has_a_finite_v_test():
    table = pd.DataFrame({"g": np.repeat(["a", "b"], 2000)})
    found = sw.KMeans(n_clusters=2).fit(table).describe(table, repeats=1)
    # qnorm(-lchoose(4000, 2000) - log(2), log.p = TRUE), in R
    assert_allclose(found["v_test"], np.array([1, -1, 1, -1]) * 74.3462324, rtol=1e-6)


def test_the_report_describes_only_stable_clusters():
    rng = np.random.default_rng(0)
    # Eleven equal groups on a circle make ten clusters in many ways.
    angles = np.arange(132) % 11 * 2 * np.pi / 11
    points = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.01, (132, 2))
    table = pd.DataFrame(points, columns=["x", "y"]).assign(name=[f"n{i}" for i in range(132)])
    page = sw.report("~ x + y", table).page
    (section,) = (section for section in page.sections if section.anchor == "clusters")
    overview, *traits = (block for block in section.blocks if hasattr(block, "headers"))
    stable = [row[0] for row in overview.rows if row[-1] == "stable"]
    assert 0 < len(stable) < len(overview.rows)
    assert {table.headers[0] for table in traits} <= set(stable)
    assert "unstable" in " ".join(page.verdict)
    assert "Most typical rows: n" in traits[0].notes[0]
