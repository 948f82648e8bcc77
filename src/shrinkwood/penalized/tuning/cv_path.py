"""A path with its cross-validated losses. Every learned step is repeated inside each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.penalized.problems.cv_problem import CVFold, CVProblem
from shrinkwood.penalized.problems.interface import TrainingSet
from shrinkwood.penalized.problems.row_problem import RowProblem, solve_folds
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.resampling.tuning import cv_curve
from shrinkwood.runtime.parallel.threads import thread_map

Predictions: TypeAlias = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Gives held-out predictions at one penalty, and their rows' positions in the sample."""


@dataclass(frozen=True)
class CVPath:
    """Solutions and losses at decreasing `lams`. `penalised` is `path` before any refit."""

    lams: np.ndarray
    path: Path
    penalised: Path
    mean: np.ndarray
    se: np.ndarray
    held_out: list[Predictions | None]

    def head(self, count: int) -> "CVPath":
        paths = self.path[:count], self.penalised[:count]
        curve = self.mean[:count], self.se[:count]
        return CVPath(self.lams[:count], *paths, *curve, self.held_out[:count])

    def __add__(self, lower: "CVPath") -> "CVPath":
        path = Path.join([self.path, lower.path])
        is_refitted = self.path is not self.penalised or lower.path is not lower.penalised
        return CVPath(
            np.append(self.lams, lower.lams),
            path,
            Path.join([self.penalised, lower.penalised]) if is_refitted else path,
            np.append(self.mean, lower.mean),
            np.append(self.se, lower.se),
            self.held_out + lower.held_out,
        )


class _FoldResult(NamedTuple):
    """How a fold did, and where it stopped."""

    losses: np.ndarray
    weight: float
    penalty: Penalty
    last: Path | None
    predict: Callable[[int], np.ndarray] | None
    positions: np.ndarray | None


def _held_out_at(results: list[_FoldResult], index: int) -> tuple[np.ndarray, np.ndarray]:
    parts = [(result.predict(index), result.positions) for result in results if result.predict]
    predicted, positions = map(np.concatenate, zip(*parts, strict=True))
    return predicted, positions


def adapted(training: TrainingSet, penalty: Penalty) -> Penalty:
    """The adaptive penalty (Zou 2006): each L1 weight is divided by the size of a pilot estimate.

    The pilot is a ridge fit whose penalty fades as 1/n, so it is consistent, and exists for any p.
    """
    shrunk = (penalty.l1 > 0) & (penalty.l1 < np.inf)
    l1 = np.where(shrunk, 0.0, penalty.l1)
    ridge = replace(penalty, l1=l1, l2=1.0 * shrunk, standardize=True).fitted_to(training)
    lam = training.curvature * penalty.n_shrunk(training.std) / training.n
    pilot = training.solve(ridge, np.array([lam]), None, exact=True)
    if not len(pilot):
        raise ShrinkwoodError("The pilot fit of adaptive=True did not converge. Leave it out.")
    with np.errstate(divide="ignore"):
        weights = 1 / penalty.effects(pilot, training.std)
    return replace(penalty, l1=penalty.l1 * np.where(shrunk, weights, 1.0)).fitted_to(training)


def relaxed(training: TrainingSet, penalty: Penalty, path: Path) -> Path:
    """Each solution's columns refitted with no penalty, up to the first for which that fails."""
    pieces, columns = [path[:0]], None
    for i in range(len(path)):
        solution = path[i : i + 1]
        previous, columns = columns, np.union1d(solution.columns, penalty.free)
        same = previous is not None and np.array_equal(previous, columns)
        pieces.append(pieces[-1] if same else penalty.refit(training, columns, solution))
        if not len(pieces[-1]):
            break
    return Path.join(pieces)


class CrossValidation:
    """Gives the `CVPath` of some penalties. Lower ones than the last resume from its solutions."""

    def __init__(self, problem: CVProblem, adaptive: bool, relax: bool) -> None:
        """The problem's own penalty is already fitted and adapted; those of its folds are not."""
        self.problem, self.adaptive, self.relax = problem, adaptive, relax
        self.reached, self.last = 0.0, cast(Path | None, None)
        self.results: list[_FoldResult] = []

    def __call__(self, lams: np.ndarray) -> CVPath:
        problem, resumes = self.problem, lams[0] < self.reached

        def setting(fold: int, split: CVFold) -> tuple[Penalty, Path | None]:
            if self.results:
                return self.results[fold].penalty, self.results[fold].last if resumes else None
            penalty = split.penalty.fitted_to(split.training)
            return adapted(split.training, penalty) if self.adaptive else penalty, None

        def score(split: CVFold, penalty: Penalty, path: Path) -> _FoldResult:
            # A fold that can refit nothing is still scored at the strongest penalty.
            final = relaxed(split.training, penalty, path) or path[:1] if self.relax else path
            losses = split.held_out.loss(final) if len(final) else np.empty(0)
            predict: Callable[[int], np.ndarray] | None = None
            positions = None
            if split.calibration_rows is not None and len(final):
                arrays, rows, positions = split.calibration_rows
                predict = partial(arrays.mean_at, final, rows=rows)
                if problem.deferred:  # the paths of all the folds would not fit in memory
                    predict = arrays.family.mean(arrays.predictor(final, rows)).__getitem__
            last = path[-1:] or None
            return _FoldResult(losses, split.held_out.weight, penalty, last, predict, positions)

        def solve_deferred(fold: int) -> _FoldResult:
            split = problem.deferred[fold]()
            penalty, start = setting(fold, split)
            return score(split, penalty, split.training.solve(penalty, lams, start))

        settings = [(problem.penalty, self.last if resumes else None)]
        settings += [setting(fold, split) for fold, split in enumerate(problem.ready)]
        penalised, *paths = _solve_all(problem, settings, lams)
        self.results = thread_map(
            lambda k: score(problem.ready[k], settings[k + 1][0], paths[k]),
            range(len(paths)),
            n_jobs=problem.n_jobs,
        ) + thread_map(solve_deferred, range(len(problem.deferred)), n_jobs=problem.n_jobs)
        self.reached, self.last = lams[-1], penalised[-1:] or None

        path = relaxed(problem.full, problem.penalty, penalised) if self.relax else penalised
        count = min(len(path), *(len(result.losses) for result in self.results))
        losses = np.array([result.losses[:count] for result in self.results])
        weights = np.array([result.weight for result in self.results])
        scored = ~np.isnan(losses).any(axis=1)
        if not scored.any():
            raise ShrinkwoodError(
                "No fold holds both classes, which scoring='auc' needs. Use fewer folds."
            )
        curve = cv_curve(losses[scored], weights[scored])
        held_out: list[Predictions | None] = [
            partial(_held_out_at, self.results, k) if self.results[0].predict else None
            for k in range(count)
        ]
        return CVPath(lams[:count], path[:count], penalised[:count], *curve, held_out)


def _solve_all(
    problem: CVProblem, settings: list[tuple[Penalty, Path | None]], lams: np.ndarray
) -> list[Path]:
    trainings = [problem.full, *(split.training for split in problem.ready)]
    penalties, starts = [penalty for penalty, _ in settings], [start for _, start in settings]
    if problem.solve_together is not None:
        return problem.solve_together(penalties, lams, starts)
    if len(trainings) > 1 and isinstance(trainings[0], RowProblem):
        return solve_folds(cast(list[RowProblem], trainings), penalties, lams, starts)
    return thread_map(
        lambda i: trainings[i].solve(penalties[i], lams, starts[i]),
        range(len(trainings)),
        n_jobs=problem.n_jobs,
    )
