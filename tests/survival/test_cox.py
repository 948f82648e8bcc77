"""What `Cox` promises beyond R's numbers, which are in tests/reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import shrinkwood as sw
from shrinkwood.cli import app

DATA, LEFT = sw.datasets.load("recidivism"), "Surv(week, arrest) ~ "


def cox(right, data=DATA, **settings):
    return sw.Cox(LEFT + right, **settings).fit(data)


@pytest.mark.parametrize(
    "column",
    [(DATA["arrest"] == 0) & (DATA["age"] > 35), DATA["arrest"], -DATA["week"], DATA["week"] < 5],
    ids=["level without event", "the event", "the time", "level that fails first"],
)
def test_an_infinite_coefficient_is_named(column):
    data = DATA.assign(culprit=column)
    model = cox("fin + culprit + age", data)
    assert model.separated_ == ["culprit"]
    with pytest.raises(sw.ShrinkwoodError, match="'culprit' are infinite"):
        model.summary()
    assert model.predict_survival(data, [0, 30]).stack().between(0, 1).all()


def test_a_wild_value_is_not_separation():
    """The first to fail is so much riskier than the others that it says nothing of them."""
    wild = cox("fin + prio", DATA.assign(prio=DATA["prio"].where(DATA["week"] > 1, 10**7)))
    others, columns = cox("fin + prio", DATA[DATA["week"] > 1]), ["estimate", "std_error"]
    assert_allclose(wild.coef_table()[columns], others.coef_table()[columns], 1e-8)


def test_units_and_origins_change_nothing():
    moved = DATA.assign(age=1e9 + DATA["age"], prio=1e-9 * DATA["prio"])
    plain, far = cox("age + prio"), cox("age + prio", moved)
    assert_allclose(far.coef_table()["statistic"], plain.coef_table()["statistic"])
    assert_allclose(far.predict_survival(moved, 40), plain.predict_survival(DATA, 40), 1e-6)


def test_what_no_risk_set_can_compare_is_aliased():
    early = DATA[:3].assign(week=0, arrest=0, left_early=1.0)
    data = pd.concat([DATA.assign(left_early=0.0), early]).eval("tenth = wexp / 10")
    model = cox("tenth + fin + left_early + strata(wexp)", data)
    assert model.aliased_ == ["tenth", "left_early"]
    assert_allclose(model.coef_[1], cox("fin + strata(wexp)").coef_)


@pytest.mark.parametrize("settings", [{}, {"weights": "age"}, {"cluster": "prio"}], ids=str)
def test_sample_weight_repeats_rows(settings):
    counts = np.random.default_rng(0).integers(1, 4, len(DATA))
    repeated = DATA.loc[DATA.index.repeat(counts)]
    counted = sw.Cox(LEFT + "fin + mar", **settings).fit(DATA, sample_weight=counts)
    whole = cox("fin + mar", repeated, **settings)
    assert_allclose(counted.coef_table(), whole.coef_table())
    assert_allclose(counted.fit_stats(), whole.fit_stats())
    tests = counted.proportional_hazards(DATA, sample_weight=counts)
    assert_allclose(tests, whole.proportional_hazards(repeated))


def test_the_unit_of_the_weights_is_moot():
    data = DATA.eval("thousands = 1000 * age")
    small, large = (cox("fin + prio", data, weights=name) for name in ("age", "thousands"))
    assert_allclose(small.coef_table(), large.coef_table())
    assert_allclose(small.proportional_hazards(data), large.proportional_hazards(data))


@pytest.mark.parametrize(
    "y",
    [
        DATA[["week", "arrest"]],
        DATA[["week", "arrest"]].to_numpy(),
        DATA[["arrest", "week"]].astype({"arrest": bool}).to_records(index=False),
    ],
    ids=["frame", "array", "records"],
)
def test_arrays_give_the_formulas_fit(y):
    X = DATA[["fin", "age"]].to_numpy()
    model, expected = sw.Cox().fit(X, y), cox("fin + age")
    assert_allclose(model.predict_survival(X, [9, 52]), expected.predict_survival(DATA, [9, 52]))
    assert_allclose(model.proportional_hazards(X, y), expected.proportional_hazards(DATA))
    assert model.score(X, y) == pytest.approx(expected.fit_stats()["concordance"])
    assert "Event: event = " in str(model.summary())


def test_survival_is_not_made_up():
    model = cox("age + strata(fin, mar)", DATA[DATA["fin"] + DATA["mar"] < 2])
    new = pd.DataFrame({"age": 20, "fin": [0, 1], "mar": 1}, ["seen", "unseen"])
    with pytest.warns(UserWarning, match="combination of strata"):
        assert model.predict_survival(new, 30)[30].isna().to_dict() == {"seen": 0, "unseen": 1}
    with pytest.warns(UserWarning, match="beyond 52"):
        assert model.predict_survival(new[:1], [52, 60]).isna().iloc[0].tolist() == [False, True]
    assert list(model.marginal_effects(DATA).index) == ["age"]


def test_anova_sees_nesting_through_a_change_of_origin():
    small, large = "age + strata(mar)", "poly(age, 2) + fin + strata(mar)"
    gain = cox(large).fit_stats()["loglik"] - cox(small).fit_stats()["loglik"]
    assert_allclose(sw.anova(LEFT + large, LEFT + small, data=DATA)["chi2"].iloc[1], 2 * gain)
    gain = cox("fin + age").fit_stats()["loglik"] - cox("age").fit_stats()["loglik"]
    assert_allclose(sw.anova(LEFT + "fin + age", data=DATA, type=2)["chi2"]["fin"], 2 * gain)
    with pytest.raises(sw.ShrinkwoodError, match="different strata"):
        sw.anova(LEFT + "age", LEFT + large, data=DATA)


def test_a_few_clusters_keep_the_level():
    rng, site, rejected = np.random.default_rng(0), np.arange(160) // 20, []
    for _ in range(200):
        failure = rng.exponential(np.exp(rng.normal(0, 0.5, 8))[site])
        columns = {"week": np.minimum(failure, 1.5), "arrest": failure < 1.5, "site": site}
        data = pd.DataFrame(columns | {"x": rng.normal(size=8)[site]})
        rejected.append(cox("x", data, cluster="site").coef_table()["p_value"]["x"] < 0.05)
    assert 0.01 < np.mean(rejected) < 0.1


def test_an_effect_that_one_cluster_carries_gets_no_test():
    data = DATA.assign(site=DATA.index % 12).eval("is_first = site == 0")
    p_values = cox("age + is_first", data, cluster="site").coef_table()["p_value"]
    assert p_values.isna().tolist() == [False, True]


def test_the_command_fits_and_saves(tmp_path):
    right, path = "fin + age + strata(wexp)", tmp_path / "model.swm"
    options = ["--ties", "breslow", "--save", str(path)]
    result = CliRunner().invoke(app, ["fit", "recidivism", LEFT + right, *options])
    assert "Event: arrest = 1, in 114 rows" in result.output
    loaded, model = sw.load(path), cox(right, ties="breslow")
    assert_allclose(loaded.predict_survival(DATA, 52), model.predict_survival(DATA, 52))
    assert_allclose(loaded.proportional_hazards(DATA), model.proportional_hazards(DATA))


def test_the_bootstrap_is_near_the_robust_errors():
    model = cox("fin + prio", se="hc0")
    errors = sw.bootstrap(model, DATA, n_resamples=200).table["std_error"]
    assert_allclose(errors, model.coef_table()["std_error"], rtol=0.2)


def test_the_figure_puts_the_drifting_term_first():
    figure = sw.plot.proportional_hazards(cox("fin + age"), DATA)
    assert [ax.get_title().split()[0] for ax in figure.axes] == ["age", "fin"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cox("fin", ties="exact"), "efron"),
        (lambda: cox("fin + cluster(prio)"), "setting cluster"),
        (lambda: cox("te(age, prio)"), r"give GAM s\(x, z\)"),
        (lambda: sw.Cox().fit(DATA[["fin"]], DATA["week"]), "two columns as y"),
        (lambda: cox("fin").predict_survival(DATA, [-1]), "negative"),
        (lambda: cox("fin").proportional_hazards(DATA[:99]), "training table"),
        (lambda: cox("fin").predict_interval(DATA), "predict_survival"),
        (lambda: sw.plot.residuals(cox("fin"), DATA), "proportional_hazards"),
    ],
)
def test_a_mistake_gets_a_remedy(call, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        call()
