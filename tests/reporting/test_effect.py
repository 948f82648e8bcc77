"""The page for a treatment's effect."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.reporting.effect_sections import effects_table
from shrinkwood.reporting.naming import share, signed

QUICK = {"learner": "ols", "repeats": 1}
MARKUP = "<b>$x^{2$</b>"


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 600
    x, z = random.normal(size=(2, n))
    d = random.random(n) < 1 / (1 + np.exp(-0.7 * x))
    y = 2 * x + 2 * d + random.normal(size=n)
    columns = {"x": x, MARKUP: z, "d": np.where(d, "oui", "non"), "y": y}
    return pd.DataFrame(columns)


def test_the_page_gives_dml_beside_the_plain_estimates(data):
    done = sw.report("y ~ .", data, treatment="d", cost=1, goal="raise", **QUICK)
    result = json.loads(done.to_json())
    expected = sw.DML("y ~ .", treatment="d", **QUICK).fit(data).average_effect()
    assert {name: result["effect"][name] for name in expected.index} == expected.to_dict()
    rows = {row["name"]: row for row in result["models"]}
    assert list(rows) == ["raw", "ols", "dml", "causal-forest"]
    for name, formula in {"raw": "y ~ d", "ols": "y ~ ."}.items():
        plain = sw.OLS(formula, se="hc1").fit(data).coef_table().loc["d[T.oui]"]
        assert rows[name]["estimate"] == pytest.approx(plain["estimate"])
        assert rows[name]["std_error"] == pytest.approx(plain["std_error"])
    anchors = [section.anchor for section in done.page.sections]
    assert anchors[:5] == ["estimates", "balance", "sensitivity", "groups", "rule"]
    assert "raises y" in done.page.headline
    assert MARKUP not in done.html
    assert done.html.count("<figure") == 5


def test_without_full_overlap_the_page_is_about_the_treated(data):
    partial = data.assign(d=data["d"].where(data[MARKUP] < 0.3, "non"))
    done = sw.report("y ~ .", partial, treatment="d", **QUICK)
    assert done.result["effect"]["target"] == "treated"
    assert done.result["effect"]["policy"] is None
    assert done.result["findings"][0]["kind"] == "no_overlap"
    with pytest.raises(sw.ShrinkwoodError, match="overlap"):
        sw.report("y ~ .", partial, treatment="d", target="all", **QUICK)


def test_a_dose_with_clusters_and_an_outcome_of_classes(data):
    rows = data.assign(y=np.where(data["y"] > 1, "high", "low"), site=np.arange(600) // 10)
    done = sw.report("y ~ .", rows, treatment="x", cluster="site", positive="low", by="d", **QUICK)
    assert "lowers P(y = low)" in done.page.headline
    assert list(done.result["effect"]["groups"]) == ["d"]


def test_no_rule_is_given_until_a_goal_is(data):
    done = sw.report("y ~ x", data, treatment="d", **QUICK)
    assert done.result["effect"]["policy"] is None
    assert "The aim is" not in done.html
    assert "--goal" in done.html


def test_a_control_with_many_gaps_is_kept_and_imputed(data):
    done = sw.report("y ~ .", data.assign(x=data["x"][::3]), treatment="d", **QUICK)
    assert [row["n"] for row in done.result["models"]] == [200, 200, 600, 200, 200]
    assert done.result["effect"]["conf_low"] < 2 < done.result["effect"]["conf_high"]


def schools(n_schools=30):
    random = np.random.default_rng(0)
    school = np.repeat(np.arange(n_schools), 12)
    level, (x, shock, noise) = (
        random.normal(size=n_schools)[school],
        random.normal(size=(3, len(school))),
    )
    columns = {"school_id": 100 + school, "x": x, "d": school % 2, "dose": level + shock}
    return pd.DataFrame(columns | {"y": level + noise / 2})


def test_repeated_units_are_clustered_unless_declared_independent():
    rows = schools().drop(columns="dose")
    for options, cluster in ({}, "school_id"), ({"independent": True}, None):
        done = sw.report("y ~ x", rows, treatment="d", **options, **QUICK)
        expected = sw.DML("y ~ x", treatment="d", cluster=cluster, **QUICK).fit(rows)
        assert done.result["effect"]["std_error"] == expected.average_effect()["std_error"]
        assert ("independent=True" in done.html) == bool(cluster)
        assert ("cluster=" in done.html) == bool(cluster)
    with pytest.raises(sw.ShrinkwoodError, match=r"too few clusters.*independent=True"):
        sw.report("y ~ x", schools(8), treatment="d", **QUICK)


@pytest.mark.parametrize("formula", ["y ~ . - d", "y ~ x | school_id", "y ~ x + C(school_id)"])
def test_units_among_the_controls_are_controlled_for(formula):
    done = sw.report(formula, schools(), treatment="dose", **QUICK)
    rows = {row["name"]: row for row in done.result["models"]}
    assert rows["raw"]["conf_low"] > 0
    assert all(abs(rows[name]["estimate"]) < 0.09 for name in ("ols", "dml"))
    assert done.page.headline.startswith("Within units")


def test_a_dose_says_which_average_it_is():
    x, dose, noise = np.random.default_rng(0).normal(size=(3, 800))
    rows = pd.DataFrame({"x": x > 0, "dose": dose * np.where(x > 0, 3, 0.5)})
    rows["y"] = np.where(x > 0, 1, -3) * rows["dose"] + noise
    done = sw.report("y ~ x", rows, treatment="dose", **QUICK)
    kinds = [finding["kind"] for finding in done.result["findings"]]
    assert "weighted by the variance of dose" in done.html
    assert "over all rows:" not in done.html
    assert "weighted_effect" in kinds
    assert "methods_disagree" not in kinds


def test_years_and_absent_levels_are_written_plainly(data):
    rows = data.assign(year=2000 + data.index % 12, kind=np.where(data.index % 7, "a", "b"))
    rows.loc[rows.index[rows["d"] == "oui"][:9], "kind"] = "c"
    done = sw.report("y ~ x + year + kind", rows, treatment="d", by="year", lang="fr", **QUICK)
    assert "2000 à 2002" in done.html
    assert done.result["effect"]["groups"]["year"][0]["group"] == "2000 to 2002"
    assert done.model.balance().loc["kind = c", "mean_baseline"] == 0


def test_options_of_a_comparison_are_refused(data):
    with pytest.raises(sw.ShrinkwoodError, match=r"cannot use.*models"):
        sw.report("y ~ x", data, treatment="d", models=["ols"])


def test_the_command_writes_the_page_in_french(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("data.csv", index=False)
    options = "--treatment d --lang fr --repeats 1 --goal lower --json out.json --save dml.swm"
    result = CliRunner().invoke(app, ["report", "data.csv", "y ~ x", *options.split()])
    assert result.exit_code == 0, result.output
    effect = json.loads((tmp_path / "out.json").read_text("utf-8"))["effect"]
    assert effect["conf_low"] < 2 < effect["conf_high"]
    assert sw.load("dml.swm").average_effect()["estimate"] == effect["estimate"]
    assert "Qui traiter" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("by", [["sex"], ["sex", "site"]])
def test_groups_may_be_given_as_a_list_of_columns(data, by):
    data = data.assign(sex=[*"FM"] * 300, site=[*"aab"] * 200)
    done = sw.report("y ~ x", data, treatment="d", by=by, **QUICK)
    groups = json.loads(done.to_json())["effect"]["groups"][" / ".join(by)]
    sizes = data.value_counts(by).to_dict()
    assert {tuple(row["group"].split(" / ")): row["n"] for row in groups} == sizes


def test_a_figure_that_rounds_to_zero_has_no_sign():
    effect = {"estimate": [0.25], "std_error": 0.13, "conf_low": -0.0002, "conf_high": 0.5}
    assert effects_table("", pd.DataFrame(effect)).rows[0][-1] == "0.000 to 0.500"
    changes = [signed(share(change)) for change in (-0.0001, 0.0001, 0.02, -0.02)]
    assert changes == ["0.0%", "0.0%", "+2.0%", "−2.0%"]
