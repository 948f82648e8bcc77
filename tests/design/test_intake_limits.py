"""What intake refuses for every model: too many classes, extreme scales, settings left unread."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import shrinkwood as sw
from shrinkwood.design.intake import training_sample

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 1))
Y = 2 * X[:, 0] + rng.normal(size=120) / 2
DATA = pd.DataFrame({"x": np.arange(21.0), "y": rng.normal(size=21), "note": "chat noir"})
REGRESSORS = [
    sw.OLS(),
    sw.Lasso(),
    sw.Ridge(),
    sw.KNNRegressor(),
    sw.SVMRegressor(),
    sw.TreeRegressor(),
    sw.ForestRegressor(n_trees=30),
    sw.BoostingRegressor(n_trees=50),
]


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_any_scale_is_fitted_well_or_refused(model):
    for x_unit, y_unit in [(1e-300, 1), (1e200, 1), (1, 1e100), (1, 1e-170)]:
        with pytest.raises(sw.ShrinkwoodError, match="Rescale it"):
            model.fit(X * x_unit, Y * y_unit)
    for x_unit, y_unit in [(1e-69, 1e69), (1e69, 1e-69), (1e69, 1e69), (1e-69, 1e-69)]:
        with warnings.catch_warnings(action="error"):
            assert model.fit(X * x_unit, Y * y_unit).score(X * x_unit, Y * y_unit) > 0.8


def test_scales_are_checked_beside_gaps_and_in_sparse_input_but_not_under_a_logarithm():
    tiny = DATA.assign(x=(DATA.x.where(DATA.x > 0)) * 1e-200)
    with pytest.raises(sw.ShrinkwoodError, match=r"'x'.*too small"):
        sw.TreeRegressor("y ~ x").fit(tiny)
    with pytest.raises(sw.ShrinkwoodError, match=r"'x0'.*too small"):
        sw.Lasso().fit(sparse.csr_array(X * 1e-200), Y)
    slopes = [sw.OLS("y ~ log(x)").fit(rows).coef_ for rows in (tiny, DATA[1:])]
    assert_allclose(*slopes)


@pytest.mark.parametrize(
    "model",
    [sw.TreeClassifier(), sw.BoostingClassifier(), sw.LDA(), sw.Lasso(family="multinomial")],
    ids=repr,
)
@pytest.mark.parametrize("n", [400, 70_000])
def test_a_salary_is_not_taken_for_classes(model, n):
    with pytest.raises(sw.ShrinkwoodError, match="use a regressor"):
        model.fit(rng.normal(size=(n, 1)), rng.integers(20_000, 40_000, n))


@pytest.mark.parametrize(("n_classes", "each"), [(100, 1), (600, 2), (1500, 10)])
def test_many_genuine_classes_are_fitted(n_classes, each):
    y = np.repeat(np.arange(n_classes), each)
    assert len(sw.KNNClassifier(k=1).fit(y[:, None] * 1.0, y).classes_) == n_classes


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(x, 2, degree=3)", "twice"),
        ("log(x + 1, base=2, base=10)", "twice"),
        ("poly(x, 2, raw='no')", "TRUE or FALSE"),
        ("scale(x, center='no')", "one number"),
        ("scale(x, scale=0)", "above 0"),
        ("bs(x, df=8, knots=c(5, 10))", "Leave df out"),
        ("bs(x, knots=5, lower_bound=8)", "between them"),
        ("bs(x, lower_bound=8, upper_bound=2)", "below upper_bound"),
        ("bs(x, df=5, lower_bound=50)", "no row lies between"),
        ("text(note, vocabulary=['chat'], max_words=5)", "Leave max_words out"),
    ],
)
def test_no_setting_of_a_function_is_ignored(term, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.Ridge(f"y ~ {term}").fit(DATA)


def test_numbers_given_to_scale_and_bounds_given_to_bs_are_used():
    def matrix(term):
        return training_sample(f"y ~ {term}", DATA, task="regression").dense()

    assert_allclose(matrix("scale(x, center=1, scale=4)")[:, 0], (DATA.x - 1) / 4)
    assert_allclose(matrix("scale(x, 5, FALSE)")[:, 0], DATA.x - 5)
    # As in R, the knots are quantiles of the values between the bounds.
    assert_allclose(matrix("bs(x, df=4, lower_bound=12)"), matrix("bs(x, 4, 16, 3, 12, 20)"))


@pytest.mark.parametrize("row", [0, 1000, 2004])
def test_a_gap_is_found_anywhere_in_a_long_narrow_array(row):
    long = np.ones((2005, 3))
    long[row, 1] = np.nan
    with pytest.raises(sw.ShrinkwoodError, match="'x1' has missing"):
        sw.OLS().fit(long, np.arange(2005.0))
