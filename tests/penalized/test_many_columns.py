"""The routes that only large tables take, against the optimality conditions and plain folds."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.penalized.problems import row_problem
from shrinkwood.penalized.solvers import choice
from tests.penalized.problems import interleaved_folds, simulate, violation


def table_of_levels(n, levels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_normal(n) + 50})
    y = table["x"] + rng.standard_normal(n)
    for k, count in enumerate(levels):
        codes = rng.permutation(n) % count
        table[f"f{k}"], y = pd.Categorical(codes), y + rng.standard_normal(count)[codes]
    return table, pd.get_dummies(table, drop_first=True).to_numpy(float), y.to_numpy()


def errors_of_plain_folds(model, X, y, folds, weights):
    """Each fold is solved exactly, at each penalty on its own."""
    errors = np.empty((len(model.lam), len(y)))
    for row, lam in zip(errors, model.lam, strict=True):
        for train, test in folds:
            fold_model = sw.ElasticNet(l1_ratio=model.l1_ratio, lam=lam)
            fold_model.fit(X[train], y[train], sample_weight=weights[train])
            row[test] = (y[test] - fold_model.predict(X[test])) ** 2
    return np.average(errors, axis=1, weights=weights)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_least_squares_on_the_products_of_levels(l1_ratio, monkeypatch):
    monkeypatch.setattr(row_problem, "MOST_FACTORED", 0)
    monkeypatch.setattr(choice, "_SPARE_GRAM_CELLS", 0)
    table, X, y = table_of_levels(900, [250, 150])
    weights, folds = 1 + np.arange(900) % 3, interleaved_folds(900, 4)
    model = sw.ElasticNet(l1_ratio=l1_ratio, lam=[0.08, 0.06, 0.04], cv=folds)
    model.fit(table, y, sample_weight=weights)
    assert violation(model, X, y, weights) < 1e-7
    assert max(violation(model, X, y, weights, at=k) for k in range(3)) < 1e-3
    expected = errors_of_plain_folds(model, X, y, folds, weights)
    assert_allclose(model.path_["cv_mean"], expected, rtol=2e-3)


def test_wide_folds_that_advance_in_step():
    X, y = simulate("gaussian", 60, 1500, correlation=0.8)
    folds, lams = interleaved_folds(60, 3), np.geomspace(0.8, 0.005, 12)
    one, two = (sw.ElasticNet(l1_ratio=0.9, lam=lams, cv=folds, n_jobs=k).fit(X, y) for k in (1, 2))
    assert_array_equal(one.path_, two.path_)
    assert max(violation(one, X, y, at=k) for k in range(12)) < 1e-6
    expected = errors_of_plain_folds(one, X, y, folds, np.ones(60))
    assert_allclose(one.path_["cv_mean"], expected, rtol=1e-5)


def test_a_working_set_outgrows_its_room():
    X, y = simulate("gaussian", 30, 900)
    model = sw.ElasticNet(l1_ratio=0.05, lam=np.geomspace(10, 0.5, 30), cv=2).fit(X, y)
    assert model.path_["n_nonzero"].max() > 100
    assert max(violation(model, X, y, at=k) for k in range(30)) < 1e-5


@pytest.mark.parametrize("kind", [sw.Lasso, sw.Ridge])
def test_classes_on_a_dense_table_that_is_mostly_zeros(kind):
    _, X, y = table_of_levels(300, [120])
    y = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    model = kind(family="multinomial", lam=[0.05, 0.03, 0.02], cv=3).fit(X, y)
    assert violation(model, X, y) < 1e-6


def test_ridge_by_sweeps_is_ridge_by_decomposition():
    table, X, y = table_of_levels(1300, [350, 300])
    model = sw.Ridge(lam=[3, 0.3, 0.03], cv=interleaved_folds(1300, 3))
    dense = clone(model).fit(X, y)
    assert_allclose(model.fit(table, y).coef_, dense.coef_, atol=1e-6)
    assert_allclose(model.path_[["df", "gcv"]], dense.path_[["df", "gcv"]], rtol=1e-8)
    assert_allclose(model.path_["cv_mean"], dense.path_["cv_mean"], rtol=2e-3)
    assert_allclose(model.posterior()["sd"], dense.posterior()["sd"], rtol=1e-7)


def test_a_path_over_rare_levels_ends_once_it_overfits():
    table, _, y = table_of_levels(1300, [450, 400])
    y = y + 3 * np.random.default_rng(1).standard_normal(len(y))
    model = sw.Lasso(cv=3).fit(table, y)
    lams = model.path_.index.to_numpy()
    assert len(lams) < 100
    full_grid = sw.Lasso(cv=3, lam=lams[0] * (lams[1] / lams[0]) ** np.arange(100)).fit(table, y)
    assert model.lam_ == pytest.approx(full_grid.lam_)


def test_a_wide_ridge_is_saved_and_copied_with_its_variances_and_without_its_rows(tmp_path):
    X, y = simulate("gaussian", 40, 300)
    centred = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = np.linalg.inv(centred.T @ centred + 40 * 0.5 * np.eye(300)).diagonal() ** 0.5
    sw.save(sw.Ridge(lam=0.5).fit(X, y), tmp_path / "ridge.sw")
    copied = copy.deepcopy(sw.Ridge(lam=0.5).fit(X, y))
    assert not any(map(callable, vars(copied).values()))
    for model in sw.load(tmp_path / "ridge.sw"), copied:
        assert_allclose(model.posterior(sigma=1)["sd"][1:], expected / X.std(axis=0))


def test_mended_hessians_reach_the_same_path():
    rng = np.random.default_rng(0)
    X, y = simulate("logit", 2400, 4)
    rare = 1.0 * (rng.random((2400, 8)) < 0.002)
    X, y = np.column_stack([X, rare]), y * ~rare[:, :5].any(axis=1)
    model = sw.Lasso(family="logit", lam=np.geomspace(0.05, 2e-5, 40), cv=4).fit(X, y)
    for lam, found in model.coef_path(standardized=True).iloc[3::6, 1:].iterrows():
        exact = sw.Lasso(family="logit", lam=lam).fit(X, y)
        assert_allclose(found, exact.coef_ * exact.std_, atol=2e-4)
