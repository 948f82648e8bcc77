"""`report --test`: the recommended model on another table."""

import json

import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app

DATA = sw.datasets.load("recidivism")
TRAIN, TEST = DATA[::2], DATA[1::2]


def answer_only(formula, test, **options):
    """The report before its page is drawn."""

    def stop(report):
        raise InterruptedError(report)

    with pytest.raises(InterruptedError) as stopped:
        sw.report(formula, TRAIN, test=test, on_answer=stop, **options)
    return stopped.value.args[0]


def test_the_command_validates_the_model_that_it_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sw.write_table(TRAIN, "a.csv")
    sw.write_table(TEST, "b.xlsx")
    options = "--models logit --test b.xlsx --threshold 0.3 --save m.swm --json r.json --lang fr"
    done = CliRunner().invoke(app, ["report", "a.csv", "arrest ~ age + prio", *options.split()])
    assert done.exit_code == 0, done.output
    scores = json.loads((tmp_path / "r.json").read_text("utf-8"))["validation"]
    chance = sw.load("m.swm").predict_proba(TEST)[:, 1]
    assert scores["auc"] == pytest.approx(roc_auc_score(TEST["arrest"], chance))
    assert scores["sensitivity"] == pytest.approx((chance[TEST["arrest"] == 1] >= 0.3).mean())
    page = (tmp_path / "report.html").read_text("utf-8")
    for words in ("Pente de calibration", "Valeur prédictive négative", "Courbe de décision"):
        assert words in page


def test_the_answer_says_what_is_amiss():
    older = answer_only("age ~ mar + wexp", TEST.assign(age=TEST["age"] + 5), models=["ols"])
    assert "too low there" in repr(older) and "no validation" not in repr(older)
    same = answer_only("Surv(week, arrest) ~ age + prio", TRAIN, models=["cox"])
    assert "no validation" in repr(same) and f"only {TRAIN['arrest'].sum()} cases" in repr(same)
    assert same.result["validation"]["time"] == 52


@pytest.mark.parametrize(
    ("formula", "message"), [("arrest ~ age", "no column 'arrest'"), ("~ age", "needs a response")]
)
def test_a_table_that_cannot_validate_is_refused(formula, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.report(formula, TRAIN, test=TEST.drop(columns="arrest"))
