"""Paths over many columns, solved on the few that can matter and then checked on all.

A stretch of penalties is solved on a working set, which is guessed from the gradients' trend as in
the strong rules of Tibshirani and others (2012). One matrix product checks the whole stretch, and
it is solved again from the first penalty at which a column left out should have entered.
"""

import numpy as np

from shrinkwood.penalized.solvers.columns import ScaledColumns
from shrinkwood.penalized.solvers.descent import descent_path
from shrinkwood.penalized.solvers.gaussian import gram_path
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram
from shrinkwood.penalized.solvers.newton import ALONG_PATH, EXACT, Newton
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.runtime.threads import raise_if_stopped

_STRETCH = 8  # penalties at most
_SPAN = 0.48  # and the last is at least this share of the first
_NEARLY = 0.95  # a gradient this close to its bound joins the working set
_MOST_SCREENED = 0.6  # past this share of the columns, screening saves nothing
_SINGLE_PRECISION = 2e-6
_FEW, _MOST_FACTORED = 200, 1500


def screened_path(
    columns: ScaledColumns,
    loss: Loss,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    start: np.ndarray,
    accuracy: float,
) -> Path:
    """Solutions at `lams`, up to the first that does not converge. The loss has one fit.

    `accuracy` is how far the optimality conditions may be off, beside the largest gradient.
    """
    start = np.where(l1 < np.inf, start, 0.0)
    bound = l1.min(axis=0)
    always, screened = bound == 0, (bound > 0) & (bound < np.inf)
    always[0] = True
    per_bound = np.divide(1, bound, out=np.zeros_like(bound), where=screened)
    gradient = loss.derivatives(loss.predictor(start))[0] @ loss.values.T
    size = np.abs(gradient[l1 < np.inf]).max(initial=0.0)
    reached = float((np.abs(gradient) * per_bound).max())
    steps, asked = _bridge(reached, lams)
    # Gradients shrink in proportion to the penalty, until round-off takes over.
    scales = size * np.clip(steps / max(reached or steps[0], 1e-300), 1e-5, 1) + 1e-14

    history = [(np.inf, start)]
    known = [(reached, gradient)]
    forced, nearly = np.zeros_like(always), _NEARLY
    pieces, done = [columns.to_path(start[None])[:0]], 0
    while done < len(steps):
        raise_if_stopped()
        in_use = history[-1][1].any(axis=0)
        # While few columns are in use the check costs most, so it is made less often.
        is_early = np.count_nonzero(in_use) < min(loss.y.shape[1] / 8, len(bound) / 100)
        stretch = steps[done : done + _STRETCH * (1 + is_early)]
        stretch = stretch[stretch >= _SPAN * stretch[0]]
        chosen = always | forced | in_use
        pressure = _foreseen(known, stretch[-1]) * per_bound
        chosen[_strongest(pressure, nearly * stretch[-1], chosen)] = True
        if np.count_nonzero(chosen) > _MOST_SCREENED * len(chosen):
            chosen[:], stretch = True, steps[done:]
        places = np.flatnonzero(chosen)

        working = loss if chosen.all() else loss.take(places)
        near = [(lam, coef.take(places, axis=1)) for lam, coef in history]
        weights = l1.take(places, axis=1), l2.take(places, axis=1)
        coefs = _solve(working, *weights, stretch, near, scales[done:], accuracy)
        if not len(coefs):
            break
        sound = len(coefs)
        if (screened & ~chosen).any():
            slopes = loss.derivatives(working.predictor(coefs))[0]
            gradients, error = _rough_gradients(columns, slopes)
            pressures = (np.abs(gradients).max(axis=1) + error) * (per_bound * ~chosen)
            broken = pressures.max(axis=1) > stretch[: len(coefs)]
            sound = int(np.argmax(np.append(broken, True)))
            forced = chosen if sound == 0 else np.zeros_like(forced)
            if broken.any():
                nearly -= 0.03
                excess = (pressures / (stretch[: len(coefs), None] + 1e-300)).max(axis=0)
                forced[_strongest(excess, 0.97, chosen)] = True
            if sound:
                known = [known[-1], (stretch[sound - 1], gradients[sound - 1])]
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


def _strongest(pressure: np.ndarray, threshold: float, chosen: np.ndarray) -> np.ndarray:
    """New columns above `threshold`, but not so many that the working set more than triples."""
    above = np.flatnonzero((pressure > threshold) & ~chosen)
    most = 100 + 2 * np.count_nonzero(chosen)
    return above if len(above) <= most else above[np.argsort(-pressure[above])[:most]]


def _rough_gradients(columns: ScaledColumns, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every column's gradient for each solution, and a bound on its rounding error."""
    values, lengths = columns.rough
    flat = slopes.reshape(-1, slopes.shape[-1])
    size = np.sqrt(np.vecdot(flat, flat).max()) + 1e-300
    if columns.is_sparse:
        gradients = np.ascontiguousarray(flat @ values.T)
    else:
        tiles = (flat / size).astype(np.float32) @ values
        gradients = np.multiply(tiles.swapaxes(0, 1), size, order="C").reshape(len(flat), -1)
    gradients = gradients[:, : len(lengths)]
    return gradients.reshape(*slopes.shape[:2], -1), _SINGLE_PRECISION * size * lengths


def _solve(
    loss: Loss,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    history: list[tuple[float, np.ndarray]],
    scales: np.ndarray,
    accuracy: float,
) -> np.ndarray:
    """Solve on a working set, by whichever method suits it."""
    start = history[-1][1]
    exact = accuracy <= EXACT
    can_factor = l1.size <= _MOST_FACTORED
    # A factor pays when it is no larger than the columns, or too small to matter.
    cheap = l1.size <= 200 or l1.size**2 <= 8 * loss.values.size
    if loss.family.is_least_squares and (cheap or (exact and can_factor)):
        gram = weighted_gram(loss.values, loss.weights[0])
        target = loss.values @ (loss.weights[0] * loss.y[0])
        tolerance = 1e-4 * accuracy * scales[len(lams) - 1]
        return gram_path(gram, target, start[0], l1[0], l2[0], lams, tolerance)[:, None]
    if not (l1.size <= _FEW or (exact and can_factor)):
        # Sweeps crawl on ill-conditioned columns: they give way once a Hessian would be cheaper.
        budget = l1.size**3 / 4 if can_factor else np.inf
        coefs = descent_path(loss, l1, l2, lams, history, accuracy * scales, budget)
        if len(coefs) or not can_factor:
            return coefs
    l1, l2, start = (array.reshape(1, -1) for array in (l1, l2, start))
    newton = Newton(loss.compact(), l1, l2, start, EXACT if exact else ALONG_PATH)
    return newton.follow(lams).reshape(-1, *history[-1][1].shape)
