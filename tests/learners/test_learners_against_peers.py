"""Each learner at a fixed setting against scikit-learn or its own definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn import naive_bayes, neighbors, neural_network, svm

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.learners.machines import coupled, fit_sigmoids
from shrinkwood.learners.scaled_rows import ScaledRows, content_order

both_forms = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def table(n, p, seed=0):
    """Columns in odd units, their standardised form, a number and three classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X[:, 0] + X[:, 1] ** 2 + 0.5 * rng.normal(size=n)
    return X * np.arange(1, p + 1) + 3, stats.zscore(X), y, np.digitize(y, [0.2, 1.4])


@pytest.mark.parametrize(
    ("n", "p", "form"),
    [(80, 3, np.array), (900, 3, np.array), (900, 12, np.array), (200, 5, sparse.csr_array)],
)
def test_neighbours_are_scikit_learns(n, p, form):
    X, Z, y, labels = table(n, p)
    new, scaled = form(X + 0.1 * X.std(axis=0)), Z + 0.1
    expected = neighbors.KNeighborsRegressor(7).fit(Z, y).predict(scaled)
    assert_allclose(sw.KNNRegressor(k=7).fit(form(X), y).predict(new), expected)
    expected = neighbors.KNeighborsClassifier(7).fit(Z, labels).predict_proba(scaled)
    assert_allclose(sw.KNNClassifier(k=7).fit(form(X), labels).predict_proba(new), expected)


@pytest.mark.parametrize("levels", [3, 40])
@pytest.mark.parametrize("k", [1, 4, 30])
def test_rows_tied_with_the_last_neighbour_all_vote(levels, k):
    rng = np.random.default_rng(0)
    X, y = rng.integers(levels, size=(900, 2)).astype(float), rng.normal(size=900)
    weights = rng.uniform(1, 5, 900)
    distances = cdist(X[:50] + 1, X, "seuclidean", V=np.cov(X.T, aweights=weights).diagonal())
    votes = (distances <= np.sort(distances)[:, [k - 1]] + 1e-10) * weights
    data = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, w=weights)
    model = sw.KNNRegressor("y ~ a + b", k=k, weights="w").fit(data)
    assert_allclose(model.predict(data[:50] + 1), votes @ y / votes.sum(axis=1))


@both_forms
def test_pnn_is_bayes_rule_on_parzen_densities(form):
    X, Z, _, labels = table(90, 3)
    model = sw.PNN(bandwidth=0.6).fit(form(X), labels)
    masses = np.exp(-cdist(Z, Z, "sqeuclidean") / 0.72) @ np.eye(3)[labels]
    assert_allclose(model.predict_proba(form(X)), masses / masses.sum(axis=1, keepdims=True))
    far = model.predict(form(X.mean(axis=0) + X.std(axis=0) * [[1e4, 0, 0]]))
    assert far == labels[X[:, 0].argmax()]


@both_forms
@pytest.mark.parametrize(
    ("n", "p", "penalty"), [(90, 4, 0), (90, 4, 0.3), (30, 70, 0.2), (30, 70, 1)]
)
def test_lda_is_its_formula(form, n, p, penalty):
    X, _, _, labels = table(n, p)
    means = np.array([X[labels == c].mean(axis=0) for c in range(3)])
    pooled = (X - means[labels]).T @ (X - means[labels]) / (n - 3)
    inverse = np.linalg.inv((1 - penalty) * pooled + penalty * np.diag(pooled.diagonal()))
    new = table(20, p, seed=1)[0]
    scores = np.log(np.bincount(labels)) - cdist(new, means, "mahalanobis", VI=inverse) ** 2 / 2
    model = sw.LDA(penalty=penalty).fit(form(X), labels)
    assert_allclose(model.predict_proba(form(new)), softmax(scores, axis=1), atol=1e-9)


def test_lda_ignores_a_redundant_column_but_not_one_that_separates():
    X, _, _, labels = table(90, 3)
    doubled = np.column_stack([X, 2 * X[:, 0] - X[:, 2]])
    expected = sw.LDA(penalty=0).fit(X, labels).predict_proba(X)
    assert_allclose(sw.LDA(penalty=0).fit(doubled, labels).predict_proba(doubled), expected)
    for telling in (labels, X[:, 0] + labels):
        revealed = np.column_stack([X, telling])
        assert sw.LDA(penalty=0).fit(revealed, labels).score(revealed, labels) == 1


def test_lda_needs_and_finds_shrinkage_on_a_wide_table():
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 2
    X = rng.normal(size=(240, 100)) + 0.5 * labels[:, None]
    with pytest.raises(sw.ShrinkwoodError, match="too few"):
        sw.LDA(penalty=0).fit(X[:40], labels[:40])
    for n in (40, 120):
        model = sw.LDA().fit(X[:n], labels[:n])
        assert model.penalty_ > 0
        assert model.score(X[120:], labels[120:]) > 0.9


