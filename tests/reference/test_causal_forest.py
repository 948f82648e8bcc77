"""`CausalForest` against grf."""

import shrinkwood as sw
from tests.reference.support import agree, each_case, fitted

# Our centring adds a ridge regression to grf's forest, so more than chance parts the two.
# That part is allowed this share of grf's standard error.
OTHER_CENTRING = {"estimate": 0.25, "std_error": 0.05}


@each_case("causal_forest")
def test_average_effect(case):
    effect = fitted(sw.CausalForest, case, n_trees=500).average_effect()
    for name, share in OTHER_CENTRING.items():
        tolerance = 4 * case["spread"][name] + share * case["mean"]["std_error"]
        agree(effect[name], case["mean"][name], rtol=0, atol=tolerance, name=name)
