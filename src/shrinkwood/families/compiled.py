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

# The tiles of `add_gradients`: its blocks of rows, their strips, and the fits taken at once.
BLOCK, STRIP, FITS_PER_TILE = 128, 2 * LANES, 3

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

    values: np.ndarray  # then strips × columns × rows of a strip, flat; an even number of columns
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray


@kernel(fastmath={"contract"}, allocates=False)
def add_gradients(
    code: int,
    coefs: np.ndarray,
    fits: np.ndarray,
    eta: np.ndarray,
    curvature: np.ndarray,
    totals: np.ndarray,
    tiles: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Add the gradient at each row of `coefs` to `totals`, which is coefs × (columns · lanes).

    Both matrix products use a block while it is in the cache, which BLAS cannot do, and which
    makes this three times faster. `coefs` is padded to a multiple of `FITS_PER_TILE` rows; `eta`
    and `curvature` are scratch, and the last four arrays are those of `Tiled`.
    """
    count, m = coefs.shape
    coef, etas, sums = as_pointer(coefs), as_pointer(eta), as_pointer(totals)
    for block in range(len(tiles)):
        values, offset = as_pointer(tiles)[block], as_pointer(offsets)[block]
        for i in range(0, BLOCK, STRIP):
            for f in range(0, count, FITS_PER_TILE):
                a0, a1 = b0, b1 = c0, c1 = _load_pair(offset, i)
                for j in range(m):
                    x0, x1 = _load_pair(values, i * m + j * STRIP)
                    a, b, c = (
                        broadcast(coef[f][j]),
                        broadcast(coef[f + 1][j]),
                        broadcast(coef[f + 2][j]),
                    )
                    a0, b0, c0 = a0 + x0 * a, b0 + x0 * b, c0 + x0 * c
                    a1, b1, c1 = a1 + x1 * a, b1 + x1 * b, c1 + x1 * c
                _store_pair(etas[f], i, a0, a1)
                _store_pair(etas[f + 1], i, b0, b1)
                _store_pair(etas[f + 2], i, c0, c1)

        differentiate(code, eta, y[block], weights[block], fits, curvature)

        for j in range(0, m, 2):
            for f in range(0, count, FITS_PER_TILE):
                a0, a1 = _load_pair(sums[f], j * LANES)
                b0, b1 = _load_pair(sums[f + 1], j * LANES)
                c0, c1 = _load_pair(sums[f + 2], j * LANES)
                for i in range(0, BLOCK, LANES):
                    cell = (i - i % STRIP) * m + j * STRIP + i % STRIP
                    x0, x1 = load(values, cell), load(values, cell + STRIP)
                    a, b, c = load(etas[f], i), load(etas[f + 1], i), load(etas[f + 2], i)
                    a0, b0, c0 = a0 + x0 * a, b0 + x0 * b, c0 + x0 * c
                    a1, b1, c1 = a1 + x1 * a, b1 + x1 * b, c1 + x1 * c
                _store_pair(sums[f], j * LANES, a0, a1)
                _store_pair(sums[f + 1], j * LANES, b0, b1)
                _store_pair(sums[f + 2], j * LANES, c0, c1)


@inline
def _load_pair(vector: Pointer, position: int) -> tuple[Any, Any]:
    return load(vector, position), load(vector, position + LANES)


@inline
def _store_pair(vector: Pointer, position: int, first: Any, second: Any) -> None:
    store(vector, position, first)
    store(vector, position + LANES, second)
