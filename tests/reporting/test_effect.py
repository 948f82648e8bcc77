"""The page for a treatment's effect."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app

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
    done = sw.report("y ~ .", data, treatment="d", cost=1, **QUICK)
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
