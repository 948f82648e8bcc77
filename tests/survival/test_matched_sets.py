"""The conditional logit, against the enumeration of subsets and McNemar's odds ratio."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import shrinkwood as sw
from shrinkwood.linear.matched import likelihood

RNG, N = np.random.default_rng(0), 240
DATA = pd.DataFrame(
    {"x": RNG.normal(size=N), "z": RNG.normal(size=N), "set": RNG.integers(50, size=N)}
)
DATA["case"] = 1 * (RNG.logistic(size=N) < DATA["x"] + RNG.normal(size=50)[DATA["set"]])
FORMULA = "case ~ x + z | set"


def test_the_fit_is_the_maximum_over_all_subsets():
    model = sw.GLM(FORMULA).fit(DATA)
    loglik, scores, information = 0.0, [], 0.0
    for _, rows in DATA.groupby("set"):
        X, case = rows[["x", "z"]].to_numpy(), rows["case"].to_numpy()
        totals = np.array([X[[*s]].sum(axis=0) for s in combinations(range(len(X)), case.sum())])
        chances = softmax(totals @ model.coef_)
        loglik += case @ X @ model.coef_ - logsumexp(totals @ model.coef_)
        centred = totals - chances @ totals
        scores.append(case @ X - chances @ totals)
        information += (centred.T * chances) @ centred
    bread, scores = np.linalg.inv(information), np.array(scores)
    assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    assert_allclose(model.fit_stats()["loglik"], loglik)
    assert_allclose(model.vcov(), bread, rtol=1e-5)
    robust = sw.GLM(FORMULA, se="hc0").fit(DATA).vcov()
    assert_allclose(robust, bread @ scores.T @ scores @ bread, rtol=1e-5)


@pytest.mark.parametrize("slope", [0.0, 1.0, 40.0])
def test_large_sets_get_the_fit_of_the_recursion(slope, monkeypatch):
    rng, sets = np.random.default_rng(1), np.repeat(range(5), [2, 9, 60, 400, 900])
    data = pd.DataFrame(rng.normal(size=(len(sets), 2)), columns=["x", "z"]).assign(set=sets)
    data["case"] = rng.logistic(size=len(sets)) < slope * data["x"] + np.r_[0, 0, 1, -4, 0][sets]
    fits = []
    for most in (0, np.inf):
        monkeypatch.setattr(likelihood, "_MOST_RECURSIONS", most)
        fits.append(sw.GLM(FORMULA, weights="w").fit(data.assign(w=1 + sets)))
    assert_allclose(fits[0].coef_table(), fits[1].coef_table(), rtol=1e-8)
    assert_allclose(fits[0].fit_stats(), fits[1].fit_stats(), rtol=1e-8)
    monkeypatch.setattr(likelihood, "_MOST_RECURSIONS", 0)
    assert sw.GLM(FORMULA).fit(data.assign(case=data["z"] > 0)).separated_


def test_pairs_give_mcnemars_ratio(tmp_path):
    pairs = pd.DataFrame({"case": ["yes", "no"] * 3, "x": [1, 0, 0, 1, 1, 1]})
    counts = np.repeat([30, 10, 25], 2)
    model = sw.GLM("case ~ x | pair").fit(
        pairs.assign(pair=np.arange(6) // 2), sample_weight=counts
    )
    sw.save(model, tmp_path / "model.swm")
    row = sw.load(tmp_path / "model.swm").coef_table(exponentiate=True).loc["x"]
    assert_allclose(row[["estimate", "std_error"]], [3, np.sqrt(1 / 30 + 1 / 10)], rtol=1e-6)


def test_what_sets_share_is_aliased_and_terms_are_tested():
    model = sw.GLM("case ~ x + z + I(set^2) | set").fit(DATA)
    assert model.aliased_ == ["I(set ** 2)"]
    table = sw.anova(model, data=DATA)
    assert_allclose(table["chi2"].sum(), model.fit_stats()["chi2"])


def test_the_bootstrap_draws_sets():
    model = sw.GLM(FORMULA)
    assert "50 clusters" in str(sw.bootstrap(model, DATA, n_resamples=30))


def test_dummies_for_small_sets_point_to_it():
    mixed = DATA[DATA.groupby("set")["case"].transform("std") > 0]
    assert "conditional logit" in str(sw.GLM("case ~ x + C(set)").fit(mixed).summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.GLM(FORMULA).fit(DATA).predict_proba(DATA), "gives no probability"),
        (lambda: sw.GLM(FORMULA).fit(DATA).marginal_effects(DATA), "no marginal effect"),
        (lambda: sw.GLM(FORMULA).fit(DATA.assign(z=DATA["case"])).summary(), "separation"),
        (lambda: sw.GLM(FORMULA).fit(DATA.assign(set=range(N))), "nothing to compare"),
        (lambda: sw.GLM(FORMULA, cluster="x").fit(DATA), "cluster must be the same"),
        (lambda: sw.GLM("case ~ x | set + z").fit(DATA), "one factor of sets"),
        (lambda: sw.GLM("cbind(case, set) ~ x | z").fit(DATA), "a row for each person"),
        (lambda: sw.anova(sw.GLM(FORMULA), "case ~ x", data=DATA), "different matched sets"),
        (lambda: sw.GLM(FORMULA, family="probit").fit(DATA), "conditional logit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        call()
