"""Gradients and curvatures of each family's loss in the linear predictor, for many fits at once.

The solvers ask for these thousands of times, so the commonest families have them compiled. Any
other goes through its NumPy methods, which are also the reference of these in the tests. Probit
curvature is observed, not expected, so that Newton's method converges quadratically.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.families.classes import Logit, Multinomial, Probit
from shrinkwood.families.family import Family
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.families.poisson import Poisson
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline
from shrinkwood.runtime.jit.simd import LANES, broadcast, load, store

_GAUSSIAN, _LOGIT, _PROBIT, _POISSON, _MULTINOMIAL = range(5)
_CODES: dict[type[Family], int] = {
    Gaussian: _GAUSSIAN,
    Logit: _LOGIT,
    Probit: _PROBIT,
    Poisson: _POISSON,
    Multinomial: _MULTINOMIAL,
}

# The tiles of `add_gradients`: its blocks of rows, their strips of one float32 vector, and the fits
# taken at once, whose running sums fill the registers of AVX2.
BLOCK, STRIP, FITS_PER_TILE = 128, 2 * LANES, 6

_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ROOT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


def kernel_code(family: Family) -> int | None:
    """What names `family` to the kernels. A subclass has none, since they would ignore its code."""
    return _CODES.get(type(family))


@inline
def _exp(x: float) -> float:
    """exp within ±64, as exp(x/256)²⁵⁶. Unlike the C library's, loops over it are vectorised."""
    x = 64.0 if x > 64 else (-64.0 if x < -64 else x)
    value = 0.0
    for term in _TAYLOR:
        value = value * (x * (1 / 256)) + term
    for _ in range(8):
        value *= value
    return value


