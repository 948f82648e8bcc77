"""`TreeRegressor` and `TreeClassifier` against rpart."""

import shrinkwood as sw
from tests.reference.support import agree, agree_on, data_of, each_case, fitted


def rows_between(case):
    """Rows that lie between the training values show where each threshold is."""
    rows = data_of(case).head(60)
    return rows.assign(**rows.select_dtypes("number") * 1.0137)


@each_case("trees", having="pruning")
def test_regression_tree_and_its_pruning(case):
    model = fitted(sw.TreeRegressor, case, alpha=0)
    assert sorted(model.nodes()["n"]) == case["node_sizes"]
    agree(sorted(model.nodes()["prediction"]), case["node_means"])
    agree(model.predict(rows_between(case)), case["between"])
    agree_on(model.pruning_path_, case["pruning"])


@each_case("trees", having="classes")
def test_classification_tree(case):
    model = fitted(sw.TreeClassifier, case, alpha=0)
    assert model.classes_.tolist() == case["classes"]
    assert sorted(model.nodes()["n"]) == case["node_sizes"]
    agree(model.predict_proba(rows_between(case)), case["between"], atol=1e-12)
