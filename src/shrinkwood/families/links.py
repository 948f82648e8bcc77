"""Link functions: from a mean to the linear predictor `eta`, and back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

_LARGEST_LOG = 700.0  # exp overflows just above


class Link(NamedTuple):
    """`inverse_derivative` is dμ/dη. The values of `inverse` are all above 0 if `is_positive`.

    If it `is_multiplicative`, adding to `eta` multiplies the mean, as an exposure does.
    """

    function: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]
    inverse_derivative: Callable[[np.ndarray], np.ndarray]
    is_positive: bool = True
    is_multiplicative: bool = False


def _exp(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(eta, _LARGEST_LOG))


def _expit(eta: np.ndarray) -> np.ndarray:
    return 1 / (1 + _exp(-eta))  # NumPy's vectorised exp is several times faster than SciPy's expit


IDENTITY = Link(lambda mean: mean, lambda eta: eta, np.ones_like, is_positive=False)
LOG = Link(np.log, _exp, _exp, is_multiplicative=True)
LOGIT = Link(special.logit, _expit, lambda eta: (mean := _expit(eta)) * (1 - mean))
PROBIT = Link(special.ndtri, special.ndtr, lambda eta: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi))
