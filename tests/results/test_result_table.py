"""One table, in every output."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.results.display import as_html, as_text
from shrinkwood.results.summary import Summary
from shrinkwood.results.table import Cell, ResultTable

TABLE = ResultTable.from_rows(
    ["", "A", "B"],
    [["x_1", Cell("1.5", "0.2"), Cell("2.0")], ["N", 10, 1 / 3]],
    groups=[("Wage", 2)],
    notes=["5% <b>"],
    rules=[1],
    errors_below=True,
)


def written(table, path):
    sw.write_table(table, path)
    return path.read_text("utf-8").splitlines()


def test_text():
    assert as_text(TABLE).splitlines() == [
        "         Wage     ",
        "         A       B",
        "x_1    1.5     2.0",
        "     (0.2)        ",
        "------------------",
        "N       10  0.3333",
        "5% <b>",
    ]
    assert "1.5 ± 0.2" in as_text(replace(TABLE, errors_below=False))


def test_a_summary_lays_out_a_frame_as_pandas_does():
    index = pd.MultiIndex.from_product([["b", "cc"], ["Intercept", "x"]], names=["class", "term"])
    frame = pd.DataFrame({"a long header": list("wxyz"), "n": ["1", "22", "", "4"]}, index)
    assert repr(Summary("T", ["", frame])) == "T\n\n" + frame.to_string(index_names=False)


def test_latex(tmp_path):
    assert written(replace(TABLE, marked=1), tmp_path / "t.tex") == [
        r"\begin{tabular}{lrr}",
        r"\hline",
        r" & \multicolumn{2}{c}{Wage} \\",
        r" & A & B \\",
        r"\hline",
        r"x\_1 & 1.5 & 2.0 \\",
        r" & (0.2) &  \\",
        r"\hline",
        r"\textbf{N} & \textbf{10} & \textbf{0.3333} \\",
        r"\hline",
        r"\multicolumn{3}{l}{5\% \textless{}b\textgreater{}} \\",
        r"\end{tabular}",
    ]


def test_markdown_and_csv(tmp_path):
    assert written(TABLE, tmp_path / "t.md") == [
        "|      | Wage A | Wage B |",
        "| ---- | -----: | -----: |",
        r"| x\_1 |    1.5 |    2.0 |",
        "|      |  (0.2) |        |",
        "| N    |     10 | 0.3333 |",
        "",
        "5% &lt;b&gt;",
    ]
    lines = [",Wage A,Wage B", "x_1,1.5,2.0", ",(0.2),", f"N,10,{1 / 3}"]
    assert written(TABLE, tmp_path / "t.csv") == lines


def test_workbook(tmp_path):
    sw.write_table(replace(TABLE, marked=1), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [[value or "" for value in row] for row in sheet.values] == [
        ["", "Wage", ""],
        ["", "A", "B"],
        ["x_1", "1.5", "2.0"],
        ["", "(0.2)", ""],
        ["N", 10, 1 / 3],
        ["", "", ""],
        ["5% <b>", "", ""],
    ]
    assert sheet["B5"].font.bold


@pytest.mark.parametrize("errors_below", [False, True])
def test_text_stays_text_in_html(errors_below):
    tag = "<i>"
    layout = {"groups": [(tag, 2)], "notes": [tag], "errors_below": errors_below}
    html = as_html(ResultTable.from_rows([tag] * 3, [[tag, tag, Cell(tag, tag)]], **layout))
    assert tag not in html
    assert html.count("&lt;i&gt;") == 9


def test_a_cap_says_what_it_leaves_out():
    table = ResultTable.from_frame(pd.DataFrame({"x": np.arange(5)}))
    assert table.capped(5) is table
    assert table.capped(2).rows == [(0, 0), (1, 1)]
    assert table.capped(2).notes == ["Rows not shown: 3."]
