"""The grower, the coder and prediction, each against a naive twin."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import shrinkwood as sw
from shrinkwood.runtime.records import check_record
from shrinkwood.trees import packed
from shrinkwood.trees.binning import sorted_rows
from shrinkwood.trees.cart import growing
from shrinkwood.trees.cart.growing import Growth, Target, grow
from shrinkwood.trees.coding import MISSING, code_columns
from shrinkwood.trees.packed import _add_values, join, pack_bags


def goes_right(trees, split, values):
    if np.isnan(trees.threshold[split]):
        right = ~np.isin(values, trees.left_levels(split))
    else:
        right = values > trees.threshold[split]
    return np.where(np.isnan(values), trees.missing_right[split], right)


def nodes_with_rows(trees, X, rows, tree=0):
    waiting = [(trees.root[tree], rows)]
    while waiting:
        node, rows = waiting.pop()
        yield node, rows
        if node >= 0:
            right = goes_right(trees, node, X[rows, trees.column[node]])
            waiting += zip(trees.children[node], (rows[~right], rows[right]), strict=True)


def every_left_side(values, is_factor):
    missing, present = np.isnan(values), np.unique(values[~np.isnan(values)])
    if is_factor:
        sets = itertools.product([False, True], repeat=len(present))
        sides = np.array([np.isin(values, present[list(chosen)]) for chosen in sets])
    else:
        sides = values <= present[:, None]
    return np.vstack([sides, sides | missing])


def gains(sides, Y, weights):
    centred = weights[:, None] * (Y - np.average(Y, axis=0, weights=weights))
    left = sides @ weights
    return np.sum((sides @ centred) ** 2, axis=1) * (1 / left + 1 / (~sides @ weights))


def problem(seed, n_classes, n=330):
    """Columns that take each path of the grower: sorted, ranked, binned and by levels."""
    rng = np.random.default_rng(seed)
    numbers = [rng.normal(size=n), rng.integers(2000, size=n)]
    numbers += [rng.integers(size, size=n) for size in (2, 3, 4, 9, 30, 60, 150, 200)]
    X = np.column_stack([*numbers, rng.integers(2, size=n), rng.integers(5, size=n)])
    score = X[:, 0] + X[:, 1] / 900 + (X[:, 11] % 2) + X[:, 8] / 50 + rng.normal(size=n)
    X[:, [0, 5, 8, 10, 11]] += np.where(rng.uniform(size=(n, 5)) < 0.1, np.nan, 0)
    y = np.argsort(np.argsort(score)) * n_classes // n if n_classes else score
    return X, np.array([0] * 10 + [2, 5]), y, rng


def one_tree(X, n_levels, target, growth, drawn=None):
    drawn = np.ones(len(X), np.uint8) if drawn is None else drawn
    coded = code_columns(X, n_levels, max_bins=None)
    return grow(coded, target, growth, drawn[None], drawn[None] == 0, np.ones(1, np.uint64))[0]


@pytest.mark.parametrize("n_classes", [0, 2, 5])
@pytest.mark.parametrize("min_leaf", [1, 6])
@pytest.mark.parametrize("weighting", ["none", "counts", "weights"])
def test_every_split_is_the_best_and_every_leaf_is_final(n_classes, min_leaf, weighting):
    X, n_levels, y, rng = problem(min_leaf + n_classes, n_classes)
    if min_leaf > 1 and n_classes < 3:  # under a size limit, ordering levels can miss the best set
        X, n_levels = X[:, :-1], n_levels[:-1]
    counts = np.ones(len(y)) if weighting == "none" else rng.integers(1, 4, len(y)).astype(float)
    weights = counts * rng.uniform(0.1, 3, len(y)) if weighting == "weights" else counts
    drawn = rng.choice(np.array([0, 1, 1, 1, 1, 1, 1, 2], np.uint8), len(y))
    growth = Growth(X.shape[1], min_leaf, in_forest=False)
    trees = one_tree(X, n_levels, Target.of(y, weights, counts, n_classes), growth, drawn)
    check_record(trees)

    Y, weights, counts = (
        np.eye(n_classes)[y] if n_classes else y[:, None],
        weights * drawn,
        counts * drawn,
    )
    for node, rows in nodes_with_rows(trees, X, np.flatnonzero(drawn)):
        sides = np.vstack([every_left_side(x, m) for x, m in zip(X[rows].T, n_levels, strict=True)])
        sides = sides[np.minimum(sides @ counts[rows], ~sides @ counts[rows]) >= min_leaf]
        if node < 0:
            assert not len(sides) or np.ptp(y[rows]) == 0
            mean = np.average(Y[rows], axis=0, weights=weights[rows])
            assert_allclose(trees.value[~node], mean[-trees.value.shape[1] :], atol=1e-12)
            continue
        right = goes_right(trees, node, X[rows, trees.column[node]])
        assert min(counts[rows] @ right, counts[rows] @ ~right) >= min_leaf
        achieved = gains(right[None], Y[rows], weights[rows])[0]
        assert achieved == pytest.approx(gains(sides, Y[rows], weights[rows]).max(), abs=1e-9)
        assert trees.gain[node] == pytest.approx(achieved, abs=1e-9)
        if not np.isnan(X[rows, trees.column[node]]).any():
            assert trees.missing_right[node] == (counts[rows] @ right >= counts[rows] @ ~right)


def test_causal_splits_are_the_best_that_keep_both_arms():
    X, n_levels, y, rng = problem(3, 0, 600)
    X, w = X[:, :-1], rng.integers(2, size=600) - rng.uniform(0.4, 0.6, 600)
    target = Target.of(y + w * (X[:, 1] > 900), treatment=w)
    trees = one_tree(X, n_levels[:-1], target, Growth(11, 4, in_forest=False))
    assert len(trees.column) > 20
    for node, rows in nodes_with_rows(trees, X, np.arange(600)):
        centred = w[rows] - w[rows].mean()
        influence = centred * (
            target.y[rows] - np.polyval(np.polyfit(centred, target.y[rows], 1), centred)
        )
        sides = np.vstack([every_left_side(x, False) for x in X[rows].T])
        arms = np.column_stack([centred > 0, centred <= 0]).astype(float)
        sizes = np.stack([sides @ arms, ~sides @ arms])
        sides = sides[(sizes.min(axis=(0, 2)) >= 4) & (sizes.sum(2).min(0) >= 0.05 * len(rows))]
        assert (node < 0) == (len(sides) == 0)
        if node >= 0:
            best = gains(sides, influence[:, None], np.ones(len(rows))).max()
            assert trees.gain[node] == pytest.approx(best)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_kernel_for_plain_tables_grows_the_same_trees(n_classes):
    X, n_levels, y, rng = problem(1, n_classes, 900)
    X[:, 11], drawn = 0, rng.integers(3, size=900, dtype=np.uint8)
    plain, full = (
        one_tree(X, [*n_levels[:-1], m], Target.of(y, n_classes=n_classes), Growth(4, 2), drawn)
        for m in (0, 5)
    )
    for ours, theirs in zip(plain, full, strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("max_bins", [None, 8])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_riders_reach_the_leaves_that_prediction_finds(max_bins, form):
    X, n_levels, y, rng = problem(2, 0, 900)
    X, n_levels = np.column_stack([X, rng.integers(400, size=900)]), [*n_levels, 400]
    coded = code_columns(form(X), n_levels, max_bins=max_bins)
    drawn, seeds = rng.integers(3, size=(3, 900), dtype=np.uint8), np.arange(3, dtype=np.uint64)
    for is_oob in (None, rng.uniform(size=drawn.shape) < 0.5):
        trees, _, (first, rows, leaves) = grow(coded, Target.of(y), Growth(3), drawn, is_oob, seeds)
        reached = np.full((900, 3), -1)
        reached[rows, np.arange(3).repeat(np.diff(first))] = leaves
        assert_array_equal(
            reached, np.where(True if is_oob is None else is_oob.T, trees.leaves(X), -1)
        )


def test_many_rows_at_once_follow_the_same_levels_as_few():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(size, size=600) for size in (5, 63, 64, 70, 90)]) * 1.0
    X[rng.uniform(size=X.shape) < 0.05] = np.nan
    trees = one_tree(X, [5, 63, 64, 70, 0], Target.of(rng.normal(size=600)), Growth(1))
    new, expected = rng.permuted(np.tile(X, (4, 1)), axis=0), np.empty(2400)
    for node, rows in nodes_with_rows(trees, new, np.arange(2400)):
        expected[rows] = ~node
    assert 0 < len(trees.levels) < len(new)
    assert_array_equal(trees.leaves(new)[:, 0], expected)
    assert_array_equal(trees.leaves(new[:50])[:, 0], expected[:50])


def test_a_long_column_with_ties_and_gaps_is_cut_at_its_best_value():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(700, size=2500), rng.normal(size=2500)])
    y, rows = X[:, 0] / 300 + X[:, 1] + rng.normal(size=2500), np.arange(0, 2500, 2)
    X[rng.uniform(size=X.shape) < 0.1] = np.nan
    coded, drawn = code_columns(X, [0, 0], max_bins=None).take(rows), np.ones((1, 1250), np.uint8)
    growth = Growth(2, max_depth=3, in_forest=False)
    trees = grow(coded, Target.of(y[rows]), growth, drawn, None, np.ones(1, np.uint64)).trees
    for node, node_rows in nodes_with_rows(trees, X, rows):
        if node >= 0:
            sides = np.vstack([every_left_side(x, False) for x in X[node_rows].T])
            sides = sides[sides.any(axis=1) & ~sides.all(axis=1)]
            best = gains(sides, y[node_rows, None], np.ones(len(node_rows))).max()
            assert trees.gain[node] == pytest.approx(best)


def test_hundreds_of_levels_are_tried_in_the_order_of_their_means():
    rng = np.random.default_rng(0)
    level, y = rng.integers(600, size=3000), rng.integers(4, size=3000) * 1.0
    growth = Growth(1, max_depth=1, in_forest=False)
    trees = one_tree(level[:, None] * 1.0, [600], Target.of(y), growth)
    means = (np.bincount(level, y) / np.bincount(level).clip(1))[level]
    sides = means <= np.unique(means)[:-1, None]
    assert trees.gain[0] == pytest.approx(gains(sides, y[:, None], np.ones(3000)).max())
    assert (np.diff(trees.levels) > 0).all()


def test_many_classes_and_levels_try_each_class_in_order():
    rng = np.random.default_rng(0)
    level = rng.integers(40, size=3000)
    y = np.where(rng.uniform(size=3000) < 0.6, level % 4, rng.integers(4, size=3000))
    growth = Growth(1, max_depth=1, in_forest=False)
    trees = one_tree(level[:, None] * 1.0, [40], Target.of(y, n_classes=4), growth)
    shares = np.array(
        [np.bincount(y[level == k], minlength=4) / np.sum(level == k) for k in range(40)]
    )
    sides = np.array(
        [np.isin(level, order[:k]) for order in shares.argsort(0).T for k in range(1, 40)]
    )
    assert trees.gain[0] == pytest.approx(gains(sides, np.eye(4)[y], np.ones(3000)).max())


def test_pauses_change_nothing():
    rng = np.random.default_rng(0)
    X, y = rng.integers(5000, size=(20_000, 1)) * 1.0, rng.normal(size=20_000)
    trees = one_tree(X, [5000], Target.of(y), Growth(1, in_forest=False))
    check_record(trees)
    assert len(trees.levels) > 25_001  # more than the first room made for them
    means = np.bincount(X[:, 0].astype(int), y) / np.bincount(X[:, 0].astype(int)).clip(1)
    assert_allclose(trees.total(X)[:, 0, 0], means[X[:, 0].astype(int)], atol=1e-12)


def test_prediction_walks_each_tree(monkeypatch):
    monkeypatch.setattr(packed, "_DENSE_CELLS", 400)
    X, n_levels, y, rng = problem(0, 3, 700)
    coded, seeds = code_columns(X, n_levels), np.arange(1, 8, dtype=np.uint64)
    drawn = rng.integers(2, size=(7, 700), dtype=np.uint8)
    parts = [
        grow(
            coded,
            Target.of(y, n_classes=3),
            Growth(3, 2),
            drawn[part],
            drawn[part] == 0,
            seeds[part],
        )[0]
        for part in (slice(0, 3), slice(3, 7))
    ]
    trees, values = join(parts), np.empty((700, 7, 3))
    check_record(trees)
    for tree, (part, position) in enumerate(
        [(0, t) for t in range(3)] + [(1, t) for t in range(4)]
    ):
        for node, rows in nodes_with_rows(parts[part], X, np.arange(700), position):
            if node < 0:
                values[rows, tree] = parts[part].value[~node]
    assert_allclose(trees.total(X)[:, 0], values.sum(axis=1))
    assert_array_equal(trees.total(sparse.csr_array(X), cycle=7), values)
    assert_array_equal(trees.total(X[5:6]), trees.total(np.asfortranarray(X))[5:6])
    assert_array_equal(trees.value[trees.leaves(X)], values)
    assert_allclose(trees.part(2, 5).total(X)[:, 0], values[:, 2:5].sum(axis=1))
    totals, voters = trees.total_out_of_bag(X, pack_bags(drawn))
    assert_allclose(totals[:, 0], np.einsum("itk,ti->ik", values, 1.0 - drawn))
    assert_array_equal(voters[:, 0], 7 - drawn.sum(axis=0))
    assert trees.importance("splits").sum() == len(trees.column)
    assert trees.importance("loss")[:3].sum() == pytest.approx(parts[0].gain.sum())
    # A model that another test mapped read-only from disk is rightly compiled apart.
    in_memory = [types for types in _add_values.signatures if types[0][1].mutable]
    assert len(in_memory) == 1
    assert len(growing._grow.signatures) <= 2  # with and without `Extras`


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("children", np.zeros_like),
        ("children", lambda a: a - 10**6),
        ("column", lambda a: a + 12),
        ("root", lambda a: a + 10**6),
        ("first_level", lambda a: a + 1),
        ("threshold", lambda a: a[1:]),
        ("value", lambda a: a[:, 0]),
        ("value", lambda a: a[:, :0]),
        ("levels", lambda a: a.astype(np.int8)),
    ],
)
def test_damaged_trees_are_refused(field, damage):
    X, n_levels, y, _ = problem(0, 0)
    trees = one_tree(X, n_levels, Target.of(y), Growth(12))
    with pytest.raises(sw.ShrinkwoodError, match=r"damaged|wrong shape or type"):
        check_record(trees._replace(**{field: damage(getattr(trees, field))}))


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_hold_their_values_in_order(max_bins):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.pareto(0.5, 5000), rng.normal(size=5000).clip(0), rng.integers(2, size=5000)]
    )
    X[::9, 1] = np.nan
    coded = code_columns(X, np.zeros(3, int), max_bins=max_bins, response=X[:, 0] > 50)
    assert 0.75 * max_bins <= coded.n_bins[:2].min() <= coded.n_bins.max() <= max_bins
    assert_array_equal(coded.codes == MISSING, np.isnan(X))
    for j, size in enumerate(coded.n_bins):
        assert_array_equal(
            coded.low[j, :size], [X[coded.codes[:, j] == b, j].min() for b in range(size)]
        )
        assert_array_equal(
            coded.high[j, :size], [X[coded.codes[:, j] == b, j].max() for b in range(size)]
        )
        assert (coded.high[j, : size - 1] < coded.low[j, 1:size]).all()


def test_counts_bin_like_repeated_rows():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(900, 1)), rng.integers(1, 4, 900)
    y = X[:, 0] + rng.normal(size=900)
    counted = code_columns(X, [0], response=y, counts=counts)
    repeated = code_columns(X.repeat(counts, axis=0), [0], response=y.repeat(counts))
    assert_array_equal(counted.codes.repeat(counts, axis=0), repeated.codes)


def test_rows_are_sorted_even_where_values_differ_in_their_last_bits():
    rng = np.random.default_rng(0)
    close = 1 + rng.integers(50, size=300) * 2.0**-52
    special = rng.choice([-np.inf, -1.5, -0.0, 0.0, 5e-324, np.inf, np.nan, -np.nan], 300)
    values = np.array([close, -close, special, rng.normal(size=300)])
    order, ascending = sorted_rows(values)
    assert_array_equal(ascending, np.sort(values))
    assert_array_equal(np.take_along_axis(values, order, 1), ascending)
    assert (np.sort(order) == np.arange(300)).all()
