"""Exact minimisation of a quadratic plus the penalty, by an active-set method.

The method is that of Osborne, Presnell and Turlach (2000): solve for the members with their signs
held, stop at the first that reaches zero and drop it, then admit the columns that break the
optimality conditions. The members' Cholesky factor is updated, so correlation costs nothing.

The factor is of the Hessian plus `held` on the diagonal. `held` is the ridge term when a member
came in, or a little more if it depended on the others. Repeating the solve makes up the difference,
so one factor serves several penalties and duplicated columns need no special case.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.core.kernels import kernel

_SUMS = {"reassoc", "contract"}
_inner = kernel(fastmath=_SUMS, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_LEAST_PIVOT = 1e-11


class Factors(NamedTuple):
    """One Cholesky factor per fit, with its members in order. A size of 0 asks for a new one."""

    upper: np.ndarray
    members: np.ndarray
    held: np.ndarray
    size: np.ndarray
    work: np.ndarray  # scratch, as are the next
    marks: np.ndarray

    @staticmethod
    def empty(fits: int, m: int) -> "Factors":
        members, size = np.empty((fits, m), np.intp), np.zeros(fits, np.intp)
        scratch = np.empty((4, m)), np.empty(m, np.intp)
        return Factors(np.empty((fits, m, m)), members, np.empty((fits, m)), size, *scratch)

    def renew(self, fit: int, hessian: np.ndarray, coef: np.ndarray, ridge: np.ndarray) -> None:
        """Start a fit's factor again. LAPACK makes a large one, unless its columns are tied."""
        self.size[fit] = 0
        members = np.flatnonzero(coef)
        if (size := len(members)) < 100:
            return
        block = hessian.take(members, axis=0).take(members, axis=1)
        block.flat[:: size + 1] += ridge[members]
        try:
            upper = np.linalg.cholesky(block.T).T
        except np.linalg.LinAlgError:
            return
        if (upper.diagonal() ** 2 > _LEAST_PIVOT * block.diagonal()).all():
            self.upper[fit, :size, :size], self.members[fit, :size] = upper, members
            self.held[fit], self.size[fit] = ridge, size


@_inner
def _substitute_forward(upper: np.ndarray, x: np.ndarray, size: int) -> None:
    """x ← R⁻ᵀx, four rows at a time so that x is read and written a quarter as often."""
    whole = size - size % 4
    for i in range(0, whole, 4):
        a = x[i] / upper[i, i]
        b = (x[i + 1] - a * upper[i, i + 1]) / upper[i + 1, i + 1]
        c = (x[i + 2] - a * upper[i, i + 2] - b * upper[i + 1, i + 2]) / upper[i + 2, i + 2]
        d = x[i + 3] - a * upper[i, i + 3] - b * upper[i + 1, i + 3] - c * upper[i + 2, i + 3]
        d /= upper[i + 3, i + 3]
        x[i], x[i + 1], x[i + 2], x[i + 3] = a, b, c, d
        # Unsigned indices spare the test for negative ones, which would stop vectorisation.
        for k in range(np.uintp(i + 4), np.uintp(size)):
            x[k] -= (
                a * upper[i, k] + b * upper[i + 1, k] + c * upper[i + 2, k] + d * upper[i + 3, k]
            )
    for i in range(whole, size):
        x[i] /= upper[i, i]
        for j in range(i + 1, size):
            x[j] -= x[i] * upper[i, j]


@_inner
def _substitute_backward(upper: np.ndarray, x: np.ndarray, size: int) -> None:
    """x ← R⁻¹x, two rows at a time."""
    if size % 2:
        x[size - 1] /= upper[size - 1, size - 1]
    for i in range(size - size % 2 - 2, -1, -2):
        a, b = x[i], x[i + 1]
        for k in range(np.uintp(i + 2), np.uintp(size)):
            a -= upper[i, k] * x[k]
            b -= upper[i + 1, k] * x[k]
        x[i + 1] = b / upper[i + 1, i + 1]
        x[i] = (a - upper[i, i + 1] * x[i + 1]) / upper[i, i]


