"""The figures of the lessons hold the models' own numbers, in either language."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import shrinkwood as sw
from shrinkwood.interpretation.constraint import constraint_of

DATA = sw.datasets.load("prostate")
TRAIN, TEST = DATA[::2], DATA[1::2]
HITTERS = sw.datasets.load("hitters").dropna()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_fit_draws_each_models_predictions_and_both_tables():
    models = {
        "tree": sw.TreeRegressor("lpsa ~ lcavol").fit(TRAIN),
        "near": sw.KNNRegressor("lpsa ~ lcavol + age", k=3).fit(TRAIN),
    }
    (ax,) = sw.plot.fit(models, TRAIN, held_out=TEST).axes
    curves = {line.get_label(): line.get_xydata().T for line in ax.lines}
    for name, model in models.items():
        x, y = curves[name][:, ~np.isnan(curves[name][1])]
        assert_allclose(y, model.predict(pd.DataFrame({"lcavol": x, "age": TRAIN["age"].mean()})))
    assert_allclose(ax.collections[1].get_offsets(), TEST[["lcavol", "lpsa"]])
    assert legend(ax)[:4] == ["Training rows", "Held-out rows", "tree", "near"]


def test_a_number_read_as_a_factor_is_drawn_as_steps():
    (ax,) = sw.plot.fit(sw.OLS("lpsa ~ C(gleason)").fit(DATA), DATA).axes
    steps = pd.unique(ax.lines[0].get_ydata().round(9))
    assert_allclose(steps, DATA.groupby("gleason")["lpsa"].mean())


def test_an_absorbed_factor_is_held_at_its_commonest_level():
    model = sw.OLS("lpsa ~ lcavol | gleason").fit(DATA)
    x, y = sw.plot.fit(model, DATA).axes[0].lines[0].get_data()
    assert_allclose(y, model.predict(pd.DataFrame({"lcavol": x, "gleason": 7})))


@pytest.mark.parametrize("model", [sw.OLS(), LinearRegression()])
def test_fit_takes_arrays(model):
    X, y = DATA[["lcavol"]].to_numpy(), DATA["lpsa"].to_numpy()
    (ax,) = sw.plot.fit(model.fit(X, y), X, y=y, held_out=(X[:5], y[:5])).axes
    x, drawn = ax.lines[0].get_data()
    assert_allclose(drawn, np.polyval(np.polyfit(X[:, 0], y, 1), x))


def test_a_wild_curve_does_not_flatten_the_data():
    wild = sw.OLS("lpsa ~ poly(lcavol, 10)").fit(DATA[::8])
    (ax,) = sw.plot.fit(wild, DATA[::8], held_out=DATA).axes
    low, high = ax.get_ylim()
    assert np.abs(wild.predict(DATA)).max() > 100
    assert low < DATA["lpsa"].min() < DATA["lpsa"].max() < high
    assert high - low <= 2 * np.ptp(DATA["lpsa"])
    assert "leaves the frame" in ax.get_title("left")


def test_fit_follows_the_positive_class_and_draws_each_of_several():
    model = sw.LDA("C(svi, ref=1) ~ lcavol").fit(DATA)
    (ax,) = sw.plot.fit(model, DATA).axes
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict_proba({"lcavol": x})[:, 0])
    assert_allclose(ax.collections[0].get_offsets()[:, 1], 1 - DATA["svi"])
    rows = DATA[DATA["gleason"] != 8]
    (ax,) = sw.plot.fit(sw.LDA("gleason ~ lcavol").fit(rows), rows).axes
    assert legend(ax) == ["6", "7", "9"]


def test_models_of_different_responses_share_no_axis():
    with pytest.raises(sw.ShrinkwoodError, match="same thing"):
        sw.plot.fit([sw.OLS(f"{y} ~ lcp").fit(DATA) for y in ("age", "log(age)")], DATA)


def test_new_rows_are_drawn_with_their_intervals_and_their_domain():
    model = sw.OLS("lpsa ~ lcavol").fit(TRAIN)
    new = TEST[:5].assign(lcavol=[0, 1, 2, 3, 30])
    (ax,) = sw.plot.predicted_against_observed(model, new, level=0.8).axes
    bars = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(bars, model.predict_interval(new, level=0.8)[["low", "high"]])
    assert_allclose(ax.lines[2].get_xydata(), [[model.predict(new)[4], new["lpsa"].iloc[4]]])


def test_a_tree_shows_its_inner_nodes_its_regions_and_its_cost():
    tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", alpha=15).fit(HITTERS)
    texts = {text.get_text() for text in sw.plot.tree(tree).axes[0].texts}
    assert {"5.93 · n = 263", "6.35 · n = 173"} < texts  # as in James et al., section 8.1
    regions = sw.plot.boundary(tree, HITTERS).axes[0].texts
    assert [text.get_text() for text in regions] == ["R1\n5.11", "R2\n6.00", "R3\n6.74"]
    for text in regions:
        place = pd.DataFrame([text.get_position()], columns=["Years", "Hits"])
        assert f"{tree.predict(place)[0]:.2f}" in text.get_text()
    rss = np.sum((np.log(HITTERS["Salary"]) - tree.predict(HITTERS)) ** 2)
    assert_allclose(sw.plot.pruning(tree, alpha=15).axes[0].lines[2].get_xydata(), [[3, rss + 45]])


@pytest.mark.parametrize(
    "model",
    [
        sw.Ridge(lam=1),
        sw.Lasso(lam=0.1, weights="age"),
        sw.Lasso(lam=0.5, standardize=False),
        sw.ElasticNet(lam=40, lam_scale="rss", penalty_factor=[1, 2]),
    ],
)
def test_the_solution_has_the_least_rss_on_the_regions_border(model):
    model.set_params(formula="lpsa ~ lcavol + lweight").fit(DATA)
    plane = constraint_of(model, DATA, None)
    excess = np.linalg.norm((plane.border - plane.least_squares) @ plane.root.T, axis=1)
    assert_allclose(plane.border[excess.argmin()], plane.solution, atol=0.005)
    free = sw.OLS(model.formula, weights=model.weights).fit(DATA).coef_
    assert_allclose(plane.least_squares, free * (model.std_ if model.standardize else 1))
    assert_allclose(
        sw.plot.constraint(model, DATA).axes[0].lines[-1].get_xydata()[0], plane.solution
    )


def test_subsets_are_counted():
    (ax,) = sw.plot.subsets(sw.BestSubset("lpsa ~ .").fit(DATA)).axes
    assert ax.get_title("left") == "Possible models: 256; drawn: 256"
    assert_allclose(ax.lines[0].get_xydata()[0], [0, 96 * DATA["lpsa"].var()])
    kept = sw.BestSubset("lpsa ~ .", keep="age", max_size=3).fit(DATA)
    assert kept.count_submodels() == {1: 1, 2: 7, 3: 21}


def test_other_intervals_lie_beside_the_bootstraps():
    (ax,) = sw.plot.bootstrap(sw.bootstrap("mean", DATA["age"]), beside={"σ": (62, 65)}).axes
    assert list(ax.lines[-1].get_xdata()) == [62, 65]


def test_a_french_figure_keeps_its_commas_when_drawn_later():
    lasso = sw.Lasso("lpsa ~ lcavol + lweight").fit(DATA)
    with sw.set_language("fr"):
        figures = [
            sw.plot.path(lasso),
            sw.plot.constraint(lasso, DATA),
            sw.plot.boundary(lasso, DATA),
        ]
    for figure in figures:
        figure.canvas.draw()
        ticks = "".join(tick.get_text() for ax in figure.axes for tick in ax.get_yticklabels())
        assert "," in ticks
        assert "." not in ticks
    assert sw.plot.path(lasso).axes[0].get_ylabel() == "Coefficient per standard deviation"


def test_the_language_lasts_until_it_is_set_again():
    model = sw.OLS("lpsa ~ day").fit(data := DATA.assign(day=pd.date_range("2020", periods=97)))
    with sw.set_language("en"):
        sw.set_language("fr")
        with pytest.raises(sw.ShrinkwoodError, match="'de'"):
            sw.set_language("de")
        (ax,) = sw.plot.fit(model, data).axes
    assert "confiance" in " ".join(legend(ax))
    assert "Feb" in [tick.get_text() for tick in ax.get_xticklabels()]
    assert "95% confidence" in legend(sw.plot.fit(model, data).axes[0])


@pytest.mark.parametrize("language", ["fr", "en"])
def test_reports_hold_enough_adjectives(language):
    features = sw.TextFeatures(
        language, weighting="count", vocabulary=sw.datasets.adjectives(language)
    )
    counts = features.fit_transform(sw.datasets.reports(200, language)["report"]).toarray()
    assert counts.sum(axis=0).min() > 0
    assert 7 < counts.sum(axis=1).mean() < 9
