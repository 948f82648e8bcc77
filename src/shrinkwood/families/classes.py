"""Classes: logit, probit and multinomial. Deviances come from `eta`, to stay exact in the tails."""

from typing import ClassVar

import numpy as np
from scipy import special

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.families.binomial import trials_of
from shrinkwood.families.boosting import LogisticLoss
from shrinkwood.families.family import Derivatives, Family
from shrinkwood.families.links import LOG, LOGIT, PROBIT
from shrinkwood.families.losses import log_loss
from shrinkwood.language import _, deferred
from shrinkwood.numerics.products import root_weighted, row_kronecker, weighted


class OfClasses(Family):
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


class _TwoClasses(OfClasses):
    two_classes = True

    def predictions(self, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return np.stack([1 - mean, mean], axis=-1)


class Logit(_TwoClasses):
    name, link = "logit", LOGIT
    boosting = LogisticLoss()
    ratio_name = deferred("Odds ratio")
    conditions_on_sets = takes_random_effects = True

    def latent_variance(self, overall_mean: float) -> float:
        return np.pi**2 / 3

    def for_task(self, task: Task) -> Family:
        return GroupedLogit() if task == "proportion" else self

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

    def for_task(self, task: Task) -> Family:
        return GroupedProbit() if task == "proportion" else self

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return -2 * special.log_ndtr((2 * y - 1) * eta)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        log_density = -(eta**2 + np.log(2 * np.pi)) / 2
        success_mills = np.exp(log_density - special.log_ndtr(eta))
        failure_mills = np.exp(log_density - special.log_ndtr(-eta))
        return y * success_mills - (1 - y) * failure_mills, success_mills * failure_mills

    def observed_information(self, y: np.ndarray, eta: np.ndarray, score: np.ndarray) -> np.ndarray:
        return np.maximum(score * (score + eta), 0.0)


class _Grouped(Family):
    """`y` is a share of successes, and the trials are among the row's weights."""

    of_one_trial: ClassVar[_TwoClasses]
    task = "proportion"
    nominal_rows = deferred("independent trials")

    @property
    def title(self) -> str:
        return _("Binomial regression ({link} link)", link=self.of_one_trial.name)

    def for_task(self, task: Task) -> Family:
        return self.of_one_trial if task == "classification" else self

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        mean = np.clip(mean, 1e-15, 1 - 1e-15)
        return 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        success, failure = (self.of_one_trial.deviance(np.array(k), eta) for k in (1, 0))
        return y * success + (1 - y) * failure - 2 * _entropy(y)

    def saturated_rows(self, rows: Sample, dispersion: float) -> np.ndarray:
        y, trials = rows.y, trials_of(rows)
        if trials is None:
            return self.saturated_loglik(y)
        successes = np.round(y * trials)
        log_binomial = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
        return log_binomial / trials - _entropy(y)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.of_one_trial.score_and_information(y, eta)

    def at_boundary(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) | (y == 1)

    def typical_information(self, overall_mean: float) -> float:
        return max(4 * overall_mean * (1 - overall_mean), 1e-12)


def _entropy(y: np.ndarray) -> np.ndarray:
    return special.entr(y) + special.entr(1 - y)


class GroupedLogit(_Grouped):
    name, link, of_one_trial = "grouped-logit", LOGIT, Logit()
    ratio_name = Logit.ratio_name
    conditions_on_sets = takes_random_effects = True

    def latent_variance(self, overall_mean: float) -> float:
        return self.of_one_trial.latent_variance(overall_mean)


class GroupedProbit(_Grouped):
    name, link, of_one_trial = "grouped-probit", PROBIT, Probit()

    def observed_information(self, y: np.ndarray, eta: np.ndarray, score: np.ndarray) -> np.ndarray:
        success, failure = (
            self.of_one_trial.score_and_curvature(np.array(k), eta, None)[1] for k in (1, 0)
        )
        return y * success + (1 - y) * failure


class Multinomial(OfClasses):
    """Its information is the diagonal of each row's matrix."""

    name, link = "multinomial", LOG
    _title = deferred("Multinomial regression")
    per_class, takes_offset = True, False
    boosting = LogisticLoss()
    ratio_name = deferred("Odds ratio")

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return special.softmax(eta, axis=-1)

    def mean_jacobian(self, eta: np.ndarray) -> np.ndarray:
        probabilities = self.mean(eta)
        return (
            probabilities[:, :, None] * (np.eye(eta.shape[1]) - probabilities[:, None, :])[:, :, 1:]
        )

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        indicators = y[..., None] == np.arange(eta.shape[-1])
        shifted = eta - eta.max(axis=-1, keepdims=True)  # thrice as fast as SciPy's logsumexp
        return 2 * (np.log(np.exp(shifted).sum(axis=-1)) - (indicators * shifted).sum(axis=-1))

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(eta)
        return (y[..., None] == np.arange(eta.shape[-1])) - mean, self.variance(mean)

    def null_equations(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean[1:] / mean[0])

    def equation_information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.mean_jacobian(eta)[:, 1:]

    def information_roots(self, y: np.ndarray, eta: np.ndarray) -> list[np.ndarray]:
        probabilities = self.mean(eta)
        roots, indicators = np.sqrt(probabilities), np.eye(probabilities.shape[1])
        return [
            roots[:, [k]] * (indicator - probabilities)[:, 1:]
            for k, indicator in enumerate(indicators)
        ]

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
        kronecker = row_kronecker(columns, root_weighted(weights, mean))
        information, diagonal_blocks = (
            -(kronecker.T @ kronecker),
            root_weighted(weights, columns).T @ kronecker,
        )
        for k in range(equations):
            information[k::equations, k::equations] += diagonal_blocks[:, k::equations]
        score = (rows.y[:, None] == np.arange(1, equations + 1)) - mean
        gradient = (columns.T @ weighted(weights, score)).ravel()
        return Derivatives(
            weighted(weights, self.deviance(rows.y, eta)).sum(), gradient, information
        )
