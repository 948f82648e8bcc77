"""The group lasso: whole terms, any baseline, and the conditions for a minimum."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwood as sw


def rows(n=240):
    rng = np.random.default_rng(0)
    levels = {"g": "bcde", "h": "uvw", "noise": "pqrs"}
    data = pd.DataFrame({name: rng.choice(list(of), n) for name, of in levels.items()})
    data.loc[0, "g"] = "a"  # a baseline that one fold lacks
    data["x"], data["z"] = rng.normal(size=n), rng.normal(5, size=n)
    eta = data.x * (data.h == "v") + (data.g == "c") + np.sin(data.z)
    y = eta + rng.normal(size=n)
    classes = pd.cut(y, [-9, -1, 0.3, 9], labels=list("ABC")).astype(str)
    times = {"t": rng.exponential(np.exp(-eta)), "event": rng.random(n) < 0.8}
    return data.assign(y=y, yes=y > 0, count=rng.poisson(np.exp(eta / 2)), kind=classes, **times)


DATA = rows()
RESPONSES = {
    "gaussian": "y",
    "logit": "yes",
    "poisson": "count",
    "gamma": "t",
    "multinomial": "kind",
    "cox": "Surv(t, event)",
}


def answers(model):
    if model.family == "cox":
        return model.predict_survival(DATA, [1.0])
    is_class = model.family in ("logit", "multinomial")
    return model.predict_proba(DATA) if is_class else model.predict(DATA)


@pytest.mark.parametrize(
    ("family", "settings"),
    [(family, {}) for family in RESPONSES]
    + [("gaussian", {name: value}) for name, value in [("adaptive", True), ("relax", True)]]
    + [("logit", {"radius": 0.5, "keep": "noise"}), ("gaussian", {"l1_ratio": 0.4})],
)
def test_a_baseline_changes_nothing(family, settings):
    kind = sw.ElasticNet if "l1_ratio" in settings else sw.Lasso
    first, second = (
        kind(f"{RESPONSES[family]} ~ {terms} + noise + bs(z, df=4)", family=family, grouped=True)
        .set_params(**settings)
        .fit(DATA)
        for terms in ("x * h + g", "x * C(h, ref='w') + C(g, ref='d')")
    )
    assert_allclose(first.path_["cv_mean"].iloc[:30], second.path_["cv_mean"].iloc[:30], 1e-4)
    assert_allclose(answers(first), answers(second), 1e-6, 1e-9)


@pytest.mark.parametrize("family", RESPONSES)
def test_terms_enter_whole_and_noise_enters_late(family):
    formula = f"{RESPONSES[family]} ~ g + noise + bs(z, df=4)"
    model = sw.Lasso(formula, family=family, grouped=True, cv=3).fit(DATA)
    is_used = model.solutions_.on(np.arange(len(model.std_))) != 0
    shares = np.array([is_used[:, :, model.design_.term_of == t].mean((1, 2)) for t in range(3)])
    assert np.isin(shares, (0, 1)).all()
    assert not shares[:, 0].any()
    assert shares[1].sum() < shares[2].sum()


@pytest.mark.parametrize("family", ["gaussian", "logit"])
@pytest.mark.parametrize("p", [20, 400])
def test_single_columns_give_the_lasso(family, p):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, p)) + 2 * rng.normal(size=(60, 1))
    y = X[:, 0] - X[:, 1] + rng.normal(size=60)
    plain, grouped = (
        sw.Lasso(family=family, grouped=grouped, lam=0.03).fit(X, y > 0 if family == "logit" else y)
        for grouped in (False, True)
    )
    assert_allclose(grouped.coef_, plain.coef_, atol=1e-6)


def test_a_wide_fit_meets_the_conditions_for_a_minimum():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.choice(list("abcd"), (80, 70))).add_prefix("f")
    y = 2.0 * (data.f0 == "b") - (data.f1 == "c") + rng.normal(size=80)
    model = sw.ElasticNet("y ~ .", grouped=True, l1_ratio=0.8, cv=3).fit(data.assign(y=y))
    residuals, slopes = y - model.predict(data), model.coef_.reshape(70, 3)
    assert 0 < slopes.any(axis=1).sum() < 70
    for name, slope in zip(data, slopes, strict=True):
        explained = residuals.groupby(data[name]).transform("mean").to_numpy()
        effect = pd.get_dummies(data[name], dtype=float).to_numpy() @ np.append(0, slope)
        effect, bound = effect - effect.mean(), model.lam_ * 0.8 * np.sqrt(3)
        if slope.any():
            pull = effect * (bound / effect.std() + model.lam_ * 0.2)
            assert_allclose(explained, pull, atol=1e-7)
        else:
            assert explained.std() <= bound


def test_partitions_give_the_same_fit():
    model = sw.Lasso("y ~ x * h + g", grouped=True, lam=0.05)
    expected = model.fit(DATA).coef_
    assert_allclose(model.fit(dd.from_pandas(DATA, 3)).coef_, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"standardize": False}, "Leave out standardize=False"),
        ({"l1_ratio": 0}, "Set l1_ratio above 0"),
        ({"keep": "h[T.v]"}, "share one penalty"),
    ],
)
def test_settings_that_do_not_apply(settings, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.ElasticNet("y ~ x + h", grouped=True, **settings).fit(DATA)
