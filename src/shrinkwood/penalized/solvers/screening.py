"""Paths over many columns, solved on the few that can matter and then checked on all.

A stretch of penalties is solved on a working set, which is guessed from the gradients' trend as in
the strong rules of Tibshirani and others (2012). One matrix product checks the whole stretch, and
it is solved again from the first penalty at which a column left out should have entered.
"""

from collections.abc import Callable, Generator
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.descent import OnProducts, OnRows, descent_path
from shrinkwood.penalized.solvers.gaussian import gram_path
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram
from shrinkwood.penalized.solvers.newton import ALONG_PATH, EXACT, Newton, pinned
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.penalized.solvers.working_gram import WorkingGram
from shrinkwood.runtime.parallel.threads import raise_if_stopped, row_blocks, thread_map

# Penalties at most. Fewer make a smaller working set, which pays where it is cheap to change.
_STRETCH, _STRETCH_OF_PRODUCTS = 8, 5
_SPAN = 0.48  # and the last is at least this share of the first
_NEARLY = 0.97  # a gradient this close to its bound joins the working set
_WIDENING = 0.01  # of that margin, each time that it proves too narrow
_LEAST_SCREENED = 0.4  # of the cells; below it, screening saves nothing
_SINGLE_PRECISION = 2e-6
_FEW_CELLS = 100_000  # sparse ones, which take less time to sweep than to screen
_BLOCK_CELLS = 400_000
_FEW, MOST_FACTORED = 200, 1500


