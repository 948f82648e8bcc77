"""Shapley values against a twin that asks `predict` about every mix of two rows."""

from itertools import product
from math import factorial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import shrinkwood as sw
from shrinkwood.interpretation.shapley import models, sampled

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")


def table(n=240, gaps=False):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 3, (n, 4)), columns=["a", "b", "c", "time"])
    data["g"] = rng.choice(list("pqrst"), n, p=[0.4, 0.3, 0.2, 0.09, 0.01])
    data["note"] = rng.choice(["cheap flat", "large garden", "noisy street garden", "quiet"], n)
    signal = data.a * data.b + (data.g == "q") * data.c + data.note.str.contains("garden")
    data["y"] = signal + rng.normal(size=n)
    data["count"] = rng.poisson(data.time * signal / 3)
    data["won"] = np.where(data.y > 5, "oui", "non")
    data["kind"] = np.array(["low", "mid", "high"])[np.digitize(data.y, [4, 6])]
    data["w"] = rng.integers(1, 4, n)
    if gaps:
        data.loc[::4, "a"], data.loc[1::5, "g"] = np.nan, None
    return data


def twin(output, rows, background, variables, weights=None):
    p, n, m = len(variables), len(rows), len(background)
    sets = list(product([False, True], repeat=p))
    ours, theirs = rows.iloc[np.arange(n).repeat(m)], background.iloc[np.tile(np.arange(m), n)]
    mixes = [
        theirs.assign(**{v: ours[v].to_numpy() for v, on in zip(variables, s, strict=True) if on})
        for s in sets
    ]
    outputs = np.reshape(output(pd.concat(mixes, ignore_index=True)), (len(sets), n, m))
    worth = dict(zip(sets, np.average(outputs, axis=2, weights=weights), strict=True))
    values = np.zeros((n, p))
    for s, j in product(sets, range(p)):
        if not s[j]:
            share = factorial(sum(s)) * factorial(p - sum(s) - 1) / factorial(p)
            values[:, j] += share * (worth[(*s[:j], True, *s[j + 1 :])] - worth[s])
    return np.column_stack([worth[sets[0]], values, worth[sets[-1]]])


def output_of(model, found):
    def output(rows):
        scale = found.attrs["scale"]
        if "class" not in found.attrs:
            return {"response": np.asarray, "log": np.log}[scale](model.predict(rows))
        shares, k = model.predict_proba(rows), list(model.classes_).index(found.attrs["class"])
        if scale == "centred log-probability":
            return np.log(shares[:, k]) - np.log(shares).mean(axis=1)
        links = {"log-odds": special.logit, "probit index": special.ndtri}
        return links.get(scale, np.asarray)(shares[:, k])

    return output


def check(model, rows, background, **options):
    found = sw.explain(model, rows, data=background, **options)
    expected = twin(output_of(model, found), rows, background, list(found)[1:-1])
    assert_allclose(found, expected, atol=1e-9)
    assert not any(found.attrs["std_error"].values())
    return found


@pytest.fixture
def only_sums(monkeypatch):
    """Trying every set is exact too, so it would hide a sum that was not recognised."""
    monkeypatch.delattr(models, "any_values")


RIGHT = "~ a + b + c + g"
FEW = {"n_trees": 12}
BOOST = {"n_trees": 12, "early_stopping": False, "max_leaves": 12}
SUMS = [
    (sw.OLS("y ~ a * b * g + poly(c, 2):g + I(a^2) + a:log(a):c"), "response"),
    (sw.OLS("y ~ log(a / b) * g + bs(c, df=4) + offset(time * a)"), "response"),
    (sw.OLS("y ~ 0 + g:a + g:note + b"), "response"),
    (sw.GLM("count ~ a * g + offset(log(time))", family="poisson"), "log"),
    (sw.GLM("won ~ a * b + c", family="logit"), "log-odds"),
    (sw.GLM("C(won, ref='oui') ~ a * b + c", family="probit"), "probit index"),
    (sw.Ridge("y ~ a * g + text(note)", lam=0.1), "response"),
    (sw.Lasso("C(won, ref='oui') ~ a * g + b", family="logit", lam=0.01), "log-odds"),
    (sw.OLS("y ~ a * b | g + note"), "response"),
    (sw.GLM("count ~ a + offset(log(time)) | g", family="poisson"), "log"),
    (sw.GAM("y ~ s(a) + s(b) + c:g"), "response"),
    (sw.GAM("C(won, ref='oui')" + RIGHT, family="logit"), "log-odds"),
    (sw.Ensemble("y" + RIGHT, shares="equal"), "response"),
    (sw.BestSubset("y ~ a * b + c"), "response"),
    (sw.TreeRegressor("y" + RIGHT, alpha=0), "response"),
    (sw.ForestRegressor("y ~ poly(a, 2) + log(a) + g + text(note)", **FEW), "response"),
    (sw.ForestClassifier("C(won, ref='oui')" + RIGHT, **FEW), "probability"),
    (sw.BoostingRegressor("y" + RIGHT + " + offset(time)", **BOOST), "response"),
    (sw.BoostingRegressor("count ~ a + g + offset(log(time))", loss="poisson", **BOOST), "log"),
    (sw.BoostingClassifier("C(won, ref='oui')" + RIGHT, **BOOST), "log-odds"),
    (sw.BaggingRegressor("y" + RIGHT, n_estimators=8, subsample=0.2), "response"),
    (sw.BaggingRegressor(sw.OLS("y ~ a * b + g"), n_estimators=4, subsample=0.2), "response"),
    (
        sw.Ensemble(
            [sw.OLS("y ~ a * b"), sw.BoostingRegressor("y ~ c + g", **BOOST)], shares=[1, 3]
        ),
        "response",
    ),
]


