"""Validation on another table: calibration, predictions from elsewhere, decisions and figures."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics

import shrinkwood as sw

DATA = sw.datasets.load("recidivism")
TRAIN, TEST = DATA[::2], DATA[1::2]
FIGURES = [sw.plot.roc, sw.plot.calibration, sw.plot.thresholds, sw.plot.decision_curve]


@pytest.fixture(scope="module")
def logit():
    return sw.GLM("arrest ~ age + prio").fit(TRAIN)


@pytest.fixture(scope="module")
def cox():
    return sw.Cox("Surv(week, arrest) ~ age + prio").fit(TRAIN)


def followed(rng, n, hazard_ratio=1.0, competing=0.0):
    """With each row's true risk by time 1, had its hazard not been multiplied."""
    hazard = 0.5 * np.exp(rng.normal(size=n))
    rates = np.c_[np.full(n, 0.7), hazard_ratio * hazard, np.full(n, competing + 1e-12)]
    times, total = rng.exponential(1 / rates), hazard + competing
    risk = hazard / total * -np.expm1(-total)
    return pd.DataFrame({"t": times.min(axis=1), "cause": times.argmin(axis=1), "risk": risk})


def test_clinicians_measures_are_the_counts_of_the_confusion_matrix(logit):
    flagged = logit.predict_proba(TEST)[:, 1] >= 0.3
    tn, fp, fn, tp = metrics.confusion_matrix(TEST["arrest"], flagged).ravel()
    expected = {
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "ppv": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "net_benefit": (tp - fp * 0.3 / 0.7) / len(TEST),
        "accuracy": (tp + tn) / len(TEST),
        "sensitivity_se": np.sqrt(tp * fn / (tp + fn) ** 3),
    }
    given = sw.evaluate(logit, TEST, threshold=0.3)
    assert_allclose(given.iloc[0][list(expected)], list(expected.values()))
    pd.testing.assert_frame_equal(sw.evaluate(logit.with_threshold(0.3), TEST), given)
    x, y = sw.plot.decision_curve(logit, TEST).axes[0].lines[0].get_data()
    assert_allclose(y[x == 0.3], expected["net_benefit"])


def test_a_comparison_names_its_rates_as_clinicians_do():
    result = sw.compare("arrest ~ age + prio", DATA, models=["logit"], repeats=1)
    rows, names = (
        result.held_out("logit"),
        ["sensitivity", "specificity", "ppv", "npv", "net_benefit"],
    )
    expected = sw.evaluate("probability_1", rows, "observed", threshold=0.25).iloc[0][names]
    assert_allclose(result.decision(0.25, model="logit").iloc[0][names].astype(float), expected)
    curves = result.thresholds(model="logit").loc[("all", 0.25)]
    assert_allclose(curves[names], expected)
    assert_allclose(curves["net_benefit_flag_all"], (DATA["arrest"].mean() - 0.25) / 0.75)


def test_predictions_score_as_their_model_does(logit, cox):
    both, expected = logit.predict_proba(TEST), sw.evaluate(logit, TEST).to_numpy()
    chance, answers = both[:, 1], TEST["arrest"].map({0: "no", 1: "yes"})
    for arguments in [
        (chance, TEST, "arrest"),
        (both, TEST, TEST["arrest"]),
        (chance.tolist(), answers),
        ("p", TEST.assign(p=chance), "I(arrest == 1)"),
        (pd.DataFrame(both[:, ::-1], TEST.index, ["yes", "no"]), None, answers),
    ]:
        assert_allclose(sw.evaluate(*arguments), expected, atol=1e-9)
    assert_allclose(
        sw.evaluate({"ours": logit, "theirs": chance}, TEST, "arrest"), expected[[0, 0]]
    )
    risk = 1 - cox.predict_survival(TEST, 40)
    for y in ("Surv(week, arrest)", TEST[["week", "arrest"]]):
        scores = sw.evaluate(risk, TEST, y, time=40, threshold=0.2)
        assert_allclose(scores, sw.evaluate(cox, TEST, time=40, threshold=0.2)[scores.columns])


def test_rows_without_a_prediction_or_a_response_are_left_out():
    scores = sw.evaluate([1, np.nan, 3, 4, 9], y=[1, 2, None, 6, 7]).iloc[0]
    assert_allclose(scores[["n", "mae"]], [3, 4 / 3])


def test_before_any_censoring_a_horizon_makes_two_classes(cox):
    risk, names = 1 - cox.predict_survival(TEST, 30)[30], ["mse", "auc", "observed", "npv"]
    names += [f"{name}_se" for name in names]
    expected = sw.evaluate(risk, TEST, "I(week <= 30 & arrest == 1)", threshold=0.15)
    assert_allclose(sw.evaluate(cox, TEST, time=30, threshold=0.15)[names], expected[names])


