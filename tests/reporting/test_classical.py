"""The errors of the report's classical table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import shrinkwood as sw
from shrinkwood.language import number
from shrinkwood.reporting import assembly, classical
from shrinkwood.reporting.page import Section

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(2, 300))
DATA = pd.DataFrame(
    {"x": X, "y": X + NOISE, "w": rng.uniform(1, 9, 300), "firm": rng.integers(0, 10, 300)}
)


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(classical, "pictured", lambda *arguments: [])
    for name in ("figures_section", "recommended_section"):
        monkeypatch.setattr(assembly, name, lambda result: Section("", "", []))
    monkeypatch.setattr(assembly.verdict, "held_out_section", lambda *given: Section("", "", []))


def reported(formula, data=DATA, **options):
    done = sw.report(formula, data, models=["baseline"], cv=2, **options)
    (section,) = (section for section in done.page.sections if section.anchor == "classical")
    return done, *section.blocks


@pytest.mark.parametrize(
    ("data", "options", "kind", "said"),
    [
        (DATA, {}, "nonrobust", "are classical"),
        (DATA, {"se": "hc3"}, "HC3", "robust (HC3)"),
        (DATA.assign(y=X * NOISE), {}, "HC1", "unequal variances"),
        (DATA.assign(y=X * NOISE), {"se": "classical"}, "nonrobust", "are classical"),
        (DATA, {"weights": "w"}, "HC1", "weighted"),
    ],
)
def test_errors_suit_the_data_and_are_named(data, options, kind, said):
    _, text, table = reported("y ~ x", data, **options)
    peer = smf.wls("y ~ x", data, weights=data.w if "weights" in options else 1).fit(cov_type=kind)
    assert [row[2] for row in table.rows] == [number(error) for error in peer.bse]
    assert said in text


@pytest.mark.parametrize("formula", ["y ~ x", "I(y > 0) ~ x"])
def test_the_unit_of_the_weights_shows_nowhere(formula):
    first, second = (reported(formula, DATA.assign(w=DATA.w * k), weights="w") for k in (1, 1e6))
    assert (first[1], first[2].rows) == (second[1], second[2].rows)
    assert first[0].page.findings == second[0].page.findings


@pytest.mark.parametrize(("options", "groups"), [({}, "firm"), ({"time": "w"}, None)])
def test_a_cluster_is_no_predictor_and_keeps_its_rows_together(options, groups):
    done, text, table = reported("y ~ .", cluster="firm", **options)
    assert "firm" not in [row[0] for row in table.rows]
    assert done.comparison.evidence.roles.groups == groups
    assert "10 clusters" in text
    assert "CR2" in text


def test_a_cluster_that_the_formula_names_is_seen_in_every_fold():
    done, text, _ = reported("y ~ x + C(firm)", cluster="firm")
    assert done.comparison.evidence.roles.groups is None
    assert "one cluster alone" in text


def test_the_positive_class_orients_the_table():
    data = DATA.assign(state=np.where(DATA.y > 0, "ill", "well"))
    done, text, table = reported("state ~ x", data, positive="ill")
    assert done.result["positive_class"] == "ill"
    assert "“ill” against “well”" in text
    assert float(table.rows[1][1]) > 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ .", {"se": "hc1"}, "cannot use 'se'"),
        ("~ .", {"cluster": "firm"}, "cannot use 'cluster'"),
        ("y ~ x", {"positive": 1}, "two values"),
        ("y ~ x", {"se": "hc2"}, "hc3"),
        ("y ~ x", {"se": "classical", "cluster": "firm"}, "cannot go with cluster"),
        ("y ~ x", {"cluster": "frim"}, "no column 'frim'"),
    ],
)
def test_settings_that_cannot_apply_are_refused(formula, options, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.report(formula, DATA, **options)
