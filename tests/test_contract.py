"""What every estimator promises."""

import pickle
import re
from contextlib import suppress
from functools import cache
from inspect import signature
from typing import get_args, get_type_hints
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

import shrinkwood as sw
from scripts import reference
from shrinkwood.design.groups import group_in_words
from shrinkwood.design.roles import ROLES
from shrinkwood.estimator import narrowing
from shrinkwood.estimator.registry import MODELS, make_model
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import speaking
from shrinkwood.results.summary import Summary

# Small settings keep these tests quick. A model gets those that it has.
QUICK = {"cv": 3, "n_trees": 20, "n_estimators": 5, "n_clusters": 3}
QUICK_BY_NAME = {
    "boosting": {"n_trees": 30},
    "causal-forest": {"n_trees": 100},
    "dml": {"learner": "ols"},
    "svm": {"cv": 2, "cost": [1, 4]},
    "mlp": {"penalty": 1.0, "max_iter": 40},
}
RESPONSES = {"regression": "y", "count": "visits", "classification": "label", "unsupervised": ""}
RESPONSES["survival"] = "Surv(cost, treated)"
# Each class of each entry, and the lasso of classes and of times. The baseline reads no predictor,
# and DiD needs a panel: tests/causal/test_did.py holds it to these promises.
CASES = {
    f"{name}-{task}": (name, task)
    for name, entry in MODELS.items()
    for task in entry.tasks
    if name not in ("baseline", "did")
    and (
        task == entry.tasks[0]
        or (task in ("classification", "survival") and (len(entry.places) > 1 or name == "lasso"))
    )
}


def bare(case):
    name, task = CASES[case]
    return make_model(name, task, 2, **QUICK | QUICK_BY_NAME.get(name, {}))


def with_formula(case, predictors="x + z + g"):
    model = bare(case)
    if "treatment" in model.protocol.honoured_roles:
        model.set_params(treatment="treated")
    if model.protocol.capabilities.takes_random_terms:
        predictors = f"(1 | I(z > 0)) + {predictors}"
    response = "cost" if CASES[case][0] == "gamma" else RESPONSES[CASES[case][1]]
    return model.set_params(formula=f"{response} ~ {predictors}")


every_model = pytest.mark.parametrize("name", CASES)
every_model_of_rows = pytest.mark.parametrize(
    "name", [case for case, (name, _) in CASES.items() if name != "dml"]
)
every_predictor = pytest.mark.parametrize(
    "name", [case for case, (name, _) in CASES.items() if MODELS[name].rank is not None]
)


def output(model, data):
    if isinstance(model, sw.DML):  # it has no result for a row
        return np.asarray(model.average_effect())
    if model.protocol.response_task == "survival":  # a risk score is defined only up to a constant
        return model.predict_survival(data, [0.8, 1.2]).to_numpy()
    for method in ("predict_proba", "predict", "transform"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(data), dtype=float)
    raise AssertionError("a model must predict or transform")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    n = 120
    x, z, g = rng.normal(size=n), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    y = 2 * x - z + (g == "b") + rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "y": y,
            "cost": np.exp(y / 4),
            "label": np.where(y + rng.normal(size=n) > 0, "oui", "non"),
            "visits": rng.poisson(np.exp(0.5 * x)),
            "treated": rng.integers(2, size=n),
        }
    )


def test_every_exported_estimator_is_in_the_registry():
    exported = {name for name in sw.__all__ if hasattr(getattr(sw, name), "outside_domain")}
    assert exported == {type(bare(name)).__name__ for name in CASES} | {"DiD"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        n
        for n in CASES
        if not bare(n).protocol.capabilities.predicts_effects
        and not bare(n).protocol.capabilities.takes_random_terms  # which arrays cannot name
        and CASES[n][1] != "survival"
    ],
)
def test_scikit_learn_checks(name):
    model = bare(name)
    failed = {}
    for estimator, check in estimator_checks_generator(model):
        title = check.func.__name__
        if title not in model.protocol.expected_failed_checks and "array_api" not in title:
            try:
                check(estimator)
            except Exception as error:
                failed[title] = repr(error)[:300]
    assert not failed


@every_model
def test_shared_defaults(name):
    parameters = signature(type(bare(name))).parameters
    assert next(iter(parameters)) == "formula" or name.startswith(("bagging", "ensemble"))
    missing = "impute" if name.startswith("ensemble") else "drop"
    for setting, default in {"random_state": 0, "n_jobs": -1, "missing": missing}.items():
        assert setting not in parameters or parameters[setting].default == default


