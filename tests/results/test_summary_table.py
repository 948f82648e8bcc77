"""The summary table: its rows, its differences, its files and its refusals."""

import docx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.group_tests import number_test
from shrinkwood.results.p_values import p_value_text

DATA = pd.DataFrame(
    {
        "x": [1.0, 2, 3, 4, 5, 6, 7, np.nan],
        "cost": [1, 1, 2, 2, 3, 3, 4, 90],
        "ill": [0, 1, 0, 0, 1, 1, 1, 0],
        "site": ["a", "a", "b", "a", "b", "b", None, "b"],
        "arm": [*"ppppqqqq"],
    }
)


def cells(table, header):
    return {name: str(cell) for name, cell in zip(table.body[""], table.body[header], strict=True)}


def test_each_kind_of_column_gets_its_figures():
    table = sw.summary_table(DATA, by="arm")
    assert table.headers == ["", "Overall", "p", "q", "Std. diff."]
    assert [(row[0], str(row[3])) for row in table.rows] == [
        ("N", "4"),
        ("x, mean (SD)", "6.0 (1.0)"),
        ("Missing", "1"),
        ("cost, median [Q1, Q3]", "3.5 [3.0, 25.5]"),
        ("ill, n (%)", "3 (75.0%)"),
        ("site, n (%)", ""),
        ("a", "0 (0.0%)"),
        ("b", "3 (100.0%)"),
        ("Missing", "1"),
    ]


def test_standardised_differences_are_austins():
    gaps = cells(sw.summary_table(DATA, by="arm"), "Std. diff.")
    assert gaps["x, mean (SD)"] == f"{(6 - 2.5) / np.sqrt((1 + 5 / 3) / 2):.2f}"
    assert gaps["ill, n (%)"] == f"{(0.75 - 0.25) / np.sqrt(0.75 * 0.25):.2f}"
    three = pd.DataFrame({"x": [0, 2, 5, 7, 1, 3], "g": [*"aabbcc"]})
    assert (
        cells(sw.summary_table(three, by="g"), "Std. diff.")["x, mean (SD)"] == f"{5 / 2**0.5:.2f}"
    )


def test_rows_that_lack_a_group_are_shown_and_not_compared():
    table = sw.summary_table(DATA, "x", by="site", tests=True)
    complete = sw.summary_table(DATA.dropna(subset="site"), "x", by="site", tests=True)
    assert cells(table, "(missing)")["N"] == "1"
    assert all(cells(table, name) == cells(complete, name) for name in ("Std. diff.", "p-value"))


def test_weights_act_as_repeated_rows_on_means_and_shares():
    times = np.array([3, 1, 0, 2, 1, 1, 4, 1])
    repeated = DATA.loc[DATA.index.repeat(times)]
    for scale in (1, 1e-3):
        overall = cells(sw.summary_table(DATA, weights=scale * times, digits=3), "Overall")
        assert overall["x, mean (SD)"].startswith(f"{repeated.x.mean():.3f}")
        assert overall["cost, median [Q1, Q3]"].startswith(f"{repeated.cost.median():.3f}")
        assert overall["ill, n (%)"] == f"4 ({repeated.ill.mean():.3%})"


def test_a_weighted_test_holds_its_level_in_small_groups():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [15, 40, 145])
    rows = (GroupedRows(groups, [*"abc"], 3, rng.lognormal(0, 0.7, 200)) for _ in range(2000))
    p_values = [number_test(rng.normal(size=200), r, on_ranks=False).p_value for r in rows]
    assert 0.025 < np.mean(np.less(p_values, 0.05)) < 0.065


def test_small_counts_get_fishers_test():
    table = sw.summary_table(DATA, ["ill", "C(cost)"], by="arm", tests=True)
    p_values = cells(table, "p-value")
    assert p_values["ill, n (%)"] == f"{stats.fisher_exact([[3, 1], [1, 3]]).pvalue:.2f}"
    # The least likely tables are those that split no pair of equal costs.
    splits = [s for s in np.ndindex(*[2] * 8) if sum(s) == 4]
    keeps_pairs = np.mean([s[0] == s[1] and s[2] == s[3] and s[4] == s[5] for s in splits])
    assert float(p_values["cost, n (%)"]) == pytest.approx(keeps_pairs, abs=0.01)


def test_identifiers_dates_constants_and_empty_columns():
    n = 31
    data = pd.DataFrame(
        {
            "name": [f"p{i}" for i in range(n)],
            "day": pd.date_range("2020-01-01", periods=n),
            "stamp": 1.7e9 + np.arange(n),
            "constant": 14.62,
            "empty": np.nan,
        }
    )
    assert [*cells(sw.summary_table(data), "Overall").values()] == [
        "31",
        "31",
        "2020-01-16 [2020-01-08, 2020-01-23]",
        "1,700,000,015.0 (9.1)",
        "14.6 (0.0)",
        "–",
        "31",
    ]


def test_the_command_takes_a_files_labels_and_writes_word(tmp_path):
    pytest.importorskip("pyreadstat")
    labels = {"variable_labels": {"x": "Âge"}, "value_labels": {"ill": {0: "Non", 1: "Oui"}}}
    DATA[["x", "ill"]].to_stata(tmp_path / "t.dta", write_index=False, **labels)
    words = [str(tmp_path / "t.dta"), "--by", "ill", "--lang", "fr", "-o", str(tmp_path / "t.docx")]
    CliRunner().invoke(app, ["describe", *words], catch_exceptions=False)
    rows = docx.Document(tmp_path / "t.docx").tables[0].rows
    assert [cell.text for cell in rows[1].cells][2:4] == ["Non", "Oui"]
    assert [cell.text for cell in rows[3].cells][:2] == ["Âge, moyenne (écart type)", "4,0 (2,2)"]
    assert rows[4].cells[0].paragraphs[0].paragraph_format.left_indent > 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"columns": ["x", "cots"]}, "no column 'cots'. Did you mean 'cost'"),
        ({"by": "arms"}, "no column 'arms'"),
        ({"columns": []}, "no column to describe"),
        ({"weights": "x"}, "negative or missing"),
        ({"weights": np.zeros(8)}, "no row"),
        ({"median": "site"}, "not a number"),
        ({"tests": True}, "Give by"),
        ({"labels": ["x"]}, "must be a dict"),
    ],
)
def test_bad_settings_get_one_line(settings, cause):
    with pytest.raises(sw.ShrinkwoodError, match=cause) as caught:
        sw.summary_table(DATA, **settings)
    assert "\n" not in str(caught.value)


def test_p_values_as_journals_print_them():
    texts = map(p_value_text, [0.0004, 0.0042, 0.031, 0.0496, 0.052, 0.27, 0.997, np.nan])
    assert list(texts) == ["<0.001", "0.004", "0.03", "0.0496", "0.052", "0.27", ">0.99", ""]
