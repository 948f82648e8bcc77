"""Every estimator, in every tool, with every role: the role shows in the result or is refused."""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone, is_classifier

import shrinkwood as sw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATORS = [
    name
    for name in sw.__all__
    if isinstance(cls := getattr(sw, name), type)
    and issubclass(cls, BaseEstimator)
    and "formula" in inspect.signature(cls).parameters
    and cls is not sw.DiD  # it needs a panel: see tests/causal/test_did.py
]
UNSUPERVISED = {"PCA", "KMeans", "Hierarchical"}
SURVIVAL = {"Cox", "BoostingSurvival"}
SELECTORS = {"Lasso", "ElasticNet", "BestSubset", "Ridge"}
TAKE_OFFSETS = {
    "Mixed",
    "OLS",
    "GLM",
    "GAM",
    "PCR",
    "PLS",
    "Ensemble",
    "BoostingRegressor",
    *SELECTORS,
    *SURVIVAL,
}
COLUMNS = {"weights": "w", "groups": "firm", "cluster": "firm", "time": "day", "treatment": "arm"}
ROLES = [*COLUMNS, "sample_weight", "offset"]
QUICK = {
    "n_trees": 12,
    "n_estimators": 3,
    "estimators": ["knn"],
    "cv": 2,
    "n_clusters": 2,
    "n_jobs": 1,
    "lam": [0.3, 0.1, 0.03],
    "k": [3, 7],
    "cost": [0.5, 2],
    "hidden": 2,
    "max_iter": 2,
    "penalty": [0.5, 0.1],
    "smoothing": [2, 1],
    "bandwidth": [2, 1],
}


