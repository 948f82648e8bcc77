"""`family="cox"` against glmnet, under each rule for ties."""

import numpy as np

import shrinkwood as sw
from tests.reference.support import agree, each_case, fitted, splits_of


@each_case("cox_penalized")
def test_path_and_cross_validation(case):
    folds = splits_of(np.arange(1, case["n"] + 1) % 5)
    model = fitted(sw.ElasticNet, case, lam=case["lam"], cv=folds)
    assert list(model.coef_path()) == case["terms"]
    # A path is solved to four digits of its largest slope.
    agree(model.coef_path(), case["coefficients"], 0, 1e-4)
    agree(model.lam_, case["lam_min"])
    # glmnet measures each deviance from the saturated model's, which no penalty moves.
    agree(np.diff(model.path_["cv_mean"]), np.diff(case["cv_mean"]), 0, 1e-5)


@each_case("cox_penalized")
def test_each_penalty_alone(case):
    alone = [fitted(sw.ElasticNet, case, lam=lam).coef_ for lam in case["lam"]]
    agree(alone, case["coefficients"], 0, 1e-6)
