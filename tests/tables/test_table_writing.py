import csv
import datetime as dt
import os
import shutil
import signal
import stat
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from pandas.testing import assert_frame_equal

import shrinkwood as sw
from shrinkwood.results import markup
from shrinkwood.tables.write.atomic import atomic_write, write_text

HOSTILE = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "a;=A1", "{=A1}", "http://a.b"]


@pytest.mark.parametrize(
    ("name", "decimal"),
    [("t.csv", "."), ("t.csv", ","), ("t.tsv", "."), ("t.csv.gz", "."), ("t.XLSX", ".")],
)
def test_tables_come_back_the_same(tmp_path, name, decimal):
    table = pd.DataFrame(
        {
            "x": [1 / 4, -1e-300, np.nan],
            "n": [1, -2, 3],
            "mot": ['é, "a"; b', "deux\nlignes", None],
            "ok": [True, False, True],
            "jour": pd.to_datetime(["2024-03-04", None, "2024-05-06"]).as_unit("us"),
        }
    )
    sw.write_table(table, tmp_path / name, decimal=decimal)
    assert_frame_equal(sw.read_table(tmp_path / name), table, check_exact=True)


def test_a_labelled_index_is_the_first_column(tmp_path):
    table = pd.DataFrame({"terms": [("a", "b")], "rss": [1 / 3]}, pd.Index([2], name="size"))
    sw.write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == 'size,terms,rss\n2,"a, b",0.3333333333333333\n'


def test_no_live_formula_in_a_workbook(tmp_path):
    sw.write_table(pd.DataFrame({"=name": HOSTILE}), tmp_path / "t.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active.rows]
    assert [cell.value for cell in cells] == ["=name", *HOSTILE]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_no_live_formula_in_a_csv(tmp_path):
    sw.write_table(pd.DataFrame({"=name": [*HOSTILE, "-3,5", "-"]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as stream:
        cells = [cell for (cell,) in csv.reader(stream)]
    assert cells == ["'=name", *(f"'{cell}" for cell in HOSTILE[:6]), *HOSTILE[6:], "-3,5", "-"]
    assert '"a;=A1"' in (tmp_path / "t.csv").read_text()


def test_markdown_shows_text_literally(tmp_path):
    texts = ["a|b", "<b>x</b>", "*x* _y_ `z`", "[a](b)", "League[T.N]", "&amp; \\", "~~x~~"]
    sw.write_table(pd.DataFrame({"I(x ** 2)": texts}), tmp_path / "t.md")
    tokens = MarkdownIt("js-default", {"html": True}).parse((tmp_path / "t.md").read_text())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell) for cell in cells] == ["I(x ** 2)", *texts]


def test_latex_shows_text_literally(tmp_path):
    table = pd.DataFrame({"p_value": [0.012345, np.nan]}, ["\\input{x} & 5%", "[T.$^~#]"])
    sw.write_table(table, tmp_path / "t.tex", digits=2)
    assert (tmp_path / "t.tex").read_text().splitlines() == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r" & p\_value \\",
        r"\hline",
        r"\textbackslash{}input\{x\} \& 5\% & 0.012 \\",
        r"{[}T.\$\textasciicircum{}\textasciitilde{}\#{]} &  \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_refusals_leave_no_file(tmp_path):
    with pytest.raises(sw.ShrinkwoodError, match=r"\.csv, \.tsv, \.xlsx"):
        sw.write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.doc")
    with pytest.raises(sw.ShrinkwoodError, match="1,048,575 rows"):
        sw.write_table(pd.DataFrame({"a": np.zeros(2**20)}), tmp_path / "t.xlsx")
    with pytest.raises(sw.ShrinkwoodError, match=r"folder .* does not exist"):
        sw.write_table(pd.DataFrame({"a": [1]}), tmp_path / "absent" / "t.csv")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_a_replaced_file_keeps_its_link_and_permissions(tmp_path):
    write_text(tmp_path / "a", "old")
    (tmp_path / "a").chmod(0o600)
    (tmp_path / "link").symlink_to("a")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "a").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600


def test_a_workbook_keeps_every_digit(tmp_path):
    table = pd.DataFrame({"x": [0.1 + 0.2, 1e-300, 2.0, *np.random.default_rng(0).normal(size=50)]})
    sw.write_table(table, tmp_path / "t.xlsx")
    assert_frame_equal(sw.read_table(tmp_path / "t.xlsx"), table, check_exact=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.md", "t.tex"])
def test_a_full_disk_is_one_error(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(sw.ShrinkwoodError, match="No space left"):
        sw.write_table(pd.DataFrame({"x": range(5000)}), tmp_path / name)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_leaves_no_draft(tmp_path):
    script = (
        "import signal; from shrinkwood.tables.write.atomic import atomic_write\n"
        "with atomic_write('t.csv'): signal.raise_signal(signal.SIGTERM)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    )
    assert not list(tmp_path.iterdir())


def test_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    sw.write_table(pd.DataFrame({"x": [1, 2]}), "~/t.csv")
    assert sw.read_table("~/t.csv").equals(sw.read_table(tmp_path / "t.csv"))


def test_dates_and_decimals_of_python_keep_their_kind(tmp_path):
    cells = [dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 8), dt.time(8, 30), Decimal("-1.50")]
    table = pd.DataFrame([cells], columns=[*"abcd"], dtype=object)
    sw.write_table(table, tmp_path / "t.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]]
    assert row == [dt.datetime(2024, 3, 1), *cells[1:3], -1.5]
    sw.write_table(table, tmp_path / "t.csv", decimal=",")
    assert (tmp_path / "t.csv").read_text("utf-8").endswith(";08:30:00;-1,50\n")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_european_letters_and_common_signs_compile(tmp_path):
    letters = {*map(chr, range(0xA0, 0x17F))} - {*"ĸŉŦŧ"}
    labels = [*sorted(letters), *map(chr, markup._LATEX), "Iași", "e\u0301 x\u0304 β\u0302", "s⁻²"]
    sw.write_table(pd.DataFrame({"label": labels}), tmp_path / "t.tex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, input=b"")
    assert r"é $\bar{x}$ $\hat{\beta}$" in (tmp_path / "t.tex").read_text("utf-8")
