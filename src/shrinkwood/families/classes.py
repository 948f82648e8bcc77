"""Classes: logit, probit and multinomial. Deviances come from `eta`, to stay exact in the tails."""

import numpy as np
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.families.boosting import LogisticLoss
from shrinkwood.families.family import Derivatives, Family
from shrinkwood.families.links import LOG, LOGIT, PROBIT
from shrinkwood.families.losses import log_loss
from shrinkwood.language import deferred
from shrinkwood.numerics.products import root_weighted, row_kronecker, weighted


class _Classes(Family):
    task = "classification"
    measures = ("log_loss", "auc", "accuracy")

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        return np.zeros(len(y))

    def loss(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return log_loss(y, predicted)

    def typical_information(self, overall_mean: float) -> float:
        return 1.0

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Summed over the classes, (y - p)² / p is the odds against the one observed."""
        return np.expm1(np.minimum(self.deviance(y, eta) / 2, 600))


class _TwoClasses(_Classes):
    two_classes = True

    def predictions(self, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return np.stack([1 - mean, mean], axis=-1)


class Logit(_TwoClasses):
    name, link = "logit", LOGIT
    boosting = LogisticLoss()
    ratio_name = deferred("Odds ratio")

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        margin = (2 * y - 1) * eta
        return 2 * (np.log1p(np.exp(-np.abs(margin))) - np.minimum(margin, 0))

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(eta)
        return y - mean, self.variance(mean)


class Probit(_TwoClasses):
    name, link = "probit", PROBIT

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return -2 * special.log_ndtr((2 * y - 1) * eta)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        log_density = -(eta**2 + np.log(2 * np.pi)) / 2
        below = np.exp(log_density - special.log_ndtr(eta))
        above = np.exp(log_density - special.log_ndtr(-eta))
        return y * below - (1 - y) * above, below * above

    def observed_information(self, y: np.ndarray, eta: np.ndarray, score: np.ndarray) -> np.ndarray:
        return np.maximum(score * (score + eta), 0.0)


class Multinomial(_Classes):
    """Its information is the diagonal of each row's matrix."""

    name, link = "multinomial", LOG
    per_class, takes_offset = True, False
    boosting = LogisticLoss()
    ratio_name = deferred("Odds ratio")

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return special.softmax(eta, axis=-1)

    def mean_slopes(self, eta: np.ndarray) -> np.ndarray:
        shares = self.mean(eta)
        return shares[:, :, None] * (np.eye(eta.shape[1]) - shares[:, None, :])[:, :, 1:]

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        own = y[..., None] == np.arange(eta.shape[-1])
        shifted = eta - eta.max(axis=-1, keepdims=True)  # thrice as fast as SciPy's logsumexp
        return 2 * (np.log(np.exp(shifted).sum(axis=-1)) - (own * shifted).sum(axis=-1))

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(eta)
        return (y[..., None] == np.arange(eta.shape[-1])) - mean, self.variance(mean)

    def derivatives(
        self,
        rows: Sample,
        columns: np.ndarray,
        eta: np.ndarray,
        weights: np.ndarray | None,
        observed: bool,
    ) -> Derivatives:
        """Each class but the first has an equation. Coefficients run over equations first."""
        mean, equations = self.mean(eta)[:, 1:], eta.shape[1] - 1
        shares = row_kronecker(columns, root_weighted(weights, mean))
        information, own = -(shares.T @ shares), root_weighted(weights, columns).T @ shares
        for k in range(equations):
            information[k::equations, k::equations] += own[:, k::equations]
        score = (rows.y[:, None] == np.arange(1, equations + 1)) - mean
        gradient = (columns.T @ weighted(weights, score)).ravel()
        return Derivatives(
            weighted(weights, self.deviance(rows.y, eta)).sum(), gradient, information
        )
