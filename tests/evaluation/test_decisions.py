"""Decisions from held-out probabilities, against counts by hand and other libraries."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.language import speaking
from shrinkwood.reporting.decisions import decision_record, decision_section
from shrinkwood.reporting.page import Picture


def people(seed=0, n=600, shift=0.0):
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b", "c"], n, p=[0.55, 0.4, 0.05])
    x = rng.normal(size=n) + shift * (group == "b")
    y = np.where(rng.random(n) < special.expit(1.5 * x - 0.5), "ill", "well")
    table = {"x": x, "g": group, "y": y, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(table, rng.permutation(n) + 1000)


FORMULA = "C(y, ref='well') ~ x"


def compared(data, **options):
    return sw.compare(FORMULA, data, models=["logit"], cv=4, n_jobs=1, **options)


@pytest.fixture(scope="module")
def result():
    return compared(people())


def test_held_out_classes_line_up_with_the_table(result):
    rows, data = result.held_out(), people()
    assert rows.index.equals(data.index)
    assert (rows["observed"] == data["y"]).all()
    assert ((rows["predicted"] == "ill") == (rows["probability_ill"] > 0.5)).all()
    loss = metrics.log_loss(rows["observed"], rows[["probability_ill", "probability_well"]])
    assert loss == pytest.approx(result.table.loc["logit", "log_loss"])


def test_rates_are_counts_with_wilson_intervals(result):
    table, rows = result.decision(0.3, by="g"), result.held_out().join(people()["g"])
    assert list(table.index) == ["all", "a", "b", "c"]
    assert table["uncertain"].tolist() == [False, False, False, True]
    for name, group_rows in [("all", rows), *rows.groupby("g")]:
        ill, flagged = group_rows["observed"] == "ill", group_rows["probability_ill"] >= 0.3
        (tn, fp), (fn, tp) = metrics.confusion_matrix(ill, flagged)
        row = table.loc[name]
        assert row["n"] == len(group_rows)
        assert row["false_negatives"] == pytest.approx(fn / len(group_rows))
        counts = {
            "flagged": (tp + fp, len(group_rows)),
            "false_positive_rate": (fp, fp + tn),
            "false_negative_rate": (fn, fn + tp),
            "precision": (tp, tp + fp),
        }
        for key, (k, n) in counts.items():
            expected = [k / n, *stats.binomtest(k, n).proportion_ci(method="wilson")]
            found = row[[key, f"{key}_low", f"{key}_high"]].astype(float)
            assert_allclose(found, expected, atol=1e-12)


def test_costs_set_the_threshold_and_weights_count():
    data = people()
    result = compared(data, weights="w")
    row, rows = result.decision(costs=(1, 4)).loc["all"], result.held_out()
    ill, flagged = rows["observed"] == "ill", rows["probability_ill"] >= 0.2
    paid = [(flagged & ~ill) + 4.0 * (~flagged & ill), ~ill, 4 * ill]
    expected = [0.2, *np.average(paid, axis=1, weights=data["w"])]
    keys = ["threshold", "cost", "cost_flag_all", "cost_flag_none"]
    assert_allclose(row[keys].astype(float), expected)
    curve = result.thresholds(costs=(1, 4)).loc["all"]
    assert_allclose(curve.loc[[0.2, 0, 1], "cost"], expected[1:])


def test_repeats_and_copies_within_groups_do_not_narrow_the_intervals(result):
    def width(of):
        row = of.decision().loc["all"]
        return row["false_positive_rate_high"] - row["false_positive_rate_low"]

    copies = pd.concat([people().reset_index(names="person")] * 4)
    assert width(compared(people(), repeats=3)) == pytest.approx(width(result), rel=0.1)
    assert width(compared(copies, groups="person")) == pytest.approx(width(result), rel=0.1)


def test_each_threshold_of_the_roc_curve_gives_its_rate(result):
    rows = result.held_out()
    well = rows.loc[rows["observed"] == "well", "probability_ill"].to_numpy()
    for rate, threshold in result.roc()["threshold"].items():
        assert rate - 1 / len(well) < np.mean(well >= threshold) <= rate + 1e-12


def test_flagging_nobody_has_no_precision_and_still_makes_a_page(result):
    record = json.loads(json.dumps(decision_record(result, "g", 1.0, None), allow_nan=False))
    assert (record["flagged"], record["precision"]) == (0, None)
    assert [group["group"] for group in record["groups"]] == ["a", "b", "c"]
    with speaking("fr"):
        section = decision_section(result, "g", 1.0, None)
    assert section.title == "Décisions"
    assert sum(isinstance(block, Picture) for block in section.blocks) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 50}, "between 0 and 1"),
        ({"threshold": 0.2, "costs": (1, 2)}, "not both"),
        ({"costs": 3}, "two numbers"),
        ({"costs": (1, 0)}, "above 0"),
        ({"by": "gg"}, "gg"),
    ],
)
def test_bad_requests(result, options, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        result.decision(**options)


def test_a_decision_needs_two_classes():
    with pytest.raises(sw.ShrinkwoodError, match="holds numbers"):
        sw.compare("w ~ x", people(), models=["ols"], cv=2).decision()


def test_a_saved_model_keeps_its_threshold(tmp_path):
    data, model, out = (str(tmp_path / name) for name in ("people.csv", "m.swm", "out.csv"))
    people().to_csv(data, index=False)
    options = ["--positive", "ill", "--costs", "1,4", "-m", "logit", "--cv", "3", "--save", model]
    page = ["-o", str(tmp_path / "page.html"), "--json", "-"]
    done = CliRunner().invoke(app, ["report", data, "y ~ x", *options, *page])
    assert json.loads(done.stdout)["decision"]["threshold"] == 0.2
    assert CliRunner().invoke(app, ["predict", model, data, "-o", out]).exit_code == 0
    rows = pd.read_csv(out)
    assert rows["probability_ill"].between(0.2, 0.5).any()
    assert ((rows["prediction"] == "ill") == (rows["probability_ill"] >= 0.2)).all()
    assert (sw.load(model).predict(people()) == rows["prediction"]).all()
    accuracy = sw.evaluate(sw.load(model), people())["accuracy"].item()
    assert accuracy == pytest.approx((rows["prediction"] == rows["y"]).mean())


def test_the_brier_score_of_two_classes_is_the_usual_one():
    data = people()
    ill = data["y"] == "ill"
    forest = sw.ForestClassifier("y ~ x", n_trees=60).fit(data)
    usual = metrics.brier_score_loss(ill, forest.oob_prediction_[:, 0])
    assert forest.oob_loss_ == pytest.approx(usual)
    # A stump, or a vote of most rows, answers with the base rate.
    variance = ill.mean() * (1 - ill.mean())
    tree = sw.TreeClassifier("y ~ w").fit(data)
    assert tree.pruning_path_["cv_mean"].iloc[-1] == pytest.approx(variance, rel=0.02)
    training = sw.plot.pruning(tree).axes[0].lines[0].get_ydata()
    assert np.max(training) == pytest.approx(variance)
    knn = sw.KNNClassifier("y ~ w", k=[200, 300]).fit(data)
    assert_allclose(knn.tuning_["cv_mean"], variance, rtol=0.03)
