import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pytest import approx
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.datasets import load_digits

import shrinkwood as sw

RESPONSES = {"logit": "b", "probit": "b", "poisson": "count", "multinomial": "k"}
PEERS = {
    "logit": smf.logit,
    "probit": smf.probit,
    "poisson": smf.poisson,
    "multinomial": smf.mnlogit,
}
every_family = pytest.mark.parametrize("family", RESPONSES)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 400
    x, z = rng.normal(size=n), rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z + x / 2,
            "g": rng.choice(list("abc"), n),
            "firm": rng.integers(40, size=n),
            "w": rng.integers(1, 4, n),
            "b": rng.binomial(1, expit(x - 0.5)),
            "count": rng.poisson(np.exp(0.5 + x / 2)),
            "k": (np.column_stack([0 * x, x, z]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        }
    )


def fitted(family, data, terms="x + z", **settings):
    return sw.GLM(f"{RESPONSES[family]} ~ {terms}", family=family, **settings).fit(data)


def peer(family, data, terms="x + z", **options):
    model = PEERS[family](f"{RESPONSES[family]} ~ {terms}", data)
    return model.fit(disp=False, tol=1e-12, **options)


def flat(values):
    return np.asarray(values).T.ravel()


@every_family
def test_the_maximum_agrees_with_statsmodels(family, data):
    ours, theirs = fitted(family, data), peer(family, data)
    assert_allclose(ours.coef_table()["estimate"], flat(theirs.params), rtol=1e-8)
    stats = ours.fit_stats()[["loglik", "aic", "bic", "chi2"]]
    assert_allclose(stats, [theirs.llf, theirs.aic, theirs.bic, theirs.llr], rtol=1e-6)
    assert ours.separated_ == []


@pytest.mark.parametrize("family", ["logit", "poisson", "multinomial"])
def test_errors_and_marginal_effects_agree_with_statsmodels(family, data):
    ours, theirs = fitted(family, data), peer(family, data)
    assert_allclose(ours.coef_table()["std_error"], flat(theirs.bse), rtol=1e-7)
    effects, margins = ours.marginal_effects(data), theirs.get_margeff()
    assert_allclose(effects["estimate"], flat(margins.margeff), rtol=1e-6)
    assert_allclose(effects["std_error"], flat(margins.margeff_se), rtol=1e-5)
    robust = fitted(family, data, se="hc1").coef_table()["std_error"]
    expected = flat(peer(family, data, cov_type="HC0").bse) * np.sqrt(400 / 397)
    assert_allclose(robust, expected, rtol=1e-7)


def test_the_effect_of_a_factor_is_a_change_from_its_first_level(data):
    model = fitted("probit", data, "x * g")
    at = {g: model.predict_proba(data.assign(g=g))[:, 1].mean() for g in "ac"}
    assert model.marginal_effects(data).loc["g[T.c]", "estimate"] == approx(at["c"] - at["a"])
    slope = fitted("probit", data).marginal_effects(data)["estimate"]
    assert_allclose(slope, peer("probit", data).get_margeff().margeff, rtol=1e-6)


@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_clusters_influence_and_intervals_agree_with_statsmodels(family, data):
    law = sm.families.Binomial() if family == "logit" else sm.families.Poisson()
    model = smf.glm(f"{RESPONSES[family]} ~ x + z", data, family=law)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": data.firm}, tol=1e-13)
    ours = fitted(family, data, cluster="firm").coef_table()["std_error"]
    assert_allclose(ours, clustered.bse, rtol=1e-6)

    ours, theirs = fitted(family, data), model.fit(tol=1e-13)
    influence = theirs.get_influence()
    expected = np.column_stack([influence.hat_matrix_diag, influence.cooks_distance[0]])
    assert_allclose(ours.influence(data).iloc[:, :2], expected, rtol=1e-6)
    bounds = theirs.get_prediction(data).conf_int()
    assert_allclose(
        ours.predict_interval(data, kind="confidence")[["low", "high"]], bounds, rtol=1e-6
    )
    assert ours.fit_stats()["dispersion"] == approx(theirs.pearson_chi2 / theirs.df_resid)
    correlation = theirs.cov_params().loc["x", "z"] / theirs.bse["x"] / theirs.bse["z"]
    assert_allclose(ours.collinearity()["vif"], 1 / (1 - correlation**2), rtol=1e-6)

    scores = model.score_obs(theirs.params) / (1 - influence.hat_matrix_diag)[:, None]
    expected = np.linalg.norm(scores @ theirs.cov_params(), axis=0)
    assert_allclose(fitted(family, data, se="hc3").coef_table()["std_error"], expected, rtol=1e-6)


