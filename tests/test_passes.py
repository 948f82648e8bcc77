"""Fits on partitions equal those in memory, and read the table few times."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.design.partitioned.digests import Digest
from shrinkwood.resampling import partition_folds
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.runtime.parallel.pieces import Pieces

PLAIN = "a + b + c + g"


@pytest.fixture(scope="module")
def data():
    """Sorted by the factor, so that no partition is like the whole."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 900)) + rng.normal(size=900)
    g, w = np.sort(rng.choice(list("pqr"), 900, p=[0.6, 0.37, 0.03])), rng.uniform(1, 2, 900)
    eta = a - b / 2 + (g == "q")
    label = np.where(eta + rng.logistic(size=900) > 1, "yes", "no")
    columns = {"a": a, "b": b, "c": c, "g": g, "w": w, "firm": rng.integers(40, size=900)}
    columns |= {"label": label, "count": rng.poisson(w * np.exp(eta / 2))}
    columns |= {"y": eta + rng.normal(size=900), "decided": np.where(g == "r", "no", label)}
    return pd.DataFrame(columns | {"gaps": np.where(rng.random(900) < 0.1, np.nan, c)})


def fitted_with_passes(model, data):
    """The last partition is read once in each pass."""
    starts = []

    def read(start):
        starts.append(start)
        return data.iloc[start : start + len(data) // 3]

    firsts = range(0, len(data), len(data) // 3)
    with dask.config.set(scheduler="sync"):
        fit = clone(model).fit(dd.from_map(read, firsts, meta=data.iloc[:0]))
    return fit, starts.count(firsts[-1])


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (sw.Lasso(f"label ~ {PLAIN}", family="logit"), 15),
        (sw.Ridge(f"label ~ {PLAIN}", family="logit", cv=3, weights="w"), 15),
        (sw.ElasticNet(f"count ~ {PLAIN} + offset(log(w))", family="poisson", cv=3), 19),
        (sw.Lasso(f"label ~ {PLAIN}", family="probit", cv=3, groups="firm", keep=["c"]), 27),
        (sw.Lasso("label ~ poly(a, 2) + gaps", family="logit", cv=3, missing="impute"), 17),
        (sw.Lasso(f"label ~ 0 + {PLAIN}", family="logit", lam=0.02), 8),
        (sw.Lasso(f"count ~ {PLAIN}", family="poisson", lam=0.05, relax=True), 14),
        (sw.Lasso(f"decided ~ {PLAIN}", family="logit", cv=3), 50),
    ],
    ids=lambda value: getattr(value, "formula", ""),
)
def test_penalised_likelihoods_equal_the_fit_in_memory(data, model, most):
    (remote, passes), local = fitted_with_passes(model, data), clone(model).fit(data)
    assert remote.lam_ == pytest.approx(local.lam_, rel=1e-8)
    assert_allclose(remote.coef_table(), local.coef_table(), rtol=1e-7, atol=1e-10)
    assert remote.separated_ == local.separated_
    # Away from the chosen penalty, both solvers stop at steps of 1e-4.
    columns = ["cv_mean", "cv_se", "df"] if isinstance(model, sw.Ridge) else ["cv_mean", "cv_se"]
    assert_allclose(remote.path_[columns], local.path_[columns], atol=1e-4)
    assert passes <= most


@pytest.mark.parametrize("kind", [sw.Lasso, sw.Ridge])
def test_rare_levels_take_few_passes_to_the_same_fit(kind):
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(5, 215)
    level, x = rng.choice(210, 4500, p=shares / shares.sum()), rng.normal(size=4500)
    eta = x + rng.normal(-1, 0.5, 210)[level]
    table = pd.DataFrame({"x": x, "g": level, "y": eta + rng.logistic(size=4500) > 0})
    model = kind("y ~ x + C(g)", family="logit", cv=3)
    (remote, passes), local = fitted_with_passes(model, table), clone(model).fit(table)
    assert remote.lam_ == pytest.approx(local.lam_, rel=1e-8)
    assert_allclose(remote.coef_, local.coef_, rtol=1e-7, atol=1e-10)
    assert passes <= 20


def test_a_given_grid_is_solved_to_its_end(data):
    lams = np.geomspace(0.1, 1e-7, 30)
    model = sw.Lasso(f"decided ~ {PLAIN}", family="logit", cv=3, lam=lams)
    assert len(fitted_with_passes(model, data)[0].path_) == len(lams)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (sw.Lasso(f"y ~ {PLAIN}"), 2),
        (sw.Lasso(f"y ~ {PLAIN}", missing="impute"), 2),
        (sw.OLS("y ~ poly(a, 4) + scale(b) + bs(c, knots=0)"), 3),
        (sw.Lasso("y ~ poly(a, 4) + scale(b) + bs(c, knots=0)"), 4),
        (sw.Lasso("y ~ poly(gaps, 2) + a", missing="impute"), 5),
        (sw.Lasso(f"y ~ {PLAIN}", groups="firm"), 3),
    ],
    ids=lambda value: getattr(value, "formula", ""),
)
def test_one_pass_learns_the_transforms_of_all_folds(data, model, expected):
    remote, passes = fitted_with_passes(model, data)
    assert passes == expected
    assert_allclose(remote.coef_table(), clone(model).fit(data).coef_table(), rtol=1e-8)


@pytest.mark.parametrize("values", [np.exp(np.linspace(0, 6, 500)), np.arange(500.0) % 3])
def test_a_digest_keeps_the_moments_of_the_values(values):
    digest = Digest.merged([Digest.of(part, 5) for part in np.split(1e4 + values, [2, 40, 300])])
    for power in range(10):
        found = digest.average(lambda x, power=power: (x - 1e4) ** power)
        assert found == pytest.approx(np.mean(values**power), rel=1e-9)


def test_stratified_folds_are_those_of_the_whole_table(monkeypatch):
    monkeypatch.setattr(partition_folds, "_ROWS_AT_ONCE", 64)
    strata = np.random.default_rng(0).choice([2, 0, 1], 1000, p=[0.9, 0.09, 0.01]).astype(np.uint8)
    expected = stratified_permutation(1000, 3, strata) % 7
    assert_array_equal(partition_folds._stratified_folds(strata, 7, 3), expected)


def test_summaries_merge_as_the_same_tree_wherever_they_lie():
    local = Pieces(list(range(10)), is_local=True, n_jobs=2)
    remote = Pieces([dask.delayed(k) for k in range(10)])
    for pieces in (local, remote):
        assert pieces.reduce(tuple, str) == (tuple("0123"), tuple("4567"), tuple("89"))
