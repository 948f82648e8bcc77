"""Chosen coefficients, in order, with their baseline."""

import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw

WAGE = sw.datasets.load("wage").head(600)


def points(figure):
    return figure.axes[0].collections[-1].get_offsets().data.T


@pytest.mark.parametrize("term", ["year", "year:age"])
def test_periods_run_in_order_through_the_baseline(term):
    model = sw.OLS("wage ~ C(year, ref=2005) * age").fit(WAGE)
    coefficients = model.coef_[:6] if term == "year" else model.coef_[-6:]
    periods, estimates = points(sw.plot.coefficients(model, terms=term))
    assert list(periods) == list(range(2003, 2010))
    assert_allclose(estimates, [*coefficients[:2], 0, *coefficients[2:]])


def test_a_window_of_periods_has_its_baseline():
    model = sw.OLS("wage ~ C(year, ref=2005)").fit(WAGE)
    periods, estimates = points(sw.plot.coefficients(model, terms=model.design_.names[1:3]))
    assert list(periods) == [2004, 2005, 2006]
    assert_allclose(estimates, [model.coef_[1], 0, model.coef_[2]])


def test_dummies_made_by_hand_keep_their_order():
    model = sw.GLM("health_ins ~ age + wage").fit(WAGE)
    terms = ["wage", "left out", "age"]
    figure = sw.plot.coefficients(model, terms=terms, baseline="left out", exponentiate=True)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == terms
    ratios = model.coef_table(exponentiate=True)["estimate"]
    assert_allclose(points(figure)[0], [ratios["wage"], 1, ratios["age"]])
    with pytest.raises(sw.ShrinkwoodError, match="no term 'left out'"):
        sw.plot.coefficients(model, terms=terms)


def test_each_class_gets_the_terms():
    model = sw.GLM("education ~ age + jobclass", family="multinomial").fit(WAGE)
    estimates = points(sw.plot.coefficients(model, terms="jobclass"))[0]
    assert_allclose(estimates.reshape(4, 2).T, [[0] * 4, model.coef_[1:, 1]])
