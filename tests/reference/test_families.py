"""Successes out of trials, negative binomial, gamma and ordered logit, against glm and MASS."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from tests.reference.support import (
    agree,
    agree_on,
    agree_on_sandwich_errors,
    data_of,
    each_case,
    fitted,
)

# glm.nb stops once theta moves little, and polr and marginaleffects take numerical derivatives.
STOPPED, NUMERICAL = 1e-6, 1e-4


def classical(case):
    return fitted(sw.GLM, case, se="classical", cluster=None)


@each_case("families", having="coefficients")
def test_the_fit(case):
    model, means = classical(case), case["means"]
    agree_on(model.coef_table(), case["coefficients"], STOPPED)
    agree_on(model.fit_stats(), case["stats"], STOPPED)
    agree(model.predict(data_of(case))[means["index"]], means["fit"], STOPPED)
    agree(sw.anova(model, data=data_of(case))["p_value"], case["sequential"], NUMERICAL)


@each_case("families", having="errors")
def test_sandwich_errors(case):
    agree_on_sandwich_errors(sw.GLM, case, STOPPED)


@each_case("families", having="slope")
def test_marginal_effects(case):
    found = classical(case).marginal_effects(data_of(case), variables="x")
    agree_on(found, case["slope"], NUMERICAL)


def slopes_and_cutpoints(model):
    return pd.concat([model.coef_table(), model.cutpoint_table()])


@each_case("families", having="estimates")
def test_the_ordered_fit(case):
    model, data = classical(case), data_of(case)
    agree(np.append(model.coef_, model.cutpoints_), case["estimates"], 0, STOPPED)
    agree(slopes_and_cutpoints(model)["std_error"], case["std_errors"], NUMERICAL)
    agree_on(model.fit_stats(), case["ordered_stats"])
    agree(model.predict_proba(data[:5]), case["probabilities"], 0, STOPPED)
    for models in ([model], [case["formula"].replace(" + g", ""), model]):
        test = sw.anova(*models, data=data).iloc[-1]
        agree(test[["df", "chi2"]], [2, case["chi2_of_g"]], STOPPED)


@each_case("families", having="slopes")
def test_ordered_errors_and_effects(case):
    for key, settings in (("hc1", {"se": "hc1"}), ("clustered", {"cluster": "site"})):
        table = slopes_and_cutpoints(fitted(sw.GLM, case, **settings))
        agree(table["std_error"], case[key], NUMERICAL, name=key)
    found = classical(case).marginal_effects(data_of(case), variables="x")
    agree_on(found, case["slopes"], 10 * NUMERICAL)
