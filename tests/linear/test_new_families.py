"""Gamma, negative binomial and binomial models, and a family that GLM has never heard of."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools import numdiff

import shrinkwood as sw
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.family import Derivatives
from shrinkwood.families.links import LOG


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
    monkeypatch.setitem(FAMILIES, PartialLikelihood.name, PartialLikelihood)


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z, w = rng.normal(size=n), rng.normal(size=n), rng.uniform(1, 3, n)
    mean = np.exp(1 + x / 2)
    responses = {"y": rng.gamma(2, mean / 2), "k": rng.negative_binomial(2, 2 / (2 + mean))}
    trials = rng.integers(2, 30, n)
    responses |= {"trials": trials, "s": rng.binomial(trials, special.expit(x / 2))}
    responses["share"] = responses["s"] / trials
    responses["lumpy"] = rng.binomial(trials, special.expit(x / 2 + rng.normal(size=n)))
    return pd.DataFrame({"x": x, "z": z, "w": w, "firm": rng.integers(20, size=n), **responses})


DATA = table(300)


def gamma_peer(formula, **options):
    family = sm.families.Gamma(sm.families.links.Log())
    model = smf.glm(formula, DATA, family=family, var_weights=DATA["w"])
    return model.fit(tol=1e-14, use_t=True, **options)


def gamma(formula="y ~ x + z", **settings):
    return sw.GLM(formula, family="gamma", weights="w", **{"se": "classical"} | settings)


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


def test_the_aic_counts_the_dispersion_as_r_does():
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
    assert_allclose(
        gamma().fit(DATA).predict_interval(new, kind="confidence")[["low", "high"]],
        expected,
        rtol=1e-5,
    )
    model = sw.GLM("y ~ x + z", family="gamma").fit(table(3000, seed=2))
    bounds = model.predict_interval(new, 0.9, kind="prediction")
    assert (new["y"] < bounds["low"]).mean() == pytest.approx(0.05, abs=0.015)
    assert (new["y"] > bounds["high"]).mean() == pytest.approx(0.05, abs=0.015)


def test_a_response_that_the_family_cannot_give_is_named():
    with pytest.raises(sw.ShrinkwoodError, match="'y' has the value 0, which family='gamma'"):
        gamma().fit(DATA.assign(y=np.r_[0, DATA["y"][1:]]))


def test_a_parameter_is_fitted_counted_and_saved(tmp_path):
    model = sw.GLM("k ~ x + z", family="negbin").fit(DATA)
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


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("quasipoisson", "'poisson'"),
        ("quasibinomial()", "'binomial'"),
        ("negative.binomial(2)", "'negbin'"),
        ("Gamma(link='log')", "'gamma'"),
        ("binomial(link='probit')", "'probit'"),
        ("polr", "'ordinal'"),
        ("gaussian", "OLS"),
    ],
)
def test_a_name_from_r_gets_our_spelling(theirs, ours):
    with pytest.raises(sw.ShrinkwoodError, match=f"[Uu]se (family=)?{ours}"):
        sw.GLM("k ~ x", family=theirs).fit(DATA)


def test_counts_that_are_not_overdispersed_get_the_poisson_fit():
    data = DATA.assign(k=np.random.default_rng(0).binomial(6, special.expit(DATA["x"] / 4)))
    model, poisson = (sw.GLM("k ~ x", family=name).fit(data) for name in ("negbin", "poisson"))
    assert_allclose(model.coef_table().iloc[:, :2], poisson.coef_table().iloc[:, :2], rtol=1e-4)
    assert "no overdispersion" in str(model.summary())


def test_the_likelihood_ratio_estimates_theta_in_the_null_model_too():
    peer = smf.negativebinomial("k ~ x + z", DATA).fit(method="newton", disp=0)
    stats = sw.GLM("k ~ x + z", family="negbin").fit(DATA).fit_stats()
    assert stats["chi2"] == pytest.approx(peer.llr, rel=1e-5)


TRIALS = "cbind(s, trials - s) ~ x + z"


def test_successes_out_of_trials_are_their_single_trials():
    single = DATA.loc[DATA.index.repeat(DATA["trials"])]
    single = single.assign(won=single.groupby(level=0).cumcount() < single["s"])
    for family in ("binomial", "probit"):
        expected = sw.GLM("won ~ x + z", family=family).fit(single).coef_table()
        for model in (
            sw.GLM(TRIALS, family=family, se="classical"),
            sw.GLM("share ~ x + z", family=family, weights="trials", se="classical"),
        ):
            assert_allclose(model.fit(DATA).coef_table(), expected, rtol=1e-6)
    grouped = sw.Lasso(TRIALS, family="binomial", lam=0.01).fit(DATA)
    expected = sw.Lasso("won ~ x + z", family="binomial", lam=0.01).fit(single)
    assert_allclose(grouped.coef_, expected.coef_, atol=1e-6)


def test_the_default_errors_of_shares():
    def fitted(formula, data=DATA, **settings):
        return sw.GLM(formula, family="binomial", **settings).fit(data)

    steady = DATA.assign(s=DATA["trials"] // 2, share=DATA["trials"] // 2 / DATA["trials"])
    assert fitted(TRIALS, steady).errors_used == "classical"
    assert fitted("share ~ x", steady, weights="trials").errors_used == "classical"
    assert "because of overdispersion" in str(fitted("cbind(lumpy, trials - lumpy) ~ x").summary())
    assert "no number of trials" in str(fitted("share ~ x").summary())
    small, large = (fitted(TRIALS, DATA.assign(w=DATA["w"] * k), weights="w") for k in (1, 1000))
    assert "because of the weights" in str(small.summary())
    assert_allclose(small.fit_stats(), large.fit_stats(), rtol=1e-6)


def test_trials_are_not_taken_for_repeated_rows():
    with pytest.raises(sw.ShrinkwoodError, match="cannot count the trials"):
        sw.GLM("share ~ x", family="binomial").fit(DATA, sample_weight=DATA["trials"])


def test_a_level_with_no_failure_is_separation():
    data = DATA.assign(sure=DATA["firm"] == 0, s=DATA["s"].where(DATA["firm"] > 0, DATA["trials"]))
    assert sw.GLM(TRIALS + " + sure", family="binomial").fit(data).separated_ == ["sure"]


CASES = [
    (TRIALS, {"family": "binomial"}),
    ("share ~ x + z", {"family": "binomial", "weights": "trials"}),
    ("k ~ x + z", {"family": "negbin"}),
    ("y ~ x + z", {"family": "gamma"}),
]


@pytest.mark.parametrize(("formula", "settings"), CASES)
def test_no_penalty_gives_the_glm(formula, settings):
    plain = sw.GLM(formula, **settings).fit(DATA)
    for penalised in (sw.Ridge, sw.Lasso, sw.ElasticNet):
        model = penalised(formula, lam=1e-10, **settings).fit(DATA)
        assert_allclose(model.predict(DATA), plain.predict(DATA), rtol=1e-5)
        assert getattr(model, "theta_", 0) == pytest.approx(getattr(plain, "theta_", 0), rel=1e-5)


@pytest.mark.parametrize("kind", [sw.GLM, sw.Lasso, sw.GAM])
@pytest.mark.parametrize(("formula", "settings"), CASES)
def test_the_tools_find_the_one_true_predictor_after_saving(kind, formula, settings, tmp_path):
    sw.save(kind(formula, **settings).fit(DATA), tmp_path / "model.swm")
    model = sw.load(tmp_path / "model.swm")
    assert sw.importance(model, DATA).index[0] == "x"
    parts = sw.explain(model, DATA[:20], data=DATA)
    assert parts["x"].abs().mean() > 3 * parts["z"].abs().mean()
    bounds = model.predict_interval(DATA, kind=model.protocol.interval_kinds[-1])
    assert bounds["fit"].between(bounds["low"], bounds["high"]).all()


def test_a_comparison_of_successes_out_of_trials():
    result = sw.compare(TRIALS, DATA, cv=3)
    assert list(result.table.index) == ["baseline", "logit", "mixed", "lasso", "ridge", "gam"]
    assert result.recommended == "logit"
    shares = sw.compare("share ~ x + z", DATA, cv=3, weights="trials", task="proportion")
    assert_allclose(shares.table["deviance"], result.table["deviance"], rtol=1e-6)
    with pytest.raises(sw.ShrinkwoodError, match="successes out of trials"):
        sw.compare(TRIALS, DATA, models=["ols"])
