"""Small forests whose out-of-bag loss settles the defaults of a large one."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from shrinkwood.resampling.draws import Bags
from shrinkwood.runtime.threads import parallel_map
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest import bagged

_TREES = 32
_ROWS = 3000
_WIDE = 40  # columns from which a pilot on all of them must first earn its cost
_LEAVES = (5, 15, 45)
_LEAST_LEAVES = 10  # that a pilot's rows must be able to fill


@dataclass(frozen=True)
class Pilot:
    coded: Coded
    target: Target
    bags: Bags
    n_jobs: int | None

    @classmethod
    def of(cls, coded: Coded, target: Target, bags: Bags, n_jobs: int | None) -> "Pilot":
        rows = bagged.some_rows(bags.n_rows, max(_ROWS, bags.n_rows // 16), bags.seed)
        own = bags.among(rows, _TREES, 1)
        return cls(coded.take(rows), target.take(rows), own, n_jobs)

    def best_growth(self, growth: Growth, may_widen_leaves: bool) -> Growth:
        """The best of √p, p/3 and p columns a split; then larger leaves, which suit noisy data."""
        p = max(1, len(self.coded.varying))
        sizes = sorted({isqrt(p), max(1, p // 3), p})
        growths = [growth._replace(max_features=size) for size in sizes]
        losses = self._losses(growths if p < _WIDE else growths[:-1])
        if p >= _WIDE and np.argmin(losses) == len(losses) - 1:
            losses += self._losses(growths[-1:])
        best = int(np.argmin(losses))
        most = self.target.counts.sum() / _LEAST_LEAVES if may_widen_leaves else 0
        wider = [growths[best]._replace(min_leaf=m) for m in _LEAVES if growth.min_leaf < m <= most]
        return [growths[best], *wider][int(np.argmin([losses[best], *self._losses(wider)]))]

    def _losses(self, growths: list[Growth]) -> list[float]:
        return parallel_map(_limiting_loss, growths[::-1], self, n_jobs=self.n_jobs)[::-1]


def _limiting_loss(pilot: Pilot, growth: Growth) -> float:
    """The out-of-bag loss, as it would be with infinitely many trees.

    A small forest's loss includes the noise of its few trees, which differs between settings.
    Two halves of the forest measure that noise.
    """
    target = pilot.target
    first, second = bagged.votes_of(pilot.coded, target, growth, pilot.bags, 1, cycle=2)
    noise = np.sum((first - second) ** 2, axis=1) / 4
    losses = bagged.row_losses(target, (first + second) / 2) - noise
    return bagged.mean_where_known(losses, target.weights)
