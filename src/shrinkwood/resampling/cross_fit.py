"""The one loop over folds: learn on the training rows, answer on the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.folds import Fold
from shrinkwood.runtime.threads import parallel_map

T = TypeVar("T")


class Split(NamedTuple):
    """One fold's rows, both under what the training rows alone teach. They are its own copies."""

    train: Sample
    test: Sample
    number: int


@dataclass(frozen=True)
class FoldFit:
    """A model fitted on one fold's training rows, with the rows that it has not seen."""

    model: Any
    test: Sample
    absent: AbsentLevels

    def predict(self, rows: Sample) -> np.ndarray:
        """At a level that the training rows lack, the mean over those that they have."""
        return self.absent.averaged(self.model.predict_sample, rows)


def fit_fold(model: Any, split: Split) -> FoldFit:
    return FoldFit(clone(model).fit_sample(split.train), split.test, AbsentLevels.of(split.train))


def cross_fit(
    task: Callable[[Split], T], sample: Sample, folds: list[Fold], n_jobs: int | None
) -> list[T]:
    """`task` on each fold, such as `partial(fit_fold, model)`. It may be sent to a cluster."""
    return cross_fit_each([(task, sample)], folds, n_jobs)[0]


def cross_fit_each(
    tasks: Sequence[tuple[Callable[[Split], T], Sample]],
    folds: list[Fold],
    n_jobs: int | None,
    advance: Callable[[float], None] = lambda amount: None,
) -> list[list[T]]:
    """Results by task and fold. Each task has the same rows, under a design of its own.

    List the costly tasks last: they start first, so that no thread is idle at the end.
    """
    jobs = list(product(reversed(range(len(tasks))), range(len(folds))))
    # With one fold, each task in turn gets every thread.
    batches = [[job] for job in jobs] if len(folds) == 1 else [jobs]
    run = partial(parallel_map, n_jobs=n_jobs, advance=advance)
    results = [result for batch in batches for result in run(_run, batch, tasks, folds)]
    return [results[start : start + len(folds)] for start in range(0, len(jobs), len(folds))][::-1]


def _run(
    tasks: Sequence[tuple[Callable[[Split], T], Sample]], folds: list[Fold], job: tuple[int, int]
) -> T:
    (task, sample), number = tasks[job[0]], job[1]
    return task(Split(*sample.split(*folds[number]), number))


def in_row_order(held_out: Sequence[np.ndarray], folds: list[Fold], n: int) -> np.ndarray:
    """Each row's answer from those of the folds: their mean if several, missing if none."""
    totals = np.zeros((n, *held_out[0].shape[1:]))
    rows = np.concatenate([test for _, test in folds])
    np.add.at(totals, rows, np.concatenate(held_out))
    times = np.bincount(rows, minlength=n)
    return (totals.T / np.where(times > 0, times, np.nan)).T
