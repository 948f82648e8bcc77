"""No command loses a file, ignores an option or ends in a traceback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import matplotlib
import pytest
import typer
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood import cli, reporting
from tests.support import small_table

QUICK = ["prostate", "lpsa ~ lcavol", "-m", "baseline,ols", "--cv", "2"]
on_unix = pytest.mark.skipif(os.name != "posix", reason="needs Unix signals and devices")


@pytest.fixture(autouse=True)
def _at_home_with_a_table_and_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())  # for the process that draws
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    small_table().to_csv("t.csv", index=False)
    sw.save(sw.OLS("y ~ x").fit(small_table()), "m.swm")


def run(*words, charset="utf-8"):
    return CliRunner(charset).invoke(cli.app, words, catch_exceptions=False)


@pytest.mark.parametrize(
    "words",
    [
        ["fit", "~/t.csv", "y ~ x", "--save", "t.csv"],
        ["fit", "t.csv", "y ~ x", "--save", "~/t.csv"],
        ["fit", "./~/t.csv", "y ~ x", "--save", "t.csv"],
        ["fit", "t.csv/", "y ~ x", "--save", "t.csv"],
        ["fit", "~/*.csv", "y ~ x", "--save", "t.csv"],
        ["report", "~/t.csv", "y ~ x", "--json", "t.csv"],
        ["report", *QUICK, "--new", "~/t.csv", "-o", "t.csv"],
        ["predict", "m.swm", "~/t.csv", "-o", "t.csv"],
        ["predict", "~/m.swm", "t.csv", "-o", "m.swm"],
    ],
)
def test_no_spelling_of_an_input_lets_it_be_overwritten(words):
    with pytest.raises(sw.ShrinkwoodError, match="would be overwritten"):
        run(*words)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--save", "absent/m.swm"], "does not exist"),
        (["--save", "n" * 300], "Cannot write"),
        (["--json", "~/report.html"], "different files"),
        (["--save", "-"], "Name a file"),
    ],
)
def test_outputs_are_checked_before_the_table_is_read(options, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        run("report", "absent.csv", "y ~ x", *options)
    assert sorted(os.listdir()) == ["m.swm", "t.csv"]


def test_the_results_outlive_a_failed_refit(monkeypatch):
    def fail(report):
        raise sw.ShrinkwoodError("No refit.")

    monkeypatch.setattr(reporting.Report, "model", property(fail))
    with pytest.raises(sw.ShrinkwoodError, match=r"page is written.*No refit"):
        run("report", *QUICK, "--save", "new.swm", "--json", "r.json")
    assert sorted(os.listdir()) == ["m.swm", "r.json", "report.html", "t.csv"]


_SIGNALLED = """
import os, sys, threading
from shrinkwood.cli import main, predictions

def stuck(*arguments):
    assert any(name.endswith(".part") for name in os.listdir())
    threading.Thread(target=threading.Event().wait, daemon=False).start()
    os.kill(os.getpid(), {})
    threading.Event().wait()

