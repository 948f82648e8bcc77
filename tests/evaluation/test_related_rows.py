"""Comparisons keep units whole, split series by time, and say so."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.reporting.analysis.leading_predictors import leading_predictors


def visits(name="patient", n_units=40, n_visits=6):
    """The response belongs to the unit, and the predictors tell nothing but which unit it is."""
    random = np.random.default_rng(0)
    unit = np.repeat(np.arange(n_units), n_visits)
    table = pd.DataFrame(random.normal(size=(n_units, 3))[unit], columns=["a", "b", "y"])
    table["y"] += 0.2 * random.normal(size=len(unit))
    return table.assign(x=random.normal(size=len(unit)), **{name: 100 + unit})


def walks(n=120):
    steps = np.random.default_rng(0).normal(size=(n, 3))
    table = pd.DataFrame(steps.cumsum(axis=0), columns=["a", "b", "y"])
    return table.assign(mois=pd.period_range("2001-01", periods=n, freq="M").astype(str))


def shared_units(result, units):
    units = np.asarray(units)
    return sum(len(np.intersect1d(units[a], units[b])) for a, b in result.plan.folds)


def sources(result):
    return result.models["ols"].design_.schema.sources()


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ .", "y ~ . - k", "y ~ a + b + k"])
def test_no_unit_is_on_both_sides_whatever_the_formula_says_of_it(formula):
    table = visits("k").sample(frac=1, random_state=0)
    result = sw.compare(formula, table, models=["ols", "knn"])
    assert not shared_units(result, table["k"])
    assert result.table["r2"].max() < 0.1
    assert ("k" in sources(result)) == formula.endswith("+ k")
    assert "No group of “k”" in str(result)
    assert ["k"] in result.findings.query("kind == 'identifier'")["terms"].tolist()


def test_an_identifier_is_no_driver_even_if_it_is_named_and_predicts():
    table = visits().eval("y = y + patient + 5 * x")
    state = sw.compare("y ~ x + patient", table, models=["ols"]).state
    assert [influence.variable for influence in leading_predictors(state, "ols")] == ["x"]


def test_the_classical_table_clusters_on_the_unit_whoever_chose_the_folds():
    table = visits().assign(day=np.tile(np.arange(6), 40))
    expected = sw.OLS("y ~ a + x", cluster="patient").fit(table).coef_table()
    for options in [{}, {"time": "day"}, {"cv": KFold(3)}]:
        result = sw.compare("y ~ a + x", table, models=["ols"], **options)
        assert result.plan.grouped == (not options)
        pd.testing.assert_frame_equal(result.state.classical.model.coef_table(), expected)


def test_the_advice_on_a_unit_works():
    table = visits("k")
    message = sw.compare("y ~ .", table, models=["ols"]).findings.set_index("kind")["message"]
    assert "add C(k) to the formula" in message["identifier"]
    as_factor = sw.compare("y ~ . + C(k)", table, models=["ols"])
    assert not as_factor.plan.grouped
    assert as_factor.models["ols"].design_.formula.variables() == ["a", "b", "x", "C(k)"]
    assert "option independent" in message["identifier"]
    independent = sw.compare("y ~ .", table, models=["ols"], independent=True)
    assert shared_units(independent, table["k"])
    assert independent.state.classical.model.cluster is None


def test_a_factor_that_one_model_names_is_not_folded_on():
    models = {"pooled": sw.OLS("y ~ x"), "within": sw.OLS("y ~ x + C(patient)")}
    assert sw.compare("y ~ x", visits(), models=models).table.loc["within", "r2"] > 0.9


def test_a_unit_has_no_other_identifier_among_the_predictors():
    table = visits("firm_id").assign(label=lambda t: "Firm " + t["firm_id"].astype(str))
    assert sources(sw.compare("y ~ .", table, models=["ols"])) == ["a", "b", "x"]


def test_a_series_is_split_by_time_in_any_order_of_rows():
    table = walks().sample(frac=1, random_state=0)
    result = sw.compare("y ~ .", table, models=["ols"])
    months = table["mois"].to_numpy()
    assert all(months[train].max() < months[test].min() for train, test in result.plan.folds)
    assert sources(result) == ["a", "b"]
    assert "earlier rows only, by “mois”" in str(result)
    assert result.findings.set_index("kind").loc["series", "terms"] == ["mois"]
    asked = sw.compare("y ~ .", table, models=["ols"], time="mois")
    pd.testing.assert_frame_equal(asked.table, result.table)


def test_the_advice_on_repeating_the_folds_of_a_series_works():
    with pytest.raises(sw.ShrinkwoodError, match=r"follow 'mois'.*option independent"):
        sw.compare("y ~ a", walks(), models=["ols"], repeats=2)
    result = sw.compare("y ~ a", walks(), models=["ols"], repeats=2, independent=True)
    assert (result.plan.kind, len(result.plan.folds)) == ("shuffled", 20)


def test_a_short_series_gives_its_first_fit_enough_rows():
    result = sw.compare("y ~ .", walks(16), models=["ols"])
    assert len(result.plan.folds[0][0]) == 8


def test_the_time_of_a_series_stays_a_predictor_if_there_is_no_other():
    table = walks()[["y"]].assign(year=np.arange(1900, 2020))
    result = sw.compare("y ~ .", table, models=["ols"])
    assert (result.plan.kind, sources(result)) == ("time", ["year"])


@pytest.mark.parametrize("independent", [False, True])
def test_the_command_folds_on_the_unit_unless_told_not_to(tmp_path, independent):
    data, new, page = (str(tmp_path / name) for name in ("data.csv", "new.csv", "page.html"))
    visits("k").to_csv(data, index=False)
    visits("k").drop(columns=[] if independent else "k").head().to_csv(new, index=False)
    words = ["report", data, "y ~ .", "-m", "baseline", "--new", new, "-o", page, "--json", "-"]
    done = CliRunner().invoke(app, [*words, "--jobs", "1", *["--independent"] * independent])
    assert ("No group of “k”" in json.loads(done.stdout)["plan"]) != independent


def test_a_sample_of_a_folder_keeps_units_out_of_the_fits_on_all_rows(tmp_path):
    pytest.importorskip("dask.dataframe")
    table = visits("ménage", n_units=300)
    for k, start in enumerate((0, 900)):
        table[start : start + 900].to_parquet(tmp_path / f"{k}.parquet")
    result = sw.compare("y ~ .", tmp_path, models=["ols"], sample_size=600, cv=2)
    held_out = result.state.table.series("ménage").iloc[result.plan.folds[0][1]]
    expected = sw.OLS("y ~ a + b + x").fit(table[~table["ménage"].isin(held_out)])
    assert result.state.cv_results.fitted["ols"][0].coef_ == pytest.approx(expected.coef_)
    assert result.state.classical.model.fit_stats()["n_clusters"] == 300
