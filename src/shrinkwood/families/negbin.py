"""Counts that vary more than Poisson's: a variance of mean + mean² / theta."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.special import betaln, digamma, xlogy

from shrinkwood.families.family import ByRow, Family
from shrinkwood.families.links import LOG
from shrinkwood.language import deferred

# In multiples of the mean count, above which no table can tell the variance from Poisson's.
_LARGEST_THETA = 1e5
_SMALLEST_THETA = 1e-8


@dataclass(frozen=True)
class NegativeBinomial(Family):
    name, task, link = "negbin", "count", LOG
    ratio_name = deferred("Rate ratio")
    _title = deferred("Negative binomial regression")

    theta: float = 1.0

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean + mean**2 / self.theta

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        theta, mean = self.theta, np.maximum(mean, 1e-300)
        excess = np.log1p(y / theta) - np.log1p(mean / theta)
        return 2 * (xlogy(y, y) - y * np.log(mean) - (y + theta) * excess)

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        theta = self.theta
        log_binomial = -np.log(y + theta) - betaln(y + 1, theta)
        return log_binomial + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(eta)
        share = self.theta / (self.theta + mean)
        return (y - mean) * share, mean * share

    def observed_information(self, y: np.ndarray, eta: np.ndarray, score: np.ndarray) -> np.ndarray:
        theta, mean = self.theta, self.mean(eta)
        return mean / (theta + mean) * (theta + y) * (theta / (theta + mean))

    def refitted(self, total: Callable[[ByRow], float]) -> Self:
        """Theta by maximum likelihood. Counts that are not overdispersed get the largest.

        It solves Σ w [ψ(y + θ) - ψ(θ) - log(1 + μ/θ) + (μ - y) / (μ + θ)] = 0 in log θ, by Brent's
        method, once steps that triple from the current θ have bracketed the root.
        """
        from scipy.optimize import brentq

        weight = total(lambda y, eta: np.ones(len(y)))

        @cache
        def theta_score(log_theta: float) -> float:
            theta = np.exp(log_theta)

            def by_row(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
                mean = self.mean(eta)
                digammas = digamma(y + theta) - digamma(theta)
                return digammas - np.log1p(mean / theta) + (mean - y) / (mean + theta)

            return float(theta * total(by_row) / weight)

        near = float(np.log(self.theta))
        if abs(theta_score(near)) < 1e-11 + 1e-14 * self.theta:  # the rounding of the digammas
            return self
        largest = _LARGEST_THETA * max(total(lambda y, eta: y) / weight, 1.0)
        step = np.copysign(0.25, theta_score(near))
        while (far := float(np.clip(near + step, *np.log([_SMALLEST_THETA, largest])))) != near:
            if theta_score(far) * step <= 0:
                return replace(
                    self, theta=float(np.exp(brentq(theta_score, near, far, xtol=1e-11)))
                )
            near, step = far, 3 * step
        return replace(self, theta=float(np.exp(far)))