assert predictions._results
predictions._results = stuck
main()
"""


@on_unix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_busy_command_and_leaves_no_draft(number):
    Path("out.csv").write_text("old")
    words = [sys.executable, "-c", _SIGNALLED.format(int(number))]
    done = subprocess.run(
        [*words, "predict", "m.swm", "t.csv", "-o", "out.csv"],
        capture_output=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, done.stderr) == (128 + number, b"")
    assert sorted(os.listdir()) == ["m.swm", "out.csv", "t.csv"]
    assert Path("out.csv").read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_disk_gives_one_line():
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "shrinkwood", "predict", "m.swm", "t.csv"]
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: No space left on device.\n")


def test_json_is_utf8_whatever_the_code_page():
    sw.datasets.load("prostate").rename(columns={"lpsa": "δé"}).to_csv("d.csv", index=False)
    done = run("report", "d.csv", "δé ~ lcavol", *QUICK[2:], "--json", "-", charset="cp1252")
    assert "δé" in json.loads(done.stdout_bytes.decode())["formula"]


def test_windows_leaves_the_formula_alone(monkeypatch):
    calls = []
    monkeypatch.setattr(cli, "app", lambda **options: calls.append(options))
    monkeypatch.setattr(cli, "run_to_the_end", lambda command: command())
    monkeypatch.setattr("warnings.showwarning", None)
    cli.main()
    assert calls[0]["windows_expand_args"] is False


def single_options():
    for name, command in typer.main.get_command(cli.app).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not option.multiple:
                yield name, option.opts


def test_every_option_of_one_value_is_refused_twice():
    options = list(single_options())
    assert ("report", ["--save"]) in options
    for command, flags in options:
        with pytest.raises(sw.ShrinkwoodError, match=f"{flags[0]} is given more than once"):
            run(command, "a", "b", flags[0], "fr", flags[-1], "en")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--se", "hc1", "--se=hc3"], "--se is given more"),
        (["-m", "lasso", "--standardize", "--no-standardize"], "more than once"),
        (["-m", "lasso", "--seed", "1", "--random-state", "2"], "more than once"),
        (["-m", "lasso", "--penalty-factor", "x=1,x=2"], "a name twice"),
        (["--type", "x=text", "--type", "x=number"], "--type x is given more"),
        (["--weights"], "needs the name of a column"),
        (["--task", "classification", "-m", "ols"], "does not apply to ols"),
        (["--task", "count", "-m", "forest"], "--task count does not apply to forest"),
        (["-m", "lasso", "--lam", "1", "--cv", "3"], "--cv would have no effect"),
        (["-m", "ridge", "--df", "1", "--folds", "3", "--rule", "1se"], "--cv and --rule would"),
        (["-m", "tree", "--alpha", "0", "--rule", "1se"], "--rule would have no effect"),
        (["-m", "knn", "--k", "3", "--cv", "3"], "--cv would have no effect"),
        (["-m", "subset", "--criterion", "bic", "--cv", "3"], "--cv would have no effect"),
        (["--positive", "3"], "two values"),
        (["-m", "svm", "--kernel", "linear", "--gamma", "1"], "gamma belongs"),
    ],
)
def test_fit_ignores_no_option(words, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        run("fit", "t.csv", "y ~ x", *words)


def test_fit_takes_the_options_that_act():
    run("fit", "t.csv", "y ~ x", "-m", "lasso", "--lam", "1,0.1", "--cv", "3", "--save", "m.swm")
    assert sw.load("m.swm").cv == 3
    assert "Poisson" in run("fit", "t.csv", "I(y^2) ~ x", "--task", "count").stdout


@pytest.mark.parametrize("words", [["ols"], ["boosting"], ["lasso"], ["tree", "--alpha", "0"]])
def test_a_scheduler_needs_work_to_send(words, monkeypatch):
    monkeypatch.setattr("shrinkwood.runtime.parallel.cluster.connected", nullcontext)
    with pytest.raises(sw.ShrinkwoodError, match="--scheduler does not apply"):
        run("fit", "t.csv", "y ~ x", "--scheduler", "unused", "-m", *words)
    assert (
        "Tree for y" in run("fit", "t.csv", "y ~ x", "--scheduler", "unused", "-m", "tree").stdout
    )


def test_a_task_needs_a_response():
    with pytest.raises(sw.ShrinkwoodError, match="--task needs a response"):
        run("fit", "t.csv", "~ x + z", "-m", "pca", "--task", "count")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--level", "0.9"], "no prediction interval"),
        (["--interval", "prediction"], "no prediction interval"),
        (["--interval", "none", "--level", "0.9"], "does not apply"),
        (["--type", "age=text"], "the model reads"),
    ],
)
def test_predict_ignores_no_option(words, message):
    table = sw.datasets.load("recidivism")
    table.to_csv("r.csv", index=False)
    sw.save(sw.GLM("arrest ~ age", family="logit").fit(table), "m.swm")
    with pytest.raises(sw.ShrinkwoodError, match=message):
        run("predict", "m.swm", "r.csv", *words)
