"""`grouped=True` against gglasso."""

import numpy as np
from scipy import special

import shrinkwood as sw
from tests.reference.support import agree, data_of, each_case, fitted


@each_case("gglasso")
def test_objective_predictions_and_terms(case):
    model, data = fitted(sw.Lasso, case, grouped=True), data_of(case)
    y = data[case["formula"].split()[0]].to_numpy()
    if model.family == "logit":
        eta = special.logit(model.predict_proba(data)[:, 1])
        loss = -special.log_expit((2 * y - 1) * eta).mean()
    else:
        eta = model.predict(data)
        loss = np.mean((y - eta) ** 2) / 2
    agree(loss + model.lam_ * model.path_["norm"].iloc[0], case["objective"], 1e-10)
    agree(eta[:20], case["eta"], 1e-6)
    assert ((model.coef_ != 0) == np.array(case["is_used"])[model.design_.term_of]).all()
