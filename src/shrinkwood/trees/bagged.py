"""Forests as array functions: resample, grow, and predict out of bag."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwood.families.losses import quadratic_loss
from shrinkwood.numerics.seeds import child_seeds, stream
from shrinkwood.runtime.threads import parallel_map, row_blocks
from shrinkwood.trees.base import as_predictions
from shrinkwood.trees.cart.growing import Growth, Target, draw_with_replacement, grow
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees, join, pack_bags

_ROWS_PER_BATCH = 2**17
_TREES_PER_BATCH = 64


@dataclass(frozen=True)
class Bags:
    """The bootstrap samples of a forest, which its seed can always draw again.

    `groups` are drawn whole, so that a row is never judged by trees that saw its group.
    `share` below 1 makes smaller samples.
    """

    seed: int
    n_trees: int
    n_rows: int
    groups: np.ndarray | None = None
    share: float = 1.0

    def seeds(self) -> np.ndarray:
        """For each tree, a seed for its rows and one for its columns."""
        return child_seeds(self.seed, 2 * self.n_trees).reshape(-1, 2)

    def drawn(self, seeds: np.ndarray) -> np.ndarray:
        """How often each of the trees with these `seeds` takes each row."""
        n_units = self.n_rows if self.groups is None else int(self.groups.max()) + 1
        drawn = np.zeros((len(seeds), n_units), np.uint8)
        draw_with_replacement(seeds[:, 0].copy(), max(1, round(self.share * n_units)), drawn)
        return drawn if self.groups is None else drawn.take(self.groups, axis=1)

    def bits(self, rows: np.ndarray) -> np.ndarray:
        """Which trees saw each of `rows`, packed for `out_of_bag`."""
        return np.concatenate([pack_bags(self.drawn(s).take(rows, axis=1)) for s in self.batches()])

    def batches(self) -> list[np.ndarray]:
        """`seeds`, cut into tasks that are long enough to hide Python's share."""
        return in_batches(self.seeds(), self.n_rows)


def in_batches(seeds: np.ndarray, rows_each: int) -> list[np.ndarray]:
    size = min(max(1, _ROWS_PER_BATCH // rows_each), _TREES_PER_BATCH)
    return [seeds[trees] for trees in row_blocks(len(seeds), size)]


def renumbered(groups: np.ndarray | None) -> np.ndarray | None:
    """Group codes without the gaps that a fold leaves."""
    return None if groups is None else np.unique(groups, return_inverse=True)[1]


def _grow_batch(
    coded: Coded, target: Target, growth: Growth, bags: Bags, seeds: np.ndarray
) -> tuple[Trees, np.ndarray]:
    drawn = bags.drawn(seeds)
    return grow(coded, target, growth, drawn, seeds[:, 1].copy())[0], pack_bags(drawn)


def grow_forest(
    coded: Coded, target: Target, growth: Growth, bags: Bags, n_jobs: int | None
) -> tuple[Trees, np.ndarray]:
    """The trees, and the bits that say which rows each one saw."""
    parts = parallel_map(_grow_batch, bags.batches(), coded, target, growth, bags, n_jobs=n_jobs)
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
