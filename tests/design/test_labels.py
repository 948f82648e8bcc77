"""Events, ranks and control arms come from what the labels say, never from the alphabet."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.design.levels.bands import order_by_amount
from shrinkwood.design.response.kinds import baseline_of


def events(values, name="status"):
    data = {"t": [1, 2, 3], name: values}
    return sw.kaplan_meier(f"Surv(t, `{name}`) ~ 1", data)["n_events"].tolist()


@pytest.mark.parametrize(
    "pair",
    [
        "mort/survivant",
        "DCD/VIV",
        "Décédée/En vie",
        "Relapse/Remission",
        "Rechute/Rémission",
        "Progression/Stable",
        "récidive/sans récidive",
        "Infection/Pas d’infection",
        "Checked/Unchecked",
        "Coché/Non coché",
        "1:DECEASED/0:LIVING",
        "Dead of disease/Alive with disease",
        "Y/N",
        "O/N",
        "Not censored/Censored",
        "Remission/Censored",
        "Graft loss/Censored",
        "Arrested/Not arrested",
        "Stroke/Stroke-free",
        "Not alive/Alive",
    ],
)
def test_the_event_is_the_label_that_says_so(pair):
    event, censored = pair.split("/")
    assert events([event, censored, event]) == [1, 0, 1]


@pytest.mark.parametrize(
    "pair",
    [
        "A/B",
        "D/V",
        "left/stayed",
        "failure/success",
        "Melanoma/Death from other causes",
        "relapse/dead",
        "Graft loss/Death censored",
    ],
)
def test_other_labels_are_refused_with_the_spelling(pair):
    first, second = pair.split("/")
    with pytest.raises(sw.ShrinkwoodError, match=rf'Surv\(time, status == "{first}"\)'):
        events([first, second, first])


@pytest.mark.parametrize(
    "name", ["CNSR", "is_censored", "pfs_cens", "censuré", "alive", "no event"]
)
@pytest.mark.parametrize("values", [[0, 1, 0], [False, True, False], ["no", "yes", "no"]])
def test_a_column_named_for_censoring_needs_its_event_spelt_out(name, values):
    with pytest.raises(sw.ShrinkwoodError, match="may mark the censored times"):
        events(values, name)
    with pytest.raises(sw.ShrinkwoodError, match="may mark the censored times"):
        sw.Cox().fit([[1], [3], [2]], pd.DataFrame({"t": [1, 2, 3], name: values}))


def test_other_names_and_explicit_events_pass():
    for name in ["uncensored", "license_lost", "survival_status"]:
        assert events([1, 0, 1], name) == [1, 0, 1]
    assert events(["dead", "alive", "dead"], "censor") == [1, 0, 1]
    curves = sw.kaplan_meier("Surv(t, CNSR == 0) ~ 1", {"t": [1, 2, 3], "CNSR": [0, 1, 0]})
    assert curves["n_events"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "bands",
    [
        "500 - 999|1,000 - 1,999|2,000 - 9,999|10,000+",
        "Moins de 500 €|De 500 à 999 €|De 1 000 à 1\u202f999 €|2 000 € et plus",
        "Less than $5,000|$5,000 to $9,999|$10,000 or more",
        "0-9k|10-49k|500k-1M|1.5M+",
        "0-499|500-1k|1k-2k",
        "3 days|1 week|2 months|6 months - 1 year|5 years",
        "12 h|2 jours|3 semaines|1 an",
        "500 g|2 kg|10 kg",
        "0,5|1,25|2|10",
        "0.125|0.5|2",
        "None|<5|5|6-10|>10",
        "(-inf, -2.5]|(-2.5, 5]|(5, 1e+03]",
        "-10 to -5|-4 to 0|1 to 12",
        "0 children|1 child|2+ children",
        "1st|2nd|3rd|10th",
        "1 per day|2 per day|10 per day",
        "Stage 1|Stage 2|Stage 10",
        "1. Never|2. Once a month|10. Every day",
        "1 Poor|2|3 Good",
        "18-24|25-34|35-64|65 ans et plus",
    ],
)
def test_bands_are_ranked_by_their_amounts(bands):
    assert order_by_amount(sorted(bands.split("|"))) == bands.split("|")


@pytest.mark.parametrize(
    "bands",
    [
        "low|medium|high",
        "1 per day|2 per week|3 per month",
        "1/day|2/week|3/month",
        "3m|1y|2y",
        "500|1.000|2.000",
        "0-10|5-20|30+",
        "2 pints|1 gallon|500 drops",
        "1|2|unknown",
    ],
)
def test_doubtful_bands_have_no_order(bands):
    assert order_by_amount(bands.split("|")) is None


def test_an_ordered_logit_never_follows_the_alphabet():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    rank = np.digitize(x + rng.logistic(size=100), [-1, 1])

    def slope(y, left="y"):
        return sw.GLM(f"{left} ~ x", family="ordinal").fit({"x": x, "y": y}).coef_

    bands = np.array(["500 - 999", "1,000 - 1,999", "2,000+"])[rank]
    assert_allclose([slope(bands), slope(bands, "ordered(y)")], [slope(rank)] * 2)
    with pytest.raises(sw.ShrinkwoodError, match="alphabetical order"):
        slope(pd.Categorical(bands, ordered=True))
    for left in "y", "ordered(y)", "factor(y, ordered=TRUE)":
        with pytest.raises(sw.ShrinkwoodError, match="levels=c"):
            slope(np.array(["low", "medium", "high"])[rank], left)


@pytest.mark.parametrize(
    "arms",
    [
        "placebo|aspirin",
        "untreated|treated",
        "témoin|aide|bourse",
        "No aid|Aid",
        "waitlist|treated",
    ],
)
def test_the_control_arm_is_the_one_that_says_so(arms):
    assert baseline_of(pd.Series(arms.split("|"))) == arms.split("|")[0]


def test_the_alphabet_does_not_say_who_is_treated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "y"])
    data["arm"] = rng.choice(["blue", "red"], 200)

    def on_the_treated(treatment):
        model = sw.DML("y ~ x", treatment=treatment, learner="ridge", repeats=1).fit(data)
        return model.average_effect(target="treated")

    with pytest.raises(sw.ShrinkwoodError, match="do not say which arm is treated"):
        on_the_treated("arm")
    effect = on_the_treated("C(arm, ref='blue')")
    assert effect["conf_low"] < 0 < effect["conf_high"]


@pytest.mark.parametrize("unit", [1, 1e-9, 1e7])
def test_times_that_differ_by_rounding_are_tied(unit):
    rng = np.random.default_rng(0)
    start, months = rng.uniform(2000, 2020, 80), rng.integers(1, 13, 80)
    data = pd.DataFrame({"e": rng.random(80) < 0.7, "g": rng.integers(2, size=80)})
    exact, computed = data.assign(t=months), data.assign(t=(start + months / 12 - start) * unit)
    cox, curves = sw.Cox("Surv(t, e) ~ g"), sw.kaplan_meier("Surv(t, e) ~ g", computed)
    expected = sw.kaplan_meier("Surv(t, e) ~ g", exact)
    assert_allclose(curves["survival"], expected["survival"])
    assert_allclose(curves.log_rank(), expected.log_rank())
    assert_allclose(cox.fit(computed).coef_, cox.fit(exact).coef_)


def test_a_computed_time_counts_at_its_decimal_value():
    data = {"t": [2010.4 - 2010.1, 2010.7 - 2010.0, 2.0], "e": [1, 1, 1]}
    at = sw.kaplan_meier("Surv(t, e) ~ 1", data).survival_at([0.3, 0.7])
    assert_allclose(at[["n_at_risk", "survival"]], [[3, 2 / 3], [2, 1 / 3]])
