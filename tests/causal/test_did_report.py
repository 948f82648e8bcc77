"""The page for a panel, and the commands."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.design.frames.table import Table
from shrinkwood.design.structure.units import Structure
from tests.causal.test_did import NEVER, fit, panel

DATA = panel([3] * 15 + [5] * 15 + [NEVER] * 20)
PANEL = {"treatment": "d", "panel": ("unit", "year")}


class AnsweredError(Exception):
    """Spares the drawing of the page."""


def answer(data, **options):
    def stop(report):
        raise AnsweredError(report)

    with pytest.raises(AnsweredError) as stopped:
        sw.report("y ~ 1", data, on_answer=stop, **PANEL | options)
    return stopped.value.args[0]


def kinds(report):
    return [finding["kind"] for finding in json.loads(report.to_json())["findings"]]


def test_the_command_writes_the_page_with_the_model_s_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.assign(unit="<b>" + DATA["unit"].astype(str)).to_csv("rows.csv", index=False)
    options = ["rows.csv", "y ~ 1", "--treatment", "d", "--panel", "unit,year"]
    done = CliRunner().invoke(app, ["report", *options, "--json", "r.json", "--save", "m.swm"])
    assert done.exit_code == 0, done.output
    did, two_way = json.loads((tmp_path / "r.json").read_text("utf-8"))["models"]
    assert did["estimate"] == pytest.approx(sw.load("m.swm").average_effect()["estimate"])
    assert did["conf_low"] == pytest.approx(fit(DATA).average_effect()["conf_low"])
    assert two_way["estimate"] == pytest.approx(sw.OLS("y ~ d | unit + year").fit(DATA).coef_[0])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<img") == 4
    assert "<b>" not in page
    assert "By cohort" in CliRunner().invoke(app, ["fit", *options, "-m", "did"]).output


def test_findings():
    assert kinds(answer(DATA)) == []
    drifting = answer(DATA.assign(y=DATA["y"] + DATA["year"] * (DATA["unit"] < 30)))
    assert kinds(drifting) == ["pre_trend"]
    assert "in doubt" in drifting.page.headline
    assert kinds(answer(panel([1, 4] + [NEVER] * 8), lang="fr")) == ["few_treated", "left_out"]


@pytest.mark.parametrize(
    ("options", "words"), [({"by": "state"}, "cannot use"), ({"treatment": None}, "Give treatment")]
)
def test_options_without_effect_are_refused(options, words):
    with pytest.raises(sw.ShrinkwoodError, match=words):
        sw.report("y ~ 1", DATA, **PANEL | options)


def test_a_panel_is_recognised_if_the_treatment_changes_within_units():
    data = DATA.assign(year=DATA["year"] + 2000, group=DATA["unit"] % 2)
    structure = Structure(["y ~ x"], Table(data))
    assert structure.panel("d") == ("unit", "year")
    assert structure.panel("group") is None


def test_the_figure_draws_each_estimate_and_survives_unbounded_intervals():
    model = fit(panel([4] + [NEVER] * 8))
    ax = sw.plot.event_study(model).axes[0]
    drawn = np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])
    assert dict(drawn) == pytest.approx(model.event_study()["estimate"].to_dict())
    assert np.isfinite(ax.get_ylim()).all()
