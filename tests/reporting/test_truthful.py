"""The page claims what the held-out rows and the saved model bear out, and no more."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import shrinkwood as sw
from shrinkwood.reporting import models
from tests.reporting.test_answer import DATA, IDLE, NOISE, N, X, Z, reported

pytestmark = pytest.mark.usefixtures("without_figures")

ILL = DATA.assign(ill=X + NOISE > 1)


def normal_table(seed, n, width):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x"), rng.normal(size=n)


@pytest.mark.parametrize("options", [{"costs": (1, 9)}, {"threshold": 0.1}])
def test_the_headline_has_the_accuracy_of_the_rule_that_is_saved(options):
    done = reported("ill ~ x", ILL, ["logit"], **options)
    flagged = done.comparison.held_out()["probability_True"] >= 0.1
    accuracy = (flagged == ILL.ill).mean()
    assert f"correctly {accuracy:.1%}" in done.page.headline
    assert f"sensitivity {flagged[ILL.ill].mean():.0%}" in done.page.verdict[1]
    assert f"specificity {1 - flagged[~ILL.ill].mean():.0%}" in done.page.verdict[1]
    assert done.result["decision"]["accuracy"] == pytest.approx(accuracy)
    names = {"sw": sw, "data": ILL}
    exec(done.page.sections[-1].blocks[0].text.replace("data = ...", ""), names)
    np.testing.assert_array_equal(names["model"].predict(ILL), done.model.predict(ILL))


def test_the_majority_rate_is_the_tables_even_where_the_baseline_is_always_wrong():
    data = DATA.assign(ill=np.median(X + 0.3 * NOISE) < X + 0.3 * NOISE)
    data["ward"] = 2 * (np.arange(N) % 3) + data.ill
    done = reported("ill ~ x", data, ["baseline", "logit"], cv=6, groups="ward")
    assert done.comparison.table.loc["baseline", "accuracy"] == 0
    assert "against 50.0% without" in done.page.headline


def test_an_accuracy_that_is_the_majority_rate_is_not_the_news():
    page = reported("ill ~ x", DATA.assign(ill=X + 2 * NOISE > 3.8), ["logit", "lda"]).page
    assert "no more accurate" in page.headline
    assert not re.search(r"([\d.]+%) of the time instead of \1", " ".join(page.verdict))


def test_a_negative_r2_is_no_success_even_if_the_baseline_does_worse():
    step = np.arange(N) // 200
    data = DATA.assign(y=10 * step + 0.1 * NOISE, x=0.2 * step + 0.3 * X)
    done = reported("y ~ x", data, ["baseline", "ols"], cv=list(KFold(3).split(data)))
    table = done.comparison.table
    assert table.loc["baseline", "r2"] < table.loc["ols", "r2"] < 0
    assert done.page.headline == "No model beats the baseline"
    assert done.page.leading == []
    assert "no_better_than_baseline" in [finding["kind"] for finding in done.result["findings"]]


def test_a_clear_ranking_is_a_signal_even_if_its_probabilities_are_poor():
    rash = LogisticRegression(class_weight={0: 1, 1: 60})
    done = sw.report("ill ~ x", ILL, models={"baseline": "baseline", "rash": rash}, cv=3)
    assert done.comparison.table.loc["baseline", "gap"] == 0
    assert done.result["recommended"] == "rash"
    assert [finding["kind"] for finding in done.result["findings"]] == ["ranking_only"]
    assert "lowest held-out loss" not in repr(done)


def test_noise_is_seldom_among_the_leading_predictors():
    n_false = 0
    for seed in range(10):
        table, noise = normal_table(seed, 150, 10)
        leading = reported("y ~ .", table.assign(y=table.x0 + noise)).page.leading
        assert leading[0] == "x0"
        n_false += len(leading) > 1
    assert n_false <= 1


def test_a_small_but_sure_effect_is_told_without_doubt():
    data = DATA.assign(y=3 * X + 0.17 * Z + NOISE)
    assert sw.OLS("y ~ x + z + idle").fit(data).coef_table().loc["z", "p_value"] < 1e-3
    page = reported("y ~ x + z + idle", data).page
    assert page.leading == ["x", "z"]
    assert "rises" in page.predictors[1]


def test_a_bend_that_is_noise_is_seldom_told():
    n_drawn = n_told = 0
    for seed in range(16):
        table, noise = normal_table(seed, 150, 1)
        data = table.assign(y=2.0 * (table.x0 > -0.8) + noise)
        done = reported("y ~ x0", data, [sw.KNNRegressor(k=4)])
        curve = sw.partial_dependence(done.model, data, "x0", grid=np.linspace(0, 1.3, 20))
        n_drawn += np.ptp(curve.to_numpy()) > 1
        n_told += "it then" in done.page.predictors[0]
    assert n_drawn >= 12
    assert n_told <= 1


def test_a_pure_interaction_has_no_direction():
    page = reported("y ~ x * z", DATA.assign(y=3 * X * Z + NOISE)).page
    assert sorted(page.leading) == ["x", "z"]
    assert not any("rises" in told or "falls" in told for told in page.predictors)


def test_a_correlated_group_has_one_name_all_over_the_page(monkeypatch):
    drawn = []
    monkeypatch.setattr(models, "pictured", lambda _, draw, *given, **k: drawn.append(given) or [])
    twins = {f"a_long_name_{k}": X + 0.2 * other for k, other in enumerate([IDLE, -IDLE, Z])}
    data = pd.DataFrame(twins).assign(y=3 * twins["a_long_name_2"] + NOISE, w=NOISE[::-1])
    page = reported("y ~ .", data).page
    assert page.leading == ["a_long_name_2 + 2 others"]
    assert page.leading[0] in drawn[1][0].index


def test_no_statistic_is_printed_empty():
    data = DATA.assign(g=np.where(np.arange(N) < 2, np.arange(N), 2))
    assert "F = ." not in reported("idle ~ x + C(g)", data, se="hc1").html


def test_french_does_not_stutter():
    done = reported("y ~ x", DATA.assign(y=X**2 + NOISE), ["ols", "gam"], lang="fr")
    assert "Modèle additif" in done.html
    assert not re.search(r"(?i)modèle (recommandé\s:|«)\smodèle", done.html)
