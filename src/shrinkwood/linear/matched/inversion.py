"""The conditional likelihood of one large set, in a time that is linear in its rows.

Draw each row independently, with the chance p = 1 - q = expit(η + a). Given their count K, the
subsets have the law that is wanted, whatever a. Where Σ p = k, the count has a variance
σ² = Σ pq about k, and its characteristic function φ(t) = Π (q + p exp(it)) gives

    P(K = k) = mean of φ(t) exp(-ikt), over t = 2πj/M.

That also counts K = k ± M, which is lost in rounding once M is some 9σ; and so are all but about
15 of the terms. The subset's moments are the same mean of the derivatives of φ in η.
"""

import numpy as np
from scipy.special import expit, logit

_NEGLIGIBLE = 37.0  # exp(-37) is below the rounding of 1


def condition_on_count(
    count: int, eta: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """As `condition_on_counts`: the mean total, the log of the sum, and the total's covariance."""
    from scipy.optimize import brentq

    even = logit(count / len(eta))
    bracket = even - eta.max() - 1, even - eta.min() + 1
    shift = brentq(lambda a: expit(eta + a).sum() - count, *bracket, xtol=1e-3, maxiter=2000)
    p, q = expit(eta + shift), expit(-eta - shift)
    # Bernstein's bound on the tails. An odd M avoids t = π, where q + p exp(it) may be 0.
    n_angles = int(2 * _NEGLIGIBLE / 3 + np.sqrt(2 * _NEGLIGIBLE * (p @ q))) | 1
    angles = 2 * np.pi * np.arange(1, n_angles // 2 + 1) / n_angles
    angles = angles[(p @ q) * (1 - np.cos(angles)) < _NEGLIGIBLE]

    # The sums start with the term of t = 0; each other stands for its conjugate too.
    mass, variances = 1.0, p * q
    drift, products = np.zeros(columns.shape[1]), np.zeros((columns.shape[1],) * 2)
    for angle in angles:
        turn = np.exp(1j * angle)
        factors = q + p * turn
        term, ratios = 2 * factors.prod() * np.exp(-1j * count * angle), p * q / factors
        moved = (turn - 1) * (ratios.real @ columns + 1j * (ratios.imag @ columns))
        mass += term.real
        variances += (term * turn * ratios / factors).real
        drift += (term * moved).real
        products += (term * np.outer(moved, moved)).real
    drift /= mass
    covariance = ((columns.T * variances) @ columns + products) / mass - np.outer(drift, drift)
    log_sum = np.logaddexp(0, eta + shift).sum() - count * shift + np.log(mass / n_angles)
    return p @ columns + drift, float(log_sum), covariance
