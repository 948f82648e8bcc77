"""Covariances, restrictions, type II tests and grouped effects: car, sandwich, marginaleffects."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, as_in_r, data_of, each_case, fitted


def model_of(case):
    return fitted(sw.GLM if "family" in case["settings"] else sw.OLS, case)


@each_case("hypotheses", "tests")
def test_restrictions(case):
    model = model_of(case)
    agree(model.vcov(), case["vcov"], 1e-7)
    for text, expected in case["tests"].items():
        agree_on(model.test(text), expected, 1e-7)
    if isinstance(model, sw.GLM):
        stats, slopes = model.fit_stats(), case["slopes"]
        agree(stats[["wald_chi2", "wald_df"]], [slopes["statistic"] * slopes["df"], slopes["df"]])
        agree(stats["wald_p_value"], slopes["p_value"], 1e-6)


@each_case("hypotheses", "type_two")
def test_type_two(case):
    model = model_of(case).set_params(se=case["settings"].get("se", "classical"))
    table, expected = sw.anova(model, data=data_of(case), type=2), case["type_two"]
    assert as_in_r(table.index) == as_in_r(expected["index"])
    agree(table["df"], expected["df"])
    agree(table["p_value"], expected["p_value"], 1e-6)


@each_case("hypotheses", "effects")
def test_effects_by_group_and_at_values(case):
    table = model_of(case).marginal_effects(data_of(case), **case["asked"])
    agree_on(table, case["effects"], 1e-4)  # marginaleffects takes finite differences twice