@every_model_of_rows
def test_columns_and_levels_are_matched_by_name(name, data):
    model = with_formula(name).fit(data)
    expected = output(model, data)
    shuffled = data[["g", "y", "z", "x"]].astype({"g": pd.CategoricalDtype(["c", "zz", "a", "b"])})
    assert_allclose(output(model, shuffled), expected, atol=1e-12)
    only_c = (data["g"] == "c").to_numpy()
    assert_allclose(output(model, data[only_c]), expected[only_c], atol=1e-10)
    with pytest.raises(sw.ShrinkwoodError, match="'z'"):
        output(model, data.drop(columns="z"))
    with pytest.raises(sw.ShrinkwoodError, match=r"'g'.*'zz'"):
        output(model, data.assign(g="zz"))


@every_model_of_rows
def test_a_row_alone_gets_the_same_result(name, data):
    model = with_formula(name, "I(scale(x)^2) + poly(z, 2) + x + g").fit(data)
    whole = output(model, data)
    assert_allclose(output(model, data.iloc[[7]]), whole[[7]], atol=1e-10)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), data), whole)
    assert len(output(model, data.iloc[:0])) == 0


@every_model
def test_saved_model_gives_the_same_bits(name, data, tmp_path):
    model = with_formula(name, "scale(x) + z + g").fit(data)
    sw.save(model, tmp_path / "model.swm")
    loaded = sw.load(tmp_path / "model.swm")
    assert_array_equal(output(loaded, data), output(model, data))
    assert vars(loaded).keys() == vars(model).keys()


@every_model
def test_polars_and_arrow_give_the_same_fit(name, data):
    expected = output(with_formula(name).fit(data), data)
    for table in (pl.DataFrame(data.to_dict("list")), pa.Table.from_pandas(data)):
        assert_allclose(output(with_formula(name).fit(table), table), expected, atol=1e-8)


@every_model
def test_threads_and_the_global_generator_change_nothing(name, data):
    model = with_formula(name)
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    settings = [{"n_jobs": jobs} if "n_jobs" in model.get_params() else {} for jobs in (1, 2)]
    first, second = (output(clone(model).set_params(**s).fit(data), data) for s in settings)
    assert_array_equal(first, second)
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@every_model
def test_a_large_offset_or_unit_changes_nothing(name, data):
    whole = data.assign(x=np.round(data["x"] * 1024), z=np.round(data["z"] * 1024))
    moved = whole.assign(x=whole["x"] + 1.7e9, z=whole["z"] * 2.0**-30)
    expected = output(with_formula(name).fit(whole), whole)
    assert_allclose(output(with_formula(name).fit(moved), moved), expected, atol=1e-4)


@every_predictor
def test_a_constant_column_does_no_harm(name, data):
    flat = data.assign(flat=14.62)
    model = with_formula(name, "x + z + g + flat").fit(flat)
    assert np.isfinite(output(model, flat)).all()
    assert_allclose(output(model, flat.assign(flat=15.0)), output(model, flat), atol=1e-9)


@every_predictor
def test_incomplete_rows_keep_their_place(name, data):
    gappy = data.assign(x=data["x"].mask(data.index % 10 == 3))
    model = with_formula(name).fit(gappy)
    if model.design_.missing in ("keep", "impute"):
        assert model.n_dropped_ == 0
        assert np.isfinite(output(model, gappy)).all()
        return
    assert model.n_dropped_ == 12
    with pytest.warns(UserWarning, match="12 of 120 rows"):
        predicted = model.predict(gappy)
    assert_array_equal(pd.isna(predicted), gappy["x"].isna())
    assert np.isfinite(output(model.set_params(missing="impute").fit(gappy), gappy)).all()


@every_predictor
def test_scikit_learn_tools_take_formulas(name, data):
    model = with_formula(name)
    y = data[model.formula.split()[0].removeprefix("Surv(").rstrip(",")]
    assert cross_val_score(make_pipeline(model), data, y, cv=2, error_score="raise").min() > -0.6
    assert GridSearchCV(model, {}, cv=2, error_score="raise").fit(data).best_score_ > -0.6
    with pytest.raises(sw.ShrinkwoodError, match="differs from the formula's response"):
        model.fit(data, y.to_numpy()[::-1])


@every_predictor
def test_a_response_that_never_varies_is_refused(name, data):
    data = data.assign(cost=1.0, treated=1)
    with pytest.raises(sw.ShrinkwoodError, match=r"constant|single class"):
        with_formula(name).fit(data.assign(y=1.0, visits=1, label="oui"))


@every_model
def test_rows_far_from_the_data_are_flagged(name, data):
    model = with_formula(name).fit(data)
    new = pd.DataFrame({"x": [0.0, 30.0], "z": 0.0, "g": "a"})
    assert model.outside_domain(new).tolist() == [False, True]


@every_model
def test_results_need_a_fit(name, data):
    with pytest.raises(sw.ShrinkwoodError, match="not fitted"):
        output(with_formula(name), data)


def routes_missing(model, data):
    assert np.isfinite(output(model, data.assign(x=np.nan))).all()


