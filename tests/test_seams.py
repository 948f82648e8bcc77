"""A new family and a new estimator, each written in one place, work everywhere."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import shrinkwood as sw
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.registry import MODELS, NUMBERS, Entry
from shrinkwood.estimator.supervised import Regressor
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.links import LOG

FORMULA = "wage ~ age + education"


class InverseGaussian(Family):
    """With a link that is not canonical, a dispersion, and no compiled path."""

    name, task, link = "inverse-gaussian", "regression", LOG
    estimates_dispersion = True

    def variance(self, mean):
        return mean**3

    def unit_deviance(self, y, mean):
        return (y - mean) ** 2 / (y * mean**2)


class BestSingleColumn(Regressor):
    """The least-squares line on the one column that does best, shrunk by `damping`."""

    damping: float = 1.0
    weights: str | None = None
    missing: str = "drop"

    column_: int = fitted()
    line_: np.ndarray = fitted()

    def _fit(self, sample):
        X = sample.dense()
        root = None if sample.weights is None else np.sqrt(sample.weights)
        self.column_ = int(np.abs(np.corrcoef(X.T, sample.y)[-1, :-1]).argmax())
        self.line_ = np.polyfit(X[:, self.column_], sample.y, 1, w=root) * [self.damping, 1]

    def _predict(self, sample):
        return np.polyval(self.line_, sample.dense()[:, self.column_])


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    name = InverseGaussian.name
    monkeypatch.setitem(FAMILIES, name, InverseGaussian)
    for entry in (
        Entry(name, "Inverse Gaussian", ".linear.glm:GLM", 1, NUMBERS, settings={"family": name}),
        Entry("single", "Best single column", f"{__name__}:BestSingleColumn", 0.5, NUMBERS),
    ):
        monkeypatch.setitem(MODELS, entry.name, entry)


@pytest.fixture(scope="module")
def wage():
    return sw.datasets.load("wage").head(400)


@pytest.fixture(scope="module")
def peer(wage):
    family = sm.families.InverseGaussian(sm.families.links.Log())
    return smf.glm(FORMULA, wage, family=family).fit(tol=1e-14, use_t=True)


def test_the_family_has_the_inference_of_a_peer(wage, peer):
    model = sw.GLM(FORMULA, family="inverse-gaussian").fit(wage)
    table = model.coef_table().loc[peer.params.index]
    assert_allclose(table["estimate"], peer.params, rtol=1e-6)
    assert_allclose(table["std_error"], peer.bse, rtol=1e-6)
    assert_allclose(table["p_value"], peer.pvalues, rtol=1e-4)
    slope = model.marginal_effects(wage).loc["age", "estimate"]
    assert slope == pytest.approx(peer.params["age"] * peer.fittedvalues.mean(), rel=1e-5)
    assert "age" in str(model.summary())


@pytest.mark.parametrize("penalized", [sw.Lasso, sw.Ridge])
def test_the_family_takes_a_penalty(wage, peer, penalized):
    free = penalized(FORMULA, family="inverse-gaussian", lam=0).fit(wage)
    assert_allclose(free.predict(wage), peer.fittedvalues, rtol=1e-5)
    tuned = penalized(FORMULA, family="inverse-gaussian", cv=3).fit(wage)
    assert 0 < np.abs(tuned.coef_).sum() <= np.abs(free.coef_).sum()


@pytest.mark.parametrize("name", ["inverse-gaussian", "single"])
def test_both_are_compared_reported_and_saved(wage, name, tmp_path):
    result = sw.compare(FORMULA, wage, models=["baseline", name], cv=3)
    assert result.table.loc[name, "rmse"] < result.table.loc["baseline", "rmse"]

    sw.report(FORMULA, wage, tmp_path / "page.html", models=[name], cv=3)
    assert MODELS[name].label in (tmp_path / "page.html").read_text("utf-8")

    model = result.models[name]
    sw.save(model, tmp_path / "model.swm")
    assert_array_equal(sw.load(tmp_path / "model.swm").predict(wage), model.predict(wage))


def test_the_estimator_gets_every_tool_and_refuses_the_roles_that_it_lacks(wage):
    model = BestSingleColumn("wage ~ age + year", damping=0.5)
    assert sw.importance(model, wage).index[0] == "age"
    slope = np.polyfit(wage["age"], wage["wage"], 1)[0]
    assert model.fit(wage).line_[0] == pytest.approx(slope / 2)
    with pytest.raises(TypeError, match="cluster"):
        BestSingleColumn(FORMULA, cluster="year")
