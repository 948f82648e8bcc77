"""Every solver's answer meets the conditions that define it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import shrinkwood as sw
from shrinkwood.penalized.solvers import descent
from tests.penalized.problems import FAMILIES, simulate, spread, violation

SHAPES = {"tall": (150, 12), "wide": (40, 220)}


@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["dense", "sparse", "weighted", "duplicated", "badly scaled"])
def test_a_given_penalty_is_solved_exactly(kind, family, shape, l1_ratio):
    X, y = simulate(family, *SHAPES[shape], len(kind), density=0.3 if kind == "sparse" else 1)
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.1, 4, len(y)) if kind == "weighted" else None
    if kind == "duplicated":
        X[:, 5], X[:, 6], X[:, 7] = X[:, 0], -3 * X[:, 1], X[:, 0] + X[:, 2]
    if kind == "badly scaled":
        X = (X + rng.choice([0, 1e4], X.shape[1])) * 10.0 ** rng.integers(-7, 8, X.shape[1])
    X = sparse.csr_array(X) if kind == "sparse" else X
    for lam in (0.08, 0.004):
        model = sw.ElasticNet(family=family, l1_ratio=l1_ratio, lam=lam).fit(X, y, weights)
        assert violation(model, X, y, weights) < 1e-6


@pytest.mark.parametrize("correlation", [0.99, 0.9999, 0.999999])
@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
def test_more_columns_than_rows_may_want_to_enter_at_once(family, correlation):
    X, y = simulate(family, 40, 140, correlation=correlation)
    y = y + 5 * X[:, 0] if family == "gaussian" else y
    assert violation(sw.Lasso(family=family, cv=3).fit(X, y), X, y) < 1e-6


def test_descent_does_not_crawl_on_thousands_of_columns_that_share_a_direction(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_ROUNDS", 30)
    X, y = simulate("gaussian", 60, 2500, correlation=0.999)
    y = y + 5 * X[:, 0]
    assert violation(sw.ElasticNet(lam=2.0).fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_a_radius_that_a_wide_fit_never_reaches_interpolates(seed):
    X, y = simulate("gaussian", 100, 1000, seed, correlation=0.998)
    assert_allclose(sw.Lasso(radius=1e4).fit(X, y).predict(X), y, atol=1e-5)


def test_one_large_unscaled_column_does_not_fill_the_grid():
    X, y = simulate("gaussian", 400, 6)
    X[:, 5] *= 1e9
    model = sw.Lasso(standardize=False, cv=None).fit(X, y)
    assert_allclose(model.coef_[:3], [1, -1, 0.5], atol=0.2)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_whole_path_is_right_and_the_chosen_point_exact(family, shape, l1_ratio):
    X, y = simulate(family, *SHAPES[shape], correlation=0.9)
    model = sw.ElasticNet(family=family, l1_ratio=l1_ratio, cv=3).fit(X, y)
    assert len(model.path_) >= 100
    assert violation(model, X, y) < 1e-6
    for at in (1, 35, 70, 99):
        exact = sw.ElasticNet(family=family, l1_ratio=l1_ratio, lam=model.path_.index[at]).fit(X, y)
        found = model.solutions_.on(np.arange(X.shape[1]))[at]
        gap = np.abs((found - exact.coef_) * spread(X)).max()
        assert gap < 1e-4 * np.abs(model.solutions_.on(np.arange(X.shape[1])) * spread(X)).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
@pytest.mark.parametrize("l1_ratio", [0.7, 0])
@pytest.mark.parametrize("intercept", ["", " - 1"])
def test_offsets_weights_and_factors(family, shape, l1_ratio, intercept):
    X, y = simulate(family, *SHAPES[shape])
    rng = np.random.default_rng(2)
    X += rng.uniform(0, 1, X.shape[1])
    offset, weights = rng.normal(0, 0.5, len(y)), rng.uniform(1, 9, len(y))
    factors = rng.uniform(0.5, 2, X.shape[1])
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, o=offset, w=weights)
    formula = f"y ~ . - o - w + offset(o){intercept}"
    settings = {"penalty_factor": factors, "keep": "x4", "weights": "w", "l1_ratio": l1_ratio}
    for standardize in (True, False):
        model = sw.ElasticNet(formula, family=family, lam=0.03, standardize=standardize, **settings)
        used = np.where(np.arange(len(factors)) == 4, 0, factors)
        assert violation(model.fit(data), X, y, weights, offset, used) < 1e-6
        assert "x4" in model.selected_


@pytest.mark.parametrize("family", ["gaussian", "logit", "multinomial"])
@pytest.mark.parametrize("shape", [(300, 20), (80, 400)])
def test_sparse_and_dense_agree(family, shape):
    X, y = simulate(family, *shape, density=0.2)
    X[:, 3] = 1.7e9 + np.arange(len(y)) % 7
    model = sw.Lasso(family=family, cv=3, lam=np.geomspace(0.3, 0.02, 12))
    dense = model.fit(X, y).coef_, model.path_["cv_mean"]
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, dense[0], atol=1e-7)
    assert_allclose(model.path_["cv_mean"], dense[1], rtol=1e-4)


def test_a_large_sparse_table_is_never_made_dense():
    X = sparse.random_array((3500, 400_000), density=2e-5, format="csr", rng=0)  # 11 GB if dense
    y = np.random.default_rng(0).integers(0, 2, 3500)
    model = sw.Lasso(family="logit", lam=0.008).fit(X, y)
    residual = y - model.predict_proba(X)[:, 1]
    used = model.coef_ != 0
    pull = (residual @ X)[used] / model.std_[used] / len(y)
    assert_allclose(pull, 0.008 * np.sign(model.coef_[used]), rtol=1e-5)
    assert used.sum() > 100


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("estimator", [sw.Lasso, sw.Ridge])
def test_constant_columns_shifts_and_units_change_nothing(estimator, shape, family):
    X, y = simulate(family, *SHAPES[shape])
    X = np.round(X * 64)
    plain = estimator(family=family, lam=[0.2, 0.05], cv=3).fit(X, y)
    moved = np.column_stack([X[:, 0] + 1.7e9, X[:, 1] * 1e7, X[:, 2:], np.full(len(y), 14.62)])
    model = estimator(family=family, lam=[0.2, 0.05], cv=3).fit(moved, y)
    assert not np.any(model.coef_[..., -1])
    assert_allclose(model.coef_[..., 0], plain.coef_[..., 0], rtol=1e-6)
    assert_allclose(model.path_["cv_mean"], plain.path_["cv_mean"], rtol=1e-4)


def test_of_two_equal_columns_the_lasso_takes_one_and_the_elastic_net_both():
    X, y = simulate("gaussian", 100, 4)
    X = np.column_stack([X, X[:, 0]])
    assert np.count_nonzero(sw.Lasso(lam=0.05).fit(X, y).coef_[[0, 4]]) == 1
    shared = sw.ElasticNet(lam=0.05).fit(X, y).coef_
    assert shared[0] == pytest.approx(shared[4], rel=1e-8)


@pytest.mark.parametrize(
    ("family", "shape"), [("gaussian", (9000, 40)), ("logit", (9000, 70)), ("gaussian", (80, 900))]
)
def test_threads_change_no_bit(family, shape):
    X, y = simulate(family, *shape)
    for estimator in (sw.Lasso, sw.Ridge):
        settings = {"family": family, "lam": np.geomspace(0.3, 0.02, 8)}
        one, two = (estimator(n_jobs=k, **settings).fit(X, y) for k in (1, 2))
        assert_array_equal(one.coef_path(), two.coef_path())
        assert_array_equal(one.path_, two.path_)
