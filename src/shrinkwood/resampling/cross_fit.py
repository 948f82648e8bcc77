"""The one loop over folds: learn on the training rows, answer on the held-out rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.folds import Fold
from shrinkwood.runtime.parallel.threads import parallel_map, raise_if_stopped

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

T = TypeVar("T")


class Split(NamedTuple):
    """One fold's rows, copied, both under the design learned from the training rows alone."""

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
        return self.absent.averaged(self.model.protocol.predict_sample, rows)


def fit_fold(model: "Supervised", split: Split) -> FoldFit:
    return FoldFit(
        clone(model).protocol.fit_sample(split.train), split.test, AbsentLevels.of(split.train)
    )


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
    in_turn: Collection[int] = (),
) -> list[list[T]]:
    """Results by task and fold. Each task has the same rows, under a design of its own.

    List the costly tasks last: they start first, so that no thread is idle at the end. Those at
    the positions `in_turn` share one thread, as they would only wait for the interpreter's lock.
    """
    fits = list(product(reversed(range(len(tasks))), range(len(folds))))
    queue = [fit for fit in fits if fit[0] in in_turn]
    jobs = [queue] * bool(queue) + [[fit] for fit in fits if fit[0] not in in_turn]
    # With one fold, each task in turn gets every thread.
    batches = [[job] for job in jobs] if len(folds) == 1 else [jobs]
    run = partial(parallel_map, n_jobs=n_jobs, advance=lambda _: advance(len(fits) / len(jobs)))
    done = {
        k: v for batch in batches for results in run(_run, batch, tasks, folds) for k, v in results
    }
    return [[done[task, number] for number in range(len(folds))] for task in range(len(tasks))]


def _run(
    tasks: Sequence[tuple[Callable[[Split], T], Sample]],
    folds: list[Fold],
    job: list[tuple[int, int]],
) -> list[tuple[tuple[int, int], T]]:
    results = []
    for position, number in job:
        raise_if_stopped()
        task, sample = tasks[position]
        results.append(((position, number), task(Split(*sample.split(*folds[number]), number))))
    return results


def in_row_order(held_out: Sequence[np.ndarray], folds: list[Fold], n: int) -> np.ndarray:
    """Each row's answer from those of the folds: their mean if several, missing if none."""
    totals = np.zeros((n, *held_out[0].shape[1:]))
    rows = np.concatenate([test for _, test in folds])
    np.add.at(totals, rows, np.concatenate(held_out))
    times = np.bincount(rows, minlength=n)
    return (totals.T / np.where(times > 0, times, np.nan)).T