@pytest.mark.parametrize("errors", [{}, {"se": "hc3"}, {"cluster": "firm"}])
def test_two_classes_make_the_multinomial_a_logit(data, errors):
    logit, multinomial = (
        sw.GLM("b ~ x + g", family=family, weights="w", **errors).fit(data)
        for family in ("logit", "multinomial")
    )
    assert_allclose(multinomial.coef_table(), logit.coef_table(), rtol=1e-7)
    assert_allclose(multinomial.influence(data), logit.influence(data).iloc[:, :2], rtol=1e-7)


def test_multinomial_leverages_add_up_to_the_coefficients(data):
    assert fitted("multinomial", data).influence(data)["leverage"].sum() == approx(6)


@every_family
@pytest.mark.parametrize("errors", [{}, {"se": "hc3"}, {"cluster": "firm"}])
def test_counts_equal_repeated_rows(family, errors, data):
    model = fitted(family, data.loc[data.index.repeat(data.w)], **errors)
    table, stats = model.coef_table(), model.fit_stats()
    model.fit(data, sample_weight=data.w)
    assert_allclose(model.coef_table(), table, rtol=1e-7)
    assert_allclose(model.fit_stats(), stats, rtol=1e-7)


@every_family
def test_offsets_units_and_aliases_change_no_fit(family, data):
    data = data.assign(x=np.round(data.x * 1024))
    moved = data.assign(x=data.x + 1.7e9, z=data.z * 1e-9, twin=data.z, flat=14.62)
    model, plain = fitted(family, moved, "x + z + twin + flat"), fitted(family, data)
    assert model.aliased_ == ["twin", "flat"]
    assert model.fit_stats()["deviance"] == approx(plain.fit_stats()["deviance"], rel=1e-11)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_a_poisson_response_moves_only_the_intercept(data, unit):
    scaled = fitted("poisson", data.assign(count=data["count"] * unit))
    assert_allclose(scaled.coef_, fitted("poisson", data).coef_, rtol=1e-9)


def test_rates_a_billion_times_apart_are_not_separation():
    counts = pd.DataFrame({"g": list("aabb"), "count": [1, 2, 3e10, 6e10]})
    model = fitted("poisson", counts, "g", se="classical")
    assert_allclose(model.coef_table()["estimate"], np.log([1.5, 3e10]), rtol=1e-9)
    assert model.coef_table()["std_error"].iloc[0] == approx(1 / np.sqrt(3))


def test_a_logit_offset_enters_the_null_deviance(data):
    ours = fitted("logit", data, "x + offset(3 * z + 20)").fit_stats()
    law = sm.families.Binomial()
    theirs = smf.glm("b ~ x", data, family=law, offset=3 * data.z).fit(tol=1e-13)
    assert_allclose(ours[["deviance", "null_deviance"]], [theirs.deviance, theirs.null_deviance])


@pytest.mark.parametrize("family", ["logit", "probit", "multinomial"])
def test_separation_is_named_and_stops_inference_but_not_prediction(family):
    data = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1, 1]})
    model = sw.GLM("y ~ x", family=family).fit(data)
    assert model.separated_ == ["x"]
    assert_allclose(model.predict_proba(data)[:, 1], [0.5] * 4 + [1] * 4, atol=1e-7)
    for result in (model.coef_table, model.summary, lambda: model.marginal_effects(data)):
        with pytest.raises(sw.ShrinkwoodError, match=r"separation.*'x'"):
            result()


def test_nothing_is_penalised():
    data = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [1, 0, 0, 0, 1, 1, 1, 0]})
    model = sw.GLM("y ~ x").fit(data)
    assert model.coef_[0] == approx(np.log(9), rel=1e-12)
    assert model.coef_table(exponentiate=True).loc["x", "estimate"] == approx(9)


