"""Small forests whose out-of-bag loss settles the defaults of a large one."""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from shrinkwood.resampling.draws import Bags
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest import bagged

_TREES = 20, 32  # an eighth of the forest, within these bounds
_ROWS = 3000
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
        pilot_bags = bags.among(rows, int(np.clip(bags.n_trees // 16 * 2, *_TREES)), 1)
        return cls(coded.take(rows), target.take(rows), pilot_bags, n_jobs)

    def best_growth(self, growth: Growth, may_widen_leaves: bool) -> Growth:
        """The best of √p, p/3 and p columns a split; then larger leaves, which suit noisy data."""
        p = max(1, len(self.coded.varying))
        sizes = [growth._replace(max_features=m) for m in sorted({isqrt(p), max(1, p // 3), p})]
        best, loss = self._descend(sizes[0], self._limiting_loss(sizes[0]), sizes[1:])
        most = self.target.counts.sum() / _LEAST_LEAVES if may_widen_leaves else 0
        wider = [best._replace(min_leaf=m) for m in _LEAVES if growth.min_leaf < m <= most]
        return self._descend(best, loss, wider)[0]

    def _descend(self, best: Growth, loss: float, others: list[Growth]) -> tuple[Growth, float]:
        """Go on to each of the `others` for as long as the loss falls."""
        for other in others:
            if not (other_loss := self._limiting_loss(other)) < loss:
                break
            best, loss = other, other_loss
        return best, loss

    def _limiting_loss(self, growth: Growth) -> float:
        """The out-of-bag loss, as it would be with infinitely many trees.

        A small forest's loss includes the noise of its few trees, which differs between settings.
        Two halves of the forest measure that noise.
        """
        first, second = bagged.votes_of(self.coded, self.target, growth, self.bags, self.n_jobs, 2)
        noise = np.sum((first - second) ** 2, axis=1) / 4
        losses = bagged.row_losses(self.target, (first + second) / 2) - noise
        return bagged.weighted_nanmean(losses, self.target.weights)
