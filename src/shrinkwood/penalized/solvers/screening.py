"""Paths over many columns, solved on a working set and then checked on all.

It minimises L(b) + lam·Σ (l1·|b| + l2·b²/2) over b (predictors, 1 + columns). With g the gradient
of the `Loss` L, a column stays at zero while it meets the KKT condition |g_j| ≤ lam·l1_j.

A batch of penalties is solved on one working set. As in the strong rules of Tibshirani and others
(2012), it takes the columns whose gradient, extrapolated linearly in lam, comes near that bound.
One matrix product checks the KKT conditions of the batch, which is solved again from the first
penalty at which a column left out violates them.
"""

from collections.abc import Callable, Generator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.descent import CovarianceDescent, NaiveDescent, descent_path
from shrinkwood.penalized.solvers.gaussian import gram_path
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram
from shrinkwood.penalized.solvers.newton import ALONG_PATH, EXACT, Newton, pinned
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.penalized.solvers.working_gram import WorkingGram
from shrinkwood.runtime.parallel.threads import raise_if_stopped, row_blocks, thread_map

# Penalties at most. Fewer make a smaller working set, which pays where it is cheap to change.
_BATCH, _GRAM_BATCH = 8, 5
_SPAN = 0.48  # and the last is at least this share of the first
_KKT_MARGIN = 0.97  # a gradient this close to its bound joins the working set
_WIDENING = 0.01  # of that margin, each time that it proves too narrow
_LEAST_SCREENED = 0.4  # of the cells; below it, screening saves nothing
_SINGLE_PRECISION = 2e-6
_FEW_CELLS = 100_000  # sparse ones, which take less time to sweep than to screen
_BLOCK_CELLS = 400_000
_ALWAYS_FACTORED, MOST_FACTORED = 200, 1500  # coefficients of a working set, for a Cholesky factor