@_inner
def _drop(upper: np.ndarray, members: np.ndarray, size: int, place: int) -> None:
    """Take the member at `place` out of the factor, by Givens rotations."""
    one = np.uintp(1)
    for i in range(size):
        for k in range(np.uintp(max(place, i - 1)), np.uintp(size - 1)):
            upper[i, k] = upper[i, k + one]
    for i in range(place, size - 1):
        members[i] = members[i + 1]
        length = np.sqrt(upper[i, i] ** 2 + upper[i + 1, i] ** 2)
        cosine, sine = upper[i, i] / length, upper[i + 1, i] / length
        for k in range(np.uintp(i), np.uintp(size - 1)):
            above, below = upper[i, k], upper[i + 1, k]
            upper[i, k] = cosine * above + sine * below
            upper[i + 1, k] = cosine * below - sine * above


@_inner
def _add_product(
    hessian: np.ndarray, step: np.ndarray, total: np.ndarray, moved: np.ndarray
) -> None:
    """total += hessian @ step, reading only the rows that moved. `moved` is scratch."""
    count = 0
    for j in range(len(step)):
        moved[count] = j
        count += step[j] != 0
    for i in range(0, count - 3, 4):
        a, b, c, d = moved[i], moved[i + 1], moved[i + 2], moved[i + 3]
        sa, sb, sc, sd = step[a], step[b], step[c], step[d]
        for k in range(len(step)):
            total[k] += (
                sa * hessian[a, k] + sb * hessian[b, k] + sc * hessian[c, k] + sd * hessian[d, k]
            )
    for i in range(count - count % 4, count):
        a, sa = moved[i], step[moved[i]]
        for k in range(len(step)):
            total[k] += sa * hessian[a, k]


@_inner
def _minimise(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lam: float,
    factors: Factors,
    fit: int,
    tolerance: float,
) -> bool:
    """Move `coef`, and the quadratic's `gradient` with it, until no condition is off by more than
    `tolerance`. The factor must be empty or have every nonzero coefficient as a member."""
    upper, members, held = factors.upper[fit], factors.members[fit], factors.held[fit]
    size, m, work, inside = factors.size[fit], len(coef), factors.work, factors.marks
    sign, residual, moved, x = work[0], work[1], work[2], work[3]
    repeats = 0
    for turn in range(100 + 10 * m):
        if repeats > 4 + size // 8:  # the repeated solves have cost as much as a new factor
            size = repeats = 0
        for j in range(m):
            inside[j], moved[j] = 0, 0.0
        for k in range(size):
            inside[members[k]] = 1

        worst, worst_outside = 0.0, 0.0
        for j in range(m):
            residual[j] = 0.0
            if coef[j] != 0 or (l1[j] < np.inf and abs(gradient[j]) > lam * l1[j]):
                sign[j] = 1.0 if coef[j] > 0 or (coef[j] == 0 and gradient[j] < 0) else -1.0
                residual[j] = gradient[j] + lam * (l1[j] * sign[j] + l2[j] * coef[j])
                if not abs(residual[j]) < np.inf:
                    return False
                worst = max(worst, abs(residual[j]))
                if coef[j] == 0:
                    worst_outside = max(worst_outside, abs(residual[j]))
        if worst <= tolerance:
            factors.size[fit] = size
            return True

        # After a change of penalty the members move first: most violations go away with that.
        admit = turn > 0 or worst == worst_outside
        before = size
        for j in range(m):
            enters = admit and abs(residual[j]) > max(tolerance, 0.2 * worst_outside)
            if inside[j] or not (coef[j] != 0 or enters):
                continue
            for k in range(size):
                x[k] = hessian[j, members[k]]
            _substitute_forward(upper, x, size)
            pivot = hessian[j, j] + lam * l2[j]
            least = _LEAST_PIVOT * pivot + 1e-30
            for k in range(size):
                pivot -= x[k] ** 2
                upper[k, size] = x[k]
            if pivot < least and coef[j] == 0 and size > before > 0:
                continue  # a twin of a column just admitted
            held[j] = lam * l2[j] + max(least - pivot, 0.0)
            upper[size, size] = np.sqrt(max(pivot, least))
            members[size] = j
            size += 1

        # While the members are still changing, a rough solve is enough.
        enough = max(tolerance, 0.02 * worst) if turn == 0 or size > before else tolerance
        while size > 0:
            for k in range(size):
                x[k] = -residual[members[k]]
            _substitute_forward(upper, x, size)
            _substitute_backward(upper, x, size)
            length, leaver = 1.0, -1
            for k in range(size):
                j = members[k]
                if lam * l1[j] > 0 and x[k] * sign[j] < 0 and -coef[j] / x[k] <= length:
                    length, leaver = -coef[j] / x[k], k
            left = 0.0
            for k in range(size):
                j = members[k]
                step = -coef[j] if k == leaver else length * x[k]
                coef[j] += step
                moved[j] += step
                residual[j] = (1 - length) * residual[j] + (lam * l2[j] - held[j]) * step
                left = max(left, abs(residual[j]))
            if leaver >= 0:
                for k in range(size - 1, -1, -1):
                    j = members[k]
                    if lam * l1[j] > 0 and x[k] * sign[j] < 0 and coef[j] * sign[j] <= 0:
                        moved[j] -= coef[j]
                        coef[j] = 0.0
                        _drop(upper, members, size, k)
                        size -= 1
            elif left <= enough or repeats > 4 + size // 8:
                break
            else:
                repeats += 1
        _add_product(hessian, moved, gradient, inside)
    return False


