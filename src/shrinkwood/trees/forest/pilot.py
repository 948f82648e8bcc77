"""Small forests whose out-of-bag loss settles the defaults of a large one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwood.resampling.draws import Bags
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.forest import bagged

_TREES = 20, 32  # an eighth of the forest, within these bounds
_ROWS = 3000
_LEAVES = (5, 15, 45)
_LEAST_LEAVES = 10  # that a pilot's rows must be able to fill
# Ratios of two losses. A slower forest must beat the first; the second shows a strong signal.
_WORTH_TIME, _STEEP = 0.99, 0.95


class _Trial(NamedTuple):
    growth: Growth
    loss: float
    batches: list[bagged.Batch]

    def unless_beaten_by(self, slower: "_Trial") -> "_Trial":
        return slower if slower.loss < _WORTH_TIME * self.loss else self


@dataclass(frozen=True)
class Pilot:
    coded: Coded
    target: Target
    bags: Bags
    n_jobs: int | None
    begins_forest: bool  # it has the forest's rows, and the seeds of its first trees

    @classmethod
    def of(cls, coded: Coded, target: Target, bags: Bags, n_jobs: int | None) -> "Pilot":
        rows = bagged.some_rows(bags.n_rows, max(_ROWS, bags.n_rows // 16), bags.seed)
        pilot_bags = bags.among(rows, int(np.clip(bags.n_trees // 16 * 2, *_TREES)), 0)
        begins_forest = isinstance(rows, slice) and pilot_bags.n_trees < bags.n_trees
        return cls(coded.take(rows), target.take(rows), pilot_bags, n_jobs, begins_forest)

    def best_growth(
        self, growth: Growth, may_widen_leaves: bool
    ) -> tuple[Growth, list[bagged.Batch]]:
        """The best settings, and any of the forest's first trees that were grown under them.

        Trials start from √p columns a split and leaves of 5 rows. A strong signal may gain from all
        p columns and from the smallest leaves, and noisy data from larger leaves.
        """
        p = max(1, len(self.coded.varying))
        most = self.target.counts.sum() / _LEAST_LEAVES if may_widen_leaves else 0
        leaves: list[float] = [size for size in _LEAVES if growth.min_leaf <= size <= most]
        leaves = leaves or [growth.min_leaf]
        fewest, *more = sorted({int(p**0.5), round(p**0.75), p})
        best = self._trial(growth._replace(max_features=fewest, min_leaf=leaves[0]))
        is_strong = False
        for count in more:
            trial = self._trial(best.growth._replace(max_features=count))
            is_strong |= trial.loss < _STEEP * best.loss
            best = best.unless_beaten_by(trial)
            if not is_strong:
                break
        for size in [] if is_strong else leaves[1:]:
            trial = self._trial(best.growth._replace(min_leaf=size))
            if trial.unless_beaten_by(best) is best:
                is_strong = size == leaves[1] and best.loss < _STEEP * trial.loss
                break
            best = trial
        if (is_strong or len(leaves) == 1) and growth.min_leaf < best.growth.min_leaf:
            deepest = self._trial(best.growth._replace(min_leaf=growth.min_leaf))
            best = best.unless_beaten_by(deepest)
        return best.growth, best.batches

    def _trial(self, growth: Growth) -> _Trial:
        """Its loss is that out of bag, as it would be with infinitely many trees.

        A small forest's loss includes the noise of its few trees, which differs between settings.
        Two halves of the forest measure that noise.
        """
        votes, batches = bagged.Votes(self.target, 2), []
        for wave in bagged.waves(self.coded, self.target, growth, self.bags, self.n_jobs):
            batches += wave * self.begins_forest
            for batch in wave:
                votes.add(batch)
        first, second = votes.means()
        noise = np.sum((first - second) ** 2, axis=1) / 4
        losses = bagged.row_losses(self.target, (first + second) / 2) - noise
        return _Trial(growth, bagged.weighted_nanmean(losses, self.target.weights), batches)
