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
from shrinkwood.numerics.newton import newton_iterates

_Derivatives = tuple[np.ndarray, np.ndarray]
_MOST_PARAMETERS = 200
_FALL = 30
"""A step that divides the decrement by so much had the right information, which is then kept."""


class ClassModel:
    """The equation of one column in one chain. Each round's fit starts from the last one's
    parameters and information."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self.y = variable, variable.codes[variable.observed]
        self.counts = np.bincount(self.y)
        is_ordered = variable.kind == "ordered classes"
        ranks = np.linspace(0, 1, len(self.counts))[:, None]
        self.scores = ranks if is_ordered else np.eye(len(self.counts))[:, 1:]
        self.theta = np.empty(0)
        self.information: np.ndarray | None = None

    def _n_parameters(self, q: int) -> int:
        return len(self.counts) - 1 + self.scores.shape[1] * q

    def draw(
        self, Z: np.ndarray, used: np.ndarray, gram: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A class for each gap. `gram` is that of the rows `used` of `Z`, over the observed cells;
        the first of them is the constant."""
        used, observed, gaps = used[1:], self.variable.observed, self.variable.gaps
        Z_gaps = Z.take(gaps, axis=1)[used]
        if self._n_parameters(len(used)) > _MOST_PARAMETERS:
            sums = Z @ (self.variable.codes[:, None] == np.arange(len(self.counts)))
            intercepts, slopes = self._discriminant_draw(sums[used], gram[1:, 1:], random)
            log_odds = intercepts[:, None] + slopes @ Z_gaps
        else:
            theta = self._logit_draw(Z.take(observed, axis=1)[used], random)
            log_odds = self._log_odds(theta, Z_gaps)
        cumulative = np.exp(log_odds - log_odds.max(axis=0)).cumsum(axis=0)
        return np.asarray((cumulative < random.random(len(gaps)) * cumulative[-1]).sum(axis=0))

    def _log_odds(self, theta: np.ndarray, Z: np.ndarray) -> np.ndarray:
        n_intercepts, r = len(self.counts) - 1, self.scores.shape[1]
        log_odds = (self.scores @ theta[n_intercepts:].reshape(r, len(Z))) @ Z
        log_odds[1:] += theta[:n_intercepts, None]
        return np.asarray(log_odds)

    def _logit_draw(self, Z: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if len(self.theta) != (size := self._n_parameters(len(Z))):
            self.theta, self.information = np.zeros(size), None
            self.theta[: len(self.counts) - 1] = np.log(self.counts[1:] / self.counts[0])
        S, prior = self.scores, PRIOR_PRECISION * np.eye(size)
        totals = np.concatenate([self.counts[1:], (S[self.y].T @ Z.T).ravel()])

        def objective(theta: np.ndarray) -> tuple[float, Callable[[], _Derivatives]]:
            log_odds = self._log_odds(theta, Z)
            largest = log_odds.max(axis=0)
            odds = np.exp(log_odds - largest)
            sums = odds.sum(axis=0)
            loglik = totals @ theta - largest.sum() - np.log(sums).sum()

            def derivatives() -> _Derivatives:
                P = odds / sums
                expected = np.concatenate([P[1:].sum(axis=1), (S.T @ P @ Z.T).ravel()])
                gradient, earlier = totals - expected - prior @ theta, self.information
                if earlier is not None and gradient @ lapack.dposv(earlier, gradient)[1] < trusted:
                    return gradient, earlier
                return gradient, _information(P, S, Z) + prior

            return theta @ prior @ theta - 2 * loglik, derivatives

        # A last step with so small a decrement errs by about a tenth of a standard error.
        tolerance, trusted = 0.1 * np.sqrt(self.counts.min()), np.inf
        for iterate in newton_iterates(objective, self.theta, rounding=1e-8):
            self.information = iterate.information
            if iterate.decrement < tolerance:
                break
            trusted = min(tolerance, iterate.decrement / _FALL)
        self.theta = iterate.theta + iterate.step
        return np.asarray(self.theta + normal_draw(lapack.dpotrf(self.information)[0], random))

    def _discriminant_draw(
        self, sums: np.ndarray, gram: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Intercepts and slopes if each class is normal, from the predictors' `sums` (q, classes).

        It takes no iteration: the precision is drawn by Bartlett's decomposition, then the means,
        and the shares from a Dirichlet law.
        """
        q, counts = len(sums), self.counts
        means = sums / counts
        root = linalg.cholesky(gram - sums @ means.T + np.eye(q))
        df = max(len(self.y) - len(counts), q + 1)
        bartlett = np.diag(np.sqrt(random.chisquare(df - np.arange(q))))
        bartlett[np.tri(q, k=-1, dtype=bool)] = random.standard_normal(q * (q - 1) // 2)
        centres = bartlett.T @ linalg.solve_triangular(root, means, trans="T")
        centres += random.standard_normal(means.shape) / np.sqrt(counts)
        intercepts = np.log(random.dirichlet(counts)) - np.sum(centres**2, axis=0) / 2
        return intercepts, linalg.solve_triangular(root, bartlett @ centres).T


def _information(P: np.ndarray, S: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """The covariance of the sufficient statistics, under the probabilities P (classes, rows)."""
    k, q, mean_scores = len(P) - 1, len(Z), S.T @ P
    information = np.zeros((k + S.shape[1] * q,) * 2)
    information[:k, :k] = np.diag(P[1:].sum(axis=1)) - P[1:] @ P[1:].T
    blocks = [slice(k + a * q, k + (a + 1) * q) for a in range(S.shape[1])]
    for a, block in enumerate(blocks):
        deviations = P * (S[:, a, None] - mean_scores[a])
        information[:k, block] = deviations[1:] @ Z.T
        for b, covariance in enumerate(S[:, a:].T @ deviations, a):
            information[block, blocks[b]] = (Z * covariance) @ Z.T
    return np.triu(information) + np.triu(information, 1).T
