"""Gaussian fits from moments alone.

With the Gram matrix G = X'WX (p, p) and c = X'Wy (p,) of standardised columns, under weights that
sum to one, they minimise b'Gb/2 − c'b + lam·Σ (l1·|b| + l2·b²/2): by `active_set`.
"""

import numpy as np

from shrinkwood.penalized.solvers.active_set import CholeskyFactors


def gram_path(
    gram: np.ndarray,
    target: np.ndarray,
    start: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    lams: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Minimise b'·gram·b/2 − target'·b + lam·penalty: a row for each of `lams` that converges."""
    coef, factors = np.where(l1 < np.inf, start, 0.0), CholeskyFactors.empty(1, len(start))
    factors.renew(0, gram, coef, lams[0] * l2)
    return factors.follow(gram, target, coef, l1, l2, lams, tolerance)
