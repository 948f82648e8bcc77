"""Cox's partial likelihood, for right-censored times."""

from typing import ClassVar, cast

import numpy as np

from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.sample import Sample
from shrinkwood.families.boosting import InitialFit, PoissonLoss
from shrinkwood.families.family import Derivatives, Family
from shrinkwood.families.links import IDENTITY
from shrinkwood.language import deferred
from shrinkwood.numerics.risk_sets import RiskSets, RiskSetSums
from shrinkwood.numerics.risk_sweeps import sweep

_OUTCOME = np.dtype([("time", float), ("event", bool), ("stratum", np.int64)])


def events_of(sample: Sample) -> np.ndarray:
    return cast(Survival, sample.response).event


def risk_sets_of(sample: Sample) -> RiskSets:
    return sample.cached(
        "risk sets", lambda: RiskSets.of(sample.y, events_of(sample), sample.cox_strata)
    )


def outcomes_of(sample: Sample) -> np.ndarray:
    """The `y` of this family's methods: a record per row, of its time, event and stratum."""
    outcomes = np.zeros(sample.n, _OUTCOME)
    outcomes["time"], outcomes["event"] = sample.y, events_of(sample)
    if (stratum := sample.cox_strata) is not None:
        outcomes["stratum"] = stratum
    return outcomes


class HazardLoss(PoissonLoss):
    """`y` counts events. The run that grows the trees supplies each row's expected count."""

    name, label = "cox", deferred("partial-likelihood deviance")

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        return super().start(y, weights, None)._replace(baseline=np.zeros(1))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]


class ProportionalHazards(Family):
    """`eta` is the log of a row's hazard, up to a constant, and is also what a model predicts."""

    name, task, link = "cox", "survival", IDENTITY
    sums_over_rows = False
    ratio_name = deferred("Hazard ratio")
    deviance_name = deferred(deferred("partial-likelihood deviance"))
    measures = ("brier", "concordance")
    boosting = HazardLoss()
    efron: ClassVar[bool] = True

    def risks(self, rows: Sample, eta: np.ndarray, weights: np.ndarray | None) -> RiskSetSums:
        return risk_sets_of(rows).at(eta, weights, efron=self.efron, counts=rows.counts)

    def derivatives(
        self,
        rows: Sample,
        columns: np.ndarray,
        eta: np.ndarray,
        weights: np.ndarray | None,
        observed: bool,
    ) -> Derivatives:
        risks = self.risks(rows, eta, weights)
        gradient = (risks.weights * risks.score) @ columns
        return Derivatives(-2 * risks.loglik, gradient, risks.information(columns))

    def score_and_curvature(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        risks = sets_of(y).at(eta, weights, efron=self.efron)
        return risks.score, risks.curvature

    def held_out_deviance(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, held_out: slice
    ) -> np.ndarray:
        """That of all the rows less that of the training rows (Verweij and van Houwelingen)."""
        sets, training = sets_of(y), np.array(weights, float)
        training[held_out] = 0
        logliks = [
            sweep(sets, eta, row_weights[None], efron=self.efron, with_loglik=True)[1]
            for row_weights in (training, weights)
        ]
        return 2 * (logliks[0] - logliks[1])


class BreslowHazards(ProportionalHazards):
    efron = False


def sets_of(y: np.ndarray) -> RiskSets:
    return RiskSets.of(y["time"], y["event"], y["stratum"] if y["stratum"].any() else None)
