"""`GLM` against glm and sandwich."""

import shrinkwood as sw
from tests.reference.support import agree_on, agree_on_sandwich_errors, data_of, each_case, fitted


@each_case("glm")
def test_coefficients_fit_and_means(case):
    model = fitted(sw.GLM, case, se="classical", cluster=None)
    agree_on(model.coef_table(level=0.9), case["coefficients"], 1e-6)
    agree_on(model.fit_stats(), case["stats"], 1e-6)
    rows = data_of(case).loc[case["means"]["index"]]
    agree_on(model.predict_interval(rows, kind="confidence", level=0.8), case["means"], 1e-6)


@each_case("glm")
def test_robust_and_clustered_errors(case):
    agree_on_sandwich_errors(sw.GLM, case, 1e-6)
