"""`by=` gives the same groups to marginal effects, treatment effects and held-out errors."""

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.design.frames.table import Table
from shrinkwood.design.groups import FOR_ERRORS, FOR_TREATMENTS, group_in_words, groups_of
from shrinkwood.language import speaking


@pytest.fixture
def rows():
    rng, n = np.random.default_rng(0), 400
    columns = {"x": rng.normal(size=n), "w": rng.integers(2, size=n), "k": rng.integers(2, size=n)}
    frame = pd.DataFrame(columns | {"sex": rng.choice(np.array(["f", "m", None]), n)})
    return frame.assign(y=frame["x"] * frame["w"] + rng.normal(size=n))


def test_several_columns_give_each_combination_and_gaps_come_last(rows):
    by = ["sex", "k"]
    keys = [(sex, k) for sex in ("f", "m", "(missing)") for k in (0, 1)]
    groups = rows.fillna({"sex": "(missing)"}).groupby(by)
    sizes = groups.size()[keys].tolist()

    model = sw.OLS("y ~ x * w").fit(rows)
    margins = model.marginal_effects(rows, variables="x", by=by)["estimate"].droplevel(-1)
    assert list(margins.index) == keys
    slopes = model.coef_table()["estimate"]
    np.testing.assert_allclose(margins, slopes["x"] + slopes["x:w"] * groups["w"].mean()[keys])

    dml = sw.DML("y ~ x", treatment="w", learner="ols").fit(rows)
    effects = dml.average_effect(by=by, data=rows)
    assert list(effects.index) == [(sex, str(k)) for sex, k in keys]
    assert effects.index.names == by
    assert effects["n"].tolist() == sizes

    arms = rows.assign(w=np.resize(["control", "drug", "diet"], len(rows)))
    dml = sw.DML("y ~ x", treatment="w", learner="ols").fit(arms)
    assert dml.average_effect(by=by, data=arms).index.names == ["w", *by]

    errors = sw.compare("y ~ x + w", rows, models=["ols"]).by(by)
    assert list(errors.index) == [f"{sex} / {k}" for sex, k in keys]
    assert errors["n"].tolist() == sizes


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        (np.arange(100.0), [25, 25, 25, 25]),
        (np.minimum(np.arange(100.0), 20), [20, 80]),
        (pd.date_range("2020-01-01", periods=100), [25, 25, 25, 25]),
        (1 + np.arange(100) * 1e-9, [25, 25, 25, 25]),
    ],
)
@pytest.mark.parametrize("coarsening", [FOR_ERRORS, FOR_TREATMENTS])
def test_many_values_are_cut_into_quartiles_with_distinct_labels(values, sizes, coarsening):
    groups = groups_of(Table(pd.DataFrame({"x": values})), "x", coarsening)
    assert np.bincount(groups.codes).tolist() == sizes
    assert groups.index().is_unique


def test_each_part_of_a_label_is_worded():
    with speaking("fr"):
        assert group_in_words("1.5 to 2 / ≤ 0.5") == "1,5 à 2 / ≤ 0,5"


@pytest.mark.parametrize("by", [[], ["k", "k"]])
def test_no_column_or_a_repeated_one_is_refused(rows, by):
    with pytest.raises(sw.ShrinkwoodError, match="list of different columns"):
        sw.OLS("y ~ x").fit(rows).marginal_effects(rows, by=by)
