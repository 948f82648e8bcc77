"""What a comparison skips or absorbs, by the shape of the table."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.estimator.registry import MODELS
from shrinkwood.evaluation.cross_validation import limits
from shrinkwood.evaluation.cross_validation.plan import make_plan


def wide(n, p):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p))
    return pd.DataFrame(X).add_prefix("x").assign(y=3 * X[:, 0] + random.normal(size=n))


def with_levels(n, *sizes):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=n), "w": random.uniform(1, 2, n)})
    data["y"] = data["x"] + random.normal(size=n)
    for name, size in zip("gh", sizes, strict=False):
        codes = random.permutation(n) % size
        data[name] = [f"l{code}" for code in codes]
        data["y"] += 3 * random.normal(size=size)[codes]
    return data


@pytest.mark.parametrize(
    ("n", "p", "n_folds"), [(300, 600, 10), (1_500, 700, 5), (5_000, 1_100, 1), (12_000, 450, 5)]
)
def test_a_wide_table_gets_fewer_folds(n, p, n_folds):
    sample = training_sample("y ~ .", wide(n, p), task=None)
    assert len(make_plan(sample, None, 1, None, 0).folds) == n_folds
    assert len(make_plan(sample, 3, 1, None, 0).folds) == 3


def test_a_wide_report_says_what_it_skipped(monkeypatch):
    for name in ("forest", "boosting", "tree"):
        cost = replace(MODELS[name].cost, most_cells=1e4)
        monkeypatch.setitem(MODELS, name, replace(MODELS[name], cost=cost))
    data = wide(40, 1_300)
    done = sw.report("y ~ .", data, cv=2)
    assert list(done.models) == ["baseline", "lasso", "ridge"]
    (finding,) = (f for f in json.loads(done.to_json())["findings"] if f["kind"] == "skipped")
    for words in ("Random forest", "Boosting", "1,300 predictors and 40 rows", "collinearity"):
        assert words in finding["message"] and words in done.html and words in repr(done)
    assert done.page.leading[0] == "x0"
    assert "forest was skipped" in repr(done.comparison)
    assert list(sw.compare("y ~ .", data, models=["tree"], cv=2).models) == ["tree"]


@pytest.mark.parametrize("task", ["regression", "count"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_absorbing_in_the_folds_predicts_as_dummies_do(monkeypatch, task, weights):
    data = with_levels(1_500, 110, 100)
    data.loc[::50, ["x", "g"]] = None
    if task == "count":
        data["y"] = np.random.default_rng(1).poisson(np.exp(2 + data["y"] / 10))
    name = "ols" if task == "regression" else "poisson"
    options = {"models": [name], "cv": 3, "task": task, "weights": weights}
    dummies = sw.compare("y ~ x + g + h", data, **options)
    monkeypatch.setattr(limits, "SIZES", replace(limits.SIZES, work_worth_absorbing=0))
    absorbed = sw.compare("y ~ x + g + h", data, **options)
    assert absorbed.state.cv_results.fitted[name][0].factors == ["g", "h"]
    pd.testing.assert_frame_equal(absorbed.held_out(name), dummies.held_out(name), rtol=1e-6)
    assert absorbed.table["width"].item() == pytest.approx(dummies.table["width"].item(), rel=0.03)
    np.testing.assert_allclose(absorbed.models[name].coef_, dummies.models[name].coef_)


def test_a_factor_in_an_interaction_keeps_its_dummies(monkeypatch):
    monkeypatch.setattr(limits, "SIZES", replace(limits.SIZES, work_worth_absorbing=0))
    sample = training_sample("y ~ x * g + h", with_levels(600, 110, 100), task=None)
    assert limits.factors_to_absorb(sample) == ["h"]


def test_a_report_takes_many_levels_as_fixed_effects():
    data = with_levels(5_000, 400, 300)
    done = sw.report("y ~ x + g + C(h)", data, models=["baseline", "ols"], cv=3)
    assert done.result["recommended"] == "ols"
    assert sorted(done.page.leading) == ["g", "h", "x"]
    assert "absorbed as fixed effects" in done.html
    classical = done.comparison.state.classical.model
    assert classical.coef_ == pytest.approx(done.model.coef_[:1])


def test_levels_that_separate_the_classes_skip_the_plain_logit():
    data = with_levels(400, 120).assign(y=lambda rows: rows["y"] > 0)
    sample = training_sample("y ~ x + g", data, task=None)
    lacking = (data.groupby("g")["y"].nunique() == 1).sum()
    assert f"{lacking} lack a class" in limits.why_skip_plain(sample)
    assert "logit" in sw.compare("y ~ x + g", data, models=["logit"], cv=2).models


def test_an_ordered_logit_is_skipped_only_for_levels_at_one_end():
    data = with_levels(2_400, 120)
    for column, is_skipped in (("x", False), ("y", True)):
        ranked = data.assign(y=pd.qcut(data[column], [0, 0.45, 0.46, 1], labels=list("cab")))
        sample = training_sample("y ~ g", ranked, task=None)
        assert limits.why_skip_plain(sample)
        assert bool(limits.why_skip("ordinal", sample, 0)) == is_skipped


def test_a_forest_of_numbers_is_scored_with_half_its_trees_and_kept_whole():
    data = with_levels(1_100, 5)
    for formula, n_scored in (("y ~ x + g", 100), ("I(y > 0) ~ x + g", 200)):
        result = sw.compare(formula, data, models=["forest"], cv=2)
        assert result.state.cv_results.fitted["forest"][0].n_trees == n_scored
        assert result.models["forest"].n_trees == 200


def test_each_row_of_a_long_table_is_scored_once_as_a_training_row():
    data = with_levels(3_000, 5)
    result = sw.compare("y ~ x + g", data, models=["ols"])
    folds, squares = result.plan.folds, []
    for (train, _), (_, rows) in zip(folds, [*folds[1:], folds[0]], strict=True):
        fit = sw.OLS("y ~ x + g").fit(data.iloc[train])
        squares += list((data["y"].iloc[rows] - fit.predict(data.iloc[rows])) ** 2)
    assert result.table["train_rmse"].item() == pytest.approx(np.sqrt(np.mean(squares)))
