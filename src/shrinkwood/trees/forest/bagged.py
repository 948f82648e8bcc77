"""Forests as array functions: resample, grow, and predict out of bag."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkwood.families.losses import quadratic_loss
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.draws import Bags
from shrinkwood.runtime.threads import parallel_map, row_blocks
from shrinkwood.trees.base import as_predictions
from shrinkwood.trees.cart.growing import Growth, Target, grow
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees, join, pack_bags

_ROWS_PER_BATCH = 2**17
_TREES_PER_BATCH = 64


def in_batches(seeds: np.ndarray, rows_each: int) -> list[np.ndarray]:
    """`seeds`, cut into tasks that are long enough to hide Python's share."""
    size = min(max(1, _ROWS_PER_BATCH // rows_each), _TREES_PER_BATCH)
    return [seeds[trees] for trees in row_blocks(len(seeds), size)]


def in_bag_bits(bags: Bags, rows: np.ndarray) -> np.ndarray:
    """Which trees saw each of `rows`, packed for `out_of_bag`."""
    batches = in_batches(bags.seeds(), bags.n_rows)
    return np.concatenate([pack_bags(bags.counts(seeds).take(rows, axis=1)) for seeds in batches])


def _grow_batch(
    coded: Coded, target: Target, growth: Growth, bags: Bags, seeds: np.ndarray
) -> tuple[Trees, np.ndarray]:
    drawn = bags.counts(seeds)
    return grow(coded, target, growth, drawn, seeds[:, 1].copy())[0], pack_bags(drawn)


def grow_forest(
    coded: Coded, target: Target, growth: Growth, bags: Bags, n_jobs: int | None
) -> tuple[Trees, np.ndarray]:
    """The trees, and the bits that say which rows each one saw."""
    batches = in_batches(bags.seeds(), bags.n_rows)
    parts = parallel_map(_grow_batch, batches, coded, target, growth, bags, n_jobs=n_jobs)
    return join([trees for trees, _ in parts], n_jobs), np.concatenate([bits for _, bits in parts])


def out_of_bag(trees: Trees, features: Any, in_bag: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Each row's mean leaf value over the trees that left it out; NaN if none did."""
    totals, voters = trees.total_out_of_bag(features, in_bag, n_jobs=n_jobs)
    return leaf_means(totals, voters)[:, 0]


def out_of_bag_stages(
    trees: Trees, features: Any, in_bag: np.ndarray, n_jobs: int | None
) -> Iterator[tuple[int, np.ndarray]]:
    """`out_of_bag` for the first 1, 2, 4... trees, and at last for all."""
    totals: Any = 0.0
    voters: Any = 0
    done = 0
    while done < trees.n_trees:
        stop = min(max(1, 2 * done), trees.n_trees)
        more = trees.part(done, stop).total_out_of_bag(features, in_bag[done:stop], n_jobs=n_jobs)
        totals, voters, done = totals + more[0], voters + more[1], stop
        yield done, leaf_means(totals, voters)[:, 0]


def leaf_means(totals: np.ndarray, voters: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return totals / voters[..., None]


def row_losses(target: Target, values: np.ndarray) -> np.ndarray:
    """Squared errors or Brier scores of leaf values, rows by outputs."""
    y = target.y.astype(np.intp) if target.n_classes else target.y
    return quadratic_loss(y, as_predictions(values, target.n_classes > 0))


def mean_where_known(values: np.ndarray, weights: np.ndarray) -> float:
    known = ~np.isnan(values)
    total = weights.sum(where=known)
    return float((values * weights).sum(where=known) / total) if total else np.nan


def some_rows(n: int, most: int, seed: int) -> np.ndarray | slice:
    """All of n rows, or `most` of them at random, in order."""
    return slice(None) if n <= most else np.sort(stream(seed).choice(n, most, replace=False))
