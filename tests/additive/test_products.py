"""Cross-products from tables, pieces and corrections, against those of the plain columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinkwood.additive import products
from shrinkwood.additive.inputs import TermInput
from shrinkwood.additive.pairs import _Contrasts, _Products
from shrinkwood.additive.terms import PairTerm, pair_size, terms_of

N = 900
RNG = np.random.default_rng(0)
INPUTS = [
    TermInput("numbers", RNG.normal(size=N)),
    TermInput("numbers", RNG.integers(4, size=N) * 1.0),
    TermInput("codes", RNG.integers(5, size=N), n_levels=5),
    TermInput("codes", RNG.integers(45, size=N), n_levels=45),
    TermInput("codes", RNG.integers(70, size=N), n_levels=70),
]


def test_some_rows_with_weights_of_either_sign(monkeypatch):
    monkeypatch.setattr(products, "_PIECE", 1)
    (block,) = products.blocks_of(terms_of(INPUTS, np.ones(N), 1), N)
    rows = np.flatnonzero(np.arange(N) % 4)
    weights = np.random.default_rng(1).normal(size=len(rows))
    columns = np.hstack([block.columns(rows), block.absorbed.columns(rows)])
    expected = columns.T * weights @ columns
    matrix, diagonal = block.cross_products(weights, rows)
    assert_allclose(matrix, expected[:, : block.n_full], atol=1e-10)
    assert_allclose(diagonal, expected.diagonal()[block.n_full :], atol=1e-10)


def test_the_two_way_tables_of_a_pair():
    rng = np.random.default_rng(1)
    first, second = (
        _Contrasts(rng.normal(size=(n, k)), rng.integers(n, size=N)) for n, k in [(9, 4), (6, 3)]
    )
    columns = np.array(
        [
            np.kron(*both)
            for both in zip(first.table[first.cells], second.table[second.cells], strict=True)
        ]
    )
    basis, weights, groups = _Products(first, second), rng.normal(size=N), np.arange(N) // 3
    assert_allclose(basis.products(weights), weights @ columns)
    assert_allclose(basis.cross_products(weights), columns.T * weights @ columns)
    assert_allclose(basis.effect(weights[:12]), columns @ weights[:12])
    by_group = (columns * weights[:, None]).reshape(-1, 3, 12).sum(axis=1)
    assert_allclose(basis.score_variance(weights, groups, np.ones(N)), by_group.T @ by_group)


@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.parametrize("other", [1, 2])
def test_the_size_of_a_pair_is_known_before_it_is_built(is_marked, other):
    inputs = INPUTS[0]._replace(is_marked=is_marked), INPUTS[other]
    terms = terms_of(list(inputs), np.ones(N), 1)
    assert pair_size(inputs, terms) == PairTerm(inputs, np.ones(N)).size
