"""Cox's partial likelihood as a `Loss`. It has no intercept, which the solvers must hold still."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkwood.numerics.risk_sets import RiskSets
from shrinkwood.numerics.risk_sweeps import sweep
from shrinkwood.penalized.solvers.loss import Loss, weighted_gram

_MOST_DENSE_CELLS = 20_000_000


@dataclass(frozen=True, kw_only=True)
class PartialLoss(Loss):
    """`y` holds the events. One sorting of the times, `sets`, serves every fit and every step."""

    sets: RiskSets
    counts: np.ndarray | None
    efron: bool

    def _on(self, rows: slice, fit: int) -> "PartialLoss":
        return replace(self, weights=self.weights[fit, None])

    def derivatives(
        self, eta: np.ndarray, fits: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected events bound the curvature from above, so steps made of them are safe."""
        weights = self.weights[:1] if fits is None else self.weights[fits]
        flat = eta.reshape(-1, eta.shape[-1])
        with np.errstate(all="ignore"):  # the solvers shorten a step whose gradients are not finite
            expected = sweep(self.sets, flat, weights, efron=self.efron, counts=self.counts)[0]
            return (weights * (expected - self.y)).reshape(eta.shape), expected[-1:]

    @cached_property
    def _by_row(self) -> np.ndarray | None:
        """None for sparse columns that would take too much room in full."""
        if isinstance(self.values, np.ndarray):
            return np.ascontiguousarray(self.values.T)
        is_small = math.prod(self.values.shape) <= _MOST_DENSE_CELLS
        return self.values.T.toarray(order="C") if is_small else None

    def hessian(self, coef: np.ndarray, fit: int) -> np.ndarray:
        eta = self.predictor(coef.ravel())
        risks = self.sets.at(eta, self.weights[fit], efron=self.efron, counts=self.counts)
        expected = risks.weights * risks.expected
        if self._by_row is None:  # an upper bound, which costs steps and not accuracy
            return weighted_gram(self.values, expected)
        hessian = risks.information(self._by_row)
        hessian[0], hessian[:, 0] = 0, 0
        hessian[0, 0] = expected.sum()  # the scale of the solvers' tolerances
        return hessian

    def hessians_without(
        self, coef: np.ndarray, held_out: list[slice], fits: np.ndarray
    ) -> np.ndarray:
        """That of all the rows stands for each fold's, since risk sets cannot be cut in parts."""
        return self.hessian(coef, 0)[None].repeat(len(fits), axis=0)
