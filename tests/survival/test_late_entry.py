"""Start-stop times and `tt`, against sums written out and against rows that are cut in two."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import shrinkwood as sw
from shrinkwood.numerics.censored import concordance
from shrinkwood.numerics.risk_sets import RiskSets

RNG, N = np.random.default_rng(0), 150
START = RNG.integers(40, size=N).astype(float)
STOP, EVENT = START + RNG.integers(1, 25, N), RNG.random(N) < 0.7
X, STRATUM, WEIGHTS = RNG.normal(size=(N, 2)), RNG.integers(2, size=N), RNG.uniform(0.5, 2, N)
AT_RISK = (STOP[:, None] > START) & (STOP[:, None] <= STOP) & (STRATUM[:, None] == STRATUM)

DATA = sw.datasets.load("recidivism")[["week", "arrest", "fin", "age"]].assign(start=0.0)
DATA = DATA.assign(id=range(len(DATA)))
MIDDLE = DATA["week"] * RNG.uniform(0.1, 0.9, len(DATA))
HALVES = pd.concat([DATA.assign(week=MIDDLE, arrest=0), DATA.assign(start=MIDDLE)])


@pytest.mark.parametrize("trend", [0.0, 2.0, -2.0])
def test_the_derivatives_are_sums_over_those_at_risk(trend):
    """With the trend, the risks of early and late rows differ by e⁸⁰."""
    eta = X @ [0.5, -0.3] + trend * START
    sets = RiskSets.of(STOP, EVENT, STRATUM).entered_after(START, STRATUM)
    risks = sets.at(eta, WEIGHTS, efron=False)
    shares = softmax(np.where(AT_RISK, eta + np.log(WEIGHTS), -np.inf), axis=1)[EVENT]
    deaths, means = WEIGHTS[EVENT], shares @ X
    assert_allclose(WEIGHTS * risks.expected, deaths @ shares, atol=1e-12)
    assert_allclose(risks.schoenfeld(X), X[EVENT] - means, atol=1e-10)
    information = (X.T * (deaths @ shares)) @ X - (means.T * deaths) @ means
    assert_allclose(risks.information(X), information)


def test_the_concordance_counts_the_pairs_at_risk():
    is_pair = EVENT[:, None] & AT_RISK & ~(EVENT & (STOP[:, None] == STOP))
    pairs = np.outer(WEIGHTS, WEIGHTS) * is_pair
    expected = (pairs * (X[:, :1] > X[:, 0])).sum() / pairs.sum()
    assert_allclose(concordance(STOP, EVENT, X[:, 0], WEIGHTS, STRATUM, 1, START).value, expected)


@pytest.mark.parametrize("terms", ["fin + age", "fin + tt(age, cuts=c(15, 30))"])
def test_cutting_rows_changes_no_fit(terms):
    uncut = sw.Cox(f"Surv(week, arrest) ~ {terms}", se="hc0").fit(DATA)
    cut = sw.Cox(f"Surv(start, week, arrest) ~ {terms}", cluster="id").fit(HALVES)
    assert_allclose(cut.coef_, uncut.coef_)
    assert_allclose(cut.vcov(), uncut.vcov())
    assert_allclose(cut.score(HALVES), uncut.score(DATA))
    assert_allclose(cut.predict_risk(DATA, [10, 40]), uncut.predict_risk(DATA, [10, 40]))
    assert_allclose(*(m.proportional_hazards(d)["chi2"] for m, d in [(cut, HALVES), (uncut, DATA)]))


def test_cutting_rows_changes_no_curve():
    uncut = sw.kaplan_meier("Surv(week, arrest) ~ fin", DATA)
    cut = sw.kaplan_meier("Surv(start, week, arrest) ~ fin", HALVES)
    assert_allclose(cut.survival_at([0, 7.5, 52]), uncut.survival_at([0, 7.5, 52]))
    risks = 1 - uncut.survival_at(30)["survival"].to_numpy()
    assert_allclose(cut.predict_risk({"fin": sorted(set(DATA["fin"]))}, 30)[30], risks)
    assert_allclose(cut.log_rank(), uncut.log_rank())
    assert_allclose(cut.restricted_mean(40), uncut.restricted_mean(40))


def test_a_column_of_time_alone_is_aliased_and_a_level_without_events_separates():
    early = DATA.assign(
        week=DATA["week"].clip(upper=20), arrest=DATA["arrest"] * (DATA["week"] <= 20)
    )
    data = pd.concat([early, DATA[DATA["week"] > 20].assign(start=20.0)])
    model = sw.Cox("Surv(start, week, arrest) ~ age + I(start > 0)").fit(data)
    assert model.aliased_ == ["I(start > 0)"]
    assert_allclose(model.coef_[0], sw.Cox("Surv(week, arrest) ~ age").fit(DATA).coef_[0])
    data = data.assign(spared=(data["id"] % 9 == 0) & (data["arrest"] == 0))
    assert sw.Cox("Surv(start, week, arrest) ~ age + spared").fit(data).separated_ == ["spared"]


def test_the_periods_of_tt_can_be_tested_and_tabled():
    constant, model = "Surv(week, arrest) ~ age", sw.Cox("Surv(week, arrest) ~ tt(age, cuts=20)")
    assert model.fit(DATA).design_.names == ["age:period[(0,20]]", "age:period[(20,Inf]]"]
    wald = model.test(" = ".join(model.design_.names))["statistic"]
    assert wald == pytest.approx(sw.anova(constant, model, data=DATA)["chi2"].iloc[-1], rel=0.1)
    assert "age × period: (20,Inf]" in str(sw.regression_table([model]))


def test_the_restricted_mean_of_uncensored_times_is_a_mean():
    data = pd.DataFrame({"t": STOP, "e": 1, "g": STRATUM})
    table = sw.kaplan_meier("Surv(t, e) ~ g", data).restricted_mean(30)
    capped = data["t"].clip(upper=30).groupby(data["g"])
    means, variances = capped.mean(), capped.var(ddof=0) / capped.size()
    assert_allclose(table["estimate"], [*means, means[1] - means[0]])
    assert_allclose(table["std_error"] ** 2, [*variances, variances.sum()])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: sw.Cox(f).fit(DATA.assign(start=DATA["week"] * (DATA["id"] == 6))), "In row 7,"),
        (lambda f: sw.Lasso(f, family="cox").fit(HALVES), r"Lasso cannot use Surv\(start"),
        (lambda f: sw.BoostingSurvival(f).fit(HALVES), r"Survival cannot use Surv\(start"),
        (lambda f: sw.compare(f, HALVES), "followed from time 0"),
        (lambda f: sw.evaluate(sw.Cox(f).fit(HALVES), HALVES), "followed from time 0"),
        (lambda f: sw.kaplan_meier(f, HALVES).restricted_mean(60), "at most 52"),
        (lambda f: sw.Cox(f + ":week").fit(HALVES), r"tt\(x, cuts="),
        (lambda f: sw.Cox(f + " + tt(age)").fit(HALVES), "cuts must list"),
        (lambda f: sw.OLS("week ~ tt(age, cuts=9)").fit(DATA), r"tt\(\) needs Surv"),
        (
            lambda f: sw.Ridge("Surv(week, arrest) ~ tt(age, cuts=9)", family="cox").fit(DATA),
            r"Ridge cannot use tt\(\)",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        call("Surv(start, week, arrest) ~ fin")
