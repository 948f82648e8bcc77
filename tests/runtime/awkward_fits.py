"""Small fits that reach the edges of every kernel. `test_bounds` runs them with bounds checked."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher
from scipy import sparse

import shrinkwood as sw
from shrinkwood.tables.read.scanner import scan
from shrinkwood.trees.boosting import run, sweep

pytestmark = pytest.mark.filterwarnings("ignore")


def table(n, p, seed=0):
    """Sizes that fill no vector or block, with ties, a constant column and every response."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p))
    X[:, 1::3] = X[:, 1::3].round()
    X[:, 2:3] = 1
    y = X[:, 0] + 2 * (X[:, 0] > 0.3) + random.normal(size=n)
    rank = y.argsort().argsort()
    return X, {
        "number": y,
        "count": rank // -(-n // 5),
        "two": 2 * rank // n,
        "five": 5 * rank // n,
    }


def messy(X):
    """With gaps, and factors of 2, 9 and up to 300 levels."""
    frame, n = pd.DataFrame(X).add_prefix("x"), len(X)
    frame = frame.mask(np.random.default_rng(1).random(X.shape) < 0.15)
    frame["x0"] = X[:, 0]
    for levels in (2, 9, 300):
        frame[f"f{levels}"] = pd.Categorical(X[:, 0].argsort().argsort() * levels // n)
    frame.loc[::7, "f9"] = np.nan
    return frame


def rare(X):
    return sparse.csr_array(np.where(X > 1.2, X, 0))


def fit_and_predict(model, X, y, weights=None):
    assert np.isfinite(model.fit(X, y, sample_weight=weights).predict(X)).all()


@pytest.mark.parametrize("shape", [(7, 1), (65, 9), (301, 17)])
@pytest.mark.parametrize("form", [np.asarray, messy, rare])
def test_trees(shape, form, monkeypatch):
    monkeypatch.setattr(sweep, "_LEAST_PAIRS", 0)
    monkeypatch.setattr(sweep, "_LEAST_ROWS", 0)
    monkeypatch.setattr(run, "_CARRYING_ROWS", range(2**20))
    X, responses = table(*shape)
    repeats = 1 + np.arange(len(X)) % 3
    for kind, weights in [
        *((kind, None) for kind in responses),
        ("number", repeats),
        ("five", repeats),
    ]:
        role = "Regressor" if kind in ("number", "count") else "Classifier"
        loss = {"loss": "poisson"} if kind == "count" else {}
        for model in [
            getattr(sw, "Tree" + role)(min_leaf=1),
            getattr(sw, "Forest" + role)(n_trees=3, min_leaf=1),
            getattr(sw, "Boosting" + role)(n_trees=3, **loss),
            getattr(sw, "Boosting" + role)(n_trees=3, max_leaves=40, early_stopping=False, **loss),
        ]:
            fit_and_predict(model, form(X), responses[kind], weights)


@pytest.mark.parametrize("form", [messy, rare])
def test_boosting_on_two_shards_of_which_one_is_short(form, monkeypatch):
    monkeypatch.setattr(run, "_VISITS_PER_SHARD", 1)
    X, responses = table(515, 17)
    model = sw.BoostingRegressor(n_trees=2, subsample=0.7, early_stopping=False, n_jobs=2)
    fit_and_predict(model, form(X), responses["number"])


@pytest.mark.parametrize(("n_rows", "n_background"), [(1, 65), (65, 1), (33, 20)])
def test_shapley_values(n_rows, n_background):
    X, responses = table(65, 9)
    data = messy(X)
    for model in sw.BoostingClassifier(n_trees=3), sw.ForestClassifier(n_trees=3, min_leaf=1):
        model.fit(data, responses["five"])
        values = sw.explain(model, data[:n_rows], data=data[-n_background:])
        assert np.isfinite(values).all(axis=None)


def test_causal_trees():
    X, responses = table(131, 9)
    data = messy(X).drop(columns="f300").assign(y=responses["number"], d=np.arange(131) % 2)
    forest = sw.CausalForest("y ~ .", treatment="d", n_trees=50).fit(data)
    assert np.isfinite(forest.predict(data)).all()


@pytest.mark.parametrize("shape", [(31, 1), (23, 41), (131, 9), (2777, 9)])
@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("gaussian", "number"),
        ("poisson", "count"),
        ("logit", "two"),
        ("probit", "two"),
        ("multinomial", "five"),
    ],
)
def test_penalised_paths(shape, family, kind):
    X, responses = table(*shape)
    fit_and_predict(sw.Lasso(family=family, lam=[0.3, 0.1, 0.03], cv=4), X, responses[kind])
    fit_and_predict(sw.Ridge(family=family, lam=[1, 0.1], cv=4), X, responses[kind])


@pytest.mark.parametrize(
    ("family", "kind"), [("gaussian", "number"), ("logit", "two"), ("multinomial", "five")]
)
def test_penalised_sweeps(family, kind):
    X, responses = table(333, 3)
    for data in messy(X), rare(table(333, 211)[0]):
        model = sw.ElasticNet(family=family, lam=[0.1, 0.03, 0.01], cv=2, missing="impute")
        fit_and_predict(model, data, responses[kind])


@pytest.mark.parametrize("shape", [(30, 9), (40, 17)])
def test_best_subsets(shape):
    X, responses = table(*shape)
    fit_and_predict(sw.BestSubset(), X, responses["number"])


@pytest.mark.parametrize("last", ["", "7", "-1e5", "NA", '"a""b"', "1" * 70, ",,," * 90, '"'])
def test_scanning_text(last):
    for n_rows in range(1, 70):
        if cells := scan(("1.5,22\r\n" * n_rows + f"3,{last}").encode(), ",", 2):
            for may_be_codes in (False, True):
                assert cells.numbers([0, 1], ".", may_be_codes).values[0, -1] == 3
            assert [len(cells.text(column)) for column in (0, 1)] == [n_rows + 1] * 2


def test_the_fits_above_ran_every_kernel_that_uses_pointers():
    package, kernels = Path(sw.__file__).parent, []
    for file in package.rglob("*.py"):
        if any(
            f"runtime.jit.{name} import" in file.read_text("utf-8") for name in ("pointers", "simd")
        ):
            module = ".".join(file.relative_to(package.parent).with_suffix("").parts)
            members = vars(importlib.import_module(module)).values()
            kernels += [k for k in members if isinstance(k, Dispatcher) and k.__module__ == module]
    # A kernel that another calls has no signature of its own when both come from the cache.
    called = {name for k in kernels if k.signatures for name in k.py_func.__code__.co_names}
    assert len(kernels) > 8
    assert [k.__name__ for k in kernels if not k.signatures and k.__name__ not in called] == []
