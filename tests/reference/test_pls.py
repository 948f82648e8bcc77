"""`PCR` and `PLS` against R's pls, with `scale=TRUE`."""

import numpy as np

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case, splits_of


@each_case("pls")
def test_coefficients_components_and_held_out_errors(case):
    data, count = data_of(case).dropna(), case["settings"]["n_components"]
    kind = sw.PCR if case["settings"]["method"] == "svdpc" else sw.PLS
    model = kind(case["formula"], n_components=count).fit(data)
    agree(model.coef_table()["estimate"], case["coefficients"])
    agree(model.variance_["predictors"], case["explained"])
    agree(model.scores(data[:5]).abs(), np.abs(case["scores"]))  # a component's sign is arbitrary
    agree(model.loadings_[1].abs(), np.abs(case["loadings"]))
    tuned = kind(case["formula"], n_components=range(1, count + 1), cv=splits_of(case["fold"]))
    agree(tuned.fit(data).tuning_["cv_mean"], case["cv"])
    assert tuned.n_components_ == 1 + np.argmin(case["cv"])