def make_table(n=96):
    random = np.random.default_rng(0)
    firm = random.permutation(n) // 4
    x, z, base = random.normal(size=(3, n))
    base += 2 * z
    arm = random.permutation(n) % 2
    truth = x + base - z + arm * (1 + 3 * x)
    y = truth + random.normal(size=n // 4)[firm] + random.normal(size=n)
    columns = {"x": x, "z": z, "base": base, "arm": arm, "firm": firm, "y": y, "truth": truth}
    return pd.DataFrame(columns).assign(
        g=random.choice(list("abc"), n),
        label=np.where(y > np.median(y), "yes", "no"),
        w=random.choice([0.0, 1, 2, 6], n, p=[0.1, 0.3, 0.3, 0.3]),
        year=random.permutation(n) % 8,
        day=random.permutation(n),
    )


DATA = make_table()
NEW = DATA.head(8)


def parameters(name):
    return inspect.signature(getattr(sw, name)).parameters


def classifies(name):
    return name not in UNSUPERVISED and is_classifier(getattr(sw, name)())


def formula(name, role=None):
    response = "" if name in UNSUPERVISED else "label" if classifies(name) else "y"
    response = "Surv(exp(y / 4), arm)" if name in SURVIVAL else response
    random = " + (1 | firm)" * (name == "Mixed")
    return f"{response} ~ x + z + g{random}" + " + offset(base)" * (role == "offset")


def build(name, role=None):
    settings = {key: value for key, value in QUICK.items() if key in parameters(name)}
    if name == "BestSubset":
        settings["criterion"] = "cv"
    if name == "CausalForest":
        settings |= {"treatment": "arm", "min_leaf": 2, "n_trees": 50}
    if name == "DML":
        settings |= {"treatment": "arm", "learner": "ols", "repeats": 1}
    if name == "Ensemble" and role == "offset":
        settings["estimators"] = ["ols"]
    if role in COLUMNS:
        settings[role] = COLUMNS[role]
    return getattr(sw, name)(formula(name, role), **settings)


def counts(role):
    return {"sample_weight": DATA["w"].to_numpy()} if role == "sample_weight" else {}


@cache
def alone(name, role=None):
    return build(name, role).fit(DATA, **counts(role))


def predictions(model, rows=NEW):
    if is_classifier(model):
        return model.predict_proba(rows)[:, 1]
    return np.asarray(model.predict(rows), float)


def trace(model):
    """What a user can see of a fit: predictions, errors, and what held-out rows said."""
    if isinstance(model, sw.DML):
        return model.average_effect()
    seen = [getattr(model, name, []) for name in ("oob_loss_", "sdev_", "inertia_")]
    if type(model).__name__ not in UNSUPERVISED:
        seen.append(predictions(model))
    for name in ("tuning_", "path_", "loss_curve_", "subsets_", "pruning_path_"):
        if isinstance(table := getattr(model, name, None), pd.DataFrame):
            seen.append(table.select_dtypes("number"))
    if isinstance(model, sw.OLS | sw.GLM | sw.Cox):
        seen.append(model.coef_table()["std_error"])
    if isinstance(model, sw.Ensemble):
        seen += map(trace, model.estimators_)
    return np.concatenate([np.ravel(np.asarray(part, float)) for part in seen])


def differ(first, second):
    first, second = np.asarray(first, float), np.asarray(second, float)
    return first.shape != second.shape or not np.allclose(first, second, equal_nan=True)


def takes(name, role):
    if role == "offset":
        return name in TAKE_OFFSETS
    return name != "Hierarchical" if role == "sample_weight" else role in parameters(name)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_shows_the_role_or_refuses_it_by_name(name, role):
    if not takes(name, role):
        with pytest.raises((sw.ShrinkwoodError, TypeError), match=role):
            alone(name, role)
    elif role == "treatment":
        other = build(name).set_params(treatment="base").fit(DATA)
        assert differ(trace(alone(name, role)), trace(other))
    else:
        assert differ(trace(alone(name, role)), trace(alone(name)))


# Each tool returns numbers that the role must change, having checked them against the model alone
# where that says what they are.


def ensemble(name, role):
    model = sw.Ensemble(estimators=[build(name, role)]).fit(DATA, **counts(role))
    assert_allclose(trace(model.estimators_[0]), trace(alone(name, role)))
    assert_allclose(predictions(model), predictions(alone(name, role)))
    return trace(model)


def bagging(name, role):
    cls = sw.BaggingClassifier if classifies(name) else sw.BaggingRegressor
    return trace(cls(build(name, role), n_estimators=2, n_jobs=1).fit(DATA, **counts(role)))


def compare(name, role, **overrides):
    shared = {role: COLUMNS[role]} if role in ("weights", "groups") else {}
    models = {"model": build(name, role)}
    whole = "y ~ x" if name in {"Mixed", *UNSUPERVISED} else formula(name, role)
    options = {"cv": 2, "n_jobs": 1, "independent": True} | shared | overrides | counts(role)
    result = sw.compare(whole, DATA, models=models, **options)
    refitted = trace(result.models["model"])
    assert_allclose(refitted, trace(alone(name, role)))
    return np.append(result.table[result.measures], refitted if role in ("cluster", "time") else [])


def bootstrap(name, role, **overrides):
    model = build(name, role)
    result = sw.bootstrap(
        model, DATA, new=NEW, n_resamples=2, n_jobs=1, **overrides, **counts(role)
    )
    if not overrides:
        assert result.n_clusters == (24 if role in ("groups", "cluster") else None)
        assert_allclose(result.table["estimate"], predictions(alone(name, role)))
    return result.replicates


def importance(name, role):
    table = sw.importance(alone(name, role), DATA, cv=2, n_shuffles=1, n_jobs=1, **counts(role))
    assert table.attrs["rows"] != "held out"
    return table.sort_index()


def partial_dependence(name, role):
    model = alone(name, role)
    value = sw.partial_dependence(model, DATA, "x", grid=[0.5])["prediction"].iloc[0]
    weights = DATA["w"] if role == "weights" else None
    assert_allclose(value, np.average(predictions(model, DATA.assign(x=0.5)), weights=weights))


def stability(name, role):
    return sw.stability(
        build(name, role), DATA, n_resamples=8, n_jobs=1, **counts(role)
    ).sort_index()


def bias_variance(name, role):
    models, n = {1: build(name, role)}, len(DATA)
    table = sw.bias_variance(models, lambda *_: DATA, n=n, n_repeats=2, n_test=n, **counts(role))
    errors = predictions(alone(name, role), DATA) - DATA["truth"]
    assert_allclose(table["bias2"], np.mean(errors**2))


TOOLS = [
    ensemble,
    bagging,
    compare,
    bootstrap,
    importance,
    partial_dependence,
    stability,
    bias_variance,
]
WITHOUT_SAMPLE_WEIGHT = (compare, bootstrap, stability, bias_variance)


def refusal(tool, name):
    """What the error must say where the tool has no use for this kind of model."""
    if tool is stability and name not in SELECTORS:
        return "selects terms"
    if name in UNSUPERVISED or (tool is bias_variance and classifies(name)):
        return "regressor" if tool is bias_variance else name
    if name == "Mixed" and tool in (ensemble, bagging, bootstrap):
        return "[Mm]ixed"
    if name in SURVIVAL and tool is bagging:
        return "censored times"
    if name == "DML" or (name == "CausalForest" and tool not in (importance, partial_dependence)):
        return "treatment"
    return None


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.__name__)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_tool_shows_each_role_or_refuses_it_by_name(name, tool):
    if words := refusal(tool, name):
        with pytest.raises(sw.ShrinkwoodError, match=words):
            tool(name, None)
        return
    plain = tool(name, None)
    for role in ROLES:
        if role == "sample_weight" and tool in WITHOUT_SAMPLE_WEIGHT:
            with pytest.raises(TypeError, match=role):
                tool(name, role)
        elif not takes(name, role):
            with pytest.raises((sw.ShrinkwoodError, TypeError), match=role):
                tool(name, role)
        elif role == "time" and tool is bootstrap:
            with pytest.raises(sw.ShrinkwoodError, match="blocks of time"):
                tool(name, role)
        elif role == "time" and tool is bagging:  # it only sets errors, which no member shows
            assert_allclose(tool(name, role), plain)
        elif (result := tool(name, role)) is not None and role != "treatment":
            assert differ(result, plain), role
    if tool is compare:
        assert differ(compare(name, None, time="year"), plain)
    if tool is bootstrap:
        assert differ(bootstrap(name, None, cluster="firm"), plain)


