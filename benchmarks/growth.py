"""Time and memory of a small, a usual and a ten times larger input: `python -m benchmarks.growth`.

Arguments are patterns of the cases' names, such as "did*". A case is a generator: it yields its
table, then the name of each step that it has just taken. Times are processor seconds, on all cores.
"""

import sys
import tempfile
import time
import tracemalloc
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import shrinkwood as sw
from shrinkwood.design.frames.table import Table
from shrinkwood.design.structure.units import repeated_unit

CASES = {}
X = "x0 + x1 + x2 + x3 + region"


def case(name, usual, **shape):
    def register(steps):
        CASES[name] = (usual, partial(steps, **shape))
        return steps

    return register


def people(n, groups=100, width=4, gaps=0.0):
    """Rows in `groups` of very unequal sizes, named by text; below 1, that many for each row."""
    rng = np.random.default_rng(n)
    count = max(4, min(n // 4, int(groups * n if groups < 1 else groups)))
    group, item = (count * rng.random(n) ** 2).astype(int), rng.integers(2 + int(n**0.5), size=n)
    x = rng.normal(size=(n, width)) + 0.5 * rng.normal(size=(n, 1))
    level, slope = rng.normal(size=(2, count))[:, group]
    eta = x[:, :4] @ [0.5, -0.4, 0.3, 0] + 0.6 * level + 0.3 * slope * x[:, 0] + np.sin(item) / 2
    time, censored = rng.exponential(np.exp(-eta / 2)), rng.exponential(2, n)
    table = pd.DataFrame(np.where(rng.random(x.shape) < gaps, np.nan, x)).add_prefix("x")
    return table.assign(
        id=np.char.add("p", group.astype(str)),
        site=group // 8,
        item=item,
        region=rng.choice(["north", "south", "east", "west"], n),
        weight=rng.uniform(1, 5, n),
        y=eta + rng.normal(size=n),
        ill=(rng.random(n) < expit(eta)).astype(int),
        count=rng.poisson(np.exp(eta / 2)),
        time=np.minimum(time, censored),
        entry=np.minimum(time, censored) * rng.uniform(0, 0.5, n),
        cause=(time < censored) * rng.integers(1, 3, n),
    )


def panel(n, periods=10, treated=0.6, lost=0.0):
    """Units start at any period after the second; `treated` is their share, or their number."""
    rng, periods = np.random.default_rng(n), min(periods, n // 20)
    units = n // periods
    start = rng.integers(2, periods, units)
    start[int(treated * units if treated < 1 else treated) :] = periods
    unit, year = np.divmod(np.arange(units * periods), periods)
    x, z, noise = rng.normal(size=(3, len(unit)))
    d = (year >= start[unit]).astype(int)
    y = d + x + np.sin(unit) + year / 10 + noise
    table = {"firm": np.char.add("f", unit.astype(str)), "state": unit % 50, "year": 1900 + year}
    return pd.DataFrame(table).assign(x=x, z=z, d=d, y=y)[rng.random(len(y)) >= lost]


def shown_and_saved(model):
    str(model.summary())
    yield "summary"
    with tempfile.TemporaryDirectory() as folder:
        sw.save(model, Path(folder, "model.swm"))
        sw.load(Path(folder, "model.swm"))
    yield "save, load"


@case("mixed-many-groups", 50_000, formula=f"y ~ {X} + (x0 | id)", groups=0.2)
@case("mixed-few-groups", 50_000, formula=f"y ~ {X} + (x0 + x1 + x2 | id)", groups=12)
@case("mixed-nested", 50_000, formula=f"y ~ {X} + (1 | site/id)", groups=0.1)
@case("mixed-crossed", 30_000, formula=f"y ~ {X} + (1 | id) + (1 | item)", groups=0.05)
@case("mixed-many-columns", 10_000, formula="y ~ x0 + C(item) + (x0 | id)", groups=0.05)
@case("mixed-logit", 10_000, formula=f"ill ~ {X} + (x0 | id)", groups=0.05, family="logit")
@case("mixed-poisson", 10_000, formula=f"count ~ {X} + (1 | id) + (1 | item)", family="poisson")
def mixed(n, formula, groups=100, family="gaussian"):
    yield (data := people(n, groups))
    model = sw.Mixed(formula, family=family).fit(data)
    yield "fit"
    model.random_effects()
    yield "random_effects"
    model.predict_interval(data)
    yield "predict_interval"
    model.marginal_effects(data, variables="x0")
    yield "margins"
    yield from shown_and_saved(model)


@case("did", 100_000)
@case("did-covariates", 50_000, formula="y ~ x + z", lost=0.1)
@case("did-many-cohorts", 30_000, periods=60)
@case("did-many-cohorts-covariates", 10_000, formula="y ~ x", periods=25)
@case("did-one-treated", 20_000, treated=1, periods=20)
@case("did-clustered", 50_000, formula="y ~ x", cluster="state")
def did(n, formula="y ~ 1", cluster=None, **shape):
    yield (data := panel(n, **shape))
    model = sw.DiD(formula, treatment="d", panel=("firm", "year"), cluster=cluster).fit(data)
    yield "fit"
    model.event_study(), model.by_cohort(), model.lead_test()
    yield "event_study"
    yield from shown_and_saved(model)


@case("hac-series", 100_000)
def series(n):
    yield (data := people(n).assign(day=np.arange(n)))
    str(sw.OLS(f"y ~ {X}", time="day").fit(data).summary())
    yield "time"
    str(sw.GLM(f"count ~ {X}", family="poisson", time="day", se="hac").fit(data).summary())
    yield "poisson"


@case("hac-panel", 100_000)
def driscoll_kraay(n):
    yield (data := panel(n, periods=50))
    str(sw.OLS("y ~ x + d | firm", panel=("firm", "year"), se="hac").fit(data).summary())
    yield "fit"


@case("wild-few-clusters", 50_000, formula=f"y ~ {X}", groups=15)
@case("wild-many-clusters", 10_000, formula=f"y ~ {X}", groups=300)
@case("wild-fixed-effects", 20_000, formula=f"y ~ {X} | id + item", groups=40)
def wild_bootstrap(n, formula, groups):
    yield (data := people(n, groups))
    model = sw.OLS(formula, cluster="id").fit(data)
    model.coef_table()
    yield "fit"
    model.test("x3", wild=data)
    yield "wild"


@case("survey-strata", 20_000, strata="site", psu="id")
@case("survey-rows", 20_000, strata="region", domain="x3 > -1")
@case("survey-replicates", 3_000, replicates="rep*", scale="bootstrap")
def survey(n, **design):
    data, survey = people(n, 0.02), sw.Survey(weights="weight", **design)
    if survey.replicates:
        draws = np.random.default_rng(0).exponential(size=(n, 80)) * data[["weight"]].to_numpy()
        data = data.join(pd.DataFrame(draws).add_prefix("rep"))
    yield data
    str(sw.OLS(f"y ~ {X}", survey=survey).fit(data).summary())
    yield "OLS"
    sw.GLM(f"ill ~ {X}", survey=survey).fit(data).marginal_effects(data)
    yield "logit, margins"
    str(sw.Cox(f"Surv(time, cause > 0) ~ {X}", survey=survey).fit(data).summary())
    yield "Cox"
    sw.kaplan_meier("Surv(time, cause > 0) ~ region", data, survey=survey).log_rank()
    yield "kaplan_meier"
    str(sw.summary_table(data, ["x0", "time", "ill"], by="region", survey=survey, tests=True))
    yield "summary_table"


@case("impute", 2_000, width=8)
@case("impute-many-columns", 500, width=40)
@case("impute-clustered", 2_000, width=4, cluster="id")
@case("impute-many-levels", 1_000, width=4, factor="item")
def imputation(n, width, cluster=None, factor="region"):
    data = people(n, 0.05, width, gaps=0.1)
    data[factor] = data[factor].astype(str).mask(data["weight"] > 4.5)
    yield (data := data.filter(regex=f"^(x.*|y|ill|{factor}|{cluster})$"))
    imputed = sw.impute(data, cluster=cluster)
    yield "impute"
    pooled = imputed.fit(sw.GLM(f"ill ~ x0 + x1 + x2 + x3 + {factor}"))
    str(pooled.summary())
    yield "pooled logit"
    pooled.marginal_effects(variables="x0")
    yield "margins"


@case("margins", 50_000)
def margins(n):
    yield (data := people(n, min(40, n // 60)))
    model = sw.GLM(f"ill ~ {X} + x0:region + id").fit(data)
    yield "fit"
    model.marginal_means(data, at={"x0": range(-2, 3)}, by="region")
    yield "marginal_means"
    model.marginal_effects(data, variables="id", contrast="ratio").test("b1 = b2")
    yield "ratios"
    str(sw.regression_table([model] * 3, statistic="ci", exponentiate=True))
    yield "regression_table"


@case("summary-table", 100_000, by="region")
@case("summary-table-weighted", 50_000, by="site", weights="weight")
def summary_table(n, **settings):
    yield (data := people(n, width=20, gaps=0.1))
    str(sw.summary_table(data, tests=True, **settings))
    yield "summary_table"


@case("cox-competing", 30_000, formula=f"Surv(time, cause) ~ {X}", cause=1)
@case("cox-many-strata", 30_000, formula=f"Surv(time, cause) ~ {X} + strata(site)", cause=1)
@case("cox-late-entry", 30_000, formula=f"Surv(entry, time, cause > 0) ~ {X}", cluster="id")
@case("cox-periods", 30_000, formula="Surv(time, cause > 0) ~ x1 + tt(x0, cuts=c(0.2, 0.5, 1))")
def cox(n, formula, **settings):
    yield (data := people(n, 0.1))
    model = sw.Cox(formula, **settings).fit(data)
    yield "fit"
    model.predict_risk(data, [0.5, 1])
    yield "predict_risk"
    model.proportional_hazards(data)
    yield "proportional_hazards"
    yield from shown_and_saved(model)


@case("incidence", 50_000, by="region")
@case("incidence-many-groups", 20_000, by="id")
def incidence(n, by):
    yield (data := people(n, min(100, n // 100)))
    curves = sw.kaplan_meier(f"Surv(time, cause) ~ {by}", data, cause=1)
    curves.risk_at(0.5), curves.log_rank()
    yield "incidence"
    sw.kaplan_meier(f"Surv(time, cause > 0) ~ {by}", data).restricted_mean(0.5)
    yield "restricted_mean"


@case("matched-small-sets", 50_000, groups=0.2)
@case("matched-large-sets", 3_000, groups=30)
def conditional_logit(n, groups):
    yield (data := people(n, groups))
    model = sw.GLM(f"ill ~ {X} | id", family="logit").fit(data)
    yield "fit"
    yield from shown_and_saved(model)


@case("validate-classes", 50_000, model=sw.GLM(f"ill ~ {X}"))
@case("validate-survival", 30_000, model=sw.Cox(f"Surv(time, cause > 0) ~ {X}"), time=1)
@case("validate-competing", 30_000, model=sw.Cox(f"Surv(time, cause) ~ {X}", cause=1), time=1)
def validation(n, model, time=None):
    yield (data := people(n))
    model.fit(data)
    yield "fit"
    sw.evaluate(model, data, time=time, threshold=0.3)
    yield "evaluate"
    if model.get_params().get("cause") is None:
        str(sw.equation(model, time)), str(sw.points_table(model, data, time=time))
        yield "equation, points"


@case("pls", 5_000, model=sw.PLS("y ~ ."), width=200)
@case("pls-wide", 100, model=sw.PLS("y ~ ."), width=2_000)
@case("pcr", 5_000, model=sw.PCR("y ~ ."), width=200)
@case("group-lasso", 10_000, model=sw.Lasso("y ~ . + C(item)", grouped=True), width=30)
@case("group-lasso-logit", 3_000, model=sw.Lasso("ill ~ .", grouped=True, family="logit"), width=30)
@case("qda", 20_000, model=sw.QDA("region ~ ."), width=30)
@case("kernel-ridge", 200, model=sw.KernelRidge("y ~ ."), width=10)
def predictive(n, model, width):
    response = model.formula.split()[0]
    yield (data := people(n, width=width).filter(regex=f"^(x.*|region|item|{response})$"))
    model.fit(data)
    yield "fit"
    model.predict(data)
    yield "predict"
    yield from shown_and_saved(model)


@case("selection-tests", 2_000, response="y", width=50)
@case("selection-tests-logit", 1_000, response="ill", width=20)
def selection_tests(n, response, width):
    yield (data := people(n, width=width).filter(regex=f"^(x.*|region|{response})$"))
    sw.selection_tests(f"{response} ~ .", data)
    yield "selection_tests"


@case("clusters-hcpc", 1_000, model=sw.Hierarchical(f"~ {X}", n_components=3))
@case("clusters-kmeans", 10_000, model=sw.KMeans(f"~ {X}"))
def clusters(n, model):
    yield (data := people(n))
    model.fit(data)
    yield "fit"
    yield from shown_and_saved(model)


@case("units-in-groups", 100_000, make=partial(people, groups=0.1, width=20))
@case("units-of-a-panel", 100_000, make=panel)
def finding_units(n, make):
    yield (data := make(n))
    repeated_unit("y ~ .", Table(data))
    yield "find"


def timed(steps):
    """The seconds of each step."""
    next(steps)
    seconds, start = {}, time.process_time()
    for name in steps:
        seconds[name], start = time.process_time() - start, time.process_time()
    return seconds


def megabytes(steps):
    """Those of the table, and the peak of all the steps."""
    table = next(steps)
    tracemalloc.start()
    list(steps)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return table.memory_usage(deep=True).sum() / 1e6, peak / 1e6


def main(patterns):
    print(f"{'':<34}{'small':>8}{'usual':>8}{'10 times':>9}{'growth':>7}")
    for name, (usual, steps) in CASES.items():
        if not any(fnmatch(name, pattern) for pattern in patterns):
            continue
        sizes = (min(usual, 300), usual, 10 * usual)
        timed(steps(sizes[0]))  # imports and compiles
        small, middle, large = (timed(steps(n)) for n in sizes)
        table, peak = megabytes(steps(usual))
        print(f"{name}: {usual:,} rows in {table:.1f} MB, with a peak of {peak:.1f} MB")
        for step in small:
            times = f"{small[step]:8.3f}{middle[step]:8.3f}{large[step]:9.3f}"
            print(f"  {step:<32}{times}{large[step] / max(middle[step], 0.005):7.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
