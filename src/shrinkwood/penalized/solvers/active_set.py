"""Exact minimisation of a quadratic plus the penalty, by an active-set method.

For a Hessian H (m, m), the gradient g (m,) at b₀, and weights l1 and l2 (m,), it minimises

    g'(b − b₀) + (b − b₀)'H(b − b₀)/2 + lam·Σ (l1·|b| + l2·b²/2).

The method is that of Osborne, Presnell and Turlach (2000). With g kept at the current b, the
`members` of the active set A hold their signs s and move along

    d = −(H_AA + lam·diag(l2_A))⁻¹ (g + lam·(l1·s + l2·b))_A.

The step stops at the first that reaches zero, which is dropped. Then the columns that break the KKT
condition |g| ≤ lam·l1 enter. The Cholesky factor is updated, so correlation costs nothing.

The factor is of H_AA plus `factored_ridge` on the diagonal: the ridge term when a member entered,
or a little more if it was aliased with the others. Iterative refinement makes up the difference,
so one factor serves several penalties and duplicated columns need no special case.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline, noinline

_SUMS = {"reassoc", "contract"}
_LEAST_PIVOT = 1e-11


class CholeskyFactors(NamedTuple):
    """One Cholesky factor per fit, with its members in order. A size of 0 asks for a new one."""

    upper: np.ndarray
    members: np.ndarray
    factored_ridge: np.ndarray
    size: np.ndarray
    work: np.ndarray  # scratch, as are the next
    is_member: np.ndarray

    @staticmethod
    def empty(fits: int, m: int) -> "CholeskyFactors":
        members, size = np.empty((fits, m), np.intp), np.zeros(fits, np.intp)
        scratch = np.empty((4, m)), np.empty(m, np.intp)
        return CholeskyFactors(np.empty((fits, m, m)), members, np.empty((fits, m)), size, *scratch)

    def renew(self, fit: int, hessian: np.ndarray, coef: np.ndarray, ridge: np.ndarray) -> None:
        """Start a fit's factor again. LAPACK makes a large one, unless its columns are aliased."""
        self.size[fit] = 0
        members = coef.nonzero()[0]
        if (size := len(members)) < 200:
            return
        block = hessian.take(members, axis=0).take(members, axis=1)
        block.flat[:: size + 1] += ridge[members]
        try:
            upper = np.linalg.cholesky(block.T).T
        except np.linalg.LinAlgError:
            return
        if (upper.diagonal() ** 2 > _LEAST_PIVOT * block.diagonal()).all():
            self.upper[fit, :size, :size], self.members[fit, :size] = upper, members
            self.factored_ridge[fit, : len(ridge)], self.size[fit] = ridge, size

    def follow(
        self,
        gram: np.ndarray,
        target: np.ndarray,
        coef: np.ndarray,
        l1: np.ndarray,
        l2: np.ndarray,
        lams: np.ndarray,
        tolerance: float,
    ) -> np.ndarray:
        """The first fit's solutions from `coef`, which moves. `gram` may have room to spare."""
        m = len(coef)
        out = np.empty((len(lams), m))
        one_fit = (array[None] for array in (gram, gram[:m, :m] @ coef - target, coef, l1, l2))
        return out[: minimise(np.zeros(1, np.intp), lams, tolerance, out, *one_fit, *self)]


@noinline
def _substitute_forward(upper: Pointer, x: Pointer, size: int) -> None:
    """x ← R⁻ᵀx, four rows at a time so that x is read and written a quarter as often."""
    n_unrolled = size - size % 4
    for i in range(0, n_unrolled, 4):
        p, q, r, s = upper[i], upper[i + 1], upper[i + 2], upper[i + 3]
        a = x[i] / p[i]
        b = (x[i + 1] - a * p[i + 1]) / q[i + 1]
        c = (x[i + 2] - a * p[i + 2] - b * q[i + 2]) / r[i + 2]
        d = (x[i + 3] - a * p[i + 3] - b * q[i + 3] - c * r[i + 3]) / s[i + 3]
        x[i], x[i + 1], x[i + 2], x[i + 3] = a, b, c, d
        for k in range(i + 4, size):
            x[k] -= a * p[k] + b * q[k] + c * r[k] + d * s[k]
    for i in range(n_unrolled, size):
        dot = 0.0
        for k in range(n_unrolled, i):
            dot += x[k] * upper[k][i]
        x[i] = (x[i] - dot) / upper[i][i]