def takes_offset(model, data):
    shifted = clone(model).set_params(formula=f"{model.formula} + offset(z)")
    try:
        shifted.fit(data)
    except sw.ShrinkwoodError as error:  # a member, or the family, may still refuse it by name
        assert "offset" in str(error)
    else:
        assert np.isfinite(output(shifted, data)).all()


def two_classes_only(model, data):
    if model.protocol.is_classifier():
        with pytest.raises(sw.ShrinkwoodError, match="3 classes"):
            clone(model).set_params(formula="g ~ x").fit(data)


def predicts_effects(model, data):
    assert abs(model.average_effect()["estimate"]) < 1  # the treatment does nothing


def has_coefficients(model, data):
    assert np.isfinite(model.intercept_).all()
    assert np.shape(model.coef_)[-1] == len(model.design_.names)
    assert len(model.coef_table())


def has_inference(model, data):
    assert (model.coef_table()["std_error"] > 0).all()
    assert len(model.fit_stats())
    assert len(model.marginal_effects(data))
    assert callable(model.influence)
    if not model.protocol.capabilities.takes_random_terms:
        assert "se" in model.protocol.setting_names()
        assert len(model.protocol.comparable_coefficients(model))


def takes_random_terms(model, data):
    assert len(model.variance_components()) == len(model.random_effects()) == 2


def selects_terms(model, data):
    assert "x" in list(model.selected_)


def has_penalty_path(model, data):
    assert model.lam_ >= 0
    assert len(model.path_) == len(model.coef_path())


def has_out_of_bag(model, data):
    assert len(model.oob_prediction_) == len(data)
    assert callable(model.protocol.out_of_bag_predictor)


def has_split_importance(model, data):
    assert len(model.protocol.split_importance("impurity"))


def takes_formula_part(formula):
    def check(model, data):
        response = model.formula.split("~")[0]
        assert clone(model).set_params(formula=f"{response} ~ {formula}").fit(data).n_rows_

    return check


smooths = takes_formula_part("s(x) + z")
absorbs = takes_formula_part("x | g")
takes_instruments = takes_formula_part("g | x ~ z")
takes_strata = takes_formula_part("x + strata(g)")


def interval_kinds(model, data):
    if "prediction" in model.protocol.interval_kinds:
        _, low, high = model.protocol.interval_sample(model.protocol.read_new(data), 0.9)
        assert len(low) == len(data)
        assert (low <= high).all()
    assert {"fit", "low", "high", "outside_domain"} <= set(model.predict_interval(data))


def is_least_squares(model, data):
    assert callable(model.protocol.orthonormal_rows)
    assert callable(model.protocol.orthonormal_contrasts)


def finds_clusters(model, data):
    assert set(model.predict(data)) <= set(model.labels_)
    assert len(model.profile())
    assert callable(model.words)
    assert callable(model.map)


def has_components(model, data):
    assert len(model.loadings_) == len(model.design_.names)
    assert len(model.variance_)
    assert_allclose(model.scores(data), model.transform(data))


def uses_scheduler(model, data):
    assert "n_jobs" in model.protocol.setting_names()


def unused_settings(model, data):
    assert set(model.protocol.unused_settings) <= set(model.protocol.setting_names())


def narrowed_class(narrow):
    """What mypy is told that a model is, once it has passed this function of `narrowing`."""
    classes = {cls.__name__: cls for case in CASES for cls in type(bare(case)).__mro__}
    return get_args(get_type_hints(narrow, localns=classes)["return"])[0]


@every_model
def test_each_declared_capability_keeps_its_promise(name, data):
    model = with_formula(name).fit(data)
    for capability, has_it in model.protocol.capabilities._asdict().items():
        check = globals()[capability]  # a new capability needs its check, above
        if has_it:
            check(model, data)
        if narrow := getattr(narrowing, capability, None):
            assert narrow(model) == has_it
            assert not has_it or isinstance(model, narrowed_class(narrow))
    if isinstance(model, Supervised) and model.protocol.interval_kinds:
        interval_kinds(model, data)
    unused_settings(model, data)
    assert str(model.summary())


@cache
def reference_sections():
    return dict(re.findall(r"^##+ ([^\n]+)\n(.*?)(?=^##|\Z)", reference.render(), re.M | re.S))


@every_model
def test_tab_shows_few_members_and_the_manual_has_them_all(name, data):
    model = with_formula(name).fit(data[:60])
    public = {member for member in dir(model) if not member.startswith("_")}
    members = {member for member in public if not member.endswith("_")} - set(model.get_params())
    assert len(members) <= 35
    manual = reference_sections()["Every model"] + reference_sections()[type(model).__name__]
    assert members - set(re.findall(r"`\.(\w+)", manual)) == set()


