"""Response families: what a linear predictor `eta` means, and how well it fits.

Arguments broadcast. For "multinomial", `y` holds class codes and the last axis of `eta` has one
entry per class.
"""

import numpy as np
from scipy import special

from shrinkwood.design.response import Task

TASKS: dict[str, Task] = {
    "gaussian": "regression",
    "logit": "classification",
    "probit": "classification",
    "poisson": "count",
    "multinomial": "classification",
}
BINARY = ("logit", "probit")
_LARGEST_LOG = 700.0  # exp overflows just above


def link(family: str, mean: np.ndarray) -> np.ndarray:
    if family == "gaussian":
        return mean
    if family in BINARY:
        return special.logit(mean) if family == "logit" else special.ndtri(mean)
    return np.log(mean)


def mean_of(family: str, eta: np.ndarray) -> np.ndarray:
    """The inverse link."""
    if family == "gaussian":
        return eta
    if family == "logit":  # NumPy's vectorised exp is several times faster than expit
        return 1 / (1 + np.exp(np.minimum(-eta, _LARGEST_LOG)))
    if family == "probit":
        return special.ndtr(eta)
    if family == "poisson":
        return np.exp(np.minimum(eta, _LARGEST_LOG))
    return special.softmax(eta, axis=-1)


def predictions(family: str, eta: np.ndarray) -> np.ndarray:
    """What `_predict` returns: means, or one probability column per class."""
    mean = mean_of(family, eta)
    return np.stack([1 - mean, mean], axis=-1) if family in BINARY else mean


def deviance(family: str, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Each row's deviance, computed from `eta` so that it stays exact in the tails."""
    if family == "gaussian":
        return (y - eta) ** 2
    if family == "poisson":
        return 2 * (special.xlogy(y, y) - y * eta - y + mean_of(family, eta))
    if family == "multinomial":
        own = y[..., None] == np.arange(eta.shape[-1])
        shifted = eta - eta.max(axis=-1, keepdims=True)  # thrice as fast as SciPy's logsumexp
        return 2 * (np.log(np.exp(shifted).sum(axis=-1)) - (own * shifted).sum(axis=-1))
    margin = (2 * y - 1) * eta
    if family == "probit":
        return -2 * special.log_ndtr(margin)
    return 2 * (np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0))


def score_and_information(
    family: str, y: np.ndarray, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood's slope in `eta`, and its expected curvature (multinomial: diagonal)."""
    if family == "probit":
        log_density = -(eta**2 + np.log(2 * np.pi)) / 2
        below = np.exp(log_density - special.log_ndtr(eta))
        above = np.exp(log_density - special.log_ndtr(-eta))
        return y * below - (1 - y) * above, below * above
    mean = mean_of(family, eta)
    if family == "gaussian":
        return y - mean, np.ones_like(mean)
    if family == "poisson":
        return y - mean, mean
    if family == "multinomial":
        y = y[..., None] == np.arange(eta.shape[-1])
    return y - mean, mean * (1 - mean)
