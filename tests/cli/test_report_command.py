"""`shrinkwood report`, run as a user runs it."""

import html
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from tests.support import run_command


def test_the_main_job(tmp_path):
    options = ["--json", "r.json", "--save", "m.swm", "--by", "League"]
    done = run_command("report", "hitters", "log(Salary) ~ .", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    assert (result["n"], result["n_dropped"], result["task"]) == (263, 59, "regression")
    assert result["recommended"] in ("forest", "boosting")
    assert all(model["name"] in done.stdout for model in result["models"])
    assert {"dropped_rows", "collinearity"} <= {finding["kind"] for finding in result["findings"]}
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") >= 10
    assert sw.load(tmp_path / "m.swm").n_rows_ == 263


def test_a_french_file_with_new_rows(tmp_path):
    table = sw.datasets.load("recidivism").rename(columns={"arrest": "récidive", "age": "âge"})
    table.to_csv(tmp_path / "d.csv", sep=";", encoding="cp1252", index=False)
    table.head(5).drop(columns="récidive").assign(âge=120).to_csv(tmp_path / "new.csv", index=False)
    options = ["--lang", "fr", "-m", "baseline,logit", "--new", "new.csv", "--json", "-"]
    done = run_command("report", "d.csv", "récidive ~ . - week", *options, cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (result["task"], result["positive_class"]) == ("classification", 1)
    assert {f["kind"]: f["terms"] for f in result["findings"]}["extrapolation"] == ["âge"]
    assert "Séparateur" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (None, ["y ~ x"], "d.csv"),
        ("x,y\n", ["y ~ x"], "no rows|no data|empty"),
        ("age,y\n1,2\n2,3\n", ["y ~ agee"], "Did you mean 'age'"),
        ("x,y\n1,2\n2,3\n", ["y ~ x +"], "Cannot read the formula"),
        ("x,y\n" + "1,5\n2,5\n" * 9, ["y ~ x"], "constant"),
        ("x,y\n1,2\n2,3\n", ["y ~ x", "--json", "d.csv"], "overwritten"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(tmp_path, content, arguments, cause):
    if content is not None:
        (tmp_path / "d.csv").write_text(content)
    (tmp_path / "report.html").write_text("earlier")
    done = run_command("report", "d.csv", *arguments, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert any(part in line for part in cause.split("|"))
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_help_imports_nothing_numerical():
    code = (
        "import sys; from shrinkwood.cli import app\n"
        "for command in ([], ['report'], ['fit'], ['predict']):\n"
        "    app([*command, '--help'], standalone_mode=False)\n"
        "print({'numpy', 'pandas', 'scipy', 'numba', 'sklearn'} & sys.modules.keys())"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert shown.count("Examples") == 4
    assert shown.endswith("set()\n")


def test_datasets_are_listed_with_their_licences():
    shown = run_command("datasets").stdout
    assert "hitters (322 rows)" in shown
    assert shown.count("Licence") == len(sw.datasets.NAMES)


def test_the_positive_class_and_the_errors_reach_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["report", "recidivism", "arrest ~ age", "-m", "baseline,logit", "--cv", "2"]
    words += ["--positive", "0", "--cluster", "prio", "--missing-value", "44"]
    done = CliRunner().invoke(app, [*words, "--json", "-"], catch_exceptions=False)
    assert json.loads(done.stdout)["positive_class"] == 0
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "cluster='prio'" in page
    assert "sw.read_table(sw.datasets.load('recidivism'), missing_values=['44'])" in page
    with pytest.raises(sw.ShrinkwoodError, match="se='hc3' treats rows as independent"):
        CliRunner().invoke(app, [*words, "--se", "hc3"], catch_exceptions=False)
