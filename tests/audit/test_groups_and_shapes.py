"""Unequal errors, curved effects and counts are found where they are, and not elsewhere."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import shrinkwood as sw


def by_kind(findings):
    return {row.kind: row for row in findings.itertuples()}


def unequal(formula, seed, n, *, shift=0.0, unseen=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], n)
    x = rng.normal(size=n) + shift * (group == "b")
    y = rng.random(n) < special.expit(slope * x + unseen * (group == "b"))
    data = pd.DataFrame({"x": x, "g": group, "y": y})
    result = sw.compare(formula, data, models=["logit"], cv=3, n_jobs=1)
    return by_kind(result.state.findings(by="g")).get("unequal_errors")


def test_a_calibrated_model_has_unequal_errors_when_base_rates_differ():
    finding = unequal("y ~ x", 0, 2000, shift=1)
    assert finding.terms == ["g"]
    assert "wrongly flagged" in finding.message
    assert "base rates" in finding.message
    assert "observed risk" not in finding.message


def test_a_risk_that_the_model_does_not_see_is_unequal_calibration():
    assert "points higher in “a” than in “b”" in unequal("y ~ x", 0, 2000, unseen=1).message


def test_errors_of_calibration_that_cancel_on_average_are_seen():
    rng = np.random.default_rng(0)
    x, is_b = rng.normal(size=2000), np.arange(2000) % 2
    data = {"x": x, "g": is_b, "y": rng.random(2000) < special.expit(x * (2 - 1.8 * is_b))}
    findings = sw.compare("y ~ x", data, models=["logit"], cv=3).state.findings(by="g")
    assert "Among the higher risks" in by_kind(findings)["unequal_errors"].message


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + g"])
def test_identical_groups_rarely_raise_it(formula):
    """A weak signal is the hard case: a chance coefficient of g then moves many rows across."""
    assert sum(bool(unequal(formula, seed, 500, slope=0.3)) for seed in range(40)) <= 2


def table(seed=0, n=300, width=3):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        rng.normal(size=(n, width + 1)), columns=["y", *map("x{}".format, range(width))]
    )


def found(data, models, **options):
    return by_kind(sw.compare("y ~ .", data, models=models, cv=5, n_jobs=1, **options).findings)


@pytest.mark.parametrize("flexible", ["gam", "knn"])
def test_the_curved_term_is_named(flexible):
    data = table().eval("y = y + x0 + 1.5 * x1 ** 2")
    assert found(data, ["ols", flexible])["misspecified"].terms == ["x1"]


def test_a_formula_with_smooth_terms_has_findings():
    data = table().eval("y = y + 1.5 * x1 ** 2")
    result = sw.compare("y ~ x0 + s(x1) + s(x2)", data, models=["ols", "lasso", "gam"], cv=3)
    assert by_kind(result.findings)["misspecified"].terms == ["x1"]


def test_an_interaction_is_no_curve():
    finding = found(table().eval("y = y + 3 * x0 * x1"), ["ols", "knn"])["misspecified"]
    assert "interact" in finding.message


def test_a_linear_truth_is_not_misspecified_even_if_least_squares_overfits():
    assert "misspecified" not in found(table().eval("y = y + x0"), ["ols", "gam", "knn"])
    assert "misspecified" not in found(table(n=80, width=50).eval("y = y + x0"), ["ols", "tree"])


def test_a_count_is_suggested_for_counts_alone():
    data = table()
    counts = data.assign(y=np.random.default_rng(0).poisson(np.exp(0.7 * data["x0"])))
    assert "--task count" in found(counts, ["ols"])["count_response"].message
    assert "count_response" not in found(counts, ["poisson"], task="count")
    assert "count_response" not in found(counts, ["ols"], task="regression")
    prices = data.assign(y=np.exp(12 + data["y"]).round())
    assert "count_response" not in found(prices, ["ols"])


def test_identifiers_are_told_from_words_that_end_alike():
    unique = np.random.default_rng(0).permutation(300) * 7 + 526_301_100
    data = table().assign(PID=unique, hhid=unique + 1, caseid=unique + 2, paid=unique, lipid=unique)
    findings = sw.compare("y ~ .", data, models=["ridge"], cv=2).findings
    assert findings.query("kind == 'identifier'")["terms"].sum() == ["PID", "hhid", "caseid"]
