"""Write one small file for each kind of model, with its results, for later releases to open.

Run `python -m tests.storage.make_saved_models` once for each new version of the format, or with
the names of new kinds. Files that a release has written are never written again.
"""

import json
import re
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import shrinkwood as sw
from shrinkwood.linear.baseline import Baseline
from shrinkwood.storage.migrations import current_version

SAVED = Path(__file__).parent / "saved"
NUMBER, CLASS, CLASSES, COUNT = (f"{y} ~ scale(x) + z + g" for y in ("y", "yes", "kind", "visits"))
NO_RESPONSE = "~ x + z + g"
TIME = "Surv(exposure, treated) ~ x + z"
TABLES = [
    "average_effect",
    "coef_path",
    "coef_table",
    "collinearity",
    "condition_indices",
    "fit_stats",
    "heterogeneity_test",
    "nodes",
    "posterior",
    "profile",
    "shrinkage",
    "vcov",
]

KINDS = {
    "baseline": lambda: Baseline(NUMBER),
    "ols": lambda: sw.OLS("y ~ bs(x, df=4) + poly(z, 2) * g + C(treated) + day", se="hc3"),
    "ols-imputed": lambda: sw.OLS("y ~ gappy + g", missing="impute"),
    "ols-clustered": lambda: sw.OLS("y ~ x + z + I(2 * x)", cluster="visits", weights="exposure"),
    "ols-absorbed": lambda: sw.OLS("y ~ x | g | z ~ exposure", cluster=["visits", "treated"]),
    "ols-few-clusters": lambda: sw.OLS("y ~ x + z", cluster="firm"),
    "ols-lags": lambda: sw.OLS("y ~ x + lag(z) | firm", panel=("firm", "year"), cluster="firm"),
    "ols-serial": lambda: sw.OLS("y ~ x + z", time="year", se="hac"),
    "ols-instruments": lambda: sw.OLS("y ~ z | x ~ exposure + g", se="hc1"),
    "ols-log": lambda: sw.OLS("log(exposure) ~ x + g"),
    "poisson-absorbed": lambda: sw.GLM("visits ~ x | g + year", family="poisson", cluster="firm"),
    "logit-two-way": lambda: sw.GLM(CLASS, family="logit", cluster=["firm", "year"]),
    "ols-survey": lambda: sw.OLS("y ~ x", survey=sw.Survey(weights="exposure", psu="firm")),
    "cox-clustered": lambda: sw.Cox(TIME, cluster="firm"),
    "dml-clustered": lambda: sw.DML(NUMBER, treatment="treated", learner="ols", cluster="firm"),
    "dml-instrument": lambda: sw.DML("y ~ z", treatment="x", instrument="visits", learner="ols"),
    "negbin": lambda: sw.GLM(COUNT, family="negbin"),
    "gamma": lambda: sw.GLM("exposure ~ x + g", family="gamma"),
    "ordinal": lambda: sw.GLM(
        "ordered(kind, levels=c('low', 'middle', 'high')) ~ x", family="ordinal"
    ),
    "probit-weighted": lambda: sw.GLM(CLASS, family="probit", weights="exposure"),
    "logit-ordered": lambda: sw.GLM("state ~ x + z"),
    "logit": lambda: sw.GLM(CLASS, family="logit"),
    "poisson": lambda: sw.GLM(f"{COUNT} + offset(log(exposure))", family="poisson"),
    "multinomial": lambda: sw.GLM(CLASSES, family="multinomial"),
    "cox": lambda: sw.Cox(f"{TIME} + strata(g)"),
    "cox-causes": lambda: sw.Cox("Surv(exposure, kind, censored='low') ~ x + z", cause="high"),
    "cox-periods": lambda: sw.Cox("Surv(exposure / 2, exposure, treated) ~ z + tt(x, cuts=1)"),
    "lasso-cox": lambda: sw.Lasso(TIME, family="cox", cv=3),
    "boosting-survival": lambda: sw.BoostingSurvival(TIME, n_trees=5),
    "mixed": lambda: sw.Mixed(f"{NUMBER} + (x | firm) + (1 | year)"),
    "mixed-logit": lambda: sw.Mixed("yes ~ x + (1 | firm)", family="logit"),
    "subset": lambda: sw.BestSubset(NUMBER),
    "ridge": lambda: sw.Ridge(NUMBER),
    "lasso": lambda: sw.Lasso(NUMBER, cv=3),
    "lasso-text": lambda: sw.Lasso("y ~ text(note, language='en') + x", cv=3),
    "elastic-net": lambda: sw.ElasticNet(CLASS, family="logit", cv=3),
    "ridge-multinomial": lambda: sw.Ridge(CLASSES, family="multinomial", cv=3),
    "lasso-poisson": lambda: sw.Lasso(COUNT, family="poisson", lam=0.05),
    "gam": lambda: sw.GAM("y ~ s(x) + z + g + z:g + gappy", missing="impute"),
    "gam-pairs": lambda: sw.GAM("y ~ s(x, z) + s(x, by=g)"),
    "gam-classes": lambda: sw.GAM(CLASSES, family="multinomial"),
    "tree-regressor": lambda: sw.TreeRegressor(NUMBER, cv=3),
    "tree-classifier": lambda: sw.TreeClassifier(CLASSES, cv=3),
    "forest-regressor": lambda: sw.ForestRegressor(NUMBER, n_trees=10),
    "forest-classifier": lambda: sw.ForestClassifier(CLASSES, n_trees=10),
    "boosting-regressor": lambda: sw.BoostingRegressor(NUMBER, n_trees=5),
    "boosting-counts": lambda: sw.BoostingRegressor(COUNT, loss="poisson", n_trees=5),
    "boosting-ordered": lambda: sw.BoostingClassifier("state ~ x + g", n_trees=5),
    "boosting-classifier": lambda: sw.BoostingClassifier(CLASSES, n_trees=5),
    "causal-forest": lambda: sw.CausalForest(NUMBER, treatment="treated", n_trees=50),
    "dml": lambda: sw.DML(NUMBER, treatment="treated", learner="ols"),
    "did": lambda: sw.DiD("y ~ x", treatment="law", panel=("firm", "year")),
    "bagging-regressor": lambda: sw.BaggingRegressor(NUMBER, estimator=sw.OLS(), n_estimators=2),
    "bagging-classifier": lambda: sw.BaggingClassifier(CLASS, n_estimators=3),
    "ensemble": lambda: sw.Ensemble(NUMBER, estimators=[sw.OLS(), sw.TreeRegressor(cv=3)]),
    "knn-regressor": lambda: sw.KNNRegressor(NUMBER, cv=3),
    "knn-classifier": lambda: sw.KNNClassifier(CLASSES, cv=3),
    "kernel-ridge": lambda: sw.KernelRidge(NUMBER, cv=2),
    "svm-regressor": lambda: sw.SVMRegressor(NUMBER, cv=2),
    "svm-classifier": lambda: sw.SVMClassifier(CLASSES, cv=2),
    "mlp-regressor": lambda: sw.MLPRegressor(NUMBER, cv=2),
    "mlp-classifier": lambda: sw.MLPClassifier(CLASS, cv=2),
    "lda": lambda: sw.LDA(CLASSES, cv=3),
    "qda": lambda: sw.QDA(CLASSES, cv=3),
    "pcr": lambda: sw.PCR(NUMBER, cv=3),
    "pls": lambda: sw.PLS(NUMBER, cv=3),
    "naive-bayes": lambda: sw.NaiveBayes(CLASSES),
    "pnn": lambda: sw.PNN(CLASSES, cv=3),
    "kmeans": lambda: sw.KMeans(NO_RESPONSE, n_clusters=3),
    "hierarchical": lambda: sw.Hierarchical(NO_RESPONSE, n_clusters=3),
    "hierarchical-components": lambda: sw.Hierarchical(NO_RESPONSE, n_components=2),
    "pca": lambda: sw.PCA(NO_RESPONSE),
    "pca-supplementary": lambda: sw.PCA("~ x + z", supplementary=["g", "y"]),
    "text-features": lambda: sw.TextFeatures(language="en"),
}


