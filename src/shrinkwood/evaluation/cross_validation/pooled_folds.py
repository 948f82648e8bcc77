"""The held-out rows of all folds, as a second sample to learn errors and shares from.

What serves a row is learned from the held-out predictions of other rows: those that its fold was
trained on, so other groups, or earlier rows where there is a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.conformal import CalibrationRows, highest_level, some_rows
from shrinkwood.estimator.conformal_mixin import INTERVAL_LEVEL
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.resampling.folds import stratified_permutation


@dataclass(frozen=True)
class PooledFolds:
    """A "place" is a position in `rows`, which lists the held-out rows of each fold in turn."""

    sample: Sample
    plan: Plan
    seed: int

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.plan.folds])

    @cached_property
    def distinct(self) -> np.ndarray:
        """Places, without the repeats of a row."""
        return np.unique(self.rows, return_index=True)[1]

    def meta_splits(self, fold: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places to learn from, and the places of this fold that they serve."""
        folds = self.plan.folds
        train, test = folds[fold]
        places = sum(len(earlier) for _, earlier in folds[:fold]) + np.arange(len(test))
        if len(folds) > 1:
            yield self.distinct[np.isin(self.rows[self.distinct], train)], places
            return
        # One split: each half of its rows serves the other, but later rows never serve earlier.
        rows = self.sample.take(test)
        if rows.time is None:
            order = stratified_permutation(rows.n, self.seed, rows.stratify_by, rows.groups)
            is_first = order % 2 == 0
        else:
            is_first = rows.time < np.median(rows.time)
        yield places[~is_first & (rows.time is None)], places[is_first]
        yield places[is_first], places[~is_first]

    def bounds(self, predicted: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Conformal bounds at the places `test`, from the errors of `predicted` at `train`.

        Missing for classes, and where there are too few errors.
        """
        if self.sample.classes is None and len(train) > 1 and len(test):
            train = train[some_rows(len(train))]
            errors = CalibrationRows.of(
                self.sample, predicted[train], self.rows[train], True
            ).calibration
            if highest_level(errors.n) >= INTERVAL_LEVEL:
                rows, fit = self.sample.take(self.rows[test]), predicted[test]
                return errors.possible(fit + errors.offsets(rows, fit, INTERVAL_LEVEL)).T
        return np.full((len(test), 2), np.nan)

    def fold_bounds(self, predicted: np.ndarray, fold: int) -> np.ndarray:
        """`bounds` for each held-out row of a fold."""
        splits = list(self.meta_splits(fold))
        order = np.argsort(np.concatenate([test for _, test in splits]))
        return np.concatenate([self.bounds(predicted, *split) for split in splits])[order]
