import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import shrinkwood as sw
from shrinkwood.interpretation.partial_dependence import dependence
from shrinkwood.interpretation.surface import surface
from shrinkwood.plot.canvas import detached


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 200
    table = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(2, 1, n)})
    table["g"], table["year"] = rng.choice(["a", "b", "c"], n), rng.integers(2000, 2004, n)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(n), "D")
    table["y"] = table["x"] * table["z"] + (table["g"] == "b") + rng.normal(size=n)
    return table.assign(band=pd.cut(table["y"], [-99, -1, 1, 99], labels=["low", "mid", "top"]))


def test_is_the_mean_prediction_with_one_column_set(data):
    model = sw.OLS("y ~ x * z + I(x^2) + g + C(year) + day").fit(data)
    sample = model.protocol.read_training(data)
    for name in ("x", "g", "year", "day"):
        table = sw.partial_dependence(model, data, name)
        expected = [model.predict(data.assign(**{name: value})).mean() for value in table.index]
        assert_allclose(table["prediction"], expected)
        assert table.index.is_monotonic_increasing
        coded = dependence(model, sample, [name]).table()
        assert_allclose(coded["prediction"], expected)
        assert coded.attrs == table.attrs


def test_agrees_with_scikit_learn(data):
    X = data[["x", "z", "year"]].to_numpy()
    forest = RandomForestRegressor(5, random_state=0).fit(X, data["y"])
    theirs = inspection.partial_dependence(forest, X, [0, 1], grid_resolution=4, method="brute")
    ours = sw.partial_dependence(forest, X, [0, 1], grid=dict(enumerate(theirs["grid_values"])))
    assert_allclose(ours["prediction"].unstack(), theirs["average"][0])


def test_classes_give_probabilities(data):
    table = sw.partial_dependence(sw.LDA("band ~ x + z").fit(data), data, "x")
    assert table.columns.tolist() == ["low", "mid", "top"]
    assert_allclose(table.sum(axis=1), 1)
    model = LogisticRegression().fit(data[["x"]], data["y"] > 0)
    table = sw.partial_dependence(model, data[["x"]], "x", grid=[-1.0, 1.0])
    assert_allclose(table["prediction"], model.predict_proba(pd.DataFrame({"x": [-1, 1]}))[:, 1])
    assert table.attrs["positive"] == "True"


def test_weights_count_and_incomplete_rows_do_not(data):
    rows = data.assign(w=np.exp(data["z"]), z=data["z"].mask(data.index < 20))
    model, complete = sw.OLS("y ~ x * z", weights="w").fit(rows), rows.dropna()
    expected = np.average(model.predict(complete.assign(x=1)), weights=complete["w"])
    assert_allclose(sw.partial_dependence(model, rows, "x", grid=[1])["prediction"], expected)


def test_every_form_of_input_gives_the_same_table(data):
    X = data[["x", "z"]].to_numpy()
    for model in (sw.OLS().fit(X, data["y"]), LinearRegression().fit(X, data["y"])):
        expected = sw.partial_dependence(model, X, 1)
        assert_frame_equal(sw.partial_dependence(model, sparse.csr_array(X), "x1"), expected)
    model = sw.OLS("y ~ x + z").fit(data)
    table = pl.DataFrame({"z": X[:, 1], "x": X[:, 0]})
    assert_allclose(sw.partial_dependence(model, table, "z"), expected)


def test_a_column_of_mostly_zeros_still_gets_a_grid(data):
    rows = data.assign(x=data["x"].clip(lower=0.8) - 0.8)
    assert len(sw.partial_dependence(sw.OLS("y ~ x").fit(rows), rows, "x")) > 20


def test_bad_requests_are_named(data):
    model = sw.OLS("y ~ x + z + g").fit(data)
    for variables, options, message in [
        ("year", {}, "'year' is not among the predictors"),
        (["x", "z", "g"], {}, "one variable or two"),
        ("x", {"grid": 1}, "grid=1"),
        (["x", "z"], {"grid": [1, 2]}, "dict"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            sw.partial_dependence(model, data, variables, **options)
    with pytest.raises(sw.ShrinkwoodError, match="Name two"):
        sw.plot.boundary(model, data)


def test_a_surface_holds_other_predictors_at_their_typical_values(data):
    rows = data.iloc[1:]
    model = sw.OLS("y ~ x * z + g + year").fit(rows)
    plane = surface(model, rows, None, ["x", "g"])
    corner = {
        "x": rows["x"].max(),
        "g": "c",
        "z": rows["z"].median(),
        "year": rows["year"].median(),
    }
    assert_allclose(plane.predicted[-1, -1], model.predict(corner)[0])
    assert_allclose(plane.response, rows["y"])


@pytest.mark.parametrize("response", ["y", "I(y > 0)", "band"])
def test_figures_take_numbers_factors_and_dates(data, response):
    tree = sw.TreeRegressor if response == "y" else sw.TreeClassifier
    model = tree(f"{response} ~ x + g + day").fit(data)
    tables = [sw.partial_dependence(model, data, name) for name in ("x", "g", "day")]
    pairs = [sw.partial_dependence(model, data, ["x", v]).iloc[:, :1] for v in ("g", "day")]
    with detached():
        curves = sw.plot.partial_dependence(tables)
        others = (
            sw.plot.partial_dependence(pairs),
            sw.plot.boundary(model, data, variables=["day", "g"]),
        )
    assert [ax.get_xlabel() for ax in curves.axes] == ["x", "g", "day"]
    assert_allclose(curves.axes[0].lines[0].get_ydata(), tables[0].iloc[:, 0])
    assert len(others[1].axes[0].get_yticklabels()) == 3
    for figure in (curves, *others):
        figure.savefig(io.BytesIO(), format="png", dpi=30)
