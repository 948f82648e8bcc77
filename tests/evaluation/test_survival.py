"""Censored times in comparisons, reports and the tools, against naive twins and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.estimator.follow_up import FollowUp

FORMULA = "Surv(week, arrest) ~ fin + age + prio"


@pytest.fixture(scope="module")
def data():
    return sw.datasets.load("recidivism")


@pytest.fixture(scope="module")
def result(data):
    return sw.compare(FORMULA, data, cv=4)


def simulated(n, seed=0):
    """Exponential times whose log hazard is x + |z|, a third of them censored at random."""
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, n))
    hazard = np.exp(x + np.abs(z) - 1)
    time, leaves = random.exponential(1 / hazard), random.exponential(3, n)
    columns = {"t": np.minimum(time, leaves), "e": time <= leaves, "x": x, "z": z, "noise": noise}
    return pd.DataFrame(columns), time, hazard


def test_the_weighted_brier_score_is_that_of_the_uncensored_times():
    table, time, hazard = simulated(40_000)
    sample = training_sample("Surv(t, e) ~ x", table, task="survival")
    follow_up = FollowUp.of(sample)
    survival = np.exp(-np.outer(hazard, follow_up.times))
    found = follow_up.brier(sample, np.column_stack([hazard, survival]))
    truth = np.mean(((time[:, None] > follow_up.times) - survival) ** 2)
    assert found.mean() == pytest.approx(truth, rel=0.01)


def test_censoring_at_the_end_of_the_study_needs_no_weights(data):
    model, times = sw.Cox(FORMULA).fit(data), np.linspace(0, 52, 33)[1:]
    is_free = (data["week"].to_numpy()[:, None] > times) | (data[["arrest"]].to_numpy() == 0)
    squares = (is_free - model.predict_survival(data, times).to_numpy()) ** 2
    scores = sw.evaluate(model, data).iloc[0]
    assert_allclose(scores[["brier", "concordance"]], [squares.mean(), model.score(data)])


def test_the_line_up(result, data):
    assert list(result.table.index) == ["baseline", "cox", "lasso", "ridge", "boosting"]
    assert result.table["failure"].isna().all()
    assert result.measures == ["brier", "concordance"]
    assert result.table.loc["baseline", "concordance"] == pytest.approx(0.5)
    curve = sw.kaplan_meier("Surv(week, arrest) ~ 1", data).survival_at([10, 52])["survival"]
    assert_allclose(result.models["baseline"].predict_survival(data[:1], [10, 52]).iloc[0], curve)


def test_calibration_and_subgroups_add_up_to_the_share_arrested(result, data):
    bins = result.calibration("cox")
    assert np.average(bins["observed"], weights=bins["n"]) == pytest.approx(114 / 432)
    assert_allclose(result.by("fin")["observed"], data.groupby("fin")["arrest"].mean())
    assert (result.held_out()["event"] == data["arrest"]).all()


def test_the_unit_of_time_changes_nothing(data):
    tables = (data, data.assign(week=data["week"] * 1e7))
    weeks, ticks = (sw.compare(FORMULA, variant, models=["baseline", "cox"]) for variant in tables)
    assert_allclose(weeks.table["brier"], ticks.table["brier"])
    assert weeks.recommended == ticks.recommended == "cox"


def test_other_models_are_refused_by_name(data):
    failures = sw.compare(FORMULA, data, models=["cox", "ols", "ensemble"], cv=2).table["failure"]
    assert failures[["ols", "ensemble"]].str.contains("censored times").all()


def test_boosting_finds_the_curve_that_cox_misses():
    (table, *_), (new, _, hazard) = simulated(3000), simulated(3000, seed=1)
    boosted, cox = (kind("Surv(t, e) ~ .").fit(table) for kind in (sw.BoostingSurvival, sw.Cox))
    errors = [
        np.abs(model.predict_survival(new, 1.0)[1.0] - np.exp(-hazard)).mean()
        for model in (boosted, cox)
    ]
    assert errors[0] < 0.05 < 0.1 < errors[1]
    assert list(sw.importance(boosted, new).index) == ["x", "z", "noise"]
    assert sw.partial_dependence(boosted, new, "z", grid=[-2, 0, 2])["prediction"].idxmin() == 0
    reasons = sw.explain(boosted, new[:5], data=table[:50])
    assert_allclose(reasons.drop(columns="prediction").sum(axis=1), boosted.predict(new[:5]))


@pytest.mark.parametrize("extra", ["", " + strata(wexp)", " + offset(age / 20)"])
def test_boosted_stumps_converge_to_cox(data, extra):
    formula = f"Surv(week, arrest) ~ fin{extra}"
    settings = {"early_stopping": False, "n_trees": 200, "learning_rate": 0.3}
    boosted = sw.BoostingSurvival(formula, **settings).fit(data)
    cox = sw.Cox(formula).fit(data)
    assert_allclose(
        *(variant.predict_survival(data, [20, 52]) for variant in (boosted, cox)), rtol=1e-5
    )
    deviance = boosted.loss_curve_["training"].iloc[-1] * len(data)
    assert deviance == pytest.approx(cox.fit_stats()["deviance"])


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_no_penalty_is_cox(data, ties, tmp_path):
    formula, counts = f"{FORMULA} + strata(wexp)", 1 + np.arange(len(data)) % 3
    lasso = sw.Lasso(formula, family="cox", lam=0, ties=ties).fit(data, sample_weight=counts)
    cox = sw.Cox(formula, ties=ties).fit(data.loc[data.index.repeat(counts)])
    assert_allclose(lasso.coef_, cox.coef_, rtol=1e-6)
    sw.save(lasso, tmp_path / "lasso.swm")
    loaded = sw.load(tmp_path / "lasso.swm")
    assert_allclose(
        *(variant.predict_survival(data, [20, 52]) for variant in (loaded, cox)), rtol=1e-6
    )


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
def test_a_wide_fit_meets_the_conditions_of_optimality(l1_ratio):
    table = simulated(80)[0]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(80, 300))).add_prefix("n")
    table = table.join(noise)
    model = sw.ElasticNet("Surv(t, e) ~ .", family="cox", lam=0.1, l1_ratio=l1_ratio).fit(table)
    X, time = table.iloc[:, 2:].to_numpy(), table["t"].to_numpy()
    slopes, X = model.coef_ * X.std(axis=0), X / X.std(axis=0)
    at_risk = (time >= time[table["e"], None]) * np.exp(X @ slopes)
    score = (X[table["e"]] - at_risk @ X / at_risk.sum(axis=1, keepdims=True)).sum(axis=0) / 80
    pull = score - 0.1 * (1 - l1_ratio) * slopes
    assert_allclose(pull[slopes != 0], 0.1 * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-6)
    assert (np.abs(pull) < 0.1 * l1_ratio + 1e-6).all()


def test_ties_is_for_cox_alone(data):
    with pytest.raises(sw.ShrinkwoodError, match="only to family='cox'"):
        sw.Lasso("week ~ age", ties="breslow").fit(data)


def censoring(formula, table):
    findings = sw.compare(formula, table, models=["baseline"], cv=2).findings
    return findings.loc[findings["kind"] == "censoring", "message"].tolist()


def test_a_duration_behind_a_yes_or_no_gets_its_formula(data):
    assert censoring("arrest ~ .", data)[0].endswith("Surv(week, arrest) ~ .")
    free = data.assign(arrest=data["arrest"].map({0: "free", 1: "caught"}))
    suggested = censoring("arrest ~ age + week", free)[0].split("formula ")[-1]
    assert suggested == 'Surv(week, arrest == "caught") ~ age'
    assert sw.Cox(suggested).fit(free).fit_stats()["n_events"] == 114
    assert not censoring("fin ~ .", data)
    assert not censoring("arrest ~ age", data.drop(columns="week"))


@pytest.mark.parametrize(
    ("lang", "phrase"), [("en", "Are the hazards proportional?"), ("fr", "Score de Brier intégré")]
)
def test_the_report(data, lang, phrase):
    done = sw.report("Surv(week, arrest) ~ .", data, models=["cox"], lang=lang, by="race")
    assert phrase in done.html
    # R's cox.zph finds the same two terms.
    assert [(f["kind"], f["terms"]) for f in done.result["findings"]] == [
        ("nonproportional", ["age", "wexp"])
    ]
    assert done.result["task"] == "survival"
    assert "brier" in done.to_json()


def test_predict_writes_survival_at_the_times(result, data, tmp_path):
    from typer.testing import CliRunner

    from shrinkwood.cli import app

    model, path, output = result.models["boosting"], tmp_path / "m.swm", tmp_path / "out.csv"
    sw.save(model, path)
    arguments = ["predict", str(path), "recidivism", "--times", "26,52", "-o", str(output)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    written = pd.read_csv(output)[["survival_26", "survival_52"]]
    assert_allclose(written, model.predict_survival(data, [26, 52]))


def test_a_report_with_strata_weights_and_groups(data):
    table = data.assign(weight=1 + data["paro"], cell=np.arange(len(data)) // 4)
    roles = {"weights": "weight", "groups": "cell"}
    done = sw.report(f"{FORMULA} + strata(wexp)", table, models=["cox"], cv=3, **roles)
    for phrase in ("clustered by", "scaled to a mean of 1", "Each coefficient over time"):
        assert phrase in done.html
