"""R's lm, glm, anova, leaps and boot, and NIST's certified regressions."""

import numpy as np
import pytest

import shrinkwood as sw
from tests.reference.support import agree, relative_error

COLUMNS = {"estimate": "coef", "std_error": "se"}


def agree_on(table, expected, keys, rtol=1e-8):
    for ours, theirs in keys.items():
        agree(table[ours], expected[theirs], rtol)


def spans_a_constant(case):
    """R leaves these uncentred; with an intercept, it would describe the same fit as we do."""
    return "~ 0 +" in case["formula"] and case["kind"] != "nist"


def check_ols(case, expected, data):
    weights = case["args"].get("weights")
    model = sw.OLS(case["formula"], weights=weights, se="classical").fit(data)
    table, stats = model.coef_table(), model.fit_stats()
    assert list(table.index) == expected["terms"]
    assert model.aliased_ == expected["aliased"]
    bounds = {"statistic": "t", "conf_low": "ci_low", "conf_high": "ci_high"}
    agree_on(table, expected, COLUMNS | bounds)
    agree(table["p_value"], expected["p"], 1e-6)
    agree_on(
        stats,
        expected,
        {k: k for k in ["n", "n_dropped", "df_resid", "sigma", "loglik", "aic", "bic"]},
    )
    if spans_a_constant(case):
        twin = sw.OLS(case["formula"].replace("0 +", ""), weights=weights, se="classical").fit(data)
        agree(stats, twin.fit_stats())
    else:
        agree_on(stats, expected, {k: k for k in ("r2", "adj_r2", "f")})
        agree(stats["f_p_value"], expected["f_p"], 1e-6)

    errors = {"se_hc1": {"se": "hc1"}, "se_hc3": {"se": "hc3"}}
    if "cluster" in case["args"]:
        errors["se_cluster"] = {"cluster": case["args"]["cluster"]}
    for key, setting in errors.items():
        robust = sw.OLS(case["formula"], weights=weights, **setting).fit(data)
        agree(robust.coef_table()["std_error"], expected[key])
    if expected["vif"]:
        assert list(model.collinearity().index) == expected["vif"]["terms"]
        agree_on(model.collinearity(), expected["vif"], {"vif": "gvif", "df": "df"})

    influence = model.influence(data).loc[expected["rows"]]
    agree_on(influence, expected, {"leverage": "leverage", "cooks_distance": "cooks"})
    first = data.iloc[expected["rows"]]
    confidence = model.predict_interval(first, kind="confidence")
    agree_on(confidence, expected, {"fit": "fit", "low": "conf_low", "high": "conf_high"})
    if weights:
        bounds = {"low": "pred_low_weighted", "high": "pred_high_weighted"}
        agree_on(model.predict_interval(first), expected, bounds)
        first = first.assign(**{weights: 1})
    agree_on(model.predict_interval(first), expected, {"low": "pred_low", "high": "pred_high"})


def check_nist(case, expected, data):
    model = sw.OLS(case["formula"]).fit(data)
    table, stats = model.coef_table(), model.fit_stats()
    ours = {"coef": table["estimate"], "se": table["std_error"], **stats[["sigma", "r2"]]}
    for key, values in ours.items():
        error = relative_error(values, expected[key])
        assert error <= 10.0 ** (2 - min(expected["r_digits"][key], 12)), key


def check_anova(case, expected, data):
    arguments = case["args"]
    formulas = [*arguments.get("nested_py", arguments["nested"]), case["formula"]]
    table = sw.anova(
        *(sw.OLS(f, weights=arguments.get("weights"), se="classical") for f in formulas), data=data
    )
    agree_on(
        table, expected, {k: k for k in ["df_resid", "rss", "df", "ss", "f", "n", "n_dropped"]}
    )
    agree(table["p_value"], expected["p"], 1e-6)


def check_glm(case, expected, data):
    arguments, formula = case["args"], case["formula"]
    if "offset" in arguments:
        formula += f" + offset({arguments['offset']})"
    settings = {
        "family": arguments["family"],
        "weights": arguments.get("weights"),
        "se": "classical",
    }
    model = sw.GLM(formula, **settings).fit(data)
    table, stats = model.coef_table(), model.fit_stats()
    assert list(table.index) == expected["terms"]
    assert model.aliased_ == expected["aliased"]
    agree_on(table, expected, COLUMNS | {"statistic": "z", "p_value": "p"}, 1e-6)
    agree_on(
        stats, expected, {k: k for k in ["n", "n_dropped", "deviance", "df_resid", "loglik", "aic"]}
    )
    if spans_a_constant(case):
        agree(stats, sw.GLM(formula.replace("0 +", ""), **settings).fit(data).fit_stats(), 1e-6)
    else:
        agree_on(stats, expected, {"null_deviance": "null_deviance", "df_null": "df_null"})
    first = data.iloc[expected["rows"]]
    is_count = arguments["family"] == "poisson"
    predicted = model.predict(first) if is_count else model.predict_proba(first)[:, 1]
    agree(predicted, expected["pred_response"], 1e-6)


def check_subsets(case, expected, data):
    table = sw.BestSubset(case["formula"]).fit(data).subsets_
    assert list(table.index) == expected["size"]
    assert [list(terms) for terms in table["terms"]] == expected["selected"]
    agree_on(table, expected, {k: k for k in ("rss", "adj_r2", "cp")})


def check_bootstrap(case, expected, data):
    arguments, values = case["args"], data[expected["terms"]].dropna()
    for method, key in {"percentile": "percentile", "bca": "bca_midrank"}.items():
        (row,) = sw.bootstrap(
            arguments["statistic"],
            values,
            n_resamples=arguments["B"],
            level=arguments["level"],
            method=method,
        ).table.itertuples()
        assert row.estimate == pytest.approx(expected["estimate"], rel=1e-12)
        assert row.std_error == pytest.approx(expected["se"], abs=expected["tol"]["se"])
        gaps = np.abs(np.subtract([row.conf_low, row.conf_high], expected[key]))
        assert (gaps <= expected["tol"][key]).all()
