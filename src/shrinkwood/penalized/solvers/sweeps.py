"""Sweeps of coordinate descent (Friedman, Hastie and Tibshirani 2010) over a quadratic model.

Columns are centred implicitly, under the current curvatures, so that sparse ones stay sparse.

Sweeps alone crawl where columns nearly add up to others, as the levels of a factor do. Each is
followed by a leap to the lowest point in the plane of its own move and the one before (Elad,
Matalon and Zibulevsky 2007), which makes them converge much as conjugate gradients do.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, flat, inline, noinline, offset

_SUMS = {"reassoc", "contract"}
_MOST_SWEEPS = 100
_LEAST_CURVATURE = 1e-7
_MOST_DRIFT = 1e3
# On columns that share one strong direction, a fixed order is slower than a random one by up to
# the square of their number (Lee and Wright 2019). On levels it is the faster. So full columns are
# shuffled after a few sweeps, and sparse ones after many.
_ORDERLY_IF_FULL, _ORDERLY = 2, 40


class Stored(NamedTuple):
    """Columns end to end. One that has a value in every row needs no `rows`."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray

    @staticmethod
    def of(values: np.ndarray | sparse.csr_array) -> "Stored":
        if isinstance(values, np.ndarray):
            starts = np.arange(0, values.size + 1, values.shape[1])
            return Stored(values.ravel(), np.empty(0, np.uint32), starts)
        values.sort_indices()
        return Stored(values.data, values.indices.astype(np.uint32), values.indptr.astype(np.intp))


class Model(NamedTuple):
    """The quadratic model of a loss around one point, and room for the search of its minimum.

    With a predictor per class, the Hessian of a row is diag(p) − pp'. The second term is that of
    one more predictor, the mean of the others under p, whose curvature is negative.
    """

    curvature: np.ndarray  # weighted: the rows of each predictor in turn
    own: np.ndarray  # that of each class while the others stand still
    moments: np.ndarray  # of each coefficient's column: its mean, sum of squares and gradient
    moves: np.ndarray  # of the predictors: in all, by the last sweep, and by the turn before
    steps: np.ndarray  # the last two, of the coefficients
    now: np.ndarray  # the change in one class's slopes, and the same before its sweep
    used: np.ndarray  # by class: a count, then that many columns

    @staticmethod
    def empty(classes: int, m: int, n: int) -> "Model":
        cells, size = (classes + (classes > 1)) * n, classes * m
        shapes = (cells,), (classes, n), (3, size), (3, cells), (2, size), (2, n)
        return Model._make([*map(np.zeros, shapes), np.zeros((classes, m), np.intp)])


@inline
def _dot(columns: tuple[Pointer, ...], j: int, vector: Pointer, n: int) -> float:
    values, rows, starts = columns
    start, stop, total = starts[j], starts[j + 1], 0.0
    if stop - start == n:
        for i in range(n):
            total += values[start + i] * vector[i]
        return total
    while start < stop:
        total += values[start] * vector[rows[start]]
        start += 1
    return total


@inline
def _add(columns: tuple[Pointer, ...], j: int, size: float, vector: Pointer, n: int) -> None:
    values, rows, starts = columns
    start, stop = starts[j], starts[j + 1]
    if stop - start == n:
        for i in range(n):
            vector[i] += size * values[start + i]
    else:
        for i in range(start, stop):
            vector[rows[i]] += size * values[i]


@inline
def _shuffle(used: Pointer, count: int, starts: Pointer, n: int, sweep: int) -> None:
    """Reorder `used[1 : 1 + count]`, among the columns whose time has come."""
    if sweep < _ORDERLY_IF_FULL:
        return
    if sweep < _ORDERLY:
        full = 0
        for place in range(1, count + 1):
            j = used[place]
            if starts[j + 1] - starts[j] == n:
                full += 1
                used[place], used[full] = used[full], j
        count = full
    draw = sweep
    for place in range(2, count + 1):
        draw = draw * 48271 % 2147483647  # Lehmer's generator
        other = 1 + draw % place
        used[place], used[other] = used[other], used[place]


@inline
def _shrunk(pull: float, bound: float) -> float:
    return pull - bound if pull > bound else (pull + bound if pull < -bound else 0.0)