def test_a_known_miscalibration_is_recovered():
    rng = np.random.default_rng(0)
    lp = rng.normal(size=5000)
    y = rng.random(5000) < expit(lp)
    counts = pd.DataFrame({"x": lp, "y": rng.poisson(np.exp(lp / 2))})
    poisson = sw.GLM("y ~ x", family="poisson").fit(counts)
    doubled = followed(rng, 5000, hazard_ratio=2)
    for scores, name, truth in [
        (sw.evaluate(expit(2 * lp), y), "slope", 0.5),
        (sw.evaluate(expit(lp - 1), y), "intercept", 1),
        (sw.evaluate(poisson, counts.assign(y=3 * counts["y"])), "intercept", np.log(3)),
        (sw.evaluate("risk", doubled, "Surv(t, cause)", time=1), "intercept", np.log(2)),
    ]:
        value, std_error = scores.iloc[0][[f"calibration_{name}", f"calibration_{name}_se"]]
        assert abs(value - truth) < 3 * std_error < 0.15


@pytest.mark.parametrize("competing", [0.0, 0.8])
def test_true_risks_are_calibrated_within_their_standard_errors(competing):
    rng = np.random.default_rng(1)
    tables = (followed(rng, 400, competing=competing) for _ in range(30))
    scores = pd.concat(sw.evaluate("risk", rows, "Surv(t, cause)", time=1) for rows in tables)
    for name, truth in [("calibration_slope", 1), ("calibration_intercept", 0)]:
        z = (scores[name] - truth) / scores[f"{name}_se"]
        assert abs(z.mean()) < 0.6 and 0.65 < z.std() < 1.35


def test_copies_within_a_cluster_add_no_precision():
    copies = pd.concat([TEST.assign(person=TEST.index)] * 4)
    model = sw.GLM("arrest ~ age + prio", cluster="person").fit(TRAIN.assign(person=TRAIN.index))
    errors = [sw.evaluate(model, rows).filter(regex="^(cal|auc).*_se") for rows in (TEST, copies)]
    assert_allclose(*errors, rtol=0.15)


def test_certainties_and_constants_have_what_calibration_they_can():
    y = [0, 0, 1, 0, 1, 1]
    assert np.isfinite(sw.evaluate([0, 0.6, 0.4, 1, 0.7, 1], y).filter(like="calibration")).all(
        axis=None
    )
    constant = sw.evaluate([0.25] * 6, y).iloc[0]
    assert np.isnan(constant["calibration_slope"])
    assert_allclose(constant["calibration_intercept"], np.log(3))


@pytest.mark.parametrize("draw", FIGURES)
def test_figures_of_a_model_are_those_of_its_predictions(draw, logit, cox):
    def lines(figure):
        pyplot.close(figure)
        return np.concatenate([line.get_xydata() for ax in figure.axes for line in ax.lines])

    chance, risk = logit.predict_proba(TEST)[:, 1], 1 - cox.predict_survival(TEST, 40)
    assert_allclose(lines(draw(logit, TEST)), lines(draw(chance, TEST, "arrest")))
    of_risks = draw(risk, TEST, "Surv(week, arrest)", time=40)
    assert_allclose(lines(draw(cox, TEST, time=40)), lines(of_risks))
    for wrong in [(logit,), (sw.OLS("age ~ prio").fit(TRAIN), TEST), (sw.PCA(), TEST)]:
        with pytest.raises(sw.ShrinkwoodError):
            draw(*wrong)


def test_the_roc_curve_of_a_table_has_its_auc(logit):
    x, y = sw.plot.roc(logit, TEST).axes[0].lines[1].get_data()
    area = metrics.roc_auc_score(TEST["arrest"], logit.predict_proba(TEST)[:, 1])
    assert_allclose(np.trapezoid(y, x), area, atol=0.003)


HALF = np.full(len(TEST), 0.5)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((HALF, TEST), {}, "what was observed"),
        ((HALF[1:], TEST, "arrest"), {}, "one for each row"),
        ((100 * HALF, TEST, "arrest"), {}, "must be probabilities"),
        ((TEST["fin"].map({0: "no", 1: "yes"}), TEST, "arrest"), {}, "must be numbers"),
        ((np.c_[HALF, HALF / 2], TEST, "arrest"), {}, "add up to 1"),
        ((np.c_[HALF, HALF], TEST, "age"), {}, "2 columns"),
        ((pd.Series(HALF, TEST.index[::-1]), TEST, "arrest"), {}, "another order"),
        ((HALF, TEST, "Surv(week, arrest)"), {}, "Say which"),
        ((HALF, TEST, "Surv(week, arrest)"), {"time": 60}, "No row of this table"),
        ((HALF, TEST, "arrest"), {"time": 10}, "censored times"),
        ((HALF, TEST, "arrest"), {"level": 0.9}, "no intervals"),
        ((HALF, TEST, "age"), {"threshold": 0.2}, "two classes"),
    ],
)
def test_bad_predictions_are_refused(arguments, options, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.evaluate(*arguments, **options)


def test_no_risk_is_checked_beyond_the_models_follow_up(cox):
    longer = TEST.assign(week=2 * TEST["week"])
    assert sw.evaluate(cox, longer)["time"].item() == 52
    with pytest.raises(sw.ShrinkwoodError, match="No training row was followed"):
        sw.evaluate(cox, longer, time=60)