class Gradients(NamedTuple):
    """Of every column, by solution and predictor: `values`, right within `error`, times `unit`."""

    values: np.ndarray
    error: np.ndarray
    unit: float

    def at(self, solution: int) -> np.ndarray:
        return np.multiply(self.values[solution], self.unit, dtype=np.float64)

    def excess(self, per_bound: np.ndarray, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns that come near their bounds, and at each of `lams` their gradient over it."""
        sizes, per_bound = np.abs(self.values), self.unit * per_bound
        highest = (sizes.max(axis=(0, 1)) + self.error) * per_bound
        close = np.flatnonzero(highest > _NEARLY * lams[-1])
        pressures = (sizes[:, :, close].max(axis=1) + self.error[close]) * per_bound[close]
        return close, pressures / (lams[:, None] + 1e-300)


Walk: TypeAlias = Generator[np.ndarray, Gradients, Path]
"""A path under way. It pauses with the rows' slopes at some solutions, to get their gradients."""


def finish(columns: ScaledColumns, walks: list[Walk], n_jobs: int | None = 1) -> list[Path]:
    """Take `walks` to their ends in step, so that one reading of the columns checks them all."""
    paths: dict[int, Path] = {}

    def resume(sent: tuple[int, Any]) -> np.ndarray | None:
        try:
            return walks[sent[0]].send(sent[1])
        except StopIteration as end:
            paths[sent[0]] = end.value
            return None

    replies: dict[int, Any] = dict.fromkeys(range(len(walks)))
    while replies:
        paused = thread_map(resume, replies.items(), n_jobs=n_jobs)
        asked = {i: own for i, own in zip(replies, paused, strict=True) if own is not None}
        replies.clear()  # before the next are made
        if asked:
            slopes = list(asked.values())
            replies.update(zip(asked, _rough_gradients(columns, slopes, n_jobs), strict=True))
    return [paths[i] for i in range(len(walks))]


def screened_walk(
    columns: ScaledColumns,
    loss: Loss,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    start: np.ndarray,
    accuracy: float,
    products: sparse.csr_array | None = None,
) -> Walk:
    """Solutions at `lams`, up to the first that does not converge. The loss has one fit.

    `accuracy` is how far the optimality conditions may be off, beside the largest gradient. With
    the columns' `products`, least squares needs no screening.
    """
    start = np.where(l1 < np.inf, start, 0.0)
    bound = l1.min(axis=0)
    always, screened = bound == 0, (bound > 0) & (bound < np.inf)
    always[0] = True
    per_bound = np.divide(1, bound, out=np.zeros_like(bound), where=screened)
    places = np.flatnonzero(start.any(axis=0) | (np.arange(len(bound)) == 0))
    slope = loss.derivatives(loss.take(places).predictor(start[:, places]))[0]
    gradient = (yield slope[None]).at(0) if screened.any() else (loss.values @ slope.T).T
    size = float(np.abs(gradient[l1 < np.inf]).max(initial=0.0))
    reached = float((np.abs(gradient) * per_bound).max())
    steps, asked = _bridge(reached, lams)
    # Gradients shrink in proportion to the penalty, until round-off takes over.
    scales = size * np.clip(steps / max(reached or steps[0], 1e-300), 1e-5, 1) + 1e-14

    solver = _Solver(loss, accuracy, products)
    usual = _STRETCH_OF_PRODUCTS if solver.keeps_products else _STRETCH
    history = [(np.inf, start)]
    known = [(reached, gradient)]
    forced, nearly = np.zeros_like(always), _NEARLY
    pieces, done = [columns.to_path(start[None])[:0]], 0
    while done < len(steps):
        raise_if_stopped()
        in_use = history[-1][1].any(axis=0)
        # While few columns are in use the check costs most, so it is made less often.
        is_early = np.count_nonzero(in_use) < min(loss.y.shape[1] / 8, len(bound) / 100)
        stretch = steps[done : done + (2 * _STRETCH if is_early else usual)]
        stretch = stretch[stretch >= _SPAN * stretch[0]]
        chosen = always | forced | in_use
        pressure = _foreseen(known, stretch[-1]) * per_bound * ~chosen
        chosen[_strongest(pressure, nearly * stretch[-1], int(np.count_nonzero(chosen)))] = True
        left_out = columns.cells_of(~chosen)
        is_small = columns.is_sparse and accuracy > EXACT and left_out * len(l1) < _FEW_CELLS
        if products is not None or is_small or left_out < _LEAST_SCREENED * columns.values.size:
            chosen[:], stretch = True, steps[done:]
        places = np.flatnonzero(chosen)

        near = [(lam, coef.take(places, axis=1)) for lam, coef in history]
        weights = l1.take(places, axis=1), l2.take(places, axis=1)
        coefs, slopes = solver.solve(places, *weights, stretch, near, scales[done:])
        if not len(coefs):
            break
        sound = len(coefs)
        if (screened & ~chosen).any():
            gradients = yield slopes()
            close, excess = gradients.excess(per_bound * ~chosen, stretch[:sound])
            broken = excess.max(axis=1, initial=0.0) > 1
            sound = int(np.argmax(np.append(broken, True)))
            forced = chosen if sound == 0 else np.zeros_like(forced)
            if broken.any():
                nearly -= _WIDENING
                forced[close[_strongest(excess.max(axis=0), _NEARLY, len(places))]] = True
            if sound:
                known = [known[-1], (stretch[sound - 1], gradients.at(sound - 1))]
            del gradients  # a view of those of all the walks
        for i in range(max(sound - 2, 0), sound):
            history = [history[-1], (stretch[i], np.zeros_like(start))]
            history[-1][1][:, places] = coefs[i]
        pieces.append(columns.to_path(coefs[:sound][asked[done : done + sound]], places))
        done += sound
    return Path.join(pieces)


def _bridge(reached: float, lams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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


def _foreseen(known: list[tuple[float, np.ndarray]], lam: float) -> np.ndarray:
    """The size that each column's gradient may have at `lam`, from its last two known values."""
    (far_lam, far), (near_lam, near) = known[0], known[-1]
    if not far_lam > near_lam > lam:
        return np.abs(near).max(axis=0)
    reach = min((near_lam - lam) / (far_lam - near_lam), 3.0)
    line = near + (near - far) * reach
    return np.maximum(np.abs(line), np.abs(near) * (lam / near_lam)).max(axis=0)


def _strongest(pressure: np.ndarray, threshold: float, chosen: int) -> np.ndarray:
    """New columns above `threshold`, but not so many that the `chosen` more than triple."""
    above, most = np.flatnonzero(pressure > threshold), 100 + 2 * chosen
    return above if len(above) <= most else above[np.argsort(-pressure[above])[:most]]


def _rough_gradients(
    columns: ScaledColumns, slopes: list[np.ndarray], n_jobs: int | None
) -> list[Gradients]:
    """For each array of `slopes`, which is solutions × predictors × rows."""
    values, lengths = columns.rough
    m, n = values.shape
    units = [float(np.sqrt(np.vecdot(own, own).max())) + 1e-300 for own in slopes]
    scaled = [own.reshape(-1, n) / unit for own, unit in zip(slopes, units, strict=True)]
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
    parts, error = (
        np.split(products, np.cumsum(list(map(len, scaled[:-1])), dtype=int)),
        _SINGLE_PRECISION * lengths,
    )
    return [
        Gradients(part.reshape(*own.shape[:2], m), error, unit)
        for part, own, unit in zip(parts, slopes, units, strict=True)
    ]


class _Solver:
    """Solves on each working set in turn, by whichever method suits it."""

    def __init__(self, loss: Loss, accuracy: float, products: sparse.csr_array | None) -> None:
        self.loss, self.accuracy, self.products = loss, accuracy, products
        self.keeps_products = loss.family.is_least_squares and isinstance(loss.values, np.ndarray)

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
        """The solutions over the columns `places`, and what gives the rows' slopes at each."""
        loss = self.loss
        # A factor pays when it is no larger than the columns, or too small to matter.
        most = max(_FEW, 8 * loss.y.shape[1], MOST_FACTORED * (self.accuracy <= EXACT))
        if self.keeps_products and l1.size <= most:
            problem = history[-1][1][0], l1[0], l2[0], lams, self._tolerance(lams, scales)
            coefs, slopes = self._gram.solve(places, *problem)
            return coefs[:, None], lambda: slopes[:, None]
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
        if not (l1.size <= _FEW or (exact and can_factor)):
            # Sweeps crawl on ill-conditioned columns: they give way once a Hessian is cheaper.
            budget = l1.size**3 / 4 if can_factor else np.inf
            descent = (
                OnRows(loss, l1, l2)
                if self.products is None
                else OnProducts(loss, self.products, l1, l2)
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
