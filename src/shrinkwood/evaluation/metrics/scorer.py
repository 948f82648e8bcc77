"""Means over scored rows with their standard errors: between folds, or else over rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.conformal import effective_rows
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.families import Family, default_family

_PERIODS = 20
_FEWEST_TO_RANK = 10
# Fewer rows than this can agree by luck, so their own variance is not trusted alone.
FEW_ROWS = 30


class Estimate(NamedTuple):
    value: float
    std_error: float


@dataclass(frozen=True)
class Scorer:
    """Scores predictions of `rows` of a sample, each made by the model of its `fold`.

    Standard errors come from the variance between folds, with `overlap` added to 1/K as Nadeau
    and Bengio (2003) prescribe for training sets that share rows.
    """

    sample: Sample
    rows: np.ndarray
    fold: np.ndarray
    overlap: float = 0.0

    @staticmethod
    def of(sample: Sample, parts: list[np.ndarray], overlap: float | None) -> "Scorer":
        """With one part or no `overlap`, standard errors are taken over rows."""
        rows = np.concatenate(parts)
        fold = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        if overlap is not None and len(parts) > 1:
            return Scorer(sample, rows, fold, overlap)
        return RowScorer(sample, rows, fold)

    @property
    def family(self) -> Family:
        return default_family(self.sample.task, self.sample.n_classes)

    @property
    def y(self) -> np.ndarray:
        return self.sample.y[self.rows]

    @property
    def weights(self) -> np.ndarray:
        weights = self.sample.weights
        return np.ones(len(self.rows)) if weights is None else weights[self.rows]

    def std_error_by_fold(self, by_fold: np.ndarray, sizes: np.ndarray) -> float:
        """√(s²·(1/K + overlap)), for the variance s² of the K folds' values, weighted by size."""
        is_scored = np.isfinite(by_fold) & (sizes > 0)
        values, count = by_fold[is_scored], is_scored.sum()
        if count < 2:
            return np.nan
        share = sizes[is_scored] / sizes[is_scored].sum()
        variance = share @ (values - share @ values) ** 2 * count / (count - 1)
        return float(np.sqrt(variance * (1 / count + self.overlap)))

    def mean(self, values: np.ndarray) -> Estimate:
        weights = self.weights
        sizes, totals = np.bincount(self.fold, weights), np.bincount(self.fold, weights * values)
        by_fold = totals / np.where(sizes > 0, sizes, np.nan)
        return Estimate(float(totals.sum() / sizes.sum()), self.std_error_by_fold(by_fold, sizes))

    def loss(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss, by whose mean the models are ranked."""
        if self.sample.task == "survival":
            return FollowUp.of(self.sample).brier(self.sample, predicted, self.rows)
        return self.family.loss(self.y, predicted)

    @property
    def round_off(self) -> float:
        """A difference in loss that is no difference."""
        return 1e-12 * (1.0 if self.sample.task == "survival" else float(np.var(self.y)))

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each fold, its positions in `rows`."""
        return [np.flatnonzero(self.fold == k) for k in range(self.fold.max() + 1)]

    @property
    def has_tiny_folds(self) -> bool:
        """Whether shuffled folds hold too few rows, or groups, to be ranked each by itself."""
        sample = self.sample
        units = self.rows if sample.groups is None else sample.groups[self.rows]
        sizes = [len(np.unique(units[members])) for members in self.members]
        return sample.time is None and bool(np.median(sizes) < _FEWEST_TO_RANK)

    def pooled(self) -> "RowScorer":
        """As if one fit had predicted all the rows."""
        return RowScorer(self.sample, self.rows, np.zeros_like(self.fold))

    def outside_each_fold(self) -> list[Sample]:
        all_rows = np.arange(self.sample.n)
        return [self.sample.take(np.setdiff1d(all_rows, self.rows[m])) for m in self.members]


class RowScorer(Scorer):
    """For one split, a subgroup or training rows: the jackknife over rows.

    A row that is scored several times counts once. Where rows come in groups or periods, whole
    ones are left out too, and the larger standard error is kept.
    """

    @cached_property
    def units(self) -> list[np.ndarray]:
        """Each way to cut the rows into independent units, as codes; first, by row."""
        sample = self.sample
        distinct, row = np.unique(self.rows, return_inverse=True)
        units = [row]
        if sample.groups is not None:
            units.append(np.unique(sample.groups[self.rows], return_inverse=True)[1])
        if sample.time is not None and len(distinct) > _PERIODS:
            rank = np.argsort(np.argsort(sample.time[distinct], kind="stable"))
            units.append((rank * _PERIODS // len(distinct))[row])
        return units

    def effective_rows(self, among: np.ndarray | float = 1.0) -> float:
        """Kish's number of equal rows that would be as precise. A repeated row is one row."""
        return effective_rows(np.bincount(self.units[0], self.weights * among))

    def largest_std_error(self, std_errors: list[float]) -> float:
        """Of one standard error per kind of unit. Student's t widens that of a few groups."""
        widening = np.ones(len(std_errors))
        if self.sample.groups is not None:
            widening[1] = _student_widening(self.units[1].max())
        return float(np.max(widening * std_errors))

    def jackknife(self, statistic: Callable[..., np.ndarray], *values: np.ndarray) -> Estimate:
        """`statistic` is a function of the weighted means of `values`."""
        weights, std_errors = self.weights, []
        for unit in self.units:
            sizes = np.bincount(unit, weights)
            totals = [np.bincount(unit, weights * column) for column in values]
            with np.errstate(divide="ignore", invalid="ignore"):
                leave_one_out = statistic(*((t.sum() - t) / (sizes.sum() - sizes) for t in totals))
                std_errors.append(np.sqrt((len(sizes) - 1) * leave_one_out.var()))
                value = statistic(*(t.sum() / sizes.sum() for t in totals))
        std_error = self.largest_std_error(std_errors)
        return Estimate(*(float(x) if np.isfinite(x) else np.nan for x in (value, std_error)))

    def mean(self, values: np.ndarray) -> Estimate:
        return self.jackknife(lambda mean: mean, values)

    def widening(self, values: np.ndarray) -> float:
        """t/z, for a variance that rests on few large `values`: on Satterthwaite's df."""
        centred = self.weights * (values - np.average(values, weights=self.weights))
        squares = np.bincount(self.units[0], centred / (np.abs(centred).max() or 1)) ** 2
        if not squares.var():
            return 1.0
        return _student_widening(2 * len(squares) * squares.mean() ** 2 / squares.var())


def _student_widening(df: float) -> float:
    """The factor by which ±2 standard errors still cover 95%, when they are estimated on `df`."""
    return float(special.stdtrit(df, 0.975) / special.ndtri(0.975))
