"""Tests after selection: few false findings, and sets where twins cannot be told apart."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import shrinkwood as sw


def twins(seed, correlation, n=100, p=120):
    """Blocks of three columns; the first of the first two blocks matter."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n, p // 3)).repeat(3, axis=1)
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    return pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] - X[:, 3] + rng.normal(size=n))


def is_false(found):
    return any(not {"x0", "x3"} & set(terms) for terms in found["terms"])


@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.99])
def test_false_findings_are_rare_and_true_ones_common(correlation):
    found = [sw.selection_tests("y ~ .", twins(s, correlation), n_splits=10) for s in range(20)]
    assert sum(map(is_false, found)) <= 1
    assert sum(len(table) == 2 for table in found) >= 16


def test_near_twins_are_reported_as_a_set():
    found = sw.selection_tests("y ~ .", twins(0, 0.999), n_splits=10)
    assert all(len(terms) > 1 for terms in found["terms"])
    assert len(found) == 2
    assert not is_false(found)


def test_an_exact_copy_is_never_told_from_its_original():
    data = twins(1, 0.0, p=12)
    found = sw.selection_tests("y ~ .", data.assign(copy=data.x0), n_splits=10)
    assert sorted(found["terms"]) == [["x0", "copy"], ["x3"]]


def test_two_classes_and_a_factor():
    data = twins(2, 0.3, n=500, p=12)
    data = data.assign(y=data.y > 0, x0=pd.qcut(data.x0, 4, labels=list("abcd")).astype(str))
    assert sorted(sw.selection_tests("y ~ .", data, n_splits=10)["terms"]) == [["x0"], ["x3"]]


def test_a_long_table_is_tested_whole_with_the_larger_of_two_p_values():
    data = twins(3, 0.0, n=1000, p=6)[["x0", "x1", "x2"]]
    data["y"] = 0.3 * data.x0 + np.random.default_rng(0).normal(size=1000) * (1 + data.x0.abs())
    plain = smf.ols("y ~ x0 + x1 + x2", data)
    fits = [plain.fit(), plain.fit(cov_type="HC1", use_t=True)]
    sets = {"x0, x1, x2": 1, "x0": 3}
    adjusted = [fit.f_test(terms).pvalue * factor for fit in fits for terms, factor in sets.items()]
    findings = sw.selection_tests("y ~ .", data)
    assert findings["terms"].tolist() == [["x0"]]
    assert findings["p_value"][0] == pytest.approx(max(adjusted), rel=1e-6)


def test_a_long_table_has_few_false_findings_under_unequal_noise():
    def findings(seed):
        data = twins(seed, 0.9, n=1000, p=12)
        noise = (data.y - data.x0 + data.x3) * data.x6**2
        return sw.selection_tests("y ~ .", data.assign(y=data.x0 - data.x3 + noise))

    tables = [findings(seed) for seed in range(60)]
    assert sum(map(is_false, tables)) <= 6  # 3 are expected at most
    assert all(len(table) >= 2 for table in tables)


def test_a_total_is_not_told_from_its_parts_whatever_their_units():
    data = twins(4, 0.0, n=1000, p=6)
    data = data.assign(total=data.x0 + 1e-6 * data.x1, x1=1e-9 * data.x1)
    sets = sw.selection_tests("y ~ .", data)["terms"].tolist()
    assert ["x3"] in sets
    assert all(terms == ["x3"] or {"x0", "total"} <= set(terms) for terms in sets)
    assert len(sets) == 2


def test_a_rare_column_that_separates_the_classes_is_found_by_the_likelihood_ratio():
    data = twins(5, 0.0, n=1000, p=6)[["x0"]].assign(rare=np.arange(1000) < 12)
    chance = 1 / (1 + np.exp(1 - data.x0))
    data["y"] = ((np.random.default_rng(0).random(1000) < chance) | data.rare).astype(int)
    findings = sw.selection_tests("y ~ .", data)
    assert findings["terms"].tolist() == [["x0"], ["rare"]]
    without, others = (smf.logit("y ~ x0", d).fit(disp=0) for d in (data, data[12:]))
    expected = 2 * stats.chi2.sf(2 * (others.llf - without.llf), 1)
    assert findings["p_value"][1] == pytest.approx(expected, rel=0.01)


def test_the_loss_of_most_rows_is_told():
    data = twins(0, 0.5, p=6)
    with pytest.warns(UserWarning, match="30 rows used, 70 left out.*x5"):
        sw.selection_tests("y ~ .", data.assign(x5=data.x5[:30]), n_splits=2)


def test_repeated_rows_give_no_false_evidence_once_grouped():
    def n_found(seed, **options):
        people = twins(seed, 0.0, n=40, p=9)
        people["y"] = np.random.default_rng(seed + 99).normal(size=40)
        data = people.loc[people.index.repeat(10)].reset_index(names="person")
        return len(sw.selection_tests("y ~ . - person", data, n_splits=10, **options))

    assert sum(n_found(seed, groups="person") for seed in range(8)) == 0


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("C(gleason) ~ age + lcp", "numbers or of two classes"),
        ("lpsa ~ age - 1", "nor - 1"),
        ("lpsa ~ age | svi", "cannot absorb"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.selection_tests(formula, sw.datasets.load("prostate"))


def test_the_report_says_what_holds_when_selection_is_unstable():
    data = sw.datasets.load("hitters")
    done = sw.report("log(Salary) ~ .", data, models=["baseline", "lasso"])
    assert "unstable_selection" in [finding["kind"] for finding in done.result["findings"]]
    section = done.html.partition('id="selection"')[2]
    assert "CAtBat, CHits" in section.partition("</table>")[0]


@pytest.mark.parametrize(
    ("right", "cause"),
    [
        ("x0 | g", "fixed effects"),
        ("x0 + (1 | g)", "random term"),
        ("s(x0)", "smooth term"),
        ("x0 | x1 ~ x2", "instruments"),
    ],
)
def test_a_part_that_the_lasso_cannot_fit_is_refused_and_is_not_an_empty_result(right, cause):
    data = twins(0, 0.5, p=6).assign(g=np.arange(100) % 10)
    with pytest.raises(sw.ShrinkwoodError, match=f"selection_tests cannot .*{cause}"):
        sw.selection_tests(f"y ~ {right}", data)


def test_groups_too_few_to_halve_are_refused():
    data = twins(0, 0.5, p=6).assign(g=np.arange(100) % 3)
    with pytest.raises(sw.ShrinkwoodError, match="4 groups or more"):
        sw.selection_tests("y ~ x0", data, groups="g")
