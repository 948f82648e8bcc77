"""A survey's design in every model and tool. R's numbers are in reference/test_survey.py."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import shrinkwood as sw
from benchmarks.survey_coverage import coverage
from shrinkwood.design.frames.table import Table
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.inference.survey_means import SurveyRows
from tests.reference.support import FOLDER

DATA = pd.read_csv(FOLDER / "data" / "households.csv").assign(
    unit=lambda d: d["region"] + "-" + d["village"].astype(str)
)
DESIGN = {"weights": "weight", "strata": "region", "psu": "village"}
SURVEY = sw.Survey(**DESIGN)
MODELS = [
    sw.OLS("income ~ age + sex"),
    sw.OLS("income ~ age | work"),
    sw.OLS("income ~ sex | visits ~ age"),
    sw.GLM("insured ~ age * sex"),
    sw.GLM("visits ~ age | work", family="poisson"),
    sw.GLM("visits ~ age", family="negbin"),
    sw.GLM("income ~ age", family="gamma"),
    sw.GLM("work ~ age", family="multinomial"),
    sw.GLM("ordered(work, levels=c('none', 'farm', 'trade')) ~ age", family="ordinal"),
    sw.Cox("Surv(months, moved) ~ age + strata(sex)"),
    sw.Cox("Surv(I(months / 3), months, moved) ~ age"),
    sw.Cox("Surv(months, moved) ~ tt(age, cuts=c(5))"),
    sw.Cox("Surv(months, I(moved * (1 + insured))) ~ age", cause=1),
]


def fit(model, data=DATA, **settings):
    return clone(model).set_params(**settings).fit(data)


def with_jackknife(data):
    """Each replicate leaves one village out."""
    kept = ~pd.get_dummies(data["unit"]).to_numpy()
    replicates = kept * data[["weight"]].to_numpy() * kept.shape[1] / (kept.shape[1] - 1)
    return data.join(pd.DataFrame(replicates).add_prefix("rep"))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.formula)
def test_without_strata_it_is_the_sandwich_of_the_units(model):
    surveyed = fit(model, survey=sw.Survey(weights="weight", psu="unit"))
    clustered = fit(model, weights="weight", cluster="unit", se="hc0")
    if model.get_params().get("family") != "negbin":  # whose theta depends on the weights' unit
        assert_allclose(surveyed.vcov(), clustered.vcov() * 18 / 17, 1e-5, 1e-12)
    assert surveyed.errors_used == "survey"
    assert "primary units: 18; strata: 1" in str(surveyed.summary())


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.formula)
def test_replicates_give_the_spread_of_the_refits(model):
    data = with_jackknife(DATA)
    refits = np.array(
        [
            fit(model, data, survey=sw.Survey(weights=name)).coef_table()["estimate"]
            for name in data.filter(like="rep")
        ]
    )
    table = fit(model, data, survey=sw.Survey(weights="weight", replicates="rep")).coef_table()
    # These take one step towards each refit, or hold theta.
    is_exact = "|" not in model.formula and model.get_params().get("family") != "negbin"
    assert_allclose(table["std_error"], np.sqrt(17 * refits.var(0)), 1e-5 if is_exact else 0.35)


def test_rows_outside_the_domain_count_in_the_design_alone():
    model, is_old = sw.OLS("income ~ sex"), DATA["age"] > 70
    domain = fit(model, survey=sw.Survey(**DESIGN, domain="age > 70"))
    column = fit(model, DATA.assign(old=is_old), survey=sw.Survey(**DESIGN, domain="old"))
    gaps = fit(model, DATA.assign(income=DATA["income"].where(is_old)), survey=SURVEY)
    cut = fit(model, DATA[is_old], survey=SURVEY)
    assert_allclose(domain.vcov(), column.vcov())
    assert_allclose(domain.vcov(), gaps.vcov())
    assert_allclose(domain.coef_, cut.coef_)
    assert not np.allclose(domain.vcov(), cut.vcov())
    assert domain.n_dropped_ == cut.n_dropped_
    assert len(domain.predict(DATA[["sex"]])) == len(DATA)


def test_the_unit_of_the_weights_changes_nothing():
    model = sw.OLS("income ~ age", survey=SURVEY)
    small, large = fit(model), fit(model, DATA.assign(weight=DATA["weight"] * 1e6))
    assert_allclose(small.fit_stats(), large.fit_stats())
    bounds = (m.predict_interval(DATA[["age"]])["high"] for m in (small, large))
    assert_allclose(*bounds)


def test_margins_average_over_the_domain_with_its_weights():
    model = fit(sw.GLM("insured ~ age + sex"), survey=sw.Survey(**DESIGN, domain="age > 40"))
    rows = DATA[DATA["age"] > 40]
    women, men = (model.predict_proba(rows.assign(sex=sex))[:, 1] for sex in "fm")
    for data in (DATA, DATA[["age", "sex", "weight"]]):
        effect = model.marginal_effects(data).loc["sex[T.m]", "estimate"]
        assert effect == pytest.approx(np.average(men - women, weights=rows["weight"]))
    by_age = model.marginal_effects(DATA, variables="sex", at={"age": [30, 50]})
    women, men = model.predict_proba(pd.DataFrame({"age": 30, "sex": ["f", "m"]}))[:, 1]
    assert by_age["estimate"].iloc[0] == pytest.approx(men - women)


def test_anova_shares_the_rows_and_the_design():
    larger = sw.OLS("visits ~ age + income", survey=SURVEY)
    table = sw.anova("visits ~ age", larger, data=DATA)
    assert table["p_value"].iloc[1] == pytest.approx(fit(larger).test("income")["p_value"])


def test_the_dot_leaves_the_design_out():
    data = with_jackknife(DATA).filter(regex="income|^age|weight|rep").assign(adult=True)
    survey = sw.Survey(weights="weight", replicates="rep[0-9]+", domain="adult")
    assert fit(sw.OLS("income ~ ."), data, survey=survey).design_.names == ["age"]


def test_a_lonely_stratum_is_named_and_a_saved_model_keeps_its_design(tmp_path):
    sw.save(fit(sw.OLS("income ~ age"), survey=SURVEY), tmp_path / "model.swm")
    model = sw.load(tmp_path / "model.swm")
    assert model.survey == SURVEY
    for shown in (model.coef_table(), model.summary(), sw.regression_table([model])):
        assert "grand mean" in repr(shown)
        assert "r6" in repr(shown)


def test_more_slopes_than_degrees_of_freedom_still_get_tests():
    table = fit(sw.OLS("income ~ C(months)"), survey=SURVEY).coef_table()
    assert table["p_value"].notna().all()
    assert "12 degrees of freedom" in repr(table)


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({"weight": lambda d: d["weight"] - 50}, {}, "cannot be negative"),
        ({"weight": lambda d: d["weight"].where(d.index != 6)}, {}, "1 rows, such as row 7"),
        ({"region": lambda d: d["region"].where(d.index > 0)}, {}, "'region' is missing"),
        ({"villages": 3}, {"fpc": "villages"}, r"population of 3 \(r3\), below the sample's 5"),
        ({}, {"fpc": "age"}, "cannot vary"),
        ({}, {"psu": "vilage"}, "Did you mean 'village'"),
        ({}, {"psu": "region"}, "no degrees of freedom"),
        ({}, {"psu": ["region", "village"]}, "one column"),
        ({}, {"domain": "age > 200"}, "No row is in the domain"),
        ({}, {"domain": "age"}, "not true or false"),
        ({}, {"domain": "sex"}, "not true or false"),
        ({}, {"domain": "sex == 'F'"}, "no value 'F'"),
        ({}, {"domain": DATA["age"] > 30}, "between quotes"),
        ({}, {"scale": "brr"}, "Give replicates"),
        ({}, {"replicates": "rep"}, "take the place of"),
    ],
)
def test_a_wrong_design_is_explained(changes, settings, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.OLS("income ~ age", survey=sw.Survey(**DESIGN | settings)).fit(DATA.assign(**changes))


@pytest.mark.parametrize(
    "settings", [{"se": "hc1"}, {"cluster": "unit"}, {"weights": "age"}, {"time": "age"}]
)
def test_a_survey_states_the_whole_design(settings):
    with pytest.raises(sw.ShrinkwoodError, match=f"(?i)leave {next(iter(settings))} out"):
        fit(sw.OLS("income ~ sex"), survey=SURVEY, **settings)


def test_adjusted_replicates_need_their_scale():
    data, model = with_jackknife(DATA), sw.OLS("income ~ age")
    names = list(data.filter(like="rep"))
    data[names] *= np.random.default_rng(0).uniform(0.97, 1.03, (len(data), len(names)))

    def errors(data=data, **settings):
        survey = sw.Survey(weights="weight", replicates=names, **settings)
        return fit(model, data, survey=survey).coef_table()["std_error"]

    assert_allclose(errors(scale="jackknife"), errors(scale=[17 / 18] * 18))
    assert_allclose(errors(scale="fay", rho=0.5), errors(scale="sdr"))
    for settings in ({}, {"scale": "fay"}):
        with pytest.raises(sw.ShrinkwoodError, match="do not show their scale"):
            errors(**settings)
    with pytest.raises(sw.ShrinkwoodError, match="If they are factors"):
        errors(data.assign(**data[names].div(data["weight"], axis=0)))


def test_compare_weighs_its_scores_and_keeps_units_whole():
    models = ["baseline", "ols", "ridge"]
    surveyed = sw.compare("income ~ age + sex", DATA, survey=SURVEY, models=models)
    grouped = sw.compare("income ~ age + sex", DATA, weights="weight", groups="unit", models=models)
    assert_allclose(surveyed.table["rmse"], grouped.table["rmse"])
    assert surveyed.models["ols"].errors_used == "survey"
    assert surveyed.models["ridge"].protocol.is_training_table(DATA)


def test_intervals_hold_their_level():
    assert 0.9 < coverage(100, ["domain"]).item() < 1


def test_equal_weights_give_the_plain_curves():
    formula = "Surv(months, moved) ~ sex"
    curves = (sw.kaplan_meier(formula, DATA, survey=survey) for survey in (sw.Survey(), None))
    surveyed, plain = (table.risk_at([3, 9]) for table in curves)
    assert_allclose(surveyed["risk"], plain["risk"])
    assert_allclose(surveyed["std_error"], plain["std_error"] * np.sqrt(252 / 251))


def test_the_errors_of_a_curve_are_those_of_its_derivatives_in_the_weights():
    rng, n = np.random.default_rng(3), 120
    unit, stop = rng.integers(13, size=n), rng.integers(2, 30, n)
    data = pd.DataFrame({"unit": unit, "layer": unit // 4, "stop": stop})  # the last is lonely
    data = data.assign(start=stop * rng.choice([0, 0.5], n), event=rng.random(n) < 0.6, total=20)
    data = data.assign(w=rng.uniform(1, 9, n), inside=(unit != 2) & (rng.random(n) < 0.9))
    survey = sw.Survey(weights="w", strata="layer", psu="unit", fpc="total", domain="inside")
    curve = sw.kaplan_meier("Surv(start, stop, event) ~ 1", data, survey=survey)

    times = curve["time"].to_numpy()[:, None]
    at_risk = (data["start"].to_numpy() < times) & (times <= stop)
    events = (times == stop) & data["event"].to_numpy()
    weights = (data["w"] * data["inside"]).to_numpy()[:, None]
    weights = weights * (1 + 1e-20j * (unit[:, None] == np.arange(13)))  # a complex step
    influence = np.cumprod(1 - events @ weights / (at_risk @ weights), axis=0).imag / 1e-20
    influence = np.vstack([influence, np.diff(np.minimum(times[:, 0], 20), append=20) @ influence])
    in_layers = influence[:, :12].reshape(-1, 3, 4).var(axis=2, ddof=1).sum(axis=1)
    errors = np.sqrt((1 - 4 / 20) * 4 * in_layers + (1 - 1 / 20) * influence[:, 12] ** 2)
    assert_allclose(curve["std_error"], errors[:-1], atol=1e-12)
    assert_allclose(curve.restricted_mean(20)["std_error"], errors[-1])


@pytest.mark.parametrize("has_replicates", [False, True])
def test_a_level_s_share_has_the_error_of_its_indicator_s_mean(has_replicates):
    rng, n = np.random.default_rng(4), 150
    unit, level, weight = rng.integers(13, size=n), rng.integers(4, size=n), rng.uniform(1, 9, n)
    data = pd.DataFrame(weight[:, None] * rng.poisson(size=(n, 12))).add_prefix("rep")
    data = data.assign(unit=unit, layer=unit // 4, w=weight, total=20, inside=unit != 2)
    design = {"strata": "layer", "psu": "unit", "fpc": "total"}
    if has_replicates:
        design = {"replicates": "rep*", "scale": "bootstrap"}
    design = SurveyDesign.of(sw.Survey(weights="w", domain="inside", **design), Table(data))
    rows, level = SurveyRows(design, np.flatnonzero(unit != 2)), level[unit != 2] - 1
    by_level = [rows.precision_of_mean(np.where(level < 0, np.nan, level == k)) for k in range(3)]
    assert_allclose(rows.precision_of_shares(level, 3), np.hstack(by_level))
