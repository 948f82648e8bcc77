"""`compare` against hand-written loops, and `split` and `bias_variance` against mathematics."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold

import shrinkwood as sw
from shrinkwood.evaluation.metrics.measures import MEASURES, Measure
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.language import speaking


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 120))
    y = 2 * x + rng.normal(size=120)
    label = np.where(x + rng.logistic(size=120) > 0, "yes", "no")
    return pd.DataFrame({"x": x, "z": z, "y": y, "label": label})


def test_regression_scores_equal_a_loop_that_refits_everything(data):
    gappy = data.assign(z=data["z"].mask(data.index % 4 == 1))
    formula, folds = "y ~ bs(x, df=4) + z", list(KFold(4).split(data))
    result = sw.compare(formula, gappy, models=["ols", "lasso"], cv=folds)
    for name, model in {"ols": sw.OLS(formula), "lasso": sw.Lasso(formula, cv=5)}.items():
        model.set_params(missing="impute")
        errors, training = [], []
        for train, test in folds:
            residuals = (gappy["y"] - model.fit(gappy.iloc[train]).predict(gappy)).to_numpy()
            errors.append(residuals[test])
            training.append(residuals[train])
        row, by_fold = result.table.loc[name], np.mean(np.square(errors), axis=1)
        assert row["rmse"] == pytest.approx(np.sqrt(by_fold.mean()))
        assert row["mae"] == pytest.approx(np.abs(errors).mean())
        assert row["r2"] == pytest.approx(1 - by_fold.mean() / data["y"].var(ddof=0))
        assert row["train_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(training))))
        corrected = np.sqrt((1 / 4 + 30 / 90) * np.abs(errors).mean(axis=1).var(ddof=1))
        assert row["mae_se"] == pytest.approx(corrected)


def test_class_scores_equal_scikit_learn(data):
    folds = list(StratifiedKFold(4).split(data, data["label"]))
    row = sw.compare("label ~ x + z", data, models=["logit"], cv=folds).table.loc["logit"]
    X, y, scores = data[["x", "z"]].to_numpy(), (data["label"] == "yes").to_numpy(), []
    for train, test in folds:
        p = (
            LogisticRegression(C=1e12, tol=1e-10)
            .fit(X[train], y[train])
            .predict_proba(X[test])[:, 1]
        )
        scores.append(
            [
                metrics.log_loss(y[test], p),
                metrics.roc_auc_score(y[test], p),
                np.mean((p > 0.5) == y[test]),
            ]
        )
    assert_allclose(row[["log_loss", "auc", "accuracy"]].astype(float), np.mean(scores, 0), 1e-6)


def test_the_default_line_up_prefers_the_true_and_simple_model():
    # Enough rows that luck cannot give a rival the 2% of the loss that would make it the choice.
    x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
    data = pd.DataFrame({"x": x, "z": z, "y": 2 * x + noise})
    result = sw.compare("y ~ x + z", data)
    assert list(result.table.index) == [
        "baseline",
        "ols",
        "lasso",
        "ridge",
        "gam",
        "tree",
        "forest",
        "boosting",
        "ensemble",
    ]
    assert result.recommended == "ols"
    assert result.table.loc["ols", "coverage"] == pytest.approx(0.95, abs=0.04)
    assert result.table.loc["ols", "width"] == pytest.approx(2 * 1.96, rel=0.15)
    assert_allclose(result.models["ols"].coef_, sw.OLS("y ~ x + z").fit(data).coef_)
    pd.testing.assert_frame_equal(
        sw.compare("y ~ x + z", data, n_jobs=1).table, result.table, check_exact=True
    )


def test_a_flexible_model_wins_where_it_should():
    x = np.random.default_rng(0).uniform(-3, 3, 400)
    result = sw.compare("y ~ x", {"x": x, "y": np.sign(np.sin(2 * x)) + 0.1 * np.cos(99 * x)})
    assert result.recommended in ("tree", "forest", "boosting", "ensemble")


def test_one_disastrous_fold_does_not_buy_a_tie(data):
    wild = data.assign(x=data["x"].mask(data.index == 5, 1e4))
    assert sw.compare("y ~ x", wild, models=["ols", "forest"]).recommended == "forest"


def test_counts_and_many_classes(data):
    rng = np.random.default_rng(1)
    years = rng.uniform(1, 9, 120)
    table = data.assign(
        years=years,
        n=rng.poisson(years * np.exp(data["x"])),
        k=pd.qcut(data["y"], 3, labels=list("abc")),
    )
    counts = sw.compare("n ~ x + offset(log(years))", table, task="count", cv=3)
    assert counts.recommended == "poisson"
    assert "offset" in counts.table.loc["forest", "failure"]
    classes = sw.compare("k ~ x + z", table, cv=3)
    assert classes.table["failure"].isna().all()
    assert classes.table.loc["baseline", "auc"] == 0.5 < classes.table.loc["multinomial", "auc"]


def test_a_model_that_cannot_be_fitted_is_listed_and_the_rest_go_on():
    rng = np.random.default_rng(0)
    wide = (
        pd.DataFrame(rng.normal(size=(40, 60)))
        .add_prefix("v")
        .assign(y=lambda t: 3 * t["v0"] + t["v1"])
    )
    result = sw.compare("y ~ .", wide, models=["ols", "lasso"], cv=4)
    assert "more columns" in result.table.loc["ols", "failure"]
    assert result.recommended == "lasso"


def test_common_reasons_for_a_failure_are_translated(data):
    counts = data.assign(y=data["y"].abs().round())
    options = {"models": ["poisson", "tree", "lda"], "task": "count", "cv": 2}
    with speaking("fr"):
        failure = sw.compare("y ~ x + offset(z)", counts, **options).table["failure"]
    assert failure["tree"].startswith("Il ne peut pas")
    assert failure["lda"].startswith("Il prédit des classes")


@pytest.mark.parametrize("start", range(0, 64, 8))
def test_a_few_rows_never_recommend_a_model_worse_than_the_baseline(data, start):
    rows = data.iloc[start : start + 8].assign(label=lambda t: t["y"] > t["y"].median())
    result = sw.compare("label ~ x", rows, models=["baseline", "logit", "lda"])
    assert result.table.loc["baseline", "auc"] == 0.5
    assert result.table.loc[result.recommended, "gap"] <= result.table.loc["baseline", "gap"]


def test_rare_levels_and_classes_abort_nothing(data):
    table = data.assign(g=["only", *["a", "b"] * 59, "a"], label=["rare", *data["label"][1:]])
    for formula in ("y ~ x + g", "label ~ x + g"):
        result = sw.compare(formula, table, cv=3)
        assert result.table["failure"].isna().all()
        assert sorted(result.state.cv_results.scorer.rows) == list(range(120))


def test_groups_stop_a_model_from_recognising_its_units():
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"unit": range(60), "x": rng.normal(size=60), "y": rng.normal(size=60)})
    table = units.loc[units.index.repeat(8)]
    shuffled = sw.compare("y ~ x", table, models=["forest"], independent=True)
    assert shuffled.table.loc["forest", "r2"] > 0.8
    grouped = sw.compare("y ~ .", table, models=["forest"], groups="unit")
    assert grouped.table.loc["forest", "r2"] < 0.1
    assert grouped.formula == "y ~ . - unit"


def test_time_folds_only_look_back(data):
    when = np.random.default_rng(0).permutation(pd.date_range("2020", periods=40).repeat(3))
    result = sw.compare("y ~ x", data.assign(when=when), models=["ols"], time="when")
    assert len(result.plan.folds) == 5
    assert all(when[train].max() < when[test].min() for train, test in result.plan.folds)


@pytest.mark.parametrize(("n", "n_folds"), [(2000, 10), (2001, 5), (100_001, 1)])
def test_the_plan_scales_with_the_table(n, n_folds):
    x = np.random.default_rng(0).normal(size=(2, n))
    result = sw.compare("y ~ x", {"x": x[0], "y": x[0] + x[1]}, models=["ols"])
    assert len(result.plan.folds) == n_folds
    if n_folds == 1:  # the RMSE of m standard normal errors has a variance of 1 / 2m
        expected = pytest.approx(1 / np.sqrt(2 * 0.3 * n), rel=0.02)
    else:  # Nadeau and Bengio's error of the mean square, and the delta method
        y, squares = x[0] + x[1], []
        for train, test in result.plan.folds:
            line = np.polyfit(x[0, train], y[train], 1)
            squares.append(np.mean((y[test] - np.polyval(line, x[0, test])) ** 2))
        variance = np.var(squares, ddof=1) * (1 / n_folds + 1 / (n_folds - 1))
        expected = pytest.approx(np.sqrt(variance / np.mean(squares)) / 2, rel=0.002)
    assert result.table.loc["ols", "rmse_se"] == expected


def test_estimators_with_their_own_formula_or_from_scikit_learn(data):
    models = {"mine": sw.OLS("y ~ z"), "theirs": LinearRegression(), "ols": "ols"}
    result = sw.compare("y ~ x", data, models=models, repeats=2)
    assert result.table.loc["theirs", "rmse"] == pytest.approx(result.table.loc["ols", "rmse"])
    assert result.recommended == "theirs"
    with pytest.raises(sw.ShrinkwoodError, match="must predict y"):
        sw.compare("y ~ x", data, models={"other": sw.OLS("z ~ x")})


def test_subgroup_errors_add_up(data):
    result = sw.compare("y ~ x", data, models=["ols"])
    for column, n_groups in {"label": 2, "z": 4}.items():
        table = result.by(column)
        assert len(table) == n_groups
        assert np.average(table["mae"], weights=table["n"]) == pytest.approx(
            result.table.loc["ols", "mae"]
        )


def test_the_true_model_is_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = rng.random(2000) < 1 / (1 + np.exp(1 - x))
    table = sw.compare("y ~ x", pd.DataFrame({"x": x, "y": y}), models=["logit"]).calibration()
    assert len(table) == 10
    assert table["predicted"].is_monotonic_increasing
    assert table["observed"].mean() == pytest.approx(y.mean())  # the bins are of equal size
    assert (abs(table["observed"] - table["predicted"]) < 3 * table["std_error"]).all()


def test_roc_area_is_the_auc(data):
    result = sw.compare("label ~ x", data, models=["logit"])
    curve = result.roc()["yes"]
    assert np.trapezoid(curve, curve.index) == pytest.approx(
        result.table.loc["logit", "auc"], abs=0.01
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": ["lassso"]}, "Did you mean 'lasso'"),
        ({"models": ["pca"]}, "cannot be compared"),
        ({"models": ["logit"]}, "predicts classes"),
        ({"models": []}, "empty"),
        ({"task": "counts"}, "task"),
        ({"task": "count"}, "must be a count"),
        ({"cv": 5, "test_size": 0.2}, "not both"),
        ({"groups": "grp"}, "no column 'grp'"),
        ({"time": "label"}, "must hold numbers"),
    ],
)
def test_bad_requests_are_named(data, options, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        sw.compare("y ~ x", data, **options)


def test_split_is_stratified_grouped_or_by_time(data):
    table = data.assign(unit=np.arange(120) // 4, when=np.arange(120)[::-1])
    train, test = sw.split(table, stratify="label")
    assert sorted([*train.index, *test.index]) == list(range(120))
    assert len(test) == 36
    assert_allclose(test["label"].value_counts(), 0.3 * table["label"].value_counts(), atol=1)
    train, test = sw.split(table, groups="unit")
    assert not set(train["unit"]) & set(test["unit"])
    train, test = sw.split(pl.DataFrame(table.to_dict("list")), 0.25, time="when")
    assert sorted(test["when"]) == list(range(90, 120))


def test_bias_and_variance_of_polynomials_match_theory():
    def parabola(n, rng):
        x = rng.uniform(-1, 1, n)
        return pd.DataFrame({"x": x, "truth": 3 * x**2, "y": 3 * x**2 + rng.normal(size=n)})

    models = {1: sw.OLS("y ~ ."), 2: sw.OLS("y ~ poly(x, 2)")}
    table = sw.bias_variance(models, parabola, n=200, n_repeats=150, n_test=5000)
    assert_allclose(table["bias2"], [9 * 4 / 45, 0], atol=0.04)
    assert table.loc[2, "variance"] == pytest.approx(3 / 200, rel=0.2)
    assert_allclose(table["irreducible"], 1, atol=0.06)


def test_a_measure_that_the_family_names_reaches_every_table(monkeypatch):
    def bias(scorer, predicted):
        return scorer.mean(predicted - scorer.y)

    monkeypatch.setitem(MEASURES, "bias", Measure("Bias", bias, bias))
    monkeypatch.setattr(Gaussian, "measures", ("rmse", "bias"))
    result = sw.compare("lpsa ~ .", sw.datasets.load("prostate"), models=["ols"], cv=3)
    rows, by_svi = result.held_out(), result.by("svi")
    assert result.measures == ["rmse", "bias"]
    assert result.table.loc["ols", "bias"] == pytest.approx(
        rows.predicted.mean() - rows.observed.mean()
    )
    np.testing.assert_allclose(by_svi["bias"], by_svi["predicted"] - by_svi["observed"])
