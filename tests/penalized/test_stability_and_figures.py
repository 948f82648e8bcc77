import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.plot.canvas import detached
from tests.penalized.problems import simulate


@pytest.fixture(scope="module")
def twins():
    """One signal measured twice, a clear negative effect, and noise."""
    rng = np.random.default_rng(0)
    signal, down, noise, error = rng.standard_normal((4, 200))
    a, b = signal + 0.03 * rng.standard_normal((2, 200))
    y = signal - down + error
    return pd.DataFrame({"a": a, "b": b, "$down$": down, "noise": noise, "y": y})


@pytest.mark.parametrize("name", ["Lasso", "BestSubset"])
@pytest.mark.parametrize("method", ["subsample", "bootstrap"])
def test_correlated_terms_share_their_selections(twins, name, method):
    settings = {"rule": "1se"} if name == "Lasso" else {}
    model = getattr(sw, name)("y ~ .", **settings)
    table = sw.stability(model, twins, n_resamples=40, method=method)
    assert table.iloc[0].tolist() == [1, 0, 1, True]
    assert (
        table.loc[["a", "b"], "frequency"].sum() >= 1 > table.loc[["a", "b"], "frequency"].min() > 0
    )
    assert table.loc["noise", "frequency"] < 0.3
    assert_allclose(table["positive"] + table["negative"], table["frequency"])
    assert table.equals(sw.stability(model, twins, n_resamples=40, method=method, n_jobs=1))


@pytest.mark.parametrize("method", ["subsample", "bootstrap"])
def test_groups_are_resampled_whole(twins, method):
    class Watched(sw.Lasso):
        def _fit(self, sample):
            sizes.update(np.bincount(sample.groups).tolist())
            super()._fit(sample)

    sizes = set()
    data = twins.assign(g=np.arange(200) // 4)
    sw.stability(Watched("y ~ a + b", groups="g"), data, n_resamples=4, method=method)
    assert sizes == {0, 4}


def test_stability_needs_a_model_that_selects(twins):
    for model in (sw.OLS("y ~ ."), "lasso"):
        with pytest.raises(sw.ShrinkwoodError, match="selects terms"):
            sw.stability(model, twins)


@pytest.mark.parametrize("against", ["lam", "df", "norm"])
def test_the_path_figure_draws_the_path(twins, against):
    model = sw.Ridge("y ~ .").fit(twins)
    with detached():
        figure = sw.plot.path(model, against, n_labels=1)
    figure.draw_without_rendering()
    (ax,) = figure.axes
    x, y = ax.lines[1].get_data()
    assert_allclose(x, model.path_.reset_index()[against])
    assert_allclose(y, model.coef_path(standardized=True).iloc[:, 3])
    assert r"\$down\$" in ax.texts[-1].get_text()


def test_the_curve_marks_both_choices(twins):
    model = sw.Lasso("y ~ .").fit(twins)
    with detached():
        ax = sw.plot.cv_curve(model).axes[0]
    assert_allclose(ax.lines[0].get_ydata().astype(float), model.path_["cv_mean"])
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [model.lam_min_, model.lam_1se_]


def test_figures_of_several_classes_of_nothing_selected_and_of_one_penalty():
    X, y = simulate("multinomial", 90, 3)
    with detached():
        for lam in ([0.1, 0.01, 0], [9, 8]):
            model = sw.Lasso(family="multinomial", lam=lam, cv=3).fit(X, y)
            for figure in (sw.plot.path(model), sw.plot.cv_curve(model)):
                figure.draw_without_rendering()
        table = sw.stability(model.set_params(lam=0.05), X, y, n_resamples=4)
        bars = sw.plot.stability(table).axes[0].patches
    assert [bar.get_width() for bar in bars[:3]] == table["frequency"].tolist()
    with pytest.raises(sw.ShrinkwoodError, match="one penalty"):
        sw.plot.path(model.fit(X, y))


def test_the_summary_names_the_positive_class_and_the_choice():
    X, y = simulate("logit", 80, 3)
    text = str(sw.Lasso(family="logit").fit(X, np.array(["no", "yes"])[y]).summary())
    assert "positive class is yes" in text
    assert "rule 'min'" in text
