"""What boosting needs of a family: where to start, and how its scores become predictions.

The derivatives, which are compiled, are in `boosting_kernels`, under each loss's `code`.
"""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import deferred

SQUARED, POISSON, LOGISTIC = range(3)


class InitialFit(NamedTuple):
    """The model before any tree. It has one output, or one per class."""

    baseline: np.ndarray  # the best constant score of each output
    y: np.ndarray  # the response that the kernels read
    fit: np.ndarray  # outputs by rows, or by 1: the score, or its exponential for a log link
    hessian: float  # of a typical row, where Newton's steps need a penalty; otherwise 0


class BoostingLoss:
    name: ClassVar[str]
    """As the `loss` setting spells it."""
    label: ClassVar[str]
    code: ClassVar[int]
    is_additive: ClassVar[bool] = False
    """A tree adds to the fit, and every Hessian is 1. Otherwise a tree multiplies the fit."""

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        raise NotImplementedError

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Means, or one probability per class, from rows by outputs."""
        raise NotImplementedError


class SquaredLoss(BoostingLoss):
    name, label, code = "squared", deferred("mean squared error"), SQUARED
    is_additive = True

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        y = y if offset is None else y - offset
        baseline = np.array([np.average(y, weights=weights)])
        return InitialFit(baseline, y - baseline, np.zeros((1, 1)), 0.0)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]


class PoissonLoss(BoostingLoss):
    name, label, code = "poisson", deferred("mean deviance"), POISSON

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        max_offset = 0.0 if offset is None else offset.max()
        if offset is not None and max_offset - offset.min() > 100:
            raise ShrinkwoodError(
                "The offset spans {top:,.0f}, but for counts it is on the log scale. Write"
                " offset(log(exposure)).",
                top=max_offset - offset.min(),
            )
        exposure = np.ones(len(y)) if offset is None else np.exp(offset - max_offset)
        rate = max(np.sum(weights * y) / np.sum(weights * exposure), 1e-50)
        hessian = min(np.average(y, weights=weights), 0.25)
        return InitialFit(np.log([rate]) - max_offset, y, rate * exposure[None], hessian)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores[:, 0])


class LogisticLoss(BoostingLoss):
    """Two classes have one output, the log-odds of the second."""

    name, label, code = "logistic", deferred("log loss"), LOGISTIC

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        shares = np.bincount(y.astype(np.intp), weights) / weights.sum()
        odds = shares[1:] / shares[0] if len(shares) == 2 else shares
        return InitialFit(np.log(odds), y, odds[:, None], np.mean(shares * (1 - shares)))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)
