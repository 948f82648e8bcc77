"""The ensemble of a comparison, put together from the fits of its members.

The shares that predict a row, and the errors that bound it, come from the held-out predictions of
other rows: those that its fold's members were trained on, so earlier ones where there is a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.shares import learn_shares, mixed
from shrinkwood.estimator.conformal import HeldOut, some_rows
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.candidates import Candidate
from shrinkwood.evaluation.fold_results import INTERVAL_LEVEL, FoldResult
from shrinkwood.evaluation.plan import Plan
from shrinkwood.resampling.folds import stratified_permutation


@dataclass(frozen=True)
class Blend:
    """`predicted` holds, by member, the predictions of the held-out `rows` of each fold in turn."""

    ensemble: Candidate
    members: dict[str, Candidate]
    results: list[list[FoldResult]]
    plan: Plan
    seed: int
    predicted: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(
        cls, ensemble: Candidate, outcomes: Mapping[str, list[FoldResult]], plan: Plan, seed: int
    ) -> "Blend":
        """Without the members that could not be fitted."""
        members = {key: own for key, own in (ensemble.members or {}).items() if key in outcomes}
        results = [outcomes[key] for key in members]
        predicted = np.array([np.concatenate([fold.held_out for fold in own]) for own in results])
        rows = np.concatenate([test for _, test in plan.folds])
        return cls(ensemble, members, results, plan, seed, predicted, rows)

    @property
    def _sample(self) -> Sample:
        return self.ensemble.sample

    def _once_each(self) -> np.ndarray:
        """Places in `rows`, without the repeats of a row."""
        return np.unique(self.rows, return_index=True)[1]

    def _shares(self, places: np.ndarray) -> np.ndarray:
        return learn_shares(self.predicted[:, places], self._sample, self.rows[places])

    def final(self, members: Sequence[Supervised]) -> Supervised:
        """The ensemble of these members, which were fitted on all the rows."""
        places = self._once_each()
        model: Any = clone(self.ensemble.model)
        held_out = self.predicted[:, places], self.rows[places]
        return model.assemble(self._sample, members, *held_out, self._shares(places))

    def fold_results(self) -> list[FoldResult]:
        results, start = [], 0
        for k, (train, test) in enumerate(self.plan.folds):
            parts = []
            for teaching, own in self._lessons(train, start + np.arange(len(test))):
                shares = self._shares(teaching)
                fit = mixed(shares, self.predicted[:, own])
                parts.append((own, fit, self._bounds(shares, teaching, own, fit)))
            places, fits, bounds = map(np.concatenate, zip(*parts, strict=True))
            order, start = np.argsort(places), start + len(test)
            training = mixed(shares, [member[k].training for member in self.results])
            results.append(
                FoldResult(fits[order], training, bounds[order], self._fold_model(k, shares))
            )
        return results

    def _lessons(
        self, train: np.ndarray, own: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in `rows`: those to learn from, and those of the fold's `own` that they serve."""
        if len(self.plan.folds) > 1:
            places = self._once_each()
            yield places[np.isin(self.rows[places], train)], own
            return
        test = self._sample.take(self.rows)
        if test.time is None:
            is_first = stratified_permutation(test.n, self.seed, test.strata, test.groups) % 2 == 0
        else:
            is_first = test.time < np.median(test.time)
        yield own[~is_first & (test.time is None)], own[is_first]
        yield own[is_first], own[~is_first]

    def _bounds(
        self, shares: np.ndarray, teaching: np.ndarray, own: np.ndarray, fit: np.ndarray
    ) -> np.ndarray:
        """Missing for classes, and where there are no errors to learn from."""
        sample = self._sample
        if sample.classes is not None or len(teaching) < 2 or not len(own):
            return np.full((len(own), 2), np.nan)
        teaching = teaching[some_rows(len(teaching))]
        taught = mixed(shares, self.predicted[:, teaching])
        errors = HeldOut.of(sample, taught, self.rows[teaching], with_predictors=True)
        offsets = errors.calibration.offsets(sample.take(self.rows[own]), fit, INTERVAL_LEVEL)
        return errors.calibration.possible(fit + offsets).T

    def _fold_model(self, k: int, shares: np.ndarray) -> Supervised | None:
        members = [member[k].model for member in self.results]
        if members[0] is None:
            return None
        model: Any = clone(self.ensemble.model)
        train = self._sample.take(self.plan.folds[k][0]).relearned()
        return model.assemble(train, members, self.predicted[:, :0], self.rows[:0], shares)