@noinline
def _leap(
    plane: tuple[float, ...], by_column: tuple[Pointer, ...], count: int, lam: float, drift: float
) -> tuple[float, float, float]:
    """Go to the minimum along the moves d and q for the present signs, if that is lower.

    `plane` has the loss's slopes along them, then its curvatures. Returns how far it went along
    each, and makes q the whole move of this turn. The caller does the same to the moves' images,
    which magnifies their round-off: `drift` counts by how much, and its new value comes last.
    """
    pull_d, pull_q, dd, dq, qq = plane
    coef, l1, l2, d, q = by_column
    for j in range(count):
        u, v = lam * l2[j] * d[j], lam * l2[j] * q[j]
        dd, dq, qq = dd + u * d[j], dq + u * q[j], qq + v * q[j]
        side = lam * (l1[j] if coef[j] > 0 else (-l1[j] if coef[j] < 0 else 0.0))
        pull_d, pull_q = pull_d + u * coef[j] + side * d[j], pull_q + v * coef[j] + side * q[j]
    area = dd * qq - dq * dq
    a, b = (dq * pull_q - qq * pull_d) / area, (dq * pull_d - dd * pull_q) / area
    if not (area > 1e-8 * dd * qq and abs(a) + abs(b) * drift < _MOST_DRIFT):
        a, b = min(-pull_d / dd, _MOST_DRIFT), 0.0
    for _ in range(3):
        corners = 0.0  # what the penalty gains from signs that change
        for j in range(count):
            new = coef[j] + a * d[j] + b * q[j]
            if new != 0 and new * coef[j] <= 0:
                corners += l1[j] * abs(new) * (2.0 if coef[j] else 1.0)
        curved = (a * a * dd + b * b * qq) / 2 + a * b * dq
        if a * pull_d + b * pull_q + curved + lam * corners < 0 and a > -_MOST_DRIFT:
            break
        a, b = a / 3, b / 3
    else:
        a = b = 0.0
    for j in range(count):
        coef[j] += a * d[j] + b * q[j]
        q[j] = (1 + a) * d[j] + b * q[j]
    return a, b, abs(1 + a) + abs(b) * drift


@kernel(fastmath=_SUMS, allocates=False)
def add_columns(
    values: np.ndarray, rows: np.ndarray, starts: np.ndarray, coef: np.ndarray, eta: np.ndarray
) -> None:
    """eta += coef @ columns, reading only those in use."""
    columns = as_pointer(values), as_pointer(rows), as_pointer(starts)
    for k in range(len(coef)):
        for j in range(coef.shape[1]):
            if as_pointer(coef)[k][j] != 0:
                _add(columns, j, as_pointer(coef)[k][j], as_pointer(eta)[k], eta.shape[1])


