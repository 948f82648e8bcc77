"""`DiD`: its inference against naive twins, and how it reads a panel."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import shrinkwood as sw
from benchmarks.did_coverage import simulated
from shrinkwood.language import speaking

NEVER = 99


def panel(starts=(3, 3, 3, 5, 5, 5, *[NEVER] * 6), years=6, seed=0):
    random = np.random.default_rng(seed)
    unit = np.repeat(np.arange(len(starts)), years)
    data = pd.DataFrame({"unit": unit, "year": np.tile(np.arange(1, years + 1), len(starts))})
    since = data["year"] - np.array(starts)[unit]
    return data.assign(
        d=(since >= 0).astype(int),
        y=(since + 1).clip(0) + data["year"] + random.normal(size=len(data)),
        x=random.normal(size=len(starts))[unit],
        w=random.uniform(1, 4, len(starts))[unit],
        state=unit % 5,
    )


def fit(data, formula="y ~ 1", **settings):
    return sw.DiD(formula, **{"treatment": "d", "panel": ("unit", "year")} | settings).fit(data)


def naive_average(data, starts):
    """Weighted by w, on the units seen in both periods of each comparison."""
    y, w = data.pivot(index="unit", columns="year", values="y"), data.groupby("unit")["w"].first()
    start, effects, weights = np.array(starts)[y.index], [], []
    for g in set(start) - {NEVER}:
        for t in y.columns[y.columns >= g]:
            change = y[t] - y[g - 1]
            arms = [change[is_in].dropna() for is_in in (start == g, start > t)]
            if all(map(len, arms)):
                treated, controls = (np.average(arm, weights=w[arm.index]) for arm in arms)
                effects.append(treated - controls)
                weights.append(w[arms[0].index].sum())
    return np.average(effects, weights=weights)


@pytest.mark.parametrize("cluster", ["unit", "state"])
@pytest.mark.parametrize("later", [[NEVER] * 8, [6, 6, 6, 6, 6, 6, 6, NEVER]])
def test_the_jackknife_is_that_of_refits_on_an_unbalanced_panel(cluster, later):
    starts = [3, 3, 4, 4, *later]
    data = panel(starts)
    data.loc[[4, 14, 25, 33, 52], "y"] = np.nan
    table = fit(data, weights="w", cluster=cluster).protocol.reported().estimates
    estimate = naive_average(data, starts)
    deleted = [naive_average(data[data[cluster] != k], starts) for k in data[cluster].unique()]
    error = np.sqrt((len(deleted) - 1) * np.mean(np.square(np.subtract(deleted, estimate))))
    assert_allclose([table.values[0], table.test_errors[0][0]], [estimate, error])


@pytest.mark.parametrize(("n_treated", "n_never"), [(3, 9), (9, 4)])
def test_intervals_take_the_smaller_arm_less_one(n_treated, n_never):
    starts = [4] * n_treated + [NEVER] * n_never
    data = panel(starts).assign(w=1.0)
    effect = fit(data).average_effect(0.9)
    deleted = np.array([naive_average(data[data["unit"] != k], starts) for k in range(len(starts))])
    error = np.sqrt((len(starts) - 1) * np.mean((deleted - effect["estimate"]) ** 2))
    reach = stats.t.ppf(0.95, min(n_treated, n_never) - 1) * error
    assert_allclose(effect["conf_high"] - effect["estimate"], reach)


def test_one_treated_unit_is_ranked_among_placebos():
    data = panel([4] + [NEVER] * 24).assign(y=lambda data: data["y"] - 1.2 * data["d"])
    y = data.pivot(index="unit", columns="year", values="y")
    changes = y[[4, 5, 6]].mean(axis=1) - y[3]
    untreated = changes[1:]
    placebos = np.sort([abs(untreated[k] - untreated.drop(k).mean()) for k in untreated.index])
    model, estimate = fit(data), changes[0] - untreated.mean()
    effect = model.average_effect(0.8)
    assert_allclose(effect["p_value"], (1 + (placebos >= abs(estimate)).sum()) / 25)
    assert_allclose(effect[["conf_low", "conf_high"]], estimate + placebos[19] * np.array([-1, 1]))
    assert "no noisier" in str(model.summary())
    few = fit(data[data["unit"] < 10])
    assert few.average_effect()["conf_high"] == np.inf
    assert "Ask for a lower level" in str(few.summary())


def test_a_lead_of_one_unit_among_several_is_not_in_the_joint_test():
    data = panel([3, 3, 3, 5, *[NEVER] * 20])
    data.loc[18, "y"] += 50
    model = fit(data)
    assert model.lead_test()["df"] == 1
    assert model.event_study()["band_low"].isna().tolist()[:3] == [True, True, False]


def test_a_single_control_gives_no_interval():
    effect = fit(panel([3, 3, 3, 3, NEVER])).average_effect()
    assert effect[["conf_low", "p_value"]].isna().all()


def test_three_treated_units_are_covered_under_serial_correlation():
    panels = (simulated(np.random.default_rng(seed), [6, 7, 7], 12) for seed in range(80))
    effects = pd.DataFrame([model.fit(data).average_effect() for model, data in panels])
    assert ((effects["conf_low"] < 1) & (effects["conf_high"] > 1)).mean() >= 0.9


def test_the_band_and_the_test_of_leads_follow_the_largest_of_normal_variables():
    data = panel([4] * 1500 + [NEVER] * 1500, years=5)
    model = fit(data)
    events = model.event_study().drop(index=-1)
    # Each of the four shares the base period's noise, so they correlate at one half.
    normal = stats.multivariate_normal(cov=(np.eye(4) + 1) / 2, seed=0)
    reach = np.full(4, ((events["band_high"] - events["estimate"]) / events["std_error"]).mean())
    assert normal.cdf(reach, lower_limit=-reach) == pytest.approx(0.95, abs=0.005)
    test = model.lead_test()
    leads, largest = (
        stats.multivariate_normal(cov=(np.eye(2) + 1) / 2),
        np.full(2, test["statistic"]),
    )
    assert test["p_value"] == pytest.approx(1 - leads.cdf(largest, lower_limit=-largest), abs=0.015)
    assert test["df"] == 2
    drifting = data.assign(y=data["y"] + 0.2 * data["year"] * (data["unit"] < 1500))
    assert fit(drifting).lead_test()["p_value"] < 1e-6


def test_what_cannot_be_compared_is_left_out_and_counted():
    data = panel([1, 1, 3, 3, 3, 3, 5, 5, 5])
    model = fit(data.drop(index=13).assign(year=lambda data: data["year"].mask(data.index == 50)))
    counts = {"n_always_treated": 2, "n_periods_without_controls": 2, "n_without_base": 1}
    counts |= {"n_treated": 3, "n_dropped": 1}
    assert model.fit_stats()[list(counts)].to_dict() == counts
    assert "never seen untreated: 2" in str(model.by_cohort())
    assert list(model.event_study().index) == [-2, -1, 0, 1]


def test_a_gap_in_the_outcome_does_not_move_a_start():
    data = panel()
    data.loc[2, "y"] = np.nan
    assert fit(data).by_cohort()["n_treated"].to_dict() == {3: 3, 5: 3}


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.sample(frac=1, random_state=0),
        lambda data: data.assign(d=data["d"] == 1),
        lambda data: data.astype({"unit": "category", "year": "category", "d": "Int64"}),
        lambda data: data.assign(d=np.where(data["d"], "oui", "non")),
        lambda data: data.assign(d=np.where(data["d"], "after", "before")),
        lambda data: data.assign(unit="é" + data["unit"].astype(str), year=1990 + 4 * data["year"]),
        lambda data: data.assign(year=pd.date_range("2019-10", periods=7, freq="MS")[data["year"]]),
        lambda data: data.assign(year=data["year"].map(lambda t: f"T{t % 4 + 1} {2019 + t // 4}")),
        lambda data: data.assign(year=data["year"].map(lambda t: 201909 + t + 88 * (t > 3))),
        lambda data: data.assign(y=data["y"] + 1e6, x=data["x"] * 1e5 + 1.7e9),
        lambda data: pl.DataFrame(data.to_dict("list")),
    ],
)
def test_the_spelling_of_a_panel_changes_nothing(change, tmp_path):
    data = panel([3] * 6 + [5] * 6 + [NEVER] * 8)
    expected, model = fit(data, "y ~ x"), fit(change(data), "y ~ x + d")
    sw.save(model, tmp_path / "model.swm")
    loaded = sw.load(tmp_path / "model.swm")
    pd.testing.assert_frame_equal(loaded.event_study(), expected.event_study(), atol=1e-6)
    assert str(loaded.summary()) == str(model.summary())
    assert len(sw.plot.cohort_paths(loaded).axes[0].get_legend().texts) == 3


def test_results_are_the_same_in_french():
    with speaking("fr"):
        model = fit(panel([1, 3, 5, 5, NEVER, NEVER, NEVER]))
        table, summary = model.event_study(), str(model.summary())
    assert table.attrs == model.event_study().attrs
    assert "Unités écartées" in summary


def test_covariates_that_tell_the_arms_apart_leave_the_regression():
    data = panel([4] * 4 + [NEVER] * 12)
    data["x"] += 9 * (data["unit"] < 4)
    model = fit(data, "y ~ x")
    units = data[data["year"] == 3].assign(y=np.diff(data["y"])[2::6])
    line = np.polyfit(units["x"][4:], units["y"][4:], 1)
    expected = (units["y"][:4] - np.polyval(line, units["x"][:4])).mean()
    assert_allclose(model.event_study().loc[0, "estimate"], expected)
    assert "regression alone" in str(model.summary())


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        (lambda t: t.assign(d=t["d"].mask(t.index == 10, 0)), {}, "off for unit 1 in year 5"),
        (lambda t: pd.concat([t, t[14:15]]), {}, "Several rows have unit 2 and year 3"),
        (lambda t: t.assign(d=t["unit"] < 6), {}, "not mark the treated group"),
        (lambda t: t.assign(d=t["d"] * t["year"]), {}, "two values"),
        (lambda t: t.assign(d=t["year"] > 3), {}, "No treated unit has a control"),
        (lambda t: t.assign(year=t["year"].map("abcdefg".__getitem__)), {}, "order is not known"),
        (lambda t: t, {"cluster": "year"}, "stay in one cluster"),
        (lambda t: t, {"panel": "unit"}, "those of the unit and the time"),
        (lambda t: t, {"panel": ("unit", "yaer")}, "yaer"),
        (lambda t: t, {"formula": "y ~ C(unit)"}, "none that names the units"),
        (lambda t: t, {"formula": "y ~ d | unit + year"}, "Leave out the formula's bar"),
    ],
)
def test_refusals(change, settings, words):
    with pytest.raises(sw.ShrinkwoodError, match=words):
        fit(change(panel()), **settings)


def test_tools_for_predictions_refuse_it():
    data = panel()
    model = fit(data)
    tools = [sw.bootstrap, sw.importance, sw.evaluate, sw.explain, sw.DiD.predict, sw.DiD.score]
    tools.append(lambda model, data: sw.compare("y ~ x", data, models=[model]))
    tools.append(lambda model, data: model.fit(data, sample_weight=data["w"]))
    for tool in tools:
        with pytest.raises(sw.ShrinkwoodError):
            tool(model, data)


@pytest.mark.parametrize("effects", ["| unit + year", "+ C(unit) + C(year)", "+ C(year) | unit"])
def test_least_squares_names_did_when_starts_are_staggered(effects):
    def notes(data):
        return " ".join(sw.OLS(f"y ~ d {effects}").fit(data).coef_table().attrs.get("notes", ()))

    assert "The start of d is staggered" in notes(panel()).replace("'", "")
    one_date = panel([3] * 6 + [NEVER] * 6)
    assert "DiD" not in notes(one_date.drop(index=[2, 7]))
    assert "DiD" not in notes(one_date.assign(d=one_date["y"].round() % 2))
