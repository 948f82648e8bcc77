"""Each finding is raised on data that has the problem, and none on clean data."""

import numpy as np
import pandas as pd
import pytest

import shrinkwood as sw
from shrinkwood.audit.findings import CHECKS
from shrinkwood.reporting.analysis.exploration import explore
from tests.support import ROOT


def clean(seed=0, n=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    table["g"] = rng.choice(["u", "v", "w"], n)
    return table.assign(y=2 * table["a"] - table["b"] + (table["g"] == "v") + rng.normal(size=n))


def as_classes(table):
    return table.assign(y=np.where(table["y"] > 0, "yes", "no"))


def exploration(table, formula="y ~ .", **options):
    plain = "ols" if table["y"].nunique() > 3 else "logit"
    findings = sw.compare(formula, table, models=[plain, "lasso"], cv=5, **options).findings
    return {row.kind: row for row in findings.itertuples()}


def noise(seed, n):
    return np.random.default_rng(1000 + seed).normal(size=n)


@pytest.mark.parametrize("seed", range(6))
def test_clean_data_raises_nothing(seed):
    assert not exploration(clean(seed))
    assert not exploration(as_classes(clean(seed)))


def test_powers_and_interactions_are_not_collinearity():
    table = clean().assign(a=lambda t: t["a"] + 40)
    assert not exploration(table, "y ~ a * b + I(a^2) + g")


def test_collinearity_and_unstable_selection():
    findings = exploration(clean().assign(twin=lambda t: t["a"] + 0.02 * noise(0, 200)))
    assert set(findings["collinearity"].terms) == {"a", "twin"}
    assert set(findings["unstable_selection"].terms) == {"a", "twin"}


def test_aliased():
    assert exploration(clean().assign(total=lambda t: t["a"] + t["b"], same="x"))[
        "aliased"
    ].terms == [
        "total",
        "same",
    ]


def test_overfit():
    extra = pd.DataFrame(noise(0, (60, 30))).add_prefix("n")
    assert "(OLS)" in exploration(clean(n=60).join(extra))["overfit"].message


def test_a_drift_over_time_is_not_overfit():
    table = clean().assign(day=np.arange(200)).eval("y = y + day / 5")
    findings = sw.compare("y ~ a + b", table, models=["baseline", "ols"], time="day").findings
    assert "overfit" not in findings["kind"].tolist()


@pytest.mark.parametrize(
    ("classes", "leak"),
    [
        (False, lambda t: np.exp(t["y"])),
        (False, lambda t: t["y"] + 0.05 * noise(0, 200)),
        (True, lambda t: t["y"].str.upper()),
        (True, lambda t: (t["y"] == "yes") * 9 + noise(0, 200)),
        (True, lambda t: t["c"].where(t["y"] == "yes")),
    ],
)
def test_leakage(classes, leak):
    table = as_classes(clean()) if classes else clean()
    assert exploration(table.assign(leak=leak))["leakage"].terms == ["leak"]


def test_the_week_of_an_arrest_leaks_it():
    table = sw.datasets.load("recidivism").rename(columns={"arrest": "y"})
    assert exploration(table)["leakage"].terms == ["week"]
    assert "leakage" not in exploration(table, "y ~ . - week")


def test_a_word_that_names_the_class_leaks():
    table = as_classes(clean(n=80))
    notes = np.where(table["y"] == "yes", "the patient relapsed at home", "the patient rested")
    notes = [
        f"{note} near {place}" for note, place in zip(notes, ["river", "school"] * 40, strict=True)
    ]
    finding = exploration(table.assign(notes=notes), "y ~ a + text(notes)")["leakage"]
    assert finding.terms == ["notes"]
    assert "relapse" in finding.message


def test_identifiers_and_free_text_are_set_aside_unless_named():
    table = clean().assign(
        name=[f"P{k}" for k in range(200)],
        line=range(1, 201),
        patient_id=np.arange(200) // 4,
        notes=[f"seen on day {k} at the clinic" for k in range(200)],
    )
    result = sw.compare("y ~ .^2", table, models=["ols"])
    assert result.findings.query("kind == 'identifier'")["terms"].sum() == [
        "name",
        "line",
        "notes",
        "patient_id",
    ]
    assert result.models["ols"].design_.schema.sources() == list("abcdg")
    assert (
        sw.compare("y ~ . + line", table, models=["ols"]).formula
        == "y ~ (. - patient_id - name - notes) + line"
    )


def test_survey_and_trial_identifiers_are_known_by_name():
    units = np.arange(200) // 4
    table = clean().assign(idmen=np.arange(200) * 7, no_patient=units, ideology=units % 25)
    assert sw.compare("y ~ .", table, models=["ols"]).formula == "y ~ . - no_patient - idmen"


def test_an_empty_column_costs_no_row():
    table = clean().assign(blank=np.nan)
    result = sw.compare("y ~ .", table, models=["ols"])
    assert result.findings[["kind", "terms"]].to_numpy().tolist() == [["dropped_rows", ["blank"]]]
    assert result.state.classical.sample.n == explore("~ .", table, 0, 1).sample.n == 200


def test_copied_rows_leak_but_rows_that_agree_by_chance_do_not():
    table = pd.concat([clean(), clean().head(50)])
    assert exploration(table)["copied_rows"].message.startswith("50 of the 250 rows")
    assert "copied_rows" not in exploration(clean().round(), "y ~ a + g")


@pytest.mark.parametrize(("column", "code", "n_rows"), [("a", 999999, 1), ("y", -999, 2)])
def test_an_outlier_is_found_where_cooks_distance_is_blind(column, code, n_rows):
    table = clean()
    table.loc[: n_rows - 1, column] = code
    findings = sw.compare("y ~ .", table, models=["ols"]).findings
    outlier = findings.query("kind == 'outliers'").iloc[0]
    assert outlier["terms"] == [column]
    assert f"{code:,} in “{column}” (rows with it: {n_rows})" in outlier["message"]


def test_rare_class():
    table = clean(n=400).assign(y=lambda t: np.where(t["y"] > t["y"].quantile(0.98), "ill", "well"))
    assert "“ill”: only 8 of 400" in exploration(table)["rare_class"].message


def test_separation():
    table = as_classes(clean())
    table.loc[table["g"] == "w", "y"] = "yes"
    assert exploration(table)["separation"].terms == ["g"]


def test_separation_by_words_is_named_without_a_plain_model():
    findings = sw.compare(
        "label ~ text(report)", sw.datasets.reports(), models=["lasso"], cv=3
    ).findings
    assert findings.query("kind == 'separation'")["terms"].tolist() == [["report"]]


def test_influential_rows():
    table = clean()
    table.loc[41, ["a", "y"]] = 8, -20
    assert exploration(table)["influential_rows"].message.endswith(": 42.")


def test_dropped_rows_are_counted_for_each_use():
    table = clean()
    table.loc[:9, "y"] = table.loc[10:14, "c"] = np.nan
    finding = exploration(table)["dropped_rows"]
    assert finding.terms == ["y", "c"]
    assert "10 of 200" in finding.message
    assert "185 complete" in finding.message


def test_extrapolation():
    state = sw.compare("y ~ .", clean(), models=["ols"]).state
    fresh = clean(1, n=50).drop(columns="y")
    assert state.findings(fresh).empty
    fresh.loc[0, "c"], fresh.loc[1, "g"] = 40, "zz"
    assert state.findings(fresh).set_index("kind").loc["extrapolation", "terms"] == ["c", "g"]


def test_the_manual_explains_every_kind():
    manual = (ROOT / "docs" / "comparison.md").read_text("utf-8")
    assert [kind for kind, *_ in CHECKS if f"| `{kind}` |" not in manual] == []


def test_pure_noise_seldom_beats_the_baseline():
    verdicts = []
    for seed in range(10):
        table = clean(seed, n=100).assign(y=noise(seed, 100))
        result = sw.compare("y ~ .", as_classes(table) if seed % 2 else table)
        verdicts.append("no_better_than_baseline" in result.findings["kind"].tolist())
    assert np.mean(verdicts) >= 0.9


def has_clusters(table, formula="~ ."):
    return explore(formula, table, 0, 1).has_clusters


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice(["a", "b"], (200, 5)),
        lambda rng: rng.choice(["a", "b"], (200, 2)),
        lambda rng: rng.integers(5, size=(200, 2)),
        lambda rng: rng.random((200, 2)),
        lambda rng: rng.lognormal(size=(200, 3)) * (rng.random((200, 3)) < 0.5),
        lambda rng: np.exp(rng.normal(size=(200, 3)) + rng.normal(size=(200, 1))),
    ],
    ids=["five factors", "two factors", "scales", "uniform", "zero-inflated", "skewed together"],
)
def test_the_shapes_of_columns_are_not_clusters(draw):
    assert not has_clusters(pd.DataFrame(draw(np.random.default_rng(0))).add_prefix("x"))