@inline
def _substitute_backward(upper: Pointer, x: Pointer, size: int) -> None:
    """x ← R⁻¹x, two rows at a time."""
    if size % 2:
        x[size - 1] /= upper[size - 1][size - 1]
    for i in range(size - size % 2 - 2, -1, -2):
        p, q, a, b = upper[i], upper[i + 1], 0.0, 0.0
        for k in range(i + 2, size):
            a += p[k] * x[k]
            b += q[k] * x[k]
        x[i + 1] = (x[i + 1] - b) / q[i + 1]
        x[i] = (x[i] - a - p[i + 1] * x[i + 1]) / p[i]


@inline
def _drop(upper: Pointer, members: Pointer, size: int, place: int) -> None:
    """Take the member at `place` out of the factor, by Givens rotations."""
    for i in range(size):
        row = upper[i]
        for k in range(place if i <= place else i - 1, size - 1):
            row[k] = row[k + 1]
    for i in range(place, size - 1):
        members[i] = members[i + 1]
        p, q = upper[i], upper[i + 1]
        length = math.sqrt(p[i] * p[i] + q[i] * q[i])
        cosine, sine = p[i] / length, q[i] / length
        for k in range(i, size - 1):
            p[k], q[k] = cosine * p[k] + sine * q[k], cosine * q[k] - sine * p[k]


@inline
def _add_product(hessian: Pointer, x: Pointer, total: Pointer, m: int, used: Pointer) -> None:
    """total += hessian @ x, reading only the rows where x is not zero. `used` is scratch."""
    count = 0
    for j in range(m):
        used[count] = j
        count += x[j] != 0
    for i in range(0, count, 4):
        # Past the end, the first of the four rows stands in, with no weight.
        first = used[i]
        second = used[i + 1] if i + 1 < count else first
        third = used[i + 2] if i + 2 < count else first
        fourth = used[i + 3] if i + 3 < count else first
        p, q, r, s = hessian[first], hessian[second], hessian[third], hessian[fourth]
        a, b = x[first], x[second] * (second != first)
        c, d = x[third] * (third != first), x[fourth] * (fourth != first)
        for k in range(m):
            total[k] += a * p[k] + b * q[k] + c * r[k] + d * s[k]


