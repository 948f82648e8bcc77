"""The ensemble of a comparison, put together from the fits of its members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.shares import learn_shares, mixed
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.cross_validation.candidates import Candidate
from shrinkwood.evaluation.cross_validation.fold_results import FoldResult
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.evaluation.cross_validation.pooled_folds import PooledFolds


@dataclass(frozen=True)
class Blend:
    """`predicted` holds, by member, the predictions of the rows of `pooled`."""

    ensemble: Candidate
    members: dict[str, Candidate]
    results: list[list[FoldResult]]
    pooled: PooledFolds
    predicted: np.ndarray

    @classmethod
    def of(
        cls, ensemble: Candidate, outcomes: Mapping[str, list[FoldResult]], plan: Plan, seed: int
    ) -> "Blend":
        """Without the members that could not be fitted."""
        members = {
            key: member for key, member in (ensemble.members or {}).items() if key in outcomes
        }
        results = [outcomes[key] for key in members]
        predicted = np.array(
            [np.concatenate([fold.held_out for fold in folds]) for folds in results]
        )
        return cls(ensemble, members, results, PooledFolds(ensemble.sample, plan, seed), predicted)

    @property
    def _sample(self) -> Sample:
        return self.pooled.sample

    def _shares(self, places: np.ndarray) -> np.ndarray:
        return learn_shares(self.predicted[:, places], self._sample, self.pooled.rows[places])

    def final(self, members: Sequence[Supervised]) -> Supervised:
        """The ensemble of these members, which were fitted on all the rows."""
        places = self.pooled.distinct
        model: Any = clone(self.ensemble.model)
        held_out = self.predicted[:, places], self.pooled.rows[places]
        return model.protocol.assemble(self._sample, members, *held_out, self._shares(places))

    def fold_results(self) -> list[FoldResult]:
        results = []
        for k in range(len(self.pooled.plan.folds)):
            parts = []
            for train, test in self.pooled.meta_splits(k):
                shares = self._shares(train)
                fit = mixed(shares, self.predicted)
                parts.append((test, fit[test], self.pooled.bounds(fit, train, test)))
            places, fits, bounds = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(places)
            training = mixed(shares, [member[k].training for member in self.results])
            model = self._fold_model(k, shares)
            results.append(FoldResult(fits[order], training, bounds[order], model, fits[order]))
        return results

    def _fold_model(self, k: int, shares: np.ndarray) -> Supervised | None:
        members = [member[k].model for member in self.results]
        if members[0] is None:
            return None
        model: Any = clone(self.ensemble.model)
        train = self._sample.take(self.pooled.plan.folds[k][0]).relearned()
        return model.protocol.assemble(
            train, members, self.predicted[:, :0], self.pooled.rows[:0], shares
        )
