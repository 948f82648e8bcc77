"""Sweeps of coordinate descent (Friedman, Hastie and Tibshirani 2010) over a quadratic model.

For coefficients b (classes, m), it minimises g'(b − b₀) + (b − b₀)'X'WX(b − b₀)/2 plus the penalty
lam·Σ (l1·|b| + l2·b²/2), where W (rows,) holds the curvatures at b₀. With h_j = x_j'Wx_j and the
model's current partial derivative g_j, a coordinate's update is

    z = h_j·b_j − g_j,    b_j ← soft_threshold(z, lam·l1_j) / (h_j + lam·l2_j).

Columns are centred implicitly, under the current curvatures, so that sparse ones stay sparse.

Sweeps alone converge slowly where columns are nearly aliased, as the levels of a factor are. Each
is followed by a subspace step, to the minimum in the plane of its move and the one before (Elad,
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
_CYCLIC_SWEEPS_IF_DENSE, _CYCLIC_SWEEPS = 2, 40


class PackedColumns(NamedTuple):
    """Columns end to end. One that has a value in every row needs no `rows`."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray

    @staticmethod
    def of(values: np.ndarray | sparse.csr_array) -> "PackedColumns":
        if isinstance(values, np.ndarray):
            starts = np.arange(0, values.size + 1, values.shape[1])
            return PackedColumns(values.ravel(), np.empty(0, np.uint32), starts)
        values.sort_indices()
        return PackedColumns(
            values.data, values.indices.astype(np.uint32), values.indptr.astype(np.intp)
        )


class QuadraticModel(NamedTuple):
    """The quadratic model of a loss around one point, and room for the search of its minimum.

    With a predictor per class, the Hessian of a row is diag(p) − pp'. The second term is that of
    one more predictor, the mean of the others under p, whose curvature is negative.
    """

    curvature: np.ndarray  # weighted: the rows of each predictor in turn
    class_curvature: np.ndarray  # that of each class while the others stand still
    moments: np.ndarray  # of each coefficient's column: its mean, sum of squares and gradient
    moves: np.ndarray  # of the predictors: in all, by the last sweep, and by the turn before
    steps: np.ndarray  # the last two, of the coefficients
    gradient_change: np.ndarray  # of one class's rows, and the same before its sweep
    active: np.ndarray  # by class: a count, then that many columns

    @staticmethod
    def empty(classes: int, m: int, n: int) -> "QuadraticModel":
        cells, size = (classes + (classes > 1)) * n, classes * m
        shapes = (cells,), (classes, n), (3, size), (3, cells), (2, size), (2, n)
        return QuadraticModel._make([*map(np.zeros, shapes), np.zeros((classes, m), np.intp)])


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
def _shuffle(active: Pointer, count: int, starts: Pointer, n: int, sweep: int) -> None:
    """Reorder `active[1 : 1 + count]`, among the columns whose time has come."""
    if sweep < _CYCLIC_SWEEPS_IF_DENSE:
        return
    if sweep < _CYCLIC_SWEEPS:
        full = 0
        for place in range(1, count + 1):
            j = active[place]
            if starts[j + 1] - starts[j] == n:
                full += 1
                active[place], active[full] = active[full], j
        count = full
    draw = sweep
    for place in range(2, count + 1):
        draw = draw * 48271 % 2147483647  # Lehmer's generator
        other = 1 + draw % place
        active[place], active[other] = active[other], active[place]


@inline
def _soft_threshold(z: float, threshold: float) -> float:
    return z - threshold if z > threshold else (z + threshold if z < -threshold else 0.0)