def rows(n=80, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.choice(["a", "b", "été"], n)
    y = 2 * x - z + (g == "b") + rng.normal(size=n)
    blurred = y + 2 * rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "gappy": np.where(rng.random(n) < 0.2, np.nan, x),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "note": np.where(blurred > 0, "prices rose sharply", "the price fell"),
            "treated": rng.integers(2, size=n),
            "exposure": rng.uniform(1, 3, n),
            "y": y,
            "yes": np.where(blurred > 0, "oui", "non"),
            "kind": np.array(["low", "middle", "high"])[np.digitize(blurred, [-1, 1])],
            "visits": rng.poisson(np.exp(1 + x / 2)),
            "state": pd.Categorical(np.where(blurred > 0, "ill", "well"), ["well", "ill"]),
            "firm": np.arange(n) // 8,
            "year": 2001 + np.arange(n) % 8,
            "law": np.arange(n) % 8 >= np.array([3, 5, 8, 8])[np.arange(n) // 8 % 4],
        }
    )


def fitted(kind):
    model = KINDS[kind]()
    return model.fit(rows()["note"] if isinstance(model, sw.TextFeatures) else rows())


def results(model, table):
    """Every result that the model gives for these rows, as lists."""
    if isinstance(model, sw.TextFeatures):
        return {"transform": model.transform(table["note"]).toarray().tolist()}
    if isinstance(model, sw.DML | sw.DiD):
        return {"average_effect": model.average_effect().tolist()}
    methods = ["predict", "predict_proba", "transform", "outside_domain"]
    found = {name: getattr(model, name)(table) for name in methods if hasattr(model, name)}
    if getattr(model.protocol, "interval_kinds", ()) and not hasattr(model, "classes_"):
        with suppress(sw.ShrinkwoodError):  # a mean has no interval under fixed effects
            kind = "confidence" if isinstance(model, sw.GLM) else None
            found["predict_interval"] = model.predict_interval(table, kind=kind)
    return {
        name: np.asarray(value, float if name == "predict_interval" else None).tolist()
        for name, value in found.items()
    }


