"""The solvers see rows only through summaries, so how a table is cut cannot matter."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import shrinkwood as sw
from shrinkwood.linear.qr import factorise
from shrinkwood.numerics.qr import merge


class Partitions:
    """Uneven blocks that tasks reach, and results leave, only as copies."""

    def __init__(self, sample, cuts):
        self.blocks = [sample.take(rows) for rows in np.split(np.arange(sample.n), cuts)]
        self.n, self.head = float(sample.n), self.blocks[0]

    def map(self, task, *shared):
        task, shared, blocks = pickle.loads(pickle.dumps((task, shared, self.blocks)))
        return [task(*shared, block) for block in blocks]

    def reduce(self, merge, task, *shared):
        parts = self.map(task, *shared)
        return merge([merge(half) for half in (parts[:2], parts[2:]) if half])

    def by_cluster(self, labels):
        return self


def table(n):
    rng = np.random.default_rng(0)
    x, g = np.sort(rng.normal(size=n)), np.sort(rng.choice(list("abc"), n))
    z = rng.normal(size=n)
    y = x / 2 + z + rng.normal(size=n)
    columns = {"w": rng.uniform(1, 2, n), "firm": rng.integers(30, size=n), "t": 1e6 + z}
    return pd.DataFrame({"x": x, "g": g, "y": y, "k": np.digitize(y, [-1, 1]), **columns})


@pytest.mark.parametrize("errors", [{}, {"se": "hc3"}, {"cluster": "firm"}])
@pytest.mark.parametrize("terms", ["x + g + t", "0 + g + x + I(2 * x)"])
@pytest.mark.parametrize(
    ("response", "model"),
    [
        ("y", sw.OLS()),
        ("I(y > 0)", sw.GLM(family="probit")),
        ("k", sw.GLM(family="poisson")),
        ("k", sw.GLM(family="multinomial")),
    ],
)
def test_partitions_give_the_fit_of_the_whole(response, model, terms, errors):
    data = table(900)
    model = clone(model).set_params(formula=f"{response} ~ {terms}", weights="w", **errors)
    expected, stats = model.fit(data).coef_table(), model.fit_stats()
    model._fit_rows(Partitions(model.protocol.read_training(data), [1, 4, 200, 650]))
    assert_allclose(model.coef_table(), expected, rtol=1e-8, atol=1e-14)
    assert_allclose(model.fit_stats(), stats, rtol=1e-8)


def test_qr_factors_merge_across_centres():
    sample = sw.OLS("y ~ x + g + t").protocol.read_training(table(900))
    parts = [sample.take(rows) for rows in np.split(np.arange(900), [2, 300])]
    upper = merge([factorise(Partitions(part, [])) for part in parts]).about(0.0)
    columns = np.column_stack([np.ones(900), sample.dense(), sample.y])
    assert_allclose(upper.T @ upper, columns.T @ columns, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("tie", [1.0, 2e-2, 1e-5])
def test_long_tables_keep_their_digits_and_their_bits(tie):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 5))
    X[:, 1] = X[:, 0] + tie * X[:, 1]
    y = X.sum(axis=1) + rng.normal(size=len(X))
    one, two = (sw.OLS(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    untie = np.eye(5)
    untie[0, 1] = -1  # the difference of the tied columns is exact, and well conditioned
    untied = X @ untie - (X @ untie).mean(axis=0)
    expected = untie @ np.linalg.solve(untied.T @ untied, untied.T @ y)
    assert_allclose(one.coef_, expected, rtol=1e-8)
    assert_allclose(sw.OLS().fit(sparse.csr_array(X), y).coef_, expected, rtol=1e-8)
