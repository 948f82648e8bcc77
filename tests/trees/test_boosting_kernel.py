"""The boosting kernel against a naive twin, a peer, and itself under other conditions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import shrinkwood as sw
from shrinkwood.families.losses import log_loss, poisson_deviance, squared_error
from shrinkwood.runtime.records import check_record
from shrinkwood.trees.boosting import run

LOSSES = ["squared", "poisson", "logistic", "multiclass"]
every_loss = pytest.mark.parametrize("loss", LOSSES)


def table(loss, n, p=4, seed=0, gaps=0.0):
    """Columns with few enough values that binning loses nothing."""
    rng = np.random.default_rng(seed)
    X = rng.integers(60, size=(n, p)) / 20 - 1.5
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, -1])
    noisy = signal + rng.normal(size=n)
    y = {
        "squared": noisy,
        "poisson": rng.poisson(np.exp(signal)),
        "logistic": np.digitize(noisy, [0.3]),
        "multiclass": np.digitize(noisy, [-0.5, 0.7]),
    }[loss]
    return np.where(rng.uniform(size=X.shape) < gaps, np.nan, X), y


def booster(loss, **settings):
    settings = {"early_stopping": False, "learning_rate": 0.3, "max_bins": 255} | settings
    if loss in ("squared", "poisson"):
        return sw.BoostingRegressor(loss=loss, **settings)
    return sw.BoostingClassifier(**settings)


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def naive_split(X, g, h, rows, min_leaf, penalty):
    """The gain and left rows of the best split, by trying them all."""
    best, mean = (0.0, None), g[rows].sum() / h[rows].sum()
    floor = min_leaf * h[rows].mean() * (1 - 1e-9)
    for x in X[rows].T:
        for threshold in np.unique(x[~np.isnan(x)]):
            for left in (x <= threshold, ~(x > threshold)):
                sides = h[rows[left]].sum(), h[rows[~left]].sum()
                if min(sides) >= floor and min(left.sum(), (~left).sum()) >= min_leaf:
                    excess = g[rows[left]].sum() - mean * sides[0]
                    gain = excess**2 * sum(1 / (side + penalty) for side in sides)
                    best = max(best, (gain, left), key=lambda pair: pair[0])
    return best


def naive_leaves(X, g, h, max_leaves, min_leaf, penalty):
    leaves = [np.arange(len(X))]
    while len(leaves) < max_leaves:
        splits = [naive_split(X, g, h, rows, min_leaf, penalty) for rows in leaves]
        best = np.argmax([gain for gain, _ in splits])
        rows, left = leaves.pop(best), splits[best][1]
        leaves += [rows[left], rows[~left]]
    return leaves


def naive_boosting(loss, X, y, weights, n_trees, max_leaves, min_leaf):
    classes = loss in ("logistic", "multiclass")
    target = np.eye(y.max() + 1)[y] if classes else y[:, None].astype(float)
    mean = np.average(target, 0, weights)
    link = {"squared": lambda s: s, "poisson": np.exp}.get(loss, lambda s: softmax(s, axis=1))
    score = np.tile(mean if loss == "squared" else np.log(mean), (len(y), 1))
    penalty = {"squared": 0, "poisson": 1}.get(loss, 4 * np.mean(mean * (1 - mean)))
    for _ in range(n_trees):
        fit = link(score.copy())
        curvature = {
            "squared": np.ones_like(fit),
            "poisson": fit,
            "logistic": fit * (1 - fit),
            "multiclass": 1.5 * fit * (1 - fit),
        }[loss]
        for k in range(loss == "logistic", len(mean)):
            g, h = weights * (target - fit)[:, k], weights * curvature[:, k]
            for rows in naive_leaves(X, g, h, max_leaves, min_leaf, penalty):
                step = g[rows].sum() / (h[rows].sum() + penalty)
                score[rows, k] += 0.3 * (np.log1p(step) if loss == "poisson" else step)
    return link(score) if classes else link(score)[:, 0]


@every_loss
def test_agrees_with_its_naive_twin(loss):
    X, y = table(loss, 700, gaps=0.1)
    weights = np.random.default_rng(1).uniform(0.8, 1.2, len(y))
    weights /= weights.mean()
    model = booster(loss, n_trees=3, max_leaves=4, min_leaf=1).fit(X, y, weights)
    assert_allclose(output(model, X), naive_boosting(loss, X, y, weights, 3, 4, 1), atol=1e-5)


@pytest.mark.parametrize("p", [2, 7, 16, 21, 70])
@threadpool_limits.wrap(1, "openmp")
def test_least_squares_agrees_with_scikit_learn(p):
    X, y = table("squared", 900, p, gaps=0.05)
    ours = booster("squared", n_trees=10, max_leaves=9, min_leaf=15, max_depth=5).fit(X, y)
    theirs = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=10, max_leaf_nodes=9, min_samples_leaf=15, max_depth=5
    ).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@threadpool_limits.wrap(1, "openmp")
def test_carrying_the_root_from_tree_to_tree_changes_nothing():
    X, y = table("squared", 20_000)
    ours = booster("squared", n_trees=20, max_leaves=6, min_leaf=20).fit(X, y)
    theirs = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=20, max_leaf_nodes=6, early_stopping=False
    ).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@every_loss
@pytest.mark.parametrize("options", [{}, {"subsample": 0.5}, {"early_stopping": True}])
def test_any_number_of_threads_gives_the_same_bits(loss, options):
    X, y = table(loss, 24_000, 5, gaps=0.05)
    data = pd.DataFrame(X).assign(g=pd.Categorical(np.arange(len(y)) % 11 + (y > 0)))
    first, *others = (
        booster(loss, n_trees=6, n_jobs=jobs, **options).fit(data, y) for jobs in (1, 2, 3)
    )
    for other in others:
        assert_array_equal(output(other, data[:2000]), output(first, data[:2000]))
        assert_array_equal(other.loss_curve_, first.loss_curve_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("p", [2, 9])
def test_randomised_splits_do_not_depend_on_how_threads_share_the_columns(form, p, monkeypatch):
    monkeypatch.setattr(run, "_VISITS_PER_SHARD", 1)
    X, y = table("squared", 5000, p)
    X = form(X * (X > 1.1))
    first, other = (sw.BoostingRegressor(n_trees=15, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(other.predict(X), first.predict(X))


@every_loss
def test_counts_equal_repeated_rows(loss):
    X, y = table(loss, 200, gaps=0.1)
    counts = np.random.default_rng(1).integers(4, size=len(y))
    weighted = booster(loss, n_trees=20, min_leaf=7).fit(X, y, counts)
    repeated = booster(loss, n_trees=20, min_leaf=7).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(output(weighted, X), output(repeated, X), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_tiny_or_huge_counts_keep_their_precision(unit):
    X, y = table("squared", 200)
    settings = {"n_trees": 5, "max_leaves": 4, "min_leaf": 1}
    scaled = booster("squared", **settings).fit(X, y, np.full(len(y), unit))
    assert_allclose(
        scaled.predict(X), booster("squared", **settings).fit(X, y).predict(X), atol=1e-5
    )


@every_loss
def test_every_leaf_has_min_leaf_rows(loss):
    X, y = table(loss, 500, gaps=0.1)
    model = booster(loss, n_trees=60, max_leaves=20, min_leaf=12, learning_rate=1).fit(X, y)
    check_record(model.trees_)
    assert np.bincount(model.trees_.leaves(X).ravel()).min() == 12


@every_loss
def test_the_training_loss_is_that_of_the_predictions(loss):
    """The kernel routes rows by their codes, and prediction by thresholds and levels."""
    rng = np.random.default_rng(2)
    X, y = table(loss, 3000, gaps=0.1)
    few, many = (
        rng.integers(8, size=len(y)) + (y > 0),
        rng.integers(300, size=len(y)) + 200 * (y > 0),
    )
    data = pd.DataFrame(X + rng.normal(0, 0.01, X.shape)).assign(
        few=pd.Categorical(np.where(rng.uniform(size=len(y)) < 0.1, np.nan, few)),
        many=pd.Categorical(many),
    )
    model = booster(loss, n_trees=25, max_leaves=12, subsample=0.6).fit(data, y)
    measure = {"squared": squared_error, "poisson": poisson_deviance}.get(loss, log_loss)
    assert (model.protocol.split_importance("splits").sum(axis=0) > 0).all()
    expected = measure(y, output(model, data)).mean()
    assert_allclose(model.loss_curve_["training"].iloc[-1], expected, rtol=1e-9)


def test_a_factor_takes_the_best_of_all_sets_of_levels():
    rng = np.random.default_rng(3)
    level = np.arange(600) % 6
    y = rng.normal(size=6)[level] + rng.normal(size=600)
    model = booster("squared", n_trees=1, max_leaves=2, learning_rate=1)
    model.fit(pd.DataFrame({"g": pd.Categorical(level)}), y)
    sides = ((subset >> level) & 1 for subset in range(1, 32))
    best = min(
        pd.Series(y).groupby(side).transform(lambda v: v - v.mean()).pow(2).sum() for side in sides
    )
    assert_allclose(
        model.protocol.split_importance("loss").sum(), np.var(y) * len(y) - best, rtol=1e-5
    )


@pytest.mark.parametrize("loss", ["squared", "multiclass"])
def test_many_rows_at_once_get_the_same_bits_as_a_few(loss):
    X, y = table(loss, 9000, gaps=0.1)
    level = np.where(np.arange(len(y)) % 9, np.arange(len(y)) % 20 + 5 * (y > 0), np.nan)
    data = pd.DataFrame(X).assign(unused=1.0, g=pd.Categorical(level))
    model = booster(loss, n_trees=40).fit(data[:1500], y[:1500])
    in_parts = [output(model, data[start : start + 1000]) for start in range(0, len(y), 1000)]
    assert_array_equal(output(model, data), np.concatenate(in_parts))


def test_rounding_does_not_add_up_over_many_equal_residuals():
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(600_000, 2)).astype(float)
    y = 1.0 * (rng.uniform(size=len(X)) < 0.2 + 0.3 * (X[:, 0] > 20))
    model = booster("squared", n_trees=15, max_leaves=31, learning_rate=0.1, min_leaf=20)
    trees = model.fit(X, y).trees_
    residual = y - y.mean() - trees.part(0, 14).total(X)[:, 0, 0]
    leaf = trees.part(14, 15).leaves(X)[:, 0]
    means = pd.Series(residual).groupby(leaf).mean()
    assert_allclose(trees.value[means.index, 0] / 0.1, means, atol=2e-3)