@pytest.mark.parametrize(("model", "scale"), SUMS, ids=lambda case: repr(case)[:45])
def test_sums_are_exact(model, scale, only_sums):
    data = table()
    rare = data[data.g == "t"]
    rows, background = pd.concat([data[:4], rare[:1]]), pd.concat([data[10:16], rare[-1:]])
    found = check(model.fit(data), rows, background)
    assert found.attrs["scale"] == found.columns.name == scale
    assert found.index.equals(rows.index)
    if model.protocol.is_classifier():
        assert found.attrs["class"] == model.positive_class_


@pytest.mark.parametrize(
    "model",
    [
        sw.OLS("y ~ a * g + b", missing="impute"),
        sw.GAM("y ~ a + g + b", missing="impute"),
        sw.Ensemble("y" + RIGHT, estimators=["ols", "gam", "tree"], shares="equal"),
        sw.ForestRegressor("y" + RIGHT, **FEW),
        sw.BoostingClassifier("won" + RIGHT, **BOOST),
    ],
)
def test_missing_values_are_values_like_others(model, only_sums):
    data = table(gaps=True)
    check(model.fit(data), data[:7], data[14:22])


@pytest.mark.parametrize(
    "model",
    [
        sw.GLM("kind ~ a * b + c", family="multinomial"),
        sw.GAM("kind ~ a + b + g", family="multinomial"),
        sw.ForestClassifier("kind" + RIGHT, **FEW),
        sw.BoostingClassifier("kind" + RIGHT, **BOOST),
        sw.BaggingClassifier("kind" + RIGHT, n_estimators=10, subsample=0.02),
    ],
)
def test_each_of_several_classes(model, only_sums):
    data = table()
    model.fit(data)
    each = {name: check(model, data[:5], data[10:14], of=name) for name in model.classes_}
    likeliest = sw.explain(model, data[:5], data=data[10:14])
    assert_array_equal(likeliest.index.get_level_values("class"), model.predict(data[:5]))
    for (row, name), values in likeliest.iterrows():
        assert_allclose(values, each[name].loc[row])


@pytest.mark.parametrize(
    "model",
    [
        sw.ForestRegressor("y" + RIGHT, **FEW),
        sw.BaggingRegressor("y" + RIGHT, n_estimators=4, subsample=0.2),
        sw.GAM("won" + RIGHT, family="logit"),
        sw.Ensemble("y" + RIGHT, estimators=["gam", "tree"], shares="equal"),
        sw.BoostingClassifier("won" + RIGHT, **BOOST),
        sw.BoostingRegressor("count" + RIGHT, loss="poisson", **BOOST),
    ],
)
def test_a_level_never_seen_in_the_rows_or_the_background(model):
    data = table()
    new = data[:9].assign(g=["p", "new", "q", "other", "r", "new", "p", "q", "t"])
    check(model.fit(data), new[:4], new[4:])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (sw.KNNRegressor("y ~ a + g + text(note)", k=5), {}),
        (sw.GLM("won ~ a * b + c", family="logit"), {"scale": "response", "of": "non"}),
        (sw.ForestRegressor("y ~ I(a / b) + c", **FEW), {}),
        (sw.Ensemble("y" + RIGHT), {}),
        (sw.Ensemble("won" + RIGHT, estimators=["lda", "tree"], shares=[1, 2]), {}),
    ],
)
def test_few_variables_are_exact_for_any_model(model, options):
    data = table()
    check(model.fit(data), data[:3], data[10:14], **options)


def test_scikit_learn_models_get_the_users_own_columns():
    data = table()
    X = data[["a", "g", "b"]]
    coder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    check(make_pipeline(coder, KNeighborsRegressor()).fit(X, data.y), X[:3], X[5:9])
    X = data[["a", "b"]]
    assert check(KNeighborsClassifier().fit(X, data.won), X[:3], X[5:9]).attrs["class"] == "oui"


@pytest.mark.parametrize(
    "model", [sw.Lasso(lam=0.01), sw.ForestRegressor(**FEW), sw.KNNRegressor(k=3)]
)
def test_sparse_and_dense_arrays_agree(model):
    data = table()
    X = data[["a", "b", "c"]].to_numpy() * (data[["b", "c", "a"]].to_numpy() > 2)
    model.fit(sparse.csr_array(X), data.y)
    found = sw.explain(model, sparse.csr_array(X[:3]), data=sparse.csr_array(X[5:9]))
    frame = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    expected = twin(lambda rows: model.predict(rows.to_numpy()), frame[:3], frame[5:9], [*frame])
    assert_allclose(found, expected, atol=1e-9)


