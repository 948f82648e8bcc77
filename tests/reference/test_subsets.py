"""`BestSubset` against leaps."""

import shrinkwood as sw
from tests.reference.support import agree_on, each_case, fitted


@each_case("subsets")
def test_best_model_of_each_size(case):
    model = fitted(sw.BestSubset, case, criterion="bic")
    assert [set(terms) for terms in model.subsets_["terms"]] == list(map(set, case["terms"]))
    agree_on(model.subsets_, case["table"])
    assert set(model.selected_) == set(case["terms"][case["size_by_bic"] - 1])
