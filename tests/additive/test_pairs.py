"""Interactions in an additive model: those that are written, and those that it finds."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.design.formula.syntax import without_smooths


def rows(n=900, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    x, w, u = rng.uniform(-2, 2, (3, n))
    data = pd.DataFrame({"x": x, "z": 0.5 * x + u, "w": w, "g": rng.choice(list("abc"), n)})
    together = 0.8 * x * data.z + 2 * np.sin(1.5 * w) * (data.g == "b")
    truth = x**2 + (data.g == "c") + strength * together
    return data.assign(truth=truth, y=truth + rng.normal(size=n) * (0.5 + 0.3 * np.abs(x)))


DATA, NEW = rows(), rows(seed=1)
ALL = "y ~ x + z + w + g"


def error(model):
    return np.mean((model.predict(NEW) - NEW.truth) ** 2)


@pytest.mark.parametrize(
    "formula", [ALL, "y ~ s(x, z) + s(w, by=g)", "y ~ . - truth + s(x, z) + s(w, by=C(g))"]
)
def test_the_true_surface_is_recovered(formula):
    model = sw.GAM(formula).fit(DATA)
    assert {name.replace("C(g)", "g") for name in model.pairs_} == {"s(x, z)", "s(w, by=g)"}
    assert error(model) < 0.06


def test_the_search_can_be_limited_or_asked_for():
    assert not sw.GAM(ALL, interactions=0).fit(DATA).pairs_
    assert len(sw.GAM(ALL, interactions=1).fit(DATA).pairs_) == 1
    assert not sw.GAM("y ~ s(x) + z + s(w) + g").fit(DATA).pairs_
    written = sw.GAM("y ~ s(x, z) + s(w) + g", interactions=3).fit(DATA)
    assert list(written.pairs_) == ["s(x, z)", "s(w, by=g)"]


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_an_additive_truth_rarely_gets_a_pair(family):
    tables = (rows(400, seed, strength=0) for seed in range(60))
    formula = ALL if family == "gaussian" else "I(y > 1.5) ~ x + z + w + g"
    assert sum(bool(sw.GAM(formula, family=family).fit(data).pairs_) for data in tables) <= 3


def test_a_shape_is_the_double_difference_of_predictions():
    model = sw.GAM(ALL).fit(DATA)
    shape = model.shape("w:g")
    grid = shape.index.to_frame(index=False).assign(x=0.0, z=0.0)
    predicted = pd.Series(model.predict(grid), shape.index).unstack().to_numpy()
    effect = shape["effect"].unstack().to_numpy()
    assert_allclose(
        np.diff(np.diff(effect), axis=0), np.diff(np.diff(predicted), axis=0), atol=1e-9
    )
    assert shape["share"].sum() == pytest.approx(1)


def test_bands_of_a_pair_cover_the_truth():
    covered = []
    for seed in range(15):
        data = rows(500, seed)
        shape = sw.GAM("y ~ s(x) + x:z + s(w, by=g)").fit(data).shape("s(w, by=g)").reset_index()
        curve = 2 * (np.sin(1.5 * shape.w) - np.sin(1.5 * data.w).mean())
        truth = curve * ((shape.g == "b") - (data.g == "b").mean())
        covered.append(truth.between(shape["low"], shape["high"]).mean())
    assert np.mean(covered) >= 0.93


def test_marginal_effects_and_shapley_values_know_the_pairs():
    model, rows_used = sw.GAM(ALL).fit(DATA), DATA[DATA.x.between(0.5, 1.5)]
    slope = model.marginal_effects(rows_used).loc["z"]
    assert abs(slope["estimate"] - 0.8 * rows_used.x.mean()) < 3 * slope["std_error"]
    rows_explained, background, names = DATA.head(3), DATA.tail(25), ["x", "z", "w", "g"]
    expected = pd.DataFrame(0.0, rows_explained.index, names)
    for (label, row), order in product(rows_explained.iterrows(), permutations(names)):
        means = [model.predict(background.assign(**row[list(order[:k])])).mean() for k in range(5)]
        expected.loc[label, list(order)] += np.diff(means) / 24
    assert_allclose(sw.explain(model, rows_explained, background)[names], expected, atol=1e-9)


def test_a_new_level_has_no_interaction():
    model = sw.GAM("y ~ s(w, by=g)").fit(DATA)
    grid = model.shape("w").iloc[::40]
    with pytest.warns(sw.NewLevelWarning):
        predicted = model.predict({"w": grid.index, "g": ["new"] * len(grid)})
    assert_allclose(np.diff(predicted), np.diff(grid["effect"]), atol=1e-9)


def test_pairs_are_drawn_for_several_classes_too():
    data = DATA.assign(y=pd.qcut(DATA.y, 3, labels=list("ABC")).astype(str))
    model = sw.GAM(ALL, family="multinomial").fit(data)
    labels = [(ax.get_xlabel(), ax.get_ylabel()) for ax in sw.plot.shapes(model).axes]
    assert ("x", "z") in labels


def test_other_models_get_the_plain_product():
    formula = "y ~ s(x, log(z), k=5) + s(w, by=g) + s(a + 1, 4)"
    assert without_smooths(formula) == "y ~ (x * log(z)) + (w * g) + I(a + 1)"
    result = sw.compare("y ~ s(w, by=g)", DATA, models=["ols", "gam"], cv=3)
    assert "w:g[T.b]" in result.models["ols"].coef_table().index
    assert result.recommended == "gam"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x, z, by=g)", "too many columns"),
        ("y ~ s(x, x)", "two different columns"),
        ("y ~ s(x, by=poly(z, 2))", "two different columns"),
        ("y ~ s(x):g", r"s\(x, by=g\)"),
        ("y ~ s(x, g)", "g"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.GAM(formula).fit(DATA)


def test_the_report_names_a_strong_interaction_and_no_other():
    def sentences(data):
        return " ".join(sw.report(ALL, data, models=["baseline", "gam"]).page.predictors)

    assert "“x” depends strongly on “z”" in sentences(DATA)
    assert "depends strongly" not in sentences(rows(strength=0))


def test_the_dates_under_a_narrow_panel_do_not_overlap():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 90))
    data = {"day": pd.date_range("2020-01-01", periods=90, freq="10D"), "x": x, "z": z, "y": noise}
    figure = sw.plot.shapes(sw.GAM("y ~ s(day) + s(x) + s(z)").fit(data))
    figure.draw_without_rendering()
    (ax,) = (ax for ax in figure.axes if ax.get_xlabel() == "day")
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert len(boxes) > 1
    assert not any(box.count_overlaps(boxes[k + 1 :]) for k, box in enumerate(boxes))
