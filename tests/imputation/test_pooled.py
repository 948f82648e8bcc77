"""Models fitted to the filled tables, and the reports and command that use them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.base import clone
from typer.testing import CliRunner

import shrinkwood as sw
from benchmarks.imputation_coverage import MODELS, coverage, table
from shrinkwood.cli import app
from shrinkwood.imputation.pooled import Pooled
from shrinkwood.results.table import ResultTable

LEARNERS = {"outcome": "ols", "treatment": "logit"}


def incomplete(design="linear", n=400):
    return table(design, np.random.default_rng(0), n)


def rubin(tables):
    """The estimates, their total variance, and the share of it that is between the tables."""
    estimates, errors = (np.array([t[c] for t in tables]) for c in ("estimate", "std_error"))
    between = (1 + 1 / len(tables)) * estimates.var(axis=0, ddof=1)
    total = np.mean(errors**2, axis=0) + between
    return estimates.mean(axis=0), total, between / total


def assert_pooled(pooled, tables):
    estimate, total, _share = rubin(tables)
    assert_allclose(pooled["estimate"], estimate)
    assert_allclose(pooled["std_error"], np.sqrt(total))


def test_intervals_hold_their_level_where_complete_rows_are_biased():
    results = coverage("linear", 80, m=4, iterations=3)
    assert results["coverage"].mean() > 0.9
    assert results["bias"].abs().max() < 0.04


@pytest.mark.parametrize("design", MODELS)
def test_a_fit_is_rubins_rules_on_the_tables(design):
    imputed = sw.impute(incomplete(design), 3, 2)
    fits = [clone(MODELS[design]).fit(filled) for filled in imputed.tables]
    pooled = imputed.fit(MODELS[design])
    if design == "dml":
        assert_pooled(pooled.average_effect(), [fit.average_effect() for fit in fits])
    else:
        assert_pooled(pooled.coef_table(), [fit.coef_table() for fit in fits])
    assert "missing at random" in str(pooled)
    assert "Imputations" in str(sw.regression_table([pooled, fits[0]]))


def test_margins_and_tests_are_pooled_with_derived_terms_computed_after_filling():
    data = incomplete("logit")
    pooled = sw.impute(data, 3, 2).fit(sw.GLM("y ~ d * x + I(x^2) + z", family="logit"))
    pairs = list(zip(pooled.models, pooled.tables, strict=True))
    assert pooled.fit_stats()["n"] == len(data)
    assert_pooled(pooled.marginal_effects(), [fit.marginal_effects(rows) for fit, rows in pairs])
    assert_frame_equal(pooled.marginal_effects(data), pooled.marginal_effects())
    at = {"d": [0, 1]}
    assert_pooled(pooled.marginal_means(at=at), [fit.marginal_means(t, at=at) for fit, t in pairs])
    assert_pooled(pooled.test("x + d:x = 1"), [fit.test("x + d:x = 1") for fit in pooled.models])
    ratios = [fit.marginal_effects(rows, variables="d", contrast="ratio") for fit, rows in pairs]
    assert_allclose(
        pooled.marginal_effects(variables="d", contrast="ratio")["estimate"],
        stats.gmean([ratio["estimate"] for ratio in ratios]),
    )


def test_a_surveys_degrees_of_freedom_bound_the_pooled_ones():
    rows = np.arange(400)
    data = incomplete().assign(w=1 + rows % 7, stratum=rows % 10, unit=rows // 10 % 3)
    survey = sw.Survey(weights="w", strata="stratum", psu="unit")
    pooled = sw.impute(data, 4, 2).fit(sw.OLS("y ~ d + x + z", survey=survey))
    estimate, total, share = rubin([fit.coef_table() for fit in pooled.models])
    complete = 30 - 10 - 3
    df = 1 / (share**2 / 3 + (complete + 3) / ((complete + 1) * complete * (1 - share)))
    assert_allclose(
        pooled.coef_table()["conf_high"], estimate + stats.t.ppf(0.975, df) * total**0.5
    )


def test_few_clusters_keep_their_correction():
    data = incomplete().dropna().assign(g=lambda rows: np.arange(len(rows)) ** 2 % 11)
    model = sw.OLS("y ~ d + x + z", cluster="g")
    plain, pooled = clone(model).fit(data), sw.impute(data, 2).fit(model)
    errors, df = plain.coef_table().estimates.test_errors
    widths = stats.t.ppf(0.975, df * (df + 1) / (df + 3)) * errors
    assert_allclose(pooled.coef_table()["conf_high"], plain.coef_table()["estimate"] + widths)
    assert pooled.test("d", "z")["p_value"] >= plain.test("d", "z")["p_value"]


def test_weights_and_clusters_are_never_filled_and_unknown_clusters_are_named():
    rows = np.arange(400)
    data = incomplete().assign(w=np.where(rows < 10, np.nan, 1 + rows % 7), size=rows % 40)
    pooled = sw.impute(data, 2, 1).fit(sw.OLS("y ~ d + x", weights="w", cluster="size"))
    assert pooled.fit_stats()["n_dropped"] == 10
    assert "cluster='size'" in str(pooled.coef_table())


def test_gaps_are_drawn_again_for_what_the_equations_lacked():
    data = incomplete("cox").rename(columns={"time": "a", "event": "b"})
    for formula, first in [("Surv(a, b) ~ x + d", None), ("a ~ x + d", "~ x + d")]:
        model = (sw.Cox if first is None else sw.OLS)(formula)
        told = sw.impute(data, 2, 2, formula=[formula, first or "~ ."])
        imputed = sw.impute(data, 2, 2, formula=first)
        assert_frame_equal(imputed.fit(model).tables[0], told.tables[0])
        assert not imputed.tables[0].equals(told.tables[0])
    assert "Surv(time, event)" in str(sw.impute(incomplete("cox"), 2, 1))


def test_a_weak_instrument_gets_no_pooled_interval():
    data = incomplete().assign(noise=np.random.default_rng(1).normal(size=400))
    pooled = sw.impute(data, 2, 1).fit(sw.OLS("y ~ x | d ~ noise")).coef_table()
    assert pooled.loc["d", ["p_value", "conf_low"]].isna().all()


@pytest.mark.parametrize("model", [sw.Lasso("y ~ x"), sw.OLS(), "y ~ x"])
def test_what_cannot_be_pooled_is_refused(model):
    with pytest.raises(sw.ShrinkwoodError, match=r"OLS\('y ~ x'\)"):
        sw.impute(incomplete(), 2, 1).fit(model)


def run_code(report, data):
    names = {"table": data}
    exec(report.page.sections[-1].blocks[0].text.replace("data = ...", "data = table"), names)
    return names


def classical_table(report):
    (section,) = (part for part in report.page.sections if part.anchor == "classical")
    return next(block for block in section.blocks if isinstance(block, ResultTable))


def test_the_classical_table_is_pooled_when_over_a_tenth_of_rows_would_be_lost():
    data = incomplete()
    data.loc[:19, "y"] = np.nan
    report = sw.report("y ~ d + x + z", data, models=["baseline", "ols"])
    names, shown = run_code(report, data), classical_table(report).body
    assert "fitted to 380 rows" in report.html
    for column, name in [("Estimate", "classical"), ("Estimate, complete rows", "complete_rows")]:
        assert_allclose(shown[column].astype(float), names[name]["estimate"], 5e-3)
    few = pd.concat([data.dropna(), data[data["x"].isna()].head(15)])
    assert "imputation" not in sw.report("y ~ d + x", few, models=["baseline", "ols"]).html


def test_the_page_on_an_effect_is_pooled_beside_the_complete_rows():
    data = incomplete()
    report = sw.report("y ~ x + z", data, treatment="d", learner=LEARNERS)
    names, rows = run_code(report, data), {row["name"]: row for row in report.result["models"]}
    assert report.result["n"] == rows["dml"]["n"] == 400
    assert report.result["effect"]["estimate"] == names["pooled"].average_effect()["estimate"]
    assert rows["dml-complete-rows"]["estimate"] == names["model"].average_effect()["estimate"]
    assert "missing at random" in str(report)


def test_the_command_pools_all_formulas_over_one_imputation(tmp_path):
    data, formulas = incomplete().round(3), ["y ~ d + x", "y ~ d + x + z"]
    data.to_csv(path := tmp_path / "gaps.csv", index=False)
    words = ["table", str(path), *formulas, "--imputations", "3", "--seed", "1"]
    imputed = sw.impute(data, 3, formula=formulas, random_state=1)
    expected = sw.regression_table([imputed.fit(sw.OLS(formula)) for formula in formulas])
    assert CliRunner().invoke(app, words, catch_exceptions=False).stdout == f"{expected}\n"


def test_most_tables_decide_whether_the_arms_overlap():
    data = incomplete().dropna()
    apart = data.assign(d=data["d"].mask(data["x"] > 0, 1.0))
    fair, unfair = (clone(MODELS["dml"]).fit(rows) for rows in (data, apart))
    pooled = Pooled([unfair, fair, fair], [apart, data, data], data)
    assert pooled.average_effect()["estimate"] == fair.average_effect()["estimate"]
    assert "tables left out" in str(pooled)
    with pytest.raises(sw.ShrinkwoodError, match="overlap"):
        Pooled([unfair, unfair, fair], [apart, apart, data], data).average_effect()


def staggered_panel(n_treated):
    rng = np.random.default_rng(0)
    unit, time = np.repeat(np.arange(40), 6), np.tile(np.arange(6), 40)
    law, x = (unit < n_treated) & (time >= 3 + unit % 2), rng.normal(size=240)
    y = 5 * rng.normal(size=40)[unit] + 3 * (time % 2) + 2 * law + 0.3 * rng.normal(size=240)
    return pd.DataFrame({"place": unit, "wave": time, "law": 1.0 * law, "x": x, "y": y})


@pytest.mark.parametrize("n_treated", [1, 16])
def test_did_is_pooled_from_draws_that_allow_for_units_and_times(n_treated):
    data = staggered_panel(n_treated)
    data.loc[4::7, "y"], data.loc[[197, 230], "law"] = np.nan, np.nan
    model = sw.DiD("y ~ 1", treatment="law", panel=("place", "wave"))
    pooled = sw.impute(data, m=4, iterations=3).fit(model)
    assert all(table["law"].isna().sum() == 2 for table in pooled.tables)
    effect = pooled.average_effect()
    assert_pooled(effect, [fit.average_effect() for fit in pooled.models])
    # Draws that ignored the units would add noise of 5, and those that ignored the waves of 1.5.
    assert effect["conf_low"] < 2 < effect["conf_high"] < effect["conf_low"] + 3
    for name in ("event_study", "by_cohort"):
        tables = [getattr(fit, name)().drop(index=-1, errors="ignore") for fit in pooled.models]
        assert_pooled(getattr(pooled, name)().drop(index=-1, errors="ignore"), tables)
    assert ("placebos" in str(pooled.summary())) == (n_treated == 1)
    assert "Imputations" in str(sw.regression_table([pooled]))


def test_a_treatment_takes_part_though_the_formula_does_not_name_it():
    rng = np.random.default_rng(0)
    x, d, noise = rng.normal(size=600), rng.integers(0, 2, 600), rng.normal(size=600)
    data = pd.DataFrame(
        {"x": x, "d": d, "y": np.where(np.arange(600) % 2, x + 4 * d + noise, None)}
    )
    imputed = sw.impute(data.astype(float), m=3, iterations=2, formula="y ~ x")
    model = sw.DML("y ~ x", treatment="d", learner=LEARNERS)
    assert imputed.fit(model).average_effect()["estimate"] == pytest.approx(4, abs=0.4)


def test_a_pooled_ratio_is_the_geometric_mean_of_the_tables_ratios():
    data = incomplete().assign(y=lambda rows: rows["y"] + 10)
    pooled = sw.impute(data, 3).fit(sw.DML("y ~ x + z", treatment="d", learner="ols", repeats=1))
    ratios = pd.DataFrame([model.average_effect(contrast="ratio") for model in pooled.models])
    logs, ratio = np.log(ratios["estimate"]), pooled.average_effect(contrast="ratio")
    assert ratio["estimate"] == pytest.approx(np.exp(logs.mean()))
    variance = (ratios["std_error"] ** 2).mean() + (1 + 1 / 3) * logs.var()
    assert ratio["std_error"] == pytest.approx(np.sqrt(variance))


def test_variances_and_risks_are_averaged_and_the_rest_is_left_to_each_fit():
    mixed = sw.impute(incomplete("clustered"), 3, 2).fit(sw.Mixed("y ~ x + (d | school_id)"))
    variances = mixed.variance_components()
    for column in ("sd", "corr_Intercept"):
        by_fit = [model.variance_components()[column] for model in mixed.models]
        assert_allclose(variances[column], np.mean(by_fit, axis=0))
    assert_allclose(variances["variance"], variances["sd"] ** 2)

    cox = sw.impute(data := incomplete("cox"), 3, 2).fit(MODELS["cox"])
    by_fit = [m.predict_risk(t, [1, 2]) for m, t in zip(cox.models, cox.tables, strict=True)]
    assert_allclose(cox.predict_risk(data, [1, 2]), np.mean(by_fit, axis=0))
    assert_allclose(cox.predict_survival(data, [1, 2]), 1 - np.mean(by_fit, axis=0))
    with pytest.raises(sw.ShrinkwoodError, match="Mixed has no predict_risk"):
        mixed.predict_risk(data, 1)
    with pytest.raises(sw.ShrinkwoodError, match=r"models\[0\].random_effects"):
        mixed.random_effects()
    assert not hasattr(cox, "coef_")
