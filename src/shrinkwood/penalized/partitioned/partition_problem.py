"""The training sets and folds of a table in partitions, for any family of one equation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import logsumexp

from shrinkwood.design.blocks import totals
from shrinkwood.design.design import Design
from shrinkwood.design.partitioned.partition_schema import AllRowsError
from shrinkwood.design.partitioned.partitions import Partitions
from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.language import _
from shrinkwood.numerics.moments import Moments, complements, merged
from shrinkwood.numerics.newton import flat_directions, orthonormaliser
from shrinkwood.penalized.partitioned.partition_loss import Coding, PartitionLoss
from shrinkwood.penalized.partitioned.partition_newton import PartitionNewton, PathPoint
from shrinkwood.penalized.problems.cv_problem import CVFold, CVProblem, problem_of_moments
from shrinkwood.penalized.problems.gram_problem import GramProblem
from shrinkwood.penalized.problems.held_out import HeldOutMoments
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.newton import ALONG_PATH, EXACT
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.solvers.spectrum import MOST_DECOMPOSED
from shrinkwood.resampling.folds import CV
from shrinkwood.resampling.partition_folds import PartitionFolds, Sides
from shrinkwood.runtime.parallel.threads import row_blocks

_MOST_WITH_HESSIANS = 500
_PAST_BEST = 5  # penalties that must have converged beyond the best


def suits_partitions(family: Family) -> bool:
    return family.sums_over_rows and not (family.per_class or family.parameters)


def problem_of_partitions(
    parts: Partitions,
    family: Family,
    penalty_of: Callable[[Design], Penalty],
    cv: CV | None,
    scoring: str,
    seed: int,
    n_jobs: int | None,
    may_end_early: bool,
) -> CVProblem:
    """With `may_end_early`, weak penalties that converge slowly are given up once past the best."""
    design, penalty = parts.design, penalty_of(parts.design)
    most = MOST_DECOMPOSED if family.is_least_squares else _MOST_WITH_HESSIANS
    if len(design.names) > most:
        raise AllRowsError(
            _(
                "The model has {count:,} columns; with a Dask table the limit is"
                " {most_decomposed:,}, since each partition sends all their cross-products.",
                count=len(design.names),
                most_decomposed=most,
            )
        )

    def over_rows(function: Callable[[FitArrays], np.ndarray]) -> np.ndarray:
        return totals(parts, _on_block, family, function)[0]

    folds = PartitionFolds(parts, 1, seed) if cv is None else PartitionFolds.of(parts, cv, seed)
    full, sides = _summarise_folds(folds, family)
    problem = problem_of_moments([full.moments], penalty, design.intercept, over_rows, n_jobs)
    penalties = [penalty_of(side.design) for side in sides]
    if family.is_least_squares:
        problem.ready = [
            CVFold(
                GramProblem(side.train, design.intercept), HeldOutMoments(side.test), fold_penalty
            )
            for side, fold_penalty in zip(sides, penalties, strict=True)
        ]
        return problem

    codings = [_coding(design, full.moments)]
    codings += [_coding(d, a + b) if design.learns else codings[0] for d, a, b in sides]
    moments = [full.moments, *(side.train for side in sides)]
    loss = PartitionLoss(folds, family, codings, np.array([part.weight for part in moments]))
    newton, null = PartitionNewton(loss), _null_intercept(family, full) * design.intercept
    trainings = [
        PartitionedSet(
            part, design.intercept, newton=newton, fit=k, null=null, extremes=full.extremes
        )
        for k, part in enumerate(moments)
    ]
    held_out = [_FoldLosses(side.test.weight) for side in sides]

    def solve_together(
        penalties: list[Penalty], lams: np.ndarray, starts: list[Path | None]
    ) -> list[Path]:
        points = [t.points(p, lams, starts[0]) for t, p in zip(trainings, penalties, strict=True)]

        def is_past_best() -> bool:
            """Scores every fold at every penalty, where it now stands."""
            paths = list(map(PartitionedSet.path, trainings[1:], points[1:]))
            for scored, losses in zip(held_out, loss.held_out(paths, scoring), strict=True):
                scored.losses = losses
            totals = sum(scored.weight * scored.losses for scored in held_out)
            n_solved = min(len(_converged(fit_points, ALONG_PATH)) for fit_points in points)
            return bool(np.nanargmin(totals) + _PAST_BEST < n_solved)

        if not newton.solve(points, ALONG_PATH, is_past_best if may_end_early else None):
            is_past_best()
        return [t.path(_converged(p, ALONG_PATH)) for t, p in zip(trainings, points, strict=True)]

    problem.full, problem.solve_together, problem.n_jobs = trainings[0], solve_together, 1
    problem.ready = list(map(CVFold, trainings[1:], held_out, penalties))
    return problem


class _RowSummary(NamedTuple):
    """Of some rows. `exposure` is the log of their total of exp(offset).

    `extremes` has the least and the negated greatest of each column: among the rows whose response
    is above 0, then among those that a fit could hold away from them.
    """

    moments: Moments
    response: float = 0.0
    offset: float = 0.0
    exposure: float = 0.0
    extremes: np.ndarray = np.empty(0)


def _summarise_block(family: Family, block: Sample) -> _RowSummary:
    family.check_response(block.y, block.design.response_name)
    arrays = FitArrays.of(block, family)
    if family.is_least_squares:
        return _RowSummary(arrays.moments())
    y, weights, matrix = arrays.y, arrays.weights_of(np.arange(block.n)), block.dense()
    offset = np.zeros(block.n) if arrays.offset is None else arrays.offset
    sides = [matrix[rows] for rows in family.sides(y)]
    extremes = np.array([[x.min(0, initial=np.inf), -x.max(0, initial=-np.inf)] for x in sides])
    sums = weights @ y, weights @ offset, logsumexp(offset, b=weights)
    return _RowSummary(arrays.moments(), *sums, extremes)


def _merge(parts: list[_RowSummary]) -> _RowSummary:
    moments, responses, offsets, exposures, extremes = zip(*parts, strict=True)
    sums = sum(responses), sum(offsets), np.logaddexp.reduce(exposures)
    return _RowSummary(merged(list(moments)), *sums, np.min(extremes, axis=0))


def _summarise_folds(
    folds: PartitionFolds, family: Family
) -> tuple[_RowSummary, list[Sides[Moments]]]:
    design, describe = folds.parts.design, partial(_summarise_block, family)
    if design.learns and folds.count > 1:
        full, sides = folds.relearned(_merge, describe)
        return full, [
            Sides(relearned, train.moments, test.moments) for relearned, train, test in sides
        ]
    by_fold = folds.held_out(_merge, describe)
    tests = [summary.moments for summary in by_fold]
    trains = complements(tests) if folds.count > 1 else []
    return _merge(by_fold), list(map(partial(Sides, design), trains, tests))


def _on_block(
    family: Family, function: Callable[[FitArrays], np.ndarray], block: Sample
) -> tuple[np.ndarray]:
    arrays = FitArrays.of(block, family)
    return (np.sum([function(arrays[rows]) for rows in row_blocks(block.n, 8192)], axis=0),)


def _coding(design: Design, moments: Moments) -> Coding:
    columns = GramProblem(moments, design.intercept)
    is_rare = 3 * np.abs(columns.means) < columns.std  # such a column keeps its zeros
    return Coding(design, ScaledColumns(None, columns.means * ~is_rare, columns.std))


def _null_intercept(family: Family, full: _RowSummary) -> float:
    """That which fits the mean response, or nearly so beside an offset."""
    weight, link = full.moments.weight, family.link
    shift = full.exposure - np.log(weight) if link.is_multiplicative else full.offset / weight
    return float(link.function(np.array([full.response / weight]))[0] - shift)


@dataclass
class _FoldLosses:
    """A fold's held-out rows. One pass scores every fold's path as soon as they are solved."""

    weight: float
    losses: np.ndarray = field(default_factory=lambda: np.empty(0))

    def loss(self, path: Path) -> np.ndarray:
        return self.losses[: len(path)]


@dataclass(frozen=True, kw_only=True)
class PartitionedSet(GramProblem):
    """The columns are known by their moments, and the loss by passes over the rows."""

    newton: PartitionNewton
    fit: int
    null: float
    extremes: np.ndarray
    is_approximate = True

    @property
    def family(self) -> Family:
        return self.newton.loss.family

    @property
    def scale(self) -> ScaledColumns:
        return self.newton.loss.codings[self.fit].scale

    def _coef(self, solution: Path | None) -> np.ndarray:
        if solution is None:
            return np.append(self.null, np.zeros(len(self.std)))
        return self.scale.from_path(solution)[-1, 0]

    def _derivatives(self, solution: Path | None) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the Hessian of all the rows, which serves for a fold's."""
        weights, first = self.newton.loss.weights, np.zeros(1, np.intp)
        derivatives = self.newton.derivatives(first + self.fit, self._coef(solution)[None], first)
        return derivatives.gradients[0] / weights[self.fit], derivatives.hessians[:, 0]

    @cached_property
    def curvature(self) -> float:  # type: ignore[override]
        by_fold = self._derivatives(None)[1][:, 0, 0]
        training_folds = np.delete(by_fold, self.fit - 1) if self.fit else by_fold
        return float(training_folds.sum() / self.moments.weight)

    def curvatures(self, path: Path) -> np.ndarray:
        return self.newton.loss.curvatures(path)

    def points(self, penalty: Penalty, lams: np.ndarray, start: Path | None) -> list[PathPoint]:
        l1, l2 = penalty.weights(self.std, self.scale.unit)
        l1, l2 = np.append(0 if self.intercept else np.inf, l1), np.append(0, l2)
        is_open = l1 < np.inf
        coef = self._coef(start) * is_open
        return [
            PathPoint(self.fit, coef, np.multiply(lam, l1, out=l1.copy(), where=is_open), lam * l2)
            for lam in lams
        ]

    def solve(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> Path:
        points, tolerance = self.points(penalty, lams, start), EXACT if exact else ALONG_PATH
        self.newton.solve([points], tolerance)
        return self.path(_converged(points, tolerance))

    def path(self, points: list[PathPoint]) -> Path:
        coefs = [point.coef for point in points]
        return self.scale.to_path(np.reshape(coefs, (-1, 1, 1 + len(self.std))))

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        l1 = np.full(len(self.std), np.inf)
        l1[columns] = 0
        fit = self.solve(Penalty(l1, np.zeros_like(l1)), np.zeros(1), start, exact=True)
        return fit[:0] if len(fit) and len(fit.columns) and self._separates(fit) else fit

    def _separates(self, fit: Path) -> bool:
        """Whether the loss is flat at `fit`, in a direction along which the columns vary."""
        places = np.append(np.zeros(int(self.intercept), np.intp), 1 + fit.columns)
        gram = linalg.block_diag(np.eye(int(self.intercept)), self.gram(fit.columns))
        hessian = self._derivatives(fit)[1].sum(axis=0)[np.ix_(places, places)]
        basis, least = orthonormaliser(gram), 1e-9 * self.curvature * self.moments.weight
        return bool(flat_directions(basis.T @ hessian @ basis, least).size)

    def gradient_at(self, solution: Path) -> np.ndarray:
        return self._derivatives(solution)[0][None, 1:] * self.scale.unit


def _converged(points: list[PathPoint], tolerance: float) -> list[PathPoint]:
    """Up to the first that has not."""
    return list(takewhile(lambda point: point.step_error <= tolerance, points))
