"""Tests, intervals and descriptions that follow a fit, and the rarer families, against R."""

from functools import partial

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r

X = " + ".join([*(f"x{j}" for j in range(8)), "g", "h"])


def table(n):
    """Eight numbers, two factors, twelve clusters, and a response of each kind."""
    rng = generator()
    data = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    data = data.assign(g=rng.choice([*"abcde"], n), h=rng.choice([*"uvw"], n))
    eta, (z1, z2, u) = 0.3 * data.x0 - 0.2 * (data.g == "b"), rng.normal(size=(3, n))
    return data.assign(
        z1=z1,
        z2=z2,
        dose=z1 + z2 + u,
        y=eta + z1 + z2 + 2 * u + rng.normal(size=n),
        count=rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        amount=rng.gamma(2, np.exp(eta)),
        grade=np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
        event=(eta + rng.logistic(size=n) > 0) * 1,
        time=np.ceil(100 * rng.exponential(np.exp(-eta))),
        firm=rng.integers(12, size=n),
    )


def fitting(make, package, call):
    def runners(d):
        ours = python(lambda: make().fit(d).coef_table())
        return {"shrinkwood": ours, package: r(package, call, d=d)}

    return runners


def after(make, use, package, setup, call):
    """The fits are not timed. R's is `m`."""

    def runners(d):
        ours = python(partial(use, make().fit(d), d))
        return {"shrinkwood": ours, package: r(package, call, setup=f"m <- {setup}", d=d)}

    return runners


def kaplan_meier(d):
    formula = "Surv(time, event) ~ g"
    return {
        "shrinkwood": python(lambda: sw.kaplan_meier(formula, d).log_rank()),
        "survival": r("survival", f"survfit({formula}, d); survdiff({formula}, d)", d=d),
    }


def describe(d):
    """Both sides have the same clusters. FactoMineR measures no stability."""
    model = sw.KMeans(f"~ {X}", n_clusters=4).fit(d)
    labelled = d[X.split(" + ")].assign(cluster=model.labels_.astype(str))
    return {
        "shrinkwood": python(lambda: model.describe(d, repeats=1)),
        "FactoMineR": r("FactoMineR", "catdes(d, ncol(d))", d=labelled),
    }


def mixed_pca(d):
    d = d[X.split(" + ")]
    return {
        "shrinkwood": python(lambda: sw.PCA("~ .").fit(d).scores(d)),
        "FactoMineR": r("FactoMineR", "FAMD(d, graph = FALSE)", d=d),
    }


OLS, COX = partial(sw.OLS, f"y ~ {X}"), partial(sw.Cox, f"Surv(time, event) ~ {X}")
LM, COXPH = f"lm(y ~ {X}, d)", f"coxph(Surv(time, event) ~ {X}, d)"
RACES = {
    "negbin": fitting(
        partial(sw.GLM, f"count ~ {X}", family="negbin"), "fixest", f"fenegbin(count ~ {X}, d)"
    ),
    "gamma": fitting(
        partial(sw.GLM, f"amount ~ {X}", family="gamma"),
        "stats",
        f'summary(glm(amount ~ {X}, Gamma("log"), d))',
    ),
    "ordinal": fitting(
        partial(sw.GLM, f"grade ~ {X}", family="ordinal"),
        "MASS",
        f"polr(factor(grade) ~ {X}, d, Hess = TRUE)",
    ),
    "instruments": fitting(
        partial(sw.OLS, f"y ~ {X} | dose ~ z1 + z2"),
        "fixest",
        f"feols(y ~ {X} | dose ~ z1 + z2, d)",
    ),
    "few-clusters": fitting(
        partial(OLS, cluster="firm"), "clubSandwich", f'coef_test({LM}, "CR2", cluster = d$firm)'
    ),
    "margins": after(
        partial(sw.GLM, f"event ~ {X}"),
        sw.GLM.marginal_effects,
        "marginaleffects",
        f"glm(event ~ {X}, binomial, d)",
        "avg_slopes(m)",
    ),
    "restrictions": after(
        OLS,
        lambda model, d: model.test("x0 = x1", "x2 = 0"),
        "car",
        LM,
        'linearHypothesis(m, c("x0 = x1", "x2 = 0"))',
    ),
    "intervals": after(
        OLS, sw.OLS.predict_interval, "stats", LM, 'predict(m, d, interval = "prediction")'
    ),
    "survival-curves": after(
        COX,
        lambda model, d: model.predict_survival(d, [10, 50, 100]),
        "survival",
        COXPH,
        "outer(exp(predict(m, d)), summary(survfit(m, se.fit = FALSE), c(10, 50, 100))$cumhaz)",
    ),
    "proportional-hazards": after(
        COX, sw.Cox.proportional_hazards, "survival", COXPH, "cox.zph(m)"
    ),
    "kaplan-meier": kaplan_meier,
    "mixed-pca": mixed_pca,
    "describe": describe,
}
# marginaleffects would take minutes, and clubSandwich decomposes a matrix as wide as each cluster.
LONG = {"margins": 20_000, "few-clusters": 5_000}


def register(name, n, race):
    def runners():
        return race(table(n))

    runners.__doc__ = f"From a formula, on {n:,} rows of eight numbers and two factors"
    job(name)(runners)


for name, race in RACES.items():
    register(name, LONG.get(name, 200_000), race)
    register(f"{name}-small", 200, race)
