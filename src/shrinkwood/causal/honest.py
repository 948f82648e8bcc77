"""Honest causal trees in little bags (Athey, Tibshirani and Wager 2019).

Each pair of trees shares half of the rows. Each tree chooses its splits on half of those, and fills
its leaves from the other half. The outcome and the treatment arrive centred.
"""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from shrinkwood.resampling.draws import Bags, by_row, count_units
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline
from shrinkwood.runtime.parallel.threads import parallel_map, row_blocks, thread_map
from shrinkwood.trees.cart.growing import Growth, Target, grow
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest.bagged import in_batches
from shrinkwood.trees.packed import Trees, join, pack_bags

N_MOMENTS = 5
"""A leaf holds the mean over its rows of their weight times 1, y, w, wy and w²."""

_LEAVES_PER_TASK = 2**19


def grow_honest_forest(
    coded: Coded, target: Target, growth: Growth, bags: Bags, n_jobs: int | None
) -> tuple[Trees, np.ndarray]:
    """The trees, an even number of them, and the bits that say which rows each one's bag held."""
    y, w = target.y, target.treatment
    moments = target.weights[:, None] * np.column_stack([np.ones(len(y)), y, w, w * y, w * w])
    batches = in_batches(bags.seeds()[: (bags.n_trees + 1) // 2], bags.n_rows)
    shared = coded, target, moments, growth, bags
    parts = parallel_map(_grow_pairs, batches, *shared, n_jobs=n_jobs)
    return join([trees for trees, _ in parts], n_jobs), np.concatenate([bits for _, bits in parts])


def _grow_pairs(
    coded: Coded,
    target: Target,
    moments: np.ndarray,
    growth: Growth,
    bags: Bags,
    seeds: np.ndarray,
) -> tuple[Trees, np.ndarray]:
    n_units = count_units(bags.n_rows, bags.groups)
    splits, fills = np.zeros((2, 2 * len(seeds), n_units), np.uint8)
    for pair, seed in enumerate(seeds[:, 0]):
        random = np.random.default_rng(seed)
        half = random.choice(n_units, n_units // 2, replace=False)
        for tree, units in enumerate([half, random.permutation(half)], 2 * pair):
            splits[tree, units[: len(half) // 2]] = fills[tree, units[len(half) // 2 :]] = 1
    splits, fills = by_row(splits, bags.groups), by_row(fills, bags.groups)
    trees, _, reached = grow(coded, target, growth, splits, fills.view(np.bool_), seeds.ravel())
    value, counts = np.zeros((len(trees.value), N_MOMENTS)), np.zeros(len(trees.value))
    _fill_leaves(
        reached.rows, reached.leaves, moments, target.counts, value, counts, trees.children
    )
    return trees._replace(value=value), pack_bags(splits | fills)


@kernel(allocates=False)
def _fill_leaves(
    rows: np.ndarray,
    leaves: np.ndarray,
    moments: np.ndarray,
    row_counts: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    children: np.ndarray,
) -> None:
    """Average `moments` into the `leaves` of `rows`; where a branch got no row, take the other."""
    for i in range(len(rows)):
        row, reached = np.uint32(rows[i]), np.uint32(leaves[i])
        counts[reached] += row_counts[row]
        for k in range(N_MOMENTS):
            value[reached, k] += moments[row, k]
    for leaf in range(len(value)):
        for k in range(N_MOMENTS if counts[leaf] else 0):
            value[leaf, k] /= counts[leaf]
    for split in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = children[split, side]
            if child >= 0 and children[child, 0] == children[child, 1]:
                children[split, side] = children[child, 0]
        for side in range(2):
            if children[split, side] < 0 and counts[~children[split, side]] == 0:
                children[split, side] = children[split, 1 - side]


def effects(
    trees: Trees, features: Any, in_bag: np.ndarray | None, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's effect and its standard error; with `in_bag`, from the pairs that left it out."""
    results = np.empty((features.shape[0], 4))

    def estimate(rows: slice) -> None:
        bits = None if in_bag is None else in_bag[:, rows.start // 8 : (rows.stop + 7) // 8].copy()
        _solve(trees.leaves(features[rows], in_bag=bits), trees.value, results[rows])

    size = 8 * max(1, _LEAVES_PER_TASK // trees.n_trees // 8)
    thread_map(estimate, row_blocks(len(results), size), n_jobs=n_jobs)
    effect, between, within, n_pairs = results.T
    with np.errstate(invalid="ignore", divide="ignore"):
        # The posterior mean of a variance that is known to be positive, under a flat prior.
        variance_error = np.maximum(between, within) * np.sqrt(2 / n_pairs)
        z = (between - within) / variance_error
        inverse_mills = np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        return effect.copy(), np.sqrt(
            np.where(variance_error == 0, 0.0, variance_error * (z + inverse_mills))
        )


@kernel(allocates=False)
def _solve(reached: np.ndarray, value: np.ndarray, results: np.ndarray) -> None:
    """Solve Σ αᵢ (wᵢ - w̄)(yᵢ - ȳ - τ (wᵢ - w̄)) = 0 for τ, under each row's forest weights α.

    `reached` is rows by trees, and `value` leaves by `N_MOMENTS`. `results`, rows by 4, gets τ, the
    variance of the pairs' influence on it, the part of that which the trees' randomness explains,
    and the number of pairs.
    """
    for row in range(len(reached)):
        leaves, n_trees = as_pointer(reached)[row], 0
        for tree in range(reached.shape[1]):  # a bag serves both trees of a pair, or neither
            leaves[n_trees] = leaves[tree]
            n_trees += leaves[tree] >= 0
        one = y = w = wy = ww = 0.0
        for tree in range(n_trees):
            leaf = as_pointer(value)[leaves[tree]]
            one, y, w, wy, ww = one + leaf[0], y + leaf[1], w + leaf[2], wy + leaf[3], ww + leaf[4]
        y_mean, w_mean = y / one, w / one
        w_squares = ww - w * w_mean
        effect = (wy - w * y_mean) / w_squares
        intercept = y_mean - effect * w_mean
        between = within = 0.0
        for pair in range(n_trees >> 1):
            first = _influence(as_pointer(value)[leaves[2 * pair]], effect, intercept, w_mean)
            second = _influence(as_pointer(value)[leaves[2 * pair + 1]], effect, intercept, w_mean)
            between += (first + second) * (first + second)
            within += (first - second) * (first - second)
        scale = n_trees / (2 * w_squares * w_squares)
        results[row, 0], results[row, 1] = effect, between * scale
        results[row, 2], results[row, 3] = within * scale, n_trees / 2


@inline
def _influence(leaf: Pointer, effect: float, intercept: float, w_mean: float) -> float:
    residual = leaf[1] - effect * leaf[2] - intercept * leaf[0]
    return leaf[3] - effect * leaf[4] - intercept * leaf[2] - w_mean * residual
