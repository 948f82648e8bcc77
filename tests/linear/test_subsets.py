import signal
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from sklearn.model_selection import KFold

import shrinkwood as sw
from shrinkwood.linear.subsets import exact
from shrinkwood.linear.subsets.branch_bound import explore


def table_of(kind, seed, n=60):
    """Seven predictors, of a kind that strains the search."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 7)) @ (np.eye(7) + rng.normal(size=(7, 7)) * rng.uniform(0, 1))
    data = pd.DataFrame(X, columns=list("abcdefg"))
    data["y"] = X @ (rng.normal(size=7) * (rng.random(7) < 0.5)) / 3 + rng.normal(size=n)
    if kind == "factors":
        data["b"], data["e"] = rng.choice(list("pqr"), n), rng.choice(list("stuvwxyz"), n)
    elif kind == "nested factors":
        data["b"] = rng.choice(list("pqrstu"), n)
        data["e"] = np.where(data.b < "s", "north", "south")
    elif kind == "dependent":
        data = data.assign(c=data.a - 2 * data.b, f=data.e * 3, g=5.0)
    elif kind == "nearly dependent":
        data["c"] = data.a - 2 * data.b + 1e-6 * (data.y + rng.normal(size=n))
    return data


def every_subset(data, intercept=True):
    names = data.columns.drop("y")
    subsets = [terms for size in range(len(names) + 1) for terms in combinations(names, size)]
    blocks = {t: pd.get_dummies(data[[t]], drop_first=True).to_numpy(float) for t in names}
    y, rows = data.y.to_numpy(), []
    for terms in subsets:
        X = np.column_stack([np.ones((len(y), int(intercept))), *map(blocks.get, terms)])
        coefficients, _, rank, _ = np.linalg.lstsq(X, y, rcond=1e-10)
        rows.append((terms, len(terms), np.sum((y - X @ coefficients) ** 2), rank))
    return pd.DataFrame(rows, columns=["terms", "size", "rss", "rank"])


def best_by_size(model):
    return model.subsets_.groupby("size")["rss"].min().drop(0, errors="ignore")


KINDS = ["plain", "factors", "nested factors", "dependent", "nearly dependent"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_the_search_and_each_criterion_match_brute_force(kind, seed):
    data = table_of(kind, seed)
    every, n = every_subset(data), len(data)
    rss, rank = every.rss, every["rank"]
    scores = {
        "bic": n * np.log(rss) + np.log(n) * rank,
        "aic": n * np.log(rss) + 2 * rank,
        "cp": rss / (rss.iloc[-1] / (n - rank.iloc[-1])) + 2 * rank,
        "adj_r2": rss / (n - rank),
    }
    for criterion, score in scores.items():
        model = sw.BestSubset("y ~ .", criterion=criterion).fit(data)
        chosen = every.terms == tuple(model.selected_)
        assert score[chosen].item() == pytest.approx(score.min(), rel=1e-8)
        assert np.sum((data.y - model.predict(data)) ** 2) == pytest.approx(rss[chosen].item())
    found = best_by_size(model)
    assert_allclose(found, every.groupby("size").rss.min()[found.index], rtol=1e-8)
    assert found.iloc[-1] == pytest.approx(rss.iloc[-1])
    assert list(found.index) == list(range(1, len(found) + 1))
    assert len(explore.signatures) == 1


@pytest.mark.parametrize("kind", ["plain", "factors", "nearly dependent"])
def test_runners_up_kept_terms_and_the_largest_size(kind):
    data = table_of(kind, 0)
    every = every_subset(data)
    allowed = every[every.terms.map(lambda terms: "d" in terms) & (every["size"] <= 4)]
    expected = allowed.sort_values(["size", "rss"]).groupby("size").head(3)
    model = sw.BestSubset("y ~ .", keep="d", max_size=4, n_best=3).fit(data)
    assert model.subsets_["terms"].tolist() == expected["terms"].tolist()
    listed = sw.BestSubset("y ~ .").fit(data).submodels()
    assert_allclose(listed.rss, every.sort_values(["size", "rss"]).rss[1:], rtol=1e-8)


def test_without_an_intercept():
    data = table_of("plain", 1)
    model = sw.BestSubset("y ~ . - 1").fit(data)
    expected = every_subset(data, intercept=False).groupby("size").rss.min()[1:]
    assert_allclose(best_by_size(model), expected)
    assert model.intercept_ == 0
    assert "uncentred" in str(model.summary())


def test_a_search_in_many_rounds_finds_the_same_on_any_threads(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 22)), rng.normal(size=80)
    whole = sw.BestSubset(n_best=2).fit(X, y).subsets_
    monkeypatch.setattr(exact, "_FIRST_BUDGET", 5)
    for n_jobs in (1, 2):
        pd.testing.assert_frame_equal(
            sw.BestSubset(n_best=2, n_jobs=n_jobs).fit(X, y).subsets_, whole
        )


def test_exact_ties_and_a_perfect_fit_end_quickly():
    X = hadamard(64)[:, 1:46].astype(float)
    assert len(sw.BestSubset().fit(X, X.sum(axis=1) + hadamard(64)[:, 50]).subsets_) == 45
    X = np.random.default_rng(0).normal(size=(100, 25))
    assert sw.BestSubset().fit(X, X[:, 3] - X[:, 7]).selected_ == ["x3", "x7"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_step_is_the_greediest(kind):
    data = table_of(kind, 2)
    rss = every_subset(data).set_index("terms").rss
    for search in ("forward", "backward"):
        path = sw.BestSubset("y ~ .", search=search).fit(data).subsets_["terms"].tolist()
        for small, large in pairwise(path):
            if search == "forward":
                rivals = [t for t in rss.index if len(t) == len(large) and set(t) > set(small)]
            else:
                rivals = list(combinations(large, len(small)))
            taken = large if search == "forward" else small
            assert rss[[taken]].item() == pytest.approx(rss[rivals].min(), rel=1e-8)
        assert rss[[path[-1]]].item() == pytest.approx(rss.iloc[-1])


@pytest.mark.parametrize(
    "formula", ["y ~ a + b + c + d", "y ~ bs(a, df=4) + b + c", "y ~ 0 + a + b + c"]
)
def test_cross_validation_repeats_the_search_in_each_fold(formula):
    data = table_of("plain", 3).assign(w=np.linspace(1, 3, 60), y=lambda d: d.y + 5)
    model = sw.BestSubset(formula, criterion="cv", cv=KFold(4), weights="w").fit(data)
    for size in best_by_size(model).index:
        total = 0.0
        for train, test in KFold(4).split(data):
            training, held_out = data.iloc[train], data.iloc[test]
            terms = sw.BestSubset(formula, weights="w").fit(training).subsets_.loc[[size], "terms"]
            refit = "y ~ " + " + ".join([str(int("0 +" not in formula)), *terms.iloc[0]])
            predicted = sw.OLS(refit, weights="w").fit(training).predict(held_out)
            total += np.sum(held_out.w * (held_out.y - predicted) ** 2)
        assert model.subsets_.loc[size, "cv_mean"] == pytest.approx(total / data.w.sum())


def test_a_level_seen_once_does_not_stop_cross_validation():
    data = table_of("factors", 0)
    data.loc[0, "b"] = "once"
    assert np.isfinite(sw.BestSubset("y ~ .", criterion="cv").fit(data).subsets_.cv_mean).all()


def test_criteria_are_those_of_the_refitted_model_and_counts_repeat_rows():
    data = table_of("factors", 4).assign(w=np.linspace(1, 3, 60))
    counts = np.arange(60) % 3
    model = sw.BestSubset("y ~ .", weights="w").fit(data, sample_weight=counts)
    row = model.subsets_.loc[[3]].iloc[0]
    repeated = data.loc[data.index.repeat(counts)]
    stats = sw.OLS("y ~ " + " + ".join(row.terms), weights="w").fit(repeated).fit_stats()
    names = ["rss", "r2", "adj_r2", "aic", "bic"]
    assert_allclose(row[names].astype(float), stats[names])


def test_noise_may_select_nothing_and_no_p_value_is_shown():
    rng = np.random.default_rng(0)
    model = sw.BestSubset().fit(rng.normal(size=(500, 4)), rng.normal(size=500))
    assert model.selected_ == []
    assert list(model.coef_table()) == ["estimate"]
    assert "No standard errors or p-values" in str(model.summary())
    assert "Pr(" not in str(model.summary())


def test_forward_search_takes_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 200))
    y = 3 * X[:, 5] - 3 * X[:, 150] + rng.normal(size=50)
    model = sw.BestSubset(search="forward", criterion="cv", rule="1se").fit(X, y)
    assert model.selected_ == ["x5", "x150"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_long_search_stops_on_an_interrupt():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(70, 60)), rng.normal(size=70)
    model = sw.BestSubset(n_best=1000).fit(X[:, :3], y)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert not hasattr(model, "subsets_")


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, (200, 61), "at most 60.*forward.*backward"),
        ({}, (10, 20), "more columns.*forward"),
        ({"search": "forward"}, (10, 20), "criterion='cv' or a max_size"),
        ({"keep": "x9"}, (20, 3), "'x9', which is not a term"),
        ({"keep": ["x0", "x1"], "max_size": 1}, (20, 3), "max_size=1"),
        ({"n_best": 2, "search": "forward"}, (20, 3), "needs search='exact'"),
        ({"criterion": "r2"}, (20, 3), "criterion='r2'"),
        ({"criterion": "cp"}, (4, 3), "more rows than columns"),
    ],
)
def test_bad_requests_are_refused(settings, shape, message):
    rng = np.random.default_rng(0)
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.BestSubset(**settings).fit(rng.normal(size=shape), rng.normal(size=shape[0]))


@pytest.mark.parametrize("search", ["exact", "forward", "backward"])
def test_terms_without_columns_and_models_without_terms(search):
    data = table_of("plain", 0).assign(region="north")
    model = sw.BestSubset("y ~ region + a + b", search=search).fit(data)
    assert model.subsets_["terms"].iloc[-1] == ("a", "b")
    assert sw.BestSubset("y ~ 1", search=search).fit(data).intercept_ == pytest.approx(
        data.y.mean()
    )
    kept = sw.BestSubset("y ~ a + I(a^2)", search=search, keep=["a", "I(a^2)"]).fit(data)
    assert kept.selected_ == ["a", "I(a ** 2)"]


def test_the_criterion_may_prefer_a_model_that_is_not_the_best_of_its_size():
    columns = hadamard(64).astype(float)
    data = pd.DataFrame({"x": columns[:, 8], "g": np.resize(list("abcdefgh"), 64)})
    data["y"] = 0.4 * columns[:, 8] + 0.41 * columns[:, 1] + columns[:, 16]
    model = sw.BestSubset("y ~ x + g").fit(data)
    assert model.subsets_.loc[1, "terms"].tolist() == [("g",), ("x",)]
    assert model.selected_ == ["x"]


def test_larger_searches_match_brute_force():
    rng = np.random.default_rng(0)
    masks = (np.arange(2**17)[:, None] >> np.arange(17) & 1).astype(bool)
    X = rng.normal(size=(40, 17)) + 2 * rng.normal(size=(40, 1))
    y = X[:, :3] @ [1, -1, 0.3] + rng.normal(size=40)
    table = sw.BestSubset().fit(X, y).subsets_
    X, y = X - X.mean(axis=0), y - y.mean()
    for size in (2, 5, 12):
        chosen = np.nonzero(masks[masks.sum(axis=1) == size])[1].reshape(-1, size)
        moments = (y @ X)[chosen][:, :, None]
        solved = np.linalg.solve((X.T @ X)[chosen[:, :, None], chosen[:, None, :]], moments)
        assert table.loc[size, "rss"] == pytest.approx(y @ y - (moments * solved).sum((1, 2)).max())
