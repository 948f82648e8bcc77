"""How the penalty is chosen, and the refinements of the lasso."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit

import shrinkwood as sw
from shrinkwood.families import family_named
from shrinkwood.penalized.solvers import descent, newton
from tests.penalized.problems import FAMILIES, interleaved_folds, simulate, spread, violation
from tests.support import small_table

LAMS = [0.2, 0.08, 0.03]


def predictor(model, X):
    return X @ model.coef_.T + model.intercept_


def loop_over_folds(settings, X, y, folds, loss=None, weights=None):
    """The cross-validated loss of each of LAMS, from one plain fit per fold and penalty."""
    weights = np.ones(len(y)) if weights is None else weights
    family = settings.get("family", "gaussian")

    def judge(lam, train, test):
        model = sw.ElasticNet(lam=lam, **settings).fit(X[train], y[train], weights[train])
        eta = predictor(model, X[test])
        if loss:
            return loss(y[test], eta)
        return np.average(family_named(family).deviance(y[test], eta), weights=weights[test])

    sizes = [weights[test].sum() for _, test in folds]
    return [np.average([judge(lam, *fold) for fold in folds], weights=sizes) for lam in LAMS]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [5, 170])
@pytest.mark.parametrize("outlier", [50, 1e9])
def test_each_fold_learns_its_own_scale(family, p, outlier):
    X, y = simulate(family, 30, p, seed=3)
    X[0, 3] = outlier
    X[:, 4] = np.arange(30) == 7  # constant in the fold that holds its row out
    settings, folds = {"family": family, "l1_ratio": 0.9}, interleaved_folds(30, 3)
    model = sw.ElasticNet(lam=LAMS, cv=folds, **settings).fit(X, y)
    assert_allclose(model.path_["cv_mean"], loop_over_folds(settings, X, y, folds), rtol=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "settings", [{"relax": True}, {"adaptive": True}, {"keep": [3]}, {"l1_ratio": 0}]
)
@pytest.mark.parametrize("splitter", [None, TimeSeriesSplit(3)])
def test_every_step_is_repeated_in_each_fold(family, settings, splitter):
    X, y = simulate(family, 160, 8)
    weights = np.random.default_rng(0).integers(1, 4, 160)
    folds = list(splitter.split(X)) if splitter else interleaved_folds(160, 4)
    settings = settings | {"family": family}
    model = sw.ElasticNet(lam=LAMS, cv=folds, **settings).fit(X, y, weights)
    expected = loop_over_folds(settings, X, y, folds, weights=weights)
    assert_allclose(model.path_["cv_mean"], expected, rtol=1e-5)


def test_fills_and_splines_are_learned_in_each_fold():
    X, y = simulate("gaussian", 60, 3)
    data = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=np.linspace(1, 5, 60))
    data.loc[::7, "b"] = np.nan
    folds = interleaved_folds(60, 3)
    model = sw.Lasso("y ~ bs(a, df=4) + b", missing="impute", weights="w", lam=LAMS, cv=folds)
    found = model.fit(data).path_["cv_mean"]
    for lam in LAMS:
        errors = np.empty(60)
        for train, test in folds:
            predicted = model.set_params(lam=lam).fit(data.iloc[train]).predict(data.iloc[test])
            errors[test] = (y[test] - predicted) ** 2
        assert found[lam] == pytest.approx(np.average(errors, weights=data["w"]), rel=1e-9)


@pytest.mark.parametrize(
    ("scoring", "loss"), [("auc", roc_auc_score), ("error", lambda y, eta: np.mean((eta > 0) != y))]
)
def test_other_scores(scoring, loss):
    X, y = simulate("logit", 120, 6)
    folds, settings = interleaved_folds(120, 4), {"family": "logit"}
    model = sw.ElasticNet(lam=LAMS, cv=folds, scoring=scoring, **settings).fit(X, y)
    expected = loop_over_folds(settings, X, y, folds, loss)
    assert_allclose(model.path_["cv_mean"], expected)
    assert model.lam_ == LAMS[np.argmax(expected) if scoring == "auc" else np.argmin(expected)]


def test_the_one_standard_error_rule():
    model = sw.Lasso(rule="1se").fit(*simulate("gaussian", 80, 10))
    best = model.path_.loc[model.lam_min_]
    within = model.path_["cv_mean"] <= best["cv_mean"] + best["cv_se"]
    assert model.lam_ == model.path_.index[within].max() > model.lam_min_


def test_a_grid_is_extended_past_a_best_edge():
    X, _ = simulate("gaussian", 100, 40)
    y = 1e5 * X[:, 0] + X[:, 1] + np.random.default_rng(1).standard_normal(100)
    model = sw.Lasso().fit(X, y)
    assert model.path_.index[-1] < model.lam_ < 1e-4 * model.path_.index[0]
    assert model.coef_[1] == pytest.approx(1, abs=0.5)
    ridge = sw.Ridge().fit(X, y)
    assert ridge.coef_[0] == pytest.approx(1e5, abs=1)
    assert ridge.path_.index.is_monotonic_decreasing


def test_a_ridge_grid_is_extended_upward():
    X, y = np.array([[1.0], [-1], [-1], [1]] * 5), np.array([1.0, 1, -1, -1] * 5)
    assert sw.Ridge().fit(X, y).lam_ > 1e3


@pytest.mark.parametrize("family", ["logit", "probit", "poisson", "multinomial"])
def test_a_class_of_one_row_does_not_stop_cross_validation(family):
    X, y = simulate(family, 40, 4)
    y = np.where(np.arange(40) == 5, 3, y) if family == "multinomial" else 1 * (np.arange(40) == 5)
    model = sw.Lasso(family=family).fit(X, y)
    assert np.isfinite(model.path_["cv_mean"]).all()
    assert violation(model, X, y) < 1e-6


@pytest.mark.parametrize("family", ["logit", "probit"])
@pytest.mark.parametrize("estimator", [sw.Lasso, sw.Ridge])
def test_separable_classes_have_a_penalised_fit(estimator, family):
    X, _ = simulate("logit", 60, 4)
    y = 1 * (X[:, 0] > 0)
    X[:, 0] += 3 * y
    model = estimator(family=family, cv=5).fit(X, y)
    assert (model.predict(X) == y).all()
    assert violation(model, X, y) < 1e-4


def test_leaving_each_row_out_and_tiny_tables():
    model = sw.Lasso("y ~ .", cv=LeaveOneOut()).fit(small_table())
    assert_allclose(model.path_, sw.Lasso("y ~ .").fit(small_table()).path_)
    assert sw.Lasso("y ~ 1").fit(small_table()).intercept_ == pytest.approx(8.375)
    assert sw.Ridge("y ~ x", keep="x").fit(small_table()).coef_ == pytest.approx(1.654762)
    assert sw.Lasso("y ~ x + z", lam=0).fit(small_table()).coef_[1] == pytest.approx(0.288416, 1e-5)


def test_counts_are_repeated_rows():
    X, y = simulate("logit", 50, 6)
    counts = np.arange(50) % 3 + 1
    model = sw.Lasso(family="logit", lam=0.05, adaptive=True)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_
    assert_allclose(model.fit(X, y, counts).coef_, repeated, atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [8, 200])
@pytest.mark.parametrize(("estimator", "order"), [(sw.Lasso, 1), (sw.Ridge, 2)])
def test_a_radius_is_met(estimator, order, p, family):
    X, y = simulate(family, 60, p)
    model = estimator(family=family, radius=0.4).fit(X, y)
    assert np.linalg.norm((model.coef_ * spread(X)).ravel(), order) == pytest.approx(0.4, rel=1e-7)
    assert violation(model, X, y) < 1e-6


@pytest.mark.parametrize("estimator", [sw.Lasso, sw.Ridge])
def test_a_radius_that_does_not_bind_gives_least_squares(estimator):
    model = estimator("y ~ x + z", radius=100).fit(small_table())
    assert model.lam_ == 0
    assert_allclose(model.coef_, [1.562057, 0.288416], atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "logit", "poisson"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(150, 10), (150, 200)])
def test_relaxing_refits_the_selected_columns(family, form, shape):
    X, y = simulate(family, *shape)
    model = sw.Lasso(family=family, relax=True, cv=3).fit(form(X), y)
    assert model.selected_ == sw.Lasso(family=family, lam=model.lam_).fit(X, y).selected_
    plain = sw.OLS() if family == "gaussian" else sw.GLM(family=family)
    used = model.coef_ != 0
    assert used.any()
    assert_allclose(model.coef_[used], plain.fit(X[:, used], y).coef_, rtol=1e-6)


def test_the_adaptive_lasso_weighs_by_a_ridge_pilot():
    X, y = simulate("gaussian", 400, 20)
    pilot = sw.Ridge(lam=20 / 400).fit(X, y).coef_ * spread(X)
    model = sw.Lasso(adaptive=True, rule="1se").fit(X, y)
    assert violation(model, X, y, factors=1 / np.abs(pilot)) < 1e-6
    assert model.selected_ == ["x0", "x1", "x2"]


def test_terms_are_kept_and_weighed_by_name():
    settings = {"keep": ["g", "I(x^2)"], "penalty_factor": {"z": np.inf}}
    model = sw.Lasso("y ~ x + z + g + I(x^2)", lam=[50, 1e-4], **settings).fit(small_table())
    in_use = model.coef_path().iloc[:, 1:] != 0
    assert list(in_use.columns[in_use.iloc[0]]) == ["g[T.b]", "g[T.c]", "I(x ** 2)"]
    assert list(in_use.columns[~in_use.iloc[1]]) == ["z"]


@pytest.mark.parametrize("p", [5, 200])
def test_a_fit_that_does_not_converge_is_an_error(monkeypatch, p):
    monkeypatch.setattr(newton, "_MOST_STEPS", 1)
    monkeypatch.setattr(descent, "_MOST_ROUNDS", 1)
    for lam in (0.01, LAMS, None):
        with pytest.raises(sw.ShrinkwoodError, match="did not converge"):
            sw.Lasso(family="logit", lam=lam).fit(*simulate("logit", 60, p))


SEPARATED = pd.DataFrame({"x": [0] * 4 + [1] * 4, "z": range(8), "y": [0, 1, 0, 1, 1, 1, 1, 1]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lam": -1}, "lam=-1"),
        ({"lam": []}, "empty grid"),
        ({"lam": [1, "a"]}, "lam='a'"),
        ({"lam": 1, "radius": 1}, "only one"),
        ({"radius": 0}, "radius=0"),
        ({"l1_ratio": 2}, "l1_ratio=2"),
        ({"rule": "best"}, "rule='best'"),
        ({"scoring": "auc"}, "needs a family"),
        ({"relax": "yes"}, "relax='yes'"),
        ({"relax": True, "radius": 1}, "break the bound"),
        ({"adaptive": True, "l1_ratio": 0}, "L1 penalty"),
        ({"keep": "xx"}, "Did you mean 'x'"),
        ({"keep": [5]}, "position 5"),
        ({"penalty_factor": [1]}, "1 values for 2 columns"),
        ({"penalty_factor": {"x": -1}}, "holds -1"),
        ({"family": "logit", "keep": "x"}, "'x' cannot be left unpenalised: they separate"),
        ({"family": "probit", "lam": 0}, "separate"),
        ({"family": "logit", "lam": 0.01, "relax": True}, "no unpenalised fit"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.ElasticNet("y ~ x + z", **settings).fit(SEPARATED)


@pytest.mark.parametrize("estimator", [sw.Lasso, sw.Ridge])
@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_values_too_large_to_square_are_named(estimator, family):
    with pytest.raises(sw.ShrinkwoodError, match=r"'z' .* too large to square"):
        estimator("y ~ x + z", family=family).fit(SEPARATED.assign(z=1e200 * SEPARATED["z"]))


def test_a_multinomial_offset_is_refused():
    with pytest.raises(sw.ShrinkwoodError, match="cannot use an offset"):
        sw.Lasso("g ~ x + offset(z)", family="multinomial").fit(small_table())


@pytest.mark.parametrize("kind", [sw.Lasso, sw.Ridge])
def test_stopping_once_rare_levels_overfit_keeps_the_best_penalty(kind):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=700), "g": rng.integers(230, size=700).astype(str)})
    data["y"] = data["x"] + rng.logistic(size=700) > 0
    short = kind("y ~ x + g", family="logit", cv=3).fit(data)
    lams = short.path_.index.to_numpy()
    assert len(lams) < 100
    further = lams[0] * (lams[1] / lams[0]) ** np.arange(len(lams) + 15)
    full_grid = kind("y ~ x + g", family="logit", cv=3, lam=further).fit(data)
    assert short.lam_ == pytest.approx(full_grid.lam_)
    assert_allclose(short.path_["cv_mean"], full_grid.path_["cv_mean"][: len(lams)], rtol=1e-3)


@pytest.mark.parametrize("share", [0.9, 0.5])
def test_each_fold_fills_a_factor_with_its_commonest_level(share):
    """With even shares, that level is not the same in all the folds."""
    rng = np.random.default_rng(0)
    g = rng.permutation(np.where(np.arange(60) < 60 * share, "a", "b")).astype(object)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=60), "y": rng.normal(size=60) + (g == "a")})
    data.loc[[*np.flatnonzero(g == "a")[:3], *np.flatnonzero(g == "b")[:3]], "g"] = None
    folds, errors = interleaved_folds(60, 3), np.empty(60)
    model = sw.Lasso("y ~ g + x", missing="impute", lam=LAMS, cv=folds)
    loss = model.fit(data).path_["cv_mean"].iloc[-1]
    for train, test in folds:
        fit = model.set_params(lam=LAMS[-1]).fit(data.iloc[train])
        errors[test] = (data["y"].iloc[test] - fit.predict(data.iloc[test])) ** 2
    assert loss == pytest.approx(errors.mean(), rel=1e-9)


def fitted_inside_a_fold(model, X, y):
    return clone(model).protocol.fit_sample(model.protocol.read_training(X, y))


@pytest.mark.parametrize("family", ["logit", "poisson", "multinomial"])
@pytest.mark.parametrize("kind", [sw.Lasso, sw.Ridge])
def test_a_fit_inside_a_fold_finds_the_same_penalty_on_a_shorter_path(family, kind):
    X, y = simulate(family, 400, 25, correlation=0.2)
    model = kind(family=family, cv=5)
    inner = fitted_inside_a_fold(model, X, y)
    assert len(inner.path_) < len(model.fit(X, y).path_) == 100
    assert inner.lam_ == model.lam_
    assert_allclose(inner.coef_, model.coef_, atol=1e-7)


@pytest.mark.parametrize("kind", [sw.Lasso, sw.Ridge])
def test_a_fit_inside_a_fold_goes_past_a_rise_to_reach_a_hidden_contrast(kind):
    rng = np.random.default_rng(0)
    X, contrast = rng.normal(size=(400, 20)), rng.normal(size=400)
    X[:, 1] = X[:, 0] + 0.03 * contrast
    y = 1 * (2 * contrast + X[:, 2] + rng.logistic(size=400) > 0)
    model = kind(family="logit", cv=5)
    inner = fitted_inside_a_fold(model, X, y)
    assert inner.lam_ == pytest.approx(model.fit(X, y).lam_)
    assert inner.coef_[1] > 30


@pytest.mark.parametrize("family", ["logit", "poisson", "multinomial"])
def test_a_path_in_single_precision_is_optimal_despite_aliased_columns(family):
    X, y = simulate(family, 1500, 18, correlation=0.9)
    X = np.column_stack([X, X[:, 0], X[:, 1] + X[:, 2]])
    y = y + (y == 2) * (X[:, 3] > 0) if family == "multinomial" else y  # an even number of classes
    model = sw.Lasso(family=family, cv=3).fit(X, y)
    assert max(violation(model, X, y, at=at) for at in range(1, 70, 4)) < 2e-3
