"""The options that state a survey's design give what the library gives."""

import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from tests.reference.support import FOLDER

FILE, FORMULA = str(FOLDER / "data" / "households.csv"), "income ~ age + sex"
DESIGN = {"weights": "weight", "strata": "region", "psu": "village", "fpc": "villages"}
DESIGN["domain"] = "age > 30"
OPTIONS = [word for name, value in DESIGN.items() for word in (f"--{name}", value)]


def run(command, *words):
    return CliRunner().invoke(app, [command, FILE, *words, *OPTIONS], catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def model():
    return sw.OLS(FORMULA, survey=sw.Survey(**DESIGN)).fit(sw.read_table(FILE))


def test_fit_table_and_describe(model):
    assert run("fit", FORMULA) == f"{model.summary()}\n"
    assert run("table", FORMULA) == f"{sw.regression_table([model])}\n"
    described = sw.summary_table(sw.read_table(FILE), "income", survey=model.survey)
    assert run("describe", "income") == f"{described}\n"


def test_the_reports_classical_table_follows_the_design(model, tmp_path):
    printed = run("report", FORMULA, "-m", "ols", "--jobs", "1", "-o", str(tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "No group of “village” is on both sides" in " ".join(printed.split())
    assert f">{model.coef_table().loc['age', 'std_error']:.3g}<" in page
    assert "survey=sw.Survey(" in page


def test_a_model_that_cannot_follow_a_design_says_so():
    with pytest.raises(sw.ShrinkwoodError, match="lasso cannot follow"):
        run("fit", FORMULA, "-m", "lasso")
