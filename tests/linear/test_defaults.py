"""What `se=None` chooses, and which class the tables speak of."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

rng = np.random.default_rng(0)
N = 300
X = rng.normal(size=N)
LATENT = X + rng.logistic(size=N)
DATA = pd.DataFrame(
    {
        "x": X,
        "w": rng.uniform(1, 5, N),
        "firm": rng.integers(0, 12, N),
        "code": 1 * (LATENT > 0),
        "grade": np.digitize(LATENT, [-1, 1]),
        "count": rng.poisson(np.exp(1 + X / 3)),
        "bursts": rng.negative_binomial(1, 0.2, N),
    }
).assign(
    state=lambda d: pd.Categorical.from_codes(d.code, ["well", "ill"]),
    level=lambda d: pd.Categorical.from_codes(d.grade, ["mild", "severe", "critical"]),
)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (sw.OLS("count ~ x", weights="w"), "hc1"),
        (sw.OLS("count ~ x"), "classical"),
        (sw.GLM("w ~ x", family="gamma", weights="w"), "hc1"),
        (sw.GLM("w ~ x", family="poisson"), "hc1"),
        (sw.GLM("code ~ x", family="poisson"), "hc1"),
        (sw.OLS("count ~ x | grade"), "hc1"),
        (sw.GLM("code ~ x"), "classical"),
        (sw.GLM("code ~ x", weights="w"), "hc1"),
        (sw.GLM("count ~ x", family="poisson"), "classical"),
        (sw.GLM("bursts ~ x", family="poisson"), "hc1"),
    ],
)
def test_the_default_errors_are_the_safe_ones_and_are_named(model, kind):
    table, summary = model.fit(DATA).coef_table(), str(model.summary())
    assert table.attrs["se"] == kind
    assert kind in summary.lower()
    assert_allclose(table, model.set_params(se=kind).fit(DATA).coef_table())


@pytest.mark.parametrize(
    ("response", "family"), [("code", "probit"), ("count", "poisson"), ("grade", "multinomial")]
)
def test_nothing_depends_on_the_unit_of_the_weights(response, family):
    def results(data):
        model = sw.GLM(f"{response} ~ x", family=family, weights="w").fit(data)
        found = [model.coef_table(), model.fit_stats(), model.influence(data)]
        found += [model.marginal_effects(data), sw.anova(model, data=data)]
        return found + (
            [model.predict_interval(data, kind="prediction")] if family == "poisson" else []
        )

    for ours, scaled in zip(results(DATA), results(DATA.assign(w=DATA.w * 1e5)), strict=True):
        assert_allclose(ours.astype(float), scaled.astype(float), rtol=1e-6)


@pytest.mark.parametrize("on_dask", [False, True])
def test_results_speak_of_the_positive_class(on_dask):
    data = dd.from_pandas(DATA, npartitions=2) if on_dask else DATA
    model = sw.GLM("state ~ x", cluster="firm").fit(data)
    coded = sw.GLM("code ~ x", cluster="firm").fit(DATA)
    assert list(model.classes_) == ["ill", "well"]
    assert_allclose(model.coef_table(), coded.coef_table(), rtol=1e-7)
    assert_allclose(model.predict_proba(DATA), coded.predict_proba(DATA)[:, ::-1])
    for method in ("marginal_effects", "influence", "predict_interval"):
        ours, theirs = (getattr(m, method)(DATA).astype(float) for m in (model, coded))
        assert_allclose(ours, theirs, rtol=1e-6)
    assert model.coef_table().attrs["positive_class"] == "ill"
    assert "state = ill" in str(model.coef_table())
    assert "state = 'ill'" in str(model.summary())


def test_several_classes_are_set_against_the_baseline():
    model, coded = (sw.GLM(f"{y} ~ x", family="multinomial").fit(DATA) for y in ("level", "grade"))
    assert_allclose(model.coef_table().loc[["severe", "critical"]], coded.coef_table(), rtol=1e-6)
    assert_allclose(model.predict_proba(DATA), coded.predict_proba(DATA)[:, [2, 0, 1]])
    assert_allclose(
        model.marginal_effects(DATA), coded.marginal_effects(DATA).iloc[[2, 0, 1]], 1e-5
    )
    assert "against mild" in str(model.coef_table())


def test_a_figure_says_what_it_omits_and_does_not_choose_by_significance():
    names = [f"g[T.{k}]" for k in range(60)] + ["x"]
    estimate = np.r_[np.arange(60.0), 0.0]
    bounds = {"estimate": estimate, "conf_low": estimate - 1, "conf_high": estimate + 1}
    (ax,) = sw.plot.coefficients(pd.DataFrame(bounds, names)).axes
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [*names[:49], "x"]
    assert "50 of 61" in ax.get_title("left")