@inline
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@inline
def _minimise(
    m: int,
    quadratic: tuple[Pointer, ...],
    lam: float,
    factor: tuple[Pointer, ...],
    size: int,
    scratch: tuple[Pointer, ...],
    tolerance: float,
) -> int:
    """Solve one problem of `minimise`. Returns the new size of its factor, or -1 on failure."""
    hessian, gradient, coef, l1, l2 = quadratic
    upper, members, factored_ridge = factor
    work, is_active = scratch
    sign, kkt_residual, total_step, x = work[0], work[1], work[2], work[3]
    refinements = 0
    for iteration in range(100 + 10 * m):
        if refinements > 4 + size // 8:  # the refinements have cost as much as a new factor
            size = refinements = 0
        for j in range(m):
            is_active[j], total_step[j] = 0, 0.0
        for k in range(size):
            is_active[members[k]] = 1

        violation, inactive_violation = 0.0, 0.0
        for j in range(m):
            kkt_residual[j] = 0.0
            if coef[j] != 0 or (l1[j] < np.inf and abs(gradient[j]) > lam * l1[j]):
                sign[j] = 1.0 if coef[j] > 0 or (coef[j] == 0 and gradient[j] < 0) else -1.0
                kkt_residual[j] = gradient[j] + lam * (l1[j] * sign[j] + l2[j] * coef[j])
                if not abs(kkt_residual[j]) < np.inf:
                    return -1
                violation = _larger(violation, abs(kkt_residual[j]))
                if coef[j] == 0:
                    inactive_violation = _larger(inactive_violation, abs(kkt_residual[j]))
        if violation <= tolerance:
            return size

        # After a change of penalty the members move first: most violations go away with that.
        admit = iteration > 0 or violation == inactive_violation
        before, n_entering = size, 0
        # A new factor takes the nonzero coefficients in a first pass, as they cannot be refused.
        for place in range(m if size else 0, 2 * m):
            j = place if place < m else place - m
            enters = admit and abs(kkt_residual[j]) > _larger(tolerance, 0.2 * inactive_violation)
            if is_active[j] or not (coef[j] != 0 or (enters and place >= m)):
                continue
            for k in range(size):
                x[k] = hessian[j][members[k]]
            _substitute_forward(upper, x, size)
            pivot = hessian[j][j] + lam * l2[j]
            least = _LEAST_PIVOT * pivot + 1e-30
            explained = 0.0
            for k in range(size):
                explained += x[k] * x[k]
                upper[k][size] = x[k]
            pivot -= explained
            if pivot < least and coef[j] == 0 and n_entering:
                continue  # one aliased column at a time: each tiny pivot magnifies the round-off
            factored_ridge[j] = lam * l2[j] + _larger(least - pivot, 0.0)
            upper[size][size] = math.sqrt(_larger(pivot, least))
            members[size], is_active[j] = j, 1
            size += 1
            n_entering += coef[j] == 0

        # While the members are still changing, a rough solve is enough.
        inner_tolerance = (
            _larger(tolerance, 0.02 * violation) if iteration == 0 or size > before else tolerance
        )
        while size > 0:
            for k in range(size):
                x[k] = -kkt_residual[members[k]]
            _substitute_forward(upper, x, size)
            _substitute_backward(upper, x, size)
            length, leaving = 1.0, -1
            for k in range(size):
                j = members[k]
                if lam * l1[j] > 0 and x[k] * sign[j] < 0 and -coef[j] / x[k] <= length:
                    length, leaving = -coef[j] / x[k], k
            max_residual = 0.0
            for k in range(size):
                j = members[k]
                change = -coef[j] if k == leaving else length * x[k]
                coef[j] += change
                total_step[j] += change
                kkt_residual[j] = (1 - length) * kkt_residual[j] + (
                    lam * l2[j] - factored_ridge[j]
                ) * change
                max_residual = _larger(max_residual, abs(kkt_residual[j]))
            if leaving >= 0:
                for k in range(size - 1, -1, -1):
                    j = members[k]
                    if lam * l1[j] > 0 and x[k] * sign[j] < 0 and coef[j] * sign[j] <= 0:
                        total_step[j] -= coef[j]
                        coef[j] = 0.0
                        _drop(upper, members, size, k)
                        size -= 1
            elif max_residual <= inner_tolerance or refinements > 4 + size // 8:
                break
            else:
                refinements += 1
        _add_product(hessian, total_step, gradient, m, is_active)
    return -1


@kernel(fastmath=_SUMS, allocates=False)
def minimise(
    fits: np.ndarray,
    lams: np.ndarray,
    tolerance: float,
    out: np.ndarray,
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    upper: np.ndarray,
    members: np.ndarray,
    factored_ridge: np.ndarray,
    size: np.ndarray,
    work: np.ndarray,
    is_member: np.ndarray,
) -> int:
    """Solve each of `fits` at each of `lams`, until no KKT violation exceeds `tolerance`.

    The arrays from `hessian` on have a row per fit, and end with those of `CholeskyFactors`.
    `gradient` is the quadratic's at `coef`, and both are moved. A factor must be empty or have
    every nonzero coefficient as a member. `out` gets the last fit's solutions. Returns how many of
    `lams` converged.
    """
    m, scratch = coef.shape[1], (as_pointer(work), as_pointer(is_member))
    for i in range(len(lams)):
        for place in range(len(fits)):
            f, sizes = as_pointer(fits)[place], as_pointer(size)
            fit_coef = as_pointer(coef)[f]
            quadratic = (
                as_pointer(hessian[f]),
                as_pointer(gradient)[f],
                fit_coef,
                as_pointer(l1)[f],
                as_pointer(l2)[f],
            )
            factor = as_pointer(upper[f]), as_pointer(members)[f], as_pointer(factored_ridge)[f]
            sizes[f] = _minimise(
                m, quadratic, as_pointer(lams)[i], factor, sizes[f], scratch, tolerance
            )
            if sizes[f] < 0:
                return i
            for j in range(m):
                as_pointer(out)[i][j] = fit_coef[j]
    return len(lams)