def test_naive_bayes_multiplies_numbers_factors_and_words():
    data = sw.datasets.reports(80)
    rng, labels = np.random.default_rng(0), (data["label"] == "vol").to_numpy()
    data = data.assign(x=rng.normal(size=80) + labels, g=rng.integers(2, size=80) + labels)
    codes = data[["g"]].to_numpy()
    words = sw.TextFeatures(min_documents=2).fit_transform(data["report"])
    scores = (
        naive_bayes.CategoricalNB(alpha=2).fit(codes, labels).predict_joint_log_proba(codes)
        + naive_bayes.BernoulliNB(alpha=2).fit(words, labels).predict_joint_log_proba(words)
        + np.transpose(
            [stats.norm(x.mean(), x.std()).logpdf(data["x"]) for _, x in data["x"].groupby(labels)]
        )
    )
    model = sw.NaiveBayes("label ~ x + C(g) + text(report)", smoothing=2).fit(data)
    assert_allclose(model.predict_proba(data), softmax(scores, axis=1), rtol=1e-8)


def test_a_column_constant_in_one_class_is_no_veto():
    data = {"x": [0] * 10 + [0, 1] * 5, "z": np.r_[np.arange(10), 30 + np.arange(10)]}
    model = sw.NaiveBayes("y ~ x + z").fit(data | {"y": ["a"] * 10 + ["b"] * 10})
    assert model.predict({"x": [1], "z": [4]}).tolist() == ["a"]


@both_forms
def test_machines_are_libsvms(form):
    X, Z, y, labels = table(120, 4)
    expected = svm.SVR(C=2, gamma=0.25).fit(Z, stats.zscore(y)).predict(Z) * y.std() + y.mean()
    assert_allclose(sw.SVMRegressor(cost=2).fit(form(X), y).predict(form(X)), expected, atol=5e-3)
    model = sw.SVMClassifier(cost=2, gamma=0.4).fit(form(X), labels)
    theirs = svm.SVC(C=2, gamma=0.4, decision_function_shape="ovo").fit(Z, labels)
    decisions = model.predictor_.decisions(model.scaling_.apply(X))
    assert_allclose(decisions.T, theirs.decision_function(Z), atol=5e-3)


def test_linear_machines_are_liblinears():
    X, Z, y, _ = table(120, 4)
    model = sw.SVMClassifier(kernel="linear", cost=0.5).fit(X, y > 1)
    expected = svm.LinearSVC(C=0.5, intercept_scaling=10, tol=1e-8).fit(Z, y <= 1)
    assert_allclose(model.predictor_.coefficients, expected.coef_, atol=2e-3)
    line = X @ [1, -2, 0, 3] + 100
    assert sw.SVMRegressor(kernel="linear").fit(X, line).score(X, line) > 0.99


def test_sigmoids_and_their_coupling_recover_known_probabilities():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(1, 20_000))
    y = (rng.random(20_000) > expit(2 * decisions[0] - 1)).astype(int)
    assert_allclose(fit_sigmoids(decisions, y, np.ones(20_000), 2), [[2, -1]], atol=0.07)
    assert fit_sigmoids(-decisions, y, np.ones(20_000), 2)[0, 0] == 0
    log_odds = np.log([[5 / 3], [5 / 2], [3 / 2]])
    assert_allclose(coupled(log_odds, np.array([[1.0, 0]] * 3), 3).ravel(), [0.5, 0.3, 0.2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_networks_are_scikit_learns(n_classes):
    X, Z, y, labels = table(150, 2)
    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 1.0, "random_state": 0}
    settings |= {"hidden_layer_sizes": (5, 3), "max_iter": 30}
    ours = {"hidden": (5, 3), "max_iter": 30, "penalty": 1}
    rounded = np.round(Z * 2**16) / 2**16
    if n_classes:
        labels = np.minimum(labels, n_classes - 1)
        # The random start is dealt to the classes as they come in the rows' fixed order.
        order = content_order(
            ScaledRows.of(training_sample(None, X, labels, task="classification"))
        )
        codes, classes = pd.factorize(labels[order])
        theirs = neural_network.MLPClassifier(**settings).fit(rounded[order], codes)
        predicted = sw.MLPClassifier(**ours).fit(X, labels).predict_proba(X)
        assert_allclose(predicted[:, classes], theirs.predict_proba(Z), atol=1e-7)
    else:
        theirs = neural_network.MLPRegressor(**settings)
        theirs.fit(rounded, np.round(stats.zscore(y) * 2**16) / 2**16)
        predicted = sw.MLPRegressor(**ours).fit(X, y).predict(X)
        assert_allclose(predicted, theirs.predict(Z) * y.std() + y.mean(), atol=1e-7)