@noinline
def _subspace_step(
    plane: tuple[float, ...], by_column: tuple[Pointer, ...], count: int, lam: float, drift: float
) -> tuple[float, float, float]:
    """Go to the minimum along the moves d and q for the present signs, if that is lower.

    `plane` has the loss's derivatives along them, then its curvatures. Returns how far it went
    along each, and makes q the whole move of this turn. The caller does the same to the moves'
    images, which magnifies their round-off: `drift` counts by how much, and its new value comes
    last.
    """
    gradient_d, gradient_q, dd, dq, qq = plane
    coef, l1, l2, d, q = by_column
    for j in range(count):
        u, v = lam * l2[j] * d[j], lam * l2[j] * q[j]
        dd, dq, qq = dd + u * d[j], dq + u * q[j], qq + v * q[j]
        subgradient = lam * (l1[j] if coef[j] > 0 else (-l1[j] if coef[j] < 0 else 0.0))
        gradient_d, gradient_q = (
            gradient_d + u * coef[j] + subgradient * d[j],
            gradient_q + v * coef[j] + subgradient * q[j],
        )
    determinant = dd * qq - dq * dq
    a, b = (
        (dq * gradient_q - qq * gradient_d) / determinant,
        (dq * gradient_d - dd * gradient_q) / determinant,
    )
    if not (determinant > 1e-8 * dd * qq and abs(a) + abs(b) * drift < _MOST_DRIFT):
        a, b = min(-gradient_d / dd, _MOST_DRIFT), 0.0
    for _ in range(3):
        sign_change_cost = 0.0  # what the penalty gains from signs that change
        for j in range(count):
            new = coef[j] + a * d[j] + b * q[j]
            if new != 0 and new * coef[j] <= 0:
                sign_change_cost += l1[j] * abs(new) * (2.0 if coef[j] else 1.0)
        quadratic_term = (a * a * dd + b * b * qq) / 2 + a * b * dq
        if (
            a * gradient_d + b * gradient_q + quadratic_term + lam * sign_change_cost < 0
            and a > -_MOST_DRIFT
        ):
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
    row_gradients: np.ndarray,
    unweighted: np.ndarray,
    intercepts: np.ndarray,
    curvature: np.ndarray,
    class_curvatures: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill the first three arrays of a `QuadraticModel` from the two results of
    `Loss.derivatives`."""
    classes, n = class_curvatures.shape
    m, x, places, weight = (
        len(starts) - 1,
        as_pointer(values),
        as_pointer(rows),
        as_pointer(weights),
    )
    shared = 1.0 if classes > 1 else 0.0
    for k in range(classes):
        row_curvature, class_curvature, weighted_curvature = (
            as_pointer(unweighted)[k],
            as_pointer(class_curvatures)[k],
            offset(as_pointer(curvature), k * n),
        )
        row_gradient, mean_curvature, total_curvature, total = (
            as_pointer(row_gradients)[k],
            0.0,
            0.0,
            0.0,
        )
        for i in range(n):
            total += row_gradient[i]
            mean_curvature += weight[i] * row_curvature[i] * (1 - shared * row_curvature[i])
        least = _LEAST_CURVATURE * mean_curvature
        for i in range(n):
            square = shared * row_curvature[i] * row_curvature[i]
            class_curvature[i] = (
                weight[i]
                * (row_curvature[i] - square if row_curvature[i] - square > least else least)
                + 1e-100
            )
            weighted_curvature[i] = class_curvature[i] + weight[i] * square
            total_curvature += class_curvature[i]
        for j in range(1, m):
            start, stop = as_pointer(starts)[j], as_pointer(starts)[j + 1]
            gradient = first = second = 0.0
            if stop - start == n:
                for i in range(n):
                    gradient += x[start + i] * row_gradient[i]
                    first += x[start + i] * class_curvature[i]
                    second += x[start + i] * x[start + i] * class_curvature[i]
            else:
                while start < stop:
                    gradient += x[start] * row_gradient[places[start]]
                    first += x[start] * class_curvature[places[start]]
                    second += x[start] * x[start] * class_curvature[places[start]]
                    start += 1
            mean = first / total_curvature if intercepts[k] else 0.0
            as_pointer(moments)[0][k * m + j] = mean
            as_pointer(moments)[1][k * m + j] = max(second - first * mean, 1e-12 * second) + 1e-300
            as_pointer(moments)[2][k * m + j] = gradient
        as_pointer(moments)[1][k * m], as_pointer(moments)[2][k * m] = total_curvature, total
    if classes > 1:
        for i in range(n):
            as_pointer(curvature)[classes * n + i] = -weight[i]


@kernel(fastmath=_SUMS, allocates=False)
def sweep_until(
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    probabilities: np.ndarray,
    coefs: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    lam: float,
    tolerance: float,
    is_exact: bool,
    curvatures: np.ndarray,
    class_curvatures: np.ndarray,
    moments: np.ndarray,
    moves: np.ndarray,
    steps: np.ndarray,
    gradient_changes: np.ndarray,
    active_sets: np.ndarray,
) -> tuple[float, int]:
    """Lower the `QuadraticModel` of the last seven arrays, which was set at `coefs`.

    Moves `coefs`, and leaves the predictors' change in `moves[0]`. `probabilities` are the
    probabilities of classes. Unless the model `is_exact`, sweeps after the first read only the
    columns in use, and stop early. Returns the KKT violation that bounds those of the loss, and the
    sweeps made.
    """
    (classes, n), m = class_curvatures.shape, coefs.shape[1]
    x, places, columns = (
        as_pointer(values),
        as_pointer(rows),
        (as_pointer(values), as_pointer(rows), as_pointer(starts)),
    )
    gradient, curvature, cells = as_pointer(moments)[2], as_pointer(curvatures), len(curvatures)
    coef, l1, l2 = flat(as_pointer(coefs)), flat(as_pointer(l1s)), flat(as_pointer(l2s))
    mean, square, gradient_change, before = (
        as_pointer(moments)[0],
        as_pointer(moments)[1],
        as_pointer(gradient_changes)[0],
        as_pointer(gradient_changes)[1],
    )
    move, last, older = as_pointer(moves)[0], as_pointer(moves)[1], as_pointer(moves)[2]
    d, q = as_pointer(steps)[0], as_pointer(steps)[1]
    mixed = cells - n  # where the classes' mean starts
    for i in range(cells):
        move[i] = older[i] = 0.0
    for j in range(classes * m):
        d[j] = q[j] = 0.0
    # Even an exact model is set again before round-off in its moves can mislead a subspace step.
    enough, share_left = (tolerance, 1e-5) if is_exact else (0.7 * tolerance, 0.05)
    first = drift = 0.0
    for sweep in range(_MOST_SWEEPS):
        violation = 0.0
        for k in range(classes):
            class_curvature, probability, active = (
                as_pointer(class_curvatures)[k],
                as_pointer(probabilities)[k],
                as_pointer(active_sets)[k],
            )
            row, top = k * n, k * m
            total, total_curvature = gradient[top], square[top]
            for i in range(n):
                z = curvature[row + i] * move[row + i]
                if classes > 1:
                    z += curvature[mixed + i] * probability[i] * move[mixed + i]
                gradient_change[i] = before[i] = z
                total += z
            if l1[top] == 0:
                violation = max(violation, abs(total))
            count = active[0] if sweep else 0
            _shuffle(active, count, as_pointer(starts), n, sweep)
            for place in range(1, count + 1 if sweep else m):
                column = active[place] if sweep else place
                j = top + column
                if l1[j] == np.inf:
                    continue
                partial_derivative = (
                    gradient[j] + _dot(columns, column, gradient_change, n) - mean[j] * total
                )
                z = square[j] * coef[j] - partial_derivative
                penalised_curvature = square[j] + lam * l2[j]
                updated = _soft_threshold(z, lam * l1[j]) / penalised_curvature
                if sweep == 0 and (is_exact or coef[j] != 0 or abs(z) > 0.98 * lam * l1[j]):
                    count += 1
                    active[count] = column
                d[j] = change = updated - coef[j]
                if change == 0:
                    continue
                violation = max(violation, abs(change) * penalised_curvature)
                coef[j] = updated
                total += change * mean[j] * total_curvature
                start, stop = as_pointer(starts)[column], as_pointer(starts)[column + 1]
                if stop - start == n:
                    for i in range(n):
                        gradient_change[i] += change * x[start + i] * class_curvature[i]
                else:
                    while start < stop:
                        gradient_change[places[start]] += (
                            change * x[start] * class_curvature[places[start]]
                        )
                        start += 1
            active[0] = count
            d[top] = shift = -total / total_curvature if l1[top] == 0 else 0.0
            coef[top] += shift
            for i in range(n):
                last[row + i] = change = (
                    shift + (gradient_change[i] - before[i]) / class_curvature[i]
                )
                move[row + i] += change
            if classes > 1:
                for i in range(n):
                    change = probability[i] * last[row + i]
                    last[mixed + i] = change + (last[mixed + i] if k else 0.0)
                    move[mixed + i] += change
        first = violation if sweep == 0 else first
        if first <= tolerance or violation <= max(enough, share_left * first):
            break
        gradient_d = gradient_q = dd = dq = qq = 0.0
        for j in range(classes * m):
            gradient_d, gradient_q = (
                gradient_d + gradient[j] * d[j],
                gradient_q + gradient[j] * q[j],
            )
        for i in range(cells):
            u, v = curvature[i] * last[i], curvature[i] * older[i]
            gradient_d, gradient_q = gradient_d + u * move[i], gradient_q + v * move[i]
            dd, dq, qq = dd + u * last[i], dq + u * older[i], qq + v * older[i]
        plane = gradient_d, gradient_q, dd, dq, qq
        a, b, drift = _subspace_step(plane, (coef, l1, l2, d, q), classes * m, lam, drift)
        for i in range(cells):
            move[i] += a * last[i] + b * older[i]
            older[i] = (1 + a) * last[i] + b * older[i]
    return violation if is_exact else first, sweep + 1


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
    m, columns, current_gradient = (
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
            last[j] = current_gradient[j]
        violation = abs(current_gradient[0]) if l1[0] == 0 else 0.0
        for j in range(1, m):
            if l1[j] == np.inf:
                continue
            z = square[j] * coef[j] - (current_gradient[j] - mean[j] * current_gradient[0])
            penalised_curvature = square[j] + lam * l2[j]
            d[j] = change = _soft_threshold(z, lam * l1[j]) / penalised_curvature - coef[j]
            if change != 0:
                violation = max(violation, abs(change) * penalised_curvature)
                coef[j] += change
                _add(columns, j, change, current_gradient, m)
        d[0] = -current_gradient[0] if l1[0] == 0 else 0.0
        coef[0] += d[0]
        _add(columns, 0, d[0], current_gradient, m)
        if violation <= tolerance:
            return violation, sweep + 1
        gradient_d = gradient_q = dd = dq = qq = 0.0
        for j in range(m):
            last[j] = current_gradient[j] - last[j]
            gradient_d, gradient_q = (
                gradient_d + current_gradient[j] * d[j],
                gradient_q + current_gradient[j] * q[j],
            )
            dd, dq, qq = dd + last[j] * d[j], dq + last[j] * q[j], qq + older[j] * q[j]
        a, b, drift = _subspace_step(
            (gradient_d, gradient_q, dd, dq, qq), (coef, l1, l2, d, q), m, lam, drift
        )
        for j in range(m):
            current_gradient[j] += a * last[j] + b * older[j]
            older[j] = (1 + a) * last[j] + b * older[j]
    return violation, _MOST_SWEEPS
