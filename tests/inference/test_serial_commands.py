"""Series and crossed clusters in a terminal."""

import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from tests.support import ROOT

FOLDER = ROOT / "tests/reference/data"


@pytest.mark.parametrize("command", ["fit", "table"])
@pytest.mark.parametrize(
    ("table", "formula", "options", "settings"),
    [
        ("series", "y ~ lag(x)", "--time month --lags 3", {"time": "month", "lags": 3}),
        (
            "panel",
            "y ~ x",
            "--panel worker,year --se hac",
            {"panel": ("worker", "year"), "se": "hac"},
        ),
        ("panel", "y ~ x", "--cluster region:year", {"cluster": "region:year"}),
    ],
)
def test_commands_give_the_errors_of_the_library(command, table, formula, options, settings):
    path = FOLDER / f"{table}.csv"
    model = sw.OLS(formula, **settings).fit(sw.read_table(path))
    result = CliRunner().invoke(app, [command, str(path), formula, *options.split()])
    expected = model.summary() if command == "fit" else sw.regression_table([model])
    assert " ".join(str(expected).split()) in " ".join(result.output.split())
