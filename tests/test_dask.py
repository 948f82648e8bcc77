"""The same calls on a real cluster of worker processes give the same results."""

import json
import os
import socket
import threading

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.runtime.parallel.threads import parallel_map
from tests.support import run_command

CUTS = [0, 150, 150, 160, 400, 600]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    """Partition 1 is empty, 2 has no complete row, and only the last has the level "rare"."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 600))
    g = np.append(rng.choice(["a", "b"], 400), rng.choice(["a", "b", "rare"], 200))
    y = 1 + x + 0.5 * z**2 + (g == "b") + rng.normal(size=600)
    table = pd.DataFrame({"x": x + 1000, "z": z, "g": g, "y": y, "w": rng.uniform(0.5, 2, 600)})
    table["label"] = np.where(y + rng.normal(size=600) > 2, "yes", "no")
    table["count"] = rng.poisson(np.exp(0.3 * x))
    table["firm"] = rng.integers(40, size=600)
    table["year"] = rng.choice([9, 10, 11], 600)
    table.loc[150:159, "x"] = table.loc[::50, "z"] = np.nan
    return table


def partitioned(table):
    return dd.from_map(
        table.iloc.__getitem__, list(map(slice, CUTS, CUTS[1:])), meta=table.iloc[:0]
    )


MODELS = [
    sw.OLS("y ~ x + poly(z, 2) + g * C(year)"),
    sw.OLS("y ~ scale(x) + bs(z, knots=c(-1, 1)) + g", weights="w", se="hc3"),
    sw.OLS("y ~ x + z + g", cluster="firm", missing="impute"),
    sw.GLM("label ~ x + z + g", cluster="firm"),
    sw.GLM("count ~ x + g + offset(log(w))", family="poisson", se="hc1"),
    sw.GLM("g ~ z", family="multinomial"),
    sw.Ridge("y ~ x + z + g + w"),
    sw.Ridge("y ~ x + z + g", cv=4, weights="w"),
    sw.Lasso("y ~ x + z + g + w + count"),
    sw.Lasso("y ~ x + poly(z, 2) + g", cv=3, missing="impute", weights="w"),
    sw.Lasso("y ~ x + z + g + w", relax=True, adaptive=True),
    sw.Lasso("y ~ poly(x, 3) + poly(scale(z), 2) + I(w / sd(w))", groups="firm", cv=4),
    sw.Lasso("label ~ x + z + g", family="logit", lam=0.01),
    sw.Lasso("y ~ x + z", radius=0.5),
    sw.ElasticNet("y ~ x + z + g", lam=0.05),
    sw.BestSubset("y ~ x + z + g + w + count", criterion="cv"),
    sw.BestSubset("y ~ scale(x) + z + g", criterion="cv", cv=2),
    sw.PCA("~ x + z + g + y", weights="w"),
]


@pytest.mark.filterwarnings("ignore:.*missing result")
@pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: f"{type(model).__name__}:{model.formula}"
)
def test_partitions_give_the_fit_of_the_whole_table(client, data, model):
    local, remote = clone(model).fit(data), clone(model).fit(partitioned(data))
    # Held-out errors and hashes are per row, and rows stay on the workers.
    assert vars(remote).keys() - {"_rows_digest_"} == vars(local).keys() - {
        "_held_out_",
        "_row_hashes_",
    }
    assert (remote.n_rows_, remote.n_dropped_) == (local.n_rows_, local.n_dropped_)
    for name in ("coef_table", "fit_stats", "path_", "subsets_", "loadings_", "variance_"):
        if hasattr(local, name):
            ours, theirs = (
                pd.DataFrame(r() if callable(r := getattr(m, name)) else r) for m in (remote, local)
            )
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-8, atol=1e-11)
    assert_array_equal(remote.domain_.high, local.protocol.fitted_state()["domain_"].high)
    if not isinstance(model, sw.PCA):
        assert remote.protocol.matches_training_data(remote.protocol.read_scored(data))
        for name in remote.feature_names_in_:
            changed = remote.protocol.read_scored(data.assign(**{name: np.roll(data[name], 1)}))
            assert not remote.protocol.matches_training_data(changed)


@pytest.mark.filterwarnings("ignore:.*missing result")
def test_any_fitted_model_predicts_lazily(client, data):
    calls = {
        "predict": sw.TreeRegressor("y ~ x + g", alpha=1.0),
        "predict_proba": sw.GLM("label ~ x + g"),
        "predict_interval": sw.OLS("y ~ x + g"),
        "outside_domain": sw.Ridge("y ~ x + z"),
        "transform": sw.PCA("~ x + z"),
    }
    for name, model in calls.items():
        method = getattr(model.fit(data), name)
        lazy = method(partitioned(data))
        assert lazy.npartitions == 5
        result = lazy.compute()
        assert result.index.equals(data.index)
        assert_allclose(np.asarray(result, float), np.asarray(method(data), float), rtol=1e-10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (sw.ForestRegressor("y ~ x").fit, "never gathered"),
        (sw.Lasso("g ~ x", family="multinomial").fit, "never gathered"),
        (sw.OLS("y ~ bs(x, df=5)").fit, "Give its knots"),
        (sw.Lasso("y ~ text(g)").fit, "all rows at once"),
        (sw.Lasso("y ~ x", groups=np.arange(600)).fit, "must name a column"),
        (lambda table: sw.compare("y ~ x", table["y"]), "never gathered"),
        (sw.OLS().fit, "in a formula"),
        (lambda table: sw.bootstrap(np.mean, table["y"]), "never gathered"),
    ],
)
def test_what_needs_all_rows_says_so(data, call, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        call(partitioned(data))


def test_resampling_spreads_over_the_cluster(client, data):
    table = data.dropna()

    def results():
        return [
            sw.compare("y ~ x + z", table, models=["ols", "lasso"], cv=3).table["rmse"],
            sw.ForestRegressor("y ~ x + z", n_trees=40).fit(table).predict(table),
            sw.BaggingRegressor("y ~ x", estimator=sw.OLS(), n_estimators=8)
            .fit(table)
            .predict(table),
            sw.bootstrap(sw.GLM("label ~ z"), table, n_resamples=200).replicates,
        ]

    local = results()
    with joblib.parallel_config(backend="dask"):
        remote = results()
        processes = parallel_map(lambda _: os.getpid(), range(8), n_jobs=-1)
    assert os.getpid() not in processes
    for ours, theirs in zip(remote, local, strict=True):
        assert_array_equal(ours, theirs)


def test_a_comparison_on_a_sample_is_the_same_on_the_cluster(client, data):
    options = {"models": ["logit", "lasso", "tree"], "test_size": 0.3, "sample_size": 200}
    local = sw.compare("label ~ x + z + g", data, **options)
    with joblib.parallel_config(backend="dask"):
        remote = sw.compare("label ~ x + z + g", partitioned(data), **options)
    assert remote.sampling == local.sampling
    assert_allclose(remote.table["log_loss"], local.table["log_loss"], rtol=1e-7)


def test_the_data_goes_out_once(client):
    packed = []

    class Data:
        def __reduce__(self):
            packed.append(threading.get_ident())
            return list, ([5],)

    with joblib.parallel_config(backend="dask"):
        assert parallel_map(lambda data, k: data[0] + k, range(30), Data(), n_jobs=-1)[-1] == 34
    assert len(packed) <= 3  # Dask may pickle twice to check that it can


def test_the_command_line_fits_a_folder_and_reports_on_a_cluster(client, data, tmp_path):
    for k, (start, stop) in enumerate([(0, 150), (150, 400), (400, 600)]):
        data.iloc[start:stop].to_parquet(tmp_path / f"part{k}.parquet")
        data.iloc[start:stop].to_csv(tmp_path / f"part{k}.csv", sep=";", decimal=",", index=False)
    cluster, saved = ["--scheduler", client.scheduler.address], tmp_path / "model.swm"
    for pattern, formula, model in [
        ("*.parquet", "y ~ x + g", sw.OLS),
        ("*.csv", "label ~ x + g", sw.GLM),
    ]:
        done = run_command("fit", tmp_path / pattern, formula, "--save", saved, *cluster)
        assert done.returncode == 0, done.stderr
        assert_allclose(sw.load(saved).coef_, model(formula).fit(data).coef_, rtol=1e-8)
    done = run_command(
        "report",
        "prostate",
        "lpsa ~ .",
        "-m",
        "ols",
        "--json",
        "-",
        "-o",
        tmp_path / "r.html",
        *cluster,
    )
    expected = sw.compare("lpsa ~ .", sw.datasets.load("prostate"), models=["ols"])
    assert json.loads(done.stdout)["models"][0]["rmse"] == expected.table.loc["ols", "rmse"]


def test_an_unreachable_scheduler_is_named(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        done = run_command("fit", "prostate", "lpsa ~ .", "--scheduler", address)
    assert done.returncode == 2
    assert done.stderr.strip().startswith(f"Error: No Dask scheduler answers at {address!r}")


def test_a_worker_killed_during_a_fit_changes_nothing(client, data, tmp_path):
    def load(rows):
        with (tmp_path / "reads").open("a") as reads:
            reads.write(".")
            is_fatal = reads.tell() >= 8 and not (tmp_path / "killed").exists()
        if is_fatal:
            (tmp_path / "killed").touch()
            os._exit(1)
        return data.iloc[rows]

    table = dd.from_map(load, list(map(slice, CUTS, CUTS[1:])), meta=data.iloc[:0])
    model = sw.Lasso("y ~ x + z + g")
    assert_allclose(clone(model).fit(table).coef_, model.fit(data).coef_, rtol=1e-8)
    assert (tmp_path / "killed").exists()
