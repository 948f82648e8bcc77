"""Where a fit gets its training sets: rows in memory, or summaries of rows that live elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.conformal import MOST_ERRORS
from shrinkwood.estimator.conformal_mixin import NUMBER_TASKS
from shrinkwood.families import Family
from shrinkwood.numerics.moments import Moments, complements, merged
from shrinkwood.penalized.problems.gram_problem import GramProblem
from shrinkwood.penalized.problems.held_out import HeldOutMoments, HeldOutRows
from shrinkwood.penalized.problems.interface import TrainingSet, ValidationSet
from shrinkwood.penalized.problems.row_problem import RowProblem
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.choice import Shape, SolverKind, choose_solver
from shrinkwood.penalized.solvers.newton import ALONG_PATH, TUNING_ONLY
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.solvers.spectrum import OverRows, Spectrum
from shrinkwood.resampling.folds import Fold, as_partition
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

_MOST_TOGETHER = 32  # folds
_SMALL = 200_000  # cells, below which threads cost more than they save
_TINY = 5000  # cells, below which a path's last digits cost next to nothing


class CalibrationSubset(NamedTuple):
    """Held-out `rows` of `arrays` whose errors are kept, with their `positions` in the sample."""

    arrays: FitArrays
    rows: np.ndarray
    positions: np.ndarray


class CVFold(NamedTuple):
    """One fold, with the penalty over its own columns."""

    training: TrainingSet
    held_out: ValidationSet
    penalty: Penalty
    calibration_rows: CalibrationSubset | None = None


@dataclass
class CVProblem:
    """All the rows, and their folds: `ready` ones share work, `deferred` ones are built in turn.

    `over_rows` makes a second pass, which only ridge's leave-one-out error needs. `arrays` are
    the rows, if they are in memory. `solve_together` takes a penalty for `full` and for each ready
    fold, the lams, and a start for each; it serves where each reading of the rows is costly.
    """

    full: TrainingSet
    weight: float
    penalty: Penalty
    over_rows: OverRows
    ready: list[CVFold] = field(default_factory=list)
    deferred: list[Callable[[], CVFold]] = field(default_factory=list)
    n_jobs: int | None = 1
    arrays: FitArrays | None = None
    solve_together: Callable[[list[Penalty], np.ndarray, list[Path | None]], list[Path]] | None = (
        None
    )

    def spectrum(self) -> Spectrum | None:
        return self.full.spectrum(self.penalty)


def problem_of_moments(
    parts: list[Moments],
    penalty: Penalty,
    intercept: bool,
    over_rows: OverRows,
    n_jobs: int | None = 1,
) -> CVProblem:
    """From the moments of each fold's held-out rows; a single part means no folds."""
    parts = [part for part in parts if part.weight]
    total = merged(parts)
    others = complements(parts) if len(parts) > 1 else []
    ready = [
        CVFold(GramProblem(rest, intercept), HeldOutMoments(part), penalty)
        for rest, part in zip(others, parts, strict=False)
    ]
    return CVProblem(
        GramProblem(total, intercept), total.weight, penalty, over_rows, ready, [], n_jobs
    )


