"""The errors of the report's classical table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import shrinkwood as sw
from shrinkwood.language import number

rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(2, 300))
DATA = pd.DataFrame(
    {"x": X, "y": X + NOISE, "w": rng.uniform(1, 9, 300), "firm": rng.integers(0, 10, 300)}
)


pytestmark = pytest.mark.usefixtures("without_figures")


def reported(formula, data=DATA, **options):
    done = sw.report(formula, data, models=["baseline"], cv=2, **options)
    (section,) = (section for section in done.page.sections if section.anchor == "classical")
    return done, *section.blocks


@pytest.mark.parametrize(
    ("data", "options", "kind", "said"),
    [
        (DATA, {}, "nonrobust", "errors: classical"),
        (DATA, {"se": "hc3"}, "HC3", "robust (HC3)"),
        (DATA.assign(y=X * NOISE), {}, "HC1", "unequal variances"),
        (DATA.assign(y=X * NOISE), {"se": "classical"}, "nonrobust", "errors: classical"),
        (DATA, {"weights": "w"}, "HC1", "because of the weights"),
    ],
)
def test_errors_suit_the_data_and_are_named(data, options, kind, said):
    _, text, table = reported("y ~ x", data.drop(columns="firm"), **options)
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
    assert not any("firm" in row[0] for row in table.rows)
    assert done.comparison.state.roles.groups == groups
    assert "10 clusters" in text
    assert "CR2" in text


def test_a_cluster_that_the_formula_names_is_seen_in_every_fold():
    done, text, _ = reported("y ~ x + C(firm)", cluster="firm")
    assert done.comparison.state.roles.groups is None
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


def test_a_level_is_named_with_its_baseline_and_its_label():
    data = DATA.assign(g=np.where(DATA.w > 5, "town", "country"))
    data.attrs["labels"] = {"g": "Place of birth", "x": "Years at school"}
    _, _, table = reported("y ~ x + g", data)
    names = ["Intercept", "Years at school", "Place of birth: town (against country)"]
    assert [row[0] for row in table.rows] == names


def test_an_odds_ratio_stands_beside_its_own_interval():
    data = DATA.assign(ill=(DATA.y > 0).astype(int))
    _, _, table = reported("ill ~ x", data, independent=True)
    peer = smf.logit("ill ~ x", data).fit(disp=False)
    low, high = np.exp(peer.conf_int().loc["x"])
    assert table.headers[-2:] == ["Odds ratio", "Its 95% interval"]
    ratio = number(np.exp(peer.params["x"]))
    assert table.rows[1][-2:] == (ratio, f"{number(low)} to {number(high)}")
    assert table.rows[0][-2:] == ("", "")


@pytest.mark.parametrize("right", [".", "x + log(`a b`) + x:c + c"])
def test_with_no_complete_row_it_does_without_the_columns_at_fault(right):
    gappy = {"a b": DATA.w.where(DATA.index < 40), "c": DATA.w.where(DATA.index > 250)}
    data = DATA[["x", "y"]].assign(**gappy)
    done, text, table = reported(f"y ~ {right}", data)
    assert "does without “a b” and “c”" in text
    peer = smf.ols("y ~ x", data).fit()
    assert [row[1] for row in table.rows] == [number(value) for value in peer.params]
    names = {"sw": sw, "data": data}
    exec(done.page.sections[-1].blocks[0].text.splitlines()[-1], names)
    np.testing.assert_allclose(names["classical"]["estimate"], peer.params)
