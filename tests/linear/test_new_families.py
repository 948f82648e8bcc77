"""Families that GLM has never heard of: each is one class, checked against a peer."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools import numdiff

import shrinkwood as sw
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.family import Derivatives
from shrinkwood.families.links import LOG


class Gamma(Family):
    """The least that a family can give, with an estimated dispersion."""

    name, task, link = "toy-gamma", "regression", LOG
    estimates_dispersion = True

    def variance(self, mean):
        return mean**2

    def unit_deviance(self, y, mean):
        return 2 * (y / mean - 1 - np.log(y / mean))


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """With a parameter of its own."""

    name, task, link = "toy-negbin", "count", LOG
    theta: float = 1.0

    def variance(self, mean):
        return mean + mean**2 / self.theta

    def loglik(self, y, mean):
        return stats.nbinom.logpmf(y, self.theta, self.theta / (self.theta + mean))

    def saturated_loglik(self, y, dispersion=1.0):
        return self.loglik(y, y)

    def unit_deviance(self, y, mean):
        return 2 * (self.loglik(y, y) - self.loglik(y, mean))

    def refitted(self, total):
        def slope(theta):
            def by_row(y, eta):
                mean = self.mean(eta)
                digammas = special.digamma(y + theta) - special.digamma(theta)
                return digammas - np.log1p(mean / theta) + (mean - y) / (mean + theta)

            return total(by_row)

        return replace(self, theta=optimize.brentq(slope, 0.01, 100))


class PartialLikelihood(Family):
    """Cox's, for distinct times and no censoring: a row's term depends on all later rows."""

    name, task, link = "toy-cox", "regression", LOG
    sums_over_rows = False

    def derivatives(self, rows, columns, eta, weights, observed):
        order = np.argsort(-rows.y)
        z, risk = columns[order], np.exp(eta[order])
        at_risk = np.cumsum(risk)
        means = np.cumsum(z * risk[:, None], axis=0) / at_risk[:, None]
        hazard = risk * np.cumsum(1 / at_risk[::-1])[::-1]
        deviance = -2 * np.log(risk / at_risk).sum()
        return Derivatives(deviance, (z - means).sum(axis=0), (z.T * hazard) @ z - means.T @ means)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    for family in (Gamma, NegativeBinomial, PartialLikelihood):
        monkeypatch.setitem(FAMILIES, family.name, family)


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.normal(size=n), rng.normal(size=n), rng.uniform(1, 3, n)
    mean = np.exp(1 + x / 2)
    responses = {"y": rng.gamma(2, mean / 2), "k": rng.negative_binomial(2, 2 / (2 + mean))}
    return pd.DataFrame({"x": x, "z": z, "w": w, "firm": rng.integers(20, size=n), **responses})


DATA = table(300)


def gamma_peer(formula, **options):
    family = sm.families.Gamma(sm.families.links.Log())
    model = smf.glm(formula, DATA, family=family, var_weights=DATA["w"])
    return model.fit(tol=1e-14, use_t=True, **options)


def gamma(formula="y ~ x + z", **settings):
    return sw.GLM(formula, family="toy-gamma", weights="w", **settings)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e9])
def test_an_estimated_dispersion_gives_t_tests_in_any_unit(unit):
    model, peer = gamma().fit(DATA.assign(y=DATA["y"] * unit)), gamma_peer("y ~ x + z")
    expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
    assert_allclose(model.coef_table().iloc[1:], expected[1:], rtol=1e-5)
    found = model.fit_stats()[["dispersion", "deviance", "null_deviance"]]
    assert_allclose(found, [peer.scale, peer.deviance, peer.null_deviance], rtol=1e-6)
    text = str(model.summary())
    assert "Pr(>|t|)" in text
    assert "Dispersion (Pearson)" in text
    assert "AIC" not in text


def test_the_aic_counts_the_dispersion_as_r_does(monkeypatch):
    def saturated_loglik(self, y, dispersion):
        return stats.gamma.logpdf(y, 1 / dispersion, scale=y * dispersion)

    monkeypatch.setattr(Gamma, "saturated_loglik", saturated_loglik)
    peer = gamma_peer("y ~ x + z")
    shape = DATA["w"].sum() / peer.deviance
    loglik = DATA["w"] @ stats.gamma.logpdf(DATA["y"], shape, scale=peer.fittedvalues / shape)
    assert gamma().fit(DATA).fit_stats()["aic"] == pytest.approx(2 * 4 - 2 * loglik)


def test_nested_models_with_a_dispersion_are_tested_by_f():
    small, large = gamma_peer("y ~ x"), gamma_peer("y ~ x + z")
    f = (small.deviance - large.deviance) / large.scale
    for found in (sw.anova(gamma(), data=DATA), sw.anova("y ~ x", gamma(), data=DATA)):
        assert_allclose(found[["f", "p_value"]].iloc[-1], [f, stats.f.sf(f, 1, 297)], rtol=1e-6)


@pytest.mark.parametrize("errors", [{"se": "hc1"}, {"se": "hc3"}, {"cluster": "firm"}])
def test_robust_errors_are_those_of_least_squares_on_the_working_response(errors):
    model = gamma(**errors).fit(DATA)
    mean = model.predict(DATA)
    working = DATA.assign(y=np.log(mean) + DATA["y"] / mean - 1)
    expected = sw.OLS("y ~ x + z", weights="w", **errors).fit(working).coef_table()
    assert_allclose(model.coef_table(), expected, rtol=1e-5)


def test_intervals_of_a_skewed_response():
    new, peer = table(4000, seed=1), gamma_peer("y ~ x + z")
    expected = peer.get_prediction(new).conf_int()
    assert_allclose(gamma().fit(DATA).predict_interval(new)[["low", "high"]], expected, rtol=1e-5)
    model = sw.GLM("y ~ x + z", family="toy-gamma").fit(table(3000, seed=2))
    bounds = model.predict_interval(new, "prediction", 0.9)
    assert (new["y"] < bounds["low"]).mean() == pytest.approx(0.05, abs=0.015)
    assert (new["y"] > bounds["high"]).mean() == pytest.approx(0.05, abs=0.015)


def test_a_response_that_the_family_cannot_give_is_named():
    with pytest.raises(sw.ShrinkwoodError, match="'y' has the value 0, which family='toy-gamma'"):
        gamma().fit(DATA.assign(y=np.r_[0, DATA["y"][1:]]))


def test_a_parameter_is_fitted_counted_and_saved(tmp_path):
    model = sw.GLM("k ~ x + z", family="toy-negbin").fit(DATA)
    small, large = (
        smf.negativebinomial(formula, DATA).fit(method="newton", disp=0)
        for formula in ("k ~ z", "k ~ x + z")
    )
    assert_allclose(model.coef_table()["estimate"], large.params.iloc[:-1], rtol=1e-6)
    assert model.fit_stats()["aic"] == pytest.approx(large.aic)
    chi2 = sw.anova("k ~ z", model, data=DATA)["chi2"].iloc[-1]
    assert chi2 == pytest.approx(2 * (large.llf - small.llf))
    sw.save(model, tmp_path / "model.swm")
    assert f"Theta: {1 / large.params['alpha']:.4g}" in str(
        sw.load(tmp_path / "model.swm").summary()
    )


def test_a_partial_likelihood_sees_all_the_rows_at_once():
    data = table(20_000)  # several blocks, for any other family
    model = sw.GLM("y ~ 0 + x + z", family="toy-cox").fit(data)
    ordered = data.sort_values("y", ascending=False)[["x", "z"]].to_numpy()

    def loglik(slopes):
        eta = ordered @ slopes
        return np.sum(eta - np.logaddexp.accumulate(eta))

    assert_allclose(numdiff.approx_fprime(model.coef_, loglik, 1e-4, centered=True), 0, atol=1e-4)
    covariance = np.linalg.inv(-numdiff.approx_hess(model.coef_, loglik, 1e-3))
    assert_allclose(model.coef_table()["std_error"], np.sqrt(np.diag(covariance)), rtol=1e-4)
    assert model.fit_stats()["chi2"] == pytest.approx(2 * (loglik(model.coef_) - loglik([0, 0])))


def test_an_unknown_family_suggests_the_nearest():
    with pytest.raises(sw.ShrinkwoodError, match="Did you mean 'poisson'"):
        sw.GLM("k ~ x", family="Poison").fit(DATA)