def problem_of_sample(
    sample: Sample,
    family: Family,
    penalty_of: Callable[[Design], Penalty],
    folds: list[Fold],
    scoring: str,
    n_jobs: int | None,
    is_final: bool,
) -> CVProblem:
    """Unless the fit `is_final`, its path serves only to choose the penalty."""
    arrays, penalty = FitArrays.of(sample, family), penalty_of(sample.design)
    n_jobs = n_jobs if arrays.X.size > _SMALL // max(1, 10 * len(folds)) else 1
    within = n_jobs if arrays.X.size > _SMALL else 1
    tolerance = ALONG_PATH if is_final or arrays.X.size < _TINY else TUNING_ONLY
    over_rows = partial(_over_rows, arrays, within)
    tests = [test for _, test in folds]
    step = max(1, -(-sum(map(len, tests)) // MOST_ERRORS))

    def calibration_rows(
        of: FitArrays, rows: np.ndarray, test: np.ndarray
    ) -> CalibrationSubset | None:
        is_number = family.task in NUMBER_TASKS
        return CalibrationSubset(of, rows[::step], test[::step]) if is_number else None

    relearns = _relearns(sample, folds)
    shared = (
        1 < len(folds) <= _MOST_TOGETHER
        and (family.sums_over_rows or family.task == "survival")
        and not relearns
        and as_partition(folds, sample.n) is not None
    )
    solver = choose_solver(family, penalty, Shape.of(arrays.X), n_grams=2 * len(folds))
    if shared and solver is SolverKind.GRAM:
        parts = thread_map(arrays.moments, tests, n_jobs=within)
        problem = problem_of_moments(parts, penalty, arrays.intercept, over_rows, within)
        problem.ready = [
            split._replace(calibration_rows=calibration_rows(arrays, test, test))
            for split, test in zip(problem.ready, tests, strict=True)
        ]
        return problem

    weight = sample.total_weight()
    # Ridge decomposes each fold apart, unless sweeps over the shared columns are quicker.
    if shared and solver is not SolverKind.SPECTRUM:
        full = RowProblem.of(arrays, penalty, np.concatenate(tests), n_jobs, False, tolerance)
        ends = np.cumsum([len(test) for test in tests])
        spans = [slice(end - len(test), end) for end, test in zip(ends, tests, strict=True)]
        if trainings := full.without(spans, [arrays.count(test) for test in tests]):
            ready = [
                CVFold(
                    training,
                    HeldOutRows(arrays, test, scoring, None if family.sums_over_rows else train),
                    penalty,
                    calibration_rows(arrays, test, test),
                )
                for training, (train, test) in zip(trainings, folds, strict=True)
            ]
            return CVProblem(full, weight, penalty, over_rows, ready, [], n_jobs)

    def build(train: np.ndarray, test: np.ndarray) -> CVFold:
        training_rows = None if family.sums_over_rows else train
        if not relearns:
            held_out = HeldOutRows(arrays, test, scoring, training_rows)
            fitted = training_set(arrays, penalty, train, tolerance)
            return CVFold(fitted, held_out, penalty, calibration_rows(arrays, test, test))
        training, unseen = sample.split(train, test)
        if training_rows is None:
            # Relative weights are rescaled in each part, so the fold keeps those of the whole.
            scored = replace(FitArrays.of(unseen, family), weights=arrays.weights_of(test))
            held_out = HeldOutRows(scored, np.arange(len(test)), scoring)
        else:
            scored = FitArrays.of(sample.with_design(training.design), family)
            held_out = HeldOutRows(scored, test, scoring, training_rows)
        fold_penalty = penalty_of(training.design)
        fitted = training_set(
            FitArrays.of(training, family), fold_penalty, np.arange(len(train)), tolerance
        )
        return CVFold(fitted, held_out, fold_penalty, calibration_rows(scored, held_out.rows, test))

    full_training = training_set(
        arrays, penalty, np.arange(sample.n), tolerance, within, is_fold=False
    )
    deferred: list[Callable[[], CVFold]] = [partial(build, *fold) for fold in folds]
    return CVProblem(full_training, weight, penalty, over_rows, [], deferred, n_jobs, arrays)


def _relearns(sample: Sample, folds: list[Fold]) -> bool:
    """Whether a fold's training rows give another matrix. They seldom change a commonest level."""
    design = sample.design
    if replace(design, indicators=[]).learns or set(design.indicators) - set(sample.columns.codes):
        return True

    def commonest_level(name: str, rows: np.ndarray) -> int:
        counts = None if sample.counts is None else sample.counts[rows]
        return int(np.bincount(sample.columns.codes[name][rows] + 1, counts, 2)[1:].argmax())

    return design.fills is not None and any(
        commonest_level(name, train) != design.fills.levels[name]
        for name in design.indicators
        for train, _ in folds
    )


def training_set(
    arrays: FitArrays,
    penalty: Penalty,
    rows: np.ndarray,
    path_tolerance: float = ALONG_PATH,
    n_jobs: int | None = 1,
    is_fold: bool = True,
) -> TrainingSet:
    if choose_solver(arrays.family, penalty, Shape.of(arrays.X), n_grams=1) is not SolverKind.GRAM:
        return RowProblem.of(arrays, penalty, rows, n_jobs, is_fold, path_tolerance)
    count = min(8, len(rows) // (2000 + 8 * arrays.X.shape[1]))
    if count < 2:
        return GramProblem(arrays.moments(rows), arrays.intercept)
    parts = thread_map(arrays.moments, np.array_split(rows, count), n_jobs=n_jobs)
    return GramProblem(merged(parts), arrays.intercept)


def _over_rows(
    arrays: FitArrays, n_jobs: int | None, function: Callable[[FitArrays], np.ndarray]
) -> np.ndarray:
    blocks = row_blocks(len(arrays.y), max(1024, -(-len(arrays.y) // 16)))
    if len(blocks) == 1:
        return function(arrays)
    return np.sum(thread_map(lambda rows: function(arrays[rows]), blocks, n_jobs=n_jobs), axis=0)
