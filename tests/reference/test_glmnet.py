"""`ElasticNet` against glmnet, on the same penalties and folds."""

import numpy as np

import shrinkwood as sw
from tests.reference.support import (
    agree,
    agree_on,
    agree_on_path,
    as_in_r,
    each_case,
    fitted,
    splits_of,
)


def by_class(coefficients, case):
    """Penalties by classes by terms; one class outside the multinomial family."""
    return np.reshape(np.asarray(coefficients), (len(coefficients), -1, len(case["terms"])))


@each_case("glmnet")
def test_path_and_cross_validation(case):
    folds = splits_of(np.arange(1, case["n"] + 1) % 5)
    model = fitted(sw.ElasticNet, case, lam=case["lam"], cv=folds)
    path = model.coef_path()
    assert as_in_r(path.columns.get_level_values(-1).unique()) == as_in_r(case["terms"])
    agree_on_path(by_class(path, case), by_class(case["coefficients"], case), case["spread"])
    agree_on(model.path_, case["cv"], 1e-4)
    agree([model.lam_, model.lam_1se_], [case["lam_min"], case["lam_1se"]])


@each_case("glmnet")
def test_each_penalty_alone(case):
    alone = np.vstack([fitted(sw.ElasticNet, case, lam=lam).coef_path() for lam in case["lam"]])
    agree_on_path(by_class(alone, case), by_class(case["coefficients"], case), case["spread"])


@each_case("glmnet")
def test_the_grid_starts_where_the_first_slope_enters(case):
    path = fitted(sw.ElasticNet, case, cv=2).path_
    agree(path.index[0], case["lam_max"], 1e-6)
    assert path["n_nonzero"].iloc[0] == 0 < path["n_nonzero"].iloc[1]
