"""Gaussian ridge against its textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkwood as sw
from shrinkwood.penalized.problems import row_problem
from shrinkwood.penalized.solvers import choice, spectrum
from tests.penalized.problems import simulate, spread, violation
from tests.support import small_table

SHAPES = [(40, 6), (25, 60)]


def normal_equations(X, weights, lam, factors):
    A = np.column_stack([np.ones(len(X)), X])
    prior = np.diag(np.append(0, weights.sum() * lam * factors * spread(X, weights) ** 2))
    return A, prior, np.linalg.inv(A.T * weights @ A + prior)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_plain", [True, False])
def test_leave_one_out_df_gcv_and_posterior(shape, form, is_plain):
    X, y = simulate("gaussian", *shape, density=0.7)
    rng = np.random.default_rng(0)
    weights = np.ones(len(y)) if is_plain else rng.integers(1, 4, len(y)).astype(float)
    factors = np.ones(shape[1]) if is_plain else np.append([0, 0], rng.uniform(1, 3, shape[1] - 2))
    model = sw.Ridge(lam=0.3, penalty_factor=factors).fit(form(X), y, weights)

    A, prior, inverse = normal_equations(X, weights, 0.3, factors)
    coef, n = inverse @ A.T @ (weights * y), weights.sum()
    df, rss = np.trace(inverse @ A.T * weights @ A) - 1, weights @ (y - A @ coef) ** 2
    errors = []
    for i in range(len(y)):
        others = weights * (np.arange(len(y)) != i)
        errors.append(y[i] - A[i] @ np.linalg.solve(A.T * others @ A + prior, A.T @ (others * y)))
    loo = np.average(np.square(errors), weights=weights)
    se = np.sqrt(np.average((np.square(errors) - loo) ** 2, weights=weights) / (n - 1))
    gcv = rss / n / (1 - (df + 1) / n) ** 2
    assert_allclose(model.path_[["df", "cv_mean", "cv_se", "gcv"]], [[df, loo, se, gcv]], rtol=1e-9)

    table, variance = model.posterior(level=0.9), rss / (n - 1 - df)
    assert_allclose(table["mean"], coef, rtol=1e-8)
    assert_allclose(table["sd"], np.sqrt(variance * np.diag(inverse)), rtol=1e-8)
    assert_allclose(table["high"] - table["mean"], 1.6448536 * table["sd"], rtol=1e-7)
    assert variance / table.attrs["prior_sd"] ** 2 == pytest.approx(n * 0.3)


def test_orthonormal_columns_are_shrunk_in_proportion():
    X, y = simulate("gaussian", 50, 5)
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(50)
    model = sw.Ridge(lam=0.25).fit(X, y)
    assert_allclose(model.coef_, X.T @ y / 50 / 1.25)
    assert_allclose(model.shrinkage()["factor"], 0.8)
    assert_allclose(model.posterior(sigma=2)["sd"].iloc[1:], 2 / np.sqrt(50 * 1.25))


@pytest.mark.parametrize("shape", SHAPES)
def test_df_sets_the_penalty(shape):
    X, y = simulate("gaussian", *shape)
    model = sw.Ridge(df=4.5).fit(X, y)
    d = np.linalg.svd((X - X.mean(axis=0)) / spread(X), compute_uv=False)
    assert np.sum(d**2 / (d**2 + len(y) * model.lam_)) == pytest.approx(4.5, rel=1e-10)
    assert_allclose(model.shrinkage()["singular_value"], d[d > 1e-9])


def test_gcv_can_choose():
    model = sw.Ridge(cv="gcv").fit(*simulate("gaussian", 40, 12))
    assert model.lam_ == model.path_["gcv"].idxmin()


def test_unscaled_columns_of_very_different_sizes():
    X, y = simulate("gaussian", 50, 4)
    X *= [1e7, 1, 1e-2, 30]
    model = sw.Ridge(lam=0.1, standardize=False).fit(X, y)
    inverse = normal_equations(X, np.ones(50), 0.1, 1 / spread(X) ** 2)[2]
    assert_allclose(model.coef_, (inverse @ np.append(y.sum(), y @ X))[1:], rtol=1e-7)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("size", [1e4, 1e8])
def test_a_wide_table_with_one_large_unscaled_column(family, size):
    X, y = simulate(family, 30, 200)
    X[:, 0] *= size
    model = sw.Ridge(family=family, lam=[1e15, 1], standardize=False, cv=3).fit(X, y)
    gradient = (y - model.predict(X)) @ X / 30 - model.lam_ * model.coef_
    assert_allclose(gradient / spread(X), 0, atol=1e-6)


def test_lopsided_penalties_on_too_many_columns_are_refused():
    X, y = simulate("gaussian", 10, spectrum.MOST_DECOMPOSED + 1)
    X[:, 0] *= 1e8
    with pytest.raises(sw.ShrinkwoodError, match="standardize=True"):
        sw.Ridge(standardize=False).fit(X, y)


def test_groups_replace_the_formula_by_folds():
    X, y = simulate("gaussian", 60, 4)
    data = pd.DataFrame(X, columns=list("abcd")).assign(y=y, g=np.arange(60) // 3)
    default, folds = (sw.Ridge("y ~ . - g", groups="g", cv=cv).fit(data) for cv in (None, 10))
    assert_allclose(default.path_, folds.path_)
    with pytest.raises(sw.ShrinkwoodError, match="does not work with groups"):
        sw.Ridge("y ~ . - g", groups="g", cv="loo").fit(data)


@pytest.mark.parametrize("p", [5, 60])
def test_a_row_with_a_free_column_to_itself_does_not_spoil_the_choice(p):
    X, y = simulate("gaussian", 30, p)
    X[:, 4] = np.arange(30) == 0
    model = sw.Ridge(keep=[4]).fit(X, y)
    assert model.path_["cv_mean"].max() < 2 * y.var()


def test_a_sparse_table_too_large_to_decompose(monkeypatch):
    monkeypatch.setattr(spectrum, "MOST_DECOMPOSED", 20)
    monkeypatch.setattr(row_problem, "MOST_DECOMPOSED", 20)
    X, y = simulate("gaussian", 60, 200, density=0.2)
    model = sw.Ridge(lam=[3, 1]).fit(sparse.csr_array(X), y)
    assert violation(model, X, y) < 1e-6
    assert_allclose(
        model.path_["cv_mean"], sw.Ridge(lam=[3, 1], cv=10).fit(X, y).path_["cv_mean"], 1e-5
    )
    with pytest.raises(sw.ShrinkwoodError, match="sparse"):
        model.posterior()


@pytest.mark.parametrize("family", ["logit", "multinomial"])
def test_df_of_other_families_runs_from_nothing_to_every_coefficient(family):
    model = sw.Ridge(family=family, lam=[1e6, 1e-9], cv=2).fit(*simulate(family, 300, 4))
    assert_allclose(model.path_["df"], [0, 4 if family == "logit" else 8], atol=1e-4)


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("y ~ x + z", {"df": 3}, "at most 2"),
        ("y ~ x + z", {"df": 1, "lam": 1}, "only one"),
        ("y ~ x + z", {"df": 1, "family": "poisson"}, "gaussian"),
        ("y ~ x + z", {"cv": "lo"}, "cv='lo'"),
        ("y ~ x + I(2 * x)", {"lam": 0}, "linearly dependent"),
    ],
)
def test_impossible_requests_are_named(formula, settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.Ridge(formula, **settings).fit(small_table())


@pytest.mark.parametrize("settings", [{}, {"standardize": False}, {"keep": [0, 5]}])
def test_levels_of_equal_size_are_decomposed_together(settings, monkeypatch):
    """The same dummies as a dense matrix go through one plain decomposition."""
    monkeypatch.setattr(choice, "_QUICKLY_DECOMPOSED", 10)
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(150, size=400), rng.normal(size=(400, 3))
    X = np.column_stack([numbers[:, :2], np.eye(150)[codes][:, 1:], numbers[:, 2]])
    y = numbers.sum(axis=1) + rng.normal(size=150)[codes] + rng.normal(size=400)
    expected, sizes = sw.Ridge(**settings).fit(X, y), []
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda gram: sizes.append(len(gram)) or eigh(gram))
    model = sw.Ridge(**settings).fit(sparse.csr_array(X), y)
    assert 0 < max(sizes) < 100
    assert_allclose(model.path_, expected.path_, rtol=1e-7)
    assert_allclose(model.posterior(), expected.posterior(), rtol=1e-7, atol=1e-12)
    assert_allclose(model.shrinkage(), expected.shrinkage(), rtol=1e-7)
