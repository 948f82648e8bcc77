"""`KMeans` against R's kmeans. Both stop at local minima, so like efforts are compared."""

import shrinkwood as sw
from tests.reference.support import agree, each_case, fitted


@each_case("kmeans")
def test_ten_starts_do_as_well_as_in_r(case):
    worst = max(fitted(sw.KMeans, case, random_state=seed).inertia_ for seed in range(10))
    assert worst <= case["worst_of_ten_starts"] * (1 + 1e-8)


@each_case("kmeans")
def test_many_starts_find_the_best_partition(case):
    model = fitted(sw.KMeans, case, n_init=500)
    agree(model.within_ss_, case["within_ss"])
    agree(model.total_ss_, case["total_ss"])
    assert model.labels_.tolist() == case["labels"]
    assert list(model.sizes_) == case["sizes"]
