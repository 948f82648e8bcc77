"""On a large table, linear models read all rows and the others a sample. All are tested alike."""

import json

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import shrinkwood as sw
from shrinkwood.design.partitioned.folders import opened
from tests.support import run_command

N, SIZE = 6000, 1000
FORMULA = "y ~ x + z + g"


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def data():
    """Sorted by the response. One row has the level "rare", and two the class "odd"."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, N))
    g = rng.choice(["a", "b"], N)
    table = pd.DataFrame({"x": x, "z": z, "g": g, "y": x + (g == "b") + rng.normal(size=N)})
    table["w"], table["firm"] = rng.uniform(0.5, 2, N), rng.integers(300, size=N)
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(100, size=N), "D")
    table["label"] = np.where(table["y"] > 1, "yes", "no")
    table = table.sort_values("y", ignore_index=True)
    table["kind"] = table["label"].mask(table.index >= N - 2, "odd")
    table.loc[N - 5, "g"] = "rare"
    table.loc[::40, "z"] = table.loc[7::100, "y"] = np.nan
    return table


@pytest.fixture(scope="module")
def parts(data):
    return dd.from_pandas(data, npartitions=3)


def compared(table, formula=FORMULA, models=("ols", "lasso", "tree"), **options):
    options = {"test_size": 0.3, "sample_size": SIZE, "independent": True} | options
    return sw.compare(formula, table, models=list(models), **options)


@pytest.fixture(scope="module")
def result(parts):
    return compared(parts)


def test_linear_models_learn_from_every_row_but_those_held_out(data, result):
    held = result.held_out("ols")
    expected = sw.OLS(FORMULA, missing="impute").fit(data.drop(held.index))
    assert_allclose(held["predicted"], expected.predict(data.loc[held.index]), rtol=1e-8)
    assert_array_equal(result.held_out("tree").index, held.index)
    assert result.table["coverage"].between(0.9, 0.99).all()


def test_the_last_fits_are_on_all_rows_or_on_the_stated_sample(data, result, tmp_path):
    sampling, n = result.sampling, data["y"].count()
    assert (sampling.on_all_rows, sampling.on_sample) == (["ols", "lasso"], ["tree"])
    assert (sampling.n_rows, sampling.n_drawn) == (n, SIZE)
    assert result.models["tree"].n_rows_ == SIZE + sampling.n_added
    expected = sw.Lasso(FORMULA, missing="impute", cv=result.models["lasso"].cv).fit(data)
    assert_allclose(result.models["lasso"].coef_, expected.coef_, rtol=1e-8)
    assert f"Fitted on all {n:,} usable rows" in repr(result)
    for name, model in result.models.items():
        sw.save(model, tmp_path / f"{name}.swm")
        bounds = sw.load(tmp_path / f"{name}.swm").predict_interval(data)
        assert 0.92 < data["y"].between(bounds["low"], bounds["high"]).sum() / n < 0.98
        assert "rare" in model.design_.schema.levels["g"]


def test_the_sample_ignores_the_order_and_the_cuts_of_the_table(data, result):
    for other in (data, dd.from_pandas(data, npartitions=7)):
        again = compared(other, models=["tree"])
        pd.testing.assert_frame_equal(again.held_out("tree"), result.held_out("tree"))
    drawn = result.state.table.frame.index
    assert abs(np.mean(drawn) / N - 0.5) < 3 / np.sqrt(12 * SIZE)
    assert not drawn.equals(compared(data, models=["tree"], random_state=1).state.table.frame.index)


@pytest.mark.parametrize("role", ["groups", "time"])
def test_no_linear_model_sees_a_held_out_group_or_period(data, parts, role):
    column = {"groups": "firm", "time": "day"}[role]
    result = compared(parts, "y ~ x", ["ols", "lasso"], weights="w", **{role: column})
    held = data.loc[result.held_out("ols").index]
    is_seen = ~data["firm"].isin(held["firm"]) if role == "groups" else data.day < held.day.min()
    expected = sw.OLS("y ~ x", weights="w").fit(data[is_seen]).predict(held)
    assert_allclose(result.held_out("ols")["predicted"], expected, rtol=1e-8)
    assert result.sampling.on_all_rows == ["ols", "lasso"]


def test_a_rare_class_is_learned_and_does_not_bias_the_test(data, parts):
    result = compared(parts, "kind ~ z", ["multinomial", "lasso"], sample_size=200)
    assert (result.sampling.n_added, result.sampling.on_all_rows) == (2, ["multinomial"])
    assert list(result.models["lasso"].classes_) == ["no", "odd", "yes"]
    assert "odd" not in set(result.held_out()["observed"])


def test_a_formula_that_needs_all_rows_at_once_keeps_to_the_sample(parts):
    result = compared(parts, "y ~ bs(x, df=4)", ["ols"])
    assert result.sampling.on_sample == ["ols"]
    assert "come from a random sample of 1,000" in repr(result)


def test_a_model_with_its_own_splitter_keeps_to_the_sample(data):
    result = compared(data, models=[sw.Lasso(cv=KFold(3))])
    assert result.sampling.on_sample == ["Lasso"]


def test_a_small_dask_table_is_compared_whole(data):
    few = data.iloc[::20]
    ours = sw.compare(FORMULA, dd.from_pandas(few, npartitions=3), models=["ols"])
    pd.testing.assert_frame_equal(ours.table, sw.compare(FORMULA, few, models=["ols"]).table)
    assert ours.sampling is None


@pytest.mark.parametrize("option", [{"groups": np.arange(N)}, {"cv": [([0, 1], [2, 3])]}])
def test_what_goes_by_position_is_refused_by_name(parts, option):
    with pytest.raises(sw.ShrinkwoodError, match=f"so {next(iter(option))} cannot go by"):
        compared(parts, test_size=None, **option)


def test_the_report_on_a_folder_states_its_sample(data, tmp_path):
    for k, part in enumerate(np.split(np.arange(N), 3)):
        data.iloc[part].to_parquet(tmp_path / f"{k}.parquet", index=False)
    options = {"models": ["ols"], "test_size": 0.3, "weights": "w", "sample_size": SIZE}
    done = sw.report(FORMULA, tmp_path, independent=True, **options)
    record = json.loads(done.to_json())
    assert (record["n"], record["n_dropped"]) == (data["y"].count(), data["y"].isna().sum())
    assert record["sampling"]["on_all_rows"] == ["ols"]
    assert record["sampling"]["message"] in repr(done)
    assert "a random sample of 1,000 rows" in done.html
    assert "for lack of “y”: 60 of 6,000" in repr(done)
    ours = done.comparison.state.classical.model
    expected = sw.OLS(FORMULA, weights="w", se="hc1").fit(data)
    assert_allclose(ours.coef_table(), expected.coef_table(), rtol=1e-7)
    row = int(done.html.split("Row ")[1].split(":")[0].replace(",", ""))
    assert row - 1 in done.comparison.held_out().index


@pytest.mark.parametrize("sample_size", [SIZE, None])
def test_the_classical_table_counts_each_trial_once(data, sample_size):
    formula = "cbind(firm, 50 * (x > 0)) ~ z"
    result = compared(data, formula, ["logit"], sample_size=sample_size)
    assert_allclose(result.state.classical.model.coef_, sw.GLM(formula).fit(data).coef_, 1e-7)


def test_the_command_reports_on_csv_files_and_saves_a_model(data, tmp_path):
    for k, part in enumerate(np.split(np.arange(N), 2)):
        data.iloc[part].fillna({"z": -99}).to_csv(tmp_path / f"{k}.csv", sep=";", index=False)
    options = ["-m", "ols", "--cv", "2", "--sample-size", SIZE, "--missing-value", "-99"]
    outputs = ["-o", tmp_path / "r.html", "--save", tmp_path / "m.swm"]
    done = run_command("report", tmp_path / "*.csv", FORMULA, *options, *outputs)
    assert "Fitted on all 5,940 usable rows" in " ".join(done.stdout.split()), done.stderr
    expected = sw.OLS(FORMULA, missing="impute").fit(data)
    assert_allclose(sw.load(tmp_path / "m.swm").predict(data), expected.predict(data), atol=1e-8)


def test_a_page_without_a_response_is_about_the_stated_sample(parts):
    done = sw.report("~ x + z", parts, sample_size=200)
    assert "a random sample of 200 of the table's 6,000 usable rows" in repr(done)
    assert done.result["sampling"]["on_sample"] == ["pca", "kmeans"]


def test_the_first_file_settles_the_order_of_days_and_a_later_one_an_empty_column(tmp_path):
    (tmp_path / "1.csv").write_text("jour;avis;y\n13/01/2024;;1\n05/01/2024;;2\n")
    (tmp_path / "2.csv").write_text("jour;avis;y\n01/02/2024;bon;3\n03/02/2024;moyen;4\n")
    table = opened(tmp_path).compute()
    assert table["jour"].dt.month.tolist() == [1, 1, 2, 2]
    assert table["avis"].fillna("").tolist() == ["", "", "bon", "moyen"]


def test_a_parquet_file_that_lacks_a_column_is_named(data, tmp_path):
    data.to_parquet(tmp_path / "1.parquet")
    data.drop(columns="z").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(sw.ShrinkwoodError, match=r"2\.parquet lacks .* 'z'"):
        compared(tmp_path)


def test_the_key_of_a_partitioned_folder_serves_as_time(data, tmp_path):
    data.assign(month=7 + data["firm"] % 6).to_parquet(tmp_path, partition_cols=["month"])
    ours, expected = (
        compared(table, models=["ols"], time="month").held_out()
        for table in (tmp_path, opened(tmp_path).compute().astype({"month": int}))
    )
    assert_allclose(ours.select_dtypes("number"), expected.select_dtypes("number"))
