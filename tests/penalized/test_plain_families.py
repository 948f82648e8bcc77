"""A family with no compiled path works in every solver, through its NumPy methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.duration.hazard_regression import PHReg

import shrinkwood as sw
from shrinkwood.families import FAMILIES as REGISTERED, Family, family_named
from shrinkwood.families.compiled import kernel_code
from shrinkwood.families.links import LOG
from tests.penalized.problems import FAMILIES, interleaved_folds, simulate, spread

ROUTES = {
    "newton": (sw.Lasso, {}, (150, 6), np.asarray),
    "relax": (sw.Lasso, {"relax": True}, (150, 6), np.asarray),
    "screening": (sw.Lasso, {}, (60, 400), np.asarray),
    "sparse descent": (sw.ElasticNet, {"l1_ratio": 0.05}, (60, 260), sparse.csr_array),
    "wide ridge": (sw.Ridge, {}, (40, 200), np.asarray),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_same_path_without_its_kernel(family, route, monkeypatch):
    monkeypatch.setitem(REGISTERED, "plain", type("Plain", (REGISTERED[family],), {}))
    assert kernel_code(family_named(family)) is not None
    assert kernel_code(family_named("plain")) is None
    kind, settings, shape, form = ROUTES[route]
    X, y = simulate(family, *shape, density=0.4)
    compiled, plain = (
        kind(family=name, lam=[0.2, 0.12, 0.08], cv=3, **settings).fit(form(X), y)
        for name in (family, "plain")
    )
    assert_allclose(plain.coef_path(), compiled.coef_path(), atol=1e-8)
    assert_allclose(plain.path_, compiled.path_, rtol=1e-7)


class Ranks(Family):
    """Cox's partial likelihood, for distinct times of which none is censored."""

    name, task, link = "ranks", "regression", LOG
    sums_over_rows = False

    def score_and_curvature(self, y, eta, weights):
        order, risk = np.argsort(y), np.exp(eta)
        at_risk = np.cumsum((weights * risk)[order][::-1])[::-1]
        first, second = (np.cumsum(weights[order] / at_risk**k)[np.argsort(order)] for k in (1, 2))
        return 1 - risk * first, risk * first - weights * risk**2 * second

    def held_out_deviance(self, y, eta, weights, held_out):
        """That of all the rows less that of the training rows, as in glmnet."""
        training = slice(held_out.stop, None)
        return partial_deviance(y, eta) - partial_deviance(y[training], eta[:, training])


def partial_deviance(y, eta):
    latest_first = eta[..., np.argsort(-y)]
    return 2 * (np.logaddexp.accumulate(latest_first, axis=-1) - latest_first).sum(axis=-1)


@pytest.fixture
def lifetimes(monkeypatch):
    monkeypatch.setitem(REGISTERED, Ranks.name, Ranks)

    def draw(n, p):
        X = simulate("gaussian", n, p)[0]
        return X, np.random.default_rng(1).exponential(np.exp((X[:, 1] - X[:, 0]) / 2))

    return draw


def test_an_unpenalised_partial_likelihood_is_that_of_a_peer(lifetimes):
    X, y = lifetimes(300, 4)
    model = sw.Ridge(family="ranks", lam=0).fit(X, y)
    assert_allclose(model.coef_, PHReg(y, X).fit().params, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "p", "form"), [(2500, 40, np.asarray), (90, 300, np.asarray), (90, 300, sparse.csr_array)]
)
def test_a_partial_likelihood_is_always_given_all_its_rows(lifetimes, n, p, form, monkeypatch):
    X, y = lifetimes(n, p)
    sizes, derivatives = set(), Ranks.score_and_curvature

    def counted(self, y, eta, weights):
        sizes.add(np.count_nonzero(weights))
        return derivatives(self, y, eta, weights)

    monkeypatch.setattr(Ranks, "score_and_curvature", counted)
    sw.Ridge(family="ranks", lam=[2, 1], cv=2).fit(form(X), y)
    model = sw.Lasso(family="ranks", lam=[0.15, 0.1], cv=2).fit(form(X), y)
    assert sizes == {n, n // 2}
    pull = PHReg(y, X).score(model.coef_) / n / spread(X) / model.lam_
    used = model.coef_ != 0
    assert used.any()
    assert_allclose(pull[used], np.sign(model.coef_[used]), atol=1e-5)
    assert np.abs(pull[~used]).max() <= 1


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_the_family_defines_the_held_out_loss(lifetimes, missing):
    X, y = lifetimes(90, 4)
    X[:6, 3] = np.nan if missing == "impute" else 0
    folds, settings = interleaved_folds(90, 3), {"family": "ranks", "missing": missing}
    expected = 0
    for train, _ in folds:
        eta = np.log(sw.Lasso(lam=0.05, **settings).fit(X[train], y[train]).predict(X))
        expected += partial_deviance(y, eta) - partial_deviance(y[train], eta[train])
    model = sw.Lasso(lam=[0.1, 0.05], cv=folds, **settings).fit(X, y)
    assert model.path_.loc[0.05, "cv_mean"] == pytest.approx(expected / 90, rel=1e-4)