@every_family
def test_only_the_separating_factor_is_blamed(family, data):
    response = RESPONSES[family]
    empty_cell = data.assign(**{response: data[response].mask(data.g == "a", 0)})
    assert fitted(family, empty_cell, "x + g + z").separated_ == ["g"]


@pytest.mark.parametrize(("rule", "terms"), [("x > 0", {"x"}), ("x + w > 2", {"x", "w"})])
def test_complete_separation_blames_the_terms_that_suffice(data, rule, terms):
    model = fitted("logit", data.assign(b=data.eval(rule)), "z + g + x + firm + w")
    assert set(model.separated_) == terms
    assert (model.predict(data) == data.eval(rule)).all()


@pytest.mark.parametrize("family", ["logit", "probit"])
@pytest.mark.parametrize("far", [1e3, 1e6, 1e9])
def test_a_far_outlier_on_the_right_side_is_not_separation(data, family, far):
    extended = pd.concat([data, data.iloc[:1].assign(x=far, b=1)])
    assert_allclose(fitted(family, extended).coef_table(), fitted(family, data).coef_table(), 1e-5)


def is_separable(X, y, family):
    """Whether some direction lowers no row's likelihood and raises one's, by linear programming."""
    X = np.column_stack([np.ones(len(y)), X])
    if family == "poisson":
        margins = np.vstack([-X, X[y > 0]])
    else:
        classes = np.eye(y.max() + 1)
        rivals = [
            (x, observed, k) for x, observed in zip(X, y, strict=True) for k in set(y) - {observed}
        ]
        margins = np.array(
            [np.kron(classes[observed] - classes[k], x) for x, observed, k in rivals]
        )
    return (
        linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-7
    )


@every_family
def test_separation_agrees_with_a_linear_program(family):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(120):
        n = rng.integers(8, 30)
        X = np.column_stack([rng.normal(size=n), rng.integers(3, size=n), rng.random(n) < 0.3])
        y = np.digitize(2 * X[:, 0] + rng.logistic(size=n), [0, 1][: 1 + (family[0] == "m")])
        if np.ptp(y):
            verdicts.append(is_separable(X, y, family))
            assert bool(sw.GLM(family=family).fit(X, y).separated_) == verdicts[-1]
    assert 5 < sum(verdicts) < len(verdicts) - 5


def test_overdispersion_is_reported_and_widens_prediction_intervals(data):
    assert "overdispersion" not in str(fitted("poisson", data).summary())
    rng = np.random.default_rng(0)
    spread = data.assign(count=rng.negative_binomial(40 * np.exp(data.x / 4) / 4, 0.2))
    model = fitted("poisson", spread)
    assert "overdispersion" in str(model.summary())
    bounds = model.predict_interval(spread, kind="prediction")
    assert spread["count"].between(bounds.low, bounds.high).mean() == approx(0.95, abs=0.03)


def test_summaries_name_the_class_that_is_modelled(data):
    assert "b = 'oui'" in str(
        fitted("logit", data.assign(b=np.where(data.b, "oui", "non"))).summary()
    )
    assert "against '0'" in str(fitted("multinomial", data).summary())


def test_bad_requests_are_refused(data):
    for call, message in [
        (lambda: sw.GLM("b ~ x", family="gaussian").fit(data), "use OLS"),
        (lambda: sw.GLM("b ~ x", family="gamma").fit(data), "family='gamma'"),
        (lambda: fitted("multinomial", data, "x + offset(z)"), "offset"),
        (lambda: fitted("multinomial", data.assign(k=data.index % 150)), "150 classes"),
        (lambda: fitted("probit", data).coef_table(exponentiate=True), "marginal_effects"),
        (lambda: fitted("logit", data).predict_interval(data, kind="prediction"), "confidence"),
        (lambda: fitted("multinomial", data).predict_interval(data), "bootstrap"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            call()


def test_separation_in_many_directions_ends_and_predicts():
    X, y = load_digits(return_X_y=True)
    model = sw.GLM(family="multinomial").fit(X[y < 4], y[y < 4])
    assert 0 < len(model.separated_) < 30
    assert model.score(X[y < 4], y[y < 4]) == 1
