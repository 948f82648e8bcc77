"""Training sets that keep their rows, for the fits that moments cannot serve."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from shrinkwood.families import Family
from shrinkwood.families.cox import ProportionalHazards, sets_of
from shrinkwood.numerics.newton import flat_directions, orthonormaliser
from shrinkwood.penalized.grouped.newton import GroupedNewton, screened_group_path
from shrinkwood.penalized.grouped.penalty import Blocks, GroupPenalty
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.choice import Shape, SolverKind, choose_solver
from shrinkwood.penalized.solvers.columns import ScaledColumns, sparse_if_mostly_zeros, standardise
from shrinkwood.penalized.solvers.descent import has_few_products, sparse_products
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram
from shrinkwood.penalized.solvers.newton import ALONG_PATH, EXACT, Newton, pinned
from shrinkwood.penalized.solvers.partial_likelihood import PartialLoss
from shrinkwood.penalized.solvers.path import Path, Penalty, probes, unit_of
from shrinkwood.penalized.solvers.screening import (
    MOST_FACTORED,
    PathSolver,
    screened_path_solver,
    solve_in_lockstep,
)
from shrinkwood.penalized.solvers.spectrum import (
    MOST_DECOMPOSED,
    Spectrum,
    decompose,
    is_lopsided,
    row_products,
)
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

_SMALL_CELLS, _SPARE_CELLS = 60_000, 16_000_000


@dataclass(frozen=True)
class RowProblem:
    """One training set. Folds of a table share `columns`, and give no weight to `held_out`."""

    columns: ScaledColumns
    loss: Loss
    std: np.ndarray
    n: float
    intercept: bool
    is_fold: bool = False
    path_tolerance: float = ALONG_PATH
    held_out: slice | None = None
    full: "RowProblem | None" = None
    _spectra: dict[Penalty, Spectrum] = field(default_factory=dict, init=False)
    _rotations: dict[Penalty, tuple[np.ndarray, ...]] = field(default_factory=dict, init=False)
    is_approximate = True

    @property
    def family(self) -> Family:
        return self.loss.family

    @staticmethod
    def of(
        arrays: FitArrays,
        penalty: Penalty,
        rows: np.ndarray,
        n_jobs: int | None = 1,
        is_fold: bool = False,
        path_tolerance: float = ALONG_PATH,
    ) -> "RowProblem":
        family, weights = arrays.family, arrays.weights_of(rows)
        weights = weights / weights.sum()
        X, predictors = arrays.X, arrays.n_classes if family.per_class else 1
        dense = Shape(len(rows), X.shape[1], len(rows) * X.shape[1], False, predictors)
        if not (
            family.is_least_squares or choose_solver(family, penalty, dense) is SolverKind.NEWTON
        ):
            X = sparse_if_mostly_zeros(X)
        columns = standardise(X, rows, weights, arrays.intercept, n_jobs)
        offset = None if arrays.offset is None else arrays.offset[rows]
        settings = arrays.count(rows), arrays.intercept, is_fold, path_tolerance
        if isinstance(family, ProportionalHazards):
            sets = sets_of(arrays.y[rows])
            counts = None if arrays.counts is None else arrays.counts[rows]
            parts = family, columns.values, 1.0 * sets.event[None], weights[None], offset, n_jobs
            cox = PartialLoss(*parts, sets=sets, counts=counts, efron=family.efron)
            return RowProblem(columns, cox, columns.std, *settings)
        if family.per_class:
            y = (arrays.y[rows] == np.arange(arrays.n_classes)[:, None]).astype(float)
        elif family.is_least_squares:
            columns = replace(
                columns, y_centre=float(weights @ arrays.target[rows]) * arrays.intercept
            )
            y, offset = arrays.target[None, rows] - columns.y_centre, None
        else:
            y = arrays.y[None, rows]
            y = y.astype(float) if family.sums_over_rows else y
        if _lacks_a_class(family, y, weights[None]):
            # The intercept would be infinite. Half a row's worth of every class keeps it finite.
            y = y + ((0.5 if len(y) == 1 else 1 / len(y)) - y) / (len(rows) + 1)
        loss = Loss(family, columns.values, y, weights[None], offset, n_jobs)
        return RowProblem(columns, loss, columns.std, *settings)

    def without(self, parts: list[slice], counts: list[float]) -> "list[RowProblem] | None":
        """The training sets that leave out each of `parts`; None if they cannot share columns."""
        weights = self.loss.weights.repeat(len(parts), axis=0)
        for row, part in zip(weights, parts, strict=True):
            row[part] = 0
        weights /= weights.sum(axis=1, keepdims=True)
        stds = self.columns.stds(weights)
        if stds is None or _lacks_a_class(self.family, self.loss.y, weights):
            return None
        losses = [replace(self.loss, weights=row[None]) for row in weights]
        return [
            replace(
                self, loss=loss, std=std, n=self.n - count, is_fold=True, held_out=part, full=self
            )
            for loss, std, count, part in zip(losses, stds, counts, parts, strict=True)
        ]

    @property
    def _fits_intercept(self) -> bool:
        """A baseline hazard takes its place, though the columns are centred all the same."""
        return self.intercept and self.family.task != "survival"

    @cached_property
    def _null(self) -> np.ndarray:
        """Intercepts that fit the mean response, or nearly so beside an offset."""
        coef = np.zeros((len(self.loss.y), len(self.std) + 1))
        weights, offset = self.loss.weights[0], self.loss.offset
        if self._fits_intercept:
            coef[:, 0] = self.family.link.function(self.loss.y @ weights)
            if self.family.per_class:
                coef[:, 0] -= coef[0, 0]
            elif offset is not None and self.family.link.is_multiplicative:
                coef[:, 0] -= offset.max() + np.log(weights @ np.exp(offset - offset.max()))
            elif offset is not None:
                coef[:, 0] -= weights @ offset
        return coef

    @cached_property
    def curvature(self) -> float:
        loss = self.loss.take(np.zeros(1, np.intp))
        return loss.mean_curvature(loss.predictor(self._null[:, :1]))

    @cached_property
    def _scaled_means(self) -> np.ndarray:
        """The means of the standardised columns, which are not centred if they are sparse."""
        return (self.loss.values @ self.loss.weights[0])[1:] * self.intercept

    @property
    def means(self) -> np.ndarray:
        return self.columns.centre + self._scaled_means * self.columns.unit

    def gram(self, columns: np.ndarray) -> np.ndarray:
        means = self._scaled_means[columns]
        products = weighted_gram(self.loss.values[1 + columns], self.loss.weights[0])
        stretch = (self.columns.unit / unit_of(self.std))[columns]  # a fold has the table's units
        return (products - np.outer(means, means)) * stretch * stretch[:, None]

    def signatures(self) -> np.ndarray:
        directions = probes(self.loss.y.shape[1])
        return (self.loss.values @ (directions - directions.mean(axis=0) * self.intercept))[1:]

    @property
    def shape(self) -> Shape:
        n_predictors, n = self.loss.y.shape
        cells, is_sparse = self.columns.values.size, self.columns.is_sparse
        return Shape(n, len(self.std), cells, is_sparse, n_predictors)

    def solver(self, penalty: Penalty) -> SolverKind:
        return choose_solver(
            self.family,
            penalty,
            self.shape,
            is_decomposed=self.is_decomposed,
            is_lopsided=penalty.is_ridge and is_lopsided(self.columns, penalty),
        )

    @property
    def most_in_lockstep(self) -> int:
        """How many working sets fit in memory, where reading the columns costs most; else 1."""
        m, n = self.columns.values.shape
        is_wide = not self.columns.is_sparse and m > 2 * n
        return max(m * n, _SPARE_CELLS) // (7 * n * n) if is_wide else 1

    @property
    def _accuracy(self) -> float:
        """Of a screened path. These leave errors several times below glmnet's defaults."""
        if math.prod(self.columns.values.shape) <= _SMALL_CELLS:
            return 1e-6
        # Sparse columns are nearer to orthogonal, so the same gradient hides a smaller error.
        return (3e-3 if self.is_fold else 3e-5) * (10 if self.columns.is_sparse else 1)

    def layout(self, penalty: Penalty, start: Path | None) -> tuple[np.ndarray, ...]:
        """`l1`, `l2` and the starting point, laid out as the solvers keep coefficients."""
        l1, l2 = np.zeros((2, *self._null.shape))
        l1[:, 1:], l2[:, 1:] = penalty.weights(self.std, self.columns.unit)
        l1[:, 0] = 0 if self._fits_intercept else np.inf
        coef = self._null if start is None else self.columns.from_path(start)[-1]
        return l1, l2, coef

    def blocks(self, penalty: GroupPenalty) -> Blocks:
        """Those of `penalty`, for coefficients as the solvers keep them."""
        scaled = penalty.blocks.on_scaled(self.columns.unit)
        return scaled.behind_ones(self._scaled_means, self._fits_intercept)

    def solve(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> Path:
        solver = self.solver(penalty)
        if solver is SolverKind.NEWTON:
            return _newton_in_lockstep([self], [penalty], lams, [start], exact)[0]
        if solver is SolverKind.SPECTRUM and (spectrum := self.spectrum(penalty)):
            return spectrum.path(lams)
        if solver is SolverKind.ROTATED:
            return self._solve_rotated(penalty, lams, start, exact)
        if isinstance(penalty, GroupPenalty):
            problem = self.columns, self.loss, self.blocks(penalty), lams
            coef = self.layout(penalty, start)[2]
            return screened_group_path(*problem, coef, EXACT if exact else ALONG_PATH)
        if exact and start is None:
            start = self.solve(penalty, lams[:1], None)
            if not len(start):
                return start
        path_solver = self.path_solver(penalty, lams, start, exact=exact)
        return solve_in_lockstep(self.columns, [path_solver], self.loss.n_jobs)[0]

    def path_solver(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> PathSolver:
        l1, l2, coef = self.layout(penalty, start)
        accuracy = EXACT if exact else self._accuracy
        # Few columns are solved exactly by a factor.
        is_factored = exact and np.count_nonzero(coef) < MOST_FACTORED
        products = None if is_factored else self._fold_products() if self.full else self.products
        return screened_path_solver(self.columns, self.loss, l1, l2, lams, coef, accuracy, products)

    @cached_property
    def products(self) -> sparse.csr_array | None:
        """The mean products of sparse columns, where least squares is quicker on those."""
        values, weights = self.loss.values, self.loss.weights[0]
        suits = self.family.is_least_squares and self.columns.is_sparse
        return sparse_products(values, weights) if suits and has_few_products(values) else None

    def _fold_products(self) -> sparse.csr_array | None:
        if self.full is None or self.full.products is None:
            return None
        left_out = self.full.loss.weights[0, self.held_out]
        rest = self.full.products - sparse_products(self.loss.values[:, self.held_out], left_out)
        rest.data /= 1 - left_out.sum()
        return rest

    def spectrum(self, penalty: Penalty) -> Spectrum | None:
        if self.columns.is_sparse and min(len(self.std), self.loss.y.shape[1]) > MOST_DECOMPOSED:
            return None
        if penalty not in self._spectra:
            self._spectra[penalty] = decompose(self.columns, self.loss, penalty, self.intercept)
        return self._spectra[penalty]

    @property
    def is_decomposed(self) -> bool:
        return bool(self._spectra)

    def curvatures(self, path: Path) -> np.ndarray:
        """The mean curvature at each solution, over at most 2,000 evenly spaced rows."""
        places = np.append(0, 1 + path.columns)
        loss, coefs = self.loss.thinned(2000), self.columns.from_path(path)
        if 2 * len(places) < coefs.shape[2]:
            loss, coefs = loss.take(places), coefs[:, :, places]
        return np.array([loss.mean_curvature(eta) for eta in loss.predictor(coefs)])

    def _solve_rotated(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, exact: bool
    ) -> Path:
        """A ridge solution lies in the span of the rows, so n principal components stand for all
        the penalised columns (Hastie and Tibshirani 2004)."""
        l1, l2, coef = self.layout(penalty, start)
        is_penalised = (l2[-1] > 0) & (l1[-1] == 0)
        free = np.append(0, 1 + np.flatnonzero(((l2[-1] == 0) & (l1[-1] == 0))[1:]))
        prior_sd = np.divide(
            1, np.sqrt(l2[-1]), out=np.zeros(len(is_penalised)), where=is_penalised
        )
        all_values = self.columns.values
        if penalty not in self._rotations:
            variances, axes = np.linalg.eigh(
                row_products(all_values, prior_sd**2, self.loss.n_jobs)
            )
            kept = variances > 1e-13 * variances[-1]
            self._rotations[penalty] = np.sqrt(variances[kept]), axes[:, kept]
        lengths, axes = self._rotations[penalty]
        # The solvers' tolerances are those of standardised columns.
        root = math.sqrt(len(axes))
        values = np.concatenate([self.columns.values[free], root * axes.T])
        unit = np.append(np.ones(len(free) - 1), lengths / root)
        columns = ScaledColumns(values, 0 * unit, unit)
        small = replace(self, columns=columns, loss=replace(self.loss, values=values), std=unit)
        components = (coef * is_penalised) @ all_values @ axes / root
        begin = columns.to_path(np.concatenate([coef[:, free], components], axis=1)[None])
        ridge = Penalty(0 * unit, 1.0 * (np.arange(1, len(values)) >= len(free)), standardize=False)
        path = small.solve(ridge, lams, begin, exact=exact)
        solved = np.concatenate([path.intercepts[:, :, None], path.on(np.arange(len(unit)))], 2)
        duals = solved[:, :, len(free) :].reshape(-1, len(lengths)) / lengths @ axes.T
        coefs = (duals @ all_values.T).reshape(-1, *coef.shape)
        coefs *= prior_sd**2
        coefs[:, :, free] = solved[:, :, : len(free)]
        return self.columns.to_path(coefs)

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        columns = columns[self.std[columns] > 0]
        if len(columns) + self.intercept > self.n:
            return self.columns.to_path(self._null[None])[:0]
        few = replace(
            self,
            columns=self.columns.take(columns),
            loss=self.loss.take(np.append(0, 1 + columns)),
            std=self.std[columns],
        )
        nothing = np.zeros(len(columns))
        if start is not None:
            start = Path(np.arange(len(columns)), start.intercepts, start.on(columns))
        fit = few.solve(Penalty(nothing, nothing), np.zeros(1), start, exact=True)
        fit = Path(columns[fit.columns], fit.intercepts, fit.slopes)
        return fit[:0] if len(fit) and self.separates(fit) else fit

    def separates(self, fit: Path) -> bool:
        """Whether an unpenalised fit has only stopped on its way to infinity.

        The loss is then flat in some direction along which the columns do vary.
        """
        if self.family.is_least_squares or not len(fit.columns):
            return False
        places = np.append(np.zeros(int(self.intercept), np.intp), 1 + fit.columns)
        loss = self.loss.take(places)
        classes = np.eye(len(loss.y))[:, min(1, len(loss.y) - 1) :]
        basis = np.kron(classes, orthonormaliser(weighted_gram(loss.values, loss.weights[0])))
        hessian = loss.hessian(self.columns.from_path(fit)[0][:, places], 0)
        return bool(flat_directions(basis.T @ hessian @ basis, 1e-9 * self.curvature).size)

    def score_statistic(self, fit: Path) -> float:
        """Rao's g'H⁻¹g per coefficient: about 1 at most, if `fit` leaves only noise unexplained.

        The mean deviance that would be saved by lifting the penalty is this times coefficients/n.
        """
        loss, coef = self.loss.compact(), self.columns.from_path(fit)[-1].ravel()
        gradient = loss.gradients(coef[None], np.zeros(1, np.intp))[0]
        hessian = loss.hessian(coef, 0)
        hessian.flat[:: len(coef) + 1] += 1e-9 * hessian.diagonal().max()
        return float(self.n * gradient @ np.linalg.solve(hessian, gradient) / len(coef))

    def gradient_at(self, solution: Path) -> np.ndarray:
        used = self.loss.take(np.append(0, 1 + solution.columns))
        coef = self.columns.from_path(solution)[-1][:, np.append(0, 1 + solution.columns)]
        gradient = used.derivatives(used.predictor(coef))[0] @ self.loss.values.T
        return gradient[:, 1:] * self.columns.unit


def _lacks_a_class(family: Family, y: np.ndarray, weights: np.ndarray) -> bool:
    """Whether a class, or any count above zero, is absent under some row of `weights`."""
    return family.can_separate and not all((side @ weights.T).all() for side in family.sides(y))


def solve_folds(
    fits: list[RowProblem], penalties: list[Penalty], lams: np.ndarray, starts: list[Path | None]
) -> list[Path]:
    """The paths of a table and of its folds, which follow it in `fits` and share its columns."""
    full = fits[0]
    hessian_cells = len(fits) * full._null.size**2
    is_newton = full.solver(penalties[0]) is SolverKind.NEWTON
    if is_newton and hessian_cells <= max(full.columns.values.size, 4e6):
        return _newton_in_lockstep(fits, penalties, lams, starts, exact=False)
    if not (is_newton or isinstance(penalties[0], GroupPenalty)):
        full.columns.single_precision, full.products  # noqa: B018  (made before the threads want them)
        if full.most_in_lockstep >= 4 and not penalties[0].is_ridge:
            path_solvers = [
                fit.path_solver(p, lams, s)
                for fit, p, s in zip(fits, penalties, starts, strict=True)
            ]
            groups = -(-len(path_solvers) // full.most_in_lockstep)
            return [
                path
                for group in row_blocks(len(path_solvers), -(-len(path_solvers) // groups))
                for path in solve_in_lockstep(full.columns, path_solvers[group], full.loss.n_jobs)
            ]
    return thread_map(
        lambda i: fits[i].solve(penalties[i], lams, starts[i]),
        range(len(fits)),
        n_jobs=full.loss.n_jobs if full.columns.values.size > 20_000 else 1,
    )


def _newton_in_lockstep(
    fits: list[RowProblem],
    penalties: list[Penalty],
    lams: np.ndarray,
    starts: list[Path | None],
    exact: bool,
) -> list[Path]:
    full = fits[0]
    blocks = [
        f.blocks(p) for f, p in zip(fits, penalties, strict=True) if isinstance(p, GroupPenalty)
    ]
    layouts = [pinned(*layout) for layout in map(RowProblem.layout, fits, penalties, starts)]
    l1, l2, start = (np.reshape(part, (len(fits), -1)) for part in zip(*layouts, strict=True))
    held_out = [fit.held_out for fit in fits[1:] if fit.held_out is not None]
    weights = np.concatenate([fit.loss.weights for fit in fits])
    loss = replace(full.loss, weights=weights).compact()

    def follow(fit_ids: np.ndarray) -> np.ndarray:
        tolerance = EXACT if exact else full.path_tolerance
        kind = partial(GroupedNewton, [blocks[i] for i in fit_ids]) if blocks else Newton
        newton = kind(
            loss, l1[fit_ids], l2[fit_ids], start[fit_ids], tolerance, held_out or None, fit_ids
        )
        return newton.follow(lams)

    # Threads share the rows of each step when a step is long. When it is too short to wake one,
    # they take half the fits each for the whole path.
    halves = len(fits) >= 8 and 50_000 < loss.values.size * len(loss.y) < 3_000_000
    if halves:
        loss.rounded  # noqa: B018  (made once, before the threads want them)
    paths = thread_map(follow, np.array_split(np.arange(len(fits)), 1 + halves), n_jobs=loss.n_jobs)
    reached = min(map(len, paths))
    coefs = np.concatenate([fit_ids[:reached] for fit_ids in paths], axis=1)
    coefs = coefs.reshape(reached, len(fits), *full._null.shape)
    return [full.columns.to_path(coefs[:, i]) for i in range(len(fits))]