@kernel(_nrt=False)
def follow_quadratic(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    factors: Factors,
    tolerance: float,
    out: np.ndarray,
) -> int:
    """Write the solution at each of `lams` to a row of `out`, and count those that converged.

    `coef` and `gradient` give the start, and are overwritten.
    """
    for i in range(len(lams)):
        if not _minimise(hessian, gradient, coef, l1, l2, lams[i], factors, np.intp(0), tolerance):
            return i
        for j in range(len(coef)):
            out[i, j] = coef[j]
    return len(lams)


class Iterates(NamedTuple):
    """Newton's method for several fits, one per row. Each has a quadratic model of its loss."""

    hessian: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    coef: np.ndarray  # the model's minimum
    slope: np.ndarray  # the model's gradient there
    anchor: np.ndarray  # the last point accepted
    anchor_slope: np.ndarray  # the true gradient there
    expected: np.ndarray  # the model's curvature along the step from anchor to coef


@kernel(fastmath=_SUMS, _nrt=False)
def newton_steps(
    state: Iterates,
    factors: Factors,
    fits: np.ndarray,
    gradients: np.ndarray,
    measured: bool,
    lam: float,
    tolerance: float,
    errors: np.ndarray,
) -> None:
    """Take a proximal Newton step in each of `fits`, from the `gradients` at their `coef`.

    A `measured` gradient also judges the last step: if the loss curved over twice as much as the
    model, that step overshot and is shortened instead. `errors` gets each fit's estimated distance
    to its solution, relative to its largest coefficient.
    """
    m = state.coef.shape[1]
    step, product, scratch = factors.work[0], factors.work[1], factors.marks
    for i in range(len(fits)):
        f = fits[i]
        coef, slope, anchor = state.coef[f], state.slope[f], state.anchor[f]
        ratio = 1.0
        if measured:
            actual, ridge = 0.0, 1e-18
            for j in range(m):
                actual += (gradients[i, j] - state.anchor_slope[f, j]) * (coef[j] - anchor[j])
                ridge += lam * state.l2[f, j] * (coef[j] - anchor[j]) ** 2
            if state.expected[f] > 0:
                ratio = (actual + ridge) / (state.expected[f] + ridge)
            if ratio > 2:
                share = max(0.1, 1 / ratio)
                for j in range(m):
                    coef[j] = anchor[j] + share * (coef[j] - anchor[j])
                state.expected[f] *= share
                factors.size[f], errors[i] = 0, np.inf
                continue
            for j in range(m):
                anchor[j], state.anchor_slope[f, j] = coef[j], gradients[i, j]
        for j in range(m):
            slope[j] = gradients[i, j]
        solved = _minimise(
            state.hessian[f], slope, coef, state.l1[f], state.l2[f], lam, factors, f, tolerance
        )
        largest, longest, expected = 1e-3, 0.0, 0.0
        for j in range(m):
            step[j], product[j] = coef[j] - anchor[j], slope[j] - gradients[i, j]
            longest = max(longest, abs(step[j]))
            if lam == 0 or state.l1[f, j] + state.l2[f, j] > 0:
                largest = max(largest, abs(coef[j]))
        if not measured:
            for j in range(m):
                product[j] = 0.0
            _add_product(state.hessian[f], step, product, scratch)
        for j in range(m):
            expected += step[j] * product[j]
        state.expected[f] = expected
        errors[i] = longest / (largest * min(max(ratio, 0.01), 1.0)) if solved else np.nan
