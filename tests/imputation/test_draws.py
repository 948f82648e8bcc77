"""What `impute` puts in the gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import softmax

import shrinkwood as sw
from shrinkwood.imputation import classes, matching


def blanked(values, random, share=0.3):
    return pd.Series(values).mask(random.random(len(values)) < share)


def mixed_table(n=200):
    random = np.random.default_rng(0)
    x = random.normal(size=n)
    grades = pd.cut(x + random.normal(size=n), [-9, -1, 0.5, 9], labels=["low", "mid", "high"])
    columns = {
        "number": x + random.normal(size=n),
        "count": pd.array(random.poisson(np.exp(x)), "Int64"),
        "flag": pd.array(x + random.normal(size=n) > 0, "boolean"),
        "colour": random.choice(["red", "green", "blue"], n),
        "grade": grades,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(300, size=n), "D"),
        "constant": np.ones(n),
    }
    data = pd.DataFrame({name: blanked(values, random) for name, values in columns.items()})
    return data.assign(x=x).set_axis(np.arange(n) // 2)


def test_fills_are_observed_values_of_the_same_type_and_no_observed_cell_changes():
    data = mixed_table()
    imputed = sw.impute(data, 3, 2)
    assert_frame_equal(data, mixed_table())
    for table in imputed.tables:
        assert table.notna().all(axis=None)
        assert_frame_equal(table.mask(data.isna().to_numpy()), data)
        assert all(table[name].isin(data[name].dropna()).all() for name in data)
    assert not imputed.tables[0].equals(imputed.tables[1])
    methods = imputed.gaps()["method"][["number", "flag", "colour", "grade"]]
    assert list(methods) == ["matching", "two classes", "classes", "ordered classes"]


def test_draws_depend_on_the_seed_and_not_on_threads_or_on_m():
    data = mixed_table()
    tables = sw.impute(data, 3, 2, n_jobs=1).tables
    for first, second in zip(tables, sw.impute(data, 4, 2, n_jobs=3).tables, strict=False):
        assert_frame_equal(first, second, check_exact=True)
    assert not tables[0].equals(sw.impute(data, 3, 2, random_state=1).tables[0])


def test_identifiers_text_and_empty_columns_take_no_part():
    data = mixed_table()
    rows = np.arange(len(data))
    comments = [None if k % 9 == 0 else f"a few words on row {k}" for k in rows]
    wider = sw.impute(data.assign(id=rows + 1, comment=comments, empty=np.nan), 2, 2)
    assert_frame_equal(wider.tables[1][data.columns], sw.impute(data, 2, 2).tables[1])
    assert wider.tables[1]["comment"].hasnans
    assert "'id', 'comment', 'empty'" in str(wider)


def test_a_unit_or_an_offset_changes_no_draw():
    data = mixed_table()
    moved = sw.impute(data.assign(x=1e6 + 1e3 * data["x"]), 2, 2).tables[0]
    assert_frame_equal(moved.drop(columns="x"), sw.impute(data, 2, 2).tables[0].drop(columns="x"))


def test_rows_that_lack_a_required_column_stay_as_they_are():
    data = mixed_table().reset_index(drop=True)
    lacks = data["number"].isna()
    table = sw.impute(data, 2, 2, required="number").tables[0]
    assert_frame_equal(table[lacks], data[lacks])
    assert_frame_equal(table[~lacks], sw.impute(data[~lacks], 2, 2).tables[0])


def test_donors_are_among_the_five_nearest_or_tie_with_them():
    random = np.random.default_rng(0)
    fitted, targets = random.normal(size=60), random.normal(0, 2, 500)
    nearest = np.argsort(np.abs(targets[:, None] - fitted), axis=1)[:, :5]
    assert (matching._draw_donors(fitted, targets, random)[:, None] == nearest).any(axis=1).all()
    donors = matching._draw_donors(np.arange(200) % 2 * 1.0, np.full(500, 0.9), random)
    assert (donors % 2).all()
    assert len(set(donors)) > 50


@pytest.mark.parametrize("scores", [np.eye(4)[:, 1:], np.linspace(0, 1, 4)[:, None]])
def test_information_is_the_covariance_of_the_sufficient_statistics(scores):
    random = np.random.default_rng(0)
    Z, P = random.normal(size=(3, 20)), softmax(random.normal(size=(4, 20)), axis=0)
    expected = 0
    for z, p in zip(Z.T, P.T, strict=True):
        statistics = np.hstack([np.eye(4)[:, 1:], np.kron(scores, z)])
        expected += statistics.T @ (np.diag(p) - np.outer(p, p)) @ statistics
    assert_allclose(classes._information(P, scores, Z), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["two", "several", "ordered", "many"])
def test_classes_keep_their_shares_and_their_means(kind):
    """Gaps befall the rows with a high y, so the observed classes alone would give others."""
    random, n = np.random.default_rng(0), 6000
    count = {"two": 2, "several": 4, "ordered": 4, "many": 40}[kind]
    codes = random.integers(count, size=n)
    means = np.linspace(-1, 1, count)
    y = (np.roll(means, 1) if kind == "several" else means)[codes] + random.normal(size=n)
    g = pd.Series(pd.Categorical(codes, ordered=kind == "ordered"))
    data = pd.DataFrame(random.normal(size=(n, 5))).assign(
        y=y, g=g.mask(y > random.logistic(size=n))
    )
    tables = pd.concat(sw.impute(data, 5, 2).tables)
    half = tables["g"].astype(int) < count // 2
    assert half.mean() == pytest.approx(0.5, abs=0.02)
    assert tables["y"][half].mean() == pytest.approx(y[codes < count // 2].mean(), abs=0.04)


def test_columns_that_go_missing_together_still_learn_from_the_response():
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    data = pd.DataFrame({"x": blanked(x, random, 0.5), "y": x + random.normal(size=2000)})
    pooled = sw.impute(data.assign(twice=2 * data["x"]), 5, 3).fit(sw.OLS("y ~ x"))
    assert pooled.coef_table().loc["x", "estimate"] == pytest.approx(1, abs=0.08)


def test_fills_keep_the_likeness_of_a_clusters_rows():
    random, school = np.random.default_rng(0), np.arange(1200) % 100
    level = random.normal(size=100)[school]
    x = blanked(level + random.normal(0, 0.5, 1200), random)
    data = pd.DataFrame({"school_id": school, "x": x, "y": random.normal(size=1200)})
    filled = sw.impute(data, 2, 2).tables[0]["x"][x.isna()]
    assert np.std(filled - level[x.isna()]) == pytest.approx(0.5, abs=0.1)


def test_separation_and_more_columns_than_rows_are_filled():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(15, 30))).add_prefix("x")
    data = data.assign(x1=blanked(data["x1"], random), g=blanked(data["x0"] > 0, random))
    assert sw.impute(data, 2, 3).tables[0].notna().all(axis=None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"m": 1}, "m"),
        ({"iterations": 0}, "iterations"),
        ({"formula": "numbr ~ x"}, "numbr"),
        ({"formula": 3}, "must be a text"),
        ({"cluster": "schol"}, "schol"),
        ({"data": pd.DataFrame({"x": [1, np.inf, None]})}, "infinity"),
        ({"data": pd.DataFrame({"x": []})}, "no rows"),
    ],
)
def test_bad_input_is_refused(settings, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.impute(**{"data": mixed_table()} | settings)


def test_figures_show_each_pattern_and_each_table():
    data = pd.DataFrame({"a": [1, None, None, 4, 5, 6], "b": ["u", None, "v", "u", "v", "u"]})
    ax = sw.plot.gaps(data).axes[0]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["4", "1", "1"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["a (33%)", "b (17%)"]
    imputed = sw.impute(mixed_table(), 3, 1)
    assert len(sw.plot.imputations(imputed).axes) == 7
    assert len(sw.plot.imputations(imputed, "number").axes[0].lines) == 3 + 1
    with pytest.raises(sw.ShrinkwoodError, match="No value of 'x'"):
        sw.plot.imputations(imputed, "x")