@kernel(fastmath=_SUMS, allocates=False)
def set_model(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    unweighted: np.ndarray,
    intercepts: np.ndarray,
    curvature: np.ndarray,
    owns: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill the first three arrays of a `Model` from the two results of `Loss.derivatives`."""
    classes, n = owns.shape
    m, x, places, weight = (
        len(starts) - 1,
        as_pointer(values),
        as_pointer(rows),
        as_pointer(weights),
    )
    shared = 1.0 if classes > 1 else 0.0
    for k in range(classes):
        given, own, whole = (
            as_pointer(unweighted)[k],
            as_pointer(owns)[k],
            offset(as_pointer(curvature), k * n),
        )
        slope, level, mass, total = as_pointer(slopes)[k], 0.0, 0.0, 0.0
        for i in range(n):
            total += slope[i]
            level += weight[i] * given[i] * (1 - shared * given[i])
        least = _LEAST_CURVATURE * level
        for i in range(n):
            square = shared * given[i] * given[i]
            own[i] = (
                weight[i] * (given[i] - square if given[i] - square > least else least) + 1e-100
            )
            whole[i] = own[i] + weight[i] * square
            mass += own[i]
        for j in range(1, m):
            start, stop = as_pointer(starts)[j], as_pointer(starts)[j + 1]
            gradient = first = second = 0.0
            if stop - start == n:
                for i in range(n):
                    gradient += x[start + i] * slope[i]
                    first += x[start + i] * own[i]
                    second += x[start + i] * x[start + i] * own[i]
            else:
                while start < stop:
                    gradient += x[start] * slope[places[start]]
                    first += x[start] * own[places[start]]
                    second += x[start] * x[start] * own[places[start]]
                    start += 1
            mean = first / mass if intercepts[k] else 0.0
            as_pointer(moments)[0][k * m + j] = mean
            as_pointer(moments)[1][k * m + j] = max(second - first * mean, 1e-12 * second) + 1e-300
            as_pointer(moments)[2][k * m + j] = gradient
        as_pointer(moments)[1][k * m], as_pointer(moments)[2][k * m] = mass, total
    if classes > 1:
        for i in range(n):
            as_pointer(curvature)[classes * n + i] = -weight[i]


@kernel(fastmath=_SUMS, allocates=False)
def sweep_until(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    coefs: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    lam: float,
    tolerance: float,
    is_exact: bool,
    curvatures: np.ndarray,
    owns: np.ndarray,
    moments: np.ndarray,
    moves: np.ndarray,
    steps: np.ndarray,
    nows: np.ndarray,
    useds: np.ndarray,
) -> tuple[float, int]:
    """Lower the `Model` of the last seven arrays, which was set at `coefs`.

    Moves `coefs`, and leaves the predictors' change in `moves[0]`. `shares` are the probabilities
    of classes. Unless the model `is_exact`, sweeps after the first read only the columns in use,
    and stop early. Returns the violation that bounds those of the loss, and the sweeps made.
    """
    (classes, n), m = owns.shape, coefs.shape[1]
    x, places, columns = (
        as_pointer(values),
        as_pointer(rows),
        (as_pointer(values), as_pointer(rows), as_pointer(starts)),
    )
    gradient, curvature, cells = as_pointer(moments)[2], as_pointer(curvatures), len(curvatures)
    coef, l1, l2 = flat(as_pointer(coefs)), flat(as_pointer(l1s)), flat(as_pointer(l2s))
    mean, square, now, before = (
        as_pointer(moments)[0],
        as_pointer(moments)[1],
        as_pointer(nows)[0],
        as_pointer(nows)[1],
    )
    move, last, older = as_pointer(moves)[0], as_pointer(moves)[1], as_pointer(moves)[2]
    d, q = as_pointer(steps)[0], as_pointer(steps)[1]
    mixed = cells - n  # where the classes' mean starts
    for i in range(cells):
        move[i] = older[i] = 0.0
    for j in range(classes * m):
        d[j] = q[j] = 0.0
    # Even an exact model is set again before the round-off of its moves can mislead the leaps.
    enough, share_left = (tolerance, 1e-5) if is_exact else (0.7 * tolerance, 0.05)
    first = drift = 0.0
    for sweep in range(_MOST_SWEEPS):
        worst = 0.0
        for k in range(classes):
            own, share, used = as_pointer(owns)[k], as_pointer(shares)[k], as_pointer(useds)[k]
            row, top = k * n, k * m
            total, mass = gradient[top], square[top]
            for i in range(n):
                pull = curvature[row + i] * move[row + i]
                if classes > 1:
                    pull += curvature[mixed + i] * share[i] * move[mixed + i]
                now[i] = before[i] = pull
                total += pull
            if l1[top] == 0:
                worst = max(worst, abs(total))
            count = used[0] if sweep else 0
            _shuffle(used, count, as_pointer(starts), n, sweep)
            for place in range(1, count + 1 if sweep else m):
                column = used[place] if sweep else place
                j = top + column
                if l1[j] == np.inf:
                    continue
                slope = gradient[j] + _dot(columns, column, now, n) - mean[j] * total
                pull = square[j] * coef[j] - slope
                stiffness = square[j] + lam * l2[j]
                best = _shrunk(pull, lam * l1[j]) / stiffness
                if sweep == 0 and (is_exact or coef[j] != 0 or abs(pull) > 0.98 * lam * l1[j]):
                    count += 1
                    used[count] = column
                d[j] = change = best - coef[j]
                if change == 0:
                    continue
                worst = max(worst, abs(change) * stiffness)
                coef[j] = best
                total += change * mean[j] * mass
                start, stop = as_pointer(starts)[column], as_pointer(starts)[column + 1]
                if stop - start == n:
                    for i in range(n):
                        now[i] += change * x[start + i] * own[i]
                else:
                    while start < stop:
                        now[places[start]] += change * x[start] * own[places[start]]
                        start += 1
            used[0] = count
            d[top] = shift = -total / mass if l1[top] == 0 else 0.0
            coef[top] += shift
            for i in range(n):
                last[row + i] = change = shift + (now[i] - before[i]) / own[i]
                move[row + i] += change
            if classes > 1:
                for i in range(n):
                    change = share[i] * last[row + i]
                    last[mixed + i] = change + (last[mixed + i] if k else 0.0)
                    move[mixed + i] += change
        first = worst if sweep == 0 else first
        if first <= tolerance or worst <= max(enough, share_left * first):
            break
        pull_d = pull_q = dd = dq = qq = 0.0
        for j in range(classes * m):
            pull_d, pull_q = pull_d + gradient[j] * d[j], pull_q + gradient[j] * q[j]
        for i in range(cells):
            u, v = curvature[i] * last[i], curvature[i] * older[i]
            pull_d, pull_q = pull_d + u * move[i], pull_q + v * move[i]
            dd, dq, qq = dd + u * last[i], dq + u * older[i], qq + v * older[i]
        plane = pull_d, pull_q, dd, dq, qq
        a, b, drift = _leap(plane, (coef, l1, l2, d, q), classes * m, lam, drift)
        for i in range(cells):
            move[i] += a * last[i] + b * older[i]
            older[i] = (1 + a) * last[i] + b * older[i]
    return worst if is_exact else first, sweep + 1


@kernel(fastmath=_SUMS, allocates=False)
def sweep_products(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    moments: np.ndarray,
    gradient: np.ndarray,
    coefs: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    lam: float,
    tolerance: float,
    work: np.ndarray,
) -> tuple[float, int]:
    """`sweep_until` for least squares, on the columns' mean products in the place of their rows.

    `gradient` is the loss's at `coefs`, and both are moved. `work` has four rows of scratch.
    """
    m, columns, now = (
        len(coefs),
        (as_pointer(values), as_pointer(rows), as_pointer(starts)),
        as_pointer(gradient),
    )
    coef, l1, l2 = as_pointer(coefs), as_pointer(l1s), as_pointer(l2s)
    mean, square = as_pointer(moments)[0], as_pointer(moments)[1]
    d, q, last, older = (
        as_pointer(work)[0],
        as_pointer(work)[1],
        as_pointer(work)[2],
        as_pointer(work)[3],
    )
    for j in range(m):
        d[j] = q[j] = older[j] = 0.0
    drift = 0.0
    for sweep in range(_MOST_SWEEPS):
        for j in range(m):
            last[j] = now[j]
        worst = abs(now[0]) if l1[0] == 0 else 0.0
        for j in range(1, m):
            if l1[j] == np.inf:
                continue
            pull = square[j] * coef[j] - (now[j] - mean[j] * now[0])
            stiffness = square[j] + lam * l2[j]
            d[j] = change = _shrunk(pull, lam * l1[j]) / stiffness - coef[j]
            if change != 0:
                worst = max(worst, abs(change) * stiffness)
                coef[j] += change
                _add(columns, j, change, now, m)
        d[0] = -now[0] if l1[0] == 0 else 0.0
        coef[0] += d[0]
        _add(columns, 0, d[0], now, m)
        if worst <= tolerance:
            return worst, sweep + 1
        pull_d = pull_q = dd = dq = qq = 0.0
        for j in range(m):
            last[j] = now[j] - last[j]
            pull_d, pull_q = pull_d + now[j] * d[j], pull_q + now[j] * q[j]
            dd, dq, qq = dd + last[j] * d[j], dq + last[j] * q[j], qq + older[j] * q[j]
        a, b, drift = _leap((pull_d, pull_q, dd, dq, qq), (coef, l1, l2, d, q), m, lam, drift)
        for j in range(m):
            now[j] += a * last[j] + b * older[j]
            older[j] = (1 + a) * last[j] + b * older[j]
    return worst, _MOST_SWEEPS
