"""Competing risks, against what is known of exponential causes and of uncensored rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.linear.baseline import Baseline
from shrinkwood.numerics.censored import count_at, product_limit

LABELS = np.array(["alive", "relapse", "death"])


def true_risk(x, times):
    first, second = np.exp(x)[:, None], np.exp(-x / 2)[:, None]
    return first / (first + second) * -np.expm1(-(first + second) * times)


def simulated(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(-1, 2, n).astype(float)
    times = rng.exponential(np.c_[np.full(n, 2.0), np.exp(-x), np.exp(x / 2)])
    status = times.argmin(axis=1)
    return pd.DataFrame(
        {"t": times.min(axis=1), "status": status, "outcome": LABELS[status], "x": x}
    )


DATA, NEW, TIMES = simulated(3000), pd.DataFrame({"x": [-1.0, 0.0, 1.0]}), np.array([0.3, 1.0])
MODELS = {
    "cox": lambda formula: sw.Cox(formula).fit(DATA),
    "lasso": lambda formula: sw.Lasso(formula, family="cox", lam=1e-4).fit(DATA),
    "boosting": lambda formula: sw.BoostingSurvival(formula, n_trees=150).fit(DATA),
    "curves": lambda formula: sw.kaplan_meier(formula, DATA),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_finds_the_true_incidence(name):
    risks = MODELS[name]("Surv(t, status) ~ x").predict_risk(NEW, TIMES)
    assert_allclose(risks, true_risk(NEW["x"].to_numpy(), TIMES), atol=0.035)


@pytest.mark.parametrize("name", ["cox", "curves"])
@pytest.mark.parametrize(
    "event",
    [
        "factor(status)",
        "status == 1",
        "ifelse(status == 1, 1, 0)",
        "outcome %in% c('relapse')",
        "3 - status, censored=3",
    ],
)
def test_spellings_of_one_cause(name, event):
    expected = MODELS[name]("Surv(t, status) ~ x").predict_risk(NEW, TIMES)
    if event.startswith("3"):
        expected = MODELS[name]("Surv(t, status == 2) ~ x").predict_risk(NEW, TIMES)
    assert_allclose(MODELS[name](f"Surv(t, {event}) ~ x").predict_risk(NEW, TIMES), expected)


def test_the_causes_and_survival_add_up_to_one(tmp_path):
    fits = [sw.Cox("Surv(t, outcome) ~ x", cause=cause).fit(DATA) for cause in LABELS[1:]]
    sw.save(fits[0], tmp_path / "model.swm")
    risks = [fit.predict_risk(NEW, TIMES) for fit in (sw.load(tmp_path / "model.swm"), fits[1])]
    assert_allclose(sum(risks) + fits[0].predict_survival(NEW, TIMES), 1)
    assert_allclose(fits[0].competing_["death"].coef_, fits[1].coef_)


@pytest.mark.parametrize("terms", ["x", "x + strata(site)", "tt(x, cuts=c(0.1, 0.6))"])
@pytest.mark.parametrize("n_causes", [2, 4])
def test_merged_steps_give_the_sum_over_all_of_them(terms, n_causes):
    rng = np.random.default_rng(n_causes)
    x, site = rng.normal(size=3000), rng.choice([*"ab"], 3000)
    shapes, slopes = np.c_[[1.0, 0.6, 1.5, 3.0, 1.0]], np.c_[[0.0, 1.0, -0.7, 0.3, 2.0]]
    ends = (rng.weibull(shapes, (5, 3000)) * np.exp(-slopes * x / shapes))[: n_causes + 1]
    data = pd.DataFrame({"x": x, "site": site, "t": ends.min(axis=0), "k": ends.argmin(axis=0)})
    model = sw.Cox(f"Surv(t, k) ~ {terms}").fit(data)
    new, steps = {"x": [-8, -2, 0, 1, 3, 9], "site": [*"ababab"]}, np.sort(data["t"])
    rows = model.protocol.read_new(new)
    hazards = [fit._cumulative_hazard(rows, steps) for fit in (model, *model.competing_.values())]
    rises = np.diff(hazards, prepend=0.0)
    falls = -np.diff(np.exp(-sum(hazards)), prepend=1.0)
    expected = np.cumsum(falls * rises[0] / np.maximum(rises.sum(axis=0), 1e-300), axis=1)
    asked = [2999, 0, 40, 1500, 2700]
    assert_allclose(model.predict_risk(new, steps[asked]), expected[:, asked], atol=3e-9, rtol=0)


def test_without_censoring_the_incidence_is_a_share():
    ended = DATA[DATA["status"] > 0].round({"t": 1})
    share = ((ended["status"] == 1) & (ended["t"] <= 0.5)).mean()
    formula = "Surv(t, status, censored=0) ~ 1"
    row = sw.kaplan_meier(formula, ended, cause=1).risk_at(0.5).iloc[0]
    assert_allclose(row[["risk", "std_error"]], [share, np.sqrt(share * (1 - share) / len(ended))])
    baseline = Baseline(formula, task="survival").fit(ended)
    assert_allclose(baseline.predict_risk(NEW, 0.5), share)


def test_intervals_of_the_incidence_and_of_the_restricted_mean_cover():
    rng, hits = np.random.default_rng(0), []
    risk, mean = (1 - np.exp(-2)) / 2, (1 - np.exp(-2)) / 2
    for _ in range(1000):
        times = rng.exponential([2, 1, 1], (200, 3))
        time, status = times.min(axis=1), times.argmin(axis=1)
        curve = product_limit(time, status > 0)
        at = np.searchsorted(curve.times, 1.0) - 1
        risks, variances = curve.incidence(count_at(curve, time, status == 1))
        area, variance = curve.restricted_mean(1.0)
        hits.append([(risks[at] - risk) ** 2 / variances[at], (area - mean) ** 2 / variance])
    assert_allclose(np.mean(np.array(hits) < 1.96**2, axis=0), 0.95, atol=0.02)


def test_the_weighted_brier_score_is_that_of_the_true_risks():
    data = simulated(40_000)
    sample = training_sample("Surv(t, status) ~ x", data, task="survival")
    follow_up = FollowUp.of(sample)
    risks = true_risk(data["x"].to_numpy(), follow_up.times)
    losses = follow_up.brier(sample, np.c_[data["x"], 1 - risks])
    assert losses.mean() == pytest.approx(np.mean(risks * (1 - risks)), rel=0.02)


def test_the_page_gives_the_incidence():
    data = DATA[:400]
    page = sw.report("Surv(t, status == 1) ~ x", data, models=["baseline", "cox"], cv=3, lang="en")
    assert "Aalen-Johansen" in page.html
    assert "Kaplan-Meier" not in page.html


def test_picking_a_value_keeps_the_curves_of_r_and_says_so():
    censored = DATA.assign(status=DATA["status"] == 1)
    expected = sw.Cox("Surv(t, status) ~ x").fit(censored).predict_survival(NEW, TIMES)
    with pytest.warns(UserWarning, match="overstates the risk"):
        curves = MODELS["cox"]("Surv(t, status == 1) ~ x").predict_survival(NEW, TIMES)
    assert_allclose(curves, expected)
    assert "overstates the risk" in str(MODELS["curves"]("Surv(t, status == 1) ~ x").summary())


def test_no_meaning_is_guessed():
    data, model = DATA[:200].assign(code=DATA["status"] + 1), MODELS["cox"]("Surv(t, status) ~ x")
    picked = "Surv(t, code == 2) ~ x"
    refusals = {
        "marks a censored time": [
            lambda: sw.Cox("Surv(t, code) ~ x").fit(data),
            lambda: sw.Cox("Surv(t, CNSR) ~ x").fit(data.assign(CNSR=data["status"])),
            lambda: sw.Cox(picked).fit(data).predict_risk(NEW, 1),
            lambda: sw.kaplan_meier(picked, data).risk_at(1),
            lambda: sw.report(picked, data),
        ],
        "which one is of interest": [
            lambda: sw.Cox("Surv(t, outcome) ~ x").fit(data),
            lambda: sw.kaplan_meier("Surv(t, outcome) ~ x", data).predict_risk(NEW, 1),
            lambda: sw.compare("Surv(t, outcome) ~ x", data),
        ],
        "no row has '7'": [lambda: sw.Cox("Surv(t, status) ~ x", cause=7).fit(data)],
        "does not apply": [lambda: sw.Cox("Surv(t, status == 1) ~ x", cause=2).fit(data)],
        "has cause=2": [lambda: sw.compare(model.formula, data, models=[sw.Cox(cause=2)])],
        "too many for causes": [lambda: sw.Cox("Surv(status, t) ~ x").fit(data)],
        "Code it as it was": [lambda: model.score(data.assign(status=data["code"]))],
        "those of all the causes": [lambda: model.competing_["2"].predict_risk(NEW, 1)],
    }
    for message, calls in refusals.items():
        for call in calls:
            with pytest.raises(sw.ShrinkwoodError, match=message):
                call()