class Gradients(NamedTuple):
    """The gradients are `unit` × (`values` ± `error`), by solution, predictor and column."""

    values: np.ndarray
    error: np.ndarray
    unit: float

    def at(self, solution: int) -> np.ndarray:
        return np.multiply(self.values[solution], self.unit, dtype=np.float64)

    def kkt_ratios(self, inverse_l1: np.ndarray, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns near their KKT bounds, and upper bounds on |g|/(lam·l1): `lams` by those."""
        sizes, inverse_l1 = np.abs(self.values), self.unit * inverse_l1
        highest = (sizes.max(axis=(0, 1)) + self.error) * inverse_l1
        close = np.flatnonzero(highest > _KKT_MARGIN * lams[-1])
        ratios = (sizes[:, :, close].max(axis=1) + self.error[close]) * inverse_l1[close]
        return close, ratios / (lams[:, None] + 1e-300)


PathSolver: TypeAlias = Generator[np.ndarray, Gradients, Path]
"""A path under way. It pauses with the rows' gradients at some solutions, to get the columns'."""


def solve_in_lockstep(
    columns: ScaledColumns, path_solvers: list[PathSolver], n_jobs: int | None = 1
) -> list[Path]:
    """Advance `path_solvers` together, so that one reading of the columns checks them all."""
    paths: dict[int, Path] = {}

    def resume(sent: tuple[int, Any]) -> np.ndarray | None:
        try:
            return path_solvers[sent[0]].send(sent[1])
        except StopIteration as end:
            paths[sent[0]] = end.value
            return None

    replies: dict[int, Any] = dict.fromkeys(range(len(path_solvers)))
    while replies:
        paused = thread_map(resume, replies.items(), n_jobs=n_jobs)
        asked = {i: rows for i, rows in zip(replies, paused, strict=True) if rows is not None}
        replies.clear()  # before the next are made
        if asked:
            replies.update(
                zip(asked, _approximate_gradients(columns, [*asked.values()], n_jobs), strict=True)
            )
    return [paths[i] for i in range(len(path_solvers))]


def screened_path_solver(
    columns: ScaledColumns,
    loss: Loss,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    start: np.ndarray,
    accuracy: float,
    products: sparse.csr_array | None = None,
) -> PathSolver:
    """Solutions at `lams`, up to the first that does not converge. The loss has one fit.

    `l1`, `l2` and `start` are (predictors, 1 + columns); `places` index that last axis.
    `accuracy` is how far the KKT conditions may be off, beside the largest gradient. With
    the columns' `products`, least squares needs no screening.
    """
    start = np.where(l1 < np.inf, start, 0.0)
    least_l1 = l1.min(axis=0)
    is_smooth, has_bound = least_l1 == 0, (least_l1 > 0) & (least_l1 < np.inf)
    is_smooth[0] = True
    inverse_l1 = np.divide(1, least_l1, out=np.zeros_like(least_l1), where=has_bound)
    places = np.flatnonzero(start.any(axis=0) | (np.arange(len(least_l1)) == 0))
    row_gradient = loss.derivatives(loss.take(places).predictor(start[:, places]))[0]
    gradient = (
        (yield row_gradient[None]).at(0) if has_bound.any() else (loss.values @ row_gradient.T).T
    )
    largest = float(np.abs(gradient[l1 < np.inf]).max(initial=0.0))
    start_lam = float((np.abs(gradient) * inverse_l1).max())
    steps, asked = warm_start_lams(start_lam, lams)
    # Gradients shrink in proportion to the penalty, until round-off takes over.
    scales = largest * np.clip(steps / max(start_lam or steps[0], 1e-300), 1e-5, 1) + 1e-14

    solver = _WorkingSetSolver(loss, accuracy, products)
    batch_size = _GRAM_BATCH if solver.keeps_gram else _BATCH
    history = [(np.inf, start)]  # the last one or two penalties solved, with their solutions
    gradient_history = [(start_lam, gradient)]
    forced, margin = np.zeros_like(is_smooth), _KKT_MARGIN
    pieces, done = [columns.to_path(start[None])[:0]], 0
    while done < len(steps):
        raise_if_stopped()
        in_use = history[-1][1].any(axis=0)
        # While few columns are in use the check costs most, so it is made less often.
        is_early = np.count_nonzero(in_use) < min(loss.y.shape[1] / 8, len(least_l1) / 100)
        batch = steps[done : done + (2 * _BATCH if is_early else batch_size)]
        batch = batch[batch >= _SPAN * batch[0]]
        in_working_set = is_smooth | forced | in_use
        entry_lams = _strong_rule(gradient_history, batch[-1]) * inverse_l1 * ~in_working_set
        n_working = int(np.count_nonzero(in_working_set))
        in_working_set[largest_violators(entry_lams, margin * batch[-1], n_working)] = True
        cells_out = columns.cells_of(~in_working_set)
        is_small = columns.is_sparse and accuracy > EXACT and cells_out * len(l1) < _FEW_CELLS
        if products is not None or is_small or cells_out < _LEAST_SCREENED * columns.values.size:
            in_working_set[:], batch = True, steps[done:]
        places = np.flatnonzero(in_working_set)

        warm_starts = [(lam, coef.take(places, axis=1)) for lam, coef in history]
        weights = l1.take(places, axis=1), l2.take(places, axis=1)
        coefs, row_gradients = solver.solve(places, *weights, batch, warm_starts, scales[done:])
        if not len(coefs):
            break
        n_valid = len(coefs)
        if (has_bound & ~in_working_set).any():
            gradients = yield row_gradients()
            close, kkt_ratios = gradients.kkt_ratios(inverse_l1 * ~in_working_set, batch[:n_valid])
            is_violated = kkt_ratios.max(axis=1, initial=0.0) > 1
            n_valid = int(np.argmax(np.append(is_violated, True)))
            # With no progress the set is kept whole, so that it can only grow.
            forced = in_working_set if n_valid == 0 else np.zeros_like(forced)
            if is_violated.any():
                margin -= _WIDENING
                violators = largest_violators(kkt_ratios.max(axis=0), _KKT_MARGIN, len(places))
                forced[close[violators]] = True
            if n_valid:
                last = n_valid - 1
                gradient_history = [gradient_history[-1], (batch[last], gradients.at(last))]
            del gradients  # a view of those of all the solvers
        for i in range(max(n_valid - 2, 0), n_valid):
            history = [history[-1], (batch[i], np.zeros_like(start))]
            history[-1][1][:, places] = coefs[i]
        pieces.append(columns.to_path(coefs[:n_valid][asked[done : done + n_valid]], places))
        done += n_valid
    return Path.join(pieces)


def warm_start_lams(reached: float, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`lams` with wide gaps filled, as warm starts need, and a mask of the ones asked for."""
    steps, asked = [], []
    current = reached
    for lam in lams:
        while 0.75 * current > max(lam, 1e-6 * reached):
            current *= 0.85
            steps.append(current)
            asked.append(False)
        current = min(current, lam)
        steps.append(lam)
        asked.append(True)
    return np.array(steps), np.array(asked)


def _strong_rule(gradient_history: list[tuple[float, np.ndarray]], lam: float) -> np.ndarray:
    """The size that each column's gradient may have at `lam`, from its last two values."""
    (older_lam, older), (newer_lam, newer) = gradient_history[0], gradient_history[-1]
    if not older_lam > newer_lam > lam:
        return np.abs(newer).max(axis=0)
    extrapolation = min((newer_lam - lam) / (older_lam - newer_lam), 3.0)
    extrapolated = newer + (newer - older) * extrapolation
    return np.maximum(np.abs(extrapolated), np.abs(newer) * (lam / newer_lam)).max(axis=0)


def largest_violators(scores: np.ndarray, threshold: float, n_working: int) -> np.ndarray:
    """The highest `scores` above `threshold`: so few that a working set at most about triples."""
    above, most = np.flatnonzero(scores > threshold), 100 + 2 * n_working
    return above if len(above) <= most else above[np.argsort(-scores[above])[:most]]


def _approximate_gradients(
    columns: ScaledColumns, row_gradients: list[np.ndarray], n_jobs: int | None
) -> list[Gradients]:
    """X'r for each r of `row_gradients` (solutions, predictors, rows), scaled to suit float32."""
    values, lengths = columns.single_precision
    m, n = values.shape
    units = [float(np.sqrt(np.vecdot(block, block).max())) + 1e-300 for block in row_gradients]
    scaled = [block.reshape(-1, n) / unit for block, unit in zip(row_gradients, units, strict=True)]
    flat = np.concatenate(scaled, dtype=values.dtype)
    if columns.is_sparse:
        products = np.ascontiguousarray((values @ flat.T).T)
    else:
        products = np.empty((len(flat), m), values.dtype)
        thread_map(
            lambda part: np.matmul(flat, values[part].T, out=products[:, part]),
            row_blocks(m, 1 + _BLOCK_CELLS // n),
            n_jobs=n_jobs,
        )
    parts = np.split(products, np.cumsum(list(map(len, scaled[:-1])), dtype=int))
    error = _SINGLE_PRECISION * lengths  # by Cauchy and Schwarz, since each scaled |r| ≤ 1
    return [
        Gradients(part.reshape(*block.shape[:2], m), error, unit)
        for part, block, unit in zip(parts, row_gradients, units, strict=True)
    ]


class _WorkingSetSolver:
    """Solves on each working set in turn, by whichever method suits it."""

    def __init__(self, loss: Loss, accuracy: float, products: sparse.csr_array | None) -> None:
        self.loss, self.accuracy, self.products = loss, accuracy, products
        self.keeps_gram = loss.family.is_least_squares and isinstance(loss.values, np.ndarray)

    @cached_property
    def _gram(self) -> WorkingGram:
        return WorkingGram(self.loss)

    def solve(
        self,
        places: np.ndarray,
        l1: np.ndarray,
        l2: np.ndarray,
        lams: np.ndarray,
        history: list[tuple[float, np.ndarray]],
        scales: np.ndarray,
    ) -> tuple[np.ndarray, Callable[[], np.ndarray]]:
        """The solutions over the columns `places`, and what gives the rows' gradients at each."""
        loss = self.loss
        # A factor pays when it is no larger than the columns, or too small to matter.
        most = max(_ALWAYS_FACTORED, 8 * loss.y.shape[1], MOST_FACTORED * (self.accuracy <= EXACT))
        if self.keeps_gram and l1.size <= most:
            problem = history[-1][1][0], l1[0], l2[0], lams, self._tolerance(lams, scales)
            coefs, row_gradients = self._gram.solve(places, *problem)
            return coefs[:, None], lambda: row_gradients[:, None]
        working = loss if len(places) == loss.values.shape[0] else loss.take(places)
        coefs = self._solve(working, l1, l2, lams, history, scales)
        return coefs, lambda: loss.derivatives(working.predictor(coefs))[0]

    def _tolerance(self, lams: np.ndarray, scales: np.ndarray) -> float:
        """Of an active set, for which more digits cost next to nothing."""
        return float(1e-4 * self.accuracy * scales[len(lams) - 1])

    def _solve(
        self,
        loss: Loss,
        l1: np.ndarray,
        l2: np.ndarray,
        lams: np.ndarray,
        history: list[tuple[float, np.ndarray]],
        scales: np.ndarray,
    ) -> np.ndarray:
        start, exact = history[-1][1], self.accuracy <= EXACT
        can_factor = l1.size <= MOST_FACTORED
        if not (l1.size <= _ALWAYS_FACTORED or (exact and can_factor)):
            # Sweeps crawl on ill-conditioned columns: they give way once a Hessian is cheaper.
            budget = l1.size**3 / 4 if can_factor else np.inf
            descent = (
                NaiveDescent(loss, l1, l2)
                if self.products is None
                else CovarianceDescent(loss, self.products, l1, l2)
            )
            coefs = descent_path(descent, lams, history, self.accuracy * scales, budget)
            if len(coefs) or not can_factor:
                return coefs
        if loss.family.is_least_squares:
            gram = weighted_gram(loss.values, loss.weights[0])
            problem = loss.values @ (loss.weights[0] * loss.y[0]), start[0], l1[0], l2[0]
            return gram_path(gram, *problem, lams, self._tolerance(lams, scales))[:, None]
        l1, l2, flat = (array.reshape(1, -1) for array in pinned(l1, l2, start))
        newton = Newton(loss.compact(), l1, l2, flat, EXACT if exact else ALONG_PATH)
        return newton.follow(lams).reshape(-1, *start.shape)
