"""Bootstrap samples as counts: how many times each unit, a row or a whole group, is drawn.

Models keep seeds and draw their samples again, so a generator here is part of the file format.
NumPy's suits a sample that costs a refit; the compiled ones serve thousands of cheap samples.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwood.numerics.seeds import child_seeds, stream
from shrinkwood.runtime.jit.kernels import kernel

_MOST_JACKKNIFE_GROUPS = 1000


def renumbered(groups: np.ndarray | None) -> np.ndarray | None:
    """Group codes without the gaps that a fold leaves."""
    return None if groups is None else np.unique(groups, return_inverse=True)[1]


def count_units(n_rows: int, groups: np.ndarray | None) -> int:
    """Here and below, `groups` are numbered from 0 without gaps; None makes each row a unit."""
    return n_rows if groups is None else int(groups.max()) + 1


def by_row(counts: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Counts whose last axis runs over units, repeated for the rows of each."""
    return counts if groups is None else counts.take(groups, axis=-1)


def bootstrap_counts(
    random: np.random.Generator, n_rows: int, groups: np.ndarray | None, share: float = 1.0
) -> np.ndarray:
    """How often one bootstrap sample takes each row. A `share` below 1 makes it smaller."""
    n_units = count_units(n_rows, groups)
    drawn = random.integers(n_units, size=min(n_units, max(2, round(share * n_units))))
    return by_row(np.bincount(drawn, minlength=n_units), groups)


@dataclass(frozen=True)
class Bags:
    """The bootstrap samples of a forest. No row is judged by a tree that saw its group."""

    seed: int
    n_trees: int
    n_rows: int
    groups: np.ndarray | None = None
    share: float = 1.0

    def seeds(self) -> np.ndarray:
        """For each tree, a seed for its rows and one for its columns."""
        return child_seeds(self.seed, 2 * self.n_trees).reshape(-1, 2)

    def counts(self, seeds: np.ndarray) -> np.ndarray:
        """How often each of the trees with these `seeds` takes each row."""
        n_units = count_units(self.n_rows, self.groups)
        counts = np.zeros((len(seeds), n_units), np.uint8)
        _draw_bags(seeds[:, 0].copy(), max(1, round(self.share * n_units)), counts)
        return by_row(counts, self.groups)

    def among(self, rows: np.ndarray | slice, n_trees: int, index: int) -> "Bags":
        """Those of an auxiliary forest on some `rows`, which `index` tells from the others."""
        groups = None if self.groups is None else renumbered(self.groups[rows])
        return Bags(self.seed + index, n_trees, len(np.arange(self.n_rows)[rows]), groups)


class Resamples(NamedTuple):
    """One resample per seed, whatever the batch or the thread that draws it."""

    seeds: np.ndarray
    n_units: int

    @property
    def size(self) -> int:
        return len(self.seeds)

    def counts(self, batch: slice) -> np.ndarray:
        counts = np.empty((len(self.seeds[batch]), self.n_units))
        _draw_resamples(self.seeds[batch], np.empty(self.n_units, np.uint32), counts)
        return counts


class Jackknife(NamedTuple):
    """Each group of units left out in turn. On small tables a group is one unit."""

    groups: np.ndarray

    @property
    def size(self) -> int:
        return int(self.groups.max()) + 1

    def counts(self, batch: slice) -> np.ndarray:
        return (self.groups != np.arange(batch.start, batch.stop)[:, None]).astype(np.float64)


def jackknife(n_units: int, seed: int) -> Jackknife:
    """Random groups have the same acceleration as single units, and bound the refits."""
    return Jackknife(stream(seed, 1).permutation(n_units) % _MOST_JACKKNIFE_GROUPS)


@kernel(allocates=False, forceinline=True)
def random_below(state: np.uint64, stop: int) -> tuple[np.uint64, np.int64]:
    """The next state of Knuth's 64-bit congruential generator, and a draw from its high bits."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.int64((state >> np.uint64(32)) * np.uint64(stop) >> np.uint64(32))


@kernel(allocates=False)
def _draw_bags(seeds: np.ndarray, n_draws: int, counts: np.ndarray) -> None:
    """Add `n_draws` draws to the row of `counts` of each seed."""
    for tree in range(len(seeds)):
        state = seeds[tree]
        for _ in range(n_draws):
            state, unit = random_below(state, counts.shape[1])
            counts[tree, np.uint64(unit)] += 1


@kernel(allocates=False)
def _draw_resamples(seeds: np.ndarray, tally: np.ndarray, counts: np.ndarray) -> None:
    """Fill a row of `counts` per seed, from SplitMix64 (Steele, Lea and Flood 2014).

    A word gives two draws. Scaling 32 bits favours some of n units by at most n/2³² of their
    chance, at evenly spaced positions, which no statistic can feel.
    """
    n, half, low = np.uint64(len(tally)), np.uint64(32), np.uint64(0xFFFFFFFF)
    for row in range(len(seeds)):
        for unit in range(len(tally)):
            tally[unit] = 0
        state = seeds[row]
        for draw in range(0, len(tally), 2):
            state += np.uint64(0x9E3779B97F4A7C15)
            word = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            word ^= word >> np.uint64(31)
            tally[((word >> half) * n) >> half] += 1
            if draw + 1 < len(tally):
                tally[((word & low) * n) >> half] += 1
        for unit in range(len(tally)):
            counts[row, unit] = tally[unit]