def test_groups_are_found_in_one_column_and_in_factors():
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=(200, 1))
    assert has_clusters(pd.DataFrame(rng.normal(size=(200, 2)) + group * [9, 0]).add_prefix("x"))
    answers = np.where(rng.random((200, 5)) < 0.85, group, rng.integers(3, size=(200, 5)))
    assert has_clusters(pd.DataFrame(answers).add_prefix("x").astype("category"))


@pytest.mark.parametrize(("n_groups", "is_said"), [(14, True), (4, False)])
def test_the_ceiling_of_the_search_is_named(n_groups, is_said):
    rng = np.random.default_rng(0)
    centres = 20 * np.eye(n_groups)[np.arange(140) % n_groups]
    done = sw.report("~ .", pd.DataFrame(centres + rng.normal(size=centres.shape)).add_prefix("x"))
    assert ("10 clusters or more" in done.page.headline) == is_said
    assert ("ceiling" in repr(done)) == ("max_clusters" in str(done.model.summary())) == is_said


def test_a_nearly_empty_column_is_set_aside_or_named():
    table = clean().assign(note=[1.0] + [np.nan] * 199)
    exploration = explore("~ .", table, 0, 1)
    assert exploration.sample.n == 200
    assert exploration.findings().query("kind == 'dropped_rows'")["terms"].tolist() == [["note"]]
    for fit in (
        lambda *given: explore(*given, 0, 1),
        lambda f, t: sw.KMeans(f).fit(t),
        lambda f, t: sw.PCA(f).fit(t),
    ):
        with pytest.raises(sw.ShrinkwoodError, match="note"):
            fit("~ a + note", table)


def test_slices_of_one_cloud_are_not_called_clusters():
    for seed, columns in enumerate([2, 3, 5, 8]):
        rng = np.random.default_rng(seed)
        cloud = pd.DataFrame(rng.normal(size=(300, columns)) + rng.normal(size=(300, 1)))
        cloud = cloud.add_prefix("x")
        assert not has_clusters(cloud)
        assert has_clusters(cloud + 6 * rng.integers(2, size=(300, 1)))
    assert has_clusters(sw.datasets.reports(), "~ text(report)")
