"""Least squares of many columns on the dummies of several factors, which are never built.

The largest factor is swept out exactly, by group means. The others' effects solve the system that
is left, by conjugate gradients. Where the factors are poorly connected, as workers who move only
between neighbouring firms, that takes hundreds of steps, and a sparse factorisation of the system
brings it down to a few. In well connected data it would fill in, so progress decides.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.fixed_effects import kernels
from shrinkwood.linear.fixed_effects.factors import UNWEIGHTED, Factors
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_map

MOST_STEPS = 10_000
# The squared error allowed, as a share of what is left of a column or, at least, of what it was.
_OF_REMAINDER, _OF_START = 1e-18, 1e-22
_STEPS_BETWEEN_REVIEWS, _STEPS_WORTH_FACTORISING = 6, 25
_FLOPS_PER_ROW = 6  # what SuperLU does while a step reads one row
_FEW_LEVELS = 64
_MOST_FILL, _LEAST_LINKED = 1e8, 1e-4
_RIDGE = 1e-9  # the system is singular: a constant can move from one factor to another
_THREADS_FROM_ROWS, _MOST_PARTS = 50_000, 8


class Demeaned(NamedTuple):
    """By column: the `effects` taken out, and its length once the largest factor was swept out."""

    effects: np.ndarray
    swept_lengths: np.ndarray


class Demeaner:
    """Holds what successive weightings of the same rows can share."""

    def __init__(self, factors: Factors, n_jobs: int | None = -1) -> None:
        n = factors.codes.shape[1]
        self.factors, self.n_jobs = factors, n_jobs if n >= _THREADS_FROM_ROWS else 1
        self.largest = int(factors.sizes.argmax())
        self._swept = factors.codes[self.largest : self.largest + 1]
        self._is_other = factors.rows_by_level > 0
        self._is_other[factors.span(self.largest)] = False
        self._system = _System(factors, self.largest, self._is_other, self.n_jobs)

    def demean(self, columns: np.ndarray, weights: np.ndarray | None = None) -> Demeaned:
        """Replace each of `columns`, columns by rows, by its residual."""
        factors = self.factors
        totals = factors.rows_by_level if weights is None else factors.sums(weights)
        inverse = np.divide(1.0, totals, out=np.zeros(len(totals)), where=totals > 0)
        by_row = UNWEIGHTED if weights is None else weights
        effects = np.zeros((len(columns), factors.n_levels))

        def sweep(column: int) -> float:
            means = np.zeros(factors.n_levels)
            kernels.add_by_level(self._swept, columns[column], by_row, means)
            means *= inverse
            effects[column] += means
            return kernels.subtract_effects(self._swept, means, by_row, columns[column])

        def sweep_twice(column: int) -> float:
            """Rounding in the first means would leave the others a system with no solution."""
            return max(sweep(column), sweep(column))

        def sweep_and_sum(column: int) -> tuple[float, np.ndarray]:
            return sweep_twice(column), factors.sums(columns[column], weights)[self._is_other]

        def subtract_and_sweep(column: int) -> None:
            effects[column, self._is_other] = solved[:, column]
            others = np.where(self._is_other, effects[column], 0.0)
            kernels.subtract_effects(factors.codes, others, by_row, columns[column])
            sweep(column)

        column_indices = range(len(columns))
        if len(factors) == 1:
            return Demeaned(
                effects, np.sqrt(thread_map(sweep_twice, column_indices, n_jobs=self.n_jobs))
            )
        squares, sums = map(
            np.array,
            zip(*thread_map(sweep_and_sum, column_indices, n_jobs=self.n_jobs), strict=True),
        )
        self._system.weigh(weights, totals[self._is_other])
        solved = np.hstack(
            [
                self._system.solve(
                    sums[start : start + kernels.LANES].T, squares[start : start + kernels.LANES]
                )
                for start in column_indices[:: kernels.LANES]
            ]
        )
        thread_map(subtract_and_sweep, column_indices, n_jobs=self.n_jobs)
        return Demeaned(effects, np.sqrt(squares))


class _System:
    """The normal equations of the other factors' levels, once the largest factor is swept out."""

    def __init__(
        self, factors: Factors, largest: int, is_other: np.ndarray, n_jobs: int | None
    ) -> None:
        if len(factors) == 1:
            return
        n, self._n_jobs = factors.codes.shape[1], n_jobs
        others = [f for f in range(len(factors)) if f != largest]
        places = np.zeros(factors.n_levels + 1, np.int64)
        lengths = factors.rows_by_level[factors.span(largest)].astype(np.int64)
        starts = np.append(0, lengths.cumsum())
        places[factors.span(largest)] = starts[:-1]
        self._starts, self._longest = np.append(starts[:-1][lengths > 0], n), int(lengths.max())
        self._order, self._rest = np.empty(n, np.uint32), np.empty((n, len(others)), np.uint32)
        numbers = (is_other.cumsum() - 1).astype(np.uint32)
        kernels.group_rows(factors.codes, largest, numbers, places, self._order, self._rest)
        # Parts depend on the rows alone, so that the thread count changes no bit.
        count = min(_MOST_PARTS, 1 + n // max(_THREADS_FROM_ROWS, 20 * int(is_other.sum())))
        cuts = np.searchsorted(self._starts, np.linspace(0, n, count + 1))
        self._parts = [self._starts[a : b + 1] for a, b in pairwise(cuts)]
        self._is_large = factors.sizes[others] > _FEW_LEVELS
        self._large = np.flatnonzero(np.repeat(self._is_large, factors.sizes[others]))
        self._linked = np.ones(int(is_other.sum()))
        self._factorisation: Any = None
        self._flops: float | None = None

    def weigh(self, weights: np.ndarray | None, totals: np.ndarray) -> None:
        self._weights = UNWEIGHTED if weights is None else weights[self._order]
        self._totals, self._is_fresh = totals, False

    def _product(self, effects: np.ndarray) -> np.ndarray:
        rest = self._rest

        def of_part(starts: np.ndarray) -> np.ndarray:
            product, spread = np.zeros(effects.size), np.empty(self._longest * kernels.LANES)
            kernels.swept_product(
                starts, rest.ravel(), rest.shape[1], self._weights, effects.ravel(), product, spread
            )
            return product

        parts = thread_map(of_part, self._parts, n_jobs=self._n_jobs)
        return sum(parts[1:], parts[0]).reshape(effects.shape)

    def _preconditioned(self, residual: np.ndarray) -> np.ndarray:
        preconditioned = residual / (self._totals * self._linked)[:, None]
        if self._factorisation is not None:
            preconditioned[self._large] = self._factorisation.solve(residual[self._large])
        return preconditioned

    def solve(self, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """The effects of up to `LANES` columns, from their sums by level and sums of squares.

        It solves Aα = `sums`, levels by columns, where A = D'W(I - P)D for the dummies D and the
        largest factor's group means P. With the residual r and z = M⁻¹r, preconditioned conjugate
        gradients take p ← z + (r'z / previous r'z) p, then α ← α + (r'z / p'Ap) p.
        """
        count = len(squares)
        residual, start = np.zeros((len(sums), kernels.LANES)), np.zeros(kernels.LANES)
        residual[:, :count], start[:count] = sums, squares
        effects, direction = np.zeros_like(residual), np.zeros_like(residual)
        explained, previous, reviewed = (
            np.zeros(kernels.LANES),
            np.full(kernels.LANES, np.inf),
            np.inf,
        )
        is_unconverged = np.ones(kernels.LANES, bool)
        for step in range(MOST_STEPS):
            raise_if_stopped()
            preconditioned = self._preconditioned(residual)
            squared_error = np.einsum("ij,ij->j", residual, preconditioned)
            tolerance = np.maximum(_OF_REMAINDER * (start - explained), _OF_START * start)
            is_unconverged &= ~(squared_error <= tolerance)
            if not is_unconverged.any():
                return effects[:, :count]
            if step % _STEPS_BETWEEN_REVIEWS == 2:  # the first two steps always gain much
                gap = float(np.log(squared_error[is_unconverged] / tolerance[is_unconverged]).max())
                rate, reviewed = (reviewed - gap) / _STEPS_BETWEEN_REVIEWS, gap
                if self._precondition_better(gap / max(rate, gap / MOST_STEPS)):
                    previous[:], reviewed = np.inf, np.inf  # errors are now measured otherwise
                    continue
            direction = (preconditioned + direction * (squared_error / previous)) * is_unconverged
            product = self._product(direction)
            curvature = np.einsum("ij,ij->j", direction, product)
            step_size = np.divide(
                squared_error, curvature, out=np.zeros(kernels.LANES), where=curvature > 0
            )
            effects += step_size * direction
            residual -= step_size * product
            explained += step_size * squared_error
            previous = np.where(is_unconverged, squared_error, np.inf)
        raise ShrinkwoodError(
            "The fixed effects did not converge in {most_steps:,} steps. Look for extreme weights"
            " or values, or absorb fewer factors.",
            most_steps=MOST_STEPS,
        )

    def _precondition_better(self, steps_left: float) -> bool:
        """Factorise the system if that pays, or else use its diagonal. False if nothing changes."""
        if self._is_fresh or not len(self._large) or steps_left < _STEPS_WORTH_FACTORISING:
            return False
        from scipy.sparse.linalg import splu

        budget = steps_left * len(self._order) * _FLOPS_PER_ROW
        if self._flops is not None and self._flops > budget:
            return False
        matrix = self._matrix(budget)
        if matrix is None:
            return False
        self._flops = _flops_to_factorise(matrix)
        if self._flops > budget:
            # Only workers who move tell a firm from the others, and their share varies widely.
            shares = matrix.diagonal() / self._totals[self._large]
            self._linked[self._large] = np.maximum(shares, _LEAST_LINKED)
            return True
        self._factorisation = splu(
            matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
        )
        self._is_fresh = True
        return True

    def _matrix(self, budget: float) -> Any:
        """The system among the factors with many levels; None if it is too costly to write down."""
        codes, n = self._rest[:, self._is_large], len(self._order)
        width, shape = codes.shape[1], len(self._totals)
        weights = self._weights if len(self._weights) else np.ones(n)
        cells = (np.repeat(weights, width), codes.ravel().view(np.int32))
        starts = (self._starts * width).astype(np.int32)
        groups = sparse.csr_array((*cells, starts), (len(starts) - 1, shape), copy=width > 1)
        groups.sum_duplicates()
        self._flops = float(np.sum(np.diff(groups.indptr).astype(np.float64) ** 2))
        if self._flops > min(budget, _MOST_FILL):
            self._flops = self._flops if self._flops <= _MOST_FILL else np.inf
            return None
        gram = sparse.diags_array(self._totals * (_RIDGE + (width == 1)))
        if width > 1:
            rows = sparse.csr_array((*cells, np.arange(n + 1) * width), (n, shape))
            gram = gram + rows.T @ rows.sign()
        shares = sparse.diags_array(1 / np.add.reduceat(weights, self._starts[:-1]))
        matrix = sparse.csr_array(gram - groups.T @ (shares @ groups))
        return matrix[self._large][:, self._large].tocsc()


def _flops_to_factorise(matrix: Any) -> float:
    """An upper bound, from the envelope of the matrix in Cuthill and McKee's order."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    widths = (place - np.minimum.reduceat(place[matrix.indices], matrix.indptr[:-1])).astype(float)
    return float(widths @ widths) if widths.sum() <= _MOST_FILL else np.inf
