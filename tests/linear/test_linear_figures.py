import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

DATA = sw.datasets.load("prostate")


def test_pairs_draws_each_pair_once():
    figure = sw.plot.pairs(DATA, ["age", "lpsa", "lcavol"], by="svi")
    assert sum(ax.get_visible() for ax in figure.axes) == 6
    assert_allclose(figure.axes[3].collections[0].get_offsets(), DATA[["age", "lpsa"]])


def test_fit_draws_the_fitted_line_and_two_bands():
    model = sw.OLS("lpsa ~ lcavol").fit(DATA)
    (ax,) = sw.plot.fit(model, DATA).axes
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict(pd.DataFrame({"lcavol": x})))
    assert len(ax.get_legend().get_texts()) == 2


def test_fit_takes_dates_factors_weights_and_hostile_names():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=97), g=list("abc" * 33)[:97])
    data = data.rename(columns={"lpsa": r"$\bad$"})
    model = sw.OLS(r"`$\bad$` ~ day + g + lcp", weights="age").fit(data)
    for x in ("day", "lcp"):
        figure = sw.plot.fit(model, data, x)
        figure.canvas.draw()
        assert figure.axes[0].get_xlabel() == x
    (ax,) = sw.plot.fit(sw.GLM("svi ~ lcavol").fit(DATA), DATA).axes
    assert ax.get_ylabel() == "P(svi = 1)"


def test_residuals_label_the_most_influential_row():
    model = sw.OLS("lpsa ~ lcavol + lweight").fit(DATA)
    figure = sw.plot.residuals(model, DATA)
    worst = model.influence(DATA)["cooks_distance"].idxmax()
    assert [ax.texts[0].get_text() for ax in figure.axes] == [str(worst)] * 4


def test_coefficients_show_the_table():
    model = sw.GLM("svi ~ lcavol + age").fit(DATA)
    (ax,) = sw.plot.coefficients(model, exponentiate=True).axes
    assert_allclose(ax.collections[1].get_offsets()[:, 0], np.exp(model.coef_))
    (ax,) = sw.plot.coefficients(sw.bootstrap(sw.OLS("lpsa ~ age"), DATA)).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["age"]


def test_subsets_show_every_submodel_and_the_choice():
    model = sw.BestSubset("lpsa ~ lcavol + lweight + age + svi + lcp").fit(DATA)
    (ax,) = sw.plot.subsets(model, "bic").axes
    assert len(ax.collections[0].get_offsets()) == 31
    assert_allclose(ax.lines[1].get_xydata(), [[len(model.selected_), model.subsets_.bic.min()]])


def test_bootstrap_marks_each_estimate():
    result = sw.bootstrap("mean", DATA[["age", "lpsa"]])
    marks = [ax.lines[0].get_xdata()[0] for ax in sw.plot.bootstrap(result).axes]
    assert_allclose(marks, DATA[["age", "lpsa"]].mean())
    assert len(sw.plot.bootstrap(result, "age").axes) == 1


def test_the_wrong_input_is_refused():
    subset = sw.BestSubset("lpsa ~ age + lcp").fit(DATA)
    for call, message in [
        (lambda: sw.plot.coefficients(subset), "bootstrap"),
        (lambda: sw.plot.residuals(subset, DATA), "OLS or a GLM"),
        (lambda: sw.plot.fit(sw.OLS("lpsa ~ age").fit(DATA), DATA, "lcp"), "x='lcp'"),
        (lambda: sw.plot.pairs(DATA[["age"]]), "from 2"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            call()
