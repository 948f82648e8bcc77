"""Ridge, and glmnet's paths."""

import numpy as np
from numpy.testing import assert_allclose

import shrinkwood as sw
from tests.reference.support import agree_on_path, splits_of


def check_ridge(case, expected, data):
    lams = expected["lams"]
    model = sw.Ridge(case["formula"], lam=lams).fit(data)
    assert_allclose(model.coef_path().loc[lams, expected["terms"]], expected["coef"], rtol=1e-8)
    assert_allclose(model.path_.loc[lams, "df"], expected["df"], rtol=1e-8)
    assert_allclose(model.path_.loc[lams, "cv_mean"], expected["loo_mse"], rtol=1e-8)
    for lam, coef in zip(lams, expected["coef"], strict=True):
        table = sw.Ridge(case["formula"], lam=lam).fit(data).coef_table()
        assert_allclose(table.loc[expected["terms"], "estimate"], coef, rtol=1e-8)


def check_enet(case, expected, data):
    formula, lams, cv = case["formula"], expected["lams"], expected["cv"]
    settings = {name: case["args"][name] for name in ("family", "l1_ratio")}
    folds = splits_of(cv["folds"]) if cv else 10
    model = sw.ElasticNet(formula, lam=lams, cv=folds, **settings).fit(data)
    terms, coef = expected["terms"], np.array(expected["coef"])
    std = dict(zip(model.design_.names, model.std_, strict=True))
    scale = np.array([std[term] for term in terms[1:]])

    alone = [sw.ElasticNet(formula, lam=lam, **settings).fit(data).coef_path() for lam in lams]
    for found in (model.coef_path()[terms].to_numpy(), np.vstack([fit[terms] for fit in alone])):
        agree_on_path(found, coef, scale)
        assert np.count_nonzero(found[:, 1:], axis=1).tolist() == expected["nonzero"]
    automatic = sw.ElasticNet(formula, **settings).fit(data).path_
    assert_allclose(automatic.index[0], expected["lambda_max"], rtol=1e-8)
    assert automatic["n_nonzero"].iloc[0] == 0
    if cv:
        assert_allclose(model.path_["cv_mean"], cv["mean"], rtol=1e-4)
        assert_allclose(model.path_["cv_se"], cv["se"], rtol=1e-4)
        assert (model.lam_, model.lam_1se_) == (cv["lam_min"], cv["lam_1se"])
