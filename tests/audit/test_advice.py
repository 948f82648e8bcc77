"""Each test does what a finding says, with the finding's own words, and the finding goes."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.language import speaking
from tests.audit.test_findings import as_classes, clean, noise


def messages(formula, table, models=("ols",), **options):
    findings = sw.compare(formula, table, models=list(models), cv=3, n_jobs=1, **options).findings
    assert findings["kind"].is_unique
    return dict(zip(findings["kind"], findings["message"], strict=True))


def ending(message):
    return re.search(r" (?:with|par)( - .*)$", message)[1]


@pytest.mark.parametrize("lang", ["en", "fr"])
@pytest.mark.parametrize("right", [".", "b + `an age`"])
def test_a_spline_mends_the_shape(right, lang):
    table = clean().eval("y = y + 2 * a ** 2").rename(columns={"a": "an age"})
    with speaking(lang):
        advice = messages(f"y ~ {right}", table, ["ols", "gam"])["misspecified"]
    after = messages(f"y ~ {right}{ending(advice)}", table, ["ols", "gam"])
    assert not after.keys() & {"misspecified", "aliased"}


def test_strata_mend_hazards_that_are_not_proportional():
    table, rng = clean(n=300).drop(columns="y"), np.random.default_rng(0)
    table = table.assign(t=rng.weibull(np.where(table.g == "u", 0.6, 3)), dead=1)
    formula = "Surv(t, dead) ~ a + g"
    advice = messages(formula, table, ["cox"])["nonproportional"]
    assert "nonproportional" not in messages(formula + ending(advice), table, ["cox"])


@pytest.mark.parametrize("right", [".", ". - n3", "log(n0 + 9) + . - n0"])
def test_the_survival_formula_runs_with_the_same_predictors(right):
    table = sw.datasets.load("recidivism")
    table = table.join(pd.DataFrame(noise(0, (len(table), 5))).add_prefix("n"))
    first = sw.compare(f"arrest ~ {right}", table, models=["ridge"], cv=2)
    advice = first.findings.set_index("kind").loc["censoring", "message"]
    cox = sw.Cox(advice.partition("Use the formula ")[2]).fit(table)
    before = set(first.models["ridge"].design_.term_names)
    assert set(cox.design_.term_names) == {t for t in before if t != "week"}


@pytest.mark.parametrize(
    ("kind", "code", "n_rows"), [("missing_code", -99, 12), ("outliers", 12345.5, 1)]
)
def test_a_declared_code_is_missing(kind, code, n_rows, tmp_path):
    table, file, answer = clean(), tmp_path / "table.csv", tmp_path / "answer.json"
    table.loc[: n_rows - 1, "a"] = code
    sw.write_table(table, file)
    advice = messages("y ~ .", table)[kind]
    codes = json.loads(re.search(r"missing_values=(\[.*?\])", advice)[1])
    assert kind not in messages("y ~ .", sw.read_table(file, missing_values=codes))
    words = ["report", str(file), "y ~ .", "--models", "ols", "--json", str(answer)]
    words += ["-o", str(tmp_path / "page.html"), *re.findall(r"--missing-value\S+", advice)]
    CliRunner().invoke(app, words, catch_exceptions=False)
    assert [one["kind"] for one in json.loads(answer.read_text("utf-8"))["findings"]] == [
        "dropped_rows"
    ]


def test_no_option_is_advised_that_would_erase_true_values():
    table = clean().assign(score=np.arange(200) % 120, grade=np.arange(200) % 5)
    table.loc[:11, "grade"] = 99
    assert "--missing-value" not in messages("y ~ .", table)["missing_code"]


def test_the_row_that_makes_the_loss_is_named_even_without_a_classical_table():
    table = clean(n=40).join(pd.DataFrame(noise(0, (40, 50))).add_prefix("n"))
    table.loc[17, "y"] = 70
    row = re.search(r"Row (\d+)", messages("y ~ .", table, ["lasso"])["outliers"])[1]
    assert row == "18"
    assert "outliers" not in messages("y ~ .", table.drop(index=int(row) - 1), ["lasso"])


def test_influential_rows_are_counted_in_the_table_as_it_was_given():
    table = clean()
    table.loc[:9, "y"] = table.loc[10:14, "c"] = np.nan
    table.loc[41, ["a", "y"]] = 8, -20
    row = re.search(r"(\d+)\.$", messages("y ~ .", table)["influential_rows"])[1]
    assert "influential_rows" not in messages("y ~ .", table.drop(index=int(row) - 1))


def test_a_count_gets_its_task_and_overdispersion_is_not_influence():
    table = clean().assign(y=lambda t: np.random.default_rng(0).negative_binomial(2, 0.04, 200))
    task = re.search(r'task="(\w+)"', messages("y ~ .", table)["count_response"])[1]
    after = messages("y ~ .", table, ["poisson"], task=task)
    assert not after.keys() & {"count_response", "influential_rows"}


def test_ridge_and_merged_levels_both_end_a_separation():
    table = as_classes(clean())
    table.loc[table["g"] == "w", "y"] = "yes"
    advice = messages("y ~ .", table, ["logit"])["separation"]
    assert "merge each level of “g”" in advice
    assert "separation" not in messages("y ~ .", table.replace({"g": {"w": "v"}}), ["logit"])
    assert np.abs(sw.Ridge("y ~ .", family="logit").fit(table).coef_).max() < 10
    numbers = as_classes(clean().eval("y = a"))
    assert "merge" not in messages("y ~ a", numbers, ["logit"])["separation"]


def test_columns_set_aside_share_a_finding_and_come_back_when_named():
    notes = [f"seen on day {k} at the clinic" for k in range(200)]
    table = clean().assign(line=range(1, 201), hhid=np.arange(200) * 7, notes=notes)
    advice = messages("y ~ .", table)["identifier"]
    assert "“line” and “hhid” look like" in advice
    term = re.search(r"add (\S+) to", advice)[1]
    assert "identifier" not in messages(f"y ~ . + line + hhid + {term}", table, ["ridge"])


@pytest.mark.parametrize("right", [".", "a + b + g + remark"])
def test_the_few_complete_rows_do_not_speak_for_the_others(right):
    table = as_classes(clean())
    is_remarked = (table.g == "u") & ((table.a > 0) == (table.y == "yes"))
    table["remark"] = table["c"].where(is_remarked)
    assert sw.GLM("y ~ a").fit(table.dropna()).separated_
    assert not messages(f"y ~ {right}", table, ["logit"]).keys() & {"separation", "aliased"}
