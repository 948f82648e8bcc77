"""Forests as array functions: resample, grow, and predict out of bag.

A forest predicts the mean of its B trees, f(x) = Σ_b T_b(x) / B. The out-of-bag prediction of row i
is that mean over the trees whose bootstrap sample lacks i.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shrinkwood.families.losses import quadratic_loss
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.draws import Bags
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer
from shrinkwood.runtime.parallel.threads import cluster_client, parallel_map, row_blocks
from shrinkwood.trees.base import as_predictions
from shrinkwood.trees.cart.growing import Growth, ReachedLeaves, Target, grow, threads_for
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees, join, pack_bags

_BATCHES = 12  # to share between threads, within these bounds on the rows of each
_ROWS_PER_BATCH = 2**13, 2**17
_ROWS_PER_WAVE = 2**23  # but each thread has two batches


def in_batches(seeds: np.ndarray, rows_each: int) -> list[np.ndarray]:
    """`seeds`, cut into tasks that are long enough to hide Python's share."""
    least, most = (max(1, rows // rows_each) for rows in _ROWS_PER_BATCH)
    n_batches = -(-len(seeds) // min(max(-(-len(seeds) // _BATCHES), least), most))
    size = -(-len(seeds) // n_batches)
    return [seeds[trees] for trees in row_blocks(len(seeds), size)]


def in_bag_bits(bags: Bags, rows: np.ndarray) -> np.ndarray:
    """Which trees saw each of `rows`, packed for `out_of_bag`."""
    batches = in_batches(bags.seeds(), bags.n_rows)
    return np.concatenate([pack_bags(bags.counts(seeds).take(rows, axis=1)) for seeds in batches])


Batch = tuple[Trees, ReachedLeaves]
"""Some trees, and the leaves of the rows that each left out."""


def _grow_batch(
    coded: Coded, target: Target, growth: Growth, bags: Bags, seeds: np.ndarray
) -> Batch:
    drawn = bags.counts(seeds)
    grown = grow(coded, target, growth, drawn, drawn == 0, seeds[:, 1].copy())
    return grown.trees, grown.reached


def waves(
    coded: Coded,
    target: Target,
    growth: Growth,
    bags: Bags,
    n_jobs: int | None,
    first: Sequence[Batch] = (),
) -> Iterator[list[Batch]]:
    """A forest's batches in order, as many at a time as memory can spare. The `first` are grown."""
    if first:
        yield list(first)
    batches = in_batches(bags.seeds()[sum(trees.n_trees for trees, _ in first) :], bags.n_rows)
    threads = threads_for(coded, n_jobs)
    size = _ROWS_PER_WAVE // (bags.n_rows * len(batches[0]))
    size = max(size, 2 * threads) if cluster_client() is None else len(batches)
    for some in row_blocks(len(batches), size):
        yield parallel_map(_grow_batch, batches[some], coded, target, growth, bags, n_jobs=threads)


class Votes:
    """Each row's sums over the trees that left it out. Tree t adds to the (t % cycle)-th."""

    def __init__(self, target: Target, cycle: int = 1) -> None:
        self.sums, self.n_trees = np.zeros((cycle, len(target.y), 1 + target.n_outputs)), 0

    def add(self, batch: Batch, start: int = 0, stop: int | None = None) -> None:
        """Count the next trees, which are these of the `batch`."""
        trees, (first, rows, leaves) = batch
        first = first[start : (trees.n_trees if stop is None else stop) + 1]
        _add_votes(first, rows, leaves, trees.value, self.n_trees, self.sums)
        self.n_trees += len(first) - 1

    def means(self) -> np.ndarray:
        """Cycle by rows by outputs; NaN where no tree voted."""
        with np.errstate(invalid="ignore"):
            return self.sums[..., 1:] / self.sums[..., :1]


@kernel(allocates=False)
def _add_votes(
    first: np.ndarray, rows: np.ndarray, leaves: np.ndarray, value: np.ndarray, n_before: int,
    sums: np.ndarray,
) -> None:  # fmt: skip
    for tree in range(len(first) - 1):
        part = (n_before + tree) % len(sums)
        for i in range(as_pointer(first)[tree], as_pointer(first)[tree + 1]):
            row = np.uint32(as_pointer(rows)[i])
            sums[part, row, 0] += 1.0
            for k in range(value.shape[1]):
                sums[part, row, k + 1] += as_pointer(value)[as_pointer(leaves)[i]][k]


def votes_of(
    coded: Coded, target: Target, growth: Growth, bags: Bags, n_jobs: int | None
) -> np.ndarray:
    """Each row's mean leaf value out of bag, in a forest that is not kept."""
    votes = Votes(target)
    for wave in waves(coded, target, growth, bags, n_jobs):
        for batch in wave:
            votes.add(batch)
    return votes.means()[0]


def grow_forest(
    coded: Coded,
    target: Target,
    growth: Growth,
    bags: Bags,
    n_jobs: int | None,
    first: Sequence[Batch] = (),
) -> tuple[Trees, np.ndarray, np.ndarray]:
    """The trees; each row's mean leaf value out of bag; and the loss after 1, 2, 4... trees."""
    votes, forest, curve, stage = Votes(target), None, [], 1
    for wave in waves(coded, target, growth, bags, n_jobs, first):
        for batch in wave:
            before = votes.n_trees
            while stage <= before + batch[0].n_trees and votes.n_trees < stage:
                votes.add(batch, votes.n_trees - before, stage - before)
                values = votes.means()[0]
                curve.append((stage, weighted_nanmean(row_losses(target, values), target.weights)))
                stage = min(2 * stage, bags.n_trees)
            votes.add(batch, votes.n_trees - before)
        forest = join([trees for trees, _ in wave], n_jobs, forest)
        wave.clear()
    assert forest is not None
    return forest, values, np.array(curve)


def out_of_bag(trees: Trees, features: Any, in_bag: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Each row's mean leaf value over the trees that left it out; NaN if none did."""
    totals, n_votes = trees.total_out_of_bag(features, in_bag, n_jobs=n_jobs)
    with np.errstate(invalid="ignore"):
        return totals[:, 0] / n_votes


def row_losses(target: Target, values: np.ndarray) -> np.ndarray:
    """Squared errors or Brier scores of leaf values, rows by outputs."""
    y = target.y.astype(np.intp) if target.n_classes else target.y
    return quadratic_loss(y, as_predictions(values, target.n_classes > 0))


def weighted_nanmean(values: np.ndarray, weights: np.ndarray) -> float:
    is_present = ~np.isnan(values)
    total = weights.sum(where=is_present)
    return float((values * weights).sum(where=is_present) / total) if total else np.nan


def some_rows(n: int, most: int, seed: int) -> np.ndarray | slice:
    """All of n rows, or `most` of them at random, in order."""
    return slice(None) if n <= most else np.sort(stream(seed).choice(n, most, replace=False))
