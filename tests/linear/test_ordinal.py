"""The ordered logit: its order, its test of proportional odds, and the tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import shrinkwood as sw
from shrinkwood.estimator.registry import default_lineup

LEVELS = ["poor", "fair", "good", "best"]


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=n), rng.normal(size=n), rng.integers(25, size=n)
    rank = np.digitize(x + rng.logistic(size=n), [-1, 0, 1.5])
    answer = pd.Categorical.from_codes(rank, LEVELS, ordered=True)
    columns = {"x": x, "z": z, "site": site, "rank": rank, "answer": answer}
    return pd.DataFrame(columns | {"text": answer.astype(str)})


DATA = table()


def ordinal(formula="answer ~ x + z", **settings):
    return sw.GLM(formula, family="ordinal", **settings)


@pytest.mark.parametrize(
    "response", ["answer", "ordered(text, levels=c('poor', 'fair', 'good', 'best'))"]
)
def test_results_follow_the_sorted_classes_and_the_fit_their_order(response, tmp_path):
    sw.save(ordinal(f"{response} ~ x + z").fit(DATA), tmp_path / "model.swm")
    model, by_rank = sw.load(tmp_path / "model.swm"), ordinal("rank ~ x + z").fit(DATA)
    assert list(model.classes_) == sorted(LEVELS)
    assert_allclose(model.cutpoints_, by_rank.cutpoints_)
    assert list(model.cutpoint_table().index) == ["poor|fair", "fair|good", "good|best"]
    found = pd.DataFrame(model.predict_proba(DATA), columns=model.classes_)[LEVELS]
    below = special.expit(model.cutpoints_ - (DATA[["x", "z"]] @ model.coef_).to_numpy()[:, None])
    assert_allclose(found.cumsum(axis=1).iloc[:, :-1], below)
    effects = model.marginal_effects(DATA).loc[LEVELS]
    assert_allclose(effects, by_rank.marginal_effects(DATA), rtol=1e-6)


def test_text_needs_an_order_unless_it_starts_with_numbers():
    with pytest.raises(sw.ShrinkwoodError, match=r"ordered\(text, levels="):
        ordinal("text ~ x").fit(DATA)
    numbered = DATA.assign(text=(DATA["rank"] + 8).astype(str) + " stars")
    assert_allclose(ordinal("text ~ x + z").fit(numbered).coef_, ordinal().fit(DATA).coef_)


@pytest.mark.parametrize("errors", [{}, {"se": "hc1"}, {"se": "hc3"}, {"cluster": "site"}])
def test_two_classes_give_the_logit(errors):
    data = DATA.assign(answer=DATA["rank"] > 1)
    model, logit = ordinal(**errors).fit(data), sw.GLM("answer ~ x + z", **errors).fit(data)
    assert_allclose(model.coef_table(), logit.coef_table()[1:], rtol=1e-6)
    assert_allclose(model.cutpoints_, -logit.intercept_)
    assert_allclose(model.influence(data), logit.influence(data).iloc[:, :2], rtol=1e-6)


def test_a_robust_test_of_a_term_is_that_of_its_coefficient():
    model = ordinal(se="hc1")
    found = sw.anova(model, data=DATA).loc["z"]
    assert found["df"] == 1
    assert found["chi2"] == pytest.approx(model.fit(DATA).coef_table()["statistic"]["z"] ** 2)


def test_the_summary_speaks_when_the_odds_are_not_proportional():
    assert "proportional odds" not in str(ordinal().fit(DATA).summary())
    spread = np.random.default_rng(1).logistic(size=len(DATA)) * np.exp(DATA["z"] / 2)
    data = DATA.assign(answer=np.digitize(DATA["x"] + spread, [-1, 0, 1.5]))
    assert "proportional odds assumption fails" in str(ordinal().fit(data).summary())


def test_brants_test_holds_its_level():
    fits = (ordinal().fit(table(200, seed)) for seed in range(150))
    p_values = np.array([fit.statistics_["brant_p_value"] for fit in fits])
    assert 0.04 < np.mean(p_values < 0.1) < 0.16
    assert 0.4 < np.mean(p_values < 0.5) < 0.6


def test_separation_is_named():
    model = ordinal("answer ~ x + top").fit(DATA.assign(top=(DATA["rank"] == 3) & (DATA["z"] > 0)))
    assert model.separated_ == ["top"]
    assert np.isfinite(model.predict_proba(DATA.assign(top=True))).all()


def test_the_tools():
    model = ordinal().fit(DATA)
    assert sw.importance(model, DATA).index[0] == "x"
    parts = sw.explain(model, DATA[:10], data=DATA)
    assert_allclose(parts[["baseline", "x", "z"]].sum(axis=1), parts["prediction"])
    errors = sw.bootstrap(model, DATA, n_resamples=100).table["std_error"]
    assert_allclose(errors, model.coef_table()["std_error"], rtol=0.25)


def test_an_ordered_response_adds_it_to_the_line_up():
    ordered, plain = (default_lineup("classification", 4, is_ordered=k) for k in (True, False))
    assert set(ordered) - set(plain) == {"ordinal"}
    result = sw.compare("answer ~ x + z", DATA, models=["multinomial", "ordinal"], cv=3)
    assert result.recommended == "ordinal"


@pytest.mark.parametrize("kind", [sw.Ridge, sw.Lasso, sw.GAM])
def test_other_models_refuse_it(kind):
    with pytest.raises(sw.ShrinkwoodError, match="cannot fit family='ordinal'"):
        kind("answer ~ x", family="ordinal").fit(DATA)
