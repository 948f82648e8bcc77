"""Finding the penalty: the automatic grid, its extension, and the value that meets a bound."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwood.penalized.problems.interface import TrainingSet
from shrinkwood.penalized.problems.row_problem import RowProblem
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.tuning.cv_path import CVPath

GRID_SIZE = 100
_PAST_BEST, _OVERFIT = 0.002, 0.1  # shares of the best loss
EXTENSION = 25  # penalties added at a time
_MOST_EXTENSIONS = 4
_RIDGE_HEADROOM = 1e3  # of the grid's top, over the penalty that halves a slope
_NEARLY_ALL = 0.9


def automatic_grid(training: TrainingSet, penalty: Penalty, null: Path) -> np.ndarray:
    """Penalties in geometric steps, from one that leaves (nearly) nothing of the penalised slopes.

    `null` is the fit on the unpenalised columns.
    """
    std, scale = training.std, penalty.scale(training.std)
    usable = (std > 0) & (penalty.l1 < np.inf)
    columns_per_row = np.count_nonzero(usable) / training.n
    is_wide = columns_per_row > 1
    if penalty.is_ridge and (shrunk := usable & (penalty.l2 > 0)).any():
        # A column's slope is halved by a penalty of about the loss's curvature in it.
        curvature = training.curvature * (std / np.where(usable, scale, 1))[shrunk] ** 2
        curvature *= max(1.0, columns_per_row) / penalty.l2[shrunk]
        lowest = curvature.min() * (1e-2 if is_wide else 1e-4)
        return np.geomspace(_RIDGE_HEADROOM * curvature.max(), lowest, GRID_SIZE)
    shrunk = usable & (penalty.l1 > 0)
    entry_lams = penalty.entry_lams(training.gradient_at(null), std)[shrunk]
    if not (largest := entry_lams.max(initial=0.0)):  # the penalty changes nothing
        return np.ones(1)
    # Unscaled, one column in large units would fill the grid before any other could enter.
    sizes = std[shrunk] / scale[shrunk]
    small_entry = (entry_lams / sizes).max() * np.sort(sizes)[len(sizes) // 4]
    depth = 1e-2 if is_wide else 1e-4
    depth = min(depth, depth**0.5 * small_entry / largest)
    return largest * (1 + 1e-10) * np.geomspace(1, depth, GRID_SIZE)


def overshot_limit(lams: np.ndarray, best: int, top: float, penalty: Penalty) -> float | None:
    """The largest useful penalty, if nearly all of `lams` reach it. `top` starts our own grid.

    There an L1 penalty leaves no slope, and ridge halves them. Ridge may have a use for more, so
    its grid is not blamed if the `best` lies inside it and above that limit.
    """
    limit, positive = top / _RIDGE_HEADROOM if penalty.is_ridge else top, lams[lams > 0]
    if len(positive) < 2 or not (penalty.is_ridge or penalty.l1[penalty.l1 < np.inf].any()):
        return None
    if penalty.is_ridge and lams[best] > max(limit, positive[-1]):
        return None
    return float(limit) if np.mean(positive >= limit) >= _NEARLY_ALL else None


class EarlyStop(NamedTuple):
    """`has_ended` is asked after the `first` penalties, and then after each `batch`.

    The search starts `skipped` steps down the grid, and goes back only if the best lies there.
    """

    has_ended: Callable[[CVPath], bool]
    first: int
    batch: int
    skipped: int = 0


def by_batches(
    validate: Callable[[np.ndarray], CVPath], stop: EarlyStop, grid: np.ndarray
) -> CVPath:
    cv_path = validate(grid[: stop.first])
    for start in range(stop.first, len(grid), stop.batch):
        if len(cv_path.lams) < start or stop.has_ended(cv_path):
            break
        cv_path += validate(grid[start : start + stop.batch])
    return cv_path


def is_overfit(cv_path: CVPath) -> bool:
    """Whether the loss is far above its best, and still rising."""
    best = int(np.argmin(cv_path.mean))
    return _has_risen(cv_path, max(_OVERFIT * cv_path.mean[best], 2 * cv_path.se[best]))


def is_past_best(training: RowProblem, cv_path: CVPath) -> bool:
    """Whether the loss has turned up for good, since weaker penalties have only noise to fit.

    Without the score test, it could still fall where close correlates have opposite effects.
    """
    best = cv_path.mean.min()
    if not _has_risen(cv_path, _PAST_BEST * best):
        return False
    dispersion = best if training.family.estimates_dispersion else 1.0
    return training.score_statistic(cv_path.penalised[-1:]) < dispersion


def _has_risen(cv_path: CVPath, margin: float) -> bool:
    return bool(cv_path.mean[-1] > max(cv_path.mean.min() + margin, cv_path.mean[-2]))


def extended(validate: Callable[[np.ndarray], CVPath], grid: np.ndarray, upward: bool) -> CVPath:
    """Cross-validate `grid`, and go on past an edge for as long as the best loss lies there.

    Only ridge can go `upward`: an L1 grid starts where every penalised slope is zero.
    """
    cv_path = validate(grid)
    is_short = len(cv_path.lams) < len(grid)
    if len(cv_path.lams) < 2 or (is_short and np.argmin(cv_path.mean) > 0):
        return cv_path
    steps = (grid[1] / grid[0]) ** np.arange(1, EXTENSION + 1)
    for _ in range(_MOST_EXTENSIONS):
        best = int(np.argmin(cv_path.mean))
        if best == len(cv_path.lams) - 1:
            more = validate(cv_path.lams[-1] * steps)
            gain, cv_path = cv_path.mean[-1] - more.mean.min(initial=np.inf), cv_path + more
        elif best == 0 and upward:
            more = validate(cv_path.lams[0] / steps[::-1])
            gain, cv_path = cv_path.mean[0] - more.mean.min(initial=np.inf), more + cv_path
        else:
            break
        # A curve that has levelled off is at its limit: no penalty, or no slopes.
        if len(more.lams) < EXTENSION or gain <= 1e-4 * cv_path.se[np.argmin(cv_path.mean)]:
            break
    return cv_path


def lam_where(
    measure: Callable[[float], float], target: float, guess: float, least: float
) -> float | None:
    """The penalty at which `measure`, which falls as it grows, equals `target`.

    None if even the penalty `least` does not reach it.
    """
    from scipy.optimize import brentq

    high = guess
    while measure(high) > target:
        high *= 4
    low = high / 4
    while measure(low) < target:
        if low < least:
            return None
        low, high = low / 4, low
    return float(brentq(lambda lam: measure(lam) - target, low, high, xtol=1e-300, rtol=1e-13))
