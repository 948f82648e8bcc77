"""Resamples as counts: how many times each unit, a row or a cluster, is drawn."""

from typing import NamedTuple

import numpy as np

from shrinkwood.numerics.seeds import stream
from shrinkwood.runtime.kernels import kernel

_MOST_JACKKNIFE_GROUPS = 1000


class Resamples(NamedTuple):
    """One resample per seed, whatever the batch or the thread that draws it."""

    seeds: np.ndarray
    n_units: int

    @property
    def size(self) -> int:
        return len(self.seeds)

    def counts(self, batch: slice) -> np.ndarray:
        counts = np.empty((len(self.seeds[batch]), self.n_units))
        _draw(self.seeds[batch], np.empty(self.n_units, np.uint32), counts)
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


@kernel(allocates=False)
def _draw(seeds: np.ndarray, tally: np.ndarray, counts: np.ndarray) -> None:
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