@kernel(fastmath={"contract"}, allocates=False)
def differentiate(
    code: int,
    eta: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    fits: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Overwrite `eta`, a row per fit and predictor, with the weighted gradient of the loss.

    `y` has a row per predictor, and `fits` names rows of `weights`. `curvature` gets the last fit's
    unweighted curvatures, or its probabilities if multinomial, and has two more rows of scratch.
    """
    classes, n = y.shape
    etas, ys, curvatures = as_pointer(eta), as_pointer(y), as_pointer(curvature)
    for f in range(len(fits)):
        row, weight = etas[f * classes], as_pointer(weights)[fits[f]]
        target, hessian = ys[0], curvatures[0]
        if code == _GAUSSIAN:
            for i in range(n):
                row[i], hessian[i] = weight[i] * (row[i] - target[i]), 1.0
        elif code == _LOGIT:
            for i in range(n):
                odds = _exp(row[i])
                failure = 1 / (1 + odds)
                row[i] = weight[i] * failure * (odds * (1 - target[i]) - target[i])
                hessian[i] = odds * failure * failure
        elif code == _POISSON:
            for i in range(n):
                mean = _exp(row[i])
                row[i], hessian[i] = weight[i] * (mean - target[i]), mean
        elif code == _PROBIT:
            for i in range(n):
                z = 30.0 if row[i] > 30 else (-30.0 if row[i] < -30 else row[i])
                density = _NORMAL_PEAK * math.exp(-z * z / 2)
                tail = math.erfc(abs(z) * _ROOT_HALF) / 2
                success_mills = density / (tail if z < 0 else 1 - tail)
                failure_mills = density / (1 - tail if z < 0 else tail)
                row[i] = weight[i] * ((1 - target[i]) * failure_mills - target[i] * success_mills)
                hessian[i] = target[i] * success_mills * (success_mills + z) + (
                    1 - target[i]
                ) * failure_mills * (failure_mills - z)
        else:
            largest, total = curvatures[classes], curvatures[classes + 1]
            for k in range(classes):
                row = etas[f * classes + k]
                for i in range(n):
                    largest[i] = row[i] if k == 0 or row[i] > largest[i] else largest[i]
            for k in range(classes):
                row = etas[f * classes + k]
                for i in range(n):
                    row[i] = _exp(row[i] - largest[i])
                    total[i] = row[i] + (total[i] if k else 0.0)
            for k in range(classes):
                row, target, hessian = etas[f * classes + k], ys[k], curvatures[k]
                for i in range(n):
                    hessian[i] = row[i] / total[i]
                    row[i] = weight[i] * (hessian[i] - target[i])


class Tiled(NamedTuple):
    """Rows cut into blocks, padded with rows of no weight. The first axis counts blocks."""

    values: np.ndarray  # in float32: then strips × columns × rows of a strip, flat
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


@kernel(fastmath={"contract"}, allocates=False)
def add_gradients(
    code: int,
    coefs: np.ndarray,
    intercepts: np.ndarray,
    in_use: np.ndarray,
    fits: np.ndarray,
    rounded: np.ndarray,
    eta: np.ndarray,
    curvature: np.ndarray,
    totals: np.ndarray,
    tiles: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Add the gradient at each row of `coefs` to `totals`, which is coefs × (columns · strip).

    Both matrix products use a block while it is in the cache, which BLAS cannot do. They are in
    float32, and the first reads only the columns `in_use`; the `intercepts` keep all their digits.
    `coefs` is padded to a multiple of `FITS_PER_TILE` rows. `rounded`, `eta` and `curvature` are
    scratch, and the last four arrays are those of `Tiled`.
    """
    count, m = coefs.shape
    coef, rows, sums = as_pointer(coefs), as_pointer(rounded), as_pointer(totals)
    zero = broadcast(np.float32(0))
    for block in range(len(tiles)):
        values, offset = as_pointer(tiles)[block], as_pointer(offsets)[block]
        for i in range(0, BLOCK, STRIP):
            for k in range(0, count, FITS_PER_TILE):
                a = b = c = d = e = f = zero
                for place in range(len(in_use)):
                    j = as_pointer(in_use)[place]
                    x = load(values, i * m + j * STRIP)
                    a, b, c = a + x * coef[k][j], b + x * coef[k + 1][j], c + x * coef[k + 2][j]
                    d, e, f = d + x * coef[k + 3][j], e + x * coef[k + 4][j], f + x * coef[k + 5][j]
                _store_six(rows, k, i, (a, b, c, d, e, f))

        for k in range(len(intercepts)):
            for i in range(BLOCK):
                as_pointer(eta)[k][i] = rows[k][i] + offset[i] + as_pointer(intercepts)[k]
        differentiate(code, eta, y[block], weights[block], fits, curvature)
        for k in range(len(intercepts)):
            for i in range(BLOCK):
                rows[k][i] = as_pointer(eta)[k][i]

        for k in range(0, count, FITS_PER_TILE):
            for j in range(0, m * STRIP, STRIP):
                a, b, c = load(sums[k], j), load(sums[k + 1], j), load(sums[k + 2], j)
                d, e, f = load(sums[k + 3], j), load(sums[k + 4], j), load(sums[k + 5], j)
                for i in range(0, BLOCK, STRIP):
                    x = load(values, i * m + j)
                    a, b = a + x * load(rows[k], i), b + x * load(rows[k + 1], i)
                    c, d = c + x * load(rows[k + 2], i), d + x * load(rows[k + 3], i)
                    e, f = e + x * load(rows[k + 4], i), f + x * load(rows[k + 5], i)
                _store_six(sums, k, j, (a, b, c, d, e, f))


@inline
def _store_six(rows: Pointer, first: int, position: int, vectors: tuple[Any, ...]) -> None:
    a, b, c, d, e, f = vectors
    store(rows[first], position, a)
    store(rows[first + 1], position, b)
    store(rows[first + 2], position, c)
    store(rows[first + 3], position, d)
    store(rows[first + 4], position, e)
    store(rows[first + 5], position, f)
