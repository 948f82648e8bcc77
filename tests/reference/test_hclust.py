"""`Hierarchical` against hclust."""

import shrinkwood as sw
from tests.reference.support import agree, each_case, fitted


@each_case("hclust")
def test_heights_and_groups(case):
    model = fitted(sw.Hierarchical, case)
    agree(model.heights_, case["heights"])
    assert model.labels_.tolist() == case["labels"]
