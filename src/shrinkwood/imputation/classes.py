"""Posterior draws of two, several or ordered classes.

With predictors Z (q, rows), class k has log-odds a[k] + S[k] B Z against the first, where the
scores S (classes, r) are fixed and the slopes B (r, q) free. S is the identity for the multinomial
logit, and the ranks for the adjacent-category logit of ordered classes. Parameters are drawn from
the normal approximation to their posterior, whose weak prior keeps them finite under separation.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from shrinkwood.imputation.matching import PRIOR_PRECISION, normal_draw
from shrinkwood.imputation.variables import Variable
from shrinkwood.inference.sandwich import sum_by
from shrinkwood.numerics.newton import newton_iterates

_MOST_PARAMETERS = 200


class ClassModel:
    """The equation of one column in one chain. Each round's fit starts from the last."""

    def __init__(self, variable: Variable) -> None:
        self.y = variable.codes[variable.observed]
        self.counts = np.bincount(self.y)
        is_ordered = variable.kind == "ordered"
        ranks = np.linspace(0, 1, len(self.counts))[:, None]
        self.scores = ranks if is_ordered else np.eye(len(self.counts))[:, 1:]
        self.theta = np.empty(0)

    def n_parameters(self, q: int) -> int:
        return len(self.counts) - 1 + self.scores.shape[1] * q

    def draw(self, Z: np.ndarray, Z_gaps: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A class for each gap, from the predictors of the observed rows and of the gaps."""
        if self.n_parameters(len(Z)) > _MOST_PARAMETERS:
            intercepts, slopes = self._discriminant_draw(Z, random)
            log_odds = intercepts[:, None] + slopes @ Z_gaps
        else:
            log_odds = self._log_odds(self._logit_draw(Z, random), Z_gaps)
        cumulative = np.exp(log_odds - log_odds.max(axis=0)).cumsum(axis=0)
        return np.asarray(
            (cumulative < random.random(Z_gaps.shape[1]) * cumulative[-1]).sum(axis=0)
        )

    def _log_odds(self, theta: np.ndarray, Z: np.ndarray) -> np.ndarray:
        n_intercepts, r = len(self.counts) - 1, self.scores.shape[1]
        log_odds = (self.scores @ theta[n_intercepts:].reshape(r, len(Z))) @ Z
        log_odds[1:] += theta[:n_intercepts, None]
        return np.asarray(log_odds)

    def _logit_draw(self, Z: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if len(self.theta) != (size := self.n_parameters(len(Z))):
            self.theta = np.zeros(size)
            self.theta[: len(self.counts) - 1] = np.log(self.counts[1:] / self.counts[0])
        S, prior = self.scores, PRIOR_PRECISION * np.eye(size)
        totals = np.concatenate([self.counts[1:], (S[self.y].T @ Z.T).ravel()])

        def objective(
            theta: np.ndarray,
        ) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
            log_odds = self._log_odds(theta, Z)
            largest = log_odds.max(axis=0)
            odds = np.exp(log_odds - largest)
            sums = odds.sum(axis=0)
            loglik = totals @ theta - largest.sum() - np.log(sums).sum()

            def derivatives() -> tuple[np.ndarray, np.ndarray]:
                expected, information = _moments(odds / sums, S, Z)
                return totals - expected - prior @ theta, information + prior

            return theta @ prior @ theta - 2 * loglik, derivatives

        # A last step with so small a decrement errs by about a tenth of a standard error.
        tolerance = 0.1 * np.sqrt(self.counts.min())
        for iterate in newton_iterates(objective, self.theta, rounding=1e-8):
            if iterate.decrement < tolerance:
                break
        self.theta = iterate.theta + iterate.step
        return self.theta + normal_draw(lapack.dpotrf(iterate.information)[0], random)

    def _discriminant_draw(
        self, Z: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same log-odds if each class is normal, which takes no iteration: the precision is
        drawn by Bartlett's decomposition, then the means, and the shares from a Dirichlet law."""
        q, counts = len(Z), self.counts
        means = sum_by(self.y, Z.T)[1].T / counts
        root = linalg.cholesky(Z @ Z.T - (means * counts) @ means.T + np.eye(q))
        df = max(len(self.y) - len(counts), q + 1)
        bartlett = np.tril(random.standard_normal((q, q)), -1)
        np.fill_diagonal(bartlett, np.sqrt(random.chisquare(df - np.arange(q))))
        whitener = linalg.solve_triangular(root, bartlett)
        centres = whitener.T @ means + random.standard_normal(means.shape) / np.sqrt(counts)
        intercepts = np.log(random.dirichlet(counts)) - np.sum(centres**2, axis=0) / 2
        return intercepts, (whitener @ centres).T


def _moments(P: np.ndarray, S: np.ndarray, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Under the probabilities P (classes, rows), the mean of the sufficient statistics, and their
    covariance, which is the information."""
    k, q, mean_scores = len(P) - 1, len(Z), S.T @ P
    expected = np.concatenate([P[1:].sum(axis=1), (mean_scores @ Z.T).ravel()])
    information = np.zeros((len(expected),) * 2)
    information[:k, :k] = np.diag(expected[:k]) - P[1:] @ P[1:].T
    blocks = [slice(k + a * q, k + (a + 1) * q) for a in range(S.shape[1])]
    for a, block in enumerate(blocks):
        deviations = P * (S[:, a, None] - mean_scores[a])
        information[:k, block] = deviations[1:] @ Z.T
        for b, covariance in enumerate(S[:, a:].T @ deviations, a):
            information[block, blocks[b]] = (Z * covariance) @ Z.T
    return expected, np.triu(information) + np.triu(information, 1).T