def test_the_background_counts_by_the_models_weights():
    data = table()
    model = sw.ForestRegressor("y ~ a + b", weights="w", **FEW).fit(data)
    expected = twin(model.predict, data[:3], data[5:12], ["a", "b"], data.w[5:12])
    assert_allclose(sw.explain(model, data[:3], data=data[5:12]), expected, atol=1e-9)


@pytest.mark.parametrize("n_background", [80, 240])
def test_sampled_values_add_up_and_their_errors_hold(n_background, monkeypatch):
    monkeypatch.setattr(sampled, "_CHEAP", 0)
    data = table()
    model = sw.GLM("won ~ a * b + c + time + w", family="logit").fit(data)
    row, background = data[:1], data[-n_background:]
    truth = twin(
        lambda rows: model.predict_proba(rows)[:, 1], row, background, [*"abc", "time", "w"]
    )
    scores = []
    for seed in range(60):
        found = sw.explain(model, row, data=background, scale="response", random_state=seed)
        assert_allclose(found.iloc[0, :-1].sum(), truth[0, -1])
        assert_allclose(found.iloc[0, [0, -1]], truth[0, [0, -1]])
        errors = np.array([*found.attrs["std_error"].values()])
        scores.append((found.to_numpy() - truth)[0, 1:-1] / errors)
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.25


def test_many_rows_and_threads_change_nothing():
    data = table(2200)
    model = sw.BoostingRegressor("y" + RIGHT, n_trees=60, early_stopping=False).fit(data)
    found = sw.explain(model, data, data=data[:50])
    assert found.equals(sw.explain(model, data, data=data[:50], n_jobs=1))
    assert_allclose(found.iloc[:, :-1].sum(axis=1), model.predict(data))
    assert_allclose(found[-3:], check(model, data[-3:], data[:50]), atol=1e-9)


def test_a_row_without_a_prediction_has_no_reasons():
    data = table(gaps=True).rename(columns={"b": "baseline"})
    model = sw.OLS("y ~ a + baseline").fit(data)
    with pytest.warns(UserWarning, match="missing result"):
        found = sw.explain(model, data[:6], data=data)
    assert list(found) == ["baseline", "a", "baseline_2", "prediction"]
    assert_array_equal(found.isna().all(axis=1), data.a[:6].isna())
    assert_allclose(found.a, model.coef_[0] * (data.a[:6] - data.a.mean()))
    assert_allclose(sw.explain(model, data.iloc[1], data=data), found[1:2])


def test_mistakes_are_named():
    data = table()
    model = sw.OLS("y ~ a").fit(data)
    for call, message in [
        (lambda: sw.explain(model, data[:1]), "data=table"),
        (lambda: sw.explain(model, data, of="oui"), "no classes"),
        (lambda: sw.explain(model, data, scale="logit"), "scale"),
        (lambda: sw.explain(model, data, data=data[:0]), "background"),
        (lambda: sw.explain(sw.OLS("y ~ a"), data), "not fitted"),
        (lambda: sw.explain(sw.PCA("~ a + b").fit(data), data), "predicts a response"),
    ]:
        with pytest.raises(sw.ShrinkwoodError, match=message):
            call()


def test_the_figure_of_one_row_walks_from_the_baseline_to_the_prediction():
    data = table().rename(columns={"b": "$b$"})
    model = sw.GLM("won ~ `$b$` + a + c + time + w", family="logit").fit(data)
    found = sw.explain(model, data[5:9], data=data)
    (ax,) = sw.plot.explanation(found, data, row=1, most=2).axes
    row, bars = found.loc[6], ax.patches
    leading = row[1:-1].abs().nlargest(2).index
    assert_allclose([bar.get_width() for bar in bars[:2]], row[leading])
    assert_allclose(bars[0].get_x(), row.baseline)
    assert_allclose(bars[-1].get_x() + bars[-1].get_width(), row.prediction)
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert rf"\$b\$ = {data['$b$'][6]:.3f}" in labels
    assert labels[3] == "3 other variables"
    assert ax.get_xlabel() == "Log-odds of won = oui"
    with pytest.raises(sw.ShrinkwoodError, match="not the rows"):
        sw.plot.explanation(found, data[20:24])


def test_the_figure_of_all_rows_has_a_dot_for_each_coloured_by_its_value():
    data = table(gaps=True)
    model = sw.ForestClassifier("kind ~ b + g", **FEW).fit(data)
    found = sw.explain(model, data[:50])
    ax = sw.plot.explanations(found, data).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == [
        *found[["b", "g"]].abs().mean().nlargest().index
    ]
    dots = ax.collections[int(found.g.abs().mean() > found.b.abs().mean())]
    by_value = dots.get_offsets()[np.argsort(dots.get_array()), 0]
    assert_allclose(by_value, found.b.to_numpy()[np.argsort(data.b[:50])])
    assert "the predicted class" in ax.get_xlabel()
