"""A new structure of rows is one function, and serves every model and table."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.inference.covariance import Covariance

DATA = sw.datasets.load("recidivism").assign(pair=lambda d: np.arange(len(d)) // 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class Paired(Covariance):
    kind: str = "paired"

    def label(self, name_of=str):
        return "By pairs of rows"


def paired(scores):
    """Each two rows of the table may be correlated."""
    _, sums = scores.sums(lambda rows: rows.rows // 2)
    return Paired(matrix=scores.bread @ sums.T @ sums @ scores.bread.T)


@pytest.mark.parametrize(
    "model",
    [
        sw.OLS("week ~ age + prio"),
        sw.OLS("week ~ age + prio | wexp"),
        sw.OLS("week ~ age | prio ~ wexp + fin"),
        sw.GLM("arrest ~ age * prio"),
        sw.GLM("prio ~ age | wexp", family="poisson"),
        sw.Cox("Surv(week, arrest) ~ age + prio"),
    ],
    ids=str,
)
def test_it_gives_the_errors_of_the_same_clusters(model):
    settings = model.get_params()
    toy = type(model)(**settings | {"se": paired}).fit(DATA)
    clustered = type(model)(**settings | {"se": "hc0", "cluster": "pair"}).fit(DATA)
    assert_allclose(toy.vcov(), clustered.vcov())
    margins, expected = (fit.marginal_effects(DATA) for fit in (toy, clustered))
    assert_allclose(margins["std_error"], expected["std_error"])
    assert margins.attrs["se"] == "paired"
    assert toy.test("age")["p_value"] == pytest.approx(toy.coef_table().loc["age", "p_value"])
    assert "By pairs of rows" in repr(sw.regression_table([toy]))