@pytest.mark.parametrize("role", ["weights", "groups"])
def test_compare_refuses_a_role_that_one_model_alone_has(role):
    inner = build("Lasso", role)
    for model in (inner, sw.Ensemble([inner]), sw.BaggingRegressor(sw.Ensemble([inner]))):
        with pytest.raises(sw.ShrinkwoodError, match=f"Give {role} to compare"):
            sw.compare("y ~ x + z + g", DATA, models=[model], independent=True)


def test_a_refitted_model_keeps_the_formula_and_roles_of_the_comparison():
    result = sw.compare("y ~ x", DATA, models={"m": sw.Ridge(lam=1)}, weights="w", groups="firm")
    expected = sw.Ridge("y ~ x", lam=1, weights="w", groups="firm")
    tables = [sw.bootstrap(m, DATA, n_resamples=5).table for m in (result.models["m"], expected)]
    assert_allclose(*tables)


def test_compare_names_a_cluster_with_gaps():
    data = DATA.assign(firm=DATA["firm"].where(DATA["firm"] > 0))
    with pytest.raises(sw.ShrinkwoodError, match="cluster of OLS has missing values"):
        sw.compare("y ~ x", data, models=[sw.OLS(cluster="firm")], independent=True)


def test_wrappers_refuse_two_different_columns_for_one_role():
    member = sw.OLS("y ~ x", weights="w")
    for model in (sw.BaggingRegressor(member, weights="year"), sw.Ensemble([member], weights="z")):
        with pytest.raises(sw.ShrinkwoodError, match="different weights"):
            model.fit(DATA)


def test_a_role_passes_through_wrappers_within_wrappers():
    member = sw.OLS("y ~ x", weights=DATA["w"].to_numpy())
    nested = sw.Ensemble([sw.Ensemble([member])]).fit(DATA)
    assert_allclose(nested.predict(NEW), clone(member).fit(DATA).predict(NEW))


def test_a_replaced_cluster_stays_out_of_the_dot():
    model, data = sw.OLS("y ~ .", cluster="firm"), DATA[["y", "x", "firm"]]
    result = sw.bootstrap(model, data, cluster=DATA["year"], n_resamples=5)
    assert (list(result.table.index), result.n_clusters) == (["Intercept", "x"], 8)


@pytest.mark.parametrize("name", ["OLS", "ForestRegressor"])
@pytest.mark.parametrize("way", ["column", "values", "sample_weight"])
def test_importance_never_takes_training_rows_for_new_ones_after_zero_weights(name, way):
    w = DATA["w"].to_numpy()
    settings = {"column": {"weights": "w"}, "values": {"weights": w}}.get(way, {})
    tables = []
    for wild in (0, 1e6):
        data = DATA.assign(y=DATA["y"] + wild * (w == 0))
        model = build(name).set_params(**settings).fit(data, **counts(way))
        for rows in (data, data.to_dict("list")):
            tables.append(sw.importance(model, rows, cv=2, **counts(way)))
        with pytest.raises(sw.ShrinkwoodError, match="held_out"):
            sw.importance(model, data, held_out=True, **counts(way))
    for table in tables:
        assert table.attrs["rows"] == ("cross-validation" if name == "OLS" else "out of bag")
        assert_allclose(table, tables[0])
    fresh = DATA.assign(x=-DATA["x"])
    assert sw.importance(model, fresh).attrs["rows"] == "held out"


def test_importance_knows_the_training_table_whatever_its_order_or_new_zeros():
    w, backwards = DATA["w"].to_numpy(), DATA.iloc[::-1]
    weighted = alone("OLS", "sample_weight")
    without_zeros = build("OLS").fit(DATA, sample_weight=1 + w)
    for model, rows in [(weighted, DATA), (weighted, backwards), (without_zeros, DATA)]:
        with pytest.raises(sw.ShrinkwoodError, match="same sample_weight"):
            sw.importance(model, rows)
    for model, rows, given in [
        (weighted, backwards, w[::-1]),
        (weighted, DATA, np.ones(len(w))),
        (alone("OLS"), DATA, w),
        (alone("ForestRegressor"), DATA, w),
    ]:
        table = sw.importance(model, rows, sample_weight=given, cv=2)
        assert table.attrs["rows"] == "cross-validation"


def test_importance_weighs_the_rows_of_a_causal_forest_and_refuses_weights_that_it_cannot_use():
    from sklearn.neighbors import KNeighborsRegressor

    forest, w = alone("CausalForest"), DATA["w"]
    assert differ(sw.importance(forest, DATA), sw.importance(forest, DATA, sample_weight=w))
    with pytest.raises(sw.ShrinkwoodError, match="sample_weight"):
        sw.importance(alone("TreeRegressor"), kind="loss", sample_weight=w)
    with pytest.raises(sw.ShrinkwoodError, match="sample_weight"):
        sw.importance(KNeighborsRegressor(), DATA[["x"]], DATA["y"], sample_weight=w)