@every_model
def test_a_role_that_is_not_honoured_is_refused_by_name(name, data):
    model = with_formula(name)
    sample = model.protocol.read_training(data)
    for role in set(ROLES) - model.protocol.honoured_roles:
        with pytest.raises(sw.ShrinkwoodError, match=f"cannot use {role}"):
            model.protocol.fit_sample(sample.with_roles(**{role: np.ones(sample.n)}))


def answers(model, data):
    """The result of every property, and of every method that takes nothing or a table."""
    results = {}
    for name in sorted({*dir(model)} - {*dir(BaseEstimator), *model.protocol.setting_names()}):
        if name.startswith(("_", "fit", "set_")) and name != "fit_stats":
            continue
        for arguments in ((), (data,)):
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                member = getattr(model, name)
                results[name] = member(*arguments) if callable(member) else member
                break
    return results


def assert_same_data(first, second, kinds):
    assert first.keys() == second.keys()
    with pd.option_context("display.max_rows", None, "display.max_columns", None):
        for name, value in first.items():
            if isinstance(value, kinds):
                shown = (repr((v, getattr(v, "attrs", None))) for v in (value, second[name]))
                assert next(shown) == next(shown), name


TABLES = (np.ndarray, pd.DataFrame, pd.Series)


@pytest.mark.filterwarnings("ignore")
@every_model
def test_a_fitted_model_answers_from_its_fit_whatever_its_settings_become(name, data, tmp_path):
    model = with_formula(name).fit(data[:60])
    before, settings = answers(model, data[:60]), model.get_params(deep=False)
    nonsense = dict.fromkeys(settings.keys() - {"n_jobs", "max_hours"}, "nonsense")
    assert model.set_params(**nonsense).get_params(deep=False) == settings | nonsense
    assert clone(model).get_params(deep=False) == settings | nonsense
    assert_same_data(before, answers(model, data[:60]), (*TABLES, Summary, str, float, tuple))
    sw.save(model, tmp_path / "model.swm")
    assert_array_equal(output(sw.load(tmp_path / "model.swm"), data), output(model, data))
    smaller = settings["formula"].removesuffix(" + g")
    model.set_params(**settings | {"formula": smaller}).fit(data[:60])
    assert list(model.feature_names_in_) == ["x", "z"]


def test_a_member_s_settings_wait_for_the_next_fit_too(data):
    member = sw.Lasso("visits ~ x", family="poisson", lam=0.01)
    model = sw.BaggingRegressor(estimator=member, n_estimators=3).fit(data)
    model.set_params(estimator__family="gaussian")
    assert (model.protocol.response_task, model.get_params()["estimator__family"]) == (
        "count",
        "gaussian",
    )
    assert model.fit(data).protocol.response_task == "regression"


@pytest.mark.filterwarnings("ignore")
@every_model
def test_results_and_files_are_the_same_in_every_language(name, data, tmp_path):
    results, files = [], []
    for language in ("en", "fr"):
        with speaking(language):
            model = with_formula(name).fit(data[:60])
            results.append(answers(model, data[:60]))
            sw.save(model, tmp_path / "model.swm")
        with ZipFile(tmp_path / "model.swm") as archive:
            files.append([archive.read(part) for part in archive.namelist()])
    assert_same_data(*results, TABLES)
    assert files[0] == files[1]


@every_model
def test_a_table_is_the_training_table_only_if_every_column_matches(name, data):
    wide = data.assign(**{f"u{k}": np.roll(data["x"], k) for k in range(1, 7)})
    model = with_formula(name, "x + z + g + u1 + u2 + u3 + u4 + u5 + u6").fit(wide)
    assert model.protocol.matches_training_data(model.protocol.read_training(wide)) == "same"
    assert (
        model.protocol.matches_training_data(model.protocol.read_training(wide[::-1]))
        == "reordered"
    )
    for column in [*model.feature_names_in_, *model.protocol.named_roles().columns()]:
        changed = wide.assign(**{column: wide[column].to_numpy()[::-1]})
        assert (
            model.protocol.matches_training_data(model.protocol.read_training(changed)) is None
        ), column


def test_the_tools_label_their_results_alike_in_every_language(data):
    gappy = data.assign(z=1000 * data["z"].mask(data.index < 15))
    cox, results = sw.Cox("Surv(cost, treated) ~ x").fit(data), []
    for language in ("en", "fr"):
        with speaking(language):
            comparison = sw.compare("label ~ x", gappy, models=["logit"], cv=3)
            tables = [comparison.by("z"), comparison.decision(0.5, by="z")]
            tables += [sw.partial_dependence(cox, data, "x"), sw.explain(cox, data[:3], data=data)]
            results.append(dict(enumerate([*tables, sw.importance(cox, data, cv=2)])))
            shown = [group_in_words(name) for name in tables[0].index]
    assert_same_data(*results, TABLES)
    assert not any("." in name or name == "(missing)" for name in shown)