def tables(model):
    """The numbers of every fitted attribute, of every table that needs no rows, and of summary."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    found = {name: getattr(model, name, None) for name in names}
    for name in TABLES:
        with suppress(AttributeError, sw.ShrinkwoodError):
            found[name] = getattr(model, name)()
    numbers = {name: values for name, v in found.items() if (values := _numbers(v))}
    return numbers | ({"summary": figures(model.summary())} if hasattr(model, "summary") else {})


def _numbers(value):
    if isinstance(value, pd.DataFrame):
        columns = value.select_dtypes("number")
        if len(value) > 30:
            columns = columns.iloc[:: len(value) // 15]
        return {str(name): column.astype(float).tolist() for name, column in columns.items()}
    if isinstance(value, pd.Series) and value.dtype.kind in "iuf":
        return {str(name): [float(item)] for name, item in value.items()}
    if (
        isinstance(value, np.ndarray | np.number | int | float)
        and np.ravel(value).dtype.kind in "iuf"
    ):
        return {"": np.ravel(value).astype(float).tolist()[:30]}
    return None


def figures(summary):
    return sorted(set(re.findall(r"\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?(?<!,)", str(summary))))


def new_rows(folder):
    return pd.read_csv(folder / "rows.csv", parse_dates=["day"])


def main(kinds, folder):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "rows.csv").exists():
        rows(6, seed=1).round({"x": 3, "z": 3}).to_csv(folder / "rows.csv", index=False)
    for kind in kinds:
        model = fitted(kind)
        sw.save(model, folder / f"{kind}.swm")
        (folder / f"{kind}.json").write_text(json.dumps(results(model, new_rows(folder))) + "\n")
        (folder / f"{kind}.tables.json").write_text(json.dumps(tables(model)) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:] or KINDS, SAVED / f"v{current_version()}")
