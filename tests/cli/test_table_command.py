"""`shrinkwood table`, and `fit --exponentiate`."""

import docx
import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from tests.support import small_table


def run(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


def test_table_is_that_of_the_library(tmp_path):
    formulas, path = ["wage ~ age", "wage ~ age + jobclass | year"], tmp_path / "t.docx"
    options = "--se HC1 --stars --lang fr --keep age --label age=Âge --name A --name B --digits 2"
    printed = run("table", "wage", *formulas, *options.split(), "-o", str(path))
    models = [sw.OLS(formula, se="hc1").fit(sw.datasets.load("wage")) for formula in formulas]
    settings = {"keep": "age", "labels": {"age": "Âge"}, "stars": True, "digits": 2, "lang": "fr"}
    assert printed == f"{sw.regression_table(dict(zip('AB', models, strict=True)), **settings)}\n"
    assert docx.Document(path).tables[0].cell(2, 0).text == "Âge"


def test_intervals_and_rows_of_the_users_own():
    options = "--statistic ci --level 0.9 --exponentiate --row Sample=All --row AIC="
    printed = run("table", "recidivism", "arrest ~ prio", *options.split())
    assert ("OR (90% CI)" in printed, "\nSample " in printed, "AIC" in printed) == (
        True,
        True,
        False,
    )


def test_a_files_variable_labels_name_the_rows(tmp_path):
    pytest.importorskip("pyreadstat")
    small_table().to_stata(tmp_path / "t.dta", variable_labels={"x": "Dose"})
    assert "\nDose² " in run("table", str(tmp_path / "t.dta"), "y ~ I(x^2)")


@pytest.mark.parametrize("command", ["fit", "table"])
def test_ratios(command):
    printed = run(command, "recidivism", "arrest ~ age + prio", "--exponentiate")
    assert "Odds ratio" in printed
    assert "1.110" in printed  # for prio
    with pytest.raises(sw.ShrinkwoodError, match="logs of ratios"):
        run(command, "wage", "wage ~ age", "--exponentiate")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-m lasso", "no standard errors"),
        ("--name a --name b", "once for each"),
        ("-o t.x", "format"),
    ],
)
def test_bad_options_are_explained(words, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause):
        run("table", "wage", "wage ~ age", *words.split())
