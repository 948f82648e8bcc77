"""`summary_table` against base R and, with weights, survey."""

import re

import shrinkwood as sw
from shrinkwood.inference import summary_layout
from tests.reference.support import agree, data_of, each_case


def figures_and_p_value(case, monkeypatch, row, **settings):
    """The numbers in the groups' cells, by row, with every digit."""
    monkeypatch.setattr(summary_layout, "p_value_text", lambda p: repr(float(p)))
    column, by = case["formula"].split(" ~ ")
    settings |= case["settings"] | {"digits": 12, "tests": True}
    rows = sw.summary_table(data_of(case), column, by, **settings).rows[1 + len(case["settings"]) :]
    figures = [[re.findall(r"-?[\d.]+", str(cell)) for cell in line[2:-2]] for line in rows[row]]
    if weights := settings.pop("weights", None):  # R's tests are those of a survey
        survey = sw.Survey(weights=weights)
        rows = sw.summary_table(data_of(case), column, by, survey=survey, **settings).rows[2:]
    return figures, float(str(rows[0][-1]))


@each_case("summary_table", having="means")
def test_numbers(case, monkeypatch):
    (cells,), p_value = figures_and_p_value(case, monkeypatch, slice(1), median=False)
    agree(cells, [*zip(case["means"], case["deviations"], strict=True)])
    agree(p_value, case["p_value"])
    (cells,), p_value = figures_and_p_value(case, monkeypatch, slice(1), median=True)
    agree(cells, case["quartiles"])
    if case["rank_p_value"]:
        agree(p_value, case["rank_p_value"])


@each_case("summary_table", having="counts")
def test_levels(case, monkeypatch):
    levels = slice(1, 1 + len(case["counts"][0]))
    cells, p_value = figures_and_p_value(case, monkeypatch, levels)
    for group, (counts, shares) in enumerate(zip(case["counts"], case["shares"], strict=True)):
        agree(
            [row[group] for row in cells],
            [(n, 100 * p) for n, p in zip(counts, shares, strict=True)],
        )
    agree(p_value, case["p_value"])
